//! Resizing, and local response normalization.

use super::chain::lanes_left;
use super::{Kernel, Site, product_of};
use crate::export::c::formulas::Unit;
use crate::export::c::syntax::{number, type_name};
use crate::program::{Builder, Image, Layout, Pixels, Primitive, Resampling};
use crate::tensor::{Tensor, TensorResult};

/// A resize blends no pixel that is further than this from the nearest.
const REACH: usize = 2;
const SPAN: usize = 2 * REACH + 1;

/// A column of pixels, resized by the kernel that the interpreter uses.
fn resized(column: Tensor, height: usize, method: Resampling, pixels: Pixels) -> TensorResult<Tensor> {
    let (builder, op) = (Builder::new(), Image::Resize { method, pixels, factors: Default::default() });
    let inputs = [builder.constant(column), builder.ints(&[height as i64, 1])];
    let result = builder.evaluated(&Primitive::Image(op, Layout::ChannelsLast), &inputs);
    let Some(result) = result.and_then(|result| result.constant()) else { fail!("an image cannot be resized so") };
    result.to_tensor()
}

/// For each place along an axis of the result in turn, the pixels that it blends and their shares.
///
/// They are read off a resized pattern, in which neighbouring pixels light different channels.
fn blends(input: usize, output: usize, method: Resampling, pixels: Pixels) -> TensorResult<Vec<(usize, f32)>> {
    let numbers = Tensor::new(&[1, input, 1, 1], (0..input as i32).collect())?;
    let nearest = resized(numbers, output, Resampling::Nearest, pixels)?.to_i64s()?.into_iter().map(|it| it as usize);
    let taps = match method {
        Resampling::Nearest => return Ok(nearest.map(|pixel| (pixel, 1.0)).collect()),
        Resampling::Linear => 2,
        Resampling::Cubic => 4,
    };
    let pattern = (0..input * SPAN).map(|at| f32::from(at / SPAN % SPAN == at % SPAN)).collect();
    let shares = resized(Tensor::new(&[1, input, 1, SPAN], pattern)?, output, method, pixels)?;
    let mut blends = Vec::new();
    for (middle, shares) in nearest.zip(shares.values::<f32>()?.chunks(SPAN)) {
        let near = (middle.saturating_sub(REACH)..input.min(middle + REACH + 1)).map(|it| (it, shares[it % SPAN]));
        blends.extend(near.filter(|blend| blend.1 != 0.0).chain(std::iter::repeat((middle, 0.0))).take(taps));
    }
    Ok(blends)
}

pub(in crate::export::c) fn resize(site: &mut Site, method: Resampling, pixels: Pixels) -> TensorResult<Kernel> {
    let (image, result) = (site.dims(0), site.output_dims());
    let along = |axis: usize| blends(image[axis], result[axis], method, pixels);
    // Those of the rows, then those of the columns.
    let blends = [along(1)?, along(2)?].concat();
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
        return Ok(kernel.body(include_str!("resize_nearest.c"), &[]));
    }
    let shares = site.storage.table(Tensor::vector(blends.iter().map(|blend| blend.1).collect()));
    let (declaration, count) = lanes_left(Unit::Vector, image[3]);
    let kernel = kernel.reading("shares", shares).sizes([("TAPS", blends.len() / (result[1] + result[2]))]);
    Ok(kernel.body(include_str!("resize.c"), &[("declaration", declaration), ("count", count)]))
}

/// `settings` are the bias, alpha and beta.
pub(in crate::export::c) fn local_response_norm(site: &mut Site, radius: usize, settings: [f32; 3]) -> Kernel {
    let (dims, dtype) = (site.dims(0), site.dtype());
    let [bias, alpha, beta] = settings.map(|setting| number(dtype, setting.into()));
    let sizes = [("PIXELS", product_of(&dims[..3])), ("CHANNELS", dims[3]), ("RADIUS", radius.min(dims[3]))];
    let blanks = [("type", type_name(dtype)), ("bias", &bias), ("alpha", &alpha), ("beta", &beta)];
    site.kernel("local_response_norm").sizes(sizes).body(include_str!("local_response_norm.c"), &blanks)
}
