//! Conversions between dtypes, and between complex numbers and their parts.

use half::{bf16, f16};
use num_complex::{Complex32, Complex64};
use num_traits::{AsPrimitive, Float};

use super::Class::{ElementWise, MayAlias};
use super::broadcast::{broadcast_shape, map, zip};
use super::declare::{joined, merge_dims, same_shape};
use super::{Attr, Call, Inference, Semantics};
use crate::tensor::{DType, Shape, Tensor, TensorResult, checked_len};

pub(super) const OPS: &[Semantics] = &[
    single!("Cast", same_shape, cast_as_asked, carries 0..1).is(&[ElementWise]),
    single!("Bitcast", bitcast_shape, |call, dims| {
        let dtype = call.op.required("type", Attr::dtype)?;
        ensure!(dtype != DType::BOOL, "not every byte is a bool");
        Tensor::from_bytes(dtype, dims, call.inputs[0].as_bytes()?)
    })
    .is(&[MayAlias]),
    single!("Complex", broadcast_shape, |call, _| {
        let [real, imaginary] = [0, 1].map(|index| cast(&call.inputs[index], DType::DOUBLE));
        cast(&zip(&real?, &imaginary?, Complex64::new)?, call.op.required("Tout", Attr::dtype)?)
    })
    .is(&[ElementWise]),
    single!("Real", same_shape, |call, _| part(call, |z| z.re)).is(&[ElementWise]),
    single!("Imag", same_shape, |call, _| part(call, |z| z.im)).is(&[ElementWise]),
    single!("Angle", same_shape, |call, _| part(call, Complex64::arg)).is(&[ElementWise]),
    single!("ComplexAbs", same_shape, |call, _| part(call, Complex64::norm)).is(&[ElementWise]),
];

pub(super) fn is_complex(dtype: DType) -> bool {
    matches!(dtype, DType::COMPLEX64 | DType::COMPLEX128)
}

/// The widest dtype of the same kind, in which narrower ones are computed.
pub(super) fn widest(dtype: DType) -> DType {
    match dtype {
        _ if dtype.is_float() => DType::DOUBLE,
        _ if is_complex(dtype) => DType::COMPLEX128,
        DType::UINT64 => dtype,
        _ => DType::INT64,
    }
}

/// TensorFlow runs its kernels with subnormal floats read and written as zeros.
#[inline]
pub(super) fn flush<T: Float>(value: T) -> T {
    if value.abs() < T::min_positive_value() { T::zero().copysign(value) } else { value }
}

/// [`flush`] for a double that stands for a value of `dtype`.
pub(super) fn flush_as(dtype: DType, value: f64) -> f64 {
    if dtype != DType::DOUBLE && value.abs() < f32::MIN_POSITIVE.into() {
        0.0_f64.copysign(value)
    } else {
        flush(value)
    }
}

/// Converts as TensorFlow's `Cast` does. It costs nothing if the dtype is already right.
pub(crate) fn cast(input: &Tensor, to: DType) -> TensorResult<Tensor> {
    let from = input.dtype();
    if from.storage() == to.storage() {
        return input.clone().with_dtype(to);
    }
    match (from, to) {
        (DType::BOOL, _) => cast(&map::<bool, _>(input, u8::from)?, to),
        (DType::COMPLEX64, _) => cast(&map(input, |z: Complex32| Complex64::new(z.re.into(), z.im.into()))?, to),
        (DType::COMPLEX128, DType::COMPLEX64) => map(input, |z: Complex64| Complex32::new(z.re as f32, z.im as f32)),
        (DType::COMPLEX128, _) => cast(&map(input, |z: Complex64| z.re)?, to),
        (DType::DOUBLE, DType::FLOAT) => map(input, |value: f64| flush(value as f32)),
        (_, DType::FLOAT) => dispatch!(from, T in real => map::<T, f32>(input, T::as_)),
        (_, DType::DOUBLE) => dispatch!(from, T in real => map::<T, f64>(input, T::as_)),
        // TensorFlow too rounds twice on the way to a 16-bit float.
        (_, DType::HALF) => map(&cast(input, DType::FLOAT)?, f16::from_f32),
        (_, DType::BFLOAT16) => map(&cast(input, DType::FLOAT)?, bf16::from_f32),
        (_, DType::COMPLEX64) => map::<f32, _>(&cast(input, DType::FLOAT)?, Complex32::from),
        (_, DType::COMPLEX128) => map::<f64, _>(&cast(input, DType::DOUBLE)?, Complex64::from),
        (_, DType::BOOL) => map(&cast(input, DType::DOUBLE)?, |value| flush_as(from, value) != 0.0),
        _ if from.is_float() => to_integers(input, to),
        _ => {
            checked_len(DType::INT64, input.dims())?;
            Tensor::from_i64s(to.storage(), input.dims(), &input.to_i64s()?)?.with_dtype(to)
        }
    }
}

/// Drops the fractions. What TensorFlow makes of a float that the integer type cannot hold depends on the processor.
fn to_integers(input: &Tensor, to: DType) -> TensorResult<Tensor> {
    let floats = cast(input, DType::DOUBLE)?;
    let floats = floats.values::<f64>()?;
    let (least, most) = integer_range(to)?;
    let fits = |value: f64| !value.is_nan() && (least..=most).contains(&(value as i128));
    if let Some(value) = floats.iter().find(|&&value| !fits(value)) {
        fail!("{value} is outside the range of {to}, where the result depends on the processor");
    }
    Tensor::from_f64s(to, input.dims(), floats)
}

/// The least and the greatest value of an integer dtype.
pub(super) fn integer_range(dtype: DType) -> TensorResult<(i128, i128)> {
    dispatch!(dtype, T in integer => Ok((T::MIN.into(), T::MAX.into())))
}

fn cast_as_asked(call: &Call, _: &[usize]) -> TensorResult<Tensor> {
    let (input, to) = (&call.inputs[0], call.op.required("DstT", Attr::dtype)?);
    let digits = |dtype| match dtype {
        DType::DOUBLE | DType::COMPLEX128 => Some(f64::MANTISSA_DIGITS),
        DType::FLOAT | DType::COMPLEX64 => Some(f32::MANTISSA_DIGITS),
        DType::HALF => Some(f16::MANTISSA_DIGITS),
        DType::BFLOAT16 => Some(bf16::MANTISSA_DIGITS),
        _ => None,
    };
    match (digits(input.dtype()), digits(to)) {
        // TensorFlow ignores `Truncate` for this pair.
        _ if (input.dtype(), to) == (DType::DOUBLE, DType::BFLOAT16) => cast(input, to),
        (Some(had), Some(kept)) if kept < had && call.op.required("Truncate", Attr::bool)? => {
            ensure!(input.dtype().is_float() && had > f16::MANTISSA_DIGITS, "cannot truncate {}", input.dtype());
            let mask = u64::MAX << (f64::MANTISSA_DIGITS - kept);
            let truncate = |value: f64| if value.is_nan() { value } else { f64::from_bits(value.to_bits() & mask) };
            cast(&map(&cast(input, DType::DOUBLE)?, truncate)?, to)
        }
        _ if (input.dtype(), to) == (DType::FLOAT, DType::DOUBLE) => map(input, |value: f32| f64::from(flush(value))),
        _ => cast(input, to),
    }
}

fn bitcast_shape(node: &Inference) -> Option<Shape> {
    let size = |name| node.op.attr(name)?.dtype()?.size();
    let (from, to, dims) = (size("T")?, size("type")?, node.input_dims(0)?);
    if from < to {
        let (&last, rest) = dims.split_last()?;
        return merge_dims(last, Some(to / from)).map(|_| joined(&[rest]));
    }
    Some(Shape::new(dims.iter().copied().chain((from > to).then_some(Some(from / to)))))
}

fn part(call: &Call, of: fn(Complex64) -> f64) -> TensorResult<Tensor> {
    cast(&map(&cast(&call.inputs[0], DType::COMPLEX128)?, of)?, call.op.required("Tout", Attr::dtype)?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_float_that_the_integer_type_cannot_hold_is_refused() {
        let to_byte = |value: f32| cast(&Tensor::scalar(value), DType::UINT8);
        assert_eq!((to_byte(-0.9), to_byte(255.9)), (Ok(Tensor::scalar(0_u8)), Ok(Tensor::scalar(255_u8))));
        assert!([-1.0, 256.0, f32::NAN, f32::INFINITY].into_iter().all(|value| to_byte(value).is_err()));
    }
}
