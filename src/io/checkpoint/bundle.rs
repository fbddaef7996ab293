//! The tensor bundle: a table in `PREFIX.index` that points into `PREFIX.data-00000-of-00002` and its fellows.

use std::ops::RangeInclusive;

use bytes::Bytes;
use prost::Message;
use tensorflow_protos::bundle_header_proto::Endianness;
use tensorflow_protos::{BundleEntryProto, BundleHeaderProto, DataType, TensorProto, TensorSliceProto};

use super::region::{Region, extents};
use super::{Encoding, File, Piece, Problem, Stored, Tensors, damaged};
use crate::Result;
use crate::support::{HashMap, limits, wire};
use crate::tensor::{Constant, DType, Shape, Tensor};

/// Starts the key of one slice of a partitioned tensor.
const SLICE_MARK: u8 = 0;
/// The floats of 8 bits and fewer, and the integers of 4 and 2. Each value takes a byte, and we only carry them.
const NARROW_DTYPES: RangeInclusive<i32> = DataType::DtFloat8E5m2 as i32..=DataType::DtFloat4E2m1fn as i32;

/// Lists the tensors of an index. `shard` opens a data file, given its number and how many there are.
pub(super) fn read(
    index: &File,
    entries: &[(Vec<u8>, Bytes)],
    shard: impl Fn(i32, i32) -> Result<File>,
) -> Result<Tensors> {
    let in_index = |problem| index.error(problem);
    let Some(((_, header), entries)) = entries.split_first().filter(|((key, _), _)| key.is_empty()) else {
        return Err(in_index(damaged("it has no header")));
    };
    let header = BundleHeaderProto::decode(header.clone()).map_err(damaged).map_err(in_index)?;
    if header.endianness() == Endianness::Big {
        return Err(in_index("the checkpoint is big-endian; restore it and save it again on this machine".into()));
    }
    if header.num_shards > limits::SHARDS {
        return Err(in_index(damaged(format_args!("it claims more than the limit of {} shards", limits::SHARDS))));
    }
    let shards = (0..header.num_shards).map(|number| shard(number, header.num_shards)).collect::<Result<Vec<_>>>()?;
    let decode = |entry: &Bytes| BundleEntryProto::decode(entry.clone()).map_err(damaged).map_err(in_index);
    let piece = |entry: &BundleEntryProto, region| -> Result<Piece> {
        let shard =
            shards.get(entry.shard_id as usize).ok_or_else(|| in_index(damaged("it names an unknown shard")))?;
        let bytes = shard.bytes.get(entry.offset as usize..).and_then(|rest| rest.get(..entry.size as usize));
        let bytes = bytes.ok_or_else(|| shard.error(damaged("it is shorter than its index says")))?;
        let file = File { name: shard.name.clone(), bytes: shard.bytes.slice_ref(bytes) };
        Ok(Piece { region, file, encoding: Encoding::Bundle { checksum: entry.crc32c } })
    };

    let is_slice = |(key, _): &&(Vec<u8>, Bytes)| key.first() == Some(&SLICE_MARK);
    let mut slices: HashMap<&[u8], &Bytes> = entries.iter().filter(is_slice).map(|(key, it)| (&key[..], it)).collect();
    let mut tensors = Tensors::default();
    for (key, entry) in entries.iter().filter(|entry| !is_slice(entry)) {
        let entry = decode(entry)?;
        let mut stored = Stored::new(entry.dtype, entry.shape.as_ref()).map_err(in_index)?;
        if entry.slices.is_empty() {
            stored.pieces.push(piece(&entry, Region::whole(&stored.dims))?);
        }
        for slice in &entry.slices {
            let region = Region::from_proto(slice, &stored.dims).map_err(in_index)?;
            let part =
                slices.remove(&slice_key(key, slice)[..]).ok_or_else(|| in_index(damaged("a slice is missing")))?;
            stored.pieces.push(piece(&decode(part)?, region)?);
        }
        tensors.insert(String::from_utf8_lossy(key).into(), stored);
    }
    Ok(tensors)
}

/// Checks stored bytes against their checksum, and wraps them without a copy.
pub(super) fn values(dtype: DType, dims: &[usize], bytes: &Bytes, checksum: u32) -> Result<Constant, Problem> {
    let check = |found| {
        if super::table::agrees(found, checksum) { Ok(()) } else { Err(damaged("the values fail their checksum")) }
    };
    if dtype.size().is_some() {
        check(crc32c::crc32c(bytes))?;
        return Ok(Constant::packed(dtype, dims, bytes.clone())?);
    }
    if NARROW_DTYPES.contains(&dtype.number()) {
        check(crc32c::crc32c(bytes))?;
        if bytes.len() != dims.iter().product::<usize>() {
            return Err(damaged("the values disagree with their shape"));
        }
        let (tensor_shape, tensor_content) = (Some(Shape::known(dims).to_proto()), bytes.clone());
        let proto = TensorProto { dtype: dtype.number(), tensor_shape, tensor_content, ..Default::default() };
        return Ok(Constant::from_message(&proto)?);
    }
    if dtype != DType::STRING {
        return Err(format!("values of type {dtype} cannot be read"));
    }
    // The lengths come first, then four bytes of their own checksum, then the strings.
    let malformed = || damaged("the strings disagree with their lengths");
    let mut rest = &bytes[..];
    let lengths = (0..dims.iter().product()).map(|_: usize| wire::varint(&mut rest).map_err(|_| malformed()));
    let lengths = lengths.collect::<Result<Vec<_>, _>>()?;
    let of_lengths = lengths.iter().fold(0, |sum, &length| crc32c::crc32c_append(sum, &(length as u32).to_le_bytes()));
    check(crc32c::crc32c_append(of_lengths, rest))?;
    rest.split_off(..4).ok_or_else(malformed)?;
    let strings = lengths.iter().map(|&length| Some(bytes.slice_ref(rest.split_off(..length as usize)?)));
    Ok(Tensor::new(dims, strings.collect::<Option<_>>().ok_or_else(malformed)?)?.into())
}

/// The name, the rank and the extents, each in an encoding whose bytes sort as its values do.
fn slice_key(name: &[u8], slice: &TensorSliceProto) -> Vec<u8> {
    let mut key = vec![SLICE_MARK];
    for &byte in name {
        key.push(byte);
        key.extend(matches!(byte, 0 | 0xFF).then_some(!byte));
    }
    key.extend([0, 1]);
    match slice.extent.len() {
        0 => key.push(0),
        rank => key.extend([1, rank as u8]),
    }
    for number in extents(slice).flat_map(<[i64; 2]>::from) {
        // Each byte holds seven bits of the signed number, and adds one to a leading run of set bits.
        let magnitude_bits = i64::BITS - (number ^ number >> 63).leading_zeros();
        let length = magnitude_bits as usize / 7 + 1;
        let marked = i128::from(number) ^ ((1 << length) - 1) << (7 * length);
        key.extend(&marked.to_be_bytes()[size_of::<i128>() - length..]);
    }
    key
}
