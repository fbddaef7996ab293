//! A graph and its functions seen as one program, with calls followed in both directions.

use crate::graph::{Function, Graph, Node, NodeId, Port, Use};
use crate::ops::Control;
use crate::support::{HashMap, HashSet};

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
    pub fn of(control: &Control) -> Self {
        match control {
            Control::Call(_) => Self::Plain,
            Control::Branch { .. } => Self::Branch,
            Control::Loop { .. } => Self::Loop,
        }
    }

    pub fn first_argument(self) -> usize {
        usize::from(self == Self::Branch)
    }
}

pub(super) struct CallGraph<'g> {
    graph: &'g Graph,
    functions: Vec<&'g Function>,
    calls: HashMap<Site, (CallKind, Vec<usize>)>,
    callers: Vec<Vec<Site>>,
    /// The results of each scope.
    results: Vec<Vec<Port>>,
    /// The readers of each output after the first: a loop has an output for each of thousands of variables.
    later_readers: HashMap<(usize, Port), Vec<Use>>,
}

impl<'g> CallGraph<'g> {
    pub fn new(graph: &'g Graph) -> Self {
        let functions: Vec<_> = graph.library().functions().collect();
        let editable = functions.iter().zip(1..).filter(|(it, _)| !it.is_template());
        let scope_of: HashMap<_, _> = editable.map(|(function, scope)| (function.name(), scope)).collect();
        let (mut calls, mut callers) = (HashMap::default(), vec![Vec::new(); functions.len() + 1]);
        let mut later_readers = HashMap::<_, Vec<_>>::default();
        for (scope, body) in graph.with_bodies().enumerate() {
            for (id, node) in body.nodes() {
                for (input, source) in (0..).zip(node.inputs()).filter(|(_, source)| source.index > 0) {
                    later_readers.entry((scope, source)).or_default().push(Use { node: id, input });
                }
                let Some(control) = graph.library().control(node) else { continue };
                let callees = control.functions().into_iter().map(|it| scope_of.get(it.name.as_str()).copied());
                let Some(callees) = callees.collect::<Option<Vec<_>>>() else { continue };
                let site = Site { scope, node: id };
                callees.iter().for_each(|&callee: &usize| callers[callee].push(site));
                calls.insert(site, (CallKind::of(&control), callees));
            }
        }
        let results = functions.iter().map(|function| function.results().collect());
        let results = std::iter::once(Vec::new()).chain(results).collect();
        Self { graph, functions, calls, callers, results, later_readers }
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

    pub fn results(&self, scope: usize) -> &[Port] {
        &self.results[scope]
    }

    pub fn readers(&self, scope: usize, port: Port) -> Vec<Use> {
        if port.index == 0 {
            return self.body(scope).readers(port).collect();
        }
        self.later_readers.get(&(scope, port)).cloned().unwrap_or_default()
    }

    pub fn node(&self, site: Site) -> &'g Node {
        &self.body(site.scope)[site.node]
    }

    /// How a node calls functions, and their calls, if it does so in a way that we know.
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
}

/// Which argument an `_Arg` is, or which result a `_Retval`.
pub(super) fn position(node: &Node) -> Option<usize> {
    node.attr("index")?.int()?.try_into().ok()
}
