//! The flags that choose what to take from a model.

use super::flags;
use crate::model::LoadOptions;

#[derive(clap::Args)]
#[command(rename_all = "snake_case")]
pub(super) struct LoadFlags {
    /// The tensors that will be fed, between commas, such as `input` or `queue:1`
    #[arg(long, value_name = "NAMES", default_value = "", hide_default_value = true)]
    inputs: String,
    /// The tensors that will be fetched, between commas [default: the graph's evident outputs]
    #[arg(long, value_name = "NAMES", default_value = "", hide_default_value = true)]
    outputs: String,
}

impl LoadFlags {
    pub fn options(&self) -> LoadOptions {
        LoadOptions { inputs: flags::names(&self.inputs), outputs: flags::names(&self.outputs) }
    }
}
