//! What `summarize_graph` tells of a graph. The names of the public fields are the keys of its JSON.

mod advice;
mod cost;
mod listing;
mod outputs;
#[cfg(test)]
mod tests;
mod text;

use std::borrow::Cow;
use std::path::Path;

use serde::{Serialize, Serializer};

pub use self::advice::Flag;
pub(super) use self::advice::quoted;
pub(super) use self::advice::shell_command;
pub use self::cost::Flops;
pub(crate) use self::listing::{Matches, Structure};
use crate::analysis::{Analysis, View};
use crate::graph::{Graph, Node, Port};
use crate::model::contents::TaggedGraph;
use crate::model::{LoadOptions, Model, checkpoint_beside};
use crate::ops::{Attr, Sizes};
use crate::support::{HashMap, interrupt};
use crate::tensor::{DType, Shape};

/// A description of a graph, sound or broken. `Display` gives the text of `summarize_graph`, and `Serialize` its JSON.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Summary {
    /// The file that the graph came from, if it is known.
    pub path: Option<String>,
    /// The number of nodes, not counting those in functions.
    pub node_count: usize,
    /// The number of functions in the library.
    pub function_count: usize,
    /// The placeholders that have no default, and those with one that are among the declared inputs.
    pub inputs: Vec<TensorInfo>,
    /// The variables, each with the type and shape of its value.
    pub variables: Vec<TensorInfo>,
    /// The declared outputs, or else the nodes that nothing reads. In a training graph, the likeliest comes first.
    pub outputs: Vec<TensorInfo>,
    /// The number of elements in all `Const` nodes.
    pub const_parameters: u64,
    /// The number of elements in all variables.
    pub variable_parameters: u64,
    /// The number of control edges.
    pub control_edges: usize,
    /// How many nodes ask for each device, most first.
    #[serde(serialize_with = "as_map")]
    pub device_counts: Vec<(String, usize)>,
    /// How many nodes have each op, functions included, most first.
    #[serde(serialize_with = "as_map")]
    pub op_counts: Vec<(String, usize)>,
    /// The placeholders that decide branches. The one that decides most comes first.
    pub flags: Vec<Flag>,
    /// A shell command that removes those branches and freezes the variables, if there are any and the file is known.
    pub command: Option<String>,
    /// The cost of one run. A broken graph has none.
    pub flops: Option<Flops>,
    /// That cost in terms of the sizes that are only known at run time, if it depends on any.
    flops_formula: Option<String>,
    /// The largest constants and variables, largest first.
    pub largest_tensors: Vec<TensorInfo>,
    /// What is broken.
    pub problems: Vec<String>,
    /// A SavedModel's tags and signatures.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    meta_graphs: Vec<TaggedGraph>,
    /// Whether the variables were frozen on load, so that those in use also count as constants.
    pub frozen_on_load: bool,
    /// How many variables have a moving average in the checkpoint.
    #[serde(skip_serializing_if = "is_zero")]
    moving_averages: usize,
    /// Whether the declared outputs, or else the likeliest one, depend on a variable.
    #[serde(skip)]
    reads_variables: bool,
}

/// One tensor of a graph.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct TensorInfo {
    /// `name` for a node's first output, `name:1` for the next, and so on.
    pub name: String,
    /// The op of its node.
    pub op: String,
    /// The element type, if it is known.
    #[serde(serialize_with = "as_name")]
    pub dtype: Option<DType>,
    /// The shape, as far as it is known.
    #[serde(serialize_with = "as_dims")]
    pub shape: Shape,
    /// The size of its elements in memory, if that is known.
    pub bytes: Option<u64>,
    /// The original program tells a missing `shape` attribute from one of unknown rank.
    #[serde(skip)]
    lacks_shape: bool,
    /// The shape with symbols for its unknown sizes, which JSON leaves `null`.
    #[serde(skip)]
    sizes: Sizes,
}

impl Summary {
    /// Describes a graph without reading its weights. Fails only if it is interrupted.
    pub fn new(graph: &Graph) -> crate::Result<Self> {
        let problems = graph.problems();
        let is_input = |(_, node): &(_, &Node)| node.is_placeholder() && (node.is_fed() || node.input(0).is_none());
        let inputs: Vec<_> = graph.nodes().filter(is_input).map(|(id, _)| id).collect();
        let graph = &*with_only_placeholders_fed(graph);
        let analysis = Analysis::typical();
        // What is inferred across a missing edge or round a cycle would be wrong.
        let view = problems.is_empty().then(|| analysis.view(graph));
        let nodes = || graph.nodes().map(|(_, node)| node);
        let declared =
            |is_wanted: fn(&Node) -> bool| nodes().filter(move |node| is_wanted(node)).map(TensorInfo::stored);
        let variables: Vec<_> = declared(Node::is_variable).collect();
        let all_nodes = graph.with_bodies().flat_map(Graph::nodes).map(|(_, node)| node);
        let outputs = outputs(graph, view);
        let reads_variables = !variables.is_empty() && {
            let wanted = outputs.iter().take(graph.outputs().len().max(1));
            let is_needed = graph.upstream(wanted.map(|port| port.node), |_| true);
            graph.nodes().any(|(id, node)| node.is_variable() && is_needed[id.index()])
        };
        interrupt::check()?;
        Ok(Self {
            path: None,
            node_count: graph.len(),
            function_count: graph.library().functions().len(),
            inputs: inputs.into_iter().map(|id| TensorInfo::stored(&graph[id]).with_symbols(view, id.into())).collect(),
            outputs: outputs.into_iter().map(|port| TensorInfo::inferred(graph, view, port)).collect(),
            const_parameters: cost::const_parameters(graph),
            variable_parameters: cost::sum(variables.iter().filter_map(|variable| variable.shape.element_count())),
            variables,
            control_edges: nodes().map(Node::control_count).sum(),
            device_counts: tally(nodes().map(Node::device).filter(|device| !device.is_empty())),
            op_counts: tally(all_nodes.map(Node::op).filter(|op| !matches!(*op, "_Arg" | "_Retval"))),
            flags: view.map(|_| advice::flags(graph)).unwrap_or_default(),
            command: None,
            flops: view.map(Flops::estimate).transpose()?,
            flops_formula: view.and_then(cost::flops_formula),
            largest_tensors: cost::largest_tensors(graph),
            problems,
            meta_graphs: Vec::new(),
            frozen_on_load: false,
            moving_averages: 0,
            reads_variables,
        })
    }

    /// Like [`Self::new`], with the tags, signatures and variables that the model's file has.
    pub fn of_model(model: &Model) -> crate::Result<Self> {
        let summary = Self {
            meta_graphs: model.tagged_graphs.clone(),
            moving_averages: model.moving_averages,
            ..Self::new(&model.graph)?
        };
        if model.saved_variables.is_empty() {
            return Ok(summary);
        }
        let Self { variables, variable_parameters, .. } = Self::new(&model.saved_variables)?;
        Ok(Self { variables, variable_parameters, frozen_on_load: true, ..summary })
    }

    /// Describes a file as `summarize_graph` does, even one that [`Model::load`] refuses as broken or cannot freeze.
    pub fn of_file(path: &Path, options: &LoadOptions, warnings: &mut Vec<String>) -> crate::Result<Self> {
        let mut model = Model::load_unchecked(path, options)?;
        warnings.append(&mut model.warnings);
        model.graph.declare(&options.inputs, &options.outputs)?;
        Ok(Self::of_model(&model)?.loaded_from(path, options))
    }

    /// Names the file and the options that the graph was loaded from, for the suggested commands.
    #[must_use]
    pub fn loaded_from(self, path: &Path, options: &LoadOptions) -> Self {
        let mut options = options.clone();
        if self.needs_checkpoint() {
            let checkpoint = options.input_checkpoint.or_else(|| checkpoint_beside(path));
            options.input_checkpoint = Some(checkpoint.unwrap_or("CHECKPOINT".into()));
            if options.outputs.is_empty() {
                options.outputs.extend(self.outputs.first().map(|likeliest| likeliest.name.clone()));
            }
        }
        let has_work = !self.flags.is_empty() || self.needs_checkpoint();
        let command = has_work.then(|| advice::command(&self.flags, path, &options));
        Self { path: Some(path.display().to_string()), command, ..self }
    }

    /// Whether the outputs need variables, and no SavedModel has their values.
    fn needs_checkpoint(&self) -> bool {
        self.reads_variables && self.meta_graphs.is_empty() && self.problems.is_empty()
    }
}

impl TensorInfo {
    fn new(name: String, op: &str, dtype: Option<DType>, shape: Shape) -> Self {
        let bytes = || (shape.element_count()? as u64).checked_mul(dtype?.size()? as u64);
        Self { name, op: op.to_owned(), dtype, bytes: bytes(), sizes: shape.clone().into(), shape, lacks_shape: false }
    }

    /// A placeholder, variable or constant, as its attributes describe it.
    fn stored(node: &Node) -> Self {
        let attrs = node.operation().attrs();
        let shape = attrs.get("shape").and_then(Attr::shape).or_else(|| Some(stored_value(node)?.shape()));
        let (dtype, lacks_shape) = (attrs.get("dtype").and_then(Attr::dtype), shape.is_none());
        Self { lacks_shape, ..Self::new(node.name().to_owned(), node.op(), dtype, shape.unwrap_or_default()) }
    }

    fn inferred(graph: &Graph, view: Option<View>, port: Port) -> Self {
        let (dtype, shape) = view.map(|view| (view.dtype(port), view.shape(port))).unwrap_or_default();
        Self::new(graph.port_name(port), graph[port.node].op(), dtype, shape).with_symbols(view, port)
    }

    fn with_symbols(self, view: Option<View>, port: Port) -> Self {
        match view {
            Some(view) if self.shape.sizes().is_none() => Self { sizes: view.sizes(port), ..self },
            _ => self,
        }
    }
}

/// Transforms assume no shape for a tensor that is fed in the middle of a graph. A description may.
pub(super) fn with_only_placeholders_fed(graph: &Graph) -> Cow<'_, Graph> {
    let mut graph = Cow::Borrowed(graph);
    if graph.inputs().iter().any(|port| !graph[port.node].is_placeholder()) {
        graph.to_mut().set_fed([]);
    }
    graph
}

fn stored_value(node: &Node) -> Option<crate::tensor::Constant> {
    node.attr("value").filter(|_| node.op() == "Const")?.constant()?.ok()
}

fn outputs(graph: &Graph, view: Option<View>) -> Vec<Port> {
    if !graph.outputs().is_empty() {
        return graph.outputs().to_vec();
    }
    let is_likely = |node: &Node| !matches!(node.op(), "Const" | "Assign" | "NoOp" | "Placeholder");
    let unread = graph.nodes().filter(|(_, node)| node.use_count() == 0 && is_likely(node));
    let unread = unread.map(|(id, _)| id.into()).collect();
    match view {
        Some(view) if graph.nodes().any(|(_, node)| node.is_variable()) => outputs::ranked(view, unread),
        _ => unread,
    }
}

/// How often each word occurs: most first, then by the alphabet.
fn tally<'a>(words: impl Iterator<Item = &'a str>) -> Vec<(String, usize)> {
    let mut counts = HashMap::<&str, usize>::default();
    words.for_each(|word| *counts.entry(word).or_default() += 1);
    let mut counts: Vec<_> = counts.into_iter().map(|(word, count)| (word.to_owned(), count)).collect();
    counts.sort_unstable_by(|a, b| b.1.cmp(&a.1).then_with(|| a.0.cmp(&b.0)));
    counts
}

fn is_zero(count: &usize) -> bool {
    *count == 0
}

fn as_map<S: Serializer>(counts: &[(String, usize)], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_map(counts.iter().map(|(word, count)| (word, count)))
}

fn as_name<S: Serializer>(dtype: &Option<DType>, serializer: S) -> Result<S::Ok, S::Error> {
    dtype.map(|dtype| dtype.to_string()).serialize(serializer)
}

fn as_dims<S: Serializer>(shape: &Shape, serializer: S) -> Result<S::Ok, S::Error> {
    shape.dims().serialize(serializer)
}
