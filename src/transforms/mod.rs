//! The transforms, one to a file, and the registry that names them.

mod args;
mod broadcast;
mod definition;
#[cfg(test)]
pub(crate) mod testing;
mod weights;

pub(crate) mod fold_constants;
pub(crate) mod fold_switches;
mod freeze_inputs;
pub(crate) mod inline_calls;
mod obfuscate_names;
mod quantize_weights;
mod remove_device;
mod remove_nodes;
mod round_weights;
mod set_device;
mod set_input_shape;
mod sort_by_execution_order;
pub(crate) mod strip_unused_nodes;

pub use args::{Args, Kind, Param};
pub use definition::{Registry, Transform};

/// Listed in any order: the registry sorts them.
const STANDARD: &[Transform] = &[
    fold_constants::TRANSFORM,
    fold_switches::TRANSFORM,
    freeze_inputs::TRANSFORM,
    inline_calls::TRANSFORM,
    obfuscate_names::TRANSFORM,
    quantize_weights::TRANSFORM,
    remove_device::TRANSFORM,
    remove_nodes::TRANSFORM,
    round_weights::TRANSFORM,
    set_device::TRANSFORM,
    set_input_shape::TRANSFORM,
    sort_by_execution_order::TRANSFORM,
    strip_unused_nodes::TRANSFORM,
];
