//! Lists of nodes: those that match a pattern, or all of them.

use std::fmt;

use regex::Regex;
use serde::Serialize;

use super::{TensorInfo, stored_value};
use crate::analysis::Analysis;
use crate::graph::{Graph, Node, NodeId};
use crate::ops::Class;
use crate::tensor::{Constant, Tensor};

const VALUES_SHOWN: usize = 3;
/// A longer tensor that is stored as a list is not expanded just to show its first values.
const LONGEST_EXPANDED: usize = 16 * 1024;

#[derive(Serialize)]
struct Entry {
    name: String,
    op: String,
    inputs: Vec<String>,
}

impl Entry {
    fn new(graph: &Graph, node: &Node) -> Self {
        let controls = node.controls().map(|id| format!("^{}", graph[id].name()));
        let inputs = node.inputs().map(|port| graph.port_name(port)).chain(controls).collect();
        Self { name: node.name().to_owned(), op: node.op().to_owned(), inputs }
    }
}

impl fmt::Display for Entry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ({}): [{}]", self.name, self.op, self.inputs.join(", "))
    }
}

/// The nodes whose name or op matches a pattern, in functions too, each with what is known of its outputs.
#[derive(Serialize)]
pub(crate) struct Matches {
    matches: Vec<Match>,
}

#[derive(Serialize)]
struct Match {
    #[serde(flatten)]
    entry: Entry,
    outputs: Vec<TensorInfo>,
    /// The function that it is in.
    #[serde(skip_serializing_if = "Option::is_none")]
    function: Option<String>,
}

impl Matches {
    pub fn new(graph: &Graph, pattern: &Regex) -> Self {
        /// A few bytes of a file can claim a million outputs.
        const MOST_OUTPUTS: usize = 64;
        let graph = &*super::with_only_placeholders_fed(graph);
        let (is_sound, mut matches) = (graph.problems().is_empty(), Vec::new());
        let functions = graph.library().functions().map(|function| (Some(function), function.body()));
        for (function, body) in std::iter::once((None, graph)).chain(functions) {
            let analysis = Analysis::typical();
            let view = (is_sound && function.is_none_or(|it| !it.is_template())).then(|| analysis.view(body));
            let describe = |(id, node): (NodeId, &Node)| {
                let ports =
                    (0..body.output_count(id).unwrap_or(1).min(MOST_OUTPUTS)).map(|index| id.port(index as u32));
                let outputs = ports.map(|port| TensorInfo::inferred(body, view, port)).collect();
                Match { entry: Entry::new(body, node), outputs, function: function.map(|it| it.name().to_owned()) }
            };
            let nodes = body.nodes().filter(|(_, node)| function.is_none() || !node.is_a(Class::Border));
            let found = nodes.filter(|(_, node)| pattern.is_match(node.name()) || pattern.is_match(node.op()));
            matches.extend(found.map(describe));
        }
        Self { matches }
    }

    pub fn is_empty(&self) -> bool {
        self.matches.is_empty()
    }
}

impl fmt::Display for Matches {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for Match { entry, outputs, function } in &self.matches {
            function.iter().try_for_each(|function| write!(f, "in {function}: "))?;
            let outputs: Vec<_> = outputs.iter().map(TensorInfo::type_and_shape).collect();
            writeln!(f, "{entry} -> {}", if outputs.is_empty() { "nothing".into() } else { outputs.join(", ") })?;
        }
        Ok(())
    }
}

/// Every node with its inputs, in execution order.
pub(crate) struct Structure<'a>(pub &'a Graph);

impl Structure<'_> {
    fn nodes(&self) -> impl Iterator<Item = &Node> {
        self.0.execution_order().into_iter().map(|id| &self.0[id])
    }
}

impl Serialize for Structure<'_> {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.nodes().map(|node| Entry::new(self.0, node)))
    }
}

impl fmt::Display for Structure<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for node in self.nodes() {
            write!(f, "{}", Entry::new(self.0, node))?;
            if let Some(value) = stored_value(node) {
                let first = first_values(&value).unwrap_or_default();
                let more = if value.len() > first.len() { "..." } else { "" };
                let (dtype, shape, first) = (value.dtype(), value.shape(), first.join(" "));
                write!(f, ", value=Tensor<type: {dtype} shape: {shape} values: {first}{more}>")?;
            }
            writeln!(f)?;
        }
        Ok(())
    }
}

fn first_values(value: &Constant) -> Option<Vec<String>> {
    let (dtype, count) = (value.dtype(), value.len().min(VALUES_SHOWN));
    let tensor = match value.as_bytes() {
        Some(bytes) => Tensor::from_bytes(dtype, &[count], bytes.get(..count * dtype.size()?)?).ok()?,
        None => (value.len() <= LONGEST_EXPANDED).then(|| value.to_tensor().ok())??,
    };
    Some(tensor.spelt_elements(count))
}
