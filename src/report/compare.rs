//! What differs between two graphs.

use std::collections::BTreeSet;
use std::fmt;

use serde::Serialize;

use crate::Result;
use crate::graph::{Function, Graph, NodeId, Port};
use crate::ops::Attr;
use crate::support::interrupt;

/// Only a hint, and spelt by names that [`Graph::colocations`] has resolved.
const ATTRS_NOT_COMPARED: [&str; 2] = ["_output_shapes", "_class"];

/// The differences between two graphs, whose nodes and functions are paired by name.
///
/// The order of nodes and of control inputs does not count. Nor do a tensor's encoding, whether an attribute that has
/// its default is stored, `_output_shapes`, debug information and version numbers.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Comparison {
    /// Sorted by function, then by node.
    pub differences: Vec<Difference>,
}

/// A node or function that is not the same in both graphs.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[non_exhaustive]
pub struct Difference {
    /// The function that differs or holds the node; `None` for a node of the graph itself.
    pub function: Option<String>,
    /// The node; `None` if the difference is in the function as a whole.
    pub node: Option<String>,
    /// What became of it in the second graph.
    pub change: Change,
    /// The op of an added or removed node, or one `what: before -> after` for each part that changed.
    pub details: Vec<String>,
}

/// What became of a node or function in the second graph.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Change {
    /// Only the second graph has it.
    Added,
    /// Only the first graph has it.
    Removed,
    /// Both have it, but not alike.
    Changed,
}

impl Comparison {
    /// Compares two graphs. It fails only if it is interrupted.
    pub fn new(first: &Graph, second: &Graph) -> Result<Self> {
        let mut comparison = Self { differences: Vec::new() };
        comparison.compare_nodes(None, first, second)?;
        for before in first.library().functions() {
            let name = Some(before.name());
            let Some(after) = second.library().get(before.name()) else {
                comparison.record(name, None, Change::Removed, Vec::new());
                continue;
            };
            comparison.record(name, None, Change::Changed, interface_changes(before, after));
            comparison.compare_nodes(name, before.body(), after.body())?;
        }
        for added in second.library().functions().filter(|function| first.library().get(function.name()).is_none()) {
            comparison.record(Some(added.name()), None, Change::Added, Vec::new());
        }
        comparison.differences.sort_unstable();
        Ok(comparison)
    }

    /// Whether nothing differs.
    pub fn is_equal(&self) -> bool {
        self.differences.is_empty()
    }

    fn compare_nodes(&mut self, function: Option<&str>, first: &Graph, second: &Graph) -> Result<()> {
        for (id, node) in first.nodes() {
            interrupt::check()?;
            let (change, details) = match second.find(node.name()) {
                Some(twin) => (Change::Changed, node_changes([(first, id), (second, twin)])),
                None => (Change::Removed, vec![node.op().to_owned()]),
            };
            self.record(function, Some(node.name()), change, details);
        }
        for (_, node) in second.nodes().filter(|(_, node)| first.find(node.name()).is_none()) {
            self.record(function, Some(node.name()), Change::Added, vec![node.op().to_owned()]);
        }
        Ok(())
    }

    fn record(&mut self, function: Option<&str>, node: Option<&str>, change: Change, details: Vec<String>) {
        if change != Change::Changed || !details.is_empty() {
            let (function, node) = (function.map(str::to_owned), node.map(str::to_owned));
            self.differences.push(Difference { function, node, change, details });
        }
    }
}

fn changed(what: &str, [before, after]: [Vec<String>; 2]) -> Option<String> {
    let list = |items: &[String]| if items.is_empty() { "none".to_owned() } else { items.join(", ") };
    (before != after).then(|| format!("{what}: {} -> {}", list(&before), list(&after)))
}

fn sorted_names(graph: &Graph, ids: impl IntoIterator<Item = NodeId>) -> Vec<String> {
    let mut names: Vec<_> = ids.into_iter().map(|id| graph[id].name().to_owned()).collect();
    names.sort_unstable();
    names
}

/// In a function, the outputs of an unknown op are numbered as they are met, so only their spelling can be compared.
fn input_name(graph: &Graph, port: Port) -> String {
    let node = &graph[port.node];
    node.output_spelling(port.index).map_or_else(|| graph.port_name(port), |output| format!("{}:{output}", node.name()))
}

fn node_changes(pair: [(&Graph, NodeId); 2]) -> Vec<String> {
    let [before, after] = pair.map(|(graph, id)| &graph[id]);
    let differs =
        |what: &str, before: &str, after: &str| (before != after).then(|| format!("{what}: {before:?} -> {after:?}"));
    let parts = [
        differs("op", before.op(), after.op()),
        changed("inputs", pair.map(|(graph, id)| graph[id].inputs().map(|port| input_name(graph, port)).collect())),
        changed("control inputs", pair.map(|(graph, id)| sorted_names(graph, graph[id].controls()))),
        differs("device", before.device(), after.device()),
        changed("colocations", pair.map(|(graph, id)| sorted_names(graph, graph.colocations(id)))),
    ];
    let mut changes: Vec<_> = parts.into_iter().flatten().collect();
    // Another op has other attributes as a matter of course.
    if before.op() == after.op() {
        let names = [before, after].into_iter().flat_map(|node| node.operation().attrs().iter()).map(|(name, _)| name);
        let names: BTreeSet<_> = names.filter(|name| !ATTRS_NOT_COMPARED.contains(name)).collect();
        changes.extend(names.into_iter().filter_map(|name| attr_change(name, [before.attr(name), after.attr(name)])));
    }
    changes
}

fn attr_change(name: &str, values: [Option<&Attr>; 2]) -> Option<String> {
    (values[0] != values[1]).then(|| {
        let shown = values.map(|value| value.iter().map(|attr| format!("{attr:?}")).collect());
        changed(name, shown).unwrap_or_else(|| format!("{name}: the contents differ"))
    })
}

/// The types and order of arguments and results show in the body's `_Arg` and `_Retval` nodes.
fn interface_changes(before: &Function, after: &Function) -> Vec<String> {
    let pair = [before, after];
    let attrs = |function: &Function| {
        function.signature().attr.iter().map(|attr| format!("{}: {}", attr.name, attr.r#type)).collect()
    };
    let parts = [
        changed("attributes", pair.map(attrs)),
        changed("control results", pair.map(|function| sorted_names(function.body(), function.control_results()))),
    ];
    parts.into_iter().flatten().collect()
}

/// A line for each difference and for each of its parts, then the totals.
impl fmt::Display for Comparison {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.is_equal() {
            return writeln!(f, "Graphs are equal.");
        }
        for Difference { function, node, change, details } in &self.differences {
            let subject = node.iter().map(|node| format!("`{node}`"));
            let subject: Vec<_> = subject.chain(function.iter().map(|name| format!("function `{name}`"))).collect();
            let (subject, ops) = (subject.join(" in "), details.iter().map(|op| format!(" ({op})")));
            match change {
                Change::Added => writeln!(f, "added    {subject}{}", ops.collect::<String>())?,
                Change::Removed => writeln!(f, "removed  {subject}{}", ops.collect::<String>())?,
                Change::Changed => writeln!(f, "changed  {subject}\n           {}", details.join("\n           "))?,
            }
        }
        let [added, removed, changed] = [Change::Added, Change::Removed, Change::Changed]
            .map(|change| self.differences.iter().filter(|difference| difference.change == change).count());
        writeln!(f, "Graphs differ: {added} added, {removed} removed, {changed} changed.")
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::graph::testing::graph;

    fn compare(first: &str, second: &str) -> Comparison {
        Comparison::new(&graph(first), &graph(second)).unwrap()
    }

    #[test]
    fn order_defaults_and_shape_hints_do_not_count() {
        let first = "a = float[2,2]\nb = NoOp()\nc = NoOp()\ny = MatMul(a, a, ^b, ^c) transpose_a=false";
        let second = "y = MatMul(a, a, ^c, ^b) _output_shapes=[shape[2,2]]\nc = NoOp()\nb = NoOp()\na = float[2,2]";
        assert!(compare(first, second).is_equal());
    }

    #[test]
    fn each_part_of_a_node_counts() {
        let first = "a = float[20]\nb = float[] {1}\nold = NoOp()\nm = MatMul(a, b, ^old)\ny = Sin(m)";
        let second = r#"
            a = float[20]
            b = float[] {2}
            new = NoOp()
            m = MatMul(b, a) transpose_a=true _class=["loc:@a"]
            y = Cos(m)"#;
        let expected = r#"changed  `b`
           value: float[] {1.0} -> float[] {2.0}
changed  `m`
           inputs: a, b -> b, a
           control inputs: old -> none
           colocations: none -> a
           transpose_a: false -> true
added    `new` (NoOp)
removed  `old` (NoOp)
changed  `y`
           op: "Sin" -> "Cos"
Graphs differ: 1 added, 1 removed, 3 changed.
"#;
        assert_eq!(compare(first, second).to_string(), expected);
    }

    #[test]
    fn a_difference_past_the_values_shown_counts() {
        let ending_in = |last| format!("w = float[14] {{{}{last}}}", "0, ".repeat(13));
        assert_eq!(compare(&ending_in(1), &ending_in(2)).differences[0].details, ["value: the contents differ"]);
    }

    #[test]
    fn functions_count() {
        let with = |op, other| format!("function f(a) -> (b) {{\nb = {op}(a)\n}}\nfunction {other}(a) -> (a) {{\n}}");
        let found = serde_json::to_value(compare(&with("Sin", "g"), &with("Cos", "h"))).unwrap();
        let expected = serde_json::json!({"differences": [
            {"function": "f", "node": "b", "change": "changed", "details": [r#"op: "Sin" -> "Cos""#]},
            {"function": "g", "node": null, "change": "removed", "details": []},
            {"function": "h", "node": null, "change": "added", "details": []},
        ]});
        assert_eq!(found, expected);
    }
}
