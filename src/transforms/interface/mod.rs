//! Inputs and outputs.

mod freeze_inputs;
pub(crate) mod rename_node;
pub(crate) mod set_input_shape;
pub(crate) mod strip_unused_nodes;

use super::Group;

pub(super) const GROUP: Group = Group {
    title: "Inputs and outputs",
    about: "These change what the graph is fed, and what it gives.",
    transforms: &[
        freeze_inputs::TRANSFORM,
        set_input_shape::TRANSFORM,
        strip_unused_nodes::TRANSFORM,
        rename_node::TRANSFORM,
    ],
};
