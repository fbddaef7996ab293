//! Checks that a rewritten graph computes what the original did, by running both on the same inputs.

mod baseline;
mod example;
mod harness;
mod inputs;
mod missing;
mod outcome;
mod probe;
mod readers;
mod rounding;
mod sizing;
mod stand_in;
#[cfg(test)]
mod tests;
mod trials;
mod values;

use std::sync::Arc;

use crate::Result;
use crate::graph::Graph;
use crate::tensor::{Shape, Tensor};
pub(crate) use baseline::Baseline;
pub(crate) use outcome::typical_size;
pub use outcome::{OutputCheck, Verification};

/// How to choose the inputs, and how far results may differ.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct VerifyOptions {
    /// The relative error allowed in floating-point outputs. By default 0.001, or 0.05 for those of 16 bits.
    pub tolerance: Option<f64>,
    /// The size of an input's first dimension where the graph leaves it open. Another is tried too.
    pub batch_size: usize,
    /// The size of any other dimension that the graph leaves open, if its readers take that. Another is tried too.
    pub unknown_size: usize,
    /// The shapes of some inputs, by name.
    pub shapes: Vec<(String, Shape)>,
    /// Real values to feed, by name. An empty name stands for the graph's only input.
    pub values: Vec<(String, Tensor)>,
    /// Decides the other inputs, and what random ops draw.
    pub seed: u64,
    /// Whether a check passes though some nodes could not be run, if both graphs give those the same inputs.
    pub allow_unknown_ops: bool,
    /// What the original was frozen from, if it was.
    pub(crate) unfrozen: Option<Unfrozen>,
}

/// A graph whose variables and tables bring their contents along, or why there is none.
type Unfrozen = Result<Arc<Graph>, String>;

impl Default for VerifyOptions {
    fn default() -> Self {
        Self {
            tolerance: None,
            batch_size: 2,
            unknown_size: 32,
            shapes: Vec::new(),
            values: Vec::new(),
            seed: 0,
            allow_unknown_ops: false,
            unfrozen: None,
        }
    }
}

/// Runs both graphs and compares their outputs. An error means that one of them could not be run.
pub fn verify(original: &Graph, rewritten: &Graph, options: &VerifyOptions) -> Result<Verification> {
    let baseline = Baseline::new(original, rewritten, options)?;
    baseline.complete(baseline.check(rewritten)?)
}
