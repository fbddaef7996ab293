//! `float` weights that follow from stored ones, and are computed only when they are read or written.

use std::io::{self, Write};
use std::sync::Arc;

use bytes::Bytes;

/// Small enough that a block is still in the cache when it is handed to the writer.
const BLOCK_VALUES: usize = 16 * 1024;

/// A `float` at any alignment.
type Stored = [u8; 4];
type BlockMap = dyn Fn(&[Stored], &mut [f32]) + Send + Sync;

#[derive(Clone)]
pub(super) struct Derived {
    pub base: Bytes,
    pub recipe: Recipe,
}

#[derive(Clone)]
pub(super) enum Recipe {
    /// Element `i` is multiplied by `factors[i / run % factors.len()]`.
    Scale {
        factors: Arc<[f32]>,
        run: usize,
    },
    Map(Arc<BlockMap>),
}

impl Recipe {
    /// `map` of each element. It is wrapped by the block, so that the loop vectorizes.
    pub fn map(map: impl Fn(f32) -> f32 + Copy + Send + Sync + 'static) -> Self {
        Self::Map(Arc::new(move |stored, out| map_into(stored, out, map)))
    }
}

fn map_into(stored: &[Stored], out: &mut [f32], map: impl Fn(f32) -> f32) {
    out.iter_mut().zip(stored).for_each(|(value, bytes)| *value = map(f32::from_le_bytes(*bytes)));
}

impl Derived {
    /// The first `count` elements.
    pub fn first(&self, count: usize) -> Vec<f32> {
        let mut values = vec![0.0; count];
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
        let (stored, _) = self.base.as_chunks();
        let (factors, run) = match &self.recipe {
            Recipe::Scale { factors, run } => (factors, *run),
            Recipe::Map(map) => return map(&stored[start..], out),
        };
        while !out.is_empty() {
            let channel = start / run % factors.len();
            let length = if run == 1 { factors.len() - channel } else { run - start % run };
            let (stretch, rest) = out.split_at_mut(length.min(out.len()));
            if run == 1 {
                for ((value, bytes), factor) in stretch.iter_mut().zip(&stored[start..]).zip(&factors[channel..]) {
                    *value = f32::from_le_bytes(*bytes) * factor;
                }
            } else {
                let factor = factors[channel];
                map_into(&stored[start..], stretch, |value| value * factor);
            }
            start += stretch.len();
            out = rest;
        }
    }
}
