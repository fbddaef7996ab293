//! Batch norms, and local response normalization.

use super::window::{channels_last, check_rank, in_format, number, on_image};
use crate::export::lower::site::{Lowering, Site};
use crate::ops::{Attr, channels_first};
use crate::program::{Binary, Image, Reduction, Term, Unary};
use crate::tensor::{DType, TensorResult};

pub(super) const LOWERINGS: &[Lowering] = &[
    Lowering::several(&["FusedBatchNorm", "FusedBatchNormV2", "FusedBatchNormV3"], fused_batch_norm),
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
    let (wide, epsilon) = (channels_last(x, is_moved)?.cast(scale.dtype()), float(node, "epsilon")?);
    let finished = |result: Term<'b>| in_format(result.cast(x.dtype()), is_moved);
    if !node.flag("is_training") {
        let factor = factor(scale, variance, epsilon);
        return Ok(vec![finished(wide * factor + (offset - mean * factor)), mean, variance]);
    }

    let pixel_axes: Vec<_> = (0..x.rank() - 1).collect();
    let batch_mean = wide.reduce(Reduction::Mean, &pixel_axes, true);
    let centred = wide - batch_mean;
    let batch_variance = (centred * centred).reduce(Reduction::Mean, &pixel_axes, true);
    let result = finished(centred * factor(scale, batch_variance, epsilon) + offset);

    let samples = wide.sizes(0..pixel_axes.len()).reduce(Reduction::Prod, &[0], false).cast(wide.dtype());
    let unbiased = batch_variance * (samples / (samples - 1.0).max(1.0));
    let weight = float(node, "exponential_avg_factor")?;
    let running = |old: Term<'b>, new: Term<'b>| {
        let new = new.squeeze(&pixel_axes);
        if weight == 1.0 { new } else { old * (1.0 - weight) + new * weight }
    };
    Ok(vec![result, running(mean, batch_mean), running(variance, unbiased)])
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
