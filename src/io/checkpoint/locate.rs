//! From any way of naming a checkpoint to its files.

use std::path::{Path, PathBuf};

use prost::Message;
use regex::Regex;
use tensorflow_protos::CheckpointState;

use crate::io::{map, text};
use crate::support::suggest::did_you_mean;
use crate::{Error, Result};

/// The text file in which a training run notes its latest checkpoint.
const STATE_FILE: &str = "checkpoint";

/// The index of a bundle, or each file of an older checkpoint.
pub(super) fn tables(path: &Path) -> Result<Vec<PathBuf>> {
    if path.is_dir() && !suffixed(path, ".index").is_file() {
        return in_folder(path);
    }
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    if name == STATE_FILE && path.is_file() && !suffixed(path, ".index").is_file() {
        return in_folder(folder_of(path));
    }
    let prefix = path.with_file_name(prefix_of(&name));
    let as_given = if path.is_file() { None } else { at_prefix(path) };
    as_given.or_else(|| at_prefix(&prefix)).ok_or_else(|| {
        let hint = did_you_mean(&name, bundles_in(folder_of(path)).iter().map(String::as_str));
        Error::file(path, format!("no such checkpoint: {} is missing{hint}", suffixed(&prefix, ".index").display()))
    })
}

pub(super) fn shard(index: &Path, number: i32, count: i32) -> PathBuf {
    // Where the prefix is a folder, the index is called `.index`, which has no extension.
    let prefix = if index.ends_with(".index") { index.with_file_name("") } else { index.with_extension("") };
    suffixed(&prefix, &format!(".data-{number:05}-of-{count:05}"))
}

/// The name without what marks it as one of a checkpoint's files.
fn prefix_of(name: &str) -> &str {
    let ending = Regex::new(r"(\.index|\.meta|(\.data)?-[0-9?]{5}-of-[0-9?]{5})$").expect("the pattern is valid");
    ending.find(name).map_or(name, |found| &name[..found.start()])
}

fn at_prefix(prefix: &Path) -> Option<Vec<PathBuf>> {
    if let Some(table) = [suffixed(prefix, ".index"), prefix.into()].into_iter().find(|path| path.is_file()) {
        return Some(vec![table]);
    }
    let first_shard = format!("{}-00000-of-", prefix.file_name()?.to_string_lossy());
    let count_of = |name: &String| name.strip_prefix(&first_shard)?.parse::<u16>().ok();
    let count = names_in(folder_of(prefix)).iter().find_map(count_of)?;
    Some((0..count).map(|number| suffixed(prefix, &format!("-{number:05}-of-{count:05}"))).collect())
}

fn in_folder(folder: &Path) -> Result<Vec<PathBuf>> {
    let state_file = folder.join(STATE_FILE);
    if state_file.is_file() {
        let state = text::to_wire(&map::read(&state_file)?, "tensorflow.CheckpointState", &mut Vec::new());
        let state = state.map_err(|error| error.within(state_file.display()))?;
        let latest = CheckpointState::decode(&state[..]).map_err(|error| Error::file(&state_file, error))?;
        let latest = prefix_of(&latest.model_checkpoint_path);
        let mut places = places(folder, latest);
        if latest == "." || latest.ends_with(['/', '\\']) {
            // The prefix was the folder itself, whatever that is called today.
            places.push(folder.join(""));
        }
        return places.iter().find_map(|prefix| at_prefix(prefix)).ok_or_else(|| {
            let problem = format!("it names the checkpoint `{latest}`, whose files are missing");
            Error::file(&state_file, format!("{problem}; give a checkpoint's own prefix instead of the folder"))
        });
    }
    match &bundles_in(folder)[..] {
        [] => at_prefix(&folder.join("variables").join("variables"))
            .ok_or_else(|| Error::file(folder, "the folder holds no `checkpoint` file and no .index file")),
        [only] => Ok(vec![suffixed(&folder.join(only), ".index")]),
        several => Err(Error::file(folder, format!("name one of its checkpoints: {}", several.join(", ")))),
    }
}

/// Where the checkpoint that a state file in `folder` names may be, best first.
///
/// A relative path starts at the folder, as for TensorFlow, or, in old files, somewhere above it. An absolute one is often
/// that of the machine that trained the model, so its end is looked for in the folder first: what follows the folder's
/// own name, or else as much as there are subfolders for.
fn places(folder: &Path, latest: &str) -> Vec<PathBuf> {
    let (subfolders, name) = latest.rsplit_once(['/', '\\']).unwrap_or(("", latest));
    let subfolders: Vec<_> = subfolders.split(['/', '\\']).filter(|part| !matches!(*part, "" | ".")).collect();
    let place = |start: usize| subfolders[start..].iter().fold(folder.to_owned(), |path, part| path.join(part));
    let from = |start: usize| place(start).join(name);
    let has_drive = subfolders.first().is_some_and(|first| first.ends_with(':'));
    let is_absolute = has_drive || latest.starts_with(['/', '\\']);
    let own_name = folder.canonicalize().ok().and_then(|path| Some(path.file_name()?.to_str()?.to_owned()));
    let below_own_name = subfolders.iter().rposition(|part| Some(*part) == own_name.as_deref()).map(|own| own + 1);
    // A subfolder that is there, but has lost the checkpoint, is no reason to take the one above it.
    let longest_end = (usize::from(has_drive)..=subfolders.len()).find(|&start| place(start).is_dir());
    if is_absolute {
        below_own_name.or(longest_end).map(from).into_iter().chain([folder.join(latest)]).collect()
    } else {
        std::iter::once(0).chain(below_own_name).map(from).collect()
    }
}

fn bundles_in(folder: &Path) -> Vec<String> {
    names_in(folder).iter().filter_map(|name| Some(name.strip_suffix(".index")?.to_owned())).collect()
}

fn names_in(folder: &Path) -> Vec<String> {
    let entries = folder.read_dir().into_iter().flatten().flatten();
    let mut names: Vec<_> = entries.filter_map(|entry| entry.file_name().into_string().ok()).collect();
    names.sort_unstable();
    names
}

fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

fn suffixed(path: &Path, suffix: &str) -> PathBuf {
    let mut name = path.as_os_str().to_owned();
    name.push(suffix);
    name.into()
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    #[test]
    fn a_prefix_may_be_a_folder() {
        let top = tempfile::tempdir().unwrap();
        let (folder, index) = (top.path().join("model"), top.path().join("model/.index"));
        fs::create_dir(&folder).unwrap();
        fs::write(&index, "").unwrap();
        for named in ["./model/", "/elsewhere/model/", "renamed/", "."] {
            fs::write(folder.join(STATE_FILE), format!("model_checkpoint_path: '{named}'")).unwrap();
            for given in ["", "/", "/.index", "/.meta", "/.data-00000-of-00001", "/checkpoint"] {
                assert_eq!(tables(&suffixed(&folder, given)), Ok(vec![index.clone()]), "{named} {given}");
            }
        }
        assert_eq!(shard(&index, 0, 1), folder.join(".data-00000-of-00001"));
    }

    #[test]
    fn a_state_file_leads_to_the_subfolder_that_it_names() {
        let top = tempfile::tempdir().unwrap();
        let folder = top.path().join("run");
        fs::create_dir_all(folder.join("best")).unwrap();
        fs::create_dir_all(folder.join("empty")).unwrap();
        for file in ["model.index", "best/model.index"] {
            fs::write(folder.join(file), "").unwrap();
        }
        let cases = [
            ("model", Some("model.index")),
            ("best/model", Some("best/model.index")),
            ("./best/model", Some("best/model.index")),
            ("/elsewhere/run/best/model", Some("best/model.index")),
            ("/elsewhere/renamed/best/model", Some("best/model.index")),
            ("/elsewhere/best/run/model", Some("model.index")),
            (r"C:\\work\\renamed\\model", Some("model.index")),
            ("logs/run/model", Some("model.index")),
            ("empty/model", None),
            ("gone/model", None),
            ("/elsewhere/run/gone/model", None),
        ];
        for (named, expected) in cases {
            fs::write(folder.join(STATE_FILE), format!("model_checkpoint_path: '{named}'")).unwrap();
            assert_eq!(tables(&folder).ok(), expected.map(|file| vec![folder.join(file)]), "{named}");
        }
    }
}
