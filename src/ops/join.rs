//! Ops that join tensors along an axis, or split one.

use std::ops::Range;

use super::Class::{Concatenates, MayAlias, Rearranges};
use super::binary::shared_shape;
use super::copy::{along, concat};
use super::declare::{require, size_or_open, to_size, wrap_index};
use super::{Attr, Call, Fact, Inference, Semantics, Size, Sizes};
use crate::tensor::{Tensor, TensorResult};

pub(super) const OPS: &[Semantics] = &[
    Semantics::new("Concat", concat_fact, |call| call.run_single(concat_shape, concatenate)).is(&[Concatenates]),
    Semantics::new("ConcatV2", concat_fact, |call| call.run_single(concat_shape, concatenate)).is(&[Concatenates]),
    Semantics::new(
        "Pack",
        |node| Some(node.carry(vec![node.output(packed_shape)?], 0..node.inputs.len())),
        |call| call.run_single(packed_shape, pack),
    ),
    Semantics::new("Unpack", |node| split_facts(node, 0, unpacked), |call| split(call, 0, unpacked))
        .is(&[Rearranges, MayAlias]),
    Semantics::new("Split", |node| split_facts(node, 1, even_parts), |call| split(call, 1, even_parts)),
    Semantics::new("SplitV", |node| split_facts(node, 0, listed_parts), split_as_listed).is(&[Rearranges, MayAlias]),
];

/// Which inputs are the parts, and which is the axis.
fn concat_inputs(op: &str, count: usize) -> (Range<usize>, usize) {
    if op == "Concat" { (1..count, 0) } else { (0..count - 1, count - 1) }
}

fn concat_fact(node: &Inference) -> Option<Vec<Fact>> {
    Some(node.carry(vec![node.output(concat_shape)?], concat_inputs(node.op.name(), node.inputs.len()).0))
}

fn concat_shape(node: &Inference) -> Option<Sizes> {
    let (parts, axis) = concat_inputs(node.op.name(), node.inputs.len());
    let rank = parts.clone().find_map(|part| node.shape(part).rank())?;
    let mut sizes = vec![Size::UNKNOWN; rank];
    require(node.shape(axis).rank().is_none_or(|rank| rank <= 1))?;
    if let Some(axis) = node.inputs[axis].int() {
        let axis = wrap_index(axis, rank)?;
        sizes[axis] = Size::ZERO;
        for part in parts {
            node.require_rank(part, rank)?;
            let part = node.sizes(part);
            for (index, size) in sizes.iter_mut().enumerate() {
                *size = if index == axis { &*size + &part.size(index) } else { size.merge(&part.size(index))? };
            }
        }
    }
    Some(Sizes::new(sizes))
}

fn concatenate(call: &Call, dims: &[usize]) -> TensorResult<Tensor> {
    let (parts, axis) = concat_inputs(call.op.name(), call.inputs.len());
    concat(&call.inputs[parts].iter().collect::<Vec<_>>(), call.axis_input(axis, dims.len())?)
}

fn packed_shape(node: &Inference) -> Option<Sizes> {
    let shape = shared_shape(node)?;
    let (before, after) = shape.axes()?.split_at(wrap_index(node.op.attr("axis")?.int()?, shape.rank()? + 1)?);
    Some(Sizes::joined(&[before, &[node.inputs.len().into()], after]))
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
    sizes: Vec<Size>,
    keeps_axis: bool,
}

impl Cuts {
    fn shape(&self, dims: &[Size], size: Size) -> Sizes {
        Sizes::joined(&[&dims[..self.axis], &[size][..self.keeps_axis.into()], &dims[self.axis + 1..]])
    }

    fn apply(&self, call: &Call, input: &Tensor) -> TensorResult<Vec<Tensor>> {
        let (shape, mut end) = (Sizes::from(input.shape()), 0);
        let part = |size: &Size| {
            let dims = call.valid(self.shape(shape.axes().unwrap_or_default(), size.clone()).shape().sizes())?;
            let size = call.valid(size.known())?;
            end += size;
            along(input, self.axis, end - size, size, 1)?.reshaped(&dims)
        };
        self.sizes.iter().map(part).collect()
    }
}

fn split_facts(node: &Inference, input: usize, rule: fn(&Inference) -> Option<Cuts>) -> Option<Vec<Fact>> {
    let (dims, cuts) = (node.axes(input)?, rule(node)?);
    let facts = cuts.sizes.iter().map(|size| Fact::sized(cuts.shape(&dims, size.clone()))).collect();
    Some(node.carry(facts, input..input + 1))
}

fn split(call: &Call, input: usize, rule: fn(&Inference) -> Option<Cuts>) -> TensorResult<Vec<Tensor>> {
    call.checked(rule)?.apply(call, &call.inputs[input])
}

fn unpacked(node: &Inference) -> Option<Cuts> {
    let (dims, count) = (node.axes(0)?, node.op.output_count()?);
    let axis = wrap_index(node.op.attr("axis")?.int()?, dims.len())?;
    dims[axis].merge(&count.into()).map(|_| Cuts { axis, sizes: vec![Size::ONE; count], keeps_axis: false })
}

fn even_parts(node: &Inference) -> Option<Cuts> {
    let (dims, count) = (node.axes(1)?, node.op.output_count().filter(|&count| count > 0)?);
    let axis = wrap_index(node.scalar(0)??, dims.len())?;
    require(dims[axis].known().is_none_or(|size| size % count == 0))?;
    Some(Cuts { axis, sizes: vec![dims[axis].quotient(count); count], keeps_axis: true })
}

fn listed_parts(node: &Inference) -> Option<Cuts> {
    cuts_of_sizes(node, &node.vector_of(1, node.op.output_count()?)?)
}

/// The list may be longer than any that a rule reads.
fn split_as_listed(call: &Call) -> TensorResult<Vec<Tensor>> {
    let listed: Vec<_> = call.inputs[1].to_i64s()?.into_iter().map(Size::of).collect();
    let cuts = call.checked(|node| listed_parts(node).and_then(|_| cuts_of_sizes(node, &listed)))?;
    cuts.apply(call, &call.inputs[0])
}

/// One size may be -1, for all that the others leave.
fn cuts_of_sizes(node: &Inference, listed: &[Size]) -> Option<Cuts> {
    let dims = node.axes(0)?;
    let axis = wrap_index(node.inputs[2].int()?, dims.len())?;
    require(!listed.is_empty() && listed.iter().filter(|size| size.number() == Some(-1)).count() <= 1)?;
    let mut sizes = listed.iter().map(size_or_open).collect::<Option<Vec<_>>>()?;
    let taken = sizes.iter().filter(|size| !size.is_unknown());
    let rest = to_size(taken.fold(dims[axis].clone(), |rest, size| &rest - size))?;
    match &mut sizes.iter_mut().filter(|size| size.is_unknown()).collect::<Vec<_>>()[..] {
        [] => drop(rest.merge(&Size::ZERO)?),
        [only] => **only = rest,
        _ => {}
    }
    Some(Cuts { axis, sizes, keeps_axis: true })
}
