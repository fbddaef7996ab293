use crate::graph::Graph;
use crate::transforms::shared::defaults::{add_all_defaults, add_early_defaults, is_for_tensorflow_1};
use crate::transforms::{Args, Kind, Param, Transform};
use crate::{Log, Result};

pub(super) const TRANSFORM: Transform = Transform::new(
    "add_default_attributes",
    "Stores each attribute that a node leaves to its default, for programs that do not know TensorFlow's defaults. A \
     TensorFlow 1 graph gets only those that TensorFlow 1.15 knows, so that it still loads there.",
    run,
)
.with_params(&[Param::new("all", Kind::Bool, "Give a TensorFlow 1 graph the later attributes too.").default("false")]);

fn run(graph: &mut Graph, args: &Args, _: &mut Log) -> Result<()> {
    if !args.flag("all") && is_for_tensorflow_1(graph) { add_early_defaults(graph) } else { add_all_defaults(graph) }
}

#[cfg(test)]
mod tests {
    use crate::transforms::testing::{CALL, assert_leaves, assert_rewrites, run, try_on, with_output};

    #[test]
    fn only_missing_attributes_are_added() {
        let with = |attrs| format!("x = float[1] {{1.0}}\ny = Cumsum(x, x) {attrs}");
        assert_rewrites("add_default_attributes", &with("reverse=true"), &with("exclusive=false reverse=true"));
        assert_leaves("add_default_attributes", "y = Custom() size=1");
    }

    #[test]
    fn a_tensorflow_1_graph_gets_only_what_it_can_load() {
        let added = |transform: &str, more: &str| {
            let mut graph = with_output(&format!("x = float[1,1] {{1.0}}\ny = MatMul(x, x){more}"));
            graph.lower_producer(27);
            let graph = try_on(graph, transform).unwrap().0;
            ["transpose_a", "grad_a"]
                .map(|name| graph[graph.find("y").unwrap()].operation().attrs().get(name).is_some())
        };
        assert_eq!(added("add_default_attributes", ""), [true, false]);
        assert_eq!(added("add_default_attributes(all=true)", ""), [true, true]);
        assert_eq!(added("add_default_attributes", " grad_b=false"), [true, true]);
        assert_eq!(added("add_default_attributes", "\nlater = Erfinv(x)"), [true, true]);
    }

    #[test]
    fn functions_get_them_too() {
        let graph = run("add_default_attributes", &CALL.replace(" alpha=0.5", "")).0;
        assert!(format!("{graph:?}").contains("LeakyRelu(a) alpha=0.2"), "{graph:?}");
    }
}
