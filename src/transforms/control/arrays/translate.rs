//! The list op for each op on an array.

use super::ESCAPES;
use crate::graph::{Node, NodeId, Port};
use crate::ops::{Attr, Operation};
use crate::pattern::View;
use crate::tensor::{DType, Shape, Tensor};
use crate::transforms::control::frames::behind_identities;
use crate::transforms::control::{Obstacle, require, scope_of};

/// Enough to see that two nodes take the same size of the same tensor.
const DEEPEST_COMPARISON: usize = 3;

pub(super) enum Input {
    Tensor(Port),
    /// With the last part of its name.
    Constant(&'static str, Tensor),
}

pub(super) struct ListOp {
    pub operation: Operation,
    pub inputs: Vec<Input>,
}

/// As list ops take a shape: -1 for an unknown size, and a scalar for an unknown rank.
fn element_shape(shape: &Shape) -> Input {
    let size = |dim: &Option<usize>| dim.and_then(|size| i32::try_from(size).ok()).unwrap_or(-1);
    let sizes = shape.dims().map_or(Tensor::scalar(-1), |dims| Tensor::vector(dims.iter().map(size).collect()));
    Input::Constant("element_shape", sizes)
}

fn declared_shape(node: &Node, attr: &str) -> Shape {
    node.attr(attr).and_then(Attr::shape).unwrap_or(Shape::UNKNOWN)
}

/// What node `id`, which is `creation` or an op on its array, becomes.
pub(super) fn translate(view: View, creation: NodeId, id: NodeId) -> Result<ListOp, Obstacle> {
    let (array, node) = (&view[creation], &view[id]);
    let dtype = array.attr("dtype").and_then(Attr::dtype).ok_or("the TensorArray has no dtype")?;
    let op = |name| Operation::new(name).with("element_dtype", dtype);
    let creating = |name| op(name).with("shape_type", DType::INT32);
    let shape = declared_shape(array, "element_shape");
    let narrowed = |other: Shape| element_shape(&shape.merge(&other).unwrap_or(other));
    let stays_in_scope =
        |kept: &[Port]| view.implies(scope_of(view, kept.iter().copied(), node.controls()), view.place(id).scope);
    let tensor = Input::Tensor;

    let (operation, inputs) = match (node.op(), &node.inputs().collect::<Vec<_>>()[..]) {
        ("TensorArrayV3", &[size]) => (creating("TensorListReserve"), vec![element_shape(&shape), tensor(size)]),
        ("TensorArraySizeV3", &[_, list]) => (Operation::new("TensorListLength"), vec![tensor(list)]),
        ("TensorArrayReadV3", &[_, index, list]) => {
            (op("TensorListGetItem"), vec![tensor(list), tensor(index), element_shape(&shape)])
        }
        ("TensorArrayWriteV3", &[_, index, item, list]) => {
            let mut set = op("TensorListSetItem");
            if grows(array) {
                set = set.with("resize_if_index_out_of_bounds", true);
            }
            (set, vec![tensor(list), tensor(index), tensor(item)])
        }
        ("TensorArrayGatherV3", &[_, indices, list]) => {
            let shape = narrowed(declared_shape(node, "element_shape"));
            if counts_all(view, array, indices, list) && stays_in_scope(&[list]) {
                (op("TensorListStack"), vec![tensor(list), shape])
            } else {
                (op("TensorListGather"), vec![tensor(list), tensor(indices), shape])
            }
        }
        ("TensorArrayScatterV3", &[_, indices, rows, list]) => {
            let is_new = list == creation.port(1) && array.control_count() == 0;
            if is_new && counts_to_size(view, array, indices) && stays_in_scope(&[rows]) {
                (creating("TensorListFromTensor"), vec![tensor(rows), element_shape(&shape)])
            } else {
                (op("TensorListScatterIntoExistingList"), vec![tensor(list), tensor(rows), tensor(indices)])
            }
        }
        ("TensorArrayConcatV3", &[_, list]) => {
            let row = declared_shape(node, "element_shape_except0");
            let item = row.dims().map_or(Shape::UNKNOWN, |row| Shape::new([&[None], row].concat()));
            let leading = Input::Constant("leading_dims", Tensor::vector(Vec::<i64>::new()));
            (creating("TensorListConcatV2"), vec![tensor(list), narrowed(item), leading])
        }
        // It must write every item, so nothing of the list before it is left.
        ("TensorArraySplitV3", &[_, rows, lengths, _]) => {
            (creating("TensorListSplit"), vec![tensor(rows), element_shape(&Shape::UNKNOWN), tensor(lengths)])
        }
        ("TensorArrayCloseV3", &[handle]) => {
            (Operation::new("Identity").with("T", DType::VARIANT), vec![tensor(handle)])
        }
        _ => return Err(ESCAPES),
    };
    let kept = inputs.iter().filter_map(|input| if let Input::Tensor(port) = input { Some(*port) } else { None });
    require(stays_in_scope(&kept.collect::<Vec<_>>()), "only the TensorArray's handle holds an op in its branch")?;
    Ok(ListOp { operation, inputs })
}

fn grows(array: &Node) -> bool {
    array.attr("dynamic_size").and_then(Attr::bool) == Some(true)
}

fn ints(view: View, port: Port) -> Option<Vec<i64>> {
    view.constant(port)?.to_tensor().ok()?.to_i64s().ok()
}

/// The limit of a `Range` that counts from 0.
fn counted_limit(view: View, indices: Port) -> Option<Port> {
    let range = view.producer(indices).filter(|node| node.op() == "Range" && node.control_count() == 0)?;
    let [start, limit, step] = range.exact_inputs()?;
    (ints(view, start)? == [0] && ints(view, step)? == [1]).then_some(limit)
}

/// Whether `indices` are those of every item of the array, when its flow is `flow`.
fn counts_all(view: View, array: &Node, indices: Port, flow: Port) -> bool {
    let is_length =
        |limit| view.producer(limit).is_some_and(|it| it.op() == "TensorArraySizeV3" && it.input(1) == Some(flow));
    counted_limit(view, indices).is_some_and(is_length) || (!grows(array) && counts_to_size(view, array, indices))
}

/// Whether `indices` count up to the size that the array starts with.
fn counts_to_size(view: View, array: &Node, indices: Port) -> bool {
    let Some(size) = array.input(0) else { return false };
    if let (Some(indices), Some(&[size])) = (ints(view, indices), ints(view, size).as_deref()) {
        return indices.into_iter().eq(0..size);
    }
    counted_limit(view, indices).is_some_and(|limit| are_equal(view, limit, size, DEEPEST_COMPARISON))
}

fn are_equal(view: View, one: Port, other: Port, depth: usize) -> bool {
    let (one, other) = (behind_identities(&view, one), behind_identities(&view, other));
    if one == other {
        return true;
    }
    if let (Some(one), Some(other)) = (view.constant(one), view.constant(other)) {
        return one == other;
    }
    let (Some(ours), Some(theirs)) = (view.producer(one), view.producer(other)) else { return false };
    let mut attrs = ours.operation().attrs().iter().chain(theirs.operation().attrs().iter());
    depth > 0
        && ours.operation().is_pure()
        && (ours.op(), ours.inputs().len()) == (theirs.op(), theirs.inputs().len())
        && attrs.all(|(name, _)| name.starts_with('_') || ours.attr(name) == theirs.attr(name))
        && ours.inputs().zip(theirs.inputs()).all(|(one, other)| are_equal(view, one, other, depth - 1))
}
