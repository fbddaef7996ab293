//! TensorFlow 2.21's protobuf messages and op signatures.

#[allow(clippy::all, missing_docs)]
mod generated {
    include!(concat!(env!("OUT_DIR"), "/tensorflow.rs"));
}

pub use generated::*;

/// The schema as an encoded `FileDescriptorSet`.
pub static DESCRIPTORS: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/descriptors.bin"));

/// A line for each ONNX op and each opset in which its types change: the name, the opset, and the types that ONNX
/// Runtime takes for its data.
pub static ONNX_TYPES: &str = include_str!("../onnx_types.txt");

/// Each op's name and encoded [`OpDef`], sorted by name.
pub static OPS: &[(&str, &[u8])] = include!(concat!(env!("OUT_DIR"), "/ops.rs"));

/// A line for each op of TensorFlow 1.15: its name, then the names of its attributes, between blanks.
pub static OPS_1_15: &str = include_str!("../ops_1_15.txt");
