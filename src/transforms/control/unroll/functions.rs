//! Unrolls a `While` into a chain of calls of its body.

use tensorflow_protos::NameAttrList;
use tensorflow_protos::attr_value::Value;

use super::count::{self, Part};
use super::{Budget, Round, STATEFUL_CONDITION, check_copyable};
use crate::analysis::Analysis;
use crate::graph::{Function, Graph, NodeId};
use crate::ops::{Attr, Control, Impact, Operation};
use crate::pattern::View;
use crate::tensor::DType;
use crate::transforms::control::{Obstacle, is_stateful, require};

const MISFIT: Obstacle = "its functions are missing, or do not fit its inputs";

/// A loop of known length.
struct Counted {
    steps: usize,
    body: NameAttrList,
    dtypes: Vec<DType>,
    has_state: bool,
}

pub(super) fn unroll(graph: &mut Graph, loops: &[NodeId], budget: &mut Budget, round: &mut Round) {
    let analysis = Analysis::default();
    let counts: Vec<_> = loops.iter().map(|&id| (id, count_steps(analysis.view(graph), id, budget))).collect();
    for (id, counted) in counts {
        match counted {
            Ok(counted) => chain_calls(graph, id, counted, round),
            Err(obstacle) => round.left.push((graph[id].name().to_owned(), obstacle)),
        }
    }
}

fn part(function: &Function) -> Part<'_> {
    Part { graph: function.body(), given: function.args().to_vec(), results: function.results().collect() }
}

fn has_state(function: &Function) -> bool {
    function.body().nodes().any(|(_, node)| is_stateful(node))
}

fn count_steps(view: View, id: NodeId, budget: &mut Budget) -> Result<Counted, Obstacle> {
    let (node, library) = (&view[id], view.library());
    require(!node.is_fed(), "it is one of the inputs")?;
    let Some(Control::Loop { cond, body }) = node.operation().control() else { return Err(MISFIT) };
    let (test, advance) = library.get(&cond.name).zip(library.get(&body.name)).ok_or(MISFIT)?;
    let dtypes = node.attr("T").and_then(Attr::dtypes).ok_or(MISFIT)?;
    let (inputs, cond_part, body_part) = (node.inputs().collect::<Vec<_>>(), part(test), part(advance));
    let widths = [dtypes.len(), cond_part.given.len(), body_part.given.len(), body_part.results.len()];
    require(widths == [inputs.len(); 4] && cond_part.results.len() == 1, MISFIT)?;
    require(!test.is_template() && !advance.is_template(), "its functions' types are left to their callers")?;

    let steps = count::steps(&cond_part, &body_part, |number| view.fact(inputs[number]), budget.steps)?;
    require(!has_state(test), STATEFUL_CONDITION)?;
    if node.operation().is_lowered() && steps > 0 {
        require(needs_every_effect(view, id, test, advance), "TensorFlow leaves out an effect that a copy would run")?;
    }
    if steps > 1 {
        check_copyable(library, advance.body().nodes().map(|(_, node)| node))?;
    }
    budget.spend(steps, advance.body().len())?;
    Ok(Counted { steps, body, dtypes, has_state: has_state(advance) })
}

/// A lowered loop runs only the effects that its condition, a result that is read or a control result needs.
fn needs_every_effect(view: View, id: NodeId, test: &Function, advance: &Function) -> bool {
    let (node, body) = (&view[id], advance.body());
    let mut is_read: Vec<_> = test.args().iter().map(|&arg| test.body()[arg].use_count() > 0).collect();
    for index in node.uses().iter().map(|&used| view.source(used).index).chain(node.fetched_ports().iter().copied()) {
        if let Some(is_read) = is_read.get_mut(index as usize) {
            *is_read = true;
        }
    }
    let read = advance.results().zip(is_read).filter(|&(_, is_read)| is_read).map(|(result, _)| result.node);
    let needed = body.upstream(read.chain(advance.control_results()), |_| true);
    body.nodes().all(|(id, node)| needed[id.index()] || view.library().impact(node) < Impact::Acts)
}

/// The loop's own node becomes the last call.
fn chain_calls(graph: &mut Graph, id: NodeId, Counted { steps, body, dtypes, has_state }: Counted, round: &mut Round) {
    round.edited.insert(id);
    if steps == 0 {
        let holder = if dtypes.is_empty() { "NoOp".into() } else { Operation::new("IdentityN").with("T", dtypes) };
        return graph.set_operation(id, holder);
    }
    let call = Operation::new(if has_state { "StatefulPartitionedCall" } else { "PartitionedCall" })
        .with("Tin", dtypes.clone())
        .with("Tout", dtypes)
        .with("f", Attr::from_value(Value::Func(body)));
    let (name, device) = (graph[id].name().to_owned(), graph[id].device().to_owned());
    for step in 0..steps - 1 {
        let inputs: Vec<_> = graph[id].inputs().collect();
        let earlier = graph.add(&format!("{name}/step_{step}"), call.clone(), inputs.iter().copied());
        graph.set_device(earlier, &device);
        for control in graph[id].controls().collect::<Vec<_>>() {
            graph.remove_control(id, control);
            graph.add_control(earlier, control);
        }
        graph.set_inputs(id, (0..inputs.len() as u32).map(|index| earlier.port(index)));
        if has_state {
            graph.add_control(id, earlier);
        }
        round.calls.insert(earlier);
    }
    graph.set_operation(id, call);
    round.calls.insert(id);
}
