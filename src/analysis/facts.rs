//! The dtype, shape and value of each tensor, given that it is computed at all.

use std::cell::Cell;
use std::rc::Rc;

use smallvec::SmallVec;

use super::memo::{Edges, Memo};
use crate::graph::{Flow, Graph, Node, NodeId, Port};
use crate::ops::{Attr, Fact, Known, Operation};
use crate::tensor::{Constant, DType, Shape};

/// Values are worked out up to this many elements: enough for shapes, predicates and batch statistics.
const MOST_EVALUATED: usize = 64 * 1024;
/// Once this many elements have been worked out and are held, only values shorter than weights still are.
const MOST_HELD: usize = 1 << 24;
/// Fewer elements than this are a setting or a shape, not weights.
const FEWEST_WEIGHTS: usize = 256;
/// Older producers wrote an unknown placeholder shape as a scalar's.
const FIRST_PRODUCER_WITH_SCALAR_PLACEHOLDERS: i32 = 22;
/// How many conds and loops a queue's handle is followed through.
const LONGEST_HANDLE_PATH: usize = 64;

#[derive(Default)]
pub(super) struct Facts {
    memo: Memo<Rc<[Fact]>>,
    evaluated_elements: Cell<usize>,
}

/// Whether the op turns compactly stored weights back into wide ones, or marks weights for quantizing.
pub(crate) fn unpacks_weights(operation: &Operation, input: &Constant) -> bool {
    let widens = || Some(operation.attr("DstT")?.dtype()?.size()? > input.dtype().size()?);
    match operation.name() {
        "Cast" => input.len() >= FEWEST_WEIGHTS && widens() == Some(true),
        name => name == "Dequantize" || name.starts_with("FakeQuant") || name.starts_with("QuantizeAndDequantize"),
    }
}

impl Facts {
    pub fn of(&self, graph: &Graph, port: Port) -> Fact {
        let facts = self.memo.get(graph, port.node, Edges::Data, |id| self.infer(graph, id).into());
        facts.get(port.index as usize).cloned().unwrap_or_default()
    }

    pub fn forget(&mut self, id: NodeId) {
        self.memo.forget(id);
    }

    fn infer(&self, graph: &Graph, id: NodeId) -> Vec<Fact> {
        let node = &graph[id];
        let operation = node.operation();
        let known = |port: Port| {
            let facts = self.memo.known(port.node).filter(|_| !graph.is_back_edge(port.node, id))?;
            facts.get(port.index as usize).cloned()
        };
        let inputs: SmallVec<[Fact; 3]> = node.inputs().map(|port| known(port).unwrap_or_default()).collect();
        let mut facts = match graph.library().get(node.op()) {
            Some(function) => (operation.dtypes(&function.signature().output_arg).unwrap_or_default().into_iter())
                .map(|dtype| Fact { dtype, ..Fact::default() })
                .collect(),
            None => operation.infer(&inputs),
        };
        let learnt = match node.flow() {
            Some(flow) => through_control_flow(node, flow, &inputs, facts.len()),
            None if node.op().starts_with("QueueDequeue") => dequeued(graph, node, &inputs),
            None => evaluated(operation, &inputs, &facts, &self.evaluated_elements),
        };
        for (fact, learnt) in facts.iter_mut().zip(learnt.unwrap_or_default()) {
            *fact = Fact { dtype: fact.dtype.or(learnt.dtype), ..learnt };
        }
        if let Some(first) = facts.first_mut()
            && (node.op(), first.shape.rank()) == ("Placeholder", Some(0))
            && graph.producer() < FIRST_PRODUCER_WITH_SCALAR_PLACEHOLDERS
        {
            first.shape = Shape::UNKNOWN;
        }
        forget_fed(node, &mut facts);
        facts
    }
}

/// A fed tensor can be anything of its dtype. Only a placeholder, or a bundle of them, promises a shape.
fn forget_fed(node: &Node, facts: &mut [Fact]) {
    for &index in node.fed_ports() {
        if let Some(fact) = facts.get_mut(index as usize) {
            fact.value = Known::Nothing;
            if !node.is_placeholder() && node.op() != "IdentityN" {
                fact.shape = Shape::UNKNOWN;
            }
        }
    }
}

fn through_control_flow(node: &Node, flow: Flow, inputs: &[Fact], outputs: usize) -> Option<Vec<Fact>> {
    let first = inputs.first()?;
    Some(match flow {
        Flow::Merge => {
            let shape = inputs.iter().fold(first.shape.clone(), |shape, input| shape.common(&input.shape));
            vec![Fact::shaped(shape), Fact::shaped(Shape::known(&[]))]
        }
        // A loop's own switches stay whatever its condition is, and a reference may be assigned to on its way.
        _ if flow == Flow::LoopCond || node.operation().gives_ref() => vec![Fact::shaped(first.shape.clone()); outputs],
        _ => vec![first.clone(); outputs],
    })
}

/// The element shapes are attributes of the queue, which the node reaches by its handle.
fn dequeued(graph: &Graph, node: &Node, inputs: &[Fact]) -> Option<Vec<Fact>> {
    let source = |node: &&Node| graph.get(node.input(0)?.node).filter(|source| !source.is_fed());
    let passes_handle =
        |node: &&Node| matches!(node.flow(), Some(Flow::Switch | Flow::Enter)) || node.op() == "Identity";
    let mut path = std::iter::successors(Some(node), source).skip(1).take(LONGEST_HANDLE_PATH);
    let queue = path.find(|node| !passes_handle(node)).filter(|queue| queue.op().contains("Queue"))?;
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

/// Runs the kernel, where the inputs are known and everything is small.
fn evaluated(operation: &Operation, inputs: &[Fact], inferred: &[Fact], held: &Cell<usize>) -> Option<Vec<Fact>> {
    let most = if held.get() < MOST_HELD { MOST_EVALUATED } else { FEWEST_WEIGHTS };
    let is_small =
        |fact: &Fact| fact.shape.sizes().is_none() || fact.shape.element_count().is_some_and(|it| it <= most);
    let is_due = operation.is_pure()
        && inputs.iter().all(|input| input.value().is_some() && is_small(input))
        && inferred.iter().any(|fact| fact.value().is_none())
        && inferred.iter().all(|fact| is_small(fact) && fact.dtype != Some(DType::VARIANT))
        && operation.has_kernel()
        && !unpacks_weights(operation, inputs.first()?.value()?);
    if !is_due {
        return None;
    }
    let inputs = inputs.iter().map(|input| input.value()?.to_tensor().ok()).collect::<Option<Vec<_>>>()?;
    let results = operation.evaluate(&inputs).ok()?;
    held.set(results.iter().fold(held.get(), |held, result| held + result.len()));
    Some(results.into_iter().map(Fact::constant).collect())
}
