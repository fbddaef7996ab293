//! Replaces variables with their values from a checkpoint, and removes what only served to save and restore them.

mod idle;
mod resources;
mod rewrite;
mod scopes;
mod trace;
mod values;
mod writes;

use std::path::Path;

use self::resources::Obstacles;
use self::rewrite::Edit;
use self::scopes::{Scopes, Site};
use self::trace::{Role, Trace};
use self::values::{Restored, Values};
use self::writes::{Fate, Judge};
use crate::graph::{Graph, Node, NodeId, Port};
use crate::io::checkpoint::Checkpoint;
use crate::io::saved_model::MetaGraph;
use crate::ops::Operation;
use crate::pattern::apply_rules;
use crate::support::{HashMap, IndexMap};
use crate::tensor::DType;
use crate::transforms::Args;
use crate::transforms::cleanup::{fold_switches, inline_calls};
use crate::transforms::interface::strip_unused_nodes;
use crate::{Error, Log, Result};

/// Nodes of one shared name are one variable.
fn shared_name(variable: &Node) -> &str {
    variable.attr("shared_name").and_then(|name| name.string()).filter(|it| !it.is_empty()).unwrap_or(variable.name())
}

/// The nodes that give a model its state. They are found first, while they still have their saved names.
pub(super) struct Setup {
    roots: Vec<NodeId>,
    has_own_saver: bool,
    assets: HashMap<NodeId, String>,
}

impl Setup {
    pub fn find(graph: &Graph, meta: &MetaGraph) -> Self {
        let node = |name: &str| Some(graph.port(name).ok()?.node);
        let saver = meta.restore_op().and_then(node);
        let is_restore_op = |node: &Node| saver.is_none() && node.name().ends_with("/restore_all");
        let evident = graph.nodes().filter(|(_, node)| is_restore_op(node) || resources::is_table_initializer(node));
        Self {
            roots: saver.into_iter().chain(meta.init_ops().filter_map(node)).chain(evident.map(|(id, _)| id)).collect(),
            has_own_saver: saver.is_some(),
            assets: meta.assets().into_iter().filter_map(|(tensor, file)| Some((node(&tensor)?, file))).collect(),
        }
    }

    /// Inlines every call. Unless `keeps_all`, what neither the outputs nor this setup need goes first.
    pub fn flatten(&self, graph: &mut Graph, keeps_all: bool) -> Result<()> {
        let outputs = graph.outputs().to_vec();
        graph.set_fetched(outputs.iter().copied().chain(self.roots.iter().map(|&root| root.into())));
        if !keeps_all {
            prune(graph);
        }
        apply_rules(graph, &[inline_calls::rule()], &mut Log::default())?;
        graph.set_fetched(graph.outputs()[..outputs.len()].to_vec());
        Ok(())
    }

    /// Freezes a flattened graph for its outputs. The checkpoint is opened only if a variable needs it.
    pub fn freeze(&self, graph: &mut Graph, checkpoint: &Path, warnings: &mut Vec<String>) -> Result<()> {
        let restored = Restored::find(graph, self.has_own_saver);
        let mut obstacles = Obstacles::default();
        obstacles.note_assets(graph, &self.assets);
        obstacles.initialize_tables(graph);
        cut_off_state_behind_inputs(graph, &obstacles)?;
        prune(graph);
        let mut traces = trace_variables(graph)?;
        if traces.values().flat_map(|trace| &trace.accesses).any(|it| matches!(it.role, Role::Writes | Role::Unknown)) {
            // A write may be in a branch that is never taken, or in one that always is.
            fold_switches::fold(graph, &mut Log::default())?;
            prune(graph);
            traces = trace_variables(graph)?;
        }
        obstacles.check(graph)?;
        let edits = plan(graph, &traces, warnings)?;

        let (fed, stored): (Vec<_>, Vec<_>) = traces.keys().partition(|&&id| graph[id].is_fed());
        for id in fed {
            let attrs = ["dtype", "shape"].into_iter().filter_map(|name| Some((name, graph[id].attr(name)?.clone())));
            let placeholder = attrs.fold(Operation::new("Placeholder"), |it, (name, value)| it.with(name, value));
            graph.set_operation(id, placeholder);
        }
        if !stored.is_empty() {
            let opened = Checkpoint::open(checkpoint)?;
            let mut values = Values::new(checkpoint, &opened, &restored);
            for id in stored {
                let value = values.of(id, &graph[id])?;
                graph.set_operation(id, Operation::constant(value));
            }
        }
        edits.into_iter().for_each(|(function, edits)| rewrite::apply(graph, function.as_deref(), &edits));
        prune(graph);
        // The devices that a model was trained on are seldom there when it is served.
        graph.ids().into_iter().for_each(|id| graph.set_device(id, ""));
        graph.validate()
    }
}

fn prune(graph: &mut Graph) {
    graph.retain_needed([]);
    graph.remove_uncalled_functions(|_| true);
}

/// Cutting at an input is left to `strip_unused_nodes`, which takes types and shapes, unless there is state behind it.
fn cut_off_state_behind_inputs(graph: &mut Graph, obstacles: &Obstacles) -> Result<()> {
    let inputs = graph.inputs().to_vec();
    let behind = graph.upstream(inputs.iter().flat_map(|input| graph[input.node].predecessors()), |_| true);
    if graph.nodes().any(|(id, node)| behind[id.index()] && (node.is_variable() || obstacles.includes(id))) {
        graph.set_fed(inputs.iter().copied().filter(|input| !graph[input.node].is_variable()).collect::<Vec<_>>());
        strip_unused_nodes::strip(graph, &Args::default(), &mut Log::default())?;
        graph.set_fed(inputs.into_iter().filter(|input| graph.get(input.node).is_some()).collect::<Vec<_>>());
    }
    Ok(())
}

fn trace_variables(graph: &Graph) -> Result<IndexMap<NodeId, Trace>> {
    let scopes = Scopes::new(graph);
    let variables = |scope| {
        scopes.body(scope).nodes().filter(|(_, it)| it.is_variable()).map(move |(node, _)| Site { scope, node })
    };
    if let Some(site) = (1..scopes.count()).flat_map(variables).next() {
        let advice = "create it outside the function and export the model again";
        return Err(Error::Graph(format!("cannot freeze the variable {}; {advice}", scopes.describe(site))));
    }
    variables(0).map(|site| Ok((site.node, Trace::of(&scopes, site.node)?))).collect()
}

/// The edits for the graph and for each function, by its name.
type Plan = IndexMap<Option<String>, Vec<(Edit, DType)>>;

/// Fails if some variable cannot be frozen.
fn plan(graph: &Graph, traces: &IndexMap<NodeId, Trace>, warnings: &mut Vec<String>) -> Result<Plan> {
    let scopes = Scopes::new(graph);
    let judge = Judge::new(&scopes, &traces.values().collect::<Vec<_>>());
    let mut variables: IndexMap<&str, (NodeId, Vec<&Trace>)> = IndexMap::default();
    for (&id, trace) in traces {
        variables.entry(shared_name(&graph[id])).or_insert((id, Vec::new())).1.push(trace);
    }
    let mut edits = Plan::default();
    let mut by_fate: IndexMap<Fate, Vec<Port>> = IndexMap::default();
    for (id, traces) in variables.into_values() {
        let name = graph[id].name();
        let dtype = graph[id].attr("dtype").and_then(|dtype| dtype.dtype());
        let dtype = dtype.ok_or_else(|| Error::Graph(format!("the variable `{name}` has no dtype")))?;
        let fate = judge.fate(name, &traces)?;
        by_fate.entry(fate).or_default().push(id.into());
        let failure = matches!(fate, Fate::Failing(_)).then(|| format!("`{name}` is frozen and cannot be updated"));
        let mut add = |scope, edit| {
            edits.entry(scopes.function(scope).map(|it| it.name().to_owned())).or_default().push((edit, dtype));
        };
        for trace in traces {
            trace.carriers.iter().for_each(|&(scope, port)| add(scope, Edit::Output(port)));
            for &access in &trace.accesses {
                let call = scopes.call(access.site).map(|(kind, _)| kind);
                add(access.site.scope, Edit::Input { access, call, failure: failure.clone() });
            }
        }
    }
    warnings.extend(by_fate.iter().filter_map(|(fate, variables)| fate.warning(graph, variables)));
    Ok(edits)
}
