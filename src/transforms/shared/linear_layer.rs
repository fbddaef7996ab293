//! Convolutions and matrix products: the layers whose output channels can be scaled through their weights.

use super::affine::Affine;
use super::joining::Range;
use crate::graph::{Node, Port};
use crate::ops::{Attr, Class, channels_first};
use crate::pattern::{NewNode, OrSkip, Skip, Value, View};
use crate::tensor::{Constant, DType, Tensor};

pub(crate) const NOT_CONSTANT: &str = "the layer's weights are not constant";
/// Every such layer takes its weights here.
const WEIGHTS_INPUT: usize = 1;
/// Up to this many `float` weights are always checked against the type's range.
const MOST_ALWAYS_READ: usize = 1024;
/// More are read only for a factor beyond this or its inverse. Any other could harm only weights beyond 1e33 or below
/// 1e-33, and reading them all twice would take as long as the rest of a clean-up.
const LARGEST_HARMLESS_FACTOR: f64 = 1e5;

pub(crate) struct LinearLayer<'a> {
    node: &'a Node,
    pub weights: Port,
    /// Weight `i` belongs to output channel `i / run % channels`.
    run: usize,
    channels: usize,
    /// How many axes of the output follow that of the channels.
    trailing: usize,
}

impl<'a> LinearLayer<'a> {
    pub fn is_one(node: &Node) -> bool {
        node.is_a(Class::Convolution) || node.is_a(Class::TransposedConvolution) || node.is_a(Class::MatrixProduct)
    }

    /// The layer that gives `output`, whose node must pass [`Self::is_one`].
    pub fn giving(view: View<'a>, output: Port) -> Result<Self, Skip> {
        let node = view.producer(output).or_skip()?;
        let weights = node.input(WEIGHTS_INPUT).or_skip()?;
        let sizes = view.shape(weights).sizes().or_keep(NOT_CONSTANT)?;
        let [.., before_last, last] = sizes[..] else { return Err(Skip::SILENTLY) };
        let is_transposed =
            ["transpose_b", "adj_y"].iter().any(|name| node.attr(name).and_then(Attr::bool) == Some(true));
        let (channels, run) = match node.op() {
            "DepthwiseConv2dNative" => (before_last.saturating_mul(last), 1),
            _ if is_transposed || node.is_a(Class::TransposedConvolution) => (before_last, last),
            _ => (last, 1),
        };
        let trailing = if channels_first(node.operation())? { sizes.len() - 2 } else { 0 };
        let shape = view.shape(output);
        let found = shape.rank().and_then(|rank| shape.dim(rank.checked_sub(trailing + 1)?));
        Skip::unless(
            found.is_none_or(|found| found == channels) && channels > 0 && run > 0,
            "the layer's channels are grouped",
        )?;
        Ok(Self { node, weights, run, channels, trailing })
    }

    /// `affine` with one value for each of the layer's channels.
    pub fn per_channel(&self, affine: &Affine) -> Result<Affine, Skip> {
        affine.along(Some(self.trailing), self.channels).or_keep("its constants are not one per channel of the layer")
    }

    /// A copy of the layer, whose output is a `dtype`, with each channel scaled. Its weights are new, so others may go
    /// on reading the old ones.
    pub fn scaled(&self, view: View, affine: &Affine, dtype: DType) -> Result<NewNode, Skip> {
        let mut inputs: Vec<Value> = self.node.inputs().map(Value::from).collect();
        if affine.scales() {
            let weights = view.constant(self.weights).or_keep(NOT_CONSTANT)?;
            Skip::unless(weights.dtype() == dtype, "the layer's weights have another type than its output")?;
            self.check_range(&weights, &affine.scale)?;
            let scaled = weights.scaled(&affine.scale, self.run)?;
            inputs[WEIGHTS_INPUT] = NewNode::constant(scaled).named(view[self.weights.node].name()).into();
        }
        Ok(NewNode::like(self.node).inputs(inputs))
    }

    /// Refuses factors that would take weights out of their type's range.
    fn check_range(&self, weights: &Constant, factors: &[f64]) -> Result<(), Skip> {
        let range = Range::of(weights.dtype())?;
        if weights.dtype() == DType::FLOAT && weights.len() > MOST_ALWAYS_READ {
            // Below, only the largest channel must stay clear of underflow, so only the largest factor counts.
            let largest = factors.iter().fold(0.0, |largest, factor| factor.abs().max(largest));
            if (LARGEST_HARMLESS_FACTOR.recip()..=LARGEST_HARMLESS_FACTOR).contains(&largest) {
                return Ok(());
            }
        }
        let before = self.largest_by_channel(weights)?;
        let after: Vec<_> = before.iter().zip(factors).map(|(weight, factor)| weight * factor.abs()).collect();
        Skip::unless(after.iter().all(|&it| it <= range.largest), "the scaled weights would overflow their type")?;
        let underflows = |(&before, &after): (&f64, &f64)| after > 0.0 && after < before && after < range.smallest;
        // Trained nets have dead channels, with weights of 1e-35. In `half`, a live one can underflow.
        let are_tiny_channels_dead = weights.dtype() != DType::HALF && after.iter().any(|it| it * it >= range.smallest);
        Skip::unless(
            are_tiny_channels_dead || !before.iter().zip(&after).any(underflows),
            "the scaled weights would underflow their type",
        )
    }

    /// The largest finite magnitude among each channel's weights.
    fn largest_by_channel(&self, weights: &Constant) -> Result<Vec<f64>, Skip> {
        let mut largest = vec![0.0; self.channels];
        let values = weights.to_tensor()?.to_f64s()?;
        for (stretch, channel) in values.chunks(self.run).zip((0..self.channels).cycle()) {
            for weight in stretch.iter().filter(|weight| weight.is_finite()) {
                largest[channel] = weight.abs().max(largest[channel]);
            }
        }
        Ok(largest)
    }
}

/// Whether a layer splits its input channels into groups. A default TensorFlow session fuses a `Conv2D` with the
/// `BiasAdd` or batch norm that reads it, and the fused kernel fails on groups.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Grouping {
    None,
    Grouped,
    Unknown,
}

impl Grouping {
    pub fn of(view: View, node: &Node) -> Self {
        let ("Conv2D", Some([image, filter])) = (node.op(), node.exact_inputs()) else { return Self::None };
        let axis = if channels_first(node.operation()) == Ok(true) { 1 } else { 3 };
        let filter = view.shape(filter);
        match (view.shape(image).dim(axis), filter.dim(2)) {
            (Some(channels), Some(read)) if channels == read => Self::None,
            (Some(_), Some(_)) => Self::Grouped,
            _ => Self::Unknown,
        }
    }
}

/// `layer` followed by a `BiasAdd` of the shift, which has one value per channel, unless that is all zeros.
pub(crate) fn with_bias(layer: NewNode, affine: &Affine, dtype: DType) -> Result<NewNode, Skip> {
    if !affine.shifts() {
        return Ok(layer);
    }
    let format = if affine.trailing == Some(0) { "NHWC" } else { "NCHW" };
    Ok(NewNode::new("BiasAdd").attr("T", dtype).attr("data_format", format).input(layer).input(bias(affine, dtype)?))
}

/// Like [`with_bias`], with an `Add`, which TensorFlow does not fuse.
pub(crate) fn with_addend(layer: NewNode, affine: &Affine, dtype: DType) -> Result<NewNode, Skip> {
    if !affine.shifts() {
        return Ok(layer);
    }
    let mut dims = vec![1; affine.trailing.unwrap_or(0) + 1];
    dims[0] = affine.shift.len();
    Ok(NewNode::new("Add").attr("T", dtype).input(layer).input(bias(affine, dtype)?.reshaped(&dims)?))
}

fn bias(affine: &Affine, dtype: DType) -> Result<Tensor, Skip> {
    let largest = Range::of(dtype)?.largest;
    Skip::unless(affine.shift.iter().all(|shift| shift.abs() <= largest), "the bias would overflow its type")?;
    Ok(Tensor::from_f64s(dtype, &[affine.shift.len()], &affine.shift)?)
}
