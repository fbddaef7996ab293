//! Counts a loop's steps, by running the little of it that its condition depends on.

use crate::graph::{Flow, Graph, Node, NodeId, Port};
use crate::ops::Fact;
use crate::support::{HashMap, HashSet};
use crate::tensor::DType;
use crate::transforms::control::Obstacle;

/// Counters and shapes are no larger.
const MOST_EVALUATED: usize = 256;

const UNKNOWN: Obstacle = "its number of steps is only known at run time; declaring the inputs' shapes may fix it";

/// A loop's condition or its body.
pub(super) struct Part<'a> {
    pub graph: &'a Graph,
    /// The nodes that give the loop's variables, and then its invariants.
    pub given: Vec<NodeId>,
    /// The flag, or the next value of each variable.
    pub results: Vec<Port>,
}

/// The nodes of a part that some of its results need, each after its inputs.
struct Slice<'a> {
    part: &'a Part<'a>,
    numbers: HashMap<NodeId, usize>,
    nodes: Vec<NodeId>,
    seen: HashSet<NodeId>,
}

/// Whether the node gives its first input whenever it gives anything.
fn passes_on(node: &Node) -> bool {
    matches!(node.flow(), Some(Flow::Switch | Flow::LoopCond | Flow::NextIteration)) || node.op() == "Identity"
}

impl<'a> Slice<'a> {
    fn new(part: &'a Part) -> Self {
        Self {
            part,
            numbers: part.given.iter().copied().zip(0..).collect(),
            nodes: Vec::new(),
            seen: HashSet::default(),
        }
    }

    /// Adds what one result needs, and returns the numbers of the given nodes that are new among that.
    fn include(&mut self, result: Port) -> Vec<usize> {
        let (mut pending, mut needed) = (vec![(result.node, false)], Vec::new());
        while let Some((id, is_ready)) = pending.pop() {
            let node = &self.part.graph[id];
            if is_ready {
                self.nodes.push(id);
            } else if !self.seen.insert(id) {
                continue;
            } else if let Some(&number) = self.numbers.get(&id) {
                needed.push(number);
            } else if node.operation().is_pure() || passes_on(node) {
                pending.push((id, true));
                let inputs = node.inputs().take(if passes_on(node) { 1 } else { usize::MAX });
                pending.extend(inputs.map(|input| (input.node, false)));
            }
        }
        needed
    }

    /// What is known of these results in one pass.
    fn run(&self, given: &[Fact], results: impl Iterator<Item = usize>) -> Vec<Fact> {
        let mut known: HashMap<NodeId, Vec<Fact>> = HashMap::default();
        let fact = |known: &HashMap<NodeId, Vec<Fact>>, port: Port| match self.numbers.get(&port.node) {
            Some(&number) if port.index == 0 => given[number].clone(),
            _ => {
                let index = if passes_on(&self.part.graph[port.node]) { 0 } else { port.index as usize };
                known.get(&port.node).and_then(|facts| facts.get(index)).cloned().unwrap_or_default()
            }
        };
        for &id in &self.nodes {
            let node = &self.part.graph[id];
            let inputs: Vec<_> = node.inputs().map(|input| fact(&known, input)).collect();
            known.insert(id, if passes_on(node) { inputs } else { outputs(node, &inputs) });
        }
        results.map(|result| fact(&known, self.part.results[result])).collect()
    }
}

fn outputs(node: &Node, inputs: &[Fact]) -> Vec<Fact> {
    let inferred = node.operation().infer(inputs);
    let is_small = |fact: &Fact| fact.shape.element_count().is_some_and(|count| count <= MOST_EVALUATED);
    if !inputs.iter().chain(&inferred).all(is_small) || inferred.iter().all(|fact| fact.value().is_some()) {
        return inferred;
    }
    let values: Option<Vec<_>> = inputs.iter().map(|input| input.value()?.to_tensor().ok()).collect();
    match values.and_then(|values| node.operation().evaluate(&values).ok()) {
        Some(results) => results.into_iter().map(Fact::constant).collect(),
        None => inferred,
    }
}

fn flag(fact: &Fact) -> Option<bool> {
    let value = fact.value()?;
    if value.dtype() != DType::BOOL || !value.dims().is_empty() {
        return None;
    }
    value.to_tensor().ok()?.item().ok()
}

/// How often the body runs, if that is `most` times or fewer. `start` tells of each given node in the first pass.
pub(super) fn steps(cond: &Part, body: &Part, start: impl Fn(usize) -> Fact, most: usize) -> Result<usize, Obstacle> {
    let (mut test, mut advance) = (Slice::new(cond), Slice::new(body));
    let mut values = vec![Fact::default(); cond.given.len()];
    let (mut pending, mut seen, mut variables) = (test.include(cond.results[0]), HashSet::default(), Vec::new());
    while let Some(number) = pending.pop() {
        if !seen.insert(number) {
            continue;
        }
        values[number] = start(number);
        if let Some(&next) = body.results.get(number) {
            variables.push(number);
            pending.extend(advance.include(next));
        }
    }
    for steps in 0..=most.min(crate::support::limits::RUN_STEPS) {
        if !flag(&test.run(&values, 0..1)[0]).ok_or(UNKNOWN)? {
            return Ok(steps);
        }
        for (&number, next) in variables.iter().zip(advance.run(&values, variables.iter().copied())) {
            values[number] = next;
        }
    }
    Err("it takes more steps than max_steps")
}
