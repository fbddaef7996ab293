//! When each node runs: in which branch and loop, and after which effects.
//!
//! This is what an edge says beyond its value, and so what a rewrite must keep when it drops the edge.

use std::cell::{OnceCell, RefCell, RefMut};

use smallvec::SmallVec;

use super::memo::{Edges, Memo};
use super::scope::{Condition, Scope, Scopes};
use super::{Analysis, View};
use crate::graph::{Flow, Graph, Node, NodeId, Port};
use crate::ops::Impact;
use crate::support::HashSet;

/// How many enclosing branches are searched for a predicate that is already decided. It keeps deep nests linear.
const DEEPEST_SEARCH: usize = 64;

/// Stands for the set of effects that precede a node: the same value means the same set.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Effects {
    /// The node that ends the set, and for one that runs in parts, the output that does.
    end: (NodeId, Option<u32>),
    strongest: Impact,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Place {
    pub scope: Scope,
    /// `None` if neither the node nor anything before it has an effect.
    pub effects: Option<Effects>,
}

impl Place {
    /// Waiting for a node here changes nothing.
    pub const FREE: Self = Self { scope: Scope::ALWAYS, effects: None };

    /// The strongest of the effects.
    pub fn impact(self) -> Impact {
        self.effects.map_or(Impact::Nothing, |effects| effects.strongest)
    }
}

#[derive(Clone, Copy)]
struct Entry {
    place: Place,
    /// The tensor that the node passes on, if it only does that.
    origin: Option<Port>,
    runs_in_parts: bool,
}

#[derive(Default)]
pub(super) struct Places {
    entries: Memo<Entry>,
    scopes: RefCell<Scopes>,
    strongest_in_graph: OnceCell<Impact>,
    overwritten: OnceCell<HashSet<NodeId>>,
}

impl<'a> View<'a> {
    /// The nodes with an output whose buffer may be written in place.
    pub(crate) fn overwritten(self) -> &'a HashSet<NodeId> {
        self.analysis.places.overwritten(self.graph)
    }
}

impl Analysis {
    /// Has these nodes count as overwritten if `original`, whose place they take, does.
    pub fn pass_on_overwritten(&mut self, original: NodeId, nodes: &[NodeId]) {
        if let Some(overwritten) = self.places.overwritten.get_mut()
            && overwritten.contains(&original)
        {
            overwritten.extend(nodes);
        }
    }
}

impl Places {
    pub fn scopes(&self) -> RefMut<'_, Scopes> {
        self.scopes.borrow_mut()
    }

    pub fn forget(&mut self, id: NodeId) {
        self.entries.forget(id);
    }

    pub fn of_node(&self, graph: &Graph, id: NodeId) -> Place {
        self.entries.get(graph, id, Edges::All, |id| self.compute(graph, id)).place
    }

    pub fn of_port(&self, graph: &Graph, port: Port) -> Place {
        self.of_node(graph, port.node);
        self.known_port(graph, port)
    }

    pub fn decided_branch(&self, graph: &Graph, switch: NodeId) -> Option<u32> {
        let scope = self.of_node(graph, switch).scope;
        let (predicate, outputs) = self.choice(graph, switch)?;
        let scopes = self.scopes();
        let mut enclosing = std::iter::successors(Some(scope), |&it| (it != Scope::ALWAYS).then(|| scopes.parent(it)));
        enclosing.by_ref().take(DEEPEST_SEARCH).find_map(|scope| match *scopes.condition(scope) {
            Condition::Branch { predicate: outer, taken, outputs: of } if (outer, of) == (predicate, outputs) => {
                Some(taken)
            }
            _ => None,
        })
    }

    fn overwritten(&self, graph: &Graph) -> &HashSet<NodeId> {
        self.overwritten.get_or_init(|| graph.overwritten_nodes())
    }

    fn known_node(&self, id: NodeId) -> Place {
        self.entries.known(id).map_or(Place::FREE, |entry| entry.place)
    }

    fn known_port(&self, graph: &Graph, port: Port) -> Place {
        let Some(Entry { place, runs_in_parts, .. }) = self.entries.known(port.node) else { return Place::FREE };
        if runs_in_parts {
            let effects = place.effects.map(|effects| Effects { end: (port.node, Some(port.index)), ..effects });
            return Place { effects, ..place };
        }
        if !graph[port.node].is(Flow::Switch) {
            return place;
        }
        // Without a predicate that can be compared, the branches are this switch's own.
        let (predicate, outputs) = self.choice(graph, port.node).unwrap_or((port.node.into(), u32::MAX));
        Place {
            scope: self.scopes().child(place.scope, Condition::Branch { predicate, taken: port.index, outputs }),
            ..place
        }
    }

    /// What a `Switch` tests, and how many outputs it has.
    fn choice(&self, graph: &Graph, switch: NodeId) -> Option<(Port, u32)> {
        let node = &graph[switch];
        Some((self.origin(graph, node.input(1)?)?, node.operation().output_count()? as u32))
    }

    /// `None` for a reference, or an alias of one, which two readers may see with different values.
    fn origin(&self, graph: &Graph, port: Port) -> Option<Port> {
        let origin = self.entries.known(port.node).and_then(|entry| entry.origin);
        let may_change = graph[port.node].operation().gives_ref() || self.overwritten(graph).contains(&port.node);
        (!may_change).then(|| origin.unwrap_or(port))
    }

    fn compute(&self, graph: &Graph, id: NodeId) -> Entry {
        let node = &graph[id];
        let forward = node.inputs().filter(|port| !graph.is_back_edge(port.node, id));
        let mut places: SmallVec<[Place; 4]> = forward.map(|port| self.known_port(graph, port)).collect();
        let data_count = places.len();
        places.extend(node.controls().map(|control| self.known_node(control)));
        let closes_loop = data_count < node.inputs().len();
        let scope = if node.is(Flow::Merge) {
            self.merged_scope(id, &places[..data_count], closes_loop)
        } else {
            let entered = places.iter().fold(Scope::ALWAYS, |scope, place| self.scopes().join(scope, place.scope));
            self.scope_after(node, id, entered)
        };
        let runs_in_parts = graph.library().runs_in_parts(node);
        let own = self.own_impact(graph, node, closes_loop);
        let mut earlier = places.iter().filter_map(|place| place.effects);
        let first = earlier.next();
        // Such a node comes after only some of its inputs.
        let skips_inputs = runs_in_parts || (node.is(Flow::Merge) && places.iter().any(|it| it.effects.is_none()));
        let effects = if node.is_fed() {
            let strongest = graph.surroundings().before_arguments;
            (strongest > Impact::Nothing).then_some(Effects { end: (id, None), strongest })
        } else if own == Impact::Nothing && (first.is_none() || (!skips_inputs && earlier.all(|it| Some(it) == first)))
        {
            first
        } else {
            let strongest = places.iter().map(|place| place.impact()).fold(own, Impact::max);
            Some(Effects { end: (id, None), strongest })
        };
        let origin = match node.input(0) {
            Some(input) if node.operation().is_steady_carrier() && !node.is_fed() => self.origin(graph, input),
            _ => None,
        };
        Entry { place: Place { scope, effects }, origin, runs_in_parts }
    }

    fn own_impact(&self, graph: &Graph, node: &Node, closes_loop: bool) -> Impact {
        if closes_loop {
            // What comes round a back edge is not followed: any effect in the graph may lie on it.
            return *self.strongest_in_graph.get_or_init(|| {
                let impacts = graph.nodes().map(|(_, node)| graph.library().impact(node));
                impacts.fold(graph.surroundings().before_arguments, Impact::max)
            });
        }
        let overwritten = self.overwritten(graph);
        let reads_state = !overwritten.is_empty() && node.inputs().any(|input| overwritten.contains(&input.node));
        graph.library().impact(node).max(if reads_state { Impact::Reads } else { Impact::Nothing })
    }

    fn merged_scope(&self, merge: NodeId, inputs: &[Place], closes_loop: bool) -> Scope {
        let inputs: SmallVec<[Scope; 2]> = inputs.iter().map(|input| input.scope).collect();
        let first = inputs.first().copied().unwrap_or(Scope::ALWAYS);
        let mut scopes = self.scopes();
        let frame = scopes.frame(first);
        let exact = match inputs[..] {
            [_] if closes_loop => (*scopes.condition(first) == Condition::FirstIteration).then_some(frame),
            [only] => Some(only),
            _ if closes_loop => None,
            _ => scopes.whole(&inputs),
        };
        exact.unwrap_or_else(|| scopes.child(frame, Condition::Opaque(merge)))
    }

    /// The scope of a node's outputs, given that of its inputs.
    fn scope_after(&self, node: &Node, id: NodeId, entered: Scope) -> Scope {
        let mut scopes = self.scopes();
        let frame = scopes.frame(entered);
        match node.flow() {
            Some(Flow::Enter) => {
                let name = node.operation().frame_name().unwrap_or_default();
                let frame = scopes.child(entered, Condition::Frame(name.into()));
                if node.operation().is_loop_invariant() {
                    frame
                } else {
                    scopes.child(frame, Condition::FirstIteration)
                }
            }
            Some(Flow::Exit) => {
                // A loop that was entered is left, by the false output of a switch at the top of its frame.
                let is_regular = matches!(scopes.condition(entered), Condition::Branch { taken: 0, .. });
                let (outside, is_regular) = (scopes.parent(frame), is_regular && scopes.parent(entered) == frame);
                if is_regular { outside } else { scopes.child(outside, Condition::Opaque(id)) }
            }
            Some(Flow::ControlTrigger) => frame,
            _ => entered,
        }
    }
}
