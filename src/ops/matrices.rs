//! Linear algebra on batches of square matrices, all computed in double precision.

use num_complex::{Complex64, ComplexFloat};

use super::cast::is_complex;
use super::copy::{broadcast_to, zeros};
use super::declare::shared_shape;
use super::nn::wide::Wide;
use super::{Attr, Call, Fact, Inference, Semantics, Size, Sizes};
use crate::tensor::{Tensor, TensorResult};

/// The kernel that calls a generic function with the real or the complex type.
macro_rules! in_field {
    ($function:ident) => {
        |call, dims| match call.inputs[0].dtype() {
            dtype if is_complex(dtype) => $function::<Complex64>(call, dims),
            dtype if dtype.is_float() => $function::<f64>(call, dims),
            dtype => fail!("{dtype} values are not supported here"),
        }
    };
}

pub(super) const OPS: &[Semantics] = &[
    single!("MatrixDeterminant", batch_shape, in_field!(determinants)).steps(steps),
    Semantics::new(
        "LogMatrixDeterminant",
        |node| Some(vec![node.output(batch_shape)?; 2]),
        |call| {
            let sign = call.run_single(batch_shape, in_field!(determinant_signs))?;
            Ok([sign, call.run_single(batch_shape, in_field!(log_determinants))?].concat())
        },
    )
    .steps(steps),
    single!("MatrixInverse", square_shape, in_field!(inverses)).steps(steps),
    single!("MatrixSolve", solution_shape, in_field!(solutions)).steps(steps),
    single!("MatrixTriangularSolve", broadcast_solution_shape, in_field!(triangular_solutions)).steps(steps),
    single!("Cholesky", square_shape, in_field!(cholesky_factors)).steps(steps),
    single!("Cross", cross_shape, cross),
];

trait Field: Wide + ComplexFloat<Real = f64> + From<f64> {}

impl Field for f64 {}

impl Field for Complex64 {}

fn real<T: Field>(value: f64) -> T {
    value.into()
}

fn steps(node: &Inference, outputs: &[Fact]) -> Option<Vec<usize>> {
    let values = node.shape(0).element_count()?.saturating_add(outputs.first()?.shape.element_count()?);
    Some(vec![values, *node.shape(0).sizes()?.last()?])
}

/// The batch and the order of the square matrices of input 0.
fn squares(node: &Inference) -> Option<(Vec<Size>, Size)> {
    let mut batch = node.axes(0)?;
    let order = batch.pop()?.merge(&batch.pop()?)?;
    Some((batch, order))
}

fn batch_shape(node: &Inference) -> Option<Sizes> {
    Some(Sizes::new(squares(node)?.0))
}

fn square_shape(node: &Inference) -> Option<Sizes> {
    let (batch, order) = squares(node)?;
    Some(Sizes::joined(&[&batch, &[order.clone(), order]]))
}

fn solved_shape(node: &Inference, join: fn(&Sizes, &Sizes) -> Option<Sizes>) -> Option<Sizes> {
    let ((batch, order), mut sides) = (squares(node)?, node.axes(1)?);
    let (columns, rows) = (sides.pop()?, sides.pop()?);
    let batch = join(&Sizes::new(batch), &Sizes::new(sides))?;
    Some(Sizes::joined(&[batch.axes()?, &[rows.merge(&order)?, columns]]))
}

fn solution_shape(node: &Inference) -> Option<Sizes> {
    solved_shape(node, Sizes::merge)
}

fn broadcast_solution_shape(node: &Inference) -> Option<Sizes> {
    solved_shape(node, Sizes::broadcast)
}

/// A square matrix, row by row.
struct Square<T> {
    order: usize,
    values: Vec<T>,
}

impl<T: Field> Square<T> {
    /// The matrices of a tensor. There are none in an empty one.
    fn all_in(tensor: &Tensor) -> TensorResult<impl Iterator<Item = Self>> {
        let (order, values) = (tensor.dims()[tensor.rank() - 1], T::read(tensor)?);
        let (len, firsts) = (order * order, 0..values.len());
        Ok(firsts.step_by(len.max(1)).map(move |first| Self { order, values: values[first..][..len].to_vec() }))
    }

    fn at(&self, row: usize, column: usize) -> T {
        self.values[row * self.order + column]
    }

    fn adjoint_if(self, is_wanted: bool) -> Self {
        if !is_wanted {
            return self;
        }
        let values = (0..self.values.len()).map(|at| self.at(at % self.order, at / self.order).conj()).collect();
        Self { order: self.order, values }
    }

    fn diagonal(&self) -> impl Iterator<Item = T> {
        self.values.iter().step_by(self.order + 1).copied()
    }

    /// Makes the matrix upper triangular with partial pivoting, and does the same to the rows of `sides`. Gives the
    /// sign that the swaps put on the determinant.
    fn eliminate(&mut self, sides: &mut [T]) -> T {
        let (order, width, mut sign) = (self.order, sides.len() / self.order, real::<T>(1.0));
        for column in 0..order {
            let weight = |row: &usize| self.at(*row, column).abs();
            let pivot = (column..order).rev().max_by(|a, b| weight(a).total_cmp(&weight(b))).unwrap_or(column);
            if pivot != column {
                (0..order).for_each(|at| self.values.swap(column * order + at, pivot * order + at));
                (0..width).for_each(|at| sides.swap(column * width + at, pivot * width + at));
                sign = -sign;
            }
            let lead = self.at(column, column);
            if lead.is_zero() {
                continue;
            }
            for row in column + 1..order {
                let factor = self.at(row, column) / lead;
                subtract_row(&mut self.values, order, row, column, factor);
                subtract_row(sides, width, row, column, factor);
            }
        }
        sign
    }

    /// Solves for `sides` in place, reading only the lower or only the upper triangle.
    fn substitute(&self, sides: &mut [T], is_lower: bool) {
        let (order, width) = (self.order, sides.len() / self.order);
        for step in 0..order {
            let (row, solved) = if is_lower { (step, 0..step) } else { (order - 1 - step, order - step..order) };
            solved.for_each(|other| subtract_row(sides, width, row, other, self.at(row, other)));
            sides[row * width..][..width].iter_mut().for_each(|value| *value = *value / self.at(row, row));
        }
    }

    fn solve(mut self, sides: &mut [T]) -> TensorResult<()> {
        self.eliminate(sides);
        ensure!(self.diagonal().all(|pivot| pivot.abs() > 0.0), "a matrix is not invertible");
        self.substitute(sides, false);
        Ok(())
    }
}

fn subtract_row<T: Field>(matrix: &mut [T], width: usize, target: usize, source: usize, factor: T) {
    for at in 0..width {
        matrix[target * width + at] = matrix[target * width + at] - factor * matrix[source * width + at];
    }
}

/// For each matrix, `combine` folded over its pivots, from what `start` makes of the sign of its swaps.
fn from_pivots<T: Field>(
    call: &Call,
    dims: &[usize],
    start: fn(T) -> T,
    combine: fn(T, T) -> T,
) -> TensorResult<Tensor> {
    let mut results = T::zeros(dims)?;
    results.fill(start(real(1.0)));
    for (mut matrix, result) in Square::<T>::all_in(&call.inputs[0])?.zip(&mut results) {
        let sign = matrix.eliminate(&mut []);
        *result = matrix.diagonal().fold(start(sign), combine);
    }
    T::write(call.inputs[0].dtype(), dims, results)
}

fn determinants<T: Field>(call: &Call, dims: &[usize]) -> TensorResult<Tensor> {
    from_pivots::<T>(call, dims, |sign| sign, |product, pivot| product * pivot)
}

fn determinant_signs<T: Field>(call: &Call, dims: &[usize]) -> TensorResult<Tensor> {
    from_pivots::<T>(
        call,
        dims,
        |sign| sign,
        |sign, pivot| {
            if pivot.is_zero() { real(0.0) } else { sign * pivot / real(pivot.abs()) }
        },
    )
}

fn log_determinants<T: Field>(call: &Call, dims: &[usize]) -> TensorResult<Tensor> {
    from_pivots::<T>(call, dims, |_| real(0.0), |sum, pivot| sum + real(libm::log(pivot.abs())))
}

/// Lets `solve` turn each matrix of `sides` into a result, given the one of `matrices` that goes with it.
fn solve_each<T: Field>(
    matrices: &Tensor,
    sides: &Tensor,
    solve: impl Fn(Square<T>, &mut [T]) -> TensorResult<()>,
) -> TensorResult<Tensor> {
    let mut values = T::read(sides)?.into_owned();
    let len: usize = sides.dims()[sides.rank() - 2..].iter().product();
    for (matrix, sides) in Square::all_in(matrices)?.zip(values.chunks_mut(len.max(1))) {
        solve(matrix, sides)?;
    }
    T::write(sides.dtype(), sides.dims(), values)
}

fn inverses<T: Field>(call: &Call, dims: &[usize]) -> TensorResult<Tensor> {
    let is_adjoint = call.op.required("adjoint", Attr::bool)?;
    solve_each::<T>(&call.inputs[0], &zeros(call.inputs[0].dtype(), dims)?, |matrix, identity| {
        identity.iter_mut().step_by(matrix.order + 1).for_each(|value| *value = real(1.0));
        matrix.adjoint_if(is_adjoint).solve(identity)
    })
}

fn solutions<T: Field>(call: &Call, _: &[usize]) -> TensorResult<Tensor> {
    let is_adjoint = call.op.required("adjoint", Attr::bool)?;
    solve_each::<T>(&call.inputs[0], &call.inputs[1], |matrix, sides| matrix.adjoint_if(is_adjoint).solve(sides))
}

fn triangular_solutions<T: Field>(call: &Call, dims: &[usize]) -> TensorResult<Tensor> {
    let (is_adjoint, is_lower) = (call.op.required("adjoint", Attr::bool)?, call.op.required("lower", Attr::bool)?);
    let sides = broadcast_to(&call.inputs[1], dims)?;
    if sides.is_empty() {
        return Ok(sides);
    }
    let rows = &dims[..dims.len() - 1];
    let matrices = broadcast_to(&call.inputs[0], &[rows, &rows[rows.len() - 1..]].concat())?;
    solve_each::<T>(&matrices, &sides, |matrix, sides| {
        ensure!(matrix.diagonal().all(|pivot| !pivot.is_zero()), "a matrix is not invertible");
        matrix.adjoint_if(is_adjoint).substitute(sides, is_lower != is_adjoint);
        Ok(())
    })
}

/// Only the lower triangle is read. A matrix that is not positive definite gives NaN there.
fn cholesky_factors<T: Field>(call: &Call, dims: &[usize]) -> TensorResult<Tensor> {
    solve_each::<T>(&call.inputs[0], &zeros(call.inputs[0].dtype(), dims)?, |matrix, factor| {
        let order = matrix.order;
        let triangle = (0..order).flat_map(|row| (0..=row).map(move |column| (row, column)));
        for (row, column) in triangle.clone() {
            let products = (0..column).map(|at| factor[row * order + at] * factor[column * order + at].conj());
            let rest = products.fold(matrix.at(row, column), |rest, product| rest - product);
            if row == column && rest.re() <= 0.0 {
                triangle.for_each(|(row, column)| factor[row * order + column] = real(f64::NAN));
                break;
            }
            let diagonal = factor[column * order + column];
            factor[row * order + column] = if row == column { real(libm::sqrt(rest.re())) } else { rest / diagonal };
        }
        Ok(())
    })
}

fn cross_shape(node: &Inference) -> Option<Sizes> {
    let sizes = shared_shape(node)?;
    sizes.axes()?.last()?.merge(&Size::of(3))?;
    Some(sizes)
}

fn cross(call: &Call, dims: &[usize]) -> TensorResult<Tensor> {
    fn products<T: Wide>(call: &Call, dims: &[usize]) -> TensorResult<Tensor> {
        let (left, right) = (T::read(&call.inputs[0])?, T::read(&call.inputs[1])?);
        let pairs = left.chunks(3).zip(right.chunks(3));
        let values = pairs.flat_map(|(a, b)| [(1, 2), (2, 0), (0, 1)].map(|(i, j)| a[i] * b[j] - a[j] * b[i]));
        T::write(call.inputs[0].dtype(), dims, values.collect())
    }
    match call.inputs[0].dtype() {
        dtype if dtype.is_integer() => products::<std::num::Wrapping<i64>>(call, dims),
        _ => products::<f64>(call, dims),
    }
}
