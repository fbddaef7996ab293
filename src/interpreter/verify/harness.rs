//! Runs any graph on the inputs and for the outputs that were chosen in the original.

use super::VerifyOptions;
use super::inputs::{self, Input};
use super::outcome::Yardstick;
use super::rounding::Noise;
use super::stand_in::{Call, Recorder, Replayer};
use crate::analysis::evident_outputs;
use crate::graph::{Graph, Port};
use crate::interpreter::evaluate_with;
use crate::interpreter::hooks::{Hooks, Missing};
use crate::interpreter::state::{Schedule, has_state};
use crate::ops::copy::zeros;
use crate::ops::{Attr, Class, Operation};
use crate::support::{HashMap, HashSet};
use crate::tensor::{Tensor, TensorResult};
use crate::{Error, Result};

/// Running any op takes about as long as this many elements do.
const WORK_PER_OP: u64 = 256;

/// One run of the original graph.
pub(super) struct Run {
    /// A value for each input.
    pub feeds: Vec<Tensor>,
    pub schedule: Schedule,
    pub results: Vec<Option<Tensor>>,
    /// The nodes that could not be run.
    pub calls: Vec<Call>,
}

impl Run {
    /// All that is compared: the outputs, and then the inputs of each call.
    pub fn values(&self) -> impl Iterator<Item = &Option<Tensor>> {
        self.results.iter().chain(self.calls.iter().flat_map(|call| &call.inputs))
    }
}

/// A later run on the same inputs.
pub(super) struct Rerun {
    /// Like [`Run::values`].
    pub values: Vec<Option<Tensor>>,
    /// Whether no node took the results of some call. The graph may compute what was made up in the original.
    pub skips_call: bool,
}

impl Rerun {
    /// `seen` has the inputs of the node that took the place of each call, if one did.
    pub fn new(run: &Run, mut values: Vec<Option<Tensor>>, seen: Vec<Option<Vec<Option<Tensor>>>>) -> Self {
        let skips_call = seen.iter().any(Option::is_none);
        for (call, seen) in run.calls.iter().zip(seen) {
            values.extend(seen.unwrap_or_else(|| call.inputs.clone()));
        }
        Self { values, skips_call }
    }
}

/// Counts a run's elements and ops. Made-up inputs may keep a loop from ending.
pub(super) struct Work {
    pub done: u64,
    pub most: u64,
}

struct Recording<'a> {
    recorder: Recorder<'a>,
    schedule: Schedule,
    work: &'a mut Work,
}

impl Hooks for Recording<'_> {
    fn schedule(&self) -> Schedule {
        self.schedule
    }

    fn stand_in(&mut self, node: Missing) -> TensorResult<Vec<Tensor>> {
        self.recorder.stand_in(node)
    }

    fn computed(&mut self, _: &Operation, output: &mut Tensor) -> TensorResult<()> {
        self.work.done += WORK_PER_OP + output.len() as u64;
        ensure!(self.work.done <= self.work.most, "the run takes far longer than on random values");
        Ok(())
    }
}

struct Replaying<'a> {
    replayer: Replayer<'a>,
    schedule: Schedule,
    noise: Option<Noise>,
}

impl Hooks for Replaying<'_> {
    fn schedule(&self) -> Schedule {
        self.schedule
    }

    fn stand_in(&mut self, node: Missing) -> TensorResult<Vec<Tensor>> {
        self.replayer.stand_in(node)
    }

    fn computed(&mut self, op: &Operation, output: &mut Tensor) -> TensorResult<()> {
        self.noise.as_mut().map_or(Ok(()), |noise| noise.add(op, output))
    }
}

pub(super) struct Harness<'a> {
    pub original: &'a Graph,
    pub inputs: Vec<Input>,
    pub outputs: Vec<String>,
    pub seed: u64,
    pub yardstick: Yardstick,
    /// Whether any of the graphs writes to a variable, a table or a buffer.
    pub has_state: bool,
}

impl<'a> Harness<'a> {
    /// The inputs also suit `rewritten`, which may have narrowed a shape or frozen an input.
    pub fn new(original: &'a Graph, rewritten: &Graph, options: &VerifyOptions) -> Result<Self> {
        if let Some(tolerance) = options.tolerance.filter(|tolerance| !(0.0..f64::INFINITY).contains(tolerance)) {
            return Err(Error::Usage(format!("the tolerance must be a number such as 0.001, not {tolerance}")));
        }
        let mut outputs =
            if original.outputs().is_empty() { evident_outputs(original) } else { original.outputs().into() };
        outputs.retain(|port| original.output_count(port.node) != Some(0));
        if outputs.is_empty() {
            return Err(Error::Usage("there is no output to compare; name some with --outputs".into()));
        }
        let inputs = inputs::choose(original, rewritten, &outputs, options)?;
        let outputs: Vec<_> = outputs.into_iter().map(|port| original.port_name(port)).collect();
        let unfrozen = options.unfrozen.iter().flatten().map(|graph| &**graph);
        let has_state = [original, rewritten].into_iter().chain(unfrozen).any(|graph| {
            has_state(graph, &outputs.iter().filter_map(|name| graph.port(name).ok()).collect::<Vec<_>>())
        });
        let yardstick = Yardstick { tolerance: options.tolerance, ..Yardstick::default() };
        Ok(Self { original, inputs, outputs, seed: options.seed, yardstick, has_state })
    }

    pub fn fed(&self, graph: &Graph, feeds: &[Tensor]) -> Vec<(Port, Tensor)> {
        self.inputs.iter().zip(feeds).filter_map(|(input, feed)| Some((input.port_in(graph)?, feed.clone()))).collect()
    }

    pub fn fetches(&self, graph: &Graph) -> Result<Vec<Port>> {
        self.outputs.iter().map(|name| graph.port(name)).collect()
    }

    /// By node index, whether a run of `graph` needs the node.
    pub fn needed(&self, graph: &Graph) -> Vec<bool> {
        let fed: HashSet<_> = self.inputs.iter().filter_map(|input| Some(input.port_in(graph)?.node)).collect();
        let outputs = self.outputs.iter().filter_map(|name| Some(graph.port(name).ok()?.node));
        let mut needed = graph.upstream(outputs, |id| !fed.contains(&id));
        fed.into_iter().for_each(|id| needed[id.index()] = false);
        needed
    }

    /// Runs the original. `sizes` are those of some results that will be made up.
    pub fn record(
        &self,
        feeds: Vec<Tensor>,
        sizes: HashMap<Port, &[usize]>,
        schedule: Schedule,
        work: &mut Work,
    ) -> Result<Run> {
        let Self { original: graph, seed, .. } = *self;
        let mut hooks = Recording { recorder: Recorder { graph, seed, sizes, calls: Vec::new() }, schedule, work };
        let results = evaluate_with(graph, &self.fed(graph, &feeds), &self.fetches(graph)?, seed, &mut hooks)?;
        Ok(Run { feeds, schedule, results, calls: hooks.recorder.calls })
    }

    pub fn replay(&self, graph: &Graph, run: &Run, noise: Option<Noise>) -> Result<Rerun> {
        let mut hooks =
            Replaying { replayer: Replayer::new(&run.calls, self.yardstick), schedule: run.schedule, noise };
        let results = evaluate_with(graph, &self.fed(graph, &run.feeds), &self.fetches(graph)?, self.seed, &mut hooks)?;
        Ok(Rerun::new(run, results, hooks.replayer.seen))
    }

    /// `graph` with zeros for each input that it needs and the original does not. A call takes all of a signature's.
    pub fn with_idle_inputs_filled(&self, graph: &Graph) -> Result<Graph> {
        let (mut filled, needed) = (graph.clone(), self.needed(graph));
        for (id, node) in graph.nodes().filter(|(id, node)| needed[id.index()] && node.is_a(Class::NeedsFeed)) {
            let dtype = node.operation().required("dtype", Attr::dtype)?;
            let shape = graph.declared_shape(node);
            let dims: Vec<_> = shape.dims().unwrap_or_default().iter().map(|size| size.unwrap_or(1)).collect();
            filled.set_operation(id, Operation::constant(zeros(dtype, &dims)?));
        }
        Ok(filled)
    }

    /// A name for each of [`Run::values`].
    pub fn names(&self, run: &Run) -> Vec<String> {
        let inputs = |call: &Call| -> Vec<_> {
            (0..call.inputs.len()).map(|input| format!("input {input} of `{}`", call.path)).collect()
        };
        self.outputs.iter().cloned().chain(run.calls.iter().flat_map(inputs)).collect()
    }
}
