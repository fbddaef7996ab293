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
            _ => (is_single || is_keep_rate(node)).then_some(Self::Rate),
        }
    }
}

fn is_keep_rate(node: &Node) -> bool {
    node.name().to_lowercase().contains("keep")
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

impl Decider {
    /// Such as "2019 Switch nodes".
    pub fn summary(&self) -> String {
        let counts = [(self.switches, "Switch"), (self.conditionals, "If or Case")];
        let parts: Vec<_> =
            counts.iter().filter(|(count, _)| *count > 0).map(|(count, op)| format!("{count} {op}")).collect();
        format!("{} node{}", parts.join(" and "), if self.switches + self.conditionals == 1 { "" } else { "s" })
    }

    /// The transform that pins the flag, with the value that usually means inference.
    pub fn advice(&self, graph: &Graph) -> String {
        let node = &graph[self.node];
        let value = match FlagKind::of(graph, node) {
            Some(FlagKind::Bool) => "false",
            _ if is_keep_rate(node) => "1",
            _ => "0",
        };
        freeze_advice(node, value)
    }
}

/// The transform that gives `node` this value, as a user would type it.
pub(crate) fn freeze_advice(node: &Node, value: &str) -> String {
    let is_plain = node.name().chars().all(|letter| letter.is_alphanumeric() || "_./-".contains(letter));
    let quote = if is_plain {
        ""
    } else if node.name().contains('"') {
        "'"
    } else {
        "\""
    };
    format!("freeze_inputs(name={quote}{}{quote}, value={value})", node.name())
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
            (flags.len() <= MOST_FLAGS).then_some(())?;
        }
        Some(flags)
    };
    let mut found = IndexMap::<NodeId, Decider>::default();
    for (_, node) in graph.nodes() {
        let Some(predicate) = predicate(node) else { continue };
        for flag in memo.get(graph, predicate.node, Edges::Data, flags_of).unwrap_or_default() {
            let decider = found.entry(flag).or_insert(Decider { node: flag, switches: 0, conditionals: 0 });
            *(if node.is(Flow::Switch) { &mut decider.switches } else { &mut decider.conditionals }) += 1;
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
