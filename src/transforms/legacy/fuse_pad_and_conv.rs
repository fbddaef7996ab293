use super::fuse_convolutions::{fuse_after, pad};
use crate::pattern::Pattern;
use crate::transforms::Transform;

pub(super) const TRANSFORM: Transform = Transform::new(
    "fuse_pad_and_conv",
    "Fuses a MirrorPad and the Conv2D that reads it into a FusedPadConv2D, where the batch size is 1.",
    |graph, _, log| fuse_after([pad(Pattern::any())], graph, log),
);

#[cfg(test)]
mod tests {
    use crate::transforms::legacy::fuse_convolutions::tests::{conv_after, fused};
    use crate::transforms::testing::assert_leaves;

    #[test]
    fn only_the_padding_is_fused() {
        assert_eq!(fused("fuse_pad_and_conv", &conv_after(&["resize", "pad"])), "ResizeBilinear FusedPadConv2D");
        assert_leaves("fuse_pad_and_conv", &conv_after(&["resize"]));
    }

    #[test]
    fn wide_paddings_are_cast() {
        assert_eq!(fused("fuse_pad_and_conv", &conv_after(&["pad"]).replace("int32", "int64")), "Cast FusedPadConv2D");
    }
}
