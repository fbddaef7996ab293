//! What an op's lowering is given, and what it gives.

use std::cell::OnceCell;
use std::rc::Rc;

use super::failure::FailureId;
use super::list::List;
use crate::ops::{Attr, Operation, wrap_index};
use crate::program::{Builder, OPEN_RANK, Term};
use crate::tensor::{Constant, TensorResult};

/// What stands for a TensorFlow tensor in the program.
#[derive(Clone)]
pub(super) enum Lowered<'b> {
    /// Quantized types are the integers that store them.
    Tensor(Term<'b>),
    /// The real and the imaginary part.
    Complex([Term<'b>; 2]),
    List(List<'b>),
    /// The keys and the values, once the node that fills it has been lowered.
    Table(Rc<OnceCell<(Constant, Constant)>>),
    /// It cannot be exported. That matters only if an output needs it.
    Failed(FailureId),
}

impl<'b> From<Term<'b>> for Lowered<'b> {
    fn from(term: Term<'b>) -> Self {
        Self::Tensor(term)
    }
}

/// A node with its lowered inputs, none of which has failed. Their number suits the op's signature.
pub(super) struct Site<'a, 'b> {
    pub builder: &'b Builder,
    pub op: &'a Operation,
    pub operands: &'a [Lowered<'b>],
}

impl<'b> Site<'_, 'b> {
    /// An input that must be a tensor of real numbers, bools or strings.
    pub fn input(&self, index: usize) -> Term<'b> {
        let input = self.input_of_any_rank(index);
        if input.has_open_rank() { self.builder.fail(OPEN_RANK) } else { input }
    }

    /// Like [`Self::input`], for a lowering that never asks for the rank or the sizes.
    pub fn input_of_any_rank(&self, index: usize) -> Term<'b> {
        match self.operands.get(index) {
            Some(Lowered::Tensor(term)) => *term,
            Some(Lowered::Complex(_)) => self.builder.fail("it is not exported for complex numbers"),
            Some(_) => self.builder.fail("it is not exported for lists or tables"),
            None => self.builder.fail(format_args!("input {index} is missing")),
        }
    }

    pub fn inputs<const N: usize>(&self) -> [Term<'b>; N] {
        std::array::from_fn(|index| self.input(index))
    }

    /// An integer input that must be known when the model is exported, such as a list of axes.
    pub fn ints(&self, index: usize) -> TensorResult<Vec<i64>> {
        let Some(ints) = self.input(index).ints() else { fail!("input {index} must be a constant") };
        Ok(ints)
    }

    pub fn int(&self, index: usize) -> TensorResult<i64> {
        let [only] = self.ints(index)?[..] else { fail!("input {index} must be a single number") };
        Ok(only)
    }

    pub fn flag(&self, name: &str) -> bool {
        self.op.attr(name).and_then(Attr::bool) == Some(true)
    }
}

/// An axis among `rank`, which counts from the end if it is negative.
pub(super) fn wrap_axis(axis: i64, rank: usize) -> TensorResult<usize> {
    let Some(from_start) = wrap_index(axis, rank) else { fail!("a tensor of rank {rank} has no axis {axis}") };
    Ok(from_start)
}

type Single = for<'b> fn(&Site<'_, 'b>) -> TensorResult<Term<'b>>;
type Several = for<'b> fn(&Site<'_, 'b>) -> TensorResult<Vec<Term<'b>>>;
type General = for<'b> fn(&Site<'_, 'b>) -> TensorResult<Vec<Lowered<'b>>>;

#[derive(Clone, Copy)]
enum Spelling {
    Single(Single),
    Several(Several),
    General(General),
}

/// How some ops are spelt in primitives. An error says why this use of one cannot be, as in "input 1 must be a
/// constant". Trailing outputs may be left out, and the node is then refused if one of those is needed.
pub(super) struct Lowering {
    pub ops: &'static [&'static str],
    spelling: Spelling,
    /// Whether it is given failed inputs too, so that the outputs that do not need them stay sound.
    pub passes_failures: bool,
}

impl Lowering {
    pub const fn single(ops: &'static [&'static str], spell: Single) -> Self {
        Self { ops, spelling: Spelling::Single(spell), passes_failures: false }
    }

    pub const fn several(ops: &'static [&'static str], spell: Several) -> Self {
        Self { ops, spelling: Spelling::Several(spell), passes_failures: false }
    }

    /// For ops that give something else than plain tensors.
    pub const fn general(ops: &'static [&'static str], spell: General) -> Self {
        Self { ops, spelling: Spelling::General(spell), passes_failures: false }
    }

    pub const fn passing_failures(self) -> Self {
        Self { passes_failures: true, ..self }
    }

    pub fn apply<'b>(&self, site: &Site<'_, 'b>) -> TensorResult<Vec<Lowered<'b>>> {
        match self.spelling {
            Spelling::Single(spell) => Ok(vec![spell(site)?.into()]),
            Spelling::Several(spell) => Ok(spell(site)?.into_iter().map(Lowered::from).collect()),
            Spelling::General(spell) => spell(site),
        }
    }
}
