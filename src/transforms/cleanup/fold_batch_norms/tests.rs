use crate::transforms::testing::{assert_leaves, assert_same_values, ops};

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
