//! Rounds each op's results another way, to see how far rounding alone moves an output.

use fastrand::Rng;

use crate::ops::{Class, Operation};
use crate::tensor::{DType, Tensor, TensorResult};

/// The relative size of the noise, in units of a type's last place.
const LAST_PLACES: f64 = 4.0;
/// However much precision a transform has cost, the noise stays below this.
const LARGEST: f64 = 0.03;

pub(super) struct Noise {
    rng: Rng,
    factor: f64,
}

impl Noise {
    /// The noise of one seed is reversed by a `factor` of the other sign, so that the two break a tie both ways.
    pub fn new(seed: u64, factor: f64) -> Self {
        Self { rng: Rng::with_seed(seed), factor }
    }

    pub fn add(&mut self, op: &Operation, output: &mut Tensor) -> TensorResult<()> {
        let digits = match output.dtype() {
            DType::BFLOAT16 => 8,
            DType::HALF => 11,
            DType::FLOAT => 24,
            DType::DOUBLE => 53,
            _ => return Ok(()),
        };
        let moving = [Class::PassesOn, Class::Rearranges, Class::Concatenates, Class::Selects];
        if moving.into_iter().any(|class| op.is_a(class)) {
            return Ok(());
        }
        let size = (self.factor * LAST_PLACES * 0.5f64.powi(digits)).clamp(-LARGEST, LARGEST);
        let mut values = output.to_f64s()?;
        for value in &mut values {
            let noise = size * (2.0 * self.rng.f64() - 1.0);
            if !is_exact(*value, digits) {
                *value *= 1.0 + noise;
            }
        }
        *output = Tensor::from_f64s(output.dtype(), output.dims(), &values)?;
        Ok(())
    }
}

/// A whole number, or one that needs few of the type's digits, has as a rule not been rounded. A mask must stay a mask.
fn is_exact(value: f64, digits: i32) -> bool {
    let used = f64::MANTISSA_DIGITS.saturating_sub(value.to_bits().trailing_zeros());
    used as i32 <= digits / 3 || (value.fract() == 0.0 && value.abs() < 2f64.powi(digits))
}
