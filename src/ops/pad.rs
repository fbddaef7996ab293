//! Ops that pad a tensor's axes.

use super::Class::{MayAlias, Rearranges};
use super::copy::{along, broadcast_to, concat, zeros};
use super::declare::{require, to_size};
use super::{Attr, Call, Inference, Semantics, Size, Sizes};
use crate::tensor::{Shape, Tensor, TensorResult};

pub(super) const OPS: &[Semantics] = &[
    single!("Pad", padded_shape, |call, _| {
        pad(&call.inputs[0], &margins(&call.inputs[1])?, &zeros(call.inputs[0].dtype(), &[])?)
    })
    .is(&[Rearranges, MayAlias]),
    single!("PadV2", |node| node.require_rank(2, 0).and(padded_shape(node)), |call, _| {
        pad(&call.inputs[0], &margins(&call.inputs[1])?, &call.inputs[2])
    })
    .is(&[MayAlias]),
    single!("MirrorPad", padded_shape, mirror).is(&[Rearranges, MayAlias]),
];

/// The sum of the two margins of each of `axes` axes, from an input that lists them in pairs.
pub(super) fn margin_totals(node: &Inference, input: usize, axes: usize) -> Option<Vec<Size>> {
    node.shape(input).merge(&Shape::known(&[axes, 2]))?;
    let margins = node.inputs[input].symbolic_elements().unwrap_or_else(|| vec![Size::UNKNOWN; 2 * axes]);
    margins.chunks(2).map(|pair| Some(&to_size(pair[0].clone())? + &to_size(pair[1].clone())?)).collect()
}

/// The margins before and after each axis, from an input that [`margin_totals`] has accepted.
pub(super) fn margins(input: &Tensor) -> TensorResult<Vec<[usize; 2]>> {
    Ok(input.to_i64s()?.chunks(2).map(|pair| [pair[0] as usize, pair[1] as usize]).collect())
}

fn padded_shape(node: &Inference) -> Option<Sizes> {
    let (rank, sizes) = (node.shape(0).rank().or_else(|| Some(node.inputs[1].elements()?.len() / 2))?, node.sizes(0));
    Some(margin_totals(node, 1, rank)?.iter().enumerate().map(|(axis, added)| &sizes.size(axis) + added).collect())
}

/// Widens one axis after another, with the two edges that `edges` makes for it.
fn widen(
    input: &Tensor,
    margins: &[[usize; 2]],
    edges: impl Fn(&Tensor, usize, [usize; 2]) -> [TensorResult<Tensor>; 2],
) -> TensorResult<Tensor> {
    let mut padded = margins.iter().enumerate().rev().filter(|&(_, &margins)| margins != [0, 0]);
    padded.try_fold(input.clone(), |input, (axis, &margins)| {
        let [before, after] = edges(&input, axis, margins);
        concat(&[&before?, &input, &after?], axis)
    })
}

/// Surrounds the leading axes with a scalar.
pub(crate) fn pad(input: &Tensor, margins: &[[usize; 2]], value: &Tensor) -> TensorResult<Tensor> {
    widen(input, margins, |input, axis, margins| {
        let mut dims = input.dims().to_vec();
        margins.map(|margin| {
            dims[axis] = margin;
            broadcast_to(value, &dims)
        })
    })
}

fn mirror(call: &Call, _: &[usize]) -> TensorResult<Tensor> {
    let skipped = match call.op.required("mode", Attr::string)? {
        "REFLECT" => 1,
        "SYMMETRIC" => 0,
        other => fail!("`{other}` is not a mode of MirrorPad"),
    };
    let (input, margins) = (&call.inputs[0], margins(&call.inputs[1])?);
    let fits = |(&[before, after], &size): (&[usize; 2], &usize)| before.max(after) + skipped <= size;
    call.valid(require(margins.iter().zip(input.dims()).all(fits)))?;
    widen(input, &margins, |input, axis, [before, after]| {
        [((before + skipped).saturating_sub(1), before), (input.dims()[axis] - 1 - skipped, after)]
            .map(|(start, count)| along(input, axis, start, count, -1))
    })
}
