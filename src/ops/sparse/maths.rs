//! Arithmetic with sparse tensors, and the pooled rows of an embedding.

use super::{Sparse, sum_by_id, take_rows};
use crate::ops::binary::{ADD, Binary, DIV, MUL};
use crate::ops::cast::is_complex;
use crate::ops::copy::transpose;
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

fn sum(call: &Call, dims: &[usize]) -> TensorResult<Tensor> {
    let (sparse, is_summed) = (Sparse::first_of(call.inputs)?, call.checked(summed_axes)?);
    let kept: Vec<_> = (0..is_summed.len()).filter(|&axis| !is_summed[axis]).collect();
    let position = |point: &[usize]| kept.iter().fold(0, |at, &axis| at * sparse.dims[axis] + point[axis]);
    sum_by_id(sparse.values.clone(), as_ids(sparse.points().map(position)), element_count(dims)?)?.reshaped(dims)
}
