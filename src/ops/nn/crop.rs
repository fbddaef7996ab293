//! `CropAndResize`, which cuts boxes out of images.

use super::resize::{interpolate, new_dims, new_size};
use super::suppress::boxes;
use super::wide::Wide;
use crate::ops::{Attr, Call, Fact, Inference, Semantics, Sizes};
use crate::tensor::{Tensor, TensorResult};

pub(in crate::ops) const OPS: &[Semantics] = &[Semantics::new("CropAndResize", crops_shape, crop)];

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
