//! Arithmetic and changes of layout that do nothing, or that fewer nodes can do.

mod casts;
mod chains;
mod layout;
mod padding;
mod upsampling;

pub(super) use layout::permutation;

use crate::pattern::{Rule, apply_rules};
use crate::transforms::Transform;

pub(super) const TRANSFORM: Transform = Transform::new(
    "simplify_arithmetic",
    "Removes x*1, x+0 and the like, joins chains of arithmetic on constants, of reshapes, of transposes and of \
     lossless casts, turns a zero Pad into the convolution's SAME where that is equal, and Keras 3's UpSampling2D \
     into one resize.",
    |graph, _, log| apply_rules(graph, &rules(), log),
);

pub(super) fn rules() -> Vec<Rule<'static>> {
    vec![
        chains::neutral_operand(),
        chains::constant_chain(),
        upsampling::repeated_pixels(),
        layout::idle_reshape(),
        layout::reshape_chain(),
        layout::transposes(),
        layout::single_part(),
        casts::casts(),
        padding::empty_pad(),
        padding::pad_into_same(),
    ]
}

pub(super) use chains::without_neutral_operand;

#[cfg(test)]
mod tests;
