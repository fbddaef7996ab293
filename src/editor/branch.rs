//! Resolves a `Switch`, and removes what that leaves dead.
//!
//! A `Merge` may lose its inputs one by one, thousands of times. So a lost input first points at one shared
//! tombstone, and the `Merge` is rebuilt once, when the driver reaches it.

use super::{Editor, Skip};
use crate::graph::{Flow, NodeId, Port, Use};
use crate::ops::Operation;
use crate::support::{HashMap, IndexSet};
use crate::tensor::{DType, Tensor};

#[derive(Default)]
pub(super) struct DeadInputs {
    tombstone: Option<NodeId>,
    /// For each `Merge` that has lost an input, how many it has left, back edges aside.
    live_counts: HashMap<NodeId, usize>,
}

/// What dies with some outputs of a `Switch`.
#[derive(Default)]
struct Casualties {
    nodes: IndexSet<NodeId>,
    merge_inputs: Vec<Use>,
    live_counts: HashMap<NodeId, usize>,
}

impl Editor<'_> {
    pub(super) fn take_branch(&mut self, switch: NodeId, taken: u32) -> Result<(), Skip> {
        let Some(data) = self.graph[switch].input(0) else { return Err(Skip::SILENTLY) };
        Skip::unless(self.view().dtype(switch.into()).is_some(), "its dtype is not known")?;
        let casualties = self.casualties(switch, taken)?;
        self.remove_dead(casualties);
        let is_pivot = |&id: &NodeId| self.graph[id].op() == "Identity" && self.graph[id].uses().is_empty();
        let Some(node) = self.graph.get(switch) else { return Ok(()) };
        let pivots: Vec<_> = node.uses().iter().map(|used| used.node).filter(is_pivot).collect();
        self.forward(switch, (0..=taken).map(|output| (output == taken).then(|| data.into())).collect())?;
        for pivot in pivots {
            self.graph.remove_orphans([pivot]);
            if self.graph.get(pivot).is_some() {
                // One that an enclosing branch still needs stays.
                self.bypass(pivot).ok();
            }
        }
        self.graph.remove_orphans([switch]);
        Ok(())
    }

    fn casualties(&self, switch: NodeId, taken: u32) -> Result<Casualties, Skip> {
        let graph = &*self.graph;
        let never_runs = |id: NodeId| {
            let (name, switch) = (graph[id].name(), graph[switch].name());
            let role = if graph[id].is_fed() { "input" } else { "output" };
            Skip::fatal(format!(
                "the {role} `{name}` is dead: it lies in a branch that `{switch}` never takes; leave it out of --{role}s, \
                 or freeze the flag to its other value"
            ))
        };
        if graph[switch].fetched_ports().iter().any(|&output| output != taken) {
            return Err(never_runs(switch));
        }
        let mut dead = Casualties::default();
        let mut edges: Vec<_> =
            graph[switch].uses().iter().copied().filter(|&it| graph.source(it).index != taken).collect();
        let mut visited = 0;
        loop {
            for used in edges.drain(..) {
                if !graph[used.node].is(Flow::Merge) || self.loses_last_input(used, &mut dead) {
                    dead.nodes.insert(used.node);
                }
            }
            let Some(&id) = dead.nodes.get_index(visited) else { return Ok(dead) };
            visited += 1;
            if graph[id].is_pinned() {
                return Err(never_runs(id));
            }
            edges.extend(graph[id].uses());
            for user in graph[id].control_users() {
                match graph[user].flow() {
                    Some(Flow::Merge) => {}
                    Some(Flow::ControlTrigger) => {
                        let is_in_loop = self.view().is_in_loop(self.view().place(switch).scope);
                        Skip::unless(!is_in_loop, "a ControlTrigger in its loop waits for the dead branch")?;
                    }
                    _ => drop(dead.nodes.insert(user)),
                }
            }
        }
    }

    /// Notes that an input of a `Merge` is dead, and says whether the `Merge` now is.
    fn loses_last_input(&self, used: Use, dead: &mut Casualties) -> bool {
        let (graph, merge) = (&*self.graph, used.node);
        let is_forward = |source: Port| !graph.is_back_edge(source.node, merge);
        let earlier = || self.dead_inputs.live_counts.get(&merge).copied();
        let initial = || earlier().unwrap_or_else(|| graph[merge].inputs().filter(|&it| is_forward(it)).count());
        let live = dead.live_counts.entry(merge).or_insert_with(initial);
        *live -= usize::from(is_forward(graph.source(used)));
        dead.merge_inputs.push(used);
        *live == 0
    }

    fn remove_dead(&mut self, dead: Casualties) {
        let graph = &mut *self.graph;
        let mut loosened = Vec::new();
        for used in dead.merge_inputs {
            loosened.push(graph.source(used).node);
            let tombstone = self.dead_inputs.tombstone.filter(|&id| graph.get(id).is_some());
            let tombstone = tombstone.unwrap_or_else(|| graph.add("<dead>", Operation::new("NoOp"), []));
            self.dead_inputs.tombstone = Some(tombstone);
            graph.set_source(used, tombstone.into());
        }
        self.dead_inputs.live_counts.extend(dead.live_counts);
        loosened.extend(dead.nodes.iter().flat_map(|&id| graph.disconnect(id)));
        for id in dead.nodes {
            for user in graph[id].control_users().collect::<Vec<_>>() {
                graph.remove_control(user, id);
            }
            graph.remove(id);
        }
        graph.remove_orphans(loosened);
    }

    /// Rebuilds a `Merge` that has lost inputs, and returns the nodes worth a new look. `None` for any other node.
    pub fn drop_dead_inputs(&mut self, merge: NodeId) -> Option<Vec<NodeId>> {
        let tombstone = self.dead_inputs.tombstone?;
        self.dead_inputs.live_counts.remove(&merge)?;
        let node = self.graph.get(merge)?;
        let (numbers, live): (Vec<i32>, Vec<Port>) =
            (0..).zip(node.inputs()).filter(|(_, it)| it.node != tombstone).unzip();
        let operation = node.operation().clone().with("N", live.len() as i64);
        self.analysis.forget(merge);
        if !self.needed_ports(merge).any(|output| output == 1) {
            self.graph.set_operation(merge, operation);
            self.graph.set_inputs(merge, live);
            return Some(vec![merge]);
        }

        // Output 1 must go on reporting the old input numbers.
        let dtype =
            self.view().dtype(live[0]).or(operation.attr("T").and_then(|it| it.dtype())).unwrap_or(DType::FLOAT);
        let (name, controls) = (node.name().to_owned(), node.controls().collect::<Vec<_>>());
        let graph = &mut *self.graph;
        let smaller = graph.add(&format!("{name}/live"), operation, live);
        controls.into_iter().for_each(|control| graph.add_control(smaller, control));
        let numbers = if let [only] = numbers[..] { Tensor::scalar(only) } else { Tensor::vector(numbers) };
        let is_table = numbers.rank() == 1;
        let numbers = graph.add(&format!("{name}/numbers"), Operation::constant(numbers), []);
        graph.add_control(numbers, smaller);
        let lookup = Operation::new("Gather").with("Tparams", DType::INT32).with("Tindices", DType::INT32);
        let number = if is_table {
            graph.add(&format!("{name}/number"), lookup, [numbers.into(), smaller.port(1)])
        } else {
            numbers
        };
        graph.disconnect(merge);
        graph.set_operation(merge, Operation::new("IdentityN").with("T", vec![dtype, DType::INT32]));
        graph.set_inputs(merge, [smaller.into(), number.into()]);
        self.bypass(merge).ok();
        Some(vec![smaller, number, merge])
    }

    /// Deals with merges that the driver had passed when they lost a back edge.
    pub(super) fn bury_tombstone(&mut self) {
        let mut merges: Vec<_> = self.dead_inputs.live_counts.keys().copied().collect();
        merges.sort_unstable();
        for merge in merges {
            self.drop_dead_inputs(merge);
        }
        if let Some(tombstone) = self.dead_inputs.tombstone.filter(|&id| self.graph.get(id).is_some()) {
            self.graph.remove(tombstone);
        }
    }
}
