//! Which tensor of the checkpoint each variable gets.

use std::cell::OnceCell;
use std::path::Path;

use crate::analysis::{Restore, restored_keys};
use crate::graph::{Graph, Node, NodeId};
use crate::io::checkpoint::{Checkpoint, MovingAverages};
use crate::support::suggest::did_you_mean;
use crate::support::{HashMap, IndexMap};
use crate::tensor::Constant;
use crate::{Error, Result};

/// The key, and the part of its tensor, that the graph's own restore op gives each variable.
///
/// This holds for names, for paths through Python objects, for partitions and for savers that rename.
pub(super) struct Restored {
    keys: HashMap<NodeId, Restore>,
    /// False for a saver that we came upon: it may be there for other checkpoints, and names count before it.
    is_declared: bool,
}

impl Restored {
    /// Calls must have been inlined.
    pub fn find(graph: &Graph, is_declared: bool) -> Self {
        Self { keys: restored_keys(graph), is_declared }
    }
}

pub(super) struct Values<'a> {
    path: &'a Path,
    /// Opened only if a variable needs it.
    checkpoint: OnceCell<Checkpoint>,
    restored: &'a Restored,
    /// Read only if a variable is found neither way.
    object_keys: Option<IndexMap<String, Vec<String>>>,
    /// Empty unless the user asks for them.
    averages: MovingAverages,
}

impl<'a> Values<'a> {
    pub fn new(path: &'a Path, restored: &'a Restored) -> Self {
        Self { path, checkpoint: OnceCell::new(), restored, object_keys: None, averages: MovingAverages::default() }
    }

    /// Has each variable take its moving average, if it has one.
    pub fn prefer_moving_averages(&mut self) -> Result<()> {
        self.averages = self.checkpoint()?.moving_averages();
        if self.averages.is_empty() {
            return Err(Error::file(self.path, "the checkpoint has no moving averages; leave out --moving_averages"));
        }
        Ok(())
    }

    pub fn checkpoint(&self) -> Result<&Checkpoint> {
        if let Some(opened) = self.checkpoint.get() {
            return Ok(opened);
        }
        let opened = Checkpoint::open(self.path)?;
        Ok(self.checkpoint.get_or_init(|| opened))
    }

    pub fn of(&mut self, graph: &Graph, id: NodeId) -> Result<Constant> {
        let variable = &graph[id];
        let (key, part) = self.key(id, variable)?;
        let key = self.averages.get(&key).unwrap_or(&key);
        let mut value = self.checkpoint()?.get_part(key, &part)?;
        let dtype = variable.attr("dtype").and_then(|dtype| dtype.dtype()).unwrap_or(value.dtype());
        let shape = graph.declared_shape(variable);
        if self.restored.keys.get(&id).is_some_and(|restore| restore.is_reshaped)
            && let Some(reshaped) = shape.sizes().and_then(|sizes| value.reshaped(&sizes).ok())
        {
            value = reshaped;
        }
        if dtype != value.dtype() || shape.merge(&value.shape()).is_none() {
            let (name, found) = (variable.name(), format!("{}{}", value.dtype(), value.shape()));
            return Err(self.mismatch(format!("the variable `{name}` is {dtype}{shape}, but `{key}` is {found}")));
        }
        Ok(value)
    }

    fn key(&mut self, id: NodeId, variable: &Node) -> Result<(String, String)> {
        let names = [variable.name(), variable.shared_name()];
        let checkpoint = self.checkpoint()?;
        let is_saved = |key: &str| checkpoint.contains(key) || self.averages.contains_key(key);
        let by_saver = self.restored.keys.get(&id).filter(|restore| is_saved(&restore.key));
        let by_saver = by_saver.map(|restore| (restore.key.clone(), restore.part.clone()));
        let by_name = names.into_iter().find(|name| is_saved(name)).map(|it| (it.into(), String::new()));
        if let Some(found) = if self.restored.is_declared { by_saver.or(by_name) } else { by_name.or(by_saver) } {
            return Ok(found);
        }
        if self.object_keys.is_none() {
            self.object_keys = Some(self.checkpoint()?.keys_by_variable_name()?);
        }
        match names.iter().find_map(|name| self.object_keys.as_ref()?.get(*name)).map(Vec::as_slice) {
            Some([key]) => Ok((key.clone(), String::new())),
            Some(keys) => {
                let problem = format!("several keys were saved from a variable `{}`: {}", names[0], keys.join(", "));
                Err(Error::file(self.path, format!("{problem}; export a SavedModel, which tells them apart")))
            }
            None => {
                let hint = did_you_mean(names[0], self.checkpoint()?.keys()).replace("did you mean", "is it");
                Err(self.mismatch(format!("it has no value for the variable `{}`{hint}", names[0])))
            }
        }
    }

    fn mismatch(&self, problem: String) -> Error {
        let advice = "Give the checkpoint that was saved from this graph, or feed the variable through --inputs";
        Error::file(self.path, format!("{problem}\n{advice}"))
    }
}
