//! Ops that bring values into a graph, and ops that pass them on unchanged.

use super::Class::{
    Aliases, Border, Checks, ElementWise, Identity, MayAlias, NeedsFeed, PassesOn, Placeholder, RefVariable, Variable,
};
use super::{Attr, Call, Fact, Inference, Semantics};
use crate::tensor::{Shape, Tensor, TensorResult};

pub(super) const OPS: &[Semantics] = &[
    Semantics::new("Const", constant_fact, |call| Ok(vec![call.op.required("value", Attr::constant)??.to_tensor()?])),
    Semantics::shape_only("Placeholder", declared_shape).is(&[Placeholder, NeedsFeed]),
    Semantics::shape_only("PlaceholderV2", declared_shape).is(&[Placeholder, NeedsFeed]),
    Semantics::new("PlaceholderWithDefault", declared_shape, pass_on_if_shaped).is(&[Placeholder, MayAlias]),
    Semantics::new("EnsureShape", ensured_shape, pass_on_if_shaped).is(&[Checks, Aliases]),
    Semantics::shape_only("Variable", legacy_variable_shape).is(&[Variable, RefVariable]),
    Semantics::shape_only("VariableV2", declared_shape).is(&[Variable, RefVariable]),
    Semantics::new("Identity", same_facts, pass_on).is(&[PassesOn, Identity, ElementWise, Aliases]),
    Semantics::new("IdentityN", same_facts, pass_on).is(&[PassesOn, Identity, Aliases]),
    Semantics::new("PreventGradient", same_facts, pass_on).is(&[PassesOn, Aliases]),
    // It is there to copy, so it is no alias.
    Semantics::new("Snapshot", same_facts, pass_on).is(&[PassesOn]),
    Semantics::new("StopGradient", same_facts, pass_on).is(&[PassesOn, Aliases]),
    Semantics::classes_only("RefIdentity", &[PassesOn, Aliases]),
    Semantics::new("NoOp", same_facts, pass_on),
    Semantics::classes_only("_Arg", &[Border]),
    Semantics::classes_only("_Retval", &[Border, MayAlias]),
];

fn constant_fact(node: &Inference) -> Option<Vec<Fact>> {
    Some(vec![Fact::constant(node.op.attr("value")?.constant()?.ok()?)])
}

fn declared_shape(node: &Inference) -> Option<Vec<Fact>> {
    Some(vec![Fact::shaped(node.op.attr("shape")?.shape()?)])
}

/// The old `Variable` wrote an unknown shape as a scalar's.
fn legacy_variable_shape(node: &Inference) -> Option<Vec<Fact>> {
    declared_shape(node).filter(|facts| facts[0].shape != Shape::known(&[]))
}

/// The value is withheld, or the check would be folded away before it had run.
fn ensured_shape(node: &Inference) -> Option<Vec<Fact>> {
    Some(vec![Fact::sized(node.sizes(0).merge(&node.op.attr("shape")?.shape()?.into())?)])
}

fn same_facts(node: &Inference) -> Option<Vec<Fact>> {
    Some(node.inputs.to_vec())
}

fn pass_on(call: &Call) -> TensorResult<Vec<Tensor>> {
    Ok(call.inputs.to_vec())
}

fn pass_on_if_shaped(call: &Call) -> TensorResult<Vec<Tensor>> {
    let (declared, found) = (call.op.required("shape", Attr::shape)?, call.inputs[0].shape());
    ensure!(declared.merge(&found).is_some(), "the shape is {found}, not {declared}");
    pass_on(call)
}
