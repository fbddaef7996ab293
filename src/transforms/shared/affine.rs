//! `x * scale + shift` with constants that vary along one axis at most: what batch norm is at inference.

use crate::graph::{Node, NodeId, Port};
use crate::ops::Attr;
use crate::pattern::{OrSkip, Skip, View};
use crate::tensor::{Constant, DType, Tensor};

pub(crate) const BATCH_NORMS: [&str; 4] =
    ["FusedBatchNorm", "FusedBatchNormV2", "FusedBatchNormV3", "BatchNormWithGlobalNormalization"];
pub(crate) const ARITHMETIC: [&str; 8] = ["Mul", "RealDiv", "Div", "Add", "AddV2", "Sub", "BiasAdd", "BiasAddV1"];
/// A constant with more elements than this is not one per channel, and may be too large to expand.
const MOST_CHANNELS: usize = 1 << 20;

#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Affine {
    /// One per channel, or one for all. As long as `shift`.
    pub scale: Vec<f64>,
    pub shift: Vec<f64>,
    /// How many axes follow that of the channels. `None` if there is one value for all.
    pub trailing: Option<usize>,
    /// The rank of the constants: broadcasting raises that of `x` to it.
    pub rank: usize,
}

impl Affine {
    /// The node as an affine function of one of its inputs, if it is one.
    pub fn of(view: View, id: NodeId) -> Result<(Port, Self), Skip> {
        let node = view.producer(id.into()).or_skip()?;
        let (x, affine) = match node.op() {
            op if BATCH_NORMS.contains(&op) => Self::of_batch_norm(view, id)?,
            op if ARITHMETIC.contains(&op) => Self::of_arithmetic(view, node).or_skip()?,
            _ => return Err(Skip::SILENTLY),
        };
        Skip::unless(affine.is_finite(), "its constants hold an infinity or a NaN")?;
        Ok((x, affine))
    }

    fn of_arithmetic(view: View, node: &Node) -> Option<(Port, Self)> {
        let [left, right] = node.exact_inputs()?;
        node.attr("T")?.dtype().filter(|dtype| dtype.is_float())?;
        let (x, constant, is_right) = match view.constant(right) {
            Some(constant) => (left, constant, true),
            None => (right, view.constant(left)?, false),
        };
        let (values, dims) = (channel_values(&constant)?, constant.dims());
        let mut trailing = dims.iter().rev().position(|&size| size != 1);
        let mut rank = dims.len();
        if node.op().starts_with("BiasAdd") && is_channels_first(node) {
            rank = view.shape(x).rank()?.checked_sub(1)?;
            trailing = trailing.and(Some(rank.checked_sub(1)?));
        }
        let (ones, zeros) = (vec![1.0; values.len()], vec![0.0; values.len()]);
        let (scale, shift) = match (node.op(), is_right) {
            ("Mul", _) => (values, zeros),
            ("RealDiv" | "Div", true) => (values.iter().map(|value| value.recip()).collect(), zeros),
            ("Add" | "AddV2", _) | ("BiasAdd" | "BiasAddV1", true) => (ones, values),
            ("Sub", true) => (ones, values.iter().map(|value| -value).collect()),
            ("Sub", false) => (vec![-1.0; values.len()], values),
            _ => return None,
        };
        Some((x, Self { scale, shift, trailing, rank }))
    }

    fn of_batch_norm(view: View, id: NodeId) -> Result<(Port, Self), Skip> {
        let node = &view[id];
        let flag = |name| node.attr(name).and_then(Attr::bool);
        let [x, a, b, c, d] = node.exact_inputs().or_skip()?;
        let (statistics, epsilon, has_scale) = if node.op().starts_with("Fused") {
            Skip::unless(flag("is_training") == Some(false), "is_training is true")?;
            ([a, b, c, d], "epsilon", true)
        } else {
            ([d, c, a, b], "variance_epsilon", flag("scale_after_normalization").or_skip()?)
        };
        let epsilon = f64::from(node.attr(epsilon).and_then(Attr::float).or_skip()?);
        let vectors = statistics.map(|port| channel_values(&view.constant(port).filter(|it| it.dims().len() == 1)?));
        let [Some(gamma), Some(beta), Some(mean), Some(variance)] = vectors else {
            return Err(Skip::because("its statistics are not constant"));
        };
        Skip::unless(
            [&beta, &mean, &variance].iter().all(|it| it.len() == gamma.len()),
            "its statistics differ in length",
        )?;
        let factor =
            |(gamma, variance): (&f64, &f64)| (if has_scale { *gamma } else { 1.0 }) / (variance + epsilon).sqrt();
        let scale: Vec<_> = gamma.iter().zip(&variance).map(factor).collect();
        let shift = beta.iter().zip(&mean).zip(&scale).map(|((beta, mean), scale)| beta - mean * scale).collect();
        let format = node.attr("data_format").and_then(Attr::string).unwrap_or("NHWC");
        let trailing = if is_channels_first(node) { format.len() - 2 } else { 0 };
        Ok((x, Self { trailing: (scale.len() > 1).then_some(trailing), scale, shift, rank: trailing + 1 }))
    }

    pub fn is_finite(&self) -> bool {
        self.scale.iter().chain(&self.shift).all(|&value| (value as f32).is_finite())
    }

    pub fn scales(&self) -> bool {
        self.scale.iter().any(|&scale| scale != 1.0)
    }

    pub fn shifts(&self) -> bool {
        self.shift.iter().any(|&shift| shift != 0.0)
    }

    /// `self(inner(x))`, if their channels lie along the same axis.
    pub fn after(&self, inner: &Self) -> Option<Self> {
        let channels = self.scale.len().max(inner.scale.len());
        let trailing = self.trailing.or(inner.trailing);
        let (outer, inner) = (self.along(trailing, channels)?, inner.along(trailing, channels)?);
        let scale = outer.scale.iter().zip(&inner.scale).map(|(a, b)| a * b).collect();
        let shift = (0..channels).map(|index| inner.shift[index] * outer.scale[index] + outer.shift[index]).collect();
        Some(Self { scale, shift, trailing, rank: outer.rank.max(inner.rank) }).filter(Self::is_finite)
    }

    /// The same function with a value for each of `channels` along that axis, unless it has other channels.
    pub fn along(&self, trailing: Option<usize>, channels: usize) -> Option<Self> {
        let (scale, shift) = match self.trailing {
            None if channels <= MOST_CHANNELS => (vec![self.scale[0]; channels], vec![self.shift[0]; channels]),
            _ if (self.trailing, self.scale.len()) == (trailing, channels) => (self.scale.clone(), self.shift.clone()),
            _ => return None,
        };
        Some(Self { scale, shift, trailing, rank: self.rank })
    }

    /// `values`, which are `scale` or `shift`, in the shape that broadcasts as the original constants did.
    pub fn operand(&self, values: &[f64], dtype: DType) -> Result<Tensor, Skip> {
        let mut dims = vec![1; self.rank];
        if let Some(trailing) = self.trailing {
            dims[self.rank - 1 - trailing] = values.len();
        }
        Ok(Tensor::from_f64s(dtype, &dims, values)?)
    }
}

pub(crate) fn is_channels_first(node: &Node) -> bool {
    node.attr("data_format").and_then(Attr::string).is_some_and(|format| format.starts_with("NC"))
}

/// The elements of a constant that varies along one axis at most.
fn channel_values(constant: &Constant) -> Option<Vec<f64>> {
    let is_one_axis = constant.dims().iter().filter(|&&size| size != 1).count() <= 1;
    (is_one_axis && (1..=MOST_CHANNELS).contains(&constant.len())).then(|| constant.to_tensor().ok()?.to_f64s().ok())?
}
