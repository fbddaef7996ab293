//! Reads a file without copying it. This is the one place that may use `unsafe`.

use std::cell::Cell;
use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use bytes::Bytes;
use memmap2::Mmap;

use crate::support::{limits, parallel};
use crate::{Error, Result};

thread_local! {
    static IS_COPYING: Cell<bool> = const { Cell::new(false) };
    static IS_READING_AHEAD: Cell<bool> = const { Cell::new(false) };
}

const PAGE_BYTES: usize = 4096;
/// A shorter file is not worth starting a thread for.
const SHORTEST_READ_AHEAD: usize = 8 << 20;

/// Runs `work` with another thread taking the page faults of the graph file that it reads, for a caller that will
/// write the weights out again.
pub(crate) fn reading_ahead<T>(work: impl FnOnce() -> T) -> T {
    let outer = IS_READING_AHEAD.replace(true);
    let result = work();
    IS_READING_AHEAD.set(outer);
    result
}

/// Reads a byte of each page.
pub(super) fn touch_pages(bytes: &[u8]) {
    std::hint::black_box(bytes.iter().step_by(PAGE_BYTES).chain(bytes.last()).max());
}

/// Runs `work` with [`read`] copying files, so that they may change while the result is still in use.
pub(crate) fn copying<T>(work: impl FnOnce() -> T) -> T {
    let outer = IS_COPYING.replace(true);
    let result = work();
    IS_COPYING.set(outer);
    result
}

/// The file's bytes: mapped if that can be done, and else read to the end.
pub(crate) fn read(path: &Path) -> Result<Bytes> {
    open(path).map_err(|error| Error::file(path, format_args!("cannot read it: {error}")))
}

/// Like [`read`], for a file that the output may replace. Windows refuses that for as long as a file is mapped.
pub(crate) fn read_replaceable(path: &Path) -> Result<Bytes> {
    if cfg!(windows) {
        return copying(|| read(path));
    }
    let bytes = read(path)?;
    if IS_READING_AHEAD.get() && bytes.len() >= SHORTEST_READ_AHEAD && parallel::thread_count() > 1 {
        let ahead = bytes.clone();
        parallel::install(|| rayon::spawn(move || touch_pages(&ahead)));
    }
    Ok(bytes)
}

fn open(path: &Path) -> io::Result<Bytes> {
    let file = File::open(path)?;
    let metadata = file.metadata()?;
    if metadata.is_file() && metadata.len() > 0 {
        if IS_COPYING.get() {
            return Ok(std::fs::read(path)?.into());
        }
        // SAFETY: we only read the map, and our own saves replace a file rather than write into it. Like every
        // program that maps its input, we rely on no other process changing the file while we work.
        #[allow(unsafe_code)]
        return mapped_or_read(unsafe { Mmap::map(&file) }, file);
    }
    let mut bytes = Vec::new();
    file.take(limits::GRAPH_BYTES as u64 + 1).read_to_end(&mut bytes)?;
    Ok(bytes.into())
}

/// Some file systems cannot map: FUSE with direct I/O, and the shared folders of virtual machines.
fn mapped_or_read(mapped: io::Result<Mmap>, mut file: File) -> io::Result<Bytes> {
    if let Ok(map) = mapped {
        return Ok(Bytes::from_owner(map));
    }
    let mut bytes = Vec::new();
    file.read_to_end(&mut bytes)?;
    Ok(bytes.into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_that_cannot_be_mapped_is_read() {
        const ENODEV: i32 = 19;
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, "content").unwrap();
        let bytes = mapped_or_read(Err(io::Error::from_raw_os_error(ENODEV)), file.reopen().unwrap());
        assert_eq!(bytes.unwrap(), "content");
    }
}
