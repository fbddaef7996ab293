//! Ops that put numbers into bins, or split them into digits.

use super::declare::index_tensor;
use super::{Call, Inference, Semantics, Size, Sizes};
use crate::tensor::{DType, Shape, Tensor, TensorResult, checked_len};

pub(super) const OPS: &[Semantics] = &[
    single!("HistogramFixedWidth", histogram_shape, histogram),
    single!("UnravelIndex", coordinates_shape, coordinates),
];

fn histogram_shape(node: &Inference) -> Option<Sizes> {
    node.shape(1).merge(&Shape::known(&[2]))?;
    let bins = node.scalar_size(2)?;
    (bins != Size::ZERO).then(|| Sizes::new([bins]))
}

/// Values outside the range count for the bin at that end.
fn histogram(call: &Call, dims: &[usize]) -> TensorResult<Tensor> {
    let (range, mut counts) = (call.inputs[1].to_f64s()?, vec![0; checked_len(DType::INT64, dims)?]);
    let (low, high, bins) = (range[0], range[1], counts.len());
    ensure!(low.lt(&high) && (high - low).is_finite(), "{range:?} is not a range");
    let width = high / bins as f64 - low / bins as f64;
    for value in call.inputs[0].to_f64s()? {
        ensure!(!value.is_nan(), "NaN belongs in no bin");
        counts[(((value.max(low) - low) / width) as usize).min(bins - 1)] += 1;
    }
    index_tensor(call.valid(call.op.plain_output_dtype(0))?, dims, &counts)
}

fn coordinates_shape(node: &Inference) -> Option<Sizes> {
    let (indices, rank) = (node.axes(0)?, node.ranked::<1>(1)?);
    (indices.len() <= 1).then(|| Sizes::joined(&[&rank, &indices]))
}

fn coordinates(call: &Call, dims: &[usize]) -> TensorResult<Tensor> {
    let sizes = call.indices(1, i64::MAX as usize)?;
    ensure!(!sizes.is_empty() && !call.inputs[0].is_empty(), "there is no shape or no index");
    let mut stride = call.valid(sizes.iter().try_fold(1_usize, |count, &size| count.checked_mul(size)))?;
    let indices = call.indices(0, stride)?;
    let mut found = Vec::with_capacity(checked_len(DType::INT64, dims)?);
    for size in sizes {
        stride /= size;
        found.extend(indices.iter().map(|index| index / stride % size));
    }
    index_tensor(call.inputs[0].dtype(), dims, &found)
}
