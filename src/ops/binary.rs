//! Arithmetic on two tensors, with broadcasting.

use std::cell::Cell;

use num_complex::Complex64;
use num_traits::{Float, Zero};

use super::Class::{Adds, ElementWise, ScalesOrShifts};
use super::broadcast::{broadcast_shape, zip};
use super::carry::Formula;
use super::cast::{cast, flush, is_complex, widest};
use super::{Call, Fact, Inference, Semantics, Size, Sizes, unary};
use crate::tensor::{DType, Tensor, TensorResult};

type Whole = fn(&Tensor, &Tensor) -> TensorResult<Tensor>;

/// One operation, for each kind of number that it is defined on.
#[derive(Clone, Copy)]
pub(crate) struct Binary {
    /// A loop of its own over `float` tensors, so that it is vectorized. It serves the 16-bit floats too.
    float: Option<Whole>,
    double: Option<fn(f64, f64) -> f64>,
    /// The result wraps to the dtype. `None` is a failure.
    integer: Option<fn(i128, i128) -> Option<i128>>,
    complex: Option<fn(Complex64, Complex64) -> Complex64>,
}

const UNDEFINED: Binary = Binary { float: None, double: None, integer: None, complex: None };

macro_rules! floats {
    ($apply:expr) => {
        Binary { float: Some(|x, y| zip(x, y, flushing::<f32>($apply))), double: Some($apply), ..UNDEFINED }
    };
}

/// One formula for real and complex floats.
macro_rules! fields {
    ($apply:expr) => {
        floats!($apply).complex($apply)
    };
}

macro_rules! binary {
    ($op:literal, $binary:expr $(, sizes $formula:expr)?) => {
        binary!($op => |call| Ok(vec![$binary.apply(&call.inputs[0], &call.inputs[1])?]) $(, sizes $formula)?)
    };
    ($op:literal => $kernel:expr) => {
        binary!($op => $kernel, sizes |_, _| Size::UNKNOWN)
    };
    ($op:literal => $kernel:expr, sizes $formula:expr) => {
        Semantics::new($op, |node| broadcast_fact(node, $formula), $kernel).is(&[ElementWise])
    };
}

pub(crate) const ADD: Binary = fields!(|a, b| a + b).integer(|a, b| Some(a + b));
pub(crate) const MUL: Binary = fields!(|a, b| a * b).integer(|a, b| Some(a.wrapping_mul(b)));
pub(crate) const DIV: Binary = floats!(|a, b| a / b).complex(Complex64::fdiv).integer(i128::checked_div);
const MAXIMUM: Binary = floats!(maximum).integer(|a, b| Some(a.max(b)));
const MINIMUM: Binary = floats!(minimum).integer(|a, b| Some(a.min(b)));
const MOD: Binary = floats!(|a, b| a % b).integer(i128::checked_rem);
const FLOOR_DIV: Binary = UNDEFINED.integer(|a, b| Some((a - floor_mod(a, b)?) / b));

pub(super) const OPS: &[Semantics] = &[
    binary!("Add", ADD, sizes | a, b | a + b).is(&[Adds, ScalesOrShifts]),
    binary!("AddV2", ADD, sizes | a, b | a + b).is(&[Adds, ScalesOrShifts]),
    binary!("Sub", fields!(|a, b| a - b).integer(|a, b| Some(a - b)), sizes | a, b | a - b).is(&[ScalesOrShifts]),
    binary!("Mul", MUL, sizes | a, b | a * b).is(&[ScalesOrShifts]),
    binary!("MulNoNan", fields!(|a, b| if b.is_zero() { Zero::zero() } else { a * b })),
    binary!("Div", DIV).is(&[ScalesOrShifts]),
    binary!("RealDiv", DIV).is(&[ScalesOrShifts]),
    binary!("DivNoNan", fields!(|a, b| if b.is_zero() { Zero::zero() } else { a / b })),
    binary!("FloorDiv" => |call| rounded_quotient(call, FLOOR_DIV, unary::FLOOR), sizes size_quotient),
    binary!("TruncateDiv" => |call| rounded_quotient(call, DIV, unary::TRUNCATE)),
    binary!("Mod", MOD),
    binary!("TruncateMod", MOD),
    binary!("FloorMod", floats!(float_floor_mod).integer(floor_mod)),
    binary!("Maximum", MAXIMUM, sizes | a, b | in_order(a, b).1),
    binary!("Minimum", MINIMUM, sizes | a, b | in_order(a, b).0),
    binary!("Pow", floats!(|a, b| if b == 2.0 { a * a } else { a.powf(b) }).integer(power)),
    binary!(
        "SquaredDifference",
        floats!(|a, b| (a - b) * (a - b))
            .integer(|a, b| Some((a - b).wrapping_pow(2)))
            .complex(|a, b| (a - b).norm_sqr().into())
    ),
    binary!("Atan2", floats!(|a, b| a.atan2(b))),
    binary!("Xdivy", fields!(|a, b| if a.is_zero() { a } else { a / b })),
    binary!("Xlogy", fields!(|a, b| if a.is_zero() { a } else { a * b.ln() })),
    binary!("Xlog1py", floats!(|a, b| if a.is_zero() { a } else { a * b.ln_1p() })),
    binary!("BitwiseAnd", UNDEFINED.integer(|a, b| Some(a & b))),
    binary!("BitwiseOr", UNDEFINED.integer(|a, b| Some(a | b))),
    binary!("BitwiseXor", UNDEFINED.integer(|a, b| Some(a ^ b))),
    binary!("LeftShift" => |call| shift(call, UNDEFINED.integer(|a, b| Some(a << b)))),
    binary!("RightShift" => |call| shift(call, UNDEFINED.integer(|a, b| Some(a >> b)))),
    single!("AddN", shared_shape, sum_of_all),
    single!("AccumulateNV2", shared_shape, sum_of_all),
    single!("ClipByValue", clipped_shape, |call, _| {
        MAXIMUM.apply(&MINIMUM.apply(&call.inputs[0], &call.inputs[2])?, &call.inputs[1])
    }),
];

impl Binary {
    const fn integer(self, apply: fn(i128, i128) -> Option<i128>) -> Self {
        Self { integer: Some(apply), ..self }
    }

    const fn complex(self, apply: fn(Complex64, Complex64) -> Complex64) -> Self {
        Self { complex: Some(apply), ..self }
    }

    /// The operation on two tensors of one dtype.
    pub fn apply(&self, x: &Tensor, y: &Tensor) -> TensorResult<Tensor> {
        let dtype = x.dtype();
        ensure!(dtype == y.dtype(), "cannot combine {dtype} with {}", y.dtype());
        let lane = if dtype.is_float() && dtype != DType::DOUBLE { DType::FLOAT } else { widest(dtype) };
        let (x, y) = (&cast(x, lane)?, &cast(y, lane)?);
        let result = match *self {
            Self { float: Some(apply), .. } if lane == DType::FLOAT => apply(x, y),
            Self { double: Some(apply), .. } if lane == DType::DOUBLE => zip(x, y, flushing(apply)),
            Self { complex: Some(apply), .. } if is_complex(dtype) => zip(x, y, apply),
            Self { integer: Some(apply), .. } if dtype.is_integer() => on_integers(x, y, apply),
            _ => fail!("{dtype} values are not supported here"),
        };
        cast(&result?, dtype)
    }
}

fn flushing<T: Float>(apply: impl Fn(T, T) -> T) -> impl Fn(T, T) -> T {
    move |a, b| flush(apply(flush(a), flush(b)))
}

fn on_integers(x: &Tensor, y: &Tensor, apply: fn(i128, i128) -> Option<i128>) -> TensorResult<Tensor> {
    let failed = Cell::new(false);
    let apply = |a, b| {
        apply(a, b).unwrap_or_else(|| {
            failed.set(true);
            0
        })
    };
    let result = match x.dtype() {
        DType::UINT64 => zip(x, y, |a: u64, b| apply(a.into(), b.into()) as u64),
        _ => zip(x, y, |a: i64, b| apply(a.into(), b.into()) as i64),
    };
    ensure!(!failed.get(), "an integer is divided by zero or raised to a negative power");
    result
}

fn broadcast_fact(node: &Inference, formula: Formula) -> Option<Vec<Fact>> {
    let fact = node.output(broadcast_shape)?;
    Some(vec![node.combined(&fact, formula).unwrap_or(fact)])
}

fn size_quotient(dividend: &Size, divisor: &Size) -> Size {
    match divisor.known() {
        Some(divisor) if dividend.is_never_negative() => dividend.quotient(divisor),
        _ => Size::UNKNOWN,
    }
}

/// The lesser and the greater, if they are the same in every run.
fn in_order(a: &Size, b: &Size) -> (Size, Size) {
    if (b - a).is_never_negative() {
        (a.clone(), b.clone())
    } else if (a - b).is_never_negative() {
        (b.clone(), a.clone())
    } else {
        (Size::UNKNOWN, Size::UNKNOWN)
    }
}

/// The greater, or NaN if either is.
pub(super) fn maximum<T: Float>(a: T, b: T) -> T {
    if a < b || b.is_nan() { b } else { a }
}

/// The lesser, or NaN if either is.
pub(super) fn minimum<T: Float>(a: T, b: T) -> T {
    if b < a || b.is_nan() { b } else { a }
}

fn floor_mod(a: i128, b: i128) -> Option<i128> {
    a.checked_rem(b).map(|rest| if rest != 0 && (rest < 0) != (b < 0) { rest + b } else { rest })
}

fn float_floor_mod<T: Float>(a: T, b: T) -> T {
    let rest = a % b;
    if !rest.is_zero() && (rest < T::zero()) != (b < T::zero()) { rest + b } else { rest }
}

fn power(base: i128, exponent: i128) -> Option<i128> {
    let exponent = u64::try_from(exponent).ok()?;
    let high = base.wrapping_pow(1 << 16).wrapping_pow(1 << 16).wrapping_pow((exponent >> 32) as u32);
    Some(high.wrapping_mul(base.wrapping_pow(exponent as u32)))
}

/// A float quotient is rounded to its dtype before it is rounded to a whole number.
fn rounded_quotient(call: &Call, on_integers: Binary, round: unary::Unary) -> TensorResult<Vec<Tensor>> {
    let (x, y) = (&call.inputs[0], &call.inputs[1]);
    Ok(vec![if x.dtype().is_integer() { on_integers.apply(x, y)? } else { round.apply(&DIV.apply(x, y)?)? }])
}

/// The distance is clamped to the width of the dtype.
fn shift(call: &Call, by: Binary) -> TensorResult<Vec<Tensor>> {
    let dtype = call.inputs[0].dtype();
    let bound = |bits: usize| Tensor::from_i64s(dtype, &[], &[bits as i64]);
    let longest = call.valid(dtype.size())? * 8 - 1;
    let distance = MINIMUM.apply(&MAXIMUM.apply(&call.inputs[1], &bound(0)?)?, &bound(longest)?)?;
    Ok(vec![by.apply(&call.inputs[0], &distance)?])
}

/// The rule of an op whose inputs, at least one, all have the output's shape.
pub(super) fn shared_shape(node: &Inference) -> Option<Sizes> {
    node.inputs.iter().try_fold(Sizes::UNKNOWN, |sizes, input| sizes.merge(&input.sizes()))
}

fn sum_of_all(call: &Call, _: &[usize]) -> TensorResult<Tensor> {
    call.inputs[1..].iter().try_fold(call.inputs[0].clone(), |sum, term| ADD.apply(&sum, term))
}

fn clipped_shape(node: &Inference) -> Option<Sizes> {
    let mut bounds = [node.sizes(1), node.sizes(2)].into_iter().filter(|bound| bound.rank() != Some(0));
    bounds.try_fold(node.sizes(0), |sizes, bound| sizes.merge(&bound))
}
