//! Removes a node that only passes values on, or only waits.
//!
//! Its readers take over its inputs, and each of them whatever it would otherwise stop waiting for:
//!
//! ```text
//! copy = Identity(x, ^write)
//! y = Sin(copy)                 becomes   y = Sin(x, ^write)
//! z = Print(w, ^copy)                     z = Print(w, ^write)
//! ```
//!
//! `z` would get `^x` as well if `x` lay in a branch or came after an effect.

use super::waits::{Guarantee, Wait, Waits};
use super::{Editor, Skip};
use crate::analysis::View;
use crate::graph::{Flow, NodeId, Use};

/// Carrying several control edges to several readers multiplies them. Past this many, the node is cheaper.
const MOST_CARRIED_EDGES: usize = 64;

impl Editor<'_> {
    /// For an `Identity`, `IdentityN`, `RefIdentity` or `NoOp`: readers take over its inputs and what it waited for.
    pub(super) fn bypass(&mut self, id: NodeId) -> Result<(), Skip> {
        let view = self.view();
        let node = &view[id];
        Skip::unless(!node.is_pinned(), "it is one of the outputs")?;
        let reads_variable =
            node.op() != "RefIdentity" && node.inputs().any(|it| view[it.node].operation().gives_ref());
        Skip::unless(!reads_variable, "it reads a variable, which may change")?;
        Skip::unless(
            node.uses().iter().all(|&used| node.input(view.source(used).index as usize).is_some()),
            "it lacks an input",
        )?;

        // The commonest case by far needs no analysis: one input, and no control edge in or out.
        let is_plain =
            node.predecessor(1).is_none() && node.control_count() == 0 && node.control_users().next().is_none();
        let waits = if is_plain { Waits::new() } else { Guarantee::of(view, []).missing(Wait::all_of(view, node)) };
        let is_few = waits.len() <= 1 || waits.len() * node.use_count() <= MOST_CARRIED_EDGES;
        Skip::unless(is_few, "it gathers many control edges")?;

        let mut carried: Vec<(NodeId, Wait)> = Vec::new();
        let mut moves: Vec<(Use, _)> = Vec::with_capacity(node.uses().len());
        for &used in node.uses() {
            let Some(source) = node.input(view.source(used).index as usize) else { continue };
            if !waits.is_empty() {
                let missing = Guarantee::of(view, [Wait::for_port(view, source)]).missing(waits.iter().copied());
                let can_move = missing.is_empty() || takes_controls(view, used);
                Skip::unless(can_move, "its control edges cannot move to its reader")?;
                carried.extend(missing.into_iter().map(|wait| (used.node, wait)));
            }
            moves.push((used, source));
        }
        let waiting: Vec<_> = node.control_users().collect();
        carried.extend(waiting.iter().flat_map(|&user| waits.iter().map(move |&wait| (user, wait))));
        let needs_pivot = node.inputs().len() == 1 && carried.iter().any(|(_, wait)| matches!(wait, Wait::Output(_)));
        Skip::unless(!needs_pivot, "it is the pivot of a branch or loop")?;

        let was_read = node.use_count() > 0;
        for (user, wait) in carried {
            let control = self.control_for(wait, user);
            self.graph.add_control(user, control);
        }
        moves.into_iter().for_each(|(used, source)| self.graph.set_source(used, source));
        waiting.into_iter().for_each(|user| self.graph.remove_control(user, id));
        let sources = self.graph.remove(id);
        // What led only to a node that nothing read was not orphaned by us: the user may still fetch it.
        if was_read {
            self.graph.remove_orphans(sources);
        }
        Ok(())
    }
}

/// Whether a control edge into the reader says the same as one that comes with this input.
///
/// A `Merge` ignores the deadness of its controls, and a function's result has no place for any. A lowered branch or
/// loop waits for all of its controls, but for an argument only where that is needed.
fn takes_controls(view: View, used: Use) -> bool {
    let reader = &view[used.node];
    match reader.operation().control() {
        Some(control) if reader.operation().is_lowered() => (used.input as usize) < control.first_argument(),
        _ => !reader.is(Flow::Merge) && reader.op() != "_Retval",
    }
}
