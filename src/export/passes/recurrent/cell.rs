//! Finds the gates of an LSTM or a GRU in the body of a loop.

use super::body::{Body, Variable};
use super::sum::Sum;
use crate::export::passes::polynomial::{Atom, Expansion, Polynomial};
use crate::export::passes::terms::{either_way, filled};
use crate::program::{Activation, Binary, Cell, Primitive, Term, Unary};

/// A cell's loop carries little more than its states.
const MOST_VARIABLES: usize = 8;

pub(super) struct Found<'b> {
    pub cell: Cell,
    pub activations: Vec<Activation>,
    /// In the order of [`Cell`].
    pub gates: Vec<Gate<'b>>,
    /// The output, and then an LSTM's memory.
    pub states: Vec<Variable<'b>>,
}

/// All of these are values of the new program. The weights have a column for each unit.
pub(super) struct Gate<'b> {
    pub sequence: Term<'b>,
    pub input_weights: Term<'b>,
    pub input_bias: Term<'b>,
    pub state_weights: Term<'b>,
    pub state_bias: Term<'b>,
}

pub(super) fn find<'b>(body: &Body<'_, 'b, '_>) -> Option<Found<'b>> {
    let mut states = body.variables();
    if states.len() > MOST_VARIABLES {
        return None;
    }
    states.retain(|state| state.param.rank() == 2 && !state.param.ty().is_sequence);
    states.iter().find_map(|&output| {
        let units = output.param.known(1).filter(|&units| units > 0)?;
        let search = Search { body, output, units };
        search.gru().or_else(|| states.iter().find_map(|&memory| search.lstm(memory)))
    })
}

/// The activation that gives a value, and its argument.
fn activated(term: Term<'_>) -> (Activation, Term<'_>) {
    use Unary::{Elu, HardSigmoid, LeakyRelu, Relu, Sigmoid, Softsign, Tanh};
    match term.definition() {
        Some((
            Primitive::Unary(kind @ (Sigmoid | Tanh | Relu | LeakyRelu(_) | HardSigmoid { .. } | Elu | Softsign)),
            inputs,
        )) => (Some(kind), inputs[0]),
        _ => (None, term),
    }
}

struct Search<'s, 'p, 'b, 'r> {
    body: &'s Body<'p, 'b, 'r>,
    output: Variable<'b>,
    units: usize,
}

impl<'b> Search<'_, '_, 'b, '_> {
    /// A gate whose part from the state `from_state` takes out of the sum, as weights and a bias.
    fn gate_with(
        &self,
        term: Term<'b>,
        from_state: impl FnOnce(&mut Sum<'b>) -> Option<(Term<'b>, Term<'b>)>,
    ) -> Option<(Activation, Gate<'b>)> {
        let (activation, argument) = activated(term);
        let mut sum = Sum::of(self.body, argument, self.units)?;
        let (row, input_weights) = sum.take(|matrix| self.body.sequence(matrix).is_some())?;
        let (state_weights, state_bias) = from_state(&mut sum)?;
        let gate =
            Gate { sequence: self.body.sequence(row)?, input_weights, input_bias: sum.bias, state_weights, state_bias };
        sum.is_only_bias().then_some((activation, gate))
    }

    /// A gate that multiplies the input and the matrix that `is_state`.
    fn gate_on(&self, term: Term<'b>, is_state: impl Fn(Term<'b>) -> bool) -> Option<(Activation, Gate<'b>)> {
        self.gate_with(term, |sum| Some((sum.take(is_state)?.1, filled(term, &[self.units], 0.0)?)))
    }

    fn gate(&self, term: Term<'b>) -> Option<(Activation, Gate<'b>)> {
        self.gate_on(term, |matrix| matrix == self.output.param)
    }

    /// `memory = forget * memory + input * candidate`, and `output = gate * activation(memory)`.
    fn lstm(&self, memory: Variable<'b>) -> Option<Found<'b>> {
        let (output_gate, shown) = either_way(self.output.next, Binary::Mul)
            .into_iter()
            .find(|&(_, shown)| activated(shown).1 == memory.next)?;
        let (forget, added) = either_way(memory.next, Binary::Add)
            .into_iter()
            .find_map(|(kept, added)| Some((factor_of(kept, memory.param)?, added)))?;
        let (gating, forget) = self.gate(forget)?;
        let (input, candidate) =
            either_way(added, Binary::Mul).into_iter().find(|&(input, _)| activated(input).0 == gating)?;
        let (output_gating, output_gate) = self.gate(output_gate)?;
        let ((_, input), (activation, candidate)) = (self.gate(input)?, self.gate(candidate)?);
        (output_gating == gating && memory.param.known(1) == Some(self.units)).then(|| Found {
            cell: Cell::Lstm,
            activations: vec![gating, activation, activated(shown).0],
            gates: vec![input, output_gate, forget, candidate],
            states: vec![self.output, memory],
        })
    }

    /// `output = update * output + (1 - update) * candidate`, where a reset gate has a part in the candidate.
    fn gru(&self) -> Option<Found<'b>> {
        let (update, candidate) = self.blend()?;
        let (gating, update) = self.gate(update)?;
        let (resets_after, reset, (activation, candidate)) =
            self.candidate_reset_before(candidate).or_else(|| self.candidate_reset_after(candidate))?;
        let (reset_gating, reset) = self.gate(reset)?;
        (reset_gating == gating).then(|| Found {
            cell: Cell::Gru { resets_after },
            activations: vec![gating, activation],
            gates: vec![update, reset, candidate],
            states: vec![self.output],
        })
    }

    /// The update gate and the candidate of a GRU.
    fn blend(&self) -> Option<(Term<'b>, Term<'b>)> {
        // Without an activation, the candidate is itself a sum.
        let is_linear = |term: &Term| {
            matches!(
                term.definition(),
                Some((Primitive::MatMul | Primitive::Split { .. } | Primitive::Slice { .. }, _))
            )
        };
        let special = |_: &Expansion<'_, 'b>, term: Term<'b>| {
            either_way(term, Binary::Add).iter().any(|(side, _)| is_linear(side)).then(|| Polynomial::atom(term))
        };
        let (formula, state) = (Expansion::new(&special).of(self.output.next), self.output.param);
        let (kept, added) = formula.divided(Atom::Of(state.value));
        let [Atom::Of(update)] = kept.atoms()[..] else { return None };
        let [Atom::Of(candidate)] = added.divided(Atom::Of(update)).1.atoms()[..] else { return None };
        let [update, candidate] = [update, candidate].map(|value| state.builder.term(value));
        let change = Polynomial::atom(state).minus(&Polynomial::atom(candidate));
        let wanted = Polynomial::atom(update).times(&change).plus(&Polynomial::atom(candidate));
        formula.is_close(&wanted, 0.0).then_some((update, candidate))
    }

    /// The state is multiplied by the reset gate, and then by the weights.
    fn candidate_reset_before(&self, term: Term<'b>) -> Option<Candidate<'b>> {
        let reset = std::cell::Cell::new(None);
        let gate = self.gate_on(term, |matrix| {
            reset.set(factor_of(matrix, self.output.param));
            reset.get().is_some()
        })?;
        Some((false, reset.get()?, gate))
    }

    /// The state is multiplied by the weights, and then by the reset gate.
    fn candidate_reset_after(&self, term: Term<'b>) -> Option<Candidate<'b>> {
        let mut reset = None;
        let gate = self.gate_with(term, |sum| {
            either_way(sum.others.pop()?, Binary::Mul).into_iter().find_map(|(gate, from_state)| {
                let mut inner = Sum::of(self.body, from_state, self.units)?;
                let (_, weights) = inner.take(|matrix| matrix == self.output.param)?;
                reset = Some(gate);
                inner.is_only_bias().then_some((weights, inner.bias))
            })
        })?;
        Some((true, reset?, gate))
    }
}

/// Whether the reset comes after the product, the reset gate, and the candidate's own gate.
type Candidate<'b> = (bool, Term<'b>, (Activation, Gate<'b>));

/// What `known` is multiplied by to give `product`.
fn factor_of<'b>(product: Term<'b>, known: Term<'b>) -> Option<Term<'b>> {
    either_way(product, Binary::Mul).into_iter().find(|&(_, other)| other == known).map(|(factor, _)| factor)
}
