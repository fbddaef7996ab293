//! Stored `float` weights times a factor per channel, multiplied only when they are read or written.

use std::io::{self, Write};
use std::sync::Arc;

use bytes::Bytes;

/// Small enough that a block is still in the cache when it is handed to the writer.
const BLOCK_VALUES: usize = 16 * 1024;

#[derive(Clone)]
pub(super) struct Scaled {
    pub base: Bytes,
    /// Element `i` is multiplied by `factors[i / run % factors.len()]`.
    pub factors: Arc<[f32]>,
    pub run: usize,
}

impl Scaled {
    pub fn to_vec(&self) -> Vec<f32> {
        let mut values = vec![0.0; self.base.len() / 4];
        self.fill(0, &mut values);
        values
    }

    pub fn write(&self, out: &mut dyn Write) -> io::Result<()> {
        let count = self.base.len() / 4;
        let mut block = vec![0.0; count.min(BLOCK_VALUES)];
        (0..count).step_by(BLOCK_VALUES).try_for_each(|start| {
            let block = &mut block[..BLOCK_VALUES.min(count - start)];
            self.fill(start, block);
            out.write_all(bytemuck::cast_slice(block))
        })
    }

    /// Computes the elements from `start` on, a stretch at a time so that each loop vectorizes.
    fn fill(&self, mut start: usize, mut out: &mut [f32]) {
        let (stored, _) = self.base.as_chunks::<4>();
        while !out.is_empty() {
            let channel = start / self.run % self.factors.len();
            let length = if self.run == 1 { self.factors.len() - channel } else { self.run - start % self.run };
            let (stretch, rest) = out.split_at_mut(length.min(out.len()));
            let pairs = stretch.iter_mut().zip(&stored[start..]);
            if self.run == 1 {
                for ((value, bytes), factor) in pairs.zip(&self.factors[channel..]) {
                    *value = f32::from_le_bytes(*bytes) * factor;
                }
            } else {
                let factor = self.factors[channel];
                pairs.for_each(|(value, bytes)| *value = f32::from_le_bytes(*bytes) * factor);
            }
            start += stretch.len();
            out = rest;
        }
    }
}
