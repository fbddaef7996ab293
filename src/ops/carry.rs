//! Follows the elements of short integer tensors, such as shape vectors, where only some are numbers.

use std::ops::Range;

use super::copy::broadcast_to;
use super::declare::require;
use super::{Fact, Inference, Known, Size};
use crate::tensor::{DType, Tensor};

/// Arithmetic on sizes is taken not to wrap round, which is not safe to say where it has larger numbers than this.
const LARGEST_COEFFICIENT: u64 = 1 << 24;

/// What an op makes of two elements, of which at least one is not a number.
pub(super) type Formula = fn(&Size, &Size) -> Size;

fn holds_sizes(fact: &Fact) -> bool {
    matches!(fact.dtype, Some(DType::INT32 | DType::INT64))
}

fn bounded(size: Size) -> Size {
    if size.is_formula() && !size.has_numbers_within(LARGEST_COEFFICIENT) { Size::UNKNOWN } else { size }
}

/// A tensor like `fact`'s, whose elements count up from `first`.
fn positions(fact: &Fact, first: usize) -> Option<Tensor> {
    let numbers: Vec<_> = (first..first + fact.shape.element_count()?).map(|position| position as i64).collect();
    Tensor::from_i64s(fact.dtype?, &fact.shape.sizes()?, &numbers).ok()
}

fn looked_up(positions: &Tensor, table: &[Size]) -> Option<Vec<Size>> {
    positions.to_i64s().ok()?.into_iter().map(|position| table.get(usize::try_from(position).ok()?).cloned()).collect()
}

impl Inference<'_> {
    /// Adds elements to the `facts` of an op that only moves those of the `carried` inputs. Its kernel is run on their
    /// positions, and so tells where each one goes.
    pub(super) fn carry(&self, facts: Vec<Fact>, carried: Range<usize>) -> Vec<Fact> {
        self.moved(&facts, carried).unwrap_or(facts)
    }

    fn moved(&self, facts: &[Fact], carried: Range<usize>) -> Option<Vec<Fact>> {
        self.is_worth_following(carried.clone(), facts)?;
        // Position 0 is what a kernel leaves where it puts nothing.
        let (mut table, mut inputs) = (vec![Size::UNKNOWN], Vec::new());
        for (index, input) in self.inputs.iter().enumerate() {
            if carried.contains(&index) {
                let elements = input.symbolic_elements()?;
                inputs.push(positions(input, table.len())?);
                table.extend(elements);
            } else {
                let numbers = input.ints()?;
                inputs.push(Tensor::from_i64s(input.dtype?, &input.shape.sizes()?, &numbers).ok()?);
            }
        }
        let fact = |output: &Tensor| {
            require(matches!(output.dtype(), DType::INT32 | DType::INT64))?;
            Some(Fact::partial(output.dtype(), output.dims(), looked_up(output, &table)?))
        };
        self.op.evaluate(&inputs).ok()?.iter().map(fact).collect()
    }

    fn is_worth_following(&self, inputs: Range<usize>, outputs: &[Fact]) -> Option<()> {
        let inputs = self.inputs.get(inputs)?;
        require(inputs.iter().all(holds_sizes) && outputs.iter().all(Fact::is_short))?;
        require(inputs.iter().any(|input| !matches!(input.value, Known::Nothing)))
    }

    /// The elements of the two inputs, broadcast to the shape of `output`.
    pub(super) fn paired_elements(&self, output: &Fact) -> Option<[Vec<Size>; 2]> {
        self.is_worth_following(0..2, std::slice::from_ref(output))?;
        let dims = output.shape.sizes()?;
        let stretched = |input: &Fact| {
            let elements = input.symbolic_elements()?;
            looked_up(&broadcast_to(&positions(input, 0)?, &dims).ok()?, &elements)
        };
        Some([stretched(&self.inputs[0])?, stretched(&self.inputs[1])?])
    }

    /// `output` with the elements of an op on pairs. Its kernel works out the pairs of numbers.
    pub(super) fn combined(&self, output: &Fact, formula: Formula) -> Option<Fact> {
        let ([left, right], dtype) = (self.paired_elements(output)?, self.inputs[0].dtype?);
        let stand_in = |elements: &[Size]| {
            let numbers: Vec<_> = elements.iter().map(|element| element.number().unwrap_or(1)).collect();
            Tensor::from_i64s(dtype, &[numbers.len()], &numbers).ok()
        };
        let numbers = self.op.evaluate(&[stand_in(&left)?, stand_in(&right)?]).ok()?.pop()?.to_i64s().ok()?;
        let element = |((a, b), number): ((&Size, &Size), i64)| match (a.number(), b.number()) {
            (Some(_), Some(_)) => Size::of(number),
            _ => bounded(formula(a, b)),
        };
        let elements = left.iter().zip(&right).zip(numbers).map(element).collect();
        Some(Fact::partial(dtype, &output.shape.sizes()?, elements))
    }

    /// `output` with its one element, into which the op folds all of its first input.
    pub(super) fn folded(&self, output: &Fact, start: Size, formula: Formula) -> Option<Fact> {
        self.is_worth_following(0..1, std::slice::from_ref(output))?;
        require(output.shape.element_count() == Some(1))?;
        let total = self.inputs[0].symbolic_elements()?.iter().fold(start, |total, element| formula(&total, element));
        Some(Fact::partial(self.inputs[0].dtype?, &output.shape.sizes()?, vec![bounded(total)]))
    }
}
