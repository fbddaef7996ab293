//! Protobuf's wire format, a field at a time. Generated types would copy what we only carry, and drop unknown fields.

use prost::encoding::{WireType, decode_varint, encode_key, encode_varint, encoded_len_varint, key_len};

#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub(crate) enum WireError {
    #[error("the data ends in the middle of a field")]
    Truncated,
    #[error("the data is not a protobuf message of the expected kind")]
    Malformed,
}

#[derive(Debug, Clone, Copy)]
pub(crate) enum Payload<'a> {
    Varint(u64),
    Fixed32(u32),
    Fixed64(u64),
    Delimited(&'a [u8]),
}

#[derive(Debug, Clone, Copy)]
pub(crate) struct Field<'a> {
    pub number: u32,
    pub payload: Payload<'a>,
    /// The whole field, key included.
    pub raw: &'a [u8],
}

impl<'a> Field<'a> {
    #[inline]
    pub fn bytes(&self) -> Result<&'a [u8], WireError> {
        if let Payload::Delimited(bytes) = self.payload { Ok(bytes) } else { Err(WireError::Malformed) }
    }

    pub fn text(&self) -> Result<&'a str, WireError> {
        str::from_utf8(self.bytes()?).map_err(|_| WireError::Malformed)
    }

    pub fn varint(&self) -> Result<u64, WireError> {
        if let Payload::Varint(value) = self.payload { Ok(value) } else { Err(WireError::Malformed) }
    }
}

/// The fields of a message, in order. It ends after the first error.
pub(crate) fn fields(mut message: &[u8]) -> impl Iterator<Item = Result<Field<'_>, WireError>> {
    std::iter::from_fn(move || {
        if message.is_empty() {
            return None;
        }
        let field = first_field(message);
        message = field.map_or(&[], |field| &message[field.raw.len()..]);
        Some(field)
    })
}

#[inline(always)]
fn first_field(message: &[u8]) -> Result<Field<'_>, WireError> {
    let mut rest = message;
    let key = u32::try_from(varint(&mut rest)?).map_err(|_| WireError::Malformed)?;
    let payload = match key & 7 {
        _ if key >> 3 == 0 => return Err(WireError::Malformed),
        0 => Payload::Varint(varint(&mut rest)?),
        1 => Payload::Fixed64(u64::from_le_bytes(fixed(&mut rest)?)),
        2 => {
            let length = usize::try_from(varint(&mut rest)?).map_err(|_| WireError::Malformed)?;
            Payload::Delimited(rest.split_off(..length).ok_or(WireError::Truncated)?)
        }
        5 => Payload::Fixed32(u32::from_le_bytes(fixed(&mut rest)?)),
        _ => return Err(WireError::Malformed),
    };
    Ok(Field { number: key >> 3, payload, raw: &message[..message.len() - rest.len()] })
}

#[inline(always)]
pub(crate) fn varint(rest: &mut &[u8]) -> Result<u64, WireError> {
    if let &[small @ 0..0x80, ref tail @ ..] = *rest {
        *rest = tail;
        return Ok(small.into());
    }
    decode_varint(rest).map_err(|_| WireError::Truncated)
}

fn fixed<const N: usize>(rest: &mut &[u8]) -> Result<[u8; N], WireError> {
    let (bytes, tail) = rest.split_first_chunk().ok_or(WireError::Truncated)?;
    *rest = tail;
    Ok(*bytes)
}

/// The encoded size of a delimited field whose payload has `length` bytes.
pub(crate) fn delimited_len(number: u32, length: usize) -> usize {
    key_len(number) + encoded_len_varint(length as u64) + length
}

/// Starts a delimited field; `length` bytes must follow.
#[inline]
pub(crate) fn put_header(number: u32, length: usize, out: &mut Vec<u8>) {
    if let (0..16, 0..0x80) = (number, length) {
        return out.extend([(number as u8) << 3 | WireType::LengthDelimited as u8, length as u8]);
    }
    encode_key(number, WireType::LengthDelimited, out);
    encode_varint(length as u64, out);
}

pub(crate) fn put_delimited(number: u32, payload: &[u8], out: &mut Vec<u8>) {
    put_header(number, payload.len(), out);
    out.extend_from_slice(payload);
}
