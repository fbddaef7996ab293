use crate::graph::Graph;
use crate::transforms::testing::{
    assert_leaves, assert_rewrites, assert_same_results, error, in_loop, ops, run, try_on, with_output,
};

const CONVERT: &str = "convert_to_float32";
const WHOLLY: &str = "convert_to_float32(inputs_and_outputs=true)";

fn is_all_float(graph: &Graph) -> bool {
    let text = format!("{graph:?}");
    !text.contains("half") && !text.contains("bfloat16")
}

#[test]
fn mixed_precision_loses_its_casts() {
    for dtype in ["half", "bfloat16"] {
        let text = format!(
            "x = float[2,2]\nnarrow = Cast(x) DstT={dtype}\nw = {dtype}[2,2]\nproduct = MatMul(narrow, w)
            wide = Cast(product) DstT=float\ny = Tanh(wide)"
        );
        let result = assert_same_results(CONVERT, &text, 0.01);
        assert!(ops(&result) == "MatMul Tanh" && is_all_float(&result), "{result:?}");
    }
}

#[test]
fn inputs_and_outputs_keep_their_types_unless_asked() {
    let text = "x = Placeholder() dtype=half\ny = Sin(x)";
    let after = "x = Placeholder() dtype=half
        x/to_float = Cast(x) DstT=float
        y/float = Sin(x/to_float)
        y = Cast(y/float) DstT=half";
    assert_rewrites(CONVERT, text, after);
    assert!(run(CONVERT, text).1.notes()[0].ends_with("inputs_and_outputs=true: `x`, `y`"));
    assert_rewrites(WHOLLY, text, "x = Placeholder() dtype=float\ny = Sin(x)");
    assert_eq!(ops(&run(&format!("{CONVERT} {CONVERT}"), text).0), "Cast Sin Cast");
}

#[test]
fn an_output_that_is_fetched_by_number_keeps_its_type() {
    let mut graph = with_output("x = half[3] {1, 2, 3}\ny = Unpack(x) num=3");
    graph.declare(&[""; 0], &["y:2"]).unwrap();
    let result = try_on(graph, CONVERT).unwrap().0;
    assert_eq!(crate::interpreter::run(&result, &[], &["y:2"]).unwrap(), [crate::graph::testing::tensor("half[] {3}")]);
}

#[test]
fn functions_lists_and_loops_are_converted() {
    let text = "
        x = half[2,3]
        item = int32[1] {3}
        list = TensorListFromTensor(x, item)
        go = bool[] {true}
        loop = While(go, list) cond=@again body=@step
        all = TensorListStack(loop:1, item) element_dtype=half
        called = double(all)
        y = Cast(called) SrcT=half DstT=float
        function again(go: bool, list: variant) -> (go) {
        }
        function step(go: bool, list: variant) -> (stop, longer) {
          stop = LogicalNot(go)
          row = half[3]
          longer = TensorListPushBack(list, row)
        }
        function double(a: half) -> (sum) {
          sum = AddV2(a, a)
        }";
    assert!(is_all_float(&assert_same_results(CONVERT, text, 1e-3)));
    let old_loop = in_loop("next = Sin(body)").replace("float[", "half[").replace("value_back)", "value_back) T=half");
    assert!(is_all_float(&run(WHOLLY, &old_loop).0));
}

#[test]
fn bits_keep_their_meaning() {
    let text = "x = half[2] {1.5, -2}\ntwice = AddV2(x, x)\nbits = Bitcast(twice) type=int16\nback = Bitcast(bits) type=bfloat16
        negative = Neg(back)\ny = Cast(negative) DstT=float";
    assert_eq!(ops(&assert_same_results(CONVERT, text, 0.0)), "AddV2 Cast Bitcast Bitcast Cast Neg Identity");
}

#[test]
fn state_and_custom_ops_get_casts_around_them() {
    let text = "v = VarHandleOp() dtype=half shape=shape[]\nread = ReadVariableOp(v) dtype=half\nsin = Sin(read)
        own = Custom(sin) T=half\ny = Cos(own) T=half";
    let (result, log) = run(WHOLLY, text);
    assert_eq!(ops(&result), "VarHandleOp ReadVariableOp Cast Sin Cast Custom Cast Cos");
    assert!(log.kept().concat().contains("custom op"));
}

#[test]
fn a_function_that_another_op_runs_keeps_its_types() {
    let text = "x = half[2]\nown = Custom(x) f=@f\ny = PartitionedCall(x) Tout=[half] f=@f
        function f(a: half) -> (b) {\nb = Sin(a)\n}";
    assert!(assert_leaves(WHOLLY, text).contains("other users"));
}

#[test]
fn a_list_that_is_fed_cannot_change() {
    let text = "list = Placeholder() dtype=variant\nx = half[2]\ny = TensorListPushBack(list, x)";
    assert!(error(CONVERT, text).contains("inputs_and_outputs=true"));
}
