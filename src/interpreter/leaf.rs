//! Ops that need nothing of the machine: kernels, and what no kernel may do since folding would then do it too.

use super::value::Value;
use crate::ops::{Class, Operation};
use crate::tensor::{Tensor, TensorResult};

/// Whether [`compute`] knows an op that has no kernel.
pub(super) fn computes(op: &Operation) -> bool {
    let is_named = matches!(op.name(), "Print" | "PrintV2" | "StringFormat" | "FakeParam" | "Assert" | "ToBool");
    let is_optional =
        matches!(op.name(), "OptionalNone" | "OptionalFromValue" | "OptionalHasValue" | "OptionalGetValue");
    is_named || is_optional || op.is_a(Class::PassesOn) || op.is_a(Class::NeedsFeed)
}

pub(super) fn compute(op: &Operation, mut inputs: Vec<Value>) -> TensorResult<Vec<Value>> {
    Ok(match (op.name(), &inputs[..]) {
        // These also carry lists and handles.
        _ if op.is_a(Class::PassesOn) => inputs,
        ("Print", _) => {
            inputs.truncate(1);
            inputs
        }
        // A formatted string is as a rule only printed.
        ("PrintV2" | "StringFormat" | "FakeParam", _) => vec![Value::Undefined],
        ("Assert", [condition, ..]) => {
            ensure!(condition.tensor()?.item::<bool>()?, "the assertion does not hold for these inputs");
            Vec::new()
        }
        ("ToBool", [value]) => vec![Tensor::scalar(value.truth()?).into()],

        ("OptionalNone", _) => vec![Value::Optional(None)],
        ("OptionalFromValue", _) => {
            let held = |value: Value| if let Value::Optional(Some(_)) = value { Value::Undefined } else { value };
            // Optionals do not nest here, since a loop could nest them deeper than dropping can recurse.
            vec![Value::Optional(Some(inputs.into_iter().map(held).collect()))]
        }
        ("OptionalHasValue", [Value::Optional(held)]) => vec![Tensor::scalar(held.is_some()).into()],
        ("OptionalGetValue", [Value::Optional(Some(held))]) => held.to_vec(),
        ("OptionalHasValue" | "OptionalGetValue", _) => fail!("the input is not an optional that holds a value"),

        _ if op.is_a(Class::NeedsFeed) => fail!("it needs a value: add it to the inputs"),
        _ => kernel(op, inputs)?,
    })
}

pub(super) fn no_kernel<T>(op: &Operation) -> TensorResult<T> {
    fail!("the interpreter has no kernel for the op {}", op.name())
}

fn kernel(op: &Operation, inputs: Vec<Value>) -> TensorResult<Vec<Value>> {
    if !op.has_kernel() {
        return no_kernel(op);
    }
    let inputs = inputs.into_iter().map(Value::into_tensor).collect::<TensorResult<Vec<_>>>()?;
    Ok(op.evaluate(&inputs)?.into_iter().map(Value::Tensor).collect())
}
