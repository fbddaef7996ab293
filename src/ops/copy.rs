//! Moving elements of any dtype. Every layout op comes down to [`assemble`], the one loop compiled per dtype.

use bytes::Bytes;
use smallvec::SmallVec;

use crate::support::limits;
use crate::tensor::{DType, Element, Tensor, TensorResult, checked_len};

pub(super) type Strides = SmallVec<[isize; 6]>;

/// `count` elements of one source, `step` apart.
#[derive(Clone, Copy)]
pub(super) struct Run {
    pub source: usize,
    pub start: usize,
    pub count: usize,
    pub step: isize,
}

impl Run {
    pub fn contiguous(source: usize, start: usize, count: usize) -> Self {
        Self { source, start, count, step: 1 }
    }
}

/// Names the runs that make up a tensor, in order.
type Runs<'a> = &'a dyn Fn(&mut dyn FnMut(Run));

/// A tensor made of runs from `sources`, which share a dtype. An empty result never calls `plan`.
pub(super) fn assemble(sources: &[&Tensor], dims: &[usize], plan: Runs) -> TensorResult<Tensor> {
    fn typed<T: Element>(sources: &[&Tensor], dims: &[usize], len: usize, plan: Runs) -> TensorResult<Tensor> {
        let sources = sources.iter().map(|source| source.values::<T>()).collect::<TensorResult<Vec<_>>>()?;
        let mut out = Vec::with_capacity(len);
        if len > 0 {
            plan(&mut |Run { source, start, count, step }| match (sources[source], step) {
                (values, 1) => out.extend_from_slice(&values[start..start + count]),
                (values, 0) => out.resize(out.len() + count, values[start].clone()),
                (values, _) => {
                    out.extend(
                        (0..count as isize).map(|index| values[start.wrapping_add_signed(index * step)].clone()),
                    );
                }
            });
        }
        Tensor::new(dims, out)
    }
    let dtype = sources[0].dtype();
    let len = checked_len(dtype, dims)?;
    let result = dispatch!(dtype, T in any => typed::<T>(sources, dims, len, plan))?;
    // Copies of a string share their bytes here, but would not in a file.
    let text: usize = result.values::<Bytes>().map_or(0, |strings| strings.iter().map(Bytes::len).sum());
    ensure!(text <= limits::TENSOR_BYTES, "the strings are past the limit of {} bytes", limits::TENSOR_BYTES);
    result.with_dtype(dtype)
}

/// A tensor whose every element is the one that `locate` names by source and position.
pub(super) fn pick(
    sources: &[&Tensor],
    dims: &[usize],
    locate: &dyn Fn(usize) -> (usize, usize),
) -> TensorResult<Tensor> {
    assemble(sources, dims, &|emit| {
        (0..dims.iter().product()).map(locate).for_each(|(source, start)| emit(Run::contiguous(source, start, 1)));
    })
}

/// A row-major pass over `N` strided views at once, in runs as long as their strides allow.
pub(super) struct Walk<const N: usize> {
    outer: SmallVec<[(usize, [isize; N]); 4]>,
    /// The length of each run.
    pub count: usize,
    /// Each view's stride within a run.
    pub steps: [isize; N],
}

impl<const N: usize> Walk<N> {
    pub fn new(dims: &[usize], strides: [&[isize]; N]) -> Self {
        let mut outer: SmallVec<[(usize, [isize; N]); 4]> = SmallVec::new();
        if dims.contains(&0) {
            return Self { outer, count: 0, steps: [1; N] };
        }
        for (axis, &size) in dims.iter().enumerate().filter(|&(_, &size)| size > 1) {
            let steps = strides.map(|strides| strides[axis]);
            match outer.last_mut() {
                Some(last) if last.1 == steps.map(|step| step * size as isize) => *last = (last.0 * size, steps),
                _ => outer.push((size, steps)),
            }
        }
        let (count, steps) = outer.pop().unwrap_or((1, [1; N]));
        Self { outer, count, steps }
    }

    /// Gives `visit` each run's first position in each view.
    pub fn for_each(&self, mut starts: [usize; N], visit: &mut dyn FnMut([usize; N])) {
        if self.count == 0 {
            return;
        }
        let mut counters = vec![0; self.outer.len()];
        'runs: loop {
            visit(starts);
            for (counter, &(size, steps)) in counters.iter_mut().zip(&self.outer).rev() {
                let moved = if *counter + 1 < size { 1 } else { -(*counter as isize) };
                *counter = counter.wrapping_add_signed(moved);
                starts = std::array::from_fn(|view| starts[view].wrapping_add_signed(moved * steps[view]));
                if moved == 1 {
                    continue 'runs;
                }
            }
            return;
        }
    }
}

/// The row-major strides of a tensor of these sizes.
pub(super) fn strides(dims: &[usize]) -> Strides {
    let mut strides = Strides::from_elem(1, dims.len());
    for axis in (1..dims.len()).rev() {
        strides[axis - 1] = strides[axis] * dims[axis] as isize;
    }
    strides
}

/// The strides under which a tensor of these sizes repeats itself to fill a shape of this rank.
pub(super) fn broadcast_strides(dims: &[usize], rank: usize) -> Strides {
    let own = strides(dims).into_iter().zip(dims).map(|(stride, &size)| if size == 1 { 0 } else { stride });
    std::iter::repeat_n(0, rank - dims.len()).chain(own).collect()
}

/// The elements before, along and after an axis.
pub(super) fn around(dims: &[usize], axis: usize) -> (usize, usize, usize) {
    (dims[..axis].iter().product(), dims[axis], dims[axis + 1..].iter().product())
}

/// A copy of the view of `input` that has these sizes and strides.
pub(super) fn strided(input: &Tensor, dims: &[usize], start: usize, strides: &[isize]) -> TensorResult<Tensor> {
    checked_len(input.dtype(), dims)?;
    let walk = Walk::new(dims, [strides]);
    let (count, [step]) = (walk.count, walk.steps);
    if (count, step) == (input.len(), 1) && walk.outer.is_empty() {
        return input.reshaped(dims);
    }
    assemble(&[input], dims, &|emit| walk.for_each([start], &mut |[start]| emit(Run { source: 0, start, count, step })))
}

/// `count` slices along an axis, from `start` on, `step` apart. They must exist.
pub(crate) fn along(input: &Tensor, axis: usize, start: usize, count: usize, step: isize) -> TensorResult<Tensor> {
    let (mut dims, mut strides) = (input.dims().to_vec(), strides(input.dims()));
    let start = start * strides[axis] as usize;
    (dims[axis], strides[axis]) = (count, strides[axis] * step);
    strided(input, &dims, start, &strides)
}

/// Axis `i` of the result is axis `order[i]` of the input.
pub(crate) fn transpose(input: &Tensor, order: &[usize]) -> TensorResult<Tensor> {
    let complete = order.len() == input.rank() && (0..order.len()).all(|axis| order.contains(&axis));
    ensure!(complete, "{order:?} is not an order of {} axes", input.rank());
    let own = strides(input.dims());
    let (dims, strides): (Vec<_>, Strides) = order.iter().map(|&axis| (input.dims()[axis], own[axis])).unzip();
    strided(input, &dims, 0, &strides)
}

/// The input, repeated along its missing axes and those of size 1.
pub(crate) fn broadcast_to(input: &Tensor, dims: &[usize]) -> TensorResult<Tensor> {
    let fits = input.dims().iter().rev().zip(dims.iter().rev()).all(|(&from, &to)| from == 1 || from == to);
    ensure!(fits && input.rank() <= dims.len(), "cannot broadcast {:?} to {dims:?}", input.dims());
    strided(input, dims, 0, &broadcast_strides(input.dims(), dims.len()))
}

/// Joins tensors, at least one, whose sizes agree on every other axis.
pub(crate) fn concat(parts: &[&Tensor], axis: usize) -> TensorResult<Tensor> {
    let mut dims = parts[0].dims().to_vec();
    dims[axis] = parts.iter().fold(0, |total: usize, part| total.saturating_add(part.dims()[axis]));
    let (outer, _, inner) = around(&dims, axis);
    let counts = parts.iter().map(|part| part.dims()[axis] * inner);
    let counts: Vec<_> = counts.enumerate().filter(|&(_, count)| count > 0).collect();
    assemble(parts, &dims, &|emit| {
        for block in 0..outer {
            counts.iter().for_each(|&(source, count)| emit(Run::contiguous(source, block * count, count)));
        }
    })
}

/// A tensor that holds the position of each of its elements, to see where an op moves them.
pub(super) fn numbered(dims: &[usize]) -> TensorResult<Tensor> {
    Tensor::new(dims, (0..checked_len(DType::INT64, dims)? as i64).collect())
}

/// A tensor of zeros, `false` or empty strings.
pub(crate) fn zeros(dtype: DType, dims: &[usize]) -> TensorResult<Tensor> {
    broadcast_to(&dispatch!(dtype, T in any => Tensor::scalar(T::default()).with_dtype(dtype))?, dims)
}
