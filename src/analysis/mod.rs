//! What can be known of a graph without running it. Nothing here edits the graph.
//!
//! Answers are worked out on demand, from a node's predecessors, and remembered.

mod deciders;
mod evident;
mod facts;
mod memo;
mod places;
mod saver;
mod scope;
#[cfg(test)]
mod tests;

use std::ops::Deref;

pub(crate) use deciders::{Decider, FlagKind, deciders};
pub(crate) use evident::{evident_inputs, evident_outputs};
pub(crate) use facts::{ARGUMENT_SHAPE, FEWEST_WEIGHTS, unpacks_weights};
pub(crate) use places::{Effects, Place};
pub(crate) use saver::{Restore, RestoreOps, assignment, restored_keys, through_identities};
pub(crate) use scope::Scope;

use crate::graph::{Flow, Function, Graph, Library, Node, NodeId, Port};
use crate::ops::{Chooser, Control, Fact, Sizes};
use crate::tensor::{Constant, DType, Shape};

/// The answers so far. They stay true while the graph is rewritten, since a rewrite keeps every node's meaning.
#[derive(Default)]
pub(crate) struct Analysis {
    facts: facts::Facts,
    places: places::Places,
}

impl Analysis {
    /// An analysis for describing a graph, and never for rewriting one: it takes for granted that no tensor is empty,
    /// and that sizes which are broadcast together are equal.
    pub fn typical() -> Self {
        Self { facts: facts::Facts::about(facts::Runs::Typical), ..Self::default() }
    }

    /// An analysis that describes the nodes in a loop as they are in its first iteration, and not what leaves it.
    pub fn of_first_iterations() -> Self {
        Self { facts: facts::Facts::about(facts::Runs::FirstIterations), ..Self::default() }
    }

    /// Always for the same graph.
    pub fn view<'a>(&'a self, graph: &'a Graph) -> View<'a> {
        View { graph, library: graph.library(), analysis: self }
    }

    /// Forgets a node that has been rewritten: more may be known of it now.
    pub fn forget(&mut self, id: NodeId) {
        self.facts.forget(id);
        self.places.forget(id);
    }
}

/// A [`Graph`] together with what is known of its tensors.
#[derive(Clone, Copy)]
pub struct View<'a> {
    graph: &'a Graph,
    library: &'a Library,
    analysis: &'a Analysis,
}

/// A function as one node runs it. Its symbols mean what they do outside.
pub(crate) struct Body<'a> {
    pub function: &'a Function,
    library: &'a Library,
    analysis: Analysis,
}

impl Body<'_> {
    pub fn view(&self) -> View<'_> {
        View { graph: self.function.body(), library: self.library, analysis: &self.analysis }
    }
}

impl Deref for View<'_> {
    type Target = Graph;

    fn deref(&self) -> &Graph {
        self.graph
    }
}

impl<'a> View<'a> {
    pub(crate) fn fact(self, port: Port) -> Fact {
        self.analysis.facts.of(self.context(), port)
    }

    fn context(self) -> facts::Context<'a> {
        facts::Context { graph: self.graph, library: self.library, overwritten: self.overwritten() }
    }

    /// The functions that the graph can call, also where it is itself a function's body.
    pub(crate) fn library(self) -> &'a Library {
        self.library
    }

    /// The tensor's shape, with a number or a formula for each size. In a loop, a symbol stands for one iteration's.
    pub(crate) fn sizes(self, port: Port) -> Sizes {
        self.fact(port).sizes()
    }

    /// Each function of a call, a branch or a loop, in the order of [`Control::functions`], with what the node tells of
    /// its arguments. For a loop, that holds in every iteration. `None` for other nodes, or if a function is missing.
    ///
    /// [`Control::functions`]: crate::ops::Control::functions
    pub(crate) fn bodies(self, id: NodeId) -> Option<Vec<Body<'a>>> {
        let body = |(function, facts)| Body {
            function,
            library: self.library,
            analysis: Analysis { facts, places: places::Places::default() },
        };
        Some(self.analysis.facts.of_bodies(self.context(), id)?.into_iter().map(body).collect())
    }

    /// The function that an `If` or a `Case` runs, or the output that a `Switch` takes, if its choice is a constant.
    pub(crate) fn taken_branch(self, id: NodeId) -> Option<usize> {
        let node = &self.graph[id];
        let (chooser, choice, count) = match node.operation().control() {
            Some(Control::Branch { chooser, branches }) => (chooser, node.input(0)?, branches.len()),
            None if node.is(Flow::Switch) => {
                let chooser = if node.op() == "_SwitchN" { Chooser::Index } else { Chooser::Predicate };
                (chooser, node.input(1)?, node.operation().output_count()?)
            }
            _ => return None,
        };
        self.fact(choice).choice(chooser, count)
    }

    /// The tensor's element type, if the graph tells.
    pub fn dtype(self, port: Port) -> Option<DType> {
        self.graph[port.node].operation().plain_output_dtype(port.index).or_else(|| self.fact(port).dtype)
    }

    /// The tensor's shape, as far as it follows from the graph. `_output_shapes` attributes are not trusted.
    pub fn shape(self, port: Port) -> Shape {
        self.fact(port).shape
    }

    /// The tensor's value, if it is a constant or follows cheaply from constants and shapes.
    pub fn constant(self, port: Port) -> Option<Constant> {
        self.fact(port).value().cloned()
    }

    /// The number that every element of a real tensor is known to equal.
    pub(crate) fn uniform(self, port: Port) -> Option<f64> {
        self.constant(port)?.uniform()?.to_f64s().ok()?.pop()
    }

    /// The node that computes a tensor, if that is its first output and the user does not feed it.
    pub(crate) fn producer(self, port: Port) -> Option<&'a Node> {
        Some(&self.graph[port.node]).filter(|node| port.index == 0 && !node.is_fed())
    }

    /// Whether one edge is all that needs the node, so that it goes when that edge does.
    pub(crate) fn is_single_use(self, id: NodeId) -> bool {
        self.graph[id].use_count() == 1 && !self.graph[id].is_pinned()
    }

    /// When a node has run, as a control edge from it sees it.
    pub(crate) fn place(self, id: NodeId) -> Place {
        self.analysis.places.of_node(self.graph, id)
    }

    /// When a tensor has a value. It differs from its node's place for the outputs of a `Switch`.
    pub(crate) fn port_place(self, port: Port) -> Place {
        self.analysis.places.of_port(self.graph, port)
    }

    /// Whether `outer` is live whenever `inner` is.
    pub(crate) fn implies(self, inner: Scope, outer: Scope) -> bool {
        self.analysis.places.scopes().implies(inner, outer)
    }

    /// The scope that is live when both are.
    pub(crate) fn join(self, a: Scope, b: Scope) -> Scope {
        self.analysis.places.scopes().join(a, b)
    }

    /// The innermost loop around a scope, or [`Scope::ALWAYS`].
    pub(crate) fn frame(self, scope: Scope) -> Scope {
        self.analysis.places.scopes().frame(scope)
    }

    pub(crate) fn is_in_loop(self, scope: Scope) -> bool {
        self.frame(scope) != Scope::ALWAYS
    }

    /// The output that a `Switch` must take because an enclosing branch tests the same predicate.
    pub(crate) fn decided_branch(self, switch: NodeId) -> Option<u32> {
        self.analysis.places.decided_branch(self.graph, switch)
    }
}
