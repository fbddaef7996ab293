use crate::graph::{Graph, Node};
use crate::transforms::{Args, Kind, Param, Transform};
use crate::{Log, Result};

pub(super) const TRANSFORM: Transform = Transform::new(
    "remove_attribute",
    "Removes an attribute from nodes. It does not check that they can do without it.",
    run,
)
.with_params(&[Param::new("attribute_name", Kind::Text, "The attribute to remove.").required(), OP_NAME])
.changes("as told, unchecked");

pub(super) const OP_NAME: Param =
    Param::new("op_name", Kind::Text, "Only from nodes of this op; * is any.").default("*");

/// Whether the node is one that [`OP_NAME`] asks for, and stores the attribute.
pub(super) fn is_chosen(node: &Node, op_name: &str, attribute: &str) -> bool {
    (op_name == "*" || node.op() == op_name) && node.operation().attrs().get(attribute).is_some()
}

fn run(graph: &mut Graph, args: &Args, _: &mut Log) -> Result<()> {
    let (attribute, op_name): (String, String) = (args.get("attribute_name")?, args.get(OP_NAME.name)?);
    graph.edit_each_node(|body, id| {
        if is_chosen(&body[id], &op_name, &attribute) {
            body.remove_attr(id, &attribute);
        }
    })
}

#[cfg(test)]
mod tests {
    use crate::transforms::testing::{CALL, assert_leaves, assert_rewrites, run};

    #[test]
    fn only_the_op_asked_for_loses_it() {
        assert_rewrites("remove_attribute(attribute_name=alpha)", CALL, &CALL.replace(" alpha=0.5", ""));
        assert_leaves("remove_attribute(attribute_name=alpha, op_name=Relu)", CALL);
    }

    #[test]
    fn a_functions_arguments_are_not_nodes() {
        assert_leaves("remove_attribute(attribute_name=index)", CALL);
    }

    #[test]
    fn colocations_can_be_removed() {
        let graph = run("remove_attribute(attribute_name=_class)", "a = NoOp()\ny = NoOp() _class=[\"loc:@a\"]").0;
        assert_eq!(graph.colocations(graph.find("y").unwrap()).count(), 0);
    }
}
