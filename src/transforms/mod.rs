//! The transforms, one to a file, and the registry that names them.

mod affine;
mod args;
mod broadcast;
mod definition;
mod linear_layer;
#[cfg(test)]
mod properties;
#[cfg(test)]
pub(crate) mod testing;
mod weights;

mod fold_batch_norms;
pub(crate) mod fold_constants;
pub(crate) mod fold_switches;
mod freeze_inputs;
pub(crate) mod inline_calls;
mod merge_duplicate_nodes;
mod obfuscate_names;
mod optimize_for_inference;
mod quantize_weights;
mod remove_control_dependencies;
mod remove_device;
mod remove_dropout;
mod remove_nodes;
mod remove_pass_through;
pub(crate) mod repair_frozen_graph;
mod round_weights;
mod set_device;
mod set_input_shape;
mod simplify_arithmetic;
mod sort_by_execution_order;
pub(crate) mod strip_unused_nodes;

pub use args::{Args, Kind, Param};
pub use definition::{Registry, Transform};

/// Listed in any order: the registry sorts them.
const STANDARD: &[Transform] = &[
    fold_batch_norms::FUSED,
    fold_batch_norms::UNFUSED,
    fold_constants::TRANSFORM,
    fold_switches::TRANSFORM,
    freeze_inputs::TRANSFORM,
    inline_calls::TRANSFORM,
    obfuscate_names::TRANSFORM,
    quantize_weights::TRANSFORM,
    remove_device::TRANSFORM,
    merge_duplicate_nodes::TRANSFORM,
    optimize_for_inference::TRANSFORM,
    remove_control_dependencies::TRANSFORM,
    remove_dropout::TRANSFORM,
    remove_pass_through::TRANSFORM,
    repair_frozen_graph::TRANSFORM,
    simplify_arithmetic::TRANSFORM,
    remove_nodes::TRANSFORM,
    round_weights::TRANSFORM,
    set_device::TRANSFORM,
    set_input_shape::TRANSFORM,
    sort_by_execution_order::TRANSFORM,
    strip_unused_nodes::TRANSFORM,
];
