use crate::graph::Port;
use crate::ops::{Padding, Slide, Window};
use crate::pattern::{Match, NewNode, OrSkip, Pattern, Rewrite, Rule, Skip, Value, View, apply_rules};
use crate::tensor::{Constant, DType, Tensor, checked_len};
use crate::transforms::Transform;
use crate::transforms::shared::margins::net_padding;

pub(super) const TRANSFORM: Transform = Transform::new(
    "flatten_atrous_conv",
    "Turns SpaceToBatchND, a convolution and BatchToSpaceND into one plain convolution whose filter is spread out \
     with zeros, for runtimes that lack those ops. It takes more arithmetic.",
    |graph, _, log| apply_rules(graph, &[Rule::new("atrous convolutions", pattern(), flatten)], log),
);

fn pattern() -> Pattern {
    let any = |name| Pattern::any().capture(name);
    let split = Pattern::op("SpaceToBatchND").inputs(["image", "block", "paddings"].map(any));
    let conv = Pattern::ops(&["Conv2D", "DepthwiseConv2dNative"]).inputs([split, any("filter")]).capture("conv");
    Pattern::op("BatchToSpaceND").inputs([conv, any("block_back"), any("crops")])
}

/// The distance between taps along each axis.
fn block(view: View, port: Port) -> Option<[usize; 2]> {
    let size = |value: i64| (1..=i32::MAX.into()).contains(&value).then_some(value as usize);
    view.fact(port).ints()?.into_iter().map(size).collect::<Option<Vec<_>>>()?.try_into().ok()
}

/// The filter with `rate - 1` zeros between neighbouring taps.
fn spread(filter: &Constant, [rows, columns, depth, count]: [usize; 4], rates: [usize; 2]) -> Result<Tensor, Skip> {
    let span = |taps: usize, rate: usize| (taps - 1).saturating_mul(rate).saturating_add(1);
    let dims = [span(rows, rates[0]), span(columns, rates[1]), depth, count];
    checked_len(filter.dtype(), &dims)?;
    let dense = filter.to_tensor()?;
    let tap_len = dense.as_bytes()?.len() / (rows * columns);
    let mut bytes = vec![0; dims[0] * dims[1] * tap_len];
    for (index, tap) in dense.as_bytes()?.chunks(tap_len).enumerate() {
        let place = index / columns * rates[0] * dims[1] + index % columns * rates[1];
        bytes[place * tap_len..][..tap_len].copy_from_slice(tap);
    }
    Ok(Tensor::from_bytes(filter.dtype(), &dims, &bytes)?)
}

fn flatten(view: View, found: &Match) -> Result<Rewrite, Skip> {
    let conv = &view[found.node("conv")];
    let window = Window::of(conv.operation())?;
    Skip::unless(view.is_single_use(found.node("conv")), "the convolution has other readers")?;
    Skip::unless(!window.channels_first, "its channels come first")?;
    Skip::unless(window.slides.iter().all(|it| (it.stride, it.dilation) == (1, 1)), "it has strides or dilations")?;
    let rates = block(view, found.port("block")).or_keep("its block is not a constant of two sizes")?;
    Skip::unless(block(view, found.port("block_back")) == Some(rates), "its two blocks differ")?;
    let filter = view.constant(found.port("filter")).or_keep("its filter is not constant; run fold_constants first")?;
    Skip::unless(!filter.is_empty(), "it has no filter")?;
    let taps = <[usize; 4]>::try_from(filter.dims()).ok().or_keep("it has no filter")?;
    let net = net_padding(view, found.port("paddings"), found.port("crops"), 2);
    let net = net.or_keep("its padding depends on the image's size; run set_input_shape first")?;
    let filter = spread(&filter, taps, rates)?;

    // The zeros that the three ops, all told, put before and after each axis, and those that SAME would.
    let (mut zeros, mut same) = (Vec::new(), Vec::new());
    for (axis, slide) in window.slides.iter().enumerate() {
        let own: [usize; 2] = slide.pads(1, taps[axis])?.into();
        for (side, own) in own.into_iter().enumerate() {
            let total = i32::try_from(net[2 * axis + side].saturating_add((own * rates[axis]) as i64)).ok();
            zeros.push(total.filter(|&total| total >= 0).or_keep("it crops more than it pads")?);
        }
        let (before, after) = Slide { padding: Padding::Same, ..*slide }.pads(1, filter.dims()[axis])?;
        same.extend([before as i32, after as i32]);
    }
    let mut image = Value::from(found.port("image"));
    if zeros != same && zeros != [0; 4] {
        let paddings = Tensor::new(&[4, 2], [&[0, 0], &zeros[..], &[0, 0]].concat())?;
        let pad = NewNode::new("Pad").attr("T", filter.dtype()).attr("Tpaddings", DType::INT32);
        image = pad.input(image).input(paddings).into();
    }
    let mut flat = conv.operation().clone().with("padding", if zeros == same { "SAME" } else { "VALID" });
    for newer in ["dilations", "explicit_paddings", "_output_shapes", "_class"] {
        flat.attrs_mut().remove(newer);
    }
    Ok(Rewrite::replace(found.root(), NewNode::new(flat).input(image).input(filter)))
}

#[cfg(test)]
mod tests {
    use crate::transforms::testing::{assert_leaves, assert_same_results, ops, run};

    fn atrous(op: &str, padding: &str, paddings: &str, crops: &str) -> String {
        format!(
            r#"x = float[2,6,7,2]
            filter = float[3,2,2,3]
            block = int32[2] {{2, 3}}
            paddings = int32[2,2] {{{paddings}}}
            crops = int32[2,2] {{{crops}}}
            split = SpaceToBatchND(x, block, paddings)
            conv = {op}(split, filter) strides=[1,1,1,1] dilations=[1,1,1,1] padding="{padding}"
            y = BatchToSpaceND(conv, block, crops)"#
        )
    }

    #[test]
    fn each_padding_gives_the_same_values() {
        for op in ["Conv2D", "DepthwiseConv2dNative"] {
            for (padding, paddings, crops, pad) in [
                ("VALID", "2, 2, 1, 4", "0, 0, 0, 2", ""),
                ("VALID", "0, 0, 0, 2", "0, 0, 0, 2", ""),
                ("VALID", "3, 1, 2, 0", "1, 0, 0, 0", "Pad "),
                ("SAME", "0, 0, 0, 2", "0, 0, 0, 2", "Pad "),
            ] {
                let graph = assert_same_results("flatten_atrous_conv", &atrous(op, padding, paddings, crops), 1e-5);
                assert_eq!(ops(&graph), format!("{pad}{op}"));
                assert!(!format!("{graph:?}").contains("dilations"));
            }
        }
    }

    #[test]
    fn an_unknown_amount_that_is_padded_and_cropped_again_cancels() {
        let computed = "
            extra = Placeholder() dtype=int32 shape=shape[2]
            base = int32[2] {2}
            ends = Add(base, extra)
            0 = int32[1] {0}
            1 = int32[1] {1}
            2 = int32[1] {2}
            zero = int32[] {0}
            one = int32[] {1}
            two = int32[] {2}
            below = StridedSlice(ends, 0, 1, 1) shrink_axis_mask=1
            right = StridedSlice(ends, 1, 2, 1) shrink_axis_mask=1
            more_below = StridedSlice(extra, 0, 1, 1) shrink_axis_mask=1
            more_right = StridedSlice(extra, 1, 2, 1) shrink_axis_mask=1
            pad_rows = Pack(two, below)
            pad_columns = Pack(one, right)
            crop_rows = Pack(zero, more_below)
            crop_columns = Pack(zero, more_right)
            paddings = Pack(pad_rows, pad_columns)
            crops = Pack(crop_rows, crop_columns)";
        let fixed = atrous("Conv2D", "VALID", "", "");
        let graph = fixed.lines().filter(|line| !line.contains("int32[2,2]")).collect::<Vec<_>>().join("\n") + computed;
        let flat = run("flatten_atrous_conv", &graph).0;
        assert!(ops(&flat) == "Conv2D" && format!("{flat:?}").contains("SAME"), "{flat:?}");
        assert_leaves("flatten_atrous_conv", &graph.replace("(extra, 1, 2, 1)", "(extra, 0, 1, 1)"));
    }

    #[test]
    fn look_alikes_stay() {
        let plain = atrous("Conv2D", "VALID", "0, 0, 0, 2", "0, 0, 0, 2");
        for (from, to, reason) in [
            ("strides=[1,1,1,1]", "strides=[1,2,2,1]", "strides"),
            ("crops = int32[2,2] {0,", "crops = int32[2,2] {1,", "crops more"),
            ("(conv, block, crops)", "(conv, other, crops)\nother = int32[2] {3, 2}", "blocks differ"),
            ("(conv, block, crops)", "(conv, block, fed)\nfed = Placeholder() dtype=int32", "set_input_shape"),
            ("float[3,2,2,3]", "Placeholder() dtype=float", "not constant"),
            ("{2, 3}", "{2000000000, 2000000000}", "kept"),
        ] {
            assert!(assert_leaves("flatten_atrous_conv", &plain.replace(from, to)).contains(reason), "{to}");
        }
    }
}
