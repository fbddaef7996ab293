//! Takes what is read of a recurrent step's results from them directly.

use super::layer::reversal;
use crate::export::passes::terms::{LOOK_BACK, inputs_of, long_sizes};
use crate::program::{Axes, Direction, Primitive, Size, Term};

/// The axes of a recurrent step's first result.
const TIME: usize = 0;
const DIRECTION: usize = 1;
const BATCH: usize = 2;
const UNIT: usize = 3;

/// A value that holds one direction's outputs over time, in another arrangement.
struct Arranged<'b> {
    /// A first result, or one direction of it.
    source: Term<'b>,
    /// Which axis of the source each axis is. `None` for those of size 1.
    axes: Vec<Option<usize>>,
    reversals: usize,
}

fn is_first_result(term: Term) -> bool {
    term.step().is_some_and(|step| matches!(step.primitive, Primitive::Recurrent(_)) && step.outputs[0] == term.value)
}

/// The first result that this is one direction of, and which.
fn direction_of(term: Term<'_>) -> Option<(Term<'_>, usize)> {
    let (Primitive::Split { axis: DIRECTION, .. }, inputs) = term.definition()? else { return None };
    let place = term.step()?.outputs.iter().position(|&output| output == term.value)?;
    is_first_result(inputs[0]).then_some((inputs[0], place))
}

impl<'b> Arranged<'b> {
    fn of(term: Term<'b>, depth: usize) -> Option<Self> {
        let spread = |long: Vec<usize>| {
            let mut long = long.into_iter();
            term.dims().iter().map(|size| if *size == Size::ONE { None } else { long.next() }).collect()
        };
        if is_first_result(term) || direction_of(term).is_some() {
            let long = (0..term.rank()).filter(|&axis| term.known(axis) != Some(1)).collect();
            return Some(Self { source: term, axes: spread(long), reversals: 0 });
        }
        let (primitive, inputs) = term.definition()?;
        let inner = || Self::of(inputs[0], depth.checked_sub(1)?);
        match primitive {
            Primitive::Transpose(order) => {
                inner().map(|inner| Self { axes: order.iter().map(|&axis| inner.axes[axis]).collect(), ..inner })
            }
            _ if primitive.is_reshape() && long_sizes(&term.dims()) == long_sizes(&inputs[0].dims()) => {
                inner().map(|inner| Self { axes: spread(inner.long_axes()), ..inner })
            }
            _ => {
                let ((_, axis), inner) = (reversal(term)?, inner()?);
                (inner.axes[axis] == Some(TIME)).then_some(Self { reversals: inner.reversals + 1, ..inner })
            }
        }
    }

    fn long_axes(&self) -> Vec<usize> {
        self.axes.iter().flatten().copied().collect()
    }
}

/// `source` with these of its axes in this order, and then under these sizes. Its other axes have size 1.
fn rearranged<'b>(source: Term<'b>, order: &[usize], dims: &[Size]) -> Option<Term<'b>> {
    let dropped: Axes = (0..source.rank()).filter(|axis| !order.contains(axis)).collect();
    let order: Axes = order.iter().map(|axis| axis - dropped.iter().filter(|&gone| gone < axis).count()).collect();
    source.squeeze(&dropped).transpose(&order).reshaped_as(dims)
}

/// Outputs that are reversed twice, and the output of the last pass, which is the last state.
pub(super) fn picked(result: Term) -> Option<Term> {
    if reversal(result).is_some() {
        let outputs = Arranged::of(result, LOOK_BACK).filter(|outputs| outputs.reversals == 2)?;
        return rearranged(outputs.source, &outputs.long_axes(), &result.dims());
    }
    let (all, axis) = last_of(result)?;
    let outputs = Arranged::of(all, LOOK_BACK)?;
    let step = outputs.source.step()?;
    let Primitive::Recurrent(recurrence) = step.primitive else { return None };
    let is_last_pass =
        matches!((recurrence.direction, outputs.reversals), (Direction::Forward, 0) | (Direction::Backward, 1));
    if !is_last_pass || outputs.axes[axis] != Some(TIME) {
        return None;
    }
    let order: Axes = outputs.long_axes().into_iter().filter(|&axis| axis != TIME).map(|axis| axis - 1).collect();
    rearranged(result.builder.term(step.outputs[1]), &order, &result.dims())
}

/// The tensor of which this is the last element along an axis, and that axis.
fn last_of(result: Term<'_>) -> Option<(Term<'_>, usize)> {
    let (primitive, inputs) = result.definition()?;
    let is_last = |axis: usize| inputs[1].elements() == Some(vec![&inputs[0].dims()[axis] - &Size::ONE]);
    match primitive {
        Primitive::Gather(axis) if is_last(axis) => Some((inputs[0], axis)),
        Primitive::Slice { axes, steps } if steps[..] == [1] && inputs[2].int() == Some(i64::MAX) => {
            (inputs[1].int() == Some(-1) || is_last(axes[0])).then_some((inputs[0], axes[0]))
        }
        _ => None,
    }
}

/// The outputs of both directions side by side, which is one transpose of the first result.
pub(super) fn joined(result: Term) -> Option<Term> {
    let (Primitive::Concat(axis), parts) = result.definition()? else { return None };
    let &[forward, backward] = &parts[..] else { return None };
    let (forward, backward) = (Arranged::of(forward, LOOK_BACK)?, Arranged::of(backward, LOOK_BACK)?);
    let ((both, 0), (same, 1)) = (direction_of(forward.source)?, direction_of(backward.source)?) else { return None };
    let are_alike = both == same && forward.axes == backward.axes && forward.reversals + backward.reversals == 0;
    if !are_alike || forward.axes[axis] != Some(UNIT) {
        return None;
    }
    let mut order = forward.long_axes();
    order.insert(order.iter().position(|&axis| axis == UNIT)?, DIRECTION);
    rearranged(both, &order, &result.dims())
}

/// Such joined outputs with the time first again, as the next layer wants them.
pub(super) fn joined_by_time(result: Term) -> Option<Term> {
    let joined = inputs_of(result, &Primitive::Transpose([1, 0, 2][..].into()))?[0];
    let (Primitive::Reshape { .. }, apart) = joined.definition()? else { return None };
    let both = inputs_of(apart[0], &Primitive::Transpose([BATCH, TIME, DIRECTION, UNIT][..].into()))?[0];
    if !is_first_result(both) || joined.dims()[..2] != apart[0].dims()[..2] {
        return None;
    }
    rearranged(both, &[TIME, BATCH, DIRECTION, UNIT], &result.dims())
}
