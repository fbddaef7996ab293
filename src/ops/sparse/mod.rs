//! Ops on sparse and ragged tensors, which a graph holds as several ordinary ones.

pub(super) mod counts;
pub(super) mod cross;
pub(super) mod layout;
pub(super) mod maths;
pub(super) mod ragged;

use std::ops::Range;

use super::copy::{Run, assemble};
use super::declare::{checked_index, index_tensor, to_size};
use super::{Fact, Inference, Operation, Size};
use crate::tensor::{DType, Dim, Shape, Tensor, TensorResult, checked_len, element_count};

/// A sparse tensor whose parts fit together, and whose indices lie within its shape.
struct Sparse<'a> {
    /// The coordinates of each value, one after another.
    coordinates: Vec<usize>,
    values: &'a Tensor,
    dims: Vec<usize>,
}

impl<'a> Sparse<'a> {
    fn new(indices: &Tensor, values: &'a Tensor, shape: &Tensor) -> TensorResult<Self> {
        let dims = sizes_in(shape)?;
        let fits = values.rank() == 1 && indices.dims() == [values.len(), dims.len()] && !dims.is_empty();
        ensure!(fits, "the indices, the values and the shape of a sparse tensor do not fit together");
        let coordinates = indices.to_i64s()?.into_iter().zip(dims.iter().cycle());
        let coordinates = coordinates.map(|(index, &size)| checked_index(index, size)).collect::<TensorResult<_>>()?;
        Ok(Self { coordinates, values, dims })
    }

    /// From the first three of these inputs.
    fn first_of(inputs: &'a [Tensor]) -> TensorResult<Self> {
        Self::new(&inputs[0], &inputs[1], &inputs[2])
    }

    fn points(&self) -> impl Iterator<Item = &[usize]> {
        self.coordinates.chunks(self.dims.len())
    }

    /// Where each value would be in the dense tensor.
    fn positions(&self) -> TensorResult<Vec<usize>> {
        element_count(&self.dims)?;
        Ok(self
            .points()
            .map(|point| point.iter().zip(&self.dims).fold(0, |at, (index, size)| at * size + index))
            .collect())
    }
}

/// The sizes that a vector spells out.
fn sizes_in(shape: &Tensor) -> TensorResult<Vec<usize>> {
    let sizes: Option<Vec<_>> = shape.to_i64s()?.into_iter().map(|size| usize::try_from(size).ok()).collect();
    let (Some(sizes), 1) = (sizes, shape.rank()) else { fail!("{shape:?} is not a shape") };
    Ok(sizes)
}

fn int64_vector(values: &[usize]) -> TensorResult<Tensor> {
    index_tensor(DType::INT64, &[values.len()], values)
}

/// The indices, the values and the shape.
fn sparse_parts(coordinates: &[usize], values: Tensor, dims: &[usize]) -> TensorResult<Vec<Tensor>> {
    Ok(vec![index_tensor(DType::INT64, &[values.len(), dims.len()], coordinates)?, values, int64_vector(dims)?])
}

/// What is known of the three parts of any sparse tensor of this rank.
pub(super) fn sparse_facts(rank: Dim) -> Vec<Fact> {
    [Shape::new([None, rank]), Shape::new([None]), Shape::new([rank])].map(Fact::shaped).into()
}

/// The sparse matrix whose rows begin with so many of the values.
pub(super) fn ragged_as_sparse(values: Tensor, lengths: &[usize]) -> TensorResult<Vec<Tensor>> {
    let mut coordinates = Vec::with_capacity(checked_len(DType::INT64, &[values.len(), 2])?);
    for (row, &length) in lengths.iter().enumerate() {
        coordinates.extend((0..length).flat_map(|column| [row, column]));
    }
    sparse_parts(&coordinates, values, &[lengths.len(), lengths.iter().copied().max().unwrap_or(0)])
}

/// The rows that these splits cut `count` values into.
pub(super) fn row_ranges(splits: &Tensor, count: usize) -> TensorResult<Vec<Range<usize>>> {
    let borders = splits.to_i64s()?;
    let covers = borders.first() == Some(&0) && borders.last() == Some(&(count as i64));
    ensure!(splits.rank() == 1 && covers && borders.is_sorted(), "{splits:?} does not split {count} values into rows");
    Ok(borders.windows(2).map(|pair| pair[0] as usize..pair[1] as usize).collect())
}

/// The row splits for rows of these lengths.
pub(super) fn splits_of(dtype: DType, lengths: &[usize]) -> TensorResult<Tensor> {
    let mut borders = vec![0];
    for length in lengths {
        borders.push(borders[borders.len() - 1] + length);
    }
    index_tensor(dtype, &[borders.len()], &borders)
}

/// The number of rows, if this input holds row splits.
pub(super) fn row_count(node: &Inference, splits: usize) -> Option<Size> {
    node.require_rank(splits, 1).and_then(|()| to_size(&node.sizes(splits).size(0) - &Size::ONE))
}

/// These slices along the first axis, which the tensor has.
fn take_rows(input: &Tensor, rows: &[usize]) -> TensorResult<Tensor> {
    let item = &input.dims()[1..];
    let width = item.iter().product();
    assemble(&[input], &[&[rows.len()], item].concat(), &|emit| {
        rows.iter().for_each(|row| emit(Run::contiguous(0, row * width, width)));
    })
}

/// The rows of `data` added up by their ids. A negative id drops its row.
fn sum_by_id(data: Tensor, ids: Vec<i64>, count: usize) -> TensorResult<Tensor> {
    let inputs = [data, Tensor::vector(ids), Tensor::scalar(count as i64)];
    Ok(Operation::new("UnsortedSegmentSum").with("Tnumsegments", DType::INT64).evaluate(&inputs)?.remove(0))
}
