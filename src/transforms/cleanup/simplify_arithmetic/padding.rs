use crate::ops::{Class, Padding, Slide, Window};
use crate::pattern::{Match, NewNode, OrSkip, Pattern, Rewrite, Rule, Skip, View};
use crate::tensor::Shape;

fn zero_pad() -> Pattern {
    let operands = || [Pattern::any().capture("x"), Pattern::constant().capture("amounts")];
    let with_value = operands().into_iter().chain([Pattern::constant().capture("value")]);
    Pattern::either([Pattern::op("Pad").inputs(operands()), Pattern::op("PadV2").inputs(with_value)])
}

pub(super) fn empty_pad() -> Rule<'static> {
    Rule::new("pads", zero_pad(), |view, found| {
        (view.uniform(found.port("amounts")) == Some(0.0)).or_skip()?;
        Ok(Rewrite::forward(found.root(), found.port("x")))
    })
}

pub(super) fn pad_into_same() -> Rule<'static> {
    let convolution = Pattern::class(Class::Convolution);
    Rule::new(
        "pads before convolutions",
        convolution.inputs([zero_pad(), Pattern::any().capture("filter")]),
        absorb_pad,
    )
}

fn absorb_pad(view: View, found: &Match) -> Result<Rewrite, Skip> {
    let (convolution, x, filter) = (&view[found.root()], found.port("x"), found.port("filter"));
    let window = Window::of(convolution.operation())?;
    window.slides.iter().all(|slide| slide.padding == Padding::Valid).or_skip()?;
    Skip::unless(
        found.get("value").is_none_or(|value| view.uniform(value) == Some(0.0)),
        "it does not pad with zeros",
    )?;
    let amounts = view.fact(found.port("amounts")).ints().or_skip()?;
    let same = same_amounts(&window, &view.shape(x), &view.shape(filter));
    Skip::unless(same == Some(amounts), "SAME would pad differently, or the size is not known")?;
    Ok(Rewrite::replace(found.root(), NewNode::like(convolution).attr("padding", "SAME").inputs([x, filter])))
}

/// What `SAME` pads before and after each axis of the image.
fn same_amounts(window: &Window, image: &Shape, filter: &Shape) -> Option<Vec<i64>> {
    let mut amounts = vec![0; 2 * window.rank()];
    for (index, (slide, axis)) in window.slides.iter().zip(window.spatial_axes()).enumerate() {
        // With a stride of 1, `SAME` pads alike for every size.
        let size = if slide.stride == 1 { 1 } else { image.dim(axis)? };
        let (before, after) = Slide { padding: Padding::Same, ..*slide }.pads(size, filter.dim(index)?).ok()?;
        (amounts[2 * axis], amounts[2 * axis + 1]) = (before as i64, after as i64);
    }
    Some(amounts)
}
