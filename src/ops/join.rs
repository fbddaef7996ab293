//! Ops that join tensors along an axis, or split one.

use std::ops::Range;

use super::binary::shared_shape;
use super::copy::{along, concat};
use super::declare::{joined, merge_dims, require, to_dim, wrap_index};
use super::{Attr, Call, Fact, Inference, Semantics};
use crate::tensor::{Dim, Shape, Tensor, TensorResult};

pub(super) const OPS: &[Semantics] = &[
    Semantics::new("Concat", concat_fact, |call| call.run_single(concat_shape, concatenate)),
    Semantics::new("ConcatV2", concat_fact, |call| call.run_single(concat_shape, concatenate)),
    Semantics::new(
        "Pack",
        |node| Some(node.carry(vec![node.output(packed_shape)?], 0..node.inputs.len(), None)),
        |call| call.run_single(packed_shape, pack),
    ),
    Semantics::new("Unpack", |node| split_facts(node, 0, unpacked), |call| split(call, 0, unpacked)),
    Semantics::new("Split", |node| split_facts(node, 1, even_parts), |call| split(call, 1, even_parts)),
    Semantics::new("SplitV", |node| split_facts(node, 0, listed_parts), split_as_listed),
];

/// Which inputs are the parts, and which is the axis.
fn concat_inputs(op: &str, count: usize) -> (Range<usize>, usize) {
    if op == "Concat" { (1..count, 0) } else { (0..count - 1, count - 1) }
}

fn concat_fact(node: &Inference) -> Option<Vec<Fact>> {
    Some(node.carry(vec![node.output(concat_shape)?], concat_inputs(node.op.name(), node.inputs.len()).0, None))
}

fn concat_shape(node: &Inference) -> Option<Shape> {
    let (parts, axis) = concat_inputs(node.op.name(), node.inputs.len());
    let rank = parts.clone().find_map(|part| node.shape(part).rank())?;
    let mut dims = vec![None; rank];
    require(node.shape(axis).rank().is_none_or(|rank| rank <= 1))?;
    if let Some(axis) = node.inputs[axis].int() {
        let axis = wrap_index(axis, rank)?;
        dims[axis] = Some(0);
        for part in parts {
            node.require_rank(part, rank)?;
            for (index, dim) in dims.iter_mut().enumerate() {
                *dim = match (*dim, node.shape(part).dim(index)) {
                    (ours, theirs) if index != axis => merge_dims(ours, theirs)?,
                    (Some(total), Some(size)) => Some(total.checked_add(size)?),
                    _ => None,
                };
            }
        }
    }
    Some(Shape::new(dims))
}

fn concatenate(call: &Call, dims: &[usize]) -> TensorResult<Tensor> {
    let (parts, axis) = concat_inputs(call.op.name(), call.inputs.len());
    concat(&call.inputs[parts].iter().collect::<Vec<_>>(), call.axis_input(axis, dims.len())?)
}

fn packed_shape(node: &Inference) -> Option<Shape> {
    let shape = shared_shape(node)?;
    let (before, after) = shape.dims()?.split_at(wrap_index(node.op.attr("axis")?.int()?, shape.rank()? + 1)?);
    Some(joined(&[before, &[Some(node.inputs.len())], after]))
}

fn pack(call: &Call, dims: &[usize]) -> TensorResult<Tensor> {
    let axis = call.valid(wrap_index(call.op.required("axis", Attr::int)?, dims.len()))?;
    let mut layer = dims.to_vec();
    layer[axis] = 1;
    let layers = call.inputs.iter().map(|input| input.reshaped(&layer)).collect::<TensorResult<Vec<_>>>()?;
    concat(&layers.iter().collect::<Vec<_>>(), axis)
}

/// How a tensor is cut up.
struct Cuts {
    axis: usize,
    /// Each part's size along the axis.
    sizes: Vec<Dim>,
    keeps_axis: bool,
}

impl Cuts {
    fn shape(&self, dims: &[Dim], size: Dim) -> Shape {
        joined(&[&dims[..self.axis], &[size][..self.keeps_axis.into()], &dims[self.axis + 1..]])
    }

    fn apply(&self, call: &Call, input: &Tensor) -> TensorResult<Vec<Tensor>> {
        let (shape, mut end) = (input.shape(), 0);
        let part = |&size: &Dim| {
            let dims = call.valid(self.shape(shape.dims().unwrap_or_default(), size).sizes())?;
            let size = call.valid(size)?;
            end += size;
            along(input, self.axis, end - size, size, 1)?.reshaped(&dims)
        };
        self.sizes.iter().map(part).collect()
    }
}

fn split_facts(node: &Inference, input: usize, rule: fn(&Inference) -> Option<Cuts>) -> Option<Vec<Fact>> {
    let (dims, cuts) = (node.input_dims(input)?, rule(node)?);
    let facts = cuts.sizes.iter().map(|&size| Fact::shaped(cuts.shape(dims, size))).collect();
    Some(node.carry(facts, input..input + 1, None))
}

fn split(call: &Call, input: usize, rule: fn(&Inference) -> Option<Cuts>) -> TensorResult<Vec<Tensor>> {
    call.checked(rule)?.apply(call, &call.inputs[input])
}

fn unpacked(node: &Inference) -> Option<Cuts> {
    let (dims, count) = (node.input_dims(0)?, node.op.output_count()?);
    let axis = wrap_index(node.op.attr("axis")?.int()?, dims.len())?;
    merge_dims(dims[axis], Some(count)).map(|_| Cuts { axis, sizes: vec![Some(1); count], keeps_axis: false })
}

fn even_parts(node: &Inference) -> Option<Cuts> {
    let (dims, count) = (node.input_dims(1)?, node.op.output_count().filter(|&count| count > 0)?);
    let axis = wrap_index(node.scalar(0)??, dims.len())?;
    require(dims[axis].is_none_or(|size| size % count == 0))?;
    Some(Cuts { axis, sizes: vec![dims[axis].map(|size| size / count); count], keeps_axis: true })
}

fn listed_parts(node: &Inference) -> Option<Cuts> {
    cuts_of_sizes(node, &node.vector_of(1, node.op.output_count()?)?)
}

/// The list may be longer than any that a rule reads.
fn split_as_listed(call: &Call) -> TensorResult<Vec<Tensor>> {
    let listed: Vec<_> = call.inputs[1].to_i64s()?.into_iter().map(Some).collect();
    let cuts = call.checked(|node| listed_parts(node).and_then(|_| cuts_of_sizes(node, &listed)))?;
    cuts.apply(call, &call.inputs[0])
}

/// One size may be -1, for all that the others leave.
fn cuts_of_sizes(node: &Inference, listed: &[Option<i64>]) -> Option<Cuts> {
    let dims = node.input_dims(0)?;
    let axis = wrap_index(node.inputs[2].int()?, dims.len())?;
    require(!listed.is_empty() && listed.iter().filter(|&&size| size == Some(-1)).count() <= 1)?;
    let mut sizes = listed.iter().map(|size| to_dim(size.filter(|&size| size != -1))).collect::<Option<Vec<_>>>()?;
    if let Some(total) = dims[axis] {
        let rest = sizes.iter().flatten().try_fold(total, |rest, &size| rest.checked_sub(size))?;
        match &mut sizes.iter_mut().filter(|size| size.is_none()).collect::<Vec<_>>()[..] {
            [] => require(rest == 0)?,
            [only] => **only = Some(rest),
            _ => {}
        }
    }
    Some(Cuts { axis, sizes, keeps_axis: true })
}
