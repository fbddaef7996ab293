//! Runs an exported program as if it were the graph that it was made from.

use std::sync::OnceLock;

use super::lower::part_dtype;
use super::source::Source;
use crate::analysis::Analysis;
use crate::graph::{Graph, Port};
use crate::interpreter::{self, Baseline, Random, Verification};
use crate::ops::{Operation, copy};
use crate::program::{Layout, Program};
use crate::tensor::{DType, Tensor, TensorResult};
use crate::{Error, Result};

pub(crate) struct Lowered<'a> {
    pub(super) source: &'a Source,
    pub(super) program: &'a Program,
    /// Where a back end that writes a test program wants its values.
    pub(super) sample: Option<&'a OnceLock<Sample>>,
}

/// A value for each input of the program, and what the original graph gave for each output, with the tolerance.
pub(super) struct Sample {
    pub inputs: Vec<Tensor>,
    pub outputs: Vec<Option<(Tensor, f64)>>,
}

impl Lowered<'_> {
    pub fn graph(&self) -> &Graph {
        &self.source.graph
    }

    /// Keeps a run of a check that has passed, for a test program. `graph` has the names that the baseline knows.
    pub fn keep_sample(&self, graph: &Graph, baseline: &Baseline, outcome: &Verification) -> Result<()> {
        let Some(sample) = self.sample else { return Ok(()) };
        let (feeds, results) = baseline.first_run(graph);
        let mut outputs = vec![None; self.program.main.results.len()];
        for (check, result) in outcome.outputs.iter().zip(results) {
            let (port, Some(result)) = (graph.port(&check.name)?, result) else { continue };
            for at in (0..outputs.len()).filter(|&at| self.graph().outputs()[at] == port) {
                let wanted =
                    reordered(paired(result.clone())?, self.source.borders.outputs[at], Layout::ChannelsFirst)?;
                outputs[at] = Some((wanted, check.tolerance));
            }
        }
        let inputs = self.inputs(&feeds, 0)?;
        sample.get_or_init(|| Sample { inputs, outputs });
        Ok(())
    }

    /// A value for each input of the program.
    fn inputs(&self, feeds: &[(Port, Tensor)], seed: u64) -> Result<Vec<Tensor>> {
        let Self { source, program, .. } = self;
        let (graph, mut inputs) = (&source.graph, Vec::new());
        for ((&port, &param), &is_nchw) in graph.inputs().iter().zip(&program.main.params).zip(&source.borders.inputs) {
            let ty = program.ty(param);
            let fed = match feeds.iter().find(|(fed, _)| *fed == port) {
                Some((_, tensor)) => Some(tensor.clone()),
                None if graph.is_optional_input(port.node) => {
                    interpreter::evaluate(graph, feeds, &[port], seed)?.remove(0)
                }
                None => None,
            };
            inputs.push(match fed {
                Some(tensor) => reordered(paired(tensor)?, is_nchw, Layout::ChannelsFirst)?,
                // No output reads it.
                None => {
                    copy::zeros(ty.dtype, &ty.dims.iter().map(|size| size.known().unwrap_or(1)).collect::<Vec<_>>())?
                }
            });
        }
        if let Some((port, _)) = feeds.iter().find(|(port, _)| !graph.inputs().contains(port)) {
            return Err(Error::Usage(format!(
                "`{}` is given a value, but is not an input of the model",
                graph.port_name(*port)
            )));
        }
        Ok(inputs)
    }

    /// Like [`interpreter::evaluate`] on that graph, for fetches among its outputs.
    pub fn evaluate(&self, feeds: &[(Port, Tensor)], fetches: &[Port], seed: u64) -> Result<Vec<Option<Tensor>>> {
        let Self { source, program, .. } = self;
        let (graph, inputs) = (&source.graph, self.inputs(feeds, seed)?);
        let mut random = Random::new(seed);
        let outputs =
            program.run(inputs, &mut |name, dtype, dims, normal| random.numbers(name, dtype, dims, normal))?;
        let analysis = Analysis::default();
        let fetch = |port: &Port| {
            let Some(at) = graph.outputs().iter().position(|output| output == port) else { return Ok(None) };
            let tensor = reordered(outputs[at].clone(), source.borders.outputs[at], Layout::ChannelsLast)?;
            let dtype = analysis.view(graph).dtype(*port).unwrap_or(tensor.dtype());
            Ok(Some(match part_dtype(dtype) {
                Some(_) => bitcast(tensor, dtype)?,
                None => tensor.with_dtype(dtype)?,
            }))
        };
        fetches.iter().map(fetch).collect()
    }
}

fn reordered(image: Tensor, is_asked: bool, into: Layout) -> TensorResult<Tensor> {
    if is_asked { copy::transpose(&image, &into.image_order(image.rank())) } else { Ok(image) }
}

/// Complex numbers as pairs along a last axis, and quantized ones as the integers that store them.
fn paired(tensor: Tensor) -> TensorResult<Tensor> {
    let dtype = tensor.dtype();
    match part_dtype(dtype) {
        Some(part) => bitcast(tensor, part),
        None => tensor.with_dtype(dtype.storage()),
    }
}

fn bitcast(tensor: Tensor, to: DType) -> TensorResult<Tensor> {
    Ok(Operation::new("Bitcast").with("T", tensor.dtype()).with("type", to).evaluate(&[tensor])?.remove(0))
}
