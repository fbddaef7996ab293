//! Ops on the scores of classes: cross entropies, and whether a class is among the best.

use std::cmp::Ordering;

use super::wide::Wide;
use crate::ops::broadcast::broadcast_shape;
use crate::ops::copy::broadcast_to;
use crate::ops::declare::require;
use crate::ops::{Attr, Call, Fact, Inference, Semantics, Size, Sizes};
use crate::tensor::{Tensor, TensorResult};

pub(in crate::ops) const OPS: &[Semantics] = &[
    Semantics::new("SoftmaxCrossEntropyWithLogits", entropy_facts, cross_entropy),
    Semantics::new("SparseSoftmaxCrossEntropyWithLogits", sparse_entropy_facts, sparse_cross_entropy),
    single!("InTopK", |node| Some(Sizes::new([labelled(node)?.0])), in_top),
    single!("InTopKV2", |node| node.require_rank(2, 0).and(Some(Sizes::new([labelled(node)?.0]))), in_top),
];

/// A number that can be sorted. The two zeros are equal.
#[derive(Clone, Copy)]
pub(super) struct Score(pub f64);

impl Ord for Score {
    fn cmp(&self, other: &Self) -> Ordering {
        (self.0 + 0.0).total_cmp(&(other.0 + 0.0))
    }
}

impl PartialOrd for Score {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Score {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Score {}

/// The logarithms of the probabilities that a softmax makes of these scores.
pub(super) fn log_softmax(scores: &[f64]) -> Vec<f64> {
    let largest = scores.iter().copied().fold(f64::NEG_INFINITY, f64::max);
    let total = scores.iter().map(|score| (score - largest).exp()).sum::<f64>().ln();
    scores.iter().map(|score| score - largest - total).collect()
}

/// The loss of each example, and its gradient for each score.
fn loss_facts(examples: Size, classes: Size) -> Vec<Fact> {
    vec![Fact::sized(Sizes::new([examples.clone()])), Fact::sized(Sizes::new([examples, classes]))]
}

fn entropy_facts(node: &Inference) -> Option<Vec<Fact>> {
    let both = broadcast_shape(node)?;
    require(both.rank().is_none_or(|rank| rank == 2))?;
    Some(loss_facts(both.size(0), both.size(1)))
}

/// The numbers of examples and classes, for scores that come with one label an example.
fn labelled(node: &Inference) -> Option<(Size, Size)> {
    let ([examples, classes], [labels]) = (node.ranked(0)?, node.ranked(1)?);
    Some((examples.merge(&labels)?, classes))
}

fn sparse_entropy_facts(node: &Inference) -> Option<Vec<Fact>> {
    labelled(node).map(|(examples, classes)| loss_facts(examples, classes))
}

/// `label` gives the wanted probability by example and class, or `None` where the class plays no part in the loss.
fn losses(scores: &Tensor, label: &dyn Fn(usize, usize) -> Option<f64>) -> TensorResult<Vec<Tensor>> {
    let (dtype, dims) = (scores.dtype(), scores.dims());
    ensure!(dims[1] > 0, "there are no classes");
    let (mut losses, mut slopes) = (f64::zeros(&dims[..1])?, f64::read(scores)?.into_owned());
    for (example, row) in slopes.chunks_mut(dims[1]).enumerate() {
        for (class, logarithm) in log_softmax(row).into_iter().enumerate() {
            let wanted = label(example, class);
            losses[example] -= wanted.map_or(0.0, |wanted| wanted * logarithm);
            row[class] = logarithm.exp() - wanted.unwrap_or(0.0);
        }
    }
    Ok(vec![f64::write(dtype, &dims[..1], losses)?, f64::write(dtype, dims, slopes)?])
}

fn cross_entropy(call: &Call) -> TensorResult<Vec<Tensor>> {
    let dims = call.output_dims(entropy_facts)?.remove(1);
    let labels = broadcast_to(&call.inputs[1], &dims)?.to_f64s()?;
    losses(&broadcast_to(&call.inputs[0], &dims)?, &|example, class| Some(labels[example * dims[1] + class]))
}

fn sparse_cross_entropy(call: &Call) -> TensorResult<Vec<Tensor>> {
    let dims = call.output_dims(sparse_entropy_facts)?.remove(1);
    let labels = call.indices(1, dims[1])?;
    losses(&call.inputs[0], &|example, class| (labels[example] == class).then_some(1.0))
}

/// Classes with equal scores share the best of their places. A score that is not finite makes the answer false.
fn in_top(call: &Call, dims: &[usize]) -> TensorResult<Tensor> {
    let (scores, classes) = (call.inputs[0].values::<f32>()?, call.inputs[0].dims()[1]);
    let places = call.inputs.get(2).map_or_else(|| call.op.required("k", Attr::int), Tensor::to_i64)?;
    let is_in_top = |(example, target): (usize, i64)| {
        let row = &scores[example * classes..][..classes];
        let Some(own) = usize::try_from(target).ok().and_then(|target| row.get(target)) else { return false };
        row.iter().all(|score| score.is_finite()) && (row.iter().filter(|&score| score > own).count() as i64) < places
    };
    Tensor::new(dims, call.inputs[1].to_i64s()?.into_iter().enumerate().map(is_in_top).collect())
}
