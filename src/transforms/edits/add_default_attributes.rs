use crate::graph::Graph;
use crate::transforms::{Args, Transform};
use crate::{Log, Result};

pub(super) const TRANSFORM: Transform = Transform::new(
    "add_default_attributes",
    "Stores each attribute that a node leaves to its default, for programs that do not know TensorFlow's defaults.",
    run,
);

fn run(graph: &mut Graph, _: &Args, _: &mut Log) -> Result<()> {
    graph.edit_each_node(|body, id| {
        for (name, default) in body[id].operation().info().into_iter().flat_map(|info| info.defaults.iter()) {
            if body[id].operation().attrs().get(name).is_none() {
                body.operation_mut(id).attrs_mut().set(name, default.clone());
            }
        }
    })
}

#[cfg(test)]
mod tests {
    use crate::transforms::testing::{CALL, assert_leaves, assert_rewrites, run};

    #[test]
    fn only_missing_attributes_are_added() {
        let with = |attrs| format!("x = float[1] {{1.0}}\ny = Cumsum(x, x) {attrs}");
        assert_rewrites("add_default_attributes", &with("reverse=true"), &with("exclusive=false reverse=true"));
        assert_leaves("add_default_attributes", "y = Custom() size=1");
    }

    #[test]
    fn functions_get_them_too() {
        let graph = run("add_default_attributes", &CALL.replace(" alpha=0.5", "")).0;
        assert!(format!("{graph:?}").contains("LeakyRelu(a) alpha=0.2"), "{graph:?}");
    }
}
