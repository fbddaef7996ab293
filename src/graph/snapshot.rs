//! A graph as bytes, together with what a `GraphDef` has no place for.

use std::sync::Arc;

use bytes::Bytes;
use prost::Message;
use tensorflow_protos::SignatureDef;

use super::{Graph, Port};
use crate::ops::Operation;
use crate::{Error, Result};

/// Tensors go by name.
#[derive(Message)]
struct Snapshot {
    #[prost(bytes = "bytes", tag = 1)]
    graph: Bytes,
    #[prost(string, repeated, tag = 2)]
    inputs: Vec<String>,
    #[prost(string, repeated, tag = 3)]
    outputs: Vec<String>,
    #[prost(string, repeated, tag = 4)]
    optional_inputs: Vec<String>,
    #[prost(btree_map = "string, string", tag = 5)]
    aliases: std::collections::BTreeMap<String, String>,
    #[prost(string, repeated, tag = 6)]
    saved_names: Vec<String>,
    #[prost(string, repeated, tag = 7)]
    frozen_names: Vec<String>,
    /// A `GraphDef` with a constant for each of those.
    #[prost(bytes = "bytes", tag = 8)]
    frozen_values: Bytes,
    #[prost(string, tag = 9)]
    signature_name: String,
    #[prost(message, optional, tag = 10)]
    signature: Option<SignatureDef>,
}

impl Graph {
    pub(crate) fn snapshot(&self) -> Result<Vec<u8>> {
        let names = |ports: &[Port]| ports.iter().map(|&port| self.port_name(port)).collect();
        let optional = self.nodes().filter(|&(id, _)| self.is_optional_input(id));
        let aliases = self.aliases.iter().filter(|(_, port)| self.get(port.node).is_some());
        let mut saved_names: Vec<_> = self.saved_names.iter().map(ToString::to_string).collect();
        saved_names.sort_unstable();
        let mut frozen = Self::default();
        for (_, value) in self.frozen_inputs() {
            frozen.add("value", Operation::constant(value.clone()), []);
        }
        let snapshot = Snapshot {
            graph: self.encode()?.to_vec().into(),
            inputs: names(self.inputs()),
            outputs: names(self.outputs()),
            optional_inputs: optional.map(|(_, node)| node.name().to_owned()).collect(),
            aliases: aliases.map(|(alias, &port)| (alias.to_string(), self.port_name(port))).collect(),
            saved_names,
            frozen_names: self.frozen_inputs().iter().map(|(name, _)| name.clone()).collect(),
            frozen_values: frozen.encode()?.to_vec().into(),
            signature_name: self.signature().map(|(name, _)| name.to_owned()).unwrap_or_default(),
            signature: self.signature().map(|(_, signature)| signature.clone()),
        };
        Ok(snapshot.encode_to_vec())
    }

    pub(crate) fn from_snapshot(bytes: Bytes) -> Result<Self> {
        let damaged = || Error::File("the stored graph is damaged".into());
        let snapshot = Snapshot::decode(bytes).map_err(|_| damaged())?;
        let mut graph = Self::decode(&snapshot.graph).map_err(|_| damaged())?;
        graph.validate()?;
        graph.declare(&snapshot.inputs, &snapshot.outputs)?;
        for name in &snapshot.optional_inputs {
            graph.keep_default(graph.port(name)?.node);
        }
        for (alias, name) in &snapshot.aliases {
            graph.add_alias(alias, graph.port(name)?);
        }
        graph.saved_names = Arc::new(snapshot.saved_names.into_iter().map(Into::into).collect());
        let frozen = Self::decode(&snapshot.frozen_values).map_err(|_| damaged())?;
        let values = frozen.nodes().filter_map(|(_, node)| node.constant());
        graph.state.frozen_inputs = snapshot.frozen_names.into_iter().zip(values).collect();
        if let Some(signature) = snapshot.signature {
            graph.set_signature(&snapshot.signature_name, signature);
        }
        Ok(graph)
    }
}
