//! What the ops on images share: their two data formats, their padding, and the pixels that a window covers.

use crate::ops::{Padding, Slide};
use crate::program::{Image, Layout, PadMode, Primitive, Size, Term};
use crate::tensor::{DType, TensorResult};

/// An op's image with its channels last. The layout pass cancels the transpositions.
pub(super) fn channels_last(image: Term, channels_first: bool) -> TensorResult<Term> {
    ensure!(image.rank() >= 3, "it takes images, not a tensor of rank {}", image.rank());
    Ok(if channels_first { image.transpose(&Layout::ChannelsLast.image_order(image.rank())) } else { image })
}

/// Undoes [`channels_last`].
pub(super) fn in_format(image: Term, channels_first: bool) -> Term {
    let is_moved = channels_first && image.rank() >= 3;
    if is_moved { image.transpose(&Layout::ChannelsFirst.image_order(image.rank())) } else { image }
}

pub(super) fn on_image<'b>(op: Image, inputs: &[Term<'b>]) -> Term<'b> {
    inputs[0].builder.apply(Primitive::Image(op, Layout::ChannelsLast), inputs)
}

pub(super) fn check_rank(tensor: Term, rank: usize) -> TensorResult<()> {
    ensure!(tensor.rank() == rank, "it takes a tensor of rank {rank}, not {}", tensor.rank());
    Ok(())
}

pub(super) fn number(size: usize) -> i64 {
    size.try_into().unwrap_or(i64::MAX)
}

/// The distance that a window covers.
pub(super) fn span(slide: &Slide, taps: usize) -> usize {
    taps.saturating_sub(1).saturating_mul(slide.dilation).saturating_add(1)
}

/// The slide with numbers for its padding, if those are the same in every run.
pub(super) fn spelt_out(slide: &Slide, size: &Size, taps: usize) -> TensorResult<Option<Slide>> {
    let is_multiple = slide.stride == 1 || size.is_same(&(&size.quotient(slide.stride) * &slide.stride.into()));
    let like = match size.known() {
        Some(size) => size,
        None if slide.padding != Padding::Same || is_multiple || taps == 1 => slide.stride,
        None => return Ok(None),
    };
    let padding = match slide.pads(like, taps)? {
        (0, 0) => Padding::Valid,
        (before, after) => Padding::Explicit(before, after),
    };
    Ok(Some(Slide { padding, ..*slide }))
}

/// The padding before and after an axis. Each, like `size`, is a vector of one element.
pub(super) fn margins<'b>(slide: &Slide, size: Term<'b>, taps: usize) -> TensorResult<[Term<'b>; 2]> {
    let formula = size.elements().and_then(|mut sizes| sizes.pop()).unwrap_or_default();
    if let Some(slide) = spelt_out(slide, &formula, taps)? {
        let (before, after) = slide.pads(1, taps)?;
        return Ok([before, after].map(|amount| size.builder.ints(&[number(amount)])));
    }
    let stride = number(slide.stride);
    let total = ((size + (stride - 1)) / stride * stride + (number(span(slide, taps)) - stride) - size).max(0);
    Ok([total / 2, total - total / 2])
}

/// The slides over an image as runtimes take them, unless the image has to be [`padded`] first.
pub(super) fn runtime_slides(image: Term, slides: &[Slide], taps: &[usize]) -> TensorResult<Option<Vec<Slide>>> {
    check_rank(image, slides.len() + 2)?;
    let dims = image.dims();
    let each = slides.iter().zip(&dims[1..]).zip(taps).map(|((slide, size), &taps)| spelt_out(slide, size, taps));
    if let Some(all) = each.collect::<TensorResult<Option<Vec<_>>>>()? {
        return Ok(Some(all));
    }
    // Runtimes cannot work out the padding of a dilated window, and make that of a short one negative.
    let is_plain = slides.iter().zip(taps).all(|(slide, &taps)| slide.dilation == 1 && taps >= slide.stride);
    Ok(is_plain.then(|| slides.to_vec()))
}

/// The image with its padding around it.
pub(super) fn padded<'b>(
    image: Term<'b>,
    slides: &[Slide],
    taps: &[usize],
    filler: Term<'b>,
) -> TensorResult<Term<'b>> {
    let none = image.builder.ints(&[0]);
    let (mut before, mut after) = (vec![none; image.rank()], vec![none; image.rank()]);
    for (axis, (slide, &taps)) in (1..).zip(slides.iter().zip(taps)) {
        [before[axis], after[axis]] = margins(slide, image.size(axis), taps)?;
    }
    Ok(image.apply(Primitive::Pad(PadMode::Constant), &[image.builder.concat(&[before, after].concat(), 0), filler]))
}

pub(super) fn without_padding(slides: &[Slide]) -> Vec<Slide> {
    slides.iter().map(|slide| Slide { padding: Padding::Valid, ..*slide }).collect()
}

/// Zeros in place of a result that is known to be empty, which runtimes refuse to compute.
pub(super) fn unless_empty(result: Term) -> Term {
    let dims = result.dims();
    if !dims.contains(&Size::ZERO) {
        return result;
    }
    result.builder.zeros(result.dtype(), result.shape())
}

/// The lowest finite value of a type, which is what TensorFlow starts a maximum from.
pub(super) fn lowest(like: Term) -> Term {
    let value = match like.dtype() {
        DType::HALF => half::f16::MIN.into(),
        DType::BFLOAT16 => half::bf16::MIN.into(),
        DType::FLOAT => f32::MIN.into(),
        // An integer type saturates.
        _ => f64::MIN,
    };
    like.builder.scalar(like.dtype(), value)
}

/// The pixels under a window at each of its stops.
pub(super) struct Patches<'b> {
    /// `[batch, rows, columns, taps, channels]`. A tap on padding has the nearest pixel.
    pub values: Term<'b>,
    /// `[rows, columns, taps]`: the number of each tap's pixel in its image.
    pub pixels: Term<'b>,
    /// `[rows, columns, taps, 1]`: whether each tap is inside the image, unless all are.
    inside: Option<Term<'b>>,
}

impl<'b> Patches<'b> {
    /// Of an image with two spatial axes and its channels last.
    pub fn of(image: Term<'b>, slides: &[Slide], taps: [usize; 2]) -> TensorResult<Self> {
        check_rank(image, 4)?;
        let builder = image.builder;
        let along = |at: usize, other_axes: [usize; 2]| -> TensorResult<[Term<'b>; 3]> {
            let (slide, size) = (&slides[at], image.size(at + 1));
            let ([before, after], stride) = (margins(slide, size, taps[at])?, number(slide.stride));
            let stops = (size + before + after + (stride - number(span(slide, taps[at])))) / stride;
            let offsets = builder.int(number(taps[at])).count_up() * number(slide.dilation) - before;
            let places = ((stops.count_up() * stride).unsqueeze(&[1]) + offsets).unsqueeze(&other_axes);
            let nearest = places.max(0).min(size - 1);
            Ok([stops, nearest, nearest.equal(places)])
        };
        let ([height, rows, has_row], [width, columns, has_column]) = (along(0, [1, 3])?, along(1, [0, 2])?);
        let sizes = builder.concat(&[height, width, builder.ints(&[number(taps[0].saturating_mul(taps[1]))])], 0);
        let pixels = (rows * image.size(2) + columns).reshape(sizes);
        let flat = image.reshape(builder.concat(&[image.size(0), image.size(1) * image.size(2), image.size(3)], 0));
        let has_padding = slides.iter().any(|slide| slide.padding != Padding::Valid);
        let inside = has_padding.then(|| has_row.and(has_column).reshape(sizes).unsqueeze(&[3]));
        Ok(Self { values: flat.gather(1, pixels), pixels, inside })
    }

    /// Something of the shape of [`Self::values`], with `filler` for the taps on padding.
    pub fn filled(&self, values: Term<'b>, filler: Term<'b>) -> Term<'b> {
        self.inside.map_or(values, |inside| inside.select(values, filler))
    }
}
