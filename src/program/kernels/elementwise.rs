//! The element-wise primitives.

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_PI};

use super::call;
use crate::ops::Operation;
use crate::program::{Binary, Unary};
use crate::tensor::{Tensor, TensorResult};

pub(super) fn unary(kind: Unary, x: &Tensor) -> TensorResult<Tensor> {
    let mapped = |map: &dyn Fn(f64) -> f64| {
        Tensor::from_f64s(x.dtype(), x.dims(), &x.to_f64s()?.into_iter().map(map).collect::<Vec<_>>())
    };
    let op = match kind {
        Unary::Not => "LogicalNot".to_owned(),
        Unary::LeakyRelu(alpha) => return call(Operation::new("LeakyRelu").with("alpha", alpha), &[x]),
        Unary::Clip { low, high } => {
            let bound = |bound| Tensor::from_f64s(x.dtype(), &[], &[bound]);
            return binary(Binary::Min, &binary(Binary::Max, x, &bound(low)?)?, &bound(high)?);
        }
        Unary::HardSigmoid { slope, offset } => {
            return mapped(&|x| (f64::from(slope) * x + f64::from(offset)).clamp(0.0, 1.0));
        }
        Unary::HardSwish => return mapped(&|x| x * (x / 6.0 + 0.5).clamp(0.0, 1.0)),
        Unary::Gelu { by_tanh: false } => return mapped(&|x| 0.5 * x * libm::erfc(-x * FRAC_1_SQRT_2)),
        Unary::Gelu { by_tanh: true } => {
            return mapped(&|x| 0.5 * x * (1.0 + libm::tanh(FRAC_2_PI.sqrt() * (x + 0.044715 * x.powi(3)))));
        }
        // The others have TensorFlow's names.
        _ => format!("{kind:?}"),
    };
    call(op.as_str(), &[x])
}

pub(super) fn binary(kind: Binary, a: &Tensor, b: &Tensor) -> TensorResult<Tensor> {
    let op = match kind {
        Binary::Add => "AddV2",
        Binary::Sub => "Sub",
        Binary::Mul => "Mul",
        Binary::Div => "Div",
        Binary::Rem => "TruncateMod",
        Binary::FloorMod => "FloorMod",
        Binary::Pow => "Pow",
        Binary::Max => "Maximum",
        Binary::Min => "Minimum",
        Binary::PRelu => {
            let is_negative = binary(Binary::Less, a, &Tensor::from_f64s(a.dtype(), &[], &[0.0])?)?;
            return call("SelectV2", &[&is_negative, &binary(Binary::Mul, a, b)?, a]);
        }
        Binary::Equal => "Equal",
        Binary::Less => "Less",
        Binary::LessEqual => "LessEqual",
        Binary::Greater => "Greater",
        Binary::GreaterEqual => "GreaterEqual",
        Binary::And => "LogicalAnd",
        Binary::Or => "LogicalOr",
        Binary::BitAnd => "BitwiseAnd",
        Binary::BitOr => "BitwiseOr",
        Binary::BitXor => "BitwiseXor",
        Binary::ShiftLeft => "LeftShift",
        Binary::ShiftRight => "RightShift",
    };
    call(op, &[a, b])
}
