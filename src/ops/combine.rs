//! Accumulating elements into totals, which reductions, segment ops and scatters share.

use num_complex::Complex64;

use super::binary::{maximum, minimum};
use super::cast::{cast, integer_range, is_complex, widest};
use crate::tensor::{DType, Element, Tensor, TensorResult};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Combine {
    Sum,
    Product,
    Max,
    Min,
}

/// `count` consecutive elements, which go into as many consecutive totals, or all into one.
#[derive(Clone, Copy)]
pub(super) struct Span {
    pub from: usize,
    pub to: usize,
    pub count: usize,
    pub into_one: bool,
}

type Spans<'a> = &'a dyn Fn(&mut dyn FnMut(Span));

/// One of the widest types, in which totals are kept.
pub(super) trait Total: Element + Copy {
    fn combine(self, other: Self, how: Combine) -> Self;
}

macro_rules! totals {
    ($($T:ty: $sum:expr, $product:expr, $max:expr, $min:expr;)+) => {
        $(impl Total for $T {
            #[inline]
            fn combine(self, other: Self, how: Combine) -> Self {
                match how {
                    Combine::Sum => $sum(self, other),
                    Combine::Product => $product(self, other),
                    Combine::Max => $max(self, other),
                    Combine::Min => $min(self, other),
                }
            }
        })+
    };
}

totals! {
    f64: std::ops::Add::add, std::ops::Mul::mul, maximum, minimum;
    i64: i64::wrapping_add, i64::wrapping_mul, i64::max, i64::min;
    u64: u64::wrapping_add, u64::wrapping_mul, u64::max, u64::min;
    Complex64: std::ops::Add::add, std::ops::Mul::mul, unordered, unordered;
}

/// Never reached: [`Combine::identity`] and [`Combine::accumulate`] refuse to order complex numbers.
fn unordered(_: Complex64, _: Complex64) -> Complex64 {
    f64::NAN.into()
}

/// `dispatch!` over the types that implement [`Total`].
macro_rules! dispatch_total {
    ($dtype:expr, $T:ident => $body:expr) => {
        dispatch!(@arms [DOUBLE: f64, INT64: i64, UINT64: u64, COMPLEX128: num_complex::Complex64,] $dtype, $T, $body)
    };
}
pub(super) use dispatch_total;

impl Combine {
    fn check(self, dtype: DType) -> TensorResult<()> {
        ensure!(matches!(self, Self::Sum | Self::Product) || !is_complex(dtype), "{dtype} values have no order");
        ensure!(!dtype.is_quantized(), "{dtype} values are not supported here");
        Ok(())
    }

    /// The total of no elements of `dtype`, as a scalar of the widest type of its kind.
    pub fn identity(self, dtype: DType) -> TensorResult<Tensor> {
        self.check(dtype)?;
        let value = match self {
            _ if dtype == DType::BOOL => Tensor::scalar(matches!(self, Self::Product | Self::Min)),
            Self::Sum | Self::Product => Tensor::scalar(self == Self::Product),
            Self::Max if dtype.is_float() => Tensor::scalar(f64::NEG_INFINITY),
            Self::Min if dtype.is_float() => Tensor::scalar(f64::INFINITY),
            Self::Max => Tensor::scalar(integer_range(dtype)?.0 as i64),
            Self::Min => Tensor::scalar(integer_range(dtype)?.1 as i64),
        };
        cast(&value, widest(dtype))
    }

    /// `totals` with `values` combined into them, in the widest type of their kind.
    pub fn accumulate(self, totals: &Tensor, values: &Tensor, plan: Spans) -> TensorResult<Tensor> {
        self.check(values.dtype())?;
        let lane = widest(values.dtype());
        let totals = &cast(totals, lane)?;
        // Naming each operation here gives `float` loops without a branch.
        match (values.dtype(), self) {
            (DType::FLOAT, Self::Sum) => fold::<f32, f64>(totals, values, plan, |a, b| a + b),
            (DType::FLOAT, Self::Max) => fold::<f32, f64>(totals, values, plan, maximum),
            _ => {
                dispatch_total!(lane, T => fold::<T, T>(totals, &cast(values, lane)?, plan, |a, b| a.combine(b, self)))
            }
        }
    }
}

fn fold<V: Element + Copy + Into<T>, T: Total>(
    totals: &Tensor,
    values: &Tensor,
    plan: Spans,
    combine: impl Fn(T, T) -> T,
) -> TensorResult<Tensor> {
    /// Partial totals that do not wait for each other.
    const LANES: usize = 8;
    let (mut out, values) = (totals.values::<T>()?.to_vec(), values.values::<V>()?);
    let each = |totals: &mut [T], values: &[V]| {
        totals.iter_mut().zip(values).for_each(|(total, &value)| *total = combine(*total, value.into()));
    };
    if !values.is_empty() {
        plan(&mut |Span { from, to, count, into_one }| {
            let values = &values[from..from + count];
            if !into_one {
                return each(&mut out[to..to + count], values);
            }
            let (chunks, rest) = values.as_chunks::<LANES>();
            if let Some((first, others)) = chunks.split_first() {
                let mut lanes = first.map(V::into);
                others.iter().for_each(|chunk| each(&mut lanes, chunk));
                out[to] = lanes.into_iter().fold(out[to], &combine);
            }
            out[to] = rest.iter().fold(out[to], |total, &value| combine(total, value.into()));
        });
    }
    Tensor::new(totals.dims(), out)
}
