//! Comparisons, Boolean logic, selection, and the ops that only check their input.

use std::cmp::Ordering::{self, Equal, Greater, Less};
use std::convert::identity;

use bytes::Bytes;
use num_complex::Complex64;

use super::Class::{Aliases, Checks, ElementWise, Selects};
use super::binary::shared_shape;
use super::broadcast::{broadcast_dims, broadcast_shape, map, zip};
use super::cast::{cast, flush, flush_as, widest};
use super::copy::broadcast_to;
use super::declare::{require, same_shape};
use super::{Attr, Call, Fact, Inference, Semantics, Size, Sizes};
use crate::tensor::{DType, Shape, Tensor, TensorResult};

/// An op that is true where its operands stand in one of these orders.
macro_rules! comparison {
    ($op:literal, $rule:expr, $orders:expr, $kernel:expr) => {
        Semantics::new(
            $op,
            |node| node.output($rule).map(|fact| vec![compared_sizes(node, &fact, &$orders).unwrap_or(fact)]),
            |call| call.run_single($rule, $kernel),
        )
    };
}

pub(super) const OPS: &[Semantics] = &[
    comparison!("Less", broadcast_shape, [Less], |call, _| compare(call, &[Less])).is(&[ElementWise]),
    comparison!("LessEqual", broadcast_shape, [Less, Equal], |call, _| compare(call, &[Less, Equal]))
        .is(&[ElementWise]),
    comparison!("Greater", broadcast_shape, [Greater], |call, _| compare(call, &[Greater])).is(&[ElementWise]),
    comparison!("GreaterEqual", broadcast_shape, [Greater, Equal], |call, _| compare(call, &[Greater, Equal]))
        .is(&[ElementWise]),
    // These two may give a scalar for shapes that do not broadcast, so they are not `ElementWise`.
    comparison!("Equal", equality_shape, [Equal], |call, _| equal(call)),
    comparison!("NotEqual", equality_shape, [Less, Greater], |call, _| not(&equal(call)?)),
    single!("ApproximateEqual", shared_shape, approximately_equal),
    single!("LogicalAnd", broadcast_shape, |call, _| zip(&call.inputs[0], &call.inputs[1], |a: bool, b| a & b))
        .is(&[ElementWise]),
    single!("LogicalOr", broadcast_shape, |call, _| zip(&call.inputs[0], &call.inputs[1], |a: bool, b| a | b))
        .is(&[ElementWise]),
    single!("LogicalNot", same_shape, |call, _| not(&call.inputs[0])).is(&[ElementWise]),
    single!("IsNan", same_shape, |call, _| classify(call, f64::is_nan)).is(&[ElementWise]),
    single!("IsInf", same_shape, |call, _| classify(call, f64::is_infinite)).is(&[ElementWise]),
    single!("IsFinite", same_shape, |call, _| classify(call, f64::is_finite)).is(&[ElementWise]),
    single!("Select", selected_shape, |call, dims| {
        let mut leading = call.inputs[0].dims().to_vec();
        leading.resize(dims.len(), 1);
        select(call, &call.inputs[0].reshaped(&leading)?, dims)
    })
    .is(&[Selects]),
    single!("SelectV2", broadcast_shape, |call, dims| select(call, &call.inputs[0], dims)).is(&[ElementWise, Selects]),
    single!("CheckNumerics", same_shape, check_numerics).is(&[Checks, Aliases]),
    single!("CheckNumericsV2", same_shape, check_numerics).is(&[Checks]),
    Semantics::new("Assert", |_| None, assert),
];

/// The value of a comparison of sizes, if it is the same in every run.
fn compared_sizes(node: &Inference, output: &Fact, orders: &[Ordering]) -> Option<Fact> {
    let decide = |(a, b): (&Size, &Size)| {
        let is_at_least = |a: &Size, b: &Size, gap: i64| (&(a - b) - &Size::of(gap)).is_never_negative();
        let may_be_equal = !is_at_least(a, b, 1) && !is_at_least(b, a, 1);
        let possible = [(Less, !is_at_least(a, b, 0)), (Equal, may_be_equal), (Greater, !is_at_least(b, a, 0))];
        let mut outcomes = possible.into_iter().filter(|&(_, may)| may).map(|(order, _)| orders.contains(&order));
        let first = outcomes.next()?;
        outcomes.all(|outcome| outcome == first).then_some(first)
    };
    let [left, right] = node.paired_elements(output)?;
    let flags = left.iter().zip(&right).map(decide).collect::<Option<Vec<bool>>>()?;
    Some(Fact::constant(Tensor::new(&output.shape.sizes()?, flags).ok()?))
}

fn not(flags: &Tensor) -> TensorResult<Tensor> {
    map(flags, |flag: bool| !flag)
}

/// Whether each pair stands in one of these orders. Complex numbers are equal or in no order.
fn compare(call: &Call, orders: &[Ordering]) -> TensorResult<Tensor> {
    let accepted = [Less, Equal, Greater].map(|order| orders.contains(&order));
    let [less, equal, greater] = accepted;
    let dtype = call.inputs[0].dtype();
    let lane = if matches!(dtype, DType::FLOAT | DType::STRING) { dtype } else { widest(dtype) };
    let (x, y) = (&cast(&call.inputs[0], lane)?, &cast(&call.inputs[1], lane)?);
    macro_rules! ordered {
        ($read:expr) => {
            zip(x, y, |a, b| {
                let (a, b) = ($read(a), $read(b));
                (less & (a < b)) | (equal & (a == b)) | (greater & (a > b))
            })
        };
    }
    match lane {
        DType::FLOAT => ordered!(flush::<f32>),
        DType::DOUBLE => ordered!(|value| flush_as(dtype, value)),
        DType::INT64 => ordered!(identity::<i64>),
        DType::UINT64 => ordered!(identity::<u64>),
        _ if less || greater => fail!("{dtype} values have no order"),
        DType::STRING => zip(x, y, |a: Bytes, b| a == b),
        _ => zip(x, y, |a: Complex64, b| a == b),
    }
}

/// Without `incompatible_shape_error`, shapes that do not broadcast give a scalar.
fn equality_shape(node: &Inference) -> Option<Sizes> {
    if node.op.attr("incompatible_shape_error")?.bool()? || (0..2).any(|input| node.shape(input).rank() == Some(0)) {
        return broadcast_shape(node);
    }
    Some(Shape::known(&broadcast_dims(&node.shape(0).sizes()?, &node.shape(1).sizes()?).unwrap_or_default()).into())
}

fn equal(call: &Call) -> TensorResult<Tensor> {
    match broadcast_dims(call.inputs[0].dims(), call.inputs[1].dims()) {
        Ok(_) => compare(call, &[Equal]),
        Err(_) => Ok(Tensor::scalar(false)),
    }
}

fn approximately_equal(call: &Call, _: &[usize]) -> TensorResult<Tensor> {
    let (x, y, tolerance) = (&call.inputs[0], &call.inputs[1], call.op.required("tolerance", Attr::float)?);
    match x.dtype() {
        DType::DOUBLE => zip(x, y, |a: f64, b| (a - b).abs() <= tolerance.into()),
        _ => zip(x, y, |a: f32, b| (a - b).abs() <= tolerance),
    }
}

fn classify(call: &Call, test: fn(f64) -> bool) -> TensorResult<Tensor> {
    map(&cast(&call.inputs[0], DType::DOUBLE)?, test)
}

/// The condition is a scalar, or has one flag for each row, or one for each element.
fn selected_shape(node: &Inference) -> Option<Sizes> {
    let (condition, sizes) = (node.sizes(0), node.sizes(1).merge(&node.sizes(2))?);
    match (condition.axes(), sizes.axes()) {
        (None | Some([]), _) | (Some([_]), None) => Some(sizes),
        (Some([rows]), Some(axes)) => {
            let (first, rest) = axes.split_first()?;
            Some(Sizes::joined(&[&[rows.merge(first)?], rest]))
        }
        _ => sizes.merge(&condition),
    }
}

fn select(call: &Call, condition: &Tensor, dims: &[usize]) -> TensorResult<Tensor> {
    let [condition, then, otherwise] = [condition, &call.inputs[1], &call.inputs[2]].map(|it| broadcast_to(it, dims));
    let (condition, then, otherwise) = (condition?, then?, otherwise?);
    let flags = condition.values::<bool>()?;
    let chosen = dispatch!(then.dtype(), T in any => {
        let pairs = then.values::<T>()?.iter().zip(otherwise.values::<T>()?);
        Tensor::new(dims, pairs.zip(flags).map(|((a, b), &flag)| if flag { a } else { b }).cloned().collect())
    });
    chosen?.with_dtype(then.dtype())
}

fn check_numerics(call: &Call, _: &[usize]) -> TensorResult<Tensor> {
    let finite = !classify(call, f64::is_finite)?.values::<bool>()?.contains(&false);
    ensure!(finite, "{}: the tensor holds NaN or an infinity", call.op.required("message", Attr::string)?);
    Ok(call.inputs[0].clone())
}

fn assert(call: &Call) -> TensorResult<Vec<Tensor>> {
    call.valid(require(call.inputs[0].rank() == 0))?;
    ensure!(call.inputs[0].item::<bool>()?, "the assertion fails, with the data {:?}", &call.inputs[1..]);
    Ok(Vec::new())
}
