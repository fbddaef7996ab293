//! From a graph to a `GraphDef`'s bytes. Weights are only pointed at until they are written.

use std::fmt::Write as _;
use std::io::{self, Write};

use bytes::Bytes;
use smallvec::SmallVec;
use tensorflow_protos::attr_value::{ListValue, Value};

use super::decode::{COLOCATION_ATTR, COLOCATION_PREFIX, graph_field, node_field};
use super::{Graph, NodeId, Port};
use crate::ops::Attr;
use crate::support::{limits, wire};
use crate::tensor::Constant;
use crate::{Error, Result};

/// Shorter values are copied: that is cheaper than a write of their own.
const SHORTEST_POINTED_AT: usize = 1024;
const LARGEST_TENSORS_NAMED: usize = 5;

/// A protobuf message whose length is known and whose long values have not been copied.
#[derive(Default)]
pub(crate) struct Encoded {
    short: Vec<u8>,
    /// Each belongs after that many bytes of `short`.
    long: Vec<(usize, Long)>,
    long_len: usize,
}

enum Long {
    Bytes(Bytes),
    Values(Constant),
}

impl Encoded {
    pub fn len(&self) -> usize {
        self.short.len() + self.long_len
    }

    /// The message in order: each run of short fields, with the long value that follows it. The last has none.
    fn runs(&self) -> impl Iterator<Item = (&[u8], Option<&Long>)> {
        let ends = self.long.iter().map(|(offset, long)| (*offset, Some(long))).chain([(self.short.len(), None)]);
        let starts = std::iter::once(0).chain(self.long.iter().map(|(offset, _)| *offset));
        starts.zip(ends).map(|(start, (end, long))| (&self.short[start..end], long))
    }

    pub fn write(&self, out: &mut dyn Write) -> io::Result<()> {
        for (short, long) in self.runs() {
            out.write_all(short)?;
            match long {
                Some(Long::Bytes(bytes)) => out.write_all(bytes)?,
                Some(Long::Values(constant)) => constant.write_stored(out)?,
                None => {}
            }
        }
        Ok(())
    }

    /// The message in pieces, unless some values are yet to be computed.
    pub fn pieces(&self) -> Option<Vec<&[u8]>> {
        let mut pieces = Vec::with_capacity(2 * self.long.len() + 1);
        for (short, long) in self.runs() {
            pieces.push(short);
            match long {
                Some(Long::Bytes(bytes)) => pieces.push(bytes),
                Some(Long::Values(constant)) => pieces.push(constant.stored_bytes()?),
                None => {}
            }
        }
        Some(pieces)
    }

    pub fn to_vec(&self) -> Vec<u8> {
        let mut bytes = Vec::with_capacity(self.len());
        self.write(&mut bytes).expect("writing to memory cannot fail");
        bytes
    }

    pub fn put(&mut self, bytes: &Bytes) {
        if bytes.len() < SHORTEST_POINTED_AT {
            self.short.extend_from_slice(bytes);
        } else {
            self.point_at(bytes.len(), Long::Bytes(bytes.clone()));
        }
    }

    fn point_at(&mut self, length: usize, long: Long) {
        self.long.push((self.short.len(), long));
        self.long_len += length;
    }

    pub fn put_delimited(&mut self, number: u32, payload: &[u8]) {
        wire::put_delimited(number, payload, &mut self.short);
    }

    /// A field of bytes that holds what the constant writes.
    pub fn put_values(&mut self, number: u32, constant: &Constant) {
        wire::put_header(number, constant.stored_len(), &mut self.short);
        self.point_at(constant.stored_len(), Long::Values(constant.clone()));
    }

    pub fn put_message(&mut self, number: u32, message: &mut Self) {
        wire::put_header(number, message.len(), &mut self.short);
        let start = self.short.len();
        self.long.extend(message.long.drain(..).map(|(offset, long)| (start + offset, long)));
        self.long_len += std::mem::take(&mut message.long_len);
        self.short.append(&mut message.short);
    }

    fn put_attr(&mut self, name: &str, attr: &Attr) {
        let (head, values) = attr.encoded();
        let value_len = head.len() + values.map_or(0, Constant::stored_len);
        let entry_len = wire::delimited_len(1, name.len()) + wire::delimited_len(2, value_len);
        wire::put_header(node_field::ATTR, entry_len, &mut self.short);
        self.put_delimited(1, name.as_bytes());
        wire::put_header(2, value_len, &mut self.short);
        self.put(&head);
        if let Some(constant) = values {
            self.point_at(constant.stored_len(), Long::Values(constant.clone()));
        }
    }
}

impl Graph {
    /// The `GraphDef`, unless it is too large for protobuf.
    pub(crate) fn encode(&self) -> Result<Encoded> {
        let mut encoded = Encoded::default();
        self.encode_nodes(graph_field::NODE, self.file_order(), &mut encoded, |port, text| {
            text.push_str(self[port.node].name());
            if port.index > 0 {
                let _ = write!(text, ":{}", port.index);
            }
        });
        if let Some(mut library) = self.library().encode() {
            encoded.put_message(graph_field::LIBRARY, &mut library);
        }
        self.other_fields.iter().for_each(|field| encoded.put(field));
        if encoded.len() > limits::GRAPH_BYTES { Err(self.too_large(encoded.len())) } else { Ok(encoded) }
    }

    /// Writes each node as field `number`. `spell` appends the name of a data input.
    pub(super) fn encode_nodes(
        &self,
        number: u32,
        ids: impl IntoIterator<Item = NodeId>,
        out: &mut Encoded,
        spell: impl Fn(Port, &mut String),
    ) {
        let (mut message, mut input) = (Encoded::default(), String::new());
        for id in ids {
            let node = &self[id];
            message.put_delimited(node_field::NAME, node.name().as_bytes());
            message.put_delimited(node_field::OP, node.op().as_bytes());
            for source in node.inputs() {
                input.clear();
                spell(source, &mut input);
                message.put_delimited(node_field::INPUT, input.as_bytes());
            }
            for control in node.controls() {
                input.clear();
                input.extend(["^", self[control].name()]);
                message.put_delimited(node_field::INPUT, input.as_bytes());
            }
            if !node.device().is_empty() {
                message.put_delimited(node_field::DEVICE, node.device().as_bytes());
            }
            for (name, attr) in node.operation.attrs().iter() {
                if name != COLOCATION_ATTR {
                    message.put_attr(name, attr);
                } else if let Some(current) = self.colocation_attr(id, attr) {
                    message.put_attr(name, &current);
                }
            }
            node.extras.iter().flat_map(|extras| &extras.other_fields).for_each(|field| message.put(field));
            out.put_message(number, &mut message);
        }
    }

    /// `_class` under today's names, unless nothing is left of it.
    fn colocation_attr(&self, id: NodeId, stored: &Attr) -> Option<Attr> {
        let names = || self.colocations(id).map(|target| self[target].name());
        let stored_names = stored.strings()?.map(|entry| entry.strip_prefix(COLOCATION_PREFIX.as_bytes()));
        if stored_names.eq(names().map(|name| Some(name.as_bytes()))) {
            return Some(stored.clone());
        }
        let others = stored.strings()?.filter(|entry| !entry.starts_with(COLOCATION_PREFIX.as_bytes()));
        let current = names().map(|name| Bytes::from([COLOCATION_PREFIX, name].concat()));
        let s: Vec<_> = others.map(Bytes::copy_from_slice).chain(current).collect();
        (!s.is_empty()).then(|| Attr::from_value(Value::List(ListValue { s, ..Default::default() })))
    }

    fn too_large(&self, length: usize) -> Error {
        let mut sizes: Vec<_> =
            self.nodes().filter_map(|(_, it)| Some((it.constant()?.stored_len(), it.name()))).collect();
        sizes.sort_unstable_by(|a, b| b.cmp(a));
        let largest: SmallVec<[_; LARGEST_TENSORS_NAMED]> =
            sizes.iter().take(LARGEST_TENSORS_NAMED).map(|(size, name)| format!("`{name}` ({size} bytes)")).collect();
        Error::Graph(format!(
            "the graph would take {length} bytes, past protobuf's limit of 2 GiB; name fewer --outputs, feed a large \
             tensor through --inputs, or add quantize_weights. The largest tensors are {}",
            largest.join(", ")
        ))
    }
}
