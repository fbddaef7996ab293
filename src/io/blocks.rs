//! Hands a file whole blocks at aligned offsets. The kernel caches those far faster than pieces of odd sizes, such as
//! the tensors that `BufWriter` would pass straight through.

use std::io::{self, Write};

const BLOCK_BYTES: usize = 1 << 20;
/// glibc does a longer copy with `rep movsb`. On AMD's Zen that is several times slower when source and target lie at
/// nearly the same offset in their pages, as they do when a graph is written back almost unchanged.
const LONGEST_COPY: usize = 2048;

/// The last block is written only by `flush`.
pub(super) struct BlockWriter<W> {
    out: W,
    block: Vec<u8>,
}

impl<W> BlockWriter<W> {
    pub fn new(out: W) -> Self {
        Self { out, block: Vec::with_capacity(BLOCK_BYTES) }
    }
}

impl<W: Write> Write for BlockWriter<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.block.len() == BLOCK_BYTES {
            self.flush()?;
        }
        let taken = bytes.len().min(LONGEST_COPY).min(BLOCK_BYTES - self.block.len());
        self.block.extend_from_slice(&bytes[..taken]);
        Ok(taken)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.out.write_all(&self.block)?;
        self.block.clear();
        self.out.flush()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pieces_of_any_size_arrive_whole_and_in_order() {
        let bytes: Vec<u8> = (0..3 * BLOCK_BYTES + 5).map(|index| (index % 251) as u8).collect();
        let mut writer = BlockWriter::new(Vec::new());
        bytes.chunks(BLOCK_BYTES + 77).for_each(|piece| writer.write_all(piece).unwrap());
        assert_eq!(writer.out.len(), 3 * BLOCK_BYTES);
        writer.flush().unwrap();
        assert!(writer.out == bytes);
    }
}
