use super::*;
use crate::graph::testing::graph;
use crate::interpreter::VerifyOptions;
use crate::pipeline::Pipeline;
use crate::program::Primitive;
use crate::transforms::Registry;

/// The name of each step's primitive, once the export of `y` is seen to compute what the graph does.
fn steps_with(text: &str, options: &ExportOptions) -> Result<Vec<String>> {
    let mut graph = graph(text);
    graph.declare(&[""; 0], &["y"])?;
    let export = Export::new(&graph, OutputFormat::Onnx, options, &mut Log::default())?;
    let checks = VerifyOptions { unknown_size: 5, ..VerifyOptions::default() };
    Pipeline::parse("", &Registry::standard())?.verify_export(&graph, &graph, &export, &checks)?;
    export.to_bytes(&mut Vec::new())?;
    let name = |primitive: &Primitive| match primitive {
        Primitive::Image(op, _) => format!("{op:?}"),
        other => format!("{other:?}"),
    };
    let first_word = |name: String| name.chars().take_while(char::is_ascii_alphanumeric).collect();
    Ok(export.lowered().unwrap().program.all_steps().map(|step| first_word(name(&step.primitive))).collect())
}

fn steps(text: &str) -> String {
    steps_with(text, &ExportOptions::default()).unwrap().join(" ")
}

fn refusal(text: &str) -> String {
    steps_with(text, &ExportOptions::default()).unwrap_err().to_string()
}

const CONV: &str = r#"
    x = Placeholder() dtype=float shape=shape[?,6,5,2]
    w = float[3,3,2,4]
    conv = Conv2D(x, w) strides=[1,1,1,1] padding="SAME""#;

#[test]
fn transposes_stay_at_the_borders_of_a_net() {
    let net = format!(
        r#"{CONV}
        axes = int32[2] {{1, 2}}
        mean = Mean(conv, axes) keep_dims=true
        scaled = Mul(conv, mean)
        amounts = int32[4,2] {{0,0,1,0,0,2,0,0}}
        padded = MirrorPad(scaled, amounts) mode="REFLECT"
        last = int32[] {{3}}
        joined = ConcatV2(padded, padded, last)
        y = MaxPool(joined) ksize=[1,2,2,1] strides=[1,2,2,1] padding="VALID""#
    );
    assert_eq!(steps(&net), "Transpose Conv Reduce Binary Pad Concat Pool Transpose");
    let nchw =
        ExportOptions { inputs_as_nchw: vec!["x".into()], outputs_as_nchw: vec!["y:0".into()], ..Default::default() };
    assert_eq!(steps_with(&net, &nchw).unwrap().join(" "), "Conv Reduce Binary Pad Concat Pool");
}

#[test]
fn a_flatten_goes_into_the_weights_after_it() {
    let net = format!(
        "{CONV}\nsizes = int32[2] {{-1, 120}}\nflat = Reshape(conv, sizes)\nv = float[120,3]\ny = MatMul(flat, v)"
    );
    assert_eq!(steps(&net), "Transpose Conv Reshape MatMul");
}

#[test]
fn a_layer_between_expand_dims_and_squeeze_has_one_axis() {
    let net = r#"x = Placeholder() dtype=float shape=shape[?,?,2]
        one = int32[] {1}
        wide = ExpandDims(x, one)
        w = float[1,3,2,4]
        conv = Conv2D(wide, w) strides=[1,1,1,1] padding="SAME"
        y = Squeeze(conv) squeeze_dims=[1]"#;
    assert_eq!(steps(net), "Transpose Conv Transpose");
}

/// A loop over the rows of `x`, which writes `item` to a list that `y` then reads.
fn loop_over_rows(item: &str, read: &str) -> String {
    format!(
        "x = Placeholder() dtype=float shape=shape[?,3]
        zero = int32[] {{0}}
        any = int32[] {{-1}}
        shape = Shape(x)
        count = GatherV2(shape, zero, zero)
        list = TensorListReserve(any, count) element_dtype=float
        loop = While(zero, list, x, count) cond=@goes_on body=@step
        y = {read} element_dtype=float
        function goes_on(i: int32, list: variant, x: float, count: int32) -> (below) {{
          below = Less(i, count)
        }}
        function step(i: int32, list: variant, x: float, count: int32) -> (next, written, x, count) {{
          zero = int32[] {{0}}
          one = int32[] {{1}}
          next = AddV2(i, one)
          {item}
          written = TensorListSetItem(list, i, item)
        }}"
    )
}

#[test]
fn a_list_that_a_counted_loop_fills_is_scanned() {
    let found = steps(&loop_over_rows("item = GatherV2(x, i, zero)", "TensorListStack(loop:1, any)"));
    assert!(found.ends_with("Loop Gather"), "{found}");
}

#[test]
fn a_list_that_is_written_outside_a_loop_is_a_tensor() {
    let text = "x = Placeholder() dtype=float shape=shape[3]
        any = int32[] {-1}
        one = int32[] {1}
        two = int32[] {2}
        list = TensorListReserve(any, two) element_dtype=float
        written = TensorListSetItem(list, one, x)
        y = TensorListStack(written, any) element_dtype=float";
    assert_eq!(steps(text), "ScatterNd");
}

#[test]
fn items_of_unequal_sizes_go_into_a_sequence() {
    let item = "range = Range(zero, next, one)\nitem = GatherV2(x, range, zero)";
    let found = steps(&loop_over_rows(item, "TensorListConcat(loop:1)"));
    assert!(found.ends_with("Sequence Sequence Sequence"), "{found}");
}

#[test]
fn a_refusal_names_every_node_and_where_to_cut() {
    let message = refusal(
        "x = Placeholder() dtype=float shape=shape[2,2]
        before = Neg(x)
        first = Cholesky(before)
        second = Digamma(first)
        unread = Digamma(x)
        y = Relu(second)",
    );
    let lines = [
        "2 nodes cannot be written as ONNX:",
        "  node `first` (Cholesky): this op is not exported",
        "  node `second` (Digamma): this op is not exported",
        "to export what comes after that, take these inputs: second",
        "to export what comes before that, take these outputs: before",
    ];
    assert_eq!(message, lines.join("\n"));
}

#[test]
fn a_rank_follows_from_the_readers_or_is_asked_for() {
    let open = "x = Placeholder() dtype=float\nw = float[5,3]\nnegative = Neg(x)";
    assert_eq!(steps(&format!("{open}\ny = MatMul(negative, w)")), "Unary MatMul");
    assert!(refusal(&format!("{open}\ny = Mul(negative, w)")).contains("--input_shape=x="));
}

#[test]
fn an_opset_that_lacks_an_op_is_refused_by_node() {
    let text = "x = Placeholder() dtype=int32 shape=shape[4]\nmask = int32[] {6}\ny = BitwiseAnd(x, mask)";
    assert_eq!(steps(text), "Binary");
    let with_opset = |opset| steps_with(text, &ExportOptions { onnx_opset: Some(opset), ..Default::default() });
    assert!(with_opset(17).unwrap_err().to_string().contains("node `y` (BitwiseAnd): it needs opset 18"));
    assert!(with_opset(22).unwrap_err().to_string().contains("from 13 to 21"));
}

#[test]
fn verifying_runs_the_export_and_not_the_graph() {
    let make = |op: &str| graph(&format!("x = Placeholder() dtype=float shape=shape[4]\ny = {op}(x)"));
    let (original, other) = (make("Sin"), make("Cos"));
    let export = Export::new(&other, OutputFormat::Onnx, &ExportOptions::default(), &mut Log::default()).unwrap();
    let pipeline = Pipeline::parse("", &Registry::standard()).unwrap();
    let error = pipeline.verify_export(&original, &original, &export, &VerifyOptions::default()).unwrap_err();
    assert!(error.to_string().starts_with("the export changed what the graph computes"), "{error}");
}

#[test]
fn a_name_chooses_the_format() {
    let format = |name: &str| OutputFormat::of_path(Path::new(name));
    assert_eq!((format("m.ONNX"), format("m.pbtxt")), (Ok(OutputFormat::Onnx), Ok(OutputFormat::Binary)));
    assert!(format("m.tflite").unwrap_err().to_string().contains("TFLiteConverter"));
    assert!(format("m.keras").is_err() && format("m.h5").is_err());
}

#[test]
fn a_list_of_a_scalar_is_refused() {
    let text = "x = Placeholder() dtype=float shape=shape[]
        sizes = int32[0] {}
        list = TensorListFromTensor(x, sizes)
        y = TensorListStack(list, sizes) element_dtype=float";
    assert!(refusal(text).contains("its tensor is a scalar"));
}
