//! The inputs and outputs that a graph has on its face, for when the user names none.

use super::{Analysis, Scope};
use crate::graph::{Flow, Graph, Node, Port};
use crate::ops::{Class, Purity};
use crate::tensor::DType;

/// The placeholders that have no default.
pub(crate) fn evident_inputs(graph: &Graph) -> Vec<Port> {
    graph.nodes().filter(|(_, node)| node.is_a(Class::NeedsFeed)).map(|(id, _)| id.into()).collect()
}

/// The computed tensors that nothing reads and that can be fetched. Updates of state are not among them.
pub(crate) fn evident_outputs(graph: &Graph) -> Vec<Port> {
    let analysis = Analysis::default();
    let view = analysis.view(graph);
    let mut outputs = Vec::new();
    for (id, node) in graph.nodes().filter(|(_, node)| node.use_count() == 0 && computes_result(node)) {
        // The other outputs of these are bookkeeping.
        let has_one_result = node.is(Flow::Merge) || node.is_a(Class::FusedBatchNorm);
        let count = if has_one_result { 1 } else { graph.output_count(id).unwrap_or(1) };
        let ports = (0..count as u32).map(|index| id.port(index));
        outputs.extend(ports.filter(|&port| view.port_place(port).scope == Scope::ALWAYS));
    }
    outputs
}

fn computes_result(node: &Node) -> bool {
    let operation = node.operation();
    let gives_handle = || operation.output_dtypes().is_some_and(|dtypes| dtypes.contains(&Some(DType::RESOURCE)));
    node.op() != "Const"
        && !node.is_placeholder()
        && (operation.purity() != Purity::Effect || !(operation.gives_ref() || gives_handle()))
}
