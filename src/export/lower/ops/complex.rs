//! Complex numbers, as a real and an imaginary part.

use super::compose::lowered_as;
use crate::export::lower::part_dtype;
use crate::export::lower::site::{Lowered, Lowering, Site};
use crate::ops::{Attr, Operation};
use crate::program::{Primitive, Term, Unary};
use crate::tensor::TensorResult;

/// The ops that are for complex numbers alone.
pub(super) const LOWERINGS: &[Lowering] = &[
    Lowering::general(&["Complex"], |node| Pair::broadcast(node.input(0), node.input(1)).lowered()),
    Lowering::single(&["Real"], |node| Ok(Pair::input(node, 0).re)),
    Lowering::single(&["Imag"], |node| Ok(Pair::input(node, 0).im)),
    Lowering::single(&["ComplexAbs"], |node| Ok(Pair::input(node, 0).abs())),
    Lowering::single(&["Angle"], |node| Ok(Pair::input(node, 0).angle())),
    Lowering::general(&["Conj"], |node| Pair::input(node, 0).conjugate().lowered()),
];

/// The ops that only move their complex inputs' elements, or add them up.
#[rustfmt::skip]
const LINEAR: &[&str] = &[
    "Add", "AddN", "AddV2", "BatchToSpace", "BatchToSpaceND", "BiasAdd", "BroadcastTo", "Concat", "ConcatV2", "Cumsum",
    "DepthToSpace", "Diag", "DiagPart", "DynamicPartition", "DynamicStitch", "ExpandDims", "ExtractImagePatches", "Fill",
    "Gather", "GatherNd", "GatherV2", "MatrixBandPart", "MatrixDiag", "MatrixDiagPart", "MatrixDiagPartV2",
    "MatrixDiagPartV3", "MatrixDiagV2", "MatrixDiagV3", "MatrixSetDiag", "MatrixSetDiagV2", "MatrixSetDiagV3", "Mean",
    "MirrorPad", "Neg", "OneHot", "Pack", "Pad", "PadV2", "Reshape", "Reverse", "ReverseSequence", "ReverseV2", "Roll",
    "ScatterNd", "SegmentSum", "Select", "SelectV2", "Slice", "SpaceToBatch", "SpaceToBatchND", "SpaceToDepth", "Split",
    "SplitV", "Squeeze", "StridedSlice", "StridedSliceGrad", "Sub", "Sum", "TensorScatterAdd", "TensorScatterSub",
    "TensorScatterUpdate", "Tile", "Transpose", "Unpack", "UnsortedSegmentSum", "ZerosLike",
];

/// How ops that are mostly for real numbers are spelt for complex ones.
const VARIANTS: &[Lowering] = &[
    Lowering::general(LINEAR, on_each_part),
    Lowering::general(&["Rank", "Shape", "ShapeN", "Size"], |node| on_part(node, 0)),
    Lowering::general(&["Cast"], cast),
    Lowering::general(&["Mul"], |node| Pair::input(node, 0).times(Pair::input(node, 1)).lowered()),
    Lowering::general(&["Div", "RealDiv"], |node| Pair::input(node, 0).over(Pair::input(node, 1)).lowered()),
    Lowering::general(&["DivNoNan"], |node| {
        let divisor = Pair::input(node, 1);
        Pair::input(node, 0).over(divisor).unless_zero(divisor).lowered()
    }),
    Lowering::general(&["Square"], |node| Pair::input(node, 0).times(Pair::input(node, 0)).lowered()),
    Lowering::general(&["Inv", "Reciprocal"], |node| Pair::input(node, 0).reciprocal().lowered()),
    Lowering::general(&["Sqrt"], |node| Pair::input(node, 0).root().lowered()),
    Lowering::general(&["Rsqrt"], |node| Pair::input(node, 0).root().reciprocal().lowered()),
    Lowering::general(&["Exp"], |node| Pair::input(node, 0).exp().lowered()),
    Lowering::general(&["Log"], |node| Pair::input(node, 0).log().lowered()),
    Lowering::general(&["Sign"], |node| {
        let z = Pair::input(node, 0);
        z.map(|part| part / z.abs()).unless_zero(z).lowered()
    }),
    Lowering::general(&["OnesLike"], |node| {
        let like = Pair::input(node, 0).re;
        Pair::real(node.builder.scalar(like.dtype(), 1.0).expand(like.shape())).lowered()
    }),
    Lowering::single(&["Equal"], |node| Ok(are_equal(node))),
    Lowering::single(&["NotEqual"], |node| Ok(are_equal(node).unary(Unary::Not))),
    Lowering::general(&["ConjugateTranspose"], |node| {
        let (z, transpose) = (Pair::input(node, 0).conjugate(), Operation::new("Transpose"));
        z.map(|part| as_op(&transpose, &[part, node.input(1)])).lowered()
    }),
    Lowering::general(&["BatchMatMul", "BatchMatMulV2", "BatchMatMulV3", "MatMul"], matrix_product),
];

/// The lowering to use in place of an op's usual one, if the node reads or makes complex numbers.
pub(in crate::export::lower) fn variant(op: &Operation, operands: &[Lowered]) -> Option<&'static Lowering> {
    let makes_them = op.name() == "Cast" && op.attr("DstT").and_then(Attr::dtype).and_then(part_dtype).is_some();
    if !makes_them && !operands.iter().any(|operand| matches!(operand, Lowered::Complex(_))) {
        return None;
    }
    VARIANTS.iter().find(|lowering| lowering.ops.contains(&op.name()))
}

/// Complex numbers. The two parts have one shape.
#[derive(Clone, Copy)]
pub(super) struct Pair<'b> {
    pub re: Term<'b>,
    pub im: Term<'b>,
}

impl<'b> Pair<'b> {
    pub fn input(node: &Site<'_, 'b>, index: usize) -> Self {
        match node.operands.get(index) {
            Some(&Lowered::Complex([re, im])) => Self { re, im },
            _ => Self::real(node.input(index)),
        }
    }

    pub fn real(re: Term<'b>) -> Self {
        Self { re, im: re.builder.zeros(re.dtype(), re.shape()) }
    }

    fn broadcast(re: Term<'b>, im: Term<'b>) -> Self {
        Self { re: re.expand(im.shape()), im: im.expand(re.shape()) }
    }

    pub fn lowered(self) -> TensorResult<Vec<Lowered<'b>>> {
        Ok(vec![Lowered::Complex([self.re, self.im])])
    }

    pub fn map(self, change: impl Fn(Term<'b>) -> Term<'b>) -> Self {
        Self { re: change(self.re), im: change(self.im) }
    }

    /// Like [`Self::map`], for a change that makes zeros of zeros.
    pub fn map_keeping_real(self, change: impl Fn(Term<'b>) -> Term<'b>) -> Self {
        if self.is_real() { Self::real(change(self.re)) } else { self.map(change) }
    }

    /// Whether the imaginary part was made as zeros, as in a cast from real numbers.
    fn is_real(self) -> bool {
        let source = match self.im.definition() {
            Some((Primitive::Expand, inputs)) => inputs[0],
            _ => self.im,
        };
        source.uniform() == Some(0.0)
    }

    /// By any product of real tensors that distributes over sums.
    pub fn product(self, other: Self, multiply: impl Fn(Term<'b>, Term<'b>) -> Term<'b>) -> Self {
        if other.is_real() {
            return self.map(|part| multiply(part, other.re));
        }
        if self.is_real() {
            return other.map(|part| multiply(self.re, part));
        }
        Self {
            re: multiply(self.re, other.re) - multiply(self.im, other.im),
            im: multiply(self.re, other.im) + multiply(self.im, other.re),
        }
    }

    pub fn times(self, other: Self) -> Self {
        self.product(other, |a, b| a * b)
    }

    fn over(self, divisor: Self) -> Self {
        if divisor.is_real() {
            return self.map(|part| part / divisor.re);
        }
        // Scaled down first, the divisor can be squared without leaving the range of its type.
        let scale = divisor.re.unary(Unary::Abs).max(divisor.im.unary(Unary::Abs));
        let scaled = divisor.map(|part| part / scale);
        self.times(scaled.conjugate()).map(|part| part / scaled.squared_abs() / scale)
    }

    fn reciprocal(self) -> Self {
        Self::real(self.re.builder.scalar(self.re.dtype(), 1.0)).over(self)
    }

    fn conjugate(self) -> Self {
        Self { re: self.re, im: -self.im }
    }

    pub fn squared_abs(self) -> Term<'b> {
        self.re * self.re + self.im * self.im
    }

    pub fn abs(self) -> Term<'b> {
        self.squared_abs().unary(Unary::Sqrt)
    }

    fn angle(self) -> Term<'b> {
        as_op(&Operation::new("Atan2"), &[self.im, self.re])
    }

    fn exp(self) -> Self {
        let length = self.re.unary(Unary::Exp);
        Self { re: length * self.im.unary(Unary::Cos), im: length * self.im.unary(Unary::Sin) }
    }

    fn log(self) -> Self {
        Self { re: self.abs().unary(Unary::Log), im: self.angle() }
    }

    fn root(self) -> Self {
        let larger = ((self.abs() + self.re.unary(Unary::Abs)) * 0.5).unary(Unary::Sqrt);
        let (smaller, is_left) = (self.im.unary(Unary::Abs) / (larger * 2.0), self.re.less(0.0));
        let height = is_left.select(larger, smaller);
        // The reciprocal tells the sign of a zero too.
        let is_below = (self.im + 1.0 / self.im).less(0.0);
        Self { re: is_left.select(smaller, larger), im: is_below.select(-height, height) }.unless_zero(self)
    }

    /// These numbers, but 0 where `other` is.
    fn unless_zero(self, other: Self) -> Self {
        let is_zero = other.re.equal(0.0).and(other.im.equal(0.0));
        self.map(|part| is_zero.select(part.builder.scalar(part.dtype(), 0.0), part))
    }
}

/// Like [`lowered_as`], with a fault left to the builder.
fn as_op<'b>(op: &Operation, inputs: &[Term<'b>]) -> Term<'b> {
    lowered_as(op, inputs).unwrap_or_else(|fault| inputs[0].builder.fail(fault))
}

/// The op with each complex type replaced by that of its parts.
fn for_parts(op: &Operation) -> Operation {
    let parts = op.attrs().iter().filter_map(|(name, attr)| Some((name, part_dtype(attr.dtype()?)?)));
    parts.fold(op.clone(), |op, (name, part)| op.with(name, part))
}

/// The node's usual lowering, on the real or the imaginary part of each complex input.
fn on_part<'b>(node: &Site<'_, 'b>, part: usize) -> TensorResult<Vec<Lowered<'b>>> {
    let Some(lowering) = super::lowering(node.op) else { fail!("this op is not exported") };
    let pick = |operand: &Lowered<'b>| match operand {
        Lowered::Complex(parts) => parts[part].into(),
        other => other.clone(),
    };
    lowering.apply(&Site {
        op: &for_parts(node.op),
        operands: &node.operands.iter().map(pick).collect::<Vec<_>>(),
        ..*node
    })
}

fn on_each_part<'b>(node: &Site<'_, 'b>) -> TensorResult<Vec<Lowered<'b>>> {
    let pair = |parts| match parts {
        (Lowered::Tensor(re), Lowered::Tensor(im)) => Ok(Lowered::Complex([re, im])),
        _ => fail!("it is not exported for complex numbers"),
    };
    on_part(node, 0)?.into_iter().zip(on_part(node, 1)?).map(pair).collect()
}

fn cast<'b>(node: &Site<'_, 'b>) -> TensorResult<Vec<Lowered<'b>>> {
    ensure!(!node.flag("Truncate"), "it is not exported with `Truncate` for complex numbers");
    let dtype = node.op.required("DstT", Attr::dtype)?;
    match (&node.operands[0], part_dtype(dtype)) {
        (Lowered::Complex(_), Some(part)) => Pair::input(node, 0).map(|it| it.cast(part)).lowered(),
        (_, Some(part)) => Pair::real(node.input(0).cast(part)).lowered(),
        (_, None) => on_part(node, 0),
    }
}

fn are_equal<'b>(node: &Site<'_, 'b>) -> Term<'b> {
    let (a, b) = (Pair::input(node, 0), Pair::input(node, 1));
    a.re.equal(b.re).and(a.im.equal(b.im))
}

fn matrix_product<'b>(node: &Site<'_, 'b>) -> TensorResult<Vec<Lowered<'b>>> {
    let factor = |index, adjoint| {
        let matrix = Pair::input(node, index);
        if node.flag(adjoint) { matrix.conjugate() } else { matrix }
    };
    let (a, b) = (factor(0, "adj_x"), factor(1, "adj_y"));
    let on_parts = for_parts(node.op);
    a.product(b, |a, b| as_op(&on_parts, &[a, b])).lowered()
}

#[cfg(test)]
mod tests {
    #[test]
    fn each_variant_is_of_an_op_that_has_a_lowering() {
        let mut ops = super::VARIANTS.iter().flat_map(|variant| variant.ops);
        assert_eq!(ops.find(|op| super::super::lowering(&super::Operation::new(op)).is_none()), None);
    }
}
