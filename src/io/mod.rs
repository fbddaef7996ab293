//! Reading and writing files. No other module touches them.

mod blocks;
pub(crate) mod checkpoint;
mod foreign;
pub(crate) mod format;
pub(crate) mod map;
mod numpy;
pub(crate) mod save;
pub(crate) mod saved_model;
pub(crate) mod signals;
pub(crate) mod text;

use std::io::{self, Write};
use std::path::Path;

use bytes::Bytes;

pub use self::numpy::{read_npy, read_npz};
use self::text::TextWriter;
use crate::graph::{Encoded, Graph};
use crate::{Error, Result};

/// A tensor of more bytes than this is printed without its values in [`Format::TextWithoutWeights`].
const LARGEST_DUMPED_TENSOR: usize = 1024;

/// How a graph is written.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Format {
    /// Protobuf's binary encoding, as in a `.pb` file.
    Binary,
    /// Protobuf's text format, as in a `.pbtxt` file.
    Text,
    /// Text in which large tensors have only their type and shape. It parses, but is for reading, not for running.
    TextWithoutWeights,
    /// The binary encoding of [`Format::TextWithoutWeights`].
    BinaryWithoutWeights,
}

pub(crate) fn decode_graph(bytes: &Bytes, label: &str) -> Result<Graph> {
    Graph::decode(bytes).map_err(|error| Error::File(format!("{label}: the graph is damaged: {error}")))
}

/// Writes the file whole or not at all. Fields that text has no name for each add a warning.
pub fn write_graph(graph: &Graph, path: &Path, format: Format, warnings: &mut Vec<String>) -> Result<()> {
    let encoded = graph.encode()?;
    if format == Format::Binary
        && let Some(pieces) = encoded.pieces()
    {
        return save::gathered(path, &pieces);
    }
    let length = (format == Format::Binary).then(|| encoded.len());
    save::atomically(path, length, |out| write_encoded(&encoded, out, format, warnings))
}

/// What [`write_graph`] puts in its file, in memory.
pub fn graph_to_bytes(graph: &Graph, format: Format, warnings: &mut Vec<String>) -> Result<Vec<u8>> {
    let encoded = graph.encode()?;
    let mut bytes = Vec::with_capacity(encoded.len());
    write_encoded(&encoded, &mut bytes, format, warnings)
        .map_err(|error| Error::File(format!("cannot write the graph: {error}")))?;
    Ok(bytes)
}

/// What [`write_graph`] puts in its file.
pub(crate) fn write_encoded(
    graph: &Encoded,
    out: &mut dyn Write,
    format: Format,
    warnings: &mut Vec<String>,
) -> io::Result<()> {
    let largest_tensor = match format {
        Format::Binary => return graph.write(out),
        Format::Text => None,
        Format::TextWithoutWeights => Some(LARGEST_DUMPED_TENSOR),
        Format::BinaryWithoutWeights => {
            let mut printed = Vec::new();
            write_encoded(graph, &mut printed, Format::TextWithoutWeights, warnings)?;
            return out.write_all(&text::to_wire(&printed, "tensorflow.GraphDef", warnings).map_err(io::Error::other)?);
        }
    };
    let mut writer = TextWriter::new(out, "tensorflow.GraphDef", largest_tensor)?;
    graph.write(&mut writer)?;
    writer.finish(warnings)
}
