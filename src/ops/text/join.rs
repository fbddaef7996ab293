//! Ops that join strings.

use bytes::Bytes;

use super::Texts;
use crate::ops::copy::transpose;
use crate::ops::declare::{index_tensor, joined, require, to_dim, wrap_index};
use crate::ops::gather::slice_shape;
use crate::ops::sparse::row_ranges;
use crate::ops::{Attr, Call, Fact, Inference, Semantics, Size, Sizes};
use crate::tensor::{DType, Shape, Tensor, TensorResult, checked_len};

pub(in crate::ops) const OPS: &[Semantics] = &[
    single!("StringJoin", joined_shape, join),
    single!("ReduceJoin", reduced_shape, reduce),
    single!("UnsortedSegmentJoin", segments_shape, join_segments),
    Semantics::new(
        "StringNGrams",
        |node| Some(vec![Fact::shaped(Shape::new([None])), Fact::sized(node.sizes(1))]),
        grams,
    ),
];

/// The inputs are scalars, or have one shape.
fn joined_shape(node: &Inference) -> Option<Sizes> {
    let mut others = node.inputs.iter().map(Fact::sizes).filter(|sizes| sizes.rank() != Some(0)).peekable();
    if others.peek().is_none() {
        return Some(Sizes::new([]));
    }
    others.try_fold(Sizes::UNKNOWN, |shared, sizes| shared.merge(&sizes))
}

fn join(call: &Call, dims: &[usize]) -> TensorResult<Tensor> {
    let separator = call.text_attr("separator")?.as_bytes();
    let columns = (0..call.inputs.len()).map(|input| call.strings(input)).collect::<TensorResult<Vec<_>>>()?;
    let mut texts = Texts::default();
    for index in 0..checked_len(DType::STRING, dims)? {
        let parts: Vec<_> = columns.iter().map(|column| &column[index % column.len()][..]).collect();
        texts.push_joined(&parts, separator)?;
    }
    texts.into_tensor(dims)
}

fn reduced_axes(node: &Inference) -> Option<Vec<usize>> {
    let (rank, mut axes) = (node.shape(0).rank()?, Vec::new());
    for axis in node.inputs[1].ints()? {
        let axis = wrap_index(axis, rank)?;
        require(!axes.contains(&axis))?;
        axes.push(axis);
    }
    Some(axes)
}

fn reduced_shape(node: &Inference) -> Option<Sizes> {
    let (reduced, keeps) = (reduced_axes(node)?, node.op.attr("keep_dims")?.bool()?);
    let size = |(axis, size)| if reduced.contains(&axis) { keeps.then_some(Size::ONE) } else { Some(size) };
    Some(node.axes(0)?.into_iter().enumerate().filter_map(size).collect())
}

fn reduce(call: &Call, dims: &[usize]) -> TensorResult<Tensor> {
    let (input, reduced) = (&call.inputs[0], call.checked(reduced_axes)?);
    // The axis that is named first is joined first.
    let kept = (0..input.rank()).filter(|axis| !reduced.contains(axis));
    let ordered = transpose(input, &kept.chain(reduced.iter().rev().copied()).collect::<Vec<_>>())?;
    let parts: Vec<_> = ordered.values::<Bytes>()?.iter().map(|part| &part[..]).collect();
    let (count, separator) = (checked_len(DType::STRING, dims)?, call.text_attr("separator")?.as_bytes());
    let (width, mut texts) = (parts.len() / count.max(1), Texts::default());
    for index in 0..count {
        texts.push_joined(&parts[index * width..][..width], separator)?;
    }
    texts.into_tensor(dims)
}

fn segments_shape(node: &Inference) -> Option<Shape> {
    Some(joined(&[&[to_dim(node.scalar(2)?)?], slice_shape(node.shape(0), node.shape(1))?.dims()?]))
}

fn join_segments(call: &Call, dims: &[usize]) -> TensorResult<Tensor> {
    let (segments, strings) = (call.indices(1, dims[0])?, call.strings(0)?);
    let mut groups: Vec<Vec<&[u8]>> = vec![Vec::new(); checked_len(DType::STRING, dims)?];
    let width = strings.len() / segments.len().max(1);
    for (index, string) in strings.iter().enumerate() {
        let group = &mut groups[segments[index / width] * width + index % width];
        // TensorFlow puts no separator after an empty beginning.
        if !group.is_empty() || !string.is_empty() {
            group.push(string);
        }
    }
    let (separator, mut texts) = (call.text_attr("separator")?.as_bytes(), Texts::default());
    groups.iter().try_for_each(|parts| texts.push_joined(parts, separator))?;
    texts.into_tensor(dims)
}

/// How `StringNGrams` spells a window on a padded row.
struct Spelling<'a> {
    left_pad: &'a [u8],
    right_pad: &'a [u8],
    separator: &'a [u8],
}

impl Spelling<'_> {
    fn push_windows(&self, row: &[Bytes], width: usize, padding: usize, texts: &mut Texts) -> TensorResult<()> {
        let padded_len = row.len().saturating_add(padding.saturating_mul(2));
        let Some(shifts) = padded_len.checked_sub(width) else { return Ok(()) };
        checked_len(DType::STRING, &[shifts.saturating_add(1), width])?;
        let mut padded = vec![self.left_pad; padding];
        padded.extend(row.iter().map(|word| &word[..]));
        padded.resize(padded_len, self.right_pad);
        padded.windows(width).try_for_each(|window| texts.push_joined(window, self.separator))
    }
}

fn grams(call: &Call) -> TensorResult<Vec<Tensor>> {
    let (words, splits) = (call.strings(0)?, &call.inputs[1]);
    call.valid(require(call.inputs[0].rank() == 1))?;
    let text = |name| call.text_attr(name).map(str::as_bytes);
    let spelling =
        Spelling { left_pad: text("left_pad")?, right_pad: text("right_pad")?, separator: text("separator")? };
    let widths = call.op.required("ngram_widths", Attr::ints)?;
    ensure!(widths.iter().all(|&width| width > 0), "the widths must be positive");
    // A negative width pads as far as each n-gram allows.
    let padding = usize::try_from(call.op.required("pad_width", Attr::int)?).ok();
    let keeps_short_rows = call.op.required("preserve_short_sequences", Attr::bool)?;

    let rows = row_ranges(splits, words.len())?;
    // With no words at all, there are no n-grams of padding either.
    if words.is_empty() {
        return Ok(call.inputs.to_vec());
    }
    let (mut texts, mut ends) = (Texts::default(), vec![0]);
    for range in rows {
        let (row, before) = (&words[range], texts.len());
        for width in widths.iter().map(|&width| width as usize) {
            spelling.push_windows(row, width, padding.unwrap_or(width).min(width - 1), &mut texts)?;
        }
        if keeps_short_rows && texts.len() == before && !row.is_empty() {
            let padding = call.valid(padding)?;
            spelling.push_windows(row, row.len().saturating_add(padding.saturating_mul(2)), padding, &mut texts)?;
        }
        ends.push(texts.len());
    }
    let count = texts.len();
    Ok(vec![texts.into_tensor(&[count])?, index_tensor(splits.dtype(), splits.dims(), &ends)?])
}
