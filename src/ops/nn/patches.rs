//! The patches under a sliding window, and grey-scale dilation.

use num_traits::AsPrimitive;

use super::wide::Wide;
use super::window::{Padding, Window};
use crate::ops::copy::{Run, along, assemble, zeros};
use crate::ops::{Attr, Call, Fact, Inference, Operation, Semantics, Size, Sizes};
use crate::tensor::{Tensor, TensorResult};

pub(in crate::ops) const OPS: &[Semantics] = &[
    single!("ExtractImagePatches", patches_shape, patches),
    single!("ExtractVolumePatches", patches_shape, patches),
    single!("Dilation2D", dilated_shape, dilate).steps(dilation_steps),
];

/// The window of the convolution that slides as this op does.
fn window(op: &Operation) -> TensorResult<Window> {
    let convolution = match op.attr("rates") {
        Some(rates) => Operation::new("Conv2D").with("dilations", rates.clone()),
        None => Operation::new("Conv3D"),
    };
    let convolution = convolution.with("padding", op.required("padding", Attr::string)?);
    Window::with_strides(&convolution, &op.required("strides", Attr::ints)?)
}

fn patch_window(op: &Operation) -> TensorResult<(Window, Vec<usize>)> {
    let window = window(op)?;
    let taps = window.spatial("ksizes", &op.required("ksizes", Attr::ints)?)?;
    Ok((window, taps))
}

fn patches_shape(node: &Inference) -> Option<Sizes> {
    let (window, taps) = patch_window(node.op).ok()?;
    let tap_count = taps.iter().try_fold(1_i64, |count, &size| count.checked_mul(size as i64))?;
    let channels = &node.sizes(0).size(window.channel_axis()) * &Size::of(tap_count);
    window.output_shape(&node.sizes(0), |axis| Some(taps[axis]), channels)
}

fn patches(call: &Call, dims: &[usize]) -> TensorResult<Tensor> {
    let (mut image, (window, taps)) = (call.inputs[0].clone(), patch_window(call.op)?);
    // In a volume, `SAME` centres windows that leave pixels over.
    for (axis, slide) in
        window.slides.iter().enumerate().filter(|(_, slide)| taps.len() == 3 && slide.padding == Padding::Same)
    {
        let size = image.dims()[axis + 1];
        let covered = dims[axis + 1].saturating_sub(1).saturating_mul(slide.stride).saturating_add(taps[axis]);
        let skipped = size.saturating_sub(covered) / 2;
        image = along(&image, axis + 1, skipped, size - skipped, 1)?;
    }
    let (sweep, channels) = (window.sweep(image.dims(), &taps)?, image.dims()[window.channel_axis()]);
    let (pixels, patch_len) = (dims[..dims.len() - 1].iter().product(), dims[dims.len() - 1]);
    let padding = |count| Run { source: 1, start: 0, count, step: 0 };
    assemble(&[&image, &zeros(image.dtype(), &[])?], dims, &|emit| {
        for pixel in 0..pixels {
            let mut filled = 0;
            sweep.for_each_tap(pixel, |tap, source| {
                emit(padding(tap * channels - filled));
                emit(Run::contiguous(0, source * channels, channels));
                filled = (tap + 1) * channels;
            });
            emit(padding(patch_len - filled));
        }
    })
}

fn dilated_shape(node: &Inference) -> Option<Sizes> {
    let [_, _, channels] = node.ranked(1)?;
    let channels = node.sizes(0).size(3).merge(&channels)?;
    window(node.op).ok()?.output_shape(&node.sizes(0), |axis| node.shape(1).dim(axis), channels)
}

fn dilation_steps(node: &Inference, outputs: &[Fact]) -> Option<Vec<usize>> {
    Some(vec![outputs.first()?.shape.element_count()?, node.shape(1).dim(0)?, node.shape(1).dim(1)?])
}

/// The largest sum of a pixel and the filter's value over it. A window that holds no pixel gives the least number.
fn dilate(call: &Call, dims: &[usize]) -> TensorResult<Tensor> {
    let (image, filter, channels) = (&call.inputs[0], &call.inputs[1], dims[3]);
    let sweep = window(call.op)?.sweep(image.dims(), &filter.dims()[..2])?;
    let least: TensorResult<f64> = dispatch!(image.dtype(), T in real => Ok(T::MIN.as_()));
    let (values, heights, mut result) = (f64::read(image)?, f64::read(filter)?, f64::zeros(dims)?);
    result.fill(least?);
    for (pixel, largest) in result.chunks_mut(channels.max(1)).enumerate() {
        sweep.for_each_tap(pixel, |tap, source| {
            for (channel, largest) in largest.iter_mut().enumerate() {
                *largest = largest.max(values[source * channels + channel] + heights[tap * channels + channel]);
            }
        });
    }
    let exact = (1_u64 << f64::MANTISSA_DIGITS) as f64;
    let is_exact = image.dtype().is_float() || result.iter().all(|value| value.abs() < exact);
    ensure!(is_exact, "the integers are too large");
    f64::write(image.dtype(), dims, result)
}
