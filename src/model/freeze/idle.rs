//! Writes that always run, but that a flag makes idle. Keras and `tf.layers` update a batch norm's averages so.

use super::calls::{CallGraph, CallKind, Site, position};
use super::flags::Flags;
use super::trace::Trace;
use crate::analysis::through_identities;
use crate::graph::{Flow, Node, NodeId, Port};
use crate::ops::{Attr, Class};
use crate::tensor::DType;

/// How many nodes are looked at to learn what a moving average's rate can be.
const LARGEST_RATE: usize = 64;

/// The flag that can set the rate of a moving average to zero, or that chooses between a new value and the old one.
pub(super) fn flag_that_idles(calls: &CallGraph<'_>, flags: &Flags, write: Site, traces: &[&Trace]) -> Option<NodeId> {
    let (scope, body) = (write.scope, calls.body(write.scope));
    let value = through_identities(body, calls.node(write).input(1)?);
    let (op, source) = (calls.node(write).op(), &body[value.node]);
    if op.starts_with("AssignSub") && source.op() == "Mul" {
        let can_be_zero = |&factor: &Port| known_values(calls, scope, factor, &mut { LARGEST_RATE }).contains(&0.0);
        return source.inputs().filter(can_be_zero).find_map(|factor| flags.behind(calls, scope, factor));
    }
    if !calls.node(write).is_a(Class::SetsVariable) {
        return None;
    }
    let is_variable = |scope, port| traces.iter().any(|trace| trace.carriers.contains(&(scope, port)));
    let is_old_value = |scope, port| origins(calls, scope, port).any(|step| is_variable(scope, step));
    if source.is(Flow::Merge) {
        return source.inputs().filter(|&side| is_old_value(scope, side)).find_map(|side| {
            let switch = origins(calls, scope, side).map(|step| &body[step.node]).find(|node| node.is(Flow::Switch))?;
            flags.behind(calls, scope, switch.input(1)?)
        });
    }
    let (CallKind::Branch, branches) = calls.call(Site { scope, node: value.node })? else { return None };
    let gives_old_value = |&branch: &usize| {
        calls.results(branch).get(value.index as usize).is_some_and(|&result| is_old_value(branch, result))
    };
    if branches.iter().any(gives_old_value) { flags.behind(calls, scope, source.input(0)?) } else { None }
}

/// Some of the numbers that a tensor can be, as a choice among constants. Recursive, but each call spends a step.
fn known_values(calls: &CallGraph<'_>, scope: usize, port: Port, steps: &mut usize) -> Vec<f64> {
    if *steps == 0 {
        return Vec::new();
    }
    *steps -= 1;
    let site = Site { scope, node: port.node };
    let node = calls.node(site);
    let mut any_of = |choices: Vec<(usize, Option<Port>)>| -> Vec<f64> {
        let choices = choices.into_iter().filter_map(|(scope, port)| Some((scope, port?)));
        choices.flat_map(|(scope, port)| known_values(calls, scope, port, steps)).collect()
    };
    let input = |index: usize| vec![(scope, node.input(index))];
    if let Some((CallKind::Branch, branches)) = calls.call(site) {
        return any_of(branches.iter().map(|&it| (it, calls.results(it).get(port.index as usize).copied())).collect());
    }
    match (node.op(), position(node)) {
        ("_Arg", Some(index)) => {
            let given =
                |(call, kind): (Site, CallKind)| (call.scope, calls.node(call).input(kind.first_argument() + index));
            any_of(calls.callers(scope).take(1).map(given).collect())
        }
        _ if node.is_fed() => Vec::new(),
        ("Const", _) => node.constant().and_then(|value| value.uniform()?.to_f64s().ok()).unwrap_or_default(),
        ("Cast", _) if node.attr("SrcT").and_then(Attr::dtype) == Some(DType::BOOL) => vec![0.0, 1.0],
        ("Cast" | "Enter" | "Identity" | "Switch", _) => any_of(input(0)),
        ("IdentityN", _) => any_of(input(port.index as usize)),
        ("Merge", _) => any_of(node.inputs().map(|side| (scope, Some(side))).collect()),
        ("Select" | "SelectV2", _) => any_of([input(1), input(2)].concat()),
        // One side must be a constant, since two choices may hang together.
        (op @ ("Mul" | "Sub"), _) => {
            let apply = |left: f64, right: f64| if op == "Mul" { left * right } else { left - right };
            match (&any_of(input(0))[..], &any_of(input(1))[..]) {
                (&[left], rights) => rights.iter().map(|&right| apply(left, right)).collect(),
                (lefts, &[right]) => lefts.iter().map(|&left| apply(left, right)).collect(),
                _ => Vec::new(),
            }
        }
        _ => Vec::new(),
    }
}

/// A tensor, then each earlier one that has the same value.
fn origins<'a>(calls: &'a CallGraph<'_>, scope: usize, port: Port) -> impl Iterator<Item = Port> + 'a {
    let body = calls.body(scope);
    std::iter::successors(Some(port), move |port| {
        let node = &body[port.node];
        match (node.op(), port.index as usize) {
            ("Identity" | "IdentityN" | "ReadVariableOp", index) => node.input(index),
            // For inference it hands back the mean and the variance that it was given.
            (_, index @ (1 | 2)) if batch_norm_is_training(node) == Some(false) => node.input(index + 2),
            _ if node.is(Flow::Switch) => node.input(0),
            _ => None,
        }
    })
}

/// None for any other node than a fused batch norm.
pub(super) fn batch_norm_is_training(node: &Node) -> Option<bool> {
    if node.is_a(Class::FusedBatchNorm) { node.attr("is_training")?.bool() } else { None }
}
