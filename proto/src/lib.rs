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

/// The ops that TensorFlow 2.21's converter turns into TFLite's built-in operators, between blanks.
pub static TFLITE_OPS: &str = include_str!("../tflite_ops.txt");

/// The ops that OpenCV 4.14 reads, between blanks. A line that starts with `#` is a comment.
pub static OPENCV4_OPS: &str = include_str!("../opencv4_ops.txt");
