//! Each op's spelling in primitives, by family.

mod audio;
mod blocks;
mod boxes;
mod classes;
mod colour;
mod complex;
mod compose;
mod conv;
mod elementwise;
mod fourier;
mod generate;
mod gradients;
mod indexing;
mod matrices;
mod moves;
mod normalize;
mod pool;
mod products;
mod quantize;
mod reduce;
mod resize;
mod slices;
mod source;
mod sparse;
mod tables;
mod warp;
mod window;

use std::sync::LazyLock;

pub(super) use self::complex::variant as complex_lowering;
use super::list;
use super::site::Lowering;
use crate::ops::{Class, Operation};
use crate::support::HashMap;

const FAMILIES: &[&[Lowering]] = &[
    audio::LOWERINGS,
    blocks::LOWERINGS,
    boxes::LOWERINGS,
    classes::LOWERINGS,
    colour::LOWERINGS,
    complex::LOWERINGS,
    conv::LOWERINGS,
    elementwise::LOWERINGS,
    fourier::LOWERINGS,
    generate::LOWERINGS,
    gradients::LOWERINGS,
    indexing::LOWERINGS,
    list::LOWERINGS,
    matrices::LOWERINGS,
    moves::LOWERINGS,
    normalize::LOWERINGS,
    pool::LOWERINGS,
    products::LOWERINGS,
    quantize::LOWERINGS,
    reduce::LOWERINGS,
    resize::LOWERINGS,
    slices::LOWERINGS,
    source::LOWERINGS,
    sparse::LOWERINGS,
    tables::LOWERINGS,
    warp::LOWERINGS,
];

static BY_OP: LazyLock<HashMap<&str, &Lowering>> = LazyLock::new(|| {
    let lowerings = FAMILIES.iter().copied().flatten();
    lowerings.flat_map(|lowering| lowering.ops.iter().map(move |&op| (op, lowering))).collect()
});

pub(super) fn lowering(op: &Operation) -> Option<&'static Lowering> {
    if op.is_a(Class::PassesOn) || op.is_a(Class::Checks) {
        Some(&source::PASS_ON)
    } else {
        BY_OP.get(op.name()).copied().or_else(|| op.has_spelling().then_some(&compose::SPELT))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lowerings_belong_to_real_ops_and_each_op_has_one() {
        let ops: Vec<_> = FAMILIES.iter().copied().flatten().flat_map(|lowering| lowering.ops).collect();
        assert_eq!(ops.len(), BY_OP.len(), "an op is listed twice");
        assert_eq!(ops.iter().find(|op| crate::ops::lookup(op).is_none()), None);
    }
}
