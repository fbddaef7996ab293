//! The floats that the levels of a quantized tensor stand for.
//!
//! TensorFlow converts in three ways that differ in the last bits, and each kernel must use the one that it does.

use crate::ops::Call;
use crate::ops::cast::integer_range;
use crate::ops::nn::quantize::clamp;
use crate::tensor::{DType, Tensor, TensorResult};

#[derive(Clone, Copy, PartialEq)]
pub(super) struct Range {
    pub min: f32,
    pub max: f32,
    lowest: i64,
    highest: i64,
}

impl Range {
    pub fn new(dtype: DType, min: f32, max: f32) -> TensorResult<Self> {
        ensure!(dtype.is_quantized(), "{dtype} is not a quantized type");
        let (lowest, highest) = integer_range(dtype.storage())?;
        Ok(Self { min, max, lowest: lowest as i64, highest: highest as i64 })
    }

    /// The range of the input `values`, from the input `min` and the one after it.
    pub fn of(call: &Call, values: usize, min: usize) -> TensorResult<Self> {
        Self::new(call.inputs[values].dtype(), call.number(min)? as f32, call.number(min + 1)? as f32)
    }

    /// The range of 32-bit products, in which a level is the product of a level of each.
    pub fn of_products(left: Self, right: Self) -> TensorResult<Self> {
        let step = |range: Self| (range.max - range.min) / range.steps() as f32;
        let step = step(left) * step(right);
        Self::new(DType::QINT32, step * i32::MIN as f32, step * i32::MAX as f32)
    }

    /// The range of 32-bit sums, which is `headroom` times as wide as either needs.
    pub fn of_sums(left: Self, right: Self, headroom: f32) -> TensorResult<Self> {
        let reach = left.max.max(-left.min).max(right.max).max(-right.min) * headroom;
        Self::new(DType::QINT32, -reach, reach)
    }

    /// An op's outputs: the levels, and the two ends of this range.
    pub fn around(self, levels: Tensor) -> Vec<Tensor> {
        vec![levels, Tensor::scalar(self.min), Tensor::scalar(self.max)]
    }

    fn steps(self) -> f64 {
        (self.highest - self.lowest) as f64
    }

    /// The width that there would be if each level had a whole step to itself.
    fn padded_width(self) -> f64 {
        f64::from(self.max - self.min) * ((self.steps() + 1.0) / self.steps())
    }

    /// The level that a value would have if there were no end to them.
    pub fn unbounded_level(self, value: f32) -> i64 {
        if self.min == self.max {
            return self.lowest;
        }
        let per_unit = (self.steps() + 1.0) / self.padded_width();
        let above_lowest = (f64::from(value) * per_unit).round() - (f64::from(self.min) * per_unit).round();
        (above_lowest as i64).saturating_add(self.lowest)
    }

    pub fn bounded(self, level: i64) -> i64 {
        level.clamp(self.lowest, self.highest)
    }

    pub fn level(self, value: f32) -> i64 {
        self.bounded(self.unbounded_level(value))
    }

    pub fn value(self, level: i64) -> f32 {
        if self.min == self.max {
            return self.min;
        }
        let step = self.padded_width() / (self.steps() + 1.0);
        let first = (self.min / step as f32).round() * step as f32;
        // TensorFlow reads a 32-bit level as a `float`.
        (f64::from(first) + (f64::from(level as f32) - self.lowest as f64) * step) as f32
    }

    /// Takes levels to those of `target`, in single precision.
    pub fn converter(self, target: Self) -> impl Fn(i64) -> i64 {
        /// The largest `float` that is an `int32`.
        const LARGEST: f32 = 2_147_483_520.0;
        let step = (f64::from(self.max - self.min) / self.steps()) as f32;
        let first = if self.min == self.max { self.min } else { (self.min / step).round() * step };
        let at_zero = first - self.lowest as f32 * step;
        let width = f64::from(target.max - target.min);
        let per_unit = if width == 0.0 { 0.0 } else { (target.steps() / width) as f32 };
        let shift = (target.min * per_unit).round() - target.lowest as f32;
        move |level| {
            let converted = ((at_zero + level as f32 * step) * per_unit).round() - shift;
            clamp(converted, target.lowest as f32, (target.highest as f32).min(LARGEST)) as i64
        }
    }

    /// Takes 8-bit levels to the 32-bit ones of `target`, along the line through the first two.
    pub fn widener(self, target: Self) -> impl Fn(i64) -> i64 {
        let [first, second] = [0, 1].map(|level| target.unbounded_level(self.value(level)));
        let step = i64::from(second.wrapping_sub(first) as i32);
        move |level| target.bounded(first.saturating_add(level * step))
    }

    /// Takes 32-bit levels to the 8-bit ones of `target`, in fixed point.
    pub fn narrower(self, target: Self) -> impl Fn(i64) -> i64 {
        const FRACTION_BITS: u32 = 16;
        let (one, width) = (f64::from(1 << FRACTION_BITS), f64::from(target.max - target.min));
        let over_width = |value: f64| if width == 0.0 { 0.0 } else { value / width };
        let factor = over_width(255.0 * one * f64::from(self.max - self.min)) as i64;
        let middle = ((self.min + self.max) / 2.0 * over_width(255.0) as f32 * one as f32) as i64;
        let first = over_width(one * (f64::from(target.min) * 255.0)).round() as i64;
        let offset = middle.wrapping_sub(first).wrapping_add(1 << (FRACTION_BITS - 1));
        move |level| target.bounded((level.wrapping_mul(factor) >> 32).wrapping_add(offset) >> FRACTION_BITS)
    }
}
