//! Drops the hint that has TensorFlow lower branches and loops, which tools such as tf2onnx trip over.
//!
//! A lowered node runs only the parts that something needs. Without the hint it waits for all of its inputs and runs
//! all of its effects, in an order that the lowered form allows too. So the hints can go if lowering leaves out no
//! effect and no unfed placeholder. They go everywhere or nowhere, since a node that is not lowered runs all that is
//! nested in it whole as well.

use crate::analysis::{Analysis, Scope};
use crate::graph::{Function, Graph, Node, NodeId, Port};
use crate::ops::{Control, Impact, LOWERING_HINT};
use crate::support::{HashMap, HashSet, limits};
use crate::{Log, Result};

pub(super) fn drop_hints(graph: &mut Graph, log: &mut Log) -> Result<()> {
    if !graph.with_bodies().flat_map(Graph::nodes).any(|(_, node)| node.operation().is_lowered()) {
        return Ok(());
    }
    if let Err(reason) = check_lowering_is_idle(graph) {
        log.note(format!("`{LOWERING_HINT}` stays, though some converters trip over it: {reason}"));
        return Ok(());
    }
    graph.edit_with_bodies(|body| {
        for id in body.ids() {
            if body[id].operation().is_lowered() {
                body.operation_mut(id).attrs_mut().remove(LOWERING_HINT);
            }
        }
        Ok(())
    })
}

fn check_lowering_is_idle(graph: &Graph) -> Result<(), String> {
    let mut walk = Walk::new(graph);
    walk.finish()?;
    for instance in &walk.instances {
        let analysis = Analysis::default();
        let has_own_branches = instance.body.nodes().any(|(_, node)| node.flow().is_some());
        for (id, node) in instance.body.nodes() {
            let is_unfed = node.is_placeholder() && !node.is_fed() && node.input(0).is_none();
            if !instance.runs[id.index()] && (is_unfed || graph.library().impact(node) >= Impact::Acts) {
                return Err(format!("without it, `{}` would have to run", node.name()));
            }
            if has_own_branches
                && node.operation().is_lowered()
                && analysis.view(instance.body).place(id).scope != Scope::ALWAYS
            {
                return Err(format!("`{}` may be given a dead input", node.name()));
            }
        }
    }
    Ok(())
}

/// The graph, or the copy of a function that lowering one node makes.
struct Instance<'g> {
    body: &'g Graph,
    /// By node index.
    runs: Vec<bool>,
    /// The lowered node, and the instance that it is in.
    caller: Option<(usize, NodeId)>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Need {
    Output(Port),
    /// What a control edge from the node waits for.
    Finished(NodeId),
}

/// A lowered node that runs.
struct Lowered<'g> {
    is_loop: bool,
    /// The functions that give its outputs, the branches or a loop's body, each with its instance.
    givers: Vec<(usize, &'g Function, Vec<Port>)>,
}

/// Finds what runs once every hint is followed, from the outputs back.
struct Walk<'g> {
    graph: &'g Graph,
    instances: Vec<Instance<'g>>,
    lowered: HashMap<(usize, NodeId), Lowered<'g>>,
    pending: Vec<(usize, Need)>,
    seen: HashSet<(usize, Need)>,
    copied_nodes: usize,
}

impl<'g> Walk<'g> {
    fn new(graph: &'g Graph) -> Self {
        let mut pending = Vec::new();
        for output in graph.outputs() {
            let ports = (0..graph.output_count(output.node).unwrap_or(0)).map(|index| output.node.port(index as u32));
            // A node that is fetched gives all of its outputs.
            pending.extend(ports.map(Need::Output).chain([Need::Finished(output.node)]).map(|need| (0, need)));
        }
        let instances = vec![Instance { body: graph, runs: vec![false; graph.id_bound()], caller: None }];
        Self { graph, instances, lowered: HashMap::default(), pending, seen: HashSet::default(), copied_nodes: 0 }
    }

    fn finish(&mut self) -> Result<(), String> {
        while let Some((instance, need)) = self.pending.pop() {
            if !self.seen.insert((instance, need)) {
                continue;
            }
            let (Need::Output(Port { node: id, .. }) | Need::Finished(id)) = need;
            if !std::mem::replace(&mut self.instances[instance].runs[id.index()], true) {
                self.start(instance, id)?;
            }
            self.follow_into_functions(instance, id, need);
        }
        Ok(())
    }

    /// Notes what a node needs in order to run at all.
    fn start(&mut self, instance: usize, id: NodeId) -> Result<(), String> {
        let node = &self.instances[instance].body[id];
        if node.op() == "_Arg" {
            self.follow_argument(instance, node);
            return Ok(());
        }
        self.pending.extend(node.controls().map(|control| (instance, Need::Finished(control))));
        let awaited = match node.operation().control() {
            Some(control) if node.operation().is_lowered() => {
                self.lower(instance, id, &control)?;
                control.first_argument()
            }
            _ => node.inputs().len(),
        };
        self.pending.extend(node.inputs().take(awaited).map(|input| (instance, Need::Output(input))));
        Ok(())
    }

    fn lower(&mut self, outer: usize, id: NodeId, control: &Control) -> Result<(), String> {
        let is_loop = matches!(control, Control::Loop { .. });
        let mut givers = Vec::new();
        for (position, named) in control.functions().into_iter().enumerate() {
            let function = self.graph.library().get(&named.name);
            let function = function.ok_or_else(|| format!("the function `{}` is missing", named.name))?;
            let (body, instance) = (function.body(), self.instances.len());
            self.copied_nodes += body.len();
            if self.copied_nodes > limits::INLINED_NODES {
                return Err("the branches and loops are too many to follow".into());
            }
            self.instances.push(Instance { body, runs: vec![false; body.id_bound()], caller: Some((outer, id)) });
            if is_loop && position == 0 {
                self.pending.extend(function.results().map(|condition| (instance, Need::Output(condition))));
                continue;
            }
            if is_loop {
                // Each pass waits for the effects that the pass before declares.
                self.pending.extend(function.control_results().map(|effect| (instance, Need::Finished(effect))));
            }
            givers.push((instance, function, function.results().collect()));
        }
        self.lowered.insert((outer, id), Lowered { is_loop, givers });
        Ok(())
    }

    fn follow_into_functions(&mut self, outer: usize, id: NodeId, need: Need) {
        let Some(Lowered { is_loop, givers }) = self.lowered.get(&(outer, id)) else { return };
        for (instance, function, results) in givers {
            match need {
                Need::Output(Port { index, .. }) => {
                    self.pending.extend(results.get(index as usize).map(|&result| (*instance, Need::Output(result))));
                    if *is_loop {
                        let first_value = self.instances[outer].body[id].input(index as usize);
                        self.pending.extend(first_value.map(|input| (outer, Need::Output(input))));
                    }
                }
                Need::Finished(_) if *is_loop => {
                    self.pending.extend((0..results.len() as u32).map(|index| (outer, Need::Output(id.port(index)))));
                }
                Need::Finished(_) => {
                    self.pending.extend(function.control_results().map(|effect| (*instance, Need::Finished(effect))));
                }
            }
        }
    }

    fn follow_argument(&mut self, instance: usize, argument: &Node) {
        let position = argument.attr("index").and_then(|index| index.int());
        let (Some((outer, caller)), Some(position)) = (self.instances[instance].caller, position) else { return };
        let needed = if self.lowered[&(outer, caller)].is_loop {
            // A loop variable takes its first value and all later ones, just as its output does.
            Some(caller.port(position as u32))
        } else {
            self.instances[outer].body[caller].input(1 + position as usize)
        };
        self.pending.extend(needed.map(|port| (outer, Need::Output(port))));
    }
}
