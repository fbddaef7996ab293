//! A graph and its functions seen as one program, with calls followed in both directions.

use smol_str::SmolStr;

use crate::graph::{Flow, Function, Graph, Node, NodeId, Port};
use crate::ops::Purity;
use crate::support::{HashMap, HashSet};
use crate::tensor::DType;

/// A flag is a few ops away from its placeholder. The bound keeps each question quick.
const LARGEST_FLAG: usize = 256;

/// A node of the graph, in scope 0, or of one of its functions.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Site {
    pub scope: usize,
    pub node: NodeId,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum CallKind {
    Plain,
    /// Input 0 picks one of the functions, and the other inputs are its arguments.
    Branch,
    Loop,
}

impl CallKind {
    pub fn first_argument(self) -> usize {
        usize::from(self == Self::Branch)
    }
}

pub(super) struct Scopes<'g> {
    graph: &'g Graph,
    functions: Vec<&'g Function>,
    calls: HashMap<Site, (CallKind, Vec<usize>)>,
    callers: Vec<Vec<Site>>,
}

impl<'g> Scopes<'g> {
    pub fn new(graph: &'g Graph) -> Self {
        let functions: Vec<_> = graph.library().functions().collect();
        let editable = functions.iter().zip(1..).filter(|(it, _)| !it.is_template());
        let scope_of: HashMap<_, _> = editable.map(|(function, scope)| (function.name(), scope)).collect();
        let (mut calls, mut callers) = (HashMap::default(), vec![Vec::new(); functions.len() + 1]);
        for (scope, body) in graph.with_bodies().enumerate() {
            for (id, node) in body.nodes().filter(|(_, node)| !node.operation().is_pure()) {
                let (kind, names) = callee_names(node);
                if let Some(callees) =
                    names.iter().map(|name| scope_of.get(&**name).copied()).collect::<Option<Vec<_>>>()
                {
                    callees.iter().for_each(|&callee: &usize| callers[callee].push(Site { scope, node: id }));
                    calls.insert(Site { scope, node: id }, (kind, callees));
                }
            }
        }
        Self { graph, functions, calls, callers }
    }

    pub fn count(&self) -> usize {
        self.callers.len()
    }

    pub fn function(&self, scope: usize) -> Option<&'g Function> {
        Some(self.functions[scope.checked_sub(1)?])
    }

    pub fn body(&self, scope: usize) -> &'g Graph {
        self.function(scope).map_or(self.graph, Function::body)
    }

    pub fn results(&self, scope: usize) -> impl Iterator<Item = Port> {
        self.function(scope).into_iter().flat_map(Function::results)
    }

    pub fn node(&self, site: Site) -> &'g Node {
        &self.body(site.scope)[site.node]
    }

    /// How a node calls functions, and their scopes, if it does so in a way that we know.
    pub fn call(&self, site: Site) -> Option<(CallKind, &[usize])> {
        self.calls.get(&site).map(|(kind, callees)| (*kind, &callees[..]))
    }

    pub fn callers(&self, scope: usize) -> impl Iterator<Item = (Site, CallKind)> {
        self.callers[scope].iter().map(|site| (*site, self.calls[site].0))
    }

    /// These sites, the calls that lead to them, the calls that lead to those, and so on.
    pub fn with_callers(&self, sites: impl IntoIterator<Item = Site>) -> HashSet<Site> {
        let (mut found, mut pending) = (HashSet::default(), Vec::from_iter(sites));
        while let Some(site) = pending.pop() {
            if found.insert(site) {
                pending.extend(&self.callers[site.scope]);
            }
        }
        found
    }

    /// "`name` (Op)", with its function if it is in one.
    pub fn describe(&self, site: Site) -> String {
        let within = self.function(site.scope).map_or(String::new(), |it| format!(" in function `{}`", it.name()));
        format!("`{}` ({}){within}", self.node(site).name(), self.node(site).op())
    }

    /// The mode switch, such as `is_training`, from which alone a value is computed. None if data has a say.
    pub fn flag_behind(&self, scope: usize, port: Port) -> Option<NodeId> {
        let (mut flag, mut seen, mut pending) = (None, HashSet::default(), vec![Site { scope, node: port.node }]);
        while let Some(site) = pending.pop() {
            let node = self.node(site);
            let near = |node| Site { node, ..site };
            if !seen.insert(site) {
                continue;
            } else if seen.len() > LARGEST_FLAG {
                return None;
            } else if let (Some(index), "_Arg") = (position(node), node.op()) {
                for (caller, kind) in self.callers(site.scope) {
                    let given = self.node(caller).input(kind.first_argument() + index)?;
                    pending.push(Site { node: given.node, ..caller });
                    if let Some((CallKind::Loop, &[_, body])) = self.call(caller) {
                        pending.push(Site { scope: body, node: self.results(body).nth(index)?.node });
                    }
                }
            } else if node.is_fed() || node.is_placeholder() || node.is_variable() {
                flag = Some(Some(site.node).filter(|_| site.scope == 0 && is_mode_switch(node))?);
            } else if node.op() == "Const" {
                // In a branch, it hangs on the predicate.
                pending.extend(node.controls().map(near));
            } else if only_computes(node) {
                pending.extend(node.inputs().map(|input| near(input.node)));
            } else {
                return None;
            }
        }
        flag
    }
}

/// Which argument an `_Arg` is, or which result a `_Retval`.
pub(super) fn position(node: &Node) -> Option<usize> {
    node.attr("index")?.int()?.try_into().ok()
}

fn callee_names(node: &Node) -> (CallKind, Vec<SmolStr>) {
    let (kind, attrs): (_, &[&str]) = match node.op() {
        "PartitionedCall" | "StatefulPartitionedCall" => (CallKind::Plain, &["f"]),
        "If" | "StatelessIf" => (CallKind::Branch, &["else_branch", "then_branch"]),
        "Case" | "StatelessCase" => (CallKind::Branch, &["branches"]),
        "While" | "StatelessWhile" => (CallKind::Loop, &["cond", "body"]),
        function => return (CallKind::Plain, vec![function.into()]),
    };
    let functions = attrs.iter().filter_map(|name| node.attr(name)).flat_map(|attr| attr.functions());
    (kind, functions.map(|function| function.name.into()).collect())
}

fn only_computes(node: &Node) -> bool {
    match node.operation().purity() {
        Purity::Pure => true,
        Purity::ControlFlow => !node.is(Flow::LoopCond) && !node.is(Flow::NextIteration),
        _ => matches!(node.op(), "ReadVariableOp" | "StatelessIf"),
    }
}

/// A single bool, or a single integer or string that the user feeds.
fn is_mode_switch(node: &Node) -> bool {
    let is_single = node.attr("shape").and_then(|shape| shape.shape()?.rank()).is_none_or(|rank| rank == 0);
    let can_name_a_mode = |dtype: DType| node.is_placeholder() && (dtype.is_integer() || dtype == DType::STRING);
    let dtype = node.attr("dtype").or(node.attr("T")).and_then(|dtype| dtype.dtype());
    is_single && dtype.is_some_and(|dtype| dtype == DType::BOOL || can_name_a_mode(dtype))
}
