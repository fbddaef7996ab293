//! Two layers that read one sequence from either end are one bidirectional layer.

use std::cell::RefCell;

use crate::program::{Direction, Primitive, Program, Recurrence, Step, Term, Value};
use crate::support::HashMap;
use crate::tensor::TensorResult;

pub(super) fn paired(program: Program) -> TensorResult<Program> {
    let partners = partners(&program);
    if partners.is_empty() {
        return Ok(program);
    }
    // The results of the later step of each pair, by its old first result.
    let ready = RefCell::new(HashMap::<Value, Vec<Value>>::default());
    program.rebuilt(|pass, step| {
        let (builder, key) = (pass.builder, step.outputs.first()?);
        if let Some(results) = ready.borrow().get(key) {
            return Some(builder.terms(results));
        }
        let (partner, recurrence) = (partners.get(key)?, recurrence(step)?);
        let own_place = usize::from(recurrence.direction == Direction::Backward);
        let mut inputs = pass.inputs(step);
        for (ours, theirs) in inputs.iter_mut().zip(pass.inputs(partner)).skip(1) {
            *ours = builder.concat(&if own_place == 0 { [*ours, theirs] } else { [theirs, *ours] }, 0);
        }
        let both = Recurrence { direction: Direction::Both, ..recurrence.clone() };
        let results = builder.step(Primitive::Recurrent(both), &inputs, Vec::new());
        let halves: Vec<Vec<Term>> = results.iter().map(|result| result.split(result.rank() - 3, &[1, 1])).collect();
        ready.borrow_mut().insert(partner.outputs[0], halves.iter().map(|it| it[1 - own_place].value).collect());
        Some(halves.iter().map(|it| it[own_place]).collect())
    })
}

fn recurrence(step: &Step) -> Option<&Recurrence> {
    if let Primitive::Recurrent(recurrence) = &step.primitive { Some(recurrence) } else { None }
}

/// The later step of each pair, by the first result of the earlier.
fn partners(program: &Program) -> HashMap<Value, Step> {
    let mut partners = HashMap::default();
    for block in program.all_steps().flat_map(|step| &step.blocks).chain([&program.main]) {
        // The last step on each sequence that has no partner yet.
        let mut single: HashMap<Value, &Step> = HashMap::default();
        for step in program.steps(block).filter(|step| recurrence(step).is_some()) {
            if let Some(earlier) = single.remove(&step.inputs[0])
                && mirrors(program, earlier, step)
            {
                partners.insert(earlier.outputs[0], step.clone());
            } else {
                single.insert(step.inputs[0], step);
            }
        }
    }
    partners
}

/// The later step's other inputs must be constants, so that they are there when the earlier runs.
fn mirrors(program: &Program, earlier: &Step, later: &Step) -> bool {
    let (Some(a), Some(b)) = (recurrence(earlier), recurrence(later)) else { return false };
    let types = |step: &Step| step.inputs.iter().map(|&input| program.ty(input)).collect::<Vec<_>>();
    (a.cell, &a.activations) == (b.cell, &b.activations)
        && a.direction != b.direction
        && types(earlier) == types(later)
        && later.inputs[1..].iter().all(|&input| program.constant(input).is_some())
}
