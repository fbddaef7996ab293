//! `Slice` and `StridedSlice`.

use super::copy::{strided, strides};
use super::declare::{require, to_dim, wrap_index};
use super::{Call, Inference, Semantics};
use crate::tensor::{Dim, Shape, Tensor, TensorResult};

pub(super) const OPS: &[Semantics] = &[
    single!("Slice", |node| shape(&box_cuts(node)?), |call, dims| cut(call, box_cuts, dims), carries 0..1),
    single!(
        "StridedSlice",
        |node| shape(&strided_cuts(node)?),
        |call, dims| cut(call, strided_cuts, dims),
        carries 0..1
    ),
];

/// The masks of `StridedSlice` have this many bits.
const MASK_BITS: usize = 32;

/// What becomes of one axis. `start` and `step` mean something only when all the inputs are known.
#[derive(Clone, Copy)]
enum Cut {
    Range {
        start: usize,
        step: i64,
        size: Dim,
    },
    /// One position; the axis goes.
    Index(usize),
    /// An axis of size 1 that the input lacks.
    NewAxis,
}

fn shape(cuts: &[Cut]) -> Option<Shape> {
    Some(Shape::new(cuts.iter().filter_map(|&cut| match cut {
        Cut::Range { size, .. } => Some(size),
        Cut::Index(_) => None,
        Cut::NewAxis => Some(Some(1)),
    })))
}

fn cut(call: &Call, rule: fn(&Inference) -> Option<Vec<Cut>>, dims: &[usize]) -> TensorResult<Tensor> {
    let input = &call.inputs[0];
    let (mut own, mut steps, mut first) = (strides(input.dims()).into_iter(), Vec::new(), 0);
    for cut in call.checked(rule)? {
        let (start, step) = match cut {
            Cut::NewAxis => {
                steps.push(0);
                continue;
            }
            Cut::Index(index) => (index, None),
            // A step that is never taken may be large enough to overflow.
            Cut::Range { start, step, size } => (start, Some(if size > Some(1) { step as isize } else { 0 })),
        };
        let stride = call.valid(own.next())?;
        first = (start * stride as usize).wrapping_add(first);
        steps.extend(step.map(|step| step * stride));
    }
    strided(input, dims, first, &steps)
}

fn box_cuts(node: &Inference) -> Option<Vec<Cut>> {
    let rank = node.shape(0).rank().or_else(|| Some(node.vector(2)?.len()))?;
    let (starts, sizes) = (node.vector_of(1, rank)?, node.vector_of(2, rank)?);
    let cut = |axis: usize| {
        let (whole, start) = (node.shape(0).dim(axis), to_dim(starts[axis])?);
        let room = match whole.zip(start) {
            Some((whole, start)) => Some(whole.checked_sub(start)?),
            None => None,
        };
        let size = if sizes[axis] == Some(-1) { room } else { to_dim(sizes[axis])? };
        require(room.is_none() || size <= room)?;
        Some(Cut::Range { start: start.unwrap_or(0), step: 1, size })
    };
    (0..rank).map(cut).collect()
}

fn strided_cuts(node: &Inference) -> Option<Vec<Cut>> {
    let count = (1..4).find_map(|input| node.shape(input).dim(0)).filter(|&count| count < MASK_BITS)?;
    let (begins, ends, steps) = (node.vector_of(1, count)?, node.vector_of(2, count)?, node.vector_of(3, count)?);
    let mask = |name| u32::try_from(node.op.attr(name)?.int()?).ok();
    let (open_begin, open_end, shrink) = (mask("begin_mask")?, mask("end_mask")?, mask("shrink_axis_mask")?);
    let (ellipsis, new_axis) = (mask("ellipsis_mask")?, mask("new_axis_mask")?);
    require(ellipsis.count_ones() <= 1)?;

    let has = |mask: u32, entry: usize| mask >> entry & 1 == 1;
    let whole = |&size: &Dim| Cut::Range { start: 0, step: 1, size };
    let mut dims = node.input_dims(0)?.iter();
    let spanned = dims.len().checked_sub((0..count).filter(|&entry| !has(ellipsis | new_axis, entry)).count())?;
    let mut cuts = Vec::new();
    for entry in 0..count {
        if has(ellipsis, entry) {
            cuts.extend(dims.by_ref().take(spanned).map(whole));
        } else if has(new_axis, entry) {
            cuts.push(Cut::NewAxis);
        } else if has(shrink, entry) {
            require(steps[entry].is_none_or(|step| step > 0))?;
            let known = begins[entry].zip(*dims.next()?);
            cuts.push(Cut::Index(known.map_or(Some(0), |(index, size)| wrap_index(index, size))?));
        } else {
            require(steps[entry] != Some(0))?;
            let size = *dims.next()?;
            let bound =
                |open, bounds: &[Option<i64>]| if has(open, entry) { Some(None) } else { bounds[entry].map(Some) };
            let known = || Some(range(size?, bound(open_begin, &begins)?, bound(open_end, &ends)?, steps[entry]?));
            cuts.push(known().unwrap_or(whole(&None)));
        }
    }
    cuts.extend(dims.map(whole));
    Some(cuts)
}

/// Python's `[begin:end:step]` on an axis of this size.
fn range(size: usize, begin: Option<i64>, end: Option<i64>, step: i64) -> Cut {
    let size = size as i128;
    let (first, last) = if step > 0 { (0, size) } else { (size - 1, -1) };
    let place =
        |bound: i64| (i128::from(bound) + if bound < 0 { size } else { 0 }).clamp(first.min(last), first.max(last));
    let (begin, end) = (begin.map_or(first, place), end.map_or(last, place));
    let distance = ((end - begin) * i128::from(step.signum())).max(0) as u64;
    Cut::Range { start: begin.max(0) as usize, step, size: Some(distance.div_ceil(step.unsigned_abs()) as usize) }
}
