//! Activations that are spelt as arithmetic: clips, leaky and parametric relus, hard sigmoid, hard swish and gelu.

use std::collections::BTreeSet;
use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_PI};

use super::pieces::{Piece, are_those_of, pieces};
use crate::export::passes::polynomial::{Atom, Polynomial, are_close, rounding};
use crate::export::passes::terms::filler;
use crate::program::{Binary, Primitive, Term, Unary};

/// No activation is spelt in more steps.
const MOST_STEPS: usize = 16;

pub(super) fn recognized(result: Term) -> Option<Term> {
    let rounding = rounding(result.dtype())?;
    // The farthest argument saves the most steps.
    arguments(result).into_iter().rev().find_map(|x| {
        let pieces = pieces(result, x, rounding)?;
        match &pieces[..] {
            [only] => Some(x.unary(gelu(&only.polynomial, x, rounding)?)),
            _ => bent(&pieces, x, rounding),
        }
    })
}

/// The values of which `result` is an element-wise function that is no polynomial, from the nearest on.
fn arguments(result: Term<'_>) -> Vec<Term<'_>> {
    let (mut found, mut frontier, mut is_curved) = (Vec::new(), BTreeSet::from([result.value]), false);
    for taken in 1..=MOST_STEPS {
        // A value is made after all that it reads, so nothing in the frontier reads the last.
        let last = frontier.pop_last().and_then(|last| result.builder.term(last).definition());
        let Some((primitive, inputs)) = last.filter(|(primitive, _)| primitive.is_elementwise()) else { break };
        is_curved |= !matches!(
            primitive,
            Primitive::Binary(Binary::Add | Binary::Sub | Binary::Mul | Binary::Div) | Primitive::Unary(Unary::Neg)
        );
        let varying = inputs.into_iter().filter(|&input| !input.is_weights() && filler(input).is_none());
        frontier.extend(varying.map(|input| input.value));
        let is_one_step_already = taken == 1 && matches!(primitive, Primitive::Unary(_));
        if let (1, Some(&only)) = (frontier.len(), frontier.first()) {
            let x = result.builder.term(only);
            if is_curved && !is_one_step_already && x.ty() == result.ty() {
                found.push(x);
            }
        }
    }
    found
}

/// The activation that has these pieces.
fn bent<'b>(pieces: &[Piece], x: Term<'b>, rounding: f64) -> Option<Term<'b>> {
    let guesses = match pieces {
        [below, above] => {
            let (slope, rest) = below.polynomial.divided(Atom::Of(x.value));
            let is_relu_above = below.end == 0.0 && above.polynomial.is_close(&Polynomial::atom(x), rounding);
            if !is_relu_above || rest.as_number() != Some(0.0) {
                return None;
            }
            return Some(match slope.as_number() {
                Some(0.0) => x.unary(Unary::Relu),
                Some(-1.0) => x.unary(Unary::Abs),
                Some(slope) => x.unary(Unary::LeakyRelu(slope as f32)),
                None => x.binary(Binary::PRelu, slope.as_weights(x)?),
            });
        }
        [below, between, above] => [
            below.polynomial.as_number().zip(above.polynomial.as_number()).map(|(low, high)| Unary::Clip { low, high }),
            hard_sigmoid(between, x),
            Some(Unary::HardSwish),
        ],
        _ => return None,
    };
    Some(x.unary(guesses.into_iter().flatten().find(|&kind| are_those_of(pieces, kind, x, rounding))?))
}

/// One that falls is the complement of a gate, which a recurrent cell must still show.
fn hard_sigmoid(ramp: &Piece, x: Term) -> Option<Unary> {
    let (slope, offset) = ramp.polynomial.as_line(x)?;
    (slope > 0.0).then_some(Unary::HardSigmoid { slope: slope as f32, offset: offset as f32 })
}

/// Gelu is `x * (1 + curve(argument)) / 2`, where the curve is odd.
fn gelu(formula: &Polynomial, x: Term, rounding: f64) -> Option<Unary> {
    let of_x = Atom::Of(x.value);
    let others: Vec<_> = formula.atoms().into_iter().filter(|&atom| atom != of_x).collect();
    let [of_curve @ Atom::Of(curve)] = others[..] else { return None };
    let (Primitive::Unary(kind), inputs) = x.builder.term(curve).definition()? else { return None };

    let (gate, rest) = formula.divided(of_x);
    let (weight, offset) = gate.divided(of_curve);
    let (weight, offset) = (weight.as_number()?, offset.as_number()?);
    let cubic = Polynomial::atom(x).plus(&Polynomial::monomial(0.044715, &[of_x; 3])).scaled(FRAC_2_PI.sqrt());
    let (argument, wanted_weight, wanted_offset) = match kind {
        Unary::Erf => (Polynomial::monomial(FRAC_1_SQRT_2.copysign(weight), &[of_x]), 0.5_f64.copysign(weight), 0.5),
        Unary::Tanh => (cubic.scaled(weight.signum()), 0.5_f64.copysign(weight), 0.5),
        Unary::Sigmoid => (cubic.scaled(2.0), 1.0, 0.0),
        _ => return None,
    };
    let is_gelu = rest.as_number() == Some(0.0)
        && are_close(weight, wanted_weight, rounding)
        && are_close(offset, wanted_offset, rounding)
        && matches!(&pieces(inputs[0], x, rounding)?[..], [only] if only.polynomial.is_close(&argument, rounding));
    is_gelu.then_some(Unary::Gelu { by_tanh: kind != Unary::Erf })
}
