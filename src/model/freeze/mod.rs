//! Replaces variables with their values from a checkpoint, and removes what only served to save and restore them.

mod calls;
mod entries;
mod flags;
mod idle;
mod init;
mod layers;
mod resources;
mod rewrite;
mod state;
mod timeline;
mod trace;
mod unfrozen;
mod values;
mod variables;
pub(crate) mod vocabulary;
mod writes;

use std::path::Path;

use self::calls::CallGraph;
use self::flags::Flags;
use self::init::InitOp;
use self::resources::Obstacles;
use self::state::Carried;
use self::trace::Access;
use self::values::{Restored, Values};
use self::variables::{Edits, Traces, Variable, trace_variables};
use super::LoadOptions;
use crate::graph::{Graph, Node, NodeId};
use crate::io::saved_model::{Assets, MetaGraph};
use crate::ops::Operation;
use crate::pattern::apply_rules;
use crate::support::HashMap;
use crate::tensor::Constant;
use crate::transforms::Args;
use crate::transforms::cleanup::{fold_switches, inline_calls};
use crate::transforms::interface::strip_unused_nodes;
use crate::transforms::shared::tables::{Table, drop_repeated_keys, is_table_initializer};
use crate::{Log, Result};

/// The nodes that give a model its state. They are found first, while they still have their saved names.
pub(super) struct Setup {
    /// The saver's restore op, the init ops, and the initializers of tables.
    roots: Vec<NodeId>,
    init_ops: Vec<NodeId>,
    has_own_saver: bool,
    /// The nodes that the loader feeds with the path of an asset, each with the name of that file.
    asset_nodes: HashMap<NodeId, String>,
    assets: Assets,
}

impl Setup {
    pub fn find(graph: &Graph, meta: &MetaGraph, assets: Assets) -> Self {
        let node = |name: &str| Some(graph.exact_port(name)?.node);
        let saver = meta.restore_op().and_then(node);
        let is_restore_op = |node: &Node| saver.is_none() && node.name().ends_with("/restore_all");
        let evident = graph.nodes().filter(|(_, node)| is_restore_op(node) || is_table_initializer(node));
        let init_ops: Vec<_> = meta.init_ops().filter_map(node).collect();
        Self {
            roots: saver.into_iter().chain(init_ops.iter().copied()).chain(evident.map(|(id, _)| id)).collect(),
            init_ops,
            has_own_saver: saver.is_some(),
            assets,
            asset_nodes: meta.assets().into_iter().filter_map(|(tensor, file)| Some((node(&tensor)?, file))).collect(),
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
    pub fn freeze(
        &self,
        graph: &mut Graph,
        checkpoint: &Path,
        options: &LoadOptions,
        warnings: &mut Vec<String>,
    ) -> Result<()> {
        let restored = Restored::find(graph, self.has_own_saver);
        let mut saved = Values::new(checkpoint, &restored);
        if options.moving_averages {
            saved.prefer_moving_averages()?;
        }
        let mut obstacles = Obstacles::default();
        obstacles.note_assets(graph, &self.asset_nodes);
        obstacles.note_failures(entries::read_vocabularies(graph, &self.asset_nodes, &self.assets));
        let init_op = InitOp::find(graph, &self.init_ops)?;
        obstacles.note_other_resources(graph, &self.init_ops);
        let restored_tables = entries::restore_tables(graph, &self.init_ops, &saved)?;
        entries::fill_only_once(graph)?;
        obstacles.initialize_tables(graph, &restored_tables);
        cut_off_state_behind_inputs(graph, &obstacles)?;
        if !self.asset_nodes.is_empty() {
            prune(graph);
            obstacles.release_unread_assets(graph);
        }

        let mut initial = InitialValues { saved, init_op };
        let (variables, edits) = open_state(graph, &obstacles, &mut initial, options.expose_state, warnings)?;
        let (fed, stored): (Vec<_>, Vec<_>) = variables.into_iter().partition(|&id| graph[id].is_fed());
        for id in fed {
            let attrs = ["dtype", "shape"].into_iter().filter_map(|name| Some((name, graph[id].attr(name)?.clone())));
            let placeholder = attrs.fold(Operation::new("Placeholder"), |it, (name, value)| it.with(name, value));
            graph.set_operation(id, placeholder);
        }
        for (id, value) in initial.of(graph, &stored)? {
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

/// What variables hold when the model has been loaded.
struct InitialValues<'a> {
    saved: Values<'a>,
    init_op: Option<InitOp>,
}

impl InitialValues<'_> {
    fn of(&mut self, graph: &Graph, variables: &[NodeId]) -> Result<Vec<(NodeId, Constant)>> {
        let names = variables.iter().map(|&id| graph[id].shared_name());
        let initialized = match &self.init_op {
            Some(init_op) => init_op.run(&names.collect(), &mut self.saved)?,
            None => HashMap::default(),
        };
        let value = |&id: &NodeId| match initialized.get(graph[id].shared_name()) {
            Some(value) => Ok((id, value.clone())),
            None => Ok((id, self.saved.of(graph, id)?)),
        };
        variables.iter().map(value).collect()
    }
}

/// Makes inputs of the state variables that are fed, or of all with `exposes_all`. Gives the variables that are left,
/// and the edits that freeze them.
fn open_state(
    graph: &mut Graph,
    obstacles: &Obstacles,
    initial: &mut InitialValues<'_>,
    exposes_all: bool,
    warnings: &mut Vec<String>,
) -> Result<(Vec<NodeId>, Edits)> {
    let output_count = graph.outputs().len();
    // The new value of one variable may need another, which then turns out to be state too.
    loop {
        let (flags, traces) = pruned_and_traced(graph)?;
        obstacles.check(graph)?;
        let calls = CallGraph::new(graph);
        let variables = Variable::find_all(&calls, &flags, &traces)?;
        let is_fed = |id: &NodeId| graph[*id].is_fed();
        let state: Vec<_> =
            variables.iter().filter(|it| (exposes_all || is_fed(&it.nodes[0])) && it.is_state(graph)).collect();
        if state.is_empty() {
            variables::check_unchanging(&calls, &variables, &traces)?;
            if exposes_all && graph.outputs().len() == output_count {
                warnings.push("--expose_state finds no variable that the outputs both read and update".into());
            }
            let edits = variables::choose_edits(&calls, &variables, &traces, warnings);
            return Ok((traces.into_keys().collect(), edits));
        }
        let unfed: Vec<_> = state.iter().map(|it| it.nodes[0]).filter(|id| !is_fed(id)).collect();
        let mut defaults: HashMap<_, _> = initial.of(graph, &unfed)?.into_iter().collect();
        let carried = |variable: &Variable| Carried {
            node: variable.nodes[0],
            twins: variable.nodes[1..].to_vec(),
            dtype: variable.dtype,
            default: defaults.remove(&variable.nodes[0]),
        };
        state::open(graph, state.into_iter().map(carried).collect(), exposes_all, warnings)?;
    }
}

fn pruned_and_traced(graph: &mut Graph) -> Result<(Flags, Traces)> {
    prune(graph);
    let traces = trace_variables(&CallGraph::new(graph), &Flags::default())?;
    if !traces.values().flat_map(|trace| &trace.accesses).any(Access::may_write) {
        return Ok((Flags::default(), traces));
    }
    // A write may be in a branch that is never taken, or in one that always is.
    fold_switches::resolve(graph, &mut Log::default())?;
    prune(graph);
    let calls = CallGraph::new(graph);
    let flags = Flags::find(&calls)?;
    let traces = trace_variables(&calls, &flags)?;
    Ok((flags, traces))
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
