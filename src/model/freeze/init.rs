//! The values that a model's init op gives variables, once the checkpoint's have been restored.

use super::calls::CallGraph;
use super::flags::Flags;
use super::timeline::Timeline;
use super::trace::{Access, Role, Trace};
use super::values::Values;
use crate::graph::{Graph, NodeId};
use crate::ops::{Class, Operation, Purity};
use crate::support::{HashMap, HashSet, IndexMap, interrupt};
use crate::tensor::{Constant, Tensor};
use crate::transforms::cleanup::fold_switches;
use crate::transforms::cleanup::repair_frozen_graph::reading_a_value;
use crate::{Error, Log, Result};

/// An init op that may write variables, with its own copy of the graph, since freezing prunes it away.
pub(super) struct InitOp {
    graph: Graph,
    timeline: Timeline,
    variables: Vec<Variable>,
    /// For a node and one of its inputs, the variable that it reads or writes there.
    variable_at: HashMap<(NodeId, usize), (usize, Role)>,
}

struct Variable {
    node: NodeId,
    /// The nodes of the init op that may change it.
    writes: Vec<NodeId>,
}

/// What has happened to a variable so far.
#[derive(Default)]
struct State {
    value: Option<Tensor>,
    last_write: Option<NodeId>,
    reads_since: Vec<NodeId>,
}

impl InitOp {
    /// None if the nodes that make up the init op write no variable.
    pub fn find(graph: &Graph, roots: &[NodeId]) -> Result<Option<Self>> {
        let Some(Self { mut graph, variables, .. }) = Self::trace(graph, roots)? else { return Ok(None) };
        // TensorFlow 1 has an initializer ask whether each variable that it reads has a value yet. A restored one does.
        let restored: HashSet<_> = variables.iter().filter(|it| it.writes.is_empty()).map(|it| it.node).collect();
        for id in graph.ids() {
            if let ("IsVariableInitialized" | "VarIsInitializedOp", Some(asked)) = (graph[id].op(), graph[id].input(0))
                && restored.contains(&asked.node)
            {
                graph.set_inputs(id, []);
                graph.set_operation(id, Operation::constant(Tensor::scalar(true)));
            }
        }
        graph.set_fed([]);
        graph.set_fetched(roots.iter().map(|&root| root.into()));
        graph.retain_needed([]);
        fold_switches::resolve(&mut graph, &mut Log::default())?;
        Self::trace(&graph, roots)
    }

    fn trace(graph: &Graph, roots: &[NodeId]) -> Result<Option<Self>> {
        let runs = graph.upstream(roots.iter().copied(), |_| true);
        let mut by_name: IndexMap<&str, Vec<NodeId>> = IndexMap::default();
        for (id, node) in graph.nodes().filter(|(id, node)| runs[id.index()] && node.is_variable()) {
            by_name.entry(node.shared_name()).or_default().push(id);
        }
        if by_name.is_empty() {
            return Ok(None);
        }
        let calls = CallGraph::new(graph);
        let (mut variables, mut variable_at) = (Vec::new(), HashMap::default());
        for nodes in by_name.into_values() {
            let mut writes = Vec::new();
            for &node in &nodes {
                let accesses = Trace::of(&calls, &Flags::default(), node)?.accesses;
                let within_functions = accesses.iter().filter(|access| access.site.scope > 0 && access.may_write());
                let writing_calls = calls.with_callers(within_functions.map(|access| access.site));
                for access @ Access { site, input, role, .. } in accesses {
                    if site.scope == 0 && runs[site.node.index()] {
                        variable_at.insert((site.node, input), (variables.len(), role));
                        if access.may_write() || writing_calls.contains(&site) {
                            writes.push(site.node);
                        }
                    }
                }
            }
            variables.push(Variable { node: nodes[0], writes });
        }
        if variables.iter().all(|variable| variable.writes.is_empty()) {
            return Ok(None);
        }
        Ok(Some(Self { graph: graph.clone(), timeline: Timeline::new(graph), variables, variable_at }))
    }

    /// The final value of each variable that the init op writes and whose shared name is `wanted`.
    pub fn run(&self, wanted: &HashSet<&str>, saved: &mut Values<'_>) -> Result<HashMap<String, Constant>> {
        let name = |variable: &Variable| self.graph[variable.node].shared_name();
        let is_wanted = |&(_, it): &(usize, &Variable)| !it.writes.is_empty() && wanted.contains(name(it));
        let wanted: Vec<_> = self.variables.iter().enumerate().filter(is_wanted).collect();
        let mut states: Vec<State> = self.variables.iter().map(|_| State::default()).collect();
        let mut results = HashMap::default();
        for (id, cause) in self.steps(wanted.iter().map(|&(index, _)| index))? {
            interrupt::check()?;
            let outputs = self.step(id, cause, &results, &mut states, saved)?;
            results.insert(id, outputs);
        }
        let value =
            |(index, variable): (usize, _)| Some((name(variable).to_owned(), states[index].value.take()?.into()));
        Ok(wanted.into_iter().filter_map(value).collect())
    }

    /// The nodes to compute for these variables, in order, each with the variable that needs it.
    fn steps(&self, wanted: impl Iterator<Item = usize>) -> Result<Vec<(NodeId, usize)>> {
        let mut reached: HashSet<usize> = HashSet::default();
        let mut pending = Vec::new();
        let mut need_variable = |variable: usize, cause: usize, pending: &mut Vec<_>| {
            if reached.insert(variable) {
                pending.extend(self.variables[variable].writes.iter().map(|&write| (write, cause)));
            }
        };
        wanted.for_each(|variable| need_variable(variable, variable, &mut pending));
        let mut steps = HashMap::default();
        while let Some((id, cause)) = pending.pop() {
            if steps.insert(id, cause).is_some() {
                continue;
            }
            for (input, source) in self.graph[id].inputs().enumerate() {
                match self.variable_at.get(&(id, input)) {
                    Some(&(variable, _)) => need_variable(variable, cause, &mut pending),
                    None => pending.push((source.node, cause)),
                }
            }
        }
        let mut steps: Vec<_> = steps.into_iter().collect();
        steps.sort_unstable_by_key(|&(id, _)| self.timeline.time(id));

        let mut may_be_dead = vec![false; self.graph.id_bound()];
        for id in self.graph.execution_order() {
            let node = &self.graph[id];
            may_be_dead[id.index()] = node.operation().purity() == Purity::ControlFlow
                || node.predecessors().any(|source| may_be_dead[source.index()]);
        }
        match steps.iter().find(|(id, _)| may_be_dead[id.index()]) {
            Some(&(id, cause)) => Err(self.refusal(cause, id, "depends on a branch or a loop")),
            None => Ok(steps),
        }
    }

    /// Computes one node. A write gives the new value.
    fn step(
        &self,
        id: NodeId,
        cause: usize,
        results: &HashMap<NodeId, Vec<Tensor>>,
        states: &mut [State],
        saved: &mut Values<'_>,
    ) -> Result<Vec<Tensor>> {
        let node = &self.graph[id];
        let cannot = |why: &str| self.refusal(cause, id, why);
        let replaces = node.is_a(Class::SetsVariable);
        let (mut inputs, mut written) = (Vec::new(), None);
        for (input, source) in node.inputs().enumerate() {
            let Some(&(variable, role)) = self.variable_at.get(&(id, input)) else {
                let value = results.get(&source.node).and_then(|outputs| outputs.get(source.index as usize));
                inputs.push(value.ok_or_else(|| cannot("reads a tensor that has no value"))?.clone());
                continue;
            };
            let state = &mut states[variable];
            let earlier_reads = if role == Role::Writes { std::mem::take(&mut state.reads_since) } else { Vec::new() };
            let mut earlier = state.last_write.into_iter().chain(earlier_reads);
            if let Some(other) = earlier.find(|&other| !self.timeline.follows(&self.graph, id, other)) {
                return Err(cannot(&format!("may run before or after `{}`", self.graph[other].name())));
            }
            if role == Role::Writes {
                written = Some(variable);
                if replaces {
                    continue;
                }
            } else {
                state.reads_since.push(id);
            }
            inputs.push(match &state.value {
                Some(value) => value.clone(),
                None => saved.of(&self.graph, self.variables[variable].node)?.to_tensor()?,
            });
        }
        let outputs = compute(&self.graph, id, inputs).map_err(|why| cannot(&why))?;
        if let Some(variable) = written {
            (states[variable].value, states[variable].last_write) = (outputs.first().cloned(), Some(id));
        }
        Ok(outputs)
    }

    fn refusal(&self, variable: usize, step: NodeId, why: &str) -> Error {
        let (name, step) = (self.graph[self.variables[variable].node].name(), &self.graph[step]);
        Error::Graph(format!(
            "cannot freeze the variable `{name}`: the model's init op sets it through `{}` ({}), which {why}; feed it \
             through --inputs, or export the model with an init op that leaves it alone",
            step.name(),
            step.op()
        ))
    }
}

/// Runs a node on values in place of variables. An assignment is given only its new value.
fn compute(graph: &Graph, id: NodeId, mut inputs: Vec<Tensor>) -> Result<Vec<Tensor>, String> {
    let node = &graph[id];
    if let Some(constant) = node.constant() {
        return constant.to_tensor().map(|value| vec![value]).map_err(|error| format!("is damaged: {error}"));
    }
    let no_value = || "has no value that is known before the model runs".to_owned();
    let dtype = inputs.first().ok_or_else(no_value)?.dtype();
    let operation = match node.op().trim_end_matches("VariableOp") {
        "Assign" => return Ok(inputs),
        "AssignAdd" => Operation::new("AddV2").with("T", dtype),
        "AssignSub" => Operation::new("Sub").with("T", dtype),
        _ if node.operation().is_pure() => node.operation().clone(),
        _ => {
            let (reading, last_input) = reading_a_value(node, dtype).ok_or_else(no_value)?;
            inputs.extend(last_input);
            reading
        }
    };
    operation.evaluate(&inputs).map_err(|error| format!("cannot be computed here: {error}"))
}
