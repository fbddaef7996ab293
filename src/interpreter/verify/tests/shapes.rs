use tensorflow_protos::tensor_info::Encoding;
use tensorflow_protos::{SignatureDef, TensorInfo};

use super::{outcome, problem_after};
use crate::graph::testing::graph;
use crate::interpreter::{VerifyOptions, verify};
use crate::tensor::Shape;

const CONVOLUTION: &str = r#"strides=[1,1,1,1] padding="VALID""#;

/// The shapes of the first run, and then the next that were tried.
fn shapes(text: &str) -> (String, String) {
    let outcome = outcome(text, text).unwrap();
    assert!(outcome.passed, "{outcome}");
    (outcome.inputs.join(" ").replace(", random", "").replace(": float", ""), outcome.also_tried[0].clone())
}

fn first_shapes(nodes: &str) -> String {
    shapes(&format!("x = Placeholder() dtype=float\n{nodes}")).0
}

#[test]
fn readers_tell_the_rank_and_sizes() {
    assert_eq!(first_shapes("w = float[7,2]\n y = MatMul(x, w)"), "x[2,7]");
    assert_eq!(first_shapes(&format!("w = float[3,3,1,32]\n y = Conv2D(x, w) {CONVOLUTION}")), "x[2,32,32,1]");
    assert_eq!(first_shapes("s = int32[3] {-1, 7, 5}\n y = Reshape(x, s)"), "x[2,35]");
    assert_eq!(first_shapes("rate = Placeholder() dtype=float\n y = Mul(x, rate)"), "x[2,32] rate[]");
    let in_function = "w = float[7,2]
        y = PartitionedCall(x, w) Tout=[float] f=@product
        function product(a: float, b: float) -> (c) {
          c = MatMul(a, b)
        }";
    assert_eq!(first_shapes(in_function), "x[2,7]");
}

#[test]
fn an_image_gets_the_side_that_later_layers_need() {
    let dense_head = format!(
        "w = float[3,3,2,1]
         features = Conv2D(x, w) {CONVOLUTION}
         s = int32[2] {{-1, 676}}
         flat = Reshape(features, s)
         y = Neg(flat)"
    );
    assert_eq!(first_shapes(&dense_head), "x[2,28,28,2]");
    let wide_window = first_shapes(r#"y = MaxPool(x) ksize=[1,40,40,1] strides=[1,40,40,1] padding="VALID""#);
    assert!(!wide_window.starts_with("x[2,32,32"), "{wide_window}");
}

#[test]
fn sizes_that_depend_on_each_other_are_tried_twice() {
    let doubled = "x = Placeholder() dtype=float shape=shape[?,?]
        z = Placeholder() dtype=float shape=shape[?,?]
        axis = int32[] {1}
        twice = ConcatV2(x, x, axis)
        y = Add(twice, z)";
    assert_eq!(shapes(doubled), ("x[2,32] z[2,64]".into(), "x[1,21] z[1,42]".into()));
}

#[test]
fn the_signature_tells_what_a_placeholder_does_not() {
    let mut graph = graph("x = Placeholder() dtype=float\n y = Neg(x)");
    let tensor_shape = Some("?,5,6".parse::<Shape>().unwrap().to_proto());
    let info = TensorInfo { encoding: Some(Encoding::Name("x:0".into())), tensor_shape, ..TensorInfo::default() };
    graph.set_signature("serve", SignatureDef { inputs: [("x".into(), info)].into(), ..SignatureDef::default() });
    assert_eq!(verify(&graph, &graph, &VerifyOptions::default()).unwrap().inputs, ["x: float[2,5,6], random"]);
}

#[test]
fn a_size_or_a_rank_that_was_taken_for_granted_is_caught() {
    let measured = "x = Placeholder() dtype=float shape=shape[?,?]\n y = Shape(x)";
    assert_eq!(problem_after(measured, "Shape(x)", "int32[2] {2, 32}"), "on x[1,21], 2 of 2 values differ");
    let ranked = "x = Placeholder() dtype=float\n y = Rank(x)";
    assert!(problem_after(ranked, "Rank(x)", "int32[] {2}").starts_with("on x[1,3,5],"));
    let never_empty = "x = Placeholder() dtype=float shape=shape[?]
        n = Size(x)
        least = int32[] {0}
        y = Maximum(n, least)";
    assert!(problem_after(never_empty, "{0}", "{1}").starts_with("on an empty batch"));
}

#[test]
fn a_size_that_cannot_vary_is_admitted() {
    let fixed = "x = Placeholder() dtype=float shape=shape[?,?]\n w = float[7,2]\n y = MatMul(x, w)";
    assert_eq!(outcome(fixed, fixed).unwrap().not_covered, ["a size other than 7 on axis 1 of `x`"]);
}

#[test]
fn inputs_whose_shapes_contradict_each_other_are_named() {
    let with_batch = |batch| format!("x = Placeholder() dtype=float shape=shape[{batch},3]\ny = Neg(x)");
    let error = outcome(&with_batch(1), &with_batch(4)).unwrap_err().to_string();
    assert!(error.starts_with("`x` is [1,3] in the original and [4,3] in the new graph; --input_shape"), "{error}");
}
