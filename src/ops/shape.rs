//! Ops that read a tensor's shape, or change it and leave the elements in their order.

use super::Class::{MayAlias, Rearranges, Reshapes};
use super::declare::{index_tensor, merge_dims, require, size_or_open, wrap_index};
use super::{Attr, Call, Fact, Inference, Operation, Semantics, ShapeRule, Size, Sizes};
use crate::support::limits;
use crate::tensor::{DType, Shape, Tensor, TensorResult};

pub(super) const OPS: &[Semantics] = &[
    Semantics::new("Shape", shape_facts, |call| from_shapes(call, shape_facts)),
    Semantics::new("ShapeN", shape_facts, |call| from_shapes(call, shape_facts)),
    Semantics::new("Size", size_fact, |call| from_shapes(call, size_fact)),
    Semantics::new("Rank", rank_fact, |call| from_shapes(call, rank_fact)),
    Semantics::new("BroadcastArgs", broadcast_args, |call| from_shapes(call, broadcast_args)),
    Semantics::new("BroadcastGradientArgs", broadcast_axes, |call| from_shapes(call, broadcast_axes)),
    Semantics::new("ConcatOffset", concat_offsets, |call| from_shapes(call, concat_offsets)),
    single!("Reshape", reshaped_shape, reshape, carries 0..1).is(&[Reshapes, Rearranges, MayAlias]),
    single!("ExpandDims", expanded_shape, reshape, carries 0..1).is(&[Reshapes, Rearranges, MayAlias]),
    single!("Squeeze", squeezed_shape, reshape, carries 0..1).is(&[Reshapes, Rearranges, MayAlias]),
];

/// The kernel of an op whose rule already gives its values.
fn from_shapes(call: &Call, rule: ShapeRule) -> TensorResult<Vec<Tensor>> {
    call.checked(|node| rule(node)?.iter().map(|fact| fact.value()?.to_tensor().ok()).collect())
}

/// Sizes as an integer tensor of these dimensions. `None` if the dtype cannot hold one.
fn sizes_fact(dtype: DType, dims: &[usize], sizes: &[Size]) -> Option<Fact> {
    let known: Vec<_> = sizes.iter().filter_map(Size::known).collect();
    index_tensor(dtype, &[known.len()], &known).ok()?;
    Some(Fact::partial(dtype, dims, sizes.to_vec()))
}

fn vector_fact(op: &Operation, dtype_attr: &str, sizes: Option<&[Size]>) -> Option<Fact> {
    let Some(sizes) = sizes else { return Some(Fact::shaped(Shape::new([None]))) };
    sizes_fact(op.attr(dtype_attr).and_then(Attr::dtype)?, &[sizes.len()], sizes)
}

fn shape_facts(node: &Inference) -> Option<Vec<Fact>> {
    node.inputs.iter().map(|input| vector_fact(node.op, "out_type", input.sizes().axes())).collect()
}

fn size_fact(node: &Inference) -> Option<Vec<Fact>> {
    let count = node.sizes(0).axes().map_or(Size::UNKNOWN, Size::product);
    Some(vec![sizes_fact(node.op.attr("out_type")?.dtype()?, &[], &[count])?])
}

fn rank_fact(node: &Inference) -> Option<Vec<Fact>> {
    Some(vec![sizes_fact(DType::INT32, &[], &[node.shape(0).rank().into()])?])
}

fn broadcast_args(node: &Inference) -> Option<Vec<Fact>> {
    let shape = node.spelt_sizes(0)?.broadcast(&node.spelt_sizes(1)?)?;
    Some(vec![vector_fact(node.op, "T", shape.axes())?])
}

/// For each of two shapes, the axes of their broadcast along which it has size 1. Equal shapes have none.
fn broadcast_axes(node: &Inference) -> Option<Vec<Fact>> {
    let shapes = [node.spelt_sizes(0)?, node.spelt_sizes(1)?];
    let rank = shapes[0].broadcast(&shapes[1])?.rank()?;
    let sizes = [shapes[0].shape().sizes()?, shapes[1].shape().sizes()?];
    let axes = |own: &Vec<usize>| {
        let repeats = |axis: &usize| (axis + own.len()).checked_sub(rank).is_none_or(|axis| own[axis] == 1);
        let axes: Vec<_> = (0..rank).filter(|axis| sizes[0] != sizes[1] && repeats(axis)).map(Size::from).collect();
        vector_fact(node.op, "T", Some(&axes))
    };
    sizes.iter().map(axes).collect()
}

fn concat_offsets(node: &Inference) -> Option<Vec<Fact>> {
    let rank = node.inputs.get(1)?.shape.dim(0)?;
    let (axis, first) = (wrap_index(node.scalar(0)??, rank)?, node.spelt_sizes(1)?);
    let mut offset = vec![Size::ZERO; rank];
    let next = |input| {
        let shape = node.spelt_sizes(input).filter(|shape| shape.rank() == Some(rank))?;
        require((0..rank).all(|other| other == axis || shape.size(other).merge(&first.size(other)).is_some()))?;
        let fact = vector_fact(node.op, "shape_type", Some(&offset));
        offset[axis] = &offset[axis] + &shape.size(axis);
        fact
    };
    (1..node.inputs.len()).map(next).collect()
}

fn reshape(call: &Call, dims: &[usize]) -> TensorResult<Tensor> {
    call.inputs[0].reshaped(dims)
}

fn reshaped_shape(node: &Inference) -> Option<Sizes> {
    require(node.shape(1).rank()? <= 1)?;
    let target = node.inputs[1].symbolic_elements().filter(|target| target.len() <= limits::RANK)?;
    let is_open = |size: &Size| size.number() == Some(-1);
    require(target.iter().filter(|size| is_open(size)).count() <= 1)?;
    let mut axes = target.iter().map(size_or_open).collect::<Option<Vec<_>>>()?;
    if let Some(input) = node.axes(0) {
        let unsure: Vec<_> = (0..axes.len()).filter(|&axis| axes[axis].known().is_none()).collect();
        let others = |axis: usize| [&axes[..axis], &axes[axis + 1..]].concat();
        if let Some(axis) = target.iter().position(is_open) {
            axes[axis] = open_size(&input, &others(axis));
        } else if let [axis] = unsure[..]
            && !axes.contains(&Size::ZERO)
        {
            axes[axis] = axes[axis].merge(&open_size(&input, &others(axis)))?;
        }
    }
    let sizes = Sizes::new(axes);
    merge_dims(sizes.shape().element_count(), node.shape(0).element_count()).map(|_| sizes)
}

/// What `Reshape` makes of a -1 beside the `others`. If one of those is 0, it leaves out the zeros of both shapes.
fn open_size(input: &[Size], others: &[Size]) -> Size {
    let (mut rest, mut divisor, mut cancelled) = (input.to_vec(), Size::ONE, Size::ONE);
    for size in others {
        match (size.known(), rest.iter().position(|own| own.is_same(size))) {
            (Some(0), _) => {}
            (Some(_), _) => divisor = &divisor * size,
            (None, Some(axis)) => cancelled = &cancelled * &rest.remove(axis),
            (None, None) => return Size::UNKNOWN,
        }
    }
    let is_fixed = rest.iter().all(|size| size.known().is_some());
    if others.contains(&Size::ZERO) {
        if !is_fixed {
            return Size::UNKNOWN;
        }
        rest.retain(|size| *size != Size::ZERO);
    }
    let Some(divisor) = divisor.known() else { return Size::UNKNOWN };
    let size = Size::product(&rest).quotient(divisor);
    let may_be_zero: Vec<_> = rest.iter().filter(|size| size.known().is_none_or(|size| size == 0)).collect();
    match may_be_zero[..] {
        _ if cancelled == Size::ONE => size,
        [] => size,
        // Only then is the result a function of `size` and `cancelled` alone, as a formula must be.
        [only] if size == *only && size.is_formula() => size.unless_empty(&cancelled),
        _ => Size::UNKNOWN,
    }
}

fn expanded_shape(node: &Inference) -> Option<Sizes> {
    let axes = node.axes(0)?;
    let Some(axis) = node.inputs[1].int() else { return Some(Sizes::new(vec![Size::UNKNOWN; axes.len() + 1])) };
    let (before, after) = axes.split_at(wrap_index(axis, axes.len() + 1)?);
    Some(Sizes::joined(&[before, &[Size::ONE], after]))
}

fn squeezed_shape(node: &Inference) -> Option<Sizes> {
    let (sizes, squeezed) = (node.axes(0)?, node.op.attr("squeeze_dims")?.ints()?);
    if squeezed.is_empty() {
        return Some(node.shape(0).sizes()?.into_iter().filter(|&size| size != 1).map(Size::from).collect());
    }
    let mut kept: Vec<_> = sizes.iter().cloned().map(Some).collect();
    for axis in squeezed {
        let axis = wrap_index(axis, sizes.len())?;
        sizes[axis].merge(&Size::ONE)?;
        kept[axis] = None;
    }
    Some(kept.into_iter().flatten().collect())
}
