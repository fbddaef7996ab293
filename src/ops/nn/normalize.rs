//! Ops that shift and scale along the channels: bias, batch norm, local response normalization and softmax.

use num_traits::{AsPrimitive, Float};

use super::wide::Wide;
use crate::ops::Class::{AddsBias, BatchNorm, FusedBatchNorm, ScalesOrShifts};
use crate::ops::{Attr, Call, Fact, Inference, Operation, Semantics, Sizes, channels_first};
use crate::tensor::{DType, Shape, Tensor, TensorResult};

pub(in crate::ops) const OPS: &[Semantics] = &[
    Semantics::new("BiasAdd", per_channel_shape, bias_add).is(&[AddsBias, ScalesOrShifts]),
    Semantics::new("BiasAddV1", per_channel_shape, bias_add).is(&[AddsBias, ScalesOrShifts]),
    Semantics::new("FusedBatchNorm", batch_norm_shapes, fused_batch_norm).is(&[BatchNorm, FusedBatchNorm]),
    Semantics::new("FusedBatchNormV2", batch_norm_shapes, fused_batch_norm).is(&[BatchNorm, FusedBatchNorm]),
    Semantics::new("FusedBatchNormV3", batch_norm_shapes, fused_batch_norm).is(&[BatchNorm, FusedBatchNorm]),
    Semantics::new("BatchNormWithGlobalNormalization", per_channel_shape, global_batch_norm).is(&[BatchNorm]),
    Semantics::new("LRN", per_channel_shape, local_response),
    Semantics::new("Softmax", per_channel_shape, softmax),
    Semantics::new("LogSoftmax", per_channel_shape, softmax),
];

pub(super) fn channel_axis(op: &Operation, rank: usize) -> TensorResult<usize> {
    ensure!(rank >= 2, "expected a rank of at least 2, found {rank}");
    Ok(if channels_first(op)? { 1 } else { rank - 1 })
}

/// The first input's shape. The second input, if there is one, has a value for each channel.
fn per_channel_shape(node: &Inference) -> Option<Vec<Fact>> {
    let mut dims = node.axes(0)?;
    if let (Some(vector), Ok(axis)) = (node.inputs.get(1), channel_axis(node.op, dims.len())) {
        dims[axis] = dims[axis].merge(&vector.shape.dim(0).into())?;
    }
    Some(vec![Fact::sized(Sizes::new(dims))])
}

fn batch_norm_shapes(node: &Inference) -> Option<Vec<Fact>> {
    let mut facts = per_channel_shape(node).unwrap_or(vec![Fact::default()]);
    // The reserved outputs that follow differ from device to device.
    facts.resize(3, Fact::shaped(Shape::new([node.shape(1).dim(0)])));
    Some(facts)
}

/// Where the channels of a tensor lie: each has `run` values in a row.
#[derive(Clone, Copy)]
pub(super) struct Channels {
    pub count: usize,
    run: usize,
}

impl Channels {
    /// All values in one channel.
    pub const ONE: Self = Self { count: 1, run: usize::MAX };

    pub fn along(tensor: &Tensor, axis: usize) -> TensorResult<Self> {
        ensure!(axis < tensor.rank(), "there is no axis {axis} in {:?}", tensor.dims());
        Ok(Self { count: tensor.dims()[axis], run: tensor.dims()[axis + 1..].iter().product() })
    }

    pub fn of(call: &Call) -> TensorResult<Self> {
        Self::along(&call.inputs[0], channel_axis(call.op, call.inputs[0].rank())?)
    }

    /// The values of a vector that has one for each channel.
    pub fn read<T: Wide>(self, vector: &Tensor) -> TensorResult<Vec<T>> {
        ensure!(vector.dims() == [self.count], "expected {} values, found the shape {:?}", self.count, vector.dims());
        Ok(T::read(vector)?.into_owned())
    }

    /// Maps each value together with the parameter of its channel.
    pub fn map<T: Copy, P, U>(self, values: &[T], parameters: &[P], map: impl Fn(T, &P) -> U) -> Vec<U> {
        let mut result = Vec::with_capacity(values.len());
        if self.run == 1 {
            for pixel in values.chunks(self.count.max(1)) {
                result.extend(pixel.iter().zip(parameters).map(|(&value, parameter)| map(value, parameter)));
            }
        } else {
            for (run, parameter) in values.chunks(self.run.max(1)).zip(parameters.iter().cycle()) {
                result.extend(run.iter().map(|&value| map(value, parameter)));
            }
        }
        result
    }

    /// The channel of the value at this position.
    pub fn at(self, position: usize) -> usize {
        position / self.run % self.count
    }

    /// The mean of `term(channel, value)` in each channel.
    fn means(self, values: &[f32], term: impl Fn(usize, f64) -> f64) -> Vec<f64> {
        let mut sums = vec![0.0; self.count];
        for (run, channel) in values.chunks(self.run.max(1)).zip((0..self.count).cycle()) {
            sums[channel] += run.iter().map(|&value| term(channel, value.into())).sum::<f64>();
        }
        sums.into_iter().map(|sum| sum / (values.len() / self.count) as f64).collect()
    }
}

fn bias_add(call: &Call) -> TensorResult<Vec<Tensor>> {
    let (input, channels) = (&call.inputs[0], Channels::of(call)?);
    let sum = widened!(input.dtype(), T in number => {
        let sum = channels.map(&T::read(input)?, &channels.read::<T>(&call.inputs[1])?, |value, bias| value + bias);
        T::write(input.dtype(), input.dims(), sum)
    });
    Ok(vec![sum?])
}

fn normalized<T: Wide + Float>(
    input: &Tensor,
    channels: Channels,
    [scale, offset, mean, variance]: [&[T]; 4],
    epsilon: T,
) -> TensorResult<Tensor> {
    let parameters = (0..channels.count).map(|at| (mean[at], scale[at] / (variance[at] + epsilon).sqrt(), offset[at]));
    let apply = |value: T, &(mean, factor, offset): &(T, T, T)| (value - mean) * factor + offset;
    T::write(input.dtype(), input.dims(), channels.map(&T::read(input)?, &parameters.collect::<Vec<_>>(), apply))
}

fn fused_batch_norm(call: &Call) -> TensorResult<Vec<Tensor>> {
    let (input, channels) = (&call.inputs[0], Channels::of(call)?);
    ensure!(matches!(input.rank(), 4 | 5), "expected a rank of 4 or 5, found {:?}", input.dims());
    ensure!(call.inputs[1].dtype() == DType::FLOAT, "the scale must be float");
    let vector = |index: usize| channels.read::<f32>(&call.inputs[index]);
    let (scale, offset) = (vector(1)?, vector(2)?);
    let epsilon = call.op.required("epsilon", Attr::float)?;
    let values = f32::read(input)?;
    if !call.op.required("is_training", Attr::bool)? {
        let output = normalized(input, channels, [&scale, &offset, &vector(3)?, &vector(4)?], epsilon)?;
        let reported = |index| if input.is_empty() { Ok(vec![f32::NAN; channels.count]) } else { vector(index) };
        let statistics = [Tensor::vector(reported(3)?), Tensor::vector(reported(4)?)];
        // The reserved outputs repeat the statistics. The last means nothing, but the gradient op has an edge from it.
        let mut outputs = [&[output][..], &statistics, &statistics, &[Tensor::scalar(0_f32)]].concat();
        outputs.truncate(call.op.output_count().unwrap_or(3));
        return Ok(outputs);
    }

    let mean = channels.means(&values, |_, value| value);
    let variance = channels.means(&values, |channel, value| (value - mean[channel]).powi(2));
    let [mean, variance]: [Vec<f32>; 2] = [mean, variance].map(|it| it.into_iter().map(|it| it as f32).collect());
    let output = normalized(input, channels, [&scale, &offset, &mean, &variance], epsilon)?;

    let samples = (values.len() / channels.count.max(1)) as f32;
    let unbiased = variance.iter().map(|variance| variance * (samples / (samples - 1.0).max(1.0))).collect();
    let factor = call.op.required("exponential_avg_factor", Attr::float)?;
    let running = |index: usize, batch: Vec<f32>| -> TensorResult<Tensor> {
        if factor == 1.0 {
            return Ok(Tensor::vector(batch));
        }
        let blend = |(old, new): (f32, f32)| (1.0 - factor) * old + factor * new;
        Ok(Tensor::vector(vector(index)?.into_iter().zip(batch).map(blend).collect()))
    };
    Ok(vec![output, running(3, mean)?, running(4, unbiased)?])
}

fn global_batch_norm(call: &Call) -> TensorResult<Vec<Tensor>> {
    let (input, channels) = (&call.inputs[0], Channels::of(call)?);
    ensure!(input.rank() == 4, "expected a rank of 4, found {:?}", input.dims());
    let epsilon = call.op.required("variance_epsilon", Attr::float)?;
    let scales = call.op.required("scale_after_normalization", Attr::bool)?;
    let output = widened!(input.dtype(), T in float => {
        let vector = |index: usize| channels.read::<T>(&call.inputs[index]);
        let (mean, variance, offset) = (vector(1)?, vector(2)?, vector(3)?);
        let scale = if scales { vector(4)? } else { vec![1.0; channels.count] };
        normalized(input, channels, [&scale, &offset, &mean, &variance], T::from(epsilon))
    });
    Ok(vec![output?])
}

/// Lets `change` work on a copy of each row along the last axis.
fn map_rows<T: Wide>(input: &Tensor, mut change: impl FnMut(&mut [T])) -> TensorResult<Vec<Tensor>> {
    let Some(&row_len) = input.dims().last() else { fail!("expected a rank of at least 1, found a scalar") };
    let mut values = T::read(input)?.into_owned();
    values.chunks_mut(row_len.max(1)).for_each(&mut change);
    Ok(vec![T::write(input.dtype(), input.dims(), values)?])
}

fn local_response(call: &Call) -> TensorResult<Vec<Tensor>> {
    ensure!(call.inputs[0].rank() == 4, "expected a rank of 4, found {:?}", call.inputs[0].dims());
    let radius = call.op.required("depth_radius", |radius| u32::try_from(radius.int()?).ok())? as usize;
    let number = |name| call.op.required(name, Attr::float);
    let (bias, alpha, beta) = (number("bias")?, number("alpha")?, number("beta")?);
    map_rows(&call.inputs[0], |pixel: &mut [f32]| {
        let squares: Vec<f32> = pixel.iter().map(|value| value * value).collect();
        for (at, value) in pixel.iter_mut().enumerate() {
            let near: f32 = squares[at.saturating_sub(radius)..squares.len().min(at + radius + 1)].iter().sum();
            *value *= libm::powf(bias + alpha * near, -beta);
        }
    })
}

fn softmax(call: &Call) -> TensorResult<Vec<Tensor>> {
    let logarithmic = call.op.name() == "LogSoftmax";
    widened!(call.inputs[0].dtype(), T in float => map_rows(&call.inputs[0], |row: &mut [T]| {
        let largest = row.iter().copied().fold(T::NEG_INFINITY, T::max);
        let powers: Vec<f64> = row.iter().map(|&value| libm::exp((value - largest).as_())).collect();
        let sum: f64 = powers.iter().sum();
        let log_sum = libm::log(sum) as T;
        for (value, power) in row.iter_mut().zip(powers) {
            *value = if logarithmic { *value - largest - log_sum } else { (power / sum) as T };
        }
    }))
}
