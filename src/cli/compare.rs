//! `compare_graphs`.

use std::path::{Path, PathBuf};

use super::load::LoadFlags;
use super::{console, flags};
use crate::Result;
use crate::graph::Graph;
use crate::model::Model;
use crate::report::Comparison;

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
}

pub(super) fn run(flags: Flags) -> Result<u8> {
    let load = |path: &Path| -> Result<Graph> {
        let model = Model::load(path, &flags.load.options())?;
        model.warnings.iter().for_each(console::warning);
        Ok(model.graph)
    };
    let comparison = Comparison::new(&load(&flags.first)?, &load(&flags.second)?)?;
    console::result(&comparison)?;
    Ok(u8::from(!comparison.is_equal()))
}
