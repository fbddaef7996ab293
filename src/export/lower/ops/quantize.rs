//! Quantizing, dequantizing, and the fake quantization of training. The arithmetic is in TensorFlow's order, since a
//! last bit can move a value to the next level.

use crate::export::lower::site::{Lowering, Site, wrap_axis};
use crate::ops::Attr;
use crate::program::{Binary, Primitive, Reduction, Term, Unary};
use crate::tensor::{DType, TensorResult};

pub(super) const LOWERINGS: &[Lowering] = &[
    Lowering::single(&["Dequantize"], dequantize),
    Lowering::several(&["QuantizeV2"], quantize),
    Lowering::single(&["FakeQuantWithMinMaxArgs"], |node| fake_quant(node, bounds_in(node, ["min", "max"])?)),
    Lowering::single(&["FakeQuantWithMinMaxVars", "FakeQuantWithMinMaxVarsPerChannel"], |node| {
        fake_quant(node, [node.input(1), node.input(2)])
    }),
    Lowering::single(
        &["QuantizeAndDequantize", "QuantizeAndDequantizeV2", "QuantizeAndDequantizeV3", "QuantizeAndDequantizeV4"],
        round_trip,
    ),
];

/// The nearest whole number to a `float` that is not negative, with halves going up.
pub(super) fn rounded_up_from_half(x: Term) -> Term {
    // With a whole half, the sum would carry the number just below a half up to 1.
    (x + f64::from(0.5_f32.next_down())).unary(Unary::Floor)
}

/// Halves go away from zero.
pub(super) fn rounded(x: Term) -> Term {
    rounded_up_from_half(x.unary(Unary::Abs)) * x.unary(Unary::Sign)
}

fn clamped<'b>(x: Term<'b>, low: Term<'b>, high: Term<'b>) -> Term<'b> {
    match low.uniform().zip(high.uniform()) {
        Some((low, high)) if low <= high => x.unary(Unary::Clip { low, high }),
        _ => x.min(high).max(low),
    }
}

fn bounds_in<'b>(node: &Site<'_, 'b>, names: [&str; 2]) -> TensorResult<[Term<'b>; 2]> {
    let bound =
        |name| node.op.required(name, Attr::float).map(|it| node.builder.scalar(node.input(0).dtype(), it.into()));
    Ok([bound(names[0])?, bound(names[1])?])
}

/// The axis of the first input along which each channel has a range of its own.
fn channel_axis(node: &Site) -> TensorResult<Option<usize>> {
    match node.op.attr("axis").and_then(Attr::int) {
        None | Some(-1) => Ok(None),
        Some(axis) => wrap_axis(axis, node.input(0).rank()).map(Some),
    }
}

/// A value for each channel, or one for all, shaped to broadcast with the first input.
fn by_channel<'b>(node: &Site<'_, 'b>, values: Term<'b>, axis: Option<usize>) -> Term<'b> {
    match axis {
        Some(axis) => values.unsqueeze(&(1..node.input(0).rank() - axis).collect::<Vec<_>>()),
        None => values.reshape_to(&[]),
    }
}

/// The number of levels in a unit with which one end of a range reaches `level`, or else the largest number.
fn levels_per_unit(level: f64, bound: Term) -> Term {
    let largest = -super::window::lowest(bound);
    (bound * level).greater(0.0).select(level / bound, largest)
}

#[derive(Clone, Copy, PartialEq)]
enum Mode {
    MinCombined,
    MinFirst,
    Scaled,
}

/// The levels of a quantized type, and the range of floats that an op maps to them.
struct Levels<'b> {
    mode: Mode,
    axis: Option<usize>,
    lowest: f64,
    highest: f64,
    min: Term<'b>,
    max: Term<'b>,
}

impl<'b> Levels<'b> {
    fn of(node: &Site<'_, 'b>) -> TensorResult<Self> {
        let modes = [("MIN_COMBINED", Mode::MinCombined), ("MIN_FIRST", Mode::MinFirst), ("SCALED", Mode::Scaled)];
        let mode = node.op.required("mode", |mode| modes.iter().find(|(name, _)| mode.string() == Some(name)))?.1;
        let (dtype, axis) = (node.op.required("T", Attr::dtype)?, channel_axis(node)?);
        ensure!(dtype.is_quantized(), "{dtype} is not a quantized type");
        ensure!(axis.is_none() || mode != Mode::MinFirst, "MIN_FIRST does not work along an axis");
        let count = 256_f64.powi(dtype.size().unwrap_or(1) as i32);
        let first = if dtype.storage().is_unsigned() { 0.0 } else { -count / 2.0 };
        let lowest = first + f64::from(mode == Mode::Scaled && node.flag("narrow_range"));
        let [min, max] = [1, 2].map(|input| by_channel(node, node.input(input), axis));
        Ok(Self { mode, axis, lowest, highest: first + count - 1.0, min, max })
    }
}

fn dequantize<'b>(node: &Site<'_, 'b>) -> TensorResult<Term<'b>> {
    let (Levels { mode, axis, lowest, highest, min, max }, stored) = (Levels::of(node)?, node.input(0));
    let dtype = node.op.required("dtype", Attr::dtype)?;
    ensure!(dtype == DType::FLOAT || mode == Mode::MinCombined, "this mode cannot give {dtype} values");
    // A value is `(stored - zero) * step + offset`.
    let step = match mode {
        Mode::Scaled if lowest < 0.0 => (min / lowest).max(max / highest),
        Mode::Scaled => max / highest,
        _ => (max - min) / (highest - lowest),
    };
    let (mut zero, mut offset) = match mode {
        Mode::MinCombined => (lowest, Some(min)),
        Mode::MinFirst => (lowest, Some(min.equal(max).select(min, rounded(min / step) * step))),
        Mode::Scaled => (0.0, None),
    };
    // An offset of whole steps moves the zero instead.
    if let Some(whole) = offset
        && let Some(steps) = (whole / step).unary(Unary::Round).uniform()
        && (lowest..=highest).contains(&(zero - steps))
        && (step * steps - whole).uniform() == Some(0.0)
    {
        (zero, offset) = (zero - steps, None);
    }
    let is_positive = step.constant().is_some() && step.greater(0.0).cast(DType::FLOAT).uniform() == Some(1.0);
    // Where `DequantizeLinear` gives a matrix to a product, ONNX Runtime rounds the other factor to 8 bits too.
    let scaled = if stored.dtype().size() == Some(1) && is_positive && stored.rank() != 2 {
        let step = step.reshape_to(if axis.is_some() { &[-1] } else { &[] });
        let zero = node.builder.scalar(stored.dtype(), zero).expand(step.shape());
        stored.apply(Primitive::Dequantize { axis: axis.unwrap_or_default() }, &[step, zero])
    } else if zero == 0.0 {
        stored.cast(DType::FLOAT) * step
    } else {
        (stored.cast(DType::FLOAT) - zero) * step
    };
    Ok(offset.map_or(scaled, |offset| scaled + offset).cast(dtype))
}

fn quantize<'b>(node: &Site<'_, 'b>) -> TensorResult<Vec<Term<'b>>> {
    let (Levels { mode, lowest, highest, min, max, .. }, x) = (Levels::of(node)?, node.input(0));
    let to_even = node.op.required("round_mode", Attr::string)? == "HALF_TO_EVEN";
    ensure!(!to_even || mode == Mode::Scaled, "HALF_TO_EVEN works only in the mode SCALED");
    // The range that is really used holds zero, and is not too narrow.
    let least_width = f64::from(node.op.required("ensure_minimum_range", Attr::float)?);
    let width = min.unary(Unary::Abs).max(max.unary(Unary::Abs)).max(1.0) * least_width;
    let mut min = min.min(0.0);
    let mut max = max.max(min + width).max(0.0);
    let mut factor = (highest - lowest) / (max - min);
    if mode == Mode::Scaled {
        factor = levels_per_unit(lowest, min).min(levels_per_unit(highest, max));
        (min, max) = (lowest / factor, highest / factor);
    }
    let inside = clamped(x, min, max);
    let levels = match mode {
        Mode::MinCombined if lowest < 0.0 => rounded((inside - min) * factor + lowest),
        Mode::MinCombined => (inside - min) * factor + 0.5,
        Mode::MinFirst => rounded(x * factor) - (rounded(min * factor) - lowest),
        Mode::Scaled if to_even => (inside * factor).unary(Unary::Round),
        Mode::Scaled => rounded(inside * factor),
    };
    let dtype = node.op.required("T", Attr::dtype)?.storage();
    // No `float` is the highest `int32`.
    let levels = if dtype == DType::INT32 { levels.cast(DType::DOUBLE) } else { levels };
    let stored = levels.unary(Unary::Clip { low: lowest, high: highest }).cast(dtype);
    Ok(vec![stored, min.reshape(node.input(1).shape()), max.reshape(node.input(2).shape())])
}

fn fake_quant<'b>(node: &Site<'_, 'b>, [min, max]: [Term<'b>; 2]) -> TensorResult<Term<'b>> {
    let bits = node.op.required("num_bits", |bits| bits.int().filter(|bits| (2..=16).contains(bits)))?;
    let (lowest, highest) = (f64::from(node.flag("narrow_range")), f64::from((1 << bits) - 1));
    // A range from 0 to 0 gives zeros. Any width does for it, since its step is 0.
    let is_void = min.equal(0.0).and(max.equal(0.0));
    let width = is_void.select(node.builder.scalar(DType::FLOAT, 1.0), max - min);
    let (step, per_unit) = (width / (highest - lowest), (highest - lowest) / width);
    // The range is nudged so that zero is one of the levels.
    let zero = rounded_up_from_half((lowest - min / step).unary(Unary::Clip { low: lowest, high: highest }));
    let (low, high) = ((lowest - zero) * step, (highest - zero) * step);
    let zero = (-low * per_unit + 0.5).unary(Unary::Floor);
    let levels = ((clamped(node.input(0), low, high) - low) * per_unit - zero + 0.5).unary(Unary::Floor);
    Ok(levels * ((max - min) / (highest - lowest)))
}

fn round_trip<'b>(node: &Site<'_, 'b>) -> TensorResult<Term<'b>> {
    let (x, axis, is_given) = (node.input(0), channel_axis(node)?, node.flag("range_given"));
    ensure!(matches!(x.dtype(), DType::FLOAT | DType::DOUBLE), "it is not exported for {} values", x.dtype());
    let bits = if node.operands.len() == 4 { node.int(3)? } else { node.op.required("num_bits", Attr::int)? };
    ensure!((1..62).contains(&bits), "it cannot have {bits} bits");
    let count = (1_i64 << bits) as f64;
    let (lowest, highest) = if node.flag("signed_input") {
        (f64::from(node.flag("narrow_range")) - count / 2.0, count / 2.0 - 1.0)
    } else {
        (0.0, count - 1.0)
    };
    let [min, max] = if !is_given {
        let others: Vec<_> = (0..x.rank()).filter(|&other| Some(other) != axis).collect();
        [Reduction::Min, Reduction::Max].map(|kind| x.reduce(kind, &others, true))
    } else if node.operands.len() == 1 {
        bounds_in(node, ["input_min", "input_max"])?
    } else {
        [1, 2].map(|input| by_channel(node, node.input(input), axis))
    };
    // One end of the range decides the step, and the other moves out to its last level.
    let (from_min, from_max) = (levels_per_unit(lowest, min), levels_per_unit(highest, max));
    let max_decides = from_max.binary(Binary::LessEqual, from_min);
    let step = max_decides.select(max / highest, min / lowest);
    let (min, max) = (max_decides.select(step * lowest, min), max_decides.select(max, step * highest));
    let scaled = if is_given { clamped(x, min, max) } else { x } * from_min.min(from_max);
    let goes_up = node.op.attr("round_mode").and_then(Attr::string) == Some("HALF_UP");
    Ok(if goes_up { (scaled + 0.5).unary(Unary::Floor) } else { scaled.unary(Unary::Round) } * step)
}
