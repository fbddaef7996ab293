//! Lets a variable's value travel where its handle did.

use bytes::Bytes;

use super::calls::{CallKind, position};
use super::trace::{Access, Role};
use crate::graph::{Graph, Node, NodeId, Port};
use crate::ops::{Attr, Operation};
use crate::support::IndexMap;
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

/// The places in each node's lists of types that get a new one. A list is as long as a call has variables, so it is
/// rewritten once.
type Lists = IndexMap<(NodeId, &'static str), Vec<(usize, DType)>>;

/// Edits the graph, or one of its functions. Each edit comes with the dtype of its variable.
pub(super) fn apply(graph: &mut Graph, function: Option<&str>, edits: &[(Edit, DType)]) {
    let mut lists = Lists::default();
    let Some(mut function) = function.and_then(|name| graph.library().get(name)).cloned() else {
        edits.iter().for_each(|(edit, dtype)| edit_node(graph, edit, *dtype, &mut lists));
        return retype_lists(graph, lists);
    };
    let result_count = function.results().count();
    for (edit, dtype) in edits {
        let node = &function.body()[match edit {
            Edit::Input { access, .. } => access.site.node,
            Edit::Output(port) => port.node,
        }];
        match (node.op(), position(node)) {
            ("_Arg", Some(index)) if index < function.args().len() => function.set_arg_dtype(index, *dtype),
            ("_Retval", Some(index)) if index < result_count => function.set_result_dtype(index, *dtype),
            _ => edit_node(function.body_mut(), edit, *dtype, &mut lists),
        }
    }
    retype_lists(function.body_mut(), lists);
    function.body_mut().retain_needed([]);
    graph.library_mut().insert(function);
}

fn edit_node(body: &mut Graph, edit: &Edit, dtype: DType, lists: &mut Lists) {
    let mut retype = |node, attr, index| lists.entry((node, attr)).or_default().push((index, dtype));
    match *edit {
        Edit::Output(Port { node, index }) => retype(node, "Tout", index as usize),
        Edit::Input { access: Access { site, input, role, .. }, call, ref failure } => match role {
            Role::Passes => {
                pass_value(body, site.node, call.is_some());
                match call {
                    Some(CallKind::Loop) => retype(site.node, "T", input),
                    Some(kind) => match batched_inputs(&body[site.node]).and_then(|count| input.checked_sub(count)) {
                        Some(captured) => retype(site.node, "Tcaptured", captured),
                        None => retype(site.node, "Tin", input - kind.first_argument()),
                    },
                    None if body[site.node].op() == "IdentityN" => retype(site.node, "T", input),
                    None => body.operation_mut(site.node).attrs_mut().set("T", dtype),
                }
            }
            Role::Reads => read_value(body, site.node, dtype),
            Role::Writes => drop_write(body, site.node, dtype, failure.as_deref()),
            Role::Unknown => {}
        },
    }
}

/// A `BatchFunction` lists the types of its other inputs apart.
fn batched_inputs(call: &Node) -> Option<usize> {
    call.attr("Tcaptured").and(call.attr("Tin")?.dtypes()).map(|dtypes| dtypes.len())
}

fn identity(dtype: DType) -> Operation {
    Operation::new("Identity").with("T", dtype)
}

fn retype_lists(body: &mut Graph, lists: Lists) {
    for ((id, attr), items) in lists {
        set_listed(body, id, attr, items.iter().copied(), Attr::dtypes);
        if attr != "Tin" {
            // A handle is a scalar, and its value need not be.
            set_listed(
                body,
                id,
                "output_shapes",
                items.iter().map(|&(index, _)| (index, Shape::UNKNOWN)),
                Attr::shapes,
            );
        }
    }
}

fn set_listed<T>(
    body: &mut Graph,
    id: NodeId,
    name: &str,
    items: impl Iterator<Item = (usize, T)>,
    read: fn(&Attr) -> Option<Vec<T>>,
) where
    Vec<T>: Into<Attr>,
{
    let Some(mut list) = body[id].attr(name).and_then(read).filter(|list| !list.is_empty()) else { return };
    for (index, item) in items {
        if let Some(place) = list.get_mut(index) {
            *place = item;
        }
    }
    body.operation_mut(id).attrs_mut().set(name, list);
}

fn pass_value(body: &mut Graph, id: NodeId, is_call: bool) {
    let node = &body[id];
    let op = if is_call { node.op() } else { node.op().trim_start_matches("Ref") };
    let mut operation = Operation::with_attrs(op, node.operation().attrs().clone());
    for name in STALE_ATTRS {
        operation.attrs_mut().remove(name);
    }
    body.set_operation(id, operation);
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
pub(super) fn constant_beside(body: &mut Graph, id: NodeId, suffix: &str, value: Tensor, dtype: DType) -> NodeId {
    let name = format!("{}/{suffix}", body[id].name());
    let constant = body.add(&name, Operation::constant(value), []);
    if let Some(source) = body[id].input(0).filter(|source| body[source.node].predecessor(0).is_some()) {
        let anchor = body.add(&format!("{name}/anchor"), identity(dtype), [source]);
        body.add_control(constant, anchor);
    }
    constant
}
