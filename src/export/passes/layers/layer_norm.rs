//! Layer norm: `(x - mean) / sqrt(variance + epsilon) * scale + shift`, over the last axes.

use std::collections::VecDeque;

use crate::export::passes::polynomial::{Atom, Expansion, Polynomial, rounding};
use crate::export::passes::terms::{either_way, filled, filler, inputs_of, long_sizes, name_after, unreshaped};
use crate::program::{Binary, Dims, Primitive, Reduction, Size, Term, Type, Unary};

/// How many steps before the result the mean may be.
const MOST_SEARCHED: usize = 24;

pub(super) fn recognized(result: Term) -> Option<Term> {
    let rounding = rounding(result.dtype())?;
    let (Primitive::Binary(Binary::Add | Binary::Sub | Binary::Mul | Binary::Div), _) = result.definition()? else {
        return None;
    };
    means_before(result).into_iter().find_map(|mean| Group::of(mean, rounding)?.normalized(result))
}

fn means_before(result: Term<'_>) -> Vec<Term<'_>> {
    let (mut means, mut seen, mut pending) = (Vec::new(), Vec::new(), VecDeque::from([result]));
    while let Some(term) = pending.pop_front() {
        if seen.len() == MOST_SEARCHED || seen.contains(&term) {
            continue;
        }
        seen.push(term);
        match term.definition() {
            Some((primitive, inputs)) if primitive.is_elementwise() => pending.extend(inputs),
            _ if averaged(term).is_some() => means.push(term),
            _ => {}
        }
    }
    means
}

/// What a value is the mean of, if that is over the last axes and broadcasts back along them, and the first of them.
fn averaged(mean: Term<'_>) -> Option<(Term<'_>, usize)> {
    let (Primitive::Reduce { kind: Reduction::Mean, axes, .. }, inputs) = unreshaped(mean).definition()? else {
        return None;
    };
    let mut kept = inputs[0].dims();
    axes.iter().for_each(|&axis| kept[axis] = Size::ONE);
    let axis = kept.iter().rposition(|size| *size != Size::ONE).map_or(0, |last| last + 1);
    let is_last = axis < kept.len() && kept[..axis] == inputs[0].dims()[..axis];
    (is_last && mean.dims() == kept).then_some((inputs[0], axis))
}

/// The elements of `x` that are normalized together: those along the axes from `axis` on.
struct Group<'b> {
    x: Term<'b>,
    mean: Term<'b>,
    axis: usize,
    rounding: f64,
}

impl<'b> Group<'b> {
    fn of(mean: Term<'b>, rounding: f64) -> Option<Self> {
        let (x, axis) = averaged(mean)?;
        let has_known_size = x.dims()[axis..].iter().all(|size| size.known().is_some_and(|size| size > 0));
        has_known_size.then_some(Self { x, mean, axis, rounding })
    }

    /// What a value is the mean of, over the same axes.
    fn averaged(&self, mean: Term<'b>) -> Option<Term<'b>> {
        let (of, axis) = averaged(mean)?;
        (axis == self.axis && of.dims() == self.x.dims()).then_some(of)
    }

    fn expanded(&self, formula: Term<'b>) -> Polynomial {
        let special = |_: &Expansion<'_, 'b>, term: Term<'b>| {
            if term == self.x {
                return Some(Polynomial::atom(term));
            }
            (self.averaged(term)? == self.x).then(|| Polynomial::atom(self.mean))
        };
        Expansion::new(&special).of(formula)
    }

    fn centred(&self) -> Polynomial {
        Polynomial::atom(self.x).minus(&Polynomial::atom(self.mean))
    }

    /// Whether this is the mean of the squared deviations, or the mean of the squares less the square of the mean.
    fn is_variance(&self, formula: &Polynomial) -> bool {
        let square = |polynomial: Polynomial| polynomial.times(&polynomial);
        formula.atoms().into_iter().any(|atom| {
            let Atom::Of(value) = atom else { return false };
            let term = self.x.builder.term(value);
            let is = |wanted: Polynomial| formula.is_close(&wanted, self.rounding);
            let Some(squares) = self.averaged(term).map(|squares| self.expanded(squares)) else { return false };
            (is(Polynomial::atom(term)) && squares.is_close(&square(self.centred()), self.rounding))
                || (is(Polynomial::atom(term).minus(&square(Polynomial::atom(self.mean))))
                    && squares.is_close(&square(Polynomial::atom(self.x)), self.rounding))
        })
    }

    /// What is added to the variance, if the value is such a sum.
    fn epsilon(&self, sum: Term<'b>) -> Option<f64> {
        let (variance, epsilon) =
            either_way(sum, Binary::Add).into_iter().find_map(|(a, b)| Some((a, filler(b)?))).unwrap_or((sum, 0.0));
        // A variance is kept from being negative by rounding.
        let floored = either_way(variance, Binary::Max).into_iter().find(|&(_, least)| filler(least) == Some(0.0));
        let rectified = inputs_of(variance, &Primitive::Unary(Unary::Relu)).map(|inputs| inputs[0]);
        let variance = floored.map(|(inner, _)| inner).or(rectified).unwrap_or(variance);
        (epsilon >= 0.0 && self.is_variance(&self.expanded(variance))).then_some(epsilon)
    }

    fn normalized(&self, result: Term<'b>) -> Option<Term<'b>> {
        if result.ty() != self.x.ty() {
            return None;
        }
        let formula = self.expanded(result);
        let root @ Atom::InverseRoot(radicand) = formula.atoms().pop()? else { return None };
        let (scaled, shift) = formula.divided(root);
        let (scale, _) = scaled.divided(Atom::Of(self.x.value));
        if !scaled.is_close(&self.centred().times(&scale), self.rounding) {
            return None;
        }
        let epsilon = self.epsilon(self.x.builder.term(radicand))? as f32;
        let (scale, shift) = (scale.as_weights(result)?, shift.as_weights(result)?);
        let plain = self.plain(epsilon)?;
        let scaled = with_weights(plain * scale).unwrap_or(plain * scale);
        if filler(shift) == Some(0.0) {
            return Some(scaled);
        }
        Some(with_weights(scaled + shift).unwrap_or(scaled + shift))
    }

    /// With a scale of 1 and no shift. Keras 2 reshapes `x` to suit a batch norm, which is undone here.
    fn plain(&self, epsilon: f32) -> Option<Term<'b>> {
        let (count, source) = (Size::product(&self.x.dims()[self.axis..]), unreshaped(self.x));
        let source_axis = (0..source.rank()).rfind(|&axis| Size::product(&source.dims()[axis..]) == count);
        let is_needless = long_sizes(&self.x.dims()[self.axis..]).len() < self.x.rank() - self.axis;
        let (x, axis) = match source_axis {
            Some(axis) if is_needless => (source, axis),
            _ => (self.x, self.axis),
        };
        let sizes = Type::tensor(x.dtype(), x.dims()[axis..].iter().cloned()).sizes()?;
        let weights = [1.0, 0.0].map(|number| filled(x, &sizes, number));
        let normalized = x.apply(Primitive::LayerNorm { axis, epsilon }, &weights);
        if x == self.x {
            return Some(normalized);
        }
        let (reshape, inputs) = self.x.definition()?;
        if inputs[0] == source {
            Some(normalized.apply(reshape, &inputs[1..]))
        } else {
            normalized.reshaped_as(&self.x.dims())
        }
    }
}

/// A layer norm takes the weights that its result is multiplied by, or that are added to it.
pub(super) fn with_weights(result: Term) -> Option<Term> {
    [Binary::Mul, Binary::Add].into_iter().find_map(|kind| {
        either_way(result, kind).into_iter().find_map(|(operand, weights)| {
            let normalized = unreshaped(operand);
            let (norm @ Primitive::LayerNorm { axis, .. }, inputs) = normalized.definition()? else { return None };
            let sizes: Dims = normalized.dims()[axis..].into();
            let outer: Vec<_> = (0..weights.rank().saturating_sub(sizes.len())).collect();
            let fits = result.ty() == operand.ty()
                && operand.dims().ends_with(&sizes)
                && outer.iter().all(|&axis| weights.known(axis) == Some(1));
            if !(fits && weights.is_weights() && operand.is_single_use() && normalized.is_single_use()) {
                return None;
            }
            let (weights, mut scale, mut shift) = (weights.squeeze(&outer), inputs[1], inputs[2]);
            // Weights of the full size are taken as they are, so that packed ones stay so.
            let replaces = |old: Term<'_>, neutral: f64| filler(old) == Some(neutral) && weights.dims() == sizes;
            if kind == Binary::Add {
                shift = if replaces(shift, 0.0) { weights } else { shift + weights };
            } else {
                scale = if replaces(scale, 1.0) { weights } else { scale * weights };
                shift = if filler(shift) == Some(0.0) { shift } else { shift * weights };
            }
            name_after(normalized);
            inputs[0].apply(norm, &[scale, shift]).plainly_reshaped(&result.dims())
        })
    })
}
