use crate::ops::Operation;
use crate::pattern::{Match, NewNode, OrSkip, Pattern, Rewrite, Rule, Skip, Value, View, apply_rules};
use crate::tensor::DType;
use crate::transforms::Transform;

pub(super) const TRANSFORM: Transform =
    Transform::new("backport_concatv2", "Turns ConcatV2 into Concat, for runtimes before 1.0.", |graph, _, log| {
        apply_rules(graph, &[Rule::new("concatenations", Pattern::op("ConcatV2"), backport)], log)
    });

/// `Concat` takes the axis first, and only as an `int32`.
fn backport(view: View, found: &Match) -> Result<Rewrite, Skip> {
    let node = &view[found.root()];
    let (mut values, mut attrs) = (node.inputs(), node.operation().attrs().clone());
    let mut axis = Value::from(values.next_back().or_keep("it has no inputs")?);
    if attrs.remove("Tidx").and_then(|index| index.dtype()) == Some(DType::INT64) {
        axis = NewNode::new("Cast").attr("SrcT", DType::INT64).attr("DstT", DType::INT32).input(axis).into();
    }
    Ok(Rewrite::replace(found.root(), NewNode::new(Operation::with_attrs("Concat", attrs)).input(axis).inputs(values)))
}

#[cfg(test)]
mod tests {
    use crate::transforms::testing::{assert_leaves, assert_same_results, ops};

    #[test]
    fn the_axis_moves_to_the_front_as_an_int32() {
        for (dtype, expected) in [("int32", "NoOp Concat"), ("int64", "Cast NoOp Concat")] {
            let nodes = format!("a = float[2,1]\nb = float[2,3]\naxis = {dtype}[] {{1}}");
            let graph = format!("y = ConcatV2(a, b, axis, ^first)\nfirst = NoOp()\n{nodes}");
            assert_eq!(ops(&assert_same_results("backport_concatv2", &graph, 0.0)), expected);
        }
    }

    #[test]
    fn a_node_without_inputs_stays() {
        assert!(assert_leaves("backport_concatv2", "y = ConcatV2()").contains("no inputs"));
    }
}
