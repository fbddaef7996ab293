//! Ops that trade blocks of space for batch or depth.

use super::window::{channels_last, check_rank, in_format, on_image};
use crate::export::lower::site::{Lowering, Site};
use crate::ops::{Attr, channels_first};
use crate::program::{Axes, Image, Primitive, Term};
use crate::tensor::TensorResult;

pub(super) const LOWERINGS: &[Lowering] = &[
    Lowering::single(&["DepthToSpace"], |node| with_depth(node, Image::DepthToSpace)),
    Lowering::single(&["SpaceToDepth"], |node| with_depth(node, Image::SpaceToDepth)),
    Lowering::single(&["SpaceToBatch", "SpaceToBatchND"], space_to_batch),
    Lowering::single(&["BatchToSpace", "BatchToSpaceND"], batch_to_space),
];

fn with_depth<'b>(node: &Site<'_, 'b>, op: fn(usize) -> Image) -> TensorResult<Term<'b>> {
    let block = node.op.required("block_size", |size| usize::try_from(size.int()?).ok().filter(|&size| size > 1))?;
    let is_moved = channels_first(node.op)?;
    Ok(in_format(on_image(op(block), &[channels_last(node.input(0), is_moved)?]), is_moved))
}

/// A block's sizes, and the margins before and after the axes that it covers.
struct Blocks<'b> {
    sizes: Vec<i64>,
    /// The number of elements in one.
    volume: i64,
    before: Term<'b>,
    after: Term<'b>,
}

impl<'b> Blocks<'b> {
    fn of(node: &Site<'_, 'b>) -> TensorResult<Self> {
        let last = node.operands.len() - 1;
        let sizes = if last == 1 { vec![node.op.required("block_size", Attr::int)?; 2] } else { node.ints(1)? };
        let volume = sizes.iter().try_fold(1_i64, |volume, &size| volume.checked_mul(size.max(0)));
        let Some(volume @ 1..) = volume else { fail!("a block cannot have the sizes {sizes:?}") };
        ensure!(node.input(0).rank() > sizes.len(), "its input has too few dimensions");
        let margins = node.input(last).as_index();
        check_rank(margins, 2)?;
        let side = |side| margins.gather(1, node.builder.int(side)).reshape_to(&[sizes.len() as i64]);
        Ok(Self { before: side(0), after: side(1), sizes, volume })
    }
}

fn space_to_batch<'b>(node: &Site<'_, 'b>) -> TensorResult<Term<'b>> {
    let (blocks, x, builder) = (Blocks::of(node)?, node.input(0), node.builder);
    let (count, rank) = (blocks.sizes.len(), x.rank());
    let on_all_axes = |side| builder.concat(&[builder.ints(&[0]), side, builder.ints(&vec![0; rank - count - 1])], 0);
    let padded = x.pad(on_all_axes(blocks.before), on_all_axes(blocks.after));
    let (outer, rest) = (padded.sizes(1..count + 1) / builder.ints(&blocks.sizes), x.sizes(count + 1..rank));
    // From [batch, blocks 1, block 1, ..., rest] to [block 1, ..., batch, blocks 1, ..., rest].
    let space = (0..count).flat_map(|at| [outer.range(0, at..at + 1), builder.ints(&[blocks.sizes[at]])]);
    let split: Vec<_> = [x.size(0)].into_iter().chain(space).chain([rest]).collect();
    let (inner_axes, outer_axes) = ((1..=count).map(|at| 2 * at), (0..count).map(|at| 2 * at + 1));
    let order: Axes = inner_axes.chain([0]).chain(outer_axes).chain(2 * count + 1..rank + count).collect();
    let moved = padded.reshape(builder.concat(&split, 0)).transpose(&order);
    Ok(moved.reshape(builder.concat(&[x.size(0) * blocks.volume, outer, rest], 0)))
}

fn batch_to_space<'b>(node: &Site<'_, 'b>) -> TensorResult<Term<'b>> {
    let (blocks, x, builder) = (Blocks::of(node)?, node.input(0), node.builder);
    let (count, rank, block) = (blocks.sizes.len(), x.rank(), builder.ints(&blocks.sizes));
    let (batch, space) = (x.size(0) / blocks.volume, x.sizes(1..count + 1) * block);
    // From [block 1, ..., batch, blocks 1, ..., rest] to [batch, blocks 1, block 1, ..., rest].
    let pairs = (0..count).flat_map(|at| [count + 1 + at, at]);
    let order: Axes = [count].into_iter().chain(pairs).chain(2 * count + 1..rank + count).collect();
    let moved = x.reshape(builder.concat(&[block, batch, x.sizes(1..rank)], 0)).transpose(&order);
    let whole = moved.reshape(builder.concat(&[batch, space, x.sizes(count + 1..rank)], 0));
    let crop = Primitive::Slice { axes: (1..=count).collect(), steps: vec![1; count].into() };
    Ok(whole.apply(crop, &[blocks.before, space - blocks.after]))
}
