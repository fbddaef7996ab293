//! A report crosses the border as the JSON and the text that the programs print.

use std::fmt::Display;
use std::path::PathBuf;

use graph_transforms::report::Summary;
use pyo3::prelude::*;
use serde::Serialize;

use crate::{options, work};

#[derive(IntoPyObject)]
pub struct Report {
    json: String,
    text: String,
    html: Option<String>,
}

impl Report {
    pub fn new(report: &(impl Serialize + Display)) -> Self {
        Self {
            json: serde_json::to_string(report).expect("every key is a string"),
            text: report.to_string(),
            html: None,
        }
    }

    pub fn of_summary(summary: &Summary) -> Self {
        Self { html: Some(summary.to_html()), ..Self::new(summary) }
    }
}

#[pyfunction]
pub fn summarize_file(py: Python<'_>, path: PathBuf, options: options::Load) -> PyResult<(Report, Vec<String>)> {
    let mut warnings = Vec::new();
    let summary = work::run(py, || Summary::of_file(&path, &options.into(), &mut warnings))?;
    Ok((Report::of_summary(&summary), warnings))
}
