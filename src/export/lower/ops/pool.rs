//! Pools and their gradients, and the other ops that slide a window without multiplying.

use super::conv::{spatial_sizes, spread_by_channel};
use super::window::{
    Patches, channels_last, check_rank, in_format, lowest, number, on_image, padded, runtime_slides, unless_empty,
    without_padding,
};
use crate::export::lower::site::{Lowering, Site};
use crate::ops::{Attr, Operation, Slide, Window};
use crate::program::{Combine, Image, Pooling, Primitive, Reduction, Term};
use crate::tensor::{DType, TensorResult};

pub(super) const LOWERINGS: &[Lowering] = &[
    Lowering::single(&["MaxPool", "MaxPool3D"], |node| max_pool(node.op, node.input(0))),
    Lowering::single(&["MaxPoolV2"], |node| max_pool(&with_lists(node, 1)?, node.input(0))),
    Lowering::single(&["AvgPool", "AvgPool3D"], |node| Pool::of(node.op)?.apply(Pooling::Average, node.input(0))),
    Lowering::several(&["MaxPoolWithArgmax"], max_pool_with_places),
    Lowering::single(&["MaxPoolGrad"], |node| max_pool_gradient(node, node.op)),
    Lowering::single(&["MaxPoolGradV2"], |node| max_pool_gradient(node, &with_lists(node, 3)?)),
    Lowering::single(&["AvgPoolGrad", "AvgPool3DGrad"], average_pool_gradient),
    Lowering::single(&["ExtractImagePatches"], patches),
    Lowering::single(&["Dilation2D"], dilation),
];

/// The op with the attributes that its second version takes as inputs, from `first` on.
fn with_lists(node: &Site, first: usize) -> TensorResult<Operation> {
    Ok(node.op.clone().with("ksize", node.ints(first)?).with("strides", node.ints(first + 1)?))
}

struct Pool {
    window: Window,
    taps: Vec<usize>,
}

impl Pool {
    fn of(op: &Operation) -> TensorResult<Self> {
        Self::new(Window::of(op)?, &op.required("ksize", Attr::ints)?)
    }

    fn new(window: Window, sizes: &[i64]) -> TensorResult<Self> {
        let is_spatial = sizes.len() == window.rank() && sizes[0] == 1 && sizes[window.channel_axis()] == 1;
        let is_in_range = sizes.iter().all(|size| (1..=i32::MAX.into()).contains(size));
        ensure!(is_spatial && is_in_range, "a window of {sizes:?} is not exported");
        let taps = sizes[window.spatial_axes()].iter().map(|&size| size as usize).collect();
        Ok(Self { window, taps })
    }

    fn apply<'b>(&self, kind: Pooling, image: Term<'b>) -> TensorResult<Term<'b>> {
        let image = channels_last(image, self.window.channels_first)?;
        let slides = &self.window.slides;
        let pooled = match (runtime_slides(image, slides, &self.taps)?, kind) {
            // No runtime pools these, and no type that they do pool holds their values.
            (_, Pooling::Max) if image.dtype() == DType::INT64 && slides.len() == 2 => {
                self.patches(image)?.values.reduce(Reduction::Max, &[3], false)
            }
            (Some(slides), _) => self.step(kind, image, slides),
            (None, Pooling::Max) => self.with_filler(kind, image, lowest(image))?,
            (None, Pooling::Average) => {
                let sizes: Vec<_> = (1..=slides.len()).map(|axis| image.size(axis)).collect();
                self.with_filler(kind, image, image.builder.scalar(image.dtype(), 0.0))?
                    / self.covered(image, &sizes)?
            }
        };
        Ok(in_format(unless_empty(pooled), self.window.channels_first))
    }

    fn step<'b>(&self, kind: Pooling, image: Term<'b>, slides: Vec<Slide>) -> Term<'b> {
        on_image(Image::Pool { kind, slides, taps: self.taps[..].into() }, &[image])
    }

    /// Pools the padding too.
    fn with_filler<'b>(&self, kind: Pooling, image: Term<'b>, filler: Term<'b>) -> TensorResult<Term<'b>> {
        let slides = &self.window.slides;
        Ok(self.step(kind, padded(image, slides, &self.taps, filler)?, without_padding(slides)))
    }

    /// The share of the window that is inside an image of these spatial sizes, at each stop.
    fn covered<'b>(&self, like: Term<'b>, sizes: &[Term<'b>]) -> TensorResult<Term<'b>> {
        let (builder, one) = (like.builder, like.builder.ints(&[1]));
        let ones = builder.scalar(like.dtype(), 1.0).expand(builder.concat(&[&[one], sizes, &[one]].concat(), 0));
        self.with_filler(Pooling::Average, ones, builder.scalar(like.dtype(), 0.0))
    }

    fn patches<'b>(&self, image: Term<'b>) -> TensorResult<Patches<'b>> {
        Patches::of(image, &self.window.slides, [self.taps[0], self.taps[1]])
    }

    /// Where each window has its first largest value, counted through one image or through the whole batch.
    fn places<'b>(&self, image: Term<'b>, counts_batch: bool) -> TensorResult<Term<'b>> {
        // A tap on padding stands for a pixel that the window covers anyway.
        let patches = self.patches(image)?;
        let taps = patches.values.apply(Primitive::ArgMax { axis: 3, smallest: false }, &[]);
        let pixels = patches.pixels.unsqueeze(&[0]).expand(patches.values.sizes(0..4));
        let mut pixels = pixels.apply(Primitive::GatherElements(3), &[taps]);
        if counts_batch {
            pixels = pixels + (image.size(0).count_up() * (image.size(1) * image.size(2))).unsqueeze(&[1, 2, 3]);
        }
        Ok(pixels * image.size(3) + image.size(3).count_up())
    }
}

fn max_pool<'b>(op: &Operation, image: Term<'b>) -> TensorResult<Term<'b>> {
    let sizes = op.required("ksize", Attr::ints)?;
    if let [1, 1, 1, depth @ (2..)] = sizes[..]
        && !crate::ops::channels_first(op)?
    {
        check_rank(image, 4)?;
        ensure!(op.required("strides", Attr::ints)? == sizes, "a window over channels must move by its own size");
        let groups = image.builder.concat(&[image.sizes(0..3), image.size(3) / depth, image.builder.ints(&[depth])], 0);
        return Ok(image.reshape(groups).reduce(Reduction::Max, &[4], false));
    }
    Pool::of(op)?.apply(Pooling::Max, image)
}

fn max_pool_with_places<'b>(node: &Site<'_, 'b>) -> TensorResult<Vec<Term<'b>>> {
    let (pool, image) = (Pool::of(node.op)?, node.input(0));
    let places = pool.places(image, node.flag("include_batch_in_index"))?;
    Ok(vec![pool.apply(Pooling::Max, image)?, places.cast(node.op.required("Targmax", Attr::dtype)?)])
}

fn max_pool_gradient<'b>(node: &Site<'_, 'b>, op: &Operation) -> TensorResult<Term<'b>> {
    let pool = Pool::of(op)?;
    let image = channels_last(node.input(0), pool.window.channels_first)?;
    let gradient = channels_last(node.input(2), pool.window.channels_first)?.reshape_to(&[-1]);
    let places = pool.places(image, true)?.reshape_to(&[-1, 1]);
    let zeros = node.builder.zeros(image.dtype(), image.shape().reduce(Reduction::Prod, &[0], true));
    let sums = zeros.apply(Primitive::ScatterNd(Combine::Add), &[places, gradient]);
    Ok(in_format(sums.reshape(image.shape()), pool.window.channels_first))
}

fn average_pool_gradient<'b>(node: &Site<'_, 'b>) -> TensorResult<Term<'b>> {
    let (pool, shape) = (Pool::of(node.op)?, node.input(0).as_index());
    let (window, axis) = (&pool.window, pool.window.channel_axis());
    let (gradient, sizes) = (channels_last(node.input(1), window.channels_first)?, spatial_sizes(shape, window)?);
    let channels = gradient.known(window.rank() - 1).map(number).or_else(|| shape.range(0, axis..axis + 1).int());
    let Some(channels) = channels else { fail!("the number of its channels must be known") };
    let filter_sizes: Vec<_> = pool.taps.iter().map(|&taps| number(taps)).chain([channels, 1]).collect();
    let share = pool.taps.iter().fold(1.0, |share, &taps| share / taps as f64);
    let filter = node.builder.scalar(gradient.dtype(), share).expand(node.builder.ints(&filter_sizes));
    let spread = spread_by_channel(gradient / pool.covered(gradient, &sizes)?, filter, &window.slides, &sizes)?;
    Ok(in_format(spread, window.channels_first))
}

/// The window of an op that calls its dilations `rates`.
fn window_with_rates(op: &Operation) -> TensorResult<Window> {
    Window::of(&op.clone().with("dilations", op.required("rates", Attr::ints)?))
}

fn patches<'b>(node: &Site<'_, 'b>) -> TensorResult<Term<'b>> {
    let (pool, image) =
        (Pool::new(window_with_rates(node.op)?, &node.op.required("ksizes", Attr::ints)?)?, node.input(0));
    let patches = pool.patches(image)?;
    let values = patches.filled(patches.values, node.builder.scalar(image.dtype(), 0.0));
    Ok(values.reshape(node.builder.concat(&[values.sizes(0..3), values.size(3) * values.size(4)], 0)))
}

fn dilation<'b>(node: &Site<'_, 'b>) -> TensorResult<Term<'b>> {
    let [image, filter] = node.inputs();
    let Some(&[rows, columns, channels]) = filter.ty().sizes().as_deref() else {
        fail!("its filter must have three known sizes")
    };
    let patches = Pool::new(window_with_rates(node.op)?, &[1, rows, columns, 1].map(number))?.patches(image)?;
    let sums = patches.values + filter.reshape_to(&[rows * columns, channels].map(number));
    Ok(patches.filled(sums, lowest(image)).reduce(Reduction::Max, &[3], false))
}
