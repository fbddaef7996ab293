//! An attribute crosses the border as its kind, such as `list(int)`, and its value.

use graph_transforms::Error;
use graph_transforms::scripting::{AttrValue, OpForm};
use graph_transforms::tensor::{DType, Shape};
use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use pyo3::types::PyList;

use crate::formula::Formula;
use crate::tensor;
use crate::work::exception;

/// An attribute from Python.
#[derive(FromPyObject)]
pub struct Given<'py>(String, Bound<'py, PyAny>);

impl Given<'_> {
    pub fn read(&self) -> PyResult<AttrValue> {
        let Self(kind, value) = self;
        match kind.strip_prefix("list(").and_then(|rest| rest.strip_suffix(')')) {
            Some(kind) => {
                value.try_iter()?.map(|item| read(kind, &item?)).collect::<PyResult<_>>().map(AttrValue::List)
            }
            None => read(kind, value),
        }
    }
}

fn read(kind: &str, value: &Bound<'_, PyAny>) -> PyResult<AttrValue> {
    Ok(match kind {
        "int" => AttrValue::Int(value.extract()?),
        "float" => AttrValue::Float(value.extract()?),
        "bool" => AttrValue::Bool(value.extract()?),
        "string" => AttrValue::Text(value.extract::<Vec<u8>>()?.into()),
        "type" => AttrValue::DType(dtype(&value.extract::<String>()?)?),
        "shape" => AttrValue::Shape(value.extract::<Option<Vec<_>>>()?.map_or(Shape::UNKNOWN, Shape::new)),
        "tensor" => AttrValue::Tensor(value.extract::<Formula>()?.0.literal_value(None).map_err(exception)?.into()),
        "func" => AttrValue::Function(value.extract()?),
        _ => return Err(exception(Error::Usage(format!("an attribute of the kind {kind} cannot be set")))),
    })
}

pub fn dtype(name: &str) -> PyResult<DType> {
    name.parse().map_err(|error| exception(Error::Usage(format!("{error}"))))
}

pub fn to_python<'py>(py: Python<'py>, value: &AttrValue) -> PyResult<Bound<'py, PyAny>> {
    match value {
        AttrValue::Int(number) => number.into_bound_py_any(py),
        // By way of its shortest digits, so that 0.2 does not show as 0.20000000298023224.
        AttrValue::Float(number) => number.to_string().parse().unwrap_or(f64::from(*number)).into_bound_py_any(py),
        AttrValue::Bool(flag) => flag.into_bound_py_any(py),
        AttrValue::Text(bytes) => match str::from_utf8(bytes) {
            Ok(text) => text.into_bound_py_any(py),
            Err(_) => bytes[..].into_bound_py_any(py),
        },
        AttrValue::DType(dtype) => dtype.to_string().into_bound_py_any(py),
        AttrValue::Shape(shape) => shape.dims().into_bound_py_any(py),
        AttrValue::Tensor(constant) => {
            let parts = tensor::to_parts(py, &constant.to_tensor().map_err(exception)?)?;
            py.import("graph_transforms._arrays")?.call_method1("to_array", (parts,))
        }
        AttrValue::Function(name) => name.into_bound_py_any(py),
        AttrValue::List(items) => {
            let items = items.iter().map(|item| to_python(py, item)).collect::<PyResult<Vec<_>>>()?;
            Ok(PyList::new(py, items)?.into_any())
        }
    }
}

type Named<T> = Vec<(&'static str, T)>;

#[pyfunction]
pub fn op_form(op: &str) -> PyResult<(Named<bool>, Named<&'static str>)> {
    let OpForm { inputs, attrs } = OpForm::of(op).map_err(exception)?;
    Ok((inputs, attrs))
}

#[pyfunction]
pub fn op_names() -> Vec<&'static str> {
    graph_transforms::scripting::op_names().collect()
}
