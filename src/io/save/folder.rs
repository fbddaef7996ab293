//! Writes a folder whole or not at all.

use std::path::{Path, PathBuf};
use std::{fs, io};

use super::{TEMPORARY_PREFIX, cannot_write, destination};
use crate::Result;
use crate::io::signals;

/// Has `fill` fill a new folder, which then takes the place of whatever is at `path`. Missing parents are created.
pub(crate) fn replace(path: &Path, fill: impl FnOnce(&Path) -> Result<()>) -> Result<()> {
    let failed = |error: io::Error| cannot_write(path, &error);
    let place = place(path).map_err(failed)?;
    let parent = place.parent().unwrap_or(&place);
    fs::create_dir_all(parent).map_err(failed)?;
    signals::held_back(|| {
        // Dropping it removes the new folder after a failure, and the old one otherwise.
        let work = tempfile::Builder::new().prefix(TEMPORARY_PREFIX).tempdir_in(parent).map_err(failed)?;
        let new = work.path().join("new");
        fs::create_dir(&new).map_err(failed)?;
        fill(&new)?;
        match fs::metadata(&place) {
            Ok(old) => fs::set_permissions(&new, old.permissions()).and_then(|()| swap(&new, &place)),
            Err(_) => fs::rename(&new, &place),
        }
        .map_err(failed)
    })
}

/// Fails as [`replace`] would for a read-only place, before any work is spent on the content.
pub(crate) fn check_writable(path: &Path) -> Result<()> {
    let probe = || {
        let place = place(path)?;
        let existing = place.ancestors().skip(1).find(|folder| folder.exists()).unwrap_or(&place);
        signals::held_back(|| tempfile::Builder::new().prefix(TEMPORARY_PREFIX).tempdir_in(existing).map(drop))
    };
    probe().map_err(|error| cannot_write(path, &error))
}

/// A path that ends in the folder's own name, where `path` may be `.` or a link.
fn place(path: &Path) -> io::Result<PathBuf> {
    path.canonicalize().or_else(|_| std::path::absolute(destination(path.components().as_path())))
}

fn swap(new: &Path, old: &Path) -> io::Result<()> {
    // In one step where the file system can, so that a server that watches the folder never misses it.
    #[cfg(target_os = "linux")]
    {
        use rustix::fs::{CWD, RenameFlags, renameat_with};
        if renameat_with(CWD, new, CWD, old, RenameFlags::EXCHANGE).is_ok() {
            return Ok(());
        }
    }
    let aside = new.with_file_name("old");
    fs::rename(old, &aside)?;
    fs::rename(new, old).inspect_err(|_| drop(fs::rename(&aside, old)))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Error;

    #[test]
    fn a_folder_is_replaced_whole_or_not_at_all() {
        let parent = tempfile::tempdir().unwrap();
        let path = parent.path().join("models/1");
        let names = |folder: &Path| Vec::from_iter(fs::read_dir(folder).unwrap().map(|it| it.unwrap().file_name()));
        let write = |name: &str, outcome: Result<()>| {
            replace(&path, |new| {
                fs::write(new.join(name), "").unwrap();
                outcome
            })
        };
        write("first", Ok(())).unwrap();
        assert_eq!(write("second", Err(Error::Interrupted)), Err(Error::Interrupted));
        assert_eq!(names(&path), ["first"]);
        write("third", Ok(())).unwrap();
        assert_eq!(names(&path), ["third"]);
        assert_eq!(names(path.parent().unwrap()), ["1"]);
    }
}
