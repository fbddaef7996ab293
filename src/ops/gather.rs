//! Ops that read slices at given indices.

use super::Class::Rearranges;
use super::copy::{Run, around, assemble};
use super::declare::{checked_index, joined, require, wrap_index};
use super::{Call, Fact, Inference, Semantics, Sizes};
use crate::tensor::{Shape, Tensor, TensorResult};

pub(super) const OPS: &[Semantics] = &[
    single!("Gather", gathered_shape, gather, carries 0..1).is(&[Rearranges]),
    single!("GatherV2", gathered_shape, gather, carries 0..1).is(&[Rearranges]),
    single!("GatherNd", gathered_nd_shape, gather_nd).is(&[Rearranges]),
    Semantics::new("DynamicPartition", partition_facts, partition),
];

/// How many leading axes the values and the indices share, and the axis that is indexed.
fn gather_axes(node: &Inference) -> Option<(usize, usize)> {
    let rank = node.shape(0).rank()?;
    if node.inputs.len() == 2 {
        return (rank > 0).then_some((0, 0));
    }
    let (axis, index_rank) = (wrap_index(node.scalar(2)??, rank)?, node.shape(1).rank()?);
    let batch = node.op.attr("batch_dims")?.int()?;
    let batch = usize::try_from(if batch < 0 { batch + index_rank as i64 } else { batch }).ok()?;
    (batch <= index_rank.min(axis)).then_some((batch, axis))
}

fn gathered_shape(node: &Inference) -> Option<Sizes> {
    let ((batch, axis), dims, indices) = (gather_axes(node)?, node.axes(0)?, node.axes(1)?);
    let shared = Sizes::joined(&[&dims[..batch]]).merge(&Sizes::joined(&[&indices[..batch]]))?;
    Some(Sizes::joined(&[shared.axes()?, &dims[batch..axis], &indices[batch..], &dims[axis + 1..]]))
}

fn gather(call: &Call, dims: &[usize]) -> TensorResult<Tensor> {
    let (input, (batch, axis)) = (&call.inputs[0], call.checked(gather_axes)?);
    let (outer, size, inner) = around(input.dims(), axis);
    let indices = call.indices(1, size)?;
    assemble(&[input], dims, &|emit| {
        let batches: usize = dims[..batch].iter().product();
        let (blocks_per_batch, indices_per_batch) = (outer / batches, indices.len() / batches);
        for block in 0..outer {
            for index in &indices[block / blocks_per_batch * indices_per_batch..][..indices_per_batch] {
                emit(Run::contiguous(0, (block * size + index) * inner, inner));
            }
        }
    })
}

/// The place of each list of `depth` coordinates among the slices that they can name in a tensor of these sizes.
pub(super) fn slice_numbers(coordinates: &Tensor, depth: usize, dims: &[usize]) -> TensorResult<Vec<usize>> {
    let number = |point: &[i64]| {
        point.iter().zip(dims).try_fold(0, |number, (&index, &size)| Ok(number * size + checked_index(index, size)?))
    };
    coordinates.to_i64s()?.chunks(depth.max(1)).map(number).collect()
}

fn gathered_nd_shape(node: &Inference) -> Option<Sizes> {
    let (dims, indices) = (node.axes(0)?, node.axes(1)?);
    let (depth, points) = indices.split_last()?;
    require(!dims.is_empty())?;
    Some(Sizes::joined(&[points, dims.get(depth.known()?..)?]))
}

fn gather_nd(call: &Call, dims: &[usize]) -> TensorResult<Tensor> {
    let (input, (&depth, points)) = (&call.inputs[0], call.valid(call.inputs[1].dims().split_last())?);
    let (points, inner): (usize, usize) = (points.iter().product(), input.dims()[depth..].iter().product());
    ensure!(points == 0 || !input.is_empty(), "there is nothing to gather from");
    let numbers = slice_numbers(&call.inputs[1], depth, input.dims())?;
    assemble(&[input], dims, &|emit| {
        // With no coordinates, each point names the whole tensor.
        (0..points).for_each(|point| emit(Run::contiguous(0, numbers.get(point).unwrap_or(&0) * inner, inner)));
    })
}

/// The shape of each slice of `data` that `indices`, whose shape must begin its own, has one element for.
pub(super) fn slice_shape(data: &Shape, indices: &Shape) -> Option<Shape> {
    let (leading, rest) = data.dims()?.split_at_checked(indices.rank()?)?;
    indices.merge(&joined(&[leading])).map(|_| joined(&[rest]))
}

fn partition_facts(node: &Inference) -> Option<Vec<Fact>> {
    let fact = node.output(|node| Some(joined(&[&[None], slice_shape(node.shape(0), node.shape(1))?.dims()?])))?;
    Some(vec![fact; node.op.output_count()?])
}

fn partition(call: &Call) -> TensorResult<Vec<Tensor>> {
    let slice = call.checked(|node| slice_shape(node.shape(0), node.shape(1))?.sizes())?;
    let (inner, mut parts) = (slice.iter().product(), vec![Vec::new(); call.valid(call.op.output_count())?]);
    for (row, part) in call.indices(1, parts.len())?.into_iter().enumerate() {
        parts[part].push(Run::contiguous(0, row * inner, inner));
    }
    let part = |runs: &Vec<Run>| {
        assemble(&[&call.inputs[0]], &[&[runs.len()], &slice[..]].concat(), &|emit| runs.iter().copied().for_each(emit))
    };
    parts.iter().map(part).collect()
}
