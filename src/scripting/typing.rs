//! The checks of a node that a user writes, and the types that plain numbers take.

use tensorflow_protos::op_def::AttrDef;

use crate::editor::signature_problem;
use crate::ops::cast::cast;
use crate::ops::{Attr, Fact, Operation};
use crate::support::suggest::did_you_mean;
use crate::tensor::{DType, Tensor};

/// The value in another type, if that can hold it. Floats are rounded, but never become integers.
pub(super) fn fitted(value: &Tensor, dtype: DType) -> Option<Tensor> {
    let is_complex = |dtype| matches!(dtype, DType::COMPLEX64 | DType::COMPLEX128);
    let given = value.dtype();
    if given == dtype {
        return Some(value.clone());
    }
    if value.is_empty() {
        return cast(value, dtype).ok();
    }
    let is_real = given.is_integer() || given.is_float();
    if (is_real && dtype.is_float()) || ((is_real || is_complex(given)) && is_complex(dtype)) {
        return cast(value, dtype).ok();
    }
    if !given.is_integer() || !dtype.storage().is_integer() {
        return None;
    }
    let stored = cast(value, dtype.storage()).ok()?;
    if stored.to_f64s().ok()? == value.to_f64s().ok()? { stored.with_dtype(dtype).ok() } else { None }
}

/// What TensorFlow would object to in a node with these inputs.
pub(super) fn problem(operation: &Operation, inputs: &[Fact]) -> Option<String> {
    let dtypes: Vec<_> = inputs.iter().map(|input| input.dtype).collect();
    signature_problem(operation, &dtypes).or_else(|| value_problem(operation)).or_else(|| {
        let shapes: Vec<_> = inputs.iter().map(describe).collect();
        operation.refuses_shapes(inputs).then(|| format!("it cannot take {}", shapes.join(" and ")))
    })
}

fn describe(input: &Fact) -> String {
    input.ints().map_or_else(|| format!("the shape {}", input.shape), |values| format!("the constant {values:?}"))
}

/// Any op takes an attribute whose name begins with an underscore.
pub(super) fn name_problem(operation: &Operation, attr: &str) -> Option<String> {
    let known: Vec<_> = operation.info()?.signature.attr.iter().map(|attr| attr.name.as_str()).collect();
    if attr.starts_with('_') || known.contains(&attr) {
        return None;
    }
    let mut hint = did_you_mean(attr, known.iter().copied());
    if hint.is_empty() && !known.is_empty() {
        hint = format!("; it has {}", known.join(", "));
    }
    Some(format!("it has no attribute `{attr}`{hint}"))
}

/// An attribute whose value the op does not allow.
pub(super) fn value_problem(operation: &Operation) -> Option<String> {
    if operation.name() == "Const" {
        let (declared, held) = (operation.attr("dtype")?.dtype()?, operation.attr("value")?.constant()?.ok()?.dtype());
        return (declared != held).then(|| format!("its `dtype` is {declared}, but its `value` is {held}"));
    }
    operation.info()?.signature.attr.iter().find_map(|declared| {
        let value = operation.attrs().get(&declared.name)?;
        let demand = unmet_choice(declared, value).or_else(|| unmet_minimum(declared, value))?;
        Some(format!("its `{}` must {demand}, not {value:?}", declared.name))
    })
}

fn unmet_choice(declared: &AttrDef, value: &Attr) -> Option<String> {
    let allowed = Attr::from_value(declared.allowed_values.clone()?.value?);
    let is_allowed = match declared.r#type.as_str() {
        "type" => allowed.dtypes()?.contains(&value.dtype()?),
        "list(type)" => {
            let allowed = allowed.dtypes()?;
            value.dtypes()?.iter().all(|dtype| allowed.contains(dtype))
        }
        "string" => {
            let text = value.string()?;
            allowed.strings()?.any(|choice| choice == text.as_bytes())
        }
        _ => true,
    };
    (!is_allowed).then(|| format!("be one of {allowed:?}"))
}

fn unmet_minimum(declared: &AttrDef, value: &Attr) -> Option<String> {
    let least = declared.minimum;
    match declared.r#type.as_str() {
        _ if !declared.has_minimum => None,
        "int" => (value.int()? < least).then(|| format!("be at least {least}")),
        "list(int)" => ((value.ints()?.len() as i64) < least).then(|| format!("have a length of at least {least}")),
        _ => None,
    }
}
