//! Resizes that weigh any number of pixels along each axis in turn, and the gradients of resizes.

use std::f32::consts::PI;

use super::resize::{Axis, new_dims, new_size, resized_shape};
use super::wide::Wide;
use crate::ops::copy::around;
use crate::ops::declare::require;
use crate::ops::{Attr, Call, Fact, Inference, Semantics, Sizes};
use crate::tensor::{DType, Tensor, TensorResult};

pub(in crate::ops) const OPS: &[Semantics] = &[
    Semantics::new("ResizeArea", resized_shape, area).steps(area_steps),
    Semantics::new("ScaleAndTranslate", resized_shape, scale_and_translate).steps(filter_steps),
    single!("ResizeNearestNeighborGrad", smaller_shape, |call, dims| {
        gradient(call, dims, |axis, place| vec![(axis.nearest(place), 1.0)])
    }),
    single!("ResizeBilinearGrad", original_shape, |call, dims| {
        gradient(call, dims, |axis, place| {
            let (first, second, fraction) = axis.linear(place);
            vec![(first, 1.0 - fraction), (second, fraction)]
        })
    }),
    single!("ResizeBicubicGrad", original_shape, |call, dims| {
        gradient(call, dims, |axis, place| axis.cubic(place).into())
    }),
];

/// Places along an axis, each with its weight.
type Taps = Vec<(usize, f32)>;

struct Images {
    dims: [usize; 4],
    values: Vec<f64>,
}

impl Images {
    fn of(tensor: &Tensor) -> TensorResult<Self> {
        let (Ok(dims), false) = (tensor.dims().try_into(), tensor.is_empty()) else {
            fail!("expected images of rank 4 that are not empty, found {:?}", tensor.dims())
        };
        Ok(Self { dims, values: f64::read(tensor)?.into_owned() })
    }

    /// Gives an axis a new size. Each link `(old place, new place, weight)` adds a term.
    fn mixed(
        &self,
        axis: usize,
        size: usize,
        links: &mut dyn Iterator<Item = (usize, usize, f32)>,
    ) -> TensorResult<Self> {
        let ((outer, old_size, inner), mut dims) = (around(&self.dims, axis), self.dims);
        dims[axis] = size;
        let mut values = f64::zeros(&dims)?;
        for (from, to, weight) in links {
            for line in 0..outer {
                let terms = &self.values[(line * old_size + from) * inner..][..inner];
                let sums = values[(line * size + to) * inner..].iter_mut();
                sums.zip(terms).for_each(|(sum, term)| *sum += term * f64::from(weight));
            }
        }
        Ok(Self { dims, values })
    }

    /// Makes each of `size` new places from its taps.
    fn gathered(&self, axis: usize, size: usize, taps: &dyn Fn(usize) -> Taps) -> TensorResult<Self> {
        let links = |to| taps(to).into_iter().map(move |(from, weight)| (from, to, weight));
        self.mixed(axis, size, &mut (0..size).flat_map(links))
    }
}

/// The larger of the old and the new size along each axis.
fn area_steps(node: &Inference, outputs: &[Fact]) -> Option<Vec<usize>> {
    let (old, new) = (node.shape(0).sizes()?, outputs.first()?.shape.sizes()?);
    Some(old.into_iter().zip(new).map(|(old, new)| old.max(new)).collect())
}

fn area(call: &Call) -> TensorResult<Vec<Tensor>> {
    let (mut images, (height, width)) = (Images::of(&call.inputs[0])?, new_size(&call.inputs[1])?);
    for (index, size) in [(1, height), (2, width)] {
        let axis = Axis::new(call.op, images.dims[index], size)?;
        let extent = axis.scaled(1);
        ensure!(extent != 0.0, "a single pixel has no area between its corners");
        images = images.gathered(index, size, &|place| {
            let (start, end) = (axis.scaled(place), axis.scaled(place + 1));
            let share = |pixel: usize| (((pixel + 1) as f32).min(end) - (pixel as f32).max(start)) / extent;
            (start as usize..end.ceil() as usize).map(|pixel| (pixel.min(axis.input - 1), share(pixel))).collect()
        })?;
    }
    Ok(vec![f64::write(DType::FLOAT, &images.dims, images.values)?])
}

/// How much a pixel counts at each distance.
#[derive(Clone, Copy)]
struct Filter {
    radius: f32,
    /// From a distance below the radius, and the radius.
    weight: fn(f32, f32) -> f32,
}

impl Filter {
    fn named(name: &str) -> TensorResult<Self> {
        fn lanczos(x: f32, radius: f32) -> f32 {
            if x <= 1e-3 { 1.0 } else { radius * (PI * x).sin() * (PI * x / radius).sin() / (PI * PI * x * x) }
        }
        let filter = |radius, weight| Ok(Self { radius, weight });
        match name.to_ascii_lowercase().as_str() {
            "lanczos1" => filter(1.0, lanczos as fn(f32, f32) -> f32),
            "lanczos3" => filter(3.0, lanczos),
            "lanczos5" => filter(5.0, lanczos),
            "gaussian" => filter(1.5, |x, _| (-2.0 * x * x).exp()),
            "box" => filter(1.0, |x, _| if x == 0.5 { 0.5 } else { f32::from(x < 0.5) }),
            "triangle" => filter(1.0, |x, _| 1.0 - x),
            "keyscubic" => filter(2.0, |x, _| {
                if x < 1.0 { (1.5 * x - 2.5) * x * x + 1.0 } else { ((-0.5 * x + 2.5) * x - 4.0) * x + 2.0 }
            }),
            "mitchellcubic" => filter(2.0, |x, _| {
                let far = ((-7.0 / 18.0 * x + 2.0) * x - 10.0 / 3.0) * x + 16.0 / 9.0;
                if x < 1.0 { (7.0 / 6.0 * x - 2.0) * x * x + 8.0 / 9.0 } else { far }
            }),
            other => fail!("there is no filter `{other}`"),
        }
    }

    /// The pixels around `centre` on an axis of this size, with weights that add up to 1. None outside the image.
    fn taps(self, centre: f32, stretch: f32, size: usize) -> Taps {
        if !(0.0..=size as f32).contains(&centre) {
            return Taps::new();
        }
        let (reach, pixel) = (self.radius * stretch, |place: f32| (place as usize).min(size - 1));
        let weighed = |pixel: usize| {
            let distance = ((pixel as f32 + 0.5 - centre) * (1.0 / stretch)).abs();
            (pixel, if distance < self.radius { (self.weight)(distance, self.radius) } else { 0.0 })
        };
        let taps: Taps = (pixel((centre - reach - 0.5).ceil())..=pixel(centre + reach - 0.5)).map(weighed).collect();
        let total: f32 = taps.iter().map(|tap| tap.1).sum();
        let factor = if total.abs() >= 1000.0 * f32::MIN_POSITIVE { 1.0 / total } else { 0.0 };
        taps.into_iter().map(|(pixel, weight)| (pixel, weight * factor)).collect()
    }
}

/// Only places on the image have taps, and the smaller the scale, the fewer such places and the more taps each.
fn filter_steps(node: &Inference, outputs: &[Fact]) -> Option<Vec<usize>> {
    const WIDEST_FILTER: usize = 11;
    Some([area_steps(node, outputs)?, vec![2 * WIDEST_FILTER]].concat())
}

fn scale_and_translate(call: &Call) -> TensorResult<Vec<Tensor>> {
    let (mut images, (height, width)) = (Images::of(&call.inputs[0])?, new_size(&call.inputs[1])?);
    call.valid(require(call.inputs[2..].iter().all(|pair| pair.dims() == [2])))?;
    let (scales, shifts) = (call.inputs[2].values::<f32>()?, call.inputs[3].values::<f32>()?);
    ensure!(scales.iter().all(|&scale| scale > 0.0), "the scales must be above 0");
    let filter = Filter::named(call.op.required("kernel_type", Attr::string)?)?;
    let antialiases = call.op.required("antialias", Attr::bool)?;
    for (axis, size) in [(1, height), (2, width)] {
        let (step, old_size) = (1.0 / scales[axis - 1], images.dims[axis]);
        let stretch = if antialiases { step.max(1.0) } else { 1.0 };
        let centre = |place: usize| (place as f32 + 0.5) * step - step * shifts[axis - 1];
        images = images.gathered(axis, size, &|place| filter.taps(centre(place), stretch, old_size))?;
    }
    Ok(vec![f64::write(DType::FLOAT, &images.dims, images.values)?])
}

fn smaller_shape(node: &Inference) -> Option<Sizes> {
    let ([batch, _, _, channels], [height, width]) = (node.ranked(0)?, new_dims(&node.inputs[1]));
    node.vector_of(1, 2).map(|_| Sizes::new([batch, height, width, channels]))
}

fn original_shape(node: &Inference) -> Option<Sizes> {
    let [batch, _, _, channels] = node.ranked(0)?;
    let [_, height, width, _] = node.ranked(1)?;
    Sizes::new([batch, height, width, channels]).merge(&node.sizes(1))
}

/// Hands each pixel of input 0 back to the taps that a resize made it from.
fn gradient(call: &Call, dims: &[usize], taps: fn(Axis, usize) -> Taps) -> TensorResult<Tensor> {
    let mut images = Images::of(&call.inputs[0])?;
    ensure!(!dims.contains(&0), "the original images are empty");
    for index in [1, 2] {
        let axis = Axis::new(call.op, dims[index], images.dims[index])?;
        let links = |from| taps(axis, from).into_iter().map(move |(to, weight)| (from, to, weight));
        images = images.mixed(index, axis.input, &mut (0..axis.output).flat_map(links))?;
    }
    f64::write(call.op.required("T", Attr::dtype)?, dims, images.values)
}
