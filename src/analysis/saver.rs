//! What a graph's own saver says about its variables.

use bytes::Bytes;

use crate::graph::{Graph, Node, NodeId, Port};
use crate::ops::Class;
use crate::support::HashMap;

pub(crate) fn through_identities(graph: &Graph, mut port: Port) -> Port {
    while graph[port.node].is_a(Class::Identity)
        && let Some(source) = graph[port.node].input(port.index as usize)
    {
        port = source;
    }
    port
}

/// The variable that a node sets, and where the value comes from.
pub(crate) fn assignment(graph: &Graph, node: &Node) -> Option<(NodeId, Port)> {
    if !node.is_a(Class::SetsVariable) {
        return None;
    }
    let [variable, value] = node.exact_inputs()?;
    Some((through_identities(graph, variable).node, through_identities(graph, value)))
}

/// What a restore op reads from a checkpoint.
pub(crate) struct Restore {
    pub key: String,
    /// The part of the key's tensor, as in a saver's `shape_and_slices`. Empty for all of it.
    pub part: String,
    /// Whether the values are then given the variable's shape, as by `Saver(reshape=True)`.
    pub is_reshaped: bool,
}

/// The graph's restore ops. Each lists the keys of thousands of variables, so its lists are decoded once.
pub(crate) struct RestoreOps<'g> {
    graph: &'g Graph,
    lists: HashMap<Port, Vec<Bytes>>,
}

impl<'g> RestoreOps<'g> {
    pub fn new(graph: &'g Graph) -> Self {
        Self { graph, lists: HashMap::default() }
    }

    /// Where in a checkpoint a tensor comes from, if it does.
    pub fn behind(&mut self, port: Port) -> Option<Restore> {
        let graph = self.graph;
        let mut value = through_identities(graph, port);
        let is_reshaped = graph[value.node].op() == "Reshape";
        if is_reshaped {
            value = through_identities(graph, graph[value.node].input(0)?);
        }
        let restore = &graph[value.node];
        if !restore.is_a(Class::Restores) {
            return None;
        }
        let mut argument = |input| self.text(through_identities(graph, restore.input(input)?), value.index);
        Some(Restore { key: argument(1)?, part: argument(2).unwrap_or_default(), is_reshaped })
    }

    fn text(&mut self, list: Port, index: u32) -> Option<String> {
        let read = || Some(self.graph[list.node].constant()?.to_tensor().ok()?.values().ok()?.to_vec());
        let item = self.lists.entry(list).or_insert_with(|| read().unwrap_or_default()).get(index as usize)?;
        Some(String::from_utf8_lossy(item).into_owned())
    }
}

/// What a restore op gives each variable.
pub(crate) fn restored_keys(graph: &Graph) -> HashMap<NodeId, Restore> {
    let (mut restore_ops, mut keys) = (RestoreOps::new(graph), HashMap::default());
    for (variable, value) in graph.nodes().filter_map(|(_, node)| assignment(graph, node)) {
        if let Some(restore) = restore_ops.behind(value) {
            keys.entry(variable).or_insert(restore);
        }
    }
    keys
}
