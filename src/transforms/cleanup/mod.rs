//! Cleaning up.

mod fold_batch_norms;
pub(crate) mod fold_constants;
pub(crate) mod fold_switches;
pub(crate) mod inline_calls;
mod merge_duplicate_nodes;
mod optimize_for_inference;
mod remove_dropout;
pub(crate) mod remove_pass_through;
pub(crate) mod repair_frozen_graph;
mod simplify_arithmetic;
mod simplify_shapes;
pub(crate) mod specialize_bodies;

use super::Group;

pub(super) const GROUP: Group = Group {
    title: "Cleaning up",
    about: "`optimize_for_inference`, which is the default, and its parts. None changes what the graph computes.",
    transforms: &[
        optimize_for_inference::TRANSFORM,
        repair_frozen_graph::TRANSFORM,
        inline_calls::TRANSFORM,
        fold_switches::TRANSFORM,
        remove_pass_through::TRANSFORM,
        fold_constants::TRANSFORM,
        remove_dropout::TRANSFORM,
        fold_batch_norms::UNFUSED,
        fold_batch_norms::FUSED,
        simplify_arithmetic::TRANSFORM,
        simplify_shapes::TRANSFORM,
        merge_duplicate_nodes::TRANSFORM,
    ],
};
