//! The gradients of convolutions, but for the two that serve as transposed convolutions.

use crate::ops::declare::{index_tensor, same_shape};
use crate::ops::nn::flops;
use crate::ops::nn::wide::Wide;
use crate::ops::nn::window::Window;
use crate::ops::{Call, Fact, Inference, Operation, Semantics};
use crate::tensor::{DType, Tensor, TensorResult};

pub(in crate::ops) const OPS: &[Semantics] = &[
    single!("Conv3DBackpropInput", same_shape, for_volume).costs(flops::transposed),
    single!("DepthwiseConv2dNativeBackpropInput", |node| node.spelt_sizes(0), for_image).steps(image_steps),
    single!("DepthwiseConv2dNativeBackpropFilter", |node| node.spelt_sizes(1), for_filter).steps(filter_steps),
    single!("Conv2DBackpropFilter", |node| node.spelt_sizes(1), for_filter).steps(filter_steps),
    single!("Conv3DBackpropFilterV2", |node| node.spelt_sizes(1), for_filter).steps(filter_steps),
];

fn is_depthwise(op: &Operation) -> bool {
    op.name().starts_with("Depthwise")
}

/// Each slope meets each weight of the patch that its result was made with.
fn steps(node: &Inference, filter: &Fact) -> Option<Vec<usize>> {
    let filter = filter.shape.sizes()?;
    let patch = filter.get(..filter.len().checked_sub(if is_depthwise(node.op) { 2 } else { 1 })?)?;
    Some([patch, &[node.shape(2).element_count()?]].concat())
}

fn image_steps(node: &Inference, _: &[Fact]) -> Option<Vec<usize>> {
    steps(node, &node.inputs[1])
}

fn filter_steps(node: &Inference, outputs: &[Fact]) -> Option<Vec<usize>> {
    steps(node, outputs.first()?)
}

/// This version takes the input itself, for its shape.
fn for_volume(call: &Call, dims: &[usize]) -> TensorResult<Tensor> {
    let inputs = [&[index_tensor(DType::INT32, &[dims.len()], dims)?], &call.inputs[1..]].concat();
    Ok(Operation::with_attrs("Conv3DBackpropInputV2", call.op.attrs().clone()).evaluate(&inputs)?.remove(0))
}

/// Calls `visit(position in the image, position in the filter, slope)` for each product of the forward convolution.
/// The image's channels count as last.
fn for_each_product(
    call: &Call,
    window: &Window,
    [image, filter]: [&[usize]; 2],
    mut visit: impl FnMut(usize, usize, f64),
) -> TensorResult<()> {
    let slope = &call.inputs[2];
    ensure!(filter.len() == window.rank() && !filter.contains(&0), "{filter:?} is not a filter's shape");
    let (taps, inputs, outputs) = (&filter[..filter.len() - 2], filter[filter.len() - 2], filter[filter.len() - 1]);
    let sweep = window.sweep(image, taps)?;
    // In a depthwise convolution each input channel has results of its own.
    let (results, first_result_step) = if is_depthwise(call.op) { (inputs * outputs, outputs) } else { (outputs, 0) };
    let fits = image[window.channel_axis()] == inputs && window.output_dims(&sweep, image[0], results) == slope.dims();
    ensure!(fits, "convolving {image:?} with {filter:?} does not give {:?}", slope.dims());
    for (pixel, slopes) in window.read::<f64>(slope)?.chunks(results).enumerate() {
        sweep.for_each_tap(pixel, |tap, source| {
            for input in 0..inputs {
                for (output, &slope) in slopes[input * first_result_step..][..outputs].iter().enumerate() {
                    visit(source * inputs + input, (tap * inputs + input) * outputs + output, slope);
                }
            }
        });
    }
    Ok(())
}

fn for_image(call: &Call, dims: &[usize]) -> TensorResult<Tensor> {
    let (window, filter) = (Window::of(call.op)?, &call.inputs[1]);
    let (weights, mut sums) = (f64::read(filter)?, f64::zeros(dims)?);
    for_each_product(call, &window, [dims, filter.dims()], |value, weight, slope| {
        sums[value] += slope * weights[weight]
    })?;
    window.write(filter.dtype(), dims, sums)
}

fn for_filter(call: &Call, dims: &[usize]) -> TensorResult<Tensor> {
    let (window, image) = (Window::of(call.op)?, &call.inputs[0]);
    ensure!(image.rank() == window.rank(), "expected an image of rank {}, found {:?}", window.rank(), image.dims());
    let (values, mut sums) = (window.read::<f64>(image)?, f64::zeros(dims)?);
    for_each_product(call, &window, [image.dims(), dims], |value, weight, slope| {
        sums[weight] += slope * values[value]
    })?;
    f64::write(image.dtype(), dims, sums)
}
