//! What holds of a loop's variables in every iteration.
//!
//! The first guess is that each stays as it enters. The body is worked out under that guess, the guess is widened to
//! cover what comes round, and so on until it holds.

use std::sync::Arc;

use super::{Context, Facts};
use crate::graph::{Flow, Graph, Node, NodeId};
use crate::ops::{Fact, List, Size, Symbol};
use crate::support::{HashMap, HashSet};

/// Most loops settle in two or three passes. After this many, nothing is assumed of the variables.
pub(super) const MOST_PASSES: usize = 12;

/// The symbols that come into a loop from outside, and so mean the same in every iteration.
#[derive(Default)]
pub(super) struct Invariants(HashSet<Symbol>);

impl Invariants {
    pub fn add(&mut self, entering: &Fact) {
        self.0.extend(entering.mentioned_sizes().iter().flat_map(Size::symbols).cloned());
    }

    /// `guess`, widened to hold of `next` too.
    pub fn widen(&self, guess: &Fact, next: &Fact) -> Fact {
        let mut widened = guess.common(next);
        // All else that is left was in the guess. Only a list that was blank takes sizes from the iteration.
        if let Some(list) = &widened.list {
            let lasting = |size: &Size| {
                if size.symbols().iter().all(|&symbol| self.0.contains(symbol)) { size.clone() } else { Size::UNKNOWN }
            };
            let written = list.written.as_ref().map(|written| written.map(lasting));
            widened.list = Some(Arc::new(List { written, ..List::clone(list) }));
        }
        widened
    }
}

pub(super) fn only_dtype(fact: &Fact) -> Fact {
    Fact { dtype: fact.dtype, ..Fact::default() }
}

/// Whether a guess is as it was before it was widened, without reading any weights.
pub(super) fn is_unchanged(before: &Fact, after: &Fact) -> bool {
    match (before.value(), after.value()) {
        (Some(_), Some(_)) => true,
        _ => before == after,
    }
}

pub(super) fn frame_name(enter: &Node) -> &str {
    enter.operation().frame_name().unwrap_or_default()
}

impl Facts {
    /// Works out a node of a graph that has TensorFlow 1 loops, and all before it, one cycle after another.
    pub(super) fn work_out_with_loops(&self, context: Context, id: NodeId) {
        for component in components(context.graph, id, |id| self.memo.known(id).is_some()) {
            if component.len() == 1 {
                self.work_out(context, component[0]);
            } else {
                self.solve_cycle(context, &component);
            }
        }
    }

    fn solve_cycle(&self, context: Context, members: &[NodeId]) {
        let graph = context.graph;
        let closes_loop = |&&id: &&NodeId| graph[id].inputs().any(|port| graph.is_back_edge(port.node, id));
        let merges: Vec<_> = members.iter().filter(closes_loop).copied().collect();
        self.guesses.borrow_mut().extend(merges.iter().map(|&merge| (merge, None)));
        for pass in 0..=MOST_PASSES {
            if pass == MOST_PASSES {
                self.guesses.borrow_mut().clear();
            }
            members.iter().for_each(|&id| self.memo.forget(id));
            members.iter().for_each(|&id| self.work_out(context, id));
            let widened = merges.iter().filter(|&&merge| self.widen_guess(graph, merge)).count();
            if widened == 0 {
                break;
            }
        }
        self.guesses.borrow_mut().clear();
    }

    /// The fact of a loop's `Merge` in the pass under way, given what enters it. Nothing is known outside a pass.
    pub(super) fn guess(&self, merge: NodeId, entering: Fact) -> Fact {
        let mut guesses = self.guesses.borrow_mut();
        let Some(guess) = guesses.get_mut(&merge) else { return only_dtype(&entering) };
        guess.insert(entering.common(guess.as_ref().unwrap_or(&entering))).clone()
    }

    /// Whether the guess had to be widened.
    fn widen_guess(&self, graph: &Graph, merge: NodeId) -> bool {
        let mut guesses = self.guesses.borrow_mut();
        let Some(Some(guess)) = guesses.get_mut(&merge) else { return false };
        let enter = graph[merge].inputs().map(|port| &graph[port.node]).find(|source| source.is(Flow::Enter));
        let (frames, none) = (self.frames.borrow(), Invariants::default());
        let invariants = enter.and_then(|enter| frames.get(frame_name(enter))).unwrap_or(&none);
        let back_edges = graph[merge].inputs().filter(|port| graph.is_back_edge(port.node, merge));
        let widened = back_edges.fold(guess.clone(), |guess, port| invariants.widen(&guess, &self.known(port)));
        let before = std::mem::replace(guess, widened);
        !is_unchanged(&before, guess)
    }
}

/// The nodes that `start` reads, directly or not, and itself, short of those that are `done`. They come in strongly
/// connected components, each after those that it reads. This is Gabow's algorithm, without recursion.
fn components(graph: &Graph, start: NodeId, done: impl Fn(NodeId) -> bool) -> Vec<Vec<NodeId>> {
    // A node's place in `open`, or `None` once its component is complete.
    let mut places: HashMap<NodeId, Option<usize>> = [(start, Some(0))].into_iter().collect();
    let (mut open, mut component_starts) = (vec![start], vec![0]);
    let (mut path, mut components) = (vec![(start, 0)], Vec::new());
    while let Some((id, next_input)) = path.last_mut() {
        let (id, source) = (*id, graph[*id].input(*next_input).map(|port| port.node));
        *next_input += 1;
        let Some(source) = source else {
            path.pop();
            if let Some(first) = component_starts.pop_if(|first| Some(*first) == places[&id]) {
                let component = open.split_off(first);
                places.extend(component.iter().map(|&member| (member, None)));
                components.push(component);
            }
            continue;
        };
        match places.get(&source) {
            Some(&Some(place)) => component_starts.truncate(component_starts.partition_point(|&first| first <= place)),
            None if !done(source) => {
                places.insert(source, Some(open.len()));
                component_starts.push(open.len());
                open.push(source);
                path.push((source, 0));
            }
            _ => {}
        }
    }
    components
}
