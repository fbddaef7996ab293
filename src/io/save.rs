//! Writes a file whole or not at all.

pub(crate) mod folder;

use std::fs::{self, File};
use std::io::{self, ErrorKind, IoSlice, Write};
use std::path::{Path, PathBuf};

use super::{blocks, map, signals};
use crate::{Error, Result};

/// About how much is written between two looks for a signal.
const LONGEST_WRITE: usize = 32 << 20;
/// No system takes more pieces in one call.
const MOST_PIECES: usize = 1024;
const TEMPORARY_PREFIX: &str = ".graph-transforms-";
/// Linux gives up after as many.
const MOST_LINKS: usize = 40;

/// Has `write` fill a temporary file, then renames that to `path`, so `path` may be a file that is being read.
/// A symbolic link is followed. A device or pipe is written to directly, and may be closed early by its reader.
/// `length` is the number of bytes to come, if that is known.
pub(crate) fn atomically(
    path: &Path,
    length: Option<usize>,
    write: impl FnOnce(&mut dyn Write) -> io::Result<()>,
) -> Result<()> {
    fill(path, length, |file| blocks::write(file, length, write))
}

/// One of several files that belong together.
pub(crate) struct Part<'a> {
    pub path: &'a Path,
    pub length: Option<usize>,
    pub write: &'a dyn Fn(&mut dyn Write) -> io::Result<()>,
}

/// Like [`atomically`] for each part, but none takes its place before all are written.
pub(crate) fn together(parts: &[Part]) -> Result<()> {
    if let Some(stream) = parts.iter().find(|part| is_stream(part.path)) {
        return Err(Error::file(stream.path, "the model takes several files, so it cannot go to a device or a pipe"));
    }
    signals::held_back(|| {
        let mut filled = Vec::new();
        for Part { path, length, write } in parts {
            let temporary = filled_beside(&destination(path), *length, |file| blocks::write(file, *length, write));
            filled.push((path, temporary.map_err(|error| cannot_write(path, &error))?));
        }
        for (path, temporary) in filled {
            temporary.persist(destination(path)).map_err(|failed| cannot_write(path, &failed.error))?;
        }
        Ok(())
    })
}

/// Like [`atomically`], for content that is all in memory or mapped. It goes to the kernel without a copy.
pub(crate) fn gathered(path: &Path, pieces: &[&[u8]]) -> Result<()> {
    // The kernel cannot take a page fault while it copies. It starts over in small steps, at a third of the speed.
    pieces.iter().copied().for_each(map::touch_pages);
    let mut pieces: Vec<_> = pieces.iter().flat_map(|piece| piece.chunks(LONGEST_WRITE)).map(IoSlice::new).collect();
    fill(path, Some(pieces.iter().map(|piece| piece.len()).sum()), |mut file| {
        let mut rest = &mut pieces[..];
        while !rest.is_empty() {
            match file.write_vectored(rest) {
                Ok(0) => return Err(ErrorKind::WriteZero.into()),
                Ok(written) => IoSlice::advance_slices(&mut rest, written),
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                Err(error) => return Err(error),
            }
        }
        Ok(())
    })
}

/// A file that takes no more once a signal is waiting.
struct Stoppable<'a>(&'a File);

impl Write for Stoppable<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        signals::check()?;
        self.0.write(bytes)
    }

    fn write_vectored(&mut self, pieces: &[IoSlice<'_>]) -> io::Result<usize> {
        signals::check()?;
        let mut length = 0;
        let last = pieces.iter().take(MOST_PIECES).position(|piece| {
            length += piece.len();
            length >= LONGEST_WRITE
        });
        self.0.write_vectored(last.map_or(pieces, |last| &pieces[..=last]))
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}

fn fill(path: &Path, length: Option<usize>, write: impl FnOnce(Stoppable) -> io::Result<()>) -> Result<()> {
    let written = if is_stream(path) {
        let stream = File::options().append(true).open(path).and_then(|file| write(Stoppable(&file)));
        stream.or_else(|error| if error.kind() == ErrorKind::BrokenPipe { Ok(()) } else { Err(error) })
    } else {
        signals::held_back(|| replace(&destination(path), length, write))
    };
    written.map_err(|error| cannot_write(path, &error))
}

/// Fails as [`atomically`] would for a missing or read-only folder, before any work is spent on the content.
pub(crate) fn check_writable(path: &Path) -> Result<()> {
    if is_stream(path) {
        return Ok(());
    }
    signals::held_back(|| temporary_beside(&destination(path)).map(drop)).map_err(|error| cannot_write(path, &error))
}

/// Creates the folder and its parents, unless they exist.
pub(crate) fn create_folder(path: &Path) -> Result<()> {
    fs::create_dir_all(path).map_err(|error| Error::file(path, format_args!("cannot create this folder: {error}")))
}

/// Whether writing `path` would replace what is read from or written to `other`.
pub(crate) fn would_replace(path: &Path, other: &Path) -> bool {
    let place = |path: &Path| {
        let file = std::path::absolute(destination(path)).ok()?;
        Some(file.parent()?.canonicalize().ok()?.join(file.file_name()?))
    };
    !is_stream(path) && place(path).is_some_and(|ours| Some(ours) == place(other))
}

fn is_stream(path: &Path) -> bool {
    // `/dev/stdout` may lead to a regular file, but one that the shell holds open and that must not be replaced.
    let is_descriptor =
        ["/dev/stdout", "/dev/stderr", "/dev/fd", "/proc/self/fd"].iter().any(|it| path.starts_with(it));
    is_descriptor || fs::metadata(path).is_ok_and(|found| !found.is_file() && !found.is_dir())
}

/// Where `path` leads, even if nothing is there yet.
fn destination(path: &Path) -> PathBuf {
    let next = |link: &PathBuf| Some(link.parent()?.join(fs::read_link(link).ok()?));
    std::iter::successors(Some(path.to_owned()), next).take(MOST_LINKS).last().unwrap_or_default()
}

fn temporary_beside(path: &Path) -> io::Result<tempfile::NamedTempFile> {
    if path.is_dir() {
        return Err(ErrorKind::IsADirectory.into());
    }
    let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
    // Opened our own way, so that the umask decides the permissions as for any new file.
    tempfile::Builder::new().prefix(TEMPORARY_PREFIX).make_in(folder, |name| File::create_new(name))
}

fn replace(path: &Path, length: Option<usize>, write: impl FnOnce(Stoppable) -> io::Result<()>) -> io::Result<()> {
    filled_beside(path, length, write)?.persist(path)?;
    Ok(())
}

fn filled_beside(
    path: &Path,
    length: Option<usize>,
    write: impl FnOnce(Stoppable) -> io::Result<()>,
) -> io::Result<tempfile::NamedTempFile> {
    let temporary = temporary_beside(path)?;
    if let Ok(existing) = fs::metadata(path) {
        temporary.as_file().set_permissions(existing.permissions())?;
    }
    length.into_iter().for_each(|length| reserve(temporary.as_file(), length));
    write(Stoppable(temporary.as_file()))?;
    Ok(temporary)
}

/// Saves the file system from finding room block by block. Only a hint: if it fails, writing tells what is wrong.
fn reserve(file: &File, length: usize) {
    #[cfg(target_os = "linux")]
    rustix::fs::fallocate(file, rustix::fs::FallocateFlags::empty(), 0, length as u64).ok();
    #[cfg(not(target_os = "linux"))]
    let _ = (file, length);
}

fn cannot_write(path: &Path, error: &io::Error) -> Error {
    let advice = match error.kind() {
        ErrorKind::NotFound => "; create its folder first",
        ErrorKind::IsADirectory => "; name a file",
        ErrorKind::PermissionDenied | ErrorKind::ReadOnlyFilesystem => "; choose a folder that you can write to",
        ErrorKind::StorageFull | ErrorKind::QuotaExceeded => "; free some space or choose another disk",
        _ => "",
    };
    Error::file(path, format_args!("cannot write it: {error}{advice}"))
}

#[cfg(all(test, unix))]
mod tests {
    use std::os::unix::fs::{PermissionsExt, symlink};

    use super::*;

    #[test]
    fn a_failed_write_leaves_the_old_file_and_nothing_else() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("out.pb");
        fs::write(&path, "earlier").unwrap();
        let error = atomically(&path, Some(4), |out| out.write_all(b"half").and(Err(ErrorKind::StorageFull.into())));
        assert!(error.unwrap_err().to_string().contains("free some space"));
        assert_eq!(fs::read(&path).unwrap(), b"earlier");
        assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 1);
    }

    #[test]
    fn more_pieces_than_one_call_takes_arrive_in_order() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let bytes: Vec<u8> = (0..9000).map(|index| (index % 251) as u8).collect();
        gathered(file.path(), &bytes.chunks(3).chain([&[][..]]).collect::<Vec<_>>()).unwrap();
        assert!(fs::read(file.path()).unwrap() == bytes);
    }

    #[test]
    fn links_are_followed_and_permissions_kept() {
        let folder = tempfile::tempdir().unwrap();
        let (file, link) = (folder.path().join("file"), folder.path().join("link"));
        symlink("file", &link).unwrap();
        atomically(&link, Some(3), |out| out.write_all(b"one")).unwrap();
        fs::set_permissions(&file, fs::Permissions::from_mode(0o640)).unwrap();
        atomically(&link, Some(3), |out| out.write_all(b"two")).unwrap();
        assert!(link.is_symlink());
        assert_eq!(fs::read(&file).unwrap(), b"two");
        assert_eq!(fs::metadata(&file).unwrap().permissions().mode() & 0o777, 0o640);
    }
}
