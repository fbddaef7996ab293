//! Freezing swaps a variable for a constant, but leaves the ops that took the variable by reference or by handle.

use crate::graph::{Node, NodeId, Port};
use crate::ops::{Attr, Class, Operation};
use crate::pattern::{NewNode, OrSkip, Pattern, Rewrite, Rule, Skip, View, apply_rules};
use crate::tensor::{DType, Tensor};
use crate::transforms::Transform;

pub(super) const TRANSFORM: Transform = Transform::new(
    "repair_frozen_graph",
    "Mends the Assign, AssignAdd, AssignSub, RefSwitch and variable reads that freezing leaves aimed at constants, \
     which TensorFlow refuses to import. An update gives its new value and changes nothing.",
    |graph, _, log| apply_rules(graph, &[rule()], log),
);

/// Whether the op reads, updates or passes on a variable, by reference or by handle.
fn may_take_variable(op: &Operation) -> bool {
    let passes_ref = || (op.flow().is_some() || op.is_a(Class::PassesOn)) && op.takes_ref();
    op.is_a(Class::ReadsVariable) || op.is_a(Class::UpdatesVariable) || op.is_carrier() || passes_ref()
}

pub(crate) fn rule() -> Rule<'static> {
    Rule::new("ops on frozen variables", Pattern::op_that(may_take_variable), |view, found| {
        let (id, node) = (found.root(), &view[found.root()]);
        let target = node.input(0).or_skip()?;
        if node.operation().takes_ref() {
            // An unknown op may well give a reference.
            let source = view[target.node].operation();
            (source.info().is_some() && !source.gives_ref()).or_skip()?;
        } else if node.operation().is_carrier() {
            (node.attr("T").and_then(Attr::dtype) == Some(DType::RESOURCE)).or_skip()?;
        }
        repair(view, id, node, target)
    })
}

fn repair(view: View, id: NodeId, node: &Node, target: Port) -> Result<Rewrite, Skip> {
    let dtype = view.dtype(target).filter(|&dtype| dtype != DType::RESOURCE).or_skip()?;
    if let Some((operation, extra)) = reading_a_value(node, dtype) {
        return Ok(Rewrite::replace(id, NewNode::new(operation).inputs(node.inputs()).inputs(extra)));
    }
    let typed = |op: &str| NewNode::new(op).attr("T", dtype);
    let replacement = match node.op() {
        "Assign" => typed("Identity").inputs(node.input(1)),
        "AssignAdd" => typed("Add").inputs(node.inputs()),
        "AssignSub" => typed("Sub").inputs(node.inputs()),
        "IsVariableInitialized" | "VarIsInitializedOp" => NewNode::constant(Tensor::scalar(true)),
        _ if node.is_a(Class::UpdatesVariable) => NewNode::new("NoOp"),
        op => {
            let plain = Operation::with_attrs(op.trim_start_matches("Ref"), node.operation().attrs().clone());
            NewNode::new(plain).attr("T", dtype).inputs(node.inputs())
        }
    };
    Ok(Rewrite::replace(id, replacement))
}

/// For an op that reads a variable through its handle, the op that does the same to a value of this `dtype`, and the
/// constant, if any, that it takes as one more input.
pub(crate) fn reading_a_value(node: &Node, dtype: DType) -> Option<(Operation, Option<Tensor>)> {
    let with_attr = |operation: Operation, name| match node.attr(name) {
        Some(value) => operation.with(name, value.clone()),
        None => operation,
    };
    let gather = |op| with_attr(Operation::new(op).with("Tparams", dtype), "Tindices");
    Some(match node.op() {
        "ReadVariableOp" => (Operation::new("Identity").with("T", dtype), None),
        "VariableShape" => (with_attr(Operation::new("Shape").with("T", dtype), "out_type"), None),
        "ResourceGatherNd" => (gather("GatherNd"), None),
        "ResourceGather" => {
            let axis = node.attr("batch_dims").and_then(Attr::int).unwrap_or(0);
            let operation = gather("GatherV2").with("Taxis", DType::INT32);
            (if axis == 0 { operation } else { operation.with("batch_dims", axis) }, Some(Tensor::scalar(axis as i32)))
        }
        _ => return None,
    })
}

#[cfg(test)]
mod tests {
    use crate::transforms::testing::{assert_leaves, assert_rewrites, ops, run};

    const REPAIR: &str = "repair_frozen_graph";
    const UPDATES: &str = "
        flag = Placeholder() dtype=bool
        x = Placeholder() dtype=float
        switch = RefSwitch(mean, flag)
        update = AssignSub(switch:1, x)
        reset = Assign(mean, x)
        y = Identity(x, ^update, ^reset)";

    #[test]
    fn updates_of_a_constant_become_plain_arithmetic() {
        assert_eq!(ops(&run(REPAIR, &format!("mean = float[] {{0}}\n{UPDATES}")).0), "Switch Sub Identity Identity");
    }

    #[test]
    fn an_embedding_is_gathered_from_its_constant() {
        let text = "table = float[3,1] {5, 6, 7}\nids = int32[1] {2}\ny = ResourceGather(table, ids) dtype=float";
        assert_rewrites("repair_frozen_graph fold_constants", text, "y = float[1,1] {7.0}");
    }

    #[test]
    fn updates_of_a_real_variable_stay() {
        assert_leaves(REPAIR, &format!("mean = VariableV2() dtype=float shape=shape[]\n{UPDATES}"));
        assert_leaves(REPAIR, "v = VarHandleOp() dtype=float shape=shape[]\ny = ReadVariableOp(v) dtype=float");
    }

    #[test]
    fn a_constant_passed_as_a_handle_is_passed_as_a_value() {
        let text = "v = float[] {1}\nflag = Placeholder() dtype=bool\ns = Switch(v, flag) T=resource\nread = ReadVariableOp(s) dtype=float\ny = Merge(read)";
        let (graph, _) = run(REPAIR, text);
        assert_eq!(ops(&graph), "Switch Identity Merge");
        assert_eq!(format!("{:?}", graph[graph.find("s").unwrap()].operation()), "Switch{T=float}");
    }
}
