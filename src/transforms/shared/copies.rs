//! Tells when a fold would store weights twice, as with an embedding that a model's last layer reads too.

use std::cell::Cell;

use crate::graph::{Graph, Node, NodeId, Port};
use crate::pattern::{Skip, View};
use crate::support::{HashSet, IndexSet, limits};

pub(crate) const SHARED_WEIGHTS: &str = "something else reads the weights, which would be stored twice";

/// How many nodes a search looks at before it gives up and assumes a copy.
const MOST_VISITED: usize = 256;

/// The bytes that a transform may still spend on second copies, which is known once the first is asked for.
#[derive(Default)]
pub(crate) struct CopyAllowance(Cell<Option<usize>>);

impl CopyAllowance {
    pub fn spend(&self, graph: &Graph, bytes: usize) -> Result<(), Skip> {
        let left = self.0.get().unwrap_or_else(|| graph.constant_bytes() / limits::COPIED_SHARE);
        self.0.set(Some(left.checked_sub(bytes).unwrap_or(left)));
        Skip::unless(bytes <= left, SHARED_WEIGHTS)
    }
}

/// Whether more than one copy's worth of elements is stored once all that follows from the `Const` and other constants
/// is folded. That is not so for slices of the weights, or for their product with their own norm.
pub(crate) fn folding_copies(view: View, weights: NodeId) -> bool {
    let count = |port: Port| view.shape(port).element_count().unwrap_or(0);
    let own = count(weights.into());
    let is_shared = view[weights].uses().len() > 1 || view[weights].is_pinned();
    let is_spelt_out = || view[weights].constant().is_some_and(|value| value.stored_len() >= own);
    if own <= limits::COPIED_ELEMENTS || !is_shared || !is_spelt_out() {
        return false;
    }
    let Some(stored) = stored_after_folding(view, weights) else { return true };
    let one_copy = stored.iter().map(|&port| count(port)).fold(own, usize::max);
    let total = stored.iter().map(|&port| count(port)).fold(0, usize::saturating_add);
    total - total.min(one_copy) > limits::COPIED_ELEMENTS.max(one_copy / 8)
}

/// The tensors that follow from `weights` and other constants, and that are fetched or read at run time.
fn stored_after_folding(view: View, weights: NodeId) -> Option<IndexSet<Port>> {
    let (mut folded, mut stored) = (IndexSet::from_iter([weights]), IndexSet::default());
    let (mut next, mut edges) = (0, 0);
    while let Some(&id) = folded.get_index(next) {
        next += 1;
        stored.extend(view[id].fetched_ports().iter().map(|&index| id.port(index)));
        for &used in view[id].uses() {
            edges += 1;
            if edges > MOST_VISITED {
                return None;
            }
            if follows_from_constants(view, used.node) {
                folded.insert(used.node);
            } else {
                stored.insert(view.source(used));
            }
        }
    }
    Some(stored)
}

fn follows_from_constants(view: View, id: NodeId) -> bool {
    let (mut pending, mut seen) = (vec![id], HashSet::default());
    while let Some(id) = pending.pop() {
        let node = &view[id];
        let is_foldable = node.op() == "Const" || (node.operation().is_pure() && node.operation().has_kernel());
        if !is_foldable || node.is_fed() || seen.len() + node.inputs().len() > MOST_VISITED {
            return false;
        }
        pending.extend(node.inputs().map(|input| input.node).filter(|&input| seen.insert(input)));
    }
    true
}

/// The node from which a constant tensor fans out, if anything else needs it on its way from its `Const` to one reader.
pub(crate) fn shared_at(graph: &Graph, constant: Port) -> Option<&Node> {
    let earlier = |port: &Port| graph[port.node].input(0);
    let mut path = std::iter::successors(Some(constant), earlier).take(MOST_VISITED).map(|port| &graph[port.node]);
    path.find(|node| node.uses().len() > 1 || node.is_pinned())
}
