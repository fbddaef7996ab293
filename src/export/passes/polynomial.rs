//! A normal form for arithmetic, in which the many spellings of one formula are equal.

use std::cell::Cell;
use std::collections::BTreeMap;

use smallvec::SmallVec;

use super::terms::filler;
use crate::program::{Binary, Primitive, Term, Unary, Value};
use crate::tensor::DType;

/// No layer has a longer formula. These keep the work for each step constant.
const MOST_VISITS: usize = 200;
const MOST_MONOMIALS: usize = 24;
const HIGHEST_DEGREE: usize = 6;
/// Adding a larger number and taking it off again is a way to round, so that is not looked into.
const LARGEST_ADDED: f64 = 64.0;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Atom {
    Of(Value),
    /// 1 over the square root of the value.
    InverseRoot(Value),
}

/// A sorted list of factors.
type Monomial = SmallVec<[Atom; 4]>;

/// No coefficient is 0.
#[derive(Debug, Clone, Default)]
pub(super) struct Polynomial(BTreeMap<Monomial, f64>);

/// By how much two coefficients may differ, relative to their size, and be one number that was rounded twice. `None`
/// for the types that runtimes have no layers in.
pub(super) fn rounding(dtype: DType) -> Option<f64> {
    match dtype {
        DType::FLOAT => Some(2e-6),
        DType::HALF => Some(2e-3),
        _ => None,
    }
}

pub(super) fn are_close(a: f64, b: f64, rounding: f64) -> bool {
    a == b || (a - b).abs() <= rounding * a.abs().min(b.abs())
}

impl Polynomial {
    /// `coefficient` times each of `factors`.
    pub fn monomial(coefficient: f64, factors: &[Atom]) -> Self {
        let mut polynomial = Self::default();
        polynomial.add(factors.into(), coefficient);
        polynomial
    }

    pub fn number(number: f64) -> Self {
        Self::monomial(number, &[])
    }

    pub fn atom(term: Term) -> Self {
        Self::monomial(1.0, &[Atom::Of(term.value)])
    }

    fn add(&mut self, mut factors: Monomial, coefficient: f64) {
        factors.sort_unstable();
        let sum = self.0.remove(&factors).unwrap_or(0.0) + coefficient;
        if sum != 0.0 {
            self.0.insert(factors, sum);
        }
    }

    pub fn plus(mut self, other: &Self) -> Self {
        other.0.iter().for_each(|(factors, &coefficient)| self.add(factors.clone(), coefficient));
        self
    }

    pub fn minus(self, other: &Self) -> Self {
        self.plus(&other.scaled(-1.0))
    }

    pub fn times(&self, other: &Self) -> Self {
        let mut product = Self::default();
        for (ours, a) in &self.0 {
            for (theirs, b) in &other.0 {
                product.add(ours.iter().chain(theirs).copied().collect(), a * b);
            }
        }
        product
    }

    pub fn scaled(&self, factor: f64) -> Self {
        self.times(&Self::number(factor))
    }

    /// The coefficient of the monomial with these factors, which are sorted.
    pub fn coefficient(&self, factors: &[Atom]) -> f64 {
        self.0.get(factors).copied().unwrap_or(0.0)
    }

    pub fn as_number(&self) -> Option<f64> {
        self.0.keys().all(|factors| factors.is_empty()).then(|| self.coefficient(&[]))
    }

    /// The slope and the offset, if this is a straight line in `x`.
    pub fn as_line(&self, x: Term) -> Option<(f64, f64)> {
        let (slope, offset) = self.divided(Atom::Of(x.value));
        slope.as_number().zip(offset.as_number())
    }

    /// The quotient and the remainder.
    pub fn divided(&self, divisor: Atom) -> (Self, Self) {
        let (mut quotient, mut remainder) = (Self::default(), Self::default());
        for (mut factors, coefficient) in self.0.clone() {
            match factors.iter().position(|&factor| factor == divisor) {
                Some(at) => {
                    factors.remove(at);
                    quotient.add(factors, coefficient);
                }
                None => remainder.add(factors, coefficient),
            }
        }
        (quotient, remainder)
    }

    pub fn atoms(&self) -> Vec<Atom> {
        let mut atoms: Vec<_> = self.0.keys().flatten().copied().collect();
        atoms.sort_unstable();
        atoms.dedup();
        atoms
    }

    pub fn is_close(&self, other: &Self, rounding: f64) -> bool {
        self.0.keys().eq(other.0.keys())
            && self.0.values().zip(other.0.values()).all(|(&a, &b)| are_close(a, b, rounding))
    }

    /// Its value in the type of `like`, if every atom is weights.
    pub fn as_weights<'b>(&self, like: Term<'b>) -> Option<Term<'b>> {
        let (builder, mut summands) = (like.builder, Vec::new());
        for (factors, &coefficient) in &self.0 {
            let mut product = builder.scalar(like.dtype(), coefficient);
            for factor in factors {
                match *factor {
                    Atom::Of(value) if builder.term(value).is_weights() => product = product * builder.term(value),
                    _ => return None,
                }
            }
            summands.push(product);
        }
        Some(summands.into_iter().reduce(|a, b| a + b).unwrap_or_else(|| builder.scalar(like.dtype(), 0.0)))
    }

    fn is_modest(&self) -> bool {
        self.0.len() <= MOST_MONOMIALS
            && self.0.iter().all(|(factors, coefficient)| factors.len() <= HIGHEST_DEGREE && coefficient.is_finite())
    }
}

/// Says what a value is, where the caller knows better than arithmetic.
type Special<'a, 'b> = dyn Fn(&Expansion<'a, 'b>, Term<'b>) -> Option<Polynomial> + 'a;

/// Multiplies formulas out. What it cannot see behind is an atom. It ignores broadcasting, so the caller checks sizes.
pub(super) struct Expansion<'a, 'b> {
    special: &'a Special<'a, 'b>,
    visits: Cell<usize>,
}

impl<'a, 'b> Expansion<'a, 'b> {
    pub fn new(special: &'a Special<'a, 'b>) -> Self {
        Self { special, visits: Cell::new(0) }
    }

    pub fn of(&self, term: Term<'b>) -> Polynomial {
        self.visits.set(self.visits.get() + 1);
        if self.visits.get() > MOST_VISITS {
            return Polynomial::atom(term);
        }
        match (self.special)(self, term).or_else(|| self.arithmetic(term)) {
            Some(polynomial) if polynomial.is_modest() => polynomial,
            _ => Polynomial::atom(term),
        }
    }

    fn arithmetic(&self, term: Term<'b>) -> Option<Polynomial> {
        if let Some(number) = filler(term) {
            return Some(Polynomial::number(number));
        }
        let (primitive, inputs) = term.definition()?;
        Some(match (primitive, &inputs[..]) {
            (Primitive::Unary(Unary::Neg), &[a]) => self.of(a).scaled(-1.0),
            (Primitive::Unary(Unary::Reciprocal), &[a]) => inverse(a)?,
            (Primitive::Binary(Binary::Add), &[a, b]) => self.summand(a)?.plus(&self.summand(b)?),
            (Primitive::Binary(Binary::Sub), &[a, b]) => self.summand(a)?.minus(&self.summand(b)?),
            (Primitive::Binary(Binary::Mul), &[a, b]) => self.of(a).times(&self.of(b)),
            (Primitive::Binary(Binary::Div), &[a, b]) => inverse(b)?.times(&self.of(a)),
            (Primitive::Binary(Binary::Pow), &[base, exponent]) => match filler(exponent)? {
                -0.5 => Polynomial::monomial(1.0, &[Atom::InverseRoot(base.value)]),
                count @ (2.0 | 3.0) => {
                    let base = self.of(base);
                    (1..count as usize).fold(base.clone(), |power, _| power.times(&base))
                }
                _ => return None,
            },
            _ => return None,
        })
    }

    fn summand(&self, term: Term<'b>) -> Option<Polynomial> {
        let summand = self.of(term);
        (summand.coefficient(&[]).abs() <= LARGEST_ADDED).then_some(summand)
    }
}

/// 1 over a number or over a square root.
fn inverse(term: Term) -> Option<Polynomial> {
    if let Some(number) = filler(term) {
        return Some(Polynomial::number(number.recip()));
    }
    let radicand = match term.definition()? {
        (Primitive::Unary(Unary::Sqrt), inputs) => inputs[0],
        (Primitive::Binary(Binary::Pow), inputs) if filler(inputs[1]) == Some(0.5) => inputs[0],
        _ => return None,
    };
    Some(Polynomial::monomial(1.0, &[Atom::InverseRoot(radicand.value)]))
}
