//! The eight-bit ops. Each tensor of levels comes with the floats that its lowest and highest level stand for.
//!
//! The results are those of TensorFlow's kernels on x86, level for level.

mod range;

use super::flops;
use super::resize::{Axis, Resize};
use super::window::{Padding, Window};
use crate::ops::broadcast::{broadcast_dims, zip};
use crate::ops::cast::cast;
use crate::ops::copy::along;
use crate::ops::declare::{require, scalar_fact};
use crate::ops::{Attr, Call, Fact, Inference, Operation, Semantics, Size};
use crate::tensor::{DType, Tensor, TensorResult};
use range::Range;

pub(in crate::ops) const OPS: &[Semantics] = &[
    Semantics::new("QuantizedConv2D", |node| plain_facts(node, 2), convolve)
        .costs(|node, outputs| plain_cost(node, outputs, flops::convolution)),
    Semantics::new("QuantizedMatMul", |node| plain_facts(node, 2), multiply_matrices)
        .costs(|node, outputs| plain_cost(node, outputs, flops::product)),
    Semantics::new("QuantizedMul", |node| plain_facts(node, 2), multiply),
    Semantics::new("QuantizedAdd", |node| plain_facts(node, 2), add),
    Semantics::new("QuantizedBiasAdd", |node| plain_facts(node, 2), add_bias),
    Semantics::new("QuantizedRelu", same_facts, |call| rectify(call, None)),
    Semantics::new("QuantizedRelu6", same_facts, |call| rectify(call, Some(6.0))),
    Semantics::new("QuantizedMaxPool", |node| plain_facts(node, 1), pool),
    Semantics::new("QuantizedAvgPool", |node| plain_facts(node, 1), pool),
    Semantics::new("QuantizedReshape", |node| plain_facts(node, 2), reshape),
    Semantics::new("QuantizedResizeBilinear", |node| plain_facts(node, 2), resize),
    Semantics::new("QuantizedConcat", |node| plain_facts(node, node.inputs.len() / 3 + 1), concatenate),
    Semantics::new(
        "RequantizationRange",
        |_| Some(vec![scalar_fact(); 2]),
        |call| {
            let Range { min, max, .. } = used_range(call)?;
            Ok(vec![Tensor::scalar(min), Tensor::scalar(max)])
        },
    ),
    Semantics::new("Requantize", same_facts, requantize),
    Semantics::new("QuantizeDownAndShrinkRange", same_facts, |call| narrow(call, used_range(call)?)),
];

/// The float op that an eight-bit one stands for, in no type of its own.
fn plain(op: &Operation) -> Operation {
    let mut plain = Operation::with_attrs(op.name().trim_start_matches("Quantized"), op.attrs().clone());
    plain.attrs_mut().remove("T");
    plain
}

fn with_range_facts(levels: &Fact) -> Vec<Fact> {
    vec![Fact::sized(levels.sizes()), scalar_fact(), scalar_fact()]
}

fn same_facts(node: &Inference) -> Option<Vec<Fact>> {
    Some(with_range_facts(&node.inputs[0]))
}

/// The shape that the float op gives for the first `operands` inputs.
fn plain_facts(node: &Inference, operands: usize) -> Option<Vec<Fact>> {
    Some(with_range_facts(plain(node.op).infer(node.inputs.get(..operands)?).first()?))
}

fn plain_cost(
    node: &Inference,
    outputs: &[Fact],
    cost: fn(&Inference, &[Fact]) -> Option<Vec<Size>>,
) -> Option<Vec<Size>> {
    cost(&Inference { op: &plain(node.op), inputs: node.inputs.get(..2)? }, outputs)
}

fn run_plain(call: &Call, operands: &[Tensor]) -> TensorResult<Tensor> {
    Ok(plain(call.op).evaluate(operands)?.remove(0))
}

fn require_dtypes(tensors: &[Tensor], allowed: &[DType]) -> TensorResult<()> {
    for dtype in tensors.iter().map(Tensor::dtype) {
        ensure!(allowed.contains(&dtype), "{dtype} values are not supported here");
    }
    Ok(())
}

/// A tensor of `dtype` with each level changed. Levels that do not fit wrap.
fn map_levels(levels: &Tensor, dtype: DType, change: impl Fn(i64) -> i64) -> TensorResult<Tensor> {
    let changed: Vec<_> = levels.to_i64s()?.into_iter().map(change).collect();
    Tensor::from_i64s(dtype.storage(), levels.dims(), &changed)?.with_dtype(dtype)
}

/// The ranges of the two unsigned eight-bit operands of an op.
fn operand_ranges(call: &Call) -> TensorResult<[Range; 2]> {
    require_dtypes(&call.inputs[..2], &[DType::QUINT8])?;
    Ok([Range::of(call, 0, 2)?, Range::of(call, 1, 4)?])
}

fn wide_operand_ranges(call: &Call) -> TensorResult<[Range; 2]> {
    let ranges = operand_ranges(call)?;
    ensure!(ranges.iter().all(|range| range.max > range.min), "a maximum is not above its minimum");
    Ok(ranges)
}

/// Runs the float op on each level's distance from that of zero. Doubles hold these sums of products exactly.
fn products(call: &Call, operands: [&Tensor; 2], ranges: [Range; 2]) -> TensorResult<Vec<Tensor>> {
    let centred = |index: usize| {
        let zero = i64::from(ranges[index].unbounded_level(0.0) as i32);
        cast(&map_levels(operands[index], DType::INT64, |level| level - zero)?, DType::DOUBLE)
    };
    let sums = cast(&run_plain(call, &[centred(0)?, centred(1)?])?, DType::INT64)?;
    Ok(Range::of_products(ranges[0], ranges[1])?.around(cast(&sums, DType::QINT32)?))
}

fn convolve(call: &Call) -> TensorResult<Vec<Tensor>> {
    let (ranges, window) = (operand_ranges(call)?, Window::of(call.op)?);
    let (mut image, filter) = (call.inputs[0].clone(), &call.inputs[1]);
    call.valid(require(image.rank() == 4 && filter.rank() == 4 && image.dims()[3] == filter.dims()[2]))?;
    let stride = window.slides[0].stride;
    let is_plain = window.slides.iter().all(|slide| slide.stride == stride && slide.dilation == 1);
    ensure!(is_plain, "the strides of rows and columns must be equal, with no dilation");
    for (index, slide) in window.slides.iter().enumerate() {
        let (size, taps) = (image.dims()[index + 1], filter.dims()[index]);
        let stops = slide.output(size, taps)?;
        ensure!(stops > 0 && !image.is_empty(), "the result is empty");
        let has_zero = ranges[0].unbounded_level(0.0) <= u8::MAX.into();
        ensure!(has_zero || slide.pads(size, taps)? == (0, 0), "the padding has no level in the input's range");
        // Unlike the float kernel, this one centres windows that leave pixels over.
        let spare = size.saturating_sub((stops - 1) * stride + taps);
        let skipped = if slide.padding == Padding::Valid { spare.saturating_sub(1) / 2 } else { spare / 2 };
        if skipped > 0 {
            image = along(&image, index + 1, skipped, size - skipped, 1)?;
        }
    }
    products(call, [&image, filter], ranges)
}

fn multiply_matrices(call: &Call) -> TensorResult<Vec<Tensor>> {
    products(call, [&call.inputs[0], &call.inputs[1]], wide_operand_ranges(call)?)
}

/// TensorFlow's kernels repeat the smaller operand along the leading axes, whatever the shapes ask for.
fn require_repeats(call: &Call) -> TensorResult<()> {
    let (left, right) = (call.inputs[0].dims(), call.inputs[1].dims());
    let dims = broadcast_dims(left, right)?;
    let repeats = |own: &[usize]| dims.ends_with(&own[own.iter().take_while(|&&size| size == 1).count()..]);
    ensure!(repeats(left) && repeats(right), "eight-bit ops cannot broadcast {left:?} with {right:?}");
    Ok(())
}

fn multiply(call: &Call) -> TensorResult<Vec<Tensor>> {
    require_repeats(call)?;
    multiply_matrices(call)
}

fn sums(left: &Tensor, right: &Tensor, range: Range) -> TensorResult<Vec<Tensor>> {
    Ok(range.around(zip(left, right, i32::wrapping_add)?.with_dtype(DType::QINT32)?))
}

fn add(call: &Call) -> TensorResult<Vec<Tensor>> {
    const HEADROOM: f32 = 16_384.0;
    require_repeats(call)?;
    let ranges = wide_operand_ranges(call)?;
    let target = Range::of_sums(ranges[0], ranges[1], HEADROOM)?;
    // One operand of a single element is converted exactly.
    let single = call.inputs[..2].iter().position(|operand| operand.len() == 1);
    let widened = |index: usize| {
        let (levels, range) = (&call.inputs[index], ranges[index]);
        if single == Some(index) {
            map_levels(levels, DType::INT32, |level| target.level(range.value(level)))
        } else {
            map_levels(levels, DType::INT32, range.widener(target))
        }
    };
    sums(&widened(0)?, &widened(1)?, target)
}

fn add_bias(call: &Call) -> TensorResult<Vec<Tensor>> {
    const HEADROOM: f32 = 131_072.0;
    let (input, bias) = (&call.inputs[0], &call.inputs[1]);
    require_dtypes(&call.inputs[..2], &[DType::QUINT8, DType::QINT8])?;
    call.valid(require(input.rank() >= 2 && !bias.is_empty() && bias.dims() == &input.dims()[input.rank() - 1..]))?;
    let (input_range, bias_range) = (Range::of(call, 0, 2)?, Range::of(call, 1, 4)?);
    let target = Range::of_sums(input_range, bias_range, HEADROOM)?;
    let (convert_bias, zero) = (bias_range.converter(target), target.level(0.0));
    let bias = map_levels(bias, DType::INT32, |level| convert_bias(level) + zero)?;
    sums(&map_levels(input, DType::INT32, input_range.converter(target))?, &bias, target)
}

fn rectify(call: &Call, ceiling: Option<f32>) -> TensorResult<Vec<Tensor>> {
    let (input, range) = (&call.inputs[0], Range::of(call, 0, 1)?);
    let (least, most) = (range.level(0.0), ceiling.map_or(i64::MAX, |ceiling| range.level(ceiling)));
    Ok(range.around(map_levels(input, input.dtype(), |level| level.max(least).min(most))?))
}

/// An average is rounded down.
fn pool(call: &Call) -> TensorResult<Vec<Tensor>> {
    require_dtypes(&call.inputs[..1], &[DType::QUINT8])?;
    let pooled = plain(call.op).with("T", DType::DOUBLE).evaluate(&[cast(&call.inputs[0], DType::DOUBLE)?])?.remove(0);
    Ok(Range::of(call, 0, 1)?.around(Tensor::from_f64s(DType::QUINT8, pooled.dims(), pooled.values()?)?))
}

fn reshape(call: &Call) -> TensorResult<Vec<Tensor>> {
    Ok(Range::of(call, 0, 2)?.around(run_plain(call, &call.inputs[..2])?))
}

fn resize(call: &Call) -> TensorResult<Vec<Tensor>> {
    let (images, dtype) = (&call.inputs[0], call.inputs[0].dtype());
    call.valid(require(call.inputs[2..].iter().all(|bound| bound.rank() == 0)))?;
    let resized = match dtype {
        DType::QUINT8 => resize_in_fixed_point(call)?,
        DType::FLOAT => run_plain(call, &[images.clone(), call.inputs[1].clone()])?,
        _ => fail!("{dtype} values are not supported here"),
    };
    Ok([&[resized], &call.inputs[2..]].concat())
}

fn resize_in_fixed_point(call: &Call) -> TensorResult<Tensor> {
    // The number of places between two pixels.
    let one: i64 = 1 << 7;
    let (images, resize) = (&call.inputs[0], Resize::of(call, DType::INT64)?);
    let levels = resize.sample(&images.to_i64s()?, Axis::linear, |image, rows, columns| {
        let [down, across] = [rows.2, columns.2].map(|fraction| (fraction * one as f32) as i64);
        let [top, bottom] = [rows.0, rows.1].map(|row| {
            let (left, right) = (image[resize.offset(row, columns.0)], image[resize.offset(row, columns.1)]);
            left * one + (right - left) * across
        });
        (top + (bottom - top) / one * down + one / 2) / one
    });
    Tensor::from_i64s(images.dtype().storage(), &resize.dims(), &levels)?.with_dtype(images.dtype())
}

/// The axis comes first, then all the parts, all their minima and all their maxima.
fn concatenate(call: &Call) -> TensorResult<Vec<Tensor>> {
    let count = call.inputs.len() / 3;
    ensure!(count > 0 && call.number(0)? >= 0.0, "there is nothing to join, or the axis is negative");
    let (parts, dtype) = (&call.inputs[1..=count], call.inputs[1].dtype());
    let range =
        |part: usize| Range::new(dtype, call.inputs[count + part].item()?, call.inputs[2 * count + part].item()?);
    let ranges: Vec<_> = (1..=count).map(range).collect::<TensorResult<_>>()?;
    let (min, max) = ranges.iter().fold((0.0, f32::MIN), |(min, max), range| (range.min.min(min), range.max.max(max)));
    // Signed levels get a range that is the same on both sides of zero.
    let (min, max) = if dtype.storage().is_unsigned() { (min, max) } else { (min.min(-max), max.max(-min)) };
    let (target, mut operands) = (Range::new(dtype, min, max)?, vec![call.inputs[0].clone()]);
    for (part, range) in parts.iter().zip(ranges) {
        operands.push(if range == target { part.clone() } else { map_levels(part, dtype, range.converter(target))? });
    }
    Ok(target.around(run_plain(call, &operands)?))
}

/// The narrowest eight-bit range that starts at zero or below and holds all values of a 32-bit tensor.
fn used_range(call: &Call) -> TensorResult<Range> {
    let (levels, range) = (call.inputs[0].values::<i32>()?, Range::of(call, 0, 1)?);
    let (least, most) = (levels.iter().min().unwrap_or(&i32::MAX), levels.iter().max().unwrap_or(&i32::MIN));
    Range::new(DType::QUINT8, range.value((*least).into()).min(0.0), range.value((*most).into()))
}

fn requantize(call: &Call) -> TensorResult<Vec<Tensor>> {
    let (min, max) = (call.number(3)? as f32, call.number(4)? as f32);
    let is_range = min <= 0.0 && max >= min;
    ensure!(is_range, "the new range must start at zero or below and not end before that, but is [{min}, {max}]");
    narrow(call, Range::new(call.op.required("out_type", Attr::dtype)?, min, max)?)
}

fn narrow(call: &Call, target: Range) -> TensorResult<Vec<Tensor>> {
    require_dtypes(&call.inputs[..1], &[DType::QINT32])?;
    Ok(target.around(map_levels(&call.inputs[0], DType::QUINT8, Range::of(call, 0, 1)?.narrower(target))?))
}
