//! Choosing boxes that do not overlap. A box is `[top, left, bottom, right]`.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use super::classes::Score;
use super::wide::Wide;
use crate::ops::declare::{require, scalar_fact};
use crate::ops::{Attr, Call, Fact, Inference, Operation, Semantics, Size, Sizes};
use crate::tensor::{DType, Tensor, TensorResult, checked_len};

pub(in crate::ops) const OPS: &[Semantics] = &[
    Semantics::new("NonMaxSuppression", selection_facts, suppress).steps(comparisons),
    Semantics::new("NonMaxSuppressionV2", selection_facts, suppress).steps(comparisons),
    Semantics::new("NonMaxSuppressionV3", selection_facts, suppress).steps(comparisons),
    Semantics::new("NonMaxSuppressionV4", selection_facts, suppress).steps(comparisons),
    Semantics::new("NonMaxSuppressionV5", selection_facts, suppress).steps(comparisons),
    Semantics::new("NonMaxSuppressionWithOverlaps", selection_facts, suppress_by_table).steps(comparisons),
    Semantics::new("CombinedNonMaxSuppression", detection_facts, detect).steps(comparisons),
];

/// Each box is held against each that is kept.
fn comparisons(node: &Inference, _: &[Fact]) -> Option<Vec<usize>> {
    let scores = node.shape(1).sizes()?;
    let boxes = *scores.get(scores.len().saturating_sub(2))?;
    let most_kept = node.integer(2).known().unwrap_or(boxes);
    Some([&scores[..], &[most_kept.min(boxes), 4]].concat())
}

/// The boxes of one input, given another input that has a value for each.
pub(super) fn boxes(boxes: &Tensor, per_box: &Tensor) -> TensorResult<Vec<[f32; 4]>> {
    let fits = per_box.rank() == 1 && boxes.dims() == [per_box.len(), 4];
    ensure!(fits, "expected the shapes [n,4] and [n], found {} and {}", boxes.shape(), per_box.shape());
    Ok(f32::read(boxes)?.as_chunks().0.to_vec())
}

/// The intersection over the union. Either pair of opposite corners may be given.
fn overlap(one: [f32; 4], other: [f32; 4]) -> f32 {
    let span =
        |corners: [f32; 4], axis: usize| (corners[axis].min(corners[axis + 2]), corners[axis].max(corners[axis + 2]));
    let shared = |a, b, axis| (span(a, axis).1.min(span(b, axis).1) - span(a, axis).0.max(span(b, axis).0)).max(0.0);
    let area = |a, b| shared(a, b, 0) * shared(a, b, 1);
    let both = area(one, other);
    if both > 0.0 { both / (area(one, one) + area(other, other) - both) } else { 0.0 }
}

/// What it takes for a box to be kept.
struct Selection {
    most: usize,
    most_overlap: f32,
    least_score: f32,
    /// If this is above 0, an overlap lowers a box's score and does not drop it.
    softness: f32,
}

impl Selection {
    /// The boxes that are kept, best first, with their final scores. Of equal scores the earlier box wins.
    fn choose(&self, scores: &[f32], overlap: &dyn Fn(usize, usize) -> f32) -> Vec<(usize, f32)> {
        // A candidate knows how many of the kept boxes it has been held against.
        let candidate = |index: usize, score: f32, seen: usize| (Score(score.into()), Reverse(index), seen);
        let passing = (0..scores.len()).filter(|&index| scores[index] > self.least_score);
        let mut candidates: BinaryHeap<_> = passing.map(|index| candidate(index, scores[index], 0)).collect();
        let mut kept: Vec<(usize, f32)> = Vec::new();
        while kept.len() < self.most
            && let Some((Score(score), Reverse(index), seen)) = candidates.pop()
        {
            let overlaps = kept[seen..].iter().rev().map(|&(other, _)| overlap(index, other));
            match self.lowered(score as f32, overlaps) {
                Some(lowered) if lowered == score as f32 => kept.push((index, lowered)),
                Some(lowered) => candidates.push(candidate(index, lowered, kept.len())),
                None => {}
            }
        }
        kept
    }

    /// What these overlaps leave of a score. `None` if the box is dropped.
    fn lowered(&self, score: f32, mut overlaps: impl Iterator<Item = f32>) -> Option<f32> {
        if self.softness == 0.0 {
            return (!overlaps.any(|overlap| overlap > self.most_overlap)).then_some(score);
        }
        overlaps.try_fold(score, |score, overlap| {
            let lowered = score * (-0.5 / self.softness * overlap * overlap).exp();
            (lowered > self.least_score).then_some(lowered)
        })
    }
}

fn count(call: &Call, input: usize) -> TensorResult<usize> {
    call.checked(|node| node.scalar_size(input)?.known())
}

fn fraction(threshold: f32) -> TensorResult<f32> {
    ensure!((0.0..=1.0).contains(&threshold), "the threshold {threshold} is not between 0 and 1");
    Ok(threshold)
}

fn is_padded(op: &Operation) -> bool {
    op.attr("pad_to_max_output_size").and_then(Attr::bool) == Some(true)
}

/// The indices, the scores if the op gives them, and the count.
fn as_outputs<T>(op: &Operation, indices: T, scores: T, count: T) -> Vec<T> {
    match op.output_count() {
        Some(3) => vec![indices, scores, count],
        Some(2) => vec![indices, count],
        _ => vec![indices],
    }
}

fn selection_facts(node: &Inference) -> Option<Vec<Fact>> {
    let count = if is_padded(node.op) { node.integer(2).known() } else { None };
    let vector = Fact::sized(Sizes::new([count.into()]));
    Some(as_outputs(node.op, vector.clone(), vector, scalar_fact()))
}

fn selected(call: &Call, mut kept: Vec<(usize, f32)>, most: usize) -> TensorResult<Vec<Tensor>> {
    let count = Tensor::scalar(kept.len() as i32);
    if is_padded(call.op) {
        kept.resize(checked_len(DType::COMPLEX128, &[most])?, (0, 0.0));
    }
    let (indices, scores): (Vec<i32>, Vec<f32>) = kept.into_iter().map(|(index, score)| (index as i32, score)).unzip();
    let scores = f32::write(call.inputs[1].dtype(), &[indices.len()], scores)?;
    Ok(as_outputs(call.op, Tensor::vector(indices), scores, count))
}

fn suppress(call: &Call) -> TensorResult<Vec<Tensor>> {
    let (boxes, scores) = (boxes(&call.inputs[0], &call.inputs[1])?, f32::read(&call.inputs[1])?);
    let setting = |input: usize| (input < call.inputs.len()).then(|| Ok(call.number(input)? as f32));
    let selection = Selection {
        most: count(call, 2)?,
        most_overlap: fraction(setting(3).unwrap_or_else(|| call.op.required("iou_threshold", Attr::float))?)?,
        least_score: setting(4).unwrap_or(Ok(f32::MIN))?,
        softness: setting(5).unwrap_or(Ok(0.0))?,
    };
    ensure!(selection.softness.ge(&0.0), "`soft_nms_sigma` must not be negative");
    selected(call, selection.choose(&scores, &|one, other| overlap(boxes[one], boxes[other])), selection.most)
}

fn suppress_by_table(call: &Call) -> TensorResult<Vec<Tensor>> {
    let (overlaps, scores) = (call.inputs[0].values::<f32>()?, call.inputs[1].values::<f32>()?);
    call.valid(require(call.inputs[1].rank() == 1 && call.inputs[0].dims() == [scores.len(); 2]))?;
    let (most_overlap, least_score) = (call.number(3)? as f32, call.number(4)? as f32);
    let selection = Selection { most: count(call, 2)?, most_overlap, least_score, softness: 0.0 };
    selected(call, selection.choose(scores, &|one, other| overlaps[one * scores.len() + other]), selection.most)
}

fn detection_facts(node: &Inference) -> Option<Vec<Fact>> {
    let ([batch, boxes, _, corners], [scored_batch, scored_boxes, classes]) = (node.ranked(0)?, node.ranked(1)?);
    corners.merge(&Size::of(4))?;
    boxes.merge(&scored_boxes)?;
    let (batch, per_class, mut total) = (batch.merge(&scored_batch)?, node.scalar_size(2)?, node.scalar_size(3)?);
    require(per_class != Size::ZERO && total != Size::ZERO)?;
    if node.op.attr("pad_per_class")?.bool()? {
        let in_all_classes = (&per_class * &classes).known();
        total = total.known().zip(in_all_classes).map(|(total, in_all_classes)| total.min(in_all_classes)).into();
    }
    let axes = [batch, total, Size::of(4)];
    Some([3, 2, 2, 1].map(|rank| Fact::sized(Sizes::joined(&[&axes[..rank]]))).into())
}

#[derive(Clone, Copy)]
struct Detection {
    corners: [f32; 4],
    score: f32,
    class: f32,
}

/// TensorFlow fills up each class with these before it sorts, so they displace boxes that score below -1.
const VACANCY: Detection = Detection { corners: [0.0; 4], score: -1.0, class: -1.0 };

/// The detections in one image, best first, and how many of them are real. Classes may share their boxes.
fn detections(selection: &Selection, boxes: &[[f32; 4]], scores: &[f32], classes: usize) -> (Vec<Detection>, usize) {
    let variants = boxes.len() / (scores.len() / classes);
    let (mut found, mut count) = (Vec::new(), 0);
    for class in 0..classes {
        let corners = |index: usize| boxes[index * variants + class % variants];
        let scores: Vec<_> = scores[class..].iter().step_by(classes).copied().collect();
        let kept = selection.choose(&scores, &|one, other| overlap(corners(one), corners(other)));
        count += kept.len();
        let detection = |(index, score)| Detection { corners: corners(index), score, class: class as f32 };
        found.extend(kept.into_iter().map(detection));
        found.resize((class + 1) * selection.most.min(scores.len()), VACANCY);
    }
    found.sort_by_key(|detection| Reverse(Score(detection.score.into())));
    (found, count)
}

fn detect(call: &Call) -> TensorResult<Vec<Tensor>> {
    let dims = call.output_dims(detection_facts)?;
    let (batch, room) = (dims[0][0], dims[0][1]);
    let (variants, classes) = (call.inputs[0].dims()[2], call.inputs[1].dims()[2]);
    ensure!(variants == 1 || variants == classes, "there must be one box for all classes, or one for each");
    let (most_overlap, least_score) = (fraction(call.number(4)? as f32)?, call.number(5)? as f32);
    let selection = Selection { most: count(call, 2)?, most_overlap, least_score, softness: 0.0 };
    let clips = call.op.required("clip_boxes", Attr::bool)?;

    let (mut corners, mut scores, mut labels) = (f32::zeros(&dims[0])?, f32::zeros(&dims[1])?, f32::zeros(&dims[2])?);
    let mut counts = vec![0; checked_len(DType::INT32, &dims[3])?];
    let (all_boxes, all_scores) = (call.inputs[0].values::<f32>()?.as_chunks().0, call.inputs[1].values::<f32>()?);
    if !all_scores.is_empty() {
        let images = all_boxes.chunks(all_boxes.len() / batch).zip(all_scores.chunks(all_scores.len() / batch));
        for (image, (boxes, class_scores)) in images.enumerate() {
            let (found, count) = detections(&selection, boxes, class_scores, classes);
            counts[image] = count.min(room) as i32;
            for (at, detection) in (image * room..).zip(&found[..count.min(room)]) {
                let edges = detection.corners.map(|edge| if clips { edge.clamp(0.0, 1.0) } else { edge });
                corners[4 * at..][..4].copy_from_slice(&edges);
                (scores[at], labels[at]) = (detection.score, detection.class);
            }
        }
    }
    let (scores, labels) = (Tensor::new(&dims[1], scores)?, Tensor::new(&dims[2], labels)?);
    Ok(vec![Tensor::new(&dims[0], corners)?, scores, labels, Tensor::vector(counts)])
}
