//! Runs transform strings on graphs written as `graph::testing` describes.

use super::Registry;
use crate::graph::Graph;
use crate::graph::testing::{assert_graph, graph};
use crate::pipeline::Pipeline;
use crate::{Log, Result};

/// The graph with `y` as its output, if it has such a node.
pub(crate) fn with_output(text: &str) -> Graph {
    let mut graph = graph(text);
    graph.set_fetched(graph.port("y").ok());
    graph
}

/// The result, as it reads back from a file, and all that the steps logged.
pub(crate) fn try_on(mut graph: Graph, transforms: &str) -> Result<(Graph, Log)> {
    let mut log = Log::default();
    for step in Pipeline::parse(transforms, &Registry::standard())?.run(&mut graph)? {
        log.absorb(step.log);
    }
    Graph::decode(&graph.encode()?.to_vec().into()).unwrap().validate()?;
    Ok((graph, log))
}

#[track_caller]
pub(crate) fn run(transforms: &str, text: &str) -> (Graph, Log) {
    try_on(with_output(text), transforms).unwrap()
}

#[track_caller]
pub(crate) fn error(transforms: &str, text: &str) -> String {
    try_on(with_output(text), transforms).unwrap_err().to_string()
}

#[track_caller]
pub(crate) fn assert_rewrites(transforms: &str, before: &str, after: &str) {
    assert_graph(&run(transforms, before).0, after);
}

/// Checks that nothing changes, and returns the reasons given.
#[track_caller]
pub(crate) fn assert_leaves(transforms: &str, text: &str) -> String {
    let (result, log) = run(transforms, text);
    assert_graph(&result, &format!("{:?}", graph(text)));
    log.kept().join("\n")
}

/// The ops of the graph and its functions, in execution order, without constants and placeholders.
pub(crate) fn ops(graph: &Graph) -> String {
    let ops = graph.with_bodies().flat_map(|body| body.execution_order().into_iter().map(move |id| body[id].op()));
    ops.filter(|op| !matches!(*op, "Const" | "Placeholder" | "_Arg" | "_Retval")).collect::<Vec<_>>().join(" ")
}
