//! Stores the defaults of attributes, and tells which of them TensorFlow 1.15 knows. It refuses a node with any other.

use std::sync::LazyLock;

use tensorflow_protos::OPS_1_15;

use crate::Result;
use crate::graph::{Graph, Node};
use crate::support::HashMap;

/// The `producer` that TensorFlow 1.15 writes.
const PRODUCER_1_15: i32 = 134;

/// The names of each op's attributes, between blanks.
static ATTRS_1_15: LazyLock<HashMap<&str, &str>> =
    LazyLock::new(|| OPS_1_15.lines().map(|line| line.split_once(' ').unwrap_or((line, ""))).collect());

pub(crate) fn add_all_defaults(graph: &mut Graph) -> Result<()> {
    add(graph, |_, _| true)
}

/// Adds the defaults that every TensorFlow since 1.15 knows.
pub(crate) fn add_early_defaults(graph: &mut Graph) -> Result<()> {
    add(graph, is_in_1_15)
}

fn add(graph: &mut Graph, is_wanted: fn(&str, &str) -> bool) -> Result<()> {
    graph.edit_each_node(|body, id| {
        for (name, default) in body[id].operation().info().into_iter().flat_map(|info| info.defaults.iter()) {
            if body[id].operation().attrs().get(name).is_none() && is_wanted(body[id].op(), name) {
                body.operation_mut(id).attrs_mut().set(name, default.clone());
            }
        }
    })
}

fn is_in_1_15(op: &str, attr: &str) -> bool {
    ATTRS_1_15.get(op).is_some_and(|attrs| attrs.split(' ').any(|known| known == attr))
}

/// Many frozen graphs do not say what wrote them, so the nodes count too. Custom and internal names tell nothing.
pub(crate) fn is_for_tensorflow_1(graph: &Graph) -> bool {
    let is_later = |node: &Node| {
        let op = node.op();
        let mut attrs = node.operation().attrs().iter().map(|(name, _)| name).filter(|name| !name.starts_with('_'));
        let is_public_op = node.operation().info().is_some() && !op.starts_with('_');
        is_public_op && (!ATTRS_1_15.contains_key(op) || attrs.any(|attr| !is_in_1_15(op, attr)))
    };
    graph.producer() <= PRODUCER_1_15 && !graph.with_bodies().flat_map(Graph::nodes).any(|(_, node)| is_later(node))
}
