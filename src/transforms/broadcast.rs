//! Proves that broadcasting one tensor against another leaves that other's shape as it is.

use crate::graph::{Node, Port};
use crate::pattern::View;
use crate::tensor::Shape;

/// How far back shapes are traced. Dropout's mask is six ops from the tensor whose shape it has.
const DEEPEST: usize = 8;
const MOST_VISITED: usize = 48;

/// Whether broadcasting `other` with `target`, given that it succeeds, has the shape of `target`.
pub(super) fn fits_into(view: View, other: Port, target: Port) -> bool {
    let shape = view.shape(target);
    if shape_fits(&view.shape(other), &shape) {
        return true;
    }
    // What an element-wise op reads fits into its result.
    let mut contained = vec![target];
    for next in 0..MOST_VISITED {
        let Some(&port) = contained.get(next) else { break };
        contained.extend(view.producer(port).filter(|node| is_element_wise(node)).into_iter().flat_map(Node::inputs));
    }
    let mut pending = vec![(other, 0)];
    for _ in 0..MOST_VISITED {
        let Some((port, depth)) = pending.pop() else { return true };
        // Only the whole operand is known to be compatible with the target, so its parts must fit outright.
        if contained.contains(&port) || view.shape(port).dims().is_some_and(|dims| is_within(dims, &shape)) {
            continue;
        }
        match view.producer(port).filter(|_| depth < DEEPEST).and_then(|node| shape_sources(view, node)) {
            Some(sources) => pending.extend(sources.into_iter().map(|source| (source, depth + 1))),
            None => return false,
        }
    }
    false
}

pub(super) fn shape_fits(other: &Shape, target: &Shape) -> bool {
    match (other.dims(), target.dims()) {
        (Some([]), _) => true,
        (Some(others), Some(targets)) if others.len() <= targets.len() => {
            let fits = |(&other, &target): (&Option<usize>, &Option<usize>)| {
                other == Some(1) || target.is_some_and(|size| size != 1)
            };
            others.iter().rev().zip(targets.iter().rev()).all(fits)
        }
        _ => false,
    }
}

fn is_within(dims: &[Option<usize>], target: &Shape) -> bool {
    let targets = target.dims().unwrap_or_default();
    let fits = |(dim, target): (&Option<usize>, _)| *dim == Some(1) || (dim.is_some() && dim == target);
    dims.len() <= targets.len() && dims.iter().rev().zip(targets.iter().rev()).all(fits)
}

/// The tensors whose shapes, broadcast together, are the shape of this node's result.
fn shape_sources(view: View, node: &Node) -> Option<Vec<Port>> {
    if matches!(
        node.op(),
        "RandomUniform" | "RandomStandardNormal" | "StatelessRandomUniform" | "StatelessRandomUniformV2" | "Fill"
    ) {
        let shape = view.producer(node.input(0)?).filter(|shape| shape.op() == "Shape")?;
        return Some(vec![shape.input(0)?]);
    }
    is_element_wise(node).then(|| node.inputs().collect())
}

fn is_element_wise(node: &Node) -> bool {
    const OPS: &[&str] = &[
        "Add",
        "AddV2",
        "Sub",
        "Mul",
        "Div",
        "RealDiv",
        "Maximum",
        "Minimum",
        "Greater",
        "GreaterEqual",
        "Less",
        "LessEqual",
        "SelectV2",
        "Cast",
        "Floor",
        "Identity",
        "Neg",
        "OnesLike",
        "ZerosLike",
        "Relu",
        "Sigmoid",
        "Tanh",
    ];
    OPS.contains(&node.op())
}
