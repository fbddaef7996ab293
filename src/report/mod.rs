//! What the programs tell about graphs.

mod summary;
mod units;

pub use summary::{Flag, Flops, Summary, TensorInfo};
pub(crate) use summary::{Matches, Structure};
