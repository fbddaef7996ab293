//! The ops that detection models apply to their boxes. A box is `[top, left, bottom, right]`.

use super::resize::{interpolate, new_dims, new_size};
use super::wide::Wide;
use crate::ops::{Attr, Call, Fact, Inference, Semantics, Sizes};
use crate::tensor::{DType, Shape, Tensor, TensorResult, checked_len};

pub(in crate::ops) const OPS: &[Semantics] = &[
    Semantics::new("NonMaxSuppression", selection_shapes, suppress),
    Semantics::new("NonMaxSuppressionV2", selection_shapes, suppress),
    Semantics::new("NonMaxSuppressionV3", selection_shapes, suppress),
    Semantics::new("NonMaxSuppressionV4", selection_shapes, suppress),
    Semantics::new("CropAndResize", crops_shape, crop),
];

/// The boxes of one input, given another input that has a value for each.
fn boxes(boxes: &Tensor, per_box: &Tensor) -> TensorResult<Vec<[f32; 4]>> {
    let fits = per_box.rank() == 1 && boxes.dims() == [per_box.len(), 4];
    ensure!(fits, "expected the shapes [n,4] and [n], found {} and {}", boxes.shape(), per_box.shape());
    Ok(f32::read(boxes)?.as_chunks().0.to_vec())
}

fn selection_shapes(node: &Inference) -> Option<Vec<Fact>> {
    let is_padded = node.op.attr("pad_to_max_output_size").and_then(Attr::bool) == Some(true);
    let count = if is_padded { node.inputs[2].int().and_then(|count| count.try_into().ok()) } else { None };
    Some(vec![Fact::shaped(Shape::new([count])), Fact::shaped(Shape::known(&[]))])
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

fn suppress(call: &Call) -> TensorResult<Vec<Tensor>> {
    ensure!(call.inputs[2..].iter().all(|setting| setting.rank() == 0), "the count and the thresholds must be scalars");
    let (boxes, scores) = (boxes(&call.inputs[0], &call.inputs[1])?, f32::read(&call.inputs[1])?);
    let Ok(most) = usize::try_from(call.inputs[2].to_i64()?) else { fail!("the count is negative") };
    let setting = |index: usize| call.inputs.get(index).map(|setting| Ok(f32::read(setting)?[0]));
    let most_overlap = setting(3).unwrap_or_else(|| call.op.required("iou_threshold", Attr::float))?;
    ensure!((0.0..=1.0).contains(&most_overlap), "the threshold {most_overlap} is not between 0 and 1");
    let least_score = setting(4).unwrap_or(Ok(f32::MIN))?;

    let mut candidates: Vec<_> = (0..boxes.len()).filter(|&index| scores[index] > least_score).collect();
    candidates.sort_by(|&a, &b| scores[b].partial_cmp(&scores[a]).expect("NaN is above no threshold"));
    let mut kept: Vec<i32> = Vec::new();
    for index in candidates {
        if kept.len() < most && !kept.iter().any(|&it| overlap(boxes[it as usize], boxes[index]) > most_overlap) {
            kept.push(index as i32);
        }
    }
    let count = Tensor::scalar(kept.len() as i32);
    if call.op.attr("pad_to_max_output_size").and_then(Attr::bool) == Some(true) {
        kept.resize(checked_len(DType::INT32, &[most])?, 0);
    }
    Ok([Tensor::vector(kept), count].into_iter().take(call.op.output_count().unwrap_or(1)).collect())
}

fn crops_shape(node: &Inference) -> Option<Vec<Fact>> {
    let [height, width] = new_dims(&node.inputs[3]);
    let count = node.sizes(1).size(0).merge(&node.sizes(2).size(0))?;
    Some(vec![Fact::sized(Sizes::new([count, height, width, node.sizes(0).size(3)]))])
}

fn crop(call: &Call) -> TensorResult<Vec<Tensor>> {
    let (images, size) = (&call.inputs[0], &call.inputs[3]);
    let &[batch, height @ (1..), width @ (1..), channels] = images.dims() else {
        fail!("expected images of rank 4 that are not empty, found {:?}", images.dims())
    };
    let (new_height, new_width) = new_size(size)?;
    let (boxes, sources) = (boxes(&call.inputs[1], &call.inputs[2])?, call.indices(2, batch)?);
    ensure!(boxes.as_flattened().iter().all(|edge| edge.is_finite()), "a box is not finite");
    let is_nearest = match call.op.required("method", Attr::string)? {
        "nearest" => true,
        "bilinear" => false,
        other => fail!("there is no method `{other}`"),
    };
    let outside = call.op.required("extrapolation_value", Attr::float)?;
    let dims = [boxes.len(), new_height, new_width, channels];
    let (values, mut crops) = (f32::read(images)?, f32::zeros(&dims)?);

    // The two pixels around a place in a crop and the distance from the first, unless it is outside the image.
    let neighbours = |from: f32, to: f32, place: usize, places: usize, size: usize| {
        let last = (size - 1) as f32;
        let step = (to - from) * last / (places - 1) as f32;
        let at = if places > 1 { from * last + place as f32 * step } else { 0.5 * (from + to) * last };
        let pixel = |at: f32| (at as usize).min(size - 1);
        let near = if is_nearest { at.round() } else { at };
        (0.0..=last).contains(&at).then(|| (pixel(near.floor()), pixel(near.ceil()), near - near.floor()))
    };
    for (index, pixel) in crops.chunks_mut(channels.max(1)).enumerate() {
        let (crop, row, column) = (index / new_width / new_height, index / new_width % new_height, index % new_width);
        let [top, left, bottom, right] = boxes[crop];
        let rows = neighbours(top, bottom, row, new_height, height);
        let taps = rows.zip(neighbours(left, right, column, new_width, width));
        for (channel, value) in pixel.iter_mut().enumerate() {
            let read = |row, column| values[((sources[crop] * height + row) * width + column) * channels + channel];
            *value = match taps {
                None => outside,
                Some((rows, columns)) if is_nearest => read(rows.0, columns.0),
                Some((rows, columns)) => interpolate(read, rows, columns),
            };
        }
    }
    Ok(vec![Tensor::new(&dims, crops)?])
}
