//! Keras 3's random layers keep their seed in a variable. One that was exported in training mode updates it.

use super::calls::{CallGraph, Site};
use super::trace::{Role, Trace};
use crate::graph::{Graph, NodeId, Port};
use crate::support::{HashSet, IndexSet};

/// A seed is a few ops away from its draw.
const LONGEST_WAY: usize = 64;

/// Whether what is read from a variable seeds a random op.
pub(super) fn is_seed(calls: &CallGraph<'_>, trace: &Trace) -> bool {
    let mut seen: IndexSet<Site> = trace.with_role(Role::Reads).map(|read| read.site).collect();
    for place in 0..LONGEST_WAY {
        let Some(&site) = seen.get_index(place) else { break };
        let node = calls.node(site);
        if node.op().starts_with("Stateless") && calls.call(site).is_none() {
            return true;
        }
        seen.extend(node.uses().iter().map(|used| Site { node: used.node, ..site }));
    }
    false
}

/// Names the layers that use these seeds, and the inputs that cut them off.
pub(super) fn refusal(graph: &Graph, seeds: &[&Trace]) -> String {
    let accesses = seeds.iter().flat_map(|trace| &trace.accesses).filter(|it| it.site.scope == 0 && it.may_write());
    let mut layers: IndexSet<_> = accesses.filter_map(|it| scopes(graph[it.site.node].name()).next()).collect();
    if layers.is_empty() {
        // The draws are within a loop or a branch.
        let calls = seeds.iter().flat_map(|trace| &trace.accesses).filter(|it| it.site.scope == 0);
        layers.extend(calls.filter_map(|it| scopes(graph[it.site.node].name()).next()));
    }
    let names: Vec<_> = layers.iter().map(|layer| format!("`{}`", without_calls(layer))).collect();
    let name = |port: Port| {
        let whole = graph.port_name(port);
        let short = without_calls(&whole);
        if graph.port(short) == Ok(port) { short.to_owned() } else { whole }
    };
    let inputs: Vec<_> = inputs_without(graph, &layers).into_iter().map(name).collect();
    format!(
        "cannot freeze layers that were exported in training mode, and draw new random numbers in each run: {}\n\
         Export the model without them, or with training=False. To cut off these layers and all before them, give \
         `--inputs={}`. To keep them, --expose_state makes their seeds inputs and outputs",
        names.join(", "),
        inputs.join(",")
    )
}

/// The scopes of a name, innermost first.
fn scopes(name: &str) -> impl Iterator<Item = &str> {
    name.rmatch_indices('/').map(|(end, _)| &name[..end])
}

fn without_calls(mut name: &str) -> &str {
    while let Some((_, rest)) = name.split_once('/').filter(|(first, _)| first.contains("PartitionedCall")) {
        name = rest;
    }
    name
}

/// The last results of these layers, and the inputs that the outputs need besides.
fn inputs_without(graph: &Graph, layers: &IndexSet<&str>) -> IndexSet<Port> {
    let is_in_layer = |id: NodeId| scopes(graph[id].name()).any(|scope| layers.contains(scope));
    let (mut inputs, mut seen, mut pending) = (IndexSet::default(), HashSet::default(), graph.outputs().to_vec());
    while let Some(port) = pending.pop() {
        let node = &graph[port.node];
        if node.is_fed() || node.is_placeholder() || (is_in_layer(port.node) && node.constant().is_none()) {
            inputs.insert(port);
        } else if seen.insert(port.node) {
            pending.extend(node.inputs());
        }
    }
    inputs
}
