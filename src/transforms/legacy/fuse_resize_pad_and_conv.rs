use super::fuse_convolutions::{fuse_after, pad, resize};
use crate::transforms::Transform;

pub(super) const TRANSFORM: Transform = Transform::new(
    "fuse_resize_pad_and_conv",
    "Fuses a ResizeBilinear, a MirrorPad and a Conv2D into a FusedResizeAndPadConv2D, where the batch size is 1.",
    |graph, _, log| fuse_after([pad(resize())], graph, log),
);

#[cfg(test)]
mod tests {
    use crate::transforms::legacy::fuse_convolutions::tests::{conv_after, fused};
    use crate::transforms::testing::assert_leaves;

    #[test]
    fn only_all_three_are_fused() {
        assert_eq!(fused("fuse_resize_pad_and_conv", &conv_after(&["resize", "pad"])), "FusedResizeAndPadConv2D");
        assert_leaves("fuse_resize_pad_and_conv", &conv_after(&["pad"]));
        assert_leaves("fuse_resize_pad_and_conv", &conv_after(&["pad", "resize"]));
    }
}
