//! A product and a sum with weights for each channel are one batch norm.

use crate::export::passes::polynomial::rounding;
use crate::export::passes::terms::{either_way, long_sizes};
use crate::program::{Binary, Image, Layout, Primitive, Term};

pub(super) fn recognized(result: Term) -> Option<Term> {
    // On matrices, runtimes are faster with the two steps.
    if result.rank() < 3 || rounding(result.dtype()).is_none() {
        return None;
    }
    let (product, shift) = with_channel_weights(result, Binary::Add)?;
    let (x, scale) = with_channel_weights(product, Binary::Mul)?;
    if !product.is_single_use() {
        return None;
    }
    let vectors = [scale, shift].map(|weights| weights.reshape_to(&[-1]));
    Some(x.apply(Primitive::Image(Image::ScaleAndShift, Layout::ChannelsFirst), &vectors))
}

/// The operands of a step, if one of them is a constant with an element for each channel of the other.
fn with_channel_weights(result: Term<'_>, kind: Binary) -> Option<(Term<'_>, Term<'_>)> {
    either_way(result, kind).into_iter().find(|&(x, weights)| {
        let channel_axis = (weights.rank() + 1).checked_sub(result.rank());
        weights.constant().is_some()
            && x.ty() == result.ty()
            && channel_axis.is_some_and(|axis| weights.dims()[axis] == x.dims()[1])
            && long_sizes(&weights.dims())[..] == long_sizes(&x.dims()[1..2])[..]
    })
}
