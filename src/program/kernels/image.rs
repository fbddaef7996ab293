//! The primitives on images. TensorFlow's kernels get them with the channels last and two or three spatial axes.

use super::elementwise::binary;
use super::{call, ints};
use crate::ops::cast::cast;
use crate::ops::{Operation, Padding, Slide, copy};
use crate::program::{Binary, Image, Layout, Pixels, Pooling, Resampling};
use crate::tensor::{DType, Tensor, TensorResult};

pub(super) fn evaluate(op: &Image, layout: Layout, inputs: &[Tensor]) -> TensorResult<Tensor> {
    if layout == Layout::ChannelsLast {
        return with_channels_last(op, inputs);
    }
    let (mut inputs, rank) = (inputs.to_vec(), inputs[0].rank());
    inputs[0] = copy::transpose(&inputs[0], &Layout::ChannelsLast.image_order(rank))?;
    if matches!(op, Image::Conv { .. } | Image::ConvTranspose { .. }) {
        inputs[1] = copy::transpose(&inputs[1], &Layout::ChannelsLast.filter_order(rank))?;
    }
    copy::transpose(&with_channels_last(op, &inputs)?, &layout.image_order(rank))
}

fn with_channels_last(op: &Image, inputs: &[Tensor]) -> TensorResult<Tensor> {
    let x = &inputs[0];
    let with_bias =
        |result: Tensor| inputs.get(2).map_or(Ok(result.clone()), |bias| binary(Binary::Add, &result, bias));
    match op {
        Image::Conv { slides, .. } => with_bias(convolve(x, &inputs[1], slides)?),
        Image::ConvTranspose { slides, extra } => with_bias(convolve_back(x, &inputs[1], slides, extra)?),
        Image::Pool { kind, slides, taps } => {
            let names = if *kind == Pooling::Max { ["MaxPool", "MaxPool3D"] } else { ["AvgPool", "AvgPool3D"] };
            let op = sliding(names, slides, spatial(x), taps)?.with("ksize", per_axis(taps.iter().copied()));
            restored(call(op, &[&widened(x, 1)?])?, x.rank())
        }
        Image::Resize { method, pixels, factors } => {
            let name = match method {
                Resampling::Nearest => "ResizeNearestNeighbor",
                Resampling::Linear => "ResizeBilinear",
                Resampling::Cubic => "ResizeBicubic",
            };
            let op = Operation::new(name)
                .with("align_corners", *pixels == Pixels::AlignCorners)
                .with("half_pixel_centers", *pixels == Pixels::Centers);
            let scaled = || ints(&spatial(x).iter().zip(factors).map(|(size, by)| size * by).collect::<Vec<_>>());
            call(op, &[x, &inputs.get(1).map_or_else(|| Ok(scaled()), |sizes| cast(sizes, DType::INT32))?])
        }
        Image::DepthToSpace(block) => call(Operation::new("DepthToSpace").with("block_size", *block as i64), &[x]),
        Image::SpaceToDepth(block) => call(Operation::new("SpaceToDepth").with("block_size", *block as i64), &[x]),
        Image::LocalResponseNorm { radius, bias, alpha, beta } => {
            let op = Operation::new("LRN").with("depth_radius", *radius as i64);
            call(op.with("bias", *bias).with("alpha", *alpha).with("beta", *beta), &[x])
        }
        Image::ScaleAndShift => with_bias(binary(Binary::Mul, x, &inputs[1])?),
    }
}

fn spatial(image: &Tensor) -> &[usize] {
    &image.dims()[1..image.rank() - 1]
}

fn taps(filter: &Tensor) -> &[usize] {
    &filter.dims()[..filter.rank() - 2]
}

/// A line, or its filter, as an image of height 1.
fn widened(tensor: &Tensor, axis: usize) -> TensorResult<Tensor> {
    let mut dims = tensor.dims().to_vec();
    if dims.len() == 3 {
        dims.insert(axis, 1);
    }
    tensor.reshaped(&dims)
}

fn restored(result: Tensor, rank: usize) -> TensorResult<Tensor> {
    if let (3, &[batch, _, width, channels]) = (rank, result.dims()) {
        result.reshaped(&[batch, width, channels])
    } else {
        Ok(result)
    }
}

/// An attribute such as `strides`, from its spatial entries.
fn per_axis(entries: impl ExactSizeIterator<Item = usize>) -> Vec<i64> {
    let leading = if entries.len() == 1 { 2 } else { 1 };
    std::iter::repeat_n(1, leading).chain(entries.map(|entry| entry as i64)).chain([1]).collect()
}

/// The first of `names`, or the second for three spatial axes, with its window over an image of these `sizes`.
fn sliding(names: [&str; 2], slides: &[Slide], sizes: &[usize], taps: &[usize]) -> TensorResult<Operation> {
    let mut paddings = vec![0; if slides.len() == 1 { 4 } else { 2 }];
    for ((slide, &size), &taps) in slides.iter().zip(sizes).zip(taps) {
        let (before, after) = slide.pads(size, taps)?;
        paddings.extend([before as i64, after as i64]);
    }
    paddings.extend([0, 0]);
    Ok(Operation::new(names[usize::from(slides.len() == 3)])
        .with("strides", per_axis(slides.iter().map(|slide| slide.stride)))
        .with("dilations", per_axis(slides.iter().map(|slide| slide.dilation)))
        .with("padding", "EXPLICIT")
        .with("explicit_paddings", paddings))
}

fn convolve(x: &Tensor, filter: &Tensor, slides: &[Slide]) -> TensorResult<Tensor> {
    let channels = x.dims()[x.rank() - 1];
    let (mut wide_filter, mut name) = (widened(filter, 0)?, "Conv2D");
    if let &[height, width, 1, outputs] = wide_filter.dims()
        && channels > 1
    {
        (wide_filter, name) =
            (wide_filter.reshaped(&[height, width, channels, outputs / channels])?, "DepthwiseConv2dNative");
    }
    let op = sliding([name, "Conv3D"], slides, spatial(x), taps(filter))?;
    restored(call(op, &[&widened(x, 1)?, &wide_filter])?, x.rank())
}

fn convolve_back(x: &Tensor, filter: &Tensor, slides: &[Slide], extra: &[usize]) -> TensorResult<Tensor> {
    let mut sizes = Vec::new();
    for (at, slide) in slides.iter().enumerate() {
        let (before, after) =
            if let Padding::Explicit(before, after) = slide.padding { (before, after) } else { (0, 0) };
        let reach = spatial(x)[at] * slide.stride + (taps(filter)[at] - 1) * slide.dilation + 1 + extra[at];
        sizes.push(reach.saturating_sub(slide.stride + before + after));
    }
    let op = sliding(["Conv2DBackpropInput", "Conv3DBackpropInputV2"], slides, &sizes, taps(filter))?;
    let height = if slides.len() == 1 { &[1][..] } else { &[] };
    let shape = [&[x.dims()[0]], height, &sizes, &[filter.dims()[filter.rank() - 2]]].concat();
    restored(call(op, &[&ints(&shape), &widened(filter, 0)?, &widened(x, 1)?])?, x.rank())
}
