//! Runs a graph, control flow included, and checks that two graphs compute the same.

mod budget;
mod collections;
mod frames;
mod hooks;
mod leaf;
mod machine;
mod plan;
mod random;
mod session;
mod state;
#[cfg(test)]
mod tests;
mod value;
mod verify;

use crate::graph::{Graph, Port};
use crate::ops::cast::cast;
use crate::ops::{Class, Operation};
use crate::tensor::{DType, Shape, Tensor};
use crate::{Error, Result};
use hooks::Hooks;
pub(crate) use random::{Random, renames_random_op};
use session::Session;
pub(crate) use session::contents_after;
pub(crate) use state::{Contents, Held};
pub(crate) use verify::{Baseline, typical_size};
pub use verify::{OutputCheck, Verification, VerifyOptions, verify};

/// Computes the tensors named in `fetches`, running only the nodes that they need. Any tensor outside a loop may be
/// fed, with numbers of any type that fit its own. Random ops draw the same numbers in every run, though not
/// TensorFlow's. Each run is a new session, in which the initializers of the tables that it needs have run.
pub fn run(graph: &Graph, feeds: &[(&str, Tensor)], fetches: &[&str]) -> Result<Vec<Tensor>> {
    let feeds = feeds.iter().map(|(name, tensor)| {
        let port = graph.port(name)?;
        let fitted = declared_dtype(graph, port).and_then(|dtype| converted(tensor, dtype));
        Ok((port, fitted.unwrap_or_else(|| tensor.clone())))
    });
    let ports = fetches.iter().map(|name| graph.port(name)).collect::<Result<Vec<_>>>()?;
    let results = evaluate(graph, &feeds.collect::<Result<Vec<_>>>()?, &ports, 0)?;
    let missing = |name| Error::Run(format!("`{name}` has no value: its branch was not taken, or it is not a tensor"));
    results.into_iter().zip(fetches).map(|(result, name)| result.ok_or_else(|| missing(name))).collect()
}

/// Like [`run`], but a fetch that is dead or is not a tensor gives `None`.
pub(crate) fn evaluate(
    graph: &Graph,
    feeds: &[(Port, Tensor)],
    fetches: &[Port],
    seed: u64,
) -> Result<Vec<Option<Tensor>>> {
    evaluate_with(graph, feeds, fetches, seed, &mut ())
}

fn evaluate_with(
    graph: &Graph,
    feeds: &[(Port, Tensor)],
    fetches: &[Port],
    seed: u64,
    hooks: &mut dyn Hooks,
) -> Result<Vec<Option<Tensor>>> {
    feeds.iter().try_for_each(|(port, tensor)| check_feed(graph, *port, tensor))?;
    Session::new(graph, feeds, seed).fetch(fetches, hooks)
}

/// Whether the interpreter has this op. A function that is called by its name as an op is for the library to tell.
fn can_run(op: &Operation) -> bool {
    op.has_kernel()
        || op.flow().is_some()
        || [Class::ListOp, Class::ArrayOp, Class::Border].into_iter().any(|class| op.is_a(class))
        || Random::draws_for(op)
        || leaf::computes(op)
        || state::computes(op)
        || op.control().is_some()
}

fn declared_dtype(graph: &Graph, port: Port) -> Option<DType> {
    *graph[port.node].operation().output_dtypes()?.get(port.index as usize)?
}

/// NumPy makes 64-bit numbers unless told otherwise. Floats may be rounded; integers must keep their values.
fn converted(value: &Tensor, dtype: DType) -> Option<Tensor> {
    if value.dtype() == dtype {
        return Some(value.clone());
    }
    let converted = cast(value, dtype).ok()?;
    let numbers = |tensor| cast(tensor, DType::DOUBLE).ok();
    (dtype.is_float() || numbers(&converted)? == numbers(value)?).then_some(converted)
}

fn check_feed(graph: &Graph, port: Port, tensor: &Tensor) -> Result<()> {
    let node = &graph[port.node];
    let shape = if node.is_placeholder() { graph.declared_shape(node) } else { Shape::UNKNOWN };
    let dtype = declared_dtype(graph, port).unwrap_or(tensor.dtype());
    if dtype == tensor.dtype() && shape.merge(&tensor.shape()).is_some() {
        return Ok(());
    }
    let (name, found) = (graph.port_name(port), format!("{}{}", tensor.dtype(), tensor.shape()));
    Err(Error::Run(format!("`{name}` takes {dtype}{shape}, but is fed {found}")))
}
