//! The sizes after primitives that only move elements.

use super::{Typing, check_axes, shared, without};
use crate::program::{Dims, Primitive, Size, kernels};
use crate::tensor::{DType, TensorResult};

impl Typing<'_> {
    /// The sizes after a primitive that only moves its first input's elements.
    pub fn moved(&self, primitive: &Primitive) -> TensorResult<Dims> {
        let x = &self.types[0];
        let mut dims = x.dims.clone();
        match primitive {
            Primitive::Reshape { kept } => return self.reshaped(*kept),
            Primitive::Squeeze(axes) => {
                check_axes(axes, x.rank())?;
                axes.iter().try_for_each(|&axis| shared(&dims[axis], &Size::ONE).map(drop))?;
                return Ok(without(&dims, axes));
            }
            Primitive::Unsqueeze(axes) => {
                check_axes(axes, x.rank() + axes.len())?;
                ensure!(axes.is_sorted(), "the axes {axes:?} do not ascend");
                axes.iter().for_each(|&axis| dims.insert(axis, Size::ONE));
            }
            Primitive::Transpose(order) => {
                ensure!(order.len() == x.rank(), "the order {order:?} does not suit a tensor of rank {}", x.rank());
                check_axes(order, x.rank())?;
                return Ok(order.iter().map(|&axis| x.dims[axis].clone()).collect());
            }
            Primitive::Concat(along) => {
                check_axes(&[*along], x.rank())?;
                self.check_same_dtype(&self.types)?;
                for part in &self.types[1..] {
                    ensure!(part.rank() == x.rank(), "its parts have the ranks {} and {}", x.rank(), part.rank());
                    for (axis, (size, other)) in dims.iter_mut().zip(&part.dims).enumerate() {
                        *size = if axis == *along { self.or_unnamed(&*size + other) } else { shared(size, other)? };
                    }
                }
            }
            Primitive::Slice { axes, steps } => {
                check_axes(axes, x.rank())?;
                ensure!(steps.len() == axes.len() && !steps.contains(&0), "its steps {steps:?} are not sound");
                let (starts, ends) = (self.list_of(1, axes.len())?, self.list_of(2, axes.len())?);
                for (at, &axis) in axes.iter().enumerate() {
                    dims[axis] = self.or_unnamed(sliced(&dims[axis], &starts[at], &ends[at], steps[at]));
                }
            }
            Primitive::Pad(_) => {
                let [_, _, filler] = self.exactly()?;
                ensure!(filler.dtype == x.dtype && filler.rank() == 0, "its filler is not a scalar {}", x.dtype);
                let amounts = self.sizes(1, Some(2 * x.rank()))?;
                for (axis, size) in dims.iter_mut().enumerate() {
                    *size = self.or_unnamed(&*size + &(&amounts[axis] + &amounts[x.rank() + axis]));
                }
            }
            Primitive::Expand => return self.broadcast(&dims, &self.sizes(1, None)?),
            Primitive::Tile => {
                for (size, repeats) in dims.iter_mut().zip(self.sizes(1, Some(x.rank()))?) {
                    *size = self.or_unnamed(&*size * &repeats);
                }
            }
            Primitive::Gather(axis) => {
                check_axes(&[*axis], x.rank())?;
                dims.remove(*axis);
                dims.insert_many(*axis, self.exactly::<2>()?[1].dims.iter().cloned());
            }
            Primitive::GatherElements(axis) => {
                check_axes(&[*axis], x.rank())?;
                dims = self.exactly::<2>()?[1].dims.clone();
                ensure!(dims.len() == x.rank(), "its indices have the rank {}, not {}", dims.len(), x.rank());
            }
            Primitive::GatherNd { batch_dims } => return self.indexed(*batch_dims),
            Primitive::ScatterNd(_) => {
                let [_, _, updates] = self.exactly()?;
                let wanted = self.indexed(0)?;
                ensure!(updates.dtype == x.dtype && updates.rank() == wanted.len(), "its updates do not fit");
                updates.dims.iter().zip(&wanted).try_for_each(|(a, b)| shared(a, b).map(drop))?;
            }
            _ => fail!("{primitive:?} has no rule for its type"),
        }
        Ok(dims)
    }

    /// The sizes of what the coordinates in input 1 pick from input 0.
    fn indexed(&self, batch_dims: usize) -> TensorResult<Dims> {
        let [x, indices, ..] = &self.types[..] else { fail!("its indices are missing") };
        let [places @ .., depth] = &indices.dims[..] else { fail!("its indices are a scalar") };
        let Some(depth) = depth.known() else { fail!("the last size of its indices is not known") };
        ensure!(indices.dtype == DType::INT64, "its indices are {}", indices.dtype);
        let Some(rest) = x.dims.get(batch_dims + depth..) else { fail!("its indices have too many coordinates") };
        Ok(places.iter().chain(rest).cloned().collect())
    }

    pub fn reshaped(&self, kept: usize) -> TensorResult<Dims> {
        let Some((kept, rest)) = self.types[0].dims.split_at_checked(kept) else { fail!("it keeps too many axes") };
        let wanted = self.list(1)?;
        let negatives: Vec<_> = wanted.iter().filter_map(Size::number).filter(|&size| size < 0).collect();
        ensure!(matches!(negatives[..], [] | [-1]), "it is given the sizes {negatives:?}");
        let given: Vec<_> = wanted.iter().filter(|size| self.builder.is_size(size)).cloned().collect();
        if let (Some(count), Some(covered)) = (Size::product(rest).known(), Size::product(&given).known()) {
            let fits = if given.len() == wanted.len() { count == covered } else { count.is_multiple_of(covered) };
            ensure!(fits, "{count} elements do not fill a shape that has {covered}");
        }
        let open = if given.len() + 1 == wanted.len() { left_over(rest, &given) } else { Size::UNKNOWN };
        let size = |size: &Size| self.or_unnamed(if given.contains(size) { size } else { &open }.clone());
        Ok(kept.iter().cloned().chain(wanted.iter().map(size)).collect())
    }
}

/// The size that makes `given` cover as many elements as `dims`. Sizes of 0 do not count, as in TensorFlow.
fn left_over(dims: &[Size], given: &[Size]) -> Size {
    let (mut dims, mut divisor) = (dims.to_vec(), Size::ONE);
    if given.contains(&Size::ZERO) {
        dims.retain(|size| *size != Size::ZERO);
    }
    for size in given.iter().filter(|&size| *size != Size::ZERO) {
        match dims.iter().position(|dim| dim == size && size.is_formula()) {
            Some(at) => drop(dims.remove(at)),
            None => divisor = &divisor * size,
        }
    }
    divisor.known().map_or(Size::UNKNOWN, |divisor| Size::product(&dims).quotient(divisor))
}

fn sliced(size: &Size, start: &Size, end: &Size, step: i64) -> Size {
    if let (Some(size), Some(start), Some(end)) = (size.known(), start.number(), end.number()) {
        return kernels::slice_bounds(size, start, end, step).1.into();
    }
    let is_whole = match step {
        1 => start.number() == Some(0) && (end.number() == Some(i64::MAX) || end == size),
        -1 => matches!(start.number(), Some(-1 | i64::MAX)) && end.number() == Some(i64::MIN),
        _ => false,
    };
    if is_whole { size.clone() } else { Size::UNKNOWN }
}
