//! Recognizes layers by what they compute, and makes each of them one step.

mod activation;
mod bias;
mod layer_norm;
mod padding;
mod pieces;
mod product;
mod scale_and_shift;
mod sizes;
mod upsampling;

#[cfg(test)]
mod tests;

use super::terms::{either_way, filler, improved};
use crate::program::{Binary, Program, Term};
use crate::tensor::TensorResult;

/// The layers that both back ends have.
pub(in crate::export) fn recognized(program: Program) -> TensorResult<Program> {
    let program = sizes::read_before_formulas(program)?;
    // Formulas go first, since a convolution would take a part of one for its bias.
    let program = improved(program, |result| {
        without_ones(result)
            .or_else(|| layer_norm::without_zeros(result))
            .or_else(|| activation::recognized(result))
            .or_else(|| layer_norm::recognized(result))
            .or_else(|| upsampling::recognized(result))
            .or_else(|| product::unflattened(result))
    })?;
    improved(program, |result| {
        bias::absorbed(result)
            .or_else(|| product::with_factor(result))
            .or_else(|| layer_norm::with_weights(result))
            .or_else(|| padding::absorbed(result))
    })
}

/// For a program whose images have their channels first: the batch norms that no convolution could take.
pub(in crate::export) fn with_batch_norms(program: Program) -> TensorResult<Program> {
    improved(program, scale_and_shift::recognized)
}

/// Keras leaves a mask of ones where a recurrent layer had dropout.
fn without_ones(product: Term) -> Option<Term> {
    let is_idle = |&(x, mask): &(Term, Term)| x.dims() == product.dims() && filler(mask) == Some(1.0);
    either_way(product, Binary::Mul).into_iter().find(is_idle).map(|(x, _)| x)
}
