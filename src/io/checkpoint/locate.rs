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
    at_prefix(path).filter(|_| !path.is_file()).or_else(|| at_prefix(&prefix)).ok_or_else(|| {
        let hint = did_you_mean(&name, bundles_in(folder_of(path)).iter().map(String::as_str));
        Error::file(path, format!("no such checkpoint: {} is missing{hint}", suffixed(&prefix, ".index").display()))
    })
}

pub(super) fn shard(index: &Path, number: i32, count: i32) -> PathBuf {
    index.with_extension(format!("data-{number:05}-of-{count:05}"))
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
        // The path is often that of the machine that trained the model, so the folder itself is tried first.
        let latest = prefix_of(&latest.model_checkpoint_path);
        let name = latest.rsplit(['/', '\\']).next().unwrap_or(latest);
        return [name, latest].iter().find_map(|prefix| at_prefix(&folder.join(prefix))).ok_or_else(|| {
            Error::file(&state_file, format!("it names the checkpoint `{latest}`, whose files are missing"))
        });
    }
    match &bundles_in(folder)[..] {
        [] => at_prefix(&folder.join("variables").join("variables"))
            .ok_or_else(|| Error::file(folder, "the folder holds no `checkpoint` file and no .index file")),
        [only] => Ok(vec![suffixed(&folder.join(only), ".index")]),
        several => Err(Error::file(folder, format!("name one of its checkpoints: {}", several.join(", ")))),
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
