//! Ops that read or write at given indices.

use super::moves::sizes;
use super::reduce::places_of;
use crate::export::lower::site::{Lowering, Site, wrap_axis};
use crate::ops::Attr;
use crate::program::{Axes, Combine, Primitive, Reduction, Term};
use crate::tensor::TensorResult;

pub(super) const LOWERINGS: &[Lowering] = &[
    Lowering::single(&["Gather"], |node| Ok(node.input(0).gather(0, gather_indices(node.input(1))))),
    Lowering::single(&["GatherV2"], gather),
    Lowering::single(&["GatherNd"], gather_nd),
    Lowering::single(&["ScatterNd"], |node| {
        scatter(
            node,
            Combine::Add,
            [node.builder.zeros(node.input(1).dtype(), sizes(node.input(2))), node.input(0), node.input(1)],
        )
    }),
    Lowering::single(&["TensorScatterUpdate"], |node| scatter(node, Combine::Replace, node.inputs())),
    Lowering::single(&["TensorScatterAdd"], |node| scatter(node, Combine::Add, node.inputs())),
    Lowering::single(&["TensorScatterSub"], |node| {
        scatter(node, Combine::Add, [node.input(0), node.input(1), 0.0 - node.input(2)])
    }),
    Lowering::single(&["TensorScatterMax"], |node| scatter(node, Combine::Max, node.inputs())),
    Lowering::single(&["TensorScatterMin"], |node| scatter(node, Combine::Min, node.inputs())),
    Lowering::single(&["OneHot"], one_hot),
    Lowering::several(&["DynamicPartition"], |node| {
        let ([x, groups], count) = (node.inputs(), node.op.required("num_partitions", Attr::int)?);
        let (rows, groups) = (x.merged(0..groups.rank()), groups.merged(0..groups.rank()));
        Ok((0..count).map(|group| rows.gather(0, places_of(groups.equal(group)))).collect())
    }),
    Lowering::single(&["DynamicStitch", "ParallelDynamicStitch"], stitch),
];

/// One more than the largest of a vector of indices, as a vector of one element.
pub(super) fn bound_of(indices: Term) -> Term {
    indices.builder.concat(&[indices.as_index(), indices.builder.ints(&[-1])], 0).reduce(Reduction::Max, &[0], true) + 1
}

/// The coordinates of each place along the first `axes` axes of `x`, along a last axis.
pub(super) fn coordinates(x: Term, axes: usize) -> Term {
    let grid = x.builder.concat(&[x.sizes(0..axes), x.builder.ints(&[1])], 0);
    let along = |axis| {
        x.size(axis).count_up().unsqueeze(&(0..=axes).filter(|&other| other != axis).collect::<Axes>()).expand(grid)
    };
    x.builder.concat(&(0..axes).map(along).collect::<Vec<_>>(), axes)
}

fn gather_indices(indices: Term) -> Term {
    if indices.dtype() == crate::tensor::DType::INT32 { indices } else { indices.as_index() }
}

fn check_strict(node: &Site) -> TensorResult<()> {
    let policy = node.op.attr("bad_indices_policy").and_then(Attr::string);
    ensure!(policy != Some("IGNORE"), "it ignores indices that are out of range");
    Ok(())
}

fn gather<'b>(node: &Site<'_, 'b>) -> TensorResult<Term<'b>> {
    let [x, indices] = node.inputs();
    let axis = wrap_axis(node.int(2)?, x.rank())?;
    let batch_dims = match node.op.required("batch_dims", Attr::int)? {
        0 => return Ok(x.gather(axis, gather_indices(indices))),
        count if count == indices.rank() as i64 => indices.rank(),
        count => wrap_axis(count, indices.rank())?,
    };
    ensure!(batch_dims <= axis, "its axis is among its batch dimensions");
    // The axis comes right after the batch, and what it gave way to goes back before the indices' axes.
    let order: Axes = (0..batch_dims).chain([axis]).chain(batch_dims..axis).chain(axis + 1..x.rank()).collect();
    let picked = x
        .transpose(&order)
        .apply(Primitive::GatherNd { batch_dims }, &[indices.as_index().unsqueeze(&[indices.rank()])]);
    let (indexed, between) = (indices.rank(), indices.rank() + axis - batch_dims);
    let back: Axes =
        (0..batch_dims).chain(indexed..between).chain(batch_dims..indexed).chain(between..picked.rank()).collect();
    Ok(picked.transpose(&back))
}

fn gather_nd<'b>(node: &Site<'_, 'b>) -> TensorResult<Term<'b>> {
    let (builder, [x, indices]) = (node.builder, node.inputs());
    let (indices, last) = (indices.as_index(), wrap_axis(-1, indices.rank())?);
    check_strict(node)?;
    match indices.known(last) {
        Some(0) => return Ok(x.expand(builder.concat(&[indices.sizes(0..last), x.shape()], 0))),
        Some(_) => return Ok(x.apply(Primitive::GatherNd { batch_dims: 0 }, &[indices])),
        None => {}
    }
    let indexed = x.shape().slice(0, builder.ints(&[0]), indices.size(last));
    let rest = x.shape().slice(0, indices.size(last), builder.ints(&[i64::MAX]));
    let rows = x.reshape(builder.concat(&[indexed, rest].map(|sizes| sizes.reduce(Reduction::Prod, &[0], true)), 0));
    let places = (indices * strides(indexed)).reduce(Reduction::Sum, &[last], false);
    Ok(rows.gather(0, places).reshape(builder.concat(&[indices.sizes(0..last), rest], 0)))
}

/// How far apart neighbours along each axis are, in a tensor of these sizes.
pub(super) fn strides(shape: Term) -> Term {
    let axes = shape.size(0).count_up();
    axes.greater(axes.unsqueeze(&[1])).select(shape, 1).reduce(Reduction::Prod, &[1], false)
}

fn scatter<'b>(node: &Site<'_, 'b>, combine: Combine, [x, indices, updates]: [Term<'b>; 3]) -> TensorResult<Term<'b>> {
    check_strict(node)?;
    // A vector of indices has one coordinate in each.
    let indices = if indices.rank() == 1 { indices.unsqueeze(&[1]) } else { indices };
    let last = wrap_axis(-1, indices.rank())?;
    let Some(depth) = (x.rank() + last).checked_sub(updates.rank()) else { fail!("its updates have too many axes") };
    let indices =
        indices.reshape(node.builder.concat(&[indices.sizes(0..last), node.builder.ints(&[depth as i64])], 0));
    let combine =
        if x.dtype() == crate::tensor::DType::BOOL && combine == Combine::Add { Combine::Max } else { combine };
    Ok(x.apply(Primitive::ScatterNd(combine), &[indices.as_index(), updates]))
}

fn one_hot<'b>(node: &Site<'_, 'b>) -> TensorResult<Term<'b>> {
    let [indices, depth, on, off] = node.inputs();
    let axis = wrap_axis(node.op.required("axis", Attr::int)?, indices.rank() + 1)?;
    let classes = depth.as_index().count_up().unsqueeze(&(1..=indices.rank() - axis).collect::<Axes>());
    Ok(indices.as_index().unsqueeze(&[axis]).equal(classes).select(on, off))
}

/// A later part replaces an earlier one, and rows that no index names are zeros.
fn stitch<'b>(node: &Site<'_, 'b>) -> TensorResult<Term<'b>> {
    let (builder, count) = (node.builder, node.operands.len() / 2);
    let part = |at| {
        let leading = node.input(at).rank();
        (node.input(at).as_index().merged(0..leading), node.input(count + at).merged(0..leading))
    };
    let (indices, rows): (Vec<_>, Vec<_>) = (0..count).map(part).unzip();
    let Some(&first) = rows.first() else { fail!("it has no inputs") };
    let shape = builder.concat(&[bound_of(builder.concat(&indices, 0)), first.sizes(1..first.rank())], 0);
    let write = |all: Term<'b>, (indices, rows): (Term<'b>, Term<'b>)| {
        all.apply(Primitive::ScatterNd(Combine::Replace), &[indices.unsqueeze(&[1]), rows])
    };
    Ok(indices.into_iter().zip(rows).fold(builder.zeros(first.dtype(), shape), write))
}
