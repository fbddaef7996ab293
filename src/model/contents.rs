//! What a SavedModel or a `.meta` file offers: tags, signatures and variables.

use std::collections::BTreeMap;
use std::fmt;

use serde::Serialize;
use tensorflow_protos::tensor_info::Encoding;
use tensorflow_protos::{SignatureDef, TensorInfo};

use super::freeze::is_variable;
use crate::graph::Graph;
use crate::io::saved_model::{MetaGraph, ModelFile, tensor_name};
use crate::tensor::{DType, Shape};

/// The file as it is before freezing. It prints as `saved_model_cli show --all` does.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub(crate) struct Contents {
    pub meta_graphs: Vec<MetaGraphContents>,
    /// In the meta graph that was loaded.
    pub variables: usize,
    /// The elements of those variables whose shape is known.
    pub variable_parameters: usize,
}

#[derive(Debug, Clone, PartialEq, Serialize)]
pub(crate) struct MetaGraphContents {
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

impl Contents {
    pub(super) fn new(file: &ModelFile, loaded: &Graph) -> Self {
        let describe = |meta: &MetaGraph| MetaGraphContents {
            tags: meta.tags().to_vec(),
            signatures: meta.signatures().map(|(name, signature)| Signature::new(name, signature)).collect(),
        };
        let variables = || loaded.nodes().filter(|(_, node)| is_variable(node));
        let sizes = variables().filter_map(|(_, node)| node.attr("shape")?.shape()?.element_count());
        Self {
            meta_graphs: file.meta_graphs.iter().map(describe).collect(),
            variables: variables().count(),
            variable_parameters: sizes.fold(0, usize::saturating_add),
        }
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

fn parts(key: &str, info: &TensorInfo) -> Vec<SignatureTensor> {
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

impl fmt::Display for Contents {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for MetaGraphContents { tags, signatures } in self.meta_graphs.iter().filter(|it| !it.tags.is_empty()) {
            writeln!(f, "MetaGraphDef with tag-set: '{}' contains the following SignatureDefs:\n", tags.join(", "))?;
            signatures.iter().try_for_each(|signature| writeln!(f, "{signature}"))?;
        }
        writeln!(f, "The model has {} variables, with {} parameters.", self.variables, self.variable_parameters)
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
