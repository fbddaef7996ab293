//! The ops that detection models apply to their boxes. A box is `[top, left, bottom, right]`.

use super::quantize::rounded_up_from_half;
use super::window::check_rank;
use crate::export::lower::site::{Lowering, Site};
use crate::ops::Attr;
use crate::program::{Binary, Block, Combine, PadMode, Primitive, Reduction, Term, Unary};
use crate::tensor::{DType, TensorResult};

pub(super) const LOWERINGS: &[Lowering] = &[
    Lowering::several(&["NonMaxSuppression", "NonMaxSuppressionV2", "NonMaxSuppressionV3"], suppress),
    Lowering::several(&["NonMaxSuppressionV4", "NonMaxSuppressionV5"], suppress),
    Lowering::several(&["CombinedNonMaxSuppression"], suppress_by_class),
    Lowering::single(&["CropAndResize"], crop),
];

/// What decides which boxes are kept. Each is a vector of one element.
struct Limits<'b> {
    most: Term<'b>,
    overlap: Term<'b>,
    least_score: Term<'b>,
}

impl<'b> Limits<'b> {
    fn new(most: Term<'b>, overlap: Term<'b>, least_score: Term<'b>) -> Self {
        let [overlap, least_score] = [overlap, least_score].map(|it| it.cast(DType::FLOAT).reshape_to(&[1]));
        Self { most: most.as_index().reshape_to(&[1]), overlap, least_score }
    }

    /// A row `[batch, class, box]` for each box that is kept.
    fn keep(&self, boxes: Term<'b>, scores: Term<'b>) -> Term<'b> {
        boxes.apply(Primitive::SuppressBoxes, &[scores, self.most, self.overlap, self.least_score])
    }
}

fn suppress<'b>(node: &Site<'_, 'b>) -> TensorResult<Vec<Term<'b>>> {
    let (builder, [boxes, scores]) = (node.builder, node.inputs().map(|input| input.cast(DType::FLOAT)));
    check_rank(boxes, 2)?;
    check_rank(scores, 1)?;
    let setting = |index: usize, default: f32| {
        if index < node.operands.len() { node.input(index) } else { builder.scalar(DType::FLOAT, default.into()) }
    };
    let overlap = setting(3, node.op.attr("iou_threshold").and_then(Attr::float).unwrap_or_default());
    let (limits, sigma) = (Limits::new(node.input(2), overlap, setting(4, f32::MIN)), setting(5, 0.0));
    let [kept, kept_scores] = if sigma.uniform() == Some(0.0) {
        let kept = limits.keep(boxes.unsqueeze(&[0]), scores.unsqueeze(&[0, 1])).gather(1, builder.int(2));
        [kept, scores.gather(0, kept)]
    } else {
        suppress_softly(boxes, scores, &limits, sigma.cast(DType::FLOAT))?
    };
    let count = kept.size(0);
    let finished = |list: Term<'b>, dtype| {
        let list = list.cast(dtype);
        if !node.flag("pad_to_max_output_size") {
            return list;
        }
        // The reshape tells the length, which is often a constant.
        list.pad(builder.ints(&[0]), limits.most - count).reshape(limits.most)
    };
    let mut outputs = vec![finished(kept, DType::INT32)];
    if node.operands.len() == 6 {
        outputs.push(finished(kept_scores, node.input(1).dtype()));
    }
    outputs.push(count.cast(DType::INT32).squeeze(&[0]));
    outputs.truncate(node.op.output_count().unwrap_or(1));
    Ok(outputs)
}

/// The intersection over the union of each box with the one that is `chosen`.
fn overlaps<'b>([lows, highs]: [Term<'b>; 2], areas: Term<'b>, chosen: Term<'b>) -> Term<'b> {
    let sides = (highs.min(highs.gather(0, chosen)) - lows.max(lows.gather(0, chosen))).max(0.0);
    let both = sides.reduce(Reduction::Prod, &[1], false);
    both.greater(0.0).select(both / (areas + areas.gather(0, chosen) - both), 0.0)
}

/// The boxes that are kept and their scores, where each box that is chosen lowers the scores of those it overlaps.
fn suppress_softly<'b>(
    boxes: Term<'b>,
    scores: Term<'b>,
    limits: &Limits<'b>,
    sigma: Term<'b>,
) -> TensorResult<[Term<'b>; 2]> {
    let (builder, corners) = (boxes.builder, boxes.split(1, &[2, 2]));
    let (lows, highs) = (corners[0].min(corners[1]), corners[0].max(corners[1]));
    let (areas, numbers) = ((highs - lows).reduce(Reduction::Prod, &[1], false), scores.size(0).count_up());
    let (is_soft, least_score) = (sigma.greater(0.0), limits.least_score.squeeze(&[0]));
    let (rate, gone) = (is_soft.select(-0.5 / sigma, 0.0), builder.scalar(DType::FLOAT, f64::NEG_INFINITY));
    let first = scores.greater(least_score).select(scores, gone);

    builder.open(Block::default());
    builder.pass_param();
    let lowered = builder.param(first.ty());
    // A negative score rises toward 0, which TensorFlow sees only when the box's turn has come.
    let chosen = lowered.min(first).apply(Primitive::ArgMax { axis: 0, smallest: false }, &[]);
    let (score, overlaps) = (lowered.gather(0, chosen), overlaps([lows, highs], areas, chosen));
    let next = lowered * (overlaps * rate * overlaps).unary(Unary::Exp);
    let is_spared = is_soft.binary(Binary::Or, overlaps.binary(Binary::LessEqual, limits.overlap));
    let stays = is_spared.and(next.greater(least_score)).and(numbers.equal(chosen).unary(Unary::Not));
    let body = builder.close(&[score.greater(least_score), stays.select(next, gone), chosen, score]);

    let passes = limits.most.min(scores.size(0)).squeeze(&[0]);
    let outputs = builder.step(Primitive::Loop, &[passes, builder.scalar(DType::BOOL, 1.0), first], vec![body]);
    let [_, chosen, scores] = outputs[..] else { fail!("its boxes and scores do not fit") };
    // The last pass may have found no box.
    let found = scores.greater(least_score).apply(Primitive::NonZero, &[]).squeeze(&[0]);
    Ok([chosen, scores].map(|list| list.gather(0, found)))
}

fn suppress_by_class<'b>(node: &Site<'_, 'b>) -> TensorResult<Vec<Term<'b>>> {
    let (builder, [boxes, scores, per_class, total, overlap, least_score]) = (node.builder, node.inputs());
    check_rank(boxes, 4)?;
    check_rank(scores, 3)?;
    let (limits, [batch, count, classes]) =
        (Limits::new(per_class, overlap, least_score), [0, 1, 2].map(|axis| scores.size(axis)));
    let (sizes, four) = (|parts: &[Term<'b>]| builder.concat(parts, 0), builder.ints(&[4]));
    let mut total = total.as_index().reshape_to(&[1]);
    if node.flag("pad_per_class") {
        total = total.min(limits.most * classes);
    }
    let (mut scores, shares_boxes) = (scores.transpose(&[0, 2, 1]), boxes.known(2) == Some(1));
    let mut boxes = boxes.transpose(&[0, 2, 1, 3]);
    let kept = if shares_boxes {
        boxes = boxes.squeeze(&[1]);
        limits.keep(boxes, scores)
    } else {
        // Each class has boxes of its own, so it counts as an image.
        boxes = boxes.expand(sizes(&[batch, classes, count, four])).reshape(sizes(&[batch, classes * count, four]));
        scores = scores.reshape(sizes(&[batch * classes, builder.ints(&[1]), count]));
        limits.keep(boxes.reshape(sizes(&[batch * classes, count, four])), scores)
    };

    // The best of each image, among scores that are lowest where a box was not kept.
    let gone = builder.scalar(DType::FLOAT, f64::NEG_INFINITY);
    let kept_scores = scores.apply(Primitive::GatherNd { batch_dims: 0 }, &[kept]);
    let left = gone.expand(scores.shape()).apply(Primitive::ScatterNd(Combine::Replace), &[kept, kept_scores]);
    let missing = sizes(&[builder.ints(&[0, 0, 0]), (total - classes * count).max(0)]);
    let left =
        left.reshape(sizes(&[batch, classes * count])).apply(Primitive::Pad(PadMode::Constant), &[missing, gone]);
    let [best, places] = builder.apply_for(Primitive::TopK, &[left, total]);
    let is_found = best.greater(gone);
    let places = is_found.select(places, 0);
    let found_classes = places / count;
    let places = if shares_boxes { places - found_classes * count } else { places };
    let mut found = boxes.apply(Primitive::GatherNd { batch_dims: 1 }, &[places.unsqueeze(&[2])]);
    if node.flag("clip_boxes") {
        found = found.unary(Unary::Clip { low: 0.0, high: 1.0 });
    }
    Ok(vec![
        is_found.unsqueeze(&[2]).select(found, 0.0),
        is_found.select(best, 0.0),
        found_classes.cast(DType::FLOAT),
        is_found.cast(DType::INT32).reduce(Reduction::Sum, &[1], false),
    ])
}

/// `[boxes, places]`: where the crops sample an axis whose `last` pixel is given, between two edges of each box.
fn sampled<'b>([from, to]: [Term<'b>; 2], places: Term<'b>, last: Term<'b>) -> Term<'b> {
    let step = (to - from) * last / (places - 1).cast(DType::FLOAT);
    let spread = from * last + places.count_up().cast(DType::FLOAT) * step;
    places.greater(1).select(spread, (from + to) * 0.5 * last)
}

fn crop<'b>(node: &Site<'_, 'b>) -> TensorResult<Term<'b>> {
    let (builder, [images, boxes, sources, size]) = (node.builder, node.inputs());
    check_rank(images, 4)?;
    check_rank(boxes, 2)?;
    let (edges, size) = (boxes.split(1, &[1; 4]), size.as_index().reshape_to(&[2]));
    let along = |at: usize, other_axis: usize| {
        let last = (images.size(at + 1) - 1).cast(DType::FLOAT);
        let places = sampled([edges[at], edges[at + 2]], size.range(0, at..at + 1), last).unsqueeze(&[other_axis]);
        let is_inside = places.max(0.0).min(last).equal(places);
        (is_inside.select(places, 0.0), is_inside)
    };
    let ((rows, has_row), (columns, has_column)) = (along(0, 2), along(1, 1));

    let [batch, height, width, channels] = [0, 1, 2, 3].map(|axis| images.size(axis));
    let pixels = images.reshape(builder.concat(&[batch * height * width, channels], 0));
    let first_rows = (sources.as_index() * height).unsqueeze(&[1, 2]);
    let read = |row: Term<'b>, column: Term<'b>| {
        pixels.gather(0, (first_rows + row.as_index()) * width + column.as_index()).cast(DType::FLOAT)
    };
    let between = |places: Term<'b>, read: &dyn Fn(Term<'b>) -> Term<'b>| {
        let whole = places.unary(Unary::Floor);
        let (from, to) = (read(whole), read(places.unary(Unary::Ceil)));
        from + (to - from) * (places - whole).unsqueeze(&[3])
    };
    let crops = match node.op.required("method", Attr::string)? {
        "nearest" => read(rounded_up_from_half(rows), rounded_up_from_half(columns)),
        "bilinear" => between(rows, &|row| between(columns, &|column| read(row, column))),
        other => fail!("there is no method `{other}`"),
    };
    let outside = f64::from(node.op.required("extrapolation_value", Attr::float)?);
    Ok(has_row.and(has_column).unsqueeze(&[3]).select(crops, outside))
}
