//! Batch norms, and local response normalization.

use super::window::{channels_last, check_rank, in_format, number, on_image};
use crate::export::lower::site::{Lowered, Lowering, Site};
use crate::ops::{Attr, channels_first};
use crate::program::{Binary, Image, Reduction, Term, Unary};
use crate::tensor::{DType, TensorResult};

pub(super) const LOWERINGS: &[Lowering] = &[
    Lowering::several(&["FusedBatchNorm", "FusedBatchNormV2", "FusedBatchNormV3"], fused_batch_norm),
    Lowering::general(&["FusedBatchNormGrad", "FusedBatchNormGradV2", "FusedBatchNormGradV3"], batch_norm_gradient)
        .passing_failures(),
    Lowering::single(&["BatchNormWithGlobalNormalization"], global_batch_norm),
    Lowering::single(&["LRN"], local_response),
];

/// TensorRT takes no wider window.
const LARGEST_RADIUS: usize = 7;

fn float(node: &Site, name: &str) -> TensorResult<f64> {
    node.op.required(name, Attr::float).map(f64::from)
}

fn factor<'b>(scale: Term<'b>, variance: Term<'b>, epsilon: f64) -> Term<'b> {
    scale / (variance + epsilon).unary(Unary::Sqrt)
}

fn fused_batch_norm<'b>(node: &Site<'_, 'b>) -> TensorResult<Vec<Term<'b>>> {
    let ([x, scale, offset, mean, variance], is_moved) = (node.inputs(), channels_first(node.op)?);
    let (wide, epsilon) = (x.cast(scale.dtype()), float(node, "epsilon")?);
    if !node.flag("is_training") {
        let factor = factor(scale, variance, epsilon);
        let result = channels_last(wide, is_moved)? * factor + (offset - mean * factor);
        return Ok(vec![in_format(result, is_moved).cast(x.dtype()), mean, variance]);
    }

    // Keras spells a layer norm so, which is recognized only if nothing is transposed.
    ensure!(x.rank() >= 3, "it takes images, not a tensor of rank {}", x.rank());
    let channel_axis = if is_moved { 1 } else { x.rank() - 1 };
    let pixel_axes: Vec<_> = (0..x.rank()).filter(|&axis| axis != channel_axis).collect();
    let by_channel = |vector: Term<'b>| vector.unsqueeze(&(1..x.rank() - channel_axis).collect::<Vec<_>>());
    let batch_mean = wide.reduce(Reduction::Mean, &pixel_axes, true);
    let centred = wide - batch_mean;
    let batch_variance = (centred * centred).reduce(Reduction::Mean, &pixel_axes, true);
    let result = centred / (batch_variance + epsilon).unary(Unary::Sqrt) * by_channel(scale) + by_channel(offset);

    let samples = pixel_axes.iter().fold(node.builder.int(1), |count, &axis| count * x.size(axis)).cast(wide.dtype());
    let unbiased = batch_variance * (samples / (samples - 1.0).max(1.0));
    let weight = float(node, "exponential_avg_factor")?;
    let running = |old: Term<'b>, new: Term<'b>| {
        let new = new.squeeze(&pixel_axes);
        if weight == 1.0 { new } else { old * (1.0 - weight) + new * weight }
    };
    Ok(vec![result.cast(x.dtype()), running(mean, batch_mean), running(variance, unbiased)])
}

/// The gradient for the image. It does not read the last input, a forward output that differs from device to device.
fn batch_norm_gradient<'b>(node: &Site<'_, 'b>) -> TensorResult<Vec<Lowered<'b>>> {
    ensure!(!node.flag("is_training"), "it is exported only for inference");
    if let Some(failed) = node.operands[..5].iter().find(|operand| matches!(operand, Lowered::Failed(_))) {
        return Ok(vec![failed.clone()]);
    }
    let ([gradient, _, scale, _, variance], is_moved) = (node.inputs(), channels_first(node.op)?);
    let result =
        channels_last(gradient.cast(scale.dtype()), is_moved)? * factor(scale, variance, float(node, "epsilon")?);
    Ok(vec![in_format(result, is_moved).cast(gradient.dtype()).into()])
}

fn global_batch_norm<'b>(node: &Site<'_, 'b>) -> TensorResult<Term<'b>> {
    let [x, mean, variance, offset, scale] = node.inputs();
    let scale = if node.flag("scale_after_normalization") { scale } else { node.builder.scalar(x.dtype(), 1.0) };
    let factor = factor(scale, variance, float(node, "variance_epsilon")?);
    Ok(x * factor + (offset - mean * factor))
}

fn local_response<'b>(node: &Site<'_, 'b>) -> TensorResult<Term<'b>> {
    let (x, builder) = (node.input(0), node.builder);
    check_rank(x, 4)?;
    let radius = node.op.required("depth_radius", |radius| u32::try_from(radius.int()?).ok())? as usize;
    let (bias, alpha, beta) = (float(node, "bias")?, float(node, "alpha")?, float(node, "beta")?);
    // ONNX Runtime refuses an `alpha` or a `beta` that is not positive.
    if radius <= LARGEST_RADIUS && alpha > 0.0 && beta > 0.0 {
        let [bias, alpha, beta] = [bias, alpha, beta].map(|setting| setting as f32);
        return Ok(on_image(Image::LocalResponseNorm { radius, bias, alpha, beta }, &[x]));
    }
    let (wide, radius) = (x.cast(DType::FLOAT), number(x.known(3).map_or(radius, |channels| radius.min(channels))));
    let margin = builder.ints(&[0, 0, 0, radius]);
    let neighbours = x.size(3).count_up().unsqueeze(&[1]) + builder.int(2 * radius + 1).count_up();
    let sums = (wide * wide).pad(margin, margin).gather(3, neighbours).reduce(Reduction::Sum, &[4], false);
    Ok((wide * (sums * alpha + bias).binary(Binary::Pow, -beta)).cast(x.dtype()))
}
