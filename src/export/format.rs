//! Which format a file is written in.

use std::path::Path;
use std::str::FromStr;

use crate::support::suggest::one_of;
use crate::{Error, Result, io};

/// What a graph can be saved as.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum OutputFormat {
    /// A `GraphDef` in protobuf's binary encoding.
    Binary,
    /// A `GraphDef` in protobuf's text format.
    Text,
    /// An ONNX model.
    Onnx,
    /// C source, with a header and the weights beside it.
    C,
    /// A folder for TensorFlow Serving and `tf.saved_model.load`.
    SavedModel,
}

const NAMES: &[(&str, OutputFormat)] = &[
    ("binary", OutputFormat::Binary),
    ("text", OutputFormat::Text),
    ("onnx", OutputFormat::Onnx),
    ("c", OutputFormat::C),
    ("saved_model", OutputFormat::SavedModel),
];

impl OutputFormat {
    /// The format that a file's name asks for: ONNX for `.onnx`, C for `.c`, and otherwise a binary `GraphDef`. The
    /// name of a format that is not written here is refused.
    pub fn of_path(path: &Path) -> Result<Self> {
        let extension = path.extension().unwrap_or_default().to_string_lossy().to_lowercase();
        let advice = match extension.as_str() {
            "onnx" => return Ok(Self::Onnx),
            "c" => return Ok(Self::C),
            "tflite" => {
                "TFLite files are not written here; write a `.pb`, and give that to TensorFlow's TFLiteConverter"
            }
            "h5" | "keras" => "a graph has no Keras layers to write; write a `.pb` for TensorFlow, or an `.onnx`",
            _ => return Ok(Self::Binary),
        };
        Err(Error::Usage(format!("{}: {advice}", path.display())))
    }

    /// Fails as writing to `path` would, before any work is spent on the content.
    pub(crate) fn check_writable(self, path: &Path) -> Result<()> {
        match self {
            Self::SavedModel => io::saved_model::check_replaceable(path),
            Self::Binary if path.is_dir() => {
                Err(Error::file(path, "this is a folder; name a file, or give --out_format=saved_model"))
            }
            _ => io::save::check_writable(path),
        }
    }
}

/// Takes the names that `--out_format` does.
impl FromStr for OutputFormat {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        one_of("formats", NAMES, text)
    }
}
