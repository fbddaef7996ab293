//! The types after primitives on images.

use super::{Typing, shared};
use crate::ops::{Padding, Slide};
use crate::program::{Image, Layout, Resampling, Size, Type};
use crate::tensor::{DType, TensorResult};

impl Typing<'_> {
    pub fn image(&self, op: &Image, layout: Layout) -> TensorResult<Type> {
        let x = &self.types[0];
        let rank = match op {
            Image::Conv { slides, .. } | Image::ConvTranspose { slides, .. } | Image::Pool { slides, .. } => {
                slides.len() + 2
            }
            Image::ScaleAndShift => x.rank().max(2),
            _ => 4,
        };
        ensure!(x.rank() == rank, "it takes images of rank {rank}, not {}", x.rank());
        let mut dims = x.dims.clone();
        let (channel_axis, spatial) = (layout.channel_axis(rank), layout.spatial_axes(rank));
        let channels = x.dims[channel_axis].clone();
        let mut resize = |change: &dyn Fn(usize, &Size) -> TensorResult<Size>| -> TensorResult<()> {
            for (at, size) in dims[spatial.clone()].iter_mut().enumerate() {
                *size = self.or_unnamed(change(at, size)?);
            }
            Ok(())
        };
        let new_channels = match op {
            Image::Conv { slides, groups } => {
                let (taps, inputs, outputs) = self.filter(layout)?;
                shared(&channels, &(&inputs * &(*groups).into()))?;
                resize(&|at, size| slid(size, &slides[at], taps[at]))?;
                outputs
            }
            Image::ConvTranspose { slides, extra } => {
                let (taps, inputs, outputs) = self.filter(layout)?;
                shared(&channels, &outputs)?;
                resize(&|at, size| unslid(size, &slides[at], taps[at], extra[at]))?;
                inputs
            }
            Image::Pool { slides, taps, .. } => {
                resize(&|at, size| slid(size, &slides[at], taps[at]))?;
                channels
            }
            Image::Resize { method, factors, .. } => {
                if factors.is_empty() {
                    let sizes = self.sizes(1, Some(2))?;
                    resize(&|at, _| Ok(sizes[at].clone()))?;
                } else {
                    resize(&|at, size| Ok(size * &factors[at].into()))?;
                }
                ensure!(*method == Resampling::Nearest || x.dtype == DType::FLOAT, "it blends {} values", x.dtype);
                channels
            }
            Image::DepthToSpace(block) => {
                resize(&|_, size| Ok(size * &(*block).into()))?;
                channels.quotient(block.saturating_mul(*block))
            }
            Image::SpaceToDepth(block) => {
                resize(&|_, size| Ok(size.quotient(*block)))?;
                &channels * &block.saturating_mul(*block).into()
            }
            Image::LocalResponseNorm { .. } | Image::ScaleAndShift => channels,
        };
        dims[channel_axis] = self.or_unnamed(new_channels);
        Ok(Type::tensor(x.dtype, dims))
    }

    /// The taps of input 1, and the channels that it reads and gives.
    fn filter(&self, layout: Layout) -> TensorResult<(Vec<usize>, Size, Size)> {
        self.check_same_dtype(&self.types)?;
        let [x, filter, ..] = &self.types[..] else { fail!("its filter is missing") };
        ensure!(filter.rank() == x.rank(), "its filter has the rank {}, not {}", filter.rank(), x.rank());
        let (taps, inputs, outputs) = match (layout, &filter.dims[..]) {
            (Layout::ChannelsLast, [taps @ .., inputs, outputs]) => (taps, inputs, outputs),
            (_, [outputs, inputs, taps @ ..]) => (taps, inputs, outputs),
            _ => fail!("its filter has no channels"),
        };
        let Some(taps) = taps.iter().map(Size::known).collect() else { fail!("the size of its filter is not known") };
        Ok((taps, inputs.clone(), outputs.clone()))
    }
}

fn slid(size: &Size, slide: &Slide, taps: usize) -> TensorResult<Size> {
    if let Some(size) = size.known() {
        return Ok(slide.output(size, taps)?.into());
    }
    let (before, after) = slide.pads(1, taps)?;
    let span = taps.saturating_sub(1) * slide.dilation + 1;
    let lost = if slide.padding == Padding::Same { 1 } else { span as i64 - (before + after) as i64 };
    Ok((size + &Size::of(slide.stride as i64 - lost)).quotient(slide.stride))
}

fn unslid(size: &Size, slide: &Slide, taps: usize, extra: usize) -> TensorResult<Size> {
    ensure!(slide.padding != Padding::Same, "its padding is not spelt out");
    ensure!(extra < slide.stride && taps > 0, "its result is too large for its input");
    let ((before, after), span) = (slide.pads(1, taps)?, (taps - 1) * slide.dilation + 1);
    let grown =
        &(size * &slide.stride.into()) + &Size::of((span + extra) as i64 - (slide.stride + before + after) as i64);
    ensure!(grown.number().is_none_or(|size| size >= 0), "its result would have the size {grown}");
    Ok(grown)
}
