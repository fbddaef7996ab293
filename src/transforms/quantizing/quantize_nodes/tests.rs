use crate::graph::Graph;
use crate::transforms::testing::{assert_leaves, assert_same_results, error, in_loop, ops, run};

const DENSE: &str = "
    x = Placeholder() dtype=float shape=shape[?,2]
    w = float[2,2] {-1, 0, 0.5, 1.55}
    product = MatMul(x, w) transpose_b=true
    active = Relu(product)";
const MEASURED_INPUT: &str = "Reshape Min Max QuantizeV2";

fn line(graph: &Graph, name: &str) -> String {
    graph.describe(graph.find(name).unwrap())
}

#[test]
fn neighbours_stay_in_eight_bits_and_weights_are_converted_at_once() {
    let graph = run("quantize_nodes", &format!("{DENSE}\nsame = Identity(active)\ny = Relu6(same)")).0;
    let wide = "QuantizedMatMul RequantizationRange Requantize";
    assert_eq!(ops(&graph), format!("{MEASURED_INPUT} {wide} QuantizedRelu QuantizedRelu6 Dequantize"));
    assert_eq!(line(&graph, "w_eightbit/const"), "w_eightbit/const = quint8[2,2] {0, 100, 150, 255}");
    let expected = "product/eightbit = QuantizedMatMul(x_eightbit/quantize, w_eightbit/const, x_eightbit/quantize:1, \
                    x_eightbit/quantize:2, w_eightbit/min, w_eightbit/max) Toutput=qint32 transpose_b=true";
    assert_eq!(line(&graph, "product/eightbit"), expected);
}

#[test]
fn a_tensor_is_quantized_once_and_concat_takes_its_minima_first() {
    let graph = "x = Placeholder() dtype=float\naxis = int32[] {0}\ny = Concat(axis, x, x)";
    let expected = "y/eightbit = QuantizedConcat(axis, q, q, q:1, q:1, q:2, q:2)";
    assert_eq!(line(&run("quantize_nodes", graph).0, "y/eightbit").replace("x_eightbit/quantize", "q"), expected);
}

#[test]
fn given_ranges_are_not_measured() {
    let step = "quantize_nodes(input_min=-1, input_max=1, fallback_min=-8, fallback_max=8, ignore_op=Relu)";
    let graph = run(step, &format!("{DENSE}\ncount = Placeholder() dtype=int32\ny = Neg(active)")).0;
    assert_eq!(ops(&graph), "QuantizedMatMul Requantize Dequantize Relu Neg");
    assert!(line(&graph, "x").contains("dtype=quint8") && line(&graph, "count").contains("dtype=int32"));
    for arguments in ["input_min=0", "input_min=2, input_max=1", "fallback_min=1, fallback_max=2"] {
        assert!(error(&format!("quantize_nodes({arguments})"), DENSE).contains("_min"));
    }
}

#[test]
fn a_trained_range_moves_up_to_the_wide_result() {
    let trained =
        format!("{DENSE}\nmin = float[] {{0}}\nmax = float[] {{6}}\ny = FakeQuantWithMinMaxVars(active, min, max)");
    let expected = format!("{MEASURED_INPUT} QuantizedMatMul Requantize QuantizedRelu Dequantize Identity");
    assert_eq!(ops(&run("quantize_nodes", &trained).0), expected);
    for other in [format!("{trained}\nalso = Neg(product)"), trained.replace("Relu", "Sin")] {
        assert!(ops(&run("quantize_nodes", &other).0).contains("RequantizationRange"));
    }
}

#[test]
fn a_fake_quantization_keeps_its_values() {
    for (min, max) in [(-0.13, 0.9), (0.3, 0.8)] {
        let range = format!("min = float[] {{{min}}}\nmax = float[] {{{max}}}");
        let graph = format!("x = float[50]\n{range}\ny = FakeQuantWithMinMaxVars(x, min, max)");
        assert_eq!(ops(&assert_same_results("quantize_nodes", &graph, 1e-6)), "QuantizeV2 Dequantize");
        assert_leaves("quantize_nodes", &format!("{graph} num_bits=4"));
    }
}

#[test]
fn constants_in_a_loop_are_held_in_its_frame() {
    let before = in_loop("half = float[] {0.5} (^body)\nnext = Mul(body, half)");
    let graph = run("quantize_nodes(fallback_min=-1, fallback_max=1)", &before).0;
    let loose = graph.nodes().filter(|(_, node)| node.predecessors().next().is_none()).map(|(_, node)| node.name());
    assert_eq!(loose.collect::<Vec<_>>(), ["start", "yes", "no"]);
    assert!(ops(&graph).contains("QuantizedMul"));
}

#[test]
fn only_broadcasts_that_the_kernels_get_right_are_quantized() {
    for (a, b, is_quantized) in [
        ("shape<unknown>", "shape[1]", true),
        ("shape[?,4,3]", "shape[?,4,3]", true),
        ("shape[1,3]", "shape[2,?,3]", true),
        ("shape[2,3]", "shape[2,1]", false),
        ("shape[3,1]", "shape[3]", false),
        ("shape[?,?]", "shape[?,?]", false),
        ("shape<unknown>", "shape[3]", false),
    ] {
        let inputs = format!("a = Placeholder() dtype=float shape={a}\nb = Placeholder() dtype=float shape={b}");
        let found = ops(&run("quantize_nodes", &format!("{inputs}\ny = Add(a, b)")).0);
        assert_eq!(found.contains("QuantizedAdd"), is_quantized, "{a} {b}");
    }
}

#[test]
fn what_the_kernels_lack_stays_in_float() {
    for (node, reason) in [
        (r#"Conv2D(x, w) strides=[1,1,1,1] padding="SAME" dilations=[1,2,2,1]"#, "dilations"),
        (r#"Conv2D(x, w) strides=[1,1,2,1] padding="SAME""#, "strides differ"),
        (r#"MaxPool(x) ksize=[1,1,1,2] strides=[1,1,1,1] padding="SAME""#, "channels"),
        (r#"BiasAdd(x, w) data_format="NCHW""#, "channels come first"),
        ("Add(x, mask)\nmask = float[2] {0, -inf}", "infinity"),
        ("Concat(axis, x, x)\naxis = int32[] {-1}", "axis"),
    ] {
        let graph = format!("x = Placeholder() dtype=float shape=shape[1,4,4,2]\nw = float[1,1,2,2]\ny = {node}");
        let (result, log) = run("quantize_nodes", &graph);
        assert_eq!(ops(&result), node.split('(').next().unwrap());
        assert!(log.kept().concat().contains(reason), "{node}: {log:?}");
    }
    assert_leaves("quantize_nodes", "x = Placeholder() dtype=int32\ny = Relu(x)");
}
