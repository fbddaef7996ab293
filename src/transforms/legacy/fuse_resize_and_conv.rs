use super::fuse_convolutions::{fuse_after, resize};
use crate::transforms::Transform;

pub(super) const TRANSFORM: Transform = Transform::new(
    "fuse_resize_and_conv",
    "Fuses a ResizeBilinear and the Conv2D that reads it into a FusedResizeAndPadConv2D, where the batch size is 1.",
    |graph, _, log| fuse_after([resize()], graph, log),
);

#[cfg(test)]
mod tests {
    use crate::transforms::legacy::fuse_convolutions::tests::{conv_after, fused};
    use crate::transforms::testing::assert_leaves;

    #[test]
    fn only_a_resize_of_floats_is_fused() {
        let graph = conv_after(&["resize"]);
        assert_eq!(fused("fuse_resize_and_conv", &graph), "FusedResizeAndPadConv2D");
        assert!(assert_leaves("fuse_resize_and_conv", &graph.replace("x = float", "x = uint8")).contains("not float"));
        assert_leaves("fuse_resize_and_conv", &conv_after(&["resize", "pad"]));
    }
}
