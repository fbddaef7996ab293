//! Ops that make ranges, random numbers and diagonals.

use super::moves::sizes;
use crate::export::lower::site::{Lowering, Site, wrap_axis};
use crate::ops::Attr;
use crate::program::{Primitive, Term, Unary};
use crate::tensor::{DType, TensorResult};

pub(super) const LOWERINGS: &[Lowering] = &[
    Lowering::single(&["Range"], |node| {
        Ok(node.builder.apply(Primitive::Range, &node.inputs::<3>().map(|it| it.reshape_to(&[]))))
    }),
    Lowering::single(&["LinSpace"], |node| {
        let ([start, stop], count) = (node.inputs(), node.input(2).as_index());
        let (places, last) = (count.count_up(), (count - 1).max(1));
        Ok(places
            .equal(last)
            .select(stop, start + places.cast(start.dtype()) * ((stop - start) / last.cast(start.dtype()))))
    }),
    Lowering::single(&["RandomUniform"], |node| Ok(random(node, node.op.required("dtype", Attr::dtype)?, false))),
    Lowering::single(&["RandomStandardNormal"], |node| Ok(random(node, node.op.required("dtype", Attr::dtype)?, true))),
    Lowering::single(&["MatrixBandPart"], band),
    Lowering::single(&["Diag"], |node| {
        let x = node.input(0);
        let flat = x.merged(0..x.rank());
        Ok(offsets(flat.size(0), flat.size(0))
            .equal(0)
            .select(flat, zero(x))
            .reshape(node.builder.concat(&[x.shape(), x.shape()], 0)))
    }),
    Lowering::single(&["DiagPart"], |node| {
        let (x, half) = (node.input(0), node.input(0).rank() / 2);
        Ok(diagonal(x.merged(half..x.rank()).merged(0..half), 0)?.reshape(x.sizes(0..half)))
    }),
    Lowering::single(&["MatrixDiagPart"], |node| diagonal(node.input(0), 0)),
    Lowering::single(&["MatrixDiagPartV2", "MatrixDiagPartV3"], |node| {
        diagonal(node.input(0), only_diagonal(node, 1)?)
    }),
    Lowering::single(&["MatrixSetDiag"], |node| with_diagonal(node.input(0), node.input(1), 0)),
    Lowering::single(&["MatrixSetDiagV2", "MatrixSetDiagV3"], |node| {
        with_diagonal(node.input(0), node.input(1), only_diagonal(node, 2)?)
    }),
    Lowering::single(&["MatrixDiag"], |node| from_diagonal(node.input(0), 0, [-1, -1], zero(node.input(0)))),
    Lowering::single(&["MatrixDiagV2", "MatrixDiagV3"], |node| {
        from_diagonal(node.input(0), only_diagonal(node, 1)?, [node.int(2)?, node.int(3)?], node.input(4))
    }),
];

fn random<'b>(node: &Site<'_, 'b>, dtype: DType, normal: bool) -> Term<'b> {
    sizes(node.input(0)).apply(Primitive::Random { dtype, normal }, &[])
}

fn zero(like: Term) -> Term {
    like.builder.zeros(like.dtype(), like.builder.ints(&[]))
}

/// For each place in a matrix, how far to the right of the main diagonal it is.
fn offsets<'b>(rows: Term<'b>, columns: Term<'b>) -> Term<'b> {
    columns.count_up() - rows.count_up().unsqueeze(&[1])
}

fn row_axis(matrices: Term) -> TensorResult<usize> {
    wrap_axis(-2, matrices.rank())
}

fn band<'b>(node: &Site<'_, 'b>) -> TensorResult<Term<'b>> {
    let x = node.input(0);
    let offsets = offsets(x.size(row_axis(x)?), x.size(row_axis(x)? + 1));
    // A negative width keeps the whole triangle.
    let is_within = |distances: Term<'b>, width: Term<'b>| {
        let width = width.as_index();
        distances.greater(width.less(0).select(node.builder.int(i64::MAX), width)).unary(Unary::Not)
    };
    Ok(is_within(-offsets, node.input(1)).and(is_within(offsets, node.input(2))).select(x, zero(x)))
}

fn only_diagonal(node: &Site, input: usize) -> TensorResult<i64> {
    match node.ints(input)?[..] {
        [offset] => Ok(offset),
        [low, high] if low == high => Ok(low),
        _ => fail!("it is exported for a single diagonal alone"),
    }
}

fn diagonal(x: Term, offset: i64) -> TensorResult<Term> {
    let (axis, first_row, first_column) = (row_axis(x)?, (-offset).max(0), offset.max(0));
    let (rows, columns) = (x.size(axis), x.size(axis + 1));
    let along = (rows - first_row).min(columns - first_column).count_up();
    Ok(x.merged(axis..axis + 2).gather(axis, (along + first_row) * columns + along + first_column))
}

fn with_diagonal<'b>(x: Term<'b>, values: Term<'b>, offset: i64) -> TensorResult<Term<'b>> {
    let axis = row_axis(x)?;
    let (rows, columns) = (x.size(axis), x.size(axis + 1));
    let of_row = (rows.count_up() + offset.min(0)).min(values.size(axis) - 1).max(0);
    Ok(offsets(rows, columns).equal(offset).select(values.gather(axis, of_row).unsqueeze(&[axis + 1]), x))
}

/// A size of -1 is the least that holds the diagonal, and two of them make a square.
fn from_diagonal<'b>(values: Term<'b>, offset: i64, sizes: [i64; 2], filler: Term<'b>) -> TensorResult<Term<'b>> {
    let (builder, axis) = (values.builder, wrap_axis(-1, values.rank())?);
    let margins = if sizes == [-1, -1] { [offset.abs(); 2] } else { [(-offset).max(0), offset.max(0)] };
    let size = |at: usize| if sizes[at] < 0 { values.size(axis) + margins[at] } else { builder.ints(&[sizes[at]]) };
    with_diagonal(
        filler.expand(builder.concat(&[size(0), size(1)], 0)).unsqueeze(&(0..axis).collect::<Vec<_>>()),
        values,
        offset,
    )
}
