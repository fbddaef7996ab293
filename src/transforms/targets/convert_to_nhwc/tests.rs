use crate::graph::Graph;
use crate::graph::testing::graph;
use crate::interpreter::{VerifyOptions, verify};
use crate::transforms::testing::{assert_leaves, assert_same_values, in_loop, ops, run, try_on};

const CONVERT: &str = "convert_to_nhwc";
const PLAIN: &str = r#"strides=[1,1,1,1] padding="SAME" data_format="NCHW""#;
const POOL: &str = r#"ksize=[1,1,2,1] strides=[1,1,1,1] padding="SAME" data_format="NCHW""#;

/// `lines` follow `first`, a convolution of shape `[?,4,6,5]`.
fn after_a_convolution(lines: &str) -> String {
    format!(
        "x = Placeholder() dtype=float shape=shape[?,2,6,5]
        filter = float[2,3,2,4]
        first = Conv2D(x, filter) {PLAIN}
        {lines}"
    )
}

/// The transposes that are left, once nothing has its channels first and `y` has kept its value.
#[track_caller]
fn transposes(transforms: &str, text: &str) -> usize {
    let result = assert_same_values(transforms, text);
    assert_all_converted(&result);
    ops(&result).matches("Transpose").count()
}

#[track_caller]
fn assert_all_converted(result: &Graph) {
    assert!(!result.with_bodies().any(super::has_channels_first), "{result:?}");
}

#[test]
fn no_transpose_stays_between_two_layers() {
    for middle in [
        "mid = Relu(first)",
        "mid = AddN(first, first)",
        "slope = float[4,1,1]\nmid = Mul(slope, first)",
        "row = float[5]\nmid = Sub(first, row)",
        "plane = float[1,4,6,5]\nmid = Maximum(first, plane)",
        "axis = int32[] {-3}\nmid = ConcatV2(first, x, axis)",
        "axis = int32[] {1}\nhalves = Split(axis, first) num_split=2\nmid = Mul(halves, halves:1)",
        "axis = int32[] {3}\nsizes = int32[2] {2, -1}\nparts = SplitV(first, sizes, axis) num_split=2\nmid = Neg(parts:1)",
        "margins = int64[4,2] {0, 0, 1, 0, 2, 1, 0, 3}\nmid = Pad(first, margins)",
        "axes = int32[2] {2, 3}\nmean = Mean(first, axes) keep_dims=true\nmid = Mul(first, mean)",
        "begin = int32[4] {0, 1, 2, 0}\nsize = int32[4] {-1, 2, 3, 4}\nmid = Slice(first, begin, size)",
        "begin = int32[2] {0, 1}\nend = int32[2] {0, 3}\nby = int32[2] {1}\nmid = StridedSlice(first, begin, end, by) end_mask=1",
        "begin = int32[2] {0, 3}\nend = int32[2] {0}\nby = int32[2] {1, -2}\nmid = StridedSlice(first, begin, end, by) ellipsis_mask=1 end_mask=2",
        "picked = int32[3] {3, 0, 1}\naxis = int32[] {1}\nmid = GatherV2(first, picked, axis)",
        "times = int32[4] {1, 2, 1, 3}\nmid = Tile(first, times)",
        "axes = int32[1] {1}\nmid = ReverseV2(first, axes)",
        "blocks = int32[3] {1, 2, 3}\nmargins = int32[3,2] {0, 0, 1, 1, 1, 0}\nmid = SpaceToBatchND(first, blocks, margins)",
        "axis = int32[] {1}\ntwice = ConcatV2(first, first, axis)\nmid = DepthToSpace(twice) block_size=2 data_format=\"NCHW\"",
        "sizes = Shape(first)\nflipped = float[2,2,4,4]\nmid = Conv2DBackpropInput(sizes, flipped, first) strides=[1,1,1,1] padding=\"SAME\" data_format=\"NCHW\"",
        "more = float[2,2,4,3]\nmid = Conv2D(first, more) strides=[1,1,2,1] padding=\"EXPLICIT\" explicit_paddings=[0,0,0,0,1,2,0,3] data_format=\"NCHW\"",
        "more = float[2,2,4,1]\nmid = DepthwiseConv2dNative(first, more) strides=[1,1,1,1] dilations=[1,1,2,3] padding=\"VALID\" data_format=\"NCHW\"",
        "window = int32[4] {1, 1, 3, 2}\nmid = MaxPoolV2(first, window, window) padding=\"VALID\" data_format=\"NCHW\"",
        "axis = int32[] {2}\nvolume = ExpandDims(first, axis)\ncube = float[1,2,2,4,3]\ndeep = Conv3D(volume, cube) strides=[1,1,1,2,1] padding=\"SAME\" data_format=\"NCDHW\"\nmid = Squeeze(deep) squeeze_dims=[2]",
    ] {
        let text = after_a_convolution(&format!("{middle}\ny = AvgPool(mid) {POOL}"));
        assert_eq!(transposes(CONVERT, &text), 2, "{middle}");
    }
}

#[test]
fn an_output_that_has_lost_axes_may_need_no_transpose() {
    let reduced = |axes: &str| format!("axes = {axes}\ny = Sum(first, axes)");
    let row = |begin: &str, mask: i32| {
        format!(
            "at = int32[3] {{{begin}}}\nby = int32[3] {{1}}\ny = StridedSlice(first, at, at, by) end_mask=7 shrink_axis_mask={mask}"
        )
    };
    for (lines, count) in [
        (reduced("int32[2] {2, 3}"), 1),
        (reduced("int32[2] {2, 3}") + " keep_dims=true", 1),
        (reduced("int32[] {1}"), 1),
        (reduced("int32[] {2}"), 2),
        (reduced("int32[] {0}"), 2),
        (row("0, 2, 0", 2), 1),
        (row("0, 0, 3", 4), 2),
        ("axis = int32[] {1}\ny = ArgMax(first, axis)".into(), 1),
        ("y = Shape(first)".into(), 1),
        ("order = int32[4] {0, 2, 3, 1}\ny = Transpose(first, order)".into(), 1),
        ("order = int32[4] {3, 1, 0, 2}\ny = Transpose(first, order)".into(), 2),
        ("y = Softmax(first)".into(), 2),
    ] {
        assert_eq!(transposes(CONVERT, &after_a_convolution(&lines)), count, "{lines}");
    }
}

#[test]
fn a_residual_net_keeps_one_transpose_and_its_batch_norms_fold() {
    let text = after_a_convolution(&format!(
        r#"each = float[4]
        norm = FusedBatchNormV3(first, each, each, each, each) is_training=false data_format="NCHW"
        active = Relu(norm)
        inner_filter = float[3,3,4,4]
        inner = Conv2D(active, inner_filter) {PLAIN}
        column = int32[4] {{1, 4, 1, 1}}
        scale = Reshape(each, column)
        scaled = Mul(inner, scale)
        shifted = BiasAdd(scaled, each) data_format="NCHW"
        sum = AddV2(shifted, active)
        axes = int32[2] {{2, 3}}
        y = Mean(sum, axes)"#
    ));
    let result = assert_same_values("convert_to_nhwc optimize_for_inference", &text);
    assert_eq!(ops(&result), "Transpose Conv2D BiasAdd Relu Conv2D BiasAdd AddV2 Mean");
}

#[test]
fn a_model_that_transposes_its_own_input_needs_none() {
    let text = format!(
        "x = Placeholder() dtype=float shape=shape[1,4,5,2]
        order = int32[4] {{0, 3, 1, 2}}
        turned = Transpose(x, order)
        active = Relu(turned)
        pooled = MaxPool(active) {POOL}
        axes = int32[2] {{2, 3}}
        y = Mean(pooled, axes)"
    );
    assert_eq!(transposes(CONVERT, &text), 0);
}

#[test]
fn inputs_that_are_joined_first_share_a_transpose() {
    let text = format!(
        "a = Placeholder() dtype=float shape=shape[1,2,4,5]
        b = Placeholder() dtype=float shape=shape[1,2,4,5]
        sum = AddV2(a, b)
        y = MaxPool(sum) {POOL}"
    );
    assert_eq!(ops(&assert_same_values(CONVERT, &text)), "AddV2 Transpose MaxPool Transpose");
}

#[test]
fn every_output_keeps_its_name_and_layout() {
    let text = after_a_convolution("axis = int32[] {1}\nhalves = Split(axis, first) num_split=2\ny = Relu(halves)");
    let mut before = graph(&text);
    before.declare(&["x"], &["first", "halves:1", "y"]).unwrap();
    let after = try_on(before.clone(), CONVERT).unwrap().0;
    assert_all_converted(&after);
    assert!(verify(&before, &after, &VerifyOptions::default()).unwrap().passed, "{after:?}");

    let undeclared = try_on(graph(&text), CONVERT).unwrap().0;
    assert_eq!(undeclared[undeclared.find("y").unwrap()].op(), "Transpose");
    assert!(undeclared.find("first").is_none(), "a name must not change its meaning");
}

#[test]
fn an_old_cond_is_converted_whole() {
    let text = after_a_convolution(&format!(
        "flag = Placeholder() dtype=bool shape=shape[]
        fork = Switch(first, flag)
        pooled = MaxPool(fork:1) {POOL}
        pivot = Identity(fork)
        slope = float[4,1,1] (^pivot)
        scaled = Mul(fork, slope)
        either = Merge(pooled, scaled)
        y = Relu(either)"
    ));
    assert_eq!(transposes(CONVERT, &text), 2);
}

#[test]
fn an_old_loop_keeps_its_transposes_in_its_frame() {
    let text = in_loop(&format!("pooled = AvgPool(body) {POOL}\nnext = Tanh(pooled)"));
    assert_eq!(transposes(CONVERT, &text), 2);
}

#[test]
fn calls_are_inlined_and_branches_are_converted_inside() {
    let functions = format!(
        r#"function layer(image) -> (shifted) {{
          pooled = AvgPool(image) {POOL}
          active = Relu(pooled)
          bias = float[4]
          shifted = BiasAdd(active, bias) data_format="NCHW"
        }}"#
    );
    assert_eq!(transposes(CONVERT, &after_a_convolution(&format!("y = layer(first)\n{functions}"))), 2);
    let branch = "flag = Placeholder() dtype=bool shape=shape[]
        y = StatelessIf(flag, first) Tout=[float] then_branch=@layer else_branch=@layer";
    assert_eq!(transposes(CONVERT, &after_a_convolution(&format!("{branch}\n{functions}"))), 4);
}

#[test]
fn a_call_that_is_compiled_only_for_its_layout_is_inlined() {
    let text = after_a_convolution(&format!(
        "more = float[1,1,4,4]
        called = PartitionedCall(first, more) Tout=[float] f=@convolve _XlaMustCompile=true
        y = AvgPool(called) {POOL}
        function convolve(image, weights) -> (result) {{
          result = Conv2D(image, weights) {PLAIN}
        }}"
    ));
    assert_eq!(transposes(CONVERT, &text), 2);
}

#[test]
fn what_cannot_be_converted_stays_with_a_warning() {
    for (line, reason) in [
        (r#"BiasAdd(x, bias) data_format="NCHW""#, "the rank of its input is not known"),
        (r#"DepthToSpace(x) block_size=2 data_format="NCHW_VECT_C""#, "more than one axis"),
        (r#"MyPool(x) data_format="NCHW""#, "nothing is known"),
    ] {
        let text = format!("x = Placeholder() dtype=float\nbias = float[2]\ny = {line}");
        assert_leaves(CONVERT, &text);
        assert!(run(CONVERT, &text).1.warnings()[0].contains(reason), "{line}");
    }
}
