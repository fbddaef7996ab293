//! Reductions and scans.

use half::{bf16, f16};

use super::Class::MayAlias;
use super::binary::{DIV, MUL};
use super::cast::{cast, flush, is_complex, widest};
use super::combine::{Combine, Span, Total, dispatch_total};
use super::copy::{Walk, around, broadcast_strides, broadcast_to, strides};
use super::declare::{require, same_shape, wrap_index};
use super::unary::{CONJUGATE, SQRT};
use super::{Attr, Call, Fact, Inference, Semantics, Size, Sizes};
use crate::tensor::{DType, Shape, Tensor, TensorResult};

macro_rules! reduction {
    ($op:literal, $kernel:expr) => {
        Semantics::new($op, reduced_fact, |call| reduction(call, $kernel))
    };
}

pub(super) const OPS: &[Semantics] = &[
    reduction!("Sum", |input, axes| reduce(input, axes, Combine::Sum)).is(&[MayAlias]),
    reduction!("Prod", product).is(&[MayAlias]),
    reduction!("Max", |input, axes| reduce(input, axes, Combine::Max)).is(&[MayAlias]),
    reduction!("Min", |input, axes| reduce(input, axes, Combine::Min)).is(&[MayAlias]),
    reduction!("Any", |input, axes| reduce(input, axes, Combine::Max)).is(&[MayAlias]),
    reduction!("All", |input, axes| reduce(input, axes, Combine::Min)).is(&[MayAlias]),
    reduction!("Mean", mean).is(&[MayAlias]),
    reduction!("EuclideanNorm", norm),
    single!("L2Loss", |_| Some(Shape::known(&[])), l2_loss),
    single!("Cumsum", same_shape, |call, _| scan(call, Combine::Sum)),
    single!("Cumprod", same_shape, |call, _| scan(call, Combine::Product)),
];

/// Whether each axis is reduced.
fn reduced_axes(node: &Inference) -> Option<Vec<bool>> {
    let mut reduced = vec![false; node.shape(0).rank()?];
    for axis in node.inputs[1].ints()? {
        let axis = wrap_index(axis, reduced.len())?;
        require(!std::mem::replace(&mut reduced[axis], true))?;
    }
    Some(reduced)
}

fn reduced_shape(node: &Inference) -> Option<Sizes> {
    let (dims, keep) = (node.axes(0)?, node.op.attr("keep_dims")?.bool()?);
    if node.inputs[1].ints().is_none() {
        let rank = if keep { dims.len() } else { dims.len().checked_sub(node.shape(1).element_count()?)? };
        return Some(
            dims[..rank].iter().map(|size| if keep { size.common(&Size::ONE) } else { Size::UNKNOWN }).collect(),
        );
    }
    let sizes = dims.into_iter().zip(reduced_axes(node)?);
    Some(sizes.filter_map(|(size, reduced)| if reduced { keep.then_some(Size::ONE) } else { Some(size) }).collect())
}

fn reduced_fact(node: &Inference) -> Option<Vec<Fact>> {
    let fact = node.output(reduced_shape)?;
    let folded = match node.op.name() {
        "Prod" => node.folded(&fact, Size::ONE, |a, b| a * b),
        "Sum" => node.folded(&fact, Size::ZERO, |a, b| a + b),
        _ => None,
    };
    Some(vec![folded.unwrap_or(fact)])
}

fn reduction(call: &Call, kernel: fn(&Tensor, &[bool]) -> TensorResult<Tensor>) -> TensorResult<Vec<Tensor>> {
    let (axes, dims) = call.checked(|node| Some((reduced_axes(node)?, reduced_shape(node)?.shape().sizes()?)))?;
    let input = &call.inputs[0];
    Ok(vec![cast(&kernel(input, &axes)?, input.dtype())?.reshaped(&dims)?])
}

/// The totals in the widest type of their kind, with size 1 along the reduced axes.
fn reduce(input: &Tensor, reduced: &[bool], how: Combine) -> TensorResult<Tensor> {
    let dims = input.dims();
    let kept: Vec<_> = dims.iter().zip(reduced).map(|(&size, &reduced)| if reduced { 1 } else { size }).collect();
    let totals = broadcast_to(&how.identity(input.dtype())?, &kept)?;
    let walk = Walk::new(dims, [&strides(dims), &broadcast_strides(&kept, dims.len())]);
    let (count, into_one) = (walk.count, walk.steps[1] == 0);
    how.accumulate(&totals, input, &|emit| {
        walk.for_each([0, 0], &mut |[from, to]| emit(Span { from, to, count, into_one }))
    })
}

fn product(input: &Tensor, reduced: &[bool]) -> TensorResult<Tensor> {
    reduce(input, reduced, Combine::Product)
}

fn mean(input: &Tensor, reduced: &[bool]) -> TensorResult<Tensor> {
    let sums = reduce(input, reduced, Combine::Sum)?;
    let count = input.len() / sums.len().max(1);
    // The mean of nothing is NaN for real floats, and 0 otherwise.
    let count = if sums.dtype().is_float() { count } else { count.max(1) };
    DIV.apply(&sums, &cast(&Tensor::scalar(count as i64), sums.dtype())?)
}

fn norm(input: &Tensor, reduced: &[bool]) -> TensorResult<Tensor> {
    let conjugate = if is_complex(input.dtype()) { CONJUGATE.apply(input)? } else { input.clone() };
    SQRT.apply(&reduce(&MUL.apply(input, &conjugate)?, reduced, Combine::Sum)?)
}

fn l2_loss(call: &Call, dims: &[usize]) -> TensorResult<Tensor> {
    let input = &call.inputs[0];
    let sum = reduce(&MUL.apply(input, input)?, &vec![true; input.rank()], Combine::Sum)?;
    cast(&MUL.apply(&sum, &Tensor::scalar(0.5_f64))?, input.dtype())?.reshaped(dims)
}

fn scan(call: &Call, how: Combine) -> TensorResult<Tensor> {
    let input = &call.inputs[0];
    call.valid(require(call.inputs[1].rank() == 0))?;
    let (_, steps, inner) = around(input.dims(), call.axis_input(1, input.rank())?);
    let (exclusive, reverse) = (call.op.required("exclusive", Attr::bool)?, call.op.required("reverse", Attr::bool)?);
    if input.is_empty() {
        return Ok(input.clone());
    }
    let (wide, identity) = (cast(input, widest(input.dtype()))?, how.identity(input.dtype())?);
    let scan = Scan { steps, inner, exclusive, reverse };
    // TensorFlow keeps the running total in the dtype, and over a long scan its rounding shows.
    let scanned = match input.dtype() {
        DType::HALF => scan.run(&wide, &identity, |a: f64, b| f16::from_f64(a.combine(b, how)).into()),
        DType::BFLOAT16 => scan.run(&wide, &identity, |a: f64, b| bf16::from_f64(a.combine(b, how)).into()),
        DType::FLOAT => scan.run(&wide, &identity, |a: f64, b| flush(a.combine(b, how) as f32).into()),
        _ => dispatch_total!(wide.dtype(), T => scan.run(&wide, &identity, |a: T, b| a.combine(b, how))),
    };
    cast(&scanned?, input.dtype())
}

struct Scan {
    steps: usize,
    /// The elements in each step.
    inner: usize,
    exclusive: bool,
    reverse: bool,
}

impl Scan {
    fn run<T: Total>(&self, input: &Tensor, identity: &Tensor, combine: impl Fn(T, T) -> T) -> TensorResult<Tensor> {
        let Self { steps, inner, exclusive, reverse } = *self;
        let mut values = input.values::<T>()?.to_vec();
        for block in values.chunks_mut(steps * inner) {
            let mut totals = vec![identity.item::<T>()?; inner];
            for step in (0..steps).map(|step| if reverse { steps - 1 - step } else { step }) {
                for (value, total) in block[step * inner..].iter_mut().zip(&mut totals) {
                    let before = std::mem::replace(total, combine(*total, *value));
                    *value = if exclusive { before } else { *total };
                }
            }
        }
        Tensor::new(input.dims(), values)
    }
}
