//! Turns a `TensorArray` into a `TensorList`.
//!
//! An array is state behind a handle, and a float, its *flow*, puts the ops on it in order. A list is a value. It takes
//! the flow's way through the conds and loops, and the handle goes.

mod translate;

use super::frames::{Frames, closes_loop};
use super::{Obstacle, require};
use crate::analysis::Analysis;
use crate::graph::{Flow, Graph, Node, NodeId, Port};
use crate::ops::Class;
use crate::support::{HashMap, HashSet, IndexSet};
use crate::tensor::DType;
use translate::{Input, ListOp, translate};

const ESCAPES: Obstacle = "the TensorArray's handle or flow is used as no list can be, such as for a gradient";
const UNORDERED: Obstacle = "something other than its flow orders the ops on the TensorArray";

/// Whether the node makes a `TensorArray`.
pub(super) fn is_array(node: &Node) -> bool {
    node.is_a(Class::MakesArray)
}

fn writes(node: &Node) -> bool {
    node.is_a(Class::WritesArray)
}

/// Whether the op only passes a handle or a flow on.
pub(super) fn carries(node: &Node) -> bool {
    node.op() == "Identity" || node.flow().is_some_and(|flow| !matches!(flow, Flow::LoopCond | Flow::ControlTrigger))
}

/// All that touches one array.
struct Array {
    creation: NodeId,
    carriers: IndexSet<NodeId>,
    /// The nodes that give its flow.
    flows: IndexSet<NodeId>,
    ops: IndexSet<NodeId>,
}

/// Changes those of `arrays` that it can, and returns the others.
pub(super) fn turn_into_lists(graph: &mut Graph, arrays: &[NodeId]) -> Vec<(NodeId, Obstacle)> {
    if arrays.is_empty() {
        return Vec::new();
    }
    let (frames, analysis) = (Frames::of(graph), Analysis::default());
    let positions: HashMap<NodeId, usize> = graph.execution_order().into_iter().zip(1..).collect();
    let (mut plans, mut left) = (Vec::new(), Vec::new());
    for &creation in arrays {
        let plan = Array::find(graph, creation).and_then(|array| {
            array.check_order(graph, &positions)?;
            let ids = array.ops.iter().copied().chain([creation]);
            let ops = ids.map(|id| Ok((id, translate(analysis.view(graph), creation, id)?)));
            Ok((ops.collect::<Result<Vec<_>, Obstacle>>()?, array))
        });
        match plan {
            Ok(plan) => plans.push(plan),
            Err(obstacle) => left.push((creation, obstacle)),
        }
    }
    // A constant must hang on something to be in a loop, and a variable is there in every pass.
    let anchors: Vec<_> =
        frames.all.iter().map(|frame| frame.members.iter().copied().find(|&id| closes_loop(graph, id))).collect();
    let mut loosened = Vec::new();
    for (ops, array) in plans {
        for (id, op) in ops {
            loosened.extend(graph[id].predecessors());
            let anchor = frames.home(id).and_then(|frame| anchors[frame].or(graph[id].predecessor(0)));
            replace(graph, id, op, anchor);
        }
        graph.redirect(array.creation.port(1), array.creation.port(0));
        for carrier in array.carriers {
            let attrs = graph.operation_mut(carrier).attrs_mut();
            attrs.set("T", DType::VARIANT);
            attrs.remove("_output_shapes");
        }
    }
    graph.remove_orphans(loosened);
    left.retain(|&(array, _)| graph.get(array).is_some());
    left
}

fn replace(graph: &mut Graph, id: NodeId, op: ListOp, anchor: Option<NodeId>) {
    let mut inputs = Vec::new();
    for input in op.inputs {
        inputs.push(match input {
            Input::Tensor(port) => port,
            Input::Constant(role, value) => {
                let name = format!("{}/{role}", graph[id].name());
                let constant = graph.add(&name, crate::ops::Operation::constant(value), []);
                anchor.into_iter().for_each(|anchor| graph.add_control(constant, anchor));
                constant.into()
            }
        });
    }
    graph.set_operation(id, op.operation);
    graph.set_inputs(id, inputs);
}

impl Array {
    fn find(graph: &Graph, creation: NodeId) -> Result<Self, Obstacle> {
        require(graph[creation].op() == "TensorArrayV3", "only TensorArrayV3 can become a list")?;
        let (handles, ops) = follow(graph, creation.port(0), false)?;
        let (flows, ordered) = follow(graph, creation.port(1), true)?;
        let is_ordered = |id: &NodeId| ordered.contains(id) || graph[*id].op() == "TensorArrayCloseV3";
        require(ops.iter().all(is_ordered) && ordered.is_subset(&ops), ESCAPES)?;
        let is_fed = ops.iter().any(|&id| graph[id].is_fed());
        let is_pinned = is_fed || handles.iter().chain(&flows).any(|&id| graph[id].is_pinned());
        require(!is_pinned, "the TensorArray is an input or output")?;
        let carriers = handles.iter().chain(&flows).copied().filter(|&id| carries(&graph[id])).collect();
        Ok(Self { creation, carriers, flows, ops })
    }

    /// An op on a list sees only the writes that its flow has been through, so no other write may come before it.
    fn check_order(&self, graph: &Graph, positions: &HashMap<NodeId, usize>) -> Result<(), Obstacle> {
        let is_write = |id: NodeId| self.ops.contains(&id) && writes(&graph[id]);
        let mut nodes: Vec<_> = self.flows.union(&self.ops).copied().collect();
        nodes.sort_by_key(|id| positions[id]);
        // The position of the last write that each flow has been through, and of the last of all.
        let (mut seen_by, mut last_write) = (HashMap::<NodeId, usize>::default(), 0);
        for id in nodes {
            let node = &graph[id];
            let flows = node.inputs().skip(if carries(node) { 0 } else { node.inputs().len().saturating_sub(1) });
            let seen = flows.filter_map(|flow| seen_by.get(&flow.node).copied()).max().unwrap_or(0);
            if self.ops.contains(&id) && seen < last_write && node.op() != "TensorArrayCloseV3" {
                let (mut pending, mut met): (Vec<_>, _) = (node.predecessors().collect(), HashSet::default());
                while let Some(source) = pending.pop() {
                    if (seen + 1..positions[&id]).contains(&positions[&source]) && met.insert(source) {
                        require(!is_write(source), UNORDERED)?;
                        pending.extend(graph[source].predecessors().filter(|&it| !graph.is_back_edge(it, source)));
                    }
                }
            }
            if is_write(id) {
                require(!node.uses().is_empty(), UNORDERED)?;
                last_write = positions[&id];
            }
            seen_by.insert(id, if is_write(id) { last_write } else { seen });
        }
        Ok(())
    }
}

/// The nodes that give an array's handle, or else its flow, and the ops that take it.
fn follow(graph: &Graph, start: Port, is_flow: bool) -> Result<(IndexSet<NodeId>, IndexSet<NodeId>), Obstacle> {
    let (mut givers, mut ops) = (IndexSet::from_iter([start.node]), IndexSet::default());
    let gives = |port: Port| {
        if port.node == start.node { port == start } else { port.index == 0 || graph[port.node].is(Flow::Switch) }
    };
    let mut visited = 0;
    while let Some(&giver) = givers.get_index(visited) {
        visited += 1;
        for &used in graph[giver].uses().iter().filter(|&&used| gives(graph.source(used))) {
            let reader = &graph[used.node];
            if carries(reader) {
                givers.insert(used.node);
                continue;
            }
            let place = if is_flow { reader.inputs().len() - 1 } else { 0 };
            require(used.input as usize == place && reader.is_a(Class::ArrayOp), ESCAPES)?;
            ops.insert(used.node);
            if is_flow && writes(reader) {
                givers.insert(used.node);
            }
        }
    }
    for node in givers.iter().map(|&id| &graph[id]).filter(|node| carries(node)) {
        let mut carried = node.inputs().take(if node.is(Flow::Merge) { usize::MAX } else { 1 });
        require(carried.all(|input| givers.contains(&input.node) && gives(input)), ESCAPES)?;
    }
    Ok((givers, ops))
}
