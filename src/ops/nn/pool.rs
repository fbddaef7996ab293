//! Maximum and average pooling over the spatial axes.

use super::wide::{Wide, fill_blocks};
use super::window::{Padding, Sweep, Window};
use crate::ops::copy::pick;
use crate::ops::declare::index_tensor;
use crate::ops::{Attr, Call, Fact, Inference, Operation, Semantics};
use crate::tensor::{DType, Tensor, TensorResult, checked_len};

pub(in crate::ops) const OPS: &[Semantics] = &[
    Semantics::new("MaxPool", pooled_shape, max_pool),
    Semantics::new("MaxPoolV2", pooled_shape, max_pool),
    Semantics::new("MaxPool3D", pooled_shape, max_pool),
    Semantics::new("MaxPoolWithArgmax", |node| Some(vec![pooled_shape(node)?.pop()?; 2]), max_pool_with_places),
    Semantics::new("AvgPool", pooled_shape, average_pool),
    Semantics::new("AvgPool3D", pooled_shape, average_pool),
];

/// The window and its sizes. `lists` has `ksize` and `strides` for the op that takes them as inputs.
pub(super) fn window(op: &Operation, lists: &[Vec<i64>]) -> TensorResult<(Window, Vec<usize>)> {
    let (window, sizes) = match lists {
        [sizes, strides] => (Window::with_strides(op, strides)?, sizes.clone()),
        _ => (Window::of(op)?, op.required("ksize", Attr::ints)?),
    };
    let taps = window.spatial("ksize", &sizes)?;
    for (slide, &taps) in window.slides.iter().zip(&taps) {
        if let Padding::Explicit(before, after) = slide.padding {
            ensure!(before.max(after) < taps, "the padding must be smaller than the window");
        }
    }
    Ok((window, taps))
}

fn pooled_shape(node: &Inference) -> Option<Vec<Fact>> {
    let lists: Vec<_> = node.inputs[1..].iter().map(Fact::ints).collect::<Option<_>>()?;
    let (window, taps) = window(node.op, &lists).ok()?;
    let channels = node.sizes(0).size(window.channel_axis());
    Some(vec![Fact::sized(window.output_shape(&node.sizes(0), |axis| Some(taps[axis]), channels)?)])
}

/// Folds each window's values with `combine`, and gives `finish` the result and their number.
fn pool<T: Wide>(
    call: &Call,
    combine: impl Fn(T, T) -> T + Sync,
    finish: impl Fn(T, usize) -> T + Sync,
) -> TensorResult<Vec<Tensor>> {
    let image = &call.inputs[0];
    let lists: Vec<_> = call.inputs[1..].iter().map(Tensor::to_i64s).collect::<TensorResult<_>>()?;
    let (window, taps) = window(call.op, &lists)?;
    let sweep = window.sweep(image.dims(), &taps)?;
    let channels = image.dims()[window.channel_axis()];
    let dims = window.output_dims(&sweep, image.dims()[0], channels);
    let (values, mut result) = (window.read::<T>(image)?, T::zeros(&dims)?);
    ensure!(result.is_empty() || !image.is_empty(), "there is only padding to pool");
    fill_blocks(&mut result, channels, taps.iter().fold(1, |all, &it| it.saturating_mul(all)), &|pixel, pooled| {
        let mut count = 0;
        sweep.for_each_tap(pixel, |_, source| {
            let values = &values[source * channels..][..channels];
            if count == 0 {
                pooled.copy_from_slice(values);
            } else {
                pooled.iter_mut().zip(values).for_each(|(so_far, &value)| *so_far = combine(*so_far, value));
            }
            count += 1;
        });
        pooled.iter_mut().for_each(|value| *value = finish(*value, count));
    });
    Ok(vec![window.write(image.dtype(), &dims, result)?])
}

fn max_pool(call: &Call) -> TensorResult<Vec<Tensor>> {
    widened!(call.inputs[0].dtype(), T in real => pool::<T>(call, larger, |largest, _| largest))
}

/// A number wins over NaN, as on a CPU.
fn larger<T: PartialOrd>(one: T, other: T) -> T {
    if other > one || one.partial_cmp(&one).is_none() { other } else { one }
}

/// For each of `count` results, the position of the first of the largest values in its window. The channels are last.
pub(super) fn winners(sweep: &Sweep, values: &[f64], channels: usize, count: usize) -> TensorResult<Vec<usize>> {
    let winner = |result: usize| {
        let mut best = None;
        sweep.for_each_tap(result / channels, |_, source| {
            let position = source * channels + result % channels;
            if best.is_none_or(|best: usize| values[best] < values[position]) {
                best = Some(position);
            }
        });
        let Some(best) = best else { fail!("there is only padding to pool") };
        Ok(best)
    };
    (0..count).map(winner).collect()
}

fn max_pool_with_places(call: &Call) -> TensorResult<Vec<Tensor>> {
    let (image, (window, taps)) = (&call.inputs[0], window(call.op, &[])?);
    let sweep = window.sweep(image.dims(), &taps)?;
    let (batch, channels) = (image.dims()[0], image.dims()[image.rank() - 1]);
    let dims = window.output_dims(&sweep, batch, channels);
    let mut places = winners(&sweep, &f64::read(image)?, channels, checked_len(DType::INT64, &dims)?)?;
    let largest = pick(&[image], &dims, &|result| (0, places[result]))?;
    if !call.op.required("include_batch_in_index", Attr::bool)? {
        places.iter_mut().for_each(|place| *place %= image.len() / batch);
    }
    Ok(vec![largest, index_tensor(call.op.required("Targmax", Attr::dtype)?, &dims, &places)?])
}

fn average_pool(call: &Call) -> TensorResult<Vec<Tensor>> {
    widened!(call.inputs[0].dtype(), T in float => pool::<T>(call, |sum, it| sum + it, |sum, count| sum / count as T))
}
