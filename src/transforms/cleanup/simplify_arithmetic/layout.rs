//! Reshapes, transposes and joins.

use crate::graph::{Node, Port};
use crate::ops::{Class, Size, Sizes};
use crate::pattern::{NewNode, OrSkip, Pattern, Rewrite, Rule, Skip, View};
use crate::tensor::Tensor;

/// The ops that change a tensor's shape and leave its elements in order.
const LONGEST_CHAIN: usize = 4;

/// Whether two tensors with the same number of elements must have the same shape.
fn must_agree(a: &Sizes, b: &Sizes) -> bool {
    let Some((a, b)) = a.axes().zip(b.axes()).filter(|(a, b)| a.len() == b.len()) else { return false };
    let (same, open): (Vec<_>, Vec<_>) = a.iter().zip(b).partition(|(a, b)| a.is_same(b));
    open.is_empty() || (open.len() == 1 && same.iter().all(|(size, _)| is_positive(size)))
}

fn is_positive(size: &Size) -> bool {
    (size - &Size::ONE).is_never_negative()
}

/// Beside a size of 0, `Reshape` works out a -1 from its input's sizes, and not just from their product.
fn may_read_input_shape(view: View, x: Port, target: Port) -> bool {
    if view.sizes(x).axes().is_some_and(|sizes| sizes.iter().all(is_positive)) {
        return false;
    }
    let Some(sizes) = view.fact(target).symbolic_elements() else { return true };
    let unsure = sizes.iter().filter(|size| !is_positive(size)).count();
    unsure > 1 && !sizes.iter().all(Size::is_never_negative)
}

/// A reshape, or a row of them, that ends in the shape it began with.
pub(super) fn idle_reshape() -> Rule<'static> {
    Rule::new("reshapes", Pattern::class(Class::Reshapes), |view, found| {
        let shape = view.sizes(found.root().into());
        let earlier = |&port: &_| view.producer(port).filter(|node| node.is_a(Class::Reshapes))?.input(0);
        let mut chain = std::iter::successors(view[found.root()].input(0), earlier).take(LONGEST_CHAIN);
        Ok(Rewrite::forward(found.root(), chain.find(|&port| must_agree(&view.sizes(port), &shape)).or_skip()?))
    })
}

/// A `Reshape` seldom cares what shape its input had.
pub(super) fn reshape_chain() -> Rule<'static> {
    let inputs = [Pattern::class(Class::Reshapes).single_use().capture("inner"), Pattern::any().capture("target")];
    Rule::new("reshapes", Pattern::op("Reshape").inputs(inputs), |view, found| {
        let inner = &view[found.node("inner")];
        let x = inner.input(0).or_skip()?;
        let matters = inner.op() == "Reshape" && may_read_input_shape(view, x, found.port("target"));
        Skip::unless(!matters, "for an empty tensor, the first decides what the second makes of -1")?;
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

#[cfg(test)]
mod tests {
    use crate::transforms::testing::{assert_leaves, ops, run};

    fn chain(x: &str, second: &str) -> String {
        format!(
            "x = Placeholder() dtype=float shape=shape[{x}]
            first = int32[2] {{-1, 3}}
            rows = Reshape(x, first)
            shape = Shape(x)
            sizes = Unpack(shape) num=2
            open = int32[] {{-1}}
            one = int32[] {{1}}
            second = Pack({second})
            y = Reshape(rows, second)"
        )
    }

    #[test]
    fn a_reshape_stays_if_the_next_could_tell_on_an_empty_batch() {
        assert!(assert_leaves("simplify_arithmetic", &chain("?,6", "sizes, one, open")).contains("empty"));
        for (x, second) in [("2,6", "sizes, one, open"), ("?,6", "sizes, one, sizes:1"), ("?,6", "open, one, one")] {
            assert_eq!(ops(&run("simplify_arithmetic", &chain(x, second)).0).matches("Reshape").count(), 1);
        }
    }
}
