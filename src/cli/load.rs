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
    /// The tags of a SavedModel's graph, between commas [default: serve]
    #[arg(long, default_value = "", hide_default_value = true)]
    tags: String,
    /// A SavedModel's signature [default: serving_default, or the only one]
    #[arg(long, value_name = "NAME")]
    signature: Option<String>,
    /// The checkpoint to freeze variables from: its prefix, one of its files, or its folder
    #[arg(long, value_name = "PATH", value_parser = flags::path())]
    input_checkpoint: Option<PathBuf>,
}

impl LoadFlags {
    pub fn options(&self) -> LoadOptions {
        LoadOptions {
            inputs: flags::names(&self.inputs),
            outputs: flags::names(&self.outputs),
            input_shapes: self.input_shape.clone(),
            tags: flags::names(&self.tags),
            signature: self.signature.as_deref().map(str::trim).filter(|name| !name.is_empty()).map(str::to_owned),
            input_checkpoint: self.input_checkpoint.clone(),
        }
    }
}
