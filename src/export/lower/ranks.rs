//! Works out the rank of an input that declares none, by trying which one its readers take.

use super::lower;
use crate::analysis::Analysis;
use crate::graph::{Graph, Port, Use};
use crate::ops::Control;
use crate::tensor::Shape;
use crate::{Error, Result};

/// Video has five axes.
const HIGHEST_TRIED: usize = 6;
/// Each takes several lowerings of the graph.
const MOST_INPUTS_TRIED: usize = 16;

pub(in crate::export) fn input_shapes(graph: &Graph) -> Vec<Shape> {
    let analysis = Analysis::default();
    graph.inputs().iter().map(|&port| analysis.view(graph).shape(port)).collect()
}

/// A shape for each input whose rank the graph does not declare.
pub(in crate::export) fn missing_ranks(graph: &Graph) -> Result<Vec<(Port, Shape)>> {
    let mut shapes = input_shapes(graph);
    let mut open: Vec<_> = (0..shapes.len()).filter(|&index| shapes[index].rank().is_none()).collect();
    let missing = open.clone();
    // What one input's readers take may depend on another input.
    while (1..=MOST_INPUTS_TRIED).contains(&open.len()) {
        let before = open.len();
        for index in std::mem::take(&mut open) {
            shapes[index] = only_shape(graph, shapes.clone(), index)?;
            if shapes[index].rank().is_none() {
                open.push(index);
            }
        }
        if open.len() == before {
            break;
        }
    }
    if open.is_empty() {
        return Ok(missing.into_iter().map(|index| (graph.inputs()[index], shapes[index].clone())).collect());
    }
    let names: Vec<_> = open.into_iter().map(|index| graph.port_name(graph.inputs()[index])).collect();
    Err(Error::Usage(format!(
        "nothing tells how many dimensions `{}` has; declare that, as in --input_shape={}=-1,224,224,3 \
         (-1 for any size, and nothing after the `=` for a scalar)",
        names.join("` or `"),
        names[0]
    )))
}

/// The shape of the one rank with which the fewest nodes fail, or else an unknown one.
fn only_shape(graph: &Graph, mut shapes: Vec<Shape>, index: usize) -> Result<Shape> {
    let port = graph.inputs()[index];
    let of_rank = |rank| Shape::new(std::iter::repeat_n(None, rank));
    if graph.readers(port).next().is_none() && !graph.outputs().contains(&port) {
        return Ok(of_rank(0));
    }
    // A flag is often declared with no shape. `If` would take any, but the `Switch` that it was takes only a scalar.
    let is_tested =
        |used: Use| used.input == 0 && matches!(graph[used.node].operation().control(), Some(Control::Branch { .. }));
    if graph.readers(port).any(is_tested) {
        return Ok(of_rank(0));
    }
    let mut obstacles = Vec::new();
    for rank in 0..=HIGHEST_TRIED {
        shapes[index] = of_rank(rank);
        obstacles.push(lower(graph, &shapes)?.program.err().map_or(0, |obstacles| obstacles.len()));
    }
    let fewest = obstacles.iter().copied().min().unwrap_or_default();
    let best: Vec<_> = (0..=HIGHEST_TRIED).filter(|&rank| obstacles[rank] == fewest).collect();
    let default = graph[port.node].input(0).and_then(|default| Analysis::default().view(graph).shape(default).rank());
    if let Some(rank) = default.filter(|rank| best.contains(rank)) {
        return Ok(of_rank(rank));
    }
    // If nodes fail whatever the rank, the user should hear of those first.
    Ok(if best.len() == 1 || fewest > 0 { of_rank(best[0]) } else { Shape::UNKNOWN })
}
