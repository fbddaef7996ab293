//! Ops that hash strings, as a rule into buckets.

use std::num::Wrapping;

use bytes::Bytes;
use siphasher::sip::SipHasher24;

use super::fingerprint::{self, little_endian, shift_mix};
use crate::ops::declare::{require, same_shape};
use crate::ops::{Attr, Call, Inference, Semantics, Size, Sizes};
use crate::tensor::{DType, Tensor, TensorResult};

pub(in crate::ops) const OPS: &[Semantics] = &[
    single!("StringToHashBucket", same_shape, |call, _| buckets(call, murmur_hash)),
    single!("StringToHashBucketFast", same_shape, |call, _| buckets(call, fast_hash)),
    single!("StringToHashBucketStrong", same_shape, |call, _| {
        let key = call.valid(call.op.required("key", Attr::ints)?.try_into().ok())?;
        buckets(call, |string| strong_hash(key, string))
    }),
    single!("Fingerprint", fingerprints_shape, fingerprints),
];

const MURMUR_FACTOR: Wrapping<u64> = Wrapping(0xc6a4_a793_5bd1_e995);
const MURMUR_SEED: Wrapping<u64> = Wrapping(0xde_cafc_affe);

pub(in crate::ops) fn fast_hash(bytes: &[u8]) -> u64 {
    fingerprint::fingerprint(bytes)
}

pub(in crate::ops) fn strong_hash(key: [i64; 2], bytes: &[u8]) -> u64 {
    SipHasher24::new_with_keys(key[0] as u64, key[1] as u64).hash(bytes)
}

fn murmur_step(state: Wrapping<u64>, word: Wrapping<u64>) -> Wrapping<u64> {
    (state ^ (shift_mix(word * MURMUR_FACTOR) * MURMUR_FACTOR)) * MURMUR_FACTOR
}

fn murmur_end(state: Wrapping<u64>) -> u64 {
    shift_mix(shift_mix(state) * MURMUR_FACTOR).0
}

fn murmur_hash(bytes: &[u8]) -> u64 {
    let (words, tail) = bytes.as_chunks::<8>();
    let start = MURMUR_SEED ^ (Wrapping(bytes.len() as u64) * MURMUR_FACTOR);
    let state = words.iter().map(|word| little_endian(word)).fold(start, murmur_step);
    murmur_end(if tail.is_empty() { state } else { (state ^ little_endian(tail)) * MURMUR_FACTOR })
}

/// TensorFlow's `FingerprintCat64`: one hash for two in this order.
pub(in crate::ops) fn chain_hashes(first: u64, second: u64) -> u64 {
    murmur_end(murmur_step(Wrapping(first) ^ MURMUR_FACTOR, Wrapping(second)))
}

fn buckets(call: &Call, hash: impl Fn(&[u8]) -> u64) -> TensorResult<Tensor> {
    let count = call.op.required("num_buckets", Attr::int)?;
    ensure!(count > 0, "there must be at least one bucket");
    call.map_strings(|string| Ok((hash(string) % count as u64) as i64))
}

fn fingerprints_shape(node: &Inference) -> Option<Sizes> {
    require(node.shape(0).rank() != Some(0))?;
    Some(Sizes::new([node.sizes(0).size(0), Size::of(8)]))
}

/// One for each slice along the first axis.
fn fingerprints(call: &Call, dims: &[usize]) -> TensorResult<Tensor> {
    ensure!(call.scalar_string(1)? == "farmhash64", "the only method is `farmhash64`");
    let (input, rows) = (&call.inputs[0], dims[0]);
    let hash_of = |bytes: &[u8]| fast_hash(bytes).to_le_bytes();
    let data = match input.values::<Bytes>() {
        Ok(strings) => strings.iter().flat_map(|string| hash_of(string)).collect(),
        Err(_) => input.as_bytes()?.to_vec(),
    };
    if input.dtype() == DType::STRING && input.len() == rows {
        return Tensor::new(dims, data);
    }
    let width = data.len() / rows.max(1);
    Tensor::new(dims, (0..rows).flat_map(|row| hash_of(&data[row * width..][..width])).collect())
}
