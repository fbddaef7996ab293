//! Where each pass of a loop multiplies its own row of a sequence by weights, one product before the loop does it all.

use std::cell::RefCell;

use super::body::Body;
use super::sum::factors;
use crate::program::{Primitive, Program, Step, Term, Value};
use crate::support::HashMap;
use crate::tensor::TensorResult;

/// A product of the old program, as a row of `all` and the products that stay.
struct Hoisted {
    all: Value,
    /// The old loop's number of the pass.
    pass: Value,
    /// An old matrix, and new weights.
    others: Vec<(Value, Value)>,
}

pub(super) fn hoisted(program: Program) -> TensorResult<Program> {
    let products = RefCell::new(HashMap::<Value, Hoisted>::default());
    program.rebuilt(|pass, step| {
        let builder = pass.builder;
        if let Some(body) = Body::of(pass, step) {
            let steps: Vec<Step> = builder.program().steps(&step.blocks[0]).cloned().collect();
            let found = steps.iter().filter_map(|inner| Some((*inner.outputs.first()?, before_loop(&body, inner)?)));
            products.borrow_mut().extend(found);
            return None;
        }
        let Hoisted { all, pass: index, others } = products.borrow_mut().remove(step.outputs.first()?)?;
        let row = builder.term(all).gather(0, pass.get(index));
        let add = |sum, (matrix, weights)| pass.get(matrix).apply(Primitive::MatMul, &[builder.term(weights), sum]);
        Some(vec![others.into_iter().fold(row, add)])
    })
}

fn before_loop(body: &Body, step: &Step) -> Option<Hoisted> {
    let (builder, inputs) = (body.pass.builder, body.pass.builder.terms(&step.inputs));
    if step.primitive != Primitive::MatMul || inputs[0].rank() != 2 || inputs[1].rank() != 2 {
        return None;
    }
    builder.set_name(step.name.clone());
    let mut others = factors(inputs[0], body.invariant(inputs[1])?)?;
    let whole_sequence = |row| body.sequence(row).filter(|&sequence: &Term| body.covers(sequence));
    let (row, weights) = others.remove(others.iter().position(|&(row, _)| whole_sequence(row).is_some())?);
    let mut all = whole_sequence(row)?.matmul(weights);
    if let Some(&bias) = inputs.get(2) {
        all = all + body.invariant(bias)?;
    }
    let others = others.into_iter().map(|(matrix, weights)| (matrix.value, weights.value)).collect();
    Some(Hoisted { all: all.value, pass: body.step.blocks[0].params[0], others })
}
