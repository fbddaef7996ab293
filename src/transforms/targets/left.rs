//! Tells the user of the nodes that a transform was meant to rewrite and could not.

use crate::Log;
use crate::graph::Node;
use crate::support::IndexMap;

/// For each op and reason, the first node and how many there are.
#[derive(Default)]
pub(super) struct Left(IndexMap<(String, String), (String, usize)>);

impl Left {
    pub fn add(&mut self, node: &Node, reason: &str) {
        self.0.entry((node.op().to_owned(), reason.to_owned())).or_insert_with(|| (node.name().to_owned(), 0)).1 += 1;
    }

    /// `outcome` is such as "not expanded".
    pub fn warn(self, outcome: &str, log: &mut Log) {
        for ((op, reason), (first, count)) in self.0 {
            let others = if count > 1 { format!(" and {} more like it", count - 1) } else { String::new() };
            log.warn(format!("{outcome}: `{first}` ({op}){others}: {reason}"));
        }
    }
}
