//! The transforms, one to a file, and the registry that names them.

mod affine;
mod args;
mod broadcast;
mod definition;
mod linear_layer;
mod patches;
#[cfg(test)]
mod properties;
#[cfg(test)]
mod reference;
#[cfg(test)]
pub(crate) mod testing;
mod weights;

mod add_default_attributes;
mod backport_concatv2;
mod backport_tensor_array_v3;
mod flatten_atrous_conv;
mod fold_batch_norms;
pub(crate) mod fold_constants;
pub(crate) mod fold_switches;
mod freeze_inputs;
mod freeze_requantization_ranges;
mod fuse_convolutions;
mod fuse_pad_and_conv;
mod fuse_resize_and_conv;
mod fuse_resize_pad_and_conv;
pub(crate) mod inline_calls;
mod insert_logging;
mod merge_duplicate_nodes;
mod obfuscate_names;
mod optimize_for_inference;
mod quantize_nodes;
mod quantize_weights;
mod remove_attribute;
mod remove_control_dependencies;
mod remove_default_attributes;
mod remove_device;
mod remove_dropout;
mod remove_nodes;
mod remove_pass_through;
mod rename_attribute;
pub(crate) mod rename_node;
mod rename_op;
pub(crate) mod repair_frozen_graph;
mod round_weights;
mod set_device;
mod set_input_shape;
mod simplify_arithmetic;
mod sort_by_execution_order;
mod sparsify_gather;
pub(crate) mod strip_unused_nodes;

pub use args::{Args, Kind, Param};
pub use definition::{Registry, Transform};

/// Listed in any order: the registry sorts them.
const STANDARD: &[Transform] = &[
    add_default_attributes::TRANSFORM,
    backport_concatv2::TRANSFORM,
    backport_tensor_array_v3::TRANSFORM,
    flatten_atrous_conv::TRANSFORM,
    fold_batch_norms::FUSED,
    fold_batch_norms::UNFUSED,
    fold_constants::TRANSFORM,
    fold_switches::TRANSFORM,
    freeze_inputs::TRANSFORM,
    freeze_requantization_ranges::TRANSFORM,
    fuse_convolutions::TRANSFORM,
    fuse_pad_and_conv::TRANSFORM,
    fuse_resize_and_conv::TRANSFORM,
    fuse_resize_pad_and_conv::TRANSFORM,
    inline_calls::TRANSFORM,
    insert_logging::TRANSFORM,
    merge_duplicate_nodes::TRANSFORM,
    obfuscate_names::TRANSFORM,
    optimize_for_inference::TRANSFORM,
    quantize_nodes::TRANSFORM,
    quantize_weights::TRANSFORM,
    remove_attribute::TRANSFORM,
    remove_control_dependencies::TRANSFORM,
    remove_default_attributes::TRANSFORM,
    remove_device::TRANSFORM,
    remove_dropout::TRANSFORM,
    remove_nodes::TRANSFORM,
    remove_pass_through::TRANSFORM,
    rename_attribute::TRANSFORM,
    rename_node::TRANSFORM,
    rename_op::TRANSFORM,
    repair_frozen_graph::TRANSFORM,
    round_weights::TRANSFORM,
    set_device::TRANSFORM,
    set_input_shape::TRANSFORM,
    simplify_arithmetic::TRANSFORM,
    sort_by_execution_order::TRANSFORM,
    sparsify_gather::TRANSFORM,
    strip_unused_nodes::TRANSFORM,
];
