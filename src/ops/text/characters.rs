//! The case, the length and the parts of each string.

use bytes::Bytes;

use super::{trim, utf8};
use crate::ops::copy::broadcast_to;
use crate::ops::declare::same_shape;
use crate::ops::{Call, Inference, Semantics, Sizes};
use crate::tensor::{Tensor, TensorResult};

pub(in crate::ops) const OPS: &[Semantics] = &[
    single!("StringLower", same_shape, |call, _| change_case(call, <[u8]>::to_ascii_lowercase, str::to_lowercase)),
    single!("StringUpper", same_shape, |call, _| change_case(call, <[u8]>::to_ascii_uppercase, str::to_uppercase)),
    single!("StringStrip", same_shape, |call, _| call.map_strings(|string| Ok(string.slice_ref(trim(string))))),
    single!("StringLength", same_shape, lengths),
    single!("Substr", substrings_shape, substrings),
];

fn change_case(call: &Call, ascii: fn(&[u8]) -> Vec<u8>, unicode: fn(&str) -> String) -> TensorResult<Tensor> {
    match call.text_attr("encoding")? {
        "" => call.rewrite_strings(|string| Ok(ascii(string))),
        // TensorFlow reads these as C strings.
        "utf-8" => call.rewrite_strings(|string| {
            let before_zero = string.split(|&byte| byte == 0).next().unwrap_or_default();
            Ok(unicode(utf8(before_zero)?).into_bytes())
        }),
        other => fail!("the encoding must be `utf-8` or empty, not `{other}`"),
    }
}

fn counts_characters(call: &Call) -> TensorResult<bool> {
    match call.text_attr("unit")? {
        "BYTE" => Ok(false),
        "UTF8_CHAR" => Ok(true),
        other => fail!("`{other}` is not a unit"),
    }
}

fn starts_character(byte: u8) -> bool {
    byte & 0xc0 != 0x80
}

fn lengths(call: &Call, _: &[usize]) -> TensorResult<Tensor> {
    let in_characters = counts_characters(call)?;
    call.map_strings(
        |string| Ok(string.iter().filter(|&&byte| !in_characters || starts_character(byte)).count() as i32),
    )
}

fn substrings_shape(node: &Inference) -> Option<Sizes> {
    node.sizes(0).broadcast(&node.sizes(1).merge(&node.sizes(2))?)
}

fn substrings(call: &Call, dims: &[usize]) -> TensorResult<Tensor> {
    let in_characters = counts_characters(call)?;
    let spread = |input: usize| broadcast_to(&call.inputs[input], dims);
    let (strings, starts, lengths) = (spread(0)?, spread(1)?.to_i64s()?, spread(2)?.to_i64s()?);
    let cut = |((string, start), length): ((&Bytes, i64), i64)| {
        let part = if in_characters { cut_characters(string, start, length) } else { cut_bytes(string, start, length) };
        let Some(part) = part else { fail!("the position {start} is outside a string") };
        Ok(part)
    };
    let parts = strings.values::<Bytes>()?.iter().zip(starts).zip(lengths).map(cut);
    Tensor::new(dims, parts.collect::<TensorResult<_>>()?)
}

/// A negative position counts from the end, which is itself a position.
fn position(given: i64, count: usize) -> Option<usize> {
    let from_start = if given < 0 { given + count as i64 } else { given };
    usize::try_from(from_start).ok().filter(|&position| position <= count)
}

/// A negative length takes all the rest.
fn cut_bytes(string: &Bytes, start: i64, length: i64) -> Option<Bytes> {
    let rest = string.slice(position(start, string.len())?..);
    Some(rest.slice(..rest.len().min(length as usize)))
}

/// A negative length takes nothing, and does not go with a negative position.
fn cut_characters(string: &Bytes, start: i64, length: i64) -> Option<Bytes> {
    if start < 0 && length < 0 {
        return None;
    }
    let mut borders: Vec<_> = (0..string.len()).filter(|&at| at == 0 || starts_character(string[at])).collect();
    let count = borders.len();
    borders.push(string.len());
    let first = position(start, count)?;
    let end = first.saturating_add(length.max(0) as usize).min(count);
    Some(string.slice(borders[first]..borders[end]))
}
