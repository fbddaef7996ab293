//! `compare_graphs`.

use std::path::{Path, PathBuf};

use super::load::LoadFlags;
use super::progress::Progress;
use super::verify::{VerifyFlags, describe};
use super::{console, flags};
use crate::graph::Graph;
use crate::interpreter::verify;
use crate::model::{LoadOptions, Model};
use crate::report::Comparison;
use crate::{Error, Result};

/// Lists the nodes and functions that differ between two TensorFlow graphs.
///
/// Exits with 0 if the graphs are equal, 1 if they differ and 2 on an error. The order of nodes, the encoding of
/// tensors and whether an attribute that has its default is stored do not count.
#[derive(clap::Parser)]
#[command(name = "compare_graphs", version, rename_all = "snake_case", args_override_self = true)]
#[command(arg_required_else_help = true, mut_args = flags::with_optional_value)]
pub(super) struct Flags {
    /// The model to compare against
    #[arg(value_parser = flags::path())]
    first: PathBuf,
    /// The model whose differences are listed
    #[arg(value_parser = flags::path())]
    second: PathBuf,
    #[command(flatten)]
    load: LoadFlags,
    /// Compare what the graphs compute instead, by running both on the same inputs
    #[arg(long)]
    numeric: bool,
    #[command(flatten)]
    verification: VerifyFlags,
}

pub(super) fn run(flags: Flags) -> Result<u8> {
    let _progress = Progress::start("comparing");
    let load_options = LoadOptions { is_shared: true, ..flags.load.options() };
    let load = |path: &Path| -> Result<Graph> {
        let model = Model::load(path, &load_options)?;
        model.warnings.iter().for_each(console::warning);
        Ok(model.graph)
    };
    let verify_options = flags.verification.options(flags.numeric)?;
    let (first, second) = (load(&flags.first)?, load(&flags.second)?);
    if load_options.signature.is_some() && first.signature().or(second.signature()).is_none() {
        return Err(Error::Usage("neither model has signatures; leave out --signature".into()));
    }
    if let Some(mut options) = verify_options {
        Model::include_freezing(&flags.first, &load_options, &mut options)?;
        let outcome = verify(&first, &second, &options).map_err(|error| error.within("cannot compare"))?;
        if !outcome.passed && !outcome.differs() {
            return Err(Error::Verification(format!("cannot compare:\n{outcome}")));
        }
        let verdict = if outcome.passed { "the results agree" } else { "the results differ" };
        console::result(format_args!("{verdict}{}\n", describe(&outcome)))?;
        return Ok(u8::from(!outcome.passed));
    }
    let comparison = Comparison::new(&first, &second)?;
    console::result(&comparison)?;
    Ok(u8::from(!comparison.is_equal()))
}
