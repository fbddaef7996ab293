//! What an op is: its signature, its purity, its shape rule and its kernel.
//!
//! Signatures come from TensorFlow's op list. Each family module adds [`Semantics`] for the ops that we can compute.

#[macro_use]
mod declare;

mod attr;
mod broadcast;
mod call;
mod carry;
mod choice;
mod combine;
mod control;
pub(crate) mod copy;
mod fact;
#[cfg(test)]
mod oracle;
mod purity;
mod registry;
mod signature;
mod size;
mod sizes;
mod state;
mod work;

mod binary;
mod blocks;
pub(crate) mod cast;
mod diagonal;
mod gather;
mod generate;
mod join;
mod lists;
mod logic;
mod nn;
mod pad;
mod reduce;
mod reorder;
mod scatter;
mod search;
mod shape;
mod slice;
mod source;
mod unary;

pub use attr::{Attr, Attrs};
pub(crate) use call::{Call, Inference, Semantics, ShapeRule};
pub(crate) use control::{Chooser, Control};
pub(crate) use fact::{Fact, Known};
pub(crate) use lists::List;
pub(crate) use nn::einsum::{Label, einsum_labels};
pub(crate) use nn::window::{Padding, Slide, Window, channels_first};
pub(crate) use purity::Purity;
pub(crate) use registry::{OpInfo, lookup};
pub use signature::Operation;
pub(crate) use size::{Size, Symbol};
pub(crate) use sizes::Sizes;
pub(crate) use state::{Impact, LOWERING_HINT};

/// Every op that has a kernel or a shape rule, by family.
const FAMILIES: &[&[Semantics]] = &[
    binary::OPS,
    blocks::OPS,
    cast::OPS,
    diagonal::OPS,
    gather::OPS,
    generate::OPS,
    join::OPS,
    lists::OPS,
    logic::OPS,
    nn::conv::OPS,
    nn::detect::OPS,
    nn::matmul::OPS,
    nn::normalize::OPS,
    nn::pool::OPS,
    nn::quantize::OPS,
    nn::resize::OPS,
    pad::OPS,
    reduce::OPS,
    reorder::OPS,
    scatter::OPS,
    search::OPS,
    shape::OPS,
    slice::OPS,
    source::OPS,
    unary::OPS,
];
