//! Ops that find elements: the greatest, the true ones, the distinct ones.

use bytes::Bytes;
use smallvec::SmallVec;

use super::broadcast::map;
use super::cast::{cast, is_complex};
use super::copy::{around, concat, pick, strides};
use super::declare::{index_tensor, require, same_shape, to_size, wrap_index};
use super::{Attr, Call, Fact, Inference, Semantics, Size, Sizes};
use crate::support::{HashSet, IndexMap};
use crate::tensor::{DType, Shape, Tensor, TensorResult, checked_len};

pub(super) const OPS: &[Semantics] = &[
    single!("ArgMax", extreme_shape, |call, dims| extreme(call, dims, |key| key)),
    single!("ArgMin", extreme_shape, |call, dims| extreme(call, dims, |key| !key)),
    Semantics::new("TopK", top_facts, top),
    Semantics::new("TopKV2", top_facts, top),
    single!("NthElement", nth_shape, nth),
    Semantics::new("Where", |node| Some(vec![Fact::shaped(Shape::new([None, node.shape(0).rank()]))]), coordinates),
    Semantics::new("ListDiff", |_| Some(vec![some_vector(); 2]), difference),
    Semantics::new("Unique", unique_facts, |call| Ok(unique(call)?[..2].to_vec())),
    Semantics::new("UniqueWithCounts", unique_facts, unique),
    Semantics::new("UniqueV2", unique_slices_facts, |call| Ok(unique_slices(call)?[..2].to_vec())),
    Semantics::new("UniqueWithCountsV2", unique_slices_facts, unique_slices),
    single!("LowerBound", places_shape, |call, dims| places(call, dims, |entry, value| entry < value)),
    single!("UpperBound", places_shape, |call, dims| places(call, dims, |entry, value| entry <= value)),
    single!("Bucketize", same_shape, bucketize),
];

/// For each element, a number that orders and equals as it does. NaN has none.
fn keys(input: &Tensor) -> TensorResult<Vec<Option<u64>>> {
    const SIGN: u64 = 1 << 63;
    let dtype = input.dtype();
    if let Ok(strings) = input.values::<Bytes>() {
        let mut sorted = strings.to_vec();
        sorted.sort_unstable();
        return Ok(strings.iter().map(|string| Some(sorted.partition_point(|other| other < string) as u64)).collect());
    }
    ensure!(!is_complex(dtype), "{dtype} values have no order");
    if dtype.is_float() {
        let key = |&value: &f64| {
            let magnitude = value.abs().to_bits();
            (!value.is_nan()).then(|| if value < 0.0 { SIGN - magnitude } else { SIGN + magnitude })
        };
        return Ok(cast(input, DType::DOUBLE)?.values()?.iter().map(key).collect());
    }
    let offset = if dtype.is_unsigned() { 0 } else { SIGN };
    Ok(cast(input, DType::UINT64)?.values::<u64>()?.iter().map(|value| Some(value ^ offset)).collect())
}

fn elements_at(input: &Tensor, dims: &[usize], positions: &[usize]) -> TensorResult<Tensor> {
    pick(&[input], dims, &|index| (0, positions[index]))
}

fn some_vector() -> Fact {
    Fact::shaped(Shape::new([None]))
}

fn extreme_shape(node: &Inference) -> Option<Sizes> {
    let dims = node.axes(0)?;
    let Some(axis) = node.scalar(1)? else { return Some(Sizes::new(vec![Size::UNKNOWN; dims.len().checked_sub(1)?])) };
    let axis = wrap_index(axis, dims.len()).filter(|&axis| dims[axis] != Size::ZERO)?;
    Some(Sizes::joined(&[&dims[..axis], &dims[axis + 1..]]))
}

/// The first position of the best score along an axis. NaN never wins, nor does an infinity at the losing end.
fn extreme(call: &Call, dims: &[usize], score: fn(u64) -> u64) -> TensorResult<Tensor> {
    let input = &call.inputs[0];
    let (outer, size, inner) = around(input.dims(), call.axis_input(1, input.rank())?);
    let finite_range = dispatch!(input.dtype(), T in float => keys(&Tensor::vector(vec![T::MIN, T::MAX])));
    let floor = finite_range.unwrap_or_default().into_iter().flatten().map(score).min();
    let keys = keys(input)?;
    let best = |line: usize| {
        let first = line / inner * size * inner + line % inner;
        (0..size).rev().max_by_key(|index| keys[first + index * inner].map(score).max(floor)).unwrap_or(0)
    };
    index_tensor(call.op.required("output_type", Attr::dtype)?, dims, &(0..outer * inner).map(best).collect::<Vec<_>>())
}

fn top_shape(node: &Inference) -> Option<Sizes> {
    let count = if node.inputs.len() == 1 { to_size(Size::of(node.op.attr("k")?.int()?)) } else { node.scalar_size(1) };
    let (count, axes) = (count?, node.axes(0)?);
    let (size, rows) = axes.split_last()?;
    to_size(size - &count).map(|_| Sizes::joined(&[rows, &[count]]))
}

fn top_facts(node: &Inference) -> Option<Vec<Fact>> {
    Some(vec![node.output(top_shape)?; 2])
}

fn top(call: &Call) -> TensorResult<Vec<Tensor>> {
    let (input, dims) = (&call.inputs[0], call.checked(|node| top_shape(node)?.shape().sizes())?);
    let (size, count) = (input.dims()[dims.len() - 1], dims[dims.len() - 1]);
    let sorted = call.op.required("sorted", Attr::bool)? || count <= 1 || count == size;
    ensure!(sorted, "the order of an unsorted result is undefined");
    let keys = keys(input)?;
    ensure!(!keys.contains(&None), "the place of NaN in the order is undefined");
    let mut positions = Vec::new();
    for first in (0..keys.len()).step_by(size.max(1)) {
        let mut row: Vec<_> = (first..first + size).collect();
        row.sort_by_key(|&position| std::cmp::Reverse(keys[position]));
        positions.extend(&row[..count]);
    }
    let columns: Vec<_> = positions.iter().map(|position| position % size).collect();
    let dtype = call.op.attr("index_type").and_then(Attr::dtype).unwrap_or(DType::INT32);
    Ok(vec![elements_at(input, &dims, &positions)?, index_tensor(dtype, &dims, &columns)?])
}

fn nth_shape(node: &Inference) -> Option<Sizes> {
    let axes = node.axes(0)?;
    let (size, rows) = axes.split_last()?;
    to_size(&(size - &node.scalar_size(1)?) - &Size::ONE).map(|_| Sizes::joined(&[rows]))
}

fn nth(call: &Call, dims: &[usize]) -> TensorResult<Tensor> {
    let (input, wanted) = (&call.inputs[0], call.inputs[1].to_i64()? as usize);
    let size = input.dims()[dims.len()];
    let wanted = if call.op.required("reverse", Attr::bool)? { size - 1 - wanted } else { wanted };
    let keys = keys(input)?;
    ensure!(!keys.contains(&None), "the place of NaN in the order is undefined");
    let mut positions: Vec<_> = (0..keys.len()).collect();
    let found = positions.chunks_mut(size).map(|row| *row.select_nth_unstable_by_key(wanted, |&at| keys[at]).1);
    elements_at(input, dims, &found.collect::<Vec<_>>())
}

fn coordinates(call: &Call) -> TensorResult<Vec<Tensor>> {
    let input = &call.inputs[0];
    ensure!(input.rank() > 0 && !is_complex(input.dtype()), "{}{} is not supported here", input.dtype(), input.shape());
    let flags = cast(input, DType::BOOL)?;
    let flags = flags.values::<bool>()?;
    let dims = [flags.iter().filter(|&&flag| flag).count(), input.rank()];
    let (mut found, strides) = (Vec::with_capacity(checked_len(DType::INT64, &dims)?), strides(input.dims()));
    for position in (0..flags.len()).filter(|&position| flags[position]) {
        found
            .extend(strides.iter().zip(input.dims()).map(|(&stride, size)| (position / stride as usize % size) as i64));
    }
    Ok(vec![Tensor::new(&dims, found)?])
}

fn difference(call: &Call) -> TensorResult<Vec<Tensor>> {
    let (list, removed) = (&call.inputs[0], &call.inputs[1]);
    call.valid(require(list.rank() == 1 && removed.rank() == 1))?;
    let keys = keys(&concat(&[list, removed], 0)?)?;
    let removed: HashSet<_> = keys[list.len()..].iter().flatten().collect();
    let kept: Vec<_> = (0..list.len()).filter(|&index| keys[index].is_none_or(|key| !removed.contains(&key))).collect();
    let dims = [kept.len()];
    Ok(vec![elements_at(list, &dims, &kept)?, index_tensor(call.op.required("out_idx", Attr::dtype)?, &dims, &kept)?])
}

fn unique_facts(node: &Inference) -> Option<Vec<Fact>> {
    Some(vec![some_vector(), Fact::shaped(Shape::new([node.shape(0).dim(0)])), some_vector()])
}

fn unique(call: &Call) -> TensorResult<Vec<Tensor>> {
    call.valid(require(call.inputs[0].rank() == 1))?;
    unique_along(call, 0)
}

/// The axis that input 1 names. It may name none for a vector.
fn unique_axis(node: &Inference) -> Option<usize> {
    node.require_rank(1, 1)?;
    match (node.inputs[1].ints()?.as_slice(), node.shape(0).rank()?) {
        ([], 1) => Some(0),
        (&[axis], rank) => wrap_index(axis, rank),
        _ => None,
    }
}

fn unique_slices_facts(node: &Inference) -> Option<Vec<Fact>> {
    let (axis, mut axes) = (unique_axis(node)?, node.axes(0)?);
    let slices = std::mem::take(&mut axes[axis]);
    Some(vec![Fact::sized(Sizes::new(axes)), Fact::sized(Sizes::new([slices])), some_vector()])
}

fn unique_slices(call: &Call) -> TensorResult<Vec<Tensor>> {
    unique_along(call, call.checked(unique_axis)?)
}

/// The distinct slices, which of them each slice is, and how often each occurs. Every NaN is distinct.
fn unique_along(call: &Call, axis: usize) -> TensorResult<Vec<Tensor>> {
    let (input, dtype) = (&call.inputs[0], call.op.required("out_idx", Attr::dtype)?);
    let ((outer, size, inner), keys) = (around(input.dims(), axis), keys(input)?);
    ensure!(size == 0 || !input.is_empty(), "the slices are empty");
    let position = |slice: usize, element: usize| (element / inner * size + slice) * inner + element % inner;
    let (mut seen, mut groups) = (IndexMap::default(), Vec::new());
    for slice in 0..size {
        let key: Option<SmallVec<[u64; 1]>> = (0..outer * inner).map(|at| keys[position(slice, at)]).collect();
        let entry = seen.entry(key.ok_or(slice));
        groups.push(entry.index());
        entry.or_insert((slice, 0)).1 += 1;
    }
    let (firsts, counts): (Vec<usize>, Vec<usize>) = seen.into_values().unzip();
    let mut dims = input.dims().to_vec();
    dims[axis] = firsts.len();
    let source = |index: usize| {
        let (line, within) = (index / inner, index % inner);
        (0, position(firsts[line % firsts.len()], line / firsts.len() * inner + within))
    };
    Ok(vec![
        pick(&[input], &dims, &source)?,
        index_tensor(dtype, &[size], &groups)?,
        index_tensor(dtype, &[counts.len()], &counts)?,
    ])
}

fn places_shape(node: &Inference) -> Option<Shape> {
    node.require_rank(0, 2)?;
    node.shape(1).merge(&Shape::new([node.shape(0).dim(0), None]))
}

/// For each value, how many entries of its sorted row come `before` it.
fn places(call: &Call, dims: &[usize], before: fn(u64, u64) -> bool) -> TensorResult<Tensor> {
    let (sorted, width) = (&call.inputs[0], call.inputs[0].dims()[1]);
    let keys = keys(&concat(&[sorted, &call.inputs[1]], 1)?)?.into_iter().collect::<Option<Vec<_>>>();
    let mut places = Vec::new();
    for row in call.valid(keys)?.chunks((width + dims[1]).max(1)) {
        let (entries, values) = row.split_at(width);
        ensure!(entries.is_sorted(), "the rows are not sorted");
        places.extend(values.iter().map(|&value| entries.partition_point(|&entry| before(entry, value))));
    }
    index_tensor(call.op.required("out_type", Attr::dtype)?, dims, &places)
}

fn bucketize(call: &Call, _: &[usize]) -> TensorResult<Tensor> {
    let bounds = call.op.required("boundaries", Attr::floats)?;
    ensure!(bounds.is_sorted(), "the boundaries are not sorted");
    // Integers are compared as floats.
    let input = &call.inputs[0];
    let input = if input.dtype().is_integer() { cast(input, DType::FLOAT)? } else { input.clone() };
    map(&cast(&input, DType::DOUBLE)?, |value: f64| {
        bounds.partition_point(|&bound| value.is_nan() || f64::from(bound) <= value) as i32
    })
}
