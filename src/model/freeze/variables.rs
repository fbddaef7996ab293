//! What becomes of each variable: a constant, state that the caller carries, or a refusal.

use super::calls::{CallGraph, Site};
use super::flags::Flags;
use super::layers;
use super::rewrite::Edit;
use super::trace::Trace;
use super::writes::{Fate, Judge};
use crate::graph::{Graph, NodeId, Port};
use crate::support::IndexMap;
use crate::tensor::DType;
use crate::{Error, Result};

pub(super) type Traces = IndexMap<NodeId, Trace>;

/// The edits for the graph and for each function, by its name.
pub(super) type Edits = IndexMap<Option<String>, Vec<(Edit, DType)>>;

pub(super) fn trace_variables(calls: &CallGraph<'_>, flags: &Flags) -> Result<Traces> {
    let variables =
        |scope| calls.body(scope).nodes().filter(|(_, it)| it.is_variable()).map(move |(node, _)| Site { scope, node });
    if let Some(site) = (1..calls.count()).flat_map(variables).next() {
        let advice = "create it outside the function and export the model again";
        return Err(Error::Graph(format!("cannot freeze the variable {}; {advice}", calls.describe(site))));
    }
    variables(0).map(|site| Ok((site.node, Trace::of(calls, flags, site.node)?))).collect()
}

pub(super) struct Variable {
    /// The nodes of one shared name. If one is fed, it comes first.
    pub nodes: Vec<NodeId>,
    pub dtype: DType,
    fate: Fate,
}

impl Variable {
    pub fn find_all(calls: &CallGraph<'_>, flags: &Flags, traces: &Traces) -> Result<Vec<Self>> {
        let graph = calls.body(0);
        let judge = Judge::new(calls, flags, &traces.values().collect::<Vec<_>>());
        let mut by_name: IndexMap<&str, Vec<NodeId>> = IndexMap::default();
        traces.keys().for_each(|&id| by_name.entry(graph[id].shared_name()).or_default().push(id));
        let variable = |mut nodes: Vec<NodeId>| {
            nodes.sort_by_key(|&id| !graph[id].is_fed());
            let name = graph[nodes[0]].name();
            let dtype = graph[nodes[0]].attr("dtype").and_then(|dtype| dtype.dtype());
            let dtype = dtype.ok_or_else(|| Error::Graph(format!("the variable `{name}` has no dtype")))?;
            let fate = judge.fate(name, &nodes.iter().map(|id| &traces[id]).collect::<Vec<_>>())?;
            Ok(Self { nodes, dtype, fate })
        };
        by_name.into_values().map(variable).collect()
    }

    /// Whether the outputs read it and update it, other than for training.
    pub fn is_state(&self, graph: &Graph) -> bool {
        match self.fate {
            Fate::Unnoticed => false,
            Fate::Changing(..) => true,
            Fate::Dropped(flag) | Fate::Failing(flag) => {
                let name = graph[flag].name().to_lowercase();
                !name.contains("train") && !name.contains("phase")
            }
        }
    }
}

/// Fails if the outputs change some variable.
pub(super) fn check_unchanging(calls: &CallGraph<'_>, variables: &[Variable], traces: &Traces) -> Result<()> {
    let graph = calls.body(0);
    let changing = variables.iter().filter_map(|variable| match variable.fate {
        Fate::Changing(write, how) => Some((variable.nodes[0], write, how)),
        _ => None,
    });
    let (seeds, others): (Vec<_>, Vec<_>) = changing.partition(|(id, ..)| layers::is_seed(calls, &traces[id]));
    if !seeds.is_empty() {
        return Err(Error::Graph(layers::refusal(
            graph,
            &seeds.iter().map(|(id, ..)| &traces[id]).collect::<Vec<_>>(),
        )));
    }
    let Some((&(id, write, how), rest)) = others.split_first() else { return Ok(()) };
    let rest: Vec<Port> = rest.iter().map(|&(id, ..)| id.into()).collect();
    let likewise = if rest.is_empty() { String::new() } else { format!(" (likewise {})", graph.list_ports(&rest)) };
    Err(Error::Graph(format!(
        "cannot freeze the variable `{}`: the outputs depend on {}, which {how}{likewise}\n\
         Give --expose_state to make such state an input and an output, or choose --outputs that do not update it",
        graph[id].name(),
        calls.describe(write)
    )))
}

/// The edits that have values travel where the variables' handles do.
pub(super) fn choose_edits(
    calls: &CallGraph<'_>,
    variables: &[Variable],
    traces: &Traces,
    warnings: &mut Vec<String>,
) -> Edits {
    let (graph, mut edits) = (calls.body(0), Edits::default());
    let mut by_fate: IndexMap<Fate, Vec<Port>> = IndexMap::default();
    for Variable { nodes, dtype, fate } in variables {
        by_fate.entry(*fate).or_default().push(nodes[0].into());
        let name = graph[nodes[0]].name();
        let failure = matches!(fate, Fate::Failing(_)).then(|| format!("`{name}` is frozen and cannot be updated"));
        let mut add = |scope, edit| {
            edits.entry(calls.function(scope).map(|it| it.name().to_owned())).or_default().push((edit, *dtype));
        };
        for trace in nodes.iter().map(|id| &traces[id]) {
            trace.carriers.iter().for_each(|&(scope, port)| add(scope, Edit::Output(port)));
            for &access in &trace.accesses {
                let call = calls.call(access.site).map(|(kind, _)| kind);
                add(access.site.scope, Edit::Input { access, call, failure: failure.clone() });
            }
        }
    }
    warnings.extend(by_fate.iter().filter_map(|(fate, variables)| fate.warning(graph, variables)));
    edits
}
