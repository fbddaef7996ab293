//! When two steps of arithmetic with constants may become one. Every transform that joins constants asks here.
//!
//! `(x * a + b) * c + d` equals `x * (a * c) + (b * c + d)` only on paper. Where `x * a + b` is 0, the first gives `d`
//! exactly, and the second is off by the last bit of `b * c`, which is called the *carried* shift here.

use super::affine::Affine;
use crate::pattern::{OrSkip, Skip};
use crate::tensor::DType;

/// What the joined step is applied to.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Operand {
    /// Perhaps exact values, such as a mask.
    Any,
    /// The sums of a convolution or a matrix product, with learnt constants after them. Among thousands of those,
    /// some are tiny by chance, and mean nothing by it.
    LayerOutput,
}

/// How much a floating-point type can take.
#[derive(Clone, Copy)]
pub(crate) struct Range {
    /// A join may cost this factor in precision: less than half of the type's bits.
    headroom: f64,
    /// Up to this factor or its inverse, a step leaves ordinary values far from both ends of the range.
    ordinary_scale: f64,
    /// Smaller magnitudes have fewer bits, and TensorFlow's kernels may read them as 0.
    pub smallest: f64,
    pub largest: f64,
}

impl Range {
    pub fn of(dtype: DType) -> Result<Self, Skip> {
        let (headroom, ordinary_scale, smallest, largest) = match dtype {
            DType::HALF => (32.0, 1024.0, half::f16::MIN_POSITIVE.into(), half::f16::MAX.into()),
            DType::BFLOAT16 => (16.0, 1e10, half::bf16::MIN_POSITIVE.into(), half::bf16::MAX.into()),
            DType::FLOAT => (1024.0, 1e10, f32::MIN_POSITIVE.into(), f32::MAX.into()),
            DType::DOUBLE => (1e6, 1e100, f64::MIN_POSITIVE, f64::MAX),
            _ => return Err(Skip::because("its values are not floating-point numbers")),
        };
        Ok(Self { headroom, ordinary_scale, smallest, largest })
    }
}

/// `outer(inner(x))` as one step, if that gives the same in `dtype` but for the last bits.
pub(crate) fn join(outer: &Affine, inner: &Affine, dtype: DType, operand: Operand) -> Result<Affine, Skip> {
    let range = Range::of(dtype)?;
    let channels = outer.scale.len().max(inner.scale.len());
    let trailing = outer.trailing.or(inner.trailing);
    let aligned = outer.along(trailing, channels).zip(inner.along(trailing, channels));
    let (outer, inner) = aligned.or_keep("its constants and those before it lie along different axes")?;

    // With the factor as it will be stored, `(x - 3) / 7` is still exactly 0 at 3.
    let stored = |scale: f64| if dtype == DType::FLOAT { f64::from(scale as f32) } else { scale };
    let carried: Vec<_> = inner.shift.iter().zip(&outer.scale).map(|(shift, &scale)| shift * stored(scale)).collect();
    let is_large = |shift: &f64| shift.abs() > range.headroom;
    let hides_carried = outer.shift.iter().zip(&carried).any(|(shift, &carried)| is_large(shift) && carried != 0.0);
    Skip::unless(
        !inner.shift.iter().chain(&carried).any(is_large) && !hides_carried,
        "joining would lose precision: a large constant may be there to cancel or to round",
    )?;
    Skip::unless(
        !drowns(&outer.shift, &carried, range, operand),
        "joining would round a small constant away, such as an epsilon",
    )?;

    let is_ordinary =
        |scale: &f64| *scale == 0.0 || (range.ordinary_scale.recip()..=range.ordinary_scale).contains(&scale.abs());
    Skip::unless(
        !outer.scales() || inner.scale.iter().all(is_ordinary),
        "a huge or tiny factor before it may overflow or underflow, which the joined one would not",
    )?;
    let scale: Vec<_> = outer.scale.iter().zip(&inner.scale).map(|(outer, inner)| outer * inner).collect();
    // After a layer the factor is not stored: the scaled weights are, and those are checked.
    Skip::unless(
        operand == Operand::LayerOutput || scale.iter().all(|&scale| scale == 0.0 || scale.abs() >= range.smallest),
        "the joined constant would underflow",
    )?;

    let shift = carried.iter().zip(&outer.shift).map(|(carried, shift)| carried + shift).collect();
    let joined = Affine { scale, shift, trailing, rank: outer.rank.max(inner.rank) };
    Skip::unless(joined.is_finite(), "the joined constant would overflow")?;
    Ok(joined)
}

/// Whether adding `shifts` to `carried` would leave too little of them.
fn drowns(shifts: &[f64], carried: &[f64], range: Range, operand: Operand) -> bool {
    let is_lost = |&(&shift, carried): &(&f64, &f64)| shift != 0.0 && shift.abs() * range.headroom < carried.abs();
    let lost = shifts.iter().zip(carried).filter(is_lost).count();
    match operand {
        Operand::Any => lost > 0,
        // An epsilon has one sign and is small in many channels. A learnt offset that is near 0 has neither trait.
        Operand::LayerOutput => {
            let has_one_sign = shifts.iter().all(|&shift| shift >= 0.0) || shifts.iter().all(|&shift| shift <= 0.0);
            has_one_sign && lost >= shifts.len().div_ceil(4)
        }
    }
}
