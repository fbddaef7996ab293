//! Puts one recurrent step in the place of a loop over a cell.

use super::body::{Body, Variable};
use super::cell::{self, Found, Gate};
use crate::export::passes::polynomial::rounding;
use crate::export::passes::terms::{LOOK_BACK, filler, inputs_of};
use crate::program::{Direction, Primitive, Recurrence, Sequence, Term};

/// The outputs of the loop.
pub(super) fn recognized<'b>(body: &Body<'_, 'b, '_>) -> Option<Vec<Term<'b>>> {
    let found = cell::find(body)?;
    let (sequence, output) = (found.gates[0].sequence, found.states[0]);
    rounding(sequence.dtype())?;
    let reads_one_sequence = found.gates.iter().all(|gate| gate.sequence == sequence);
    // Runtimes prepare a recurrent op's weights once, and some take no others.
    if !found.gates.iter().all(|gate| is_stored(gate.input_weights) && is_stored(gate.state_weights)) {
        return None;
    }
    if !reads_one_sequence || body.count().int() == Some(0) || body.scanned().iter().any(|&it| it != output.next) {
        return None;
    }
    let (x, direction) = if !body.covers(sequence) {
        let builder = sequence.builder;
        (sequence.slice(0, builder.ints(&[0]), body.count().max(0).reshape_to(&[1])), Direction::Forward)
    } else if let Some(unreversed) = unreversed(sequence) {
        (unreversed, Direction::Backward)
    } else {
        (sequence, Direction::Forward)
    };

    let results = layer(&found, x, direction);
    let (all, last_states) = results.split_first()?;
    let last = |variable: Variable<'b>| match found.states.iter().position(|state| state.next == variable.next) {
        Some(at) => Some(last_state(&found, x, variable.first, last_states[at].squeeze(&[0]))),
        None => last_count(body, variable).or_else(|| last_written(body, variable, output.next, last_states[0])),
    };
    let mut outputs: Vec<_> = body.variables().into_iter().map(last).collect::<Option<_>>()?;
    let all = all.squeeze(&[1]);
    outputs.resize(body.step.outputs.len(), if direction == Direction::Backward { reversed(all, 0) } else { all });
    Some(outputs)
}

fn layer<'b>(found: &Found<'b>, mut x: Term<'b>, direction: Direction) -> Vec<Term<'b>> {
    let builder = x.builder;
    // In the loop, a batch of one is broadcast over the others.
    for state in &found.states {
        if state.first.dims()[0] != x.dims()[1] && state.first.known(0) != Some(1) {
            x = x.expand(builder.concat(&[state.first.size(0), builder.ints(&[1])], 0));
        }
    }
    let parts = |part: fn(&Gate<'b>) -> Term<'b>| found.gates.iter().map(part).collect::<Vec<_>>();
    let weights = |part| builder.concat(&parts(part), 1).transpose(&[1, 0]).unsqueeze(&[0]);
    let biases = [parts(|gate| gate.input_bias), parts(|gate| gate.state_bias)].concat();
    let mut inputs = vec![
        x,
        weights(|gate| gate.input_weights),
        weights(|gate| gate.state_weights),
        builder.concat(&biases, 0).unsqueeze(&[0]),
    ];
    if !starts_from_zeros(found) {
        let batch = builder.concat(&[x.size(1), builder.ints(&[1])], 0);
        inputs.extend(found.states.iter().map(|state| state.first.expand(batch).unsqueeze(&[0])));
    }
    let recurrence = Recurrence { cell: found.cell, direction, activations: found.activations.clone() };
    builder.step(Primitive::Recurrent(recurrence), &inputs, Vec::new())
}

/// Whether these are weights, or some rows and columns of weights.
fn is_stored(mut weights: Term) -> bool {
    for _ in 0..LOOK_BACK {
        match weights.definition() {
            Some((Primitive::Slice { .. } | Primitive::Split { .. }, inputs)) => weights = inputs[0],
            _ => break,
        }
    }
    weights.is_weights()
}

fn starts_from_zeros(found: &Found) -> bool {
    found.states.iter().all(|state| filler(state.first) == Some(0.0))
}

/// After an empty sequence a variable keeps its `first` value, where ONNX Runtime gives zeros.
fn last_state<'b>(found: &Found, x: Term<'b>, first: Term<'b>, last: Term<'b>) -> Term<'b> {
    if x.known(0).is_some_and(|time| time > 0) || (starts_from_zeros(found) && filler(first) == Some(0.0)) {
        return last;
    }
    x.size(0).greater(0).select(last, first)
}

/// The last value of a variable that counts the passes.
fn last_count<'b>(body: &Body<'_, 'b, '_>, variable: Variable<'b>) -> Option<Term<'b>> {
    let (first, count) = (variable.first, body.count());
    if first.int()?.checked_add(1) != body.lead(variable.next) {
        return None;
    }
    let is_size = count.elements().is_some_and(|count| first.builder.is_size(&count[0]));
    Some(if is_size { count } else { count.max(0) }.cast(first.dtype()) + first)
}

/// The last value of a list of one item, which each pass overwrites with `item`. `last` has a leading axis.
fn last_written<'b>(body: &Body<'_, 'b, '_>, list: Variable<'b>, item: Term<'b>, last: Term<'b>) -> Option<Term<'b>> {
    let is_first = |index: Term<'b>| body.invariant(index).and_then(Term::int) == Some(0);
    let unstack = Primitive::Sequence(Sequence::Unstack);
    if inputs_of(list.next, &Primitive::Unsqueeze([0][..].into())).is_some_and(|inputs| inputs == [item]) {
        return Some(last);
    }
    let &[erased, written, index] = &inputs_of(list.next, &Primitive::Sequence(Sequence::Insert))?[..] else {
        return None;
    };
    let overwrites = inputs_of(erased, &Primitive::Sequence(Sequence::Erase))? == [list.param, index]
        && is_first(index)
        && written == item;
    (overwrites && inputs_of(list.first, &unstack)?[0].known(0) == Some(1)).then(|| last.apply(unstack, &[]))
}

pub(super) fn reversed(x: Term, axis: usize) -> Term {
    let bounds = [-1, i64::MIN].map(|bound| x.builder.ints(&[bound]));
    x.apply(Primitive::Slice { axes: [axis][..].into(), steps: [-1][..].into() }, &bounds)
}

/// What a value is the reverse of, and along which axis.
pub(super) fn reversal(term: Term<'_>) -> Option<(Term<'_>, usize)> {
    let (Primitive::Slice { axes, steps }, inputs) = term.definition()? else { return None };
    (steps[..] == [-1] && term.dims() == inputs[0].dims()).then(|| (inputs[0], axes[0]))
}

/// The sequence that this is the reverse of. It may have been reversed before its time axis came first.
fn unreversed(sequence: Term) -> Option<Term> {
    match sequence.definition()? {
        (Primitive::Transpose(order), inputs) => {
            let (source, axis) = reversal(inputs[0])?;
            (axis == order[0]).then(|| source.transpose(&order))
        }
        _ => reversal(sequence).filter(|&(_, axis)| axis == 0).map(|(source, _)| source),
    }
}
