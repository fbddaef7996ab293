//! What an op is: its signature, purity, classes, shape rule, kernel and cost.
//!
//! Signatures come from TensorFlow's op list. Each family module adds [`Semantics`] for the ops that we know more of.

#[macro_use]
mod declare;

mod attr;
mod broadcast;
mod call;
mod carry;
mod choice;
mod class;
mod combine;
mod control;
pub(crate) mod copy;
mod fact;
mod flow;
mod implied;
#[cfg(test)]
mod oracle;
mod purity;
mod registry;
mod signature;
mod size;
mod sizes;
mod state;
mod work;

pub(crate) mod audio;
mod binary;
mod blocks;
pub(crate) mod cast;
pub(crate) mod composite;
mod counts;
mod diagonal;
mod fourier;
mod gather;
mod generate;
mod join;
mod lists;
mod logic;
mod matrices;
mod nn;
mod pad;
mod random;
mod reduce;
mod reorder;
mod scatter;
mod search;
mod shape;
mod slice;
mod source;
mod sparse;
mod text;
mod unary;

pub use attr::{Attr, Attrs};
pub(crate) use call::{Call, Inference, Semantics, ShapeRule};
pub(crate) use class::Class;
pub(crate) use control::{Chooser, Control};
pub(crate) use declare::wrap_index;
pub(crate) use fact::{Fact, Known};
pub(crate) use flow::Flow;
pub(crate) use lists::List;
pub(crate) use nn::einsum::{Label, einsum_labels};
pub(crate) use nn::format::{DataFormat, channels_first};
pub(crate) use nn::window::{Padding, Slide, Window};
pub(crate) use purity::Purity;
pub(crate) use registry::{OpInfo, lookup};
pub use signature::Operation;
pub(crate) use size::{Size, Symbol};
pub(crate) use sizes::Sizes;
pub(crate) use state::{Impact, LOWERING_HINT};

/// Every op that we know more of than its signature, by family.
const FAMILIES: &[&[Semantics]] = &[
    audio::OPS,
    binary::OPS,
    blocks::OPS,
    cast::OPS,
    composite::OPS,
    control::OPS,
    counts::OPS,
    diagonal::OPS,
    fourier::OPS,
    gather::OPS,
    generate::OPS,
    join::OPS,
    lists::OPS,
    logic::OPS,
    matrices::OPS,
    nn::classes::OPS,
    nn::colour::OPS,
    nn::conv::OPS,
    nn::crop::OPS,
    nn::decode::OPS,
    nn::eight_bit::OPS,
    nn::gradients::conv::OPS,
    nn::gradients::layers::OPS,
    nn::gradients::pool::OPS,
    nn::matmul::OPS,
    nn::normalize::OPS,
    nn::patches::OPS,
    nn::pool::OPS,
    nn::quantize::OPS,
    nn::resample::OPS,
    nn::resize::OPS,
    nn::suppress::OPS,
    nn::warp::OPS,
    pad::OPS,
    random::OPS,
    reduce::OPS,
    reorder::OPS,
    scatter::OPS,
    search::OPS,
    shape::OPS,
    slice::OPS,
    source::OPS,
    sparse::counts::OPS,
    sparse::cross::OPS,
    sparse::layout::OPS,
    sparse::maths::OPS,
    sparse::ragged::OPS,
    state::OPS,
    text::characters::OPS,
    text::csv::OPS,
    text::encodings::OPS,
    text::example::OPS,
    text::hash::OPS,
    text::join::OPS,
    text::numbers::OPS,
    text::patterns::OPS,
    text::split::OPS,
    text::unicode::OPS,
    unary::OPS,
];
