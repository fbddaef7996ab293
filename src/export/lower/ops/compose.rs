//! Lets a lowering use those of other ops.

use super::lowering;
use crate::export::lower::site::{Lowered, Site};
use crate::ops::Operation;
use crate::program::Term;
use crate::tensor::TensorResult;

/// The first output of `op` on these inputs, of which there is at least one.
pub(super) fn lowered_as<'b>(op: &Operation, inputs: &[Term<'b>]) -> TensorResult<Term<'b>> {
    let Some(lowering) = lowering(op) else { fail!("{} is not exported", op.name()) };
    let operands: Vec<_> = inputs.iter().copied().map(Lowered::from).collect();
    match lowering.apply(&Site { builder: inputs[0].builder, op, operands: &operands })?.first() {
        Some(Lowered::Tensor(result)) => Ok(*result),
        _ => fail!("{} gives no plain tensor", op.name()),
    }
}
