//! The inputs and attributes of the node that each step becomes.

use super::messages::{Node, data_type, words};
use super::ops::op_type;
use super::writer::Writer;
use crate::ops::{Padding, Slide};
use crate::program::{
    Binary, Combine, Image, Layout, PadMode, Pixels, Primitive, Reduction, Resampling, Sequence, Step, Unary,
};
use crate::tensor::{Constant, DType, Tensor, TensorResult};

pub(super) const ML_DOMAIN: &str = "ai.onnx.ml";
pub(super) const ML_OPSET: u32 = 2;

pub(super) fn node(writer: &mut Writer, step: &Step) -> TensorResult<Node> {
    let program = writer.program;
    let op = op_type(&step.primitive, step.inputs.len());
    match step.primitive {
        Primitive::Reshape { kept } => return reshape(writer, step, kept),
        Primitive::Loop => return repeat(writer, step),
        _ => {}
    }
    let mut node = Node::new(op, step.inputs.iter().map(|&input| writer.name(input)));
    let dtype = program.ty(step.inputs[0]).dtype;
    Ok(match &step.primitive {
        Primitive::Unary(Unary::LeakyRelu(alpha)) => node.float("alpha", *alpha),
        Primitive::Unary(Unary::HardSigmoid { slope, offset }) => node.float("alpha", *slope).float("beta", *offset),
        Primitive::Unary(Unary::Gelu { by_tanh: true }) => node.text("approximate", "tanh"),
        Primitive::Unary(Unary::Clip { low, high }) => {
            for bound in [*low, *high] {
                node.inputs.push(writer.setting(Tensor::from_f64s(dtype, &[], &[bound])?)?);
            }
            node
        }
        Primitive::Binary(Binary::Rem) => node.int("fmod", 1),
        Primitive::Binary(Binary::ShiftLeft) => node.text("direction", "LEFT"),
        Primitive::Binary(Binary::ShiftRight) => node.text("direction", "RIGHT"),
        Primitive::Cast(to) => node.int("to", data_type(*to)?),
        Primitive::Dequantize { axis } if program.ty(step.inputs[1]).rank() > 0 => node.int("axis", *axis),
        Primitive::Reduce { kind, axes, keep_dims } => {
            if *kind == Reduction::Sum || writer.opset >= 18 {
                node.inputs.push(writer.ints(axes.clone())?);
            } else {
                node = node.ints("axes", axes.clone());
            }
            node.int("keepdims", *keep_dims)
        }
        Primitive::ArgMax { axis, .. } => node.int("axis", *axis).int("keepdims", 0),
        Primitive::CumSum { axis, exclusive, reverse } => {
            node.inputs.push(writer.setting(Tensor::scalar(*axis as i64))?);
            node.int("exclusive", *exclusive).int("reverse", *reverse)
        }
        Primitive::LayerNorm { axis, epsilon } => {
            node.int("axis", *axis as i64 - program.ty(step.inputs[0]).rank() as i64).float("epsilon", *epsilon)
        }
        Primitive::Softmax { axis, .. }
        | Primitive::Concat(axis)
        | Primitive::Gather(axis)
        | Primitive::GatherElements(axis) => node.int("axis", *axis),
        Primitive::Recurrent(recurrence) => super::recurrent::node(node, recurrence, program.ty(step.inputs[2]))?,
        Primitive::Image(image_op, layout) => {
            ensure!(*layout == Layout::ChannelsFirst, "ONNX has no {op} with the channels last");
            image(writer, step, image_op, node)?
        }
        Primitive::Squeeze(axes) | Primitive::Unsqueeze(axes) => {
            node.inputs.push(writer.ints(axes.clone())?);
            node
        }
        Primitive::Transpose(order) => node.ints("perm", order.clone()),
        Primitive::Split { axis, sizes } => {
            node.inputs.push(writer.ints(sizes.clone())?);
            node.int("axis", *axis)
        }
        Primitive::Slice { axes, steps } => {
            node.inputs.extend([writer.ints(axes.clone())?, writer.ints(steps.clone())?]);
            node
        }
        Primitive::Pad(PadMode::Reflect) => {
            node.inputs.pop();
            node.text("mode", "reflect")
        }
        Primitive::GatherNd { batch_dims: count @ 1.. } => node.int("batch_dims", *count),
        Primitive::ScatterNd(combine) => match combine {
            Combine::Replace => node,
            Combine::Add => node.text("reduction", "add"),
            Combine::Mul => node.text("reduction", "mul"),
            Combine::Max => node.text("reduction", "max"),
            Combine::Min => node.text("reduction", "min"),
        },
        Primitive::Unique => node.int("sorted", 0),
        Primitive::Lookup { keys, values, default } => lookup(node, keys, values, default)?,
        Primitive::Random { dtype, .. } => {
            let like = writer.helper(Node::new("ConstantOfShape", node.inputs));
            Node::new(op, [like]).int("dtype", data_type(*dtype)?)
        }
        Primitive::Sequence(Sequence::Unstack) => node.int("keepdims", 0),
        Primitive::Sequence(Sequence::Stack) => node.int("axis", 0).int("new_axis", 1),
        Primitive::Sequence(Sequence::Concat) => node.int("axis", 0),
        Primitive::If => node
            .graph("then_branch", writer.inner(&step.blocks[0], "then")?)
            .graph("else_branch", writer.inner(&step.blocks[1], "else")?),
        _ => node,
    })
}

/// To ONNX a size of 0 means the input's, unless it is told otherwise.
fn reshape(writer: &mut Writer, step: &Step, kept: usize) -> TensorResult<Node> {
    let (x, numbers) = (writer.name(step.inputs[0]), writer.program.ints(step.inputs[1]));
    if kept > 0 {
        let Some(numbers) = numbers else { fail!("it keeps axes, and its sizes are not constant") };
        return Ok(Node::new("Reshape", [x, writer.ints(std::iter::repeat_n(0, kept).chain(numbers))?]));
    }
    let node = Node::new("Reshape", [x, writer.name(step.inputs[1])]);
    let may_have_zero = numbers.is_none_or(|numbers| numbers.contains(&0));
    Ok(if may_have_zero && writer.opset >= 14 { node.int("allowzero", 1) } else { node })
}

fn repeat(writer: &mut Writer, step: &Step) -> TensorResult<Node> {
    let is_endless = writer.program.ints(step.inputs[0]).is_some_and(|count| count == [i64::MAX]);
    let most_passes = if is_endless { String::new() } else { writer.name(step.inputs[0]) };
    let inputs: Vec<_> =
        [most_passes].into_iter().chain(step.inputs[1..].iter().map(|&input| writer.name(input))).collect();
    Ok(Node::new("Loop", inputs).graph("body", writer.inner(&step.blocks[0], "body")?))
}

fn image(writer: &mut Writer, step: &Step, op: &Image, mut node: Node) -> TensorResult<Node> {
    let program = writer.program;
    let x = program.ty(step.inputs[0]);
    let filter_taps =
        || program.ty(step.inputs[1]).dims[2..].iter().filter_map(|size| size.known()).collect::<Vec<_>>();
    Ok(match op {
        Image::Conv { slides, groups } => sliding(node, slides, &filter_taps())?.int("group", *groups),
        Image::ConvTranspose { slides, extra } => {
            sliding(node, slides, &filter_taps())?.ints("output_padding", extra.clone())
        }
        Image::Pool { slides, taps, .. } => sliding(node, slides, taps)?,
        Image::Resize { method, pixels, factors } => {
            let sizes = node.inputs.split_off(1);
            node.inputs.push(String::new());
            if factors.is_empty() {
                let all_sizes = resized_shape(writer, step, sizes)?;
                node.inputs.extend([String::new(), all_sizes]);
            } else {
                let scales = [1, 1].iter().chain(factors).map(|&factor| factor as f32).collect();
                node.inputs.push(writer.setting(Tensor::vector(scales))?);
            }
            resampling(node, *method, *pixels)
        }
        Image::DepthToSpace(block) | Image::SpaceToDepth(block) => node.int("blocksize", *block),
        Image::LocalResponseNorm { radius, bias, alpha, beta } => {
            let size = 2 * radius + 1;
            node.int("size", size).float("alpha", alpha * size as f32).float("beta", *beta).float("bias", *bias)
        }
        Image::ScaleAndShift => {
            let channels = program.ty(step.inputs[1]).sizes().unwrap_or_default();
            // The variance and epsilon add up to exactly 1 in every type. Some runtimes refuse an epsilon of 0.
            let epsilon = 1.0 / 256.0;
            for statistic in [0.0, 1.0 - epsilon] {
                let values = vec![statistic; channels.iter().product()];
                node.inputs.push(writer.setting(Tensor::from_f64s(x.dtype, &channels, &values)?)?);
            }
            node.float("epsilon", epsilon as f32)
        }
    })
}

fn sliding(node: Node, slides: &[Slide], taps: &[usize]) -> TensorResult<Node> {
    let mut node = node.ints("kernel_shape", taps.to_vec()).ints("strides", slides.iter().map(|slide| slide.stride));
    if slides.iter().any(|slide| slide.dilation > 1) {
        node = node.ints("dilations", slides.iter().map(|slide| slide.dilation));
    }
    if slides.iter().any(|slide| slide.padding == Padding::Same) {
        let is_plain = slides.iter().all(|slide| slide.padding == Padding::Same && slide.dilation == 1);
        ensure!(is_plain, "runtimes cannot work out its padding");
        return Ok(node.text("auto_pad", "SAME_UPPER"));
    }
    let pads = slides.iter().map(|slide| slide.pads(1, 1)).collect::<TensorResult<Vec<_>>>()?;
    Ok(node.ints("pads", pads.iter().map(|pads| pads.0).chain(pads.iter().map(|pads| pads.1))))
}

/// ONNX wants the batch and the channels with the new sizes.
fn resized_shape(writer: &mut Writer, step: &Step, spatial: Vec<String>) -> TensorResult<String> {
    if let Some(sizes) = writer.program.ty(step.outputs[0]).sizes() {
        return writer.ints(sizes);
    }
    let image = writer.name(step.inputs[0]);
    let bounds = [writer.helper(Node::new("Shape", [image])), writer.ints([0])?, writer.ints([2])?];
    let leading = writer.helper(Node::new("Slice", bounds));
    Ok(writer.helper(Node::new("Concat", [leading].into_iter().chain(spatial)).int("axis", 0)))
}

fn resampling(node: Node, method: Resampling, pixels: Pixels) -> Node {
    let coordinates = match pixels {
        Pixels::TopLeft => "asymmetric",
        Pixels::AlignCorners => "align_corners",
        Pixels::Centers => "half_pixel",
    };
    let node = node.text("coordinate_transformation_mode", coordinates);
    match (method, pixels) {
        (Resampling::Nearest, Pixels::TopLeft) => node.text("mode", "nearest").text("nearest_mode", "floor"),
        (Resampling::Nearest, _) => node.text("mode", "nearest").text("nearest_mode", "round_prefer_ceil"),
        (Resampling::Linear, _) => node.text("mode", "linear"),
        (Resampling::Cubic, Pixels::Centers) => {
            node.text("mode", "cubic").float("cubic_coeff_a", -0.5).int("exclude_outside", 1)
        }
        (Resampling::Cubic, _) => node.text("mode", "cubic").float("cubic_coeff_a", -0.75),
    }
}

fn lookup(mut node: Node, keys: &Constant, values: &Constant, default: &Constant) -> TensorResult<Node> {
    node.domain = ML_DOMAIN;
    for (role, constant) in [("keys", keys), ("values", values)] {
        let tensor = constant.to_tensor()?;
        node = match tensor.dtype() {
            DType::STRING => node.texts(&format!("{role}_strings"), words(&tensor)?),
            DType::INT64 => node.ints(&format!("{role}_int64s"), tensor.to_i64s()?),
            DType::FLOAT => node.floats(&format!("{role}_floats"), tensor.values::<f32>()?.iter().copied()),
            other => fail!("ONNX has no table whose {role} are {other}"),
        };
    }
    let default = default.to_tensor()?;
    Ok(match default.dtype() {
        DType::STRING => node.text("default_string", default.item::<bytes::Bytes>()?),
        DType::INT64 => node.int("default_int64", default.to_i64()?),
        _ => node.float("default_float", default.item()?),
    })
}
