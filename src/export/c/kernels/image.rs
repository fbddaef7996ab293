//! Resizing, and local response normalization.

use super::chain::lanes_left;
use super::{Kernel, Site, product_of};
use crate::export::c::formulas::Unit;
use crate::export::c::syntax::{number, type_name};
use crate::ops::ResizeAxis;
use crate::program::{Pixels, Resampling};
use crate::tensor::Tensor;

/// For each place of the result in turn, the pixels that it blends and their shares.
fn blends(axis: ResizeAxis, method: Resampling) -> Vec<(usize, f32)> {
    let blend = |place| match method {
        Resampling::Nearest => vec![(axis.nearest(place), 1.0)],
        Resampling::Linear => {
            let (first, second, fraction) = axis.linear(place);
            vec![(first, 1.0 - fraction), (second, fraction)]
        }
        Resampling::Cubic => axis.cubic(place).to_vec(),
    };
    (0..axis.output).flat_map(blend).collect()
}

pub(in crate::export::c) fn resize(site: &mut Site, method: Resampling, pixels: Pixels) -> Kernel {
    let (image, result) = (site.dims(0), site.output_dims());
    let (align_corners, half_pixel_centers) = (pixels == Pixels::AlignCorners, pixels == Pixels::Centers);
    let axis = |at: usize| ResizeAxis { input: image[at], output: result[at], align_corners, half_pixel_centers };
    // Those of the rows, then those of the columns.
    let blends = [blends(axis(1), method), blends(axis(2), method)].concat();
    let sources = site.storage.table(Tensor::vector(blends.iter().map(|blend| blend.0 as i32).collect()));
    let kernel = site.kernel("resize").reading("sources", sources).sizes([
        ("IMAGES", image[0]),
        ("HEIGHT", image[1]),
        ("WIDTH", image[2]),
        ("COLUMNS", image[3]),
        ("NEW_HEIGHT", result[1]),
        ("NEW_WIDTH", result[2]),
    ]);
    if method == Resampling::Nearest {
        return kernel.body(include_str!("resize_nearest.c"), &[]);
    }
    let shares = site.storage.table(Tensor::vector(blends.iter().map(|blend| blend.1).collect()));
    let (declaration, count) = lanes_left(Unit::Vector, image[3]);
    let kernel = kernel.reading("shares", shares).sizes([("TAPS", blends.len() / (result[1] + result[2]))]);
    kernel.body(include_str!("resize.c"), &[("declaration", declaration), ("count", count)])
}

/// `settings` are the bias, alpha and beta.
pub(in crate::export::c) fn local_response_norm(site: &mut Site, radius: usize, settings: [f32; 3]) -> Kernel {
    let (dims, dtype) = (site.dims(0), site.dtype());
    let [bias, alpha, beta] = settings.map(|setting| number(dtype, setting.into()));
    let sizes = [("PIXELS", product_of(&dims[..3])), ("CHANNELS", dims[3]), ("RADIUS", radius.min(dims[3]))];
    let blanks = [("type", type_name(dtype)), ("bias", &bias), ("alpha", &alpha), ("beta", &beta)];
    site.kernel("local_response_norm").sizes(sizes).body(include_str!("local_response_norm.c"), &blanks)
}
