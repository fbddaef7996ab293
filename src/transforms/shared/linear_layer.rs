//! Convolutions and matrix products: the layers whose output channels can be scaled through their weights.

use super::affine::{Affine, is_channels_first};
use crate::graph::{Node, Port};
use crate::ops::Attr;
use crate::pattern::{NewNode, OrSkip, Skip, Value, View};
use crate::tensor::{DType, Tensor};

/// Every such layer takes its weights here.
const WEIGHTS_INPUT: usize = 1;

pub(crate) struct LinearLayer<'a> {
    node: &'a Node,
    weights: Port,
    /// Weight `i` belongs to output channel `i / run % channels`.
    run: usize,
    channels: usize,
    /// How many axes of the output follow that of the channels.
    trailing: usize,
}

impl<'a> LinearLayer<'a> {
    pub const OPS: [&'static str; 9] = [
        "Conv2D",
        "Conv3D",
        "DepthwiseConv2dNative",
        "Conv2DBackpropInput",
        "Conv3DBackpropInputV2",
        "MatMul",
        "BatchMatMul",
        "BatchMatMulV2",
        "BatchMatMulV3",
    ];

    /// The layer that gives `output`, whose op is one of [`Self::OPS`].
    pub fn giving(view: View<'a>, output: Port) -> Result<Self, Skip> {
        let node = view.producer(output).or_skip()?;
        let weights = node.input(WEIGHTS_INPUT).or_skip()?;
        let sizes = view.shape(weights).sizes().or_keep("the layer's weights are not constant")?;
        let [.., before_last, last] = sizes[..] else { return Err(Skip::SILENTLY) };
        let is_transposed =
            ["transpose_b", "adj_y"].iter().any(|name| node.attr(name).and_then(Attr::bool) == Some(true));
        let (channels, run) = match node.op() {
            "DepthwiseConv2dNative" => (before_last.saturating_mul(last), 1),
            op if is_transposed || op.contains("BackpropInput") => (before_last, last),
            _ => (last, 1),
        };
        let trailing = if is_channels_first(node) { sizes.len() - 2 } else { 0 };
        let shape = view.shape(output);
        let found = shape.rank().and_then(|rank| shape.dim(rank.checked_sub(trailing + 1)?));
        Skip::unless(
            found.is_none_or(|found| found == channels) && channels * run > 0,
            "the layer's channels are grouped",
        )?;
        Ok(Self { node, weights, run, channels, trailing })
    }

    /// `affine` with one value for each of the layer's channels.
    pub fn per_channel(&self, affine: &Affine) -> Result<Affine, Skip> {
        affine.along(Some(self.trailing), self.channels).or_keep("its constants are not one per channel of the layer")
    }

    /// A copy of the layer with each channel scaled. Its weights are new, so others may go on reading the old ones.
    pub fn scaled(&self, view: View, affine: &Affine) -> Result<NewNode, Skip> {
        let mut inputs: Vec<Value> = self.node.inputs().map(Value::from).collect();
        if affine.scales() {
            let weights = view.constant(self.weights).or_keep("the layer's weights are not constant")?;
            let scaled = weights.scaled(&affine.scale, self.run)?;
            let fits = scaled.dtype() != DType::HALF || scaled.to_tensor()?.to_f64s()?.iter().all(|it| it.is_finite());
            Skip::unless(fits, "the scaled weights would overflow half precision")?;
            inputs[WEIGHTS_INPUT] = NewNode::constant(scaled).named(view[self.weights.node].name()).into();
        }
        Ok(NewNode::like(self.node).inputs(inputs))
    }
}

/// `layer` followed by a `BiasAdd` of the shift, which has one value per channel, unless that is all zeros.
pub(crate) fn with_bias(layer: NewNode, affine: &Affine, dtype: DType) -> Result<NewNode, Skip> {
    if !affine.shifts() {
        return Ok(layer);
    }
    let bias = Tensor::from_f64s(dtype, &[affine.shift.len()], &affine.shift)?;
    Skip::unless(bias.to_f64s()?.iter().all(|it| it.is_finite()), "the bias would overflow its type")?;
    let format = if affine.trailing == Some(0) { "NHWC" } else { "NCHW" };
    Ok(NewNode::new("BiasAdd").attr("T", dtype).attr("data_format", format).input(layer).input(bias))
}
