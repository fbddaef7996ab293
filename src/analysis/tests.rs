use super::*;
use crate::graph::testing::graph;

const NESTED: &str = r#"
    x = Placeholder() dtype=float shape=shape[?,3]
    flag = Placeholder() dtype=bool
    outer = Switch(x, flag)
    passed = Switch(flag, flag)
    inner = Switch(outer:1, passed:1)
    joined = Merge(inner, inner:1)
    y = Merge(outer, joined)
    pivot = Identity(passed)
"#;

fn shape_of(text: &str, name: &str) -> String {
    let graph = graph(text);
    Analysis::default().view(&graph).shape(graph.port(name).unwrap()).to_string()
}

#[test]
fn a_merge_of_all_branches_is_live_when_the_cond_is() {
    let (graph, analysis) = (graph(NESTED), Analysis::default());
    let view = analysis.view(&graph);
    let scope = |name| view.port_place(graph.port(name).unwrap()).scope;
    assert_eq!((scope("y"), scope("joined")), (Scope::ALWAYS, scope("outer:1")));
    assert!(view.implies(scope("inner"), scope("passed:1")) && !view.implies(scope("inner"), scope("pivot")));
    assert_eq!(view.decided_branch(graph.find("inner").unwrap()), Some(1));
    assert_eq!(view.decided_branch(graph.find("outer").unwrap()), None);
}

#[test]
fn evident_outputs_leave_out_what_may_be_dead() {
    let graph = graph(NESTED);
    assert_eq!(evident_outputs(&graph), [graph.port("y").unwrap()]);
    assert_eq!(evident_inputs(&graph).len(), 2);
}

#[test]
fn flags_are_found_through_nested_conds() {
    let graph = graph(NESTED);
    let [flag] = &deciders(&graph)[..] else { panic!("one flag decides") };
    assert_eq!((flag.switches, flag.advice(&graph).as_str()), (3, "freeze_inputs(name=flag, value=false)"));
}

#[test]
fn shapes_pass_through_conds_and_come_from_queues() {
    assert_eq!(shape_of(NESTED, "y"), "[?,3]");
    let queue = "
        queue = FIFOQueueV2() component_types=[float,int32] shapes=[shape[4,5],shape[]]
        count = int32[] {2}
        batch = QueueDequeueManyV2(queue, count) component_types=[float,int32]
        rest = QueueDequeueUpToV2(queue, count) component_types=[float,int32]";
    assert_eq!(["batch", "batch:1", "rest"].map(|name| shape_of(queue, name)), ["[2,4,5]", "[2]", "[?,4,5]"]);
}

#[test]
fn stale_output_shapes_are_not_trusted() {
    assert_eq!(shape_of("x = Placeholder() dtype=float\ny = Identity(x) _output_shapes=[shape[7]]", "y"), "<unknown>");
}

#[test]
fn an_old_graphs_empty_placeholder_shape_is_unknown() {
    let mut old = Graph::default();
    let placeholder = crate::ops::Operation::new("Placeholder").with("dtype", DType::FLOAT);
    let x = old.add("x", placeholder.with("shape", Shape::known(&[])), []);
    assert_eq!(Analysis::default().view(&old).shape(x.into()), Shape::UNKNOWN);
    assert_eq!(shape_of("x = Placeholder() dtype=float shape=shape[]", "x"), "[]");
}

#[test]
fn nothing_is_assumed_of_a_fed_tensor_or_a_default() {
    let mut graph = graph("c = float[2] {1, 2}\nfed = Identity(c)\nd = PlaceholderWithDefault(c) shape=shape[2]");
    graph.set_fed([graph.port("fed").unwrap()]);
    let analysis = Analysis::default();
    let is_known = |name| analysis.view(&graph).constant(graph.port(name).unwrap()).is_some();
    assert_eq!(["c", "fed", "d"].map(is_known), [true, false, false]);
}
