use super::outcome;
use crate::graph::testing::graph;
use crate::interpreter::{VerifyOptions, verify};

const GRAPH: &str = "x = Placeholder() dtype=float shape=shape[?,3]
    before = Relu(x)
    first = Vendor(before) alpha=1
    second = OtherVendor(first)
    y = Neg(second)";

fn error(original: &str, rewritten: &str) -> String {
    outcome(original, rewritten).unwrap_err().to_string()
}

#[test]
fn the_rest_is_checked_and_every_missing_op_is_named() {
    let said = error(GRAPH, &GRAPH.replace("first", "renamed"));
    assert!(
        said.contains("ops Vendor (`first`), OtherVendor (`second`)") && said.contains("largest error 0"),
        "{said}"
    );
    let allowing = VerifyOptions { allow_unknown_ops: true, ..VerifyOptions::default() };
    let outcome = verify(&graph(GRAPH), &graph(GRAPH), &allowing).unwrap();
    assert!(outcome.passed);
    assert_eq!(outcome.unchecked_nodes, ["first", "second"]);
}

#[test]
fn damage_is_caught_before_and_after_them() {
    let differing = |old, new| {
        let outputs = outcome(GRAPH, &GRAPH.replace(old, new)).unwrap().outputs;
        outputs.into_iter().filter(|output| output.differs).map(|output| output.name).collect::<Vec<_>>()
    };
    assert_eq!(differing("Neg", "Abs"), ["y"]);
    assert_eq!(differing("Relu", "Abs"), ["input 0 of `first`"]);
    assert_eq!(differing("Relu", "Relu6"), ["input 0 of `first`"]);
}

#[test]
fn nothing_is_claimed_of_a_node_that_only_one_graph_has() {
    assert!(error(GRAPH, &GRAPH.replace("alpha=1", "alpha=2")).contains("no node of this op and these attributes"));
    assert!(error(GRAPH, &GRAPH.replace("OtherVendor", "Tanh")).contains("lacks a node that cannot be run"));
}

#[test]
fn a_made_up_result_takes_the_shape_that_its_readers_need() {
    let text = GRAPH.replace("y = Neg(second)", "w = float[9,2]\n y = MatMul(second, w)");
    assert!(error(&text, &text).contains("the rest of the graphs agree"));
}

#[test]
fn a_node_in_a_function_matches_its_inlined_copy() {
    let called = "x = Placeholder() dtype=float shape=shape[2]
        y = PartitionedCall(x) Tout=[float] f=@f
        function f(a: float) -> (c) {
          b = Vendor(a)
          c = Neg(b)
        }";
    let inlined = "x = Placeholder() dtype=float shape=shape[2]\n y/b = Vendor(x)\n y = Neg(y/b)";
    assert!(error(called, inlined).contains("the rest of the graphs agree"));
}
