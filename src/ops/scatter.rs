//! Ops that write or accumulate slices at given indices.

use super::binary::{DIV, MUL};
use super::broadcast::map;
use super::cast::cast;
use super::combine::{Combine, Span};
use super::copy::{broadcast_to, concat, zeros};
use super::declare::{checked_index, joined, require, to_dim};
use super::gather::{slice_numbers, slice_shape};
use super::{Attr, Call, Fact, Inference, Semantics, Sizes};
use crate::tensor::{DType, Shape, Tensor, TensorResult};

pub(super) const OPS: &[Semantics] = &[
    single!("ScatterNd", |node| scattered_shape(node, node.spelt_sizes(2)?, 0), |call, dims| {
        scatter(call, &zeros(call.inputs[1].dtype(), dims)?, 0, Some(Combine::Sum))
    }),
    single!("TensorScatterUpdate", updated_shape, |call, _| scatter(call, &call.inputs[0], 1, None)),
    single!("TensorScatterAdd", updated_shape, |call, _| scatter(call, &call.inputs[0], 1, Some(Combine::Sum))),
    single!("TensorScatterMax", updated_shape, |call, _| scatter(call, &call.inputs[0], 1, Some(Combine::Max))),
    single!("TensorScatterMin", updated_shape, |call, _| scatter(call, &call.inputs[0], 1, Some(Combine::Min))),
    single!("TensorScatterSub", updated_shape, scatter_negated),
    single!("SparseToDense", |node| node.spelt_sizes(1), sparse_to_dense),
    Semantics::new("DynamicStitch", stitched_fact, stitch),
    Semantics::new("ParallelDynamicStitch", stitched_fact, stitch),
    Semantics::new("SegmentSum", segments_fact, |call| sorted_segments(call, Combine::Sum)),
    Semantics::new("SegmentProd", segments_fact, |call| sorted_segments(call, Combine::Product)),
    Semantics::new("SegmentMax", segments_fact, |call| sorted_segments(call, Combine::Max)),
    Semantics::new("SegmentMin", segments_fact, |call| sorted_segments(call, Combine::Min)),
    Semantics::new("SegmentMean", segments_fact, segment_means),
    single!("UnsortedSegmentSum", unsorted_shape, |call, dims| unsorted_segments(call, dims, Combine::Sum)),
    single!("UnsortedSegmentProd", unsorted_shape, |call, dims| unsorted_segments(call, dims, Combine::Product)),
    single!("UnsortedSegmentMax", unsorted_shape, |call, dims| unsorted_segments(call, dims, Combine::Max)),
    single!("UnsortedSegmentMin", unsorted_shape, |call, dims| unsorted_segments(call, dims, Combine::Min)),
];

/// `base` with each slice of `updates` written over the slice that `targets` numbers. The last write wins.
fn overwrite(base: &Tensor, updates: &Tensor, targets: &[usize]) -> TensorResult<Tensor> {
    let inner = (updates.len() / targets.len().max(1)).max(1);
    let written = dispatch!(base.dtype(), T in any => {
        let mut values = base.values::<T>()?.to_vec();
        for (slice, target) in updates.values::<T>()?.chunks(inner).zip(targets) {
            values[target * inner..][..inner].clone_from_slice(slice);
        }
        Tensor::new(base.dims(), values)
    });
    written?.with_dtype(base.dtype())
}

/// `base` with each slice of `updates` combined into the slice that `targets` numbers, if it numbers one.
fn merge(base: &Tensor, updates: &Tensor, targets: &[Option<usize>], how: Combine) -> TensorResult<Tensor> {
    let count = updates.len() / targets.len().max(1);
    how.accumulate(base, updates, &|emit| {
        for (slice, target) in targets.iter().enumerate() {
            if let Some(target) = target {
                emit(Span { from: slice * count, to: target * count, count, into_one: false });
            }
        }
    })
}

/// `shape`, if the input `indices` and the updates after it suit it.
fn scattered_shape(node: &Inference, shape: Sizes, indices: usize) -> Option<Sizes> {
    if let (Some(dims), Some([points @ .., Some(depth)])) = (shape.shape().dims(), node.input_dims(indices)) {
        node.shape(indices + 1).merge(&joined(&[points, dims.get(*depth..)?]))?;
    }
    Some(shape)
}

fn updated_shape(node: &Inference) -> Option<Sizes> {
    scattered_shape(node, node.sizes(0), 1)
}

fn scatter(call: &Call, base: &Tensor, indices: usize, how: Option<Combine>) -> TensorResult<Tensor> {
    let (points, updates) = (&call.inputs[indices], &call.inputs[indices + 1]);
    let depth = match *points.dims() {
        [_, .., depth] if depth > 0 => depth,
        _ => fail!("the indices must be lists of coordinates, but have the shape {:?}", points.dims()),
    };
    ensure!(points.is_empty() || !base.is_empty(), "there is nothing to scatter into");
    let targets = slice_numbers(points, depth, base.dims())?;
    let Some(how) = how else { return overwrite(base, updates, &targets) };
    cast(&merge(base, updates, &targets.into_iter().map(Some).collect::<Vec<_>>(), how)?, base.dtype())
}

fn scatter_negated(call: &Call, _: &[usize]) -> TensorResult<Tensor> {
    let mut inputs = call.inputs.to_vec();
    inputs[2] = MUL.apply(&inputs[2], &cast(&Tensor::scalar(-1), inputs[2].dtype())?)?;
    scatter(&Call { op: call.op, inputs: &inputs }, &inputs[0], 1, Some(Combine::Sum))
}

fn sparse_to_dense(call: &Call, dims: &[usize]) -> TensorResult<Tensor> {
    let (points, values, default) = (&call.inputs[0], &call.inputs[2], &call.inputs[3]);
    let [count, depth] = [0, 1].map(|axis| points.dims().get(axis).copied().unwrap_or(1));
    call.valid(require(points.rank() <= 2 && depth == dims.len() && depth > 0 && default.rank() == 0))?;
    call.valid(require(values.rank() == 0 || values.dims() == [count]))?;
    let targets = slice_numbers(points, depth, dims)?;
    let ordered = !call.op.required("validate_indices", Attr::bool)? || targets.is_sorted_by(|a, b| a < b);
    ensure!(ordered, "the indices are out of order or repeated");
    overwrite(&broadcast_to(default, dims)?, &broadcast_to(values, &[count])?, &targets)
}

/// One more than the greatest of the indices, if all are known.
fn rows_named(indices: &[Fact]) -> Option<usize> {
    let rows = |fact: &Fact| {
        let greatest = fact.ints()?.into_iter().max().unwrap_or(-1);
        usize::try_from(greatest.checked_add(1)?).ok()
    };
    indices.iter().try_fold(0, |most, fact| Some(rows(fact)?.max(most)))
}

/// The shape of one row of the result.
fn stitched_row(node: &Inference) -> Option<Shape> {
    let (indices, data) = node.inputs.split_at(node.inputs.len() / 2);
    let mut pairs = indices.iter().zip(data);
    pairs.try_fold(Shape::UNKNOWN, |row, (indices, data)| row.merge(&slice_shape(&data.shape, &indices.shape)?))
}

fn stitched_fact(node: &Inference) -> Option<Vec<Fact>> {
    let half = node.inputs.len() / 2;
    let shape = joined(&[&[rows_named(&node.inputs[..half])], stitched_row(node)?.dims()?]);
    Some(node.carry(vec![Fact::shaped(shape)], half..2 * half))
}

fn stitch(call: &Call) -> TensorResult<Vec<Tensor>> {
    let row = call.checked(|node| stitched_row(node)?.sizes())?;
    let (indices, data) = call.inputs.split_at(call.inputs.len() / 2);
    let mut targets = Vec::new();
    for input in 0..indices.len() {
        targets.extend(call.indices(input, i32::MAX as usize)?);
    }
    let mut distinct = targets.clone();
    distinct.sort_unstable();
    distinct.dedup();
    ensure!(distinct.last().is_none_or(|last| last + 1 == distinct.len()), "rows that no index names are undefined");
    let flat = data.iter().map(|part| part.reshaped(&[part.len()])).collect::<TensorResult<Vec<_>>>()?;
    let base = zeros(data[0].dtype(), &[&[distinct.len()], &row[..]].concat())?;
    Ok(vec![overwrite(&base, &concat(&flat.iter().collect::<Vec<_>>(), 0)?, &targets)?])
}

fn segments_fact(node: &Inference) -> Option<Vec<Fact>> {
    Some(vec![Fact::shaped(joined(&[&[rows_named(&node.inputs[1..])], node.input_dims(0)?.get(1..)?]))])
}

/// The totals in the widest type of their kind, and the segment of each row.
/// An empty segment gives 0, or 1 for a product.
fn segment_totals(call: &Call, how: Combine) -> TensorResult<(Tensor, Vec<Option<usize>>)> {
    let data = &call.inputs[0];
    call.valid(require(data.rank() > 0 && call.inputs[1].dims() == &data.dims()[..1]))?;
    let segments = call.indices(1, i32::MAX as usize)?;
    ensure!(segments.is_sorted(), "the segment ids are not sorted");
    let dims = [&[segments.last().map_or(0, |last| last + 1)], &data.dims()[1..]].concat();
    let empty = if how == Combine::Product { how } else { Combine::Sum }.identity(data.dtype())?;
    let base = broadcast_to(&empty, &dims)?;
    let base = overwrite(&base, &broadcast_to(&how.identity(data.dtype())?, data.dims())?, &segments)?;
    let segments: Vec<_> = segments.into_iter().map(Some).collect();
    Ok((merge(&base, data, &segments, how)?, segments))
}

fn sorted_segments(call: &Call, how: Combine) -> TensorResult<Vec<Tensor>> {
    Ok(vec![cast(&segment_totals(call, how)?.0, call.inputs[0].dtype())?])
}

fn segment_means(call: &Call) -> TensorResult<Vec<Tensor>> {
    let (sums, segments) = segment_totals(call, Combine::Sum)?;
    let mut column = vec![1; sums.rank()];
    column[0] = sums.dims()[0];
    let ones = broadcast_to(&Tensor::scalar(1_i64), &[segments.len()])?;
    let counts = merge(&zeros(DType::INT64, &column)?, &ones, &segments, Combine::Sum)?;
    let counts = map(&counts, |count: i64| count.max(1))?;
    Ok(vec![cast(&DIV.apply(&sums, &cast(&counts, sums.dtype())?)?, call.inputs[0].dtype())?])
}

fn unsorted_shape(node: &Inference) -> Option<Shape> {
    Some(joined(&[&[to_dim(node.scalar(2)?)?], slice_shape(node.shape(0), node.shape(1))?.dims()?]))
}

/// Rows with a negative id are dropped. An empty segment's maximum is the least finite value, and the reverse.
fn unsorted_segments(call: &Call, dims: &[usize], how: Combine) -> TensorResult<Tensor> {
    let data = &call.inputs[0];
    let segment = |id: i64| (id >= 0).then(|| checked_index(id, dims[0])).transpose();
    let segments = call.inputs[1].to_i64s()?.into_iter().map(segment).collect::<TensorResult<Vec<_>>>()?;
    let empty = match how {
        Combine::Max if data.dtype().is_float() => dispatch!(data.dtype(), T in float => Ok(Tensor::scalar(T::MIN))),
        Combine::Min if data.dtype().is_float() => dispatch!(data.dtype(), T in float => Ok(Tensor::scalar(T::MAX))),
        _ => how.identity(data.dtype()),
    };
    cast(&merge(&broadcast_to(&empty?, dims)?, data, &segments, how)?, data.dtype())
}
