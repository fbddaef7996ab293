//! Makes a TensorFlow graph fit to deploy, without TensorFlow.
//!
//! Load a [`model::Model`], run a [`pipeline::Pipeline`] on its [`graph::Graph`], and save it. To add a transform of
//! your own, write a [`pattern::Rule`], put it in a [`transforms::Registry`] and hand that to [`cli::transform_graph`].

#![warn(missing_docs)]

// Each module uses only those before it.
mod support;

#[macro_use]
pub mod tensor;

pub mod ops;

pub mod graph;

pub mod io;

mod analysis;

pub mod interpreter;

mod editor;

pub mod pattern;

pub mod transforms;

mod program;

pub mod export;

pub mod model;

pub mod pipeline;

#[doc(hidden)]
pub mod scripting;

pub mod report;

pub mod cli;

#[cfg(any(test, fuzzing))]
pub mod fuzzing;

pub use support::error::{Error, Result};
pub use support::interrupt::Interrupt;
pub use support::log::Log;
pub use support::parallel::set_threads;

/// Has the examples of the manual run as tests.
#[cfg(doctest)]
#[doc = include_str!("../docs/rust.md")]
struct Manual;
