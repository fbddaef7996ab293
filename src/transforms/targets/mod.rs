//! Rewrites that one kind of consumer needs, and that the default clean-up therefore leaves out.

mod convert_to_float32;
mod convert_to_nhwc;
mod expand_fused_ops;
mod left;
mod remove_asserts;

use super::Group;

pub(super) const GROUP: Group = Group {
    title: "For a target",
    about: "Rewrites for a runtime or a converter that lacks an op, a type or a layout.",
    transforms: &[
        convert_to_float32::TRANSFORM,
        convert_to_nhwc::TRANSFORM,
        expand_fused_ops::TRANSFORM,
        remove_asserts::TRANSFORM,
    ],
};
