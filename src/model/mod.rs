//! Turns what `--in_graph` names into one sound graph with its inputs and outputs marked. A SavedModel, or a graph
//! with a checkpoint, is frozen on the way.

pub(crate) mod contents;
pub(crate) mod freeze;
mod signature;
#[cfg(test)]
mod tests;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use bytes::Bytes;

use self::contents::TaggedGraph;
use self::freeze::Setup;
use self::signature::Interface;
use crate::graph::Graph;
use crate::interpreter::VerifyOptions;
use crate::io::checkpoint::Checkpoint;
use crate::io::format::Container;
use crate::io::saved_model::{MetaGraph, ModelFile};
use crate::tensor::Shape;
use crate::transforms::interface::set_input_shape::declare_shapes;
use crate::transforms::shared::defaults::add_early_defaults;
use crate::{Error, Result, io};

/// What to take from a model. Names may end in an output number, as in `queue:1`, or be a signature's keys.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct LoadOptions {
    /// The tensors that will be fed. Default: the signature's.
    pub inputs: Vec<String>,
    /// The tensors that will be fetched. Default: the signature's.
    pub outputs: Vec<String>,
    /// The shapes of some inputs, in place of those that the model has. A tensor in the middle of the graph must be one
    /// of `inputs`, and becomes a placeholder.
    pub input_shapes: Vec<(String, Shape)>,
    /// The tags of a SavedModel's graph. One empty string stands for no tags, if a graph has none. Default: `serve`,
    /// or else no tags, or else those of the only graph.
    pub tags: Vec<String>,
    /// A SavedModel's signature. Default: `serving_default`, or else `default`, or else the only one.
    pub signature: Option<String>,
    /// The checkpoint to freeze variables from: its prefix, one of its files, or its folder.
    pub input_checkpoint: Option<PathBuf>,
    /// Whether a variable gets the value of its `ExponentialMovingAverage`, where the checkpoint has one.
    pub moving_averages: bool,
    /// Whether each variable that the outputs both read and update becomes an input `NAME`, which defaults to its saved
    /// value, and an output `NAME/next`.
    pub expose_state: bool,
    /// Whether a plain graph passes over `tags` and `signature`, which are then meant for a second model.
    pub(crate) is_shared: bool,
}

/// A graph as it was loaded.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Model {
    /// The graph.
    pub graph: Graph,
    /// What the user should know about the file.
    pub warnings: Vec<String>,
    /// All the graphs of a SavedModel.
    pub(crate) tagged_graphs: Vec<TaggedGraph>,
    /// The variables that the graph had before it was frozen, and nothing else.
    pub(crate) saved_variables: Graph,
    /// How many variables have a moving average in the checkpoint. Counted only for a description.
    pub(crate) moving_averages: usize,
}

/// What becomes of the variables of a model that has a checkpoint.
#[derive(Clone, Copy, PartialEq)]
enum Variables {
    Frozen,
    Kept,
}

impl Model {
    /// Loads a graph, a `.meta` file or a SavedModel. Refuses a broken one, and one that would be frozen wrongly.
    ///
    /// The weights stay mapped from their files, so nothing may write into those while the graph or a clone of it
    /// lives. Replacing them, as [`io::write_graph`] does, is safe.
    pub fn load(path: &Path, options: &LoadOptions) -> Result<Self> {
        let mut warnings = Vec::new();
        let file = ModelFile::open(path, &mut warnings)?;
        Self::from_file(&file, path, options, warnings, Variables::Frozen)
    }

    /// Has a verification also run the model at `path` with its variables and tables, and hold to that the graph
    /// that [`Self::load`] has frozen with these options. Does nothing if there was nothing to freeze.
    pub fn include_freezing(path: &Path, options: &LoadOptions, verification: &mut VerifyOptions) -> Result<()> {
        verification.unfrozen = match Self::unfrozen(path, options) {
            Err(Error::Interrupted) => return Err(Error::Interrupted),
            loaded => loaded.map_err(|error| error.to_string()).transpose().map(|graph| graph.map(Arc::new)),
        };
        Ok(())
    }

    /// The graph that [`Self::load`] freezes, with the same inputs and outputs, and with variables and tables that
    /// bring their contents along for the interpreter. `None` if there is nothing to freeze.
    fn unfrozen(path: &Path, options: &LoadOptions) -> Result<Option<Graph>> {
        if !path.is_file() && !path.is_dir() {
            let once_only = Error::file(path, "it can be read only once");
            return if options.input_checkpoint.is_some() { Err(once_only) } else { Ok(None) };
        }
        let file = ModelFile::open(path, &mut Vec::new())?;
        if options.input_checkpoint.is_none() && file.own_checkpoint().is_none() {
            return Ok(None);
        }
        Ok(Some(Self::from_file(&file, path, options, Vec::new(), Variables::Kept)?.graph))
    }

    /// Like [`Self::load`], but copies the files into memory, so that they may change afterwards.
    pub fn load_into_memory(path: &Path, options: &LoadOptions) -> Result<Self> {
        io::map::copying(|| Self::load(path, options))
    }

    /// Like [`Self::load_into_memory`], for the content of a graph file or a `.meta` file, which is not copied.
    pub fn from_bytes(content: impl AsRef<[u8]> + Send + 'static, options: &LoadOptions) -> Result<Self> {
        let (label, mut warnings) = (Path::new("<bytes>"), Vec::new());
        let file = ModelFile::parse(Bytes::from_owner(content), label.into(), &mut warnings)?;
        if file.container == Container::SavedModel {
            return Err(Error::file(label, "a SavedModel has its variables in other files; load it by its path"));
        }
        io::map::copying(|| Self::from_file(&file, label, options, warnings, Variables::Frozen))
    }

    fn from_file(
        file: &ModelFile,
        label: &Path,
        options: &LoadOptions,
        warnings: Vec<String>,
        variables: Variables,
    ) -> Result<Self> {
        let for_plain_graph = LoadOptions { tags: Vec::new(), signature: None, ..options.clone() };
        let options =
            if options.is_shared && file.container == Container::GraphDef { &for_plain_graph } else { options };
        let meta = signature::choose_meta_graph(file, &options.tags).map_err(|error| error.within(label.display()))?;
        let mut model = Self::as_saved(file, meta, warnings)?;
        let interface = model.prepare(file, meta, options, variables)?;
        if meta.has_stripped_defaults() {
            add_early_defaults(&mut model.graph)?;
        }
        model.declare_input_shapes(&interface, &options.input_shapes)?;
        Ok(model)
    }

    /// Loads a model to describe it. One that is broken or cannot be frozen is given as it was saved, unless shapes are
    /// to be declared in it.
    pub(crate) fn load_unchecked(path: &Path, options: &LoadOptions) -> Result<Self> {
        if !options.input_shapes.is_empty() {
            return Self::load(path, options);
        }
        let mut warnings = Vec::new();
        let file = ModelFile::open(path, &mut warnings)?;
        let named = |error: Error| error.within(path.display());
        let meta = match (signature::choose_meta_graph(&file, &options.tags), file.meta_graphs.first()) {
            (Err(_), Some(first)) if options.tags.is_empty() => first,
            (chosen, _) => chosen.map_err(named)?,
        };
        if options.signature.is_some() {
            signature::choose_signature(meta, options).map_err(named)?;
        }
        let mut saved = Self::as_saved(&file, meta, warnings)?;
        let checkpoint = options.input_checkpoint.clone().or_else(|| file.own_checkpoint());
        if saved.graph.nodes().any(|(_, node)| node.is_variable())
            && let Some(Ok(opened)) =
                checkpoint.clone().or_else(|| checkpoint_beside(path)).map(|it| Checkpoint::open(&it))
        {
            saved.moving_averages = opened.moving_averages().len();
        }
        if checkpoint.is_some() {
            let mut frozen = saved.clone();
            match frozen.prepare(&file, meta, options, Variables::Frozen) {
                Ok(_) => return Ok(frozen),
                Err(Error::Interrupted) => return Err(Error::Interrupted),
                Err(error) => saved.warnings.push(format!("the graph is shown as it was saved, not frozen: {error}")),
            }
        }
        Ok(saved)
    }

    fn as_saved(file: &ModelFile, meta: &MetaGraph, mut warnings: Vec<String>) -> Result<Self> {
        let graph = io::decode_graph(&meta.graph, &file.path.display().to_string())?;
        warnings.extend_from_slice(graph.import_repairs());
        let tagged = if file.container == Container::SavedModel { &file.meta_graphs[..] } else { &[] };
        Ok(Self {
            graph,
            warnings,
            tagged_graphs: tagged.iter().map(TaggedGraph::new).collect(),
            saved_variables: Graph::default(),
            moving_averages: 0,
        })
    }

    fn prepare(
        &mut self,
        file: &ModelFile,
        meta: &MetaGraph,
        options: &LoadOptions,
        variables: Variables,
    ) -> Result<Interface> {
        let Self { graph, warnings, saved_variables, .. } = self;
        let named = |error: Error| error.within(file.path.display());
        graph.validate().map_err(named)?;
        let checkpoint = options.input_checkpoint.clone().or_else(|| file.own_checkpoint());
        let freezing = checkpoint.map(|checkpoint| (checkpoint, Setup::find(graph, meta, file.assets())));
        if freezing.is_some() {
            for (_, variable) in graph.nodes().filter(|(_, node)| node.is_variable()) {
                saved_variables.add_copy(variable.name(), variable);
            }
        }
        let has_signature = file.container == Container::SavedModel || options.signature.is_some();
        let chosen = if has_signature { signature::choose_signature(meta, options).map_err(named)? } else { None };
        let interface = match chosen {
            Some(chosen) => signature::apply(graph, chosen, options, warnings).map_err(named)?,
            None => {
                Interface { inputs: options.inputs.clone(), outputs: options.outputs.clone(), ..Default::default() }
            }
        };
        let Interface { inputs, outputs, .. } = &interface;
        let Some((checkpoint, setup)) = freezing else {
            if options.moving_averages || options.expose_state {
                let flag = if options.expose_state { "--expose_state" } else { "--moving_averages" };
                return Err(Error::Usage(format!("{flag} needs a SavedModel, or a graph with --input_checkpoint")));
            }
            if file.container == Container::MetaGraphDef && graph.nodes().any(|(_, node)| node.is_variable()) {
                warnings.push("the graph's variables have no values; give --input_checkpoint to freeze them".into());
            }
            graph.declare(inputs, outputs)?;
            return Ok(interface);
        };
        if options.input_checkpoint.is_some() {
            // A wrong path is a mistake even where no variable is needed.
            Checkpoint::locate(&checkpoint)?;
        }
        if outputs.is_empty() {
            return Err(Error::Usage("freezing needs --outputs; `summarize_graph` lists likely ones".into()));
        }

        graph.remember_names();

        // A name may be that of a node within a function, which is in the graph only once its call is inlined.
        let present =
            |names: &[String]| names.iter().filter(|name| graph.exact_port(name).is_some()).cloned().collect();
        let (present_inputs, present_outputs): (Vec<_>, Vec<_>) = (present(inputs), present(outputs));
        graph.declare(&present_inputs, &present_outputs)?;
        if present_outputs.len() < outputs.len() {
            // Other signatures have nodes whose names end alike.
            graph.set_fetched([graph.outputs(), &interface.signature_outputs].concat());
        }
        let names_inner_nodes = present_inputs.len() < inputs.len() || present_outputs.len() < outputs.len();
        let with_calls = (variables == Variables::Kept && !names_inner_nodes).then(|| graph.clone());
        setup.flatten(graph, names_inner_nodes)?;
        graph.declare(inputs, outputs)?;
        if variables == Variables::Frozen {
            setup.freeze(graph, &checkpoint, options, warnings)?;
            return Ok(interface);
        }
        let contents = setup.contents(graph.clone(), &checkpoint, options)?;
        if let Some(with_calls) = with_calls {
            *graph = with_calls;
        }
        contents.attach_to(graph);
        Ok(interface)
    }

    fn declare_input_shapes(&mut self, interface: &Interface, shapes: &[(String, Shape)]) -> Result<()> {
        let mut declared = Vec::new();
        for (given, shape) in shapes {
            for name in interface.tensors_called(given) {
                if self.graph.was_left_out(name) {
                    self.warnings.push(format!("`{given}` is given a shape, but the outputs do not need it"));
                } else {
                    declared.push((self.graph.port(name).map_err(|error| error.within("input shape"))?, shape.clone()));
                }
            }
        }
        declare_shapes(&mut self.graph, &declared)
    }
}

/// The prefix of the checkpoint that was saved with a `.meta` file, or the folder whose latest one a graph lies beside.
pub(crate) fn checkpoint_beside(graph: &Path) -> Option<PathBuf> {
    let own_prefix = graph.to_str()?.strip_suffix(".meta").map(PathBuf::from);
    let folder = graph.parent().map(|folder| if folder.as_os_str().is_empty() { ".".into() } else { folder.into() });
    own_prefix.into_iter().chain(folder).find(|path| Checkpoint::locate(path).is_ok())
}
