use crate::graph::{Graph, NodeId};
use crate::ops::Operation;
use crate::pattern::Skip;
use crate::support::interrupt;
use crate::support::words::with_article;
use crate::tensor::{DType, Tensor};
use crate::transforms::{Args, Transform};
use crate::{Log, Result};

pub(super) const TRANSFORM: Transform = Transform::new(
    "backport_tensor_array_v3",
    "Turns the TensorArray ops of version 3 into those of version 2, for runtimes before 1.0. The graph is marked as \
     version 25, the last that may hold them.",
    run,
);

const LAST_VERSION_WITH_V2: i32 = 25;
const ACCESSORS: [&str; 8] = ["Write", "Read", "Gather", "Scatter", "Concat", "Split", "Size", "Close"];

/// The nodes that an array's handle reaches. It changes from a resource to a string, so they change together.
#[derive(Default)]
struct Array {
    /// The array itself, its gradients and what reads or writes them.
    versioned: Vec<NodeId>,
    carriers: Vec<NodeId>,
}

fn trace(graph: &Graph, start: NodeId) -> Result<Array, Skip> {
    let (mut array, mut pending) = (Array { versioned: vec![start], ..Array::default() }, vec![start]);
    while let Some(id) = pending.pop() {
        Skip::unless(!graph[id].is_pinned(), "its handle is one of the inputs or outputs")?;
        let is_handle = |output: u32| output == 0 || graph[id].op() == "Switch";
        for &used in graph[id].uses().iter().filter(|&&used| is_handle(graph.source(used).index)) {
            let op = graph[used.node].op();
            let verb = op.strip_prefix("TensorArray").and_then(|rest| rest.strip_suffix("V3"));
            let is_carrier = matches!(op, "Identity" | "Enter" | "Switch");
            let gives_handle = is_carrier || verb == Some("Grad");
            if used.input != 0 || !(gives_handle || verb.is_some_and(|verb| ACCESSORS.contains(&verb))) {
                return Err(Skip::because(format!(
                    "its handle goes to {}, which cannot take the old kind",
                    with_article(op)
                )));
            }
            if is_carrier {
                array.carriers.push(used.node);
            } else {
                array.versioned.push(used.node);
            }
            if gives_handle {
                pending.push(used.node);
            }
        }
    }
    Ok(array)
}

/// Version 2 has no second output. Its value means nothing, but it orders the ops on an array.
fn replace_flow(graph: &mut Graph, id: NodeId) {
    if graph.readers(id.port(1)).next().is_some() {
        let name = format!("{}/replacement_flow_node", graph[id].name());
        let flow = match graph[id].input(1) {
            Some(flow_in) => graph.add(&name, Operation::new("Identity").with("T", DType::FLOAT), [flow_in]),
            None => graph.add(&name, Operation::constant(Tensor::scalar(1.0_f32)), []),
        };
        graph.add_control(flow, id);
        graph.redirect(id.port(1), flow.into());
    }
}

fn backport(graph: &mut Graph, array: Array) {
    for id in array.carriers {
        graph.set_operation(id, graph[id].operation().clone().with("T", DType::STRING));
    }
    for id in array.versioned {
        let (op, mut attrs) = (graph[id].op().replace("V3", "V2"), graph[id].operation().attrs().clone());
        attrs.remove("identical_element_shapes");
        attrs.remove("_output_shapes");
        if matches!(op.as_str(), "TensorArrayV2" | "TensorArrayGradV2") {
            replace_flow(graph, id);
        }
        graph.set_operation(id, Operation::with_attrs(&op, attrs));
    }
}

fn run(graph: &mut Graph, _: &Args, log: &mut Log) -> Result<()> {
    let mut any_changed = false;
    graph.edit_with_bodies(|body| {
        for id in body.ids() {
            interrupt::check()?;
            if body[id].op() == "TensorArrayV3"
                && let Some(array) = Skip::logged(trace(body, id), "arrays", body[id].name(), log)
            {
                backport(body, array);
                any_changed = true;
            }
        }
        Ok(())
    })?;
    if any_changed {
        graph.lower_producer(LAST_VERSION_WITH_V2);
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use crate::graph::Graph;
    use crate::transforms::testing::{assert_leaves, assert_same_results, in_loop, run};

    const ARRAY: &str = "
        one = int32[] {1}
        zero = int32[] {0}
        array = TensorArrayV3(one) dtype=float identical_element_shapes=true
        written = TensorArrayWriteV3(array, zero, start, array:1)";

    #[test]
    fn a_handle_becomes_a_string_on_its_way_into_a_loop() {
        let entered = [("handle", "array"), ("place", "zero"), ("flow", "written")]
            .map(|(name, of)| format!("{name} = Enter({of}) frame_name=\"the_loop\" is_constant=true\n"));
        let read = "item = TensorArrayReadV3(handle, place, flow, ^body) dtype=float\nnext = Add(body, item)";
        let before = in_loop(&format!("{ARRAY}\n{}{read}", entered.concat()));
        let graph = assert_same_results("backport_tensor_array_v3", &before, 0.0);
        let text = format!("{graph:?}");
        assert!(!text.contains("V3") && !text.contains("identical") && text.contains("{1.0} (^array)"), "{text}");
        assert_eq!(format!("{:?}", graph[graph.find("handle").unwrap()].attr("T").unwrap()), "string");
        assert_eq!(Graph::decode(&graph.encode().unwrap().to_vec().into()).unwrap().producer(), 25);
    }

    #[test]
    fn a_gradient_still_follows_the_writes() {
        let before = format!("start = float[1]{ARRAY}\ngrad = TensorArrayGradV3(array, written)\ny = Neg(grad:1)");
        let text = format!("{:?}", run("backport_tensor_array_v3", &before).0);
        assert!(text.contains("grad/replacement_flow_node = Identity(written, ^grad)"), "{text}");
    }

    #[test]
    fn an_array_whose_handle_escapes_stays_whole() {
        let before = format!("start = float[1]{ARRAY}\ny = Custom(array)");
        assert!(assert_leaves("backport_tensor_array_v3", &before).contains("goes to a Custom"));
    }
}
