//! What several passes ask of a value, and the way that they replace one.

use crate::program::{Binary, Dims, Primitive, Program, Reduction, Size, Term};
use crate::tensor::{Tensor, TensorResult};

/// How many steps a question looks back, so that its cost is constant.
pub(super) const LOOK_BACK: usize = 8;

/// The program with each step's one result replaced by what `better` says that it equals.
pub(super) fn improved(program: Program, better: impl Fn(Term) -> Option<Term>) -> TensorResult<Program> {
    program.rebuilt(|pass, step| {
        let outputs = pass.copy(step);
        match outputs[..] {
            [only] if step.blocks.is_empty() => Some(vec![better(only).unwrap_or(only)]),
            _ => Some(outputs),
        }
    })
}

/// The inputs of the step that gives a value, if it is this primitive.
pub(super) fn inputs_of<'b>(term: Term<'b>, wanted: &Primitive) -> Option<Vec<Term<'b>>> {
    let (primitive, inputs) = term.definition()?;
    (primitive == *wanted).then_some(inputs)
}

/// The two operands of a commutative step, in either order. None if the value is something else.
pub(super) fn either_way(term: Term<'_>, kind: Binary) -> Vec<(Term<'_>, Term<'_>)> {
    inputs_of(term, &Primitive::Binary(kind)).map_or(Vec::new(), |it| vec![(it[0], it[1]), (it[1], it[0])])
}

/// What a value is a reshape of, or else the value.
pub(super) fn unreshaped(mut term: Term) -> Term {
    for _ in 0..LOOK_BACK {
        match term.definition() {
            Some((primitive, inputs)) if primitive.is_reshape() => term = inputs[0],
            _ => break,
        }
    }
    term
}

/// The step that gives `like`, on another first input.
pub(super) fn redone<'b>(like: Term<'b>, first: Term<'b>) -> Option<Term<'b>> {
    let (primitive, inputs) = like.definition()?;
    Some(first.apply(primitive, &inputs[1..]))
}

/// Names the steps from here on after the one that gives this value.
pub(super) fn name_after(term: Term) {
    if let Some(step) = term.step() {
        term.builder.set_name(step.name);
    }
}

/// The number that every element equals, even if it is not known how many there are.
pub(super) fn filler(mut term: Term) -> Option<f64> {
    let mut is_summed = false;
    for _ in 0..LOOK_BACK {
        let Some((primitive, inputs)) = term.definition() else { break };
        match primitive {
            Primitive::Expand | Primitive::Tile | Primitive::Transpose(_) => {}
            Primitive::Reduce { kind: Reduction::Sum, .. } => is_summed = true,
            _ if primitive.is_reshape() => {}
            _ => return None,
        }
        term = inputs[0];
    }
    let number = term.uniform()?;
    (!is_summed || number == 0.0).then_some(number)
}

/// The sizes other than 1.
pub(super) fn long_sizes(dims: &[Size]) -> Dims {
    dims.iter().filter(|&size| *size != Size::ONE).cloned().collect()
}

/// A constant of the type of `like`, with this number in every element, unless it would swell the model.
pub(super) fn filled<'b>(like: Term<'b>, sizes: &[usize], number: f64) -> Option<Term<'b>> {
    const MOST_ELEMENTS: usize = 1 << 18;
    let count = sizes.iter().product();
    (count <= MOST_ELEMENTS).then(|| like.builder.checked(Tensor::from_f64s(like.dtype(), sizes, &vec![number; count])))
}
