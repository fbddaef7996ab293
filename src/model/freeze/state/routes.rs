//! Where a variable goes within one body, and through which of TensorFlow 1's branches and loops.

use super::thread::State;
use crate::Result;
use crate::analysis::through_identities;
use crate::graph::{Flow, Graph, Node, NodeId, Port};
use crate::model::freeze::trace::{Role, role_for_plain_op, role_for_ref};
use crate::ops::{Attr, Control};
use crate::support::{HashSet, IndexMap, interrupt};

/// The outputs of the `Switch` and `Enter` nodes that a handle passes on its way to a node, outermost first.
pub(super) type Route = Vec<Port>;

/// What a node does with a variable. Of several things, the last in this order counts.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Action {
    /// An `Identity` of a reference: its readers see later writes too, since they share the buffer.
    Aliases,
    Reads,
    Writes,
    /// Hands it to functions.
    Calls,
}

/// A node that needs the variable's value.
pub(super) struct Stop {
    pub action: Action,
    /// The inputs at which it arrives.
    pub inputs: Vec<(usize, Route)>,
}

impl Stop {
    pub fn route(&self) -> &Route {
        &self.inputs[0].1
    }

    /// Whether the two are on different sides of one branch.
    pub fn excludes(&self, other: &Self, body: &Graph) -> bool {
        let predicate = |port: &Port| Some(through_identities(body, body[port.node].input(1)?));
        let differ = |(ours, theirs): (&Port, &Port)| {
            ours.index != theirs.index && predicate(ours).is_some() && predicate(ours) == predicate(theirs)
        };
        self.route().iter().zip(other.route()).any(differ)
    }
}

#[derive(Default)]
pub(super) struct Routes {
    pub stops: IndexMap<NodeId, Stop>,
    /// The nodes that only hand the variable on, with the input at which they do.
    pub passes: Vec<(NodeId, usize)>,
    /// Each output that carries it.
    pub carriers: HashSet<Port>,
}

impl Routes {
    pub fn of(body: &Graph, state: &State) -> Result<Self> {
        let is_ref = body[state.sources[0]].operation().gives_ref();
        let mut routes = Self::default();
        let mut pending: Vec<_> = state.sources.iter().map(|&id| (Port::from(id), Route::new())).collect();
        while let Some((port, route)) = pending.pop() {
            interrupt::check()?;
            routes.carriers.insert(port);
            for used in body.readers(port) {
                let (id, input, node) = (used.node, used.input as usize, &body[used.node]);
                let onward = id.port(used.input);
                let action = if let Some(control) = node.operation().control() {
                    if let Control::Loop { .. } = control {
                        pending.push((onward, route.clone()));
                    }
                    Action::Calls
                } else {
                    match if is_ref { role_for_ref(node, input) } else { role_for_plain_op(node, input) } {
                        Role::Reads if is_ref && node.op() == "Identity" && !node.is_fed() => {
                            pending.push((onward, route.clone()));
                            Action::Aliases
                        }
                        Role::Reads => Action::Reads,
                        Role::Writes => {
                            if is_ref {
                                pending.push((onward, route.clone()));
                            }
                            Action::Writes
                        }
                        Role::Passes if node.op() == "RefMerge" && is_only_read(body, id) => {
                            routes.passes.push((id, input));
                            Action::Reads
                        }
                        Role::Passes if node.flow().is_none() => {
                            routes.passes.push((id, input));
                            pending.push((onward, route.clone()));
                            continue;
                        }
                        Role::Passes if leads_inside(node) => {
                            routes.passes.push((id, input));
                            let sides = (0..node.operation().output_count().unwrap_or(0)).map(|it| id.port(it as u32));
                            pending.extend(sides.map(|side| (side, [&route[..], &[side]].concat())));
                            continue;
                        }
                        Role::Passes | Role::Unknown => return Err(state.refusal(node, "needs it to be a variable")),
                    }
                };
                let stop = routes.stops.entry(id).or_insert(Stop { action, inputs: Vec::new() });
                stop.action = stop.action.max(action);
                stop.inputs.push((input, route.clone()));
            }
        }
        Ok(routes)
    }
}

/// Whether the node hands a tensor to a branch, or to every round of a loop.
fn leads_inside(node: &Node) -> bool {
    node.is(Flow::Switch) || (node.is(Flow::Enter) && node.attr("is_constant").and_then(Attr::bool) == Some(true))
}

fn is_only_read(body: &Graph, id: NodeId) -> bool {
    body[id].uses().iter().all(|used| role_for_ref(&body[used.node], used.input as usize) == Role::Reads)
}
