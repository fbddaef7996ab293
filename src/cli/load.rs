//! The flags that choose what to take from a model.

use std::path::PathBuf;

use super::flags;
use crate::model::LoadOptions;
use crate::tensor::Shape;

#[derive(clap::Args)]
#[command(rename_all = "snake_case")]
pub(super) struct LoadFlags {
    /// The tensors that will be fed, between commas, such as `input` or `queue:1` [default: the signature's]
    #[arg(long, value_name = "NAMES", default_value = "", hide_default_value = true)]
    inputs: String,
    /// The tensors that will be fetched, between commas [default: the signature's, or else the graph's evident ones]
    #[arg(long, value_name = "NAMES", default_value = "", hide_default_value = true)]
    outputs: String,
    /// An input's shape, such as `image=1,224,224,3`: -1 for an unknown size, no sizes for a scalar; may be repeated
    #[arg(long, value_name = "NAME=SHAPE", value_parser = flags::named_shape)]
    input_shape: Vec<(String, Shape)>,
    /// The tags of a SavedModel's graph, between commas; `--tags=` for the graph that has none [default: serve]
    #[arg(long)]
    tags: Option<String>,
    /// A SavedModel's signature [default: serving_default, or the only one]
    #[arg(long, value_name = "NAME")]
    signature: Option<String>,
    /// The checkpoint to freeze variables from: its prefix, one of its files, or its folder
    #[arg(long, value_name = "PATH", value_parser = flags::path())]
    input_checkpoint: Option<PathBuf>,
    /// Freeze each variable to its ExponentialMovingAverage, where the checkpoint has one
    #[arg(long)]
    moving_averages: bool,
    /// Make each variable that the outputs read and update an input NAME and an output NAME/next
    #[arg(long)]
    expose_state: bool,
}

impl LoadFlags {
    pub fn options(&self) -> LoadOptions {
        LoadOptions {
            inputs: flags::names(&self.inputs),
            outputs: flags::names(&self.outputs),
            input_shapes: self.input_shape.clone(),
            tags: match self.tags.as_deref().map(flags::names) {
                Some(none) if none.is_empty() => vec![String::new()],
                tags => tags.unwrap_or_default(),
            },
            signature: self.signature.as_deref().map(str::trim).filter(|name| !name.is_empty()).map(str::to_owned),
            input_checkpoint: self.input_checkpoint.clone(),
            moving_averages: self.moving_averages,
            expose_state: self.expose_state,
            ..LoadOptions::default()
        }
    }
}
