//! Finds the tables that an input indexes, so that random indices stay inside them.

use crate::analysis::View;
use crate::graph::{Flow, Node, Port, Use};
use crate::ops::{Class, Purity};
use crate::support::{HashSet, limits};

/// Stands for the size of a table that is out of sight.
const FEWEST_ROWS: usize = 2;

/// The size of the smallest table that the values of `input` index, if they index any.
pub(super) fn smallest_table(view: View, input: Port) -> Option<usize> {
    let (mut pending, mut seen): (Vec<Use>, _) = (view.readers(input).collect(), HashSet::default());
    let (mut sizes, mut enters_function) = (Vec::new(), false);
    while let Some(used) = pending.pop() {
        let node = &view[used.node];
        let setting = |index: usize| view.fact(node.input(index)?).int();
        let rows = |axis: i64| {
            let table = view.shape(node.input(0)?);
            table.dim(usize::try_from(if axis < 0 { axis + table.rank()? as i64 } else { axis }).ok()?)
        };
        match (node.op(), used.input) {
            ("Gather" | "ResourceGather", 1) => sizes.push(rows(0)),
            ("GatherV2", 1) => sizes.push(setting(2).and_then(rows)),
            ("GatherNd", 1) => {
                let axes = view.shape(view.source(used)).dims().and_then(|dims| *dims.last()?).unwrap_or(1);
                sizes.extend((0..axes.min(limits::RANK)).map(|axis| rows(axis as i64)));
            }
            ("OneHot", 0) => sizes.push(setting(1).and_then(|depth| depth.try_into().ok())),
            _ if keeps_values(node, used.input as usize) => {
                if seen.insert(used.node) {
                    pending.extend(node.uses());
                }
            }
            _ => enters_function |= node.operation().purity() == Purity::Effect,
        }
    }
    let smallest = sizes.into_iter().map(|size| size.unwrap_or(FEWEST_ROWS)).min()?;
    Some(if enters_function { smallest.min(FEWEST_ROWS) } else { smallest })
}

/// Whether values of this input may be found among the node's outputs.
fn keeps_values(node: &Node, input: usize) -> bool {
    let keeps_first =
        node.is_a(Class::Rearranges) || node.operation().is_carrier() || matches!(node.op(), "Cast" | "Unique");
    let joins =
        node.is_a(Class::Concatenates) || node.is_a(Class::Selects) || node.is(Flow::Merge) || node.op() == "Pack";
    (keeps_first && input == 0) || joins || node.is_a(Class::PassesOn) || node.op() == "Split"
}
