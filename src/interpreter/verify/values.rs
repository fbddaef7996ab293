//! Makes up the values of one input.

use std::fmt;
use std::ops::Range;

use bytes::Bytes;
use fastrand::Rng;
use num_complex::{Complex32, Complex64};

use super::example;
use super::readers::Role;
use crate::interpreter::random::sample;
use crate::tensor::{DType, Tensor, TensorResult, checked_len};

/// For a model that has no vocabulary, and as words that one does not have.
const WORDS: [&str; 12] = ["a", "the", "of", "Quick", "brown", "fox", "jumps!", "lazy,", "dog.", "42", "x=1;", "café"];
/// One in this many is not taken from the vocabulary.
const UNKNOWN_WORD_RATE: u8 = 8;

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Pattern {
    Random,
    /// For a logarithm or a root.
    Positive,
    /// Also keeps to the first two rows of a table, for when the graph takes fewer than we can see.
    Cautious,
    All(i8),
    Mask,
    Pixels,
}

impl Pattern {
    /// Values that show faults which random ones hide.
    pub const SPECIAL: [Self; 5] = [Self::All(0), Self::All(1), Self::All(-1), Self::Mask, Self::Pixels];

    /// Every element of a tensor, where this is a special pattern.
    fn special(self, rng: &mut Rng) -> Option<f64> {
        match self {
            Self::Random | Self::Positive | Self::Cautious => None,
            Self::All(value) => Some(value.into()),
            Self::Mask => Some(rng.u8(..2).into()),
            Self::Pixels => Some(rng.u8(..).into()),
        }
    }
}

impl fmt::Display for Pattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Random => f.write_str("random values"),
            Self::Positive | Self::Cautious => f.write_str("positive values"),
            Self::All(value) => write!(f, "all {value}"),
            Self::Mask => f.write_str("masks of 0 and 1"),
            Self::Pixels => f.write_str("pixel values"),
        }
    }
}

/// The valid indices that `dtype` holds exactly, if the values are indices.
pub(super) fn indices(role: &Role, dtype: DType) -> Option<Range<i64>> {
    let bits = match dtype {
        DType::BFLOAT16 => 8,
        DType::HALF => 11,
        DType::FLOAT => 24,
        DType::DOUBLE => 53,
        _ if dtype.is_integer() => (8 * dtype.size()? - usize::from(!dtype.is_unsigned())).min(53),
        _ => return None,
    };
    let rows = role.indices()?;
    Some(rows.start..rows.end.min(1 << bits)).filter(|rows| !rows.is_empty())
}

pub(super) struct Maker {
    pub rng: Rng,
    pub pattern: Pattern,
}

impl Maker {
    pub fn tensor(&mut self, role: &Role, dtype: DType, dims: &[usize]) -> TensorResult<Tensor> {
        let (count, is_scalar) = (checked_len(DType::COMPLEX128, dims)?, dims.is_empty());
        if let Some(rows) = indices(role, dtype) {
            return Tensor::from_i64s(dtype, dims, &self.indices(rows, count));
        }
        let mut real = || self.real(role, is_scalar);
        match dtype {
            DType::COMPLEX64 => {
                Tensor::new(dims, (0..count).map(|_| Complex32::new(real() as f32, real() as f32)).collect())
            }
            DType::COMPLEX128 => Tensor::new(dims, (0..count).map(|_| Complex64::new(real(), real())).collect()),
            _ if dtype.is_float() => sample(dtype, dims, real),
            DType::BOOL => Tensor::new(dims, (0..count).map(|_| self.flag()).collect()),
            DType::STRING => Tensor::new(dims, (0..count).map(|_| self.text(role)).collect::<TensorResult<_>>()?),
            _ => {
                let values: Vec<_> = (0..count).map(|_| self.integer(role, dtype, is_scalar)).collect();
                Tensor::from_i64s(dtype, dims, &values)
            }
        }
    }

    /// One from each stretch of the table, with its last row and its first among them.
    fn indices(&mut self, rows: Range<i64>, count: usize) -> Vec<i64> {
        let rows = match self.pattern {
            Pattern::Cautious => rows.start..rows.end.min(rows.start + 2),
            Pattern::All(value @ 0..) => return vec![i64::from(value).clamp(rows.start, rows.end - 1); count],
            _ => rows,
        };
        let border =
            |part: usize| rows.start + (part as i128 * i128::from(rows.end - rows.start) / count as i128) as i64;
        let draw = |part: usize| match part {
            _ if count <= 2 && self.pattern != Pattern::All(-1) => self.rng.i64(rows.clone()),
            _ if part == count - 1 => rows.end - 1,
            0 => rows.start,
            _ => self.rng.i64(border(part)..border(part + 1).max(border(part) + 1)),
        };
        let mut indices: Vec<_> = (0..count).map(draw).collect();
        self.rng.shuffle(&mut indices);
        indices
    }

    fn real(&mut self, role: &Role, is_scalar: bool) -> f64 {
        let value = self.pattern.special(&mut self.rng).unwrap_or_else(|| {
            // A scalar is as a rule a probability, a rate or a count.
            let lowest = match self.pattern {
                _ if is_scalar => 0.5,
                Pattern::Random => -1.0,
                _ => 0.01,
            };
            lowest + self.rng.f64() * (1.0 - lowest)
        });
        match role.dividend {
            // The quotient of a constant and a setting may scale an image, so it is kept near 1.
            Some(dividend) if is_scalar && dividend > 1.0 => dividend * (1.0 + self.rng.f64()),
            Some(_) if value == 0.0 => 1.0,
            Some(_) if value.abs() < 0.1 => value + 0.1f64.copysign(value),
            _ => value,
        }
    }

    fn flag(&mut self) -> bool {
        if let Pattern::All(value) = self.pattern { value != 0 } else { self.rng.bool() }
    }

    fn integer(&mut self, role: &Role, dtype: DType, is_scalar: bool) -> i64 {
        if let Some(key) = self.known::<i64>(role).or_else(|| self.known::<i32>(role).map(i64::from)) {
            return key;
        }
        let value = match self.pattern.special(&mut self.rng).map(|value| value as i64) {
            Some(value) if dtype.storage().is_unsigned() => value.abs(),
            // A scalar may count the passes of a loop.
            Some(_) if is_scalar && self.pattern == Pattern::Pixels => 3,
            Some(value) => value,
            None if is_scalar => 2,
            None if dtype.storage() == DType::UINT8 => self.rng.u8(..).into(),
            // These fit any table that we did not find, and serve as a mask.
            None => self.rng.u8(..2).into(),
        };
        if value == 0 && role.dividend.is_some() { self.rng.i64(2..5) } else { value }
    }

    /// As a rule, an entry of the vocabulary.
    fn known<T: crate::tensor::Element>(&mut self, role: &Role) -> Option<T> {
        let entries = self.rng.choice(&role.vocabulary)?.values::<T>().ok()?;
        let is_unknown = self.pattern != Pattern::Cautious && self.rng.u8(..UNKNOWN_WORD_RATE) == 0;
        if is_unknown { None } else { self.rng.choice(entries).cloned() }
    }

    fn word(&mut self, role: &Role) -> Bytes {
        if role.is_numeral {
            return self.rng.u8(..100).to_string().into();
        }
        self.known(role).unwrap_or_else(|| WORDS[self.rng.usize(..WORDS.len())].into())
    }

    fn text(&mut self, role: &Role) -> TensorResult<Bytes> {
        if !role.features.is_empty() {
            let mut features = Vec::new();
            for (feature, role) in &role.features {
                let rows = if feature.has_free_rows { self.rng.usize(1..4) } else { 1 };
                features.push((&feature.key, self.tensor(role, feature.dtype, &[rows, feature.len])?));
            }
            return example::encode(&features);
        }
        let count = match self.pattern {
            Pattern::All(0) => 0,
            _ if role.is_split => self.rng.usize(3..12),
            _ => 1,
        };
        Ok((0..count).map(|_| self.word(role)).collect::<Vec<_>>().join(&b' ').into())
    }
}
