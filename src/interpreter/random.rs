//! Seeded draws. They depend on a node's name and not on the order of the run, so a graph and its rewrite agree.

use fastrand::Rng;

use super::value::Value;
use crate::graph::{Graph, Node};
use crate::ops::{Attr, Operation};
use crate::support::HashMap;
use crate::tensor::{DType, Tensor, TensorResult, checked_len};

/// The numbers for the tensor of this name.
pub(super) fn stream(seed: u64, name: &str) -> Rng {
    Rng::with_seed(Rng::with_seed(seed).u64(..) ^ u64::from(crc32c::crc32c(name.as_bytes())))
}

/// A tensor of a real dtype, with each element from `draw`.
pub(super) fn sample(dtype: DType, dims: &[usize], mut draw: impl FnMut() -> f64) -> TensorResult<Tensor> {
    Tensor::from_f64s(dtype, dims, &(0..checked_len(DType::DOUBLE, dims)?).map(|_| draw()).collect::<Vec<_>>())
}

/// From 0 up to 1, in steps so coarse that rounding to `dtype` cannot give 1.
fn uniform(rng: &mut Rng, dtype: DType) -> f64 {
    let steps = if dtype.size() == Some(2) { 1 << 7 } else { 1 << 23 };
    f64::from(rng.u32(..steps)) / f64::from(steps)
}

fn normal(rng: &mut Rng) -> f64 {
    (-2.0 * libm::log(1.0 - rng.f64())).sqrt() * libm::cos(std::f64::consts::TAU * rng.f64())
}

/// Whether a random op of `rewritten` may have another name than in `original`, so that the two draw differently.
pub(crate) fn renames_random_op(original: &Graph, rewritten: &Graph) -> bool {
    let has_draw_unknown_to = |graph: &Graph, other: &Graph| draws(graph).any(|node| other.find(node.name()).is_none());
    // One that has moved into a function goes by the names of the calls that lead to it.
    let draws_in_function = || rewritten.library().functions().any(|function| draws(function.body()).next().is_some());
    has_draw_unknown_to(rewritten, original) || (has_draw_unknown_to(original, rewritten) && draws_in_function())
}

fn draws(graph: &Graph) -> impl Iterator<Item = &Node> {
    graph.nodes().map(|(_, node)| node).filter(|node| Random::draws_for(node.operation()))
}

pub(crate) struct Random {
    seed: u64,
    /// A node in a loop draws on from where it stopped.
    streams: HashMap<String, Rng>,
}

impl Random {
    pub fn new(seed: u64) -> Self {
        Self { seed, streams: HashMap::default() }
    }

    pub fn draws_for(op: &Operation) -> bool {
        matches!(op.name(), "RandomUniform" | "RandomUniformInt" | "RandomStandardNormal" | "TruncatedNormal")
    }

    /// What `RandomStandardNormal`, or else `RandomUniform`, draws under this name.
    pub fn numbers(&mut self, name: &str, dtype: DType, dims: &[usize], is_normal: bool) -> TensorResult<Tensor> {
        let rng = self.streams.entry(name.to_owned()).or_insert_with_key(|name| stream(self.seed, name));
        sample(dtype, dims, || if is_normal { normal(rng) } else { uniform(rng, dtype) })
    }

    pub(super) fn draw(&mut self, op: &Operation, inputs: &[Value], name: String) -> TensorResult<Vec<Value>> {
        let rng = self.streams.entry(name).or_insert_with_key(|name| stream(self.seed, name));
        let shape = inputs[0].tensor()?;
        let dims: Option<Vec<usize>> = shape.to_i64s()?.into_iter().map(|size| size.try_into().ok()).collect();
        let (Some(dims), 1) = (dims, shape.rank()) else { fail!("{shape:?} is not a shape") };
        if let [_, low, high] = inputs {
            let (dtype, range) = (low.tensor()?.dtype(), low.tensor()?.to_i64()?..high.tensor()?.to_i64()?);
            let count = checked_len(DType::INT64, &dims)?;
            ensure!(count == 0 || !range.is_empty(), "there is no integer in {range:?}");
            let values: Vec<_> = (0..count).map(|_| rng.i64(range.clone())).collect();
            return Ok(vec![Tensor::from_i64s(dtype, &dims, &values)?.into()]);
        }
        let dtype = op.required("dtype", Attr::dtype)?;
        let drawn = sample(dtype, &dims, || match op.name() {
            "RandomUniform" => uniform(rng, dtype),
            "TruncatedNormal" => std::iter::repeat_with(|| normal(rng)).find(|it| it.abs() < 2.0).unwrap_or_default(),
            _ => normal(rng),
        });
        Ok(vec![drawn?.into()])
    }
}
