use crate::transforms::testing::{assert_leaves, assert_same_values, ops, run};

const FOLD: &str = "fold_old_batch_norms fold_batch_norms";
const SETUP: &str = "
    x = Placeholder() dtype=float shape=shape[2,4,4,4]
    w = float[3,3,4,4]
    gamma = float[4] {1.5, -0.5, 2, 0.25}
    beta = float[4] {0.1, 0.2, -0.3, 0.4}
    mean = float[4] {1, -2, 3, 0.5}
    variance = float[4] {0.01, 0.02, 0.5, 2}";
const SAME: &str = r#"strides=[1,1,1,1] padding="SAME""#;
const FUSED: &str = "y = FusedBatchNormV3(layer, gamma, beta, mean, variance) is_training=false epsilon=0.01";
const UNFUSED: &str = "scaled = Mul(gamma, layer)\ndivided = RealDiv(scaled, variance)\ny = Sub(divided, mean)";

fn graph(layer: &str, norm: &str) -> String {
    format!("{SETUP}\n{}\n{norm}", layer.replace("SAME_PADDING", SAME))
}

#[track_caller]
fn folded(layer: &str, norm: &str) -> String {
    ops(&assert_same_values(FOLD, &graph(layer, norm)))
}

#[test]
fn every_layer_absorbs_every_spelling() {
    let old = "y = BatchNormWithGlobalNormalization(layer, mean, variance, beta, gamma) variance_epsilon=0.01 scale_after_normalization=false";
    let layers = [
        ("layer = Conv2D(x, w) SAME_PADDING", "Conv2D BiasAdd"),
        ("conv = Conv2D(x, w) SAME_PADDING\nlayer = BiasAdd(conv, beta)", "Conv2D BiasAdd"),
        ("thin = float[3,3,4,1]\nlayer = DepthwiseConv2dNative(x, thin) SAME_PADDING", "DepthwiseConv2dNative BiasAdd"),
        ("size = int32[4] {2,4,4,4}\nlayer = Conv2DBackpropInput(size, w, x) SAME_PADDING", "Conv2DBackpropInput BiasAdd"),
        (
            "one = float[1,1,4,1]\nthree = float[1,1,4,3]\na = Conv2D(x, one) SAME_PADDING\nb = Conv2D(x, three) SAME_PADDING
            axis = int32[] {-1}\nlayer = ConcatV2(a, b, axis)",
            "Conv2D BiasAdd Conv2D BiasAdd ConcatV2",
        ),
        (
            "conv = Conv2D(x, w) SAME_PADDING\nblock = int32[2] {2,1}\ncrops = int32[2,2] {0}\nlayer = BatchToSpaceND(conv, block, crops)",
            "Conv2D BatchToSpaceND BiasAdd",
        ),
        (
            "rows = Placeholder() dtype=float shape=shape[?,3]\nm = float[4,3]\nproduct = MatMul(rows, m) transpose_b=true
            size = int32[4] {-1,1,1,4}\nlayer = Reshape(product, size)",
            "MatMul BiasAdd Reshape",
        ),
        (
            "conv = Conv2D(x, w) SAME_PADDING data_format=\"NCHW\"\norder = int32[4] {0,2,3,1}\nlayer = Transpose(conv, order)",
            "Conv2D BiasAdd Transpose",
        ),
    ];
    for (layer, expected) in layers {
        for norm in [FUSED, UNFUSED, old] {
            assert_eq!(folded(layer, norm), expected, "{layer}\n{norm}");
        }
    }
}

#[test]
fn channels_may_come_first() {
    let layer = "layer = Conv2D(x, w) SAME_PADDING data_format=\"NCHW\"";
    assert_eq!(folded(layer, &format!("{FUSED} data_format=\"NCHW\"")), "Conv2D BiasAdd");
    assert_eq!(folded(layer, "s = float[4,1,1]\ny = Mul(layer, s)"), "Conv2D");
    assert_leaves(FOLD, &graph(layer, FUSED));
}

#[test]
fn a_shared_weight_is_copied_first() {
    let layer = "other = Conv2D(x, w) SAME_PADDING\nrelu = Relu(other)\nlayer = Conv2D(relu, w) SAME_PADDING";
    assert_eq!(folded(layer, FUSED), "Conv2D Relu Conv2D BiasAdd");
}

#[test]
fn look_alikes_are_left_with_a_reason() {
    let conv = "layer = Conv2D(x, w) SAME_PADDING";
    for (layer, norm, reason) in [
        (conv, "y = FusedBatchNorm(layer, gamma, beta, mean, variance)", "is_training is true"),
        (conv, &format!("{FUSED}\nother = Relu(layer)"), "something else reads"),
        (conv, &format!("{}\ny = Neg(norm:1)", FUSED.replacen('y', "norm", 1)), "another of its outputs"),
        ("conv = Conv2D(x, w) SAME_PADDING\nlayer = Relu(conv)", FUSED, "no convolution"),
        (
            "fed = Placeholder() dtype=float shape=shape[3,3,4,4]\nlayer = Conv2D(x, fed) SAME_PADDING",
            FUSED,
            "not constant",
        ),
        (conv, "s = float[4,1]\ny = Mul(layer, s)", "not one per channel"),
        (conv, "s = float[1,1,1,1,4]\ny = Mul(layer, s)", "add axes"),
        (conv, "zero = float[] {0}\ny = RealDiv(layer, zero)", "infinity"),
        ("one = float[1,1,4,1]\nlayer = Conv2D(x, one) SAME_PADDING", "y = Mul(layer, gamma)", "not one per channel"),
        (
            "two = float[1,1,4,2]\nconv = Conv2D(x, two) SAME_PADDING\nsize = int32[2] {-1,4}\nlayer = Reshape(conv, size)",
            "y = Mul(layer, gamma)",
            "mix",
        ),
        (conv, "y = RealDiv(gamma, layer)", ""),
    ] {
        assert!(assert_leaves(FOLD, &graph(layer, norm)).contains(reason), "{layer}\n{norm}");
    }
}

#[test]
fn a_bias_after_a_dilated_convolution_stays_outside() {
    let layer = "conv = Conv2D(x, w) SAME_PADDING\nbiased = BiasAdd(conv, beta)\nblock = int32[2] {2,1}\ncrops = int32[2,2] {0}";
    assert_leaves(FOLD, &graph(layer, "layer = BatchToSpaceND(biased, block, crops)\ny = BiasAdd(layer, mean)"));
}

/// `lines`, parted by semicolons, read `layer`.
fn dense(dtype: &str, weights: &str, lines: &str) -> String {
    let layer = format!("x = Placeholder() dtype={dtype} shape=shape[?,2]; w = {weights}; layer = BatchMatMulV2(x, w)");
    format!("{layer}; {lines}").replace("; ", "\n")
}

#[test]
fn constants_that_would_be_lost_stay_apart() {
    for (lines, left, reason) in [
        ("k = float[] {12582912}; up = Add(layer, k); y = Sub(up, k)", "BiasAdd Sub", "large constant"),
        ("one = float[] {1}; k = float[] {-1e9}; a = Sub(one, layer); y = Mul(a, k)", "BiasAdd Mul", "large constant"),
        ("one = float[] {1}; k = float[] {1e-8}; a = Add(layer, one); y = Add(a, k)", "BiasAdd Add", "epsilon"),
    ] {
        let (result, log) = run(FOLD, &dense("float", "float[2,2]", lines));
        assert_eq!(ops(&result), format!("BatchMatMulV2 {left}"));
        assert!(log.kept()[0].contains(reason), "{lines}");
    }
    let far_mean = graph("layer = Conv2D(x, w) SAME_PADDING", FUSED).replace("{1, -2, 3, 0.5}", "{1, -2, 1e6, 0.5}");
    assert!(assert_leaves(FOLD, &far_mean).contains("large constant"));
}

#[test]
fn what_training_leaves_near_zero_does_not_stop_a_fold() {
    let text = graph("layer = Conv2D(x, w) SAME_PADDING", FUSED)
        .replace("{0.1, 0.2, -0.3, 0.4}", "{1e-7, -2e-8, 3e-7, -1e-9}")
        .replace("{1.5, -0.5, 2, 0.25}", "{1.5, 1e-39, 2, 0.25}");
    assert_eq!(ops(&assert_same_values(FOLD, &text)), "Conv2D BiasAdd");
}

#[test]
fn weights_stay_within_their_type() {
    for (dtype, weights, factor, reason) in [
        ("half", "half[2,2] {1e-4}", "1, 1e-4", "underflow"),
        ("half", "half[2,2] {1e3}", "1e3", "overflow"),
        ("float", "float[2,2] {1e-30}", "1e-20", "underflow"),
        ("float", "float[2,2] {1e36}", "1e3", "overflow"),
        ("float", "float[1000,2,2] {1e30}", "1e10", "overflow"),
        ("bfloat16", "bfloat16[2,2] {1e30}", "1e10", "overflow"),
    ] {
        let text = dense(dtype, weights, &format!("k = {dtype}[2] {{{factor}}}; y = Mul(layer, k)"));
        assert!(assert_leaves(FOLD, &text).contains(reason), "{text}");
    }
    let integers = dense("bfloat16", "int8[2,2] {3}", "k = bfloat16[] {0.5}; y = Mul(layer, k)")
        .replace("BatchMatMulV2(x, w)", "BatchMatMulV3(x, w) Tout=bfloat16");
    assert!(assert_leaves(FOLD, &integers).contains("another type"));
}

#[test]
fn an_unknown_rank_may_be_0() {
    let scaled =
        |sizes| dense("float", "float[2,1]", &format!("s = Squeeze(layer); k = float[{sizes}] {{2}}; y = Mul(s, k)"));
    assert!(assert_leaves(FOLD, &scaled("1")).contains("rank is not known"));
    assert_eq!(ops(&run(FOLD, &scaled("")).0), "BatchMatMulV2 Squeeze");
}

#[test]
fn an_unknown_data_format_is_left() {
    let layer = "layer = Conv2D(x, w) SAME_PADDING data_format=\"NCHW_VECT_C\"";
    assert!(assert_leaves(FOLD, &graph(layer, "s = float[] {2}\ny = Mul(layer, s)")).contains("NCHW_VECT_C"));
}

#[test]
fn no_bias_add_comes_to_follow_a_grouped_convolution() {
    let grouped = "narrow = float[3,3,2,4]\nlayer = Conv2D(x, narrow) SAME_PADDING";
    let scale_then_bias = "scaled = Mul(layer, gamma)\ny = BiasAdd(scaled, beta)";
    for norm in [FUSED, UNFUSED, scale_then_bias, "y = BiasAdd(layer, beta)"] {
        assert_eq!(folded(grouped, norm), "Conv2D Add", "{norm}");
    }
    let first = " data_format=\"NCHW\"";
    assert_eq!(folded(&format!("{grouped}{first}"), &format!("{FUSED}{first}")), "Conv2D Add");
    let of_any_depth = |norm| ops(&run(FOLD, &graph(grouped, norm).replace("2,4,4,4", "2,4,4,?")).0);
    assert_eq!([UNFUSED, scale_then_bias, FUSED].map(of_any_depth), ["Conv2D Add", "Conv2D Add", "Conv2D BiasAdd"]);
}

#[test]
fn large_shared_weights_are_copied_only_for_twins() {
    let tied =
        "k = float[] {2}; scaled = Mul(layer, k); row = int32[] {0}; read = Gather(w, row); y = Add(scaled, read)";
    assert!(assert_leaves(FOLD, &dense("float", "float[2,5000]", tied)).contains("stored twice"));
    let towers = "k = float[5000]; a = Mul(layer, k); z = Sin(x); other = BatchMatMulV2(z, w); b = Mul(other, k); y = Maximum(a, b)";
    let result = assert_same_values("optimize_for_inference", &dense("float", "float[2,5000]", towers));
    assert_eq!(result.constant_bytes(), 2 * 5000 * 4);
}
