//! What an op is: its signature, its purity, its shape rule and its kernel.
//!
//! Signatures come from TensorFlow's op list. Each family module adds [`Semantics`] for the ops that we can compute.

mod attr;
mod call;
mod fact;
#[cfg(test)]
mod oracle;
mod purity;
mod registry;
mod signature;

mod nn;
mod source;

pub use attr::{Attr, Attrs};
pub(crate) use call::{Call, Inference, Kernel, Semantics, ShapeRule};
pub(crate) use fact::{Fact, Known};
pub(crate) use nn::window::{Padding, Slide, Window, channels_first};
pub(crate) use purity::Purity;
pub(crate) use registry::{OpInfo, lookup};
pub use signature::Operation;

/// Every op that has a kernel or a shape rule, by family.
const FAMILIES: &[&[Semantics]] = &[
    nn::conv::OPS,
    nn::matmul::OPS,
    nn::normalize::OPS,
    nn::pool::OPS,
    nn::quantize::OPS,
    nn::resize::OPS,
    source::OPS, //
];
