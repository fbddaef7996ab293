use crate::graph::Graph;
use crate::transforms::{Args, Kind, Param, Transform};
use crate::{Error, Log, Result};

pub(super) const TRANSFORM: Transform = Transform::new(
    "rename_op",
    "Gives all nodes of one op another op, with the same inputs and attributes. Given a function's name, it renames \
     the function and every reference to it.",
    run,
)
.with_params(&[
    Param::new("old_op_name", Kind::Text, "The op that they have.").required(),
    Param::new("new_op_name", Kind::Text, "The op that they get.").required(),
])
.changes("as told, unchecked");

fn run(graph: &mut Graph, args: &Args, _: &mut Log) -> Result<()> {
    let (old, new): (String, String) = (args.get("old_op_name")?, args.get("new_op_name")?);
    if new.is_empty() {
        return Err(Error::Usage("new_op_name is empty".into()));
    }
    graph.rename_op(&old, &new)
}

#[cfg(test)]
mod tests {
    use crate::transforms::testing::{CALL, assert_leaves, assert_rewrites, error, ops, run};

    fn rename(old: &str, new: &str) -> String {
        format!("rename_op(old_op_name={old}, new_op_name={new})")
    }

    #[test]
    fn a_body_spells_outputs_as_the_new_op_does_or_else_as_before() {
        for (op, spelling) in [("Sin", "b:y:0"), ("Custom", "b:activations:0")] {
            let graph = run(&rename("LeakyRelu", op), CALL).0;
            assert_eq!(ops(&graph), format!("PartitionedCall {op}"));
            assert!(String::from_utf8_lossy(&graph.encode().unwrap().to_vec()).contains(spelling), "{op}");
        }
        assert_leaves(&rename("Relu", "Relu6"), CALL);
    }

    #[test]
    fn a_function_is_renamed_with_its_references() {
        let with = |name: &str| {
            format!(
                "x = Placeholder() dtype=float
                direct = {name}(x)
                y = Custom(direct) branches=[@{name},@other] f=@{name}
                function {name}(a) -> (a) {{
                }}"
            )
        };
        assert_rewrites(&rename("old", "new"), &with("old"), &with("new"));
    }

    #[test]
    fn an_op_that_lacks_an_output_in_use_is_refused() {
        assert!(error(&rename("Custom", "Neg"), "c = Custom()\ny = Sin(c:1)").contains("`c:1`"));
    }
}
