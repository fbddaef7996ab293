//! What goes into a gate: products with weights, and a bias. A cell may compute each gate apart, or cut them out of one
//! wide product, and it may join its input and its state before it multiplies.

use std::ops::Range;

use super::body::Body;
use crate::export::passes::terms::{filled, inputs_of, long_sizes};
use crate::program::{Binary, Primitive, Term, slice_bounds};

/// No gate is made in more steps.
const MOST_STEPS: usize = 24;

/// A matrix with a row for each of the batch, as the sum of these parts.
pub(super) struct Sum<'b> {
    /// A matrix of the body, and the weights that it is multiplied by.
    pub products: Vec<(Term<'b>, Term<'b>)>,
    pub bias: Term<'b>,
    pub others: Vec<Term<'b>>,
}

impl<'b> Sum<'b> {
    pub fn of(body: &Body<'_, 'b, '_>, total: Term<'b>, width: usize) -> Option<Self> {
        let mut sum = Self { products: Vec::new(), bias: filled(total, &[width], 0.0)?, others: Vec::new() };
        // Each part, with its width and the columns of it that count.
        let mut pending = vec![(total, width, 0..width)];
        for _ in 0..MOST_STEPS {
            let Some((part, width, columns)) = pending.pop() else { return Some(sum) };
            if let Some(bias) = body.invariant(part) {
                sum.bias = sum.bias + bias_columns(bias, width, columns)?;
                continue;
            }
            if part.rank() != 2 || part.known(1) != Some(width) {
                return None;
            }
            match part.definition() {
                Some((Primitive::Binary(Binary::Add), sides)) => {
                    pending.extend(sides.into_iter().map(|side| (side, width, columns.clone())));
                }
                Some((Primitive::MatMul, inputs)) => {
                    sum.products.extend(factors(inputs[0], body.invariant(inputs[1])?.range(1, columns.clone()))?);
                    pending.extend(inputs.get(2).map(|&bias| (bias, width, columns)));
                }
                _ => match cut_from(part) {
                    Some((whole, first)) => {
                        pending.push((whole, whole.known(1)?, first + columns.start..first + columns.end));
                    }
                    None if columns.len() == width => sum.others.push(part),
                    None => return None,
                },
            }
        }
        None
    }

    /// Takes out the product of the matrix that `is_wanted`.
    pub fn take(&mut self, is_wanted: impl Fn(Term<'b>) -> bool) -> Option<(Term<'b>, Term<'b>)> {
        let at = self.products.iter().position(|&(matrix, _)| is_wanted(matrix))?;
        Some(self.products.remove(at))
    }

    pub fn is_only_bias(&self) -> bool {
        self.products.is_empty() && self.others.is_empty()
    }
}

/// If the bias is one number, or one for each column.
fn bias_columns(bias: Term, width: usize, columns: Range<usize>) -> Option<Term> {
    match long_sizes(&bias.dims()).len() {
        0 => Some(bias.reshape_to(&[1])),
        1 if bias.known(bias.rank() - 1) == Some(width) => Some(bias.reshape_to(&[-1]).range(0, columns)),
        _ => None,
    }
}

/// The matrices that stand side by side in `joined`, each with its rows of the weights.
pub(super) fn factors<'b>(joined: Term<'b>, weights: Term<'b>) -> Option<Vec<(Term<'b>, Term<'b>)>> {
    let parts = inputs_of(joined, &Primitive::Concat(1)).unwrap_or(vec![joined]);
    weights.ty().sizes()?;
    if parts.len() == 1 {
        return Some(vec![(joined, weights)]);
    }
    let widths: Vec<_> = parts.iter().map(|part| part.known(1)).collect::<Option<_>>()?;
    Some(parts.into_iter().zip(weights.split(0, &widths)).collect())
}

/// The matrix of which these are some columns, and the first of them.
fn cut_from(part: Term<'_>) -> Option<(Term<'_>, usize)> {
    let (primitive, inputs) = part.definition()?;
    let first = match primitive {
        Primitive::Split { axis: 1, sizes } => {
            sizes[..part.step()?.outputs.iter().position(|&output| output == part.value)?].iter().sum()
        }
        Primitive::Slice { axes, steps } if axes[..] == [1] && steps[..] == [1] => {
            slice_bounds(inputs[0].known(1)?, inputs[1].int()?, inputs[2].int()?, 1).0
        }
        _ => return None,
    };
    Some((inputs[0], first))
}
