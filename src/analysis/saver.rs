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

/// The checkpoint key, and the part of its tensor, that a restore op gives each variable.
pub(crate) fn restored_keys(graph: &Graph) -> HashMap<NodeId, (String, String)> {
    let mut lists: HashMap<Port, Vec<Bytes>> = HashMap::default();
    let mut text = |list: Port, index: u32| {
        let read = || Some(graph[list.node].constant()?.to_tensor().ok()?.values().ok()?.to_vec());
        let item = lists.entry(list).or_insert_with(|| read().unwrap_or_default()).get(index as usize)?;
        Some(String::from_utf8_lossy(item).into_owned())
    };
    let mut keys = HashMap::default();
    for (variable, value) in graph.nodes().filter_map(|(_, node)| assignment(graph, node)) {
        let restore = &graph[value.node];
        let mut argument = |input| text(through_identities(graph, restore.input(input)?), value.index);
        if restore.is_a(Class::Restores)
            && let Some(key) = argument(1)
        {
            keys.entry(variable).or_insert((key, argument(2).unwrap_or_default()));
        }
    }
    keys
}
