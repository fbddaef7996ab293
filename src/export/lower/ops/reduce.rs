//! Ops that combine or search the elements along some axes.

use crate::export::lower::site::{Lowering, Site, wrap_axis};
use crate::ops::Attr;
use crate::program::{Binary, Block, PadMode, Primitive, Reduction, Term, Type, Unary};
use crate::tensor::{DType, Tensor, TensorResult};

pub(super) const LOWERINGS: &[Lowering] = &[
    Lowering::single(&["Sum"], |node| reduce(node, node.input(0), Reduction::Sum)),
    Lowering::single(&["Prod"], |node| reduce(node, node.input(0), Reduction::Prod)),
    Lowering::single(&["Max"], |node| reduce(node, node.input(0), Reduction::Max)),
    Lowering::single(&["Min"], |node| reduce(node, node.input(0), Reduction::Min)),
    Lowering::single(&["Mean"], mean),
    Lowering::single(&["All"], |node| Ok(reduce(node, node.input(0).cast(DType::INT32), Reduction::Min)?.greater(0))),
    Lowering::single(&["Any"], |node| Ok(reduce(node, node.input(0).cast(DType::INT32), Reduction::Max)?.greater(0))),
    Lowering::single(&["EuclideanNorm"], |node| {
        ensure!(node.input(0).dtype().is_float(), "it is not exported for integers");
        Ok(reduce(node, node.input(0) * node.input(0), Reduction::Sum)?.unary(Unary::Sqrt))
    }),
    Lowering::single(&["L2Loss"], |node| {
        let x = node.input(0);
        Ok((x * x).reduce(Reduction::Sum, &(0..x.rank()).collect::<Vec<_>>(), false) * 0.5)
    }),
    Lowering::single(&["Softmax"], |node| softmax(node, false)),
    Lowering::single(&["LogSoftmax"], |node| softmax(node, true)),
    Lowering::single(&["ArgMax"], |node| place_of_extreme(node, false)),
    Lowering::single(&["ArgMin"], |node| place_of_extreme(node, true)),
    Lowering::single(&["Cumsum"], |node| {
        let (exclusive, reverse) = (node.flag("exclusive"), node.flag("reverse"));
        Ok(node.input(0).apply(Primitive::CumSum { axis: axis_input(node)?, exclusive, reverse }, &[]))
    }),
    Lowering::single(&["Cumprod"], running_product),
    Lowering::several(&["TopKV2"], |node| top(node, node.input(1))),
    Lowering::several(&["TopK"], |node| top(node, node.builder.int(node.op.required("k", Attr::int)?))),
    Lowering::single(&["InTopKV2"], |node| Ok(is_in_top(node, node.input(2)))),
    Lowering::single(&["InTopK"], |node| Ok(is_in_top(node, node.builder.int(node.op.required("k", Attr::int)?)))),
    Lowering::single(&["NthElement"], nth_element),
    Lowering::single(&["LowerBound"], |node| bound(node, Binary::Less)),
    Lowering::single(&["UpperBound"], |node| bound(node, Binary::LessEqual)),
    Lowering::single(&["Bucketize"], bucketize),
    Lowering::single(&["Where"], |node| {
        ensure!(node.input(0).rank() > 0, "it is not exported for a scalar");
        Ok(node.input(0).cast(DType::BOOL).apply(Primitive::NonZero, &[]).transpose(&[1, 0]))
    }),
    Lowering::several(&["Unique", "UniqueWithCounts"], |node| {
        let index_type = node.op.required("out_idx", Attr::dtype)?;
        let [values, places, counts] = node.builder.apply_for(Primitive::Unique, &[node.input(0)]);
        Ok(vec![values, places.cast(index_type), counts.cast(index_type)])
    }),
    Lowering::several(&["ListDiff"], |node| {
        let [x, others] = node.inputs();
        let places = places_of(count(x.unsqueeze(&[1]).equal(others)).equal(0));
        Ok(vec![x.gather(0, places), places.cast(node.op.required("out_idx", Attr::dtype)?)])
    }),
];

fn axis_input(node: &Site) -> TensorResult<usize> {
    wrap_axis(node.int(1)?, node.input(0).rank())
}

fn axes(node: &Site) -> TensorResult<Vec<usize>> {
    let mut axes = node
        .ints(1)?
        .into_iter()
        .map(|axis| wrap_axis(axis, node.input(0).rank()))
        .collect::<TensorResult<Vec<_>>>()?;
    axes.sort_unstable();
    axes.dedup();
    Ok(axes)
}

fn reduce<'b>(node: &Site<'_, 'b>, x: Term<'b>, kind: Reduction) -> TensorResult<Term<'b>> {
    Ok(x.reduce(kind, &axes(node)?, node.flag("keep_dims")))
}

fn mean<'b>(node: &Site<'_, 'b>) -> TensorResult<Term<'b>> {
    let x = node.input(0);
    if x.dtype().is_float() {
        return reduce(node, x, Reduction::Mean);
    }
    let count = axes(node)?.into_iter().fold(node.builder.ints(&[1]), |count, axis| count * x.size(axis));
    Ok((reduce(node, x.as_index(), Reduction::Sum)? / count.max(1).reshape_to(&[])).cast(x.dtype()))
}

fn softmax<'b>(node: &Site<'_, 'b>, log: bool) -> TensorResult<Term<'b>> {
    let (builder, x) = (node.builder, node.input_of_any_rank(0));
    if !x.has_open_rank() {
        return Ok(x.apply(Primitive::Softmax { axis: wrap_axis(-1, x.rank())?, log }, &[]));
    }
    // As after a `Squeeze` that names no axes, which classifiers often end in.
    let last = super::slices::stretch(x.shape(), 0, x.shape().size(0) - 1, builder.ints(&[1]));
    let rows = x.reshape(builder.concat(&[builder.ints(&[-1]), last], 0));
    Ok(rows.apply(Primitive::Softmax { axis: 1, log }, &[]).reshape(x.shape()))
}

fn place_of_extreme<'b>(node: &Site<'_, 'b>, smallest: bool) -> TensorResult<Term<'b>> {
    let place = node.input(0).apply(Primitive::ArgMax { axis: axis_input(node)?, smallest }, &[]);
    Ok(place.cast(node.op.required("output_type", Attr::dtype)?))
}

/// Multiplies by itself moved along the axis by 1, 2, 4 and so on.
fn running_product<'b>(node: &Site<'_, 'b>) -> TensorResult<Term<'b>> {
    let (builder, x, axis, reverse) = (node.builder, node.input(0), axis_input(node)?, node.flag("reverse"));
    let moved = |values: Term<'b>, distance: Term<'b>| {
        let side = if reverse { x.rank() + axis } else { axis };
        let amounts = builder.ints(&(0..2 * x.rank()).map(|at| i64::from(at == side)).collect::<Vec<_>>()) * distance;
        let padded = values.apply(Primitive::Pad(PadMode::Constant), &[amounts, builder.scalar(x.dtype(), 1.0)]);
        let start = if reverse { distance } else { builder.ints(&[0]) };
        builder.knowing(&x.dims(), || padded.slice(axis, start, start + x.size(axis)))
    };
    let first = if node.flag("exclusive") { moved(x, builder.ints(&[1])) } else { x };
    if let Some(size) = x.known(axis) {
        let distances = (0..i64::BITS - 1).map(|power| 1 << power).take_while(|&distance| distance < size as i64);
        return Ok(distances.fold(first, |product, distance| product * moved(product, builder.ints(&[distance]))));
    }
    builder.open(Block::default());
    builder.pass_param();
    let (product, distance) = (builder.param(x.ty()), builder.param(Type::tensor(DType::INT64, [1_usize.into()])));
    let goes_on = (distance * 2).less(x.size(axis)).reshape_to(&[]);
    let body = builder.close(&[goes_on, product * moved(product, distance), distance * 2]);
    let inputs = [builder.int(i64::MAX), builder.scalar(DType::BOOL, 1.0), first, builder.ints(&[1])];
    Ok(builder.step(Primitive::Loop, &inputs, vec![body]).first().copied().unwrap_or(x))
}

fn top<'b>(node: &Site<'_, 'b>, count: Term<'b>) -> TensorResult<Vec<Term<'b>>> {
    let (x, count) = (node.input(0), count.as_index().reshape_to(&[1]));
    // ONNX wants a count of 1 at least.
    let [values, places] = match count.int() {
        Some(0) => [x.range(wrap_axis(-1, x.rank())?, 0..0); 2],
        _ => node.builder.apply_for(Primitive::TopK, &[x, count]),
    };
    Ok(vec![values, places.cast(node.op.attr("index_type").and_then(Attr::dtype).unwrap_or(DType::INT32))])
}

fn nth_element<'b>(node: &Site<'_, 'b>) -> TensorResult<Term<'b>> {
    let (x, from_start) = (node.input(0), node.input(1).as_index().reshape_to(&[1]));
    let axis = wrap_axis(-1, x.rank())?;
    let count = if node.flag("reverse") { from_start + 1 } else { x.size(axis) - from_start };
    Ok(top(node, count)?[0].gather(axis, (count - 1).reshape_to(&[])))
}

/// How many hold along the last axis.
fn count(flags: Term) -> Term {
    flags.cast(DType::INT32).reduce(Reduction::Sum, &[flags.rank().saturating_sub(1)], false)
}

/// The places in a vector of flags that hold.
pub(super) fn places_of(flags: Term) -> Term {
    flags.apply(Primitive::NonZero, &[]).squeeze(&[0])
}

/// False for a target out of range, and for a row that is not all finite.
fn is_in_top<'b>(node: &Site<'_, 'b>, k: Term<'b>) -> Term<'b> {
    let (scores, targets) = (node.input(0), node.input(1).as_index());
    let inside = targets.max(0).min(scores.size(1) - 1);
    let own = scores.apply(Primitive::GatherElements(1), &[inside.unsqueeze(&[1])]);
    let all_finite = count(scores.unary(Unary::Abs).less(f64::INFINITY).unary(Unary::Not)).equal(0);
    count(scores.greater(own)).as_index().less(k.as_index()).and(all_finite).and(inside.equal(targets))
}

fn bound<'b>(node: &Site<'_, 'b>, comes_before: Binary) -> TensorResult<Term<'b>> {
    let [sorted, values] = node.inputs();
    ensure!(sorted.rank() == 2 && values.rank() == 2, "its inputs are not matrices");
    Ok(count(sorted.unsqueeze(&[1]).binary(comes_before, values.unsqueeze(&[2])))
        .cast(node.op.required("out_type", Attr::dtype)?))
}

fn bucketize<'b>(node: &Site<'_, 'b>) -> TensorResult<Term<'b>> {
    let (x, boundaries) = (node.input(0), node.op.required("boundaries", Attr::floats)?);
    // TensorFlow compares as C++ does, integers as floats. A NaN is below no boundary.
    let dtype = if x.dtype() == DType::DOUBLE { DType::DOUBLE } else { DType::FLOAT };
    let boundaries = node.builder.constant(Tensor::vector(boundaries)).cast(dtype);
    Ok(count(x.cast(dtype).unsqueeze(&[x.rank()]).less(boundaries).unary(Unary::Not)))
}
