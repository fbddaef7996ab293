//! Maths and activations on each element of one tensor.

use num_complex::Complex64;

use super::Class::ElementWise;
use super::binary::{maximum, minimum};
use super::broadcast::map;
use super::cast::{cast, flush, flush_as, is_complex, widest};
use super::copy::{broadcast_to, zeros};
use super::declare::same_shape;
use super::{Attr, Call, Semantics};
use crate::tensor::{DType, Tensor, TensorResult};

/// One function, for each kind of number that it is defined on.
#[derive(Clone, Copy)]
pub(super) struct Unary {
    /// A loop of its own over a `float` tensor, for speed. Without one, all floats are computed as doubles.
    float: Option<fn(&Tensor) -> TensorResult<Tensor>>,
    double: Option<fn(f64) -> f64>,
    /// The result wraps to the dtype.
    integer: Option<fn(i128) -> i128>,
    complex: Option<fn(Complex64) -> Complex64>,
}

const UNDEFINED: Unary = Unary { float: None, double: None, integer: None, complex: None };

macro_rules! floats {
    ($apply:expr) => {
        Unary { float: Some(|x| on_floats(x, $apply)), double: Some($apply), ..UNDEFINED }
    };
}

macro_rules! unary {
    ($op:literal, $unary:expr) => {
        single!($op, same_shape, |call, _| $unary.apply(&call.inputs[0])).is(&[ElementWise])
    };
}

pub(super) const FLOOR: Unary = floats!(|x| x.floor());
pub(super) const TRUNCATE: Unary = doubles(f64::trunc);
pub(super) const CONJUGATE: Unary = UNDEFINED.complex(|z| z.conj());
pub(super) const SQRT: Unary = floats!(|x| x.sqrt()).complex(Complex64::sqrt);
const RECIPROCAL: Unary = floats!(|x| 1.0 / x).complex(Complex64::finv);
const ROUND: Unary = floats!(|x| x.round_ties_even());
pub(super) const SELU_SCALE: f64 = 1.050_700_987_355_480_5;
pub(super) const SELU_SCALE_ALPHA: f64 = 1.758_099_340_847_376_8;

pub(super) const OPS: &[Semantics] = &[
    unary!("Abs", floats!(|x| x.abs()).integer(i128::abs)),
    unary!("Neg", floats!(|x| -x).integer(|x| -x).complex(|z| -z)),
    unary!("Sign", doubles(|x| if x == 0.0 { 0.0 } else { x.signum() }).integer(i128::signum).complex(direction)),
    unary!("Square", floats!(|x| x * x).integer(|x| x.wrapping_mul(x)).complex(|z| z * z)),
    unary!("Sqrt", SQRT),
    unary!("Rsqrt", floats!(|x| 1.0 / x.sqrt()).complex(|z| z.sqrt().finv())),
    unary!("Reciprocal", RECIPROCAL),
    unary!("Inv", RECIPROCAL),
    unary!("Conj", CONJUGATE),
    unary!("Invert", UNDEFINED.integer(|x| !x)),
    unary!("Floor", FLOOR),
    unary!("Ceil", doubles(f64::ceil)),
    unary!("Rint", ROUND),
    // On integers TensorFlow's kernel gives zeros, which is not worth making permanent.
    unary!("Round", ROUND),
    unary!("Exp", floats!(|x| x.exp()).complex(Complex64::exp)),
    unary!("Expm1", doubles(f64::exp_m1)),
    unary!("Log", floats!(|x| x.ln()).complex(Complex64::ln)),
    unary!("Log1p", doubles(f64::ln_1p)),
    unary!("Sin", doubles(f64::sin).complex(Complex64::sin)),
    unary!("Cos", doubles(f64::cos).complex(Complex64::cos)),
    unary!("Tan", doubles(f64::tan)),
    unary!("Asin", doubles(f64::asin)),
    unary!("Acos", doubles(f64::acos)),
    unary!("Atan", doubles(f64::atan)),
    unary!("Sinh", doubles(f64::sinh)),
    unary!("Cosh", doubles(f64::cosh)),
    unary!("Tanh", floats!(|x| x.tanh())),
    unary!("Asinh", doubles(libm::asinh)),
    unary!("Acosh", doubles(|x| if x < 1.0 { f64::NAN } else { libm::acosh(x) })),
    unary!("Atanh", doubles(libm::atanh)),
    unary!("Erf", Unary { float: Some(|x| map(x, libm::erff)), ..doubles(libm::erf) }),
    unary!("Erfc", Unary { float: Some(|x| map(x, libm::erfcf)), ..doubles(libm::erfc) }),
    unary!("Lgamma", doubles(libm::lgamma)),
    unary!("Relu", floats!(|x| maximum(x, 0.0)).integer(|x| x.max(0))),
    unary!("Relu6", floats!(|x| minimum(maximum(x, 0.0), 6.0)).integer(|x| x.clamp(0, 6))),
    unary!("Elu", floats!(|x| if x < 0.0 { x.exp_m1() } else { x })),
    unary!("Selu", doubles(|x| if x < 0.0 { SELU_SCALE_ALPHA * x.exp_m1() } else { SELU_SCALE * x })),
    unary!("Sigmoid", floats!(|x| 1.0 / (1.0 + (-x).exp()))),
    unary!("Softplus", floats!(|x| maximum(x, 0.0) + (-x.abs()).exp().ln_1p())),
    unary!("Softsign", floats!(|x| x / (x.abs() + 1.0))),
    single!("LeakyRelu", same_shape, leaky_relu).is(&[ElementWise]),
    single!("ZerosLike", same_shape, |call, dims| zeros(call.inputs[0].dtype(), dims)).is(&[ElementWise]),
    single!("OnesLike", same_shape, |call, dims| {
        broadcast_to(&cast(&Tensor::scalar(true), call.inputs[0].dtype())?, dims)
    })
    .is(&[ElementWise]),
];

const fn doubles(apply: fn(f64) -> f64) -> Unary {
    Unary { double: Some(apply), ..UNDEFINED }
}

impl Unary {
    const fn integer(self, apply: fn(i128) -> i128) -> Self {
        Self { integer: Some(apply), ..self }
    }

    const fn complex(self, apply: fn(Complex64) -> Complex64) -> Self {
        Self { complex: Some(apply), ..self }
    }

    pub fn apply(&self, x: &Tensor) -> TensorResult<Tensor> {
        let dtype = x.dtype();
        let wide = || cast(x, widest(dtype));
        let result = match *self {
            Self { float: Some(apply), .. } if dtype.is_float() && dtype != DType::DOUBLE => {
                apply(&cast(x, DType::FLOAT)?)
            }
            Self { double: Some(apply), .. } if dtype.is_float() => {
                map(&wide()?, |x| flush_as(dtype, apply(flush_as(dtype, x))))
            }
            Self { complex: Some(apply), .. } if is_complex(dtype) => map(&wide()?, apply),
            Self { integer: Some(apply), .. } if dtype == DType::UINT64 => map(x, |x: u64| apply(x.into()) as u64),
            Self { integer: Some(apply), .. } if dtype.is_integer() => map(&wide()?, |x: i64| apply(x.into()) as i64),
            _ => fail!("{dtype} values are not supported here"),
        };
        cast(&result?, dtype)
    }
}

fn on_floats(x: &Tensor, apply: impl Fn(f32) -> f32) -> TensorResult<Tensor> {
    map(x, |x| flush(apply(flush(x))))
}

fn direction(z: Complex64) -> Complex64 {
    if z == Complex64::ZERO { Complex64::ZERO } else { z / z.norm() }
}

fn leaky_relu(call: &Call, _: &[usize]) -> TensorResult<Tensor> {
    let x = &call.inputs[0];
    let alpha = cast(&Tensor::scalar(call.op.required("alpha", Attr::float)?), x.dtype())?;
    let alpha = cast(&alpha, DType::FLOAT)?.item::<f32>()?;
    match x.dtype() {
        DType::DOUBLE => map(x, |x: f64| if x > 0.0 { x } else { x * f64::from(alpha) }),
        dtype => cast(&map(&cast(x, DType::FLOAT)?, |x: f32| if x > 0.0 { x } else { x * alpha })?, dtype),
    }
}
