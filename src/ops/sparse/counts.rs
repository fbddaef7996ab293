//! Ops that sort values into bins.

use super::{Sparse, row_count, row_ranges, sum_by_id};
use crate::ops::cast::cast;
use crate::ops::copy::broadcast_to;
use crate::ops::declare::{require, to_size};
use crate::ops::{Attr, Call, Inference, Semantics, Sizes};
use crate::tensor::{DType, Tensor, TensorResult, element_count};

pub(in crate::ops) const OPS: &[Semantics] = &[
    single!("Bincount", |node| Some(Sizes::new([node.scalar_size(1)?])), |call, dims| count(call, 0, dims, &|_| 0)),
    single!("DenseBincount", dense_shape, |call, dims| {
        let width = call.inputs[0].dims().last().copied().unwrap_or(1);
        count(call, 0, dims, &|index| index / width)
    }),
    single!("SparseBincount", sparse_shape, count_sparse),
    single!("RaggedBincount", |node| Some(Sizes::new([row_count(node, 0)?, node.scalar_size(2)?])), count_ragged),
];

fn dense_shape(node: &Inference) -> Option<Sizes> {
    match &node.axes(0)?[..] {
        [] | [_] => Some(Sizes::new([node.scalar_size(1)?])),
        [rows, _] => Some(Sizes::new([rows.clone(), node.scalar_size(1)?])),
        _ => None,
    }
}

fn sparse_shape(node: &Inference) -> Option<Sizes> {
    match &node.symbolic_vector(2)?[..] {
        [_] => Some(Sizes::new([node.scalar_size(3)?])),
        [rows, _] => Some(Sizes::new([to_size(rows.clone())?, node.scalar_size(3)?])),
        _ => None,
    }
}

/// Counts the elements of the input `values`, each in the row of the result that `row_of` gives for its position.
/// The weights are the last input. A value past the last bin is left out.
fn count(call: &Call, values: usize, dims: &[usize], row_of: &dyn Fn(usize) -> usize) -> TensorResult<Tensor> {
    let (values, weights, bins) = (&call.inputs[values], &call.inputs[call.inputs.len() - 1], dims[dims.len() - 1]);
    call.valid(require(weights.is_empty() || weights.dims() == values.dims()))?;
    let mut ids = values.to_i64s()?;
    for (index, id) in ids.iter_mut().enumerate() {
        ensure!(*id >= 0, "the value {id} is negative");
        *id = if (*id as usize) < bins { (row_of(index) * bins) as i64 + *id } else { -1 };
    }
    let is_binary = call.op.attr("binary_output").and_then(Attr::bool) == Some(true);
    let addends = if weights.is_empty() || is_binary {
        broadcast_to(&Tensor::scalar(1_i32), &[ids.len()])?
    } else {
        weights.reshaped(&[ids.len()])?
    };
    let totals = sum_by_id(addends, ids, element_count(dims)?)?.reshaped(dims)?;
    cast(&if is_binary { cast(&totals, DType::BOOL)? } else { totals }, weights.dtype())
}

fn count_sparse(call: &Call, dims: &[usize]) -> TensorResult<Tensor> {
    let sparse = Sparse::first_of(call.inputs)?;
    count(call, 1, dims, &|index| if dims.len() == 1 { 0 } else { sparse.coordinates[2 * index] })
}

fn count_ragged(call: &Call, dims: &[usize]) -> TensorResult<Tensor> {
    let rows = row_ranges(&call.inputs[0], call.inputs[1].len())?;
    count(call, 1, dims, &|index| rows.partition_point(|row| row.end <= index))
}
