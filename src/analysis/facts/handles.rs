//! Queues and `TensorArray`s, which ops reach through a handle.

use std::sync::Arc;

use crate::graph::{Graph, Node, NodeId};
use crate::ops::{Attr, Class, Fact, List};
use crate::tensor::Shape;

/// How many conds and loops a queue's handle is followed through.
const LONGEST_HANDLE_PATH: usize = 64;

/// The element shapes are attributes of the queue.
pub(super) fn dequeued(graph: &Graph, node: &Node, inputs: &[Fact]) -> Option<Vec<Fact>> {
    let source = |node: &&Node| graph.get(node.input(0)?.node).filter(|source| !source.is_fed());
    let mut path = std::iter::successors(Some(node), source).skip(1).take(LONGEST_HANDLE_PATH);
    let queue = path.find(|node| !node.operation().is_carrier()).filter(|queue| queue.is_a(Class::QueueOp))?;
    let batch = match node.op().trim_end_matches("V2") {
        "QueueDequeueMany" => Some(inputs.get(1)?.int().and_then(|count| usize::try_from(count).ok())),
        "QueueDequeueUpTo" => Some(None),
        _ => None,
    };
    let batched = |element: Shape| match element.dims() {
        Some(dims) => Shape::new(batch.into_iter().chain(dims.iter().copied())),
        None => Shape::UNKNOWN,
    };
    // A priority queue gives the priority first.
    let priority = queue.op().starts_with("PriorityQueue").then(|| Shape::known(&[]));
    let elements = priority.into_iter().chain(queue.attr("shapes").and_then(Attr::shapes)?);
    Some(elements.map(|element| Fact::shaped(batched(element))).collect())
}

/// Lets the flow of a `TensorArrayV3` tell the shape of its items, if no write that the flow missed can have another.
pub(super) fn follow_array(graph: &Graph, array: NodeId, identity: impl FnOnce() -> u32, facts: &mut [Fact]) {
    let has_one_shape = graph[array].attr("identical_element_shapes").and_then(Attr::bool) == Some(true);
    if !has_one_shape && count_writers(graph, array).is_none_or(|writers| writers > 1) {
        return;
    }
    let array = Some(identity());
    for list in facts.iter_mut().filter_map(|fact| fact.list.as_mut()) {
        *list = Arc::new(List { array, ..List::clone(list) });
    }
}

/// `None` if the handle goes where it cannot be followed.
fn count_writers(graph: &Graph, array: NodeId) -> Option<usize> {
    let (mut pending, mut writers) = (graph.readers(array.into()).collect::<Vec<_>>(), 0);
    // Each node on the way has one input that is a handle, so the walk is over a tree.
    while let Some(used) = pending.pop() {
        let reader = &graph[used.node];
        if used.input != 0 {
            return None;
        } else if reader.is_a(Class::WritesArray) {
            writers += 1;
        } else if reader.operation().is_carrier() {
            pending.extend(reader.uses());
        } else if !reader.is_a(Class::ArrayOp) {
            return None;
        }
    }
    Some(writers)
}
