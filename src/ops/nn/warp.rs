//! Projective transforms of images. Coordinates are computed in `f32`, as TensorFlow does, since rounding picks pixels.

use super::resize::new_dims;
use super::wide::Wide;
use crate::ops::copy::zeros;
use crate::ops::declare::require;
use crate::ops::work::each_result;
use crate::ops::{Attr, Call, Inference, Semantics, Size, Sizes};
use crate::tensor::{Tensor, TensorResult};

pub(in crate::ops) const OPS: &[Semantics] = &[
    single!("ImageProjectiveTransformV2", warped_shape, warp).steps(each_result::<8>),
    single!("ImageProjectiveTransformV3", warped_shape, warp).steps(each_result::<8>),
];

fn warped_shape(node: &Inference) -> Option<Sizes> {
    let ([batch, _, _, channels], [_, entries]) = (node.ranked(0)?, node.ranked(1)?);
    entries.merge(&Size::of(8))?;
    require(node.vector_of(2, 2)?.iter().all(|size| size.number().is_none_or(|size| size > 0)))?;
    let [height, width] = new_dims(&node.inputs[2]);
    Some(Sizes::new([batch, height, width, channels]))
}

/// What lies beyond the edges of an image.
#[derive(Clone, Copy, PartialEq)]
enum Fill {
    Constant,
    Nearest,
    Wrap,
    Reflect,
}

impl Fill {
    fn named(name: &str) -> TensorResult<Self> {
        Ok(match name {
            "CONSTANT" => Self::Constant,
            "NEAREST" => Self::Nearest,
            "WRAP" => Self::Wrap,
            "REFLECT" => Self::Reflect,
            other => fail!("there is no fill mode `{other}`"),
        })
    }

    /// The place on an axis of this size that stands for any place.
    fn folded_in(self, place: f32, size: usize) -> f32 {
        let (size, last) = (size as f32, size as f32 - 1.0);
        if self == Self::Constant || (0.0..=last).contains(&place) {
            return place;
        }
        let periods = |period: f32| (place.abs() / period).trunc();
        let moved = match self {
            Self::Wrap if place < 0.0 => place + size * (periods(last.max(1.0)) + 1.0),
            Self::Wrap => place - size * periods(last.max(1.0)),
            Self::Reflect => match place - place.signum() * 2.0 * size * periods(2.0 * size) {
                near if near < -size => near + 2.0 * size,
                near if place < 0.0 => -near - 1.0,
                near if near >= size => 2.0 * size - near - 1.0,
                near => near,
            },
            _ => place,
        };
        moved.clamp(0.0, last)
    }
}

fn warp(call: &Call, dims: &[usize]) -> TensorResult<Tensor> {
    let (images, dtype) = (&call.inputs[0], call.inputs[0].dtype());
    let transforms = call.inputs[1].values::<f32>()?.as_chunks::<8>().0;
    ensure!(transforms.len() == 1 || transforms.len() == dims[0], "there must be one transform, or one for each image");
    let fill = Fill::named(call.op.required("fill_mode", Attr::string)?)?;
    let is_nearest = match call.op.required("interpolation", Attr::string)? {
        "NEAREST" => true,
        "BILINEAR" => false,
        other => fail!("there is no interpolation `{other}`"),
    };
    let filler =
        if call.inputs.len() == 4 { f64::write(dtype, &[], vec![call.number(3)?])? } else { zeros(dtype, &[])? };
    let (filler, values, mut result) = (filler.to_f64s()?[0], f64::read(images)?, f64::zeros(dims)?);
    ensure!(result.is_empty() || !images.is_empty(), "the images are empty");
    let (height, width, channels) = (images.dims()[1], images.dims()[2], dims[3]);

    for (index, pixel) in result.chunks_mut(channels.max(1)).enumerate() {
        let (image, y, x) = (index / dims[2] / dims[1], (index / dims[2] % dims[1]) as f32, (index % dims[2]) as f32);
        let entries = transforms[image % transforms.len()];
        let depth = entries[6] * x + entries[7] * y + 1.0;
        let column = fill.folded_in((entries[0] * x + entries[1] * y + entries[2]) / depth, width);
        let row = fill.folded_in((entries[3] * x + entries[4] * y + entries[5]) / depth, height);
        for (channel, value) in pixel.iter_mut().enumerate() {
            let read = |row: f32, column: f32| {
                if !(0.0..height as f32).contains(&row) || !(0.0..width as f32).contains(&column) {
                    return filler;
                }
                values[((image * height + row as usize) * width + column as usize) * channels + channel]
            };
            *value = if depth == 0.0 {
                filler
            } else if is_nearest {
                read(row.round(), column.round())
            } else {
                between(row, |row| between(column, |column| read(row, column) as f32)).into()
            };
        }
    }
    f64::write(dtype, dims, result)
}

/// The value at a place, from those at the whole numbers around it.
fn between(place: f32, read: impl Fn(f32) -> f32) -> f32 {
    let low = place.floor();
    (low + 1.0 - place) * read(low) + (place - low) * read(low + 1.0)
}
