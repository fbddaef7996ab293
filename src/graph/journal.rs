//! Undo. A node is copied the first time that a transaction changes it, so the cost follows the change.

use super::names::Names;
use super::{Graph, Node, NodeId, State};
use crate::Result;
use crate::support::HashMap;

#[derive(Clone)]
pub(super) struct Journal {
    state: State,
    id_bound: usize,
    originals: HashMap<NodeId, Node>,
}

impl Graph {
    /// Every change to a node goes through here.
    pub(super) fn node_mut(&mut self, id: NodeId) -> &mut Node {
        let node = self.nodes[id.index()].as_mut().expect("the node has been removed");
        if let Some(journal) = &mut self.journal
            && id.index() < journal.id_bound
        {
            journal.originals.entry(id).or_insert_with(|| node.clone());
        }
        self.state.revision += 1;
        node
    }

    /// Runs `edit`, and undoes all of it if it fails. Transactions do not nest.
    pub(crate) fn transaction<T>(&mut self, edit: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        debug_assert!(self.journal.is_none());
        let originals = HashMap::default();
        self.journal = Some(Journal { state: self.state.clone(), id_bound: self.id_bound(), originals });
        let result = edit(self);
        if let Some(journal) = self.journal.take()
            && result.is_err()
        {
            self.nodes.truncate(journal.id_bound);
            for (id, node) in journal.originals {
                self.nodes[id.index()] = Some(node);
            }
            self.names = Names::with_capacity(journal.state.len);
            for id in self.ids() {
                self.names.insert(&self.nodes, id);
            }
            self.name_suffixes.clear();
            self.state = journal.state;
        }
        result
    }
}
