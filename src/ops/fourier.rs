//! Fourier transforms over the last one, two or three axes, all computed in double precision.

use num_complex::Complex64;
use rustfft::{FftDirection, FftPlanner};

use super::copy::{along, around, zeros};
use super::declare::{require, to_size};
use super::nn::wide::Wide;
use super::{Call, Fact, Inference, Operation, Semantics, Size, Sizes};
use crate::tensor::{DType, Tensor, TensorResult, checked_len};

pub(super) const OPS: &[Semantics] = &[
    single!("FFT", complex_shape, complex).steps(steps),
    single!("FFT2D", complex_shape, complex).steps(steps),
    single!("FFT3D", complex_shape, complex).steps(steps),
    single!("IFFT", complex_shape, complex).steps(steps),
    single!("IFFT2D", complex_shape, complex).steps(steps),
    single!("IFFT3D", complex_shape, complex).steps(steps),
    single!("RFFT", real_shape, from_reals).steps(steps),
    single!("RFFT2D", real_shape, from_reals).steps(steps),
    single!("RFFT3D", real_shape, from_reals).steps(steps),
    single!("IRFFT", real_shape, to_reals).steps(steps),
    single!("IRFFT2D", real_shape, to_reals).steps(steps),
    single!("IRFFT3D", real_shape, to_reals).steps(steps),
];

/// About how many steps a transform takes for each number that it gives.
pub(super) const STEPS_PER_BIN: usize = 32;

fn steps(node: &Inference, outputs: &[Fact]) -> Option<Vec<usize>> {
    Some(vec![outputs.first()?.shape.element_count()?, axis_count(node.op), STEPS_PER_BIN])
}

fn axis_count(op: &Operation) -> usize {
    match op.name() {
        name if name.ends_with("3D") => 3,
        name if name.ends_with("2D") => 2,
        _ => 1,
    }
}

fn direction(op: &Operation) -> FftDirection {
    if op.name().starts_with('I') { FftDirection::Inverse } else { FftDirection::Forward }
}

/// Transforms each line along an axis of a tensor that is not empty. An inverse transform divides by the length.
pub(super) fn transform(values: &mut [Complex64], dims: &[usize], axis: usize, direction: FftDirection) {
    let (_, size, inner) = around(dims, axis);
    let plan = FftPlanner::<f64>::new().plan_fft(size, direction);
    let divisor = if direction == FftDirection::Inverse { size as f64 } else { 1.0 };
    let (mut line, mut scratch) = (Vec::new(), vec![Complex64::ZERO; plan.get_inplace_scratch_len()]);
    for block in values.chunks_mut(size * inner) {
        for first in 0..inner {
            line.clear();
            line.extend(block[first..].iter().step_by(inner));
            plan.process_with_scratch(&mut line, &mut scratch);
            block[first..].iter_mut().step_by(inner).zip(&line).for_each(|(value, bin)| *value = bin / divisor);
        }
    }
}

fn complex_shape(node: &Inference) -> Option<Sizes> {
    require(node.shape(0).rank().is_none_or(|rank| rank >= axis_count(node.op)))?;
    Some(node.sizes(0))
}

fn complex(call: &Call, dims: &[usize]) -> TensorResult<Tensor> {
    let input = &call.inputs[0];
    let mut values = Complex64::read(input)?.into_owned();
    if !values.is_empty() {
        for axis in dims.len() - axis_count(call.op)..dims.len() {
            transform(&mut values, dims, axis, direction(call.op));
        }
    }
    Complex64::write(input.dtype(), dims, values)
}

/// How many bins describe a real signal of this length. The others mirror them.
fn bins(length: &Size) -> Size {
    length.known().map(|length| if length == 0 { 0 } else { length / 2 + 1 }).into()
}

fn real_shape(node: &Inference) -> Option<Sizes> {
    let (axes, count) = (node.axes(0)?, axis_count(node.op));
    let mut lengths: Vec<_> = node.vector_of(1, count)?.into_iter().map(to_size).collect::<Option<_>>()?;
    if direction(node.op) == FftDirection::Forward {
        lengths[count - 1] = bins(&lengths[count - 1]);
    }
    Some(Sizes::joined(&[&axes[..axes.len().checked_sub(count)?], &lengths]))
}

/// The part of a tensor that lies within these sizes. It is never padded.
fn cropped(input: &Tensor, dims: &[usize]) -> TensorResult<Vec<Complex64>> {
    let fits = input.dims().iter().zip(dims).all(|(size, needed)| size >= needed);
    ensure!(fits, "the transform needs the sizes {dims:?}, but the input has {:?}", input.dims());
    checked_len(DType::COMPLEX128, dims)?;
    let mut part = input.clone();
    for (axis, &size) in dims.iter().enumerate().filter(|&(axis, &size)| size < input.dims()[axis]) {
        part = along(&part, axis, 0, size, 1)?;
    }
    Ok(Complex64::read(&part)?.into_owned())
}

fn with_last(dims: &[usize], size: usize) -> Vec<usize> {
    [&dims[..dims.len() - 1], &[size]].concat()
}

fn result_dtype(call: &Call) -> TensorResult<DType> {
    let dtype = call.valid(call.op.plain_output_dtype(0))?;
    match (call.inputs[0].dtype(), dtype) {
        (DType::FLOAT, DType::COMPLEX64) | (DType::DOUBLE, DType::COMPLEX128) => Ok(dtype),
        (DType::COMPLEX64, DType::FLOAT) | (DType::COMPLEX128, DType::DOUBLE) => Ok(dtype),
        (given, _) => fail!("{given} values cannot give {dtype} values"),
    }
}

fn from_reals(call: &Call, dims: &[usize]) -> TensorResult<Tensor> {
    let (dtype, count, last) = (result_dtype(call)?, axis_count(call.op), dims.len() - 1);
    if dims.contains(&0) {
        return zeros(dtype, dims);
    }
    let signal_dims = with_last(dims, call.inputs[1].to_i64s()?[count - 1] as usize);
    let mut signal = cropped(&call.inputs[0], &signal_dims)?;
    transform(&mut signal, &signal_dims, last, FftDirection::Forward);
    let mut spectrum: Vec<_> = signal.chunks(signal_dims[last]).flat_map(|line| &line[..dims[last]]).copied().collect();
    for axis in dims.len() - count..last {
        transform(&mut spectrum, dims, axis, FftDirection::Forward);
    }
    Complex64::write(dtype, dims, spectrum)
}

fn to_reals(call: &Call, dims: &[usize]) -> TensorResult<Tensor> {
    let (dtype, last) = (result_dtype(call)?, dims.len() - 1);
    if dims.contains(&0) {
        return zeros(dtype, dims);
    }
    let (length, bins) = (dims[last], dims[last] / 2 + 1);
    let spectrum_dims = with_last(dims, bins);
    let mut spectrum = cropped(&call.inputs[0], &spectrum_dims)?;
    for axis in dims.len() - axis_count(call.op)..last {
        transform(&mut spectrum, &spectrum_dims, axis, FftDirection::Inverse);
    }
    let mut signal = Vec::with_capacity(checked_len(DType::COMPLEX128, dims)?);
    for line in spectrum.chunks(bins) {
        signal.extend((0..length).map(|bin| if bin < bins { line[bin] } else { line[length - bin].conj() }));
    }
    transform(&mut signal, dims, last, FftDirection::Inverse);
    Complex64::write(dtype, dims, signal)
}
