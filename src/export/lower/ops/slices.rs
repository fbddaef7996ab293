//! Ops that take, reverse or replace stretches of a tensor.

use super::moves::{axes, sizes};
use crate::export::lower::site::{Lowering, Site, wrap_axis};
use crate::ops::Attr;
use crate::program::{Axes, Combine, Primitive, Term, slice_bounds};
use crate::tensor::TensorResult;

pub(super) const LOWERINGS: &[Lowering] = &[
    Lowering::single(&["Slice"], |node| Ok(boxed(node.input(0), sizes(node.input(1)), sizes(node.input(2))))),
    Lowering::single(&["StridedSlice"], |node| strided(node, node.input(0))),
    Lowering::single(&["TensorStridedSliceUpdate"], update_strided),
    Lowering::single(&["XlaDynamicSlice"], |node| {
        let (x, sizes) = (node.input(0), node.input(2).as_index());
        Ok(boxed(x, node.input(1).as_index().min(x.shape() - sizes).max(0), sizes))
    }),
    Lowering::single(&["XlaDynamicUpdateSlice"], update_box),
    Lowering::single(&["ReverseV2"], |node| Ok(reversed(node.input(0), axes(node, 1)?.into()))),
    Lowering::single(&["Reverse"], |node| {
        let Some(flags) = node.input(1).constant() else { fail!("input 1 must be a constant") };
        let flags = flags.to_tensor()?.values::<bool>()?.to_vec();
        Ok(reversed(node.input(0), (0..flags.len()).filter(|&axis| flags[axis]).collect()))
    }),
    Lowering::single(&["ReverseSequence"], reverse_sequences),
];

fn entry(list: Term, at: usize) -> Term {
    list.range(0, at..at + 1)
}

/// `size` elements along an axis, which are known to be there. Both are `int64` vectors of one element.
pub(super) fn stretch<'b>(x: Term<'b>, axis: usize, start: Term<'b>, size: Term<'b>) -> Term<'b> {
    cut(x, &[Cut { axis, start, end: start + size, step: 1, size: Some(size) }])
}

struct Cut<'b> {
    axis: usize,
    start: Term<'b>,
    end: Term<'b>,
    step: i64,
    /// If TensorFlow would fail unless the result has it.
    size: Option<Term<'b>>,
}

/// A step that has failed leaves a term with no axes, so `x` may lack those that are cut. The slice then fails too.
fn cut<'b>(x: Term<'b>, cuts: &[Cut<'b>]) -> Term<'b> {
    let is_whole = |cut: &&Cut| {
        let ends_last = cut.end.int() == Some(i64::MAX)
            || cut.end.elements().is_some_and(|end| x.dims().get(cut.axis..=cut.axis) == Some(&end[..]));
        cut.step == 1 && cut.start.int() == Some(0) && ends_last
    };
    let cuts: Vec<_> = cuts.iter().filter(|cut| !is_whole(cut)).collect();
    if cuts.is_empty() {
        return x;
    }
    let mut dims = vec![crate::ops::Size::UNKNOWN; x.rank()];
    for cut in cuts.iter().filter(|cut| cut.axis < x.rank()) {
        dims[cut.axis] = cut.size.and_then(|size| size.elements()?.pop()).unwrap_or_default();
    }
    let all =
        |part: fn(&Cut<'b>) -> Term<'b>| x.builder.concat(&cuts.iter().map(|cut| part(cut)).collect::<Vec<_>>(), 0);
    let bounds = [all(|cut| cut.start), all(|cut| cut.end)];
    let primitive = Primitive::Slice {
        axes: cuts.iter().map(|cut| cut.axis).collect(),
        steps: cuts.iter().map(|cut| cut.step).collect(),
    };
    x.builder.knowing(&dims, || x.apply(primitive, &bounds))
}

/// A size of -1 takes the rest.
fn boxed<'b>(x: Term<'b>, starts: Term<'b>, sizes: Term<'b>) -> Term<'b> {
    let to_the_end = x.builder.ints(&[i64::MAX]);
    let along = |axis| {
        let (start, size) = (entry(starts, axis), entry(sizes, axis));
        let (end, size) = match size.int() {
            Some(-1) => (to_the_end, Some(x.size(axis) - start)),
            _ if size.is_never_negative() => (start + size, Some(size)),
            _ => (size.less(0).select(to_the_end, start + size), None),
        };
        Cut { axis, start, end, step: 1, size }
    };
    cut(x, &(0..x.rank()).map(along).collect::<Vec<_>>())
}

/// What inputs 1 to 3 and the masks of a `StridedSlice` take from `x`.
pub(super) fn strided<'b>(node: &Site<'_, 'b>, x: Term<'b>) -> TensorResult<Term<'b>> {
    let (starts, ends, steps) = (node.input(1).as_index(), node.input(2).as_index(), node.ints(3)?);
    let has = |mask: &str, at: usize| {
        at < 32 && node.op.attr(mask).and_then(Attr::int).is_some_and(|mask| mask >> at & 1 == 1)
    };
    let named = (0..steps.len()).filter(|&at| !has("ellipsis_mask", at) && !has("new_axis_mask", at)).count();
    let Some(spanned) = x.rank().checked_sub(named) else { fail!("it cuts {named} axes of {}", x.ty()) };
    let (mut cuts, mut picks, mut added, mut axis) = (Vec::new(), Vec::new(), Axes::new(), 0);
    for (at, &step) in steps.iter().enumerate() {
        if has("ellipsis_mask", at) {
            axis += spanned;
        } else if has("new_axis_mask", at) {
            added.push(axis + added.len() - picks.len());
        } else {
            ensure!(step != 0 && axis < x.rank(), "its steps or its masks are not sound");
            if has("shrink_axis_mask", at) {
                picks.push((axis, entry(starts, at)));
            } else {
                let bound = |mask, list| (!has(mask, at)).then(|| entry(list, at));
                cuts.push(python_range(x, axis, bound("begin_mask", starts), bound("end_mask", ends), step));
            }
            axis += 1;
        }
    }
    Ok(picks.into_iter().rev().fold(cut(x, &cuts), |x, (axis, index)| picked(x, axis, index)).unsqueeze(&added))
}

fn python_range<'b>(x: Term<'b>, axis: usize, start: Option<Term<'b>>, end: Option<Term<'b>>, step: i64) -> Cut<'b> {
    let number = |number| x.builder.ints(&[number]);
    if step > 0 {
        return Cut { axis, start: start.unwrap_or(number(0)), end: end.unwrap_or(number(i64::MAX)), step, size: None };
    }
    let start = start.unwrap_or(number(-1));
    // ONNX Runtime takes the largest `int32` for "to the end", whatever the step.
    let mut end = end.map_or(number(i64::MIN), |end| end.min(i64::from(i32::MAX) - 1));
    if start.int() != Some(-1) && !start.is_never_negative() {
        // Going back from before the first element, Python takes nothing.
        end = (start + x.size(axis)).less(0).select(number(0), end);
    }
    if let (Some(size), Some(first), Some(last)) = (x.known(axis), start.int(), end.int())
        && slice_bounds(size, first, last, step).1 == 0
    {
        return Cut { axis, start: number(0), end: number(0), step: 1, size: None };
    }
    Cut { axis, start, end, step, size: None }
}

/// `x[index]` along an axis. The index has one element, and counts from the end if it is negative.
fn picked<'b>(x: Term<'b>, axis: usize, index: Term<'b>) -> Term<'b> {
    let builder = x.builder;
    if let (Some(from_end @ ..0), None) = (index.int(), x.known(axis)) {
        let end = builder.ints(&[if from_end == -1 { i64::MAX } else { from_end + 1 }]);
        return cut(x, &[Cut { axis, start: index, end, step: 1, size: Some(builder.ints(&[1])) }]).squeeze(&[axis]);
    }
    let index = if index.is_never_negative() { index } else { index.less(0).select(index + x.size(axis), index) };
    x.gather(axis, index.reshape_to(&[]))
}

/// Slices the numbers of the elements, to learn which are replaced.
fn update_strided<'b>(node: &Site<'_, 'b>) -> TensorResult<Term<'b>> {
    let (x, flat) = (node.input(0), node.input(0).reshape_to(&[-1]));
    let places = strided(node, flat.size(0).count_up().reshape(x.shape()))?;
    let updates = node.input(4).expand(places.shape()).reshape_to(&[-1]);
    Ok(flat.apply(Primitive::ScatterNd(Combine::Replace), &[places.reshape_to(&[-1, 1]), updates]).reshape(x.shape()))
}

fn update_box<'b>(node: &Site<'_, 'b>) -> TensorResult<Term<'b>> {
    let [x, update, starts] = node.inputs();
    ensure!(x.rank() == update.rank(), "its update has the rank {}, not {}", update.rank(), x.rank());
    let Some(last) = (0..x.rank()).rfind(|&axis| x.dims()[axis] != update.dims()[axis]) else { return Ok(update) };
    let starts = starts.as_index().min(x.shape() - update.shape()).max(0).range(0, 0..last + 1);
    let places = super::indexing::coordinates(update, last + 1) + starts;
    Ok(x.apply(Primitive::ScatterNd(Combine::Replace), &[places, update]))
}

fn reversed(x: Term, axes: Axes) -> Term {
    cut(
        x,
        &axes
            .into_iter()
            .filter(|&axis| x.known(axis).is_none_or(|size| size > 1))
            .map(|axis| python_range(x, axis, None, None, -1))
            .collect::<Vec<_>>(),
    )
}

fn reverse_sequences<'b>(node: &Site<'_, 'b>) -> TensorResult<Term<'b>> {
    let x = node.input(0);
    let axis = |name| wrap_axis(node.op.required(name, Attr::int)?, x.rank());
    let (time, batch) = (axis("seq_dim")?, axis("batch_dim")?);
    let along = |vector: Term<'b>, axis: usize| {
        vector.unsqueeze(&(0..x.rank()).filter(|&other| other != axis).collect::<Axes>())
    };
    let (places, lengths) = (along(x.size(time).count_up(), time), along(node.input(1).as_index(), batch));
    let sources = places.less(lengths).select(lengths - 1 - places, places).expand(x.shape());
    Ok(node.builder.knowing(&x.dims(), || x.apply(Primitive::GatherElements(time), &[sources])))
}
