//! Unrolls a TensorFlow 1 loop. The conds and loops inside it are copied as they are.
//!
//! The loop's own nodes first become `Identity`s, which leaves one pass in a straight line. That is the last pass, and
//! its copies go before it.

use super::count::{self, Part};
use super::{Budget, Round, STATEFUL_CONDITION, check_copyable};
use crate::analysis::Analysis;
use crate::graph::{Graph, NodeId, Port};
use crate::ops::Operation;
use crate::pattern::View;
use crate::support::{HashMap, HashSet, IndexSet};
use crate::transforms::control::frames::{Frames, IRREGULAR_LOOP, Loop};
use crate::transforms::control::{Obstacle, arrays, is_stateful, require, scope_of};

/// A loop that can be unrolled.
struct Counted {
    parts: Loop,
    steps: usize,
    members: Vec<NodeId>,
    switches: Vec<NodeId>,
    /// The `Enter`s that come after an effect, which every pass and result waited for through the condition.
    after_effects: Vec<NodeId>,
    /// The invariants that are live even when the loop is not.
    from_outer_branches: Vec<NodeId>,
    content: Content,
}

/// What a loop holds, with the loops inside it.
#[derive(Clone, Copy, Default)]
struct Content {
    nodes: usize,
    has_state: bool,
}

pub(super) fn unroll(graph: &mut Graph, budget: &mut Budget, round: &mut Round) {
    let mut loops = survey(graph, budget.steps);
    // As lists, the arrays are no effects, and they can dissolve.
    let counted = loops.iter().filter_map(|(_, counted)| counted.as_ref().ok());
    let revision = graph.revision();
    let entering = arrays_entering(graph, counted.flat_map(|counted| &counted.parts.invariants).copied());
    arrays::turn_into_lists(graph, &entering);
    if graph.revision() != revision {
        loops = survey(graph, budget.steps);
    }

    // Inner loops go first, and nothing around a loop is removed until the end.
    let mut loosened = Vec::new();
    for (name, counted) in loops.into_iter().rev() {
        match counted.and_then(|counted| unroll_loop(graph, &counted, budget, round)) {
            Ok(touched) => loosened.extend(touched),
            Err(obstacle) => round.left.push((name, obstacle)),
        }
    }
    if !loosened.is_empty() {
        graph.remove_orphans(loosened);
        let sinks: Vec<_> = graph.nodes().filter(|(_, node)| node.use_count() == 0).map(|(id, _)| id).collect();
        graph.retain_needed(sinks);
    }
}

fn arrays_entering(graph: &Graph, enters: impl Iterator<Item = NodeId>) -> Vec<NodeId> {
    let (mut found, mut seen) = (Vec::new(), HashSet::default());
    for mut id in enters {
        while seen.insert(id) {
            match graph[id].input(0) {
                Some(input) if arrays::carries(&graph[id]) => id = input.node,
                _ if arrays::is_array(&graph[id]) => found.push(id),
                _ => {}
            }
        }
    }
    found
}

/// Each loop by name, before those inside it.
fn survey(graph: &Graph, most_steps: usize) -> Vec<(String, Result<Counted, Obstacle>)> {
    let (frames, analysis) = (Frames::of(graph), Analysis::default());
    let mut contents = vec![Content::default(); frames.all.len()];
    for (index, frame) in frames.all.iter().enumerate().rev() {
        let inner = frame.children.iter().map(|&child| contents[child]);
        contents[index] = Content {
            nodes: frame.members.len() + inner.clone().map(|it| it.nodes).sum::<usize>(),
            has_state: frame.members.iter().any(|&id| is_stateful(&graph[id])) || inner.clone().any(|it| it.has_state),
        };
    }
    let named = |index: usize| {
        let counted = count_steps(analysis.view(graph), &frames, index, &contents, most_steps);
        (graph[frames.all[index].enters[0]].name().to_owned(), counted)
    };
    (0..frames.all.len()).map(named).collect()
}

fn count_steps(
    view: View,
    frames: &Frames,
    index: usize,
    contents: &[Content],
    most: usize,
) -> Result<Counted, Obstacle> {
    let (graph, frame) = (&*view, &frames.all[index]);
    let parts = Loop::parse(graph, frame)?;
    let (variables, invariants) = (parts.variables.iter(), parts.invariants.iter().copied());
    let given: Vec<_> = variables.clone().map(|it| it.merge).chain(invariants.clone()).collect();
    let enters: Vec<_> = variables.clone().map(|it| it.enter).chain(invariants.clone()).collect();
    let cond = Part { graph, given: given.clone(), results: vec![parts.cond.into()] };
    let body = Part { graph, given, results: variables.clone().map(|it| it.next.into()).collect() };
    let steps = count::steps(&cond, &body, |number| view.fact(enters[number].into()), most)?;

    let switches: IndexSet<_> = frame.members.iter().copied().filter(|&id| parts.steers(graph, id)).collect();
    let in_body = body_nodes(graph, frames, index, &switches);
    let is_plain = |merge: NodeId| graph.readers(merge.port(1)).next().is_none();
    require(variables.clone().all(|it| in_body.contains(&it.next) && is_plain(it.merge)), IRREGULAR_LOOP)?;
    let holds_state =
        |id: NodeId| is_stateful(&graph[id]) || frames.left_by(id).is_some_and(|inner| contents[inner].has_state);
    require(frame.members.iter().all(|&id| in_body.contains(&id) || !holds_state(id)), STATEFUL_CONDITION)?;

    let entered = |enter: NodeId| scope_of(view, graph[enter].inputs(), graph[enter].controls());
    let outside = entered(enters[0]);
    let is_regular = variables.clone().all(|it| entered(it.enter) == outside)
        && invariants.clone().all(|enter| view.implies(outside, entered(enter)));
    require(is_regular, "the loop is entered from different branches")?;
    Ok(Counted {
        steps,
        members: frame.members.clone(),
        switches: switches.into_iter().collect(),
        after_effects: enters.into_iter().filter(|&enter| view.place(enter).effects.is_some()).collect(),
        from_outer_branches: invariants.filter(|&enter| entered(enter) != outside).collect(),
        content: contents[index],
        parts,
    })
}

/// The members of a frame that run only when the condition holds.
fn body_nodes(graph: &Graph, frames: &Frames, index: usize, switches: &IndexSet<NodeId>) -> HashSet<NodeId> {
    let mut in_body = HashSet::default();
    for &id in &frames.all[index].members {
        // An inner loop is where it is entered.
        let node = &graph[frames.left_by(id).map_or(id, |inner| frames.all[inner].enters[0])];
        let starts_body = node.inputs().any(|input| input.index == 1 && switches.contains(&input.node));
        let follows = |source| in_body.contains(&source) && !graph.is_back_edge(source, id);
        if starts_body || node.predecessors().any(follows) {
            in_body.insert(id);
        }
    }
    in_body
}

/// All nodes between a loop's `Enter`s and its `Exit`s.
fn inside(graph: &Graph, parts: &Loop) -> IndexSet<NodeId> {
    let exits: HashSet<_> = parts.exits.iter().map(|&(exit, _)| exit).collect();
    let mut pending: Vec<_> = parts.variables.iter().map(|it| it.enter).chain(parts.invariants.clone()).collect();
    let mut nodes = IndexSet::default();
    while let Some(id) = pending.pop() {
        let users = graph[id].uses().iter().map(|used| used.node).chain(graph[id].control_users());
        pending.extend(users.filter(|user| !exits.contains(user) && nodes.insert(*user)));
    }
    nodes.sort_unstable();
    nodes
}

/// Makes a node an `Identity` of `input`.
fn pass_on(graph: &mut Graph, id: NodeId, input: Port) {
    let mut identity = Operation::new(if graph[id].operation().gives_ref() { "RefIdentity" } else { "Identity" });
    if let Some(dtype) = graph[id].operation().plain_output_dtype(0) {
        identity = identity.with("T", dtype);
    }
    graph.set_operation(id, identity);
    graph.set_inputs(id, [input]);
}

/// Returns the nodes that may have lost their last reader.
fn unroll_loop(
    graph: &mut Graph,
    counted: &Counted,
    budget: &mut Budget,
    round: &mut Round,
) -> Result<Vec<NodeId>, Obstacle> {
    let Counted { parts, steps, .. } = counted;
    // A deep nest stays linear, as no list of nodes is made for a loop that is too large or runs once.
    budget.left_after(*steps, counted.content.nodes)?;
    let mut pass = if *steps == 1 { IndexSet::default() } else { inside(graph, parts) };
    if *steps > 1 {
        check_copyable(graph.library(), pass.iter().map(|&id| &graph[id]))?;
    }
    budget.spend(*steps, pass.len())?;
    let mut touched = straighten(graph, counted);
    round.edited.extend(touched.iter().chain(&counted.members).chain(parts.exits.iter().map(|(exit, _)| exit)));

    // What each pass starts from, and what it waits for.
    let mut values: Vec<_> = parts.variables.iter().map(|variable| variable.enter).collect();
    let mut waits = counted.after_effects.clone();
    let gate = (*steps > 0 && (counted.content.has_state || !waits.is_empty())).then(|| add_gate(graph, counted));
    pass.extend(gate);
    for step in 0..*steps {
        let copies = if step + 1 < *steps { copy_pass(graph, &pass, step) } else { HashMap::default() };
        let own = |id: NodeId| copies.get(&id).copied().unwrap_or(id);
        touched.extend(pass.iter().filter_map(|id| copies.get(id)));
        for (variable, value) in parts.variables.iter().zip(&mut values) {
            graph.set_inputs(own(variable.merge), [Port::from(*value)]);
            *value = own(variable.next);
        }
        if let Some(gate) = gate {
            waits.iter().for_each(|&wait| graph.add_control(own(gate), wait));
            waits = if counted.content.has_state { values.clone() } else { Vec::new() };
            waits.push(own(gate));
        }
    }
    for &(exit, variable) in &parts.exits {
        touched.extend(graph[exit].predecessors());
        pass_on(graph, exit, values[variable].into());
        waits.iter().for_each(|&wait| graph.add_control(exit, wait));
    }
    if *steps == 0 {
        pass.iter().for_each(|&id| drop(graph.disconnect(id)));
        pass.iter().for_each(|&id| drop(graph.remove(id)));
    }
    Ok(touched)
}

/// Turns the loop's own nodes, but for its `Exit`s, into `Identity`s, and returns them.
fn straighten(graph: &mut Graph, Counted { parts, switches, from_outer_branches, .. }: &Counted) -> Vec<NodeId> {
    let mut own: IndexSet<_> = switches.iter().chain(&parts.invariants).copied().chain([parts.cond]).collect();
    for variable in &parts.variables {
        graph.set_inputs(variable.merge, [variable.enter.into()]);
        own.extend([variable.enter, variable.merge, variable.next]);
    }
    for &switch in switches {
        graph.redirect(switch.port(1), switch.port(0));
    }
    for &id in &own {
        let input = graph[id].input(0).expect("parsing has counted the inputs");
        pass_on(graph, id, input);
    }
    for &invariant in from_outer_branches {
        graph.add_control(invariant, parts.variables[0].enter);
    }
    own.into_iter().collect()
}

/// A node that the body waits for, as it did for the condition.
fn add_gate(graph: &mut Graph, Counted { parts, switches, .. }: &Counted) -> NodeId {
    let gate = graph.add(&format!("{}/start", graph[parts.cond].name()), Operation::new("NoOp"), []);
    graph.add_control(gate, parts.variables[0].merge);
    switches.iter().for_each(|&switch| graph.add_control(switch, gate));
    gate
}

fn copy_pass(graph: &mut Graph, pass: &IndexSet<NodeId>, step: usize) -> HashMap<NodeId, NodeId> {
    let mut copies = HashMap::default();
    // Copies of an inner loop must not share a frame. The step would not do: a loop around this one counts from 0 too.
    let copy_number = graph.id_bound();
    for &id in pass {
        let node = graph[id].clone();
        let copy = graph.add_copy(&format!("{}/step_{step}", node.name()), &node);
        let attrs = graph.operation_mut(copy).attrs_mut();
        attrs.remove("_class");
        if let Some(frame) = node.operation().frame_name() {
            attrs.set("frame_name", format!("{frame}/copy_{copy_number}").as_str());
        }
        copies.insert(id, copy);
    }
    let own = |id: NodeId| copies.get(&id).copied().unwrap_or(id);
    for &id in pass {
        let inputs: Vec<_> = graph[id].inputs().map(|input| own(input.node).port(input.index)).collect();
        graph.set_inputs(own(id), inputs);
        for control in graph[id].controls().collect::<Vec<_>>() {
            graph.add_control(own(id), own(control));
        }
    }
    copies
}
