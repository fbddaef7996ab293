use super::remove_attribute::{OP_NAME, is_chosen};
use crate::graph::Graph;
use crate::transforms::{Args, Kind, Param, Transform};
use crate::{Log, Result};

pub(super) const TRANSFORM: Transform = Transform::new(
    "rename_attribute",
    "Gives an attribute another name. Where a node has both, the one that already has the new name stays.",
    run,
)
.with_params(&[
    Param::new("old_attribute_name", Kind::Text, "The name that it has.").required(),
    Param::new("new_attribute_name", Kind::Text, "The name that it gets.").required(),
    OP_NAME,
])
.changes("as told, unchecked");

fn run(graph: &mut Graph, args: &Args, log: &mut Log) -> Result<()> {
    let (old, new): (String, String) = (args.get("old_attribute_name")?, args.get("new_attribute_name")?);
    let op_name: String = args.get(OP_NAME.name)?;
    let mut first_clash = None;
    graph.edit_each_node(|body, id| {
        if old != new
            && is_chosen(&body[id], &op_name, &old)
            && let Some(value) = body.remove_attr(id, &old)
        {
            match body[id].operation().attrs().get(&new) {
                None => body.operation_mut(id).attrs_mut().set(&new, value),
                Some(present) if *present == value => {}
                Some(_) => drop(first_clash.get_or_insert_with(|| body[id].name().to_owned())),
            }
        }
    })?;
    if let Some(name) = first_clash {
        log.warn(format!("nodes such as `{name}` keep the `{new}` that they had; remove_attribute removes it first"));
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use crate::graph::testing::assert_graph;
    use crate::transforms::testing::{CALL, assert_leaves, assert_rewrites, run};

    const RENAME: &str = "rename_attribute(old_attribute_name=alpha, new_attribute_name=slope";

    #[test]
    fn only_the_op_asked_for_is_changed() {
        assert_rewrites(&format!("{RENAME}, op_name=LeakyRelu)"), CALL, &CALL.replace("alpha", "slope"));
        assert_leaves(&format!("{RENAME}, op_name=Relu)"), CALL);
    }

    #[test]
    fn a_value_that_is_lost_is_warned_of() {
        let (graph, log) = run(&format!("{RENAME})"), "y = Custom() alpha=1 slope=2");
        assert_graph(&graph, "y = Custom() slope=2");
        assert!(log.warnings()[0].contains("`y`"));
    }
}
