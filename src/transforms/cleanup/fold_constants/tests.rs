use crate::graph::testing::HUGE_CONVOLUTION;
use crate::transforms::testing::{assert_leaves, assert_rewrites, ops, run, try_on, with_output};

const FOLD: &str = "fold_constants";
const X: &str = "x = Placeholder() dtype=float shape=shape[?,2,3]";

#[test]
fn an_expression_becomes_one_constant() {
    let before = format!("{X}\na = float[] {{2}}\nread = Identity(a)\nb = Neg(read)\nc = Mul(b, a)\ny = Add(x, c)");
    assert_rewrites(FOLD, &before, &format!("{X}\nc = float[] {{-4.0}}\ny = Add(x, c)"));
}

#[test]
fn each_output_of_a_split_gets_its_constant() {
    let before = "pair = float[2] {1, 2}\nparts = Unpack(pair) num=2\ny = Custom(parts:1, parts)";
    assert_rewrites(
        FOLD,
        before,
        "parts/Const_1 = float[] {2.0}\nparts/Const = float[] {1.0}\ny = Custom(parts/Const_1, parts/Const)",
    );
}

const SEEDED: &str =
    "shape = int32[1] {2}\nseed = int32[2] {1, 2}\ny = StatelessRandomUniform(shape, seed) dtype=float";

#[test]
fn a_seeded_draw_is_folded_only_on_request() {
    assert_eq!(ops(&run(FOLD, SEEDED).0), "");
    assert_eq!(ops(&run("optimize_for_inference", SEEDED).0), "StatelessRandomUniform");
}

#[test]
fn a_seeded_draw_that_xla_compiles_stays_in_its_function() {
    let text = format!(
        "x = Placeholder() dtype=float
        y = PartitionedCall(x) Tout=[float] f=@noisy _XlaMustCompile=true
        function noisy(a: float) -> (sum) {{
          {SEEDED}
          sum = AddV2(a, y)
        }}"
    );
    let left = ops(&run("inline_partitionedcall fold_constants", &text).0);
    assert_eq!(left, "PartitionedCall StatelessRandomUniform AddV2");
}

#[test]
fn eight_bit_ops_on_constants_keep_the_weights_small() {
    let text = r#"w = quint8[2] {1, 2}
        shape = int32[2] {1, 2}
        min = float[] {0}
        max = float[] {1}
        row = QuantizedReshape(w, shape, min, max)
        y = Dequantize(row, row:1, row:2) mode="MIN_FIRST""#;
    assert_eq!(ops(&run("optimize_for_inference", text).0), "Dequantize");
}

#[test]
fn what_can_be_fed_or_drawn_is_not_constant() {
    assert_leaves(FOLD, "c = float[] {1}\nd = PlaceholderWithDefault(c) shape=shape[]\ny = Neg(d)");
    assert_leaves(FOLD, "s = int32[1] {2}\nr = RandomUniform(s) dtype=float\ny = Neg(r)");
    let mut fed = with_output("c = float[] {1}\ny = Neg(c)");
    fed.set_fed(fed.port("c").ok());
    assert_eq!(ops(&try_on(fed, FOLD).unwrap().0), "Neg");
}

#[test]
fn a_folded_constant_stays_in_its_branch() {
    let cond = "flag = Placeholder() dtype=bool\ns = Switch(flag, flag)\npivot = Identity(s:1)";
    let before = format!("{cond}\nc = float[] {{1}} (^pivot)\nn = Neg(c)\ny = Merge(n)");
    assert_rewrites(FOLD, &before, &format!("{cond}\nn = float[] {{-1.0}} (^pivot)\ny = Merge(n)"));
    let rank = format!("{X}\nflag = Placeholder() dtype=bool\ns = Switch(x, flag)\nr = Rank(s:1)\ny = Merge(r)");
    assert!(format!("{:?}", run(FOLD, &rank).0).contains("s/branch_1 = Identity(s:1)\nr = int32[] {3} (^s/branch_1)"));
}

#[test]
fn a_flatten_with_an_unknown_batch_gets_a_constant_target() {
    let before = format!(
        "{X}
        shape = Shape(x)
        zero = int32[] {{0}}
        batch = GatherV2(shape, zero, zero)
        rest = int32[] {{6}}
        target = Pack(batch, rest)
        y = Reshape(x, target)"
    );
    assert_rewrites(FOLD, &before, &format!("{X}\ny/shape = int32[2] {{-1, 6}}\ny = Reshape(x, y/shape)"));
}

#[test]
fn large_results_and_failures_stay_unfolded() {
    let fill = |size| format!("dims = int32[1] {{{size}}}\none = float[] {{1}}\ny = Fill(dims, one)");
    assert!(assert_leaves(FOLD, &fill(1_000_000_000)).contains("max_constant_size_in_bytes"));
    assert_leaves("fold_constants(max_constant_size_in_bytes=16)", &fill(5));
    assert_eq!(ops(&run(FOLD, &fill(5)).0), "");
    assert!(assert_leaves(FOLD, "zero = int32[] {0}\ny = Div(zero, zero)").contains("would fail"));
    assert_leaves("fold_constants(exclude_op=Fill)", &fill(5));
    assert_leaves("fold_constants(exclude_node=y)", &fill(5));
}

#[test]
fn an_op_without_a_kernel_is_named_once() {
    let (graph, log) = run(FOLD, "c = float[1,1] {1}\na = Digamma(c)\nb = Digamma(c)\ny = Add(a, b)");
    assert_eq!((graph.len(), log.notes()), (4, &["not folded, for lack of a kernel: Digamma".to_owned()][..]));
}

#[test]
fn function_bodies_are_folded() {
    let text = format!("{X}\ny = f(x)\nfunction f(a) -> (sum) {{\nc = float[] {{1}}\nn = Neg(c)\nsum = Add(a, n)\n}}");
    assert_eq!(ops(&run(FOLD, &text).0), "f Add");
}

#[test]
fn output_shapes_are_cleared_unless_asked() {
    let text = format!("{X}\ny = Sin(x) _output_shapes=[shape[9]]");
    assert_rewrites(FOLD, &text, &format!("{X}\ny = Sin(x)"));
    assert_leaves("fold_constants(clear_output_shapes=false)", &text);
}

#[test]
fn what_the_outputs_do_not_need_goes() {
    assert_rewrites(FOLD, &format!("{X}\nloss = L2Loss(x)\ny = Sin(x)"), &format!("{X}\ny = Sin(x)"));
}

const TABLE: &str = "table = float[100,100]\nids = Placeholder() dtype=int32";

#[test]
fn a_tied_embedding_is_stored_once() {
    for head in [
        "order = int32[2] {1, 0}\nhead = Transpose(table, order)",
        "head = Pack(table)",
        "size = int32[3] {1, 100, 100}\nhead = Reshape(table, size)",
    ] {
        let text = format!("{TABLE}\nrows = Gather(table, ids)\n{head}\ny = BatchMatMulV2(rows, head)");
        assert!(assert_leaves(FOLD, &text).contains("stored twice"), "{head}");
    }
    let both_derived = "scaled = Neg(table)\nrows = Gather(scaled, ids)\nhead = Pack(table)";
    assert_leaves(FOLD, &format!("{TABLE}\n{both_derived}\ny = BatchMatMulV2(rows, head)"));
}

#[test]
fn weights_with_several_readers_fold_where_one_copy_is_left() {
    let normed = "squares = Square(table)\naxis = int32[] {0}\nnorm = Sum(squares, axis)\nunit = RealDiv(table, norm)\ny = Gather(unit, ids)";
    assert_eq!(ops(&run(FOLD, &format!("{TABLE}\n{normed}")).0), "Gather");
    let halves = "size = int32[2] {50, 100}\ntop = int32[2] {0, 0}\nmiddle = int32[2] {50, 0}
        a = Slice(table, top, size)\nb = Slice(table, middle, size)\ny = Custom(a, b, ids)";
    assert_eq!(ops(&run(FOLD, &format!("{TABLE}\n{halves}")).0), "Custom");
}

#[test]
fn a_fold_that_would_take_too_long_is_left() {
    let (graph, log) = run(FOLD, HUGE_CONVOLUTION);
    assert_eq!(ops(&graph), "Conv2D");
    assert!(log.kept()[0].contains("total work") && log.notes()[0].contains("limits"));
}

#[test]
fn repeated_strings_count_with_their_length() {
    let text = format!("dims = int32[1] {{100000}}\nword = string[] {{{}}}\ny = Fill(dims, word)", "a".repeat(1000));
    assert!(assert_leaves(FOLD, &text).contains("max_constant_size_in_bytes"));
}
