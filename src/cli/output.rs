//! The flags that say what is written.

use std::path::Path;

use crate::export::{ExportOptions, OutputFormat};
use crate::{Error, Result};

#[derive(clap::Args)]
#[command(rename_all = "snake_case", next_help_heading = "Output")]
pub(super) struct OutputFlags {
    /// `binary`, `text`, `onnx`, `c` or `saved_model` [default: by the name of --out_graph, or else binary]
    #[arg(long, value_name = "FORMAT")]
    out_format: Option<OutputFormat>,
    /// The same as --out_format=text
    #[arg(long)]
    output_as_text: bool,
    /// ONNX's opset, from 13 to 21 [default: 17, or the lowest above it that the model needs]
    #[arg(long, value_name = "NUMBER")]
    onnx_opset: Option<u32>,
    /// The images among the inputs that an exported model takes with their channels first
    #[arg(long, value_name = "NAMES", value_delimiter = ',')]
    inputs_as_nchw: Vec<String>,
    /// The images among the outputs that it gives so
    #[arg(long, value_name = "NAMES", value_delimiter = ',')]
    outputs_as_nchw: Vec<String>,
    /// For C, write the weights as source too, even if they are more than 8 MB
    #[arg(long)]
    c_weights_source: bool,
}

impl OutputFlags {
    pub fn format(&self, path: &Path) -> Result<OutputFormat> {
        match (self.out_format, self.output_as_text) {
            (None | Some(OutputFormat::Text), true) => Ok(OutputFormat::Text),
            (Some(_), true) => Err(Error::Usage("--output_as_text contradicts --out_format; give one of them".into())),
            (Some(format), false) => Ok(format),
            (None, false) => OutputFormat::of_path(path),
        }
    }

    pub fn options(&self) -> ExportOptions {
        ExportOptions {
            onnx_opset: self.onnx_opset,
            inputs_as_nchw: self.inputs_as_nchw.clone(),
            outputs_as_nchw: self.outputs_as_nchw.clone(),
            c_weights_source: self.c_weights_source,
        }
    }
}
