//! State other than variables: lookup tables, and the files that a SavedModel carries.

use crate::analysis::assignment;
use crate::graph::{Graph, Node, NodeId};
use crate::ops::Operation;
use crate::support::{HashMap, HashSet};
use crate::tensor::DType;
use crate::{Error, Result};

fn is_table(node: &Node) -> bool {
    node.operation().info().is_some() && node.op().contains("HashTable")
}

pub(super) fn is_table_initializer(node: &Node) -> bool {
    node.op().starts_with("InitializeTable") || node.op().starts_with("LookupTableImport")
}

/// What a frozen graph must not need, each with the reason.
#[derive(Default)]
pub(super) struct Obstacles(HashMap<NodeId, String>);

impl Obstacles {
    /// Makes each use of a read-only table wait for its initializer, which does nothing from the second run on.
    pub fn initialize_tables(&mut self, graph: &mut Graph) {
        let tables: Vec<_> = graph.nodes().filter(|(_, node)| is_table(node)).map(|(id, _)| id).collect();
        for table in tables {
            let (initializers, users): (Vec<_>, Vec<_>) =
                final_readers(graph, table).into_iter().partition(|&id| is_table_initializer(&graph[id]));
            let reason = match (graph[table].op(), &initializers[..]) {
                ("HashTable" | "HashTableV2", &[initializer]) => {
                    users.into_iter().for_each(|user| graph.add_control(user, initializer));
                    continue;
                }
                ("HashTable" | "HashTableV2", _) => "the graph does not have exactly one initializer for it",
                _ => "its entries can change, and are not in the graph",
            };
            let advice = "Add the result of the lookup to --inputs, and do the lookup outside the graph";
            self.0.insert(table, format!("the lookup table `{}`: {reason}\n{advice}", graph[table].name()));
        }
    }

    /// `assets` are the nodes that the loader feeds with a path.
    pub fn note_assets(&mut self, graph: &mut Graph, assets: &HashMap<NodeId, String>) {
        // TensorFlow 2 passes the path through a variable, which no checkpoint has.
        let assigned = graph.nodes().filter_map(|(id, node)| Some((id, assignment(graph, node)?)));
        let holders: Vec<_> = assigned.filter(|(_, (_, value))| assets.contains_key(&value.node)).collect();
        for (assign, (variable, path)) in holders {
            graph.disconnect(assign);
            graph.set_operation(assign, "NoOp".into());
            for reader in final_readers(graph, variable) {
                if graph[reader].op() == "ReadVariableOp" {
                    graph.set_inputs(reader, [path]);
                    graph.set_operation(reader, Operation::new("Identity").with("T", DType::STRING));
                }
            }
        }
        for (&id, file) in assets {
            let Some(name) = graph.get(id).map(Node::name) else { continue };
            let advice = format!("Add `{name}` to --inputs, and feed it the path of that file");
            self.0.insert(id, format!("the asset `{file}`: a graph cannot carry a file\n{advice}"));
        }
    }

    pub fn includes(&self, id: NodeId) -> bool {
        self.0.contains_key(&id)
    }

    /// Fails if one of them is still in the graph, and is not fed.
    pub fn check(&self, graph: &Graph) -> Result<()> {
        match graph.nodes().filter(|(_, node)| !node.is_fed()).find_map(|(id, _)| self.0.get(&id)) {
            Some(obstacle) => Err(Error::Graph(format!("cannot freeze outputs that depend on {obstacle}"))),
            None => Ok(()),
        }
    }
}

/// The nodes that receive a node's output, looking through `Identity`.
fn final_readers(graph: &Graph, source: NodeId) -> Vec<NodeId> {
    let (mut readers, mut seen, mut pending) = (Vec::new(), HashSet::default(), vec![source]);
    while let Some(id) = pending.pop() {
        for used in graph[id].uses().iter().filter(|used| seen.insert(used.node)) {
            if graph[used.node].op() == "Identity" { &mut pending } else { &mut readers }.push(used.node);
        }
    }
    readers
}
