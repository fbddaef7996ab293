//! Products and convolutions that were fused with their neighbours.

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_PI};

use super::draft::{Draft, Part};
use crate::ops::{Attr, Operation};
use crate::tensor::TensorResult;

/// `FusedPadConv2D` and `FusedResizeAndPadConv2D`.
pub(super) fn padded_convolution<'d>(node: &'d Draft<'d>) -> TensorResult<Vec<Part<'d>>> {
    let [image, paddings, filter] = if node.op.name() == "FusedPadConv2D" {
        node.inputs()?
    } else {
        let [image, size, paddings, filter] = node.inputs()?;
        let resize = Operation::new("ResizeBilinear").with("align_corners", node.flag("resize_align_corners"));
        let mut resized = image.with(resize, size);
        if resized.dtype() != image.dtype() {
            resized = resized.map(Operation::new("Cast").with("DstT", image.dtype()));
        }
        [resized, paddings, filter]
    };
    Ok(vec![image.with(node.inheriting("MirrorPad"), paddings).with(node.inheriting("Conv2D"), filter)])
}

/// What TensorFlow's own optimizer makes: `_Fused` and a layer's op, with the ops that follow it in `fused_ops`.
pub(super) fn with_followers<'d>(node: &'d Draft<'d>) -> TensorResult<Vec<Part<'d>>> {
    let inputs = node.all_inputs();
    let [x, weights, ref arguments @ ..] = inputs[..] else { fail!("it has too few inputs") };
    inputs.iter().try_for_each(|input| input.expect_floats())?;
    let filter_format = node.op.attr("filter_format").and_then(Attr::string).unwrap_or("HWIO");
    ensure!(filter_format == "HWIO", "its filter has the format {filter_format}");
    let padding_list = node.op.attr("padding_list").and_then(Attr::ints).unwrap_or_default();
    ensure!(padding_list.is_empty(), "it has a padding_list");

    let mut arguments = arguments.iter().copied();
    let mut result = x.with(node.inheriting(node.op.name().trim_start_matches("_Fused")), weights);
    for follower in node.op.attr("fused_ops").and_then(Attr::strings).into_iter().flatten() {
        result = followed(result, &String::from_utf8_lossy(follower), &mut arguments)?;
    }
    ensure!(arguments.next().is_none(), "it has more inputs than its fused_ops take");
    Ok(vec![result])
}

fn followed<'d>(x: Part<'d>, op: &str, arguments: &mut impl Iterator<Item = Part<'d>>) -> TensorResult<Part<'d>> {
    let node = x.draft;
    let mut argument = || -> TensorResult<Part<'d>> {
        let Some(next) = arguments.next() else { fail!("it has no input for its fused {op}") };
        Ok(next)
    };
    Ok(match op {
        // A volume's format has no counterpart of its name here.
        "BiasAdd" => {
            let format = if crate::ops::channels_first(node.op)? { "NCHW" } else { "NHWC" };
            x.with(Operation::new(op).with("data_format", format), argument()?)
        }
        "Add" => x + argument()?,
        "FusedBatchNorm" => {
            let inputs = [x, argument()?, argument()?, argument()?, argument()?];
            node.apply(node.inheriting("FusedBatchNormV3").with("is_training", false), &inputs)
        }
        "Relu" | "Relu6" | "Elu" | "Tanh" | "Sigmoid" => x.map(op),
        "LeakyRelu" => x.map(Operation::new(op).with("alpha", node.op.required("leakyrelu_alpha", Attr::float)?)),
        "GeluExact" => x * 0.5 * ((x * FRAC_1_SQRT_2).map("Erf") + 1.0),
        "GeluApproximate" => x * 0.5 * (((x + x * x * x * 0.044_715) * FRAC_2_PI.sqrt()).map("Tanh") + 1.0),
        _ => fail!("its fused {op} is not known"),
    })
}
