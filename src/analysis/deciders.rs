//! Which placeholders decide which branches: the flags that a user would freeze.

use smallvec::SmallVec;

use super::memo::{Edges, Memo};
use crate::graph::{Flow, Graph, Node, NodeId, Port};
use crate::ops::{Control, Purity};
use crate::support::IndexMap;
use crate::tensor::DType;

/// A predicate that reads more placeholders than this is not set by flags.
const MOST_FLAGS: usize = 4;

/// What an input of one element, such as `is_training`, can be when it sets a mode of the graph.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum FlagKind {
    Bool,
    /// An integer or a string that names the mode.
    Name,
    /// A number, such as dropout's, one value of which turns a layer off.
    Rate,
}

impl FlagKind {
    /// For a placeholder, a variable or a fed node. Flags are often declared without a shape, but so is data.
    pub fn of(graph: &Graph, node: &Node) -> Option<Self> {
        let shape = graph.declared_shape(node);
        let is_single = shape.element_count() == Some(1);
        match node.attr("dtype").or(node.attr("T"))?.dtype()? {
            _ if shape.rank().is_some() && !is_single => None,
            DType::BOOL => Some(Self::Bool),
            dtype if dtype.is_integer() || (dtype == DType::STRING && is_single) => Some(Self::Name),
            _ => (is_single || Self::is_keep_rate(node)).then_some(Self::Rate),
        }
    }

    /// Only its name tells the share of values that dropout keeps from the share that it drops.
    pub fn is_keep_rate(node: &Node) -> bool {
        node.name().to_lowercase().contains("keep")
    }
}

/// A placeholder that some predicates follow from, together with nothing but constants and other such placeholders.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Decider {
    pub node: NodeId,
    /// How many `Switch` nodes it decides.
    pub switches: usize,
    /// How many `If` and `Case` nodes it decides.
    pub conditionals: usize,
}

/// The placeholders that a tensor follows from; `None` if it also depends on data or state.
type Flags = Option<SmallVec<[NodeId; MOST_FLAGS]>>;

/// The one that decides most comes first.
pub(crate) fn deciders(graph: &Graph) -> Vec<Decider> {
    let memo = Memo::<Flags>::default();
    let flags_of = |id: NodeId| -> Flags {
        let node = &graph[id];
        if node.is_placeholder() {
            return FlagKind::of(graph, node).is_some().then(|| [id][..].into());
        }
        let passes_on = matches!(node.flow(), Some(Flow::Switch | Flow::Enter));
        if node.is_fed() || !(passes_on || node.operation().purity() == Purity::Pure) {
            return None;
        }
        let mut flags = SmallVec::new();
        for input in node.inputs().take(if passes_on { 1 } else { usize::MAX }) {
            flags.extend(memo.known(input.node)??);
            flags.sort_unstable();
            flags.dedup();
            if flags.len() > MOST_FLAGS {
                return None;
            }
        }
        Some(flags)
    };
    let mut found = IndexMap::<NodeId, Decider>::default();
    for (_, node) in graph.nodes() {
        let Some(predicate) = predicate(node) else { continue };
        for flag in memo.get(graph, predicate.node, Edges::Data, flags_of).unwrap_or_default() {
            let decider = found.entry(flag).or_insert(Decider { node: flag, switches: 0, conditionals: 0 });
            if node.is(Flow::Switch) {
                decider.switches += 1;
            } else {
                decider.conditionals += 1;
            }
        }
    }
    let mut found: Vec<_> = found.into_values().collect();
    found.sort_by_key(|decider| std::cmp::Reverse(decider.switches + decider.conditionals));
    found
}

fn predicate(node: &Node) -> Option<Port> {
    match node.operation().control() {
        Some(Control::Branch { .. }) => node.input(0),
        _ if node.is(Flow::Switch) => node.input(1),
        _ => None,
    }
}
