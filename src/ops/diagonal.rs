//! Ops that read, write or keep the diagonals of matrices.

use super::copy::{broadcast_to, pick, strided, zeros};
use super::declare::{joined, merge_dims, require, same_shape};
use super::{Attr, Call, Inference, Semantics};
use crate::tensor::{Dim, Shape, Tensor, TensorResult};

pub(super) const OPS: &[Semantics] = &[
    single!("Diag", diag_shape, |call, dims| {
        let (input, period) = (&call.inputs[0], call.inputs[0].len() + 1);
        let locate = |position| if position % period == 0 { (0, position / period) } else { (1, 0) };
        pick(&[input, &zeros(input.dtype(), &[])?], dims, &locate)
    }),
    single!("DiagPart", diag_part_shape, |call, dims| {
        let len = dims.iter().product();
        strided(&call.inputs[0], &[len], 0, &[len as isize + 1])?.reshaped(dims)
    }),
    single!("MatrixBandPart", same_shape, band_part),
    single!("MatrixDiag", built_shape, build),
    single!("MatrixDiagV2", built_shape, build),
    single!("MatrixDiagV3", built_shape, build),
    single!("MatrixDiagPart", |node| packed_shape(node, 1), read),
    single!("MatrixDiagPartV2", |node| packed_shape(node, 1), read),
    single!("MatrixDiagPartV3", |node| packed_shape(node, 1), read),
    single!("MatrixSetDiag", same_shape, set),
    single!("MatrixSetDiagV2", same_shape, set),
    single!("MatrixSetDiagV3", same_shape, set),
];

fn diag_shape(node: &Inference) -> Option<Shape> {
    node.input_dims(0).filter(|dims| !dims.is_empty()).map(|dims| joined(&[dims, dims]))
}

fn diag_part_shape(node: &Inference) -> Option<Shape> {
    let dims = node.input_dims(0)?;
    let (first, second) = dims.split_at(dims.len() / 2);
    joined(&[first]).merge(&joined(&[second]))
}

fn band_part(call: &Call, dims: &[usize]) -> TensorResult<Tensor> {
    let (input, &[rows, columns]) = (&call.inputs[0], call.valid(dims.last_chunk())?);
    let (below, above) = call.checked(|node| Some((node.scalar(1)??, node.scalar(2)??)))?;
    call.valid(require(below <= rows as i64 && above <= columns as i64))?;
    pick(&[input, &zeros(input.dtype(), &[])?], dims, &|position| {
        let diagonal = (position % columns) as i64 - (position / columns % rows) as i64;
        if (below < 0 || -diagonal <= below) && (above < 0 || diagonal <= above) { (0, position) } else { (1, 0) }
    })
}

/// A range of diagonals, numbered upwards from the main one. They are packed one to a row, the highest first.
#[derive(Clone, Copy)]
struct Band {
    lowest: i64,
    highest: i64,
    /// Whether short diagonals above, and below, the main one are packed to the right.
    right_aligned: [bool; 2],
}

impl Band {
    /// The band that an input names. The first version of each op lacks that input, and means the main diagonal.
    fn named(node: &Inference, input: usize) -> Option<Self> {
        let range = match node.inputs.get(input) {
            Some(range) if range.shape.rank() > Some(1) => return None,
            Some(range) => range.ints()?,
            None => vec![0],
        };
        let (lowest, highest) = (*range.first()?, *range.last()?);
        require(
            range.len() <= 2 && lowest <= highest && [lowest, highest].iter().all(|&end| i32::try_from(end).is_ok()),
        )?;
        let (above, below) = node.op.attr("align").map_or(Some("LEFT_LEFT"), Attr::string)?.split_once('_')?;
        Some(Self { lowest, highest, right_aligned: [above == "RIGHT", below == "RIGHT"] })
    }

    fn count(self) -> usize {
        (self.highest - self.lowest + 1) as usize
    }

    /// The axis that lists the diagonals, which a single one goes without.
    fn axis(self) -> Vec<Dim> {
        if self.count() > 1 { vec![Some(self.count())] } else { Vec::new() }
    }

    /// The rows and the columns that lie before the longest diagonal begins.
    fn corner(self) -> [usize; 2] {
        [-self.highest.min(0) as usize, self.lowest.max(0) as usize]
    }

    /// The length of the longest diagonal. `None` if one lies outside the matrix.
    fn longest(self, [rows, columns]: [usize; 2]) -> Option<usize> {
        let inside = |diagonal: i64| {
            diagonal == 0 || (diagonal.unsigned_abs() as usize) < [rows, columns][usize::from(diagonal > 0)]
        };
        let [top, left] = self.corner();
        (inside(self.lowest) && inside(self.highest)).then(|| (rows - top).min(columns - left))
    }

    /// The places that a diagonal takes in its packed row of `longest` places.
    fn places(self, diagonal: i64, [rows, columns]: [usize; 2], longest: usize) -> std::ops::Range<usize> {
        let len = (rows - -diagonal.min(0) as usize).min(columns - diagonal.max(0) as usize);
        if self.right_aligned[usize::from(diagonal < 0)] { longest - len..longest } else { 0..len }
    }

    /// `base`, a batch of matrices, with this band taken from `packed`.
    fn write(self, call: &Call, base: &Tensor, packed: &Tensor) -> TensorResult<Tensor> {
        let matrix @ [rows, columns] = *call.valid(base.dims().last_chunk())?;
        let longest = call.valid(self.longest(matrix))?;
        pick(&[base, packed], base.dims(), &|position| {
            let (batch, row, column) = (position / columns / rows, position / columns % rows, position % columns);
            let diagonal = column as i64 - row as i64;
            if !(self.lowest..=self.highest).contains(&diagonal) {
                return (0, position);
            }
            let line = batch * self.count() + (self.highest - diagonal) as usize;
            (1, line * longest + self.places(diagonal, matrix, longest).start + row.min(column))
        })
    }
}

/// The shape of the first input's band when packed.
fn packed_shape(node: &Inference, band_input: usize) -> Option<Shape> {
    let (band, (batch, &[rows, columns])) = (Band::named(node, band_input)?, node.input_dims(0)?.split_last_chunk()?);
    let longest = rows.zip(columns).map_or(Some(None), |matrix| band.longest(matrix.into()).map(Some))?;
    Some(joined(&[batch, &band.axis(), &[longest]]))
}

fn padding(call: &Call, input: usize) -> TensorResult<Tensor> {
    call.inputs.get(input).map_or_else(|| zeros(call.inputs[0].dtype(), &[]), |value| broadcast_to(value, &[]))
}

fn read(call: &Call, dims: &[usize]) -> TensorResult<Tensor> {
    let (input, band) = (&call.inputs[0], call.checked(|node| Band::named(node, 1))?);
    let (matrix @ [rows, columns], longest) = (*call.valid(input.dims().last_chunk())?, dims[dims.len() - 1]);
    pick(&[input, &padding(call, 2)?], dims, &|position| {
        let (line, place) = (position / longest, position % longest);
        let diagonal = band.highest - (line % band.count()) as i64;
        let places = band.places(diagonal, matrix, longest);
        if !places.contains(&place) {
            return (1, 0);
        }
        let [row, column] = [-diagonal, diagonal].map(|offset| place - places.start + offset.max(0) as usize);
        (0, (line / band.count() * rows + row) * columns + column)
    })
}

fn set(call: &Call, _: &[usize]) -> TensorResult<Tensor> {
    let band = call.checked(|node| packed_shape(node, 2)?.merge(node.shape(1)).and(Band::named(node, 2)))?;
    band.write(call, &call.inputs[0], &call.inputs[1])
}

/// A size of -1 is the least that holds the band; if both are, the matrix is square.
fn built_shape(node: &Inference) -> Option<Shape> {
    let (band, (&longest, rest)) = (Band::named(node, 1)?, node.input_dims(0)?.split_last()?);
    let (batch, listed) = rest.split_at(rest.len().checked_sub(band.axis().len())?);
    merge_dims(listed.first().copied().flatten(), Some(band.count()))?;
    let Some(longest) = longest else { return Some(joined(&[batch, &[None, None]])) };
    let asked = |input| if node.inputs.len() > 1 { node.scalar(input)? } else { Some(-1) };
    let least = band.corner().map(|skipped| longest.saturating_add(skipped));
    let size = |asked: i64, least| if asked == -1 { Some(least) } else { usize::try_from(asked).ok() };
    let matrix = match (asked(2)?, asked(3)?) {
        (-1, -1) => [least[0].max(least[1]); 2],
        (rows, columns) => [size(rows, least[0])?, size(columns, least[1])?],
    };
    require(band.longest(matrix) == Some(longest)).map(|()| joined(&[batch, &matrix.map(Some)]))
}

fn build(call: &Call, dims: &[usize]) -> TensorResult<Tensor> {
    call.checked(|node| Band::named(node, 1))?.write(call, &broadcast_to(&padding(call, 4)?, dims)?, &call.inputs[0])
}
