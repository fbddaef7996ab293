//! TensorFlow spells a dilated convolution as a plain one between `SpaceToBatchND` and `BatchToSpaceND`.
//!
//! This works on the graph, where those are still one node each.

use std::borrow::Cow;

use crate::graph::{Graph, Port};
use crate::ops::{Attr, Window};
use crate::pattern::{Match, NewNode, OrSkip, Pattern, Rewrite, Rule, Skip, View, apply_rules};
use crate::tensor::{DType, Tensor};
use crate::transforms::shared::margins::net_padding;
use crate::{Log, Result};

pub(in crate::export) fn dilated(graph: &Graph) -> Result<Cow<'_, Graph>> {
    let has_some = |graph: &Graph| graph.nodes().any(|(_, node)| node.op() == "BatchToSpaceND");
    if !graph.with_bodies().any(has_some) {
        return Ok(Cow::Borrowed(graph));
    }
    let mut graph = graph.clone();
    apply_rules(&mut graph, &[Rule::new("dilated convolutions", pattern(), dilate)], &mut Log::default())?;
    Ok(Cow::Owned(graph))
}

fn pattern() -> Pattern {
    let any = |name| Pattern::any().capture(name);
    let split = || Pattern::op("SpaceToBatchND").inputs(["image", "block", "paddings"].map(any));
    let conv = |image| {
        let conv = Pattern::ops(&["Conv2D", "DepthwiseConv2dNative", "Conv3D"]).inputs([image, any("filter")]);
        conv.capture("conv")
    };
    let widened = Pattern::op("ExpandDims").inputs([split(), any("added_axis")]);
    let line = Pattern::op("Squeeze").inputs([conv(widened)]).capture("squeeze");
    Pattern::op("BatchToSpaceND").inputs([Pattern::either([conv(split()), line]), any("block_back"), any("crops")])
}

/// The distance between taps along each axis.
fn block(view: View, port: Port) -> Option<Vec<i64>> {
    let rates = view.fact(port).ints()?;
    rates.iter().all(|rate| (1..=i32::MAX.into()).contains(rate)).then_some(rates)
}

/// The spatial axis that a 1-D layer adds before its convolution and drops after it.
fn added_axis(view: View, found: &Match) -> Option<usize> {
    let added = view.fact(found.port("added_axis")).int()?.rem_euclid(4);
    let dropped = view[found.node("squeeze")].attr("squeeze_dims").and_then(Attr::ints)?;
    let is_undone = matches!(dropped[..], [axis] if axis.rem_euclid(4) == added);
    (is_undone && matches!(added, 1 | 2)).then(|| added as usize - 1)
}

fn dilate(view: View, found: &Match) -> Result<Rewrite, Skip> {
    let conv = view[found.node("conv")].operation();
    let window = Window::of(conv)?;
    Skip::unless(!window.channels_first, "its channels come first")?;
    Skip::unless(window.slides.iter().all(|it| (it.stride, it.dilation) == (1, 1)), "it has strides or dilations")?;
    let mut rates = block(view, found.port("block")).or_keep("its block is not constant")?;
    Skip::unless(block(view, found.port("block_back")).as_ref() == Some(&rates), "its two blocks differ")?;
    let net = net_padding(view, found.port("paddings"), found.port("crops"), rates.len());
    let mut net = net.or_keep("its padding depends on the image's size")?;

    let mut image = crate::pattern::Value::from(found.port("image"));
    let dtype = conv.required("T", Attr::dtype)?;
    let is_line = found.get("squeeze").is_some();
    if is_line {
        let added = added_axis(view, found).or_keep("it drops another axis than it adds")?;
        Skip::unless(rates.len() == 1, "its block does not cover the line")?;
        rates.insert(added, 1);
        net.splice(2 * added..2 * added, [0, 0]);
        let widened = NewNode::new("ExpandDims").attr("T", dtype).attr("Tdim", DType::INT32);
        image = widened.input(image).input(Tensor::scalar(added as i32 + 1)).into();
    }
    Skip::unless(rates.len() == window.slides.len(), "its block does not cover the image")?;

    // The zeros that the three ops, all told, put before and after each axis. A later pass joins them to the window.
    let mut zeros = vec![0; 2];
    for (axis, slide) in window.slides.iter().enumerate() {
        let taps = view.shape(found.port("filter")).dim(axis).or_keep("the size of its filter is not known")?;
        let own: [usize; 2] = slide.pads(1, taps)?.into();
        for (side, own) in own.into_iter().enumerate() {
            let total = net[2 * axis + side].saturating_add(own as i64 * rates[axis]);
            Skip::unless(total >= 0, "it crops more than it pads")?;
            zeros.push(total);
        }
    }
    zeros.extend([0, 0]);
    let pad = NewNode::new("Pad").attr("T", dtype).attr("Tpaddings", DType::INT64);
    let padded = pad.input(image).input(Tensor::new(&[rates.len() + 2, 2], zeros)?);

    let mut dilated = conv.clone().with("padding", "VALID").with("dilations", [&[1], &rates[..], &[1]].concat());
    for outdated in ["explicit_paddings", "_output_shapes"] {
        dilated.attrs_mut().remove(outdated);
    }
    let mut result = NewNode::new(dilated).input(padded).input(found.port("filter"));
    if is_line {
        let mut squeeze = view[found.node("squeeze")].operation().clone();
        squeeze.attrs_mut().remove("_output_shapes");
        result = NewNode::new(squeeze).input(result);
    }
    Ok(Rewrite::replace(found.root(), result))
}

#[cfg(test)]
mod tests {
    use super::dilated;
    use crate::interpreter::{VerifyOptions, verify};
    use crate::transforms::testing::{ops, with_output};

    /// The ops that are left, once they are seen to give the same values.
    fn ops_after(text: &str) -> String {
        let before = with_output(text);
        let after = dilated(&before).unwrap();
        let outcome = verify(&before, &after, &VerifyOptions::default()).unwrap();
        assert!(outcome.passed, "{outcome}\n{after:?}");
        ops(&after)
    }

    fn on_image(op: &str, padding: &str, crops: &str) -> String {
        ops_after(&format!(
            r#"x = Placeholder() dtype=float shape=shape[2,7,8,3]
            taps = float[2,3,3,2]
            rates = int32[2] {{3, 2}}
            added = int32[2,2] {{1, 1, 2, 2}}
            cut = int32[2,2] {{{crops}}}
            apart = SpaceToBatchND(x, rates, added)
            conv = {op}(apart, taps) strides=[1,1,1,1] padding="{padding}"
            y = BatchToSpaceND(conv, rates, cut)"#
        ))
    }

    #[test]
    fn an_image_is_padded_by_what_is_not_cropped() {
        assert_eq!(on_image("Conv2D", "VALID", "0, 1, 0, 0"), "Pad Conv2D");
        assert_eq!(on_image("DepthwiseConv2dNative", "SAME", "1, 3, 0, 2"), "Pad DepthwiseConv2dNative");
        assert_eq!(on_image("Conv2D", "VALID", "2, 0, 0, 0"), "SpaceToBatchND Conv2D BatchToSpaceND");
    }

    #[test]
    fn a_line_is_dilated_along_its_own_axis() {
        for (axis, taps) in [(1, "1,3"), (2, "3,1")] {
            let line = format!(
                r#"x = Placeholder() dtype=float shape=shape[2,7,3]
                rate = int32[1] {{2}}
                added = int32[1,2] {{4, 1}}
                cut = int32[1,2] {{0, 1}}
                apart = SpaceToBatchND(x, rate, added)
                axis = int32[] {{{axis}}}
                wide = ExpandDims(apart, axis)
                taps = float[{taps},3,2]
                conv = Conv2D(wide, taps) strides=[1,1,1,1] padding="VALID"
                narrow = Squeeze(conv) squeeze_dims=[{axis}]
                y = BatchToSpaceND(narrow, rate, cut)"#
            );
            assert_eq!(ops_after(&line), "ExpandDims Pad Conv2D Squeeze");
        }
    }
}
