//! Runs transform strings on graphs written as `graph::testing` describes.

use super::Registry;
use crate::graph::Graph;
use crate::graph::testing::{assert_graph, graph};
use crate::interpreter::{VerifyOptions, verify};
use crate::ops::Class;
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

/// Checks that the transforms edit the graph and, with the interpreter, that `y` keeps its value, and returns the new graph.
#[track_caller]
pub(crate) fn assert_same_values(transforms: &str, text: &str) -> Graph {
    let (before, after) = (with_output(text), run(transforms, text).0);
    assert_ne!(format!("{before:?}"), format!("{after:?}"), "nothing was edited");
    let outcome = verify(&before, &after, &VerifyOptions::default()).unwrap();
    assert!(outcome.passed, "{outcome}\n{after:?}");
    after
}

/// The ops of the graph and its functions, in execution order, without constants and placeholders.
pub(crate) fn ops(graph: &Graph) -> String {
    let ops = graph.with_bodies().flat_map(|body| body.execution_order().into_iter().map(move |id| body[id].op()));
    ops.filter(|op| !matches!(*op, "Const" | "Placeholder" | "_Arg" | "_Retval")).collect::<Vec<_>>().join(" ")
}

/// A call of a function with one node.
pub(crate) const CALL: &str = "
    x = Placeholder() dtype=float
    y = PartitionedCall(x) Tout=[float] f=@f
    function f(a) -> (b) {
      b = LeakyRelu(a) alpha=0.5
    }";

/// The device of each node of the graph and its functions.
pub(crate) fn devices(graph: &Graph) -> Vec<&str> {
    let nodes = graph.with_bodies().flat_map(Graph::nodes).map(|(_, node)| node);
    nodes.filter(|node| !node.is_a(Class::Border)).map(|node| node.device()).collect()
}

/// A loop of two passes over a `float[1,2,2,4]`. `lines` compute `next` from `body`.
pub(crate) fn in_loop(lines: &str) -> String {
    format!(
        r#"start = float[1,2,2,4]
        yes = bool[] {{true}}
        no = bool[] {{false}}
        value_in = Enter(start) frame_name="the_loop"
        now_in = Enter(yes) frame_name="the_loop"
        then_in = Enter(yes) frame_name="the_loop"
        never = Enter(no) frame_name="the_loop" is_constant=true
        value = Merge(value_in, value_back)
        now = Merge(now_in, now_back) T=bool
        then = Merge(then_in, then_back) T=bool
        go = LoopCond(now)
        value_switch = Switch(value, go)
        then_switch = Switch(then, go)
        body = Identity(value_switch:1)
        {lines}
        value_back = NextIteration(next)
        now_back = NextIteration(then_switch:1)
        stop = LogicalAnd(then_switch:1, never)
        then_back = NextIteration(stop)
        y = Exit(value_switch)"#
    )
}

/// Checks that the transforms edit a graph without placeholders, and that no value of `y` moves by more than
/// `tolerance`. Returns the result.
#[track_caller]
pub(crate) fn assert_same_results(transforms: &str, text: &str, tolerance: f64) -> Graph {
    let (before, after) = (with_output(text), run(transforms, text).0);
    assert_ne!(before.revision(), after.revision(), "nothing was edited");
    let [expected, found] =
        [&before, &after].map(|graph| crate::interpreter::run(graph, &[], &["y"]).unwrap().remove(0));
    assert_eq!(found.dims(), expected.dims());
    let pairs = found.to_f64s().unwrap().into_iter().zip(expected.to_f64s().unwrap());
    pairs.for_each(|(found, expected)| assert!((found - expected).abs() <= tolerance, "{found} is not {expected}"));
    after
}
