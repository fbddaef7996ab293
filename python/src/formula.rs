//! What a `graph_transforms.Tensor` holds.

use graph_transforms::scripting::{self, Application, FormulaRule};
use graph_transforms::tensor::Dim;
use pyo3::prelude::*;

use crate::attrs::{self, Given};
use crate::tensor::{self, GivenParts, Parts};
use crate::work::exception;

#[pyclass(frozen, from_py_object, module = "graph_transforms._native")]
#[derive(Clone)]
pub struct Formula(pub scripting::Formula);

fn wrapped(formula: graph_transforms::Result<scripting::Formula>) -> PyResult<Formula> {
    formula.map(Formula).map_err(exception)
}

pub fn unwrapped(formulas: Vec<Formula>) -> Vec<scripting::Formula> {
    formulas.into_iter().map(|formula| formula.0).collect()
}

#[pymethods]
impl Formula {
    #[staticmethod]
    fn variable(name: &str) -> Self {
        Self(FormulaRule::variable(name))
    }

    #[staticmethod]
    fn literal(value: GivenParts, usual: &str) -> PyResult<Self> {
        let value = tensor::from_parts(value).map_err(|error| graph_transforms::Error::Usage(error.to_string()));
        Ok(Self(scripting::Formula::literal(value.map_err(exception)?, attrs::dtype(usual)?)))
    }

    #[staticmethod]
    fn apply(
        op: String,
        inputs: Vec<Self>,
        attrs: Vec<(String, Given<'_>)>,
        attr_variables: Vec<(String, Self)>,
        name: Option<String>,
    ) -> PyResult<Self> {
        let attrs = attrs.into_iter().map(|(attr, value)| Ok((attr, value.read()?))).collect::<PyResult<_>>()?;
        let attr_variables = attr_variables.into_iter().map(|(attr, variable)| (attr, variable.0)).collect();
        wrapped(scripting::Formula::apply(Application { op, inputs: unwrapped(inputs), attrs, attr_variables, name }))
    }

    fn constant(&self, dtype: Option<&str>, name: Option<String>) -> PyResult<Self> {
        wrapped(self.0.constant(dtype.map(attrs::dtype).transpose()?, name))
    }

    fn named(&self, name: String) -> PyResult<Self> {
        wrapped(self.0.named(name))
    }

    fn output(&self, index: u32) -> PyResult<Self> {
        wrapped(self.0.output(index))
    }

    fn outputs(&self) -> PyResult<Vec<Self>> {
        Ok(self.0.outputs().map_err(exception)?.into_iter().map(Self).collect())
    }

    fn name(&self) -> Option<String> {
        self.0.name()
    }

    fn op(&self) -> Option<&str> {
        self.0.op()
    }

    fn dtype(&self) -> Option<String> {
        self.0.dtype().map(|dtype| dtype.to_string())
    }

    fn shape(&self) -> Option<Vec<Dim>> {
        self.0.shape().dims().map(<[Dim]>::to_vec)
    }

    fn value<'py>(&self, py: Python<'py>) -> PyResult<Option<Parts<'py>>> {
        self.0.value().map(|value| tensor::to_parts(py, &value.to_tensor().map_err(exception)?)).transpose()
    }

    fn attrs<'py>(&self, py: Python<'py>) -> PyResult<Vec<(String, Bound<'py, PyAny>)>> {
        let attrs = self.0.attrs().map_err(exception)?;
        attrs.into_iter().map(|(name, value)| Ok((name, attrs::to_python(py, &value)?))).collect()
    }
}
