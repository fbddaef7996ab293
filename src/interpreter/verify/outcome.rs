//! How far two graphs' results are apart, and whether that is too far.

use std::fmt;

use num_complex::{Complex32, Complex64};
use serde::Serialize;

use crate::tensor::{DType, Tensor, TensorResult};

/// Rounding after batch norms are folded stays below this, even in deep networks.
const TOLERANCE: f64 = 1e-3;
/// For outputs of 16 bits, which have only two or three digits.
const NARROW_TOLERANCE: f64 = 5e-2;
/// The size that counts as typical in an output that is all zeros.
const SIZE_OF_ZEROS: f64 = 1e-3;
/// The tiniest `half` values have no digits to spare, so any may be two of their steps apart.
const TWO_HALF_STEPS: f64 = 1.2e-7;
const NOTHING_COMPARED: &str =
    "it is NaN, empty or without a value, so nothing was compared; give real inputs with --verify_input";

/// The result of running two graphs on the same inputs.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Verification {
    /// Whether every output was compared and agrees.
    pub passed: bool,
    /// What the graphs were fed, such as `image: float[2,96,96,3], random`.
    pub inputs: Vec<String>,
    /// One for each output, and then one for each input of an unchecked node in which the graphs disagree.
    pub outputs: Vec<OutputCheck>,
    /// The other shapes and values that the graphs were compared on, such as `image[1,96,96,3]` or `all 0`.
    pub also_tried: Vec<String>,
    /// What the check says nothing about, and why.
    pub not_covered: Vec<String>,
    /// The nodes that could not be run, and were given the same made-up results in both graphs.
    pub unchecked_nodes: Vec<String>,
}

impl Verification {
    /// Whether the graphs disagree in some output.
    pub fn differs(&self) -> bool {
        self.outputs.iter().any(|output| output.differs)
    }

    /// What was fed, how close each output is and what is left open, as indented lines to follow a heading.
    pub(crate) fn details(&self) -> String {
        let mut lines: Vec<_> = self.inputs.iter().map(|input| format!("input {input}")).collect();
        if !self.also_tried.is_empty() {
            lines.push(format!("also tried: {}", self.also_tried.join("; ")));
        }
        lines.extend(self.outputs.iter().map(|output| format!("output {output}")));
        lines.extend(self.not_covered.iter().map(|gap| format!("not covered: {gap}")));
        lines.iter().map(|line| format!("\n  {line}")).collect()
    }
}

/// How one output compares, over all runs.
#[derive(Debug, Clone, Default, PartialEq, Serialize)]
#[non_exhaustive]
pub struct OutputCheck {
    /// The tensor's name.
    pub name: String,
    /// How many values were compared. NaN in both graphs does not count.
    pub compared: usize,
    /// How many of them are further apart than the tolerance.
    pub differing: usize,
    /// The largest absolute difference between two finite values.
    pub largest_error: f64,
    /// The largest such difference relative to the original value's size plus the typical size in the output.
    pub largest_relative_error: f64,
    /// The relative error allowed. It is 0 for integers, bools and strings.
    pub tolerance: f64,
    /// Whether the graphs disagree. An output also fails if nothing could be compared.
    pub differs: bool,
    /// Why this output fails, if it does.
    pub problem: Option<String>,
}

/// How far two values may be apart.
#[derive(Clone, Copy, Default)]
pub(super) struct Yardstick {
    /// The user's.
    pub tolerance: Option<f64>,
    pub least_tolerance: f64,
    pub least_typical: f64,
    /// Whether to pass over what is NaN or infinite in the original.
    pub only_finite: bool,
}

impl OutputCheck {
    /// With nothing compared yet.
    pub(super) fn named(name: &str) -> Self {
        Self { name: name.to_owned(), ..Self::default() }
    }

    /// Compares the original's value in one run with the new one. `None` stands for a dead tensor.
    pub(super) fn of(
        name: &str,
        original: &Option<Tensor>,
        new: &Option<Tensor>,
        yardstick: Yardstick,
    ) -> TensorResult<Self> {
        let mut check = Self::named(name);
        let form = |value: &Option<Tensor>| {
            value.as_ref().map_or("without a value".into(), |tensor| format!("{}{}", tensor.dtype(), tensor.shape()))
        };
        if form(original) != form(new) {
            check.problem = Some(format!("it is {}, not {}", form(new), form(original)));
        } else if let (Some(original), Some(new)) = (original, new) {
            check.compare(original, new, yardstick)?;
        }
        check.differs = check.problem.is_some() || check.differing > 0;
        Ok(check)
    }

    /// Adds what another run has found.
    pub(super) fn absorb(&mut self, other: Self) {
        self.compared += other.compared;
        self.differing += other.differing;
        self.largest_error = self.largest_error.max(other.largest_error);
        self.largest_relative_error = self.largest_relative_error.max(other.largest_relative_error);
        self.tolerance = self.tolerance.max(other.tolerance);
        self.differs |= other.differs;
        self.problem = self.problem.take().or(other.problem);
    }

    /// How the values differ, given that they do.
    pub(super) fn difference(&self) -> String {
        self.problem.clone().unwrap_or_else(|| format!("{} of {} values differ", self.differing, self.compared))
    }

    /// Once all runs are in.
    pub(super) fn concluded(self) -> Self {
        let problem =
            if self.differs { Some(self.difference()) } else { (self.compared == 0).then(|| NOTHING_COMPARED.into()) };
        Self { problem, ..self }
    }

    fn compare(&mut self, original: &Tensor, new: &Tensor, yardstick: Yardstick) -> TensorResult<()> {
        let (wanted, found) = (numbers(original)?, numbers(new)?);
        let usual = match original.dtype() {
            DType::HALF | DType::BFLOAT16 => Some(NARROW_TOLERANCE),
            DType::FLOAT | DType::DOUBLE | DType::COMPLEX64 | DType::COMPLEX128 => Some(TOLERANCE),
            _ => None,
        };
        self.tolerance = usual.map_or(0.0, |usual| yardstick.tolerance.unwrap_or(usual).max(yardstick.least_tolerance));
        let typical = typical_size(&wanted).max(yardstick.least_typical);
        let counts = |&(wanted, found): &(f64, f64)| {
            if yardstick.only_finite { wanted.is_finite() } else { !(wanted.is_nan() && found.is_nan()) }
        };
        for (wanted, found) in wanted.into_iter().zip(found).filter(counts) {
            let error = (wanted - found).abs();
            let relative = error / (wanted.abs() + typical);
            if error.is_finite() {
                self.largest_error = self.largest_error.max(error);
                self.largest_relative_error = self.largest_relative_error.max(relative);
            }
            if usual.is_some() {
                self.compared += 1;
                let is_rounding = original.dtype() == DType::HALF && error <= TWO_HALF_STEPS;
                self.differing += usize::from(!(wanted == found || relative <= self.tolerance || is_rounding));
            }
        }
        if usual.is_none() {
            self.compared += original.len();
            self.differing += dispatch!(original.dtype(), T in any => {
                TensorResult::Ok(original.values::<T>()?.iter().zip(new.values::<T>()?).filter(|(a, b)| a != b).count())
            })?;
        }
        Ok(())
    }
}

/// Every real number in the tensor.
pub(super) fn numbers(tensor: &Tensor) -> TensorResult<Vec<f64>> {
    Ok(match tensor.dtype() {
        DType::COMPLEX64 => tensor.values::<Complex32>()?.iter().flat_map(|it| [it.re.into(), it.im.into()]).collect(),
        DType::COMPLEX128 => tensor.values::<Complex64>()?.iter().flat_map(|it| [it.re, it.im]).collect(),
        DType::BOOL | DType::STRING => Vec::new(),
        _ => tensor.to_f64s()?,
    })
}

/// A value near zero is as a rule a difference of larger ones, and has their rounding error. So this is the median
/// size, raised where a few peaks tower over it as in a heat map, but never so far that a mask's huge values excuse
/// errors in all the others.
pub(crate) fn typical_size(values: &[f64]) -> f64 {
    let mut sizes: Vec<_> = values.iter().map(|value| value.abs()).filter(|size| size.is_normal()).collect();
    let Some(largest) = sizes.iter().copied().reduce(f64::max) else { return SIZE_OF_ZEROS };
    let middle = (sizes.len() - 1) / 2;
    let median = *sizes.select_nth_unstable_by(middle, f64::total_cmp).1;
    (largest / 100.0).clamp(median, 10.0 * median)
}

/// `logits: largest error 2.4e-7 (relative 1.1e-6, tolerance 1e-3)`.
impl fmt::Display for OutputCheck {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { largest_error: error, largest_relative_error: relative, tolerance, .. } = self;
        let errors = match self.compared {
            0 => None,
            _ if *error == 0.0 => self.problem.is_none().then(|| "largest error 0".to_owned()),
            _ => Some(format!("largest error {error:.1e} (relative {relative:.1e}, tolerance {tolerance:e})")),
        };
        write!(f, "{}: {}", self.name, self.problem.iter().cloned().chain(errors).collect::<Vec<_>>().join("; "))
    }
}

/// A line for each output.
impl fmt::Display for Verification {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.outputs.iter().map(OutputCheck::to_string).collect::<Vec<_>>().join("\n"))
    }
}
