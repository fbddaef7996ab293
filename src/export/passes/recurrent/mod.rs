//! A loop that steps an LSTM or a GRU through a sequence becomes one step. Other loops do less in each pass.

mod body;
mod cell;
mod directions;
mod hoisting;
mod layer;
mod results;
mod sum;

#[cfg(test)]
mod tests;

use self::body::Body;
use super::terms::improved;
use crate::program::{Primitive, Program};
use crate::tensor::TensorResult;

pub(in crate::export) fn recognized(program: Program) -> TensorResult<Program> {
    if !program.all_steps().any(|step| step.primitive == Primitive::Loop) {
        return Ok(program);
    }
    let program = program.rebuilt(|pass, step| layer::recognized(&Body::of(pass, step)?))?;
    let program = improved(program, results::picked)?;
    let program = directions::paired(program)?;
    let program = improved(program, |result| results::joined(result).or_else(|| results::joined_by_time(result)))?;
    hoisting::hoisted(program)
}
