//! Ops that make, index and convert ragged tensors.

use std::ops::Range;

use super::{row_count, row_ranges, sparse_facts, sparse_parts, splits_of, take_rows};
use crate::ops::copy::{Run, assemble, broadcast_to};
use crate::ops::declare::{checked_index, require, size_or_open};
use crate::ops::{Attr, Call, Fact, Inference, Operation, Semantics, Size, Sizes};
use crate::tensor::{DType, Shape, Tensor, TensorResult, checked_len, element_count};

pub(in crate::ops) const OPS: &[Semantics] = &[
    Semantics::new("RaggedRange", ranges_facts, ranges),
    Semantics::new("RaggedGather", gathered_facts, gather),
    Semantics::new("RaggedTensorToSparse", |node| Some(sparse_facts(dense_rank(node))), to_sparse),
    Semantics::new("RaggedTensorToTensor", |node| Some(vec![node.output(padded_shape)?]), to_dense),
];

/// The rows of one ragged axis, as stretches of the rows of the next axis, or of the values.
type Level = Vec<Range<usize>>;

fn some_vector() -> Fact {
    Fact::shaped(Shape::new([None]))
}

fn first_size(values: &Tensor) -> TensorResult<usize> {
    let Some(&size) = values.dims().first() else { fail!("the values of a ragged tensor cannot be a scalar") };
    Ok(size)
}

/// The levels that nested row splits make, the outermost first.
fn levels(nested_splits: &[Tensor], values: &Tensor) -> TensorResult<Vec<Level>> {
    ensure!(!nested_splits.is_empty(), "a ragged tensor needs row splits");
    let (mut levels, mut count) = (Vec::new(), first_size(values)?);
    for splits in nested_splits.iter().rev() {
        levels.insert(0, row_ranges(splits, count)?);
        count = levels[0].len();
    }
    Ok(levels)
}

fn longest(level: &Level) -> usize {
    level.iter().map(Range::len).max().unwrap_or(0)
}

/// The coordinates of each value along the outermost axis and the ragged ones.
fn coordinates(levels: &[Level]) -> Vec<Vec<usize>> {
    let mut points: Vec<_> = (0..levels[0].len()).map(|row| vec![row]).collect();
    for level in levels {
        let rows = points.iter().zip(level);
        points = rows.flat_map(|(point, row)| (0..row.len()).map(move |at| [&point[..], &[at]].concat())).collect();
    }
    points
}

/// The starts, limits and steps are scalars, or vectors of one length.
fn range_count(node: &Inference) -> Option<Size> {
    let mut vectors = node.inputs.iter().map(Fact::sizes).filter(|sizes| sizes.rank() != Some(0));
    let Some(first) = vectors.next() else { return Some(Size::ONE) };
    let shared = vectors.try_fold(first, |shared, sizes| shared.merge(&sizes))?;
    require(shared.rank().is_none_or(|rank| rank == 1)).map(|()| shared.size(0))
}

fn ranges_facts(node: &Inference) -> Option<Vec<Fact>> {
    Some(vec![Fact::sized(Sizes::new([&range_count(node)? + &Size::ONE])), some_vector()])
}

fn ranges(call: &Call) -> TensorResult<Vec<Tensor>> {
    let rows = call.checked(|node| range_count(node)?.known())?;
    let spread = |input: usize| broadcast_to(&call.inputs[input], &[rows]);
    let (bounds, dtype) = ([spread(0)?, spread(1)?, spread(2)?], call.inputs[0].dtype());
    let (values, lengths) = if dtype.is_float() { float_ranges(&bounds)? } else { integer_ranges(&bounds)? };
    Ok(vec![splits_of(call.op.required("Tsplits", Attr::dtype)?, &lengths)?, values])
}

fn integer_ranges([starts, limits, steps]: &[Tensor; 3]) -> TensorResult<(Tensor, Vec<usize>)> {
    let (mut values, mut lengths) = (Vec::new(), Vec::new());
    for ((start, limit), step) in starts.to_i64s()?.into_iter().zip(limits.to_i64s()?).zip(steps.to_i64s()?) {
        ensure!(step != 0, "a step is 0");
        let is_ahead = (limit > start) == (step > 0);
        let length = if is_ahead { limit.abs_diff(start).div_ceil(step.unsigned_abs()) as usize } else { 0 };
        checked_len(DType::INT64, &[values.len().saturating_add(length)])?;
        values.extend((0..length as i64).map(|index| start.wrapping_add(index.wrapping_mul(step))));
        lengths.push(length);
    }
    Ok((Tensor::from_i64s(starts.dtype(), &[values.len()], &values)?, lengths))
}

fn float_ranges([starts, limits, steps]: &[Tensor; 3]) -> TensorResult<(Tensor, Vec<usize>)> {
    let dtype = starts.dtype();
    ensure!(dtype.size() > Some(2), "{dtype} values are not supported here");
    // TensorFlow computes in the type itself, and adds the step again and again.
    let round = |value: f64| if dtype == DType::FLOAT { f64::from(value as f32) } else { value };
    let (mut values, mut lengths) = (Vec::new(), Vec::new());
    for ((start, limit), step) in starts.to_f64s()?.into_iter().zip(limits.to_f64s()?).zip(steps.to_f64s()?) {
        let length = round(round(limit - start) / step).ceil();
        ensure!(length.is_finite(), "there is no range from {start} to {limit} in steps of {step}");
        checked_len(DType::DOUBLE, &[values.len().saturating_add(length as usize)])?;
        values.extend(std::iter::successors(Some(start), |value| Some(round(value + step))).take(length as usize));
        lengths.push(length as usize);
    }
    Ok((Tensor::from_f64s(dtype, &[values.len()], &values)?, lengths))
}

fn gathered_facts(node: &Inference) -> Option<Vec<Fact>> {
    let mut facts = vec![some_vector(); node.op.output_count()? - 1];
    let values = node.axes(node.inputs.len() - 2);
    let item = values.as_ref().and_then(|axes| axes.get(1..));
    facts.push(Fact::sized(item.map_or(Sizes::UNKNOWN, |item| Sizes::joined(&[&[Size::UNKNOWN], item]))));
    Some(facts)
}

fn gather(call: &Call) -> TensorResult<Vec<Tensor>> {
    let (nested_splits, [values, indices]) = call.valid(call.inputs.split_last_chunk())?;
    let (levels, dtype) = (levels(nested_splits, values)?, call.op.required("Tsplits", Attr::dtype)?);
    call.valid(require(indices.rank() > 0 && call.op.output_count() == Some(indices.rank() + levels.len())))?;
    let mut outputs = Vec::new();
    // The later axes of the indices become ragged axes whose rows are equally long.
    for axis in 1..indices.rank() {
        let lengths = vec![indices.dims()[axis]; checked_len(DType::INT64, &indices.dims()[..axis])?];
        outputs.push(splits_of(dtype, &lengths)?);
    }
    let mut rows = call.indices(call.inputs.len() - 1, levels[0].len())?;
    for level in &levels {
        let lengths: Vec<_> = rows.iter().map(|&row| level[row].len()).collect();
        checked_len(DType::INT64, &[lengths.iter().sum()])?;
        outputs.push(splits_of(dtype, &lengths)?);
        rows = rows.into_iter().flat_map(|row| level[row].clone()).collect();
    }
    outputs.push(take_rows(values, &rows)?);
    Ok(outputs)
}

/// Of a ragged tensor whose row splits and values are all the inputs.
fn dense_rank(node: &Inference) -> Option<usize> {
    Some(node.inputs.len() - 1 + node.inputs.last()?.shape.rank()?)
}

fn to_sparse(call: &Call) -> TensorResult<Vec<Tensor>> {
    let (values, nested_splits) = call.valid(call.inputs.split_last())?;
    let levels = levels(nested_splits, values)?;
    let item = &values.dims()[1..];
    let dims = [&[levels[0].len()], &levels.iter().map(longest).collect::<Vec<_>>()[..], item].concat();
    let mut all = Vec::with_capacity(checked_len(DType::INT64, &[values.len(), dims.len()])?);
    let (points, width) = (if values.is_empty() { Vec::new() } else { coordinates(&levels) }, element_count(item)?);
    for point in points {
        for position in 0..width {
            all.extend_from_slice(&point);
            let mut period = width;
            for size in item {
                period /= size;
                all.push(position / period % size);
            }
        }
    }
    sparse_parts(&all, values.reshaped(&[values.len()])?, &dims)
}

/// How `RaggedTensorToTensor` is told of its rows.
#[derive(PartialEq)]
enum Partition {
    RowSplits,
    /// The number of rows, and then for each level the row of each item.
    RowIds,
}

impl Partition {
    /// With the number of ragged axes.
    fn of(op: &Operation) -> Option<(Self, usize)> {
        let kinds: Vec<_> = op.attr("row_partition_types")?.strings()?.collect();
        require(Some(3 + kinds.len()) == op.input_count())?;
        match &kinds[..] {
            [b"FIRST_DIM_SIZE", ids @ ..] if !ids.is_empty() && ids.iter().all(|kind| kind == b"VALUE_ROWIDS") => {
                Some((Self::RowIds, ids.len()))
            }
            [_, ..] if kinds.iter().all(|kind| kind == b"ROW_SPLITS") => Some((Self::RowSplits, kinds.len())),
            _ => None,
        }
    }
}

/// The sizes that are asked for or that the values fix. The others follow from the rows.
fn padded_shape(node: &Inference) -> Option<Sizes> {
    let (partition, ragged_axes) = Partition::of(node.op)?;
    let mut own = vec![Size::UNKNOWN; ragged_axes + 1];
    own.extend_from_slice(node.axes(1)?.get(1..)?);
    // A scalar leaves every size open.
    let wanted = match node.shape(0).rank() {
        Some(0) => vec![Size::of(-1); own.len()],
        Some(_) => node.vector_of(0, own.len())?,
        None => vec![Size::UNKNOWN; own.len()],
    };
    if partition == Partition::RowSplits {
        own[0] = row_count(node, 3)?;
    }
    let size = |(axis, (own, wanted)): (usize, (Size, Size))| match wanted.number() {
        Some(-1) => Some(own),
        _ if axis > ragged_axes => own.merge(&size_or_open(&wanted)?),
        _ => size_or_open(&wanted),
    };
    own.into_iter().zip(wanted).enumerate().map(size).collect()
}

fn levels_from_ids(outer_rows: &Tensor, nested_ids: &[Tensor]) -> TensorResult<Vec<Level>> {
    let (mut levels, mut rows) = (Vec::new(), checked_index(outer_rows.to_i64()?, usize::MAX)?);
    for ids in nested_ids {
        let numbers = ids.to_i64s()?.into_iter().map(|id| checked_index(id, rows)).collect::<TensorResult<Vec<_>>>()?;
        ensure!(ids.rank() == 1 && numbers.is_sorted(), "the row ids must be a sorted vector");
        let start = |row: usize| numbers.partition_point(|&number| number < row);
        levels.push((0..checked_len(DType::STRING, &[rows])?).map(|row| start(row)..start(row + 1)).collect());
        rows = numbers.len();
    }
    Ok(levels)
}

fn to_dense(call: &Call) -> TensorResult<Vec<Tensor>> {
    let (shape, (partition, _)) = (call.checked(padded_shape)?, call.valid(Partition::of(call.op))?);
    let (values, default) = (&call.inputs[1], &call.inputs[2]);
    ensure!(call.inputs[0].rank() > 0 || call.inputs[0].to_i64()? == -1, "a scalar shape must be -1");
    let levels = match partition {
        Partition::RowSplits => levels(&call.inputs[3..], values)?,
        Partition::RowIds => levels_from_ids(&call.inputs[3], &call.inputs[4..])?,
    };
    let points = coordinates(&levels);
    call.valid(require(points.len() == first_size(values)?))?;
    let needed = std::iter::once(levels[0].len()).chain(levels.iter().map(longest));
    let outer: Vec<_> = needed.enumerate().map(|(axis, needed)| shape.size(axis).known().unwrap_or(needed)).collect();
    let item = &values.dims()[1..];
    let (dims, width) = ([&outer[..], item].concat(), element_count(item)?);
    let (padding, places) = (broadcast_to(default, item)?, element_count(&outer)?);
    let place = |point: &[usize]| {
        point.iter().zip(&outer).try_fold(0, |place, (&index, &size)| (index < size).then(|| place * size + index))
    };
    let dense = assemble(&[values, &padding], &dims, &|emit| {
        let mut kept = points.iter().enumerate().filter_map(|(value, point)| Some((value, place(point)?))).peekable();
        for at in 0..places {
            emit(match kept.next_if(|&(_, place)| place == at) {
                Some((value, _)) => Run::contiguous(0, value * width, width),
                None => Run::contiguous(1, 0, width),
            });
        }
    });
    Ok(vec![dense?])
}
