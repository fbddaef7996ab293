//! Constants, and ops that pass their inputs on.

use crate::export::lower::part_dtype;
use crate::export::lower::site::{Lowered, Lowering, Site};
use crate::ops::{Attr, Operation};
use crate::tensor::{DType, TensorResult};

pub(super) const LOWERINGS: &[Lowering] = &[
    Lowering::general(&["Const"], constant),
    Lowering::general(&["PlaceholderWithDefault"], pass_on),
    Lowering::general(&["Print"], |node| Ok(vec![node.operands[0].clone()])).passing_failures(),
];

/// For every op that passes its inputs on, perhaps after a check.
pub(super) const PASS_ON: Lowering = Lowering::general(&[], pass_on).passing_failures();

fn pass_on<'b>(node: &Site<'_, 'b>) -> TensorResult<Vec<Lowered<'b>>> {
    Ok(node.operands.to_vec())
}

fn constant<'b>(node: &Site<'_, 'b>) -> TensorResult<Vec<Lowered<'b>>> {
    let value = node.op.required("value", Attr::constant)??;
    let dtype = value.dtype();
    if let Some(part) = part_dtype(dtype) {
        let tensor = [value.to_tensor()?];
        let part =
            |op| Operation::new(op).with("T", dtype).with("Tout", part).evaluate(&tensor).map(|mut it| it.remove(0));
        return Ok(vec![Lowered::Complex(["Real", "Imag"].map(|op| node.builder.checked(part(op))))]);
    }
    ensure!(dtype.size().is_some() || dtype == DType::STRING, "{dtype} values are not exported");
    Ok(vec![node.builder.constant(value).into()])
}
