//! What a graph costs to store and to run.

use std::cmp::Reverse;

use serde::Serialize;

use super::{TensorInfo, stored_value};
use crate::Result;
use crate::analysis::View;
use crate::graph::{Graph, Node, NodeId};
use crate::ops::Size;
use crate::report::units;
use crate::support::{IndexMap, interrupt};

const LARGEST_LISTED: usize = 5;
/// A longer formula tells a reader nothing.
const MOST_TERMS: usize = 8;

/// The multiplications and additions in a graph's convolutions and matrix products. An unknown batch size counts as
/// 1. Each node counts once, whether it is in a branch or in a loop.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Flops {
    /// The sum over the nodes whose shapes are known.
    pub total: u64,
    /// How many such nodes are left out, because their shapes are unknown or they are inside functions.
    pub uncounted_nodes: usize,
}

impl Flops {
    pub(super) fn estimate(graph: View) -> Result<Self> {
        let in_functions = graph.with_bodies().skip(1).flat_map(Graph::nodes).filter(is_costly).count();
        let mut flops = Self { total: 0, uncounted_nodes: in_functions };
        for (id, node) in graph.nodes().filter(is_costly) {
            interrupt::check()?;
            let inputs: Vec<_> = node.inputs().map(|port| graph.fact(port)).collect();
            match node.operation().flops(&inputs, &[graph.fact(id.into())]) {
                Some(count) => flops.total = flops.total.saturating_add(count),
                None => flops.uncounted_nodes += 1,
            }
        }
        Ok(flops)
    }
}

/// An op that costs nothing says so without any shapes, which saves inferring them.
fn is_costly((_, node): &(NodeId, &Node)) -> bool {
    node.operation().flops(&[], &[]) != Some(0)
}

/// Such as `21.23M * batch*length + 9.22k * batch*length*length`, for the nodes outside functions. `None` if a rank is
/// unknown, or there is no symbol in it.
pub(super) fn flops_formula(graph: View) -> Option<String> {
    let mut terms = IndexMap::<Size, i64>::default();
    for (id, node) in graph.nodes().filter(is_costly) {
        let inputs: Vec<_> = node.inputs().map(|port| graph.fact(port)).collect();
        let factors = node.operation().flop_factors(&inputs, &[graph.fact(id.into())])?;
        for (times, sizes) in Size::product(&factors).summands()? {
            let total = terms.entry(sizes).or_default();
            *total = total.checked_add(times)?;
        }
    }
    terms.retain(|_, times| *times != 0);
    if terms.len() > MOST_TERMS || !terms.keys().any(Size::is_formula) {
        return None;
    }
    let term = |(sizes, &times): (&Size, &i64)| {
        let (sign, count) = (if times < 0 { '-' } else { '+' }, units::count(times.unsigned_abs()));
        if sizes.is_formula() { format!(" {sign} {count} * {sizes}") } else { format!(" {sign} {count}") }
    };
    Some(terms.iter().map(term).collect::<String>().trim_start_matches([' ', '+']).to_owned())
}

pub(super) fn sum(counts: impl Iterator<Item = usize>) -> u64 {
    counts.fold(0, |sum, count| sum.saturating_add(count as u64))
}

pub(super) fn const_parameters(graph: &Graph) -> u64 {
    sum(graph.nodes().filter_map(|(_, node)| Some(stored_value(node)?.len())))
}

pub(super) fn largest_tensors(graph: &Graph) -> Vec<TensorInfo> {
    let stored = graph.nodes().filter(|(_, node)| node.op() == "Const" || node.is_variable());
    let mut largest = Vec::new();
    for tensor in stored.map(|(_, node)| TensorInfo::stored(node)).filter(|tensor| tensor.bytes.is_some()) {
        largest.push(tensor);
        largest.sort_by_key(|tensor| Reverse(tensor.bytes));
        largest.truncate(LARGEST_LISTED);
    }
    largest
}
