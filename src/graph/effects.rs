//! What a node does to state once its functions are looked into, and what a function must assume of its callers.

use std::sync::{Arc, Mutex, PoisonError};

use smol_str::SmolStr;

use super::{Graph, Library, Node};
use crate::ops::{Control, Impact, Purity};
use crate::support::{HashMap, limits};

/// The impact of each function that has been asked about. Copies of a library share it until one is edited.
#[derive(Clone, Default)]
pub(super) struct KnownImpacts(Arc<Mutex<HashMap<SmolStr, Impact>>>);

impl KnownImpacts {
    fn get(&self, function: &str) -> Option<Impact> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).get(function).copied()
    }

    fn set(&self, function: &str, impact: Impact) {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).insert(function.into(), impact);
    }
}

/// What a function's body cannot see of the places where it is called.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Surroundings {
    /// The strongest effect that the body waits for only by way of its arguments.
    pub before_arguments: Impact,
    /// Whether an argument or a result may share a buffer that is written in place.
    pub shares_buffers: bool,
    /// Whether `SymbolicGradient` derives a gradient from the body, so that more than its values matter.
    pub is_differentiated: bool,
}

impl Surroundings {
    fn with(self, other: Self) -> Self {
        Self {
            before_arguments: self.before_arguments.max(other.before_arguments),
            shares_buffers: self.shares_buffers || other.shares_buffers,
            is_differentiated: self.is_differentiated || other.is_differentiated,
        }
    }
}

impl Library {
    /// The node's own impact or, for a call, a branch or a loop, the strongest in its functions.
    pub fn impact(&self, node: &Node) -> Impact {
        self.impact_at(node, 0)
    }

    /// Recursive, but never deeper than calls may nest.
    fn impact_at(&self, node: &Node, depth: usize) -> Impact {
        if node.operation.purity() != Purity::Effect {
            return Impact::Nothing;
        }
        let Some(control) = self.control(node) else { return node.operation.impact() };
        let impacts = control.functions().into_iter().map(|function| self.function_impact(&function.name, depth));
        impacts.max().unwrap_or_default()
    }

    pub fn impact_of_function(&self, name: &str) -> Impact {
        self.function_impact(name, 0)
    }

    fn function_impact(&self, name: &str, depth: usize) -> Impact {
        if let Some(known) = self.impacts.get(name) {
            return known;
        }
        let Some(function) = self.get(name) else { return Impact::Writes };
        if depth > limits::NESTING {
            return Impact::Writes;
        }
        // In a broken graph the function may call itself, and then finds this.
        self.impacts.set(name, Impact::Writes);
        let impact = function.body().nodes().map(|(_, node)| self.impact_at(node, depth + 1)).max().unwrap_or_default();
        self.impacts.set(name, impact);
        impact
    }

    /// Whether TensorFlow may put the node's functions in its place, as it does with a lowered branch or loop, and
    /// in most sessions with a call. The node then neither waits for all of its inputs nor finishes as a whole: each
    /// output waits for just what it needs, and a control edge from the node for none of them.
    pub fn runs_in_parts(&self, node: &Node) -> bool {
        node.operation.is_lowered() || (node.operation.purity() == Purity::Effect && self.callee(node).is_some())
    }
}

impl Graph {
    /// For a function's body while [`Self::edit_with_bodies`] edits it.
    pub(crate) fn surroundings(&self) -> Surroundings {
        self.state.surroundings
    }

    /// The surroundings of each function that the graph can reach, over all of its callers.
    pub(crate) fn surroundings_of_functions(&self) -> HashMap<&str, Surroundings> {
        let library = self.library();
        let mut found = HashMap::<&str, Surroundings>::default();
        let mut pending = Vec::new();
        if library.functions().len() > 0 {
            pending.push((self, self.surroundings()));
        }
        // A body is looked at again only when its surroundings have grown, which they can do just a few times.
        while let Some((body, outer)) = pending.pop() {
            for (node, inner) in body.surroundings_of_calls(library, outer) {
                for function in library.named_by(node) {
                    let earlier = found.get(function.name()).copied();
                    let widened = inner.with(earlier.unwrap_or_default());
                    if earlier != Some(widened) {
                        found.insert(function.name(), widened);
                        pending.push((function.body(), widened));
                    }
                }
            }
        }
        found
    }

    /// Each node that names a function, with the surroundings that it gives to that.
    fn surroundings_of_calls(&self, library: &Library, outer: Surroundings) -> Vec<(&Node, Surroundings)> {
        let names_function =
            |node: &Node| node.operation.purity() == Purity::Effect && library.named_by(node).next().is_some();
        let calls: Vec<_> = self.nodes().filter(|(_, node)| names_function(node)).collect();
        if calls.is_empty() {
            return Vec::new();
        }
        let overwritten = self.overwritten_within(library, outer);
        let impacts = self.impacts_so_far(library, outer.before_arguments);
        let surroundings = |id, node: &Node| {
            let mut before_arguments = Impact::Nothing;
            if library.runs_in_parts(node) {
                before_arguments = node.inputs().map(|input| impacts[input.node.index()]).max().unwrap_or_default();
                // A pass of a loop takes its arguments from the pass before.
                if matches!(node.operation.control(), Some(Control::Loop { .. })) {
                    before_arguments = before_arguments.max(library.impact(node));
                }
            }
            let is_differentiated = outer.is_differentiated || node.op() == "SymbolicGradient";
            Surroundings { before_arguments, shares_buffers: overwritten.contains(&id), is_differentiated }
        };
        calls.into_iter().map(|(id, node)| (node, surroundings(id, node))).collect()
    }

    /// By node index, the strongest impact of the node and of all that it comes after.
    fn impacts_so_far(&self, library: &Library, before_arguments: Impact) -> Vec<Impact> {
        let mut impacts = vec![Impact::Nothing; self.id_bound()];
        for (id, node) in self.nodes() {
            impacts[id.index()] = if node.op() == "_Arg" { before_arguments } else { library.impact(node) };
        }
        let strongest = impacts.iter().copied().max().unwrap_or_default();
        if strongest == Impact::Nothing {
            return impacts;
        }
        for id in self.execution_order() {
            for source in self[id].predecessors() {
                // Anything may lie on the way round a loop.
                let earlier = if self.is_back_edge(source, id) { strongest } else { impacts[source.index()] };
                impacts[id.index()] = impacts[id.index()].max(earlier);
            }
        }
        impacts
    }
}
