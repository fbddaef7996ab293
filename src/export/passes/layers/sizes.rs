//! A `Shape` of a value in the middle of a formula would keep those steps alive beside the layer that replaces them.

use crate::export::passes::terms::{LOOK_BACK, either_way};
use crate::program::{Binary, Primitive, Program, Term};
use crate::tensor::TensorResult;

pub(super) fn read_before_formulas(program: Program) -> TensorResult<Program> {
    if !program.all_steps().any(|step| step.primitive == Primitive::Shape) {
        return Ok(program);
    }
    program.rebuilt(|pass, step| {
        (step.primitive == Primitive::Shape)
            .then(|| vec![argument(pass.get(step.inputs[0])).apply(Primitive::Shape, &[])])
    })
}

/// The earliest value of the same sizes that this follows from element by element. It stops at a bias, which the step
/// before it can take only while nothing else reads that.
fn argument(mut term: Term) -> Term {
    for _ in 0..LOOK_BACK {
        let Some((primitive, inputs)) = term.definition() else { break };
        let adds_bias = either_way(term, Binary::Add).iter().any(|(_, added)| added.is_weights());
        match inputs.into_iter().find(|input| input.dims() == term.dims()) {
            Some(input) if primitive.is_elementwise() && !adds_bias => term = input,
            _ => break,
        }
    }
    term
}
