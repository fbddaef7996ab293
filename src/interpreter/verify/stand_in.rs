//! Makes up results for the nodes that cannot be run, and gives their like in another graph the same ones.

use super::inputs::recorded_shape;
use super::outcome::{OutputCheck, Yardstick};
use super::readers::Role;
use super::values::{Maker, Pattern};
use crate::graph::{Graph, Port};
use crate::interpreter::hooks::Missing;
use crate::interpreter::random::stream;
use crate::ops::{Attr, Fact, Operation};
use crate::support::HashMap;
use crate::tensor::{DType, Shape, Tensor, TensorResult};

/// Each is held against those before it, and keeps its inputs.
const MOST_CALLS: usize = 4096;
/// Where not even an input hints at a size.
const OPEN_SIZE: usize = 2;

/// What a node of the original graph was given, and what was made up for it.
pub(super) struct Call {
    pub op: Operation,
    pub path: String,
    pub inputs: Vec<Option<Tensor>>,
    outputs: Vec<Tensor>,
}

/// Attributes that start with an underscore are notes for TensorFlow's runtime.
fn is_same(one: &Operation, other: &Operation) -> bool {
    let mut names = one.attrs().iter().chain(other.attrs().iter()).map(|(name, _)| name);
    one.name() == other.name() && names.all(|name| name.starts_with('_') || one.attr(name) == other.attr(name))
}

/// The type of an output, by its op or else by an op that reads it.
pub(super) fn output_dtype(graph: &Graph, port: Port) -> Option<DType> {
    let own = || *graph[port.node].operation().output_dtypes()?.get(port.index as usize)?;
    let mut readers = graph.readers(port);
    own().or_else(|| readers.find_map(|used| *graph[used.node].operation().input_dtypes()?.get(used.input as usize)?))
}

/// Stands in during a run of the original graph.
pub(super) struct Recorder<'a> {
    pub graph: &'a Graph,
    pub seed: u64,
    /// Sizes that have been fitted to the readers of some outputs.
    pub sizes: HashMap<Port, &'a [usize]>,
    pub calls: Vec<Call>,
}

impl Recorder<'_> {
    pub fn stand_in(&mut self, node: Missing) -> TensorResult<Vec<Tensor>> {
        // A transform may merge pure nodes that have the same inputs.
        let is_repeated = |call: &&Call| {
            (call.path == node.path || node.op.is_pure()) && is_same(&call.op, node.op) && call.inputs == node.inputs
        };
        if let Some(call) = self.calls.iter().find(is_repeated) {
            return Ok(call.outputs.clone());
        }
        ensure!(self.calls.len() < MOST_CALLS, "results are made up at most {MOST_CALLS} times in a run");
        let fact = |input: &Option<Tensor>| input.clone().map(Fact::constant).unwrap_or_default();
        let mut facts = node.op.infer(&node.inputs.iter().map(fact).collect::<Vec<_>>());
        facts.resize(facts.len().max(node.outputs_read), Fact::default());
        let outputs = facts.iter().enumerate().map(|(index, fact)| self.made_up(&node, index as u32, fact));
        let outputs = outputs.collect::<TensorResult<Vec<_>>>()?;
        self.calls.push(Call { op: node.op.clone(), path: node.path, inputs: node.inputs, outputs: outputs.clone() });
        Ok(outputs)
    }

    /// What nothing else tells is taken from the first input, as is right for an activation or a normalization.
    fn made_up(&self, node: &Missing, index: u32, fact: &Fact) -> TensorResult<Tensor> {
        let (port, first) = (self.graph.find(&node.path).map(|id| id.port(index)), node.inputs.iter().flatten().next());
        let dtype = (fact.dtype.or_else(|| output_dtype(self.graph, port?)))
            .or_else(|| {
                ["Tout", "out_type", "dtype", "T"].into_iter().find_map(|name| node.op.attr(name).and_then(Attr::dtype))
            })
            .or(first.map(Tensor::dtype))
            .unwrap_or(DType::FLOAT);
        let mut rng = stream(self.seed, &format!("{}:{index}:{}", node.path, self.calls.len()));
        if matches!(dtype, DType::RESOURCE | DType::VARIANT) {
            // Only other nodes that cannot be run read a handle, so a number to tell it by will do.
            return Ok(Tensor::scalar(rng.i64(..)));
        }
        let like = first.map_or(&[][..], Tensor::dims);
        let recorded = port.map_or(Shape::UNKNOWN, |port| recorded_shape(self.graph, port));
        let shape = fact.shape.merge(&recorded).unwrap_or(fact.shape.clone());
        let size = |(axis, size): (usize, &Option<usize>)| size.or(like.get(axis).copied()).unwrap_or(OPEN_SIZE);
        let dims = match (port.and_then(|port| self.sizes.get(&port)), shape.dims()) {
            (Some(fitted), _) => fitted.to_vec(),
            (None, Some(dims)) => dims.iter().enumerate().map(size).collect(),
            (None, None) => like.to_vec(),
        };
        let pattern = if dtype.is_float() && !dims.is_empty() { Pattern::Random } else { Pattern::Cautious };
        Maker { rng, pattern }.tensor(&Role::default(), dtype, &dims)
    }
}

/// Stands in during a later run on the same inputs.
pub(super) struct Replayer<'a> {
    calls: &'a [Call],
    by_path: HashMap<&'a str, Vec<usize>>,
    yardstick: Yardstick,
    /// For each call, the inputs of the node that took its results.
    pub seen: Vec<Option<Vec<Option<Tensor>>>>,
}

impl<'a> Replayer<'a> {
    pub fn new(calls: &'a [Call], yardstick: Yardstick) -> Self {
        let mut by_path: HashMap<_, Vec<_>> = HashMap::default();
        calls.iter().enumerate().for_each(|(at, call)| by_path.entry(call.path.as_str()).or_default().push(at));
        Self { calls, by_path, yardstick, seen: vec![None; calls.len()] }
    }

    /// Those of the calls that are of the node's op, the ones that no node has taken yet first.
    fn alike(&self, node: &Missing, calls: impl Iterator<Item = usize>) -> Vec<usize> {
        let is_alike = |call: &Call| is_same(&call.op, node.op) && call.inputs.len() == node.inputs.len();
        let mut alike: Vec<_> = calls.filter(|&at| is_alike(&self.calls[at])).collect();
        alike.sort_by_key(|&at| self.seen[at].is_some());
        alike
    }

    pub fn stand_in(&mut self, node: Missing) -> TensorResult<Vec<Tensor>> {
        let agrees = |at: &usize| {
            let mut pairs = self.calls[*at].inputs.iter().zip(&node.inputs);
            pairs.all(|(one, other)| OutputCheck::of("", one, other, self.yardstick).is_ok_and(|check| !check.differs))
        };
        // A transform may have renamed the node, so its name only tells where to look first.
        let named = self.alike(&node, self.by_path.get(node.path.as_str()).into_iter().flatten().copied());
        let all = std::iter::once_with(|| self.alike(&node, 0..self.calls.len())).flatten();
        let mut candidates = named.into_iter().chain(all).peekable();
        let Some(&likeliest) = candidates.peek() else {
            fail!("the original graph has no node of this op and these attributes")
        };
        let agreeing = candidates.find(agrees);
        let at = agreeing.unwrap_or(likeliest);
        if agreeing.is_none() || self.seen[at].is_none() {
            self.seen[at] = Some(node.inputs);
        }
        Ok(self.calls[at].outputs.clone())
    }
}
