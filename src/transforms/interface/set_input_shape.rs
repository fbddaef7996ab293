use crate::analysis::Analysis;
use crate::graph::{Graph, NodeId, Port, Use};
use crate::ops::Operation;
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
        declare_shape(graph, graph.port(name)?, shape)?;
    }
    Ok(())
}

/// Declares the shape of a placeholder, or of a tensor that the user feeds, which then becomes a placeholder.
pub(crate) fn declare_shape(graph: &mut Graph, port: Port, shape: Shape) -> Result<()> {
    let placeholder = placeholder_for(graph, port)?;
    graph.operation_mut(placeholder).attrs_mut().set("shape", shape);
    clear_output_shapes(graph)
}

/// The placeholder that gives a tensor. A fed tensor is cut from what computed it.
fn placeholder_for(graph: &mut Graph, port: Port) -> Result<NodeId> {
    let (id, name) = (port.node, graph.port_name(port));
    let node = &graph[id];
    if node.is_placeholder() {
        return Ok(id);
    }
    if !node.fed_ports().contains(&port.index) {
        let problem = format!("`{name}` is a {}, not a placeholder; name it among the inputs to cut there", node.op());
        return Err(Error::Transform(problem));
    }
    // A placeholder has one output, so a name such as `queue:1` is kept by an `IdentityN` of placeholders.
    if node.op() == "IdentityN" && node.predecessors().all(|source| graph[source].is_placeholder()) {
        if let Some(source) = node.input(port.index as usize) {
            return Ok(source.node);
        }
    }
    let read = node.uses().iter().map(|&used| graph.source(used).index);
    let mut needed = read.chain(node.fetched_ports().iter().copied());
    if let Some(other) = needed.find(|index| !node.fed_ports().contains(index)) {
        let other = graph.port_name(id.port(other));
        return Err(Error::Transform(format!(
            "`{name}` cannot be cut while `{other}` is needed; make that an input too"
        )));
    }
    let mut fed = node.fed_ports().to_vec();
    fed.sort_unstable();
    let placeholders = fed.iter().map(|&index| stand_in(graph, id.port(index))).collect::<Result<Vec<_>>>()?;
    let sources = graph.disconnect(id);
    graph.set_device(id, "");
    let declared = if fed == [0] {
        graph.set_operation(id, placeholders[0].clone());
        id
    } else {
        bundle(graph, id, &fed, placeholders)[port.index as usize]
    };
    graph.remove_orphans(sources);
    Ok(declared)
}

/// A `Placeholder` for a fed tensor. Its readers tell the dtype where its producer does not.
fn stand_in(graph: &Graph, port: Port) -> Result<Operation> {
    let expected = |used: Use| *graph[used.node].operation().input_dtypes()?.get(used.input as usize)?;
    let dtype = Analysis::default().view(graph).dtype(port).or_else(|| graph.readers(port).find_map(expected));
    let Some(dtype) = dtype else {
        let name = graph.port_name(port);
        return Err(Error::Transform(format!(
            "the type of `{name}` is not known; cut it with strip_unused_nodes(type=...)"
        )));
    };
    Ok(Operation::new("Placeholder").with("dtype", dtype).with("shape", Shape::UNKNOWN))
}

/// Makes the node an `IdentityN` whose `fed` outputs come from these placeholders. Returns the source of each output.
fn bundle(graph: &mut Graph, id: NodeId, fed: &[u32], placeholders: Vec<Operation>) -> Vec<NodeId> {
    let name = graph[id].name().to_owned();
    let mut sources = Vec::new();
    for (&index, placeholder) in fed.iter().zip(placeholders) {
        let added = graph.add(&format!("{name}_{index}"), placeholder, []);
        sources.resize(index as usize + 1, added);
    }
    let dtypes: Vec<_> = sources.iter().filter_map(|&source| graph[source].attr("dtype")?.dtype()).collect();
    graph.set_operation(id, Operation::new("IdentityN").with("T", dtypes));
    graph.set_inputs(id, sources.iter().map(|&source| source.into()));
    for user in graph[id].control_users().collect::<Vec<_>>() {
        graph.remove_control(user, id);
    }
    sources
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
