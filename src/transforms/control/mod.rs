//! Conds and loops.

mod arrays;
mod frames;
mod lists;
mod raise;
#[cfg(test)]
mod tests;
mod unroll;

pub(crate) use lists::rules as list_rules;
pub(crate) use raise::raise;
pub(crate) use unroll::remove_short_loops;

use super::Group;
use crate::analysis::Scope;
use crate::graph::{Node, NodeId, Port};
use crate::ops::Purity;
use crate::pattern::View;

pub(super) const GROUP: Group = Group {
    title: "Conds and loops",
    about: "For a consumer that takes only TensorFlow 2's control flow, or none. Neither changes what the graph computes.",
    transforms: &[raise::TRANSFORM, unroll::TRANSFORM],
};

/// Why a cond, a loop or an array must stay as it is.
type Obstacle = &'static str;

fn require(holds: bool, otherwise: Obstacle) -> Result<(), Obstacle> {
    if holds { Ok(()) } else { Err(otherwise) }
}

/// Whether it matters how often the node runs: it has an effect, or draws random numbers.
fn is_stateful(node: &Node) -> bool {
    match node.operation().purity() {
        Purity::Pure | Purity::ControlFlow => false,
        Purity::Source => !node.is_placeholder() && node.op() != "_Arg",
        Purity::Effect => {
            let says_stateless = node.operation().info().is_some_and(|info| !info.signature.is_stateful);
            !(says_stateless && node.operation().control().is_some()) && node.op() != "_Retval"
        }
    }
}

/// When a node with these edges is live.
fn scope_of(view: View, inputs: impl IntoIterator<Item = Port>, controls: impl Iterator<Item = NodeId>) -> Scope {
    let places = inputs.into_iter().map(|port| view.port_place(port)).chain(controls.map(|id| view.place(id)));
    places.fold(Scope::ALWAYS, |scope, place| view.join(scope, place.scope))
}
