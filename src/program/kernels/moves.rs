//! The primitives that only move elements.

use super::elementwise::binary;
use super::{call, int, ints};
use crate::ops::cast::cast;
use crate::ops::{Operation, copy};
use crate::program::{Binary, Combine, PadMode, Primitive};
use crate::tensor::{DType, Tensor, TensorResult};

pub(super) fn evaluate(primitive: &Primitive, inputs: &[&Tensor]) -> TensorResult<Tensor> {
    let x = inputs[0];
    match primitive {
        Primitive::Reshape { kept } => {
            let sizes = x.dims()[..*kept].iter().map(|&size| size as i64).chain(inputs[1].to_i64s()?);
            call("Reshape", &[x, &Tensor::vector(sizes.collect())])
        }
        Primitive::Squeeze(axes) => {
            let kept = (0..x.rank()).filter(|axis| !axes.contains(axis));
            x.reshaped(&kept.map(|axis| x.dims()[axis]).collect::<Vec<_>>())
        }
        Primitive::Unsqueeze(axes) => {
            let mut dims = x.dims().to_vec();
            axes.iter().for_each(|&axis| dims.insert(axis, 1));
            x.reshaped(&dims)
        }
        Primitive::Transpose(order) => copy::transpose(x, order),
        Primitive::Concat(axis) => call("ConcatV2", &[inputs, &[&int(*axis)]].concat()),
        Primitive::Slice { axes, steps } => {
            let (mut result, starts, ends) = (x.clone(), inputs[1].to_i64s()?, inputs[2].to_i64s()?);
            for (at, &axis) in axes.iter().enumerate() {
                let (first, count) = slice_bounds(x.dims()[axis], starts[at], ends[at], steps[at]);
                result = copy::along(&result, axis, first, count, if count > 1 { steps[at] as isize } else { 1 })?;
            }
            Ok(result)
        }
        Primitive::Pad(mode) => {
            let amounts = copy::transpose(&inputs[1].reshaped(&[2, x.rank()])?, &[1, 0])?;
            match mode {
                PadMode::Constant => call("PadV2", &[x, &amounts, inputs[2]]),
                PadMode::Reflect => call(Operation::new("MirrorPad").with("mode", "REFLECT"), &[x, &amounts]),
            }
        }
        Primitive::Expand => {
            let sizes = call("BroadcastArgs", &[&cast(&ints(x.dims()), DType::INT64)?, inputs[1]])?;
            call("BroadcastTo", &[x, &sizes])
        }
        Primitive::Tile => call("Tile", inputs),
        Primitive::Gather(axis) => call("GatherV2", &[x, inputs[1], &int(*axis)]),
        Primitive::GatherElements(axis) => gather_elements(x, inputs[1], *axis),
        Primitive::GatherNd { batch_dims } => {
            let (dims, last) = (inputs[1].dims(), inputs[1].rank() - 1);
            let places = [&dims[..last], &[1]].concat();
            let batches = (0..*batch_dims).map(|axis| coordinates(&places, axis)).collect::<TensorResult<Vec<_>>>()?;
            call("GatherNd", &[x, &copy::concat(&batches.iter().chain([inputs[1]]).collect::<Vec<_>>(), last)?])
        }
        // To TensorFlow a vector is many indices, and here it is the coordinates of one.
        Primitive::ScatterNd(_) if inputs[1].rank() == 1 => {
            let [indices, updates] = [inputs[1], inputs[2]].map(|input| input.reshaped(&[&[1], input.dims()].concat()));
            evaluate(primitive, &[x, &indices?, &updates?])
        }
        Primitive::ScatterNd(combine) => match combine {
            Combine::Replace => call("TensorScatterUpdate", inputs),
            Combine::Add => call("TensorScatterAdd", inputs),
            Combine::Max => call("TensorScatterMax", inputs),
            Combine::Min => call("TensorScatterMin", inputs),
            Combine::Mul => scatter_products(x, inputs[1], inputs[2]),
        },
        _ => fail!("{primitive:?} has no kernel"),
    }
}

/// The first element and the number of elements that a slice takes from an axis of this size.
pub(crate) fn slice_bounds(size: usize, start: i64, end: i64, step: i64) -> (usize, usize) {
    let (size, step) = (size as i128, i128::from(step));
    let from_start = |index: i64| if index < 0 { i128::from(index) + size } else { index.into() };
    let (first, distance) = if size == 0 {
        (0, 0)
    } else if step > 0 {
        let first = from_start(start).clamp(0, size);
        (first, from_start(end).clamp(0, size) - first)
    } else {
        let first = from_start(start).clamp(0, size - 1);
        (first, first - from_start(end).clamp(-1, size - 1))
    };
    if distance > 0 { (first as usize, (distance as u128).div_ceil(step.unsigned_abs()) as usize) } else { (0, 0) }
}

/// A tensor of these sizes in which each element is its own coordinate on `axis`.
fn coordinates(dims: &[usize], axis: usize) -> TensorResult<Tensor> {
    let mut along = vec![1; dims.len()];
    along[axis] = dims[axis];
    copy::broadcast_to(&Tensor::new(&along, (0..dims[axis] as i64).collect())?, dims)
}

fn gather_elements(x: &Tensor, indices: &Tensor, axis: usize) -> TensorResult<Tensor> {
    let dims = [indices.dims(), &[1]].concat();
    let coordinate =
        |of| if of == axis { cast(indices, DType::INT64)?.reshaped(&dims) } else { coordinates(&dims, of) };
    let all = (0..x.rank()).map(coordinate).collect::<TensorResult<Vec<_>>>()?;
    call("GatherNd", &[x, &copy::concat(&all.iter().collect::<Vec<_>>(), x.rank())?])
}

fn scatter_products(x: &Tensor, indices: &Tensor, updates: &Tensor) -> TensorResult<Tensor> {
    let (indexed, rest) = x.dims().split_at(indices.dims()[indices.rank() - 1]);
    let count = indexed.iter().product();
    let rows = call("GatherNd", &[&Tensor::new(indexed, (0..count as i64).collect())?, indices])?;
    let updates = updates.reshaped(&[&[rows.len()], rest].concat())?;
    let products = call("UnsortedSegmentProd", &[&updates, &rows.reshaped(&[rows.len()])?, &int(count)])?;
    binary(Binary::Mul, x, &products.reshaped(x.dims())?)
}
