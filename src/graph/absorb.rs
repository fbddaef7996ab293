//! Copies another graph into this one, and keeps apart all that the two name alike.

use smol_str::{SmolStr, format_smolstr};

use super::{Graph, Node, NodeId};
use crate::Result;
use crate::ops::{Attr, Operation};
use crate::support::{HashMap, HashSet};
use crate::tensor::Shape;

impl Graph {
    /// Adds the nodes and functions of `other`, and gives each node's copy. Its name goes under `prefix`, unless that is
    /// empty, and gets a number if it is taken. Neither inputs nor outputs are declared.
    pub(crate) fn absorb(&mut self, other: &Self, prefix: &str) -> Result<HashMap<NodeId, NodeId>> {
        let mut other = other.clone();
        self.rename_shared_functions(&mut other)?;
        self.rename_shared_values(&mut other, "frame_name", |node| node.operation().frame_name())?;
        self.rename_shared_values(&mut other, "shared_name", state_name)?;
        // The older version, since TensorFlow refuses an op in a graph that claims to be younger than its removal.
        let producer = self.producer.min(other.producer);
        self.lower_producer_keeping_shapes(producer);
        other.lower_producer_keeping_shapes(producer);
        if other.library().functions().len() > 0 {
            self.library_mut().absorb(other.library());
        }

        let name = |node: &Node| match prefix {
            "" => node.name.clone(),
            _ => format_smolstr!("{prefix}/{}", node.name),
        };
        // Those whose names are free go first, so that no numbered name takes one of theirs.
        let (free, taken): (Vec<_>, Vec<_>) = other.nodes().partition(|(_, node)| self.find(&name(node)).is_none());
        let copies: HashMap<_, _> =
            free.into_iter().chain(taken).map(|(id, node)| (id, self.add_copy(&name(node), node))).collect();
        for (id, node) in other.nodes() {
            let copy = copies[&id];
            self.set_inputs(copy, node.inputs().map(|port| copies[&port.node].port(port.index)));
            node.controls().for_each(|control| self.add_control(copy, copies[&control]));
            for target in other.colocations(id) {
                self.node_mut(copy).extras_mut().colocations.push(copies[&target]);
            }
            if other.is_optional_input(id) {
                self.keep_default(copy);
            }
        }
        Ok(copies)
    }

    /// Where all functions of one name are equal, they are shared. Otherwise even equal ones may call different ones.
    fn rename_shared_functions(&self, other: &mut Self) -> Result<()> {
        let (ours, theirs) = (self.library(), other.shared_library());
        let pairs: Vec<_> = theirs.functions().filter_map(|it| Some((ours.get(it.name())?, it))).collect();
        if pairs.iter().all(|(ours, theirs)| ours.encode().to_vec() == theirs.encode().to_vec()) {
            return Ok(());
        }
        let mut taken = ours.functions().chain(theirs.functions()).map(|it| it.name().into()).collect();
        let names = pairs.iter().map(|(function, _)| (function.name().into(), numbered(function.name(), &mut taken)));
        other.rename_ops(&names.collect())
    }

    /// Sets `attr` to a new name in each node of `other` for which `read` gives a name that this graph uses too.
    fn rename_shared_values(&self, other: &mut Self, attr: &str, read: fn(&Node) -> Option<&str>) -> Result<()> {
        let names_in = |graph: &Self| -> HashSet<SmolStr> {
            graph.with_bodies().flat_map(Self::nodes).filter_map(|(_, node)| read(node)).map(SmolStr::new).collect()
        };
        let ours = names_in(self);
        let mut taken = ours.iter().cloned().chain(names_in(other)).collect();
        let mut renamed = HashMap::default();
        other.edit_each_node(|body, id| {
            if let Some(old) = read(&body[id]).and_then(|name| ours.get(name)) {
                let new = renamed.entry(old).or_insert_with(|| numbered(old, &mut taken));
                body.operation_mut(id).attrs_mut().set(attr, new.as_str());
            }
        })
    }

    /// An old `Placeholder` writes an unknown shape as a scalar's, and so has no way to say that it is one.
    fn lower_producer_keeping_shapes(&mut self, producer: i32) {
        if producer == self.producer {
            return;
        }
        let is_scalar = |graph: &Self, id: NodeId| graph.declared_shape(&graph[id]) == Shape::known(&[]);
        let scalars: Vec<_> = self.ids().into_iter().filter(|&id| is_scalar(self, id)).collect();
        self.lower_producer(producer);
        for id in scalars {
            if !is_scalar(self, id) {
                self.set_operation(id, Operation::with_attrs("PlaceholderV2", self[id].operation.attrs().clone()));
            }
        }
    }
}

/// The name by which a session finds a variable, table or queue.
fn state_name(node: &Node) -> Option<&str> {
    let name = node.attr("shared_name").and_then(Attr::string)?;
    let goes_by_node = node.is_variable() || node.attr("use_node_name_sharing").and_then(Attr::bool) == Some(true);
    // TensorFlow gives each resource of this name a name of its own.
    let is_anonymous = name == "cd2c89b7-88b7-44c8-ad83-06c2a9158347";
    (!is_anonymous && (goes_by_node || !name.is_empty())).then(|| node.shared_name())
}

/// The name with the first number that makes it new, which is then taken too.
fn numbered(name: &str, taken: &mut HashSet<SmolStr>) -> SmolStr {
    let mut number = 1;
    while !taken.insert(format_smolstr!("{name}_{number}")) {
        number += 1;
    }
    format_smolstr!("{name}_{number}")
}
