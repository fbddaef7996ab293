//! From a graph without TensorFlow 1 control flow to a [`Program`].

mod branch;
mod carrier;
mod failure;
pub(super) mod list;
mod ops;
mod ranks;
mod repeat;
mod site;
mod walk;

use smol_str::SmolStr;

pub(crate) use self::failure::{Cuts, Obstacle, refusal};
pub(super) use self::ranks::{input_shapes, missing_ranks};
use self::site::Lowered;
use self::walk::{Walker, failures_among};
use crate::Result;
use crate::analysis::Analysis;
use crate::graph::{Graph, Port};
use crate::program::{Builder, Program, Term, Type};
use crate::tensor::{DType, Shape};

pub(super) struct Outcome {
    /// Or every node that stands in its way. There are none if only an input's rank is missing.
    pub program: Result<Program, Vec<Obstacle>>,
    /// The name and op of each node that has an effect and is not exported.
    pub left_out: Vec<(SmolStr, SmolStr)>,
}

/// The dtype of each part of a complex number.
pub(super) fn part_dtype(dtype: DType) -> Option<DType> {
    match dtype {
        DType::COMPLEX64 => Some(DType::FLOAT),
        DType::COMPLEX128 => Some(DType::DOUBLE),
        _ => None,
    }
}

/// Lowers what the outputs need, with a shape for each input. A complex input or output has one more axis, of size 2.
pub(super) fn lower(graph: &Graph, shapes: &[Shape]) -> Result<Outcome> {
    let builder = Builder::new();
    let mut walker = Walker::new(graph, &builder);
    let analysis = Analysis::default();
    let mut given = crate::support::HashMap::default();
    for (&port, shape) in graph.inputs().iter().zip(shapes) {
        let value = match (analysis.view(graph).dtype(port), shape.dims()) {
            (Some(dtype), Some(dims)) if dtype.size().is_some() || dtype == DType::STRING => {
                input(&builder, &graph.port_name(port), dtype, dims)
            }
            (_, None) => Lowered::Failed(walker.failures.add(None, Vec::new())),
            _ => Lowered::Failed(walker.failures.add(Some(not_a_tensor(graph, port)), Vec::new())),
        };
        given.insert(port, value);
    }
    let mut failures = failures_among(graph.inputs().iter().filter_map(|port| given.get(port)));
    let results = walker.body(graph, None, given, graph.outputs())?;
    let mut outputs = Vec::new();
    for (result, &port) in results.iter().zip(graph.outputs()) {
        builder.set_name(graph[port.node].name());
        match result {
            Lowered::Tensor(term) => outputs.push(term.value),
            Lowered::Complex(parts) => outputs.push(paired(*parts).value),
            Lowered::Failed(failure) => failures.push(*failure),
            _ => failures.push(walker.failures.add(Some(not_a_tensor(graph, port)), Vec::new())),
        }
    }
    let left_out = walker.left_out.into_iter().collect();
    if !failures.is_empty() {
        return Ok(Outcome { program: Err(walker.failures.obstacles(failures)), left_out });
    }
    drop(results);
    let mut program = builder.finish(outputs)?;
    program.input_names = graph.inputs().iter().map(|&port| graph.port_name(port)).collect();
    program.output_names = graph.outputs().iter().map(|&port| graph.port_name(port)).collect();
    Ok(Outcome { program: Ok(program), left_out })
}

fn not_a_tensor(graph: &Graph, port: Port) -> Obstacle {
    let (name, op) = (graph[port.node].name().to_owned(), graph[port.node].op().to_owned());
    Obstacle { name, op, reason: "an input or an output must hold numbers, bools or strings".into() }
}

fn input<'b>(builder: &'b Builder, name: &str, dtype: DType, dims: &[Option<usize>]) -> Lowered<'b> {
    builder.set_name(name);
    let word: String = name.chars().map(|letter| if letter.is_ascii_alphanumeric() { letter } else { '_' }).collect();
    let size = |(axis, dim): (usize, &Option<usize>)| {
        dim.map_or_else(|| builder.named_size(&format!("{word}_dim{axis}")), Into::into)
    };
    let sizes = dims.iter().enumerate().map(size);
    let Some(part) = part_dtype(dtype) else { return builder.param(Type::tensor(dtype.storage(), sizes)).into() };
    let pairs = builder.param(Type::tensor(part, sizes.chain([2_usize.into()])));
    Lowered::Complex([0, 1].map(|index| pairs.gather(dims.len(), builder.int(index))))
}

fn paired(parts: [Term; 2]) -> Term {
    let axis = parts[0].rank();
    parts[0].builder.concat(&parts.map(|part| part.unsqueeze(&[axis])), axis)
}
