//! The ops that compute what an update would leave in a variable.

use crate::graph::{Graph, NodeId, Port};
use crate::model::freeze::rewrite::constant_beside;
use crate::ops::{Attr, Operation};
use crate::tensor::{DType, Tensor};

const SLICE_ATTRS: [&str; 6] =
    ["Index", "begin_mask", "end_mask", "ellipsis_mask", "new_axis_mask", "shrink_axis_mask"];

/// Has a write, whose first input is the old value, give the new one. False if no op does that.
pub(super) fn compute_new_value(body: &mut Graph, id: NodeId, dtype: DType) -> bool {
    let node = body[id].clone();
    let typed = |op: &str| Operation::new(op).with("T", dtype);
    let inputs: Vec<_> = node.inputs().collect();
    let (operation, inputs) =
        match (node.op().trim_start_matches("Resource").trim_end_matches("VariableOp"), &inputs[..]) {
            ("Assign", &[old, new]) => {
                if body[old.node].flow().is_some() {
                    // It may be only the variable that ties the write to its branch.
                    let anchor = body.add(&format!("{}/anchor", node.name()), typed("Identity"), [old]);
                    body.add_control(id, anchor);
                }
                (typed("Identity"), vec![new])
            }
            ("AssignAdd", _) => (typed("AddV2"), inputs.clone()),
            ("AssignSub", _) => (typed("Sub"), inputs.clone()),
            ("StridedSliceAssign", _) => {
                let attrs = SLICE_ATTRS.into_iter().filter_map(|name| Some((name, node.attr(name)?.clone())));
                (
                    attrs.fold(typed("TensorStridedSliceUpdate"), |it, (name, value)| it.with(name, value)),
                    inputs.clone(),
                )
            }
            (op, &[old, indices, updates]) => {
                let kind = op.trim_start_matches("Scatter").trim_start_matches("Nd");
                let index_dtype = node.attr("Tindices").and_then(Attr::dtype);
                let ("Update" | "Add" | "Sub" | "Max" | "Min", Some(index_dtype)) = (kind, index_dtype) else {
                    return false;
                };
                let [indices, updates] = if op.starts_with("ScatterNd") {
                    [indices, updates]
                } else {
                    rows_as_places(body, id, [old, indices, updates], [dtype, index_dtype])
                };
                (typed(&format!("TensorScatter{kind}")).with("Tindices", index_dtype), vec![old, indices, updates])
            }
            _ => return false,
        };
    body.set_inputs(id, inputs);
    body.set_operation(id, operation);
    true
}

/// `ScatterUpdate` and its like take row numbers, and perhaps one value for all rows. `TensorScatterUpdate` takes
/// neither.
fn rows_as_places(
    body: &mut Graph,
    id: NodeId,
    [old, rows, updates]: [Port; 3],
    [dtype, index_dtype]: [DType; 2],
) -> [Port; 2] {
    let last_axis = constant_beside(body, id, "axis", Tensor::scalar(-1_i32), dtype).into();
    let mut add = |operation: Operation, inputs: &[Port]| -> Port {
        body.add(&format!("{}/{}", body[id].name(), operation.name()), operation, inputs.iter().copied()).into()
    };
    let places =
        add(Operation::new("ExpandDims").with("T", index_dtype).with("Tdim", DType::INT32), &[rows, last_axis]);
    let before = add(Operation::new("GatherNd").with("Tparams", dtype).with("Tindices", index_dtype), &[old, places]);
    let shape = add(Operation::new("Shape").with("T", dtype).with("out_type", DType::INT32), &[before]);
    [places, add(Operation::new("BroadcastTo").with("T", dtype).with("Tidx", DType::INT32), &[updates, shape])]
}
