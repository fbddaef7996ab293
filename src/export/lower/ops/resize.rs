//! Resizing images. Where a runtime's own resize could differ, the pixels and their weights are worked out here, in
//! `float` and step for step as TensorFlow does. With known sizes those steps fold into constants.

use std::f64::consts::PI;

use super::quantize::rounded_up_from_half;
use super::window::{check_rank, on_image};
use crate::export::lower::site::{Lowering, Site};
use crate::ops::{Attr, Padding, Slide};
use crate::program::{Axes, Binary, Image, Pixels, Pooling, Reduction, Resampling, Size, Term, Unary};
use crate::tensor::{DType, Tensor, TensorResult};

pub(super) const LOWERINGS: &[Lowering] = &[
    Lowering::single(&["ResizeNearestNeighbor"], nearest),
    Lowering::single(&["ResizeBilinear"], bilinear),
    Lowering::single(&["ResizeBicubic"], bicubic),
    Lowering::single(&["ResizeArea"], area),
    Lowering::single(&["ScaleAndTranslate"], scale_and_translate),
];

struct Resize<'b> {
    image: Term<'b>,
    /// The new height and width.
    sizes: Term<'b>,
    pixels: Pixels,
}

impl<'b> Resize<'b> {
    fn of(node: &Site<'_, 'b>) -> TensorResult<Self> {
        let [image, sizes] = node.inputs();
        check_rank(image, 4)?;
        let pixels = match (node.flag("align_corners"), node.flag("half_pixel_centers")) {
            (false, false) => Pixels::TopLeft,
            (true, false) => Pixels::AlignCorners,
            (false, true) => Pixels::Centers,
            (true, true) => fail!("`align_corners` and `half_pixel_centers` exclude each other"),
        };
        let sizes = sizes.as_index().reshape_to(&[2]);
        ensure!(sizes.ints().is_none_or(|sizes| sizes.iter().all(|&size| size > 0)), "a new size is not positive");
        Ok(Self { image, sizes, pixels })
    }

    /// For the rows and the columns, the whole number that `ratio` finds between the old and the new size.
    fn factors(&self, ratio: impl Fn(&Size, &Size) -> Option<usize>) -> Option<Axes> {
        let factor = |(old, new): (&Size, &Size)| match ratio(old, new)? {
            factor if factor == 1 || self.pixels != Pixels::AlignCorners => Some(factor),
            _ => None,
        };
        self.image.dims()[1..].iter().zip(&self.sizes.elements()?).map(factor).collect()
    }

    fn enlarged(image: Term<'b>, method: Resampling, pixels: Pixels, factors: Axes) -> Term<'b> {
        if factors[..] == [1, 1] { image } else { on_image(Image::Resize { method, pixels, factors }, &[image]) }
    }

    /// The numbers of the result's pixels along an axis, as floats.
    fn places(&self, axis: usize) -> Term<'b> {
        self.sizes.range(0, axis - 1..axis).count_up().cast(DType::FLOAT)
    }

    /// The image's pixels for each of the result's.
    fn scale(&self, axis: usize) -> Term<'b> {
        let new = self.sizes.range(0, axis - 1..axis);
        let ends = if self.pixels == Pixels::AlignCorners { (new - 1).min(1) } else { new.builder.int(0) };
        (self.image.size(axis) - ends).cast(DType::FLOAT) / (new - ends).cast(DType::FLOAT)
    }

    /// How far each of the result's pixels is from the image's edge.
    fn distances(&self, axis: usize) -> Term<'b> {
        let places = self.places(axis);
        (if self.pixels == Pixels::Centers { places + 0.5 } else { places }) * self.scale(axis)
    }

    /// Blends the rows, then the columns. `taps` gives the places and the weights, as `[new size, taps]`.
    fn blended(&self, taps: impl Fn(usize) -> TensorResult<[Term<'b>; 2]>) -> TensorResult<Term<'b>> {
        let mut image = self.image.cast(DType::FLOAT);
        for (axis, later_axes) in [(1, &[2, 3][..]), (2, &[2])] {
            let [places, weights] = taps(axis)?;
            let pixels = image.gather(axis, self.clamped(places, axis).as_index());
            image = (pixels * weights.unsqueeze(later_axes)).reduce(Reduction::Sum, &[axis + 1], false);
        }
        Ok(image)
    }

    fn clamped(&self, places: Term<'b>, axis: usize) -> Term<'b> {
        places.max(0.0).min((self.image.size(axis) - 1).cast(DType::FLOAT))
    }

    /// The weights, but 0 for the places outside the image.
    fn inside(&self, weights: Term<'b>, places: Term<'b>, axis: usize) -> Term<'b> {
        self.clamped(places, axis).equal(places).select(weights, 0.0)
    }
}

/// The number by which `from` is multiplied to give `to`.
fn whole_factor(from: &Size, to: &Size) -> Option<usize> {
    let factor = to.summands()?.last()?.0.checked_div(from.summands()?.last()?.0)?;
    if (from * &Size::of(factor)).is_same(to) { factor.try_into().ok() } else { None }
}

/// For each of `firsts`, a row that counts up from it. `count` is a float.
fn rows_from<'b>(firsts: Term<'b>, count: Term<'b>) -> Term<'b> {
    firsts + count.as_index().count_up().cast(DType::FLOAT)
}

fn nearest<'b>(node: &Site<'_, 'b>) -> TensorResult<Term<'b>> {
    let resize = Resize::of(node)?;
    if let Some(factors) = resize.factors(whole_factor) {
        // Each pixel is repeated, unless the reciprocal is rounded down and the pixels' very edges are sampled.
        if factors.iter().all(|&factor| f64::from(1.0 / factor as f32) >= 1.0 / factor as f64) {
            return Ok(Resize::enlarged(resize.image, Resampling::Nearest, Pixels::TopLeft, factors));
        }
        if resize.pixels == Pixels::Centers {
            return Ok(Resize::enlarged(resize.image, Resampling::Nearest, Pixels::Centers, factors));
        }
    }
    let pick = |image: Term<'b>, axis: usize| {
        let distances = resize.distances(axis);
        let places = if resize.pixels == Pixels::AlignCorners { rounded_up_from_half(distances) } else { distances };
        image.gather(axis, places.as_index().min(resize.image.size(axis) - 1))
    };
    Ok(pick(pick(resize.image, 1), 2))
}

fn bilinear<'b>(node: &Site<'_, 'b>) -> TensorResult<Term<'b>> {
    let resize = Resize::of(node)?;
    let (image, method, pixels) = (resize.image.cast(DType::FLOAT), Resampling::Linear, resize.pixels);
    if let Some(factors) = resize.factors(whole_factor) {
        return Ok(Resize::enlarged(image, method, pixels, factors));
    }
    if resize.sizes.is_never_negative() {
        return Ok(on_image(Image::Resize { method, pixels, factors: Axes::new() }, &[image, resize.sizes]));
    }
    // Sizes that follow from data, as in a detector's pyramid, feed thresholds. Runtimes round the places otherwise
    // than TensorFlow, which is enough to move a box, so they are spelt out.
    let blend = |image: Term<'b>, axis: usize| {
        let source = resize.distances(axis) - if pixels == Pixels::Centers { 0.5 } else { 0.0 };
        let read = |places: Term<'b>| image.gather(axis, resize.clamped(places, axis).as_index());
        let (whole, later_axes) = (source.unary(Unary::Floor), (1..4 - axis).collect::<Axes>());
        read(whole) + (read(source.unary(Unary::Ceil)) - read(whole)) * (source - whole).unsqueeze(&later_axes)
    };
    Ok(blend(blend(image, 2), 1))
}

/// Keys's cubic at a distance of up to 2.
fn cubic(distance: Term, a: f64) -> Term {
    let near = (distance * (a + 2.0) - (a + 3.0)) * distance * distance + 1.0;
    let far = ((distance * a - 5.0 * a) * distance + 8.0 * a) * distance - 4.0 * a;
    distance.less(1.0).select(near, far)
}

fn bicubic<'b>(node: &Site<'_, 'b>) -> TensorResult<Term<'b>> {
    /// TensorFlow looks the weights up in a table of this many steps.
    const STEPS: usize = 1024;
    let resize = Resize::of(node)?;
    if let Some(factors) = resize.factors(whole_factor)
        && factors.iter().all(|&factor| (STEPS / 2).is_multiple_of(factor))
    {
        return Ok(Resize::enlarged(resize.image.cast(DType::FLOAT), Resampling::Cubic, resize.pixels, factors));
    }
    resize.blended(|axis| {
        let is_centred = resize.pixels == Pixels::Centers;
        let source = (resize.distances(axis) - if is_centred { 0.5 } else { 0.0 }).unsqueeze(&[1]);
        let (whole, offsets) = (source.unary(Unary::Floor), Tensor::vector(vec![-1_f32, 0.0, 1.0, 2.0]));
        let fraction = ((source - whole) * STEPS as f64).unary(Unary::Round) / STEPS as f64;
        let offsets = node.builder.constant(offsets);
        let (places, distances) = (whole + offsets, (fraction - offsets).unary(Unary::Abs));
        if !is_centred {
            return Ok([places, cubic(distances, -0.75)]);
        }
        let weights = resize.inside(cubic(distances, -0.5), places, axis);
        Ok([places, weights / weights.reduce(Reduction::Sum, &[1], true)])
    })
}

fn area<'b>(node: &Site<'_, 'b>) -> TensorResult<Term<'b>> {
    let resize = Resize::of(node)?;
    if let Some(taps) = resize.factors(|old, new| whole_factor(new, old)) {
        let slides = taps.iter().map(|&stride| Slide { stride, dilation: 1, padding: Padding::Valid }).collect();
        return Ok(on_image(Image::Pool { kind: Pooling::Average, slides, taps }, &[resize.image.cast(DType::FLOAT)]));
    }
    resize.blended(|axis| {
        let (numbers, scale) = (resize.places(axis).unsqueeze(&[1]), resize.scale(axis));
        let (start, end) = (numbers * scale, (numbers + 1.0) * scale);
        let places = rows_from(start.unary(Unary::Floor), scale.unary(Unary::Ceil) + 1.0);
        Ok([places, ((places + 1.0).min(end) - places.max(start)).max(0.0) / scale])
    })
}

/// A kernel's weight at a distance, given how far it reaches.
type Weight = fn(Term, f64) -> Term;

/// How far a kernel reaches, and its weight within that.
fn kernel(name: &str) -> TensorResult<(f64, Weight)> {
    fn lanczos(distance: Term, radius: f64) -> Term {
        let angle = distance * PI;
        let weight = angle.unary(Unary::Sin) * (angle / radius).unary(Unary::Sin) * radius / (angle * angle);
        distance.greater(1e-3).select(weight, 1.0)
    }
    Ok(match name.to_ascii_lowercase().as_str() {
        "lanczos1" => (1.0, lanczos),
        "lanczos3" => (3.0, lanczos),
        "lanczos5" => (5.0, lanczos),
        "gaussian" => (1.5, |x, _| (x * x * -2.0).unary(Unary::Exp)),
        "box" => (1.0, |x, _| ((0.5 - x).unary(Unary::Sign) + 1.0) * 0.5),
        "triangle" => (1.0, |x, _| 1.0 - x),
        "keyscubic" => (2.0, |x, _| cubic(x, -0.5)),
        "mitchellcubic" => (2.0, |x, _| {
            let far = ((x * (-7.0 / 18.0) + 2.0) * x - 10.0 / 3.0) * x + 16.0 / 9.0;
            x.less(1.0).select((x * (7.0 / 6.0) - 2.0) * x * x + 8.0 / 9.0, far)
        }),
        other => fail!("there is no kernel `{other}`"),
    })
}

fn scale_and_translate<'b>(node: &Site<'_, 'b>) -> TensorResult<Term<'b>> {
    let (resize, (radius, weight)) = (Resize::of(node)?, kernel(node.op.required("kernel_type", Attr::string)?)?);
    resize.blended(|axis| {
        let [scale, translation] = [2, 3].map(|input| node.input(input).reshape_to(&[2]).range(0, axis - 1..axis));
        let (step, size) = (1.0 / scale, resize.image.size(axis).cast(DType::FLOAT));
        let stretch = if node.flag("antialias") { step.max(1.0) } else { node.builder.scalar(DType::FLOAT, 1.0) };
        let (centres, reach) =
            (((resize.places(axis) + 0.5) * step - step * translation).unsqueeze(&[1]), stretch * radius);
        let firsts = resize.clamped((centres - reach - 0.5).unary(Unary::Ceil), axis);
        let places = rows_from(firsts, (reach.unary(Unary::Ceil) * 2.0 + 1.0).min(size));
        let distances = ((places + 0.5 - centres) * (1.0 / stretch)).unary(Unary::Abs);
        let weights = resize.inside(distances.less(radius).select(weight(distances, radius), 0.0), places, axis);
        let total = weights.reduce(Reduction::Sum, &[1], true);
        let has_weight = total.unary(Unary::Abs).binary(Binary::GreaterEqual, 1000.0 * f64::from(f32::MIN_POSITIVE));
        let is_on_image = centres.max(0.0).min(size).equal(centres);
        Ok([places, has_weight.and(is_on_image).select(weights / total, 0.0)])
    })
}
