//! Repeating each pixel of an image is one resize by whole factors.

use crate::export::passes::polynomial::rounding;
use crate::export::passes::terms::{LOOK_BACK, long_sizes, unreshaped};
use crate::program::{Axes, Dims, Image, Layout, Pixels, Primitive, Resampling, Size, Term};

pub(super) fn recognized(result: Term) -> Option<Term> {
    rounding(result.dtype())?;
    if !result.definition()?.0.is_reshape() {
        return None;
    }
    let Repeats { image, factors } = Repeats::of(result, 2)?;
    let rank = image.rank();
    let fits = |layout: &Layout| (0..rank).all(|axis| factors[axis] == 1 || layout.spatial_axes(rank).contains(&axis));
    // One repeated axis is no sign of an image, and a resize of something else would cost transposes.
    let is_surely_image = factors.iter().filter(|&&factor| factor > 1).count() == 2;
    let guesses = [Layout::ChannelsLast, Layout::ChannelsFirst].into_iter().filter(|_| is_surely_image);
    let layout = layout_before(image).into_iter().chain(guesses).find(fits)?;

    let spatial = layout.spatial_axes(rank);
    let (added, mut factors) = (if rank == 3 { vec![spatial.start] } else { vec![] }, Axes::from(&factors[spatial]));
    added.iter().for_each(|_| factors.insert(0, 1));
    let resize = Image::Resize { method: Resampling::Nearest, pixels: Pixels::TopLeft, factors };
    image
        .unsqueeze(&added)
        .apply(Primitive::Image(resize, layout), &[])
        .squeeze(&added)
        .plainly_reshaped(&result.dims())
}

/// A line or an image, with each element repeated this often along each axis.
struct Repeats<'b> {
    image: Term<'b>,
    factors: Axes,
}

impl<'b> Repeats<'b> {
    /// What has the elements of `term`, in their order, by at most `rounds` of repeating.
    fn of(term: Term<'b>, rounds: usize) -> Option<Self> {
        let spread = unreshaped(term);
        let (primitive, inputs) = spread.definition()?;
        let once = match primitive {
            Primitive::Tile | Primitive::Expand => Self::of_unit_axes(inputs[0], &spread.dims())?,
            Primitive::Image(
                Image::Resize { method: Resampling::Nearest, pixels: Pixels::TopLeft, factors },
                layout,
            ) if !factors.is_empty() && rounds == 1 => {
                let mut all = Axes::from_elem(1, 4);
                all[layout.spatial_axes(4)].copy_from_slice(&factors);
                return Some(Self { image: inputs[0], factors: all });
            }
            _ => return None,
        };
        match (rounds > 1).then(|| Self::of(once.image, rounds - 1)).flatten() {
            Some(earlier) if earlier.dims() == once.image.dims() => {
                let factors = earlier.factors.iter().zip(&once.factors).map(|(a, b)| a * b).collect();
                Some(Self { image: earlier.image, factors })
            }
            _ => Some(once),
        }
    }

    /// Where `x` is spread to these sizes only along axes of size 1, each of those repeats the axis before it.
    fn of_unit_axes(x: Term<'b>, spread: &[Size]) -> Option<Self> {
        if x.rank() != spread.len() {
            return None;
        }
        let (mut factors, mut repeating) = (Axes::new(), Axes::new());
        for (axis, (from, to)) in x.dims().iter().zip(spread).enumerate() {
            if from == to {
                factors.push(1);
            } else if *from == Size::ONE && to.known()? > 1 {
                *factors.last_mut()? *= to.known()?;
                repeating.push(axis);
            } else {
                return None;
            }
        }
        matches!(factors.len(), 3 | 4).then(|| Self { image: x.squeeze(&repeating), factors })
    }

    fn dims(&self) -> Dims {
        self.image.dims().iter().zip(&self.factors).map(|(size, &factor)| size * &factor.into()).collect()
    }
}

/// The layout of the op on images that a value comes from, if it does.
fn layout_before(mut image: Term) -> Option<Layout> {
    for _ in 0..LOOK_BACK {
        let (primitive, inputs) = image.definition()?;
        let keeps_axes = primitive.is_reshape() && long_sizes(&inputs[0].dims()) == long_sizes(&image.dims());
        image = match primitive {
            Primitive::Image(_, layout) => return Some(layout),
            Primitive::Concat(_) => inputs[0],
            _ if keeps_axes || primitive.is_elementwise() => inputs.into_iter().find(|input| !input.is_weights())?,
            _ => return None,
        };
    }
    None
}
