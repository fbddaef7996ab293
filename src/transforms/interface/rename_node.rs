use crate::graph::Graph;
use crate::transforms::edits::obfuscate_names::names_its_state;
use crate::transforms::{Args, Kind, Param, Transform};
use crate::{Error, Log, Result};

pub(crate) const TRANSFORM: Transform = Transform::new(
    "rename_node",
    "Gives a node another name. Edges and colocations follow, and an input or output stays one: --inputs and \
     --outputs may use either name.",
    run,
)
.with_params(&[
    Param::new(OLD_NAME, Kind::Text, "The name that it has.").required(),
    Param::new(NEW_NAME, Kind::Text, "The name that it gets.").required(),
]);

pub(crate) const OLD_NAME: &str = "old_node_name";
pub(crate) const NEW_NAME: &str = "new_node_name";

/// TensorFlow imports no other names.
pub(crate) fn check_name(name: &str) -> Result<()> {
    let is_valid = name.starts_with(|first: char| first.is_ascii_alphanumeric() || first == '.')
        && name.chars().all(|letter| letter.is_ascii_alphanumeric() || "._-/>".contains(letter));
    let rule = "a name begins with a letter, a digit or a dot, and may go on with those and _ - / >";
    if is_valid { Ok(()) } else { Err(Error::Usage(format!("`{name}` cannot name a node: {rule}"))) }
}

fn run(graph: &mut Graph, args: &Args, log: &mut Log) -> Result<()> {
    let (old, new): (String, String) = (args.get(OLD_NAME)?, args.get(NEW_NAME)?);
    let id = graph.port(&old)?.node;
    match graph.find(&new) {
        Some(holder) if holder == id => return Ok(()),
        Some(_) => return Err(Error::Usage(format!("a node is already named `{new}`; rename that one first"))),
        None => check_name(&new)?,
    }
    graph.rename(id, &new);
    if names_its_state(&graph[id]) {
        log.warn(format!("`{new}` holds state, which checkpoints and other nodes still know as `{old}`"));
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use crate::transforms::testing::{assert_leaves, assert_rewrites, error, run};

    const GRAPH: &str = "first = Custom()\nafter = NoOp(^first)\ny = Add(first:1, first)";

    fn rename(old: &str, new: &str) -> String {
        format!("rename_node(old_node_name={old}, new_node_name={new})")
    }

    #[test]
    fn edges_and_colocations_follow() {
        assert_rewrites(&rename("first", "a/b"), GRAPH, &GRAPH.replace("first", "a/b"));
        let graph = run(&rename("first", "moved"), &format!("{GRAPH} _class=[\"loc:@first\"]")).0;
        assert!(String::from_utf8_lossy(&graph.encode().unwrap().to_vec()).contains("loc:@moved"));
    }

    #[test]
    fn an_output_stays_one() {
        let after = "first = Custom()\nz = Add(first:1, first)";
        assert_rewrites(&format!("{} strip_unused_nodes", rename("y", "z")), GRAPH, after);
    }

    #[test]
    fn a_later_name_leads_back_to_the_first() {
        let steps = format!("{} {}", rename("a", "b"), rename("b", "c"));
        let pipeline = crate::pipeline::Pipeline::parse(&steps, &crate::transforms::Registry::standard()).unwrap();
        assert_eq!(["c:1", "a", "other"].map(|name| pipeline.name_before(name)), ["a:1", "a", "other"]);
    }

    #[test]
    fn wrong_names_are_refused() {
        assert!(error(&rename("first", "after"), GRAPH).contains("already named `after`"));
        assert!(error(&rename("first", "a:1"), GRAPH).contains("cannot name a node"));
        assert!(error(&rename("frist", "a"), GRAPH).contains("`first`"));
        assert_leaves(&rename("y", "y"), GRAPH);
    }
}
