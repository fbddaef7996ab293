//! Colour spaces, and the adjustment of contrast, hue and saturation.

use super::wide::Wide;
use crate::ops::declare::require;
use crate::ops::{Call, Inference, Semantics, Size, Sizes};
use crate::tensor::{Tensor, TensorResult};

pub(in crate::ops) const OPS: &[Semantics] = &[
    single!("RGBToHSV", colours_shape, |call, _| each_pixel(call, &|rgb| Colour::from_rgb(rgb).to_hsv())),
    single!("HSVToRGB", colours_shape, |call, _| each_pixel(call, &|hsv| Colour::from_hsv(hsv).to_rgb())),
    single!("AdjustHue", |node| adjusted_shape(node).and(colours_shape(node)), adjust_hue),
    single!("AdjustSaturation", |node| adjusted_shape(node).and(colours_shape(node)), adjust_saturation),
    single!("AdjustContrastv2", adjusted_shape, adjust_contrast),
];

fn colours_shape(node: &Inference) -> Option<Sizes> {
    let mut axes = node.axes(0)?;
    let channels = axes.pop()?.merge(&Size::of(3))?;
    Some(Sizes::joined(&[&axes, &[channels]]))
}

fn adjusted_shape(node: &Inference) -> Option<Sizes> {
    require(node.shape(0).rank().is_none_or(|rank| rank >= 3))?;
    node.require_rank(1, 0).map(|()| node.sizes(0))
}

/// A colour by its hue in turns, its brightest channel, and how far its darkest is below that.
struct Colour {
    hue: f64,
    value: f64,
    chroma: f64,
}

impl Colour {
    fn from_rgb([red, green, blue]: [f64; 3]) -> Self {
        let value = red.max(green).max(blue);
        let chroma = value - red.min(green).min(blue);
        let sixths = if chroma == 0.0 {
            0.0
        } else if red == value {
            (green - blue) / chroma
        } else if green == value {
            (blue - red) / chroma + 2.0
        } else {
            (red - green) / chroma + 4.0
        };
        Self { hue: sixths / 6.0 + if sixths < 0.0 { 1.0 } else { 0.0 }, value, chroma }
    }

    fn from_hsv([hue, saturation, value]: [f64; 3]) -> Self {
        Self { hue, value, chroma: saturation * value }
    }

    fn saturation(&self) -> f64 {
        if self.value > 0.0 { self.chroma / self.value } else { 0.0 }
    }

    fn to_hsv(&self) -> [f64; 3] {
        [self.hue, self.saturation(), self.value]
    }

    /// Red is dark around half a turn. Green and blue are bright around one and two thirds.
    fn to_rgb(&self) -> [f64; 3] {
        let distance = |sixths: f64| (self.hue * 6.0 - sixths).abs();
        let darkness = [2.0 - distance(3.0), distance(2.0) - 1.0, distance(4.0) - 1.0];
        darkness.map(|darkness| self.value - self.chroma * darkness.clamp(0.0, 1.0))
    }
}

fn each_pixel(call: &Call, change: &dyn Fn([f64; 3]) -> [f64; 3]) -> TensorResult<Tensor> {
    let image = &call.inputs[0];
    let values = f64::read(image)?.as_chunks().0.iter().flat_map(|&pixel| change(pixel)).collect();
    f64::write(image.dtype(), image.dims(), values)
}

fn adjust_hue(call: &Call, _: &[usize]) -> TensorResult<Tensor> {
    let turns = call.number(1)?;
    each_pixel(call, &|rgb| {
        let colour = Colour::from_rgb(rgb);
        Colour { hue: (colour.hue + turns).rem_euclid(1.0), ..colour }.to_rgb()
    })
}

fn adjust_saturation(call: &Call, _: &[usize]) -> TensorResult<Tensor> {
    let factor = call.number(1)?;
    each_pixel(call, &|rgb| {
        let colour = Colour::from_rgb(rgb);
        Colour { chroma: (colour.saturation() * factor).clamp(0.0, 1.0) * colour.value, ..colour }.to_rgb()
    })
}

/// Moves each value away from the mean of its channel in its image.
fn adjust_contrast(call: &Call, dims: &[usize]) -> TensorResult<Tensor> {
    let (mut values, factor) = (f64::read(&call.inputs[0])?.into_owned(), call.number(1)?);
    let (pixels, channels) = (dims[dims.len() - 3] * dims[dims.len() - 2], dims[dims.len() - 1]);
    for image in values.chunks_mut((pixels * channels).max(1)) {
        for channel in 0..channels {
            let mean = image[channel..].iter().step_by(channels).sum::<f64>() / pixels as f64;
            image[channel..].iter_mut().step_by(channels).for_each(|value| *value = (*value - mean) * factor + mean);
        }
    }
    f64::write(call.inputs[0].dtype(), dims, values)
}
