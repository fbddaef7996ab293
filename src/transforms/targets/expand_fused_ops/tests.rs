//! `ops::oracle` holds the recipes to TensorFlow's recorded answers. These tests hold their nodes to the recipes.

use crate::graph::testing::graph;
use crate::ops::composite::spelt_ops;
use crate::transforms::testing::{assert_leaves, assert_same_values, error, ops, run, try_on};

const EXPAND: &str = "expand_fused_ops";

/// Two layers of a bidirectional LSTM with 2 units, on 3 features.
fn cudnn(time: &str, attrs: &str) -> String {
    format!(
        r#"x = Placeholder() dtype=float shape=shape[{time},2,3]
        state = float[4,2,2]
        params = float[240]
        lengths = int32[2] {{1, 3}}
        net = CudnnRNNV3(x, state, state, params, lengths) direction="bidirectional" {attrs}
        zero = int32[] {{0}}
        open = int32[1] {{-1}}
        steps = Reshape(net, open)
        memory = Reshape(net:2, open)
        y = ConcatV2(steps, memory, zero)"#
    )
}

const BLOCK_LSTM: &str = "
    x = Placeholder() dtype=float shape=shape[3,2,2]
    count = int64[] {2}
    state = float[2,3]
    weights = float[5,12]
    peephole = float[3]
    bias = float[12]
    cell = BlockLSTM(count, x, state, state, weights, peephole, peephole, peephole, bias) use_peephole=true
    y = Identity(cell:6)";

#[test]
fn the_help_names_each_op() {
    let help = super::TRANSFORM.help();
    for op in spelt_ops() {
        assert!(help.contains(op.trim_end_matches("V2").trim_end_matches("V3")), "{op}");
    }
}

#[test]
fn a_sequence_becomes_a_loop_that_collects_only_what_is_read() {
    let found = ops(&assert_same_values(EXPAND, BLOCK_LSTM));
    assert_eq!((found.matches("StatelessWhile").count(), found.matches("TensorListSetItem").count()), (1, 1));
    assert!(!found.contains("BlockLSTM"), "{found}");
}

#[test]
fn the_loops_unroll_and_leave_no_list() {
    for text in [BLOCK_LSTM, &cudnn("3", "")] {
        let found = ops(&assert_same_values("expand_fused_ops unroll_loops optimize_for_inference", text));
        assert!(!found.contains("While") && !found.contains("TensorList") && !found.contains("SplitV"), "{found}");
    }
}

#[test]
fn each_direction_of_each_layer_is_a_loop() {
    assert_eq!(ops(&assert_same_values(EXPAND, &cudnn("3", ""))).matches("StatelessWhile").count(), 4);
    assert_eq!(ops(&run(EXPAND, &cudnn("?", "")).0).matches("StatelessWhile").count(), 4);
}

#[test]
fn a_function_is_told_its_shapes() {
    let text = r#"
        x = Placeholder() dtype=float shape=shape[3,2,2]
        state = float[1,2,2]
        params = float[36]
        y = StatefulPartitionedCall(x, state, params) Tout=[float] f=@two_layers
        function two_layers(steps, first, weights) -> (second) {
          once = CudnnRNN(steps, first, first, weights) rnn_mode="gru"
          second = CudnnRNN(once, first, first, weights) rnn_mode="gru"
        }"#;
    assert!(!ops(&assert_same_values(EXPAND, text)).contains("Cudnn"));
    assert_eq!(run(EXPAND, text).1.warnings(), [] as [&str; 0]);
}

#[test]
fn what_cannot_be_spelt_stays_with_a_warning() {
    let plain = cudnn("3", "");
    for (text, reason) in [
        (cudnn("3", "dropout=0.5"), "is_training=False"),
        (plain.replace("float[240]", "float[241]"), "the shape of its params is [241], not [240]"),
        (plain.replace("net:2", "net:3"), "only training needs"),
        (plain.replace("float[4,2,2]", "Placeholder() dtype=float"), "the number of its layers is not known"),
    ] {
        assert_leaves(EXPAND, &text);
        let warnings = run(EXPAND, &text).1.warnings().join("\n");
        assert!(warnings.contains("`net` (CudnnRNNV3)") && warnings.contains(reason), "{warnings}");
    }
}

#[test]
fn formulas_agree_with_the_kernels_at_the_edges() {
    let edges = "float[10] {0, 1e-9, -1e-9, 0.3, -0.7, -1, 2, 90, -90, inf}";
    let unary = ["Erfc", "Expm1", "Log1p", "Selu", "Softsign"].map(|op| format!("{op}(a)"));
    let binary = ["DivNoNan", "MulNoNan", "Xdivy", "Xlogy", "Xlog1py"].map(|op| format!("{op}(column, a)"));
    for call in unary.iter().chain(&binary) {
        let text = format!("a = {edges}\ncolumn = {}\ny = {call}", edges.replace("[10]", "[10,1]"));
        let (before, after) = (graph(&text), run(EXPAND, &text).0);
        assert!(!ops(&after).split(' ').any(|op| spelt_ops().any(|spelt| spelt == op)), "{after:?}");
        let [wanted, found] =
            [before, after].map(|it| crate::interpreter::run(&it, &[], &["y"]).unwrap()[0].to_f64s().unwrap());
        for (wanted, found) in wanted.into_iter().zip(found) {
            let is_close = wanted.is_finite() && (wanted - found).abs() <= 1e-5 * wanted.abs();
            assert!(
                wanted == found || is_close || (wanted.is_nan() && found.is_nan()),
                "{call}: {found} is not {wanted}"
            );
        }
    }
}

#[test]
fn a_padded_convolution_agrees_with_its_kernel() {
    let text = r#"
        x = Placeholder() dtype=float shape=shape[1,3,3,2]
        size = int32[2] {5, 4}
        margins = int32[4,2] {0, 0, 1, 2, 2, 1, 0, 0}
        filter = float[2,2,2,3]
        y = FusedResizeAndPadConv2D(x, size, margins, filter) mode="REFLECT" strides=[1,2,1,1] padding="VALID" resize_align_corners=true"#;
    assert_eq!(ops(&assert_same_values(EXPAND, text)), "ResizeBilinear MirrorPad Conv2D Identity");
}

#[test]
fn the_argument_chooses() {
    let text = "x = Placeholder() dtype=float\ntail = Erfc(x)\ny = Softsign(tail)";
    assert_eq!(ops(&run("expand_fused_ops(op=Erfc)", text).0), "Erf Sub Softsign");
    assert!(error("expand_fused_ops(op=Relu)", text).contains("choose from LSTMBlockCell"));
}

#[test]
fn an_output_keeps_its_name_though_nobody_declared_it() {
    let (result, _) = try_on(graph("x = Placeholder() dtype=float\nlast = Softsign(x)"), EXPAND).unwrap();
    assert!(result.find("last").is_some() && !ops(&result).contains("Softsign"), "{result:?}");
}
