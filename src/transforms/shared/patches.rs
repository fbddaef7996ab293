//! Which convolutions TensorFlow's fused and eight-bit kernels get right. Both gather patches in the same way.

use crate::graph::Node;
use crate::ops::{Padding, Slide, Window};
use crate::pattern::{OrSkip, Skip, View};
use crate::tensor::Dim;

/// These kernels spread the pixels that no window reaches over both ends of an axis, where `Conv2D` leaves them all
/// at the far end. The two agree only while there are few.
fn starts_at_the_edge(slide: &Slide, size: Dim, taps: Dim) -> bool {
    let unreached = |size: usize, taps: usize| {
        let last_start = slide.output(size, taps).ok()?.checked_sub(1)? * slide.stride;
        Some(size.saturating_sub(last_start + taps))
    };
    let unreached = size.zip(taps).and_then(|(size, taps)| unreached(size, taps));
    match slide.padding {
        Padding::Same => unreached.unwrap_or(slide.stride.saturating_sub(taps.unwrap_or(1))) <= 1,
        _ => unreached.unwrap_or(slide.stride - 1) <= 2,
    }
}

/// The window of a pool or convolution that has nothing but strides and SAME or VALID padding, on NHWC images.
pub(crate) fn plain_window(node: &Node) -> Result<Window, Skip> {
    let window = Window::of(node.operation())?;
    Skip::unless(!window.channels_first, "its channels come first")?;
    for slide in &window.slides {
        Skip::unless(slide.dilation == 1, "it has dilations")?;
        Skip::unless(!matches!(slide.padding, Padding::Explicit(..)), "its padding is explicit")?;
    }
    Ok(window)
}

/// The window of a `Conv2D` that those kernels compute alike.
pub(crate) fn supported_window(view: View, conv: &Node) -> Result<Window, Skip> {
    let window = plain_window(conv)?;
    let [image, filter] = conv.exact_inputs().or_keep("it lacks an input")?.map(|port| view.shape(port));
    Skip::unless(image.dim(3).zip(filter.dim(2)).is_none_or(|(ours, theirs)| ours == theirs), "it is grouped")?;
    let is_aligned = |(axis, slide)| starts_at_the_edge(slide, image.dim(axis + 1), filter.dim(axis));
    Skip::unless(window.slides.iter().enumerate().all(is_aligned), "the new kernel would shift so wide a stride")?;
    Ok(window)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The cases of known size are as TensorFlow 2.21 computes them.
    #[test]
    fn only_wide_strides_shift() {
        let (valid, same) = (Padding::Valid, Padding::Same);
        for (padding, stride, size, taps, agrees) in [
            (valid, 4, Some(13), 3, true),
            (valid, 4, Some(14), 3, false),
            (same, 3, Some(11), 1, true),
            (same, 3, Some(12), 1, false),
            (valid, 3, None, 1, true),
            (valid, 4, None, 5, false),
            (same, 2, None, 1, true),
            (same, 3, None, 1, false),
        ] {
            let slide = Slide { stride, dilation: 1, padding };
            assert_eq!(starts_at_the_edge(&slide, size, Some(taps)), agrees, "{slide:?} {size:?} {taps}");
        }
    }
}
