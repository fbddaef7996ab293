//! Projective transforms of images: rotations, shears, shifts and zooms.

use super::quantize::rounded;
use super::window::check_rank;
use crate::export::lower::site::{Lowering, Site};
use crate::ops::Attr;
use crate::program::{Term, Unary};
use crate::tensor::{DType, TensorResult};

pub(super) const LOWERINGS: &[Lowering] =
    &[Lowering::single(&["ImageProjectiveTransformV2", "ImageProjectiveTransformV3"], warp)];

/// Brings places that are outside an axis of this `size` back into it, as the op's `fill_mode` says.
fn folded_in<'b>(places: Term<'b>, size: Term<'b>, mode: &str) -> TensorResult<Term<'b>> {
    let (last, is_before) = (size - 1.0, places.less(0.0));
    let periods = |period: Term<'b>| (places.unary(Unary::Abs) / period).unary(Unary::Floor);
    let (before, beyond) = match mode {
        "CONSTANT" => return Ok(places),
        "NEAREST" => (places, places),
        "WRAP" => {
            let turns = periods(last.max(1.0));
            (places + size * (turns + 1.0), places - size * turns)
        }
        "REFLECT" => {
            let period = size * 2.0;
            let (before, beyond) = (places + period * periods(period), places - period * periods(period));
            (
                before.less(-size).select(before + period, -before - 1.0),
                beyond.less(size).select(beyond, period - beyond - 1.0),
            )
        }
        other => fail!("there is no fill mode `{other}`"),
    };
    Ok(is_before.select(before, places.greater(last).select(beyond, places)).max(0.0).min(last))
}

fn warp<'b>(node: &Site<'_, 'b>) -> TensorResult<Term<'b>> {
    let (builder, [images, transforms, sizes]) = (node.builder, node.inputs());
    check_rank(images, 4)?;
    check_rank(transforms, 2)?;
    let fits_a_float = images.dtype() == DType::FLOAT || images.dtype().size() < DType::FLOAT.size();
    ensure!(fits_a_float, "it is not exported for {} values", images.dtype());
    let given = if node.operands.len() == 4 { node.input(3) } else { builder.scalar(DType::FLOAT, 0.0) };
    let filler = given.cast(images.dtype()).cast(DType::FLOAT);

    // Where each of the result's pixels comes from, as `[transforms, rows, columns]`.
    let counted = |at: usize| sizes.as_index().range(0, at..at + 1).count_up().cast(DType::FLOAT);
    let (y, x, t) = (counted(0).unsqueeze(&[1]), counted(1), transforms.unsqueeze(&[2]).split(1, &[1; 8]));
    let depth = t[6] * x + t[7] * y + 1.0;
    let (is_lost, mode) = (depth.equal(0.0), node.op.required("fill_mode", Attr::string)?);
    let [batch, height, width, channels] = [0, 1, 2, 3].map(|axis| images.size(axis));
    let source = |t: &[Term<'b>], size: Term<'b>| {
        let places = is_lost.select(builder.scalar(DType::FLOAT, 0.0), (t[0] * x + t[1] * y + t[2]) / depth);
        folded_in(places, size.cast(DType::FLOAT), mode)
    };
    let (rows, columns) = (source(&t[3..], height)?, source(&t, width)?);

    let pixels = images.reshape(builder.concat(&[batch * height * width, channels], 0));
    let first_rows = (batch.count_up() * height).unsqueeze(&[1, 2]);
    let read = |rows: Term<'b>, columns: Term<'b>| {
        let nearest = |places: Term<'b>, size: Term<'b>| places.max(0.0).min((size - 1).cast(DType::FLOAT));
        let (row, column) = (nearest(rows, height), nearest(columns, width));
        let values = pixels.gather(0, (first_rows + row.as_index()) * width + column.as_index());
        row.equal(rows).and(column.equal(columns)).unsqueeze(&[3]).select(values.cast(DType::FLOAT), filler)
    };
    let between = |places: Term<'b>, read: &dyn Fn(Term<'b>) -> Term<'b>| {
        let low = places.unary(Unary::Floor);
        (low + 1.0 - places).unsqueeze(&[3]) * read(low) + (places - low).unsqueeze(&[3]) * read(low + 1.0)
    };
    let result = match node.op.required("interpolation", Attr::string)? {
        "NEAREST" => read(rounded(rows), rounded(columns)),
        "BILINEAR" => between(rows, &|row| between(columns, &|column| read(row, column))),
        other => fail!("there is no interpolation `{other}`"),
    };
    Ok(is_lost.unsqueeze(&[3]).select(filler, result).cast(images.dtype()))
}
