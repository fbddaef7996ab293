//! Layer norm: `(x - mean) / sqrt(variance + epsilon) * scale + shift`, over the last axes.

use std::collections::VecDeque;

use crate::export::passes::polynomial::{Atom, Expansion, Polynomial, rounding};
use crate::export::passes::terms::{either_way, filled, filler, inputs_of, name_after, redone, unreshaped};
use crate::program::{Binary, Dims, Primitive, Reduction, Size, Term, Unary};

/// How many steps before the result the mean may be.
const MOST_SEARCHED: usize = 24;

pub(super) fn recognized(result: Term) -> Option<Term> {
    let rounding = rounding(result.dtype())?;
    let (Primitive::Binary(Binary::Add | Binary::Sub | Binary::Mul | Binary::Div), _) = result.definition()? else {
        return None;
    };
    means_before(result).into_iter().find_map(|mean| Group { x: averaged(mean)?, mean, rounding }.normalized(result))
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

/// What a value is the mean of, if it broadcasts back along the axes that it was taken over.
fn averaged(mean: Term) -> Option<Term> {
    let (Primitive::Reduce { kind: Reduction::Mean, axes, .. }, inputs) = unreshaped(mean).definition()? else {
        return None;
    };
    let mut kept = inputs[0].dims();
    axes.iter().for_each(|&axis| kept[axis] = Size::ONE);
    (mean.dims() == kept).then_some(inputs[0])
}

/// The elements of `x` that are normalized together: those along the axes where the mean has size 1.
struct Group<'b> {
    x: Term<'b>,
    mean: Term<'b>,
    rounding: f64,
}

impl<'b> Group<'b> {
    /// What a value is the mean of, over the same axes.
    fn averaged(&self, mean: Term<'b>) -> Option<Term<'b>> {
        averaged(mean).filter(|of| of.dims() == self.x.dims() && mean.dims() == self.mean.dims())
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
        let plain = plain(self.x, &self.mean.dims(), epsilon)?;
        let scaled = with_weights(plain * scale).unwrap_or(plain * scale);
        if filler(shift) == Some(0.0) {
            return Some(scaled);
        }
        Some(with_weights(scaled + shift).unwrap_or(scaled + shift))
    }
}

/// With a scale of 1 and no shift, over the axes where `kept` has size 1. Keras 2 reshapes and transposes its input to
/// suit a batch norm, which is undone here.
fn plain<'b>(x: Term<'b>, kept: &[Size], epsilon: f32) -> Option<Term<'b>> {
    over_last_axes(x, kept, epsilon).or_else(|| {
        let (Primitive::Transpose(order), inputs) = x.definition()? else { return None };
        let mut kept_before = Dims::from(kept);
        order.iter().zip(kept).for_each(|(&axis, size)| kept_before[axis] = size.clone());
        redone(x, over_last_axes(inputs[0], &kept_before, epsilon)?)
    })
}

fn over_last_axes<'b>(x: Term<'b>, kept: &[Size], epsilon: f32) -> Option<Term<'b>> {
    let (dims, source) = (x.dims(), unreshaped(x));
    let axis = kept.iter().rposition(|size| *size != Size::ONE).map_or(0, |last| last + 1);
    let count = Size::product(&dims[axis..]);
    if kept[..axis] != dims[..axis] || count.known()? < 2 {
        return None;
    }
    let first_axis = |of: Term| (0..of.rank()).rfind(|&axis| Size::product(&of.dims()[axis..]) == count);
    let normalized = |of: Term<'b>| {
        let axis = first_axis(of)?;
        let sizes: Vec<_> = of.dims()[axis..].iter().map(Size::known).collect::<Option<_>>()?;
        Some(of.apply(Primitive::LayerNorm { axis, epsilon }, &[filled(of, &sizes, 1.0)?, filled(of, &sizes, 0.0)?]))
    };
    if source == x || !dims[axis..].contains(&Size::ONE) {
        return normalized(x);
    }
    normalized(source).and_then(|before| before.reshaped_as(&dims)).or_else(|| normalized(x))
}

/// The batch norm that Keras 2 spells a layer norm with has an offset of zeros.
pub(super) fn without_zeros(sum: Term) -> Option<Term> {
    let (x, _) = either_way(sum, Binary::Add).into_iter().find(|&(_, zeros)| filler(zeros) == Some(0.0))?;
    let source = if let (Primitive::Transpose(_), inputs) = x.definition()? { inputs[0] } else { x };
    let is_normalized = matches!(unreshaped(source).definition()?.0, Primitive::LayerNorm { .. });
    (is_normalized && x.dims() == sum.dims()).then_some(x)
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
