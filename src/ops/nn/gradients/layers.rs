//! The gradients of activations, biases, norms and mirrored padding.

use crate::ops::broadcast::zip;
use crate::ops::cast::cast;
use crate::ops::copy::numbered;
use crate::ops::declare::{require, shared_shape, to_size};
use crate::ops::nn::normalize::{Channels, channel_axis};
use crate::ops::nn::wide::Wide;
use crate::ops::pad::margin_totals;
use crate::ops::unary::{SELU_SCALE, SELU_SCALE_ALPHA};
use crate::ops::{Attr, Call, Fact, Inference, Operation, Semantics, Sizes};
use crate::tensor::{DType, Tensor, TensorResult, checked_len};

macro_rules! formula {
    ($op:literal, $formula:expr) => {
        single!($op, shared_shape, |call, _| each_pair(call, &$formula))
    };
}

/// `x` is the forward op's input, and `y` its result.
pub(in crate::ops) const OPS: &[Semantics] = &[
    formula!("ReluGrad", |slope, x| slope * f64::from(x > 0.0)),
    formula!("Relu6Grad", |slope, x| slope * f64::from(x > 0.0 && x < 6.0)),
    formula!("EluGrad", |slope, y| if y < 0.0 { slope * (y + 1.0) } else { slope }),
    formula!("SeluGrad", |slope, y| slope * if y < 0.0 { y + SELU_SCALE_ALPHA } else { SELU_SCALE }),
    formula!("SoftplusGrad", |slope, x| slope / (1.0 + f64::exp(-x))),
    formula!("SoftsignGrad", |slope, x| slope / (1.0 + f64::abs(x)).powi(2)),
    formula!("SigmoidGrad", |y, slope| slope * y * (1.0 - y)),
    formula!("TanhGrad", |y, slope| slope * (1.0 - y * y)),
    formula!("SqrtGrad", |y, slope| 0.5 * slope / y),
    formula!("RsqrtGrad", |y, slope| -0.5 * slope * y * y * y),
    formula!("InvGrad", |y, slope| -slope * y * y),
    formula!("ReciprocalGrad", |y, slope| -slope * y * y),
    single!("LeakyReluGrad", shared_shape, |call, _| {
        let alpha = f64::from(call.op.required("alpha", Attr::float)?);
        each_pair(call, &|slope, x| if x > 0.0 { slope } else { slope * alpha })
    }),
    single!("BiasAddGrad", per_channel_shape, bias),
    Semantics::new("FusedBatchNormGrad", batch_norm_facts, batch_norm),
    Semantics::new("FusedBatchNormGradV2", batch_norm_facts, batch_norm),
    Semantics::new("FusedBatchNormGradV3", batch_norm_facts, batch_norm),
    single!("LRNGrad", shared_shape, local_response)
        .steps(|node, _| Some(vec![node.shape(0).element_count()?, node.shape(0).dim(3)?])),
    single!("MirrorPadGrad", unpadded_shape, mirrored_padding),
];

fn each_pair(call: &Call, formula: &dyn Fn(f64, f64) -> f64) -> TensorResult<Tensor> {
    let dtype = call.inputs[0].dtype();
    ensure!(dtype.is_float(), "{dtype} values are not supported here");
    cast(&zip(&cast(&call.inputs[0], DType::DOUBLE)?, &cast(&call.inputs[1], DType::DOUBLE)?, formula)?, dtype)
}

fn per_channel_shape(node: &Inference) -> Option<Sizes> {
    Some(Sizes::new([node.sizes(0).size(channel_axis(node.op, node.shape(0).rank()?).ok()?)]))
}

fn bias(call: &Call, dims: &[usize]) -> TensorResult<Tensor> {
    let slope = &call.inputs[0];
    checked_len(DType::COMPLEX128, dims)?;
    let channel_axis = channel_axis(call.op, slope.rank())?;
    let others = (0..slope.rank() as i32).filter(|&axis| axis as usize != channel_axis).collect();
    Ok(Operation::new("Sum").evaluate(&[slope.clone(), Tensor::vector(others)])?.remove(0))
}

/// The reserved outputs that follow these three are not defined.
fn batch_norm_facts(node: &Inference) -> Option<Vec<Fact>> {
    let (image, vector) = (node.output(shared_shape)?, node.output(per_channel_shape)?);
    matches!(image.shape.rank(), Some(4 | 5)).then(|| vec![image, vector.clone(), vector])
}

/// The gradients for the input, the scale and the offset. On a CPU, inputs 3 and 4 are the mean and the variance.
fn batch_norm(call: &Call) -> TensorResult<Vec<Tensor>> {
    let (dims, channels) = (call.output_dims(batch_norm_facts)?, Channels::of(call)?);
    call.valid(require(!call.inputs[0].is_empty()))?;
    let vector = |input: usize| channels.read::<f64>(&call.inputs[input]);
    let (scale, mean, epsilon) = (vector(2)?, vector(3)?, f64::from(call.op.required("epsilon", Attr::float)?));
    let deviation: Vec<_> = vector(4)?.into_iter().map(|variance| (variance + epsilon).sqrt()).collect();
    let (slopes, values) = (f64::read(&call.inputs[0])?, f64::read(&call.inputs[1])?);
    let normalized = |at: usize| (values[at] - mean[channels.at(at)]) / deviation[channels.at(at)];

    let (mut for_scale, mut for_offset) = (f64::zeros(&dims[1])?, f64::zeros(&dims[2])?);
    for (at, slope) in slopes.iter().enumerate() {
        for_scale[channels.at(at)] += slope * normalized(at);
        for_offset[channels.at(at)] += slope;
    }
    let (is_training, samples) = (call.op.required("is_training", Attr::bool)?, (slopes.len() / channels.count) as f64);
    let for_input = slopes.iter().enumerate().map(|(at, slope)| {
        let channel = channels.at(at);
        let through_statistics =
            if is_training { (for_offset[channel] + normalized(at) * for_scale[channel]) / samples } else { 0.0 };
        (slope - through_statistics) * scale[channel] / deviation[channel]
    });
    let for_input = f64::write(call.inputs[0].dtype(), &dims[0], for_input.collect())?;
    Ok(vec![for_input, f64::write(DType::FLOAT, &dims[1], for_scale)?, f64::write(DType::FLOAT, &dims[2], for_offset)?])
}

/// The inputs are the slope, and the forward op's input and result.
fn local_response(call: &Call, dims: &[usize]) -> TensorResult<Tensor> {
    call.valid(require(dims.len() == 4 && call.inputs[2].dims() == dims))?;
    let radius = call.op.required("depth_radius", |radius| u32::try_from(radius.int()?).ok())? as usize;
    let number = |name| call.op.required(name, Attr::float).map(f64::from);
    let (bias, alpha, beta) = (number("bias")?, number("alpha")?, number("beta")?);
    let (slopes, x, y) = (f64::read(&call.inputs[0])?, f64::read(&call.inputs[1])?, f64::read(&call.inputs[2])?);
    let mut sums = f64::zeros(dims)?;
    for (at, slope) in slopes.iter().enumerate() {
        let channel = at % dims[3];
        let near = at - channel.min(radius)..at + (dims[3] - channel).min(radius + 1);
        let norm = bias + alpha * x[near.clone()].iter().map(|value| value * value).sum::<f64>();
        sums[at] += slope * libm::pow(norm, -beta);
        near.for_each(|other| sums[other] -= slope * 2.0 * alpha * beta * x[other] * y[at] / norm);
    }
    f64::write(call.inputs[0].dtype(), dims, sums)
}

fn unpadded_shape(node: &Inference) -> Option<Sizes> {
    let axes = node.axes(0)?;
    axes.iter().zip(margin_totals(node, 1, axes.len())?).map(|(size, added)| to_size(size - &added)).collect()
}

fn mirrored_padding(call: &Call, dims: &[usize]) -> TensorResult<Tensor> {
    let slope = &call.inputs[0];
    let padding = Operation::new("MirrorPad").with("mode", call.op.required("mode", Attr::string)?);
    let sources = padding.evaluate(&[numbered(dims)?, call.inputs[1].clone()])?.remove(0);
    widened!(slope.dtype(), T in real => {
        let mut sums = T::zeros(dims)?;
        for (&source, &term) in sources.values::<i64>()?.iter().zip(T::read(slope)?.iter()) {
            sums[source as usize] += term;
        }
        T::write(slope.dtype(), dims, sums)
    })
}
