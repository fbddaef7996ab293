//! How the window of a convolution or a pool slides over an image.

use std::borrow::Cow;
use std::ops::Range;

use super::einsum::rearrange;
use super::wide::Wide;
use crate::ops::declare::require;
use crate::ops::{Attr, DataFormat, Operation, Size, Sizes};
use crate::tensor::{DType, Dim, Tensor, TensorResult};

/// TensorFlow keeps these numbers in 32 bits, so a product of two fits in 64.
const LARGEST: usize = i32::MAX as usize;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Padding {
    Valid,
    Same,
    /// Before and after.
    Explicit(usize, usize),
}

/// How a window moves along one axis.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Slide {
    pub stride: usize,
    pub dilation: usize,
    pub padding: Padding,
}

impl Slide {
    /// The distance that a window of `taps` elements covers.
    fn span(&self, taps: usize) -> TensorResult<usize> {
        ensure!((1..=LARGEST).contains(&taps), "a window cannot have the size {taps}");
        Ok((taps - 1) * self.dilation + 1)
    }

    /// The padding before and after an axis of this size. With a stride of 1 the size makes no difference.
    pub fn pads(&self, input: usize, taps: usize) -> TensorResult<(usize, usize)> {
        ensure!(input <= LARGEST, "an image cannot have the size {input}");
        Ok(match self.padding {
            Padding::Valid => (0, 0),
            Padding::Explicit(before, after) => (before, after),
            Padding::Same => {
                let reach = input.div_ceil(self.stride) * self.stride + self.span(taps)?;
                let total = reach.saturating_sub(self.stride + input);
                (total / 2, total - total / 2)
            }
        })
    }

    /// The number of places that the window stops at.
    pub fn output(&self, input: usize, taps: usize) -> TensorResult<usize> {
        let ((before, after), span) = (self.pads(input, taps)?, self.span(taps)?);
        // TensorFlow's division rounds toward zero, so a window that is a little too large gives an empty result.
        let stops = ((before + input + after + self.stride) as i64 - span as i64) / self.stride as i64;
        ensure!(stops >= 0, "a window of {span} does not fit in {input}");
        Ok(stops as usize)
    }

    /// [`Self::output`] for an input that may be a formula.
    fn output_size(&self, input: &Size, taps: Dim) -> Option<Size> {
        let Some(taps) = (if self.padding == Padding::Same { Some(1) } else { taps }) else {
            return Some(Size::UNKNOWN);
        };
        if let Some(input) = input.known() {
            return Some(self.output(input, taps).ok()?.into());
        }
        let margins = if let Padding::Explicit(before, after) = self.padding { before + after } else { 0 };
        let added = (margins + self.stride) as i64 - self.span(taps).ok()? as i64;
        Some(if added == 0 { input.clone() } else { input + &Size::of(added) }.quotient(self.stride))
    }
}

/// The layout, strides, dilations and padding of a convolution or a pool.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Window {
    pub channels_first: bool,
    /// One for each spatial axis.
    pub slides: Vec<Slide>,
}

impl Window {
    /// Reads the attributes of a convolution or a pool.
    pub fn of(op: &Operation) -> TensorResult<Self> {
        Self::with_strides(op, &op.required("strides", Attr::ints)?)
    }

    pub(super) fn with_strides(op: &Operation, strides: &[i64]) -> TensorResult<Self> {
        let DataFormat { channels_first, spatial_rank } = DataFormat::of(op)?;
        let rank = spatial_rank + 2;
        let blank = Slide { stride: 1, dilation: 1, padding: Padding::Valid };
        let mut window = Self { channels_first, slides: vec![blank; spatial_rank] };
        let strides = window.spatial("strides", strides)?;
        let dilations = op.attr("dilations").map_or(Some(vec![1; rank]), Attr::ints).unwrap_or_default();
        let dilations = window.spatial("dilations", &dilations)?;
        let paddings = window.paddings(op)?;
        for (axis, slide) in window.slides.iter_mut().enumerate() {
            *slide = Slide { stride: strides[axis], dilation: dilations[axis], padding: paddings[axis] };
        }
        Ok(window)
    }

    fn paddings(&self, op: &Operation) -> TensorResult<Vec<Padding>> {
        let explicit = op.attr("explicit_paddings").and_then(Attr::ints).unwrap_or_default();
        match (op.required("padding", Attr::string)?, explicit.len()) {
            ("VALID", 0) => Ok(vec![Padding::Valid; self.slides.len()]),
            ("SAME", 0) => Ok(vec![Padding::Same; self.slides.len()]),
            ("EXPLICIT", count) if count == 2 * self.rank() => {
                let most = |axis| if self.spatial_axes().contains(&axis) { LARGEST as i64 } else { 0 };
                let fits = explicit.iter().enumerate().all(|(at, pad)| (0..=most(at / 2)).contains(pad));
                ensure!(fits, "the explicit paddings {explicit:?} are out of range");
                let pair =
                    |axis: usize| Padding::Explicit(explicit[2 * axis] as usize, explicit[2 * axis + 1] as usize);
                Ok(self.spatial_axes().map(pair).collect())
            }
            (padding, count) => fail!("the padding `{padding}` with {count} explicit paddings is not valid"),
        }
    }

    /// The rank of the images.
    pub fn rank(&self) -> usize {
        self.slides.len() + 2
    }

    pub fn channel_axis(&self) -> usize {
        if self.channels_first { 1 } else { self.rank() - 1 }
    }

    pub fn spatial_axes(&self) -> Range<usize> {
        if self.channels_first { 2..self.rank() } else { 1..self.rank() - 1 }
    }

    /// The spatial entries of a list such as `strides`, whose other entries must be 1.
    pub(super) fn spatial(&self, name: &str, list: &[i64]) -> TensorResult<Vec<usize>> {
        ensure!(list.len() == self.rank(), "`{name}` needs {} entries, not {}", self.rank(), list.len());
        ensure!(list[0] == 1 && list[self.channel_axis()] == 1, "`{name}` must be 1 for the batch and the channels");
        ensure!(list.iter().all(|entry| (1..=LARGEST as i64).contains(entry)), "`{name}` is out of range: {list:?}");
        Ok(list[self.spatial_axes()].iter().map(|&entry| entry as usize).collect())
    }

    /// The sizes of an image in this layout.
    pub(super) fn arrange<T: Clone>(&self, batch: T, spatial: &[T], channels: T) -> Vec<T> {
        let mut dims = [&[batch], spatial].concat();
        dims.insert(self.channel_axis(), channels);
        dims
    }

    /// The shape that a window of `taps` makes of `input`. `None` if it does not fit.
    pub(super) fn output_shape(&self, input: &Sizes, taps: impl Fn(usize) -> Dim, channels: Size) -> Option<Sizes> {
        require(input.rank().is_none_or(|rank| rank == self.rank()))?;
        let size = |(index, axis): (usize, usize)| self.slides[index].output_size(&input.size(axis), taps(index));
        let spatial: Vec<_> = self.spatial_axes().enumerate().map(size).collect::<Option<_>>()?;
        Some(Sizes::new(self.arrange(input.size(0), &spatial, channels)))
    }

    /// Fits a window of `taps`, one size for each spatial axis, to an image of these sizes.
    pub(super) fn sweep(&self, image: &[usize], taps: &[usize]) -> TensorResult<Sweep> {
        ensure!(image.len() == self.rank(), "expected an image of rank {}, found {image:?}", self.rank());
        let mut tracks = [Track { input: 1, taps: 1, output: 1, before: 0, stride: 1, dilation: 1 }; 3];
        let spatial = self.slides.iter().zip(&image[self.spatial_axes()]).zip(taps);
        for (track, ((slide, &input), &taps)) in tracks[3 - self.slides.len()..].iter_mut().zip(spatial) {
            let (output, before) = (slide.output(input, taps)?, slide.pads(input, taps)?.0);
            *track = Track { input, taps, output, before, stride: slide.stride, dilation: slide.dilation };
        }
        Ok(Sweep { tracks })
    }

    /// The sizes of the result of a sweep.
    pub(super) fn output_dims(&self, sweep: &Sweep, batch: usize, channels: usize) -> Vec<usize> {
        self.arrange(batch, &sweep.tracks.map(|track| track.output)[3 - self.slides.len()..], channels)
    }

    /// An image's values with the channels last.
    pub(super) fn read<'a, T: Wide>(&self, image: &'a Tensor) -> TensorResult<Cow<'a, [T]>> {
        Ok(rearrange(T::read(image)?, &self.axes(), &self.axes_with_channels_last(), image.dims()))
    }

    /// An image in this layout, from values with the channels last.
    pub(super) fn write<T: Wide>(&self, dtype: DType, dims: &[usize], values: Vec<T>) -> TensorResult<Tensor> {
        let values = rearrange(values.into(), &self.axes_with_channels_last(), &self.axes(), dims);
        T::write(dtype, dims, values.into_owned())
    }

    fn axes(&self) -> Vec<usize> {
        (0..self.rank()).collect()
    }

    fn axes_with_channels_last(&self) -> Vec<usize> {
        [0].into_iter().chain(self.spatial_axes()).chain([self.channel_axis()]).collect()
    }
}

#[derive(Clone, Copy)]
struct Track {
    input: usize,
    taps: usize,
    output: usize,
    before: usize,
    stride: usize,
    dilation: usize,
}

impl Track {
    /// The taps that fall inside the image at this stop, each with the place where it falls.
    fn inside(self, stop: usize) -> impl Iterator<Item = (usize, usize)> + Clone {
        let start = stop * self.stride;
        let first = self.before.saturating_sub(start).div_ceil(self.dilation);
        let end = (self.before + self.input).saturating_sub(start).div_ceil(self.dilation).min(self.taps);
        (first..end).map(move |tap| (tap, start + tap * self.dilation - self.before))
    }
}

/// A window fitted to an image. A flat image counts as one of depth 1.
pub(super) struct Sweep {
    tracks: [Track; 3],
}

impl Sweep {
    /// Whether each output pixel reads just the input pixel at the same place.
    pub fn is_pointwise(&self) -> bool {
        self.tracks.iter().all(|track| track.taps == 1 && track.stride == 1 && track.input == track.output)
    }

    /// Calls `visit(tap, input pixel)` for each tap of an output pixel that is not on padding. Taps are numbered in
    /// row-major order, and so are pixels, through the whole batch.
    pub fn for_each_tap(&self, pixel: usize, mut visit: impl FnMut(usize, usize)) {
        let [depth, height, width] = self.tracks;
        let (line, plane) = (pixel / width.output, pixel / width.output / height.output);
        let image = plane / depth.output;
        let (rows, columns) = (height.inside(line % height.output), width.inside(pixel % width.output));
        for (tap, z) in depth.inside(plane % depth.output) {
            for (row_tap, y) in rows.clone() {
                // Only a pool can have so many taps that this wraps, and pools ignore the tap's number.
                let tap = (tap * height.taps + row_tap).wrapping_mul(width.taps);
                let line = ((image * depth.input + z) * height.input + y) * width.input;
                columns.clone().for_each(|(column_tap, x)| visit(tap.wrapping_add(column_tap), line + x));
            }
        }
    }
}
