//! Reads and updates of variables, by reference or by handle, and of buffers that are written in place.

use super::cell::Content;
use super::{Handle, Stamp, State};
use crate::interpreter::value::Value;
use crate::ops::copy::broadcast_to;
use crate::ops::{Attr, Class, Operation};
use crate::tensor::{DType, Tensor, TensorResult, checked_len};

/// How an op makes a variable's new value. The names are those of kernels.
#[derive(Clone, Copy)]
enum Update {
    Set,
    Whole(&'static str),
    /// At indices along the first axis.
    Rows(&'static str),
    /// At lists of coordinates.
    Points(&'static str),
    Slice,
}

impl Update {
    fn of(op: &Operation) -> Option<Self> {
        let name = op.name().trim_start_matches("Resource").trim_end_matches("VariableOp");
        let scatter = |kind| match kind {
            "Update" => Some("TensorScatterUpdate"),
            "Add" => Some("TensorScatterAdd"),
            "Sub" => Some("TensorScatterSub"),
            "Min" => Some("TensorScatterMin"),
            "Max" => Some("TensorScatterMax"),
            _ => None,
        };
        match name {
            "Assign" => Some(Self::Set),
            "AssignAdd" => Some(Self::Whole("AddV2")),
            "AssignSub" => Some(Self::Whole("Sub")),
            "StridedSliceAssign" => Some(Self::Slice),
            _ if name.starts_with("ScatterNd") => scatter(name.strip_prefix("ScatterNd")?).map(Self::Points),
            _ => scatter(name.strip_prefix("Scatter").or(name.strip_prefix("Inplace"))?).map(Self::Rows),
        }
    }

    fn accumulates(self) -> bool {
        match self {
            Self::Whole(_) => true,
            Self::Rows(kernel) | Self::Points(kernel) => kernel.ends_with("Add") || kernel.ends_with("Sub"),
            Self::Set | Self::Slice => false,
        }
    }

    /// `old` is asked for only if the new value depends on it.
    fn apply(
        self,
        op: &Operation,
        old: impl FnOnce() -> TensorResult<Tensor>,
        operands: &[Tensor],
    ) -> TensorResult<Tensor> {
        match (self, operands) {
            (Self::Set, [value]) => {
                let is_checked = op.attr("validate_shape").and_then(Attr::bool) == Some(true);
                let fits = !is_checked || old().ok().is_none_or(|old| old.dims() == value.dims());
                ensure!(fits, "the value has another shape than its target");
                Ok(value.clone())
            }
            (Self::Whole(kernel), [value]) => run(&kernel.into(), &[old()?, value.clone()]),
            (Self::Rows(kernel), [indices, values]) => {
                let old = old()?;
                let item = old.dims().get(1..).unwrap_or_default();
                let values = broadcast_to(values, &[indices.dims(), item].concat())?;
                let values = values.reshaped(&[&[indices.len()], item].concat())?;
                run(&kernel.into(), &[old, indices.reshaped(&[indices.len(), 1])?, values])
            }
            (Self::Points(kernel), [indices, values]) => {
                run(&kernel.into(), &[old()?, indices.clone(), values.clone()])
            }
            (Self::Slice, [begin, end, strides, values]) => assign_slice(op, &old()?, [begin, end, strides], values),
            _ => fail!("it has the wrong number of inputs"),
        }
    }
}

fn run(op: &Operation, inputs: &[Tensor]) -> TensorResult<Tensor> {
    Ok(op.evaluate(inputs)?.remove(0))
}

/// Slices the positions of the elements, and scatters the values to those that are left.
fn assign_slice(op: &Operation, old: &Tensor, bounds: [&Tensor; 3], values: &Tensor) -> TensorResult<Tensor> {
    let count = checked_len(DType::INT64, old.dims())?;
    let mut inputs = vec![Tensor::new(old.dims(), (0..count as i64).collect())?];
    inputs.extend(bounds.map(Tensor::clone));
    let positions = run(&Operation::with_attrs("StridedSlice", op.attrs().clone()).with("T", DType::INT64), &inputs)?;
    let values = broadcast_to(values, positions.dims())?.reshaped(&[positions.len()])?;
    let inputs = [old.reshaped(&[count])?, positions.reshaped(&[positions.len(), 1])?, values];
    run(&"TensorScatterUpdate".into(), &inputs)?.reshaped(old.dims())
}

pub(super) fn knows(op: &Operation) -> bool {
    op.is_a(Class::ReadsVariable) || op.name() == "DisableCopyOnRead" || Update::of(op).is_some()
}

pub(super) fn value_of(variable: &Handle, content: &Content) -> TensorResult<Tensor> {
    let Some(value) = content.tensor()? else {
        let name = &variable.borrow().name;
        fail!("the variable `{name}` is read before anything has set it; if a checkpoint has its value, give that")
    };
    Ok(value)
}

pub(super) fn compute(
    state: &mut State,
    op: &Operation,
    inputs: &[Value],
    stamp: &mut Stamp,
) -> TensorResult<Vec<Value>> {
    let Some((target, operands)) = inputs.split_first() else { fail!("it has no inputs") };
    let operands = operands.iter().cloned().map(Value::into_tensor).collect::<TensorResult<Vec<_>>>()?;
    let result = match (Update::of(op), target) {
        (Some(update), Value::Reference(variable) | Value::Handle(variable)) => {
            // An update is atomic, so it starts from the newest value whatever it has waited for.
            let old = variable.borrow().newest().clone();
            let new = update.apply(op, || value_of(variable, &old), &operands)?;
            state.write(variable, Content::Tensor(new), update.accumulates(), stamp);
            target.clone()
        }
        // Freezing has left a constant in the variable's place.
        (Some(update), _) => update.apply(op, || target.tensor().cloned(), &operands)?.into(),
        (None, _) if !op.is_a(Class::ReadsVariable) => return Ok(Vec::new()),
        (None, Value::Reference(variable) | Value::Handle(variable)) => {
            let content = state.read(variable, stamp)?;
            if op.name().contains("Initialized") {
                Tensor::scalar(!matches!(content, Content::Nothing)).into()
            } else {
                read(op, value_of(variable, &content)?, operands)?.into()
            }
        }
        (None, _) => fail!("its input is not a variable"),
    };
    Ok(vec![result])
}

/// What an op that reads a variable makes of its value.
fn read(op: &Operation, value: Tensor, operands: Vec<Tensor>) -> TensorResult<Tensor> {
    let mut inputs = [vec![value], operands].concat();
    let kernel = match op.name() {
        "VariableShape" => "Shape",
        "ResourceGatherNd" => "GatherNd",
        "ResourceGather" => {
            inputs.push(Tensor::scalar(op.required("batch_dims", Attr::int)?));
            "GatherV2"
        }
        _ => return Ok(inputs.remove(0)),
    };
    run(&Operation::with_attrs(kernel, op.attrs().clone()), &inputs)
}
