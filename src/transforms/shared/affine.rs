//! `x * scale + shift` with constants that vary along one axis at most: what batch norm is at inference.

use super::joining::{Operand, join};
use crate::graph::{Node, NodeId, Port};
use crate::ops::{Attr, Class, DataFormat, channels_first};
use crate::pattern::{OrSkip, Skip, View};
use crate::tensor::{Constant, DType, Tensor};

/// A constant with more elements than this is not one per channel, and may be too large to expand.
const MOST_CHANNELS: usize = 1 << 20;
const NOT_FINITE: &str = "its constants hold an infinity or a NaN";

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
        let (x, affine) = if node.is_a(Class::BatchNorm) {
            Self::of_batch_norm(view, id)?
        } else {
            node.is_a(Class::ScalesOrShifts).or_skip()?;
            Self::of_arithmetic(view, node, channels_first(node.operation())?).or_skip()?
        };
        Skip::unless(affine.is_finite(), NOT_FINITE)?;
        Ok((x, affine))
    }

    fn of_arithmetic(view: View, node: &Node, channels_first: bool) -> Option<(Port, Self)> {
        let [left, right] = node.exact_inputs()?;
        if !node.attr("T")?.dtype()?.is_float() {
            return None;
        }
        let (x, constant, is_right) = match view.constant(right) {
            Some(constant) => (left, constant, true),
            None => (right, view.constant(left)?, false),
        };
        let (values, dims) = (channel_values(&constant)?, constant.dims());
        let mut trailing = dims.iter().rev().position(|&size| size != 1);
        let mut rank = dims.len();
        if channels_first {
            rank = view.shape(x).rank()?.checked_sub(1)?;
            trailing = trailing.and(Some(rank.checked_sub(1)?));
        }
        let (ones, zeros) = (vec![1.0; values.len()], vec![0.0; values.len()]);
        let (scale, shift) = match (node.op(), is_right) {
            ("Mul", _) => (values, zeros),
            ("RealDiv" | "Div", true) => (values.iter().map(|value| value.recip()).collect(), zeros),
            _ if node.is_a(Class::Adds) || (node.is_a(Class::AddsBias) && is_right) => (ones, values),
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
        let (statistics, epsilon, has_scale) = if node.is_a(Class::FusedBatchNorm) {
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
        let format = DataFormat::of(node.operation())?;
        let axes_after = if format.channels_first { format.spatial_rank } else { 0 };
        let (trailing, rank) = ((gamma.len() > 1).then_some(axes_after), axes_after + 1);

        let per_deviation: Vec<_> = variance.iter().map(|variance| (variance + epsilon).sqrt().recip()).collect();
        let centring = mean.iter().zip(&per_deviation).map(|(mean, scale)| -mean * scale).collect();
        let standardize = Self { scale: per_deviation, shift: centring, trailing, rank };
        let learnt = Self { scale: if has_scale { gamma } else { vec![1.0; beta.len()] }, shift: beta, trailing, rank };
        Skip::unless(standardize.is_finite() && learnt.is_finite(), NOT_FINITE)?;
        Ok((x, join(&learnt, &standardize, view.dtype(x).or_skip()?, Operand::LayerOutput)?))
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

/// Whether the node may be the scale of a batch norm, in any spelling.
pub(crate) fn may_scale(node: &Node) -> bool {
    node.is_a(Class::BatchNorm) || matches!(node.op(), "Mul" | "RealDiv")
}

/// Whether the node is such as stands between a layer and that scale.
pub(crate) fn at_most_shifts(node: &Node) -> bool {
    node.is_a(Class::Adds) || matches!(node.op(), "Identity" | "BiasAdd" | "Sub")
}

/// The elements of a constant that varies along one axis at most.
fn channel_values(constant: &Constant) -> Option<Vec<f64>> {
    let is_one_axis = constant.dims().iter().filter(|&&size| size != 1).count() <= 1;
    if !is_one_axis || !(1..=MOST_CHANNELS).contains(&constant.len()) {
        return None;
    }
    constant.to_tensor().ok()?.to_f64s().ok()
}
