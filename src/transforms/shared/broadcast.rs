//! Proves that broadcasting one tensor against another leaves that other's shape as it is.

use crate::graph::{Node, Port};
use crate::ops::{Class, Size, Sizes};
use crate::pattern::View;

/// How far back shapes are traced. Dropout's mask is six ops from the tensor whose shape it has.
const DEEPEST: usize = 8;
const MOST_VISITED: usize = 48;

/// Whether broadcasting `other` with `target`, given that it succeeds, has the shape of `target`.
pub(crate) fn fits_into(view: View, other: Port, target: Port) -> bool {
    sizes_fit(&view.sizes(other), &view.sizes(target)) || is_made_from_parts(view, other, target)
}

/// Where a rank is not known there are no symbols, but `other` may be computed from what `target` is.
fn is_made_from_parts(view: View, other: Port, target: Port) -> bool {
    // What an element-wise op reads fits into its result.
    let mut contained = vec![target];
    for next in 0..MOST_VISITED {
        let Some(&port) = contained.get(next) else { break };
        contained.extend(
            view.producer(port).filter(|node| node.is_a(Class::ElementWise)).into_iter().flat_map(Node::inputs),
        );
    }
    let mut pending = vec![(other, 0)];
    for _ in 0..MOST_VISITED {
        let Some((port, depth)) = pending.pop() else { return true };
        if contained.contains(&port) || view.shape(port).rank() == Some(0) {
            continue;
        }
        if depth >= DEEPEST {
            return false;
        }
        match view.producer(port).and_then(|node| shape_sources(view, node)) {
            Some(sources) => pending.extend(sources.into_iter().map(|source| (source, depth + 1))),
            None => return false,
        }
    }
    false
}

/// Whether each size is 1, or is part of the target's, or meets one that cannot be stretched.
fn sizes_fit(other: &Sizes, target: &Sizes) -> bool {
    match (other.axes(), target.axes()) {
        (Some([]), _) => true,
        (Some(others), Some(targets)) if others.len() <= targets.len() => {
            let fits = |(other, target): (&Size, &Size)| {
                *other == Size::ONE
                    || target.known().is_some_and(|size| size != 1)
                    || target.broadcast(other).is_some_and(|both| both.is_same(target))
            };
            others.iter().rev().zip(targets.iter().rev()).all(fits)
        }
        _ => false,
    }
}

/// The tensors whose shapes, broadcast together, are the shape of this node's result.
fn shape_sources(view: View, node: &Node) -> Option<Vec<Port>> {
    if node.is_a(Class::ShapedByInput) {
        return Some(vec![view.producer(node.input(0)?).filter(|shape| shape.op() == "Shape")?.input(0)?]);
    }
    node.is_a(Class::ElementWise).then(|| node.inputs().collect())
}
