//! Writes the sizes that are known into a list's ops. TFLite's converter takes no list whose items' shape is open.

use crate::graph::{Graph, NodeId, Port};
use crate::ops::{Attr, Class, Control};
use crate::pattern::{Match, NewNode, OrSkip, Pattern, Rewrite, Rule, Skip, Value, View};
use crate::tensor::{DType, Shape, Tensor};

pub(super) fn rule() -> Rule<'static> {
    let ops = &["TensorListReserve", "EmptyTensorList", "TensorListStack", "TensorListGetItem", "TensorListGather"];
    Rule::new("lists", Pattern::ops(ops), write_sizes)
}

fn write_sizes(view: View, found: &Match) -> Result<Rewrite, Skip> {
    let (id, node) = (found.root(), &view[found.root()]);
    let without_first = |shape: Shape| Some(Shape::new(shape.dims()?.get(1..)?.iter().copied()));
    let (shape_input, item) = match node.op() {
        "TensorListStack" => (1, without_first(view.shape(id.into()))),
        "TensorListGather" => (2, without_first(view.shape(id.into()))),
        "TensorListGetItem" => (2, Some(view.shape(id.into()))),
        _ => (0, shape_of_later_items(view, id)),
    };
    let mut sized = NewNode::like(node);
    let mut inputs: Vec<Value> = node.inputs().map(Value::from).collect();
    let declared = node.input(shape_input).or_skip()?;
    let mut is_news = false;
    if let Some(sizes) = item.and_then(|item| item.sizes()) {
        let sizes: Vec<_> = sizes.into_iter().map(|size| size as i64).collect();
        let written = Tensor::from_i64s(view.dtype(declared).unwrap_or(DType::INT32), &[sizes.len()], &sizes)?;
        is_news = view.constant(declared) != Some(written.clone().into());
        if is_news {
            inputs[shape_input] = written.into();
        }
    }
    if node.op() == "TensorListStack"
        && node.attr("num_elements").and_then(Attr::int) == Some(-1)
        && let Some(length) = view.shape(id.into()).dim(0)
    {
        sized = sized.attr("num_elements", length as i64);
        is_news = true;
    }
    is_news.or_skip()?;
    Ok(Rewrite::replace(id, sized.inputs(inputs)))
}

/// The shape of all that is written to a new list, if only loops fill it and it is then only read. The declared shape
/// binds every later write, so each must be accounted for.
fn shape_of_later_items(view: View, creation: NodeId) -> Option<Shape> {
    let mut common: Option<Shape> = None;
    for used in view[creation].uses() {
        let Control::Loop { cond, body } = view[used.node].operation().control()? else { return None };
        let (cond, body) = (view.library().get(&cond.name)?, view.library().get(&body.name)?);
        let (index, filled) = (used.input as usize, used.node.port(used.input));
        let result = body.results().nth(index)?;
        let is_accounted_for = !view[creation].is_pinned()
            && is_only_read(cond.body(), Port::from(*cond.args().get(index)?))
            && is_written_in_line(body.body(), Port::from(*body.args().get(index)?), result)
            && is_only_read(&view, filled);
        if !is_accounted_for {
            return None;
        }
        let item = view.fact(filled).list?.item().shape();
        common = Some(common.map_or(item.clone(), |common| common.common(&item)));
    }
    common
}

fn reads(graph: &Graph, reader: NodeId) -> bool {
    graph[reader].is_a(Class::ReadsList)
}

fn is_only_read(graph: &Graph, list: Port) -> bool {
    !graph[list.node].fetched_ports().contains(&list.index) && graph.readers(list).all(|used| reads(graph, used.node))
}

/// Whether a body's writes to its argument `list` are those that lead to `result`, and that is returned once.
fn is_written_in_line(body: &Graph, mut list: Port, result: Port) -> bool {
    loop {
        let mut writers = body.readers(list).filter(|used| !reads(body, used.node));
        let (Some(next), None) = (writers.next(), writers.next()) else { return false };
        match body[next.node].op() {
            "_Retval" => return list == result,
            "Identity" | "TensorListSetItem" | "TensorListPushBack" if next.input == 0 => list = next.node.into(),
            _ => return false,
        }
    }
}
