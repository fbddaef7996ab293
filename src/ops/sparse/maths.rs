//! Arithmetic with sparse tensors, and the pooled rows of an embedding.

use super::{Sparse, sparse_facts, sparse_parts, sum_by_id, take_rows};
use crate::ops::binary::{ADD, Binary, DIV, MUL};
use crate::ops::cast::is_complex;
use crate::ops::copy::{concat, pick, transpose, zeros};
use crate::ops::declare::{require, to_size, wrap_index};
use crate::ops::{Attr, Call, Fact, Inference, Operation, Semantics, Size, Sizes};
use crate::tensor::{DType, Tensor, TensorResult, checked_len, element_count};

pub(in crate::ops) const OPS: &[Semantics] = &[
    Semantics::new("SparseSegmentSum", pooled_facts, |call| pool(call, |_| 1.0)),
    Semantics::new("SparseSegmentSumWithNumSegments", pooled_facts, |call| pool(call, |_| 1.0)),
    Semantics::new("SparseSegmentMean", pooled_facts, |call| pool(call, |count| count)),
    Semantics::new("SparseSegmentMeanWithNumSegments", pooled_facts, |call| pool(call, |count| count)),
    Semantics::new("SparseSegmentSqrtN", pooled_facts, |call| pool(call, f64::sqrt)),
    Semantics::new("SparseSegmentSqrtNWithNumSegments", pooled_facts, |call| pool(call, f64::sqrt)),
    single!("SparseTensorDenseMatMul", product_shape, product),
    single!("SparseTensorDenseAdd", |node| Some(node.sizes(3)), add_to_dense),
    single!("SparseDenseCwiseAdd", |node| Some(node.sizes(1)), |call, _| with_dense(call, &ADD)),
    single!("SparseDenseCwiseMul", |node| Some(node.sizes(1)), |call, _| with_dense(call, &MUL)),
    single!("SparseDenseCwiseDiv", |node| Some(node.sizes(1)), |call, _| with_dense(call, &DIV)),
    single!("SparseReduceSum", summed_shape, sum),
    single!("SparseReduceMax", summed_shape, largest),
    single!("SparseSoftmax", |node| Some(node.sizes(1)), softmax),
    Semantics::new("SparseAdd", |node| Some(sparse_facts(node.shape(0).dim(1))), add),
];

fn as_ids(numbers: impl IntoIterator<Item = usize>) -> Vec<i64> {
    numbers.into_iter().map(|number| number as i64).collect()
}

fn pooled_facts(node: &Inference) -> Option<Vec<Fact>> {
    let named_rows = || Some(Size::of(node.inputs[2].ints()?.last().map_or(Some(0), |last| last.checked_add(1))?));
    let rows = if node.inputs.len() > 3 { node.scalar_size(3)? } else { named_rows().unwrap_or_default() };
    require(rows.number().is_none_or(|rows| rows >= 0))?;
    Some(vec![Fact::sized(Sizes::joined(&[&[rows], node.axes(0)?.get(1..)?]))])
}

/// The sum of the chosen rows of each segment, over the `divisor` of their number.
fn pool(call: &Call, divisor: fn(f64) -> f64) -> TensorResult<Vec<Tensor>> {
    let (data, chosen) = (&call.inputs[0], &call.inputs[1]);
    call.valid(require(data.rank() > 0 && chosen.rank() == 1 && call.inputs[2].dims() == chosen.dims()))?;
    let given_count = (call.inputs.len() > 3).then(|| call.checked(|node| node.scalar_size(3)?.known())).transpose()?;
    let segments = call.indices(2, given_count.unwrap_or(i32::MAX as usize))?;
    ensure!(segments.is_sorted(), "the segment ids are not sorted");
    let count = given_count.unwrap_or(segments.last().map_or(0, |last| last + 1));
    let mut sizes = vec![0.0; checked_len(DType::DOUBLE, &[count])?];
    segments.iter().for_each(|&segment| sizes[segment] += 1.0);
    let divisors: Vec<_> = sizes.into_iter().map(|size: f64| divisor(size.max(1.0))).collect();

    let sums = sum_by_id(take_rows(data, &call.indices(1, data.dims()[0])?)?, as_ids(segments), count)?;
    let mut column = vec![1; data.rank()];
    column[0] = count;
    Ok(vec![DIV.apply(&sums, &Tensor::from_f64s(data.dtype(), &column, &divisors)?)?])
}

fn is_adjoint(op: &Operation, operand: &str) -> Option<bool> {
    op.attr(operand)?.bool()
}

fn product_shape(node: &Inference) -> Option<Sizes> {
    node.require_rank(3, 2)?;
    let rows = node.vector_of(2, 2)?.swap_remove(is_adjoint(node.op, "adjoint_a")?.into());
    let columns = node.sizes(3).size((!is_adjoint(node.op, "adjoint_b")?).into());
    Some(Sizes::new([to_size(rows)?, columns]))
}

fn product(call: &Call, dims: &[usize]) -> TensorResult<Tensor> {
    let (sparse, mut dense) = (Sparse::first_of(call.inputs)?, call.inputs[3].clone());
    let [flips_sparse, flips_dense] = ["adjoint_a", "adjoint_b"].map(|name| is_adjoint(call.op, name) == Some(true));
    ensure!(!is_complex(dense.dtype()) || !(flips_sparse || flips_dense), "a complex adjoint is not supported here");
    if flips_dense {
        dense = transpose(&dense, &[1, 0])?;
    }
    let (outer, inner) = if flips_sparse { (1, 0) } else { (0, 1) };
    call.valid(require(sparse.dims[inner] == dense.dims()[0]))?;
    let rows = take_rows(&dense, &sparse.points().map(|point| point[inner]).collect::<Vec<_>>())?;
    let scaled = MUL.apply(&rows, &sparse.values.reshaped(&[sparse.values.len(), 1])?)?;
    sum_by_id(scaled, as_ids(sparse.points().map(|point| point[outer])), dims[0])
}

fn add_to_dense(call: &Call, dims: &[usize]) -> TensorResult<Tensor> {
    let (sparse, dense) = (Sparse::first_of(call.inputs)?, &call.inputs[3]);
    call.valid(require(sparse.dims == dims))?;
    ADD.apply(dense, &sum_by_id(sparse.values.clone(), as_ids(sparse.positions()?), dense.len())?.reshaped(dims)?)
}

/// Each value with the element of the dense tensor that broadcasts to its place.
fn with_dense(call: &Call, operation: &Binary) -> TensorResult<Tensor> {
    let (sparse, dense) = (Sparse::first_of(call.inputs)?, &call.inputs[3]);
    let missing = call.valid(sparse.dims.len().checked_sub(dense.rank()))?;
    let broadcasts = dense.dims().iter().zip(&sparse.dims[missing..]).all(|(&own, &size)| own == 1 || own == size);
    call.valid(require(broadcasts))?;
    let position = |point: &[usize]| {
        point[missing..].iter().zip(dense.dims()).fold(0, |at, (index, size)| at * size + index % size)
    };
    let partners = take_rows(&dense.reshaped(&[dense.len()])?, &sparse.points().map(position).collect::<Vec<_>>())?;
    operation.apply(sparse.values, &partners)
}

/// For each axis, whether it is summed over.
fn summed_axes(node: &Inference) -> Option<Vec<bool>> {
    let mut is_summed = vec![false; node.symbolic_vector(2)?.len()];
    for axis in node.inputs[3].ints()? {
        let axis = wrap_index(axis, is_summed.len())?;
        is_summed[axis] = true;
    }
    Some(is_summed)
}

fn summed_shape(node: &Inference) -> Option<Sizes> {
    let keeps = node.op.attr("keep_dims").and_then(Attr::bool)?;
    let size = |(size, is_summed)| if is_summed { keeps.then_some(Size::ONE) } else { Some(size) };
    node.symbolic_vector(2)?.into_iter().zip(summed_axes(node)?).filter_map(size).map(to_size).collect()
}

/// For each value, the position of the result that it goes into.
fn reduced_positions(call: &Call) -> TensorResult<Vec<usize>> {
    let (sparse, is_summed) = (Sparse::first_of(call.inputs)?, call.checked(summed_axes)?);
    let kept: Vec<_> = (0..is_summed.len()).filter(|&axis| !is_summed[axis]).collect();
    let position = |point: &[usize]| kept.iter().fold(0, |at, &axis| at * sparse.dims[axis] + point[axis]);
    Ok(sparse.points().map(position).collect())
}

fn sum(call: &Call, dims: &[usize]) -> TensorResult<Tensor> {
    sum_by_id(call.inputs[1].clone(), as_ids(reduced_positions(call)?), element_count(dims)?)?.reshaped(dims)
}

/// The zeros between the values do not count, but a result with no value is 0.
fn largest(call: &Call, dims: &[usize]) -> TensorResult<Tensor> {
    let (positions, values) = (reduced_positions(call)?, call.inputs[1].to_f64s()?);
    ensure!(values.iter().all(|value| !value.is_nan()), "the largest of values with a NaN is not defined");
    checked_len(DType::COMPLEX128, dims)?;
    let mut winners = vec![None; element_count(dims)?];
    for (value, position) in positions.into_iter().enumerate() {
        if winners[position].is_none_or(|winner| values[value] > values[winner]) {
            winners[position] = Some(value);
        }
    }
    let zero = zeros(call.inputs[1].dtype(), &[])?;
    pick(&[&call.inputs[1], &zero], dims, &|position| winners[position].map_or((1, 0), |winner| (0, winner)))
}

/// Refuses values that are not in row-major order, which TensorFlow takes for granted.
fn in_order(inputs: &[Tensor]) -> TensorResult<Sparse<'_>> {
    let sparse = Sparse::first_of(inputs)?;
    ensure!(sparse.points().is_sorted_by(|a, b| a < b), "the indices of a sparse tensor are not in order");
    Ok(sparse)
}

/// Over the values of each row.
fn softmax(call: &Call, dims: &[usize]) -> TensorResult<Tensor> {
    let sparse = in_order(call.inputs)?;
    call.valid(require(sparse.dims.len() >= 2))?;
    let rows: Vec<_> = sparse.points().map(|point| &point[..point.len() - 1]).collect();
    let (values, mut shares) = (sparse.values.to_f64s()?, Vec::new());
    for row in rows.chunk_by(PartialEq::eq) {
        let row = &values[shares.len()..][..row.len()];
        let largest = row.iter().copied().fold(f64::NEG_INFINITY, f64::max);
        let total: f64 = row.iter().map(|value| libm::exp(value - largest)).sum();
        shares.extend(row.iter().map(|value| libm::exp(value - largest) / total));
    }
    Tensor::from_f64s(sparse.values.dtype(), dims, &shares)
}

/// A sum of two values goes if it is smaller than the threshold. A value that has no partner always stays.
fn add(call: &Call) -> TensorResult<Vec<Tensor>> {
    let (left, right, threshold) = (in_order(call.inputs)?, in_order(&call.inputs[3..])?, call.number(6)?);
    call.valid(require(left.dims == right.dims))?;
    let mut points: Vec<_> = left.points().chain(right.points()).collect();
    points.sort_unstable();
    points.dedup();
    let places: Vec<_> =
        left.points().chain(right.points()).map(|point| points.partition_point(|&other| other < point)).collect();
    let mut terms = vec![0; points.len()];
    places.iter().for_each(|&place| terms[place] += 1);
    let sums = sum_by_id(concat(&[left.values, right.values], 0)?, as_ids(places), points.len())?;
    let sizes = sums.to_f64s()?;
    let kept: Vec<_> =
        (0..points.len()).filter(|&place| terms[place] == 1 || sizes[place].abs() >= threshold).collect();
    let coordinates: Vec<_> = kept.iter().flat_map(|&place| points[place]).copied().collect();
    sparse_parts(&coordinates, take_rows(&sums, &kept)?, &left.dims)
}
