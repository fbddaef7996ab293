//! Wire bytes to text, laid out as TensorFlow's C++ tools print it.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Write};

use smallvec::SmallVec;

use super::schema::{Encoding, Field, Kind, Message, Number};
use crate::support::limits;
use crate::support::wire::{self, Payload, WireError};
use crate::support::words::with_article;

const TENSOR: &str = "tensorflow.TensorProto";
/// The dtype and the shape come first in a tensor.
const LAST_TENSOR_HEAD_FIELD: u32 = 2;
const MAP_KEY_FIELD: u32 = 1;
const ESCAPED_AT_ONCE: usize = 16 * 1024;

/// Takes a message's wire bytes and passes on its text. It holds one top-level field at a time.
pub(crate) struct TextWriter<'a> {
    out: &'a mut dyn Write,
    message: &'static Message,
    largest_tensor: Option<usize>,
    pending: Vec<u8>,
    /// Fields that text has no name for, by message and number.
    unknown: BTreeSet<(&'static str, u32)>,
}

impl Write for TextWriter<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let mut pending = std::mem::take(&mut self.pending);
        pending.extend_from_slice(bytes);
        let mut printed = 0;
        for field in wire::fields(&pending).map_while(Result::ok) {
            self.fields(self.message, field.raw, 0)?;
            printed += field.raw.len();
        }
        pending.drain(..printed);
        self.pending = pending;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.out.flush()
    }
}

impl<'a> TextWriter<'a> {
    /// A tensor of more than `largest_tensor` bytes is printed without its values.
    pub fn new(out: &'a mut dyn Write, message: &str, largest_tensor: Option<usize>) -> io::Result<Self> {
        let message = Message::named(message).ok_or_else(|| io::Error::other(format!("the schema lacks {message}")))?;
        Ok(Self { out, message, largest_tensor, pending: Vec::new(), unknown: BTreeSet::new() })
    }

    /// Checks that the message was whole, and adds a warning for each field that could not be printed.
    pub fn finish(self, warnings: &mut Vec<String>) -> io::Result<()> {
        wire::fields(&self.pending).next().transpose().map_err(io::Error::other)?;
        warnings.extend(self.unknown.iter().map(|(message, number)| {
            format!(
                "left out field {number} of {}, which has no known name; a binary file keeps it",
                with_article(message)
            )
        }));
        Ok(())
    }

    fn fields(&mut self, message: &'static Message, bytes: &[u8], depth: usize) -> io::Result<()> {
        let malformed = |_| io::Error::other(format!("the graph holds a malformed {}", message.name));
        let mut present: SmallVec<[(&Field, Payload<'_>); 8]> = SmallVec::new();
        for stored in wire::fields(bytes) {
            let stored = stored.map_err(malformed)?;
            let Some(field) = message.fields.iter().find(|field| field.number == stored.number) else {
                self.unknown.insert((&message.name, stored.number));
                continue;
            };
            present.push((field, stored.payload));
        }
        // Of the fields of a `oneof`, the last one counts.
        let mut chosen = [0; u64::BITS as usize];
        present.iter().for_each(|(field, _)| chosen[field.slot.ilog2() as usize] = field.number);
        present.retain(|(field, _)| chosen[field.slot.ilog2() as usize] == field.number);
        present.sort_by_key(|(field, _)| field.number);

        let elided = message.full_name == TENSOR && self.largest_tensor.is_some_and(|most| bytes.len() > most);
        for group in present.chunk_by(|a, b| a.0.number == b.0.number) {
            let (field, last) = group[group.len() - 1];
            let payloads = || group.iter().map(|(_, payload)| *payload);
            let parts = || payloads().map(|payload| delimited(payload).map_err(malformed));
            match field.kind {
                _ if elided && field.number > LAST_TENSOR_HEAD_FIELD => {}
                Kind::Message(_) if field.is_map => {
                    let entries = parts().map(|entry| entry.map(|entry| (map_key(entry), entry)));
                    for entry in entries.collect::<io::Result<BTreeMap<_, _>>>()?.into_values() {
                        self.value(field, Payload::Delimited(entry), depth)?;
                    }
                }
                _ if field.repeated => payloads().try_for_each(|payload| self.value(field, payload, depth))?,
                Kind::Message(_) if group.len() > 1 => {
                    let merged = parts().collect::<io::Result<Vec<_>>>()?.concat();
                    self.value(field, Payload::Delimited(&merged), depth)?;
                }
                _ => self.value(field, last, depth)?,
            }
        }
        if elided {
            self.start_line(depth, "# The values are left out.\n")?;
        }
        Ok(())
    }

    fn value(&mut self, field: &Field, payload: Payload<'_>, depth: usize) -> io::Result<()> {
        let malformed = || io::Error::other(format!("the graph holds a malformed `{}` field", field.name));
        match (&field.kind, payload) {
            (Kind::Message(_), _) if depth == limits::NESTING => {
                Err(io::Error::other(format!("messages nest past the limit of {}", limits::NESTING)))
            }
            (Kind::Message(index), Payload::Delimited(bytes)) => {
                self.start_line(depth, &field.name)?;
                self.out.write_all(b" {\n")?;
                self.fields(Message::at(*index), bytes, depth + 1)?;
                self.start_line(depth, "}\n")
            }
            (Kind::String | Kind::Bytes, Payload::Delimited([])) if !field.keeps_default => Ok(()),
            (Kind::String | Kind::Bytes, Payload::Delimited(bytes)) => {
                self.start_line(depth, &field.name)?;
                self.out.write_all(b": \"")?;
                bytes.chunks(ESCAPED_AT_ONCE).try_for_each(|chunk| self.out.write_all(&escaped(chunk)))?;
                self.out.write_all(b"\"\n")
            }
            (Kind::Number(kind), Payload::Delimited(mut packed)) if field.repeated => {
                while !packed.is_empty() {
                    let bits = next_packed(&mut packed, kind.encoding()).ok_or_else(malformed)?;
                    self.number(field, kind, bits, depth)?;
                }
                Ok(())
            }
            (Kind::Number(kind), _) => match (kind.encoding(), payload) {
                (Encoding::Varint | Encoding::ZigZag, Payload::Varint(bits))
                | (Encoding::Fixed64, Payload::Fixed64(bits)) => self.number(field, kind, bits, depth),
                (Encoding::Fixed32, Payload::Fixed32(bits)) => self.number(field, kind, bits.into(), depth),
                _ => Err(malformed()),
            },
            _ => Err(malformed()),
        }
    }

    fn number(&mut self, field: &Field, kind: &Number, bits: u64, depth: usize) -> io::Result<()> {
        if bits == 0 && !field.keeps_default {
            return Ok(());
        }
        self.start_line(depth, &field.name)?;
        match kind {
            Number::Float => {
                let value = f32::from_bits(bits as u32);
                writeln!(self.out, ": {}", float(value.into(), [6, 9], |read| read as f32 == value))
            }
            Number::Double => {
                let value = f64::from_bits(bits);
                writeln!(self.out, ": {}", float(value, [15, 17], |read| read == value))
            }
            Number::Bool => writeln!(self.out, ": {}", bits != 0),
            Number::Enum { values, .. } => match values.iter().find(|(_, number)| *number == bits as i32) {
                Some((name, _)) => writeln!(self.out, ": {name}"),
                None => writeln!(self.out, ": {}", bits as i32),
            },
            Number::Integer { encoding: Encoding::ZigZag, .. } => {
                writeln!(self.out, ": {}", (bits >> 1) as i64 ^ -((bits & 1) as i64))
            }
            Number::Integer { bits: 32, signed: true, .. } => writeln!(self.out, ": {}", bits as i32),
            Number::Integer { bits: 32, .. } => writeln!(self.out, ": {}", bits as u32),
            Number::Integer { signed: true, .. } => writeln!(self.out, ": {}", bits as i64),
            Number::Integer { .. } => writeln!(self.out, ": {bits}"),
        }
    }

    fn start_line(&mut self, depth: usize, text: &str) -> io::Result<()> {
        self.out.write_all(&[b' '; 2 * limits::NESTING][..2 * depth])?;
        self.out.write_all(text.as_bytes())
    }
}

fn delimited(payload: Payload<'_>) -> Result<&[u8], WireError> {
    if let Payload::Delimited(bytes) = payload { Ok(bytes) } else { Err(WireError::Malformed) }
}

/// Orders the entries of a map, whether its keys are numbers or strings.
fn map_key(entry: &[u8]) -> (u64, &[u8]) {
    let key = wire::fields(entry).map_while(Result::ok).filter(|field| field.number == MAP_KEY_FIELD).last();
    match key.map(|field| field.payload) {
        Some(Payload::Delimited(text)) => (0, text),
        Some(Payload::Varint(number) | Payload::Fixed64(number)) => (number, &[]),
        Some(Payload::Fixed32(number)) => (number.into(), &[]),
        None => (0, &[]),
    }
}

fn next_packed(rest: &mut &[u8], encoding: Encoding) -> Option<u64> {
    match encoding {
        Encoding::Varint | Encoding::ZigZag => wire::varint(rest).ok(),
        Encoding::Fixed32 => Some(u32::from_le_bytes(rest.split_off(..4)?.try_into().ok()?).into()),
        Encoding::Fixed64 => Some(u64::from_le_bytes(rest.split_off(..8)?.try_into().ok()?)),
    }
}

fn escaped(bytes: &[u8]) -> Vec<u8> {
    let mut text = Vec::with_capacity(4 * bytes.len());
    for &byte in bytes {
        match byte {
            b'\n' => text.extend(b"\\n"),
            b'\r' => text.extend(b"\\r"),
            b'\t' => text.extend(b"\\t"),
            b'"' | b'\'' | b'\\' => text.extend([b'\\', byte]),
            b' '..=b'~' => text.push(byte),
            _ => text.extend([b'\\', b'0' + (byte >> 6), b'0' + (byte >> 3 & 7), b'0' + (byte & 7)]),
        }
    }
    text
}

/// C's `%g` with the `few` digits that usually do, or else the `many` that always read back as `is_exact`.
fn float(value: f64, [few, many]: [usize; 2], is_exact: impl Fn(f64) -> bool) -> String {
    let scientific = |digits: usize| format!("{value:.*e}", digits - 1);
    let digits = if scientific(few).parse().is_ok_and(is_exact) { few } else { many };
    let text = scientific(digits);
    let Some((mantissa, Ok(exponent))) = text.split_once('e').map(|(head, tail)| (head, tail.parse::<i32>())) else {
        return text.to_lowercase();
    };
    let trimmed = |number: &str| match number.contains('.') {
        true => number.trim_end_matches('0').trim_end_matches('.').to_owned(),
        false => number.to_owned(),
    };
    if (-4..digits as i32).contains(&exponent) {
        trimmed(&format!("{value:.*}", (digits as i32 - 1 - exponent) as usize))
    } else {
        format!("{}e{exponent:+03}", trimmed(mantissa))
    }
}
