//! Fourier transforms, as products with constant matrices, since few runtimes have an op for them.

use std::f64::consts::TAU;

use super::complex::Pair;
use super::window::number;
use crate::export::lower::site::{Lowered, Lowering, Site};
use crate::program::{Axes, Binary, Builder, Term, Unary};
use crate::tensor::{DType, Tensor, TensorResult};

pub(super) const LOWERINGS: &[Lowering] = &[
    Lowering::general(&["FFT", "FFT2D", "FFT3D"], |node| complex(node, Direction::Forward)),
    Lowering::general(&["IFFT", "IFFT2D", "IFFT3D"], |node| complex(node, Direction::Inverse)),
    Lowering::general(&["RFFT", "RFFT2D", "RFFT3D"], from_real),
    Lowering::single(&["IRFFT", "IRFFT2D", "IRFFT3D"], to_real),
];

/// A longer transform is split into shorter ones.
const LONGEST_WHOLE: usize = 512;
/// A length with a larger prime factor would need too large a matrix.
const LONGEST_UNSPLIT: usize = 4096;
/// This bounds the factors that go between the two halves of a split.
const LONGEST: usize = 1 << 24;

#[derive(Clone, Copy, PartialEq)]
enum Direction {
    Forward,
    /// Not yet divided by the length.
    Inverse,
}

impl Direction {
    fn sign(self) -> f64 {
        if self == Self::Forward { -1.0 } else { 1.0 }
    }
}

/// The axes that the node transforms, which are its input's last.
fn axes(node: &Site, input: Term) -> TensorResult<std::ops::Range<usize>> {
    let count = match node.op.name().rsplit("FFT").next() {
        Some("2D") => 2,
        Some("3D") => 3,
        _ => 1,
    };
    ensure!(input.rank() >= count, "its input has too few dimensions");
    Ok(input.rank() - count..input.rank())
}

fn complex<'b>(node: &Site<'_, 'b>, direction: Direction) -> TensorResult<Vec<Lowered<'b>>> {
    let mut z = Pair::input(node, 0);
    for axis in axes(node, z.re)? {
        z = along(z, axis, direction)?;
    }
    z.lowered()
}

/// The length that a real transform is given for each of its axes.
fn lengths<'b>(node: &Site<'_, 'b>, input: Term<'b>) -> TensorResult<Vec<(usize, Term<'b>)>> {
    let axes = axes(node, input)?;
    let lengths = node.input(1).as_index().reshape_to(&[number(axes.len())]);
    ensure!(lengths.ints().is_none_or(|all| all.iter().all(|&length| length > 0)), "a length is not positive");
    Ok(axes.enumerate().map(|(at, axis)| (axis, lengths.range(0, at..at + 1))).collect())
}

/// The start of an axis. TensorFlow refuses one that is too short.
fn first<'b>(x: Term<'b>, axis: usize, count: Term<'b>) -> Term<'b> {
    if x.known(axis).is_some() {
        return x.slice(axis, x.builder.ints(&[0]), count);
    }
    // The size of a slice would not be known.
    x.gather(axis, count.count_up())
}

fn from_real<'b>(node: &Site<'_, 'b>) -> TensorResult<Vec<Lowered<'b>>> {
    let lengths = lengths(node, node.input(0))?;
    let x = lengths.iter().fold(node.input(0), |x, &(axis, length)| first(x, axis, length));
    let mut z = half_spectrum(x, lengths[lengths.len() - 1].1)?;
    for &(axis, _) in &lengths[..lengths.len() - 1] {
        z = along(z, axis, Direction::Forward)?;
    }
    z.lowered()
}

/// The bins up to half of `length`, of real signals along the last axis that go on with zeros to that length.
pub(super) fn half_spectrum<'b>(x: Term<'b>, length: Term<'b>) -> TensorResult<Pair<'b>> {
    transform(Pair::real(x), length, length / 2 + 1, Direction::Forward)
}

fn to_real<'b>(node: &Site<'_, 'b>) -> TensorResult<Term<'b>> {
    let mut z = Pair::input(node, 0);
    let (mut lengths, dtype) = (lengths(node, z.re)?, z.re.dtype());
    let Some((last, length)) = lengths.pop() else { fail!("it has no axes") };
    let bins = length / 2 + 1;
    z = z.map(|part| first(part, last, bins));
    for (axis, length) in lengths {
        z = along(z.map(|part| first(part, axis, length)), axis, Direction::Inverse)?;
    }
    // Each bin stands for its mirror image too, but for those that are their own.
    let is_alone = (bins.count_up() * 2).binary(Binary::FloorMod, length).equal(0);
    let weights = is_alone.select(node.builder.scalar(dtype, 1.0), 2.0) / length.cast(dtype);
    Ok(transform(z.map(|part| part * weights), length, length, Direction::Inverse)?.re)
}

/// The whole transform along one axis. The inverse is divided by the length.
fn along(z: Pair, axis: usize, direction: Direction) -> TensorResult<Pair> {
    ensure!(axis < z.re.rank(), "its input has too few dimensions");
    let (length, order) = (z.re.size(axis), swapped(z.re.rank(), axis, z.re.rank() - 1));
    if z.re.known(axis) == Some(0) {
        return Ok(z);
    }
    let result = transform(z.map(|part| part.transpose(&order)), length, length, direction)?;
    let result = result.map(|part| part.transpose(&order));
    Ok(if direction == Direction::Inverse { result.map(|part| part / length.cast(part.dtype())) } else { result })
}

fn swapped(rank: usize, one: usize, other: usize) -> Axes {
    let mut order: Axes = (0..rank).collect();
    order.swap(one, other);
    order
}

/// The first `bins` of the transform along the last axis, which goes on with zeros to `length`.
fn transform<'b>(z: Pair<'b>, length: Term<'b>, bins: Term<'b>, direction: Direction) -> TensorResult<Pair<'b>> {
    let (builder, dtype) = (z.re.builder, z.re.dtype());
    let Some(last) = z.re.rank().checked_sub(1) else { fail!("it is given a scalar") };
    let known = |size: Term| usize::try_from(size.int()?).ok();
    let matrix = match (z.re.known(last), known(length), known(bins)) {
        (Some(given), Some(length), Some(bins)) => {
            ensure!(length <= LONGEST, "a transform of length {length} is too long");
            let rows = (2..=length.isqrt().min(LONGEST_WHOLE)).rev().find(|&rows| length.is_multiple_of(rows));
            if let Some(rows) = rows
                && length > LONGEST_WHOLE
            {
                return Ok(split(z, rows, length, direction)?.map(|part| part.range(last, 0..bins)));
            }
            ensure!(length <= LONGEST_UNSPLIT, "its length has the factor {length}, which is too large to split");
            roots(builder, dtype, [given, bins], length, direction)
        }
        _ => {
            let steps = (z.re.size(last).count_up().unsqueeze(&[1]) * bins.count_up()).binary(Binary::FloorMod, length);
            let angles = steps.cast(dtype) / length.cast(dtype) * (TAU * direction.sign());
            Pair { re: angles.unary(Unary::Cos), im: angles.unary(Unary::Sin) }
        }
    };
    let as_rows: &[usize] = if last == 0 { &[0] } else { &[] };
    Ok(z.product(matrix, |signals, matrix| signals.unsqueeze(as_rows).matmul(matrix).squeeze(as_rows)))
}

/// Cooley and Tukey's split: lays each signal out in rows, and transforms the columns and then the rows.
fn split(z: Pair, rows: usize, length: usize, direction: Direction) -> TensorResult<Pair> {
    let (builder, dtype, last, columns) = (z.re.builder, z.re.dtype(), z.re.rank() - 1, length / rows);
    let leading = z.re.sizes(0..last);
    let with_sizes = |sizes: &[i64]| builder.concat(&[leading, builder.ints(sizes)], 0);
    let swap = swapped(last + 2, last, last + 1);
    // The columns are turned into rows, so that each product has its constant on the right.
    let grid = z.map_keeping_real(|part| {
        let missing =
            builder.concat(&[builder.ints(&vec![0; last]), builder.ints(&[number(length)]) - part.size(last)], 0);
        let whole = part.pad(builder.ints(&vec![0; last + 1]), missing);
        whole.reshape(with_sizes(&[number(rows), number(columns)])).transpose(&swap)
    });
    let whole = |z, length| transform(z, builder.ints(&[number(length)]), builder.ints(&[number(length)]), direction);
    let turned = whole(grid, rows)?.times(roots(builder, dtype, [columns, rows], length, direction));
    let result = whole(turned.map(|part| part.transpose(&swap)), columns)?;
    Ok(result.map(|part| part.transpose(&swap).reshape(with_sizes(&[number(length)]))))
}

/// A matrix whose element `[j, k]` lies `j * k` steps round the unit circle, which has `length` steps.
fn roots(builder: &Builder, dtype: DType, dims: [usize; 2], length: usize, direction: Direction) -> Pair<'_> {
    let matrix = |wave: fn(f64) -> f64, factor: f64| {
        let sample = |step: usize| {
            let value = wave(TAU * step as f64 / length as f64) * factor;
            // On the axes the values are whole, and a bin that is real must stay so.
            if (4 * step).is_multiple_of(length) { value.round() + 0.0 } else { value }
        };
        let circle: Vec<_> = (0..length).map(sample).collect();
        let values: Vec<_> = (0..dims[0] * dims[1]).map(|at| circle[at / dims[1] * (at % dims[1]) % length]).collect();
        builder.checked(Tensor::from_f64s(dtype, &dims, &values))
    };
    Pair { re: matrix(libm::cos, 1.0), im: matrix(libm::sin, direction.sign()) }
}
