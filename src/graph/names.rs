//! Finds a node by its name. The table holds only ids, so that a million of them still fit the processor's cache.

use std::hash::BuildHasher;

use foldhash::fast::RandomState;
use hashbrown::HashTable;
use hashbrown::hash_table::Entry;

use super::{Node, NodeId};

/// Each method takes the graph's nodes, which hold the names.
#[derive(Clone, Default)]
pub(super) struct Names {
    table: HashTable<NodeId>,
    hasher: RandomState,
}

fn name(nodes: &[Option<Node>], id: NodeId) -> &str {
    nodes[id.index()].as_ref().map_or("", Node::name)
}

impl Names {
    pub fn with_capacity(capacity: usize) -> Self {
        Self { table: HashTable::with_capacity(capacity), hasher: RandomState::default() }
    }

    pub fn get(&self, nodes: &[Option<Node>], wanted: &str) -> Option<NodeId> {
        self.table.find(self.hasher.hash_one(wanted), |&id| name(nodes, id) == wanted).copied()
    }

    /// Lists a node under its name, unless another has that. Says whether it did.
    pub fn insert(&mut self, nodes: &[Option<Node>], id: NodeId) -> bool {
        let hash = |&id: &NodeId| self.hasher.hash_one(name(nodes, id));
        match self.table.entry(hash(&id), |&other| name(nodes, other) == name(nodes, id), hash) {
            Entry::Vacant(vacant) => {
                vacant.insert(id);
                true
            }
            Entry::Occupied(_) => false,
        }
    }

    /// The node must still have the name that it was listed under.
    pub fn remove(&mut self, nodes: &[Option<Node>], id: NodeId) {
        if let Ok(entry) = self.table.find_entry(self.hasher.hash_one(name(nodes, id)), |&other| other == id) {
            entry.remove();
        }
    }
}
