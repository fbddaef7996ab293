//! Turns TensorFlow 1's control flow into ops that call functions.
//!
//! One walk in execution order raises each cond and loop once all of it has been met, so inner ones go first. Each
//! step leaves a sound graph, and what cannot be raised simply stays.

mod conds;
mod loops;
mod outline;
mod regions;

use super::frames::{Frames, Step, closes_loop};
use super::{Obstacle, arrays};
use crate::analysis::Analysis;
use crate::graph::{Flow, Function, Graph, Library, Node, NodeId, Port};
use crate::ops::Operation;
use crate::support::{HashMap, IndexMap, interrupt, limits};
use crate::transforms::Transform;
use crate::{Log, Result};
use outline::NewFunctions;
use regions::{Region, Regions, Test};

pub(super) const TRANSFORM: Transform = Transform::new(
    "raise_control_flow",
    "Turns TensorFlow 1's conds, loops and TensorArrays into If, Case, While and TensorList ops, and names any that \
     must stay. Nodes behind them that no output needs are removed.",
    |graph, _, log| raise(graph, log),
);

/// Raises all that it can, in functions too, and warns of the rest.
pub(crate) fn raise(graph: &mut Graph, log: &mut Log) -> Result<()> {
    let has_work = |body: &Graph| body.nodes().any(|(_, node)| is_old_style(node));
    let bodies = graph.with_bodies().filter(|body| has_work(body)).count();
    if bodies == 0 {
        return Ok(());
    }
    let (library, called) = (graph.shared_library(), graph.called_functions());
    // Every body on a chain of calls may grow deeper, so they share what the limit leaves.
    let depth = deepest_call(&library);
    let mut functions = NewFunctions::new(&library, limits::NESTING.saturating_sub(depth) / bodies.min(depth + 1));
    let mut left = Leftovers::default();
    if has_work(graph) {
        raise_body(graph, &mut functions, &mut left)?;
    }
    for function in library.functions().filter(|it| called.contains(it.name()) && has_work(it.body())) {
        if function.is_template() {
            left.add("the function's types are left to its callers", function.name());
            continue;
        }
        let mut raised = function.clone();
        raise_body(raised.body_mut(), &mut functions, &mut left)?;
        graph.library_mut().insert(raised);
    }
    for function in functions.finish() {
        graph.library_mut().insert(function);
    }
    graph.remove_uncalled_functions(|name| called.contains(name));
    left.report(log);
    Ok(())
}

fn is_old_style(node: &Node) -> bool {
    node.flow().is_some() || arrays::is_array(node)
}

/// How deep the library's functions call each other.
fn deepest_call(library: &Library) -> usize {
    /// Recursive, but validation has limited how deep calls nest.
    fn depth<'a>(library: &'a Library, function: &'a Function, known: &mut HashMap<&'a str, usize>) -> usize {
        if let Some(&depth) = known.get(function.name()) {
            return depth;
        }
        let callees = function.body().nodes().flat_map(|(_, node)| library.named_by(node));
        let below = callees.map(|callee| depth(library, callee, known)).max().unwrap_or(0);
        known.insert(function.name(), below + 1);
        below + 1
    }
    let mut known = HashMap::default();
    library.functions().map(|function| depth(library, function, &mut known)).max().unwrap_or(0)
}

/// For each obstacle, how often it was met and where first.
#[derive(Default)]
struct Leftovers {
    reasons: IndexMap<Obstacle, (usize, String)>,
    count: usize,
}

impl Leftovers {
    fn add(&mut self, obstacle: Obstacle, name: &str) {
        self.reasons.entry(obstacle).or_insert_with(|| (0, name.to_owned())).0 += 1;
        self.count += 1;
    }

    fn report(self, log: &mut Log) {
        for (obstacle, (count, first)) in self.reasons {
            let others = if count > 1 { format!(" and {} more", count - 1) } else { String::new() };
            log.warn(format!("cannot raise `{first}`{others}: {obstacle}"));
        }
    }
}

fn raise_body(graph: &mut Graph, functions: &mut NewFunctions, left: &mut Leftovers) -> Result<()> {
    let earlier_obstacles = left.count;
    remove_unneeded(graph);
    let all_arrays: Vec<_> = graph.nodes().filter(|(_, node)| arrays::is_array(node)).map(|(id, _)| id).collect();
    for (array, obstacle) in arrays::turn_into_lists(graph, &all_arrays) {
        left.add(obstacle, graph[array].name());
    }
    let frames = Frames::of(graph);
    let steps = match frames.steps(graph) {
        Ok(steps) => steps,
        Err(enter) => {
            left.add("the loop waits for its own end", graph[enter].name());
            return Ok(());
        }
    };
    let mut raiser = Raiser {
        regions: Regions::new(frames.all.len()),
        graph,
        frames: &frames,
        functions,
        left,
        analysis: Analysis::default(),
        waiting: IndexMap::default(),
        waiting_merges: HashMap::default(),
        failed: HashMap::default(),
        loose_effects: HashMap::default(),
        entered_from: HashMap::default(),
        heights: HashMap::default(),
    };
    for step in steps {
        interrupt::check()?;
        match step {
            Step::Node(id) => raiser.visit(id),
            Step::Loop(frame) => raiser.finish_loop(frame),
        }
    }
    while let Some((&test, _)) = raiser.waiting.last() {
        raiser.finish_cond(test, None);
    }
    if left.count == earlier_obstacles
        && let Some((_, node)) = graph.nodes().find(|(_, node)| node.flow().is_some())
    {
        left.add("an output lies in its branch, or no Merge ends that", node.name());
    }
    Ok(())
}

/// A branch's unused pivots, and a loop's gradients, lead to no output and have no place in a function.
fn remove_unneeded(graph: &mut Graph) {
    if graph.outputs().is_empty() && !graph.is_function_body() {
        return;
    }
    let mut is_behind = vec![false; graph.id_bound()];
    for id in graph.execution_order() {
        is_behind[id.index()] = is_old_style(&graph[id]) || graph[id].predecessors().any(|it| is_behind[it.index()]);
    }
    let others: Vec<_> = graph.ids().into_iter().filter(|id| !is_behind[id.index()]).collect();
    graph.retain_needed(others);
}

/// The walk over one graph or function body.
struct Raiser<'a, 'l> {
    graph: &'a mut Graph,
    frames: &'a Frames,
    functions: &'a mut NewFunctions<'l>,
    left: &'a mut Leftovers,
    analysis: Analysis,
    regions: Regions,
    /// The `Merge`s that nothing met so far reads. Those of one test can become one op without closing a cycle.
    waiting: IndexMap<Test, Vec<NodeId>>,
    waiting_merges: HashMap<NodeId, Test>,
    /// A later cond of the same test may share nodes with one that stayed, so it stays too.
    failed: HashMap<Test, Obstacle>,
    /// By frame, the effects that a function runs though nothing waits for them.
    loose_effects: HashMap<usize, Vec<NodeId>>,
    /// By frame, the region around the loop.
    entered_from: HashMap<usize, Region>,
    /// How deep the new functions nest under each new op.
    heights: HashMap<NodeId, usize>,
}

impl Raiser<'_, '_> {
    fn visit(&mut self, id: NodeId) {
        let Some(node) = self.graph.get(id) else { return };
        let read: Vec<_> = node.predecessors().filter(|source| self.waiting_merges.contains_key(source)).collect();
        for merge in read {
            if let Some(&test) = self.waiting_merges.get(&merge) {
                self.finish_cond(test, None);
            }
        }
        let Some(node) = self.graph.get(id) else { return };
        match (node.flow(), self.frames.home(id)) {
            (Some(Flow::Enter), Some(frame)) => self.regions.place(self.graph, id, Regions::top_of(frame)),
            (Some(Flow::Merge), Some(frame)) if closes_loop(self.graph, id) => {
                self.regions.place(self.graph, id, Regions::top_of(frame));
            }
            (Some(Flow::Merge), _) => self.visit_merge(id),
            (Some(Flow::Exit), _) => match self.frames.left_by(id).and_then(|frame| self.entered_from.get(&frame)) {
                Some(&outside) => self.regions.place(self.graph, id, outside),
                None => self.regions.place_apart(id),
            },
            (Some(Flow::ControlTrigger), _) => {
                self.left.add("a ControlTrigger runs even after a branch that is not taken", node.name());
                self.regions.place_apart(id);
            }
            (Some(Flow::Switch), _) => {
                self.regions.place_by_edges(self.graph, id);
                self.bypass_controls(id);
            }
            _ => {
                self.regions.place_by_edges(self.graph, id);
                self.adopt_if_loose(id, self.frames.home(id));
            }
        }
    }

    /// A function runs an effect that nothing waits for, so that too must go into its cond or loop.
    fn adopt_if_loose(&mut self, id: NodeId, frame: Option<usize>) {
        let Some(node) = self.graph.get(id) else { return };
        if node.use_count() > 0 || node.is_pinned() || !self.graph.is_root(id) {
            return;
        }
        match (self.regions.branch(self.regions.of(id)), frame) {
            (Some((test, _)), _) if !test.steers_loop(self.graph) => {
                if let Some(raised) = self.finish_cond(test, Some(id)) {
                    self.adopt_if_loose(raised, frame);
                }
            }
            (_, Some(frame)) => self.loose_effects.entry(frame).or_default().push(id),
            _ => {}
        }
    }

    /// A control edge from a `Switch` belongs to neither branch, and says only that its inputs are there.
    fn bypass_controls(&mut self, switch: NodeId) {
        let users: Vec<_> = self.graph[switch].control_users().collect();
        if users.is_empty() {
            return;
        }
        let mut waits: Vec<_> = self.graph[switch].controls().collect();
        for input in self.graph[switch].inputs().collect::<Vec<_>>() {
            let source = &self.graph[input.node];
            // A loop's body must not wait for the condition, which goes into another function.
            if source.is(Flow::Switch) {
                waits.push(self.add_pivot(input));
            } else if !source.is(Flow::LoopCond) {
                waits.push(input.node);
            }
        }
        for user in users {
            self.graph.remove_control(user, switch);
            waits.iter().for_each(|&wait| self.graph.add_control(user, wait));
        }
        self.graph.remove_orphans([switch]);
    }

    /// A node that stands for one output of a `Switch` in control edges.
    fn add_pivot(&mut self, port: Port) -> NodeId {
        let switch = &self.graph[port.node];
        let (name, mut identity) = (format!("{}/branch_{}", switch.name(), port.index), Operation::new("Identity"));
        if let Some(dtype) = switch.attr("T") {
            identity = identity.with("T", dtype.clone());
        }
        let pivot = self.graph.add(&name, identity, [port]);
        self.regions.place_by_edges(self.graph, pivot);
        pivot
    }

    /// The height of a new op whose functions hold `nodes`.
    fn height_above<'n>(&self, nodes: impl Iterator<Item = &'n NodeId>) -> Result<usize, Obstacle> {
        let height = 1 + nodes.filter_map(|id| self.heights.get(id)).max().unwrap_or(&0);
        super::require(height <= self.functions.most_levels, "its functions would nest past the limit")?;
        Ok(height)
    }

    /// Has `values` stand for the outputs of a `Merge` or an `Exit`. They are outputs of `raised`.
    fn hand_over(&mut self, id: NodeId, raised: NodeId, values: &[Port]) -> Vec<NodeId> {
        let graph = &mut *self.graph;
        if graph[id].is_pinned() {
            let mut dtypes: Vec<_> = graph[id].operation().output_dtypes().into_iter().flatten().flatten().collect();
            dtypes.truncate(values.len());
            let holder = match dtypes[..] {
                [dtype] => Operation::new("Identity").with("T", dtype),
                _ => Operation::new("IdentityN").with("T", dtypes),
            };
            let sources = graph.disconnect(id);
            graph.set_operation(id, holder);
            graph.set_inputs(id, values.iter().copied());
            return sources;
        }
        for (index, &value) in (0..).zip(values) {
            graph.redirect(id.port(index), value);
        }
        for user in graph[id].control_users().collect::<Vec<_>>() {
            graph.remove_control(user, id);
            graph.add_control(user, raised);
        }
        graph.remove(id)
    }

    /// Removes nodes that only each other read, and then what only they or `loosened` needed.
    fn remove_all(&mut self, nodes: &[NodeId], mut loosened: Vec<NodeId>) {
        loosened.extend(nodes.iter().flat_map(|&id| self.graph.disconnect(id)));
        for &id in nodes {
            self.graph.remove(id);
        }
        self.graph.remove_orphans(loosened);
    }
}

/// Whether anything takes a `Merge`'s second output, the number of its live input.
fn tells_live_input(graph: &Graph, merge: NodeId) -> bool {
    let node = &graph[merge];
    graph.readers(merge.port(1)).next().is_some() || node.fetched_ports().contains(&1) || node.fed_ports().contains(&1)
}
