use super::*;
use crate::transforms::testing::with_output;

fn gaps(text: &str, target: Target) -> (Vec<String>, Readiness) {
    let readiness = Readiness::new(&with_output(text), target).unwrap();
    let line = |gap: &Gap| format!("{} {} -> {}: {}", gap.count, gap.op, gap.left, gap.help.join(" | "));
    (readiness.gaps.iter().map(line).collect(), readiness)
}

#[test]
fn a_graph_that_fits_has_no_gap_and_an_unneeded_node_is_none() {
    let text = "x = Placeholder() dtype=float shape=shape[2]\nunused = Vendor(x)\ny = Relu(x)";
    for target in [Target::Onnx, Target::C, Target::Tflite, Target::OpenCv4] {
        assert_eq!(gaps(text, target).0, [""; 0], "{target:?}");
    }
}

#[test]
fn a_flag_is_frozen() {
    let text = "
        x = Placeholder() dtype=float shape=shape[2]
        training = Placeholder() dtype=bool shape=shape[]
        s = Switch(x, training)
        a = Relu(s)
        b = Tanh(s:1)
        y = Merge(a, b)";
    let help = "freeze_inputs(name=training, value=false) optimize_for_inference";
    let (lines, readiness) = gaps(text, Target::OpenCv4);
    assert_eq!(lines, [format!("1 Merge -> 0: {help}"), format!("1 Switch -> 0: {help}")]);
    assert_eq!(readiness.transforms, help);
}

#[test]
fn a_shape_is_advised_only_where_it_helps() {
    let text = "x = Placeholder() dtype=float shape=shape[?,?,3]\ny = Relu(x)";
    let (lines, readiness) = gaps(text, Target::C);
    assert_eq!(lines, ["1 Placeholder -> 0: --input_shape=x=1,SIZE,3"]);
    let command = readiness.loaded_from(Path::new("in/a b.pb"), &LoadOptions::default()).command.unwrap();
    assert!(command.contains("--out_graph='a b_optimized.c'") && command.contains("x=1,SIZE,3"), "{command}");
    assert!(gaps(text, Target::Onnx).1.input_shapes.is_empty());
}

#[test]
fn a_transform_is_advised_for_the_op_that_it_removes() {
    let text = r#"
        x = Placeholder() dtype=float shape=shape[1,3,4,4]
        pooled = MaxPool(x) ksize=[1,1,2,2] strides=[1,1,2,2] padding="VALID" data_format="NCHW"
        y = Erfc(pooled)"#;
    assert_eq!(gaps(text, Target::OpenCv4).0, ["1 Erfc -> 0: expand_fused_ops(op=Erfc)"]);
    assert!(gaps(text, Target::Tflite).0.contains(&"1 MaxPool -> 0: convert_to_nhwc".into()));
}

#[test]
fn what_no_transform_removes_can_be_cut_off() {
    let text = "
        x = Placeholder() dtype=float shape=shape[2]
        a = Relu(x)
        b = Digamma(a)
        c = Digamma(b)
        y = Tanh(c)";
    for target in [Target::Onnx, Target::C, Target::Tflite, Target::OpenCv4] {
        let (lines, readiness) = gaps(text, target);
        assert_eq!(lines, ["2 Digamma -> 2: "], "{target:?}");
        assert_eq!((readiness.cut_inputs, readiness.cut_outputs), (vec!["c".to_owned()], vec!["a".to_owned()]));
    }
}

#[test]
fn every_remedy_is_a_transform() {
    for remedy in [Target::Tflite, Target::OpenCv4].into_iter().flat_map(Remedy::all) {
        if let Remedy::Transform(name) = remedy {
            assert!(crate::transforms::Registry::standard().get(name).is_some(), "{name}");
        }
    }
}

#[test]
fn an_op_within_a_layer_that_opencv_recognizes_is_no_gap() {
    let gaps = |last: &str| {
        let text = format!(
            "x = Placeholder() dtype=float shape=shape[1,3]
             axis = int32[] {{1}}
             small = float[] {{0.001}}
             squares = Square(x)
             sum = Sum(squares, axis) keep_dims=true
             bounded = Maximum(sum, small)
             scale = Rsqrt(bounded)
             leak = Mul(small, x)
             y = {last}"
        );
        gaps(&text, Target::OpenCv4).0
    };
    assert_eq!([gaps("Mul(x, scale)"), gaps("Maximum(leak, x)")], [[""; 0]; 2]);
    assert_eq!([gaps("Rsqrt(sum)"), gaps("Maximum(leak, small)")], [["1 Rsqrt -> 1: "], ["1 Maximum -> 1: "]]);
}

#[test]
fn a_recurrent_op_is_expanded_though_another_would_gain_nothing() {
    let text = "
        x = Placeholder() dtype=float shape=shape[3,1,2]
        steps = int64[] {3}
        state = float[1,2]
        weights = float[4,8]
        each = float[2]
        bias = float[8]
        cells = BlockLSTM(steps, x, state, state, weights, each, each, each, bias)
        y = Erfc(cells:6)";
    assert_eq!(gaps(text, Target::Tflite).0, ["1 BlockLSTM -> 0: expand_fused_ops(op=BlockLSTM)", "1 Erfc -> 1: "]);
}
