//! Graphs that come from no model file.

use bytes::Bytes;
use prost::Message;
use tensorflow_protos::{GraphDef, VersionDef};

use crate::graph::Graph;
use crate::{Result, io};

/// The version of TensorFlow 2.21, against whose ops formulas are checked.
const PRODUCER: i32 = 2474;

/// A graph with no nodes yet.
pub fn empty() -> Result<Graph> {
    let versions = Some(VersionDef { producer: PRODUCER, ..VersionDef::default() });
    io::decode_graph(&GraphDef { versions, ..GraphDef::default() }.encode_to_vec().into(), "a new graph")
}

/// The graph as bytes, with its inputs, outputs and signature.
pub fn snapshot(graph: &Graph) -> Result<Vec<u8>> {
    graph.snapshot()
}

/// Reads what [`snapshot`] gave.
pub fn restore(snapshot: Bytes) -> Result<Graph> {
    Graph::from_snapshot(snapshot)
}
