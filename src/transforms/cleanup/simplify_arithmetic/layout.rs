//! Reshapes, transposes and joins.

use crate::graph::Node;
use crate::pattern::{NewNode, OrSkip, Pattern, Rewrite, Rule, View};
use crate::tensor::{Shape, Tensor};

/// The ops that change a tensor's shape and leave its elements in order.
pub(in crate::transforms) const RESHAPES: [&str; 3] = ["Reshape", "Squeeze", "ExpandDims"];
const LONGEST_CHAIN: usize = 4;

/// Whether two tensors with the same number of elements must have the same shape.
fn must_agree(a: &Shape, b: &Shape) -> bool {
    let Some((a, b)) = a.dims().zip(b.dims()).filter(|(a, b)| a.len() == b.len()) else { return false };
    let open = a.iter().zip(b).filter(|(a, b)| a.is_none() || a != b).count();
    open == 0 || (open == 1 && !a.contains(&Some(0)) && !b.contains(&Some(0)))
}

/// A reshape, or a row of them, that ends in the shape it began with.
pub(super) fn idle_reshape() -> Rule<'static> {
    Rule::new("reshapes", Pattern::ops(&RESHAPES), |view, found| {
        let shape = view.shape(found.root().into());
        let earlier = |&port: &_| view.producer(port).filter(|node| RESHAPES.contains(&node.op()))?.input(0);
        let mut chain = std::iter::successors(view[found.root()].input(0), earlier).take(LONGEST_CHAIN);
        Ok(Rewrite::forward(found.root(), chain.find(|&port| must_agree(&view.shape(port), &shape)).or_skip()?))
    })
}

/// A `Reshape` does not care what shape its input had.
pub(super) fn reshape_chain() -> Rule<'static> {
    let inputs = [Pattern::ops(&RESHAPES).single_use().capture("inner"), Pattern::any().capture("target")];
    Rule::new("reshapes", Pattern::op("Reshape").inputs(inputs), |view, found| {
        let x = view[found.node("inner")].input(0).or_skip()?;
        Ok(Rewrite::replace(found.root(), NewNode::like(&view[found.root()]).inputs([x, found.port("target")])))
    })
}

/// The axis of its input that each axis of a `Transpose` comes from.
pub(in crate::transforms) fn permutation(view: View, transpose: &Node) -> Option<Vec<usize>> {
    let order = view.fact(transpose.input(1)?).ints()?;
    let order: Vec<usize> = order.into_iter().map(|axis| axis.try_into().ok()).collect::<Option<_>>()?;
    (0..order.len()).all(|axis| order.contains(&axis)).then_some(order)
}

pub(super) fn transposes() -> Rule<'static> {
    let pattern = Pattern::op("Transpose").inputs([Pattern::any().capture("x"), Pattern::constant().capture("order")]);
    Rule::new("transposes", pattern, |view, found| {
        let (outer, x) = (&view[found.root()], found.port("x"));
        let is_identity = |order: &[usize]| order.iter().copied().eq(0..order.len());
        let order = permutation(view, outer).or_skip()?;
        if is_identity(&order) {
            return Ok(Rewrite::forward(found.root(), x));
        }
        let inner = view.producer(x).filter(|inner| inner.op() == "Transpose").or_skip()?;
        let first = permutation(view, inner).filter(|first| first.len() == order.len()).or_skip()?;
        let (source, both) = (inner.input(0).or_skip()?, order.iter().map(|&axis| first[axis]).collect::<Vec<_>>());
        if is_identity(&both) {
            return Ok(Rewrite::forward(found.root(), source));
        }
        view.is_single_use(x.node).or_skip()?;
        let both: Vec<_> = both.into_iter().map(|axis| axis as i64).collect();
        let both = Tensor::from_i64s(found.constant("order").dtype(), &[both.len()], &both)?;
        Ok(Rewrite::replace(found.root(), NewNode::like(outer).input(source).input(both)))
    })
}

/// A sum or a concat of one tensor.
pub(super) fn single_part() -> Rule<'static> {
    let part = || Pattern::any().capture("part");
    let forms = [Pattern::op("AddN").inputs([part()]), Pattern::op("ConcatV2").inputs([part(), Pattern::any()])];
    Rule::new("joins of one tensor", Pattern::either(forms), |_, found| {
        Ok(Rewrite::forward(found.root(), found.port("part")))
    })
}
