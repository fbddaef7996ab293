//! What cannot be written as C.

use super::fixed_sizes::is_fixed;
use super::syntax::has_type;
use crate::export::lower::Obstacle;
use crate::program::{Image, PadMode, Primitive, Program, Size, Step, Type, Value};

/// Sizes are `int` constants in C, and sums of two must not overflow.
const MOST_ELEMENTS: usize = 1 << 30;

fn obstacle(name: &str, reason: String) -> Obstacle {
    Obstacle { name: name.into(), op: "in a function".into(), reason }
}

fn node_of(tensor: &str) -> &str {
    tensor.rsplit_once(':').map_or(tensor, |(node, _)| node)
}

/// The inputs whose sizes are open, each with the flag that would fix them.
pub(super) fn open_inputs(program: &Program) -> Vec<Obstacle> {
    let example = |(axis, size): (usize, &Size)| match size.known() {
        Some(size) => size.to_string(),
        None => if axis == 0 { "1" } else { "SIZE" }.into(),
    };
    let mut found = Vec::new();
    for (ty, name) in program.main.params.iter().map(|&param| program.ty(param)).zip(&program.input_names) {
        if has_type(ty.dtype) && !is_fixed(ty) {
            let sizes = ty.dims.iter().enumerate().map(example).collect::<Vec<_>>().join(",");
            let reason =
                format!("its shape is {}, and C needs fixed sizes; give --input_shape={name}={sizes}", ty.shape());
            found.push(obstacle(node_of(name), reason));
        }
    }
    found
}

/// Each node that C cannot express. One that only takes over what is amiss with its inputs is not among them.
pub(super) fn all(program: &Program) -> Vec<Obstacle> {
    let fault = |value: &Value| type_fault(program.ty(*value));
    let is_constant = |value: &Value| program.constant(*value).is_some();
    let inputs = program.main.params.iter().zip(&program.input_names);
    let outputs = program.main.results.iter().zip(&program.output_names).filter(|(value, _)| is_constant(value));
    let mut found: Vec<_> =
        inputs.chain(outputs).filter_map(|(value, name)| Some(obstacle(node_of(name), fault(value)?))).collect();
    for step in program.all_steps() {
        if step.inputs.iter().all(|input| is_constant(input) || fault(input).is_none()) {
            let params = step.blocks.iter().flat_map(|block| &block.params);
            let reason = step.outputs.iter().chain(params).chain(&step.inputs).find_map(fault);
            found.extend(reason.or_else(|| step_fault(program, step)).map(|reason| obstacle(&step.name, reason)));
        }
    }
    found
}

fn type_fault(ty: &Type) -> Option<String> {
    match ty.shape().element_count() {
        _ if !has_type(ty.dtype) => Some(format!("C has no type for {}", ty.dtype)),
        _ if ty.is_sequence => Some("the items of its list may differ in shape".into()),
        _ if !is_fixed(ty) => Some("the size of its result depends on values, and C needs fixed sizes".into()),
        Some(..=MOST_ELEMENTS) => None,
        _ => Some(format!("a tensor has more than {MOST_ELEMENTS} elements")),
    }
}

/// What is amiss even though the sizes are known.
fn step_fault(program: &Program, step: &Step) -> Option<String> {
    let are_constant = |inputs: &[Value]| inputs.iter().all(|&input| program.constant(input).is_some());
    let sizes = |value| program.ty(value).sizes().unwrap_or_default();
    let len = |value| program.ty(value).shape().element_count();
    let reason = match &step.primitive {
        Primitive::Slice { .. } if !are_constant(&step.inputs[1..]) => "its bounds depend on values",
        Primitive::Pad(_) if !are_constant(&step.inputs[1..2]) => "its amounts depend on values",
        Primitive::Pad(PadMode::Reflect) => {
            let (dims, amounts) = (sizes(step.inputs[0]), program.ints(step.inputs[1])?);
            let is_too_wide = |(&amount, &size): (&i64, &usize)| amount > 0 && amount >= size as i64;
            amounts.iter().zip(dims.iter().cycle()).any(is_too_wide).then_some("it mirrors more than there is")?
        }
        Primitive::NonZero | Primitive::Unique | Primitive::SuppressBoxes | Primitive::Sequence(_) => {
            "the size of its result depends on values, and C needs fixed sizes"
        }
        reshape if reshape.is_reshape() && len(step.inputs[0]) != len(step.outputs[0]) => {
            "its elements do not fill its shape"
        }
        Primitive::Image(Image::Conv { groups, .. }, _) if sizes(step.outputs[0]).last()? % groups != 0 => {
            "its channels do not divide into its groups"
        }
        Primitive::TopK if sizes(step.outputs[0]).last() > sizes(step.inputs[0]).last() => {
            "it keeps more than there is"
        }
        Primitive::ArgMax { axis, .. } if sizes(step.inputs[0])[*axis] == 0 => "it chooses among no elements",
        Primitive::GatherElements(axis) => {
            let (dims, places) = (sizes(step.inputs[0]), sizes(step.inputs[1]));
            let is_beyond = (0..dims.len()).any(|at| at != *axis && places[at] > dims[at]);
            is_beyond.then_some("it has more indices than there are elements")?
        }
        Primitive::GatherNd { batch_dims } => {
            let differ = sizes(step.inputs[0]).get(..*batch_dims) != sizes(step.inputs[1]).get(..*batch_dims);
            differ.then_some("its indices are for another batch")?
        }
        _ => return None,
    };
    Some(reason.into())
}
