//! Sizes that are only known at run time, as formulas over symbols.
//!
//! A formula is kept in one normal form, so two sizes that compare equal are equal in every run. Two that differ may
//! yet be equal. No symbol is ever negative.

use std::fmt;
use std::ops::{Add, Mul, Sub};
use std::sync::Arc;

use smol_str::SmolStr;

use crate::tensor::Dim;

/// A formula with more factors than this is given up, which keeps each operation on sizes constant in time.
const MOST_FACTORS: usize = 48;

/// The size of an axis, or an integer that is computed from sizes.
#[derive(Clone, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) struct Size(Form);

#[derive(Clone, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
enum Form {
    #[default]
    Unknown,
    Number(i64),
    /// Sorted, with like terms joined.
    Sum(Arc<[Term]>),
}

#[derive(Clone, PartialEq, Eq, Hash, PartialOrd, Ord)]
struct Term {
    /// Sorted. The constant term has none.
    factors: Vec<Factor>,
    times: i64,
}

#[derive(Clone, PartialEq, Eq, Hash, PartialOrd, Ord)]
enum Factor {
    Symbol(Symbol),
    /// Rounded toward zero. A divisor of 1 only says that the size is not negative.
    Quotient(Size, i64),
    /// What these sizes, sorted, broadcast to: each is that or 1.
    Broadcast(Vec<Size>),
    /// See [`Size::unless_empty`].
    UnlessEmpty {
        size: Size,
        beside: Size,
    },
}

/// A size that follows from no other.
#[derive(Clone, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) struct Symbol {
    pub id: u32,
    pub name: SmolStr,
}

impl Factor {
    fn parts(&self) -> Vec<&Size> {
        match self {
            Self::Symbol(_) => Vec::new(),
            Self::Quotient(size, _) => vec![size],
            Self::Broadcast(sizes) => sizes.iter().collect(),
            Self::UnlessEmpty { size, beside } => vec![size, beside],
        }
    }

    fn weight(&self) -> usize {
        1 + self.parts().into_iter().flat_map(Size::factors).map(Self::weight).sum::<usize>()
    }
}

impl Size {
    /// What a shape rule gives where it cannot tell, and what any arithmetic on that gives. Analysis puts a new symbol
    /// in its place, except in a list, whose items may differ.
    pub const UNKNOWN: Self = Self(Form::Unknown);
    pub const ZERO: Self = Self::of(0);
    pub const ONE: Self = Self::of(1);

    pub const fn of(number: i64) -> Self {
        Self(Form::Number(number))
    }

    /// The number, which as an element of a tensor may be negative.
    pub fn number(&self) -> Option<i64> {
        if let Form::Number(number) = self.0 { Some(number) } else { None }
    }

    /// The number, if it is known and can be the size of an axis.
    pub fn known(&self) -> Dim {
        self.number()?.try_into().ok()
    }

    pub fn is_unknown(&self) -> bool {
        self.0 == Form::Unknown
    }

    pub fn is_formula(&self) -> bool {
        matches!(self.0, Form::Sum(_))
    }

    /// Whether the two are equal in every run. Unlike `==`, it is false for two unknown sizes.
    pub fn is_same(&self, other: &Self) -> bool {
        self == other && !self.is_unknown()
    }

    pub fn is_never_negative(&self) -> bool {
        match &self.0 {
            Form::Unknown => false,
            Form::Number(number) => *number >= 0,
            Form::Sum(terms) => terms.iter().all(|term| term.times > 0),
        }
    }

    /// Whether every number in it is at most this far from zero.
    pub fn has_numbers_within(&self, bound: u64) -> bool {
        self.terms().is_some_and(|terms| terms.iter().all(|term| term.times.unsigned_abs() <= bound))
    }

    /// The size that two axes must share. `None` if they cannot.
    pub fn merge(&self, other: &Self) -> Option<Self> {
        match (&self.0, &other.0) {
            (Form::Number(ours), Form::Number(theirs)) if ours != theirs => None,
            (Form::Unknown, _) => Some(other.clone()),
            (_, Form::Unknown) => Some(self.clone()),
            _ => Some(self.min(other).clone()),
        }
    }

    /// What holds of a size that is either of the two.
    pub fn common(&self, other: &Self) -> Self {
        if self == other { self.clone() } else { Self::UNKNOWN }
    }

    /// The size that two axes broadcast to. `None` if they cannot.
    pub fn broadcast(&self, other: &Self) -> Option<Self> {
        match (&self.0, &other.0) {
            (Form::Number(1), _) => Some(other.clone()),
            (_, Form::Number(1)) => Some(self.clone()),
            (Form::Number(_), _) | (_, Form::Number(_)) => self.merge(other),
            (Form::Unknown, _) | (_, Form::Unknown) => Some(Self::UNKNOWN),
            _ if self == other => Some(self.clone()),
            _ => {
                let members = |size: &Self| size.broadcast_parts().map_or_else(|| vec![size.clone()], <[Self]>::to_vec);
                let mut all = [members(self), members(other)].concat();
                all.sort();
                all.dedup();
                Some(Factor::Broadcast(all).into())
            }
        }
    }

    /// Divides, rounding toward zero. The caller knows that the result is not negative.
    pub fn quotient(&self, divisor: usize) -> Self {
        if divisor == 1 {
            return self.clone();
        }
        let (Some(mut terms), Ok(divisor @ 1..)) = (self.terms(), i64::try_from(divisor)) else { return Self::UNKNOWN };
        if let Some(number) = self.number() {
            return Self::of(number / divisor);
        }
        // Rounding cannot reach past the constant term of a sum that is never negative.
        let rounds_down = self.is_never_negative();
        let exact = terms.iter().filter(|term| !(rounds_down && term.factors.is_empty()));
        let shared = exact.fold(divisor, |shared, term| gcd(shared, term.times % shared));
        terms.iter_mut().for_each(|term| term.times /= shared);
        let (rest, divisor) = (Self::from_terms(terms), divisor / shared);
        if divisor == 1 {
            return rest;
        }
        rest.joined_quotients(divisor).unwrap_or_else(|| Factor::Quotient(rest, divisor).into())
    }

    /// `(a / b + c) / d` is `(a + b * c) / (b * d)`, so a row of strided layers has one division.
    fn joined_quotients(&self, divisor: i64) -> Option<Self> {
        let constant = self.terms()?.first().filter(|term| term.factors.is_empty()).map_or(0, |term| term.times);
        let varying = self - &Self::of(constant);
        let Factor::Quotient(inner, first) = varying.only_factor()? else { return None };
        if constant < 0 || !inner.is_never_negative() {
            return None;
        }
        let dividend = inner + &Self::of(constant.checked_mul(*first)?);
        Some(dividend.quotient(first.checked_mul(divisor)?.try_into().ok()?))
    }

    /// The same size in a form that is never negative, for one that an axis is known to have, such as `height-2`.
    pub fn as_axis(&self) -> Self {
        let Form::Sum(terms) = &self.0 else { return self.clone() };
        if self.is_never_negative() {
            return self.clone();
        }
        let plain = |term: &Term| match &term.factors[..] {
            [Factor::Quotient(size, 1)] => size * &Self::of(term.times),
            _ => Self::from_terms(vec![term.clone()]),
        };
        let sum = terms.iter().fold(Self::ZERO, |sum, term| &sum + &plain(term));
        let marked = if sum.is_never_negative() || !sum.is_formula() { sum } else { Factor::Quotient(sum, 1).into() };
        if marked.is_never_negative() { marked } else { self.clone() }
    }

    /// This size, or 1 if both it and `beside` are 0. That is what `Reshape` makes of a -1 beside a size that may be 0.
    pub fn unless_empty(&self, beside: &Self) -> Self {
        if self.is_unknown() || beside.is_unknown() {
            return Self::UNKNOWN;
        }
        Factor::UnlessEmpty { size: self.clone(), beside: beside.clone() }.into()
    }

    /// The size in a run where no tensor is empty, and sizes that are broadcast together are equal.
    pub fn typical(&self) -> Self {
        match self.only_factor() {
            Some(Factor::Broadcast(sizes)) => sizes[0].typical(),
            Some(Factor::UnlessEmpty { size, .. }) => size.typical(),
            _ => self.clone(),
        }
    }

    /// The sizes that this one is the broadcast of, if it is.
    pub fn broadcast_parts(&self) -> Option<&[Self]> {
        if let Factor::Broadcast(sizes) = self.only_factor()? { Some(sizes) } else { None }
    }

    /// Each symbol that the formula mentions.
    pub fn symbols(&self) -> Vec<&Symbol> {
        let mut symbols = Vec::new();
        for factor in self.factors() {
            match factor {
                Factor::Symbol(symbol) => symbols.push(symbol),
                _ => symbols.extend(factor.parts().into_iter().flat_map(Self::symbols)),
            }
        }
        symbols
    }

    /// The formula as a sum: each term's number, and what that multiplies.
    pub fn summands(&self) -> Option<Vec<(i64, Self)>> {
        let split = |term: Term| (term.times, Self::from_terms(vec![Term { times: 1, ..term }]));
        Some(self.terms()?.into_iter().map(split).collect())
    }

    /// The number that the formula gives with these values of its symbols.
    #[cfg(test)]
    pub fn evaluate(&self, value_of: &impl Fn(&Symbol) -> Option<i64>) -> Option<i64> {
        let factor_value = |factor: &Factor| match factor {
            Factor::Symbol(symbol) => value_of(symbol),
            Factor::Quotient(size, divisor) => Some(size.evaluate(value_of)? / divisor),
            Factor::Broadcast(sizes) => {
                sizes.iter().map(|size| size.evaluate(value_of)).find(|&value| value != Some(1)).unwrap_or(Some(1))
            }
            Factor::UnlessEmpty { size, beside } => match (size.evaluate(value_of)?, beside.evaluate(value_of)?) {
                (0, 0) => Some(1),
                (size, _) => Some(size),
            },
        };
        self.terms()?.iter().try_fold(0_i64, |sum, term| {
            let mut values = term.factors.iter().map(factor_value);
            sum.checked_add(values.try_fold(term.times, |product, value| product.checked_mul(value?))?)
        })
    }

    pub fn product<'a>(sizes: impl IntoIterator<Item = &'a Self>) -> Self {
        sizes.into_iter().fold(Self::ONE, |product, size| &product * size)
    }

    fn factors(&self) -> impl Iterator<Item = &Factor> {
        let terms = if let Form::Sum(terms) = &self.0 { &terms[..] } else { &[] };
        terms.iter().flat_map(|term| &term.factors)
    }

    fn only_factor(&self) -> Option<&Factor> {
        let Form::Sum(terms) = &self.0 else { return None };
        let [Term { factors, times: 1 }] = &terms[..] else { return None };
        if let [factor] = &factors[..] { Some(factor) } else { None }
    }

    fn terms(&self) -> Option<Vec<Term>> {
        match &self.0 {
            Form::Unknown => None,
            Form::Number(number) => Some(vec![Term { factors: Vec::new(), times: *number }]),
            Form::Sum(terms) => Some(terms.to_vec()),
        }
    }

    fn from_terms(mut terms: Vec<Term>) -> Self {
        terms.sort();
        let mut joined: Vec<Term> = Vec::with_capacity(terms.len());
        for term in terms {
            match joined.last_mut() {
                Some(last) if last.factors == term.factors => {
                    let Some(times) = last.times.checked_add(term.times) else { return Self::UNKNOWN };
                    last.times = times;
                }
                _ => joined.push(term),
            }
        }
        joined.retain(|term| term.times != 0);
        let weight: usize = joined.iter().flat_map(|term| &term.factors).map(Factor::weight).sum();
        match weight {
            0 => Self::of(joined.first().map_or(0, |term| term.times)),
            1..=MOST_FACTORS => Self(Form::Sum(joined.into())),
            _ => Self::UNKNOWN,
        }
    }
}

fn gcd(a: i64, b: i64) -> i64 {
    if b == 0 { a.abs() } else { gcd(b, a % b) }
}

impl From<Factor> for Size {
    fn from(factor: Factor) -> Self {
        Self::from_terms(vec![Term { factors: vec![factor], times: 1 }])
    }
}

impl From<Symbol> for Size {
    fn from(symbol: Symbol) -> Self {
        Factor::Symbol(symbol).into()
    }
}

impl From<Option<i64>> for Size {
    fn from(number: Option<i64>) -> Self {
        number.map_or(Self::UNKNOWN, Self::of)
    }
}

impl From<Dim> for Size {
    fn from(dim: Dim) -> Self {
        dim.and_then(|size| i64::try_from(size).ok()).into()
    }
}

impl From<usize> for Size {
    fn from(size: usize) -> Self {
        Some(size).into()
    }
}

impl Add for &Size {
    type Output = Size;

    fn add(self, other: Self) -> Size {
        if let (Some(ours), Some(theirs)) = (self.number(), other.number()) {
            return ours.checked_add(theirs).into();
        }
        let (Some(ours), Some(theirs)) = (self.terms(), other.terms()) else { return Size::UNKNOWN };
        Size::from_terms([ours, theirs].concat())
    }
}

impl Sub for &Size {
    type Output = Size;

    fn sub(self, other: Self) -> Size {
        self.add(&other.mul(&Size::of(-1)))
    }
}

impl Mul for &Size {
    type Output = Size;

    fn mul(self, other: Self) -> Size {
        match (self.number(), other.number()) {
            (Some(ours), Some(theirs)) => return ours.checked_mul(theirs).into(),
            (Some(0), _) | (_, Some(1)) => return self.clone(),
            (_, Some(0)) | (Some(1), _) => return other.clone(),
            _ => {}
        }
        let (Some(ours), Some(theirs)) = (self.terms(), other.terms()) else { return Size::UNKNOWN };
        let mut terms = Vec::new();
        for (a, b) in ours.iter().flat_map(|a| theirs.iter().map(move |b| (a, b))) {
            let Some(times) = a.times.checked_mul(b.times) else { return Size::UNKNOWN };
            let mut factors = [&a.factors[..], &b.factors].concat();
            factors.sort();
            terms.push(Term { factors, times });
        }
        Size::from_terms(terms)
    }
}

/// `3`, `batch`, `2*batch*length+1` or `(height+1)/2`.
impl fmt::Display for Size {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Some(mut terms) = self.terms() else { return f.write_str("?") };
        terms.sort_by_key(|term| term.factors.is_empty());
        for (index, Term { factors, times }) in terms.iter().enumerate() {
            let mut words = Vec::new();
            if times.unsigned_abs() != 1 || factors.is_empty() {
                words.push(times.unsigned_abs().to_string());
            }
            let is_product = words.len() + factors.len() > 1 || *times < 0;
            words.extend(factors.iter().map(|factor| match factor {
                Factor::Quotient(..) if is_product => format!("({factor})"),
                _ => factor.to_string(),
            }));
            let plus = if index > 0 { "+" } else { "" };
            write!(f, "{}{}", if *times < 0 { "-" } else { plus }, words.join("*"))?;
        }
        Ok(())
    }
}

impl fmt::Display for Factor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Symbol(symbol) => f.write_str(&symbol.name),
            Self::Quotient(size, 1) => write!(f, "{size}"),
            Self::Quotient(size, divisor) if matches!(size.only_factor(), Some(Self::Symbol(_))) => {
                write!(f, "{size}/{divisor}")
            }
            Self::Quotient(size, divisor) => write!(f, "({size})/{divisor}"),
            Self::Broadcast(sizes) => {
                write!(f, "broadcast({})", sizes.iter().map(Size::to_string).collect::<Vec<_>>().join(","))
            }
            Self::UnlessEmpty { size, beside } => write!(f, "unless_empty({size},{beside})"),
        }
    }
}

impl fmt::Debug for Size {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn symbols() -> [Size; 2] {
        [(0, "a"), (1, "b")].map(|(id, name)| Symbol { id, name: name.into() }.into())
    }

    #[test]
    fn equal_formulas_have_one_form() {
        let [a, b] = symbols();
        assert_eq!(&(&a + &b) * &(&a - &b), &(&a * &a) - &(&b * &b));
        assert_eq!((&(&a * &Size::of(6)) + &Size::ONE).quotient(3).to_string(), "2*a");
        let halved = |size: &Size| (size + &Size::ONE).quotient(2);
        assert_eq!(halved(&halved(&a)).to_string(), "(a+3)/4");
        assert_eq!(a.broadcast(&b).unwrap().broadcast(&a), b.broadcast(&a));
    }

    #[test]
    fn what_outgrows_the_limits_is_unknown() {
        let [a, b] = symbols();
        assert!((0..8).fold(&a + &b, |size, _| &size * &size).is_unknown());
        assert!((&(&a * &Size::of(i64::MAX)) * &Size::of(2)).is_unknown());
    }

    #[test]
    fn formulas_agree_with_arithmetic() {
        let mut dice = fastrand::Rng::with_seed(1);
        for _ in 0..2000 {
            let values = [dice.i64(0..9), dice.i64(0..9)];
            let mut pool: Vec<_> = symbols().into_iter().zip(values).collect();
            pool.extend([dice.i64(0..7), dice.i64(0..7)].map(|number| (Size::of(number), number)));
            for _ in 0..5 {
                let [(a, x), (b, y)] = [(); 2].map(|()| pool[dice.usize(..pool.len())].clone());
                let divisor = dice.i64(1..7);
                let (size, value) = match dice.u8(..5) {
                    0 if x + y >= 0 => ((&a + &b).as_axis(), x + y),
                    1 => (&a * &b, x.saturating_mul(y).min(1 << 40)),
                    2.. if x / divisor >= 0 && dice.u8(..3) > 0 => (a.quotient(divisor as usize), x / divisor),
                    _ => (&a - &b, x - y),
                };
                if !size.is_unknown() && value.abs() < 1 << 20 {
                    assert_eq!(size.evaluate(&|symbol| Some(values[symbol.id as usize])), Some(value), "{size}");
                    pool.push((size, value));
                }
            }
        }
    }
}
