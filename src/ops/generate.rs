//! Ops that make a tensor from a few numbers, and those whose shape alone can be known.

use num_traits::{AsPrimitive, Float};

use super::Class::{ShapedByInput, UniformNoise};
use super::cast::cast;
use super::copy::{around, broadcast_to, pick};
use super::declare::{require, same_shape, to_size};
use super::{Attr, Call, Fact, Inference, Semantics, Size, Sizes};
use crate::tensor::{DType, Element, Tensor, TensorResult, checked_len};

pub(super) const OPS: &[Semantics] = &[
    single!("Fill", filled_shape, |call, dims| broadcast_to(&call.inputs[1].reshaped(&[])?, dims), carries 1..2)
        .is(&[ShapedByInput]),
    Semantics::new("Range", range_fact, range),
    single!("LinSpace", lin_space_shape, |call, dims| match call.inputs[0].dtype() {
        DType::DOUBLE => lin_space::<f64>(call, dims[0]),
        _ => lin_space::<f32>(call, dims[0]),
    }),
    single!("OneHot", one_hot_shape, one_hot),
    Semantics::shape_only("Empty", shaped_by_input).is(&[ShapedByInput]),
    Semantics::shape_only("ParameterizedTruncatedNormal", shaped_by_input).is(&[ShapedByInput]),
    Semantics::shape_only("RandomStandardNormal", shaped_by_input).is(&[ShapedByInput]),
    Semantics::shape_only("RandomUniform", shaped_by_input).is(&[ShapedByInput, UniformNoise]),
    Semantics::shape_only("RandomUniformInt", shaped_by_input).is(&[ShapedByInput]),
    Semantics::shape_only("TruncatedNormal", shaped_by_input).is(&[ShapedByInput]),
    Semantics::shape_only("RandomGamma", samples_of_each),
    Semantics::shape_only("RandomPoissonV2", samples_of_each),
    Semantics::shape_only("Multinomial", samples_by_row),
    Semantics::shape_only("StatelessMultinomial", samples_by_row),
    Semantics::shape_only("RandomShuffle", |node| Some(vec![node.output(same_shape)?])),
    Semantics::shape_only("DatasetToSingleElement", declared_shapes),
    Semantics::shape_only("IteratorGetNext", declared_shapes),
    Semantics::shape_only("IteratorGetNextSync", declared_shapes),
    Semantics::shape_only("MultiDeviceIteratorGetNextFromShard", declared_shapes),
    Semantics::shape_only("OptionalGetValue", declared_shapes),
];

pub(super) fn shaped_by_input(node: &Inference) -> Option<Vec<Fact>> {
    Some(vec![node.output(|node| node.spelt_sizes(0))?])
}

fn samples_of_each(node: &Inference) -> Option<Vec<Fact>> {
    Some(vec![node.output(|node| Some(Sizes::joined(&[node.spelt_sizes(0)?.axes()?, &node.axes(1)?])))?])
}

fn samples_by_row(node: &Inference) -> Option<Vec<Fact>> {
    Some(vec![Fact::sized(Sizes::new([node.sizes(0).size(0), node.scalar_size(1)?]))])
}

fn declared_shapes(node: &Inference) -> Option<Vec<Fact>> {
    Some(node.op.attr("output_shapes")?.shapes()?.into_iter().map(Fact::shaped).collect())
}

fn filled_shape(node: &Inference) -> Option<Sizes> {
    require(node.shape(0).rank()? <= 1 && node.shape(1).rank().is_none_or(|rank| rank <= 1))?;
    node.inputs[0].symbolic_elements()?.into_iter().map(to_size).collect()
}

fn range_fact(node: &Inference) -> Option<Vec<Fact>> {
    let scalar = |input: &Fact| input.value().filter(|value| value.len() == 1)?.to_tensor().ok();
    let inputs: Option<Vec<_>> = node.inputs.iter().map(scalar).collect();
    let len = match (inputs, node.integer(2).known()) {
        (Some(inputs), _) => range_len(&inputs).ok().into(),
        (None, Some(step @ 1..)) => (&(&node.integer(1) - &node.integer(0)) + &Size::from(step - 1)).quotient(step),
        (None, _) => Size::UNKNOWN,
    };
    Some(vec![Fact::sized(Sizes::new([to_size(len)?]))])
}

/// The length of a range from its start, limit and step.
fn range_len(inputs: &[Tensor]) -> TensorResult<usize> {
    let dtype = inputs[0].dtype();
    let scalars = inputs.iter().all(|input| input.len() == 1 && input.rank() <= 1);
    ensure!(scalars, "the start, limit and step must be scalars");
    let len = match dtype {
        DType::FLOAT => float_range_len(inputs[0].item::<f32>()?, inputs[1].item()?, inputs[2].item()?),
        DType::DOUBLE => float_range_len(inputs[0].item::<f64>()?, inputs[1].item()?, inputs[2].item()?),
        _ => {
            let (start, limit, step) = (inputs[0].to_i64()?, inputs[1].to_i64()?, inputs[2].to_i64()?);
            leads(start, limit, step).then(|| limit.abs_diff(start).div_ceil(step.unsigned_abs()) as usize)
        }
    };
    let Some(len) = len else {
        fail!("the step {:?} does not lead from {:?} to {:?}", inputs[2], inputs[0], inputs[1])
    };
    Ok(len)
}

fn leads<T: PartialOrd + Default>(start: T, limit: T, step: T) -> bool {
    (step > T::default() && start <= limit) || (step < T::default() && start >= limit)
}

fn float_range_len<T: Float + Default>(start: T, limit: T, step: T) -> Option<usize> {
    if leads(start, limit, step) { ((limit - start) / step).abs().ceil().to_usize() } else { None }
}

fn range(call: &Call) -> TensorResult<Vec<Tensor>> {
    let (start, step, dtype) = (&call.inputs[0], &call.inputs[2], call.inputs[0].dtype());
    let len = checked_len(dtype, &[range_len(call.inputs)?])?;
    Ok(vec![match dtype {
        DType::FLOAT => Tensor::vector(progression(start.item::<f32>()?, step.item()?, len)),
        DType::DOUBLE => Tensor::vector(progression(start.item::<f64>()?, step.item()?, len)),
        _ => {
            let (start, step) = (start.to_i64()?, step.to_i64()?);
            let indices = 0..checked_len(DType::INT64, &[len])? as i64;
            cast(&Tensor::vector(indices.map(|index| start.wrapping_add(index.wrapping_mul(step))).collect()), dtype)?
        }
    }])
}

fn progression<T: Float + 'static>(start: T, step: T, len: usize) -> Vec<T>
where
    usize: AsPrimitive<T>,
{
    (0..len).map(|index| if index == 0 { start } else { start + step * index.as_() }).collect()
}

fn lin_space_shape(node: &Inference) -> Option<Sizes> {
    node.require_rank(0, 0).and(node.require_rank(1, 0))?;
    node.scalar_size(2).filter(|len| *len != Size::ZERO).map(|len| Sizes::new([len]))
}

fn lin_space<T: Float + Element>(call: &Call, len: usize) -> TensorResult<Tensor>
where
    usize: AsPrimitive<T>,
{
    let (start, stop) = (call.inputs[0].item::<T>()?, call.inputs[1].item::<T>()?);
    let mut values = progression(start, (stop - start) / (len - 1).as_(), checked_len(T::DTYPE, &[len])?);
    if let [_, .., last] = &mut values[..] {
        *last = stop;
    }
    Ok(Tensor::vector(values))
}

fn one_hot_axis(axis: i64, rank: usize) -> Option<usize> {
    if axis == -1 { Some(rank) } else { usize::try_from(axis).ok().filter(|&axis| axis <= rank) }
}

fn one_hot_shape(node: &Inference) -> Option<Sizes> {
    node.require_rank(2, 0).and(node.require_rank(3, 0))?;
    let dims = node.axes(0)?;
    let (before, after) = dims.split_at(one_hot_axis(node.op.attr("axis")?.int()?, dims.len())?);
    Some(Sizes::joined(&[before, &[node.scalar_size(1)?], after]))
}

fn one_hot(call: &Call, dims: &[usize]) -> TensorResult<Tensor> {
    let indices = call.inputs[0].to_i64s()?;
    let (_, depth, inner) =
        around(dims, call.valid(one_hot_axis(call.op.required("axis", Attr::int)?, dims.len() - 1))?);
    pick(&[&call.inputs[3], &call.inputs[2]], dims, &|position| {
        let index = indices[position / (depth * inner) * inner + position % inner];
        (usize::from(index == (position / inner % depth) as i64), 0)
    })
}
