//! Finds the output channels of weights, from the layer that reads them.

use std::collections::VecDeque;

use crate::graph::{Graph, Node, NodeId, Port};
use crate::ops::{Attr, Class, einsum_labels};

/// How many edges are followed from one constant.
const MOST_VISITED: usize = 256;

/// The weights on their way to a layer.
struct Trail<'g> {
    body: &'g Graph,
    port: Port,
    /// For each axis of the tensor, the axis of the constant that it is.
    axes: Vec<Option<usize>>,
}

/// The axes of a constant that the nearest layer does not sum over, if a layer reads it here or in a function.
pub(super) fn channel_axes(graph: &Graph, constant: NodeId, rank: usize) -> Option<Vec<usize>> {
    let mut pending =
        VecDeque::from([Trail { body: graph, port: constant.into(), axes: (0..rank).map(Some).collect() }]);
    let mut visited = 0;
    while let Some(Trail { body, port, axes }) = pending.pop_front() {
        for used in body.readers(port) {
            visited += 1;
            if visited > MOST_VISITED {
                return None;
            }
            let (reader, input) = (&body[used.node], used.input as usize);
            if let Some(kept) = kept_by_layer(body, reader, input, axes.len()) {
                return Some(kept.into_iter().filter_map(|axis| *axes.get(axis)?).collect());
            }
            if let Some(control) = graph.library().control(reader) {
                let functions = control.functions().into_iter().filter_map(|named| graph.library().get(&named.name));
                for function in functions {
                    let arg = input.checked_sub(control.first_argument()).and_then(|index| function.args().get(index));
                    pending.extend(arg.map(|&arg| Trail {
                        body: function.body(),
                        port: arg.into(),
                        axes: axes.clone(),
                    }));
                }
            } else if reader.is_a(Class::PassesOn) {
                pending.push_back(Trail { body, port: used.node.port(used.input), axes: axes.clone() });
            } else if input == 0
                && let Some(axes) = moved_axes(body, reader, &axes)
            {
                let outputs = 0..reader.operation().output_count().unwrap_or(0).min(2) as u32;
                pending.extend(outputs.map(|index| Trail { body, port: used.node.port(index), axes: axes.clone() }));
            }
        }
    }
    None
}

fn integers(body: &Graph, node: &Node, input: usize) -> Option<Vec<i64>> {
    body[node.input(input)?.node].constant()?.to_tensor().ok()?.to_i64s().ok()
}

/// The one axis among `rank` that an input names, perhaps from the end.
fn axis_input(body: &Graph, node: &Node, input: usize, rank: usize) -> Option<usize> {
    Some(integers(body, node, input)?.first()?.checked_rem_euclid(rank as i64)? as usize)
}

/// The axes after a node that hands its first input on.
fn moved_axes(body: &Graph, node: &Node, axes: &[Option<usize>]) -> Option<Vec<Option<usize>>> {
    match node.op() {
        "Transpose" => {
            integers(body, node, 1)?.into_iter().map(|axis| axes.get(usize::try_from(axis).ok()?).copied()).collect()
        }
        "ExpandDims" => {
            let (before, after) = axes.split_at(axis_input(body, node, 1, axes.len() + 1)?);
            Some([before, &[None], after].concat())
        }
        op => (op == "Cast" || node.operation().is_carrier() || node.is_a(Class::SimulatesQuantizing))
            .then(|| axes.to_vec()),
    }
}

/// The axes of a layer's input that are axes of its result too. For an embedding, it is that of the rows.
fn kept_by_layer(body: &Graph, layer: &Node, input: usize, rank: usize) -> Option<Vec<usize>> {
    let last = rank.checked_sub(1)?;
    match (layer.op(), input) {
        ("Gather" | "GatherNd", 0) => Some(vec![0]),
        ("GatherV2", 0) => Some(vec![axis_input(body, layer, 2, rank).unwrap_or(0)]),
        ("Einsum", _) => kept_by_einsum(layer.attr("equation")?.string()?, input, rank),
        ("DepthwiseConv2dNative", 1) => Some(vec![last.checked_sub(1)?, last]),
        (_, 1) if layer.is_a(Class::Convolution) => Some(vec![last]),
        (_, 1) if layer.is_a(Class::TransposedConvolution) => Some(vec![last.checked_sub(1)?]),
        _ if layer.is_a(Class::MatrixProduct) => {
            let names = if input == 0 { ["transpose_a", "adj_x"] } else { ["transpose_b", "adj_y"] };
            let is_transposed = names.iter().any(|name| layer.attr(name).and_then(Attr::bool) == Some(true));
            let summed = if (input == 0) == is_transposed { last.checked_sub(1)? } else { last };
            Some((0..rank).filter(|&axis| axis != summed).collect())
        }
        _ => None,
    }
}

fn kept_by_einsum(equation: &str, input: usize, rank: usize) -> Option<Vec<usize>> {
    // The other operand is taken to have no more axes than it has letters.
    let terms = equation.split_once("->")?.0.split(',').enumerate();
    let ranks: Vec<_> = terms.map(|(at, term)| if at == input { rank } else { term.replace('.', "").len() }).collect();
    let (operands, output) = einsum_labels(equation, &ranks).ok()?;
    let labels = operands.get(input)?;
    Some((0..labels.len()).filter(|&axis| output.contains(&labels[axis])).collect())
}
