//! A formula in one value, as a polynomial on each stretch between the places where it bends.

use std::cell::Cell;

use crate::export::passes::polynomial::{Expansion, Polynomial, are_close};
use crate::program::{Binary, Primitive, Term, Unary, Value};

const MOST_PIECES: usize = 6;

/// The polynomial that holds from the end of the piece before up to `end`.
pub(super) struct Piece {
    pub end: f64,
    pub polynomial: Polynomial,
}

/// `formula` as a function of `x`, from minus to plus infinity. Neighbours differ.
pub(super) fn pieces<'b>(formula: Term<'b>, x: Term<'b>, rounding: f64) -> Option<Vec<Piece>> {
    let comparison = Cell::new(None);
    sweep(x, rounding, |stretch| {
        let special = |expansion: &Expansion<'_, 'b>, term| stretch.resolved(expansion, term, &comparison);
        Some(Expansion::new(&special).of(formula))
    })
}

/// Whether these are the pieces of an activation of `x`.
pub(super) fn are_those_of(found: &[Piece], kind: Unary, x: Term, rounding: f64) -> bool {
    let agree =
        |(a, b): (&Piece, &Piece)| are_close(a.end, b.end, rounding) && a.polynomial.is_close(&b.polynomial, rounding);
    let wanted = sweep(x, rounding, |stretch| stretch.unary(kind, || Polynomial::atom(x)));
    wanted.is_some_and(|wanted| wanted.len() == found.len() && wanted.iter().zip(found).all(agree))
}

fn sweep<'b>(x: Term<'b>, rounding: f64, on: impl Fn(&Stretch<'b>) -> Option<Polynomial>) -> Option<Vec<Piece>> {
    let (mut pieces, mut start) = (Vec::<Piece>::new(), f64::NEG_INFINITY);
    for _ in 0..MOST_PIECES {
        let stretch = Stretch { x, start, end: Cell::new(f64::INFINITY), rounding };
        let polynomial = on(&stretch)?;
        start = stretch.end.get();
        match pieces.last_mut() {
            Some(last) if last.polynomial.is_close(&polynomial, rounding) => last.end = start,
            _ => pieces.push(Piece { end: start, polynomial }),
        }
        if start == f64::INFINITY {
            return Some(pieces);
        }
    }
    None
}

/// Values of `x` over which nothing bends. The end comes closer as bends are met.
struct Stretch<'b> {
    x: Term<'b>,
    start: f64,
    end: Cell<f64>,
    rounding: f64,
}

impl<'b> Stretch<'b> {
    /// Whether a straight line is above 0 here. `None` for anything else.
    fn is_positive(&self, line: &Polynomial) -> Option<bool> {
        let (slope, offset) = line.as_line(self.x)?;
        if slope == 0.0 {
            return Some(offset > 0.0);
        }
        let zero = -offset / slope;
        if zero < self.start || are_close(zero, self.start, self.rounding) {
            return Some(slope > 0.0);
        }
        self.end.set(self.end.get().min(zero));
        Some(slope < 0.0)
    }

    fn max(&self, a: Polynomial, b: Polynomial) -> Option<Polynomial> {
        Some(if self.is_positive(&a.clone().minus(&b))? { a } else { b })
    }

    fn min(&self, a: Polynomial, b: Polynomial) -> Option<Polynomial> {
        Some(if self.is_positive(&a.clone().minus(&b))? { b } else { a })
    }

    fn clip(&self, a: Polynomial, low: f64, high: f64) -> Option<Polynomial> {
        self.min(self.max(a, Polynomial::number(low))?, Polynomial::number(high))
    }

    fn leaky(&self, a: Polynomial, slope: &Polynomial) -> Option<Polynomial> {
        Some(if self.is_positive(&a)? { a } else { a.times(slope) })
    }

    fn unary(&self, kind: Unary, a: impl Fn() -> Polynomial) -> Option<Polynomial> {
        let ramp = |slope, offset| self.clip(a().scaled(slope).plus(&Polynomial::number(offset)), 0.0, 1.0);
        match kind {
            Unary::Relu => self.leaky(a(), &Polynomial::number(0.0)),
            Unary::Abs => self.leaky(a(), &Polynomial::number(-1.0)),
            Unary::LeakyRelu(slope) => self.leaky(a(), &Polynomial::number(slope.into())),
            Unary::Clip { low, high } => self.clip(a(), low, high),
            Unary::HardSigmoid { slope, offset } => ramp(slope.into(), offset.into()),
            Unary::HardSwish => Some(ramp(1.0 / 6.0, 0.5)?.times(&a())),
            _ => None,
        }
    }

    /// What a step that bends or jumps is here. A formula may have only one `comparison`: then it equals one of its
    /// two neighbouring pieces at the very place of the jump, too.
    fn resolved(
        &self,
        expansion: &Expansion<'_, 'b>,
        term: Term<'b>,
        comparison: &Cell<Option<Value>>,
    ) -> Option<Polynomial> {
        if term == self.x {
            return Some(Polynomial::atom(term));
        }
        let holds = |condition: Term<'b>| {
            let (larger, smaller) = match condition.definition()? {
                (Primitive::Binary(Binary::Greater | Binary::GreaterEqual), sides) => (sides[0], sides[1]),
                (Primitive::Binary(Binary::Less | Binary::LessEqual), sides) => (sides[1], sides[0]),
                _ => return None,
            };
            let difference = expansion.of(larger).minus(&expansion.of(smaller));
            if difference.as_number().is_some() || comparison.get().is_some_and(|first| first != condition.value) {
                return None;
            }
            comparison.set(Some(condition.value));
            self.is_positive(&difference)
        };
        let (primitive, inputs) = term.definition()?;
        let input = |at: usize| expansion.of(inputs[at]);
        match primitive {
            Primitive::Unary(kind) => self.unary(kind, || input(0)),
            Primitive::Binary(Binary::Max) => self.max(input(0), input(1)),
            Primitive::Binary(Binary::Min) => self.min(input(0), input(1)),
            Primitive::Binary(Binary::PRelu) => self.leaky(input(0), &input(1)),
            Primitive::Select => Some(input(if holds(inputs[0])? { 1 } else { 2 })),
            Primitive::Cast(_) => Some(Polynomial::number(holds(inputs[0])?.into())),
            _ => None,
        }
    }
}
