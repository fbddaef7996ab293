//! The graph: nodes in an arena, edges that both ends know, and a library of functions whose bodies are graphs.
//!
//! The edits here are primitive and keep only the structure sound. [`Rewrite`](crate::pattern::Rewrite) builds on
//! them, and also keeps what the graph computes.

mod absorb;
mod buffers;
mod carried;
mod decode;
mod edit;
mod effects;
mod encode;
mod function;
mod interface;
mod journal;
mod labels;
mod library;
mod names;
mod node;
mod order;
mod print;
mod rename_op;
mod snapshot;
#[cfg(test)]
pub(crate) mod testing;
#[cfg(test)]
mod tests;
mod validate;

use std::ops::Index;
use std::sync::Arc;

use bytes::Bytes;
use smol_str::SmolStr;
use tensorflow_protos::SignatureDef;

pub(crate) use crate::ops::Flow;
pub(crate) use encode::Encoded;
pub(crate) use function::Function;
pub(crate) use library::Library;
pub use node::{Node, NodeId, Port, Use};

use crate::support::{HashMap, HashSet};
use crate::tensor::Constant;

/// A TensorFlow graph. Index it with a [`NodeId`].
#[derive(Clone, Default)]
pub struct Graph {
    /// A removed node leaves `None`, so ids stay valid.
    nodes: Vec<Option<Node>>,
    names: names::Names,
    /// The last number that made each wanted name unique.
    name_suffixes: HashMap<SmolStr, usize>,
    /// Other names by which the user may know a tensor. A node of the same name counts first.
    aliases: HashMap<SmolStr, Port>,
    /// The nodes of a model's file, kept once freezing has removed those that the outputs do not need.
    saved_names: Arc<HashSet<SmolStr>>,
    /// Inputs that need not be fed, because they stay placeholders with a default.
    optional_inputs: HashSet<NodeId>,
    /// The signature that it was loaded by, with its name. Its tensors have the names that loading gave them.
    signature: Option<Arc<(String, SignatureDef)>>,
    state: State,
    journal: Option<journal::Journal>,
    /// `versions`, and every other `GraphDef` field that we only carry.
    other_fields: Vec<Bytes>,
    producer: i32,
    /// What import found wrong and the IR cannot express.
    import_problems: Vec<String>,
    /// What import set right.
    import_repairs: Vec<String>,
}

/// What an edit may change besides nodes. It is small, so a rollback restores it whole.
#[derive(Clone, Default)]
struct State {
    len: usize,
    library: Arc<Library>,
    inputs: Vec<Port>,
    outputs: Vec<Port>,
    frozen_inputs: Vec<(String, Constant)>,
    is_function_body: bool,
    surroundings: effects::Surroundings,
    /// Whether nodes are written in execution order, not in the order in which they were read.
    sorted: bool,
    /// Nodes added by inlining, in this graph and its functions.
    inlined_nodes: usize,
    /// Counts edits.
    revision: u64,
}

impl Graph {
    /// The number of nodes, not counting those in functions.
    pub fn len(&self) -> usize {
        self.state.len
    }

    /// Whether there are no nodes.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Each node, oldest first.
    pub fn nodes(&self) -> impl Iterator<Item = (NodeId, &Node)> {
        self.nodes.iter().enumerate().filter_map(|(index, node)| Some((NodeId::new(index), node.as_ref()?)))
    }

    /// The ids of all nodes, to loop over while editing.
    pub(crate) fn ids(&self) -> Vec<NodeId> {
        self.nodes().map(|(id, _)| id).collect()
    }

    /// The node, unless it has been removed.
    pub fn get(&self, id: NodeId) -> Option<&Node> {
        self.nodes.get(id.index())?.as_ref()
    }

    /// The node of exactly this name.
    pub fn find(&self, name: &str) -> Option<NodeId> {
        self.names.get(&self.nodes, name)
    }

    /// One more than the largest [`NodeId::index`], for tables by node.
    pub(crate) fn id_bound(&self) -> usize {
        self.nodes.len()
    }

    /// The bytes that the values of its `Const` nodes take in a file, not counting those in functions.
    pub(crate) fn constant_bytes(&self) -> usize {
        self.nodes().filter_map(|(_, node)| node.constant()).map(|value| value.stored_len()).sum()
    }

    /// The version of the TensorFlow that wrote the graph; 0 if it does not say.
    pub(crate) fn producer(&self) -> i32 {
        self.producer
    }

    pub(crate) fn is_function_body(&self) -> bool {
        self.state.is_function_body
    }

    /// Differs from an earlier value if the graph has been edited since.
    pub(crate) fn revision(&self) -> u64 {
        self.state.revision
    }

    pub(crate) fn inlined_nodes(&self) -> usize {
        self.state.inlined_nodes
    }

    pub(crate) fn count_inlined(&mut self, nodes: usize) {
        self.state.inlined_nodes += nodes;
    }

    /// What was wrong with the file and has been set right.
    pub(crate) fn import_repairs(&self) -> &[String] {
        &self.import_repairs
    }

    /// The nodes that read this output.
    pub fn readers(&self, port: Port) -> impl Iterator<Item = Use> {
        self[port.node].uses().iter().copied().filter(move |&used| self.source(used) == port)
    }

    /// The output that a use reads.
    pub fn source(&self, used: Use) -> Port {
        self[used.node].inputs[used.input as usize].source
    }
}

impl Index<NodeId> for Graph {
    type Output = Node;

    fn index(&self, id: NodeId) -> &Node {
        self.get(id).expect("the node has been removed")
    }
}
