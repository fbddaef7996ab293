//! `rename_node` is the one step that changes the names by which a user knows the graph.

use std::borrow::Cow;

use super::Pipeline;
use crate::graph::Graph;
use crate::transforms::interface::rename_node::{NEW_NAME, OLD_NAME, TRANSFORM};

impl Pipeline {
    /// The old and the new name of each renaming among the first `steps`, the last one first.
    fn renames(&self, steps: usize) -> impl Iterator<Item = (&str, &str)> {
        let renames = self.steps[..steps].iter().rev().filter(|step| step.name() == TRANSFORM.name());
        renames.filter_map(|step| step.args.text(OLD_NAME).zip(step.args.text(NEW_NAME)))
    }

    /// What a tensor that will be called `name` is called before the `rename_node` steps.
    pub fn name_before(&self, name: &str) -> String {
        let (node, output) = name.split_at(name.rfind(':').unwrap_or(name.len()));
        let node = self.renames(self.steps.len()).fold(node, |node, (old, new)| if node == new { old } else { node });
        format!("{node}{output}")
    }

    /// The result of the first `steps`, with their renamings undone.
    pub(super) fn with_names_before<'g>(&self, graph: &'g Graph, steps: usize) -> Cow<'g, Graph> {
        let mut graph = Cow::Borrowed(graph);
        for (old, new) in self.renames(steps) {
            if let Some(id) = graph.find(new) {
                graph.to_mut().rename(id, old);
            }
        }
        graph
    }
}
