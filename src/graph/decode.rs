//! From a `GraphDef`'s bytes to a graph. Attribute values are not copied: they keep pointing into those bytes.

use std::sync::Arc;

use bytes::Bytes;
use prost::Message;
use smallvec::SmallVec;
use smol_str::SmolStr;
use tensorflow_protos::VersionDef;

use super::interface::split_port;
use super::names::Names;
use super::{Graph, Library, Node, NodeId, Port};
use crate::ops::{Attr, Attrs, Operation};
use crate::support::wire::{self, WireError};

pub(super) const COLOCATION_ATTR: &str = "_class";
pub(super) const COLOCATION_PREFIX: &str = "loc:@";

/// Field numbers of `GraphDef`.
pub(super) mod graph_field {
    pub const NODE: u32 = 1;
    pub const LIBRARY: u32 = 2;
    pub const VERSIONS: u32 = 4;
    pub const DEBUG_INFO: u32 = 5;
}

/// Field numbers of `NodeDef`.
pub(super) mod node_field {
    pub const NAME: u32 = 1;
    pub const OP: u32 = 2;
    pub const INPUT: u32 = 3;
    pub const DEVICE: u32 = 4;
    pub const ATTR: u32 = 5;
    pub const DEBUG_INFO: u32 = 6;
    pub const FULL_TYPE: u32 = 7;
}

/// Whether a carried `NodeDef` field only describes the node's op.
pub(super) fn is_annotation(field: &[u8]) -> bool {
    wire::fields(field).flatten().any(|field| matches!(field.number, node_field::DEBUG_INFO | node_field::FULL_TYPE))
}

/// The key and value of a protobuf map's entry, where the key is a string.
#[inline]
pub(super) fn map_entry(entry: &[u8]) -> Result<(&str, &[u8]), WireError> {
    let (mut key, mut value) = ("", &[][..]);
    for field in wire::fields(entry) {
        let field = field?;
        match field.number {
            1 => key = field.text()?,
            2 => value = field.bytes()?,
            _ => {}
        }
    }
    Ok((key, value))
}

/// Inputs as the file spells them. They are resolved once all nodes exist, since they may point ahead.
pub(super) type SpeltInputs<'a> = Vec<(NodeId, &'a str)>;

impl Graph {
    /// Fails only if the bytes are no `GraphDef`. What is wrong with the graph is left to [`Self::problems`].
    pub(crate) fn decode(bytes: &Bytes) -> Result<Self, WireError> {
        let (mut graph, mut nodes, mut libraries) = (Self::default(), Vec::new(), Vec::new());
        for field in wire::fields(bytes) {
            let field = field?;
            match field.number {
                graph_field::NODE => nodes.push(field.bytes()?),
                graph_field::LIBRARY => libraries.push(bytes.slice_ref(field.bytes()?)),
                number => {
                    if number == graph_field::VERSIONS {
                        graph.producer = VersionDef::decode(field.bytes()?).map_err(|_| WireError::Malformed)?.producer;
                    }
                    graph.other_fields.push(bytes.slice_ref(field.raw));
                }
            }
        }
        graph.state.library = Arc::new(Library::decode(&libraries)?);
        let inputs = graph.decode_nodes(bytes, &nodes)?;
        graph.connect(inputs, |graph, input| {
            let (name, index) = split_port(input);
            Some(graph.find(name)?.port(index))
        });
        let stale = graph.resolve_colocations();
        if stale > 0 {
            graph.import_repairs.push(format!("dropped {stale} colocation(s) with nodes that are not in the graph"));
        }
        Ok(graph)
    }

    /// Adds the first nodes, without their edges. `nodes` lie within `file`.
    pub(super) fn decode_nodes<'a>(&mut self, file: &Bytes, nodes: &[&'a [u8]]) -> Result<SpeltInputs<'a>, WireError> {
        self.nodes.reserve(nodes.len() + nodes.len() / 4);
        self.names = Names::with_capacity(nodes.len());
        let mut inputs = Vec::with_capacity(2 * nodes.len());
        for bytes in nodes {
            let id = NodeId::new(self.id_bound());
            let node = decode_node(file, bytes, |input| inputs.push((id, input)))?;
            self.import_problems.extend(node_problem(&node));
            self.push(node);
            if !self.names.insert(&self.nodes, id) {
                let name = self[id].name();
                self.import_problems.push(format!("more than one node is named `{name}`; names must be unique"));
            }
        }
        Ok(inputs)
    }

    /// `resolve` finds the output that a data input spells.
    pub(super) fn connect(&mut self, inputs: SpeltInputs, mut resolve: impl FnMut(&mut Self, &str) -> Option<Port>) {
        for (id, input) in inputs {
            let linked = match input.strip_prefix('^') {
                Some(control) => self.find(split_port(control).0).map(|control| self.link_control(id, control)),
                None => resolve(self, input).map(|source| self.push_input(id, source)),
            };
            if linked.is_none() {
                let name = self[id].name();
                self.import_problems.push(format!("node `{name}` reads `{input}`, which is not in the graph"));
            }
        }
    }

    /// Turns the names in `_class` attributes into ids, and counts those that name nothing.
    pub(super) fn resolve_colocations(&mut self) -> usize {
        let mut stale = 0;
        for id in self.ids() {
            let Some(entries) = self[id].operation.attrs().get(COLOCATION_ATTR).and_then(Attr::strings) else {
                continue;
            };
            let (mut targets, mut has_other_entries) = (SmallVec::new(), false);
            for entry in entries {
                let name = str::from_utf8(entry).ok().and_then(|entry| entry.strip_prefix(COLOCATION_PREFIX));
                match name.map(|name| self.find(name)) {
                    Some(Some(target)) => targets.push(target),
                    Some(None) => stale += 1,
                    None => has_other_entries = true,
                }
            }
            if targets.is_empty() && !has_other_entries {
                self.node_mut(id).operation.attrs_mut().remove(COLOCATION_ATTR);
            }
            self.node_mut(id).extras_mut().colocations = targets;
        }
        stale
    }
}

fn decode_node<'a>(file: &Bytes, bytes: &'a [u8], mut add_input: impl FnMut(&'a str)) -> Result<Node, WireError> {
    let (mut name, mut op, mut device) = ("", "", "");
    let mut attrs: SmallVec<[(SmolStr, Attr); 12]> = SmallVec::new();
    let mut other_fields = Vec::new();
    for field in wire::fields(bytes) {
        let field = field?;
        match field.number {
            node_field::NAME => name = field.text()?,
            node_field::OP => op = field.text()?,
            node_field::INPUT => add_input(field.text()?),
            node_field::DEVICE => device = field.text()?,
            node_field::ATTR => {
                let (key, value) = map_entry(field.bytes()?)?;
                attrs.push((key.into(), Attr::from_encoded(file.slice_ref(value))));
            }
            _ => other_fields.push(file.slice_ref(field.raw)),
        }
    }
    let mut exact = Vec::with_capacity(attrs.len());
    exact.extend(attrs);
    let mut node = Node::new(name.into(), Operation::with_attrs(op, Attrs::from_entries(exact)));
    if !device.is_empty() || !other_fields.is_empty() {
        let extras = node.extras_mut();
        (extras.device, extras.other_fields) = (device.into(), other_fields);
    }
    Ok(node)
}

fn node_problem(node: &Node) -> Option<String> {
    match (node.name(), node.op()) {
        ("", op) => Some(format!("a node with the op `{op}` has no name")),
        (name, "") => Some(format!("node `{name}` has no op")),
        (name, "Const") => {
            let error = node.attr("value")?.constant()?.err()?;
            Some(format!("the value of node `{name}` is damaged: {error}; export the graph again"))
        }
        _ => None,
    }
}
