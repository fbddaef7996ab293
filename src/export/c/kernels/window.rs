//! Pools and depthwise convolutions, which treat each channel alone. Pixels in a line share what they read.

use std::fmt::Write;

use super::chain::{Ending, lanes_left};
use super::tiles::{by_registers, fitting};
use super::{Kernel, Site, product_of};
use crate::export::c::formulas::Unit;
use crate::export::c::syntax::{sum, times, type_name};
use crate::export::c::view::{coordinates, strides_of};
use crate::ops::Slide;
use crate::program::{Binary, Pooling};
use crate::tensor::TensorResult;

/// A window that is wider, or whose stride is, goes a tap at a time.
const WIDEST_UNROLLED: usize = 8;

/// How a window slides along one spatial axis.
#[derive(Clone, Copy)]
pub(super) struct Axis {
    pub input: usize,
    pub output: usize,
    pub taps: usize,
    pub stride: usize,
    pub dilation: usize,
    pub before: usize,
}

impl Axis {
    const NONE: Self = Self { input: 1, output: 1, taps: 1, stride: 1, dilation: 1, before: 0 };

    pub fn all(site: &Site, slides: &[Slide], taps: &[usize]) -> TensorResult<Vec<Self>> {
        let (inputs, outputs) = (site.dims(0), site.output_dims());
        let axis = |(at, slide): (usize, &Slide)| {
            let (input, output, taps) = (inputs[1 + at], outputs[1 + at], taps[at]);
            let (before, _) = slide.pads(input, taps)?;
            Ok(Self { input, output, taps, stride: slide.stride, dilation: slide.dilation, before })
        };
        slides.iter().enumerate().map(axis).collect()
    }

    pub fn is_padded(&self) -> bool {
        self.before > 0 || (self.output - 1) * self.stride + (self.taps - 1) * self.dilation >= self.input
    }

    /// Where the window of this place in the result starts.
    pub fn start(&self, place: &str) -> String {
        sum([times(place, self.stride as isize), (-(self.before as isize)).to_string()])
    }
}

pub(super) fn depthwise(site: &mut Site, axes: Vec<Axis>) -> TensorResult<Kernel> {
    slide(site, axes, None)
}

pub(in crate::export::c) fn pool(
    site: &mut Site,
    kind: Pooling,
    slides: &[Slide],
    taps: &[usize],
) -> TensorResult<Kernel> {
    slide(site, Axis::all(site, slides, taps)?, Some(kind))
}

fn slide(site: &mut Site, mut outer: Vec<Axis>, pooling: Option<Pooling>) -> TensorResult<Kernel> {
    let (image, unit) = (site.dims(0), Unit::widest(site.dtype()));
    let channels = image[image.len() - 1];
    let is_narrow = |axis: &mut Axis| axis.dilation == 1 && axis.taps.max(axis.stride) <= WIDEST_UNROLLED;
    let last = outer.pop_if(is_narrow).unwrap_or(Axis::NONE);
    let lines: Vec<_> = [image[0]].into_iter().chain(outer.iter().map(|axis| axis.output)).collect();
    let line_taps: Vec<_> = outer.iter().map(|axis| axis.taps).collect();
    let (places, taps, pitches) = (coordinates("line", &lines), coordinates("tap", &line_taps), strides_of(&image));

    let (mut locate, mut offset) = (String::new(), vec![times(&places[0], pitches[0])]);
    let mut area = vec![format!("covered(left + p * STRIDE, TAPS, {})", last.input)];
    for (at, axis) in outer.iter().enumerate() {
        let start = axis.start(&places[1 + at]);
        let _ =
            writeln!(locate, "const ptrdiff_t at{at} = {};", sum([&start, &times(&taps[at], axis.dilation as isize)]));
        if axis.is_padded() {
            let _ = writeln!(locate, "if (!inside(at{at}, {})) continue;", axis.input);
        }
        offset.push(times(&format!("at{at}"), pitches[1 + at]));
        area.push(format!("covered({start}, {}, {})", axis.taps, axis.input));
    }
    offset.push("(left + i) * COLUMNS + column".into());

    let (declaration, count) = lanes_left(unit, channels);
    let (pixel, mut result) = ("pixels[p * STRIDE + k]", "results[p]".to_owned());
    let (kind, neutral, factor, combined) = match pooling {
        Some(Pooling::Max) => ("max_pool", f64::NEG_INFINITY, String::new(), unit.raised("sums[p]", pixel)),
        Some(Pooling::Average) => {
            result = format!("results[p] / ({})({})", type_name(unit.dtype()), area.join(" * "));
            ("average_pool", 0.0, String::new(), unit.binary(Binary::Add, "sums[p]", pixel))
        }
        None => {
            let factor = unit.load("w", "(tap * TAPS + k) * COLUMNS + column", count);
            let term = format!("({})", unit.binary(Binary::Mul, pixel, "factor"));
            let factor = format!("const {} factor = {factor};", unit.type_name());
            ("depthwise", 0.0, factor, unit.binary(Binary::Add, "sums[p]", &term))
        }
    };
    let mut kernel = Kernel::new(kind).reading("x", site.input(0));
    if pooling.is_none() {
        kernel = kernel.reading("w", site.input(1));
    }
    let ending = Ending::new(site, Some(&result), channels, count)?;
    // The sums and the pixels that they span are all in registers.
    let pixels = |registers: usize| fitting(last.output, ((registers - last.taps) / (1 + last.stride)).clamp(1, 8), 1);
    let tile = if unit == Unit::Vector { by_registers(pixels(28), pixels(14)) } else { pixels(14).to_string() };
    let kernel = ending.given_to(kernel).sizes([
        ("LINES", product_of(&lines)),
        ("LINE_TAPS", product_of(&line_taps)),
        ("COLUMNS", channels),
        ("OUTPUT_WIDTH", last.output),
        ("TAPS", last.taps),
        ("STRIDE", last.stride),
        ("BEFORE", last.before),
    ]);
    Ok(kernel.sizes([("PIXELS", tile.as_str()), ("SPAN", "(PIXELS - 1) * STRIDE + TAPS")]).body(
        include_str!("window.c"),
        &[
            ("step", unit.lanes()),
            ("declaration", declaration),
            ("unit", unit.type_name()),
            ("neutral", &unit.number(neutral)),
            ("locate", &locate),
            ("is_inside", &is_inside(&last)),
            ("pixel", &unit.load("x", &sum(offset), count)),
            ("factor", &factor),
            ("sum", &combined),
            ("ending", &ending.code),
        ],
    ))
}

/// Whether pixel `i` of a tile's span is in the image. Only those at its ends can be padding, so only they are tested.
fn is_inside(axis: &Axis) -> String {
    let after = ((axis.output - 1) * axis.stride + axis.taps).saturating_sub(axis.before + axis.input);
    format!("(i >= BEFORE && i < SPAN - {after}) || inside(left + i, {})", axis.input)
}
