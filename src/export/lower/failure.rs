//! The nodes that cannot be exported, and the message that lists them.

use std::fmt::Write;

use crate::analysis::Analysis;
use crate::graph::{Graph, NodeId, Port};
use crate::ops::Class;
use crate::support::IndexSet;
use crate::tensor::DType;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct FailureId(usize);

/// A node that cannot be exported.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct Obstacle {
    pub name: String,
    pub op: String,
    pub reason: String,
}

/// Why each value that failed did: for its own node, for its inputs, or both.
#[derive(Default)]
pub(super) struct Failures(Vec<(Option<Obstacle>, Vec<FailureId>)>);

impl Failures {
    pub fn add(&mut self, own: Option<Obstacle>, causes: Vec<FailureId>) -> FailureId {
        self.0.push((own, causes));
        FailureId(self.0.len() - 1)
    }

    /// The obstacles behind these failures, in the order in which they were met.
    pub fn obstacles(&self, mut pending: Vec<FailureId>) -> Vec<Obstacle> {
        let mut matters = vec![false; self.0.len()];
        while let Some(FailureId(index)) = pending.pop() {
            if !std::mem::replace(&mut matters[index], true) {
                pending.extend(&self.0[index].1);
            }
        }
        let own = self.0.iter().zip(matters).filter(|(_, matters)| *matters).filter_map(|((own, _), _)| own.clone());
        own.collect::<IndexSet<_>>().into_iter().collect()
    }
}

/// Lists every obstacle, and says where to cut the graph so that they fall away.
pub(crate) fn refusal(graph: &Graph, obstacles: &[Obstacle], format: &str) -> String {
    let count = if obstacles.len() == 1 { "a node".into() } else { format!("{} nodes", obstacles.len()) };
    let mut text = format!("{count} cannot be written as {format}:");
    for Obstacle { name, op, reason } in obstacles {
        let _ = write!(text, "\n  node `{name}` ({op}): {reason}");
    }
    let Cuts { inputs, outputs } = Cuts::around(graph, obstacles);
    for (cut, side, ports) in [("inputs", "after", inputs), ("outputs", "before", outputs)] {
        if !ports.is_empty() {
            let _ = write!(text, "\nto export what comes {side} that, take these {cut}: {}", ports.join(","));
        }
    }
    text
}

/// Two ways to cut a graph so that its obstacles fall away. Either may be empty.
pub(crate) struct Cuts {
    /// The tensors to feed, for the part after them.
    pub inputs: Vec<String>,
    /// The tensors to fetch, for the part before them.
    pub outputs: Vec<String>,
}

impl Cuts {
    pub fn around(graph: &Graph, obstacles: &[Obstacle]) -> Self {
        let blocked: Vec<_> = obstacles.iter().filter_map(|obstacle| outermost_node(graph, &obstacle.name)).collect();
        let names = |cut: fn(&Graph, &[NodeId]) -> Vec<Port>| {
            let ports = if blocked.is_empty() { Vec::new() } else { cut(graph, &blocked) };
            ports.into_iter().map(|port| graph.port_name(port)).collect()
        };
        Self { inputs: names(cut_after), outputs: names(cut_before) }
    }
}

/// The node of this name, or the call, branch or loop that it is in.
fn outermost_node(graph: &Graph, name: &str) -> Option<NodeId> {
    std::iter::successors(Some(name), |name| Some(name.rsplit_once('/')?.0)).find_map(|name| graph.find(name))
}

fn holds_numbers(dtype: Option<DType>) -> bool {
    dtype.is_some_and(|dtype| dtype.size().is_some())
}

/// The tensors to feed so that no blocked node is needed. None if that leaves nothing of some output, or if they are
/// fed already.
fn cut_after(graph: &Graph, blocked: &[NodeId]) -> Vec<Port> {
    let analysis = Analysis::default();
    let view = analysis.view(graph);
    let mut goes = vec![false; graph.id_bound()];
    blocked.iter().for_each(|id| goes[id.index()] = true);
    // Text and handles cannot be fed, so their readers go too.
    for id in graph.execution_order() {
        let cannot_be_fed = |port: Port| goes[port.node.index()] && !holds_numbers(view.dtype(port));
        goes[id.index()] |= graph[id].inputs().any(cannot_be_fed);
    }
    let mut stays = vec![false; graph.id_bound()];
    let (mut cut, mut pending) = (IndexSet::default(), graph.outputs().to_vec());
    if pending.iter().any(|port| goes[port.node.index()]) {
        return Vec::new();
    }
    while let Some(port) = pending.pop() {
        if goes[port.node.index()] || graph[port.node].fed_ports().contains(&port.index) {
            cut.insert(port);
        } else if !std::mem::replace(&mut stays[port.node.index()], true) {
            pending.extend(graph[port.node].inputs().rev());
        }
    }
    if cut.iter().all(|port| graph.inputs().contains(port)) { Vec::new() } else { cut.into_iter().collect() }
}

/// The computed tensors to fetch so that no blocked node is needed.
fn cut_before(graph: &Graph, blocked: &[NodeId]) -> Vec<Port> {
    let analysis = Analysis::default();
    let view = analysis.view(graph);
    let (mut goes, mut varies) = (vec![false; graph.id_bound()], vec![false; graph.id_bound()]);
    blocked.iter().for_each(|id| goes[id.index()] = true);
    let mut cut = IndexSet::default();
    for id in graph.execution_order() {
        let inputs = graph[id].inputs();
        goes[id.index()] |= inputs.clone().any(|port| goes[port.node.index()]);
        let is_input = graph[id].is_fed() || graph[id].is_a(Class::NeedsFeed);
        varies[id.index()] = is_input || inputs.clone().any(|port| varies[port.node.index()]);
        if goes[id.index()] {
            cut.extend(inputs.filter(|port| !goes[port.node.index()] && varies[port.node.index()]));
        }
    }
    cut.extend(graph.outputs().iter().filter(|port| !goes[port.node.index()]));
    cut.into_iter()
        .filter(|&port| {
            !graph[port.node].is_fed() && !graph[port.node].is_placeholder() && holds_numbers(view.dtype(port))
        })
        .collect()
}
