//! Proves that broadcasting one tensor against another leaves that other's shape as it is.

use crate::graph::{Node, Port};
use crate::ops::Attr;
use crate::pattern::View;
use crate::tensor::Shape;

/// How far back shapes are traced. Dropout's mask is six ops from the tensor whose shape it has.
const DEEPEST: usize = 8;
const MOST_VISITED: usize = 48;

/// Whether broadcasting `other` with `target`, given that it succeeds, has the shape of `target`.
pub(crate) fn fits_into(view: View, other: Port, target: Port) -> bool {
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

pub(crate) fn shape_fits(other: &Shape, target: &Shape) -> bool {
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
        return Some(vec![described(view, node.input(0)?)?]);
    }
    is_element_wise(node).then(|| node.inputs().collect())
}

/// The tensor that a shape vector describes, but for sizes of 1: the noise of a spatial dropout has those.
fn described(view: View, vector: Port) -> Option<Port> {
    let with_op = |port, op| view.producer(port).filter(|node| node.op() == op);
    let Some(pack) = with_op(vector, "Pack") else { return with_op(vector, "Shape")?.input(0) };
    let size_of = |(axis, size): (usize, Port)| {
        let slice = with_op(size, "StridedSlice").filter(|it| it.attr("begin_mask").and_then(Attr::int) == Some(0))?;
        (view.fact(slice.input(1)?).int()? == axis as i64).then(|| with_op(slice.input(0)?, "Shape")?.input(0))?
    };
    let tensor = pack.inputs().enumerate().find_map(size_of)?;
    let shape = view.shape(tensor);
    let fits = |(axis, size): (usize, Port)| match view.fact(size).int() {
        Some(known) => known == 1 || shape.dim(axis) == usize::try_from(known).ok().or(Some(usize::MAX)),
        None => size_of((axis, size)) == Some(tensor),
    };
    (shape.rank() == Some(pack.inputs().len()) && pack.inputs().enumerate().all(fits)).then_some(tensor)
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
