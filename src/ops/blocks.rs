//! Ops that trade blocks of space for batch or depth.

use super::Class::Rearranges;
use super::copy::{along, transpose, zeros};
use super::declare::{require, to_size};
use super::pad::{margin_totals, margins, pad};
use super::{Call, DataFormat, Inference, Semantics, Size, Sizes};
use crate::tensor::{Tensor, TensorResult};

pub(super) const OPS: &[Semantics] = &[
    single!("SpaceToBatch", space_to_batch_shape, space_to_batch).is(&[Rearranges]),
    single!("SpaceToBatchND", space_to_batch_shape, space_to_batch).is(&[Rearranges]),
    single!("BatchToSpace", batch_to_space_shape, batch_to_space).is(&[Rearranges]),
    single!("BatchToSpaceND", batch_to_space_shape, batch_to_space).is(&[Rearranges]),
    single!("SpaceToDepth", |node| depth_shape(node, divided, multiplied), space_to_depth).is(&[Rearranges]),
    single!("DepthToSpace", |node| depth_shape(node, multiplied, divided), depth_to_space).is(&[Rearranges]),
];

/// Scales a size by a factor. `None` if that is impossible.
type Scale = fn(&Size, &Size) -> Option<Size>;

fn multiplied(size: &Size, factor: &Size) -> Option<Size> {
    Some(size * factor)
}

fn divided(size: &Size, factor: &Size) -> Option<Size> {
    let Some(factor) = factor.known() else { return Some(Size::UNKNOWN) };
    size.known().is_none_or(|size| size % factor == 0).then(|| size.quotient(factor))
}

fn block_size(node: &Inference) -> Option<usize> {
    usize::try_from(node.op.attr("block_size")?.int()?).ok().filter(|&size| size > 1)
}

/// The block's size along each spatial axis.
fn block(node: &Inference) -> Option<Vec<Size>> {
    if node.inputs.len() == 2 {
        return node.require_rank(0, 4).and(Some(vec![block_size(node)?.into(); 2]));
    }
    node.symbolic_vector(1)?.into_iter().map(|size| to_size(size).filter(|size| *size != Size::ZERO)).collect()
}

/// `resize` is given each spatial size, with the block's size and the total margin along it.
fn batch_shape(node: &Inference, scale_batch: Scale, resize: fn(&Size, &Size, &Size) -> Option<Size>) -> Option<Sizes> {
    let (block, axes) = (block(node)?, node.axes(0)?);
    let (batch, rest) = axes.split_first()?;
    let ((space, rest), margins) =
        (rest.split_at_checked(block.len())?, margin_totals(node, node.inputs.len() - 1, block.len())?);
    let space =
        (0..block.len()).map(|axis| resize(&space[axis], &block[axis], &margins[axis])).collect::<Option<Vec<_>>>()?;
    Some(Sizes::joined(&[&[scale_batch(batch, &Size::product(&block))?], &space, rest]))
}

fn space_to_batch_shape(node: &Inference) -> Option<Sizes> {
    batch_shape(node, multiplied, |size, block, margin| divided(&(size + margin), block))
}

fn batch_to_space_shape(node: &Inference) -> Option<Sizes> {
    batch_shape(node, divided, |size, block, margin| to_size(&(size * block) - margin))
}

fn block_and_margins(call: &Call) -> TensorResult<(Vec<usize>, Vec<[usize; 2]>)> {
    let block = call.checked(|node| block(node)?.iter().map(Size::known).collect())?;
    Ok((block, margins(&call.inputs[call.inputs.len() - 1])?))
}

fn space_to_batch(call: &Call, dims: &[usize]) -> TensorResult<Tensor> {
    let (input, (block, margins)) = (&call.inputs[0], block_and_margins(call)?);
    let padded = pad(input, &[&[[0, 0]], &margins[..]].concat(), &zeros(input.dtype(), &[])?)?;
    let axes = block.len();
    // From [batch, blocks 1, block 1, ..., rest] to [block 1, ..., batch, blocks 1, ..., rest].
    let space = (0..axes).flat_map(|axis| [dims[axis + 1], block[axis]]);
    let split: Vec<_> = [input.dims()[0]].into_iter().chain(space).chain([dims[axes + 1..].iter().product()]).collect();
    let order = (1..=axes).map(|axis| 2 * axis).chain([0]).chain((0..=axes).map(|axis| 2 * axis + 1));
    transpose(&padded.reshaped(&split)?, &order.collect::<Vec<_>>())?.reshaped(dims)
}

fn batch_to_space(call: &Call, dims: &[usize]) -> TensorResult<Tensor> {
    let (input, (block, crops)) = (&call.inputs[0], block_and_margins(call)?);
    let (axes, mut whole) = (block.len(), dims.to_vec());
    (0..axes).for_each(|axis| whole[axis + 1] = input.dims()[axis + 1] * block[axis]);
    // From [block 1, ..., batch, blocks 1, ..., rest] to [batch, blocks 1, block 1, ..., rest].
    let split = [&block[..], &dims[..1], &input.dims()[1..=axes], &[dims[axes + 1..].iter().product()]].concat();
    let order = [axes].into_iter().chain((0..axes).flat_map(|axis| [axes + 1 + axis, axis])).chain([2 * axes + 1]);
    let uncropped = transpose(&input.reshaped(&split)?, &order.collect::<Vec<_>>())?.reshaped(&whole)?;
    (1..=axes).try_fold(uncropped, |tensor, axis| along(&tensor, axis, crops[axis - 1][0], dims[axis], 1))
}

/// The block's size, and whether channels come before space.
fn depth_layout(node: &Inference) -> Option<(usize, bool)> {
    let format = DataFormat::of(node.op).ok()?;
    require(format.spatial_rank == 2)?;
    Some((block_size(node)?, format.channels_first))
}

fn depth_shape(node: &Inference, scale_space: Scale, scale_depth: Scale) -> Option<Sizes> {
    node.require_rank(0, 4)?;
    let (block, channels_first) = depth_layout(node)?;
    let size = |axis| match (axis, channels_first) {
        (0, _) => Some(node.sizes(0).size(0)),
        (1, true) | (3, false) => scale_depth(&node.sizes(0).size(axis), &block.checked_mul(block)?.into()),
        _ => scale_space(&node.sizes(0).size(axis), &block.into()),
    };
    (0..4).map(size).collect()
}

fn space_to_depth(call: &Call, dims: &[usize]) -> TensorResult<Tensor> {
    let (input, own) = (&call.inputs[0], call.inputs[0].dims());
    let (split, order) = match call.checked(depth_layout)? {
        (block, true) => ([own[0], own[1], dims[2], block, dims[3], block], [0, 3, 5, 1, 2, 4]),
        (block, false) => ([own[0], dims[1], block, dims[2], block, own[3]], [0, 1, 3, 2, 4, 5]),
    };
    transpose(&input.reshaped(&split)?, &order)?.reshaped(dims)
}

fn depth_to_space(call: &Call, dims: &[usize]) -> TensorResult<Tensor> {
    let (input, own) = (&call.inputs[0], call.inputs[0].dims());
    let (split, order) = match call.checked(depth_layout)? {
        (block, true) => ([own[0], block, block, dims[1], own[2], own[3]], [0, 3, 4, 1, 5, 2]),
        (block, false) => ([own[0], own[1], own[2], block, block, dims[3]], [0, 1, 3, 2, 4, 5]),
    };
    transpose(&input.reshaped(&split)?, &order)?.reshaped(dims)
}
