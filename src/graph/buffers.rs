//! Finds the tensors that change after they are made.
//!
//! An update of a reference variable, or an `Inplace*` op, writes into a buffer. Every tensor that shares the buffer
//! changes with it, so it matters which ops copy such a tensor, and when.

use super::effects::Surroundings;
use super::{Graph, Library, Node, NodeId};
use crate::ops::{Class, Impact, Purity};
use crate::support::HashSet;

impl Graph {
    /// The nodes with an output whose buffer may be written in place. Most graphs have none.
    pub(crate) fn overwritten_nodes(&self) -> HashSet<NodeId> {
        self.overwritten_within(self.library(), self.surroundings())
    }

    pub(super) fn overwritten_within(&self, library: &Library, surroundings: Surroundings) -> HashSet<NodeId> {
        let (mut targets, mut has_variables) = (Vec::new(), false);
        for (id, node) in self.nodes() {
            if node.operation.purity() == Purity::Effect {
                has_variables |= node.is_a(Class::RefVariable);
                if library.impact(node) == Impact::Overwrites {
                    targets.push(id);
                }
            }
            if surroundings.shares_buffers && node.is_a(Class::Border) {
                targets.push(id);
            }
        }
        let mut owners = spread(targets, |id| aliased_inputs(&self[id]).collect());
        if has_variables {
            owners.extend(self.updated_variables());
        }
        spread(owners.into_iter().collect(), |id| {
            let aliases = self[id].uses().iter().filter(|it| self[it.node].operation.may_alias(it.input as usize));
            aliases.map(|used| used.node).collect()
        })
    }

    /// The reference variables that a run of the graph may change.
    fn updated_variables(&self) -> Vec<NodeId> {
        let mut roots: Vec<_> = self.nodes().map(|(id, _)| id).filter(|&id| self.is_root(id)).collect();
        if self.outputs().is_empty() {
            roots.extend(self.nodes().filter(|(_, node)| node.use_count() == 0 && !sets_up(node)).map(|(id, _)| id));
        }
        let runs = self.upstream(roots, |_| true);
        let references = |id: NodeId| -> Vec<NodeId> {
            self[id].inputs().map(|input| input.node).filter(|&source| self[source].operation.gives_ref()).collect()
        };
        // A custom op may take a reference too.
        let may_write = |node: &Node| node.operation.impact() == Impact::Writes || node.operation.info().is_none();
        let writers = self.nodes().filter(|(id, node)| runs[id.index()] && may_write(node)).map(|(id, _)| id);
        let reached = spread(writers.collect(), references);
        reached.into_iter().filter(|&id| self[id].is_a(Class::RefVariable)).collect()
    }
}

/// An initializer or a restore, or a group of them. These are run apart from the model.
fn sets_up(sink: &Node) -> bool {
    sink.op() == "NoOp" || (sink.op() == "Assign" && sink.control_count() == 0)
}

fn aliased_inputs(node: &Node) -> impl Iterator<Item = NodeId> {
    node.inputs().enumerate().filter(|&(index, _)| node.operation.may_alias(index)).map(|(_, input)| input.node)
}

/// These nodes, their neighbours, the neighbours of those, and so on.
fn spread(mut pending: Vec<NodeId>, neighbours: impl Fn(NodeId) -> Vec<NodeId>) -> HashSet<NodeId> {
    let mut reached = HashSet::default();
    while let Some(id) = pending.pop() {
        if reached.insert(id) {
            pending.extend(neighbours(id));
        }
    }
    reached
}
