//! A graph's picture, laid out once and written in any form.

use std::path::PathBuf;

use graph_transforms::graph::Graph;
use graph_transforms::report::{self, Focus, PictureOptions};
use pyo3::prelude::*;

use crate::work;

#[pyclass(frozen, module = "graph_transforms._native")]
pub struct Picture(report::Picture);

impl Picture {
    pub fn new(
        graph: &Graph,
        scope: Option<String>,
        around: Option<String>,
        boxes: Option<usize>,
    ) -> graph_transforms::Result<Self> {
        let mut options = PictureOptions::default();
        options.focus = scope.map(Focus::Scope).or(around.map(Focus::Around)).unwrap_or_default();
        options.most_boxes = boxes.unwrap_or(options.most_boxes);
        report::Picture::new(graph, &options).map(Self)
    }
}

#[pymethods]
impl Picture {
    fn to_svg(&self, py: Python<'_>) -> String {
        py.detach(|| self.0.to_svg())
    }

    fn to_dot(&self) -> String {
        self.0.to_dot()
    }

    fn save(&self, py: Python<'_>, path: PathBuf) -> PyResult<()> {
        work::run(py, || self.0.save(&path))
    }
}
