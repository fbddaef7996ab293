use std::f64::consts::{FRAC_1_SQRT_2, SQRT_2};

use super::{recognized, with_batch_norms};
use crate::export::passes::testing::{OPEN, program, steps, steps_after, weights};
use crate::ops::{Padding, Slide};
use crate::program::{Binary, Image, Layout, Pooling, Primitive, Reduction, Term, Unary};
use crate::tensor::DType;

type Formula = for<'b> fn(Term<'b>) -> Term<'b>;

const IMAGE: &[usize] = &[OPEN, 5, 4, 4];

#[track_caller]
fn assert_become(wanted: &str, dims: &[usize], formulas: &[Formula]) {
    for (at, formula) in formulas.iter().enumerate() {
        assert_eq!(steps_after(recognized, program(dims, |x| vec![formula(x)])), wanted, "formula {at}");
    }
}

#[track_caller]
fn assert_stay(dims: &[usize], formulas: &[Formula]) {
    for (at, formula) in formulas.iter().enumerate() {
        let before = program(dims, |x| vec![formula(x)]);
        assert_eq!(steps_after(recognized, before.clone()), steps(&before), "formula {at}");
    }
}

fn relu(x: Term) -> Term {
    x.unary(Unary::Relu)
}

fn relu6(x: Term) -> Term {
    x.unary(Unary::Clip { low: 0.0, high: 6.0 })
}

fn erf(x: Term) -> Term {
    x.unary(Unary::Erf)
}

fn slides(padding: Padding) -> Vec<Slide> {
    vec![Slide { stride: 1, dilation: 1, padding }; 2]
}

fn conv(x: Term) -> Term {
    let op = Image::Conv { slides: slides(Padding::Valid), groups: 1 };
    x.apply(Primitive::Image(op, Layout::ChannelsLast), &[weights(x, &[2, 1, 4, 4])])
}

fn max_pool(x: Term) -> Term {
    let op = Image::Pool { kind: Pooling::Max, slides: slides(Padding::Valid), taps: [2, 2][..].into() };
    x.apply(Primitive::Image(op, Layout::ChannelsLast), &[])
}

fn padded(x: Term, amounts: [i64; 4]) -> Term {
    x.pad(x.builder.ints(&amounts), x.builder.ints(&amounts))
}

#[test]
fn clips_and_leaky_relus() {
    assert_become("Clip", IMAGE, &[|x| x.min(5.0).max(-1.0), |x| x.max(0.0).min(255.0), |x| relu(x) - relu(x - 6.0)]);
    assert_become("Relu", IMAGE, &[|x| x.max(0.0), |x| (x + x.unary(Unary::Abs)) / 2.0]);
    assert_become(
        "LeakyRelu",
        IMAGE,
        &[
            |x| x.max(x * 0.2),
            |x| relu(x) - 0.3 * relu(-x),
            |x| 0.6 * x + 0.4 * x.unary(Unary::Abs),
            |x| x.greater(0.0).select(x, x * 0.1),
        ],
    );
    assert_stay(
        IMAGE,
        &[
            |x| x.min(-1.0).max(1.0),
            |x| x.greater(1.0).select(x, x * 0.1),
            |x| x * x.greater(0.5).cast(DType::FLOAT),
            |x| x.greater(0.0).select(x, x.less(0.0).select(x * 0.1, 5.0)),
            |x| relu(x + 12_582_912.0 - 12_582_912.0),
        ],
    );
}

#[test]
fn parametric_relus() {
    assert_become(
        "PRelu",
        IMAGE,
        &[
            |x| relu(x) + weights(x, &[4]) * relu(-x),
            |x| relu(x) + weights(x, &[5, 1, 4]) * (x - x.unary(Unary::Abs)) * 0.5,
            |x| x.max(0.0) + x.min(0.0) * weights(x, &[4]),
        ],
    );
    assert_stay(&[5, 1], &[|x| relu(x) + weights(x, &[4]) * relu(-x), |x| x.max(x * weights(x, &[5, 1]))]);
}

#[test]
fn hard_sigmoids_and_hard_swishes() {
    assert_become("HardSigmoid", IMAGE, &[|x| relu6(x + 3.0) / 6.0, |x| (x * 0.2 + 0.5).min(1.0).max(0.0)]);
    assert_become("HardSwish", IMAGE, &[|x| x * relu6(x + 3.0) / 6.0, |x| relu6(x + 3.0) * (1.0 / 6.0) * x]);
    assert_stay(IMAGE, &[|x| relu6(x + 3.0) / 5.0, |x| x * relu6(x + 2.0) / 6.0]);
    assert_become("HardSigmoid Sub", IMAGE, &[|x| 1.0 - relu6(x + 3.0) / 6.0]);
}

#[test]
fn gelus() {
    assert_become(
        "Gelu",
        IMAGE,
        &[
            |x| 0.5 * x * (1.0 + erf(x / SQRT_2)),
            |x| 0.5 * x * (1.0 - erf(-x * FRAC_1_SQRT_2)),
            |x| x * (0.5 * (1.0 + (0.797_884_6 * (x + 0.044715 * x.binary(Binary::Pow, 3.0))).unary(Unary::Tanh))),
            |x| 0.5 * x * (1.0 + (x * 0.797_884_6 * (1.0 + 0.044715 * x * x)).unary(Unary::Tanh)),
        ],
    );
    assert_stay(
        IMAGE,
        &[
            |x| 0.5 * x * (1.0 + erf(x / 1.41)),
            |x| 0.5 * x * (1.0 - erf(x / SQRT_2)),
            |x| 0.5 * (1.0 + erf(x / SQRT_2)),
            |x| x * (x * 1.702).unary(Unary::Sigmoid),
        ],
    );
}

#[test]
fn a_formula_comes_before_a_bias() {
    assert_become("Conv HardSigmoid", IMAGE, &[|x| relu6(conv(x) + weights(x, &[4]) + 3.0) / 6.0]);
}

fn mean<'b>(x: Term<'b>, axes: &[usize]) -> Term<'b> {
    x.reduce(Reduction::Mean, axes, true)
}

fn inverse_deviation<'b>(x: Term<'b>, axes: &[usize]) -> Term<'b> {
    let centred = x - mean(x, axes);
    (mean(centred * centred, axes) + 1e-3).unary(Unary::Sqrt).unary(Unary::Reciprocal)
}

fn normalized<'b>(x: Term<'b>, axes: &[usize]) -> Term<'b> {
    (x - mean(x, axes)) * inverse_deviation(x, axes)
}

#[test]
fn layer_norms() {
    assert_become(
        "LayerNorm",
        IMAGE,
        &[
            |x| normalized(x, &[3]),
            |x| normalized(x, &[2, 3]) * weights(x, &[1, 4]) + weights(x, &[1, 4, 4]),
            |x| (normalized(x, &[3]) + weights(x, &[4])) * weights(x, &[4]),
            |x| {
                let factor = inverse_deviation(x, &[3]) * weights(x, &[4]);
                x * factor + (weights(x, &[4]) - mean(x, &[3]) * factor)
            },
            |x| {
                let variance = (mean(x * x, &[3]) - mean(x, &[3]) * mean(x, &[3])).max(0.0);
                (x - mean(x, &[3])) / (variance + 1e-3).unary(Unary::Sqrt)
            },
            |x| {
                let columns = x.reshape_to(&[1, -1, 4, 1]).transpose(&[0, 2, 3, 1]);
                let [zeros, ones] = [0.0, 1.0].map(|it| x.builder.scalar(DType::FLOAT, it).expand(columns.size(3)));
                let rows = (normalized(columns, &[0, 1, 2]) * ones + zeros).transpose(&[0, 3, 1, 2]);
                rows.reshape(x.shape()) * weights(x, &[4]) + weights(x, &[4])
            },
        ],
    );
    assert_become("LayerNorm Mul", IMAGE, &[|x| normalized(x, &[3]) * weights(x, &[4, 4])]);
    assert_stay(
        &[4, 4],
        &[
            |x| normalized(x, &[0]),
            |x| x * inverse_deviation(x, &[1]),
            |x| (x - mean(x, &[1])) * inverse_deviation(x, &[0, 1]),
            |x| (x - x.reduce(Reduction::Mean, &[1], false)) * inverse_deviation(x, &[1]),
            |x| (x - mean(x, &[1])) / (mean(x * x, &[1]) + 1e-3).unary(Unary::Sqrt),
        ],
    );
}

#[test]
fn biases() {
    assert_become(
        "Conv",
        IMAGE,
        &[|x| conv(x) + weights(x, &[4]), |x| weights(x, &[1, 1, 4]) + conv(x) - weights(x, &[4]), |x| conv(x) + 2.0],
    );
    assert_become("Conv Squeeze", &[OPEN, 2, OPEN, 4], &[|x| conv(x).squeeze(&[1]) + weights(x, &[4])]);
    assert_become("Conv Transpose", IMAGE, &[|x| conv(x).transpose(&[0, 3, 1, 2]) + weights(x, &[4, 1, 1])]);
    assert_become("MatMul", &[OPEN, 4], &[|x| x.matmul(weights(x, &[4, 4])) + weights(x, &[4])]);
    assert_stay(
        IMAGE,
        &[
            |x| conv(x) + weights(x, &[4, 1]),
            |x| conv(x) + weights(x, &[1, 1, 1, 1, 4]),
            |x| weights(x, &[4]) - conv(x),
            |x| conv(x).transpose(&[0, 3, 1, 2]) + weights(x, &[4]),
            |x| {
                let shared = conv(x);
                (shared + weights(x, &[4])) * shared
            },
        ],
    );
}

#[test]
fn a_size_that_is_read_does_not_keep_a_bias_apart() {
    let strided = program(&[1, OPEN, OPEN, 4], |x| {
        let y = conv(x) + weights(x, &[4]);
        vec![y, y.size(1).cast(DType::FLOAT)]
    });
    assert_eq!(steps_after(recognized, strided), "Conv Shape Slice Cast");
}

#[test]
fn a_size_that_is_read_keeps_no_part_of_a_formula() {
    let before = program(&[1, OPEN, OPEN, 4], |x| {
        let y = normalized(conv(x) + weights(x, &[4]), &[3]);
        vec![y, y.size(1).cast(DType::FLOAT)]
    });
    assert_eq!(steps_after(recognized, before), "Conv LayerNorm Shape Slice Cast");
}

#[test]
fn dense_layers_on_sequences() {
    fn flat(x: Term) -> Term {
        x.reshape_to(&[-1, 4]).matmul(weights(x, &[4, 6]))
    }
    let sequence = &[OPEN, 5, 4];
    assert_become("MatMul Add", sequence, &[|x| flat(x).reshape_to(&[-1, 5, 6]) + weights(x, &[6])]);
    assert_become(
        "MatMul Add Reshape",
        sequence,
        &[|x| (flat(x).reshape_to(&[-1, 5, 2, 3]) + weights(x, &[2, 3])) * 0.125],
    );
    assert_stay(&[2, 5, 4], &[|x| flat(x).reshape_to(&[5, 2, 6])]);
}

#[test]
fn paddings() {
    assert_become("Conv", IMAGE, &[|x| conv(padded(x, [0, 1, 2, 0]))]);
    assert_become("Relu Pool", IMAGE, &[|x| max_pool(padded(relu(x), [0, 1, 1, 0]))]);
    assert_stay(
        IMAGE,
        &[
            |x| conv(padded(x, [1, 1, 1, 0])),
            |x| max_pool(padded(x, [0, 1, 1, 0])),
            |x| max_pool(padded(relu(x), [0, 2, 2, 0])),
        ],
    );
}

/// As `tf.repeat` spells it.
fn repeated(x: Term, axis: usize, count: i64) -> Term {
    let mut repeats = vec![1; x.rank() + 1];
    repeats[axis + 1] = count;
    let tiled = x.unsqueeze(&[axis + 1]).apply(Primitive::Tile, &[x.builder.ints(&repeats)]);
    tiled.reshape(x.builder.concat(&[x.sizes(0..axis), x.size(axis) * count, x.sizes(axis + 1..x.rank())], 0))
}

#[test]
fn upsampling() {
    assert_become("Resize", IMAGE, &[|x| repeated(repeated(x, 1, 2), 2, 3), |x| repeated(repeated(x, 3, 2), 2, 2)]);
    assert_become(
        "Conv Resize",
        &[OPEN, OPEN, OPEN, 4],
        &[|x| repeated(repeated(conv(x), 1, 2), 2, 2), |x| repeated(conv(x), 2, 2)],
    );
    assert_stay(
        IMAGE,
        &[
            |x| repeated(x, 1, 2),
            |x| repeated(conv(x), 3, 2),
            |x| conv(x).apply(Primitive::Tile, &[x.builder.ints(&[1, 2, 2, 1])]).reshape_to(&[-1, 64, 4]),
        ],
    );
}

#[test]
fn batch_norms() {
    let after = |formula: Formula| steps_after(with_batch_norms, program(&[OPEN, 4, 4, 4], |x| vec![formula(x)]));
    assert_eq!(after(|x| x * weights(x, &[4, 1, 1]) + weights(x, &[1, 4, 1, 1])), "ScaleAndShift");
    assert_eq!(after(|x| x * weights(x, &[4]) + weights(x, &[4])), "Mul Add");
    assert_eq!(after(|x| x * weights(x, &[4, 1, 1]) + weights(x, &[4, 4, 1])), "Mul Add");
}
