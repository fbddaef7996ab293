//! Connectionist temporal classification: from the scores of classes at each time to sequences of labels.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use super::classes::{Score, log_softmax};
use super::wide::Wide;
use crate::ops::declare::{index_tensor, positive, wrap_index};
use crate::ops::{Attr, Call, Fact, Inference, Semantics, Sizes};
use crate::support::HashMap;
use crate::tensor::{DType, Shape, Tensor, TensorResult, checked_len};

pub(in crate::ops) const OPS: &[Semantics] = &[
    Semantics::new("CTCGreedyDecoder", decoded_facts, decode_greedily),
    Semantics::new("CTCBeamSearchDecoder", decoded_facts, search_beams)
        .steps(|node, _| Some(vec![node.shape(0).element_count()?, positive(node.op.attr("beam_width")?)?, 8])),
];

/// A sparse tensor for each path, as all indices, all values and all shapes, and then the paths' scores.
fn decoded_facts(node: &Inference) -> Option<Vec<Fact>> {
    let ([_, batch, _], [lengths]) = (node.ranked(0)?, node.ranked(1)?);
    let paths = node.op.output_count()? / 3;
    let parts = [Shape::new([None, Some(2)]), Shape::new([None]), Shape::known(&[2])];
    let mut facts: Vec<_> = parts.into_iter().flat_map(|shape| vec![Fact::shaped(shape); paths]).collect();
    facts.push(Fact::sized(Sizes::new([batch.merge(&lengths)?, paths.into()])));
    Some(facts)
}

/// A sequence of labels and its score.
type Path = (Vec<usize>, f64);
type Decoder<'a> = dyn Fn(&[&[f64]]) -> TensorResult<Vec<Path>> + 'a;

/// Has `decode` find `paths` paths in each example, from its scores at each time, and makes the outputs of them.
fn decode_each(call: &Call, paths: usize, decode: &Decoder) -> TensorResult<Vec<Tensor>> {
    let (input, scores) = (&call.inputs[0], f64::read(&call.inputs[0])?);
    let (batch, classes) = (input.dims()[1], input.dims()[2]);
    let mut found = Vec::new();
    for (example, length) in call.indices(1, input.dims()[0] + 1)?.into_iter().enumerate() {
        let steps: Vec<_> = (0..length).map(|time| &scores[(time * batch + example) * classes..][..classes]).collect();
        found.push(decode(&steps)?);
    }
    let (mut indices, mut values, mut shapes) = (Vec::new(), Vec::new(), Vec::new());
    for path in 0..paths {
        let rows: Vec<_> = found.iter().map(|paths| &paths[path].0[..]).collect();
        let places = rows.iter().enumerate().flat_map(|(row, labels)| (0..labels.len()).map(move |at| [row, at]));
        let (labels, longest) = (rows.concat(), rows.iter().map(|labels| labels.len()).max().unwrap_or(0));
        indices.push(index_tensor(DType::INT64, &[labels.len(), 2], &places.flatten().collect::<Vec<_>>())?);
        values.push(index_tensor(DType::INT64, &[labels.len()], &labels)?);
        shapes.push(index_tensor(DType::INT64, &[2], &[batch, longest])?);
    }
    let totals = f64::write(input.dtype(), &[batch, paths], found.iter().flatten().map(|path| path.1).collect())?;
    Ok([indices, values, shapes, vec![totals]].concat())
}

/// Checks the inputs, and gives the numbers of times and of classes.
fn times_and_classes(call: &Call) -> TensorResult<(usize, usize)> {
    let (input, lengths) = (&call.inputs[0], &call.inputs[1]);
    match *input.dims() {
        [times @ (1..), batch @ (1..), classes @ (1..)] if lengths.dims() == [batch] => Ok((times, classes)),
        _ => fail!(
            "expected scores [time,batch,classes] and lengths [batch], found {} and {}",
            input.shape(),
            lengths.shape()
        ),
    }
}

fn decode_greedily(call: &Call) -> TensorResult<Vec<Tensor>> {
    let (_, classes) = times_and_classes(call)?;
    let blank = call.valid(wrap_index(call.op.required("blank_index", Attr::int)?, classes))?;
    let merges = call.op.required("merge_repeated", Attr::bool)?;
    decode_each(call, 1, &|steps| {
        let best = |scores: &[f64]| (1..classes).fold(0, |best, at| if scores[at] > scores[best] { at } else { best });
        let mut labels: Vec<_> = steps.iter().map(|scores| best(scores)).collect();
        let total = steps.iter().zip(&labels).fold(0.0, |total, (scores, &label)| total - scores[label]);
        if merges {
            labels.dedup();
        }
        labels.retain(|&label| label != blank);
        Ok(vec![(labels, total)])
    })
}

fn search_beams(call: &Call) -> TensorResult<Vec<Tensor>> {
    let (times, classes) = times_and_classes(call)?;
    let (width, paths) = (call.op.required("beam_width", positive)?, call.op.required("top_paths", positive)?);
    checked_len(DType::UINT8, &[times, width, size_of::<Prefix>()])?;
    let merges = call.op.required("merge_repeated", Attr::bool)?;
    decode_each(call, paths, &|steps| {
        let mut search = Search::new(width);
        steps.iter().for_each(|scores| search.advance(&log_softmax(scores), classes - 1));
        let best = search.take_beam();
        ensure!(best.len() >= paths, "there are only {} of the {paths} paths that are asked for", best.len());
        Ok(best[..paths].iter().map(|&prefix| search.path(prefix, merges)).collect())
    })
}

/// The logarithm of a probability of 0.
const NEVER: f64 = f64::NEG_INFINITY;

fn log_sum(a: f64, b: f64) -> f64 {
    if a == NEVER || b == NEVER { a.max(b) } else { a.max(b) + (-(a - b).abs()).exp().ln_1p() }
}

/// The logarithms of a prefix's probability, by what the last step gave.
#[derive(Clone, Copy)]
struct Odds {
    blank: f64,
    label: f64,
    total: f64,
}

impl Odds {
    const NONE: Self = Self { blank: NEVER, label: NEVER, total: NEVER };
}

/// A sequence of labels, as a node in the tree of all that were ever in the beam.
struct Prefix {
    /// The prefix that is one shorter, and the label that follows it.
    origin: Option<(usize, usize)>,
    before: Odds,
    now: Odds,
}

impl Prefix {
    /// The odds that `label` comes next as a new one. A repeat needs a blank in between.
    fn odds_for(&self, label: usize) -> f64 {
        if self.origin.is_some_and(|(_, own)| own == label) { self.before.blank } else { self.before.total }
    }
}

struct Search {
    width: usize,
    prefixes: Vec<Prefix>,
    by_origin: HashMap<(usize, usize), usize>,
    /// The worst prefix is on top.
    beam: BinaryHeap<(Reverse<Score>, usize)>,
}

impl Search {
    fn new(width: usize) -> Self {
        let empty = Prefix { origin: None, before: Odds::NONE, now: Odds { blank: 0.0, label: NEVER, total: 0.0 } };
        Self { width, prefixes: vec![empty], by_origin: HashMap::default(), beam: [(Reverse(Score(0.0)), 0)].into() }
    }

    /// Empties the beam, best first.
    fn take_beam(&mut self) -> Vec<usize> {
        std::mem::take(&mut self.beam).into_sorted_vec().into_iter().map(|(_, prefix)| prefix).collect()
    }

    fn admits(&self, total: f64) -> bool {
        let beats_worst = || self.beam.peek().is_some_and(|(Reverse(worst), _)| total > worst.0);
        total > NEVER && (self.beam.len() < self.width || beats_worst())
    }

    fn enter(&mut self, prefix: usize, odds: Odds) {
        if self.beam.len() == self.width
            && let Some((_, worst)) = self.beam.pop()
        {
            self.prefixes[worst].now = Odds::NONE;
        }
        self.prefixes[prefix].now = odds;
        self.beam.push((Reverse(Score(odds.total)), prefix));
    }

    /// Takes one step in time: each prefix first stays as it is, and then tries each label. The blank is the last class.
    fn advance(&mut self, scores: &[f64], blank: usize) {
        let beam = self.take_beam();
        for &prefix in &beam {
            self.prefixes[prefix].before = self.prefixes[prefix].now;
        }
        for &prefix in &beam {
            let Prefix { origin, before, .. } = self.prefixes[prefix];
            let label = origin.map_or(NEVER, |(parent, label)| {
                let parent = &self.prefixes[parent];
                let arrives = if parent.now.total == NEVER { NEVER } else { parent.odds_for(label) };
                log_sum(before.label, arrives) + scores[label]
            });
            let blank = before.total + scores[blank];
            self.enter(prefix, Odds { blank, label, total: log_sum(blank, label) });
        }
        for parent in beam {
            if self.admits(self.prefixes[parent].before.total) {
                (0..blank).for_each(|label| self.extend(parent, label, scores[label]));
            }
        }
    }

    fn extend(&mut self, parent: usize, label: usize, score: f64) {
        let known = self.by_origin.get(&(parent, label)).copied();
        if known.is_some_and(|child| self.prefixes[child].now.total != NEVER) {
            return;
        }
        let total = self.prefixes[parent].odds_for(label) + score;
        if self.admits(total) {
            let child = known.unwrap_or_else(|| {
                self.prefixes.push(Prefix { origin: Some((parent, label)), before: Odds::NONE, now: Odds::NONE });
                self.by_origin.insert((parent, label), self.prefixes.len() - 1);
                self.prefixes.len() - 1
            });
            self.enter(child, Odds { blank: NEVER, label: total, total });
        } else if let Some(child) = known {
            self.prefixes[child].before = Odds::NONE;
        }
    }

    fn path(&self, prefix: usize, merges: bool) -> Path {
        let origins = std::iter::successors(self.prefixes[prefix].origin, |&(parent, _)| self.prefixes[parent].origin);
        let mut labels: Vec<_> = origins.map(|(_, label)| label).collect();
        labels.reverse();
        if merges {
            labels.dedup();
        }
        (labels, self.prefixes[prefix].now.total)
    }
}
