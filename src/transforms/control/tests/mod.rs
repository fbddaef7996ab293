mod builder;
mod nests;
mod raising;
mod unrolling;

use builder::{Builder, Tensor};

use crate::graph::Graph;
use crate::transforms::testing::ops;

/// A builder with the inputs `x`, a `float[2,3]`, and `flag`.
fn start() -> (Builder, Tensor, Tensor) {
    let mut builder = Builder::default();
    let x = builder.input("x", "dtype=float shape=shape[2,3]");
    let flag = builder.input("flag", "dtype=bool shape=shape[]");
    (builder, x, flag)
}

fn count(graph: &Graph, op: &str) -> usize {
    ops(graph).split(' ').filter(|found| *found == op).count()
}

fn computing_ops(graph: &Graph) -> String {
    ops(graph).split(' ').filter(|op| *op != "Identity").collect::<Vec<_>>().join(" ")
}

fn size(graph: &Graph) -> usize {
    graph.with_bodies().map(Graph::len).sum()
}

fn has_old_style(graph: &Graph) -> bool {
    graph.with_bodies().flat_map(Graph::nodes).any(|(_, node)| node.flow().is_some() || node.op().contains("Array"))
}
