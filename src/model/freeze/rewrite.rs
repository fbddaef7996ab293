//! Lets a variable's value travel where its handle did.

use bytes::Bytes;

use super::scopes::{CallKind, position};
use super::trace::{Access, Role};
use crate::graph::{Graph, NodeId, Port};
use crate::ops::{Attr, Operation};
use crate::tensor::{DType, Shape, Tensor};
use crate::transforms::cleanup::repair_frozen_graph::reading_a_value;

/// Notes that describe a node's handles.
const STALE_ATTRS: [&str; 4] = ["_output_shapes", "_handle_dtypes", "_handle_shapes", "_read_only_resource_inputs"];

/// A place where a handle becomes a value.
pub(super) enum Edit {
    /// `failure` is the message of a write that must not pass unnoticed.
    Input {
        access: Access,
        call: Option<CallKind>,
        failure: Option<String>,
    },
    Output(Port),
}

/// Edits the graph, or one of its functions. Each edit comes with the dtype of its variable.
pub(super) fn apply(graph: &mut Graph, function: Option<&str>, edits: &[(Edit, DType)]) {
    let Some(mut function) = function.and_then(|name| graph.library().get(name)).cloned() else {
        return edits.iter().for_each(|(edit, dtype)| edit_node(graph, edit, *dtype));
    };
    for (edit, dtype) in edits {
        let node = &function.body()[match edit {
            Edit::Input { access, .. } => access.site.node,
            Edit::Output(port) => port.node,
        }];
        match (node.op(), position(node)) {
            ("_Arg", Some(index)) if index < function.args().len() => function.set_arg_dtype(index, *dtype),
            ("_Retval", Some(index)) if index < function.results().count() => function.set_result_dtype(index, *dtype),
            _ => edit_node(function.body_mut(), edit, *dtype),
        }
    }
    function.body_mut().retain_needed([]);
    graph.library_mut().insert(function);
}

fn edit_node(body: &mut Graph, edit: &Edit, dtype: DType) {
    match *edit {
        Edit::Output(Port { node, index }) => {
            set_listed(body, node, "Tout", index as usize, dtype, Attr::dtypes);
            set_listed(body, node, "output_shapes", index as usize, Shape::UNKNOWN, Attr::shapes);
        }
        Edit::Input { access: Access { site, input, role, .. }, call, ref failure } => match role {
            Role::Passes => pass_value(body, site.node, input, call, dtype),
            Role::Reads => read_value(body, site.node, dtype),
            Role::Writes => drop_write(body, site.node, dtype, failure.as_deref()),
            Role::Unknown => {}
        },
    }
}

fn identity(dtype: DType) -> Operation {
    Operation::new("Identity").with("T", dtype)
}

fn set_listed<T>(body: &mut Graph, id: NodeId, name: &str, index: usize, item: T, read: fn(&Attr) -> Option<Vec<T>>)
where
    Vec<T>: Into<Attr>,
{
    if let Some(mut list) = body[id].attr(name).and_then(read).filter(|list| index < list.len()) {
        list[index] = item;
        body.operation_mut(id).attrs_mut().set(name, list);
    }
}

fn pass_value(body: &mut Graph, id: NodeId, input: usize, call: Option<CallKind>, dtype: DType) {
    let node = &body[id];
    let op = if call.is_some() { node.op() } else { node.op().trim_start_matches("Ref") };
    let mut operation = Operation::with_attrs(op, node.operation().attrs().clone());
    for name in STALE_ATTRS {
        operation.attrs_mut().remove(name);
    }
    body.set_operation(id, operation);
    match call {
        Some(CallKind::Loop) => set_listed(body, id, "T", input, dtype, Attr::dtypes),
        Some(kind) => set_listed(body, id, "Tin", input - kind.first_argument(), dtype, Attr::dtypes),
        None if body[id].op() == "IdentityN" => set_listed(body, id, "T", input, dtype, Attr::dtypes),
        None => body.operation_mut(id).attrs_mut().set("T", dtype),
    }
}

fn read_value(body: &mut Graph, id: NodeId, dtype: DType) {
    let mut inputs: Vec<_> = body[id].inputs().collect();
    let (operation, constant) = match reading_a_value(&body[id], dtype) {
        Some(reading) => reading,
        None if matches!(body[id].op(), "VarIsInitializedOp" | "IsVariableInitialized") => {
            inputs.clear();
            (identity(DType::BOOL), Some(Tensor::scalar(true)))
        }
        None => return,
    };
    inputs.extend(constant.map(|value| Port::from(constant_beside(body, id, "value", value, dtype))));
    body.set_inputs(id, inputs);
    body.set_operation(id, operation);
}

/// An `Identity` of the variable is live and dead when the write was, and stands for a written reference.
fn drop_write(body: &mut Graph, id: NodeId, dtype: DType, failure: Option<&str>) {
    let Some(variable) = body[id].input(0) else { return };
    body.set_inputs(id, [variable]);
    body.set_operation(id, identity(dtype));
    if let Some(message) = failure {
        let never = constant_beside(body, id, "allowed", Tensor::scalar(false), dtype);
        let message = constant_beside(body, id, "reason", Tensor::scalar(Bytes::from(message.to_owned())), dtype);
        let operation = Operation::new("Assert").with("T", vec![DType::STRING]);
        let assertion = body.add(&format!("{}/Assert", body[id].name()), operation, [never.into(), message.into()]);
        body.add_control(id, assertion);
    }
}

/// A constant in the same branch and loop as `id`, whose first input is a variable's value of this `dtype`.
fn constant_beside(body: &mut Graph, id: NodeId, suffix: &str, value: Tensor, dtype: DType) -> NodeId {
    let name = format!("{}/{suffix}", body[id].name());
    let constant = body.add(&name, Operation::constant(value), []);
    if let Some(source) = body[id].input(0).filter(|source| body[source.node].predecessor(0).is_some()) {
        let anchor = body.add(&format!("{name}/anchor"), identity(dtype), [source]);
        body.add_control(constant, anchor);
    }
    constant
}
