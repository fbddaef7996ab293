//! Makes a TensorFlow graph fit to deploy, without TensorFlow.

mod support;
#[macro_use]
pub mod tensor;
pub mod interpreter;
pub mod io;
pub mod ops;

pub mod graph;

pub use support::error::{Error, Result};
pub use support::interrupt::Interrupt;
pub use support::parallel::set_threads;
