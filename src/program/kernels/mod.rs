//! Computes each primitive with TensorFlow's kernels, for folding and for `--verify`.

mod elementwise;
mod image;
mod moves;
mod recurrent;

use super::{Binary, Primitive, Reduction};
use crate::ops::cast::cast;
use crate::ops::{Fact, Operation, copy};
use crate::support::HashMap;
use crate::tensor::{Constant, DType, Tensor, TensorResult};
use elementwise::binary;
pub(crate) use moves::slice_bounds;

/// The values of a constant, with quantized types as the integers that store them.
pub(super) fn plain_tensor(constant: &Constant) -> TensorResult<Tensor> {
    constant.to_tensor()?.with_dtype(constant.dtype().storage())
}

/// The op with the attributes that follow from its inputs.
fn typed(op: impl Into<Operation>, inputs: &[Tensor]) -> Operation {
    op.into().for_inputs(inputs.iter().map(Tensor::dtype))
}

fn call_all(op: impl Into<Operation>, inputs: &[&Tensor]) -> TensorResult<Vec<Tensor>> {
    let inputs: Vec<_> = inputs.iter().copied().cloned().collect();
    typed(op, &inputs).evaluate(&inputs)
}

fn call(op: impl Into<Operation>, inputs: &[&Tensor]) -> TensorResult<Tensor> {
    Ok(call_all(op, inputs)?.swap_remove(0))
}

fn int(number: usize) -> Tensor {
    Tensor::scalar(number as i32)
}

fn ints(numbers: &[usize]) -> Tensor {
    Tensor::vector(numbers.iter().map(|&number| number as i32).collect())
}

/// A primitive on tensors that holds no block and draws nothing. The builder has checked the inputs' types.
pub(super) fn evaluate(primitive: &Primitive, inputs: &[Tensor]) -> TensorResult<Vec<Tensor>> {
    let all: Vec<_> = inputs.iter().collect();
    let x = all[0];
    let indices = |tensor: &Tensor| cast(tensor, DType::INT64);
    Ok(vec![match primitive {
        Primitive::Unary(kind) => elementwise::unary(*kind, x)?,
        Primitive::Binary(kind) => binary(*kind, x, all[1])?,
        Primitive::Select => call("SelectV2", &all)?,
        Primitive::Cast(dtype) => cast(x, *dtype)?,
        Primitive::Dequantize { axis } => dequantize(x, all[1], all[2], *axis)?,
        Primitive::Reduce { kind, axes, keep_dims } => reduce(*kind, x, axes, *keep_dims)?,
        Primitive::ArgMax { axis, smallest } => call(if *smallest { "ArgMin" } else { "ArgMax" }, &[x, &int(*axis)])?,
        Primitive::CumSum { axis, exclusive, reverse } => {
            call(Operation::new("Cumsum").with("exclusive", *exclusive).with("reverse", *reverse), &[x, &int(*axis)])?
        }
        Primitive::TopK => {
            let found = call_all("TopKV2", &[x, &cast(&all[1].reshaped(&[])?, DType::INT32)?])?;
            return Ok(vec![found[0].clone(), indices(&found[1])?]);
        }
        Primitive::Softmax { axis, log } => {
            let mut order: Vec<_> = (0..x.rank()).collect();
            order.swap(*axis, x.rank() - 1);
            let result = call(if *log { "LogSoftmax" } else { "Softmax" }, &[&copy::transpose(x, &order)?])?;
            copy::transpose(&result, &order)?
        }
        Primitive::LayerNorm { axis, epsilon } => layer_norm(x, all[1], all[2], *axis, *epsilon)?,
        Primitive::MatMul => {
            let product = call("BatchMatMulV2", &all[..2])?;
            all.get(2).map_or(Ok(product.clone()), |bias| binary(Binary::Add, &product, bias))?
        }
        Primitive::Determinant => determinants(x)?,
        Primitive::Recurrent(recurrence) => return recurrent::evaluate(recurrence, inputs),
        Primitive::Image(op, layout) => image::evaluate(op, *layout, inputs)?,
        Primitive::Shape => indices(&ints(x.dims()))?,
        Primitive::Split { axis, sizes } => {
            ensure!(sizes.iter().sum::<usize>() == x.dims()[*axis], "the parts do not add up to {}", x.dims()[*axis]);
            let starts = sizes.iter().scan(0, |next, size| Some(std::mem::replace(next, *next + size)));
            return starts.zip(sizes).map(|(start, &size)| copy::along(x, *axis, start, size, 1)).collect();
        }
        Primitive::Range => call("Range", &all)?,
        Primitive::NonZero => copy::transpose(&call("Where", &all)?, &[1, 0])?,
        Primitive::Unique => return call_all(Operation::new("UniqueWithCounts").with("out_idx", DType::INT64), &all),
        Primitive::SuppressBoxes => suppress_boxes(inputs)?,
        Primitive::Lookup { keys, values, default } => look_up(x, keys, values, default)?,
        _ => moves::evaluate(primitive, &all)?,
    }])
}

/// The length of a range from its start, limit and step.
pub(super) fn range_len(bounds: &[Tensor]) -> Option<usize> {
    let facts: Vec<_> = bounds.iter().cloned().map(Fact::constant).collect();
    typed("Range", bounds).infer(&facts).first()?.shape.dim(0)
}

fn dequantize(stored: &Tensor, scale: &Tensor, zero: &Tensor, axis: usize) -> TensorResult<Tensor> {
    let along = |setting: &Tensor| {
        let trailing = if setting.rank() == 0 { 0 } else { stored.rank() - axis - 1 };
        cast(setting, scale.dtype())?.reshaped(&[setting.dims(), &vec![1; trailing]].concat())
    };
    binary(Binary::Mul, &binary(Binary::Sub, &cast(stored, scale.dtype())?, &along(zero)?)?, &along(scale)?)
}

fn reduce(kind: Reduction, x: &Tensor, axes: &[usize], keep_dims: bool) -> TensorResult<Tensor> {
    let op = match kind {
        Reduction::Sum => "Sum",
        Reduction::Mean => "Mean",
        Reduction::Prod => "Prod",
        Reduction::Max => "Max",
        Reduction::Min => "Min",
    };
    call(Operation::new(op).with("keep_dims", keep_dims), &[x, &ints(axes)])
}

fn layer_norm(x: &Tensor, scale: &Tensor, shift: &Tensor, axis: usize, epsilon: f32) -> TensorResult<Tensor> {
    let (mut values, scale, shift) = (x.to_f64s()?, scale.to_f64s()?, shift.to_f64s()?);
    let len: usize = x.dims()[axis..].iter().product();
    ensure!(scale.len() == len && shift.len() == len, "the scale and the shift must have {len} elements");
    for group in values.chunks_mut(len.max(1)) {
        let mean = group.iter().sum::<f64>() / len as f64;
        let variance = group.iter().map(|value| (value - mean).powi(2)).sum::<f64>() / len as f64;
        let deviation = (variance + f64::from(epsilon)).sqrt();
        for (at, value) in group.iter_mut().enumerate() {
            *value = (*value - mean) / deviation * scale[at] + shift[at];
        }
    }
    Tensor::from_f64s(x.dtype(), x.dims(), &values)
}

fn determinants(x: &Tensor) -> TensorResult<Tensor> {
    let (batch, size) = (&x.dims()[..x.rank() - 2], x.dims()[x.rank() - 1]);
    ensure!(x.dims()[x.rank() - 2] == size, "the matrices are not square");
    let mut values = x.to_f64s()?;
    let mut results = vec![1.0; batch.iter().product()];
    for (matrix, result) in values.chunks_mut((size * size).max(1)).zip(&mut results) {
        for column in 0..size {
            let weight = |&row: &usize| matrix[row * size + column].abs();
            let pivot = (column..size).max_by(|a, b| weight(a).total_cmp(&weight(b))).unwrap_or(column);
            (0..size).for_each(|at| matrix.swap(column * size + at, pivot * size + at));
            let lead = matrix[column * size + column];
            *result *= if pivot == column { lead } else { -lead };
            for row in (column + 1..size).take_while(|_| lead != 0.0) {
                let factor = matrix[row * size + column] / lead;
                (column..size).for_each(|at| matrix[row * size + at] -= factor * matrix[column * size + at]);
            }
        }
    }
    Tensor::from_f64s(x.dtype(), batch, &results)
}

fn suppress_boxes(inputs: &[Tensor]) -> TensorResult<Tensor> {
    let [boxes, scores, most, overlap, least_score] = inputs else { fail!("an input is missing") };
    let most = int(most.to_i64()?.clamp(0, i32::MAX.into()) as usize);
    let (overlap, least_score) = (overlap.reshaped(&[])?, least_score.reshaped(&[])?);
    let row = |tensor: &Tensor, index| copy::along(tensor, 0, index, 1, 1)?.reshaped(&tensor.dims()[1..]);
    ensure!(boxes.dims()[0] == scores.dims()[0], "the boxes and the scores have different batches");
    let mut rows = Vec::new();
    for batch in 0..scores.dims()[0] {
        let (boxes, scores) = (row(boxes, batch)?, row(scores, batch)?);
        for class in 0..scores.dims()[0] {
            let kept = call("NonMaxSuppressionV3", &[&boxes, &row(&scores, class)?, &most, &overlap, &least_score])?;
            rows.extend(kept.to_i64s()?.into_iter().flat_map(|index| [batch as i64, class as i64, index]));
        }
    }
    Tensor::new(&[rows.len() / 3, 3], rows)
}

fn look_up(x: &Tensor, keys: &Constant, values: &Constant, default: &Constant) -> TensorResult<Tensor> {
    let words = |tensor: &Tensor| -> TensorResult<Vec<Vec<u8>>> {
        match tensor.dtype().size() {
            Some(size) => Ok(tensor.as_bytes()?.chunks(size).map(Vec::from).collect()),
            None => Ok(tensor.values::<bytes::Bytes>()?.iter().map(|word| word.to_vec()).collect()),
        }
    };
    let places: HashMap<_, _> = words(&keys.to_tensor()?)?.into_iter().zip(0_i64..).collect();
    let found = words(x)?.iter().map(|key| places.get(key).copied().unwrap_or(keys.len() as i64)).collect();
    let choices = copy::concat(&[&values.to_tensor()?, &default.to_tensor()?.reshaped(&[1])?], 0)?;
    call("GatherV2", &[&choices, &Tensor::new(x.dims(), found)?, &int(0)])
}
