//! Ops that split each string of a vector into a row of a sparse tensor.

use bytes::Bytes;

use super::{is_space, trim_start};
use crate::ops::declare::require;
use crate::ops::sparse::{ragged_as_sparse, sparse_facts};
use crate::ops::{Attr, Call, Semantics};
use crate::tensor::{DType, Tensor, TensorResult, checked_len};

pub(in crate::ops) const OPS: &[Semantics] = &[
    Semantics::new("StringSplit", |_| Some(sparse_facts(Some(2))), split_at_any),
    Semantics::new("StringSplitV2", |_| Some(sparse_facts(Some(2))), split_at_separator),
];

fn split_each(call: &Call, split: impl Fn(&[u8]) -> Vec<&[u8]>) -> TensorResult<Vec<Tensor>> {
    call.valid(require(call.inputs[0].rank() == 1))?;
    let (mut tokens, mut lengths) = (Vec::<Bytes>::new(), Vec::new());
    for string in call.strings(0)? {
        let parts = split(string);
        checked_len(DType::STRING, &[tokens.len() + parts.len()])?;
        lengths.push(parts.len());
        tokens.extend(parts.into_iter().map(|part| string.slice_ref(part)));
    }
    ragged_as_sparse(Tensor::vector(tokens), &lengths)
}

/// Each byte of the delimiter splits. With none, each byte of a string is a token.
fn split_at_any(call: &Call) -> TensorResult<Vec<Tensor>> {
    let (delimiters, skips_empty) = (call.scalar_string(1)?, call.op.required("skip_empty", Attr::bool)?);
    split_each(call, |string| {
        if delimiters.is_empty() || string.is_empty() {
            return string.chunks(1).collect();
        }
        string.split(|byte| delimiters.contains(byte)).filter(|token| !(skips_empty && token.is_empty())).collect()
    })
}

/// Much like Python's `split`: an empty separator stands for any run of white space.
fn split_at_separator(call: &Call) -> TensorResult<Vec<Tensor>> {
    let separator = call.scalar_string(1)?;
    let most_splits = usize::try_from(call.op.required("maxsplit", Attr::int)?).unwrap_or(usize::MAX);
    if separator.is_empty() && most_splits > 0 {
        return split_each(call, |string| words(string, most_splits));
    }
    let finder = memchr::memmem::Finder::new(&separator);
    split_each(call, |string| {
        let (mut tokens, mut start) = (Vec::new(), 0);
        for end in finder.find_iter(string).take(most_splits) {
            tokens.push(&string[start..end]);
            start = end + separator.len();
        }
        tokens.push(&string[start..]);
        tokens
    })
}

fn words(string: &[u8], most_splits: usize) -> Vec<&[u8]> {
    let (mut words, mut rest) = (Vec::new(), trim_start(string));
    while !rest.is_empty() {
        let (word, after) = rest.split_at(rest.iter().position(is_space).unwrap_or(rest.len()));
        words.push(word);
        rest = trim_start(after);
        if words.len() == most_splits {
            words.push(rest);
            break;
        }
    }
    words
}
