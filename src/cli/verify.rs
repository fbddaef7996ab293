//! The flags that set up a numeric comparison.

use std::path::Path;

use super::flags;
use crate::interpreter::{Verification, VerifyOptions};
use crate::tensor::{Shape, Tensor};
use crate::{Error, Result, io};

#[derive(clap::Args, Default, PartialEq)]
#[command(rename_all = "snake_case", next_help_heading = "Verification (any of these turns it on)")]
pub(super) struct VerifyFlags {
    /// Real inputs: `FILE.npz`, `NAME=FILE.npy`, or a scalar as `NAME=false` or `NAME=0.5`; may be repeated
    #[arg(long, value_name = "INPUT")]
    verify_input: Vec<String>,
    /// The shape of a random input, such as `image=1,224,224,3`; may be repeated
    #[arg(long, value_name = "NAME=SHAPE", value_parser = flags::named_shape)]
    verify_shape: Vec<(String, Shape)>,
    /// The size of an unknown first dimension; another is tried too [default: 2]
    #[arg(long, value_name = "SIZE")]
    verify_batch_size: Option<usize>,
    /// The size of any other unknown dimension, if the graph takes it; another is tried too [default: 32]
    #[arg(long, value_name = "SIZE")]
    verify_unknown_size: Option<usize>,
    /// Decides the random inputs [default: 0]
    #[arg(long, value_name = "NUMBER")]
    verify_seed: Option<u64>,
    /// The relative error allowed [default: 0.001, or 0.05 for 16-bit outputs]
    #[arg(long, value_name = "ERROR")]
    verify_tolerance: Option<f64>,
    /// Pass though some ops cannot be run, if both graphs give them the same inputs and the rest agrees
    #[arg(long)]
    verify_allow_unknown_ops: bool,
}

/// The values in one `--verify_input`.
fn read_input(text: &str) -> Result<Vec<(String, Tensor)>> {
    // A folder's name may hold an equals sign too.
    let (name, source) = if Path::new(text).exists() { ("", text) } else { text.split_once('=').unwrap_or(("", text)) };
    let path = flags::expand_home(source.trim().into());
    let value = match (source.trim().to_lowercase().parse::<bool>(), source.trim().parse::<f64>()) {
        (Ok(flag), _) => Tensor::scalar(flag),
        (_, Ok(number)) => Tensor::scalar(number),
        _ if !path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("npz")) => io::read_npy(&path)?,
        _ if name.is_empty() => return io::read_npz(&path),
        _ => return Err(Error::Usage(format!("the arrays of {source} have their own names; leave out `{name}=`"))),
    };
    Ok(vec![(name.to_owned(), value)])
}

impl VerifyFlags {
    /// The options, with their files read, if verification `is_asked` for or one of these flags is given.
    pub fn options(&self, is_asked: bool) -> Result<Option<VerifyOptions>> {
        if !is_asked && *self == Self::default() {
            return Ok(None);
        }
        let usual = VerifyOptions::default();
        Ok(Some(VerifyOptions {
            tolerance: self.verify_tolerance,
            batch_size: self.verify_batch_size.unwrap_or(usual.batch_size),
            unknown_size: self.verify_unknown_size.unwrap_or(usual.unknown_size),
            shapes: self.verify_shape.clone(),
            values: self.verify_input.iter().map(|text| read_input(text)).collect::<Result<Vec<_>>>()?.concat(),
            seed: self.verify_seed.unwrap_or(usual.seed),
            allow_unknown_ops: self.verify_allow_unknown_ops,
            ..usual
        }))
    }
}

/// What follows the word that a check has passed or failed.
pub(super) fn describe(outcome: &Verification) -> String {
    let in_part = if outcome.passed && !outcome.unchecked_nodes.is_empty() { " in part" } else { "" };
    format!("{in_part}{}", outcome.details())
}
