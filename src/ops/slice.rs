//! `Slice` and `StridedSlice`, XLA's slice, and the ops that write to a slice.

use super::Class::{MayAlias, Rearranges};
use super::broadcast::broadcast_dims;
use super::copy::{along, broadcast_to, numbered, pick, strided, strides, zeros};
use super::declare::{require, same_shape, size_or_open, to_size, wrap_index};
use super::{Call, Inference, Semantics, Size, Sizes};
use crate::tensor::{DType, Tensor, TensorResult, checked_len};

pub(super) const OPS: &[Semantics] = &[
    single!("Slice", |node| shape(&box_cuts(node)?), |call, dims| cut(call, box_cuts, dims), carries 0..1)
        .is(&[Rearranges, MayAlias]),
    single!(
        "StridedSlice",
        |node| shape(&strided_cuts(node)?),
        |call, dims| cut(call, strided_cuts, dims),
        carries 0..1
    )
    .is(&[Rearranges, MayAlias]),
    single!("TensorStridedSliceUpdate", same_shape, |call, _| overwrite(call, &call.inputs[0], true)),
    single!("StridedSliceGrad", |node| node.spelt_sizes(0), |call, dims| {
        checked_len(DType::INT64, dims)?;
        overwrite(call, &zeros(call.inputs[4].dtype(), dims)?, false)
    }),
    single!("XlaDynamicSlice", |node| node.spelt_sizes(2), |call, dims| {
        clamped_box(&call.inputs[0], &call.inputs[1], dims)
    }),
    single!("XlaDynamicUpdateSlice", same_shape, |call, dims| {
        let update = &call.inputs[1];
        put(&call.inputs[0], &clamped_box(&numbered(dims)?, &call.inputs[2], update.dims())?, update)
    }),
];

/// The masks of `StridedSlice` have this many bits.
const MASK_BITS: usize = 32;

/// What becomes of one axis. `start` and `step` mean something only when all the inputs are known.
#[derive(Clone)]
enum Cut {
    Range {
        start: usize,
        step: i64,
        size: Size,
    },
    /// One position; the axis goes.
    Index(usize),
    /// An axis of size 1 that the input lacks.
    NewAxis,
}

fn shape(cuts: &[Cut]) -> Option<Sizes> {
    Some(Sizes::new(cuts.iter().filter_map(|cut| match cut {
        Cut::Range { size, .. } => Some(size.clone()),
        Cut::Index(_) => None,
        Cut::NewAxis => Some(Size::ONE),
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
            Cut::Range { start, step, size } => (start, Some(if size.known() > Some(1) { step as isize } else { 0 })),
        };
        let stride = call.valid(own.next())?;
        first = (start * stride as usize).wrapping_add(first);
        steps.extend(step.map(|step| step * stride));
    }
    strided(input, dims, first, &steps)
}

/// `base` with input 4 written over the slice that inputs 1 to 3 describe.
fn overwrite(call: &Call, base: &Tensor, broadcasts: bool) -> TensorResult<Tensor> {
    let inputs = [&[numbered(base.dims())?], &call.inputs[1..4]].concat();
    let slicing = Call { op: call.op, inputs: &inputs };
    let dims = slicing.checked(|node| shape(&strided_cuts(node)?)?.shape().sizes())?;
    let (targets, given) = (cut(&slicing, strided_cuts, &dims)?, &call.inputs[4]);
    ensure!(broadcasts || given.dims() == dims, "the slice has the shape {dims:?}, not {:?}", given.dims());
    if targets.is_empty() {
        return Ok(base.clone());
    }
    // As in NumPy, leading axes of size 1 do not count.
    let leading = given.dims().iter().take_while(|&&size| size == 1).count();
    let given = given.reshaped(&given.dims()[leading..])?;
    let fits = broadcast_dims(given.dims(), &dims)? == dims;
    ensure!(fits, "{:?} does not broadcast to the slice's shape {dims:?}", given.dims());
    put(base, &targets, &broadcast_to(&given, &dims)?)
}

/// `base` with each of the values at the position that `targets` has for it.
fn put(base: &Tensor, targets: &Tensor, values: &Tensor) -> TensorResult<Tensor> {
    let mut sources = vec![None; base.len()];
    for (index, &target) in targets.values::<i64>()?.iter().enumerate() {
        sources[target as usize] = Some(index);
    }
    let source = |position: usize| sources[position].map_or((0, position), |index| (1, index));
    pick(&[base, values], base.dims(), &source)
}

/// XLA moves a box that would reach outside the tensor until it fits.
fn clamped_box(input: &Tensor, starts: &Tensor, dims: &[usize]) -> TensorResult<Tensor> {
    let fits = dims.len() == input.rank() && dims.iter().zip(input.dims()).all(|(size, whole)| size <= whole);
    ensure!(fits && starts.dims() == [dims.len()], "a box of {dims:?} does not fit into {:?}", input.dims());
    let mut taken = input.clone();
    for (axis, start) in starts.to_i64s()?.into_iter().enumerate() {
        let start = usize::try_from(start).unwrap_or(0).min(input.dims()[axis] - dims[axis]);
        taken = along(&taken, axis, start, dims[axis], 1)?;
    }
    Ok(taken)
}

fn box_cuts(node: &Inference) -> Option<Vec<Cut>> {
    let rank = node.shape(0).rank().or_else(|| Some(node.vector(2)?.len()))?;
    let (starts, sizes) = (node.vector_of(1, rank)?, node.vector_of(2, rank)?);
    let whole = node.sizes(0);
    let cut = |axis: usize| {
        let start = to_size(starts[axis].clone())?;
        let room = to_size(&whole.size(axis) - &start)?;
        let size = if sizes[axis].number() == Some(-1) { room.clone() } else { size_or_open(&sizes[axis])? };
        to_size(&room - &size)?;
        Some(Cut::Range { start: start.known().unwrap_or(0), step: 1, size })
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
    let whole = |size: Size| Cut::Range { start: 0, step: 1, size };
    let mut dims = node.axes(0)?.into_iter();
    let spanned = dims.len().checked_sub((0..count).filter(|&entry| !has(ellipsis | new_axis, entry)).count())?;
    let mut cuts = Vec::new();
    for entry in 0..count {
        if has(ellipsis, entry) {
            cuts.extend(dims.by_ref().take(spanned).map(whole));
        } else if has(new_axis, entry) {
            cuts.push(Cut::NewAxis);
        } else if has(shrink, entry) {
            require(steps[entry].number().is_none_or(|step| step > 0))?;
            let known = begins[entry].number().zip(dims.next()?.known());
            cuts.push(Cut::Index(known.map_or(Some(0), |(index, size)| wrap_index(index, size))?));
        } else {
            require(steps[entry] != Size::ZERO)?;
            let begin = (!has(open_begin, entry)).then_some(&begins[entry]);
            let end = (!has(open_end, entry)).then_some(&ends[entry]);
            let size = dims.next()?;
            cuts.push(stepped(&size, begin, end, &steps[entry]).unwrap_or(whole(Size::UNKNOWN)));
        }
    }
    cuts.extend(dims.map(whole));
    Some(cuts)
}

/// [`range`] where not all need be numbers. A bound that is left open is `None`.
fn stepped(size: &Size, begin: Option<&Size>, end: Option<&Size>, step: &Size) -> Option<Cut> {
    let step = step.number()?;
    let number = |bound: Option<&Size>| bound.map_or(Some(None), |bound| bound.number().map(Some));
    if let (Some(size), Some(begin), Some(end)) = (size.known(), number(begin), number(end)) {
        return Some(range(size, begin, end, step));
    }
    let distance = if step > 0 {
        // Bounds are clamped to the axis, so only those that must lie on it give a formula.
        let (begin, end) = (begin.cloned().unwrap_or(Size::ZERO), end.unwrap_or(size));
        let distance = end - &begin;
        require([&begin, &distance, &(size - end)].into_iter().all(Size::is_never_negative))?;
        distance
    } else {
        require(begin.is_none() && end.is_none())?;
        size.clone()
    };
    let stride = usize::try_from(step.unsigned_abs()).ok()?;
    Some(Cut::Range { start: 0, step, size: (&distance + &Size::from(stride - 1)).quotient(stride) })
}

/// Python's `[begin:end:step]` on an axis of this size.
fn range(size: usize, begin: Option<i64>, end: Option<i64>, step: i64) -> Cut {
    let size = size as i128;
    let (first, last) = if step > 0 { (0, size) } else { (size - 1, -1) };
    let place =
        |bound: i64| (i128::from(bound) + if bound < 0 { size } else { 0 }).clamp(first.min(last), first.max(last));
    let (begin, end) = (begin.map_or(first, place), end.map_or(last, place));
    let distance = ((end - begin) * i128::from(step.signum())).max(0) as u64;
    Cut::Range { start: begin.max(0) as usize, step, size: Size::from(distance.div_ceil(step.unsigned_abs()) as usize) }
}
