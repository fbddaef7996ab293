//! Finds the ops that the interpreter lacks, and names them.

use crate::graph::{Graph, Node};
use crate::interpreter::can_run;
use crate::support::{HashSet, IndexMap, IndexSet};

/// Nodes that are named for each op.
const MOST_NAMED: usize = 3;

/// The names of some nodes, by op.
#[derive(Default)]
pub(super) struct MissingOps(IndexMap<String, IndexSet<String>>);

pub(super) fn is_missing(graph: &Graph, node: &Node) -> bool {
    !can_run(node.operation()) && graph.library().get(node.op()).is_none()
}

impl MissingOps {
    pub fn add(&mut self, op: &str, node: &str) {
        self.0.entry(op.to_owned()).or_default().insert(node.to_owned());
    }

    /// Adds those among the `needed` nodes and in the functions that they run.
    pub fn add_all(&mut self, graph: &Graph, needed: &[bool]) {
        let mut nodes: Vec<_> = graph.nodes().filter(|(id, _)| needed[id.index()]).map(|(_, node)| node).collect();
        let (mut entered, mut next) = (HashSet::default(), 0);
        while let Some(&node) = nodes.get(next) {
            next += 1;
            if is_missing(graph, node) {
                self.add(node.op(), node.name());
            } else if !node.operation().is_pure() {
                for function in graph.library().named_by(node).filter(|function| entered.insert(function.name())) {
                    nodes.extend(function.body().nodes().map(|(_, node)| node));
                }
            }
        }
    }

    /// `the interpreter has no kernel for the ops A (`a`, `b`), B (`c`)`, unless there are none.
    pub fn describe(&self) -> Option<String> {
        let describe = |(op, nodes): (&String, &IndexSet<String>)| {
            let named: Vec<_> = nodes.iter().take(MOST_NAMED).map(|node| format!("`{node}`")).collect();
            match nodes.len() - named.len() {
                0 => format!("{op} ({})", named.join(", ")),
                more => format!("{op} ({} and {more} more)", named.join(", ")),
            }
        };
        let ops: Vec<_> = self.0.iter().map(describe).collect();
        let noun = if ops.len() == 1 { "op" } else { "ops" };
        (!ops.is_empty()).then(|| format!("the interpreter has no kernel for the {noun} {}", ops.join(", ")))
    }
}
