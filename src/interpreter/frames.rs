//! Finds the nodes that a run needs, sorts them into TensorFlow 1's loop frames, and orders each frame.

use std::hash::Hash;

use crate::graph::{Flow, Graph, NodeId, Port};
use crate::support::{HashMap, HashSet, IndexSet};
use crate::{Error, Result};

/// The frame outside all loops.
pub(super) const ROOT: usize = 0;

/// A frame runs an inner loop as one step, after all its `Enter`s and before any reader of its `Exit`s.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Step {
    Node(NodeId),
    Loop(usize),
}

#[derive(Default)]
pub(super) struct Frame {
    parent: usize,
    /// One pass. `NextIteration`s come last, so the others read what the pass before left them.
    pub steps: Vec<Step>,
    /// They run in the parent.
    pub enters: Vec<NodeId>,
    pub exits: Vec<NodeId>,
}

/// Adds `root` to `done` after all that it needs. The error is something that needs itself.
fn visit<T: Copy + Eq + Hash>(root: T, done: &mut IndexSet<T>, mut needs: impl FnMut(T) -> Vec<T>) -> Result<(), T> {
    let (mut stack, mut open) = (vec![(root, false)], HashSet::default());
    while let Some((item, is_ready)) = stack.pop() {
        if is_ready {
            done.insert(item);
        } else if !done.contains(&item) {
            if !open.insert(item) {
                return Err(item);
            }
            stack.push((item, true));
            stack.extend(needs(item).into_iter().rev().map(|needed| (needed, false)));
        }
    }
    Ok(())
}

/// A graph whose fed tensors need nothing.
pub(super) struct Cut<'a> {
    graph: &'a Graph,
    fed_ports: HashSet<Port>,
    fed_nodes: HashSet<NodeId>,
}

impl<'a> Cut<'a> {
    pub fn new(graph: &'a Graph, fed: &[Port]) -> Self {
        Self { graph, fed_ports: fed.iter().copied().collect(), fed_nodes: fed.iter().map(|it| it.node).collect() }
    }

    pub fn is_fed(&self, port: Port) -> bool {
        self.fed_ports.contains(&port)
    }

    pub fn controls(&self, id: NodeId) -> impl Iterator<Item = NodeId> {
        self.graph[id].controls().filter(|control| !self.fed_nodes.contains(control))
    }

    fn sources(&self, id: NodeId) -> impl Iterator<Item = NodeId> {
        self.graph[id].inputs().filter(|&port| !self.is_fed(port)).map(|port| port.node).chain(self.controls(id))
    }

    fn problem(&self, id: NodeId, problem: &str) -> Error {
        Error::Run(format!("node `{}` {problem}", self.graph[id].name()))
    }

    /// What `roots` need, each after its sources but for the `NextIteration`s among them.
    fn needed(&self, roots: &[NodeId]) -> Result<IndexSet<NodeId>> {
        let (mut needed, mut pending) = (IndexSet::default(), roots.iter().rev().copied().collect::<Vec<_>>());
        while let Some(root) = pending.pop() {
            let earlier_sources = |id| {
                let is_back = |source: &NodeId| self.graph[*source].is(Flow::NextIteration);
                let (back, earlier): (Vec<_>, _) = self.sources(id).partition(is_back);
                pending.extend(back);
                earlier
            };
            visit(root, &mut needed, earlier_sources).map_err(|id| self.problem(id, "is on a cycle"))?;
        }
        Ok(needed)
    }

    /// The frames that running `roots` takes, the root frame first.
    pub fn frames(&self, roots: &[NodeId]) -> Result<Vec<Frame>> {
        let (graph, needed) = (self.graph, self.needed(roots)?);
        let (mut frames, mut by_name) = (vec![Frame::default()], HashMap::default());
        // The frame that each node runs in, and the one that its outputs are in.
        let mut places: HashMap<NodeId, (usize, usize)> = HashMap::default();
        for &id in &needed {
            let runs_in = self.sources(id).find_map(|source| Some(places.get(&source)?.1)).unwrap_or(ROOT);
            let gives_to = match graph[id].flow() {
                Some(Flow::Enter) => {
                    let name = graph[id].operation().frame_name();
                    let inner = *by_name.entry((runs_in, name)).or_insert_with(|| {
                        frames.push(Frame { parent: runs_in, ..Frame::default() });
                        frames.len() - 1
                    });
                    frames[inner].enters.push(id);
                    inner
                }
                Some(Flow::Exit | Flow::NextIteration) if runs_in == ROOT => {
                    return Err(self.problem(id, "is outside any loop"));
                }
                Some(Flow::Exit) => {
                    frames[runs_in].exits.push(id);
                    frames[runs_in].parent
                }
                _ => runs_in,
            };
            places.insert(id, (runs_in, gives_to));
        }
        for &id in &needed {
            let fed = graph[id].inputs().any(|port| self.is_fed(port)).then_some(ROOT);
            if self.sources(id).map(|source| places[&source].1).chain(fed).any(|frame| frame != places[&id].0) {
                return Err(self.problem(id, "has inputs from different loop frames"));
            }
        }
        if let Some(&id) = roots.iter().find(|root| places[*root].1 != ROOT) {
            return Err(self.problem(id, "is inside a loop, so it cannot be fetched"));
        }

        let step_behind = |source: NodeId| match graph[source].flow() {
            Some(Flow::Enter | Flow::NextIteration) => None,
            Some(Flow::Exit) => Some(Step::Loop(places[&source].0)),
            _ => Some(Step::Node(source)),
        };
        let earlier_steps = |step| match step {
            Step::Node(id) => self.sources(id).filter_map(step_behind).collect(),
            Step::Loop(frame) => frames[frame].enters.iter().copied().map(Step::Node).collect(),
        };
        let (last, first): (Vec<_>, Vec<_>) = needed.into_iter().partition(|&id| graph[id].is(Flow::NextIteration));
        let loops = (1..frames.len()).map(Step::Loop);
        let mut order = IndexSet::default();
        for step in first.into_iter().map(Step::Node).chain(loops).chain(last.into_iter().map(Step::Node)) {
            visit(step, &mut order, earlier_steps).map_err(|step| match step {
                Step::Node(id) => self.problem(id, "both feeds a loop and waits for its end"),
                Step::Loop(frame) => self.problem(frames[frame].enters[0], "enters a loop that waits for its own end"),
            })?;
        }
        for step in order {
            let frame = match step {
                Step::Node(id) => places[&id].0,
                Step::Loop(frame) => frames[frame].parent,
            };
            frames[frame].steps.push(step);
        }
        Ok(frames)
    }
}
