//! Edits of the fields that a graph otherwise only carries: its version and its debug information.

use bytes::Bytes;
use prost::Message;
use tensorflow_protos::GraphDef;

use super::Graph;
use super::decode::{graph_field, node_field};
use crate::Result;
use crate::support::wire;

fn is_field(field: &Bytes, number: u32) -> bool {
    wire::fields(field).flatten().any(|field| field.number == number)
}

impl Graph {
    /// Says that the graph was written by no later TensorFlow than `version`, whose ops it may then hold.
    pub(crate) fn lower_producer(&mut self, version: i32) {
        self.producer = self.producer.min(version);
        for field in self.other_fields.iter_mut().filter(|field| is_field(field, graph_field::VERSIONS)) {
            if let Ok(mut graph) = GraphDef::decode(field.clone()) {
                graph.versions.get_or_insert_default().producer = self.producer;
                *field = graph.encode_to_vec().into();
            }
        }
    }

    /// Drops the stack traces, and the names that nodes had when they were made.
    pub(crate) fn remove_debug_info(&mut self) -> Result<()> {
        let is_debug_info = |field: &Bytes| is_field(field, node_field::DEBUG_INFO);
        self.edit_each_node(|body, id| {
            if body[id].extras.as_ref().is_some_and(|extras| extras.other_fields.iter().any(is_debug_info)) {
                body.node_mut(id).extras_mut().other_fields.retain(|field| !is_debug_info(field));
            }
        })?;
        self.other_fields.retain(|field| !is_field(field, graph_field::DEBUG_INFO));
        Ok(())
    }
}
