//! Gives a graph's variables and tables their contents and changes nothing else, so that freezing can be held to it.

use std::path::Path;

use bytes::Bytes;

use super::resources::Obstacles;
use super::values::{Restored, Values};
use super::{Setup, entries};
use crate::analysis::{RestoreOps, through_identities};
use crate::graph::{Graph, Node, NodeId};
use crate::interpreter::{Contents, Held, contents_after};
use crate::model::LoadOptions;
use crate::ops::{Class, Operation};
use crate::tensor::Tensor;
use crate::transforms::shared::tables::is_table_initializer;
use crate::{Error, Result};

impl Setup {
    /// What a flattened graph's variables and tables hold once a loader has restored them and has run the init op.
    pub fn contents(&self, mut graph: Graph, checkpoint: &Path, options: &LoadOptions) -> Result<Contents> {
        if options.expose_state || graph.inputs().iter().any(|input| graph[input.node].is_variable()) {
            return Err(Error::Usage("a variable has become an input".into()));
        }
        let restored = Restored::find(&graph, self.has_own_saver);
        let mut saved = Values::new(checkpoint, &restored);
        if options.moving_averages {
            saved.prefer_moving_averages()?;
        }
        Obstacles::default().note_assets(&mut graph, &self.asset_nodes);
        // A vocabulary that cannot be read leaves an initializer that cannot be run, which is reported then.
        entries::read_vocabularies(&mut graph, &self.asset_nodes, &self.assets);
        for (&id, file) in &self.asset_nodes {
            if graph.get(id).is_some() {
                graph.set_inputs(id, []);
                graph.set_operation(id, Operation::constant(Tensor::scalar(Bytes::from(file.clone()))));
            }
        }

        let roots = graph.outputs().iter().map(|port| port.node).chain(self.init_ops.iter().copied());
        let is_needed = graph.upstream(roots, |_| true);
        let mut contents = Contents::default();
        for (id, variable) in graph.nodes().filter(|(id, node)| is_needed[id.index()] && node.is_variable()) {
            // One that the checkpoint lacks may be set by the init op, or never be read.
            if let Ok(values) = saved.of(&graph, id) {
                contents.insert(variable, Held { keys: None, values });
            }
        }
        let mut restore_ops = RestoreOps::new(&graph);
        for (_, initializer) in graph.nodes().filter(|(_, node)| is_table_initializer(node)) {
            if let Some((table, keys)) = restored_table(&graph, initializer, &mut restore_ops)
                && is_needed[table.index()]
            {
                let stored = [saved.checkpoint()?.get(&keys[0])?, saved.checkpoint()?.get(&keys[1])?];
                if let Some((_, [keys, values])) = entries::as_plain_table(&graph, &graph[table], stored)? {
                    contents.insert(&graph[table], Held { keys: Some(keys), values });
                }
            }
        }
        contents_after(graph, contents, &self.init_ops)
    }
}

/// The table that this node fills from the checkpoint, with the names there of its keys and its values.
fn restored_table(graph: &Graph, initializer: &Node, restore_ops: &mut RestoreOps) -> Option<(NodeId, [String; 2])> {
    let [table, keys, values] = initializer.exact_inputs()?;
    let table = through_identities(graph, table).node;
    let names = [restore_ops.behind(keys)?.key, restore_ops.behind(values)?.key];
    graph[table].is_a(Class::Table).then_some((table, names))
}
