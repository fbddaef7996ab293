//! What the transforms that shrink weights share: finding the weights, and mapping their values in parallel.

use rayon::prelude::*;

use crate::graph::{Graph, NodeId};
use crate::pattern::Skip;
use crate::support::words::plural;
use crate::support::{interrupt, parallel};
use crate::tensor::{Constant, DType, Element, Tensor};
use crate::{Log, Result};

/// Values in one task, so that threads share a large tensor too.
const VALUES_PER_TASK: usize = 1 << 15;

/// A `float` as it is stored, at any alignment.
type Stored = [u8; 4];

/// The values of a tensor that has neither NaN nor infinity.
pub(crate) struct Weights<'a> {
    values: &'a [Stored],
    dims: &'a [usize],
    pub min: f32,
    pub max: f32,
}

/// Maps a float's bits to an integer of the same order, and back. Unlike floats, integers reduce in vector registers.
fn ordered(bits: i32) -> i32 {
    bits ^ ((bits >> 31) & i32::MAX)
}

/// The nearest whole number, for magnitudes below 2^22. Baseline x86-64 has no vector instruction for `round`.
#[inline]
pub(crate) fn nearest(value: f32) -> f32 {
    (value + NO_FRACTION) - NO_FRACTION
}

/// Floats near this have no fraction, and their low bits count in ones.
pub(crate) const NO_FRACTION: f32 = (3 << 22) as f32;

impl<'a> Weights<'a> {
    fn new(bytes: &'a [u8], dims: &'a [usize]) -> Result<Self, Skip> {
        const EMPTY: (i32, i32) = (i32::MAX, i32::MIN);
        let values = bytes.as_chunks().0;
        let widen = |a: (i32, i32), b: (i32, i32)| (a.0.min(b.0), a.1.max(b.1));
        let extremes = |task: &[Stored]| {
            task.iter().map(|&value| ordered(i32::from_le_bytes(value))).map(|key| (key, key)).fold(EMPTY, widen)
        };
        let (min, max) = values.par_chunks(VALUES_PER_TASK).map(extremes).reduce(|| EMPTY, widen);
        // In this order NaN lies beyond infinity, on the side of its sign.
        let [min, max] = [min, max].map(|key| f32::from_bits(ordered(key) as u32));
        Skip::unless(min.is_finite() && max.is_finite(), "they hold NaN or infinity")?;
        Skip::unless((4.0 * min.abs().max(max)).is_finite(), "rounding could make their largest values infinite")?;
        Ok(Self { values, dims, min, max })
    }

    pub fn dims(&self) -> &[usize] {
        self.dims
    }

    /// The values along the last axis, for each place on the others.
    pub fn rows(&self) -> impl Iterator<Item = &[Stored]> {
        self.values.chunks(self.dims.last().copied().unwrap_or(1))
    }

    /// `encode` gives what to store for a value, and the value that this stands for. Also returns the largest error.
    pub fn map<T: Element + bytemuck::Pod>(
        &self,
        encode: impl Fn(f32) -> (T, f32) + Copy + Sync,
    ) -> Result<(Tensor, f32), Skip> {
        // Zeroed pages come untouched, so that each thread takes the faults of its own share.
        let mut encoded: Vec<T> = bytemuck::zeroed_vec(self.values.len());
        let tasks = encoded.par_chunks_mut(VALUES_PER_TASK).zip(self.values.par_chunks(VALUES_PER_TASK));
        let errors = tasks.map(|(encoded, values)| encode_all(encoded, values, encode));
        let error = f32::from_bits(errors.max().unwrap_or(0) as u32);
        Ok((Tensor::new(self.dims, encoded)?, error))
    }

    /// How far `change` moves a value at most.
    pub fn largest_error(&self, change: impl Fn(f32) -> f32 + Copy + Sync) -> f32 {
        let tasks = self.values.par_chunks(VALUES_PER_TASK);
        let errors =
            tasks.map(|values| encode_all(&mut [(); VALUES_PER_TASK], values, move |value| ((), change(value))));
        f32::from_bits(errors.max().unwrap_or(0) as u32)
    }
}

/// Returns the bits of the largest error.
fn encode_all<T>(encoded: &mut [T], values: &[Stored], encode: impl Fn(f32) -> (T, f32)) -> i32 {
    let mut largest = 0;
    for (slot, &value) in encoded.iter_mut().zip(values) {
        let value = f32::from_le_bytes(value);
        let (stored, meant) = encode(value);
        *slot = stored;
        largest = largest.max((meant - value).abs().to_bits() as i32);
    }
    largest
}

/// What a transform has done to the weights of a graph and its functions.
#[derive(Default)]
pub(crate) struct Tally {
    pub tensors: usize,
    pub values: usize,
    pub stored_bytes: usize,
    largest_error: (f32, String),
}

impl Tally {
    /// Runs `convert` on each `float` constant of at least `minimum_size` values. It gives a result and its error.
    pub fn convert<T: Send>(
        &mut self,
        graph: &Graph,
        minimum_size: usize,
        log: &mut Log,
        convert: impl Fn(NodeId, &Weights) -> Result<(T, f32), Skip> + Sync,
    ) -> Result<Vec<(NodeId, T)>> {
        let constants = graph.nodes().filter_map(|(id, node)| Some((id, node.constant()?)));
        let is_large = |value: &Constant| value.dtype() == DType::FLOAT && value.len() >= minimum_size.max(1);
        let constants: Vec<_> = constants.filter(|(_, value)| is_large(value)).collect();
        if constants.is_empty() {
            return Ok(Vec::new());
        }
        let attempt = |(id, value): &(NodeId, Constant)| {
            Skip::unless(
                value.stored_len() > value.len(),
                "they repeat one value, and so take little room as they are",
            )?;
            with_weights(value, |weights| convert(*id, weights))
        };
        let outcomes: Vec<_> = parallel::install(|| constants.par_iter().with_max_len(1).map(attempt).collect());
        interrupt::check()?;
        let mut converted = Vec::new();
        for ((id, value), outcome) in constants.into_iter().zip(outcomes) {
            let name = graph[id].name();
            let Some((result, error)) = Skip::logged(outcome, "weights", name, log) else { continue };
            if self.tensors == 0 || error > self.largest_error.0 {
                self.largest_error = (error, name.to_owned());
            }
            self.tensors += 1;
            self.values += value.len();
            self.stored_bytes += value.stored_len();
            converted.push((id, result));
        }
        Ok(converted)
    }

    /// Logs `summary` and the largest error, if anything was converted.
    pub fn report(&self, summary: &str, log: &mut Log) {
        if self.tensors > 0 {
            let (error, name) = &self.largest_error;
            let tensors = plural(self.tensors, "tensor");
            log.note(format!("{tensors} {summary}; the largest error is {error:.3e}, in `{name}`"));
        }
    }
}

/// Reads the values where they are stored, unless they must be decoded or computed first.
pub(crate) fn with_weights<T>(value: &Constant, read: impl Fn(&Weights) -> Result<T, Skip>) -> Result<T, Skip> {
    match value.as_bytes() {
        Some(bytes) => read(&Weights::new(bytes, value.dims())?),
        None => read(&Weights::new(value.to_tensor()?.as_bytes()?, value.dims())?),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn unaligned_values_of_many_tasks_give_the_same_on_any_number_of_threads() {
        let mut random = fastrand::Rng::with_seed(1);
        let values: Vec<f32> = (0..3 * VALUES_PER_TASK + 5).map(|_| random.f32() * 9.0 - 7.0).collect();
        let bytes = [&[0], bytemuck::cast_slice(&values)].concat();
        let rounded = Tensor::vector(values.iter().map(|value| value.round_ties_even() + 0.0).collect());
        let error = values.iter().map(|value| (value.round() - value).abs()).fold(0.0, f32::max);
        let range = (values.iter().copied().fold(0.0, f32::min), values.iter().copied().fold(0.0, f32::max));
        for threads in [1, 3] {
            rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap().install(|| {
                let weights = Weights::new(&bytes[1..], rounded.dims()).unwrap();
                assert_eq!((weights.min, weights.max), range);
                assert_eq!(weights.map(|value| (nearest(value), nearest(value))), Ok((rounded.clone(), error)));
            });
        }
    }
}
