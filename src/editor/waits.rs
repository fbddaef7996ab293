//! What an edge says beyond its value. When a rewrite drops an edge, control edges go on saying that.

use smallvec::SmallVec;

use super::View;
use crate::analysis::{Effects, Place, Scope};
use crate::graph::{Flow, Node, NodeId, Port};
use crate::support::HashSet;

/// Something that a node waits for, and is dead without.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Wait {
    Node(NodeId),
    /// One output of a `Switch`, or of a node that runs in parts. A control edge cannot name it, so it takes a pivot.
    Output(Port),
}

pub(super) type Waits = SmallVec<[Wait; 2]>;

impl Wait {
    pub fn for_port(view: View, port: Port) -> Self {
        if has_outputs_apart(view, port.node) { Self::Output(port) } else { Self::Node(port.node) }
    }

    /// One for each input that all of the node waits for.
    pub fn for_shared_inputs(view: View, node: &Node) -> Waits {
        let shared = match view.library().control(node) {
            Some(control) if view.library().runs_in_parts(node) => control.first_argument(),
            _ => node.inputs().len(),
        };
        node.inputs().take(shared).map(|port| Self::for_port(view, port)).collect()
    }

    /// One for each input, then one for each control.
    pub fn all_of(view: View, node: &Node) -> Waits {
        node.inputs().map(|port| Self::for_port(view, port)).chain(node.controls().map(Self::Node)).collect()
    }

    pub fn node(self) -> NodeId {
        match self {
            Self::Node(node) | Self::Output(Port { node, .. }) => node,
        }
    }

    fn place(self, view: View) -> Place {
        match self {
            Self::Node(node) => view.place(node),
            Self::Output(port) => view.port_place(port),
        }
    }
}

/// Whether waiting for one of the node's outputs is not the same as waiting for the node.
fn has_outputs_apart(view: View, id: NodeId) -> bool {
    view[id].is(Flow::Switch) || view.library().runs_in_parts(&view[id])
}

/// What a node's edges already guarantee.
pub(super) struct Guarantee<'a> {
    view: View<'a>,
    scope: Scope,
    effects: HashSet<Effects>,
}

impl<'a> Guarantee<'a> {
    pub fn of(view: View<'a>, waits: impl IntoIterator<Item = Wait>) -> Self {
        let mut guarantee = Self { view, scope: Scope::ALWAYS, effects: HashSet::default() };
        waits.into_iter().for_each(|wait| guarantee.add(wait));
        guarantee
    }

    fn add(&mut self, wait: Wait) {
        let place = wait.place(self.view);
        self.scope = self.view.join(self.scope, place.scope);
        self.effects.extend(place.effects);
    }

    pub fn covers(&self, wait: Wait) -> bool {
        let place = wait.place(self.view);
        place.effects.is_none_or(|effects| self.effects.contains(&effects))
            && self.view.implies(self.scope, place.scope)
    }

    /// Those of `waits` that say something more. Of two that say the same, the first stays.
    pub fn missing(mut self, waits: impl IntoIterator<Item = Wait>) -> Waits {
        let mut missing = Waits::new();
        for wait in waits {
            if self.covers(wait) {
                continue;
            }
            // An inner branch says all that the outer one before it did.
            let scope = wait.place(self.view).scope;
            let is_subsumed = |place: Place| place.effects.is_none() && self.view.implies(scope, place.scope);
            if missing.last().is_some_and(|last| is_subsumed(last.place(self.view))) {
                missing.pop();
            }
            self.add(wait);
            missing.push(wait);
        }
        missing
    }

    /// Like [`Self::missing`], for edges that are being dropped. A constant, or a pure node that would be left with
    /// no reader, is not kept alive to be waited for: what it waits for takes its place.
    pub fn missing_behind(self, dropped: impl IntoIterator<Item = Wait>) -> Waits {
        let view = self.view;
        let mut pending: Vec<_> = dropped.into_iter().collect();
        let (mut seen, mut found) = (HashSet::default(), Vec::new());
        while let Some(wait) = pending.pop() {
            if self.covers(wait) || !seen.insert(wait) {
                continue;
            }
            let node = &view[wait.node()];
            let is_pivot = node.op() == "Identity" && node.inputs().any(|port| has_outputs_apart(view, port.node));
            let is_passed_over = node.operation().is_pure()
                && !is_pivot
                && (view.is_single_use(wait.node()) || (node.op() == "Const" && !node.is_fed()));
            if is_passed_over { pending.extend(Wait::all_of(view, node)) } else { found.push(wait) }
        }
        self.missing(found)
    }
}
