//! Ops that reorder or repeat the elements of one tensor.

use super::Class::{MayAlias, Rearranges};
use super::cast::is_complex;
use super::copy::{Run, along, around, assemble, broadcast_to, concat, strided, strides, transpose};
use super::declare::{checked_index, index_tensor, require, same_shape, to_size, wrap_index};
use super::unary::CONJUGATE;
use super::{Attr, Call, Inference, Semantics, Size, Sizes};
use crate::tensor::{Shape, Tensor, TensorResult};

pub(super) const OPS: &[Semantics] = &[
    single!("Transpose", transposed_shape, permute, carries 0..1).is(&[Rearranges, MayAlias]),
    single!("ConjugateTranspose", transposed_shape, |call, dims| {
        let result = permute(call, dims)?;
        if is_complex(result.dtype()) { CONJUGATE.apply(&result) } else { Ok(result) }
    }),
    single!("InvertPermutation", |node| node.shape(0).merge(&Shape::new([None])), invert_permutation),
    single!("Tile", tiled_shape, tile, carries 0..1).is(&[Rearranges, MayAlias]),
    single!("BroadcastTo", broadcast_target, |call, dims| broadcast_to(&call.inputs[0], dims), carries 0..1)
        .is(&[Rearranges, MayAlias]),
    single!("Reverse", same_shape, reverse_flagged).is(&[Rearranges]),
    single!("ReverseV2", same_shape, reverse_listed, carries 0..1).is(&[Rearranges, MayAlias]),
    single!("ReverseSequence", same_shape, reverse_sequences).is(&[Rearranges]),
    single!("Roll", same_shape, roll).is(&[Rearranges]),
];

fn transposed_shape(node: &Inference) -> Option<Sizes> {
    let (rank, sizes) = (node.shape(0).rank().or_else(|| Some(node.vector(1)?.len()))?, node.sizes(0));
    let size = |axis: &Size| Some(sizes.size(wrap_index(axis.number()?, rank)?));
    Some(node.vector_of(1, rank)?.iter().map(|axis| size(axis).unwrap_or_default()).collect())
}

fn permute(call: &Call, dims: &[usize]) -> TensorResult<Tensor> {
    let order =
        call.inputs[1].to_i64s()?.into_iter().map(|axis| wrap_index(axis, dims.len())).collect::<Option<Vec<_>>>();
    transpose(&call.inputs[0], &call.valid(order)?)
}

fn invert_permutation(call: &Call, dims: &[usize]) -> TensorResult<Tensor> {
    let mut inverse = vec![usize::MAX; dims[0]];
    for (position, index) in call.indices(0, dims[0])?.into_iter().enumerate() {
        ensure!(std::mem::replace(&mut inverse[index], position) == usize::MAX, "{index} appears twice");
    }
    index_tensor(call.inputs[0].dtype(), dims, &inverse)
}

fn tiled_shape(node: &Inference) -> Option<Sizes> {
    let (rank, sizes) = (node.shape(0).rank().or_else(|| Some(node.vector(1)?.len()))?, node.sizes(0));
    let size = |(axis, times)| Some(&sizes.size(axis) * &to_size(times)?);
    node.vector_of(1, rank)?.into_iter().enumerate().map(size).collect()
}

fn tile(call: &Call, dims: &[usize]) -> TensorResult<Tensor> {
    let input = &call.inputs[0];
    let (mut view, mut steps) = (Vec::new(), Vec::new());
    for ((&size, stride), &tiled) in input.dims().iter().zip(strides(input.dims())).zip(dims) {
        view.extend([tiled / size.max(1), size]);
        steps.extend([0, stride]);
    }
    strided(input, &view, 0, &steps)?.reshaped(dims)
}

fn broadcast_target(node: &Inference) -> Option<Sizes> {
    let mut target = node.spelt_sizes(1)?.axes()?.to_vec();
    let own = node.input_dims(0).unwrap_or_default();
    let added = target.len().checked_sub(own.len())?;
    for (size, &own) in target[added..].iter_mut().zip(own).filter(|(_, own)| **own != Some(1)) {
        *size = size.merge(&own.into())?;
    }
    Some(Sizes::new(target))
}

fn reverse(input: &Tensor, flags: &[bool]) -> TensorResult<Tensor> {
    let (mut start, mut strides) = (0, strides(input.dims()));
    for axis in (0..flags.len()).filter(|&axis| flags[axis]) {
        start += input.dims()[axis].saturating_sub(1) * strides[axis] as usize;
        strides[axis] *= -1;
    }
    strided(input, input.dims(), start, &strides)
}

fn reverse_flagged(call: &Call, dims: &[usize]) -> TensorResult<Tensor> {
    call.valid(require(call.inputs[1].dims() == [dims.len()]))?;
    reverse(&call.inputs[0], call.inputs[1].values()?)
}

fn reverse_listed(call: &Call, dims: &[usize]) -> TensorResult<Tensor> {
    call.valid(require(call.inputs[1].rank() == 1))?;
    let mut flags = vec![false; dims.len()];
    for axis in call.inputs[1].to_i64s()? {
        let flag = &mut flags[call.valid(wrap_index(axis, dims.len()))?];
        ensure!(!std::mem::replace(flag, true), "the axis {axis} is named twice");
    }
    reverse(&call.inputs[0], &flags)
}

fn reverse_sequences(call: &Call, dims: &[usize]) -> TensorResult<Tensor> {
    let axis = |name| checked_index(call.op.required(name, Attr::int)?, dims.len());
    let (batch, time) = (axis("batch_dim")?, axis("seq_dim")?);
    call.valid(require(batch != time && call.inputs[1].dims() == [dims[batch]]))?;
    let lengths = call.indices(1, dims[time] + 1)?;
    let (per_batch, per_step) = (around(dims, batch).2, around(dims, time).2);
    let count = per_batch.min(per_step);
    assemble(&[&call.inputs[0]], dims, &|emit| {
        for position in (0..call.inputs[0].len()).step_by(count) {
            let (length, step) = (lengths[position / per_batch % dims[batch]], position / per_step % dims[time]);
            let mirrored = if step < length { length - 1 - step } else { step };
            emit(Run::contiguous(0, position - step * per_step + mirrored * per_step, count));
        }
    })
}

fn roll(call: &Call, dims: &[usize]) -> TensorResult<Tensor> {
    let (shifts, axes) = (&call.inputs[1], &call.inputs[2]);
    call.valid(require(!dims.is_empty() && shifts.rank() <= 1 && shifts.dims() == axes.dims()))?;
    let mut totals = vec![0; dims.len()];
    for (shift, axis) in shifts.to_i64s()?.into_iter().zip(axes.to_i64s()?) {
        let axis = call.valid(wrap_index(axis, dims.len()))?;
        let size = dims[axis].max(1);
        totals[axis] = (totals[axis] + shift.rem_euclid(size as i64) as usize) % size;
    }
    let mut moves = totals.into_iter().enumerate().filter(|&(_, shift)| shift > 0);
    moves.try_fold(call.inputs[0].clone(), |input, (axis, shift)| {
        let rest = dims[axis] - shift;
        concat(&[&along(&input, axis, rest, shift, 1)?, &along(&input, axis, 0, rest, 1)?], axis)
    })
}
