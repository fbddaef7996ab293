//! Spells the primitives that have no kernel of their own by those that have. All sizes are known.

use crate::ops::{Padding, Slide};
use crate::program::{Axes, Image, Layout, PadMode, Primitive, Program, Rebuilder, Reduction, Step, Term, Unary};
use crate::tensor::{DType, Tensor, TensorResult};

/// With fewer channels, a tap is too little work to test for padding, so the image is padded first.
const FEWEST_CHANNELS: usize = 8;

pub(super) fn rewritten(program: Program) -> TensorResult<Program> {
    program.rebuilt(|pass, step| match &step.primitive {
        Primitive::Split { axis, sizes } => {
            let starts = sizes.iter().scan(0, |next, size| Some(std::mem::replace(next, *next + size)));
            let x = pass.get(step.inputs[0]);
            Some(starts.zip(sizes).map(|(start, size)| x.range(*axis, start..start + size)).collect())
        }
        _ => Some(vec![single(pass, step)?]),
    })
}

fn sizes(term: Term) -> Vec<usize> {
    term.ty().sizes().unwrap_or_default()
}

fn vector<'b>(beside: Term<'b>, numbers: &[usize]) -> Term<'b> {
    beside.builder.ints(&numbers.iter().map(|&number| number as i64).collect::<Vec<_>>())
}

fn reshaped<'b>(x: Term<'b>, dims: &[usize]) -> Term<'b> {
    x.reshape(vector(x, dims))
}

/// Seen as `dims`, reordered, and seen as `result`.
fn shuffled<'b>(x: Term<'b>, dims: &[usize], order: &[usize], result: &[usize]) -> Term<'b> {
    reshaped(reshaped(x, dims).transpose(order), result)
}

fn single<'b>(pass: &Rebuilder<'b, '_>, step: &Step) -> Option<Term<'b>> {
    let (builder, inputs, result) = (pass.builder, pass.inputs(step), sizes(pass.builder.term(*step.outputs.first()?)));
    let (&x, dims) = (inputs.first()?, sizes(*inputs.first()?));
    let with_bias = |sum: Term<'b>| inputs.get(2).map_or(sum, |&bias| sum + bias);
    let zeros = || builder.zeros(x.dtype(), vector(x, &result));
    Some(match &step.primitive {
        Primitive::MatMul | Primitive::Image(Image::Conv { .. } | Image::ConvTranspose { .. }, _)
            if dims.contains(&0) || result.contains(&0) =>
        {
            with_bias(zeros())
        }
        Primitive::Image(..) if dims.contains(&0) || result.contains(&0) => zeros(),
        Primitive::MatMul => with_bias(x.matmul(inputs[1])),
        Primitive::Image(Image::Conv { slides, groups }, _) => with_bias(convolution(x, inputs[1], slides, *groups)?),
        Primitive::Image(Image::ConvTranspose { slides, .. }, _) => {
            with_bias(by_phases(x, inputs[1], slides, &result)?)
        }
        Primitive::Image(Image::ScaleAndShift, _) => with_bias(x * inputs[1]),
        &Primitive::Image(Image::DepthToSpace(block), _) => {
            shuffled(x, &[dims[0] * dims[1], dims[2], block, block * result[3]], &[0, 2, 1, 3], &result)
        }
        &Primitive::Image(Image::SpaceToDepth(block), _) => {
            shuffled(x, &[result[0] * result[1], block, result[2], block * dims[3]], &[0, 2, 1, 3], &result)
        }
        Primitive::Dequantize { axis } => {
            let along = |setting: Term<'b>| {
                let trailing = if setting.rank() == 0 { 0 } else { x.rank() - axis - 1 };
                reshaped(setting, &[sizes(setting), vec![1; trailing]].concat()).cast(inputs[1].dtype())
            };
            (x.cast(inputs[1].dtype()) - along(inputs[2])) * along(inputs[1])
        }
        Primitive::Shape => vector(x, &dims),
        Primitive::Tile => tiled(x, &result),
        Primitive::Pad(PadMode::Reflect) => mirrored(x, &inputs[1].ints()?),
        &Primitive::Softmax { axis, log } if x.dtype() != DType::FLOAT => {
            let shifted = x - x.reduce(Reduction::Max, &[axis], true);
            let powers = shifted.unary(Unary::Exp);
            let total = powers.reduce(Reduction::Sum, &[axis], true);
            if log { shifted - total.unary(Unary::Log) } else { powers / total }
        }
        &Primitive::Softmax { axis, log } => {
            let (mut order, last): (Axes, _) = ((0..x.rank()).collect(), x.rank() - 1);
            order.swap(axis, last);
            x.transpose(&order).apply(Primitive::Softmax { axis: last, log }, &[]).transpose(&order)
        }
        &Primitive::LayerNorm { axis, epsilon } if x.dtype() != DType::FLOAT => {
            let mean = |term: Term<'b>| term.reduce(Reduction::Mean, &Vec::from_iter(axis..x.rank()), true);
            let centred = x - mean(x);
            with_bias(centred / (mean(centred * centred) + f64::from(epsilon)).unary(Unary::Sqrt) * inputs[1])
        }
        _ => return None,
    })
}

fn tiled<'b>(x: Term<'b>, result: &[usize]) -> Term<'b> {
    let dims = sizes(x);
    let single: Vec<_> = dims.iter().flat_map(|&size| [1, size]).collect();
    let repeated: Vec<_> = dims.iter().zip(result).flat_map(|(&size, all)| [all / size.max(1), size]).collect();
    reshaped(reshaped(x, &single).expand(vector(x, &repeated)), result)
}

fn mirrored<'b>(mut x: Term<'b>, amounts: &[i64]) -> Term<'b> {
    for (axis, size) in sizes(x).into_iter().enumerate() {
        let (before, after, last) = (amounts[axis], amounts[x.rank() + axis], size as i64 - 1);
        if before + after > 0 {
            let places: Vec<_> = (-before..=last + after).map(|place| last - (last - place.abs()).abs()).collect();
            x = x.gather(axis, x.builder.ints(&places));
        }
    }
    x
}

fn convolution<'b>(mut x: Term<'b>, filter: Term<'b>, slides: &[Slide], mut groups: usize) -> Option<Term<'b>> {
    let (dims, taps, mut slides) = (sizes(x), sizes(filter), slides.to_vec());
    let (depth, outputs) = (taps[slides.len()], taps[slides.len() + 1]);
    if groups > 1 && depth == 1 && outputs > groups {
        // With each channel repeated, the convolution is depthwise.
        let pixels = &dims[..dims.len() - 1];
        let repeated = x.unsqueeze(&[dims.len()]).expand(vector(x, &[outputs / groups]));
        (x, groups) = (reshaped(repeated, &[pixels, &[outputs]].concat()), outputs);
    } else if groups == 1 && depth < FEWEST_CHANNELS {
        let (mut before, mut after) = (vec![0; dims.len()], vec![0; dims.len()]);
        for (at, slide) in slides.iter_mut().enumerate() {
            (before[1 + at], after[1 + at]) = slide.pads(dims[1 + at], taps[at]).ok()?;
            slide.padding = Padding::Valid;
        }
        x = x.pad(vector(x, &before), vector(x, &after));
    }
    Some(x.apply(Primitive::Image(Image::Conv { slides, groups }, Layout::ChannelsLast), &[filter]))
}

/// A transposed convolution as a plain one, which has channels for each place within a stride.
fn by_phases<'b>(x: Term<'b>, filter: Term<'b>, slides: &[Slide], result: &[usize]) -> Option<Term<'b>> {
    let (builder, dims, taps, count) = (x.builder, sizes(x), sizes(filter), slides.len());
    let now = |primitive: Primitive, inputs: &[Term<'b>]| {
        builder.evaluated(&primitive, inputs).unwrap_or_else(|| builder.apply(primitive, inputs))
    };
    // Each axis gets a last tap of zeros, for the places that no tap reaches.
    let amounts = [vec![0; count + 2], vec![1; count], vec![0; 2]].concat();
    let mut filter =
        now(Primitive::Pad(PadMode::Constant), &[filter, vector(x, &amounts), builder.scalar(x.dtype(), 0.0)]);
    let (mut plain, mut new_taps, mut pixels, mut skipped) = (Vec::new(), Vec::new(), vec![dims[0]], Vec::new());
    for (at, slide @ &Slide { stride, dilation, .. }) in slides.iter().enumerate() {
        let reach = ((taps[at] - 1) * dilation + 1).div_ceil(stride);
        let tap_at =
            |place: usize| if place.is_multiple_of(dilation) { taps[at].min(place / dilation) } else { taps[at] };
        let places = (0..reach).rev().flat_map(|step| (0..stride).map(move |phase| step * stride + phase));
        let chosen = Tensor::new(&[reach, stride], places.map(|place| tap_at(place) as i64).collect());
        filter = now(Primitive::Gather(2 * at), &[filter, builder.checked(chosen)]);
        let (before, _) = slide.pads(1, taps[at]).ok()?;
        let after = (before + result[1 + at]).div_ceil(stride).saturating_sub(dims[1 + at]);
        plain.push(Slide { stride: 1, dilation: 1, padding: Padding::Explicit(reach - 1, after) });
        new_taps.push(reach);
        pixels.push(dims[1 + at] + after);
        skipped.push(before);
    }
    let (strides, channels): (Vec<_>, _) = (slides.iter().map(|slide| slide.stride).collect(), result[count + 1]);
    let tap_axes = (0..count).map(|at| 2 * at);
    let order: Axes =
        tap_axes.clone().chain([2 * count + 1]).chain(tap_axes.map(|at| at + 1)).chain([2 * count]).collect();
    new_taps.extend([dims[count + 1], strides.iter().product::<usize>() * channels]);
    let phases = convolution(x, reshaped(filter.transpose(&order), &new_taps), &plain, 1)?;

    let interleaved = (1..=count).flat_map(|at| [at, count + at]);
    let order: Axes = [0].into_iter().chain(interleaved).chain([2 * count + 1]).collect();
    let grown = pixels[1..].iter().zip(&strides).map(|(size, stride)| size * stride);
    let grown: Vec<_> = [dims[0]].into_iter().chain(grown).chain([channels]).collect();
    let image = shuffled(phases, &[&pixels[..], &strides, &[channels]].concat(), &order, &grown);
    Some((1..=count).zip(skipped).fold(image, |image, (axis, first)| image.range(axis, first..first + result[axis])))
}
