use crate::ops::Attr;
use crate::pattern::{Match, NewNode, OrSkip, Pattern, Rewrite, Rule, Skip, View};
use crate::transforms::shared::affine::is_channels_first;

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
    let convolution = Pattern::ops(&["Conv2D", "Conv3D", "DepthwiseConv2dNative"]);
    Rule::new(
        "pads before convolutions",
        convolution.inputs([zero_pad(), Pattern::any().capture("filter")]),
        absorb_pad,
    )
}

fn absorb_pad(view: View, found: &Match) -> Result<Rewrite, Skip> {
    let (convolution, x, filter) = (&view[found.root()], found.port("x"), found.port("filter"));
    (convolution.attr("padding").and_then(Attr::string) == Some("VALID")).or_skip()?;
    Skip::unless(
        found.get("value").is_none_or(|value| view.uniform(value) == Some(0.0)),
        "it does not pad with zeros",
    )?;
    let amounts = view.fact(found.port("amounts")).ints().or_skip()?;
    let ints = |name| convolution.attr(name).and_then(Attr::ints).filter(|it| 2 * it.len() == amounts.len()).or_skip();
    let (strides, dilations, input, kernel) = (ints("strides")?, ints("dilations")?, view.shape(x), view.shape(filter));
    let first_spatial = if is_channels_first(convolution) { 2 } else { 1 };
    let same_amounts = |axis: usize| {
        let Some(window) = axis.checked_sub(first_spatial).filter(|window| window + 2 < strides.len()) else {
            return Some([0, 0]);
        };
        let span = (kernel.dim(window)? as i64 - 1).checked_mul(dilations[axis])?;
        // With a stride of 1, `SAME` pads alike for every size.
        let overhang = if strides[axis] == 1 { 0 } else { (input.dim(axis)? as i64 - 1).checked_rem(strides[axis])? };
        let total = span.checked_sub(overhang)?.max(0);
        Some([total / 2, total - total / 2])
    };
    let is_same = amounts.chunks(2).enumerate().all(|(axis, pair)| same_amounts(axis).is_some_and(|same| same == pair));
    Skip::unless(is_same, "SAME would pad differently, or the size is not known")?;
    Ok(Rewrite::replace(found.root(), NewNode::like(convolution).attr("padding", "SAME").inputs([x, filter])))
}
