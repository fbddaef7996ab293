//! Boxes within a tensor: a partitioned variable is stored, and asked for, as these.

use std::ops::Range;

use bytes::Bytes;
use tensorflow_protos::TensorSliceProto;
use tensorflow_protos::tensor_slice_proto::extent::HasLengthHack;

use super::{Problem, damaged};
use crate::support::limits;
use crate::tensor::{Constant, DType, Tensor};

/// A range along each dimension, within the tensor's sizes.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(super) struct Region(Vec<Range<usize>>);

/// The start and length along each dimension. A length of -1 takes all of it.
pub(super) fn extents(slice: &TensorSliceProto) -> impl ExactSizeIterator<Item = (i64, i64)> {
    slice.extent.iter().map(|it| (it.start, it.has_length_hack.map_or(-1, |HasLengthHack::Length(length)| length)))
}

impl Region {
    pub fn whole(dims: &[usize]) -> Self {
        Self(dims.iter().map(|&size| 0..size).collect())
    }

    fn new(extents: impl ExactSizeIterator<Item = (i64, i64)>, dims: &[usize]) -> Option<Self> {
        let range = |((start, length), &size): ((i64, i64), &usize)| {
            let start = usize::try_from(start).ok()?;
            let end = if length == -1 { size } else { start.checked_add(length.try_into().ok()?)? };
            (start <= end && end <= size).then_some(start..end)
        };
        (extents.len() == dims.len()).then(|| extents.zip(dims).map(range).collect::<Option<_>>().map(Self))?
    }

    pub fn from_proto(slice: &TensorSliceProto, dims: &[usize]) -> Result<Self, Problem> {
        Self::new(extents(slice), dims).ok_or_else(|| damaged("a slice lies outside its tensor"))
    }

    /// Reads a saver's description of a part, such as `20 4 7,7:-`: the full sizes, then a start and length for each.
    pub fn parse(description: &str, dims: &[usize]) -> Option<Self> {
        let Some((sizes, extents)) = description.rsplit_once(' ') else {
            return description.is_empty().then(|| Self::whole(dims));
        };
        let extent = |text: &str| match text.split_once(',') {
            Some((start, length)) => Some((start.parse().ok()?, length.parse().ok()?)),
            None => (text == "-").then_some((0, -1)),
        };
        let fits = sizes.split(' ').map(|size| size.parse().ok()).eq(dims.iter().copied().map(Some));
        let extents: Vec<_> = extents.split(':').map(extent).collect::<Option<_>>()?;
        if fits { Self::new(extents.into_iter(), dims) } else { None }
    }

    pub fn dims(&self) -> Vec<usize> {
        self.0.iter().map(Range::len).collect()
    }

    pub fn len(&self) -> usize {
        self.0.iter().map(Range::len).product()
    }

    pub fn intersection(&self, other: &Self) -> Self {
        Self(self.0.iter().zip(&other.0).map(|(a, b)| a.start.max(b.start)..a.end.min(b.end)).collect())
    }

    /// Where each row of `self` starts among the elements of `outer`, which contains it.
    fn rows_within<'a>(&'a self, outer: &'a Self) -> impl Iterator<Item = usize> + 'a {
        (0..self.len()).step_by(self.row_len().max(1)).map(move |mut element| {
            let (mut offset, mut stride) = (0, 1);
            for (inner, outer) in self.0.iter().zip(&outer.0).rev() {
                offset += (inner.start - outer.start + element % inner.len()) * stride;
                element /= inner.len();
                stride *= outer.len();
            }
            offset
        })
    }

    fn row_len(&self) -> usize {
        self.0.last().map_or(1, Range::len)
    }

    /// The values of this region, from stored pieces that tile it.
    pub fn assemble(&self, dtype: DType, pieces: &[(&Self, Constant)]) -> Result<Constant, Problem> {
        if let [(region, values)] = pieces
            && *region == self
        {
            return Ok(values.clone());
        }
        let covered =
            pieces.iter().try_fold(0_usize, |sum, (region, _)| sum.checked_add(self.intersection(region).len()));
        if covered != Some(self.len()) {
            return Err("some of its slices are missing".into());
        }
        if self.len().saturating_mul(dtype.size().unwrap_or(size_of::<Bytes>())) > limits::GRAPH_BYTES {
            return Err(format!("its shape {:?} is past the limit of 2 GiB for a graph", self.dims()));
        }
        let assembled = match dtype.size() {
            Some(width) => {
                let mut bytes = vec![0; self.len() * width];
                for (region, values) in pieces {
                    match values.as_bytes() {
                        Some(stored) => self.fill(&mut bytes, region, stored, width),
                        None => self.fill(&mut bytes, region, values.to_tensor()?.as_bytes()?, width),
                    }
                }
                Constant::packed(dtype, &self.dims(), bytes.into())?
            }
            None => {
                let mut strings = vec![Bytes::new(); self.len()];
                for (region, values) in pieces {
                    self.fill(&mut strings, region, values.to_tensor()?.values()?, 1);
                }
                Tensor::new(&self.dims(), strings)?.into()
            }
        };
        Ok(assembled)
    }

    /// Copies what `piece` shares with this region. An element takes `width` items.
    fn fill<T: Clone>(&self, target: &mut [T], piece: &Self, source: &[T], width: usize) {
        let shared = self.intersection(piece);
        let row = shared.row_len() * width;
        for (to, from) in shared.rows_within(self).zip(shared.rows_within(piece)) {
            target[to * width..][..row].clone_from_slice(&source[from * width..][..row]);
        }
    }
}
