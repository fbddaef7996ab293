//! Assertions go first. That leaves conds and arithmetic that other nodes only wait for, and those give way to what
//! they waited for themselves, so that branches, loops and effects stay as they were.

use crate::analysis::{Scope, View};
use crate::graph::{Flow, Graph, Node, NodeId, Port};
use crate::ops::{Class, Impact, Operation};
use crate::pattern::{Editor, Pattern, Rewrite, Rule, apply_rules, sweep};
use crate::support::words::plural;
use crate::support::{HashSet, IndexSet, interrupt};
use crate::tensor::DType;
use crate::transforms::cleanup::remove_pass_through::idle_controls;
use crate::transforms::{Args, Transform};
use crate::{Log, Result};

pub(super) const TRANSFORM: Transform = Transform::new(
    "remove_asserts",
    "Removes every Assert, in functions and loops too, with the conds and the arithmetic that only assertions need. \
     Data that an assertion would have refused is then computed with. Other effects stay, in their order.",
    run,
)
.changes("a run that would fail goes on");

/// A cond with more nodes is no guard of an assertion, and is not searched to its end.
const LARGEST_GUARD: usize = 1024;

fn count_asserts(graph: &Graph) -> usize {
    graph.with_bodies().flat_map(Graph::nodes).filter(|(_, node)| node.op() == "Assert").count()
}

fn run(graph: &mut Graph, _: &Args, log: &mut Log) -> Result<()> {
    let before = count_asserts(graph);
    if before == 0 {
        return Ok(());
    }
    let guards = guards(graph);
    let rule = Rule::new("assertions", Pattern::op("Assert"), |_, found| Ok(Rewrite::forward_each(found.root(), [])));
    apply_rules(graph, &[rule], log)?;
    graph.edit_with_bodies(|body| remove_idle_nodes(body, &guards))?;
    for mut function in graph.library().functions().cloned().collect::<Vec<_>>() {
        if function.remove_empty_control_results() {
            graph.library_mut().insert(function);
        }
    }
    log.note(format!("{} removed", plural(before - count_asserts(graph), "assertion")));
    Ok(())
}

/// The nodes that only pass on that an assertion has run. Unlike others, these may go even if nothing waits for them.
fn guards(graph: &Graph) -> HashSet<NodeId> {
    let asserts = |node: &Node| node.op() == "Assert";
    let is_guard = |node: &Node| {
        let mut bodies = graph.library().named_by(node).map(|function| function.body());
        node.is_a(Class::Branch) && bodies.any(|body| body.nodes().any(|(_, node)| asserts(node)))
    };
    let mut pending: Vec<_> = graph.nodes().filter(|(_, it)| asserts(it) || is_guard(it)).map(|(id, _)| id).collect();
    let mut found = HashSet::default();
    while let Some(id) = pending.pop() {
        if found.insert(id) {
            let next = graph[id].uses().iter().map(|used| used.node).chain(graph[id].control_users());
            // An `Identity` of other data that waits for an assertion is a result.
            let passes_on = |&next: &NodeId| match graph[next].input(0) {
                Some(input) if graph[next].op() == "Identity" => input.node == id || is_pivot(graph, input.node),
                _ => graph[next].is(Flow::Merge),
            };
            pending.extend(next.filter(passes_on));
        }
    }
    found.retain(|&id| graph[id].attr("T").is_none_or(|dtype| dtype.dtype() == Some(DType::BOOL)));
    found
}

fn is_pivot(graph: &Graph, id: NodeId) -> bool {
    graph[id].op() == "Identity" && graph[id].inputs().any(|input| graph[input.node].is(Flow::Switch))
}

fn remove_idle_nodes(body: &mut Graph, guards: &HashSet<NodeId>) -> Result<()> {
    if body.surroundings().is_differentiated {
        return Ok(());
    }
    let order = body.execution_order();
    let mut editor = Editor::new(body);
    for id in order.into_iter().rev() {
        interrupt::check()?;
        let Some(node) = editor.graph.get(id) else { continue };
        let is_wanted = node.is_pinned() || (node.use_count() == 0 && !guards.contains(&id));
        if !node.uses().is_empty() || node.is_fed() || (is_wanted && !editor.graph.is_function_body()) {
            continue;
        }
        if node.is(Flow::Merge) {
            let Some(entries) = Entries::of_cond(editor.view(), id) else { continue };
            entries.connect(editor.graph, id);
        } else if !only_computes(editor.graph, node) || stands_for_an_output(editor.view(), node) {
            continue;
        }
        // The editor keeps of the edges whatever they say about branches and effects.
        editor.graph.set_operation(id, Operation::new("NoOp"));
        editor.apply(Rewrite::forward_each(id, [])).ok();
    }
    editor.finish();
    sweep(body, &[idle_controls()], &mut Log::default())
}

/// Whether all that the node does is to give values.
fn only_computes(graph: &Graph, node: &Node) -> bool {
    let library = graph.library();
    let reads = node.is_a(Class::ReadsVariable) || node.is_a(Class::ReadsState) || library.control(node).is_some();
    node.operation().is_pure() || (reads && library.impact(node) <= Impact::Reads)
}

/// Control edges need such a node, as they cannot name one output of another.
fn stands_for_an_output(view: View, node: &Node) -> bool {
    let is_apart = |port: Port| {
        let source = &view[port.node];
        source.is(Flow::Switch)
            || (view.library().runs_in_parts(source) && view.library().impact(source) > Impact::Reads)
    };
    node.op() == "Identity" && !node.is_pinned() && node.control_count() == 0 && node.inputs().any(is_apart)
}

/// The edges that lead into the branches of a TensorFlow 1 cond.
#[derive(Default)]
struct Entries {
    values: IndexSet<Port>,
    controls: IndexSet<NodeId>,
}

impl Entries {
    /// If the branches have no effect, and the `Merge` is live exactly when these edges all are.
    fn of_cond(view: View, merge: NodeId) -> Option<Self> {
        let scope = view.place(merge).scope;
        let (mut entries, mut entered) = (Self::default(), Scope::ALWAYS);
        let (mut inside, mut next) = (IndexSet::from_iter([merge]), 0);
        while let Some(&id) = inside.get_index(next) {
            next += 1;
            let node = &view[id];
            let is_plain = node.is(Flow::Switch) || node.is(Flow::Merge) || only_computes(&view, node);
            if !is_plain || node.is_fed() || inside.len() > LARGEST_GUARD {
                return None;
            }
            let values = node.inputs().map(|port| (port.node, Some(port), view.port_place(port).scope));
            let controls = node.controls().map(|control| (control, None, view.place(control).scope));
            for (source, port, own) in values.chain(controls) {
                if view.is_back_edge(source, id) {
                    return None;
                }
                if !view.implies(scope, own) {
                    inside.insert(source);
                    continue;
                }
                entered = view.join(entered, own);
                match port {
                    Some(port) => entries.values.insert(port),
                    None => entries.controls.insert(source),
                };
            }
        }
        view.implies(entered, scope).then_some(entries)
    }

    /// Gives the `Merge` these edges in place of its own.
    fn connect(self, graph: &mut Graph, merge: NodeId) {
        let branches = graph.disconnect(merge);
        graph.set_inputs(merge, self.values);
        self.controls.into_iter().for_each(|control| graph.add_control(merge, control));
        graph.remove_orphans(branches);
    }
}

#[cfg(test)]
mod tests;
