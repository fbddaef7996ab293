//! Quantizing, dequantizing, and the fake quantization of training. The arithmetic is in `f32` and in TensorFlow's
//! order, since a last bit can move a value to the next level.

use num_traits::{AsPrimitive, Float};

use super::normalize::Channels;
use super::wide::Wide;
use crate::ops::{Attr, Call, Fact, Inference, Operation, Semantics};
use crate::tensor::{DType, Tensor, TensorResult};

pub(in crate::ops) const OPS: &[Semantics] = &[
    Semantics::new("FakeQuantWithMinMaxArgs", input_shape, fake_quant),
    Semantics::new("FakeQuantWithMinMaxVars", input_shape, fake_quant),
    Semantics::new("FakeQuantWithMinMaxVarsPerChannel", input_shape, fake_quant),
    Semantics::new("QuantizeAndDequantize", input_shape, round_trip),
    Semantics::new("QuantizeAndDequantizeV2", input_shape, round_trip),
    Semantics::new("QuantizeAndDequantizeV3", input_shape, round_trip),
    Semantics::new("QuantizeAndDequantizeV4", input_shape, round_trip),
    Semantics::new("Dequantize", input_shape, dequantize),
    Semantics::new("QuantizeV2", input_shape, quantize),
];

/// The first input's shape. A range that follows has the shape of the range that came in.
fn input_shape(node: &Inference) -> Option<Vec<Fact>> {
    Some(node.inputs.iter().map(|input| Fact::sized(input.sizes())).collect())
}

/// The minimum and maximum of each channel along `axis`, or of the whole tensor.
fn ranges(call: &Call, axis: Option<usize>) -> TensorResult<(Channels, Vec<(f32, f32)>)> {
    let (min, max) = (&call.inputs[1], &call.inputs[2]);
    let Some(axis) = axis else { return Ok((Channels::ONE, vec![(min.item()?, max.item()?)])) };
    let channels = Channels::along(&call.inputs[0], axis)?;
    Ok((channels, channels.read(min)?.into_iter().zip(channels.read(max)?).collect()))
}

/// Unlike `f32::clamp`, this takes any bounds. NaN stays.
pub(super) fn clamp<T: PartialOrd>(value: T, low: T, high: T) -> T {
    let value = if value > high { high } else { value };
    if value < low { low } else { value }
}

fn fake_quant(call: &Call) -> TensorResult<Vec<Tensor>> {
    let input = &call.inputs[0];
    let (channels, ranges) = match call.op.name() {
        "FakeQuantWithMinMaxArgs" => {
            let (min, max) = (call.op.required("min", Attr::float)?, call.op.required("max", Attr::float)?);
            ensure!(min.lt(&max), "the minimum {min} is not below the maximum {max}");
            (Channels::ONE, vec![(min, max)])
        }
        "FakeQuantWithMinMaxVars" => {
            ensure!(call.inputs[1..].iter().all(|bound| bound.rank() == 0), "the minimum and maximum must be scalars");
            ranges(call, None)?
        }
        _ => ranges(call, Some(input.rank().saturating_sub(1)))?,
    };
    let bits = call.op.required("num_bits", Attr::int)?;
    ensure!((2..=16).contains(&bits), "`num_bits` must be from 2 to 16, not {bits}");
    let (lowest, highest) = (f32::from(call.op.required("narrow_range", Attr::bool)?), ((1 << bits) - 1) as f32);

    // The range is nudged so that zero is one of the levels.
    let rounding = |(min, max): (f32, f32)| {
        let (step, per_unit) = ((max - min) / (highest - lowest), (highest - lowest) / (max - min));
        let zero = clamp(lowest - min / step, lowest, highest).round();
        let (low, high) = ((lowest - zero) * step, (highest - zero) * step);
        let zero = (-low * per_unit + 0.5).floor();
        move |value| match (min, max) {
            (0.0, 0.0) => 0.0,
            _ => ((clamp(value, low, high) - low) * per_unit - zero + 0.5).floor() * step,
        }
    };
    let roundings: Vec<_> = ranges.into_iter().map(rounding).collect();
    Ok(vec![Tensor::new(input.dims(), channels.map(input.values()?, &roundings, |value, round| round(value)))?])
}

fn round_trip(call: &Call) -> TensorResult<Vec<Tensor>> {
    Ok(vec![match call.inputs[0].dtype() {
        DType::FLOAT => rounded_to_levels::<f32>(call)?,
        DType::DOUBLE => rounded_to_levels::<f64>(call)?,
        dtype => fail!("{dtype} values are not supported here"),
    }])
}

/// The lowest and the highest level of a `QuantizeAndDequantize` op.
fn end_levels(call: &Call) -> TensorResult<[f64; 2]> {
    let bits = if call.inputs.len() == 4 { call.number(3)? as i64 } else { call.op.required("num_bits", Attr::int)? };
    ensure!((1..62).contains(&bits), "there cannot be {bits} bits");
    let count = (1_i64 << bits) as f64;
    if !call.op.required("signed_input", Attr::bool)? {
        return Ok([0.0, count - 1.0]);
    }
    let is_narrow = call.op.attr("narrow_range").and_then(Attr::bool) == Some(true);
    Ok([f64::from(is_narrow) - count / 2.0, count / 2.0 - 1.0])
}

/// The range of each channel, as a `QuantizeAndDequantize` op is given it.
fn given_ranges<T: Wide + Float>(call: &Call, channels: Channels) -> TensorResult<Vec<(T, T)>> {
    let bounds = |input: usize, name: &str| match call.inputs.get(input) {
        Some(bounds) => channels.read::<T>(&bounds.reshaped(&[bounds.len()])?),
        None => channels.read::<T>(&Tensor::vector(vec![call.op.required(name, Attr::float)?])),
    };
    let ranges: Vec<_> = bounds(1, "input_min")?.into_iter().zip(bounds(2, "input_max")?).collect();
    ensure!(ranges.iter().all(|(min, max)| min <= max), "a maximum is below its minimum");
    Ok(ranges)
}

fn rounded_to_levels<T: Wide + Float>(call: &Call) -> TensorResult<Tensor>
where
    f64: AsPrimitive<T>,
{
    let (input, is_given) = (&call.inputs[0], call.op.required("range_given", Attr::bool)?);
    let channels = match call.op.attr("axis").and_then(Attr::int) {
        None | Some(-1) => Channels::ONE,
        Some(axis) => Channels::along(input, call.valid(axis.try_into().ok())?)?,
    };
    let (values, [lowest, highest]) = (T::read(input)?, end_levels(call)?.map(AsPrimitive::<T>::as_));
    let ranges = if is_given {
        given_ranges(call, channels)?
    } else {
        let mut ranges = vec![(T::infinity(), T::neg_infinity()); channels.count.min(values.len())];
        for (position, &value) in values.iter().enumerate() {
            let range = &mut ranges[channels.at(position)];
            *range = (range.0.min(value), range.1.max(value));
        }
        ranges
    };
    let ties_go_up = call.op.attr("round_mode").and_then(Attr::string) == Some("HALF_UP");
    let half: T = 0.5.as_();
    let round = |value: T| match value - value.floor() {
        fraction if fraction != half => value.round(),
        _ if ties_go_up => value.ceil(),
        _ => (value * half).round() / half,
    };

    // One end of the range decides the step, and the other moves out to its last level.
    let rounding = |(min, max): (T, T)| {
        let per_unit = |level: T, bound: T| if level * bound > T::zero() { level / bound } else { T::max_value() };
        let (from_min, from_max) = (per_unit(lowest, min), per_unit(highest, max));
        if from_min < from_max {
            [min, highest * (min / lowest), from_min, min / lowest]
        } else {
            [lowest * (max / highest), max, from_max, max / highest]
        }
    };
    let roundings: Vec<_> = ranges.into_iter().map(rounding).collect();
    let rounded = channels.map(&values, &roundings, |value, &[min, max, per_unit, step]| {
        round(if is_given { clamp(value, min, max) } else { value } * per_unit) * step
    });
    T::write(input.dtype(), input.dims(), rounded)
}

#[derive(Clone, Copy, PartialEq)]
enum Mode {
    MinCombined,
    MinFirst,
    Scaled,
}

/// How floats map to the levels of a quantized type.
struct Scheme {
    mode: Mode,
    axis: Option<usize>,
    lowest: f32,
    highest: f32,
}

impl Scheme {
    fn of(op: &Operation, dtype: DType) -> TensorResult<Self> {
        let mode = match op.required("mode", Attr::string)? {
            "MIN_COMBINED" => Mode::MinCombined,
            "MIN_FIRST" => Mode::MinFirst,
            "SCALED" => Mode::Scaled,
            other => fail!("there is no mode `{other}`"),
        };
        let (mut lowest, highest) = match dtype {
            DType::QUINT8 => (0.0, u8::MAX.into()),
            DType::QUINT16 => (0.0, u16::MAX.into()),
            DType::QINT8 => (i8::MIN.into(), i8::MAX.into()),
            DType::QINT16 => (i16::MIN.into(), i16::MAX.into()),
            DType::QINT32 => (i32::MIN as f32, i32::MAX as f32),
            _ => fail!("{dtype} is not a quantized type"),
        };
        if mode == Mode::Scaled && op.required("narrow_range", Attr::bool)? {
            lowest += 1.0;
        }
        let axis = op.required("axis", |axis| axis.int().filter(|&axis| axis >= -1))?.try_into().ok();
        ensure!(axis.is_none() || mode != Mode::MinFirst, "MIN_FIRST does not work along an axis");
        Ok(Self { mode, axis, lowest, highest })
    }

    fn is_signed(&self) -> bool {
        self.lowest < 0.0
    }

    fn steps(&self) -> f32 {
        self.highest - self.lowest
    }

    /// The shift, factor and offset that take a level to its value.
    fn decoding(&self, (min, max): (f32, f32)) -> [f32; 3] {
        let step = (max - min) / self.steps();
        match self.mode {
            Mode::MinCombined => [-self.lowest, step, min],
            Mode::MinFirst if min == max => [0.0, 0.0, min],
            Mode::MinFirst => [0.0, step, (min / step).round() * step - self.lowest * step],
            Mode::Scaled if self.is_signed() => [0.0, (min / self.lowest).max(max / self.highest), 0.0],
            Mode::Scaled => [0.0, max / self.highest, 0.0],
        }
    }

    /// The range that is really used, which holds zero and is not too narrow, and the levels in a unit.
    fn encoding(&self, (min, max): (f32, f32), least_width: f32) -> [f32; 3] {
        let width = min.abs().max(max.abs()).max(1.0) * least_width;
        let min = min.min(0.0);
        let max = max.max(min + width).max(0.0);
        if self.mode != Mode::Scaled {
            return [min, max, self.steps() / (max - min)];
        }
        let side = |level: f32, bound: f32| if level * bound > 0.0 { level / bound } else { f32::MAX };
        let factor = side(self.lowest, min).min(side(self.highest, max));
        [self.lowest / factor, self.highest / factor, factor]
    }
}

fn dequantize(call: &Call) -> TensorResult<Vec<Tensor>> {
    let (input, dtype) = (&call.inputs[0], call.op.required("dtype", Attr::dtype)?);
    let scheme = Scheme::of(call.op, input.dtype())?;
    let supported = dtype == DType::FLOAT || (dtype, scheme.mode) == (DType::BFLOAT16, Mode::MinCombined);
    ensure!(supported, "this mode cannot give {dtype} values");
    let (channels, ranges) = ranges(call, scheme.axis)?;
    let decodings: Vec<_> = ranges.into_iter().map(|range| scheme.decoding(range)).collect();
    let decode = |level: f32, [shift, factor, offset]: &[f32; 3]| (level + shift) * factor + offset;
    Ok(vec![f32::write(dtype, input.dims(), channels.map(&f32::read(input)?, &decodings, decode))?])
}

fn quantize(call: &Call) -> TensorResult<Vec<Tensor>> {
    let (input, dtype) = (&call.inputs[0], call.op.required("T", Attr::dtype)?);
    let scheme = Scheme::of(call.op, dtype)?;
    let to_even = call.op.required("round_mode", Attr::string)? == "HALF_TO_EVEN";
    ensure!(!to_even || scheme.mode == Mode::Scaled, "HALF_TO_EVEN works only in the mode SCALED");
    let least_width = call.op.required("ensure_minimum_range", Attr::float)?;
    let (channels, ranges) = ranges(call, scheme.axis)?;
    ensure!(!ranges.iter().any(|(min, max)| max < min), "a maximum is below its minimum");
    let encodings: Vec<_> = ranges.into_iter().map(|range| scheme.encoding(range, least_width)).collect();

    let levels = channels.map(input.values::<f32>()?, &encodings, |value, &[min, max, factor]| {
        let inside = clamp(value, min, max);
        f64::from(match scheme.mode {
            Mode::MinCombined if scheme.is_signed() => ((inside - min) * factor + scheme.lowest).round(),
            Mode::MinCombined => (inside - min) * factor + 0.5,
            Mode::MinFirst => (value * factor).round() - ((min * factor).round() - scheme.lowest),
            Mode::Scaled if to_even => (inside * factor).round_ties_even(),
            Mode::Scaled => (inside * factor).round(),
        })
    });
    let bound = |side: usize| Tensor::new(call.inputs[1 + side].dims(), encodings.iter().map(|it| it[side]).collect());
    Ok(vec![Tensor::from_f64s(dtype, input.dims(), &levels)?, bound(0)?, bound(1)?])
}
