//! Hands a file whole blocks at aligned offsets. The kernel caches those far faster than pieces of odd sizes, such as
//! the tensors that `BufWriter` would pass straight through.

use std::io::{self, ErrorKind, Write};
use std::sync::mpsc;

use crate::support::parallel;

const BLOCK_BYTES: usize = 1 << 20;
/// glibc does a longer copy with `rep movsb`. On AMD's Zen that is several times slower when source and target lie at
/// nearly the same offset in their pages, as they do when little of a graph has changed.
const LONGEST_COPY: usize = 2048;
/// A shorter file is not worth starting threads for.
const SHORTEST_SHARED: usize = 8 * BLOCK_BYTES;

/// Passes what `produce` writes on to `out`. If `length` is large, another thread writes one block while this one
/// fills the next.
pub(super) fn write(
    mut out: impl Write + Send,
    length: Option<usize>,
    produce: impl FnOnce(&mut dyn Write) -> io::Result<()>,
) -> io::Result<()> {
    if length < Some(SHORTEST_SHARED) || parallel::thread_count() == 1 {
        return Blocks::fill(produce, |block| out.write_all(&block).map(|()| block));
    }
    let ((send_full, full), (send_spent, spent)) = (mpsc::sync_channel::<Vec<u8>>(1), mpsc::channel());
    let drain =
        move || full.into_iter().try_for_each(|block| out.write_all(&block).map(|()| drop(send_spent.send(block))));
    let hand_over = move |block| match send_full.send(block) {
        Ok(()) => Ok(spent.try_recv().unwrap_or_else(|_| Vec::with_capacity(BLOCK_BYTES))),
        // The other thread has stopped, and has the reason.
        Err(_) => Err(ErrorKind::Other.into()),
    };
    let (written, produced) = parallel::alongside(drain, || Blocks::fill(produce, hand_over));
    written.and(produced)
}

struct Blocks<F> {
    block: Vec<u8>,
    /// Takes a block, and gives a buffer for the next.
    hand_over: F,
}

impl<F: FnMut(Vec<u8>) -> io::Result<Vec<u8>>> Blocks<F> {
    fn fill(produce: impl FnOnce(&mut dyn Write) -> io::Result<()>, hand_over: F) -> io::Result<()> {
        let mut blocks = Self { block: Vec::with_capacity(BLOCK_BYTES), hand_over };
        produce(&mut blocks)?;
        blocks.flush()
    }
}

impl<F: FnMut(Vec<u8>) -> io::Result<Vec<u8>>> Write for Blocks<F> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.block.len() == BLOCK_BYTES {
            self.flush()?;
        }
        let taken = bytes.len().min(LONGEST_COPY).min(BLOCK_BYTES - self.block.len());
        self.block.extend_from_slice(&bytes[..taken]);
        Ok(taken)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.block = (self.hand_over)(std::mem::take(&mut self.block))?;
        self.block.clear();
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn pieces(bytes: &[u8]) -> impl FnOnce(&mut dyn Write) -> io::Result<()> {
        |out| bytes.chunks(BLOCK_BYTES + 77).try_for_each(|piece| out.write_all(piece))
    }

    #[test]
    fn pieces_arrive_in_order_and_a_full_disk_is_reported() {
        let bytes: Vec<u8> = (0..SHORTEST_SHARED + 5).map(|index| (index % 251) as u8).collect();
        for length in [None, Some(bytes.len())] {
            let mut file = Vec::new();
            write(&mut file, length, pieces(&bytes)).unwrap();
            assert!(file == bytes);
            let error = write(&mut file[..BLOCK_BYTES], length, pieces(&bytes)).unwrap_err();
            assert_eq!(error.kind(), ErrorKind::WriteZero);
        }
    }
}
