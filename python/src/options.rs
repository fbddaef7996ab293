//! The library's options, read from dictionaries.

use std::path::{Path, PathBuf};

use graph_transforms::export::{ExportOptions, OutputFormat};
use graph_transforms::interpreter::VerifyOptions;
use graph_transforms::model::LoadOptions;
use graph_transforms::tensor::Shape;
use pyo3::prelude::*;

use crate::tensor::{self, Feeds};

type NamedShapes = Vec<(String, Vec<Option<usize>>)>;

fn shapes(given: NamedShapes) -> Vec<(String, Shape)> {
    given.into_iter().map(|(name, dims)| (name, Shape::new(dims))).collect()
}

#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub struct Load {
    inputs: Vec<String>,
    outputs: Vec<String>,
    input_shapes: NamedShapes,
    tags: Vec<String>,
    signature: Option<String>,
    input_checkpoint: Option<PathBuf>,
    moving_averages: bool,
    expose_state: bool,
}

impl From<Load> for LoadOptions {
    fn from(given: Load) -> Self {
        let mut options = Self::default();
        options.inputs = given.inputs;
        options.outputs = given.outputs;
        options.input_shapes = shapes(given.input_shapes);
        options.tags = given.tags;
        options.signature = given.signature;
        options.input_checkpoint = given.input_checkpoint;
        options.moving_averages = given.moving_averages;
        options.expose_state = given.expose_state;
        options
    }
}

#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub struct Verify {
    feeds: Feeds,
    shapes: NamedShapes,
    tolerance: Option<f64>,
    batch_size: Option<usize>,
    unknown_size: Option<usize>,
    seed: u64,
    allow_unknown_ops: bool,
}

impl Verify {
    pub fn into_options(self) -> graph_transforms::Result<VerifyOptions> {
        let mut options = VerifyOptions::default();
        options.values = tensor::from_feeds(self.feeds)?;
        options.shapes = shapes(self.shapes);
        options.tolerance = self.tolerance;
        options.batch_size = self.batch_size.unwrap_or(options.batch_size);
        options.unknown_size = self.unknown_size.unwrap_or(options.unknown_size);
        options.seed = self.seed;
        options.allow_unknown_ops = self.allow_unknown_ops;
        Ok(options)
    }
}

#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub struct Save {
    format: Option<String>,
    onnx_opset: Option<u32>,
    inputs_as_nchw: Vec<String>,
    outputs_as_nchw: Vec<String>,
    c_weights_source: bool,
    pub verify: Option<Verify>,
}

impl Save {
    pub fn format(&self, path: &Path) -> graph_transforms::Result<OutputFormat> {
        self.format.as_ref().map_or_else(|| OutputFormat::of_path(path), |name| name.parse())
    }

    pub fn export_options(&self) -> ExportOptions {
        let mut options = ExportOptions::default();
        options.onnx_opset = self.onnx_opset;
        options.inputs_as_nchw = self.inputs_as_nchw.clone();
        options.outputs_as_nchw = self.outputs_as_nchw.clone();
        options.c_weights_source = self.c_weights_source;
        options
    }
}
