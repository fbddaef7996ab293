//! Checks of structure. Each op's attributes are TensorFlow's business.

use super::{Graph, NodeId};
use crate::support::limits;
use crate::{Error, Result};

const MOST_LISTED: usize = 10;

impl Graph {
    /// Everything that is wrong with the graph's structure, its functions included.
    pub(crate) fn problems(&self) -> Vec<String> {
        let mut problems = self.import_problems.clone();
        problems.extend(self.edge_problems());
        for function in self.library().functions() {
            let name = function.name();
            problems.extend(function.problems().map(|problem| format!("in function `{name}`, {problem}")));
        }
        problems.extend(self.library().call_problem());
        problems
    }

    /// Fails with the first few problems, if there are any.
    pub(crate) fn validate(&self) -> Result<()> {
        let mut problems = self.problems();
        let unlisted = problems.len().saturating_sub(MOST_LISTED);
        problems.truncate(MOST_LISTED);
        if unlisted > 0 {
            problems.push(format!("and {unlisted} more, which `summarize_graph` lists"));
        }
        match problems.as_slice() {
            [] => Ok(()),
            [only] => Err(Error::Graph(only.clone())),
            several => Err(Error::Graph(format!("the graph is broken:\n  {}", several.join("\n  ")))),
        }
    }

    pub(super) fn edge_problems(&self) -> Vec<String> {
        let mut problems = Vec::new();
        for (id, node) in self.nodes().filter(|(_, node)| !node.uses().is_empty()) {
            let count = self.output_count(id).unwrap_or(limits::OUTPUTS);
            for &used in node.uses().iter().filter(|&&used| self.source(used).index as usize >= count) {
                let (reader, name, index) = (self[used.node].name(), node.name(), self.source(used).index);
                problems.push(format!("node `{reader}` reads `{name}:{index}`, but `{name}` has {count} output(s)"));
            }
        }
        problems.extend(self.order_and_cycle().1.map(|cycle| self.describe_cycle(&cycle)));
        problems
    }

    fn describe_cycle(&self, cycle: &[NodeId]) -> String {
        let mut names: Vec<_> = cycle.iter().take(2 * MOST_LISTED).map(|&id| self[id].name()).collect();
        if cycle.len() > names.len() {
            names.push("...");
        }
        let (path, first) = (names.join(" -> "), names[0]);
        format!("there is a cycle outside any loop: {path} -> {first}; only NextIteration into Merge may close one")
    }
}
