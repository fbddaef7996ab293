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
/// A fold may always store a second copy of weights up to this many elements.
pub(crate) const COPIED_ELEMENTS: usize = 4096;
/// Larger copies together may take one part in this many of the graph's constants.
pub(crate) const COPIED_SHARE: usize = 50;
/// A batch norm fold may spell out up to this many weights that are stored as one value.
pub(crate) const SPELT_OUT_ELEMENTS: usize = 1 << 22;
/// Bytes by which folding constants may grow a graph without weights, in one step of a pipeline.
pub(crate) const FOLDED_BYTES: usize = 1 << 28;
/// What each byte of the graph's constants adds to [`FOLDED_BYTES`]: enough to unpack eight-bit weights.
pub(crate) const FOLDED_BYTES_PER_BYTE: usize = 4;
/// Elements read, elements written and products of the folds in one step, for a graph without weights.
pub(crate) const FOLDING_WORK: u64 = 1 << 30;
/// What each byte of the graph's constants adds to [`FOLDING_WORK`].
pub(crate) const FOLDING_WORK_PER_BYTE: u64 = 16;
/// The same for one run of the interpreter, on a graph without weights or inputs.
pub(crate) const RUN_WORK: u64 = 1 << 33;
/// What each byte of constants and inputs adds to [`RUN_WORK`].
pub(crate) const RUN_WORK_PER_BYTE: u64 = 1 << 15;
/// Bytes of tensors and lists that the interpreter holds at one time, beyond the size of constants and inputs.
pub(crate) const RUN_BYTES: usize = 1 << 31;
/// How often, on average, an export may lower each node, beyond [`INLINED_NODES`] in all.
pub(crate) const LOWERINGS_OF_A_NODE: usize = 8;
/// Loop passes and function calls in one run of the interpreter.
pub(crate) const RUN_STEPS: usize = 1_000_000;
/// Depth of loops and calls inside each other in the interpreter.
pub(crate) const RUN_DEPTH: usize = 128;
/// Items of a `TensorList` or `TensorArray`.
pub(crate) const LIST_ITEMS: usize = 1 << 22;
/// Data files of one checkpoint, whose names count them in five digits.
pub(crate) const SHARDS: i32 = 99_999;
