//! The inputs and variables that set a model's mode, such as `is_training`, and the values that follow from them.

use super::calls::{CallGraph, CallKind, Site, position};
use super::trace::{Access, Role, Trace};
use crate::Result;
use crate::analysis::FlagKind;
use crate::graph::{Flow, Node, NodeId, Port};
use crate::ops::Purity;
use crate::support::HashSet;
use crate::tensor::DType;

/// A flag is a few ops away from its placeholder. The bound keeps each question quick.
const LARGEST_FLAG: usize = 256;

/// Nodes of the graph itself, not of its functions.
#[derive(Default)]
pub(super) struct Flags(HashSet<NodeId>);

impl Flags {
    /// A bool is a flag unless the model itself changes it. An integer or a string is one if it is used for nothing but
    /// choosing: otherwise it is data, such as a count.
    pub fn find(calls: &CallGraph<'_>) -> Result<Self> {
        let graph = calls.body(0);
        let (mut flags, mut changing) = (HashSet::default(), HashSet::default());
        for (id, node) in graph.nodes().filter(|(_, it)| it.is_fed() || it.is_placeholder() || it.is_variable()) {
            let accesses = || Trace::of(calls, &Self::default(), id).map(|trace| trace.accesses);
            match FlagKind::of(graph, node) {
                Some(FlagKind::Bool) => {
                    if node.is_variable() && accesses()?.iter().any(Access::may_write) {
                        changing.insert(node.shared_name());
                    }
                    flags.insert(id);
                }
                Some(FlagKind::Name) if node.is_placeholder() => {
                    let accesses = accesses()?;
                    if accesses.iter().all(|access| access.role == Role::Passes || only_chooses(calls, access)) {
                        flags.insert(id);
                    }
                }
                _ => {}
            }
        }
        flags.retain(|&id| !changing.contains(graph[id].shared_name()));
        Ok(Self(flags))
    }

    /// The flag from which alone a value is computed. None if data has a say.
    pub fn behind(&self, calls: &CallGraph<'_>, scope: usize, port: Port) -> Option<NodeId> {
        if self.0.is_empty() {
            return None;
        }
        let (mut flag, mut seen) = (None, HashSet::default());
        let mut pending = vec![(Site { scope, node: port.node }, false)];
        while let Some(step @ (site, is_merged)) = pending.pop() {
            if !seen.insert(step) {
                continue;
            }
            if seen.len() > LARGEST_FLAG {
                return None;
            }
            let node = calls.node(site);
            let near = |id| (Site { node: id, ..site }, is_merged || node.is(Flow::Merge));
            if let ("_Arg", Some(index)) = (node.op(), position(node)) {
                for (caller, kind) in calls.callers(site.scope) {
                    let given = calls.node(caller).input(kind.first_argument() + index)?;
                    pending.push((Site { node: given.node, ..caller }, is_merged));
                    if let Some((CallKind::Loop, &[_, body])) = calls.call(caller) {
                        pending.push((Site { scope: body, node: calls.results(body).get(index)?.node }, is_merged));
                    }
                }
            } else if site.scope == 0 && self.0.contains(&site.node) {
                flag = Some(site.node);
            } else if node.is_fed() || !only_computes(node) {
                return None;
            } else if node.op() == "Const" {
                // What it waits for has a say only where a `Merge` chooses it: it then hangs on the predicate.
                if is_merged {
                    pending.extend(node.controls().map(near));
                }
            } else {
                pending.extend(node.inputs().map(|input| near(input.node)));
            }
        }
        flag
    }
}

fn only_chooses(calls: &CallGraph<'_>, access: &Access) -> bool {
    let node = calls.node(access.site);
    let gives_truth = node.operation().is_pure() && node.operation().plain_output_dtype(0) == Some(DType::BOOL);
    gives_truth || node.is(Flow::Switch) || matches!(calls.call(access.site), Some((CallKind::Branch, _)))
}

fn only_computes(node: &Node) -> bool {
    match node.operation().purity() {
        Purity::Pure => true,
        Purity::ControlFlow => !node.is(Flow::LoopCond) && !node.is(Flow::NextIteration),
        _ => matches!(node.op(), "ReadVariableOp" | "StatelessIf"),
    }
}
