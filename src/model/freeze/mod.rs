//! Replaces variables with their values from a checkpoint, and removes what only served to save and restore them.

mod calls;
mod flags;
mod idle;
mod init;
mod resources;
mod rewrite;
mod timeline;
mod trace;
mod values;
mod writes;

use std::path::Path;

use self::calls::{CallGraph, Site};
use self::flags::Flags;
use self::init::InitOp;
use self::resources::Obstacles;
use self::rewrite::Edit;
use self::trace::{Access, Trace};
use self::values::{Restored, Values};
use self::writes::{Fate, Judge};
use crate::graph::{Graph, Node, NodeId, Port};
use crate::io::saved_model::MetaGraph;
use crate::ops::Operation;
use crate::pattern::apply_rules;
use crate::support::{HashMap, IndexMap};
use crate::tensor::DType;
use crate::transforms::Args;
use crate::transforms::cleanup::{fold_switches, inline_calls};
use crate::transforms::interface::strip_unused_nodes;
use crate::transforms::shared::tables::{Table, drop_repeated_keys, is_table_initializer};
use crate::{Error, Log, Result};

/// The nodes that give a model its state. They are found first, while they still have their saved names.
pub(super) struct Setup {
    /// The saver's restore op, the init ops, and the initializers of tables.
    roots: Vec<NodeId>,
    init_ops: Vec<NodeId>,
    has_own_saver: bool,
    assets: HashMap<NodeId, String>,
}

impl Setup {
    pub fn find(graph: &Graph, meta: &MetaGraph) -> Self {
        let node = |name: &str| Some(graph.port(name).ok()?.node);
        let saver = meta.restore_op().and_then(node);
        let is_restore_op = |node: &Node| saver.is_none() && node.name().ends_with("/restore_all");
        let evident = graph.nodes().filter(|(_, node)| is_restore_op(node) || is_table_initializer(node));
        let init_ops: Vec<_> = meta.init_ops().filter_map(node).collect();
        Self {
            roots: saver.into_iter().chain(init_ops.iter().copied()).chain(evident.map(|(id, _)| id)).collect(),
            init_ops,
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
        let init_op = InitOp::find(graph, &self.init_ops)?;
        obstacles.note_other_resources(graph, &self.init_ops);
        obstacles.initialize_tables(graph);
        cut_off_state_behind_inputs(graph, &obstacles)?;
        prune(graph);
        let mut flags = Flags::default();
        let mut traces = trace_variables(&CallGraph::new(graph), &flags)?;
        if traces.values().flat_map(|trace| &trace.accesses).any(Access::may_write) {
            // A write may be in a branch that is never taken, or in one that always is.
            fold_switches::resolve(graph, &mut Log::default())?;
            prune(graph);
            let calls = CallGraph::new(graph);
            flags = Flags::find(&calls)?;
            traces = trace_variables(&calls, &flags)?;
        }
        obstacles.check(graph)?;
        let edits = choose_edits(graph, &flags, &traces, warnings)?;

        let (fed, stored): (Vec<_>, Vec<_>) = traces.keys().partition(|&&id| graph[id].is_fed());
        for id in fed {
            let attrs = ["dtype", "shape"].into_iter().filter_map(|name| Some((name, graph[id].attr(name)?.clone())));
            let placeholder = attrs.fold(Operation::new("Placeholder"), |it, (name, value)| it.with(name, value));
            graph.set_operation(id, placeholder);
        }
        let mut saved = Values::new(checkpoint, &restored);
        let initialized = match init_op {
            Some(init_op) => init_op.run(&stored.iter().map(|&id| graph[id].shared_name()).collect(), &mut saved)?,
            None => HashMap::default(),
        };
        for id in stored {
            let value = match initialized.get(graph[id].shared_name()) {
                Some(value) => value.clone(),
                None => saved.of(graph, id)?,
            };
            graph.set_operation(id, Operation::constant(value));
        }
        edits.into_iter().for_each(|(function, edits)| rewrite::apply(graph, function.as_deref(), &edits));
        for initializer in Table::find_all(graph).iter().filter_map(Table::initializer) {
            drop_repeated_keys(graph, initializer)?;
        }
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

fn trace_variables(calls: &CallGraph<'_>, flags: &Flags) -> Result<IndexMap<NodeId, Trace>> {
    let variables =
        |scope| calls.body(scope).nodes().filter(|(_, it)| it.is_variable()).map(move |(node, _)| Site { scope, node });
    if let Some(site) = (1..calls.count()).flat_map(variables).next() {
        let advice = "create it outside the function and export the model again";
        return Err(Error::Graph(format!("cannot freeze the variable {}; {advice}", calls.describe(site))));
    }
    variables(0).map(|site| Ok((site.node, Trace::of(calls, flags, site.node)?))).collect()
}

/// The edits for the graph and for each function, by its name.
type Edits = IndexMap<Option<String>, Vec<(Edit, DType)>>;

/// Fails if some variable cannot be frozen.
fn choose_edits(
    graph: &Graph,
    flags: &Flags,
    traces: &IndexMap<NodeId, Trace>,
    warnings: &mut Vec<String>,
) -> Result<Edits> {
    let calls = CallGraph::new(graph);
    let judge = Judge::new(&calls, flags, &traces.values().collect::<Vec<_>>());
    let mut variables: IndexMap<&str, (NodeId, Vec<&Trace>)> = IndexMap::default();
    for (&id, trace) in traces {
        variables.entry(graph[id].shared_name()).or_insert((id, Vec::new())).1.push(trace);
    }
    let mut edits = Edits::default();
    let mut by_fate: IndexMap<Fate, Vec<Port>> = IndexMap::default();
    for (id, traces) in variables.into_values() {
        let name = graph[id].name();
        let dtype = graph[id].attr("dtype").and_then(|dtype| dtype.dtype());
        let dtype = dtype.ok_or_else(|| Error::Graph(format!("the variable `{name}` has no dtype")))?;
        let fate = judge.fate(name, &traces)?;
        by_fate.entry(fate).or_default().push(id.into());
        let failure = matches!(fate, Fate::Failing(_)).then(|| format!("`{name}` is frozen and cannot be updated"));
        let mut add = |scope, edit| {
            edits.entry(calls.function(scope).map(|it| it.name().to_owned())).or_default().push((edit, dtype));
        };
        for trace in traces {
            trace.carriers.iter().for_each(|&(scope, port)| add(scope, Edit::Output(port)));
            for &access in &trace.accesses {
                let call = calls.call(access.site).map(|(kind, _)| kind);
                add(access.site.scope, Edit::Input { access, call, failure: failure.clone() });
            }
        }
    }
    warnings.extend(by_fate.iter().filter_map(|(fate, variables)| fate.warning(graph, variables)));
    Ok(edits)
}
