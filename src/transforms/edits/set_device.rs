use crate::graph::Graph;
use crate::transforms::{Args, Kind, Param, Transform};
use crate::{Log, Result};

pub(super) const TRANSFORM: Transform = Transform::new("set_device", "Places nodes on a device.", run).with_params(&[
    Param::new("device", Kind::Text, "The device, such as /device:CPU:0.").default(""),
    Param::new("if_default", Kind::Bool, "Leave nodes that already have a device.").default("false"),
]);

fn run(graph: &mut Graph, args: &Args, _: &mut Log) -> Result<()> {
    let (device, keeps_placed) = (args.get::<String>("device")?, args.flag("if_default"));
    graph.edit_each_node(|body, id| {
        if !keeps_placed || body[id].device().is_empty() {
            body.set_device(id, &device);
        }
    })
}

#[cfg(test)]
mod tests {
    use crate::transforms::testing::{CALL, devices, try_on, with_output};

    #[test]
    fn if_default_leaves_placed_nodes() {
        for (if_default, of_input) in [(true, "/gpu:0"), (false, "/cpu:0")] {
            let mut graph = with_output(CALL);
            graph.set_device(graph.find("x").unwrap(), "/gpu:0");
            let (graph, _) = try_on(graph, &format!("set_device(device=/cpu:0, if_default={if_default})")).unwrap();
            assert_eq!(devices(&graph), [of_input, "/cpu:0", "/cpu:0"]);
        }
    }
}
