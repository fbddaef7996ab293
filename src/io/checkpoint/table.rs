//! The sorted table, in LevelDB's layout, that both checkpoint formats are built on.

use bytes::Bytes;

use super::{Problem, damaged};
use crate::support::wire;

/// The last bytes of every table.
pub(crate) const MAGIC: [u8; 8] = 0xdb47_7524_8b80_fb57_u64.to_le_bytes();
const FOOTER_BYTES: usize = 48;
const UNCOMPRESSED: u8 = 0;
const SNAPPY: u8 = 1;
/// Snappy expands at most 22 times, and keys share a prefix with at most 15 others. More than this is damage.
const MOST_GROWTH: usize = 32;

/// Every key and value. A value points into `file` unless its block is compressed.
pub(super) fn entries(file: &Bytes) -> Result<Vec<(Vec<u8>, Bytes)>, Problem> {
    let Some(footer) = file.last_chunk::<FOOTER_BYTES>().filter(|footer| footer.ends_with(&MAGIC)) else {
        let advice = if file.ends_with(&MAGIC) { None } else { crate::io::foreign::by_content(file) };
        return Err(advice.unwrap_or("this is not a checkpoint, or it is truncated").into());
    };
    let mut footer = &footer[..];
    let _filters = extent(&mut footer)?;
    let mut found = Vec::new();
    let mut read_up_to = 0;
    for (_, pointer) in block_entries(&block(file, extent(&mut footer)?)?)? {
        let (offset, size) = extent(&mut &pointer[..])?;
        if offset < read_up_to {
            return Err(damaged("its blocks overlap"));
        }
        found.extend(block_entries(&block(file, (offset, size))?)?);
        read_up_to = offset + size;
    }
    Ok(found)
}

/// Whether a computed checksum is the stored one. A fuzzer cannot forge one, and would never get past this.
pub(super) fn agrees(computed: u32, stored: u32) -> bool {
    cfg!(fuzzing) || masked(computed) == stored
}

/// TensorFlow rotates a checksum before storing it, since stored checksums are themselves checksummed.
fn masked(checksum: u32) -> u32 {
    checksum.rotate_right(15).wrapping_add(0xa282_ead8)
}

fn number(rest: &mut &[u8]) -> Result<usize, Problem> {
    wire::varint(rest).ok().and_then(|value| value.try_into().ok()).ok_or_else(|| damaged("a size is cut short"))
}

fn extent(rest: &mut &[u8]) -> Result<(usize, usize), Problem> {
    Ok((number(rest)?, number(rest)?))
}

/// A block is followed by a byte for its compression, and by the checksum of both.
fn block(file: &Bytes, (offset, size): (usize, usize)) -> Result<Bytes, Problem> {
    let parts = file.get(offset..).and_then(|rest| rest.split_at_checked(size));
    let Some((stored, &[compression, a, b, c, d, ..])) = parts else {
        return Err(damaged("a block lies past the end of the file"));
    };
    if !agrees(crc32c::crc32c(&file[offset..=offset + size]), u32::from_le_bytes([a, b, c, d])) {
        return Err(damaged("a block fails its checksum"));
    }
    match compression {
        UNCOMPRESSED => Ok(file.slice_ref(stored)),
        SNAPPY if snap::raw::decompress_len(stored).is_ok_and(|length| length / MOST_GROWTH <= size) => {
            snap::raw::Decoder::new().decompress_vec(stored).map(Bytes::from).map_err(damaged)
        }
        _ => Err(damaged("a block cannot be decompressed")),
    }
}

/// An entry spells only what its key adds to a prefix of the previous one. A list of offsets ends the block.
fn block_entries(block: &Bytes) -> Result<Vec<(Vec<u8>, Bytes)>, Problem> {
    let malformed = || damaged("a block is malformed");
    let (body, offset_count) = block.split_last_chunk().ok_or_else(malformed)?;
    let end = body.len().checked_sub((u32::from_le_bytes(*offset_count) as usize).saturating_mul(4));
    let mut rest = &body[..end.ok_or_else(malformed)?];
    let (mut entries, mut key, mut key_bytes) = (Vec::new(), Vec::new(), 0);
    while !rest.is_empty() {
        let (shared, added, value_length) = (number(&mut rest)?, number(&mut rest)?, number(&mut rest)?);
        key_bytes += key.get(..shared).ok_or_else(malformed)?.len();
        if key_bytes / MOST_GROWTH > block.len() {
            return Err(malformed());
        }
        key.truncate(shared);
        key.extend(rest.split_off(..added).ok_or_else(malformed)?);
        entries.push((key.clone(), block.slice_ref(rest.split_off(..value_length).ok_or_else(malformed)?)));
    }
    Ok(entries)
}

#[cfg(test)]
pub(super) mod tests {
    use prost::encoding::encode_varint;

    use super::*;

    /// Appends a block of these entries, and returns the pointer to it.
    fn put_block(file: &mut Vec<u8>, entries: &[(Vec<u8>, Bytes)], compression: u8) -> Vec<u8> {
        let (mut block, mut pointer) = (Vec::new(), Vec::new());
        for (key, value) in entries {
            [0, key.len(), value.len()].iter().for_each(|&size| encode_varint(size as u64, &mut block));
            block.extend([&key[..], value].concat());
        }
        block.extend([0, 0, 0, 0, 1, 0, 0, 0]);
        if compression == SNAPPY {
            block = snap::raw::Encoder::new().compress_vec(&block).unwrap();
        }
        [file.len(), block.len()].iter().for_each(|&size| encode_varint(size as u64, &mut pointer));
        block.push(compression);
        file.extend([&block[..], &masked(crc32c::crc32c(&block)).to_le_bytes()].concat());
        pointer
    }

    /// A table with a compressed block for each entry.
    pub fn table_of(entries: &[(Vec<u8>, Bytes)]) -> Bytes {
        let mut file = Vec::new();
        let index: Vec<_> =
            entries.chunks(1).map(|one| (one[0].0.clone(), put_block(&mut file, one, SNAPPY).into())).collect();
        let mut footer = [vec![0, 0], put_block(&mut file, &index, UNCOMPRESSED)].concat();
        footer.resize(FOOTER_BYTES - MAGIC.len(), 0);
        [file, footer, MAGIC.into()].concat().into()
    }

    #[test]
    fn compressed_blocks_are_read() {
        let stored = [(b"a".to_vec(), Bytes::from(vec![7; 5000])), (b"b".to_vec(), Bytes::new())];
        assert_eq!(entries(&table_of(&stored)).unwrap(), stored);
    }

    #[test]
    fn keys_that_would_grow_quadratically_are_refused() {
        let first = [&[0, 0xE8, 7, 0][..], &[b'k'; 1000]].concat();
        let block = [first, [0xE8, 7, 0, 0].repeat(1000), vec![0; 4]].concat();
        assert!(block_entries(&block.into()).unwrap_err().contains("malformed"));
    }
}
