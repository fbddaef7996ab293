//! Ops on strings.

pub(super) mod characters;
pub(super) mod csv;
pub(super) mod encodings;
pub(super) mod example;
mod fingerprint;
pub(super) mod hash;
pub(super) mod join;
pub(super) mod numbers;
pub(super) mod patterns;
pub(super) mod split;
pub(super) mod unicode;

use bytes::Bytes;

use super::{Attr, Call};
use crate::support::limits;
use crate::tensor::{DType, Element, Tensor, TensorResult, checked_len};

impl Call<'_> {
    fn strings(&self, input: usize) -> TensorResult<&[Bytes]> {
        self.inputs[input].values()
    }

    /// An input that must be a single string.
    pub(super) fn scalar_string(&self, input: usize) -> TensorResult<Bytes> {
        ensure!(self.inputs[input].rank() == 0, "input {input} must be a single string");
        self.inputs[input].item()
    }

    fn text_attr(&self, name: &str) -> TensorResult<&str> {
        self.op.required(name, Attr::string)
    }

    /// A value for each string of input 0.
    fn map_strings<R: Element>(&self, apply: impl FnMut(&Bytes) -> TensorResult<R>) -> TensorResult<Tensor> {
        Tensor::new(self.inputs[0].dims(), self.strings(0)?.iter().map(apply).collect::<TensorResult<_>>()?)
    }

    /// A new string for each string of input 0.
    fn rewrite_strings(&self, mut rewrite: impl FnMut(&Bytes) -> TensorResult<Vec<u8>>) -> TensorResult<Tensor> {
        let mut texts = Texts::default();
        for string in self.strings(0)? {
            texts.push(rewrite(string)?)?;
        }
        texts.into_tensor(self.inputs[0].dims())
    }
}

/// Strings that are being made, within the limit on a tensor's size.
#[derive(Default)]
pub(super) struct Texts {
    strings: Vec<Bytes>,
    bytes: usize,
}

impl Texts {
    fn make_room(&mut self, length: usize) -> TensorResult<()> {
        self.bytes = self.bytes.saturating_add(length);
        checked_len(DType::STRING, &[self.strings.len() + 1])?;
        check_length(self.bytes)
    }

    fn len(&self) -> usize {
        self.strings.len()
    }

    fn push(&mut self, string: impl Into<Bytes>) -> TensorResult<()> {
        let string = string.into();
        self.make_room(string.len())?;
        self.strings.push(string);
        Ok(())
    }

    pub fn push_joined(&mut self, parts: &[&[u8]], separator: &[u8]) -> TensorResult<()> {
        let separators = parts.len().saturating_sub(1).saturating_mul(separator.len());
        self.make_room(parts.iter().map(|part| part.len()).fold(separators, usize::saturating_add))?;
        self.strings.push(parts.join(separator).into());
        Ok(())
    }

    pub fn into_tensor(self, dims: &[usize]) -> TensorResult<Tensor> {
        Tensor::new(dims, self.strings)
    }
}

fn check_length(bytes: usize) -> TensorResult<()> {
    ensure!(bytes <= limits::TENSOR_BYTES, "the strings are past the limit of {} bytes", limits::TENSOR_BYTES);
    Ok(())
}

fn utf8(string: &[u8]) -> TensorResult<&str> {
    let Ok(text) = str::from_utf8(string) else { fail!("a string is not valid UTF-8") };
    Ok(text)
}

/// C's `isspace`. Unlike Rust's, it counts the vertical tab.
fn is_space(byte: &u8) -> bool {
    byte.is_ascii_whitespace() || *byte == 0x0b
}

fn trim_start(string: &[u8]) -> &[u8] {
    &string[string.iter().take_while(|byte| is_space(byte)).count()..]
}

fn trim(string: &[u8]) -> &[u8] {
    let rest = trim_start(string);
    &rest[..rest.len() - rest.iter().rev().take_while(|byte| is_space(byte)).count()]
}
