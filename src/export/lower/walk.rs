//! Lowers the nodes of a graph, or of a function's body, that its results need.

use smol_str::{SmolStr, format_smolstr};
use tensorflow_protos::NameAttrList;

use super::failure::{FailureId, Failures, Obstacle};
use super::ops::{complex_lowering, lowering};
use super::site::{Lowered, Site};
use crate::graph::{Function, Graph, Library, Node, NodeId, Port};
use crate::ops::{Control, Operation, Purity};
use crate::program::Builder;
use crate::support::{HashMap, IndexSet, interrupt, limits};
use crate::tensor::TensorResult;
use crate::{Error, Result};

pub(super) struct Walker<'g, 'b> {
    pub builder: &'b Builder,
    library: &'g Library,
    pub failures: Failures,
    /// The name and op of each node that has an effect and gives nothing that is needed, such as an assertion.
    pub left_out: IndexSet<(SmolStr, SmolStr)>,
    /// Calls that nest, and loops that are lowered again as their shapes widen, can multiply the work.
    nodes_left: usize,
}

/// A node, under its name in the program.
pub(super) struct Named<'g> {
    pub node: &'g Node,
    pub name: SmolStr,
}

impl<'g, 'b> Walker<'g, 'b> {
    pub fn new(graph: &'g Graph, builder: &'b Builder) -> Self {
        let nodes_left =
            limits::LOWERINGS_OF_A_NODE * graph.with_bodies().map(Graph::len).sum::<usize>() + limits::INLINED_NODES;
        Self {
            builder,
            library: graph.library(),
            failures: Failures::default(),
            left_out: IndexSet::default(),
            nodes_left,
        }
    }

    /// The values of `results`, given those of some ports. `caller` names the node whose function this is.
    pub fn body(
        &mut self,
        graph: &'g Graph,
        caller: Option<&str>,
        mut values: HashMap<Port, Lowered<'b>>,
        results: &[Port],
    ) -> Result<Vec<Lowered<'b>>> {
        let (order, mut is_due) = (graph.execution_order(), vec![false; graph.id_bound()]);
        // Tables are filled first, whatever the control edges say, and only where that is sure to happen.
        let fills_table =
            |node: &Node| node.operation().output_count() == Some(0) && lowering(node.operation()).is_some();
        let fillers =
            graph.nodes().filter(|(_, node)| caller.is_none() && !node.operation().is_pure() && fills_table(node));
        let fillers: Vec<Port> = fillers.map(|(id, _)| id.into()).collect();
        let mut left_over = HashMap::default();
        for wanted in [&fillers[..], results] {
            let due = due_nodes(graph, wanted, &values, &mut is_due);
            for &id in order.iter().filter(|id| due[id.index()]) {
                let node = &graph[id];
                let name = caller.map_or(node.name().into(), |caller| format_smolstr!("{caller}/{}", node.name()));
                let at = Named { node, name };
                let operands: Vec<_> = node.inputs().map(|port| self.value(&values, &left_over, port)).collect();
                for (index, output) in (0..).zip(self.node(&at, &operands)?) {
                    values.entry(id.port(index)).or_insert(output);
                }
                let mut read = node.uses().iter().map(|&used| graph.source(used));
                if node.is_pinned() || read.any(|port| !values.contains_key(&port)) {
                    let like_first =
                        if let Some(Lowered::Failed(failure)) = values.get(&id.into()) { Some(*failure) } else { None };
                    left_over.insert(
                        id,
                        like_first.unwrap_or_else(|| self.refuse(&at, "only its first outputs are exported")),
                    );
                }
            }
        }
        graph.nodes().filter(|(id, _)| !is_due[id.index()]).for_each(|(_, node)| self.leave_out(node));
        Ok(results.iter().map(|&port| self.value(&values, &left_over, port)).collect())
    }

    fn value(
        &mut self,
        values: &HashMap<Port, Lowered<'b>>,
        left_over: &HashMap<NodeId, FailureId>,
        port: Port,
    ) -> Lowered<'b> {
        // What comes round a back edge has no value yet. The `Merge` that reads it is refused for itself.
        let failure = || left_over.get(&port.node).copied().unwrap_or_else(|| self.failures.add(None, Vec::new()));
        values.get(&port).cloned().unwrap_or_else(|| Lowered::Failed({ failure }()))
    }

    fn leave_out(&mut self, node: &'g Node) {
        let (mut pending, mut seen) = (vec![node], IndexSet::default());
        while let Some(node) = pending.pop() {
            if node.operation().purity() != Purity::Effect || node.op().starts_with('_') {
                continue;
            }
            if self.library.control(node).is_none() {
                self.left_out.insert((node.name().into(), node.op().into()));
            }
            let functions = self.library.named_by(node).filter(|function| seen.insert(function.name()));
            pending.extend(functions.flat_map(|function| function.body().nodes()).map(|(_, node)| node));
        }
    }

    /// The first outputs of a node. If it fails, that is one failed output.
    fn node(&mut self, at: &Named<'g>, operands: &[Lowered<'b>]) -> Result<Vec<Lowered<'b>>> {
        interrupt::check()?;
        let Some(nodes_left) = self.nodes_left.checked_sub(1) else {
            return Err(Error::Graph(format!("`{}`: calls and loops nest too deeply to be exported", at.name)));
        };
        self.nodes_left = nodes_left;
        self.builder.set_name(at.name.clone());
        let outputs = match self.library.control(at.node) {
            Some(Control::Call(callee)) => self.call(at, &callee, operands)?,
            Some(Control::Branch { chooser, branches }) => self.branch(at, chooser, &branches, operands)?,
            Some(Control::Loop { cond, body }) => self.repeat(at, &cond, &body, operands)?,
            None => self.plain(at, operands),
        };
        Ok(outputs)
    }

    fn plain(&mut self, at: &Named, operands: &[Lowered<'b>]) -> Vec<Lowered<'b>> {
        let (op, causes) = (at.node.operation(), failures_among(operands));
        let failure = match complex_lowering(op, operands).or_else(|| lowering(op)) {
            None => {
                if let Some(results) = self.computed(op, operands) {
                    return results;
                }
                let reason = if at.node.flow().is_some() {
                    "it is part of a cond or a loop that raise_control_flow cannot raise"
                } else if op.info().is_none() {
                    "it is a custom op"
                } else {
                    "this op is not exported"
                };
                self.failures.add(Some(obstacle(at, reason)), causes)
            }
            Some(lowering) if causes.is_empty() || lowering.passes_failures => {
                let lowered = match op.input_count() {
                    Some(count) if count == operands.len() => {
                        lowering.apply(&Site { builder: self.builder, op, operands })
                    }
                    _ => Err(crate::tensor::TensorError("its inputs do not suit its op".into())),
                };
                match self.checked(at, lowered) {
                    Ok(outputs) => return outputs,
                    Err(failure) => failure,
                }
            }
            Some(_) => self.failures.add(None, causes),
        };
        vec![Lowered::Failed(failure)]
    }

    /// An op that has no lowering may have a kernel, which serves if its inputs are short constants.
    fn computed(&self, op: &Operation, operands: &[Lowered<'b>]) -> Option<Vec<Lowered<'b>>> {
        const LONGEST: usize = 4096;
        let tensor = |operand: &Lowered| {
            let Lowered::Tensor(term) = operand else { return None };
            term.constant().filter(|constant| constant.len() <= LONGEST)?.to_tensor().ok()
        };
        let inputs = operands.iter().map(tensor).collect::<Option<Vec<_>>>()?;
        let results = if op.is_pure() { op.evaluate(&inputs).ok()? } else { return None };
        let are_real = results.iter().all(|result| super::part_dtype(result.dtype()).is_none());
        are_real.then(|| results.into_iter().map(|result| self.builder.constant(result).into()).collect())
    }

    /// `result`, unless it or a step that was built for it has failed.
    pub fn checked<T>(&mut self, at: &Named, result: TensorResult<T>) -> Result<T, FailureId> {
        self.builder.take_fault().and(result).map_err(|fault| self.refuse(at, &fault.0))
    }

    pub fn refuse(&mut self, at: &Named, reason: &str) -> FailureId {
        self.failures.add(Some(obstacle(at, reason)), Vec::new())
    }

    /// The function, if it can be lowered for this many arguments.
    pub fn function(&self, callee: &NameAttrList, arguments: usize) -> TensorResult<&'g Function> {
        let Some(function) = self.library.get(&callee.name) else { fail!("the function `{}` is missing", callee.name) };
        ensure!(!function.is_template() && function.ports_are_exact(), "the types of `{}` are left open", callee.name);
        ensure!(function.args().len() == arguments, "`{}` does not take {arguments} arguments", callee.name);
        Ok(function)
    }

    /// The results of a function, built in the block that is open.
    pub fn apply(&mut self, at: &Named, function: &'g Function, arguments: &[Lowered<'b>]) -> Result<Vec<Lowered<'b>>> {
        let given = function.args().iter().map(|&arg| Port::from(arg)).zip(arguments.iter().cloned()).collect();
        let results = self.body(function.body(), Some(&at.name), given, &function.results().collect::<Vec<_>>())?;
        self.builder.set_name(at.name.clone());
        Ok(results)
    }

    fn call(&mut self, at: &Named, callee: &NameAttrList, arguments: &[Lowered<'b>]) -> Result<Vec<Lowered<'b>>> {
        match self.checked(at, self.function(callee, arguments.len())) {
            Ok(function) => self.apply(at, function, arguments),
            Err(failure) => Ok(vec![Lowered::Failed(failure)]),
        }
    }
}

fn obstacle(at: &Named, reason: &str) -> Obstacle {
    Obstacle { name: at.name.to_string(), op: at.node.op().to_owned(), reason: reason.to_owned() }
}

pub(super) fn failures_among<'a, 'b: 'a>(values: impl IntoIterator<Item = &'a Lowered<'b>>) -> Vec<FailureId> {
    values.into_iter().filter_map(|value| if let Lowered::Failed(id) = value { Some(*id) } else { None }).collect()
}

/// The nodes whose values `wanted` needs, and that were not due before.
fn due_nodes(graph: &Graph, wanted: &[Port], given: &HashMap<Port, Lowered>, was_due: &mut [bool]) -> Vec<bool> {
    let (mut due, mut pending) = (vec![false; graph.id_bound()], wanted.to_vec());
    while let Some(port) = pending.pop() {
        if !given.contains_key(&port) && !std::mem::replace(&mut was_due[port.node.index()], true) {
            due[port.node.index()] = true;
            pending.extend(graph[port.node].inputs());
        }
    }
    due
}
