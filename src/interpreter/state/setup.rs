//! What state holds before the first run.

use std::rc::Rc;

use super::cell::{Cell, Content};
use super::tables::Entries;
use super::{Kind, State};
use crate::analysis::through_identities;
use crate::graph::{Graph, Node, NodeId, Port};
use crate::ops::{Attr, Class, Impact, Operation};
use crate::support::{HashMap, HashSet};
use crate::tensor::{Constant, TensorResult};

/// Attributes by which a variable or a table brings its content along. No graph with them is ever written.
const HELD_VALUES: &str = "_held_values";
const HELD_KEYS: &str = "_held_keys";

/// The content of a variable, or with keys of a table.
#[derive(Clone)]
pub(crate) struct Held {
    pub keys: Option<Constant>,
    pub values: Constant,
}

impl Held {
    fn by(op: &Operation) -> Option<Self> {
        let constant = |name| op.attr(name)?.constant()?.ok();
        Some(Self { keys: constant(HELD_KEYS), values: constant(HELD_VALUES)? })
    }
}

/// The contents of some variables and tables, by their shared names.
#[derive(Default)]
pub(crate) struct Contents(HashMap<(Kind, String), Held>);

impl Contents {
    fn key(node: &Node) -> (Kind, String) {
        (if node.is_variable() { Kind::Variable } else { Kind::Table }, node.shared_name().to_owned())
    }

    pub fn insert(&mut self, node: &Node, held: Held) {
        self.0.insert(Self::key(node), held);
    }

    /// Has each session of the graph start with these contents.
    pub fn attach_to(&self, graph: &mut Graph) {
        let holders = graph.nodes().filter(|(_, node)| node.is_variable() || node.is_a(Class::Table));
        let found: Vec<_> =
            holders.filter_map(|(id, node)| Some((id, self.0.get(&Self::key(node))?.clone()))).collect();
        for (id, Held { keys, values }) in found {
            let attrs = graph.operation_mut(id).attrs_mut();
            attrs.set(HELD_VALUES, values);
            if let Some(keys) = keys {
                attrs.set(HELD_KEYS, keys);
            }
        }
    }

    /// Takes over what a session has written.
    pub(in crate::interpreter) fn update(&mut self, state: &State) {
        for (key, cell) in &state.cells {
            let held = match cell.borrow().newest() {
                Content::Nothing | Content::Unknown | Content::Saved(_) => continue,
                Content::Tensor(values) => Held { keys: None, values: values.clone().into() },
                Content::Entries(entries) => {
                    Held { keys: Some(entries.keys.clone().into()), values: entries.values.clone().into() }
                }
            };
            self.0.insert(key.clone(), held);
        }
    }
}

pub(super) fn variable(op: &Operation, name: &str) -> TensorResult<Cell> {
    Ok(Cell::new(name, Held::by(op).map_or(Content::Nothing, |held| Content::Saved(held.values)), false))
}

pub(super) fn table(op: &Operation, name: &str) -> TensorResult<Cell> {
    let is_fixed = op.is_a(Class::FixedTable);
    let content = match Held::by(op) {
        Some(Held { keys: Some(keys), values }) => {
            Content::Entries(Rc::new(Entries::new(&keys.to_tensor()?, &values.to_tensor()?)?))
        }
        _ if is_fixed => Content::Nothing,
        _ => {
            let item = op.attr("value_shape").and_then(Attr::shape).and_then(|shape| shape.sizes()).unwrap_or_default();
            let dtypes = [op.required("key_dtype", Attr::dtype)?, op.required("value_dtype", Attr::dtype)?];
            Content::Entries(Rc::new(Entries::none(dtypes, &item)?))
        }
    };
    Ok(Cell::new(name, content, is_fixed))
}

/// The size of the values that the graph's variables bring along.
pub(in crate::interpreter) fn saved_bytes(graph: &Graph) -> usize {
    let variables = graph.nodes().filter(|(_, node)| node.is_variable());
    variables.filter_map(|(_, node)| Held::by(node.operation())).map(|held| held.values.stored_len()).sum()
}

/// Whether computing `outputs` may change a variable, a table or a buffer.
pub(crate) fn has_state(graph: &Graph, outputs: &[Port]) -> bool {
    // A `TensorArray` has a handle too, but lasts only for a run, and its flow orders its uses.
    let writes_itself = |node: &Node| node.operation().impact() >= Impact::Writes && super::computes(node.operation());
    let is_needed = graph.upstream(outputs.iter().map(|port| port.node), |_| true);
    let mut pending: Vec<_> = graph.nodes().filter(|(id, _)| is_needed[id.index()]).map(|(_, node)| node).collect();
    let mut seen = HashSet::default();
    while let Some(node) = pending.pop() {
        if writes_itself(node) {
            return true;
        }
        if graph.library().control(node).is_some() {
            let functions = graph.library().named_by(node).filter(|function| seen.insert(function.name()));
            pending.extend(functions.flat_map(|function| function.body().nodes().map(|(_, node)| node)));
        }
    }
    false
}

/// The initializers that a user runs once before fetching these tensors: those of the read-only tables that are
/// needed, and that neither the run itself fills nor a node brings along.
pub(in crate::interpreter) fn table_initializers(graph: &Graph, fed: &[Port], fetches: &[Port]) -> Vec<NodeId> {
    let initializers: Vec<_> = graph.nodes().filter(|(_, node)| node.is_a(Class::FillsTable)).collect();
    if initializers.is_empty() {
        return Vec::new();
    }
    let is_needed = graph.upstream(fetches.iter().map(|port| port.node), |id| fed.iter().all(|port| port.node != id));
    let table_of =
        |initializer: &Node| Some(graph[through_identities(graph, initializer.input(0)?).node].shared_name());
    let is_empty_table = |node: &Node| node.is_a(Class::FixedTable) && Held::by(node.operation()).is_none();
    let needed_tables = graph.nodes().filter(|(id, node)| is_needed[id.index()] && is_empty_table(node));
    let mut unfilled: HashSet<_> = needed_tables.map(|(_, node)| node.shared_name()).collect();
    for table in initializers.iter().filter(|(id, _)| is_needed[id.index()]).filter_map(|(_, node)| table_of(node)) {
        unfilled.remove(table);
    }
    let wanted =
        initializers.into_iter().filter(|(_, node)| table_of(node).is_some_and(|table| unfilled.remove(table)));
    wanted.map(|(id, _)| id).collect()
}
