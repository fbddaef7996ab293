//! Writes that always run, but that a flag makes idle. Keras and `tf.layers` update a batch norm's averages so.

use super::scopes::{CallKind, Scopes, Site};
use super::trace::Trace;
use crate::analysis::through_identities;
use crate::graph::{Flow, Node, NodeId, Port};

/// The flag that sets the rate of a moving average, or that chooses between a new value and the old one.
pub(super) fn flag_that_idles(scopes: &Scopes<'_>, write: Site, traces: &[&Trace]) -> Option<NodeId> {
    let (scope, body) = (write.scope, scopes.body(write.scope));
    let value = through_identities(body, scopes.node(write).input(1)?);
    let (op, source) = (scopes.node(write).op(), &body[value.node]);
    if op.starts_with("AssignSub") && source.op() == "Mul" {
        return source.inputs().find_map(|factor| scopes.flag_behind(scope, factor));
    }
    if !matches!(op, "Assign" | "AssignVariableOp") {
        return None;
    }
    let is_variable = |scope, port| traces.iter().any(|trace| trace.carriers.contains(&(scope, port)));
    if source.is(Flow::Merge) {
        return source.inputs().find_map(|side| {
            let steps: Vec<_> = origins(scopes, scope, side).collect();
            let switch = steps.iter().map(|step| &body[step.node]).find(|node| node.is(Flow::Switch))?;
            scopes.flag_behind(scope, switch.input(1).filter(|_| steps.iter().any(|&step| is_variable(scope, step)))?)
        });
    }
    let (CallKind::Branch, branches) = scopes.call(Site { scope, node: value.node })? else { return None };
    let gives_old_value = |&branch: &usize| {
        let result = scopes.results(branch).nth(value.index as usize);
        result.is_some_and(|result| origins(scopes, branch, result).any(|step| is_variable(branch, step)))
    };
    scopes.flag_behind(scope, source.input(0).filter(|_| branches.iter().any(gives_old_value))?)
}

/// A tensor, then each earlier one that has the same value.
fn origins<'a>(scopes: &'a Scopes<'_>, scope: usize, port: Port) -> impl Iterator<Item = Port> + 'a {
    let body = scopes.body(scope);
    std::iter::successors(Some(port), move |port| {
        let node = &body[port.node];
        match (node.op(), port.index as usize) {
            ("Identity" | "IdentityN" | "ReadVariableOp", index) => node.input(index),
            // For inference it hands back the mean and the variance that it was given.
            (_, index @ (1 | 2)) if batch_norm_is_training(node) == Some(false) => node.input(index + 2),
            _ => node.input(0).filter(|_| node.is(Flow::Switch)),
        }
    })
}

/// None for any other node than a fused batch norm.
pub(super) fn batch_norm_is_training(node: &Node) -> Option<bool> {
    let is_batch_norm = matches!(node.op(), "FusedBatchNorm" | "FusedBatchNormV2" | "FusedBatchNormV3");
    node.attr("is_training").filter(|_| is_batch_norm)?.bool()
}
