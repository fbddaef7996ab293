//! Where the elements of a transposed, sliced or broadcast tensor are, so that they need not be copied.

use super::syntax::{sum, times};
use crate::program::{Primitive, Program, Step, Value, slice_bounds};

pub(super) fn dims_of(program: &Program, value: Value) -> Vec<usize> {
    program.ty(value).sizes().expect("open sizes have been refused")
}

pub(super) fn len_of(program: &Program, value: Value) -> usize {
    dims_of(program, value).iter().product()
}

/// The strides of a tensor in row-major order.
pub(super) fn strides_of(dims: &[usize]) -> Vec<isize> {
    (1..=dims.len()).map(|after| dims[after..].iter().product::<usize>() as isize).collect()
}

/// Elements of `base`, which lies in row-major order.
#[derive(Clone)]
pub(super) struct View {
    pub base: Value,
    pub offset: usize,
    pub dims: Vec<usize>,
    pub strides: Vec<isize>,
}

impl View {
    pub fn whole(program: &Program, base: Value) -> Self {
        let dims = dims_of(program, base);
        Self { base, offset: 0, strides: strides_of(&dims), dims }
    }

    /// Whether a step's result is a view of its first input.
    pub fn is_given_by(step: &Step) -> bool {
        matches!(step.primitive, Primitive::Transpose(_) | Primitive::Slice { .. } | Primitive::Expand)
    }

    /// The result of such a step on this view.
    pub fn through(mut self, program: &Program, step: &Step) -> Self {
        let dims = dims_of(program, step.outputs[0]);
        match &step.primitive {
            Primitive::Transpose(order) => self.strides = order.iter().map(|&axis| self.strides[axis]).collect(),
            Primitive::Slice { axes, steps } => {
                let bounds = |input| program.ints(step.inputs[input]).expect("other slices have become gathers");
                for (((&axis, &by), start), end) in axes.iter().zip(steps).zip(bounds(1)).zip(bounds(2)) {
                    let (first, count) = slice_bounds(self.dims[axis], start, end, by);
                    self.offset = self.offset.wrapping_add_signed(first as isize * self.strides[axis]);
                    self.strides[axis] *= if count > 1 { by as isize } else { 1 };
                }
            }
            _ => return self.broadcast(&dims),
        }
        Self { dims, ..self }
    }

    pub fn broadcast(self, dims: &[usize]) -> Self {
        let mut strides = vec![0; dims.len()];
        for (stride, (&size, &own)) in strides.iter_mut().rev().zip(self.dims.iter().zip(&self.strides).rev()) {
            *stride = if size == 1 { 0 } else { own };
        }
        Self { dims: dims.to_vec(), strides, ..self }
    }

    pub fn walk(&self) -> Walk {
        Walk::new(&self.dims, &self.strides)
    }
}

/// The way through some elements in their order: sizes with strides, outermost first, and as few as will do.
#[derive(Clone, PartialEq)]
pub(super) struct Walk(Vec<(usize, isize)>);

impl Walk {
    pub fn new(dims: &[usize], strides: &[isize]) -> Self {
        let mut axes: Vec<(usize, isize)> = Vec::new();
        if dims.contains(&0) {
            return Self(axes);
        }
        for (&size, &stride) in dims.iter().zip(strides).filter(|(size, _)| **size > 1) {
            match axes.last_mut() {
                Some(outer) if outer.1 == stride * size as isize => *outer = (outer.0 * size, stride),
                _ => axes.push((size, stride)),
            }
        }
        Self(axes)
    }

    pub fn is_contiguous(&self) -> bool {
        matches!(self.0[..], [] | [(_, 1)])
    }

    /// How many elements in a row are evenly spaced.
    pub fn run(&self) -> usize {
        self.0.last().map_or(1, |axis| axis.0)
    }

    /// As rows of `columns` elements, which divides [`Self::run`]: the walk over rows, and the stride within one.
    pub fn in_rows(&self, columns: usize) -> (Self, isize) {
        let (mut dims, mut strides): (Vec<_>, Vec<_>) = self.0.iter().copied().unzip();
        let (run, stride) = dims.pop().zip(strides.pop()).unwrap_or((1, 0));
        dims.push(run / columns);
        strides.push(stride * columns as isize);
        (Self::new(&dims, &strides), if columns == 1 { 0 } else { stride })
    }

    /// The offset of the element whose number is `index`.
    pub fn offset(&self, index: &str) -> String {
        let (dims, strides): (Vec<_>, Vec<_>) = self.0.iter().copied().unzip();
        sum(coordinates(index, &dims).iter().zip(strides).map(|(coordinate, stride)| times(coordinate, stride)))
    }
}

/// The coordinates of the element whose number is `index`, which is no bare sum.
pub(super) fn coordinates(index: &str, dims: &[usize]) -> Vec<String> {
    let coordinate = |(axis, inner): (usize, isize)| {
        let quotient = if inner == 1 { index.to_owned() } else { format!("{index} / {inner}") };
        match dims[axis] {
            1 => "0".to_owned(),
            _ if dims[..axis].iter().all(|&outer| outer == 1) => quotient,
            size => format!("{quotient} % {size}"),
        }
    };
    strides_of(dims).into_iter().enumerate().map(coordinate).collect()
}

/// The longest rows into which all these walks can be cut.
pub(super) fn common_run<'a>(len: usize, walks: impl IntoIterator<Item = &'a Walk>) -> usize {
    let divisor = |mut a: usize, mut b: usize| {
        while b > 0 {
            (a, b) = (b, a % b);
        }
        a
    };
    walks.into_iter().map(Walk::run).fold(len, divisor)
}
