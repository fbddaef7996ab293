//! Tells the user which flags keep branches in a graph, and what to type to be rid of them.

use crate::analysis::{Decider, FlagKind};
use crate::graph::{Graph, Node};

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
            _ if FlagKind::is_keep_rate(node) => "1",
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
