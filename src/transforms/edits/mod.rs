//! Edits.

mod add_default_attributes;
mod expand_lookup_tables;
pub(crate) mod insert_logging;
pub(crate) mod obfuscate_names;
mod remove_attribute;
mod remove_control_dependencies;
mod remove_default_attributes;
mod remove_device;
mod remove_nodes;
mod rename_attribute;
mod rename_op;
mod set_device;
mod sort_by_execution_order;

use super::Group;

pub(super) const GROUP: Group = Group {
    title: "Edits",
    about: "These do as they are told, whether or not the result computes the same.",
    transforms: &[
        add_default_attributes::TRANSFORM,
        remove_default_attributes::TRANSFORM,
        remove_attribute::TRANSFORM,
        rename_attribute::TRANSFORM,
        rename_op::TRANSFORM,
        remove_nodes::TRANSFORM,
        remove_control_dependencies::TRANSFORM,
        remove_device::TRANSFORM,
        set_device::TRANSFORM,
        expand_lookup_tables::TRANSFORM,
        insert_logging::TRANSFORM,
        obfuscate_names::TRANSFORM,
        sort_by_execution_order::TRANSFORM,
    ],
};
