//! Smaller weights and eight-bit ops.

mod compress_weights;
mod freeze_requantization_ranges;
mod quantize_nodes;
mod quantize_weights;
mod round_weights;

use super::Group;

pub(super) const GROUP: Group = Group {
    title: "Smaller weights and eight-bit ops",
    about: "These trade precision for size.",
    transforms: &[
        compress_weights::TRANSFORM,
        quantize_weights::TRANSFORM,
        round_weights::TRANSFORM,
        quantize_nodes::TRANSFORM,
        freeze_requantization_ranges::TRANSFORM,
    ],
};
