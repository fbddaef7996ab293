//! The gradients of pools.

use crate::ops::declare::{require, same_shape};
use crate::ops::nn::pool::{window, winners};
use crate::ops::nn::wide::Wide;
use crate::ops::nn::window::{Sweep, Window};
use crate::ops::{Attr, Call, Fact, Inference, Semantics};
use crate::tensor::{Tensor, TensorResult};

pub(in crate::ops) const OPS: &[Semantics] = &[
    single!("MaxPoolGrad", same_shape, to_first_largest).steps(steps),
    single!("MaxPoolGradV2", same_shape, to_first_largest).steps(steps),
    single!("MaxPoolGradWithArgmax", same_shape, to_recorded_positions),
    single!("MaxPool3DGrad", same_shape, to_all_largest).steps(steps),
    single!("AvgPoolGrad", |node| node.spelt_sizes(0), to_all_evenly).steps(steps),
    single!("AvgPool3DGrad", |node| node.spelt_sizes(0), to_all_evenly).steps(steps),
];

fn steps(node: &Inference, outputs: &[Fact]) -> Option<Vec<usize>> {
    let sizes = node.inputs.get(3).map_or_else(|| node.op.attr("ksize")?.ints(), Fact::ints)?;
    let reads = sizes.into_iter().fold(1_usize, |reads, size| reads.saturating_mul(size.unsigned_abs() as usize));
    let (slope, image) = (node.inputs.get(2).unwrap_or(&node.inputs[1]), outputs.first()?);
    Some(vec![slope.shape.element_count()?, reads.min(image.shape.element_count()?)])
}

/// A pool over images of known sizes, with the slope of its result and the sums to hand that back to.
struct Pool {
    window: Window,
    sweep: Sweep,
    channels: usize,
    slopes: Vec<f64>,
    sums: Vec<f64>,
}

impl Pool {
    /// Inputs 1 up to `slope` have the sizes of the pool's result, and any later ones describe its window.
    fn of(call: &Call, dims: &[usize], slope: usize) -> TensorResult<Self> {
        let lists: Vec<_> = call.inputs[slope + 1..].iter().map(Tensor::to_i64s).collect::<TensorResult<_>>()?;
        let (window, taps) = window(call.op, &lists)?;
        let sweep = window.sweep(dims, &taps)?;
        let channels = dims[window.channel_axis()];
        let pooled = window.output_dims(&sweep, dims[0], channels);
        call.valid(require(call.inputs[1..=slope].iter().all(|input| input.dims() == pooled)))?;
        let slopes = window.read::<f64>(&call.inputs[slope])?.into_owned();
        Ok(Self { window, sweep, channels, slopes, sums: f64::zeros(dims)? })
    }

    /// Gives each value in the window of each result a `share(its position, the result's, the window's size)`.
    fn spread(&mut self, share: impl Fn(usize, usize, usize) -> f64) {
        let mut sources = Vec::new();
        for (pixel, slopes) in self.slopes.chunks(self.channels.max(1)).enumerate() {
            sources.clear();
            self.sweep.for_each_tap(pixel, |_, source| sources.push(source));
            for source in &sources {
                for (channel, slope) in slopes.iter().enumerate() {
                    let (position, result) = (source * self.channels + channel, pixel * self.channels + channel);
                    self.sums[position] += slope * share(position, result, sources.len());
                }
            }
        }
    }
}

fn to_first_largest(call: &Call, dims: &[usize]) -> TensorResult<Tensor> {
    let Pool { window, sweep, channels, slopes, mut sums } = Pool::of(call, dims, 2)?;
    let winners = winners(&sweep, &window.read::<f64>(&call.inputs[0])?, channels, slopes.len())?;
    winners.into_iter().zip(slopes).for_each(|(position, slope)| sums[position] += slope);
    window.write(call.inputs[2].dtype(), dims, sums)
}

fn to_recorded_positions(call: &Call, dims: &[usize]) -> TensorResult<Tensor> {
    call.valid(require(call.inputs[2].dims() == call.inputs[1].dims()))?;
    let Pool { slopes, mut sums, .. } = Pool::of(&Call { op: call.op, inputs: &call.inputs[..2] }, dims, 1)?;
    let counts_batch = call.op.required("include_batch_in_index", Attr::bool)?;
    let [pooled, whole] = [slopes.len(), sums.len()].map(|count| count / dims[0].max(1));
    for (result, position) in call.indices(2, if counts_batch { sums.len() } else { whole })?.into_iter().enumerate() {
        sums[if counts_batch { position } else { result / pooled * whole + position }] += slopes[result];
    }
    f64::write(call.inputs[1].dtype(), dims, sums)
}

/// In three dimensions, TensorFlow gives the whole slope to each value that is close to the largest.
fn to_all_largest(call: &Call, dims: &[usize]) -> TensorResult<Tensor> {
    const CLOSE: f64 = 1e-5;
    let mut pool = Pool::of(call, dims, 2)?;
    let (values, largest) = (pool.window.read::<f64>(&call.inputs[0])?, pool.window.read::<f64>(&call.inputs[1])?);
    pool.spread(|position, result, _| f64::from((values[position] - largest[result]).abs() < CLOSE));
    pool.window.write(call.inputs[2].dtype(), dims, pool.sums)
}

fn to_all_evenly(call: &Call, dims: &[usize]) -> TensorResult<Tensor> {
    let mut pool = Pool::of(call, dims, 1)?;
    pool.spread(|_, _, count| 1.0 / count as f64);
    pool.window.write(call.inputs[1].dtype(), dims, pool.sums)
}
