//! Freezing swaps a variable for a constant, but leaves the ops that took the variable by reference or by handle.

use super::Transform;
use crate::graph::{Node, NodeId, Port};
use crate::ops::Operation;
use crate::pattern::{NewNode, OrSkip, Pattern, Rewrite, Rule, Skip, View, apply_rules};
use crate::tensor::{DType, Tensor};

pub(super) const TRANSFORM: Transform = Transform::new(
    "repair_frozen_graph",
    "Mends the Assign, AssignAdd, AssignSub, RefSwitch and variable reads that freezing leaves aimed at constants, \
     which TensorFlow refuses to import. An update gives its new value and changes nothing.",
    |graph, _, log| apply_rules(graph, &[rule()], log),
);

const TAKING_REFS: [&str; 10] = [
    "Assign",
    "AssignAdd",
    "AssignSub",
    "IsVariableInitialized",
    "RefSwitch",
    "RefMerge",
    "RefEnter",
    "RefExit",
    "RefNextIteration",
    "RefIdentity",
];
const TAKING_HANDLES: [&str; 8] = [
    "AssignVariableOp",
    "AssignAddVariableOp",
    "AssignSubVariableOp",
    "VarIsInitializedOp",
    "ReadVariableOp",
    "Switch",
    "Enter",
    "Identity",
];

pub(crate) fn rule() -> Rule<'static> {
    Rule::new(
        "ops on frozen variables",
        Pattern::either([Pattern::ops(&TAKING_REFS), Pattern::ops(&TAKING_HANDLES)]),
        |view, found| {
            let (id, node) = (found.root(), &view[found.root()]);
            let target = node.input(0).or_skip()?;
            if TAKING_REFS.contains(&node.op()) {
                // An unknown op may well give a reference.
                let source = view[target.node].operation();
                (source.info().is_some() && !source.gives_ref()).or_skip()?;
            } else {
                let passes_on = matches!(node.op(), "Switch" | "Enter" | "Identity");
                (!passes_on || node.attr("T").and_then(|it| it.dtype()) == Some(DType::RESOURCE)).or_skip()?;
            }
            repair(view, id, node, target)
        },
    )
}

fn repair(view: View, id: NodeId, node: &Node, target: Port) -> Result<Rewrite, Skip> {
    let dtype = view.dtype(target).filter(|&dtype| dtype != DType::RESOURCE).or_skip()?;
    let typed = |op: &str| NewNode::new(op).attr("T", dtype);
    let replacement = match node.op() {
        "Assign" => typed("Identity").inputs(node.input(1)),
        "AssignAdd" => typed("Add").inputs(node.inputs()),
        "AssignSub" => typed("Sub").inputs(node.inputs()),
        "ReadVariableOp" => typed("Identity").input(target),
        "IsVariableInitialized" | "VarIsInitializedOp" => NewNode::constant(Tensor::scalar(true)),
        op if op.starts_with("Assign") => NewNode::new("NoOp"),
        op => {
            let plain = Operation::with_attrs(op.trim_start_matches("Ref"), node.operation().attrs().clone());
            NewNode::new(plain).attr("T", dtype).inputs(node.inputs())
        }
    };
    Ok(Rewrite::replace(id, replacement))
}

#[cfg(test)]
mod tests {
    use crate::transforms::testing::{assert_leaves, ops, run};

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
