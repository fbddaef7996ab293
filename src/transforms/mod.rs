//! The transforms, one to a file, and the registry that names them.

mod args;
mod broadcast;
mod definition;
#[cfg(test)]
pub(crate) mod testing;

pub(crate) mod fold_constants;
pub(crate) mod fold_switches;
mod freeze_inputs;
pub(crate) mod inline_calls;
mod remove_nodes;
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
    remove_nodes::TRANSFORM,
    set_input_shape::TRANSFORM,
    sort_by_execution_order::TRANSFORM,
    strip_unused_nodes::TRANSFORM,
];
