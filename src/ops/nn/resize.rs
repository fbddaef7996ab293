//! Resizing images. Coordinates are computed in `f32`, step for step as TensorFlow does, since rounding picks pixels.

use super::wide::Wide;
use crate::ops::declare::to_size;
use crate::ops::{Attr, Call, Fact, Inference, Operation, Semantics, Size, Sizes};
use crate::tensor::{DType, Tensor, TensorResult, checked_len};

pub(in crate::ops) const OPS: &[Semantics] = &[
    Semantics::new("ResizeBilinear", resized_shape, bilinear),
    Semantics::new("ResizeBicubic", resized_shape, bicubic),
    Semantics::new("ResizeNearestNeighbor", resized_shape, nearest),
];

/// What is known of a height and a width that an input gives.
pub(super) fn new_dims(size: &Fact) -> [Size; 2] {
    let sizes = size.symbolic_elements().unwrap_or_default();
    [0, 1].map(|axis| sizes.get(axis).cloned().and_then(to_size).unwrap_or_default())
}

pub(super) fn new_size(size: &Tensor) -> TensorResult<(usize, usize)> {
    let (1, &[height @ (1..), width @ (1..)]) = (size.rank(), size.values::<i32>()?) else {
        fail!("expected a positive height and width, found {size:?}")
    };
    Ok((height as usize, width as usize))
}

pub(super) fn resized_shape(node: &Inference) -> Option<Vec<Fact>> {
    let [height, width] = new_dims(&node.inputs[1]);
    Some(vec![Fact::sized(Sizes::new([node.sizes(0).size(0), height, width, node.sizes(0).size(3)]))])
}

/// The pixels on both sides of a place, and how far the place is from the first.
pub(super) type Neighbours = (usize, usize, f32);

/// The value between four pixels, which `read` gives by row and column.
pub(super) fn interpolate(read: impl Fn(usize, usize) -> f32, rows: Neighbours, columns: Neighbours) -> f32 {
    let between = |from: f32, to: f32, fraction: f32| from + (to - from) * fraction;
    let along = |row| between(read(row, columns.0), read(row, columns.1), columns.2);
    between(along(rows.0), along(rows.1), rows.2)
}

/// How places along one axis of the result map to the image.
#[derive(Clone, Copy)]
pub(super) struct Axis {
    pub input: usize,
    pub output: usize,
    align_corners: bool,
    half_pixel_centers: bool,
}

impl Axis {
    /// Neither size is 0.
    pub fn new(op: &Operation, input: usize, output: usize) -> TensorResult<Self> {
        let align_corners = op.required("align_corners", Attr::bool)?;
        let half_pixel_centers = op.attr("half_pixel_centers").and_then(Attr::bool) == Some(true);
        ensure!(!(align_corners && half_pixel_centers), "`align_corners` and `half_pixel_centers` exclude each other");
        Ok(Self { input, output, align_corners, half_pixel_centers })
    }

    /// The distance from the image's edge.
    pub fn scaled(self, place: usize) -> f32 {
        let ends = usize::from(self.align_corners && self.output > 1);
        let scale = (self.input - ends) as f32 / (self.output - ends) as f32;
        (place as f32 + if self.half_pixel_centers { 0.5 } else { 0.0 }) * scale
    }

    /// The distance from the first pixel's centre.
    fn source(self, place: usize) -> f32 {
        self.scaled(place) - if self.half_pixel_centers { 0.5 } else { 0.0 }
    }

    fn clamp(self, place: f32) -> usize {
        (place as usize).min(self.input - 1)
    }

    pub fn nearest(self, place: usize) -> usize {
        self.clamp(if self.align_corners { self.scaled(place).round() } else { self.scaled(place) })
    }

    pub fn linear(self, place: usize) -> Neighbours {
        let source = self.source(place);
        (self.clamp(source.floor()), self.clamp(source.ceil()), source - source.floor())
    }

    /// The four neighbours with their weights.
    pub fn cubic(self, place: usize) -> [(usize, f32); 4] {
        /// TensorFlow looks the weights up in a table of this many steps.
        const STEPS: f32 = 1024.0;
        let source = self.source(place);
        let fraction = f64::from(((source - source.floor()) * STEPS).round_ties_even() / STEPS);
        let a = if self.half_pixel_centers { -0.5 } else { -0.75 };
        let near = |x: f64| ((a + 2.0) * x - (a + 3.0)) * x * x + 1.0;
        let far = |x: f64| ((a * x - 5.0 * a) * x + 8.0 * a) * x - 4.0 * a;
        let weights = [far(1.0 + fraction), near(fraction), near(1.0 - fraction), far(2.0 - fraction)];
        let taps: [_; 4] = std::array::from_fn(|tap| {
            let place = source.floor() + tap as f32 - 1.0;
            let dropped = self.half_pixel_centers && self.clamp(place) as f32 != place;
            (self.clamp(place), if dropped { 0.0 } else { weights[tap] as f32 })
        });
        let total = if self.half_pixel_centers { taps.iter().map(|tap| tap.1).sum() } else { 1.0 };
        taps.map(|(place, weight)| (place, weight / total))
    }
}

pub(super) struct Resize {
    batch: usize,
    rows: Axis,
    columns: Axis,
    channels: usize,
}

impl Resize {
    pub fn of(call: &Call, result: DType) -> TensorResult<Self> {
        let (image, size) = (&call.inputs[0], &call.inputs[1]);
        let &[batch, height @ (1..), width @ (1..), channels @ (1..)] = image.dims() else {
            fail!("expected images of rank 4 that are not empty, found {:?}", image.dims())
        };
        let (new_height, new_width) = new_size(size)?;
        let (rows, columns) = (Axis::new(call.op, height, new_height)?, Axis::new(call.op, width, new_width)?);
        let resize = Self { batch, rows, columns, channels };
        checked_len(result, &resize.dims())?;
        Ok(resize)
    }

    pub fn dims(&self) -> [usize; 4] {
        [self.batch, self.rows.output, self.columns.output, self.channels]
    }

    /// Builds the result from `value(the image's values from this channel on, row's taps, column's taps)`.
    pub fn sample<T, U, Taps>(
        &self,
        images: &[T],
        taps: impl Fn(Axis, usize) -> Taps,
        value: impl Fn(&[T], &Taps, &Taps) -> U,
    ) -> Vec<U> {
        let mut result = Vec::with_capacity(self.dims().iter().product());
        for image in images.chunks(self.rows.input * self.columns.input * self.channels) {
            for row in (0..self.rows.output).map(|row| taps(self.rows, row)) {
                for column in (0..self.columns.output).map(|column| taps(self.columns, column)) {
                    result.extend((0..self.channels).map(|channel| value(&image[channel..], &row, &column)));
                }
            }
        }
        result
    }

    pub fn offset(&self, row: usize, column: usize) -> usize {
        (row * self.columns.input + column) * self.channels
    }
}

fn nearest(call: &Call) -> TensorResult<Vec<Tensor>> {
    let image = &call.inputs[0];
    let resize = Resize::of(call, image.dtype())?;
    let result = dispatch!(image.dtype(), T in real => {
        let pick = |image: &[T], row: &usize, column: &usize| image[resize.offset(*row, *column)];
        Tensor::new(&resize.dims(), resize.sample(image.values::<T>()?, Axis::nearest, pick))
    });
    Ok(vec![result?.with_dtype(image.dtype())?])
}

fn bilinear(call: &Call) -> TensorResult<Vec<Tensor>> {
    let (resize, images) = (Resize::of(call, DType::FLOAT)?, f32::read(&call.inputs[0])?);
    if resize.dims() == call.inputs[0].dims() {
        return Ok(vec![Tensor::new(&resize.dims(), images.into_owned())?]);
    }
    let values = resize.sample(&images, Axis::linear, |image, &rows, &columns| {
        interpolate(|row, column| image[resize.offset(row, column)], rows, columns)
    });
    Ok(vec![Tensor::new(&resize.dims(), values)?])
}

fn bicubic(call: &Call) -> TensorResult<Vec<Tensor>> {
    let resize = Resize::of(call, DType::FLOAT)?;
    let values = resize.sample(&f32::read(&call.inputs[0])?, Axis::cubic, |image, rows, columns| {
        let down = |column| rows.iter().map(|&(row, weight)| image[resize.offset(row, column)] * weight).sum::<f32>();
        columns.iter().map(|&(column, weight)| down(column) * weight).sum::<f32>()
    });
    Ok(vec![Tensor::new(&resize.dims(), values)?])
}
