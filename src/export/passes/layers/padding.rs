//! Zeros that are put round an image become the padding of the window that reads it.

use crate::export::passes::terms::{filler, inputs_of, name_after};
use crate::ops::Padding;
use crate::program::{Image, PadMode, Pooling, Primitive, Term, Unary};

pub(super) fn absorbed(result: Term) -> Option<Term> {
    let (Primitive::Image(mut op, layout), mut inputs) = result.definition()? else { return None };
    let (padded, rank) = (inputs[0], result.rank());
    let (image, added_axes, margins) = margins(padded)?;
    let spatial = layout.spatial_axes(rank);
    if (0..rank).any(|axis| !spatial.contains(&axis) && margins[axis] != (0, 0)) {
        return None;
    }
    let (slides, pooled) = match &mut op {
        Image::Conv { slides, .. } => (slides, None),
        Image::Pool { kind: Pooling::Max, slides, taps } if rank < 5 && is_never_negative(image) => {
            (slides, Some(taps))
        }
        _ => return None,
    };
    for (slide, (at, axis)) in slides.iter_mut().zip(spatial.enumerate()) {
        let own = match slide.padding {
            Padding::Same => return None,
            Padding::Valid => (0, 0),
            Padding::Explicit(before, after) => (before, after),
        };
        let (before, after) = (own.0 + margins[axis].0, own.1 + margins[axis].1);
        // A pool leaves its padding out, so each window must hold an element of the image.
        if pooled.as_ref().is_some_and(|taps| slide.dilation > 1 || before.max(after) >= taps[at]) {
            return None;
        }
        slide.padding = Padding::Explicit(before, after);
    }
    name_after(padded);
    inputs[0] = image.unsqueeze(&added_axes);
    name_after(result);
    Some(result.builder.apply(Primitive::Image(op, layout), &inputs))
}

/// The zeros before and after one axis.
type Margin = (usize, usize);

/// The tensor that was padded, the axes that a 1-D layer then added, and the margin of each axis of `padded`.
fn margins(padded: Term<'_>) -> Option<(Term<'_>, Vec<usize>, Vec<Margin>)> {
    let (padded, added_axes) = match padded.definition()? {
        (Primitive::Unsqueeze(axes), inputs) => (inputs[0], axes.to_vec()),
        _ => (padded, Vec::new()),
    };
    let inputs = inputs_of(padded, &Primitive::Pad(PadMode::Constant))?;
    let amount = |amount: i64| u16::try_from(amount).ok().map(usize::from);
    let amounts = inputs[1].ints()?.into_iter().map(amount).collect::<Option<Vec<_>>>()?;
    let (before, after) = amounts.split_at(padded.rank());
    let mut margins: Vec<_> = before.iter().copied().zip(after.iter().copied()).collect();
    added_axes.iter().for_each(|&axis| margins.insert(axis, (0, 0)));
    (filler(inputs[2]) == Some(0.0)).then_some((inputs[0], added_axes, margins))
}

fn is_never_negative(image: Term) -> bool {
    match image.definition() {
        Some((Primitive::Unary(Unary::Relu), _)) => true,
        Some((Primitive::Unary(Unary::Clip { low, high }), _)) => low.min(high) >= 0.0,
        _ => false,
    }
}
