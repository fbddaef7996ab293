//! Convolutions: plain, grouped, depthwise and transposed.

use super::window::{
    channels_last, check_rank, in_format, margins, number, on_image, padded, runtime_slides, span, spelt_out,
    unless_empty, without_padding,
};
use crate::export::lower::site::{Lowering, Site};
use crate::ops::{Attr, Operation, Padding, Slide, Window};
use crate::program::{Axes, Binary, Image, Layout, Primitive, Size, Term};
use crate::tensor::TensorResult;

pub(super) const LOWERINGS: &[Lowering] = &[
    Lowering::single(&["Conv2D", "Conv3D"], |node| convolution(node.op, node.input(0), node.input(1))),
    Lowering::single(&["Conv"], general),
    Lowering::single(&["DepthwiseConv2dNative"], depthwise),
    Lowering::single(&["Conv2DBackpropInput", "Conv3DBackpropInputV2"], |node| {
        transposed(node, node.input(0).as_index())
    }),
    Lowering::single(&["Conv3DBackpropInput"], |node| {
        transposed(&Site { op: &node.op.clone().with("data_format", "NDHWC"), ..*node }, node.input(0).shape())
    }),
    Lowering::single(&["DepthwiseConv2dNativeBackpropInput"], depthwise_transposed),
];

/// Whether a convolution looks like a model's first layer: on a picture's colours, or along a sequence of features.
/// Where its channels are not known it is taken to have one group, which keeps the filter a constant. If the channels
/// make several groups after all, the runtime says so.
fn is_like_first_layer(image: Term, inputs: usize) -> bool {
    matches!(inputs, 1 | 3 | 4) || (image.rank() == 4 && (1..3).any(|axis| image.known(axis) == Some(1)))
}

/// A filter's taps, and its last two sizes.
fn filter_sizes(filter: Term, slides: &[Slide]) -> TensorResult<(Vec<usize>, usize, usize)> {
    check_rank(filter, slides.len() + 2)?;
    let Some(sizes) = filter.ty().sizes() else { fail!("the shape of its filter must be known") };
    ensure!(!sizes.contains(&0), "its filter is empty");
    Ok((sizes[..slides.len()].to_vec(), sizes[slides.len()], sizes[slides.len() + 1]))
}

/// Of an image with its channels last.
fn convolved<'b>(image: Term<'b>, filter: Term<'b>, slides: &[Slide], groups: usize) -> TensorResult<Term<'b>> {
    let size = |axis| filter.known(axis).unwrap_or_default();
    let (taps, outputs): (Vec<_>, _) = ((0..slides.len()).map(size).collect(), size(slides.len() + 1));
    ensure!(groups > 0 && outputs.is_multiple_of(groups), "its filter does not fit the channels");
    let (image, slides) = match runtime_slides(image, slides, &taps)? {
        Some(slides) => (image, slides),
        None => (padded(image, slides, &taps, image.builder.scalar(image.dtype(), 0.0))?, without_padding(slides)),
    };
    Ok(unless_empty(on_image(Image::Conv { slides, groups }, &[image, filter])))
}

/// A filter that reads all `channels`, however many groups they make, with zeros between the groups.
fn for_any_groups<'b>(filter: Term<'b>, channels: Term<'b>, inputs: usize, outputs: usize) -> Term<'b> {
    let (rank, inputs, outputs, numbers) = (filter.rank(), number(inputs), number(outputs), channels.count_up());
    let output_groups = filter.builder.int(outputs).count_up() * channels / (inputs * outputs);
    let is_linked = output_groups.unsqueeze(&[1]).equal(numbers / inputs).unsqueeze(&(2..rank).collect::<Axes>());
    // It is built in the order that ONNX wants, so that no transposition is left.
    let repeated =
        filter.transpose(&Layout::ChannelsFirst.filter_order(rank)).gather(1, numbers.binary(Binary::FloorMod, inputs));
    is_linked.select(repeated, 0.0).transpose(&Layout::ChannelsLast.filter_order(rank))
}

/// The op that is for two or three spatial axes alike.
fn general<'b>(node: &Site<'_, 'b>) -> TensorResult<Term<'b>> {
    let ([image, filter], is_moved) =
        (node.inputs(), node.op.required("data_format", Attr::string)? == "CHANNELS_FIRST");
    ensure!(node.op.required("batch_dims", Attr::int)? == 1, "it is exported only with one batch axis");
    let (name, formats) =
        if filter.rank() == 5 { ("Conv3D", ["NDHWC", "NCDHW"]) } else { ("Conv2D", ["NHWC", "NCHW"]) };
    let mut op =
        Operation::with_attrs(name, node.op.attrs().clone()).with("data_format", formats[usize::from(is_moved)]);
    if op.attr("dilations").and_then(Attr::ints).is_none_or(|dilations| dilations.is_empty()) {
        op = op.with("dilations", vec![1_i64; filter.rank()]);
    }
    convolution(&op, image, filter)
}

fn convolution<'b>(op: &Operation, image: Term<'b>, filter: Term<'b>) -> TensorResult<Term<'b>> {
    let window = Window::of(op)?;
    let image = channels_last(image, window.channels_first)?;
    let (_, inputs, outputs) = filter_sizes(filter, &window.slides)?;
    let (filter, groups) = match image.known(window.rank() - 1) {
        Some(channels) => (filter, channels / inputs),
        None if outputs == 1 || is_like_first_layer(image, inputs) => (filter, 1),
        None => (for_any_groups(filter, image.size(window.rank() - 1), inputs, outputs), 1),
    };
    Ok(in_format(convolved(image, filter, &window.slides, groups)?, window.channels_first))
}

fn depthwise<'b>(node: &Site<'_, 'b>) -> TensorResult<Term<'b>> {
    let (window, [image, filter]) = (Window::of(node.op)?, node.inputs());
    let (taps, channels, multiplier) = filter_sizes(filter, &window.slides)?;
    let filter = filter.reshape_to(&[taps[0], taps[1], 1, channels * multiplier].map(number));
    let result = convolved(channels_last(image, window.channels_first)?, filter, &window.slides, channels)?;
    Ok(in_format(result, window.channels_first))
}

/// The spatial sizes in a vector that lists all of an image's sizes, or just those.
pub(super) fn spatial_sizes<'b>(sizes: Term<'b>, window: &Window) -> TensorResult<Vec<Term<'b>>> {
    check_rank(sizes, 1)?;
    let axes = if sizes.known(0) == Some(window.slides.len()) { 0..window.slides.len() } else { window.spatial_axes() };
    ensure!(sizes.known(0).is_some(), "the number of sizes that it is given must be known");
    Ok(axes.map(|axis| sizes.range(0, axis..axis + 1)).collect())
}

/// The padding and the extra pixels with which an axis of `stops` grows to `wanted`, if those never change.
fn fixed_growth(slide: &Slide, taps: usize, stops: &Size, wanted: &Size) -> TensorResult<Option<(Slide, usize)>> {
    let (stride, span) = (number(slide.stride), number(span(slide, taps)));
    // How much longer the result is than a stride for each stop.
    let surplus = match (wanted.known(), (wanted - &(stops * &slide.stride.into())).number()) {
        (_, Some(surplus)) => surplus,
        (Some(wanted), None) => number(wanted) - number(slide.output(wanted, taps)?) * stride,
        _ if stride == 1 => return Ok(spelt_out(slide, wanted, taps)?.map(|slide| (slide, 0))),
        _ => return Ok(None),
    };
    let like = Size::of(stride + surplus.rem_euclid(stride));
    let Some(slide) = spelt_out(slide, &like, taps)? else { return Ok(None) };
    let (before, after) = slide.pads(1, taps)?;
    let extra = surplus.saturating_add(stride + number(before + after) - span);
    ensure!((0..stride).contains(&extra), "the sizes that it is given do not fit its input");
    Ok(Some((slide, extra as usize)))
}

/// Cuts the padding, and what no stop reaches, from one axis of a transposed convolution.
fn cropped<'b>(whole: Term<'b>, axis: usize, slide: &Slide, taps: usize, wanted: Term<'b>) -> TensorResult<Term<'b>> {
    let [before, _] = margins(slide, wanted, taps)?;
    Ok(whole.slice(axis, before, before + wanted))
}

fn transposed<'b>(node: &Site<'_, 'b>, sizes: Term<'b>) -> TensorResult<Term<'b>> {
    let (window, filter) = (Window::of(node.op)?, node.input(1));
    let source = channels_last(node.input(2), window.channels_first)?;
    check_rank(source, window.rank())?;
    let ((taps, channels, _), wanted) = (filter_sizes(filter, &window.slides)?, spatial_sizes(sizes, &window)?);
    if let Some(sizes) = sizes.elements().filter(|sizes| sizes.len() == window.rank()) {
        ensure!(sizes[window.channel_axis()].merge(&channels.into()).is_some(), "it is not exported with groups");
    }
    let (mut slides, mut extra, mut to_crop) = (Vec::new(), Axes::new(), Vec::new());
    for (at, slide) in window.slides.iter().enumerate() {
        let formula = wanted[at].elements().and_then(|mut sizes| sizes.pop()).unwrap_or_default();
        let (slide, added) = fixed_growth(slide, taps[at], &source.dims()[at + 1], &formula)?.unwrap_or_else(|| {
            to_crop.push(at);
            (Slide { padding: Padding::Valid, ..*slide }, slide.stride - 1)
        });
        slides.push(slide);
        extra.push(added);
    }
    let mut result = on_image(Image::ConvTranspose { slides, extra }, &[source, filter]);
    for at in to_crop {
        result = cropped(result, at + 1, &window.slides[at], taps[at], wanted[at])?;
    }
    Ok(in_format(unless_empty(result), window.channels_first))
}

fn depthwise_transposed<'b>(node: &Site<'_, 'b>) -> TensorResult<Term<'b>> {
    let (window, [sizes, filter, source]) = (Window::of(node.op)?, node.inputs());
    let (source, wanted) = (channels_last(source, window.channels_first)?, spatial_sizes(sizes.as_index(), &window)?);
    Ok(in_format(spread_by_channel(source, filter, &window.slides, &wanted)?, window.channels_first))
}

/// The gradient of a depthwise convolution of an image that has the `wanted` sizes. It puts zeros between the pixels
/// of `source`, and convolves that with the mirrored filter.
pub(super) fn spread_by_channel<'b>(
    source: Term<'b>,
    filter: Term<'b>,
    slides: &[Slide],
    wanted: &[Term<'b>],
) -> TensorResult<Term<'b>> {
    let (builder, rank, (taps, channels, _)) = (source.builder, slides.len() + 2, filter_sizes(filter, slides)?);
    check_rank(source, rank)?;
    let (mut sparse, mut steps) = (source, Vec::new());
    for (axis, (slide, &taps)) in (1..).zip(slides.iter().zip(&taps)) {
        let mut gaps = vec![0; rank + 1];
        gaps[axis + 1] = number(slide.stride - 1);
        let sizes = [sparse.sizes(0..axis), sparse.size(axis) * number(slide.stride), sparse.sizes(axis + 1..rank)];
        let apart = sparse.unsqueeze(&[axis + 1]).pad(builder.ints(&vec![0; rank + 1]), builder.ints(&gaps));
        sparse = apart.reshape(builder.concat(&sizes, 0));
        let reach = span(slide, taps) - 1;
        steps.push(Slide { stride: 1, dilation: slide.dilation, padding: Padding::Explicit(reach, reach) });
    }
    let mirror = Primitive::Slice { axes: (0..taps.len()).collect(), steps: vec![-1; taps.len()].into() };
    let mirrored = filter.apply(mirror, &[-1, i64::MIN].map(|bound| builder.ints(&vec![bound; taps.len()])));
    let order: Axes = (0..rank - 2).chain([rank - 1, rank - 2]).collect();
    let mut result = convolved(sparse, mirrored.transpose(&order), &steps, channels)?;
    for (at, slide) in slides.iter().enumerate() {
        result = cropped(result, at + 1, slide, taps[at], wanted[at])?;
    }
    Ok(result)
}
