//! FarmHash's `Fingerprint64`, which is fixed for ever.
//!
//! The `farmhash` crate runs one round too many when the length is a multiple of 64, so it puts such strings in other
//! buckets than TensorFlow does.

use std::num::Wrapping;

type Word = Wrapping<u64>;

const K0: Word = Wrapping(0xc3a5_c85c_97cb_3127);
const K1: Word = Wrapping(0xb492_b66f_be98_f273);
const K2: Word = Wrapping(0x9ae1_6a3b_2f90_404f);
const BLOCK: usize = 64;

/// Up to eight bytes as a little-endian number.
pub(super) fn little_endian(bytes: &[u8]) -> Word {
    Wrapping(bytes.iter().rev().fold(0, |number, &byte| number << 8 | u64::from(byte)))
}

fn word(bytes: &[u8], at: usize) -> Word {
    little_endian(&bytes[at..at + 8])
}

fn rotate(value: Word, bits: u32) -> Word {
    Wrapping(value.0.rotate_right(bits))
}

pub(super) fn shift_mix(value: Word) -> Word {
    value ^ (value >> 47)
}

fn mix(first: Word, second: Word, factor: Word) -> Word {
    shift_mix((second ^ shift_mix((first ^ second) * factor)) * factor) * factor
}

pub(super) fn fingerprint(bytes: &[u8]) -> u64 {
    let len = bytes.len();
    let length = Wrapping(len as u64);
    let factor = K2 + length + length;
    let hash = match len {
        0 => K2,
        1..4 => {
            let byte = |at: usize| Wrapping(u64::from(bytes[at]));
            shift_mix(((byte(0) + (byte(len / 2) << 8)) * K2) ^ ((length + (byte(len - 1) << 2)) * K0)) * K2
        }
        4..8 => mix(length + (little_endian(&bytes[..4]) << 3), little_endian(&bytes[len - 4..]), factor),
        8..=16 => {
            let (a, b) = (word(bytes, 0) + K2, word(bytes, len - 8));
            mix(rotate(b, 37) * factor + a, (rotate(a, 25) + b) * factor, factor)
        }
        17..=BLOCK => {
            let a = word(bytes, 0) * if len <= 32 { K1 } else { K2 };
            let (b, c, d) = (word(bytes, 8), word(bytes, len - 8) * factor, word(bytes, len - 16) * K2);
            let y = rotate(a + b, 43) + rotate(c, 30) + d;
            let z = mix(y, a + rotate(b + K2, 18) + c, factor);
            if len <= 32 {
                return z.0;
            }
            let (e, f) = (word(bytes, 16) * factor, word(bytes, 24));
            let (g, h) = ((y + word(bytes, len - 32)) * factor, (z + word(bytes, len - 24)) * factor);
            mix(rotate(e + f, 43) + rotate(g, 30) + h, e + rotate(f + a, 18) + g, factor)
        }
        _ => fingerprint_in_blocks(bytes),
    };
    hash.0
}

/// The letters are those of the algorithm's description.
#[derive(Default)]
struct State {
    x: Word,
    y: Word,
    z: Word,
    v: [Word; 2],
    w: [Word; 2],
}

impl State {
    fn absorb(&mut self, block: &[u8], factor: Word, weight: Word) {
        let Self { x, y, z, v, w } = *self;
        let x = (rotate(x + y + v[0] + word(block, 8), 37) * factor) ^ (w[1] * weight);
        let y = rotate(y + v[1] + word(block, 48), 42) * factor + v[0] * weight + word(block, 40);
        let z = rotate(z + w[0], 33) * factor;
        let v = half_block(block, v[1] * factor, x + w[0]);
        let w = half_block(&block[32..], z + w[1], y + word(block, 16));
        *self = Self { x: z, y, z: x, v, w };
    }
}

fn half_block(bytes: &[u8], first_seed: Word, second_seed: Word) -> [Word; 2] {
    let (start, last) = (first_seed + word(bytes, 0), word(bytes, 24));
    let sum = start + word(bytes, 8) + word(bytes, 16);
    [sum + last, rotate(second_seed + start + last, 21) + rotate(sum, 44) + start]
}

fn fingerprint_in_blocks(bytes: &[u8]) -> Word {
    let (seed, offset) = (Wrapping(81), Wrapping(113));
    let y = seed * K1 + offset;
    let mut state = State { x: seed * K2 + word(bytes, 0), y, z: shift_mix(y * K2 + offset) * K2, ..State::default() };
    for block in bytes[..bytes.len() - 1].as_chunks::<BLOCK>().0 {
        state.absorb(block, K1, Wrapping(1));
    }
    let factor = K1 + ((state.z & Wrapping(0xff)) << 1);
    state.w[0] += ((bytes.len() - 1) % BLOCK) as u64;
    state.v[0] += state.w[0];
    state.w[0] += state.v[0];
    state.absorb(&bytes[bytes.len() - BLOCK..], factor, Wrapping(9));
    let State { x, y, z, v, w } = state;
    mix(mix(v[0], w[0], factor) + shift_mix(y) * K0 + z, mix(v[1], w[1], factor) + x, factor)
}
