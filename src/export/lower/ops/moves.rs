//! Shapes, and ops that reshape, join, split, repeat or pad.

use crate::export::lower::site::{Lowering, Site, wrap_axis};
use crate::ops::Attr;
use crate::program::{Binary, Combine, PadMode, Primitive, Reduction, Term, Unary};
use crate::tensor::{DType, TensorResult};

pub(super) const LOWERINGS: &[Lowering] = &[
    Lowering::single(&["Shape"], |node| Ok(node.input_of_any_rank(0).shape().cast(out_type(node)?))),
    Lowering::several(&["ShapeN"], |node| {
        (0..node.operands.len()).map(|index| Ok(node.input(index).shape().cast(out_type(node)?))).collect()
    }),
    Lowering::single(&["Size"], |node| {
        Ok(node.input_of_any_rank(0).shape().reduce(Reduction::Prod, &[0], false).cast(out_type(node)?))
    }),
    Lowering::single(&["Rank"], |node| {
        Ok(node.input_of_any_rank(0).shape().size(0).reshape_to(&[]).cast(DType::INT32))
    }),
    Lowering::single(&["BroadcastArgs"], broadcast_sizes),
    Lowering::single(&["Reshape"], |node| Ok(node.input_of_any_rank(0).reshape(sizes(node.input(1))))),
    Lowering::single(&["ExpandDims"], |node| {
        Ok(node.input(0).unsqueeze(&[wrap_axis(node.int(1)?, node.input(0).rank() + 1)?]))
    }),
    Lowering::single(&["Squeeze"], squeeze),
    Lowering::single(&["Transpose", "ConjugateTranspose"], |node| Ok(node.input(0).transpose(&axes(node, 1)?))),
    Lowering::single(&["InvertPermutation"], |node| {
        let x = node.input(0);
        let places = x.size(0).count_up().cast(x.dtype());
        Ok(x.apply(Primitive::ScatterNd(Combine::Replace), &[x.as_index().unsqueeze(&[1]), places]))
    }),
    Lowering::single(&["Concat"], |node| concat(node, 1..node.operands.len(), 0)),
    Lowering::single(&["ConcatV2"], |node| concat(node, 0..node.operands.len() - 1, node.operands.len() - 1)),
    Lowering::single(&["Pack"], |node| {
        let axis = wrap_axis(node.op.required("axis", Attr::int)?, node.input(0).rank() + 1)?;
        let parts: Vec<_> = (0..node.operands.len()).map(|index| node.input(index).unsqueeze(&[axis])).collect();
        Ok(node.builder.concat(&parts, axis))
    }),
    Lowering::several(&["Unpack"], |node| {
        let axis = wrap_axis(node.op.required("axis", Attr::int)?, node.input(0).rank())?;
        Ok((0..node.op.required("num", Attr::int)?)
            .map(|index| node.input(0).gather(axis, node.builder.int(index)))
            .collect())
    }),
    Lowering::several(&["Split"], |node| {
        let (x, count) = (node.input(1), node.op.required("num_split", Attr::int)?);
        let axis = wrap_axis(node.int(0)?, x.rank())?;
        Ok(parts(x, axis, &vec![x.size(axis) / count; count as usize]))
    }),
    Lowering::several(&["SplitV"], split_by_sizes),
    Lowering::single(&["Tile"], |node| Ok(node.input(0).apply(Primitive::Tile, &[node.input(1).as_index()]))),
    Lowering::single(&["BroadcastTo"], |node| Ok(node.input(0).expand(node.input(1).as_index()))),
    Lowering::single(&["Fill"], |node| Ok(node.input(1).reshape_to(&[]).expand(sizes(node.input(0))))),
    Lowering::single(&["Empty"], |node| {
        Ok(node.builder.zeros(node.op.required("dtype", Attr::dtype)?, sizes(node.input(0))))
    }),
    Lowering::single(&["Pad"], |node| {
        let [before, after] = pad_amounts(node)?;
        Ok(node.input(0).pad(before, after))
    }),
    Lowering::single(&["PadV2"], |node| pad(node, PadMode::Constant, node.input(2))),
    Lowering::single(&["MirrorPad"], mirror_pad),
    Lowering::single(&["Roll"], roll),
];

fn out_type(node: &Site) -> TensorResult<DType> {
    node.op.required("out_type", Attr::dtype)
}

/// An input that lists sizes. Old graphs give a single one as a scalar.
pub(super) fn sizes(list: Term) -> Term {
    if list.rank() == 0 { list.unsqueeze(&[0]) } else { list }.as_index()
}

/// An input that lists axes of input 0.
pub(super) fn axes(node: &Site, input: usize) -> TensorResult<Vec<usize>> {
    node.ints(input)?.into_iter().map(|axis| wrap_axis(axis, node.input(0).rank())).collect()
}

fn broadcast_sizes<'b>(node: &Site<'_, 'b>) -> TensorResult<Term<'b>> {
    let (builder, [a, b]) = (node.builder, node.inputs());
    let rank = a.size(0).max(b.size(0));
    let lengthened =
        |sizes: Term<'b>| builder.concat(&[builder.scalar(a.dtype(), 1.0).expand(rank - sizes.size(0)), sizes], 0);
    Ok(lengthened(a).equal(1).select(lengthened(b), lengthened(a)))
}

fn squeeze<'b>(node: &Site<'_, 'b>) -> TensorResult<Term<'b>> {
    let (x, listed) = (node.input(0), node.op.attr("squeeze_dims").and_then(Attr::ints).unwrap_or_default());
    let mut axes = listed.iter().map(|&axis| wrap_axis(axis, x.rank())).collect::<TensorResult<Vec<_>>>()?;
    if listed.is_empty() {
        let Some(sizes) = x.ty().sizes() else {
            return Ok(x.reshape(x.shape().gather(0, super::reduce::places_of(x.shape().equal(1).unary(Unary::Not)))));
        };
        axes.extend((0..sizes.len()).filter(|&axis| sizes[axis] == 1));
    }
    axes.sort_unstable();
    axes.dedup();
    Ok(x.squeeze(&axes))
}

fn concat<'b>(node: &Site<'_, 'b>, parts: std::ops::Range<usize>, axis_input: usize) -> TensorResult<Term<'b>> {
    let parts: Vec<_> = parts.map(|index| node.input(index)).collect();
    let axis = wrap_axis(node.int(axis_input)?, parts.first().map_or(0, |part| part.rank()))?;
    Ok(node.builder.concat(&parts, axis))
}

/// Each size is an `int64` vector of one element.
fn parts<'b>(x: Term<'b>, axis: usize, sizes: &[Term<'b>]) -> Vec<Term<'b>> {
    if let Some(sizes) = sizes.iter().map(|size| usize::try_from(size.int()?).ok()).collect::<Option<Vec<_>>>() {
        return x.split(axis, &sizes);
    }
    let mut start = x.builder.ints(&[0]);
    let next = |&size: &Term<'b>| {
        let part = super::slices::stretch(x, axis, start, size);
        start = start + size;
        part
    };
    sizes.iter().map(next).collect()
}

fn split_by_sizes<'b>(node: &Site<'_, 'b>) -> TensorResult<Vec<Term<'b>>> {
    let (x, listed) = (node.input(0), node.input(1).as_index());
    let axis = wrap_axis(node.int(2)?, x.rank())?;
    // One size may be -1, for the rest. The sum is then short by 1.
    let rest = x.size(axis) - (listed.reduce(Reduction::Sum, &[0], true) + 1);
    let size = |at: usize| {
        let size = listed.range(0, at..at + 1);
        if size.is_never_negative() { size } else { size.less(0).select(rest, size) }
    };
    Ok(parts(x, axis, &(0..node.op.required("num_split", Attr::int)? as usize).map(size).collect::<Vec<_>>()))
}

/// The amounts before and after each axis.
fn pad_amounts<'b>(node: &Site<'_, 'b>) -> TensorResult<[Term<'b>; 2]> {
    let pairs = node.input(1).as_index();
    ensure!(pairs.rank() == 2, "its amounts are not a matrix");
    let pairs = pairs.reshape_to(&[node.input(0).rank() as i64, 2]);
    Ok([0, 1].map(|side| pairs.gather(1, node.builder.int(side))))
}

fn pad<'b>(node: &Site<'_, 'b>, mode: PadMode, filler: Term<'b>) -> TensorResult<Term<'b>> {
    Ok(node.input(0).apply(Primitive::Pad(mode), &[node.builder.concat(&pad_amounts(node)?, 0), filler]))
}

fn mirror_pad<'b>(node: &Site<'_, 'b>) -> TensorResult<Term<'b>> {
    let mut x = node.input(0);
    match node.op.required("mode", Attr::string)? {
        "REFLECT" => return pad(node, PadMode::Reflect, node.builder.zeros(x.dtype(), node.builder.ints(&[]))),
        mode => ensure!(mode == "SYMMETRIC", "`{mode}` is not a way to pad"),
    }
    let amounts = pad_amounts(node)?;
    for axis in 0..x.rank() {
        let ([before, after], size) = (amounts.map(|amounts| amounts.range(0, axis..axis + 1)), x.size(axis));
        if (before.int(), after.int()) != (Some(0), Some(0)) {
            let places = (before + size + after).count_up() - before;
            x = x.gather(axis, places.max(-places - 1).min(size * 2 - 1 - places));
        }
    }
    Ok(x)
}

fn roll<'b>(node: &Site<'_, 'b>) -> TensorResult<Term<'b>> {
    let (mut x, shifts) = (node.input(0), sizes(node.input(1)));
    for (at, axis) in axes(node, 2)?.into_iter().enumerate() {
        let places = x.size(axis).count_up() - shifts.range(0, at..at + 1);
        x = x.gather(axis, places.binary(Binary::FloorMod, x.size(axis).max(1)));
    }
    Ok(x)
}
