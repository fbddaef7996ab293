//! Ways to read a flag's value that the programs share.

use std::path::{Path, PathBuf};

use clap::builder::{BoolishValueParser, PathBufValueParser, TypedValueParser};
use clap::{Arg, ArgAction};

use crate::tensor::Shape;
use crate::{Error, Result};

/// A path with a leading `~` expanded, which a shell does not do after `--flag=`.
pub(super) fn path() -> impl TypedValueParser<Value = PathBuf> {
    PathBufValueParser::new().map(expand_home)
}

pub(super) fn expand_home(path: PathBuf) -> PathBuf {
    match (path.strip_prefix("~"), std::env::home_dir()) {
        (Ok(rest), Some(home)) => home.join(rest),
        _ => path,
    }
}

/// The value of a flag that only `--list_transforms` and its like can do without.
pub(super) fn required<'a>(path: Option<&'a Path>, flag: &str) -> Result<&'a Path> {
    path.ok_or_else(|| Error::Usage(format!("--{flag}=PATH is missing; see --help")))
}

/// Lets every switch be written `--flag`, `--flag=true` or `--flag=false`, as TensorFlow's programs do.
pub(super) fn with_optional_value(flag: Arg) -> Arg {
    if !matches!(flag.get_action(), ArgAction::SetTrue) {
        return flag;
    }
    let flag = flag.action(ArgAction::Set).num_args(0..=1).require_equals(true).value_parser(BoolishValueParser::new());
    flag.value_name("BOOL")
        .default_value("false")
        .default_missing_value("true")
        .hide_default_value(true)
        .hide_possible_values(true)
}

/// The items of a list between commas. Blanks around them, and empty items, do not count.
pub(super) fn names(list: &str) -> Vec<String> {
    list.split(',').map(str::trim).filter(|name| !name.is_empty()).map(str::to_owned).collect()
}

/// `NAME=1,224,224,3`. A name may hold an equals sign, and a shape cannot.
pub(super) fn named_shape(text: &str) -> Result<(String, Shape), String> {
    let named = text.rsplit_once('=').filter(|(name, _)| !name.trim().is_empty());
    let (name, shape) = named.ok_or("expected a name and a shape, such as image=1,224,224,3")?;
    Ok((name.trim().to_owned(), shape.parse::<Shape>().map_err(|error| error.to_string())?))
}
