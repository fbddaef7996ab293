//! A graph that never changes, so that any number of Python threads may use it.

use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use graph_transforms::export::{Export, OutputFormat};
use graph_transforms::graph::{Node, Port};
use graph_transforms::model::{LoadOptions, Model};
use graph_transforms::pipeline::{Pipeline, StepReport};
use graph_transforms::report::{Comparison, Readiness, Summary};
use graph_transforms::scripting::{Edit, Tensors, stored};
use graph_transforms::transforms::Registry;
use graph_transforms::{Error, Log, interpreter};
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;

use crate::attrs::Given;
use crate::formula::{Formula, unwrapped};
use crate::picture::Picture;
use crate::report::Report;
use crate::tensor::{self, Feeds, Parts};
use crate::{options, rule, work};

type Warnings = Vec<String>;
/// The fields of `graph_transforms.Node`.
type NodeFields<'a> = (&'a str, &'a str, Vec<String>, Vec<&'a str>, &'a str);
/// The fields of `graph_transforms.Step`.
type StepFields = (&'static str, usize, usize, bool, f64, Vec<String>, Vec<String>, Warnings);

enum Origin {
    File(Model, PathBuf, LoadOptions),
    Bytes(Model),
    /// What the file told of the model no longer holds.
    Derived(graph_transforms::graph::Graph),
}

#[pyclass(frozen, module = "graph_transforms._native")]
pub struct Graph {
    origin: Origin,
    /// Worked out when the first is asked for.
    tensors: OnceLock<Tensors>,
}

#[pyfunction]
pub fn load_file(py: Python<'_>, path: PathBuf, options: options::Load) -> PyResult<(Graph, Warnings)> {
    let options = options.into();
    // Were the file mapped, a script that opens it for writing would crash the interpreter.
    let model = work::run(py, || Model::load_into_memory(&path, &options))?;
    Ok(Graph::loaded(model, |model| Origin::File(model, path, options)))
}

#[pyfunction]
pub fn load_bytes(py: Python<'_>, content: PyBackedBytes, options: options::Load) -> PyResult<(Graph, Warnings)> {
    Ok(Graph::loaded(work::run(py, || Model::from_bytes(content, &options.into()))?, Origin::Bytes))
}

#[pyfunction]
pub fn restore(py: Python<'_>, snapshot: PyBackedBytes) -> PyResult<Graph> {
    work::run(py, || stored::restore(bytes::Bytes::from_owner(snapshot))).map(Graph::derived)
}

impl Graph {
    fn loaded(mut model: Model, origin: impl FnOnce(Model) -> Origin) -> (Self, Warnings) {
        let warnings = std::mem::take(&mut model.warnings);
        (Self { origin: origin(model), tensors: OnceLock::new() }, warnings)
    }

    fn derived(graph: graph_transforms::graph::Graph) -> Self {
        Self { origin: Origin::Derived(graph), tensors: OnceLock::new() }
    }

    fn graph(&self) -> &graph_transforms::graph::Graph {
        match &self.origin {
            Origin::File(model, ..) | Origin::Bytes(model) => &model.graph,
            Origin::Derived(graph) => graph,
        }
    }

    fn edited(
        &self,
        py: Python<'_>,
        change: impl FnOnce(&mut Edit) -> graph_transforms::Result<()> + Send,
    ) -> PyResult<(Self, Warnings)> {
        let (graph, warnings) = work::run(py, || {
            let mut edit = Edit::of(self.graph());
            change(&mut edit)?;
            edit.finish()
        })?;
        Ok((Self::derived(graph), warnings))
    }

    fn names(&self, ports: impl Iterator<Item = Port>) -> Vec<String> {
        ports.map(|port| self.graph().port_name(port)).collect()
    }

    fn fields<'a>(&'a self, node: &'a Node) -> NodeFields<'a> {
        let controls = node.controls().map(|id| self.graph()[id].name()).collect();
        (node.name(), node.op(), self.names(node.inputs()), controls, node.device())
    }

    fn export<T>(
        &self,
        format: OutputFormat,
        options: options::Save,
        write: impl FnOnce(&Export, &mut Warnings) -> graph_transforms::Result<T>,
    ) -> graph_transforms::Result<(T, Warnings)> {
        let (graph, mut log) = (self.graph(), Log::default());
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
        Ok(&self.graph()[self.graph().port(name)?.node])
    }
}

fn step_fields(step: &StepReport) -> StepFields {
    let StepReport { name, nodes_before, nodes_after, changed, time, log, .. } = step;
    let (notes, warnings) = (log.notes().to_vec(), log.warnings().to_vec());
    (name, *nodes_before, *nodes_after, *changed, time.as_secs_f64(), notes, log.kept(), warnings)
}

#[pymethods]
impl Graph {
    #[staticmethod]
    fn empty() -> PyResult<Self> {
        stored::empty().map(Self::derived).map_err(work::exception)
    }

    fn __len__(&self) -> usize {
        self.graph().len()
    }

    fn __contains__(&self, name: &str) -> bool {
        self.graph().find(name).is_some()
    }

    fn inputs(&self) -> Vec<String> {
        self.names(self.graph().inputs().iter().copied())
    }

    fn outputs(&self) -> Vec<String> {
        self.names(self.graph().outputs().iter().copied())
    }

    fn nodes(&self) -> Vec<NodeFields<'_>> {
        let graph = self.graph();
        match self.origin {
            Origin::Derived(_) => graph.execution_order().into_iter().map(|id| self.fields(&graph[id])).collect(),
            _ => graph.nodes().map(|(_, node)| self.fields(node)).collect(),
        }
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

    fn tensor(&self, py: Python<'_>, name: &str) -> PyResult<Formula> {
        let port = self.graph().port(name).map_err(work::exception)?;
        let tensors = match self.tensors.get() {
            Some(tensors) => tensors,
            None => work::run(py, || Ok(self.tensors.get_or_init(|| Tensors::of(self.graph()))))?,
        };
        Ok(Formula(tensors.get(port)))
    }

    /// Each once, oldest first.
    fn readers(&self, name: &str) -> PyResult<Vec<&str>> {
        let mut readers: Vec<_> = self.find(name).map_err(work::exception)?.uses().iter().map(|it| it.node).collect();
        readers.sort_unstable();
        readers.dedup();
        Ok(readers.into_iter().map(|id| self.graph()[id].name()).collect())
    }

    fn snapshot(&self, py: Python<'_>) -> PyResult<Vec<u8>> {
        work::run(py, || stored::snapshot(self.graph()))
    }

    fn set_constants(&self, py: Python<'_>, values: Vec<(String, Formula)>) -> PyResult<(Self, Warnings)> {
        self.edited(py, |edit| values.iter().try_for_each(|(name, value)| edit.set_constant(name, &value.0)))
    }

    fn set_attrs(&self, py: Python<'_>, name: &str, attrs: Vec<(String, Option<Given>)>) -> PyResult<(Self, Warnings)> {
        let read = |(attr, value): (String, Option<Given>)| Ok((attr, value.as_ref().map(Given::read).transpose()?));
        let attrs = attrs.into_iter().map(read).collect::<PyResult<_>>()?;
        self.edited(py, |edit| edit.set_attrs(name, attrs))
    }

    fn set_outputs(&self, py: Python<'_>, outputs: Vec<Formula>, keeps_outputs: bool) -> PyResult<(Self, Warnings)> {
        self.edited(py, |edit| edit.set_outputs(&unwrapped(outputs), keeps_outputs))
    }

    fn replace(&self, py: Python<'_>, name: &str, value: Formula) -> PyResult<(Self, Warnings)> {
        self.edited(py, |edit| edit.replace(name, &value.0))
    }

    fn replace_input(&self, py: Python<'_>, name: &str, value: Formula) -> PyResult<(Self, Warnings)> {
        self.edited(py, |edit| edit.replace_input(name, &value.0))
    }

    fn replace_output(&self, py: Python<'_>, name: &str, value: Formula) -> PyResult<(Self, Warnings)> {
        self.edited(py, |edit| edit.replace_output(name, &value.0))
    }

    fn join(
        &self,
        py: Python<'_>,
        other: &Self,
        feeds: Option<Vec<(String, String)>>,
        prefix: &str,
    ) -> PyResult<(Self, Warnings)> {
        self.edited(py, |edit| edit.join(other.graph(), feeds.as_deref(), prefix))
    }

    fn transform(
        &self,
        py: Python<'_>,
        transforms: Vec<rule::Part>,
        inputs: Vec<String>,
        outputs: Vec<String>,
        verify: Option<options::Verify>,
    ) -> PyResult<(Self, Vec<StepFields>, Option<Report>)> {
        work::run_calling(py, |caller| {
            let pipeline = rule::pipeline(transforms, caller)?;
            let options = verify.map(options::Verify::into_options).transpose()?;
            let mut graph = self.graph().clone();
            let before = |names: &[String]| names.iter().map(|name| pipeline.name_before(name)).collect::<Vec<_>>();
            graph.declare(&before(&inputs), &before(&outputs))?;
            let baseline = options.map(|options| (graph.clone(), options));
            let steps = pipeline.run(&mut graph)?.iter().map(step_fields).collect();
            let outcome = baseline.map(|(original, options)| pipeline.verify(&original, &graph, &options));
            Ok((Self::derived(graph), steps, outcome.transpose()?.as_ref().map(Report::new)))
        })
    }

    fn summarize(&self, py: Python<'_>) -> PyResult<Report> {
        let summary = work::run(py, || match &self.origin {
            Origin::File(model, path, options) => Ok(Summary::of_model(model)?.loaded_from(path, options)),
            Origin::Bytes(model) => Summary::of_model(model),
            Origin::Derived(graph) => Summary::new(graph),
        })?;
        Ok(Report::of_summary(&summary))
    }

    fn readiness(&self, py: Python<'_>, target: &str) -> PyResult<Report> {
        work::run(py, || Ok(Report::new(&Readiness::new(self.graph(), target.parse()?)?)))
    }

    fn draw(
        &self,
        py: Python<'_>,
        scope: Option<String>,
        around: Option<String>,
        boxes: Option<usize>,
    ) -> PyResult<Picture> {
        work::run(py, || Picture::new(self.graph(), scope, around, boxes))
    }

    fn verify_freezing(&self, py: Python<'_>, options: options::Verify) -> PyResult<Report> {
        work::run(py, || {
            let Origin::File(model, path, loaded_with) = &self.origin else {
                return Err(Error::Usage("`verify` needs the model's path as `source`".into()));
            };
            let mut options = options.into_options()?;
            Model::include_freezing(path, loaded_with, &mut options)?;
            Ok(Report::new(&Pipeline::parse("", &Registry::standard())?.verify(
                &model.graph,
                &model.graph,
                &options,
            )?))
        })
    }

    fn compare(&self, py: Python<'_>, other: &Self) -> PyResult<Report> {
        work::run(py, || Ok(Report::new(&Comparison::new(self.graph(), other.graph())?)))
    }

    fn verify(&self, py: Python<'_>, other: &Self, options: options::Verify) -> PyResult<Report> {
        let (first, second) = (self.graph(), other.graph());
        work::run(py, || Ok(Report::new(&interpreter::verify(first, second, &options.into_options()?)?)))
    }

    fn run<'py>(&self, py: Python<'py>, feeds: Feeds, fetches: Vec<String>) -> PyResult<Vec<Parts<'py>>> {
        let results = work::run(py, || {
            let feeds = tensor::from_feeds(feeds)?;
            let feeds: Vec<_> = feeds.iter().map(|(name, value)| (name.as_str(), value.clone())).collect();
            interpreter::run(self.graph(), &feeds, &fetches.iter().map(String::as_str).collect::<Vec<_>>())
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
