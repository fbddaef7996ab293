//! A graph that never changes, so that any number of Python threads may use it.

use std::path::{Path, PathBuf};

use graph_transforms::export::{Export, OutputFormat};
use graph_transforms::graph::{Node, Port};
use graph_transforms::model::{LoadOptions, Model};
use graph_transforms::pipeline::{Pipeline, StepReport};
use graph_transforms::report::{Comparison, Summary};
use graph_transforms::transforms::Registry;
use graph_transforms::{Error, Log, interpreter};
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;

use crate::report::Report;
use crate::tensor::{self, Feeds, Parts};
use crate::{options, work};

type Warnings = Vec<String>;
/// The fields of `graph_transforms.Node`.
type NodeFields<'a> = (&'a str, &'a str, Vec<String>, Vec<&'a str>, &'a str);
/// The fields of `graph_transforms.Step`.
type StepFields = (&'static str, usize, usize, bool, f64, Vec<String>, Vec<String>, Warnings);

enum Origin {
    File(PathBuf, LoadOptions),
    Bytes,
    Transform,
}

#[pyclass(frozen, module = "graph_transforms._native")]
pub struct Graph {
    model: Model,
    origin: Origin,
}

#[pyfunction]
pub fn load_file(py: Python<'_>, path: PathBuf, options: options::Load) -> PyResult<(Graph, Warnings)> {
    let options = options.into();
    // Were the file mapped, a script that opens it for writing would crash the interpreter.
    let model = work::run(py, || Model::load_into_memory(&path, &options))?;
    Ok(Graph::loaded(model, Origin::File(path, options)))
}

#[pyfunction]
pub fn load_bytes(py: Python<'_>, content: PyBackedBytes, options: options::Load) -> PyResult<(Graph, Warnings)> {
    Ok(Graph::loaded(work::run(py, || Model::from_bytes(content, &options.into()))?, Origin::Bytes))
}

impl Graph {
    fn loaded(mut model: Model, origin: Origin) -> (Self, Warnings) {
        let warnings = std::mem::take(&mut model.warnings);
        (Self { model, origin }, warnings)
    }

    fn names(&self, ports: impl Iterator<Item = Port>) -> Vec<String> {
        ports.map(|port| self.model.graph.port_name(port)).collect()
    }

    fn fields<'a>(&'a self, node: &'a Node) -> NodeFields<'a> {
        let controls = node.controls().map(|id| self.model.graph[id].name()).collect();
        (node.name(), node.op(), self.names(node.inputs()), controls, node.device())
    }

    fn export<T>(
        &self,
        format: OutputFormat,
        options: options::Save,
        write: impl FnOnce(&Export, &mut Warnings) -> graph_transforms::Result<T>,
    ) -> graph_transforms::Result<(T, Warnings)> {
        let (graph, mut log) = (&self.model.graph, Log::default());
        let export = Export::new(graph, format, &options.export_options(), &mut log)?;
        if let Some(verify) = options.verify {
            Pipeline::parse("", &Registry::standard())?.verify_export(
                graph,
                graph,
                &export,
                &verify.into_options()?,
            )?;
        }
        let mut warnings = log.warnings().to_vec();
        Ok((write(&export, &mut warnings)?, warnings))
    }

    fn find(&self, name: &str) -> graph_transforms::Result<&Node> {
        Ok(&self.model.graph[self.model.graph.port(name)?.node])
    }
}

fn step_fields(step: &StepReport) -> StepFields {
    let StepReport { name, nodes_before, nodes_after, changed, time, log, .. } = step;
    let (notes, warnings) = (log.notes().to_vec(), log.warnings().to_vec());
    (name, *nodes_before, *nodes_after, *changed, time.as_secs_f64(), notes, log.kept(), warnings)
}

#[pymethods]
impl Graph {
    fn __len__(&self) -> usize {
        self.model.graph.len()
    }

    fn __contains__(&self, name: &str) -> bool {
        self.model.graph.find(name).is_some()
    }

    fn inputs(&self) -> Vec<String> {
        self.names(self.model.graph.inputs().iter().copied())
    }

    fn outputs(&self) -> Vec<String> {
        self.names(self.model.graph.outputs().iter().copied())
    }

    fn nodes(&self) -> Vec<NodeFields<'_>> {
        self.model.graph.nodes().map(|(_, node)| self.fields(node)).collect()
    }

    fn node(&self, name: &str) -> PyResult<NodeFields<'_>> {
        Ok(self.fields(self.find(name).map_err(work::exception)?))
    }

    fn constant<'py>(&self, py: Python<'py>, name: &str) -> PyResult<Parts<'py>> {
        let value = work::run(py, || {
            let node = self.find(name)?;
            let kind = if node.is_fed() { "it is an input".to_owned() } else { format!("its op is {}", node.op()) };
            let missing = || Error::Usage(format!("`{name}` has no stored value: {kind}; `run` computes any tensor"));
            Ok(node.constant().ok_or_else(missing)?.to_tensor()?)
        })?;
        tensor::to_parts(py, &value)
    }

    fn transform(
        &self,
        py: Python<'_>,
        transforms: &str,
        inputs: Vec<String>,
        outputs: Vec<String>,
        verify: Option<options::Verify>,
    ) -> PyResult<(Self, Vec<StepFields>, Option<Report>)> {
        work::run(py, || {
            let pipeline = Pipeline::parse(transforms, &Registry::standard())?;
            let options = verify.map(options::Verify::into_options).transpose()?;
            let mut model = self.model.clone();
            let before = |names: &[String]| names.iter().map(|name| pipeline.name_before(name)).collect::<Vec<_>>();
            model.graph.declare(&before(&inputs), &before(&outputs))?;
            let baseline = options.map(|options| (model.graph.clone(), options));
            let steps = pipeline.run(&mut model.graph)?.iter().map(step_fields).collect();
            let outcome = baseline.map(|(original, options)| pipeline.verify(&original, &model.graph, &options));
            Ok((Self { model, origin: Origin::Transform }, steps, outcome.transpose()?.as_ref().map(Report::new)))
        })
    }

    fn summarize(&self, py: Python<'_>) -> PyResult<Report> {
        let summary = work::run(py, || match &self.origin {
            Origin::File(path, options) => Ok(Summary::of_model(&self.model)?.loaded_from(path, options)),
            Origin::Bytes => Summary::of_model(&self.model),
            Origin::Transform => Summary::new(&self.model.graph),
        })?;
        Ok(Report::of_summary(&summary))
    }

    fn compare(&self, py: Python<'_>, other: &Self) -> PyResult<Report> {
        work::run(py, || Ok(Report::new(&Comparison::new(&self.model.graph, &other.model.graph)?)))
    }

    fn verify(&self, py: Python<'_>, other: &Self, options: options::Verify) -> PyResult<Report> {
        let (first, second) = (&self.model.graph, &other.model.graph);
        work::run(py, || Ok(Report::new(&interpreter::verify(first, second, &options.into_options()?)?)))
    }

    fn run<'py>(&self, py: Python<'py>, feeds: Feeds, fetches: Vec<String>) -> PyResult<Vec<Parts<'py>>> {
        let results = work::run(py, || {
            let feeds = tensor::from_feeds(feeds)?;
            let feeds: Vec<_> = feeds.iter().map(|(name, value)| (name.as_str(), value.clone())).collect();
            interpreter::run(&self.model.graph, &feeds, &fetches.iter().map(String::as_str).collect::<Vec<_>>())
        })?;
        results.iter().map(|result| tensor::to_parts(py, result)).collect()
    }

    fn save(&self, py: Python<'_>, path: PathBuf, options: options::Save) -> PyResult<Warnings> {
        let write = |export: &Export, warnings: &mut Warnings| export.write(&path, warnings);
        Ok(work::run(py, || self.export(options.format(&path)?, options, write))?.1)
    }

    fn to_bytes(&self, py: Python<'_>, options: options::Save) -> PyResult<(Vec<u8>, Warnings)> {
        work::run(py, || {
            self.export(options.format(Path::new(""))?, options, |export, warnings| export.to_bytes(warnings))
        })
    }
}
