//! What a SavedModel offers: its tags and signatures.

use std::collections::BTreeMap;
use std::fmt;

use serde::Serialize;
use tensorflow_protos::tensor_info::Encoding;
use tensorflow_protos::{SignatureDef, TensorInfo};

use crate::io::saved_model::{MetaGraph, tensor_name};
use crate::tensor::{DType, Shape};

/// One of a file's graphs. It prints as `saved_model_cli show --all` does.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub(crate) struct TaggedGraph {
    pub tags: Vec<String>,
    pub signatures: Vec<Signature>,
}

#[derive(Debug, Clone, PartialEq, Serialize)]
pub(crate) struct Signature {
    pub name: String,
    pub inputs: Vec<SignatureTensor>,
    pub outputs: Vec<SignatureTensor>,
    pub method_name: String,
}

/// A sparse or composite tensor is listed as its parts, under `key/values` or `key/0` and so on.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub(crate) struct SignatureTensor {
    pub key: String,
    /// The tensor's name in the saved graph.
    pub name: String,
    #[serde(serialize_with = "as_text")]
    pub dtype: DType,
    #[serde(serialize_with = "as_sizes")]
    pub shape: Shape,
}

fn as_text<S: serde::Serializer>(dtype: &DType, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_str(dtype)
}

fn as_sizes<S: serde::Serializer>(shape: &Shape, serializer: S) -> Result<S::Ok, S::Error> {
    shape.dims().serialize(serializer)
}

impl TaggedGraph {
    pub(super) fn new(meta: &MetaGraph) -> Self {
        let signatures = meta.signatures().map(|(name, signature)| Signature::new(name, signature));
        Self { tags: meta.tags().to_vec(), signatures: signatures.collect() }
    }
}

impl Signature {
    pub(super) fn new(name: &str, signature: &SignatureDef) -> Self {
        let tensors =
            |infos: &BTreeMap<String, TensorInfo>| infos.iter().flat_map(|(key, it)| parts(key, it)).collect();
        let (inputs, outputs) = (tensors(&signature.inputs), tensors(&signature.outputs));
        Self { name: name.into(), inputs, outputs, method_name: signature.method_name.clone() }
    }
}

pub(super) fn parts(key: &str, info: &TensorInfo) -> Vec<SignatureTensor> {
    let dtype = DType::from_number(info.dtype).without_ref();
    let shape = info.tensor_shape.as_ref().map_or(Shape::UNKNOWN, Shape::from_proto);
    let part = |suffix, name: &str, dtype, shape| SignatureTensor {
        key: format!("{key}{suffix}"),
        name: name.into(),
        dtype,
        shape,
    };
    match &info.encoding {
        Some(Encoding::CooSparse(sparse)) => vec![
            part("/indices", &sparse.indices_tensor_name, DType::INT64, Shape::new([None, shape.rank()])),
            part("/values", &sparse.values_tensor_name, dtype, Shape::new([None])),
            part("/dense_shape", &sparse.dense_shape_tensor_name, DType::INT64, Shape::new([shape.rank()])),
        ],
        Some(Encoding::CompositeTensor(composite)) => {
            let components = composite.components.iter().enumerate();
            components.flat_map(|(index, component)| parts(&format!("{key}/{index}"), component)).collect()
        }
        _ => vec![part("", tensor_name(info).unwrap_or_default(), dtype, shape)],
    }
}

impl fmt::Display for TaggedGraph {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "MetaGraphDef with tag-set: '{}' contains the following SignatureDefs:\n", self.tags.join(", "))?;
        self.signatures.iter().try_for_each(|signature| writeln!(f, "{signature}"))
    }
}

impl fmt::Display for Signature {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "signature_def['{}']:", self.name)?;
        for (side, tensors) in [("input", &self.inputs), ("output", &self.outputs)] {
            writeln!(f, "  The given SavedModel SignatureDef contains the following {side}(s):")?;
            for SignatureTensor { key, name, dtype, shape } in tensors {
                let sizes: Vec<_> = shape.to_proto().dim.iter().map(|dim| dim.size.to_string()).collect();
                let shape = shape.rank().map_or("unknown_rank".into(), |_| format!("({})", sizes.join(", ")));
                writeln!(f, "    {side}s['{key}'] tensor_info:")?;
                writeln!(f, "        dtype: DT_{}", dtype.to_string().to_uppercase())?;
                writeln!(f, "        shape: {shape}\n        name: {name}")?;
            }
        }
        writeln!(f, "  Method name is: {}", self.method_name)
    }
}
