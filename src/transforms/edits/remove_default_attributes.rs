use crate::graph::Graph;
use crate::transforms::{Args, Transform};
use crate::{Log, Result};

pub(super) const TRANSFORM: Transform = Transform::new(
    "remove_default_attributes",
    "Removes each attribute that has its default value, so that a runtime older than the attribute loads the graph.",
    run,
);

fn run(graph: &mut Graph, _: &Args, _: &mut Log) -> Result<()> {
    graph.edit_each_node(|body, id| {
        for (name, default) in body[id].operation().info().into_iter().flat_map(|info| info.defaults.iter()) {
            if body[id].operation().attrs().get(name) == Some(default) {
                body.remove_attr(id, name);
            }
        }
    })
}

#[cfg(test)]
mod tests {
    use crate::transforms::testing::{CALL, assert_leaves, assert_rewrites};

    #[test]
    fn defaults_go_from_the_graph_and_its_functions() {
        let bare = CALL.replace(" alpha=0.5", "");
        assert_rewrites("add_default_attributes remove_default_attributes", &bare, &bare);
    }

    #[test]
    fn other_values_and_custom_ops_stay() {
        assert_leaves("remove_default_attributes", CALL);
        assert_leaves("remove_default_attributes", "y = Custom() alpha=0.2 transpose_a=false");
    }
}
