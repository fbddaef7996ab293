//! Which placeholders decide which branches: the flags that a user would freeze.

use smallvec::SmallVec;

use super::Analysis;
use super::memo::{Edges, Memo};
use crate::graph::{Flow, Graph, Node, NodeId, Port};
use crate::ops::Purity;
use crate::support::IndexMap;
use crate::tensor::DType;

/// A predicate that reads more placeholders than this is not set by flags.
const MOST_FLAGS: usize = 4;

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
        let value = match node.attr("dtype").and_then(|dtype| dtype.dtype()) {
            Some(DType::BOOL) => "false",
            _ if node.name().to_lowercase().contains("keep") => "1",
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
    let (analysis, memo) = (Analysis::default(), Memo::<Flags>::default());
    let is_flag = |id: NodeId| {
        let fact = analysis.view(graph).fact(id.into());
        let is_discrete = fact.dtype.is_some_and(|dtype| dtype == DType::BOOL || dtype.is_integer());
        fact.shape.dims().is_none_or(|_| fact.shape.element_count() == Some(1))
            && (is_discrete || fact.shape.rank().is_some() || graph[id].name().to_lowercase().contains("keep"))
    };
    let flags_of = |id: NodeId| -> Flags {
        let node = &graph[id];
        if node.is_placeholder() {
            return is_flag(id).then(|| [id][..].into());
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
    match node.op() {
        "If" | "StatelessIf" | "Case" | "StatelessCase" => node.input(0),
        _ => node.input(1).filter(|_| node.is(Flow::Switch)),
    }
}
