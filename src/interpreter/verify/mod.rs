//! Checks that a rewritten graph computes what the original did, by running both on the same inputs.

mod inputs;
mod outcome;
mod tables;
#[cfg(test)]
mod tests;

use super::evaluate;
use crate::analysis::evident_outputs;
use crate::graph::{Graph, Port};
use crate::tensor::{Shape, Tensor};
use crate::{Error, Result};
use inputs::{Floats, Input};
pub(crate) use outcome::typical_size;
pub use outcome::{OutputCheck, Verification};

/// How to choose the inputs, and how far results may differ.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct VerifyOptions {
    /// The relative error allowed in floating-point outputs. By default 0.001, or 0.05 for those of 16 bits.
    pub tolerance: Option<f64>,
    /// The size of an input's first dimension where the graph leaves it open.
    pub batch_size: usize,
    /// The size of any other dimension that the graph leaves open.
    pub unknown_size: usize,
    /// The shapes of some inputs, by name.
    pub shapes: Vec<(String, Shape)>,
    /// Real values to feed, by name. An empty name stands for the graph's only input.
    pub values: Vec<(String, Tensor)>,
    /// Decides the other inputs, and what random ops draw.
    pub seed: u64,
}

impl Default for VerifyOptions {
    fn default() -> Self {
        Self { tolerance: None, batch_size: 2, unknown_size: 32, shapes: Vec::new(), values: Vec::new(), seed: 0 }
    }
}

/// Runs both graphs and compares their outputs. An error means that one of them could not be run.
pub fn verify(original: &Graph, rewritten: &Graph, options: &VerifyOptions) -> Result<Verification> {
    Baseline::new(original, rewritten, options)?.check(rewritten)
}

/// Gives the values of some fetches for some feeds and a seed.
type Runner<'a> = dyn Fn(&[(Port, Tensor)], &[Port], u64) -> Result<Vec<Option<Tensor>>> + 'a;

struct Run {
    /// A value for each input.
    feeds: Vec<Tensor>,
    results: Vec<Option<Tensor>>,
}

/// The original graph's results, which any number of later graphs can be held to.
pub(crate) struct Baseline {
    inputs: Vec<Input>,
    outputs: Vec<String>,
    runs: Vec<Run>,
    tolerance: Option<f64>,
    seed: u64,
}

impl Baseline {
    /// Runs `original` on inputs that also suit `rewritten`, which may have narrowed a shape or frozen an input.
    pub fn new(original: &Graph, rewritten: &Graph, options: &VerifyOptions) -> Result<Self> {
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
        let outputs = outputs.into_iter().map(|port| original.port_name(port)).collect();
        let mut baseline = Self { inputs, outputs, runs: Vec::new(), tolerance: options.tolerance, seed: options.seed };
        for flags in 0..inputs::flag_settings(&baseline.inputs) {
            let mut run = baseline.run_original(original, flags, Floats::Signed)?;
            let has_nan = |result: &Tensor| outcome::numbers(result).is_ok_and(|all| all.iter().any(|it| it.is_nan()));
            // A logarithm or a root of an input needs it positive.
            if run.results.iter().flatten().any(has_nan) {
                run = baseline.run_original(original, flags, Floats::Positive)?;
            }
            baseline.runs.push(run);
        }
        Ok(baseline)
    }

    fn run_original(&self, original: &Graph, flags: usize, floats: Floats) -> Result<Run> {
        let feeds = inputs::draw(&self.inputs, self.seed, flags, floats)?;
        let results = self
            .results(original, &feeds, &|feeds, fetches, seed| evaluate(original, feeds, fetches, seed))
            .map_err(|error| {
                let Error::Run(problem) = error else { return error };
                Error::Run(format!("the original graph does not run: {problem}\n{}", self.fed_text()))
            })?;
        Ok(Run { feeds, results })
    }

    fn fed_text(&self) -> String {
        let inputs: String = self.inputs.iter().map(|input| format!("  input {input}\n")).collect();
        inputs + "--verify_shape and --verify_input set other inputs"
    }

    fn input_list(&self) -> Vec<String> {
        self.inputs.iter().map(Input::to_string).collect()
    }

    fn fed(&self, graph: &Graph, feeds: &[Tensor]) -> Vec<(Port, Tensor)> {
        self.inputs.iter().zip(feeds).filter_map(|(input, feed)| Some((input.port_in(graph)?, feed.clone()))).collect()
    }

    /// What the first run feeds to `graph`, and what the original gave for each output.
    pub fn first_run(&self, graph: &Graph) -> (Vec<(Port, Tensor)>, &[Option<Tensor>]) {
        (self.fed(graph, &self.runs[0].feeds), &self.runs[0].results)
    }

    fn results(&self, graph: &Graph, feeds: &[Tensor], run: &Runner) -> Result<Vec<Option<Tensor>>> {
        let fetches = self.outputs.iter().map(|name| graph.port(name)).collect::<Result<Vec<_>>>()?;
        run(&self.fed(graph, feeds), &fetches, self.seed)
    }

    /// Runs `graph` on the same inputs and compares. An error means that it could not be run.
    pub fn check(&self, graph: &Graph) -> Result<Verification> {
        self.check_by(graph, &|feeds, fetches, seed| evaluate(graph, feeds, fetches, seed))
    }

    /// Like [`Self::check`], for something that stands in for `graph`.
    pub fn check_by(&self, graph: &Graph, runner: &Runner) -> Result<Verification> {
        let results = self.runs.iter().map(|run| self.results(graph, &run.feeds, runner)).collect::<Result<Vec<_>>>();
        let results = results.map_err(|error| error.within("the new graph does not run"))?;
        let mut outputs = Vec::new();
        for (index, name) in self.outputs.iter().enumerate() {
            let pairs = self.runs.iter().zip(&results).map(|(run, new)| (&run.results[index], &new[index]));
            outputs.push(OutputCheck::new(name, pairs, self.tolerance)?);
        }
        let passed = outputs.iter().all(|output| output.problem.is_none());
        Ok(Verification { passed, inputs: self.input_list(), outputs })
    }
}
