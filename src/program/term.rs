//! A value together with its builder, so that a lowering reads like its formula: `(x - mean) * scale`.

use std::ops::{Add, Div, Mul, Neg, Range, Sub};

use super::{Axes, Binary, Builder, Dims, PadMode, Primitive, Reduction, Size, Step, Type, Unary, Value};
use crate::tensor::{Constant, DType, Tensor};

#[derive(Clone, Copy)]
pub(crate) struct Term<'b> {
    pub builder: &'b Builder,
    pub value: Value,
}

impl PartialEq for Term<'_> {
    fn eq(&self, other: &Self) -> bool {
        self.value == other.value
    }
}

/// A term, or a number that becomes a scalar of the other operand's dtype.
pub(crate) trait Operand<'b> {
    fn beside(self, other: Term<'b>) -> Term<'b>;
}

impl<'b> Operand<'b> for Term<'b> {
    fn beside(self, _: Self) -> Self {
        self
    }
}

impl<'b> Operand<'b> for f64 {
    fn beside(self, other: Term<'b>) -> Term<'b> {
        other.builder.scalar(other.dtype(), self)
    }
}

impl<'b> Operand<'b> for i64 {
    fn beside(self, other: Term<'b>) -> Term<'b> {
        other.builder.checked(Tensor::from_i64s(other.dtype(), &[], &[self]))
    }
}

macro_rules! operators {
    ($($trait:ident $method:ident),+) => {$(
        impl<'b, T: Operand<'b>> $trait<T> for Term<'b> {
            type Output = Self;

            fn $method(self, other: T) -> Self {
                self.binary(Binary::$trait, other)
            }
        }

        impl<'b> $trait<Term<'b>> for f64 {
            type Output = Term<'b>;

            fn $method(self, other: Term<'b>) -> Term<'b> {
                self.beside(other).binary(Binary::$trait, other)
            }
        }
    )+};
}

operators!(Add add, Sub sub, Mul mul, Div div);

impl Neg for Term<'_> {
    type Output = Self;

    fn neg(self) -> Self {
        self.unary(Unary::Neg)
    }
}

impl Builder {
    /// A scalar of any real dtype, or a bool.
    pub fn scalar(&self, dtype: DType, number: f64) -> Term<'_> {
        match dtype {
            DType::BOOL => self.constant(Tensor::scalar(number != 0.0)),
            _ => self.checked(Tensor::from_f64s(dtype, &[], &[number])),
        }
    }

    /// An `int64` scalar.
    pub fn int(&self, number: i64) -> Term<'_> {
        self.constant(Tensor::scalar(number))
    }

    /// An `int64` vector.
    pub fn ints(&self, numbers: &[i64]) -> Term<'_> {
        self.constant(Tensor::vector(numbers.to_vec()))
    }

    pub fn concat<'b>(&'b self, parts: &[Term<'b>], axis: usize) -> Term<'b> {
        self.apply(Primitive::Concat(axis), parts)
    }

    /// Zeros, `false` or empty strings, of the sizes in a vector.
    pub fn zeros<'b>(&'b self, dtype: DType, sizes: Term<'b>) -> Term<'b> {
        self.checked(crate::ops::copy::zeros(dtype, &[])).expand(sizes)
    }

    /// These sizes as an `int64` vector, if each is a number or the size of some value in reach.
    pub fn sizes(&self, sizes: &[Size]) -> Option<Term<'_>> {
        enum Run {
            Numbers(Vec<i64>),
            Axes(Value, Range<usize>),
        }
        let mut runs = Vec::new();
        for size in sizes {
            match (runs.last_mut(), size.number()) {
                (Some(Run::Axes(value, axes)), _) if self.program().ty(*value).dims.get(axes.end) == Some(size) => {
                    axes.end += 1;
                }
                (Some(Run::Numbers(numbers)), Some(number)) => numbers.push(number),
                (_, Some(number)) => runs.push(Run::Numbers(vec![number])),
                (_, None) => {
                    let (value, axis) = self.source_of(size)?;
                    runs.push(Run::Axes(value, axis..axis + 1));
                }
            }
        }
        let part = |run| match run {
            Run::Numbers(numbers) => self.ints(&numbers),
            Run::Axes(value, axes) => self.apply(Primitive::Shape, &[self.term(value)]).range(0, axes),
        };
        let parts: Vec<_> = runs.into_iter().map(part).collect();
        Some(if parts.is_empty() { self.ints(&[]) } else { self.concat(&parts, 0) })
    }
}

/// What is known of the value.
impl<'b> Term<'b> {
    pub fn ty(self) -> Type {
        self.builder.program().ty(self.value).clone()
    }

    pub fn dtype(self) -> DType {
        self.builder.program().ty(self.value).dtype
    }

    pub fn rank(self) -> usize {
        self.builder.program().ty(self.value).rank()
    }

    pub fn has_open_rank(self) -> bool {
        self.builder.program().ty(self.value).has_open_rank
    }

    pub fn dims(self) -> Dims {
        self.ty().dims
    }

    /// The size of an axis, if there is one and it is a number.
    pub fn known(self, axis: usize) -> Option<usize> {
        self.builder.program().ty(self.value).dims.get(axis)?.known()
    }

    pub fn constant(self) -> Option<Constant> {
        self.builder.program().constant(self.value).cloned()
    }

    /// The elements of an integer constant.
    pub fn ints(self) -> Option<Vec<i64>> {
        self.builder.program().ints(self.value)
    }

    /// The one element of an integer constant.
    pub fn int(self) -> Option<i64> {
        self.constant().filter(|constant| constant.len() == 1)?.to_tensor().ok()?.to_i64().ok()
    }

    /// The one element of a bool constant.
    pub fn bool(self) -> Option<bool> {
        self.constant().filter(|constant| constant.len() == 1)?.to_tensor().ok()?.item().ok()
    }

    /// The number that every element of a real constant equals.
    pub fn uniform(self) -> Option<f64> {
        self.constant()?.uniform()?.to_f64s().ok()?.pop()
    }

    /// The step that gives the value.
    pub fn step(self) -> Option<Step> {
        self.builder.program().definition(self.value).cloned()
    }

    /// The primitive that gives the value, and its inputs.
    pub fn definition(self) -> Option<(Primitive, Vec<Self>)> {
        let program = self.builder.program();
        let step = program.definition(self.value).filter(|step| !program.touches_open_rank(step))?;
        Some((step.primitive.clone(), self.builder.terms(&step.inputs)))
    }

    /// In a pass: whether just one step or block result reads the value.
    pub fn is_single_use(self) -> bool {
        self.builder.program().uses(self.value) <= 1
    }
}

/// Steps on the value.
impl<'b> Term<'b> {
    /// A step whose first input this is.
    pub fn apply(self, primitive: Primitive, others: &[Self]) -> Self {
        self.builder.apply(primitive, &[&[self], others].concat())
    }

    pub fn unary(self, kind: Unary) -> Self {
        self.apply(Primitive::Unary(kind), &[])
    }

    pub fn binary(self, kind: Binary, other: impl Operand<'b>) -> Self {
        self.apply(Primitive::Binary(kind), &[other.beside(self)])
    }

    pub fn min(self, other: impl Operand<'b>) -> Self {
        self.binary(Binary::Min, other)
    }

    pub fn max(self, other: impl Operand<'b>) -> Self {
        self.binary(Binary::Max, other)
    }

    pub fn equal(self, other: impl Operand<'b>) -> Self {
        self.binary(Binary::Equal, other)
    }

    pub fn less(self, other: impl Operand<'b>) -> Self {
        self.binary(Binary::Less, other)
    }

    pub fn greater(self, other: impl Operand<'b>) -> Self {
        self.binary(Binary::Greater, other)
    }

    pub fn and(self, other: Self) -> Self {
        self.binary(Binary::And, other)
    }

    /// `if_true` where this holds, and elsewhere `if_false`.
    pub fn select(self, if_true: Self, if_false: impl Operand<'b>) -> Self {
        self.apply(Primitive::Select, &[if_true, if_false.beside(if_true)])
    }

    pub fn cast(self, dtype: DType) -> Self {
        self.apply(Primitive::Cast(dtype), &[])
    }

    /// As `int64`, the type of indices and sizes.
    pub fn as_index(self) -> Self {
        self.cast(DType::INT64)
    }

    pub fn reduce(self, kind: Reduction, axes: &[usize], keep_dims: bool) -> Self {
        self.apply(Primitive::Reduce { kind, axes: sorted(axes), keep_dims }, &[])
    }

    pub fn matmul(self, other: Self) -> Self {
        self.apply(Primitive::MatMul, &[other])
    }

    /// The sizes of some axes, as an `int64` vector.
    pub fn sizes(self, axes: Range<usize>) -> Self {
        let dims = self.dims();
        let Some(sizes) = dims.get(axes.clone()) else { return self.builder.fail("an input has too few dimensions") };
        self.builder.sizes(sizes).unwrap_or_else(|| self.apply(Primitive::Shape, &[]).range(0, axes))
    }

    /// The size of one axis, as an `int64` vector of one element.
    pub fn size(self, axis: usize) -> Self {
        self.sizes(axis..axis + 1)
    }

    pub fn shape(self) -> Self {
        if self.has_open_rank() { self.apply(Primitive::Shape, &[]) } else { self.sizes(0..self.rank()) }
    }

    /// To the sizes in an `int64` vector, of which one may be -1.
    pub fn reshape(self, sizes: Self) -> Self {
        self.apply(Primitive::Reshape { kept: 0 }, &[sizes])
    }

    pub fn reshape_to(self, sizes: &[i64]) -> Self {
        self.reshape(self.builder.ints(sizes))
    }

    /// With these axes as one, which has size 1 if there are none.
    pub fn merged(self, axes: Range<usize>) -> Self {
        if axes.len() == 1 {
            return self;
        }
        let count = self.sizes(axes.clone()).reduce(Reduction::Prod, &[0], true);
        self.reshape(self.builder.concat(&[self.sizes(0..axes.start), count, self.sizes(axes.end..self.rank())], 0))
    }

    pub fn squeeze(self, axes: &[usize]) -> Self {
        self.apply(Primitive::Squeeze(sorted(axes)), &[])
    }

    pub fn unsqueeze(self, axes: &[usize]) -> Self {
        self.apply(Primitive::Unsqueeze(sorted(axes)), &[])
    }

    pub fn transpose(self, order: &[usize]) -> Self {
        self.apply(Primitive::Transpose(order.into()), &[])
    }

    /// From `start` to `end` along one axis. Both are `int64` vectors of one element.
    pub fn slice(self, axis: usize, start: Self, end: Self) -> Self {
        self.apply(Primitive::Slice { axes: [axis][..].into(), steps: [1][..].into() }, &[start, end])
    }

    pub fn range(self, axis: usize, range: Range<usize>) -> Self {
        self.slice(axis, self.builder.ints(&[range.start as i64]), self.builder.ints(&[range.end as i64]))
    }

    pub fn split(self, axis: usize, sizes: &[usize]) -> Vec<Self> {
        let mut parts = self.builder.step(Primitive::Split { axis, sizes: sizes.into() }, &[self], Vec::new());
        parts.resize(sizes.len(), self);
        parts
    }

    /// With zeros. `before` and `after` are `int64` vectors with an entry for each axis.
    pub fn pad(self, before: Self, after: Self) -> Self {
        let amounts = self.builder.concat(&[before, after], 0);
        let zero = self.builder.checked(crate::ops::copy::zeros(self.dtype(), &[]));
        self.apply(Primitive::Pad(PadMode::Constant), &[amounts, zero])
    }

    pub fn expand(self, sizes: Self) -> Self {
        self.apply(Primitive::Expand, &[sizes])
    }

    pub fn gather(self, axis: usize, indices: Self) -> Self {
        self.apply(Primitive::Gather(axis), &[indices])
    }

    /// 0, 1 and so on, up to this `int64`, which has one element.
    pub fn count_up(self) -> Self {
        self.builder.apply(Primitive::Range, &[self.builder.int(0), self.reshape_to(&[]), self.builder.int(1)])
    }
}

fn sorted(axes: &[usize]) -> Axes {
    let mut axes = Axes::from(axes);
    axes.sort_unstable();
    axes
}
