//! Finds TensorFlow 1's loops, and takes each apart.

use super::{Obstacle, require};
use crate::graph::{Flow, Graph, NodeId, Port};
use crate::support::{HashMap, HashSet};

/// The nodes of one loop.
#[derive(Default)]
pub(super) struct Frame {
    pub parent: Option<usize>,
    pub children: Vec<usize>,
    pub enters: Vec<NodeId>,
    /// The other nodes whose outputs are in this frame and in no inner one, in execution order.
    pub members: Vec<NodeId>,
    pub exits: Vec<NodeId>,
}

/// The loops of a graph, each before those inside it.
pub(super) struct Frames {
    pub all: Vec<Frame>,
    /// The frame that a node's outputs are in.
    homes: HashMap<NodeId, usize>,
    /// The frame that each `Exit` leaves.
    left: HashMap<NodeId, usize>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Step {
    Node(NodeId),
    /// The end of a loop: after all its nodes, and before its `Exit`s.
    Loop(usize),
}

impl Frames {
    pub fn of(graph: &Graph) -> Self {
        let mut frames = Self { all: Vec::new(), homes: HashMap::default(), left: HashMap::default() };
        let mut by_name = HashMap::default();
        for id in graph.execution_order() {
            let node = &graph[id];
            let mut home = node.predecessors().find_map(|source| frames.home(source));
            if node.is(Flow::Enter) {
                let name = node.operation().frame_name();
                let inner = *by_name.entry((home, name)).or_insert_with(|| frames.open(home));
                frames.all[inner].enters.push(id);
                frames.homes.insert(id, inner);
                continue;
            }
            if let (Some(Flow::Exit), Some(inner)) = (node.flow(), home) {
                frames.all[inner].exits.push(id);
                frames.left.insert(id, inner);
                home = frames.all[inner].parent;
            }
            if let Some(home) = home {
                frames.all[home].members.push(id);
                frames.homes.insert(id, home);
            }
        }
        frames
    }

    fn open(&mut self, parent: Option<usize>) -> usize {
        let index = self.all.len();
        self.all.push(Frame { parent, ..Frame::default() });
        if let Some(parent) = parent {
            self.all[parent].children.push(index);
        }
        index
    }

    pub fn home(&self, id: NodeId) -> Option<usize> {
        self.homes.get(&id).copied()
    }

    pub fn left_by(&self, exit: NodeId) -> Option<usize> {
        self.left.get(&exit).copied()
    }

    /// An execution order in which nothing reads a loop's result before the whole loop has been met. The error is an
    /// `Enter` of a loop that waits for its own end.
    pub fn steps(&self, graph: &Graph) -> Result<Vec<Step>, NodeId> {
        let nodes = graph.ids().into_iter().map(Step::Node);
        let mut pending: Vec<_> = nodes.chain((0..self.all.len()).map(Step::Loop)).map(|step| (step, false)).collect();
        pending.reverse();
        let (mut order, mut begun, mut done) = (Vec::new(), HashSet::default(), HashSet::default());
        let mut open_loops = Vec::new();
        while let Some((step, is_ready)) = pending.pop() {
            if is_ready {
                done.insert(step);
                order.push(step);
                open_loops.pop_if(|&mut frame| step == Step::Loop(frame));
            } else if begun.insert(step) {
                if let Step::Loop(frame) = step {
                    open_loops.push(frame);
                }
                pending.push((step, true));
                pending.extend(self.needs(graph, step).into_iter().rev().map(|needed| (needed, false)));
            } else if let (false, Some(&frame)) = (done.contains(&step), open_loops.last()) {
                return Err(self.all[frame].enters[0]);
            }
        }
        Ok(order)
    }

    fn needs(&self, graph: &Graph, step: Step) -> Vec<Step> {
        match step {
            Step::Node(id) => {
                let sources = graph[id].predecessors().filter(|&source| !graph.is_back_edge(source, id));
                sources.map(Step::Node).chain(self.left_by(id).map(Step::Loop)).collect()
            }
            Step::Loop(index) => {
                let frame = &self.all[index];
                let nodes = frame.enters.iter().chain(&frame.members).copied().map(Step::Node);
                nodes.chain(frame.children.iter().copied().map(Step::Loop)).collect()
            }
        }
    }
}

/// A value that goes round a loop.
pub(super) struct Variable {
    pub enter: NodeId,
    pub merge: NodeId,
    /// The `NextIteration`.
    pub next: NodeId,
}

/// A loop of the form that `tf.while_loop` builds.
pub(super) struct Loop {
    /// The `LoopCond`.
    pub cond: NodeId,
    pub variables: Vec<Variable>,
    /// The `Enter`s whose value serves every pass.
    pub invariants: Vec<NodeId>,
    /// Each `Exit`, with the variable that it gives.
    pub exits: Vec<(NodeId, usize)>,
}

pub(super) const IRREGULAR_LOOP: Obstacle = "the loop is not of the form that tf.while_loop builds";
pub(super) const PINNED: Obstacle = "an input or output lies inside";

/// Whether the node is a `Merge` that a loop's variable comes round to.
pub(super) fn closes_loop(graph: &Graph, id: NodeId) -> bool {
    graph[id].inputs().any(|input| graph.is_back_edge(input.node, id))
}

/// The tensor behind any `Identity` nodes that add nothing to it.
pub(super) fn behind_identities(graph: &Graph, mut port: Port) -> Port {
    loop {
        let node = &graph[port.node];
        let is_plain = node.op() == "Identity" && node.control_count() == 0 && !node.is_fed();
        match node.input(0) {
            Some(input) if is_plain && !graph[input.node].operation().gives_ref() => port = input,
            _ => return port,
        }
    }
}

impl Loop {
    /// Passes over nodes of the frame that have been removed since it was found.
    pub fn parse(graph: &Graph, frame: &Frame) -> Result<Self, Obstacle> {
        let present = |ids: &[NodeId]| ids.iter().copied().filter(|&id| graph.get(id).is_some()).collect::<Vec<_>>();
        let (enters, members) = (present(&frame.enters), present(&frame.members));
        require(!enters.iter().chain(&members).any(|&id| graph[id].is_pinned()), PINNED)?;
        let conds: Vec<_> = members.iter().copied().filter(|&id| graph[id].is(Flow::LoopCond)).collect();
        let [cond] = conds[..] else { return Err(IRREGULAR_LOOP) };
        require(enters.iter().chain([&cond]).all(|&id| graph[id].inputs().len() == 1), IRREGULAR_LOOP)?;

        let merges = members.iter().copied().filter(|&id| closes_loop(graph, id));
        let variables = merges.map(|merge| Variable::parse(graph, merge)).collect::<Result<Vec<_>, _>>()?;
        let numbers: HashMap<Port, usize> = variables.iter().map(|it| it.merge.into()).zip(0..).collect();
        let (invariants, firsts): (Vec<_>, Vec<_>) =
            enters.into_iter().partition(|&id| graph[id].operation().is_loop_invariant());
        let only_starts_variables = |&id: &NodeId| {
            let node = &graph[id];
            node.control_users().next().is_none() && node.uses().iter().all(|it| numbers.contains_key(&it.node.into()))
        };
        require(!variables.is_empty() && firsts.iter().all(only_starts_variables), IRREGULAR_LOOP)?;

        let mut parts = Self { cond, variables, invariants, exits: Vec::new() };
        for exit in present(&frame.exits) {
            let given = behind_identities(graph, graph[exit].input(0).ok_or(IRREGULAR_LOOP)?);
            let is_last_value = given.index == 0 && parts.steers(graph, given.node);
            require(is_last_value && graph[exit].control_count() == 0, IRREGULAR_LOOP)?;
            let value = behind_identities(graph, graph[given.node].input(0).ok_or(IRREGULAR_LOOP)?);
            parts.exits.push((exit, *numbers.get(&value).ok_or(IRREGULAR_LOOP)?));
        }
        Ok(parts)
    }

    /// Whether the node is one of the loop's own `Switch`es.
    pub fn steers(&self, graph: &Graph, id: NodeId) -> bool {
        let is_cond = |predicate| behind_identities(graph, predicate).node == self.cond;
        graph[id].is(Flow::Switch) && graph[id].input(1).is_some_and(is_cond)
    }
}

impl Variable {
    fn parse(graph: &Graph, merge: NodeId) -> Result<Self, Obstacle> {
        let [first, second] = graph[merge].exact_inputs().ok_or(IRREGULAR_LOOP)?.map(|port| port.node);
        let (enter, next) = if graph[first].is(Flow::Enter) { (first, second) } else { (second, first) };
        let starts = graph[enter].is(Flow::Enter) && !graph[enter].operation().is_loop_invariant();
        require(starts && graph[next].inputs().len() == 1 && graph[merge].control_count() == 0, IRREGULAR_LOOP)?;
        require(!graph[merge].operation().gives_ref(), "a reference to a variable goes round the loop")?;
        Ok(Self { enter, merge, next })
    }
}
