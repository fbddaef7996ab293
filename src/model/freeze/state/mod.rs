//! Variables that the outputs both read and update become inputs, and their new values outputs.

mod routes;
mod thread;
mod updates;

use self::thread::{State, Threader};
use crate::Result;
use crate::analysis::evident_inputs;
use crate::graph::{Graph, NodeId, Port};
use crate::ops::Operation;
use crate::tensor::{Constant, DType};

/// A variable whose value the caller will carry from run to run.
pub(super) struct Carried {
    pub node: NodeId,
    /// The other nodes of its shared name.
    pub twins: Vec<NodeId>,
    pub dtype: DType,
    /// None if the user feeds it in any case.
    pub default: Option<Constant>,
}

/// Makes each variable an input. With `adds_outputs`, its value at the end of a run is the output `NAME/next`.
pub(super) fn open(
    graph: &mut Graph,
    variables: Vec<Carried>,
    adds_outputs: bool,
    warnings: &mut Vec<String>,
) -> Result<()> {
    let mut states = Vec::new();
    for Carried { node, twins, dtype, .. } in &variables {
        twins.iter().for_each(|&twin| graph.redirect(twin.into(), (*node).into()));
        states.push(State { name: graph[*node].name().to_owned(), dtype: *dtype, sources: vec![*node] });
    }
    let mut threader = Threader::new(graph.library().clone());
    let outcomes = threader.thread(graph, &states)?;
    *graph.library_mut() = threader.finish(warnings);

    let mut inputs = if graph.inputs().is_empty() { evident_inputs(graph) } else { graph.inputs().to_vec() };
    let mut outputs = graph.outputs().to_vec();
    for (variable, outcome) in variables.into_iter().zip(outcomes) {
        let (node, dtype) = (variable.node, variable.dtype);
        become_input(graph, variable);
        inputs.push(node.into());
        if adds_outputs {
            outputs.push(add_next(graph, node, dtype, outcome.last_written.unwrap_or(node.into()), warnings).into());
        }
    }
    graph.set_fed(inputs);
    graph.set_fetched(outputs);
    Ok(())
}

fn become_input(graph: &mut Graph, Carried { node, dtype, default, .. }: Carried) {
    let op = if default.is_some() { "PlaceholderWithDefault" } else { "Placeholder" };
    let operation = Operation::new(op).with("dtype", dtype).with("shape", graph.declared_shape(&graph[node]));
    graph.disconnect(node);
    graph.set_operation(node, operation);
    if let Some(value) = default {
        let saved = graph.add(&format!("{}/saved", graph[node].name()), Operation::constant(value), []);
        graph.set_inputs(node, [saved.into()]);
        graph.keep_default(node);
    }
}

fn add_next(graph: &mut Graph, variable: NodeId, dtype: DType, value: Port, warnings: &mut Vec<String>) -> NodeId {
    let name = format!("{}/next", graph[variable].name());
    if let Some(other) = graph.find(&name).filter(|&other| !graph[other].is_pinned()) {
        graph.rename(other, &format!("{name}/original"));
    }
    let next = graph.add(&name, Operation::new("Identity").with("T", dtype), [value]);
    if graph[next].name() != name {
        warnings.push(format!("`{name}` is taken, so that state's new value is `{}`", graph[next].name()));
    }
    next
}
