//! Convolutions: plain, grouped, depthwise and transposed, in two and three dimensions.

use super::einsum::rearrange;
use super::flops;
use super::wide::{ROWS_PER_TASK, Wide, fill_blocks, multiply};
use super::window::{Sweep, Window};
use crate::ops::Class::{Convolution, TransposedConvolution};
use crate::ops::cast::cast;
use crate::ops::declare::require;
use crate::ops::{Attr, Call, Fact, Inference, Operation, Semantics, Size, Sizes};
use crate::tensor::{Dim, Shape, Tensor, TensorResult};

pub(in crate::ops) const OPS: &[Semantics] = &[
    Semantics::new("Conv2D", convolution_shape, convolution).is(&[Convolution]).costs(flops::convolution),
    Semantics::new("Conv3D", convolution_shape, convolution).is(&[Convolution]).costs(flops::convolution),
    Semantics::new("DepthwiseConv2dNative", convolution_shape, convolution).is(&[Convolution]).costs(flops::depthwise),
    Semantics::new("Conv2DBackpropInput", transposed_shape, transposed)
        .is(&[TransposedConvolution])
        .costs(flops::transposed),
    Semantics::new("Conv3DBackpropInputV2", transposed_shape, transposed)
        .is(&[TransposedConvolution])
        .costs(flops::transposed),
    single!("Conv", general_shape, general).costs(flops::convolution),
    Semantics::new("FusedPadConv2D", fused_shape, fused).costs(flops::convolution),
    Semantics::new("FusedResizeAndPadConv2D", fused_shape, fused).costs(flops::convolution),
];

fn is_depthwise(op: &Operation) -> bool {
    op.name() == "DepthwiseConv2dNative"
}

fn output_shape(op: &Operation, image: &Sizes, filter: &Shape) -> Option<Vec<Fact>> {
    let window = Window::of(op).ok()?;
    if let (Some(given), Some(read)) = (image.size(window.channel_axis()).known(), filter.dim(window.rank() - 2)) {
        // A multiple makes groups.
        require(given == read || (!is_depthwise(op) && given.is_multiple_of(read)))?;
    }
    let mut channels = filter.dim(window.rank() - 1);
    if is_depthwise(op) {
        let inputs = filter.dim(2).or(image.size(window.channel_axis()).known());
        channels = channels.zip(inputs).and_then(|(multiplier, inputs)| multiplier.checked_mul(inputs));
    }
    Some(vec![Fact::sized(window.output_shape(image, |axis| filter.dim(axis), channels.into())?)])
}

fn convolution_shape(node: &Inference) -> Option<Vec<Fact>> {
    output_shape(node.op, &node.sizes(0), node.shape(1))
}

/// A filter's spatial sizes, and its last two.
fn filter_sizes<'a>(window: &Window, filter: &'a Tensor) -> TensorResult<(&'a [usize], usize, usize)> {
    match filter.dims() {
        [taps @ .., inputs, outputs] if taps.len() == window.slides.len() && !filter.is_empty() => {
            Ok((taps, *inputs, *outputs))
        }
        dims => fail!("expected a filter of rank {} that is not empty, found {dims:?}", window.rank()),
    }
}

/// Pixels whose patches one task lays out as the rows of a matrix.
fn pixels_per_task(patch_len: usize) -> usize {
    const MOST_VALUES: usize = 1 << 21;
    (MOST_VALUES / patch_len).clamp(1, ROWS_PER_TASK)
}

fn convolution(call: &Call) -> TensorResult<Vec<Tensor>> {
    convolve(call.op, &call.inputs[0], &call.inputs[1])
}

fn convolve(op: &Operation, image: &Tensor, filter: &Tensor) -> TensorResult<Vec<Tensor>> {
    let window = Window::of(op)?;
    let (taps, inputs, mut outputs) = filter_sizes(&window, filter)?;
    let sweep = window.sweep(image.dims(), taps)?;
    let channels = image.dims()[window.channel_axis()];
    let groups = channels / inputs;
    if is_depthwise(op) {
        ensure!(channels == inputs, "a filter for {inputs} channels does not fit {channels}");
        ensure!(window.slides[0].stride == window.slides[1].stride, "the strides of rows and columns must be equal");
        outputs *= inputs;
    } else {
        let fits = groups > 0 && channels.is_multiple_of(inputs) && outputs.is_multiple_of(groups);
        ensure!(fits, "a filter from {inputs} to {outputs} channels does not fit {channels}");
    }
    let dims = window.output_dims(&sweep, image.dims()[0], outputs);
    let result = widened!(image.dtype(), T in real => {
        let mut result = T::zeros(&dims)?;
        let layer = Layer { sweep, filter: &T::read(filter)?, channels, outputs };
        if is_depthwise(op) {
            layer.depthwise(&window.read(image)?, &mut result);
        } else {
            layer.grouped(groups, &window.read(image)?, &mut result);
        }
        window.write(image.dtype(), &dims, result)
    });
    Ok(vec![result?])
}

/// A filter that takes pixels of `channels` values to pixels of `outputs` values. Images have their channels last.
struct Layer<'a, T> {
    sweep: Sweep,
    filter: &'a [T],
    channels: usize,
    outputs: usize,
}

impl<T: Wide> Layer<'_, T> {
    fn grouped(&self, groups: usize, image: &[T], result: &mut [T]) {
        let (patch_len, inputs, outputs) =
            (self.filter.len() / self.outputs, self.channels / groups, self.outputs / groups);
        let filters = rearrange(self.filter.into(), &[0, 1, 2], &[1, 0, 2], &[patch_len, groups, outputs]);
        let block_pixels = pixels_per_task(patch_len);
        fill_blocks(result, block_pixels * self.outputs, patch_len, &|block, result| {
            let (first, pixels) = (block * block_pixels, result.len() / self.outputs);
            if groups == 1 && self.sweep.is_pointwise() {
                return multiply(&image[first * inputs..][..pixels * inputs], &filters, outputs, result);
            }
            let mut patches = vec![T::zero(); pixels * patch_len];
            for (group, product) in result.chunks_mut(pixels * outputs).enumerate() {
                for (pixel, patch) in patches.chunks_mut(patch_len).enumerate() {
                    self.sweep.for_each_tap(first + pixel, |tap, source| {
                        let values = &image[source * self.channels + group * inputs..][..inputs];
                        patch[tap * inputs..][..inputs].copy_from_slice(values);
                    });
                }
                multiply(&patches, &filters[group * patch_len * outputs..][..patch_len * outputs], outputs, product);
            }
            if groups > 1 {
                let by_pixel = rearrange(result.to_vec().into(), &[0, 1, 2], &[1, 0, 2], &[groups, pixels, outputs]);
                result.copy_from_slice(&by_pixel);
            }
        });
    }

    fn depthwise(&self, image: &[T], result: &mut [T]) {
        let multiplier = self.outputs / self.channels;
        fill_blocks(result, self.outputs, self.filter.len() / self.outputs, &|pixel, sums| {
            self.sweep.for_each_tap(pixel, |tap, source| {
                let values = &image[source * self.channels..][..self.channels];
                let terms = sums.iter_mut().zip(&self.filter[tap * self.outputs..]);
                if multiplier == 1 {
                    terms.zip(values).for_each(|((sum, &weight), &value)| *sum = *sum + weight * value);
                } else {
                    terms.enumerate().for_each(|(at, (sum, &weight))| *sum = *sum + weight * values[at / multiplier]);
                }
            });
        });
    }

    /// Spreads each pixel of `source` over the pixels of `image` that the convolution would have made it from.
    fn transposed(&self, batch: usize, source: &[T], image: &mut [T]) {
        let patch_len = self.filter.len() / self.outputs;
        let filter = rearrange(self.filter.into(), &[0, 1], &[1, 0], &[patch_len, self.outputs]);
        let (source_len, block_pixels) = (source.len() / batch, pixels_per_task(patch_len));
        fill_blocks(image, image.len() / batch, self.filter.len() / self.channels, &|example, image| {
            let blocks = source[example * source_len..][..source_len].chunks(block_pixels * self.outputs);
            for (block, source) in blocks.enumerate() {
                let mut patches = vec![T::zero(); source.len() / self.outputs * patch_len];
                multiply(source, &filter, patch_len, &mut patches);
                for (pixel, patch) in patches.chunks(patch_len).enumerate() {
                    self.sweep.for_each_tap(block * block_pixels + pixel, |tap, target| {
                        let sums = image[target * self.channels..][..self.channels].iter_mut();
                        sums.zip(&patch[tap * self.channels..]).for_each(|(sum, &term)| *sum = *sum + term);
                    });
                }
            }
        });
    }
}

/// The result's shape, from `input_sizes`, which may give only the height and the width.
fn transposed_dims(window: &Window, sizes: &[Dim], filter: &Shape, source: &Shape) -> Option<Vec<Dim>> {
    match sizes.len() {
        2 if window.rank() == 4 => Some(window.arrange(source.dim(0), sizes, filter.dim(2))),
        rank => (rank == window.rank()).then(|| sizes.to_vec()),
    }
}

fn transposed_shape(node: &Inference) -> Option<Vec<Fact>> {
    let window = Window::of(node.op).ok()?;
    let wanted = node.inputs[0].symbolic_elements().unwrap_or(vec![Size::UNKNOWN; window.rank()]);
    let numbers: Vec<Dim> = wanted.iter().map(Size::known).collect();
    let dims = transposed_dims(&window, &numbers, node.shape(1), node.shape(2))?;
    let mut sizes: Vec<Size> = dims.into_iter().map(Size::from).collect();
    // The channels do not follow from the filter's, since on a GPU there may be groups.
    sizes[0] = sizes[0].merge(&node.sizes(2).size(0))?;
    if wanted.len() == sizes.len() {
        for (size, wanted) in
            sizes.iter_mut().zip(wanted).filter(|(size, wanted)| size.is_unknown() && wanted.is_formula())
        {
            *size = wanted;
        }
    }
    Some(vec![Fact::sized(Sizes::new(sizes))])
}

fn transposed(call: &Call) -> TensorResult<Vec<Tensor>> {
    let (sizes, filter, source) = (&call.inputs[0], &call.inputs[1], &call.inputs[2]);
    let window = Window::of(call.op)?;
    let (taps, channels, outputs) = filter_sizes(&window, filter)?;
    let wanted: Vec<Dim> = sizes.to_i64s()?.into_iter().map(|size| size.try_into().ok()).collect();
    ensure!(sizes.rank() == 1, "{sizes:?} is not an image's shape");
    let dims = transposed_dims(&window, &wanted, &filter.shape(), &source.shape());
    let Some(dims) = dims.and_then(|dims| Shape::new(dims).sizes()) else { fail!("{sizes:?} is not an image's shape") };
    let sweep = window.sweep(&dims, taps)?;
    let fits = dims[window.channel_axis()] == channels && window.output_dims(&sweep, dims[0], outputs) == source.dims();
    ensure!(fits, "convolving {dims:?} with {:?} does not give {:?}", filter.dims(), source.dims());
    let result = widened!(source.dtype(), T in real => {
        let mut image = T::zeros(&dims)?;
        if !image.is_empty() {
            let layer = Layer { sweep, filter: &T::read(filter)?, channels, outputs };
            layer.transposed(dims[0], &window.read(source)?, &mut image);
        }
        window.write(source.dtype(), &dims, image)
    });
    Ok(vec![result?])
}

/// The `Conv2D` or `Conv3D` that a `Conv` is once its batch has a single axis, and how many axes that batch has.
fn plain_convolution(general: &Operation) -> Option<(Operation, usize)> {
    let channels_first = match general.attr("data_format")?.string()? {
        "CHANNELS_FIRST" => true,
        "CHANNELS_LAST" => false,
        _ => return None,
    };
    let (name, formats) = match general.attr("strides")?.ints()?.len() {
        4 => ("Conv2D", ["NHWC", "NCHW"]),
        5 => ("Conv3D", ["NDHWC", "NCDHW"]),
        _ => return None,
    };
    let format = formats[usize::from(channels_first)];
    let mut plain = Operation::with_attrs(name, general.attrs().clone()).with("data_format", format);
    if general.attr("dilations")?.ints()?.is_empty() {
        plain.attrs_mut().remove("dilations");
    }
    Some((plain, general.attr("batch_dims")?.int()?.try_into().ok()?))
}

fn general_shape(node: &Inference) -> Option<Sizes> {
    let ((plain, batch_rank), axes) = (plain_convolution(node.op)?, node.axes(0)?);
    let (batch, image) = axes.split_at_checked(batch_rank)?;
    let result = output_shape(&plain, &Sizes::joined(&[&[Size::UNKNOWN], image]), node.shape(1))?.pop()?.sizes();
    Some(Sizes::joined(&[batch, &result.axes()?[1..]]))
}

fn general(call: &Call, dims: &[usize]) -> TensorResult<Tensor> {
    let (plain, batch_rank) = call.valid(plain_convolution(call.op))?;
    let (batch, image) = call.inputs[0].dims().split_at(batch_rank);
    let images = call.inputs[0].reshaped(&[&[batch.iter().product()], image].concat())?;
    convolve(&plain, &images, &call.inputs[1])?[0].reshaped(dims)
}

fn resize_step(fused: &Operation) -> TensorResult<Operation> {
    Ok(Operation::new("ResizeBilinear").with("align_corners", fused.required("resize_align_corners", Attr::bool)?))
}

fn pad_step(fused: &Operation) -> TensorResult<Operation> {
    Ok(Operation::new("MirrorPad").with("mode", fused.required("mode", Attr::string)?))
}

fn fused_shape(node: &Inference) -> Option<Vec<Fact>> {
    let [.., paddings, filter] = node.inputs else { return None };
    let mut image = node.inputs[0].clone();
    if node.inputs.len() == 4 {
        image = resize_step(node.op).ok()?.infer(&node.inputs[..2]).pop()?;
    }
    let padded = pad_step(node.op).ok()?.infer(&[image, paddings.clone()]).pop()?;
    output_shape(node.op, &padded.sizes(), &filter.shape)
}

fn fused(call: &Call) -> TensorResult<Vec<Tensor>> {
    let [.., paddings, filter] = call.inputs else { fail!("there is no filter") };
    let mut image = call.inputs[0].clone();
    let pads = paddings.to_i64s()?;
    ensure!(matches!(pads[..], [0, 0, _, _, _, _, 0, 0]), "only rows and columns can be padded, not {pads:?}");
    ensure!(image.dims().get(3) == filter.dims().get(2), "the filter does not fit the channels");
    if call.inputs.len() == 4 {
        image = cast(&resize_step(call.op)?.evaluate(&call.inputs[..2])?[0], filter.dtype())?;
    }
    convolve(call.op, &pad_step(call.op)?.evaluate(&[image, paddings.clone()])?[0], filter)
}
