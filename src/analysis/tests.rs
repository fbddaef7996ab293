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

fn sizes_of<const N: usize>(text: &str, names: [&str; N]) -> [String; N] {
    let (graph, analysis) = (graph(text), Analysis::default());
    names.map(|name| analysis.view(&graph).sizes(graph.port(name).unwrap()).to_string())
}

#[test]
fn symbols_pass_through_layers_and_shape_arithmetic() {
    let text = r#"
        x = Placeholder() dtype=float shape=shape[?,?,8,3]
        w = float[3,3,3,4]
        c = Conv2D(x, w) strides=[1,2,2,1] padding="SAME"
        shape = Shape(c)
        axes = int32[2] {0, 1}
        zero = int32[] {0}
        leading = GatherV2(shape, axes, zero)
        rows = Prod(leading, zero)
        columns = int32[] {16}
        target = Pack(rows, columns)
        flat = Reshape(c, target)
        twice = ConcatV2(x, x, zero)"#;
    let expected = ["[batch,(height+1)/2,4,4]", "[batch*((height+1)/2),16]", "[2*batch,height,8,3]"];
    assert_eq!(sizes_of(text, ["c", "flat", "twice"]), expected);
}

#[test]
fn sizes_that_may_broadcast_are_not_taken_to_be_equal() {
    let text =
        "a = Placeholder() dtype=float shape=shape[?]\nb = Placeholder() dtype=float shape=shape[?]\ny = Mul(a, b)";
    assert_eq!(sizes_of(text, ["y"]), ["[broadcast(a_batch,b_batch)]"]);
}

/// Its variables are one that keeps its shape, one that grows, and a list for each of the two.
const WHILE: &str = "
    x = Placeholder() dtype=float shape=shape[?,3]
    open = int32[] {-1}
    five = int32[] {5}
    list = TensorListReserve(open, five) element_dtype=float
    loop = While(x, x, list, list) cond=@again body=@step
    same = TensorListStack(loop:2, open) element_dtype=float
    grown = TensorListGetItem(loop:3, five, open) element_dtype=float
    function again(a: float, b: float, c: variant, d: variant) -> (go) {
      go = bool[] {true}
    }
    function step(a: float, b: float, c: variant, d: variant) -> (kept, longer, first, second) {
      zero = int32[] {0}
      kept = Tanh(a)
      longer = ConcatV2(b, a, zero)
      first = TensorListSetItem(c, zero, kept)
      second = TensorListSetItem(d, zero, longer)
    }";

#[test]
fn a_while_keeps_what_no_iteration_changes() {
    let [kept, longer, same, grown] = sizes_of(WHILE, ["loop", "loop:1", "same", "grown"]);
    assert_eq!([kept, same], ["[batch,3]", "[5,batch,3]"]);
    assert!(longer.starts_with("[n") && grown.starts_with("[n") && longer != grown, "{longer} {grown}");
}

#[test]
fn a_body_has_its_callers_symbols() {
    let (graph, analysis) = (graph(WHILE), Analysis::default());
    let view = analysis.view(&graph);
    let body = &view.bodies(graph.find("loop").unwrap()).unwrap()[1];
    let inside = |name| body.view().sizes(body.view().port(name).unwrap());
    let outside = view.sizes(graph.port("x").unwrap());
    assert_eq!(inside("kept"), outside);
    assert_eq!(inside("longer").size(0), &inside("b").size(0) + &outside.size(0));
    assert_ne!(inside("b"), outside);
}

#[test]
fn a_branch_gives_what_all_its_functions_agree_on() {
    let text = "
        x = Placeholder() dtype=float shape=shape[?,3]
        flag = Placeholder() dtype=bool
        y = If(flag, x) Tout=[float] then_branch=@wide else_branch=@plain
        function wide(a: float) -> (b) {
          one = int32[] {1}
          b = ConcatV2(a, a, one)
        }
        function plain(a: float) -> (b) {
          b = Neg(a)
        }";
    assert_eq!(sizes_of(text, ["y"]), ["[batch,n2]"]);
}

#[test]
fn shapes_go_round_a_back_edge_and_through_an_array() {
    let text = r#"
        x = Placeholder() dtype=float shape=shape[?,3]
        go = Placeholder() dtype=bool
        four = int32[] {4}
        array = TensorArrayV3(four) dtype=float
        handle = Enter(array) frame_name="f" is_constant=true
        go_in = Enter(go) frame_name="f" is_constant=true
        cond = LoopCond(go_in)
        x_in = Enter(x) frame_name="f"
        x_merge = Merge(x_in, x_next)
        x_switch = Switch(x_merge, cond)
        one = int32[] {1} (^x_merge)
        wider = ConcatV2(x_switch:1, x_switch:1, one)
        x_next = NextIteration(wider)
        sum = Sum(wider, one)
        flow_in = Enter(array:1) frame_name="f"
        flow_merge = Merge(flow_in, flow_next)
        flow_switch = Switch(flow_merge, cond)
        write = TensorArrayWriteV3(handle, one, sum, flow_switch:1)
        flow_next = NextIteration(write)
        x_out = Exit(x_switch)
        flow_out = Exit(flow_switch)
        size = TensorArraySizeV3(array, flow_out)
        zero = int32[] {0}
        step = int32[] {1}
        all = Range(zero, size, step)
        y = TensorArrayGatherV3(array, all, flow_out) dtype=float"#;
    assert_eq!(sizes_of(text, ["y", "x_out"]), ["[4,batch]", "[batch,n2]"]);
}

#[test]
fn functions_that_each_call_the_next_twice_cost_little() {
    let mut text = "x = Placeholder() dtype=float shape=shape[2]\ny = f0(x)\n".to_owned();
    for level in 0..30 {
        let next = level + 1;
        text += &format!("function f{level}(a: float) -> (c) {{\nb = f{next}(a)\nc = f{next}(b)\n}}\n");
    }
    text += "function f30(a: float) -> (b) {\nb = Neg(a)\n}";
    assert_eq!(shape_of(&text, "y"), "<unknown>");
    assert_eq!(shape_of(&text.replace("y = f0", "y = f25"), "y"), "[2]");
}
