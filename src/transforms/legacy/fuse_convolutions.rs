use crate::graph::{Graph, Node};
use crate::ops::Attr;
use crate::pattern::{Match, NewNode, OrSkip, Pattern, Rewrite, Rule, Skip, Value, View, apply_rules};
use crate::tensor::{DType, Tensor};
use crate::transforms::Transform;
use crate::transforms::shared::patches::supported_window;
use crate::{Log, Result};

pub(super) const TRANSFORM: Transform = Transform::new(
    "fuse_convolutions",
    "Does what fuse_resize_pad_and_conv, fuse_resize_and_conv and fuse_pad_and_conv do. TensorFlow's fused kernels \
     are right only for one image at a time, so all of these need a batch size that is known to be 1.",
    |graph, _, log| fuse_after([pad(resize()), resize(), pad(Pattern::any())], graph, log),
);

/// The fused kernels keep as many rows of the padded image as the filter has, in a buffer of this size.
const ROW_BUFFER_BYTES: usize = 8 << 20;

pub(super) fn resize() -> Pattern {
    Pattern::op("ResizeBilinear").inputs([Pattern::any(), Pattern::any()]).capture("resize")
}

pub(super) fn pad(image: Pattern) -> Pattern {
    Pattern::op("MirrorPad").inputs([image, Pattern::any()]).capture("pad")
}

/// Fuses each `Conv2D` with the first of `images` that fits its input.
pub(super) fn fuse_after<const N: usize>(images: [Pattern; N], graph: &mut Graph, log: &mut Log) -> Result<()> {
    let conv =
        Pattern::op("Conv2D").inputs([Pattern::either(images).capture("image"), Pattern::any().capture("filter")]);
    apply_rules(graph, &[Rule::new("convolutions", conv, fuse)], log)
}

fn copied(node: &Node, name: &str) -> Result<Attr, Skip> {
    node.attr(name).cloned().or_keep("it lacks an attribute")
}

fn check_kernel_limits(view: View, found: &Match) -> Result<(), Skip> {
    let conv = &view[found.root()];
    supported_window(view, conv)?;
    let dtype = view.dtype(found.root().into()).filter(|dtype| [DType::FLOAT, DType::DOUBLE].contains(dtype));
    let size = dtype.and_then(DType::size).or_keep("it is neither float nor double")?;
    Skip::unless(!conv.device().to_lowercase().contains("gpu"), "there is no fused kernel for a GPU; remove_device")?;
    let (image, filter) = (view.shape(found.port("image")), view.shape(found.port("filter")));
    Skip::unless(image.dim(0) == Some(1), "the fused kernel needs a batch of 1; set_input_shape can say that it is")?;
    let width = image.dim(2).zip(filter.dim(1)).map(|(width, taps)| width.saturating_add(taps));
    let bytes = [filter.dim(0), width, filter.dim(2)].into_iter().flatten().fold(size, usize::saturating_mul);
    Skip::unless(bytes <= ROW_BUFFER_BYTES, "its image is too wide for the fused kernel")
}

fn paddings(view: View, pad: &Node) -> Result<Value, Skip> {
    let port = pad.input(1).or_skip()?;
    let amounts = view.fact(port).elements().unwrap_or_default();
    let is_spatial = matches!(amounts[..], [Some(0), Some(0), _, _, _, _, Some(0), Some(0)]);
    Skip::unless(is_spatial, "its padding is not known to leave batch and channels alone")?;
    Ok(match view.dtype(port) {
        Some(DType::INT64) => {
            NewNode::new("Cast").attr("SrcT", DType::INT64).attr("DstT", DType::INT32).input(port).into()
        }
        _ => port.into(),
    })
}

fn fuse(view: View, found: &Match) -> Result<Rewrite, Skip> {
    let steps = ["pad", "resize"].map(|name| found.get(name).map(|port| port.node));
    Skip::unless(steps.iter().flatten().all(|&id| view.is_single_use(id)), "its image has other readers")?;
    check_kernel_limits(view, found)?;
    let [pad, resize] = steps.map(|id| id.map(|id| &view[id]));
    let mut fused = match resize {
        Some(resize) => {
            Skip::unless(resize.attr("T").and_then(Attr::dtype) == Some(DType::FLOAT), "its image is not float")?;
            let is_centered = resize.attr("half_pixel_centers").and_then(Attr::bool) == Some(true);
            Skip::unless(!is_centered, "the fused kernel lacks half_pixel_centers")?;
            let fused = NewNode::new("FusedResizeAndPadConv2D").inputs(resize.inputs());
            fused.attr("resize_align_corners", copied(resize, "align_corners")?)
        }
        None => NewNode::new("FusedPadConv2D").inputs(pad.and_then(|pad| pad.input(0))),
    };
    fused = match pad {
        Some(pad) => fused.input(paddings(view, pad)?).attr("mode", copied(pad, "mode")?),
        None => {
            let name = format!("{}_dummy_paddings", view[found.root()].name());
            fused.input(NewNode::constant(Tensor::new(&[4, 2], vec![0_i32; 8])?).named(&name)).attr("mode", "REFLECT")
        }
    };
    for name in ["T", "padding", "strides"] {
        fused = fused.attr(name, copied(&view[found.root()], name)?);
    }
    Ok(Rewrite::replace(found.root(), fused.input(found.port("filter"))))
}

#[cfg(test)]
pub(super) mod tests {
    use crate::transforms::testing::{assert_leaves, assert_same_results, ops};

    /// A convolution of `x` after `steps`, which holds `resize`, `pad` or both.
    pub fn conv_after(steps: &[&str]) -> String {
        let (mut text, mut image) = ("x = float[1,4,5,2]\nfilter = float[3,2,2,3]\n".to_owned(), "x");
        for &step in steps {
            text += &match step {
                "resize" => {
                    format!("size = int32[2] {{7, 6}}\nresize = ResizeBilinear({image}, size) align_corners=true\n")
                }
                _ => format!(
                    "by = int32[4,2] {{0, 0, 1, 2, 2, 1, 0}}\npad = MirrorPad({image}, by) mode=\"SYMMETRIC\"\n"
                ),
            };
            image = step;
        }
        format!("{text}y = Conv2D({image}, filter) strides=[1,2,1,1] padding=\"SAME\"")
    }

    /// The ops that are left, once the results are found to be the same.
    pub fn fused(transform: &str, graph: &str) -> String {
        ops(&assert_same_results(transform, graph, 1e-5))
    }

    #[test]
    fn as_much_as_can_be_is_fused() {
        let both = conv_after(&["resize", "pad"]);
        assert_eq!(fused("fuse_convolutions", &both), "FusedResizeAndPadConv2D");
        assert_eq!(fused("fuse_convolutions", &conv_after(&["pad", "resize"])), "MirrorPad FusedResizeAndPadConv2D");
        let centered = both.replace("align_corners", "half_pixel_centers");
        assert_eq!(fused("fuse_convolutions", &centered), "ResizeBilinear FusedPadConv2D");
    }

    #[test]
    fn what_the_kernels_get_wrong_stays() {
        for (from, to, reason) in [
            ("float[1,4,5,2]", "float[2,4,5,2]", "batch of 1"),
            ("float[1,4,5,2]", "Placeholder() dtype=float shape=shape[?,4,5,2]", "batch of 1"),
            ("float[1,4,5,2]", "Placeholder() dtype=float shape=shape[1,4,400000,2]", "too wide"),
            ("float[3,2,2,3]", "float[3,2,1,4]", "grouped"),
            ("float[", "half[", "neither float"),
            ("strides=[1,2,1,1]", "strides=[1,1,1,1] dilations=[1,2,2,1]", "dilations"),
            ("strides=[1,2,1,1]", "strides=[1,1,1,1] data_format=\"NCHW\"", "channels come first"),
            ("strides=[1,2,1,1]", "strides=[1,7,1,1]", "shift"),
            ("2, 1, 0}", "2, 1, 0, 1}", "kept"),
            ("\ny =", "\nother = Neg(pad)\ny =", "other readers"),
        ] {
            let reasons = assert_leaves("fuse_convolutions", &conv_after(&["pad"]).replace(from, to));
            assert!(reasons.contains(reason), "{to}: {reasons}");
        }
    }
}
