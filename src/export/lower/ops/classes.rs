//! Ops on the scores of classes: cross-entropies, and the greedy decoding of sequences.

use super::window::check_rank;
use crate::export::lower::site::{Lowering, Site};
use crate::ops::Attr;
use crate::program::{Primitive, Reduction, Term, Unary};
use crate::tensor::TensorResult;

pub(super) const LOWERINGS: &[Lowering] = &[
    Lowering::several(&["SoftmaxCrossEntropyWithLogits"], cross_entropy),
    Lowering::several(&["SparseSoftmaxCrossEntropyWithLogits"], sparse_cross_entropy),
    Lowering::several(&["CTCGreedyDecoder"], decode_greedily),
];

fn softmax(logits: Term, log: bool) -> Term {
    logits.apply(Primitive::Softmax { axis: 1, log }, &[])
}

fn cross_entropy<'b>(node: &Site<'_, 'b>) -> TensorResult<Vec<Term<'b>>> {
    let [logits, labels] = node.inputs();
    let logits = logits.expand(labels.shape());
    check_rank(logits, 2)?;
    Ok(vec![-(labels * softmax(logits, true)).reduce(Reduction::Sum, &[1], false), softmax(logits, false) - labels])
}

fn sparse_cross_entropy<'b>(node: &Site<'_, 'b>) -> TensorResult<Vec<Term<'b>>> {
    let (logits, labels) = (node.input(0), node.input(1).as_index().unsqueeze(&[1]));
    check_rank(logits, 2)?;
    let loss = -softmax(logits, true).apply(Primitive::GatherElements(1), &[labels]).squeeze(&[1]);
    Ok(vec![loss, softmax(logits, false) - logits.size(1).count_up().equal(labels).cast(logits.dtype())])
}

fn decode_greedily<'b>(node: &Site<'_, 'b>) -> TensorResult<Vec<Term<'b>>> {
    let (builder, [scores, lengths]) = (node.builder, node.inputs());
    check_rank(scores, 3)?;
    // Each of these is `[batch, time]`.
    let best = scores.apply(Primitive::ArgMax { axis: 2, smallest: false }, &[]).transpose(&[1, 0]);
    let best_scores = scores.reduce(Reduction::Max, &[2], false).transpose(&[1, 0]);
    let is_in_time = scores.size(0).count_up().less(lengths.as_index().unsqueeze(&[1]));

    let blank = node.op.required("blank_index", Attr::int)?;
    let blank = if blank < 0 { scores.size(2) + blank } else { builder.int(blank) };
    let mut is_kept = is_in_time.and(best.equal(blank).unary(Unary::Not));
    if node.flag("merge_repeated") {
        let shifted = (best + 1).pad(builder.ints(&[0, 1]), builder.ints(&[0, 0]));
        let previous = shifted.slice(1, builder.ints(&[0]), builder.ints(&[-1]));
        is_kept = is_kept.and((best + 1).equal(previous).unary(Unary::Not));
    }
    let (counts, kept) = (is_kept.as_index(), is_kept.apply(Primitive::NonZero, &[]).transpose(&[1, 0]));
    let pick = |from: Term<'b>| from.apply(Primitive::GatherNd { batch_dims: 0 }, &[kept]);
    let places = counts.apply(Primitive::CumSum { axis: 1, exclusive: true, reverse: false }, &[]);
    let longest = counts.reduce(Reduction::Sum, &[1], false).reduce(Reduction::Max, &[0], true).max(0);
    Ok(vec![
        builder.concat(&[kept.range(1, 0..1), pick(places).unsqueeze(&[1])], 1),
        pick(best),
        builder.concat(&[scores.size(1), longest], 0),
        -is_in_time.select(best_scores, 0.0).reduce(Reduction::Sum, &[1], true),
    ])
}
