//! Every limit on input. `docs/limits.md` states them for users.

/// Protobuf cannot describe a longer message, so TensorFlow could not read one.
pub(crate) const GRAPH_BYTES: usize = i32::MAX as usize;
/// TensorFlow's own limit on a tensor's rank.
pub(crate) const RANK: usize = 254;
/// The largest tensor that is computed, or expanded from a short list.
pub(crate) const TENSOR_BYTES: usize = 1 << 30;
/// Outputs of one node.
pub(crate) const OUTPUTS: usize = 1 << 20;
/// Depth of nested messages in a text graph, and of functions that call functions.
pub(crate) const NESTING: usize = 100;
/// Nodes that inlining may add to one graph.
pub(crate) const INLINED_NODES: usize = 1_000_000;
/// Loop passes and function calls in one run of the interpreter.
pub(crate) const RUN_STEPS: usize = 1_000_000;
/// Depth of loops and calls inside each other in the interpreter.
pub(crate) const RUN_DEPTH: usize = 128;
/// Items of a `TensorList` or `TensorArray`.
pub(crate) const LIST_ITEMS: usize = 1 << 22;
/// Data files of one checkpoint, whose names count them in five digits.
pub(crate) const SHARDS: i32 = 99_999;
