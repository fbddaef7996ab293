//! Ops that read a tensor's shape, or change it and leave the elements in their order.

use super::broadcast::broadcast_shapes;
use super::declare::{index_tensor, joined, merge_dims, require, to_dim, wrap_index};
use super::{Attr, Call, Fact, Inference, Operation, Semantics, ShapeRule};
use crate::support::limits;
use crate::tensor::{DType, Dim, Shape, Tensor, TensorResult};

pub(super) const OPS: &[Semantics] = &[
    Semantics::new("Shape", shape_facts, |call| from_shapes(call, shape_facts)),
    Semantics::new("ShapeN", shape_facts, |call| from_shapes(call, shape_facts)),
    Semantics::new("Size", size_fact, |call| from_shapes(call, size_fact)),
    Semantics::new("Rank", rank_fact, |call| from_shapes(call, rank_fact)),
    Semantics::new("BroadcastArgs", broadcast_args, |call| from_shapes(call, broadcast_args)),
    Semantics::new("BroadcastGradientArgs", broadcast_axes, |call| from_shapes(call, broadcast_axes)),
    Semantics::new("ConcatOffset", concat_offsets, |call| from_shapes(call, concat_offsets)),
    single!("Reshape", reshaped_shape, reshape, carries 0..1),
    single!("ExpandDims", expanded_shape, reshape, carries 0..1),
    single!("Squeeze", squeezed_shape, reshape, carries 0..1),
];

/// The kernel of an op whose rule already gives its values.
fn from_shapes(call: &Call, rule: ShapeRule) -> TensorResult<Vec<Tensor>> {
    call.checked(|node| rule(node)?.iter().map(|fact| fact.value()?.to_tensor().ok()).collect())
}

/// Sizes as an integer tensor of these dimensions. `None` if the dtype cannot hold one.
fn sizes_fact(dtype: DType, dims: &[usize], sizes: &[Dim]) -> Option<Fact> {
    let known: Vec<_> = sizes.iter().flatten().copied().collect();
    require(known.iter().all(|&size| i64::try_from(size).is_ok()))?;
    index_tensor(dtype, &[known.len()], &known).ok()?;
    Some(Fact::partial(dtype, dims, sizes.iter().map(|size| size.map(|size| size as i64)).collect()))
}

fn vector_fact(op: &Operation, dtype_attr: &str, sizes: Option<&[Dim]>) -> Option<Fact> {
    let Some(sizes) = sizes else { return Some(Fact::shaped(Shape::new([None]))) };
    sizes_fact(op.attr(dtype_attr).and_then(Attr::dtype)?, &[sizes.len()], sizes)
}

fn shape_facts(node: &Inference) -> Option<Vec<Fact>> {
    node.inputs.iter().map(|input| vector_fact(node.op, "out_type", input.shape.dims())).collect()
}

fn size_fact(node: &Inference) -> Option<Vec<Fact>> {
    let empty = node.input_dims(0).is_some_and(|dims| dims.contains(&Some(0)));
    let count = if empty { Some(0) } else { node.shape(0).element_count() };
    Some(vec![sizes_fact(node.op.attr("out_type")?.dtype()?, &[], &[count])?])
}

fn rank_fact(node: &Inference) -> Option<Vec<Fact>> {
    Some(vec![sizes_fact(DType::INT32, &[], &[node.shape(0).rank()])?])
}

fn broadcast_args(node: &Inference) -> Option<Vec<Fact>> {
    let shape = broadcast_shapes(&node.spelt_shape(0)?, &node.spelt_shape(1)?)?;
    Some(vec![vector_fact(node.op, "T", shape.dims())?])
}

/// For each of two shapes, the axes of their broadcast along which it has size 1. Equal shapes have none.
fn broadcast_axes(node: &Inference) -> Option<Vec<Fact>> {
    let shapes = [node.spelt_shape(0)?, node.spelt_shape(1)?];
    let rank = broadcast_shapes(&shapes[0], &shapes[1])?.rank()?;
    let sizes = [shapes[0].sizes()?, shapes[1].sizes()?];
    let axes = |own: &Vec<usize>| {
        let repeats = |axis: &usize| (axis + own.len()).checked_sub(rank).is_none_or(|axis| own[axis] == 1);
        let axes: Vec<_> = (0..rank).filter(|axis| sizes[0] != sizes[1] && repeats(axis)).map(Some).collect();
        vector_fact(node.op, "T", Some(&axes))
    };
    sizes.iter().map(axes).collect()
}

fn concat_offsets(node: &Inference) -> Option<Vec<Fact>> {
    let rank = node.inputs.get(1)?.shape.dim(0)?;
    let (axis, first) = (wrap_index(node.scalar(0)??, rank)?, node.spelt_shape(1)?);
    let mut offset = vec![Some(0); rank];
    let next = |input| {
        let shape = node.spelt_shape(input).filter(|shape| shape.rank() == Some(rank))?;
        require((0..rank).all(|other| other == axis || merge_dims(shape.dim(other), first.dim(other)).is_some()))?;
        let fact = vector_fact(node.op, "shape_type", Some(&offset));
        offset[axis] = offset[axis].zip(shape.dim(axis)).map(|(offset, size): (usize, _)| offset.saturating_add(size));
        fact
    };
    (1..node.inputs.len()).map(next).collect()
}

fn reshape(call: &Call, dims: &[usize]) -> TensorResult<Tensor> {
    call.inputs[0].reshaped(dims)
}

fn reshaped_shape(node: &Inference) -> Option<Shape> {
    require(node.shape(1).rank()? <= 1)?;
    let target = node.inputs[1].elements().filter(|target| target.len() <= limits::RANK)?;
    require(target.iter().filter(|&&size| size == Some(-1)).count() <= 1)?;
    let mut dims = target.iter().map(|size| to_dim(size.filter(|&size| size != -1))).collect::<Option<Vec<_>>>()?;
    let open: Vec<_> = (0..dims.len()).filter(|&axis| dims[axis].is_none()).collect();
    if let (&[axis], Some(sizes)) = (&open[..], node.shape(0).sizes()) {
        // Where the target has a size of 0, a -1 is worked out from the other sizes of both shapes.
        let skip_zeros = dims.contains(&Some(0));
        let product = |sizes: &mut dyn Iterator<Item = &usize>| {
            sizes
                .filter(|&&size| size > 0 || !skip_zeros)
                .try_fold(1, |product: usize, &size| product.checked_mul(size))
        };
        if !skip_zeros || target[axis].is_some() {
            dims[axis] = Some(product(&mut sizes.iter())? / product(&mut dims.iter().flatten())?);
        }
    }
    let shape = Shape::new(dims);
    merge_dims(shape.element_count(), node.shape(0).element_count()).map(|_| shape)
}

fn expanded_shape(node: &Inference) -> Option<Shape> {
    let dims = node.input_dims(0)?;
    let Some(axis) = node.inputs[1].int() else { return Some(Shape::new(vec![None; dims.len() + 1])) };
    let (before, after) = dims.split_at(wrap_index(axis, dims.len() + 1)?);
    Some(joined(&[before, &[Some(1)], after]))
}

fn squeezed_shape(node: &Inference) -> Option<Shape> {
    let (dims, axes) = (node.input_dims(0)?, node.op.attr("squeeze_dims")?.ints()?);
    if axes.is_empty() {
        return Some(Shape::new(node.shape(0).sizes()?.into_iter().filter(|&size| size != 1).map(Some)));
    }
    let mut kept: Vec<_> = dims.iter().copied().map(Some).collect();
    for axis in axes {
        let axis = wrap_index(axis, dims.len())?;
        merge_dims(dims[axis], Some(1))?;
        kept[axis] = None;
    }
    Some(Shape::new(kept.into_iter().flatten()))
}
