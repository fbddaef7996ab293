//! Colour spaces, and the adjustment of contrast, hue and saturation.

use crate::export::lower::site::{Lowering, Site};
use crate::program::{Reduction, Term, Unary};
use crate::tensor::{DType, Tensor, TensorResult};

pub(super) const LOWERINGS: &[Lowering] = &[
    Lowering::single(&["RGBToHSV"], rgb_to_hsv),
    Lowering::single(&["HSVToRGB"], hsv_to_rgb),
    Lowering::single(&["AdjustHue"], adjust_hue),
    Lowering::single(&["AdjustSaturation"], adjust_saturation),
    Lowering::single(&["AdjustContrastv2"], adjust_contrast),
];

const TO_UNIT: Unary = Unary::Clip { low: 0.0, high: 1.0 };

/// The three channels, each with a last axis of size 1.
fn channels(image: Term) -> TensorResult<[Term; 3]> {
    ensure!(image.rank() > 0, "it is given a scalar");
    let parts = image.split(image.rank() - 1, &[1, 1, 1]);
    Ok([parts[0], parts[1], parts[2]])
}

/// A colour by its brightest channel, how far its darkest is below that, and its hue in turns.
struct Colour<'b> {
    value: Term<'b>,
    chroma: Term<'b>,
    hue: Term<'b>,
}

impl<'b> Colour<'b> {
    fn of(image: Term<'b>) -> TensorResult<Self> {
        let [red, green, blue] = channels(image)?;
        let value = red.max(green).max(blue);
        let chroma = value - red.min(green).min(blue);
        let turns = |difference: Term<'b>| difference / (chroma * 6.0);
        let beyond_red = green.equal(value).select(turns(blue - red) + 2.0 / 6.0, turns(red - green) + 4.0 / 6.0);
        let hue = chroma.greater(0.0).select(red.equal(value).select(turns(green - blue), beyond_red), 0.0);
        Ok(Self { value, chroma, hue: hue.less(0.0).select(hue + 1.0, hue) })
    }

    fn saturation(&self) -> Term<'b> {
        self.value.greater(0.0).select(self.chroma / self.value, 0.0)
    }

    fn to_rgb(&self) -> Term<'b> {
        let by_channel =
            |numbers: [f64; 3]| self.hue.builder.checked(Tensor::from_f64s(self.hue.dtype(), &[3], &numbers));
        // Red is dark around half a turn. Green and blue are bright around one and two thirds.
        let distances = (self.hue * 6.0 - by_channel([3.0, 2.0, 4.0])).unary(Unary::Abs);
        let darkness = (distances * by_channel([-1.0, 1.0, 1.0]) + by_channel([2.0, -1.0, -1.0])).unary(TO_UNIT);
        self.value - self.chroma * darkness
    }
}

fn rgb_to_hsv<'b>(node: &Site<'_, 'b>) -> TensorResult<Term<'b>> {
    let colour = Colour::of(node.input(0))?;
    Ok(node.builder.concat(&[colour.hue, colour.saturation(), colour.value], node.input(0).rank() - 1))
}

fn hsv_to_rgb<'b>(node: &Site<'_, 'b>) -> TensorResult<Term<'b>> {
    let [hue, saturation, value] = channels(node.input(0))?;
    Ok(Colour { value, chroma: saturation * value, hue }.to_rgb())
}

fn adjust_hue<'b>(node: &Site<'_, 'b>) -> TensorResult<Term<'b>> {
    let [image, delta] = node.inputs();
    let colour = Colour::of(image.cast(DType::FLOAT))?;
    let turned = colour.hue + delta;
    Ok(Colour { hue: turned - turned.unary(Unary::Floor), ..colour }.to_rgb().cast(image.dtype()))
}

fn adjust_saturation<'b>(node: &Site<'_, 'b>) -> TensorResult<Term<'b>> {
    let [image, scale] = node.inputs();
    let colour = Colour::of(image.cast(DType::FLOAT))?;
    let chroma = (colour.saturation() * scale).unary(TO_UNIT) * colour.value;
    Ok(Colour { chroma, ..colour }.to_rgb().cast(image.dtype()))
}

fn adjust_contrast<'b>(node: &Site<'_, 'b>) -> TensorResult<Term<'b>> {
    let [image, factor] = node.inputs();
    let Some(rows) = image.rank().checked_sub(3) else { fail!("its input has too few dimensions") };
    let wide = image.cast(DType::FLOAT);
    let mean = wide.reduce(Reduction::Mean, &[rows, rows + 1], true);
    Ok(((wide - mean) * factor + mean).cast(image.dtype()))
}
