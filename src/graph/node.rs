use std::sync::Arc;

use bytes::Bytes;
use smallvec::SmallVec;
use smol_str::SmolStr;

use crate::ops::{Attr, Class, Flow, Operation};
use crate::support::IndexSet;
use crate::tensor::Constant;

/// Names a node of one [`Graph`](super::Graph) for as long as the node exists.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct NodeId(u32);

impl NodeId {
    pub(super) fn new(index: usize) -> Self {
        Self(index as u32)
    }

    pub(crate) fn index(self) -> usize {
        self.0 as usize
    }

    /// One of the node's outputs.
    pub fn port(self, index: u32) -> Port {
        Port { node: self, index }
    }
}

/// One output of a node.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Port {
    /// The node that gives it.
    pub node: NodeId,
    /// Which output it is.
    pub index: u32,
}

/// The first output.
impl From<NodeId> for Port {
    fn from(node: NodeId) -> Self {
        node.port(0)
    }
}

/// One data input of a node.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Use {
    /// The node that reads.
    pub node: NodeId,
    /// Which of its inputs this is.
    pub input: u32,
}

#[derive(Clone, Copy)]
pub(super) struct Edge {
    pub source: Port,
    /// Where the source lists this use, so that removing it needs no search.
    pub slot: u32,
}

/// An operation with its name and edges.
#[derive(Clone)]
pub struct Node {
    pub(super) name: SmolStr,
    pub(super) operation: Operation,
    pub(super) inputs: SmallVec<[Edge; 2]>,
    pub(super) uses: SmallVec<[Use; 2]>,
    pub(super) controls: Option<Box<Controls>>,
    pub(super) extras: Option<Box<Extras>>,
}

#[derive(Clone, Default)]
pub(super) struct Controls {
    pub inputs: IndexSet<NodeId>,
    pub users: IndexSet<NodeId>,
}

/// What most nodes lack.
#[derive(Clone, Default)]
pub(super) struct Extras {
    pub device: SmolStr,
    /// The targets of the `_class` attribute, which is written from this. Some may have been removed.
    pub colocations: SmallVec<[NodeId; 2]>,
    pub other_fields: Vec<Bytes>,
    /// How a function body spells each output (`name:index`), for an op whose signature does not tell.
    pub output_spellings: Option<Arc<IndexSet<SmolStr>>>,
    pub fed: SmallVec<[u32; 2]>,
    pub fetched: SmallVec<[u32; 2]>,
}

impl Node {
    pub(super) fn new(name: SmolStr, operation: Operation) -> Self {
        Self { name, operation, inputs: SmallVec::new(), uses: SmallVec::new(), controls: None, extras: None }
    }

    pub(super) fn extras_mut(&mut self) -> &mut Extras {
        self.extras.get_or_insert_default()
    }

    pub(super) fn controls_mut(&mut self) -> &mut Controls {
        self.controls.get_or_insert_default()
    }

    /// The name, unique in its graph.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The op's name, such as `Conv2D`.
    pub fn op(&self) -> &str {
        self.operation.name()
    }

    /// The op with its attributes.
    pub fn operation(&self) -> &Operation {
        &self.operation
    }

    /// The stored attribute of this name, or else the op's default for it.
    pub fn attr(&self, name: &str) -> Option<&Attr> {
        self.operation.attr(name)
    }

    /// The device asked for; empty if none is.
    pub fn device(&self) -> &str {
        self.extras.as_ref().map_or("", |extras| &extras.device)
    }

    /// The data inputs.
    pub fn inputs(&self) -> impl ExactSizeIterator<Item = Port> + DoubleEndedIterator + Clone {
        self.inputs.iter().map(|edge| edge.source)
    }

    /// One data input, if there are that many.
    pub fn input(&self, index: usize) -> Option<Port> {
        Some(self.inputs.get(index)?.source)
    }

    /// The data inputs, if there are exactly `N`.
    pub fn exact_inputs<const N: usize>(&self) -> Option<[Port; N]> {
        (self.inputs.len() == N).then(|| std::array::from_fn(|index| self.inputs[index].source))
    }

    /// Every data edge that leaves this node, from any output.
    pub fn uses(&self) -> &[Use] {
        &self.uses
    }

    /// The nodes that must run before this one.
    pub fn controls(&self) -> impl Iterator<Item = NodeId> + Clone {
        self.controls.iter().flat_map(|controls| controls.inputs.iter().copied())
    }

    pub(crate) fn control_count(&self) -> usize {
        self.controls.as_ref().map_or(0, |controls| controls.inputs.len())
    }

    /// The nodes that have this one among their controls.
    pub(crate) fn control_users(&self) -> impl Iterator<Item = NodeId> + Clone {
        self.controls.iter().flat_map(|controls| controls.users.iter().copied())
    }

    /// The number of edges, data and control, that leave this node.
    pub(crate) fn use_count(&self) -> usize {
        self.uses.len() + self.controls.as_ref().map_or(0, |controls| controls.users.len())
    }

    /// The node behind each data input, then each control.
    pub(crate) fn predecessors(&self) -> impl Iterator<Item = NodeId> + Clone {
        self.inputs().map(|port| port.node).chain(self.controls())
    }

    /// One of [`Self::predecessors`], in constant time.
    pub(crate) fn predecessor(&self, index: usize) -> Option<NodeId> {
        match index.checked_sub(self.inputs.len()) {
            None => Some(self.inputs[index].source.node),
            Some(control) => self.controls.as_ref()?.inputs.get_index(control).copied(),
        }
    }

    /// How a function body spells an output (`name:index`), where the op's signature does not number it.
    pub(crate) fn output_spelling(&self, index: u32) -> Option<&str> {
        self.extras.as_ref()?.output_spellings.as_ref()?.get_index(index as usize).map(SmolStr::as_str)
    }

    /// The outputs that the user feeds.
    pub(crate) fn fed_ports(&self) -> &[u32] {
        self.extras.as_ref().map_or(&[], |extras| &extras.fed)
    }

    /// The outputs that the user fetches. A node that is only run, such as a `NoOp`, has output 0 here.
    pub(crate) fn fetched_ports(&self) -> &[u32] {
        self.extras.as_ref().map_or(&[], |extras| &extras.fetched)
    }

    /// Whether the user feeds an output, so that nothing may be assumed of its value.
    pub fn is_fed(&self) -> bool {
        !self.fed_ports().is_empty()
    }

    /// Whether the user feeds or fetches this node, so that it must keep its name and meaning.
    pub fn is_pinned(&self) -> bool {
        self.is_fed() || !self.fetched_ports().is_empty()
    }

    /// The value of a `Const` that is not fed.
    pub fn constant(&self) -> Option<Constant> {
        if self.op() != "Const" || self.is_fed() {
            return None;
        }
        self.attr("value")?.constant()?.ok()
    }

    pub(crate) fn is_a(&self, class: Class) -> bool {
        self.operation.is_a(class)
    }

    pub(crate) fn is_placeholder(&self) -> bool {
        self.is_a(Class::Placeholder)
    }

    pub(crate) fn is_variable(&self) -> bool {
        self.is_a(Class::Variable)
    }

    /// Nodes of one shared name are one variable, table or other resource.
    pub(crate) fn shared_name(&self) -> &str {
        self.attr("shared_name").and_then(Attr::string).filter(|name| !name.is_empty()).unwrap_or(self.name())
    }

    pub(crate) fn flow(&self) -> Option<Flow> {
        self.operation.flow()
    }

    pub(crate) fn is(&self, flow: Flow) -> bool {
        self.flow() == Some(flow)
    }
}
