//! Rules in Python, as steps of a pipeline.

use std::sync::Arc;

use graph_transforms::pipeline::Pipeline;
use graph_transforms::scripting::{Capture, FormulaRule};
use graph_transforms::transforms::Registry;
use pyo3::prelude::*;
use pyo3::types::PyDict;

use crate::attrs;
use crate::formula::{Formula, unwrapped};
use crate::work::{Caller, exception};

#[pyclass(frozen, from_py_object, module = "graph_transforms._native")]
#[derive(Clone)]
pub struct Pattern(FormulaRule);

#[pymethods]
impl Pattern {
    #[new]
    fn new(formula: Formula, once: bool) -> PyResult<Self> {
        FormulaRule::new(formula.0, once).map(Self).map_err(exception)
    }

    fn names(&self) -> Vec<&str> {
        self.0.names()
    }
}

/// A part of what `transform` is to do.
#[derive(FromPyObject)]
pub enum Part {
    Text(String),
    /// The name, the pattern, and the function that is called for each match.
    Rule(String, Pattern, Py<PyAny>),
}

pub fn pipeline(parts: Vec<Part>, caller: &Caller) -> graph_transforms::Result<Pipeline> {
    let registry = Registry::standard();
    let pipeline = |part| match part {
        Part::Text(text) => Pipeline::parse(&text, &registry),
        Part::Rule(name, pattern, function) => {
            let (caller, function) = (caller.clone(), Arc::new(function));
            let replacement = move |node: &str, captures| {
                let (function, node) = (function.clone(), node.to_owned());
                caller.call(move |py| replace(function.bind(py), &node, captures)).map(|it| it.map(unwrapped))
            };
            Ok(pattern.0.into_pipeline(&name, Box::new(replacement)))
        }
    };
    parts.into_iter().map(pipeline).collect::<graph_transforms::Result<_>>().map(Pipeline::chained)
}

fn replace(
    function: &Bound<'_, PyAny>,
    node: &str,
    captures: Vec<(String, Capture)>,
) -> PyResult<Option<Vec<Formula>>> {
    let values = PyDict::new(function.py());
    for (name, capture) in captures {
        match capture {
            Capture::Tensor(formula) => values.set_item(name, Formula(formula))?,
            Capture::Attr(value) => values.set_item(name, attrs::to_python(function.py(), &value)?)?,
        }
    }
    function.call1((node, values))?.extract()
}
