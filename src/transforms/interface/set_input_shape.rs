use crate::graph::Graph;
use crate::tensor::Shape;
use crate::transforms::cleanup::fold_constants::clear_output_shapes;
use crate::transforms::{Args, Kind, Param, Transform};
use crate::{Error, Log, Result};

pub(super) const TRANSFORM: Transform = Transform::new(
    "set_input_shape",
    "Declares a placeholder's shape, so that what follows from it can be folded.",
    run,
)
.with_params(&[
    Param::new("name", Kind::Text, "The placeholder.").required().repeatable(),
    Param::new("shape", Kind::Shape, "Its sizes, with -1 for an unknown one.").required().repeatable(),
]);

fn run(graph: &mut Graph, args: &Args, _: &mut Log) -> Result<()> {
    for (name, shape) in args.all("name").zip(args.paired("name", "shape")?) {
        let shape: Shape = shape.ok_or_else(|| Error::Usage(format!("`{name}` needs a shape after it")))?.parse()?;
        let id = graph.port(name)?.node;
        if !graph[id].is_placeholder() {
            let op = graph[id].op();
            let advice = "name it in --inputs and use strip_unused_nodes(shape=...) to make it one";
            return Err(Error::Transform(format!("`{name}` is a {op}, not a placeholder; {advice}")));
        }
        graph.operation_mut(id).attrs_mut().set("shape", shape);
    }
    clear_output_shapes(graph)
}

#[cfg(test)]
mod tests {
    use crate::transforms::testing::{assert_rewrites, error};

    const GRAPH: &str = "x = Placeholder() dtype=float shape=shape[?,3]\ny = Sin(x) _output_shapes=[shape[?,3]]";

    #[test]
    fn sets_the_shape_and_drops_what_it_outdates() {
        let after = "x = Placeholder() dtype=float shape=shape[2,?]\ny = Sin(x)";
        assert_rewrites(r#"set_input_shape(name=x:0, shape="2,-1")"#, GRAPH, after);
    }

    #[test]
    fn refuses_what_is_no_placeholder() {
        assert!(error("set_input_shape(name=y, shape=1)", GRAPH).contains("`y` is a Sin"));
    }
}
