use crate::graph::Graph;
use crate::transforms::testing::{assert_leaves, assert_same_results, error, in_loop, ops, run, try_on};

const INT8: &str = "compress_weights(type=int8, minimum_size=256)";
const FLOAT16: &str = "compress_weights(type=float16, minimum_size=256)";

fn scale_dims(graph: &Graph) -> Vec<usize> {
    let (_, scales) = graph.with_bodies().flat_map(Graph::nodes).find(|(_, node)| node.name() == "w/scales").unwrap();
    scales.constant().unwrap().dims().to_vec()
}

#[test]
fn each_output_channel_has_a_scale() {
    let window = r#"strides=[1,1,1,1] padding="SAME""#;
    for (lines, expected) in [
        (format!("w = float[3,3,4,8]; y = Conv2D(x, w) {window}"), &[8][..]),
        (format!("w = float[3,3,16,2]; y = DepthwiseConv2dNative(x, w) {window}"), &[16, 2]),
        (format!("w = float[3,3,4,8]; size = int32[4] {{1}}; y = Conv2DBackpropInput(size, w, x) {window}"), &[4, 1]),
        ("w = float[16,32]; y = MatMul(x, w)".into(), &[32]),
        ("w = float[16,32]; read = Identity(w); y = MatMul(x, read) transpose_b=true".into(), &[16, 1]),
        ("w = float[16,32]; y = MatMul(w, x)".into(), &[16, 1]),
        ("w = float[16,32]; y = MatMul(w, x) transpose_a=true".into(), &[32]),
        ("w = float[2,16,32]; y = BatchMatMulV2(x, w)".into(), &[2, 1, 32]),
        ("w = float[16,32]; order = int32[2] {1,0}; t = Transpose(w, order); y = MatMul(x, t)".into(), &[16, 1]),
        (r#"w = float[4,16,8]; y = Einsum(x, w) equation="...d,hdk->...hk""#.into(), &[4, 1, 8]),
        ("w = float[16,32]; ids = int32[2] {1}; axis = int32[] {0}; y = GatherV2(w, ids, axis)".into(), &[16, 1]),
        ("w = float[300,1]; ids = int32[2] {1}; y = Gather(w, ids)".into(), &[]),
        ("w = float[16,32]; y = Custom(w)".into(), &[32]),
        (
            "w = float[16,32]; y = f(x, w); function f(a, b) -> (c) {; c = MatMul(a, b) transpose_b=true; }".into(),
            &[16, 1],
        ),
        ("y = f(x); function f(a) -> (c) {; w = float[16,32]; c = MatMul(a, w); }".into(), &[32]),
    ] {
        let text = format!("x = Placeholder() dtype=float; {lines}").replace("; ", "\n");
        assert_eq!(scale_dims(&run(INT8, &text).0), expected, "{lines}");
    }
}

#[test]
fn a_small_channel_keeps_its_digits_beside_a_large_one() {
    let rows: Vec<_> =
        (0..256).map(|at| format!("{}", f64::from(at % 64 - 20) * [1e3, 1e-5, 0.0, 1e-42][at as usize / 64])).collect();
    let text = format!("w = float[4,64] {{{}}}\nids = int32[3] {{1, 2, 3}}\ny = Gather(w, ids)", rows.join(","));
    assert_same_results(INT8, &text, 43e-5 / 253.0);
}

#[test]
fn the_error_is_that_of_one_rounding() {
    assert_same_results(INT8, "y = float[5,7,9]", 1.1 / 254.0);
    assert_same_results(FLOAT16, "y = float[5,7,9]", 1.0 / 2048.0);
    let looped = in_loop(
        "w = float[4,16,2,2,4] (^body)\nall = Mul(body, w)\naxes = int32[1] {0} (^body)\nnext = Mean(all, axes)",
    );
    assert_same_results(INT8, &looped, 0.02);
}

#[test]
fn neither_the_clean_up_nor_a_second_run_changes_the_result() {
    let text = "w = float[2000,8]\nids = Placeholder() dtype=int32\ny = Gather(w, ids)";
    for (transform, expected, bytes) in [(INT8, "Cast Mul Gather", 24_000), (FLOAT16, "Cast Gather", 32_000)] {
        let again = format!("optimize_for_inference {INT8} {FLOAT16} convert_to_float32 optimize_for_inference");
        let graph = try_on(run(transform, text).0, &again).unwrap().0;
        assert_eq!((ops(&graph).as_str(), graph.constant_bytes()), (expected, bytes));
    }
    let heads = "x = Placeholder() dtype=float\nw = float[8,32,32]\ny = Einsum(x, w) equation=\"bd,dhk->bhk\"";
    assert_eq!(ops(&run(&format!("{INT8} {INT8} {FLOAT16}"), heads).0), "Cast Mul Einsum");
}

#[test]
fn what_would_break_or_not_shrink_stays() {
    assert_leaves("compress_weights", "y = float[31,33]");
    assert_leaves("compress_weights(minimum_size=1)", "y = float[15,17]");
    for transform in [INT8, FLOAT16] {
        assert_leaves(transform, "x = Placeholder() dtype=float\nb = float[2048]\ny = BiasAdd(x, b)");
        assert!(assert_leaves(transform, "y = float[16,16] {1, -inf, 2}").contains("infinity"));
        assert!(assert_leaves(transform, "y = float[16,16] {NaN, 2}").contains("NaN"));
    }
    assert!(assert_leaves(FLOAT16, "y = float[16,16] {-7e4, 1}").contains("too large"));
    assert!(assert_leaves(FLOAT16, "y = float[16,16] {1e-6, 2e-7}").contains("too small"));
    assert!(run(INT8, "y = half[16,16]").1.warnings()[0].contains("convert_to_float32"));
    assert!(error("compress_weights(type=uint8)", "y = float[2]").contains("float16 or int8"));
}
