//! Turns what `--in_graph` names into one sound graph with its inputs and outputs marked.

use std::path::Path;

use crate::graph::Graph;
use crate::{Result, io};

/// What to take from a model. Names may end in an output number, as in `queue:1`.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct LoadOptions {
    /// The tensors that will be fed.
    pub inputs: Vec<String>,
    /// The tensors that will be fetched.
    pub outputs: Vec<String>,
}

/// A graph as it was loaded.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Model {
    /// The graph.
    pub graph: Graph,
    /// What the user should know about the file.
    pub warnings: Vec<String>,
}

impl Model {
    /// Loads a graph, and refuses a broken one.
    pub fn load(path: &Path, options: &LoadOptions) -> Result<Self> {
        let mut model = Self::load_unchecked(path, options)?;
        model.graph.validate().map_err(|error| error.within(path.display()))?;
        model.graph.declare(&options.inputs, &options.outputs)?;
        Ok(model)
    }

    /// Loads a graph even if it is broken, to describe it.
    pub(crate) fn load_unchecked(path: &Path, _options: &LoadOptions) -> Result<Self> {
        let mut warnings = Vec::new();
        let graph = io::read_graph(path, &mut warnings)?;
        warnings.extend_from_slice(graph.import_repairs());
        Ok(Self { graph, warnings })
    }
}
