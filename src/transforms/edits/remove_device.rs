use crate::transforms::Transform;

pub(super) const TRANSFORM: Transform = Transform::new(
    "remove_device",
    "Clears every node's device, so that the graph loads on a machine unlike the one that trained it.",
    |graph, _, _| graph.edit_each_node(|body, id| body.set_device(id, "")),
);

#[cfg(test)]
mod tests {
    use crate::transforms::testing::{CALL, devices, run};

    #[test]
    fn devices_go_from_the_graph_and_its_functions() {
        assert_eq!(devices(&run("set_device(device=/gpu:1) remove_device", CALL).0), ["", "", ""]);
    }

    #[test]
    fn a_graph_without_devices_is_not_edited() {
        let untouched = crate::transforms::testing::with_output(CALL).revision();
        assert_eq!(run("remove_device", CALL).0.revision(), untouched);
    }
}
