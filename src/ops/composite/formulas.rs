//! Element-wise ops that many consumers lack.

use super::draft::{Draft, Operand, Part};
use crate::tensor::TensorResult;

const SELU_SCALE: f64 = 1.050_700_987_355_480_5;
const SELU_ALPHA: f64 = 1.673_263_242_354_377_3;

pub(super) fn unary<'d>(node: &'d Draft<'d>, formula: fn(Part<'d>) -> Part<'d>) -> TensorResult<Vec<Part<'d>>> {
    let [x] = node.inputs()?;
    x.expect_floats()?;
    Ok(vec![formula(x)])
}

/// `formula` gives an operand and a result. Where that operand is zero, so is the op, whatever the result.
pub(super) fn guarded<'d>(
    node: &'d Draft<'d>,
    formula: fn(Part<'d>, Part<'d>) -> (Part<'d>, Part<'d>),
) -> TensorResult<Vec<Part<'d>>> {
    let [a, b] = node.inputs()?;
    a.expect_floats()?;
    b.expect_floats()?;
    let (guard, result) = formula(a, b);
    Ok(vec![guard.with("Equal", 0.0).select(0.0, result)])
}

pub(super) fn erfc(x: Part) -> Part {
    1.0.beside(x) - x.map("Erf")
}

/// Unlike `exp(x) - 1`, this keeps the digits of a small `x`.
pub(super) fn expm1(x: Part) -> Part {
    (x * 0.5).map("Tanh") * (x.map("Exp") + 1.0)
}

/// The quotient makes up for the rounding of `1 + x`.
pub(super) fn log1p(x: Part) -> Part {
    let sum = x + 1.0;
    let logarithm = sum.map("Log");
    sum.with("Equal", 1.0).select(x, sum.with("Equal", x).select(logarithm, logarithm * (x / (sum - 1.0))))
}

pub(super) fn selu(x: Part) -> Part {
    x.with("Less", 0.0).select(expm1(x) * SELU_ALPHA, x) * SELU_SCALE
}

pub(super) fn softsign(x: Part) -> Part {
    x / (x.map("Abs") + 1.0)
}
