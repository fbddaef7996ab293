//! What surrounds a graph in a SavedModel or a `.meta` file: tags, signatures, and how its state is set up.

mod write;

use std::collections::BTreeMap;
use std::path::{Component, Path, PathBuf};

use bytes::Bytes;
use prost::Message;
use tensorflow_protos::collection_def::Kind;
use tensorflow_protos::tensor_info::Encoding;
use tensorflow_protos::{AssetFileDef, CollectionDef, SaverDef, SignatureDef, TensorInfo};

pub(crate) use self::write::{Serving, check_replaceable, is_own_file, write};
use super::format::{self, Container};
use super::map;
use crate::{Error, Result};

pub(crate) const DEFAULT_TAG: &str = "serve";
pub(crate) const DEFAULT_SIGNATURE: &str = "serving_default";
const FILE_NAMES: [&str; 2] = ["saved_model.pb", "saved_model.pbtxt"];
/// Signatures that TensorFlow's loader uses for itself start with this.
const RESERVED_SIGNATURE: &str = "__saved_model_";
const INIT_SIGNATURE: &str = "__saved_model_init_op";
const MAIN_OP_COLLECTION: &str = "saved_model_main_op";
const INIT_COLLECTIONS: [&str; 4] = [MAIN_OP_COLLECTION, "legacy_init_op", "local_init_op", "table_initializer"];
const ASSET_COLLECTION: &str = "saved_model_assets";

/// Whatever `--in_graph` names. A plain graph is one meta graph with nothing around it.
pub(crate) struct ModelFile {
    pub path: PathBuf,
    pub container: Container,
    pub meta_graphs: Vec<MetaGraph>,
}

/// The parts of a `MetaGraphDef` that loading needs. The generated type would decode the whole graph.
#[derive(Message)]
pub(crate) struct MetaGraph {
    #[prost(message, optional, tag = "1")]
    info: Option<MetaInfo>,
    /// An encoded `GraphDef`.
    #[prost(bytes = "bytes", tag = "2")]
    pub graph: Bytes,
    #[prost(message, optional, tag = "3")]
    saver: Option<SaverDef>,
    #[prost(btree_map = "string, message", tag = "4")]
    collections: BTreeMap<String, CollectionDef>,
    #[prost(btree_map = "string, message", tag = "5")]
    signatures: BTreeMap<String, SignatureDef>,
    #[prost(message, repeated, tag = "6")]
    assets: Vec<AssetFileDef>,
}

#[derive(Message)]
struct MetaInfo {
    #[prost(string, repeated, tag = "4")]
    tags: Vec<String>,
    #[prost(bool, tag = "7")]
    stripped_default_attrs: bool,
}

#[derive(Message)]
struct SavedModel {
    #[prost(int64, tag = "1")]
    schema_version: i64,
    #[prost(message, repeated, tag = "2")]
    meta_graphs: Vec<MetaGraph>,
}

impl ModelFile {
    /// Reads a graph, a `.meta` file, or a SavedModel by its folder or its file.
    pub fn open(path: &Path, warnings: &mut Vec<String>) -> Result<Self> {
        let path = if path.is_dir() { file_in(path)? } else { path.into() };
        Self::parse(map::read_replaceable(&path)?, path, warnings)
    }

    pub fn parse(file: Bytes, path: PathBuf, warnings: &mut Vec<String>) -> Result<Self> {
        let (container, bytes) = format::decode(file, &path.display().to_string(), warnings)?;
        let meta_graphs = match container {
            Container::GraphDef => Ok(vec![MetaGraph { graph: bytes, ..Default::default() }]),
            Container::MetaGraphDef => MetaGraph::decode(bytes).map(|only| vec![only]),
            Container::SavedModel => SavedModel::decode(bytes).map(|model| model.meta_graphs),
        };
        let meta_graphs = meta_graphs.map_err(|error| Error::file(&path, format!("the file is damaged: {error}")))?;
        Ok(Self { path, container, meta_graphs })
    }

    /// Where a SavedModel keeps the values of its variables.
    pub fn own_checkpoint(&self) -> Option<PathBuf> {
        (self.container == Container::SavedModel).then(|| self.path.with_file_name("variables").join("variables"))
    }

    pub fn assets(&self) -> Assets {
        Assets(self.path.with_file_name("assets"))
    }
}

/// The folder of the files that a SavedModel carries.
pub(crate) struct Assets(PathBuf);

impl Assets {
    /// A file's path and content. A model has no business with files outside the folder.
    pub fn read(&self, name: &str) -> Result<(PathBuf, Bytes)> {
        if !Path::new(name).components().all(|part| matches!(part, Component::Normal(_) | Component::CurDir)) {
            return Err(Error::file(&self.0, format!("the asset `{name}` is outside this folder")));
        }
        let path = self.0.join(name);
        let content = map::read(&path)?;
        Ok((path, content))
    }
}

fn file_in(folder: &Path) -> Result<PathBuf> {
    let model_in = |folder: &Path| FILE_NAMES.iter().map(|name| folder.join(name)).find(|file| file.is_file());
    model_in(folder).ok_or_else(|| {
        let entries = folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.path());
        let is_graph =
            |path: &PathBuf| [".pb", ".pbtxt", ".meta"].iter().any(|end| path.to_string_lossy().ends_with(end));
        let hint = match entries.filter(|path| is_graph(path) || model_in(path).is_some()).max() {
            Some(candidate) => format!("; did you mean {}?", candidate.display()),
            None => String::new(),
        };
        Error::file(folder, format!("this folder is not a SavedModel, as it holds no saved_model.pb{hint}"))
    })
}

impl MetaGraph {
    pub fn tags(&self) -> &[String] {
        self.info.as_ref().map_or(&[], |info| &info.tags)
    }

    /// Whether attributes that had their default were left out.
    pub fn has_stripped_defaults(&self) -> bool {
        self.info.as_ref().is_some_and(|info| info.stripped_default_attrs)
    }

    /// The signatures that a user can call, by name.
    pub fn signatures(&self) -> impl Iterator<Item = (&str, &SignatureDef)> {
        let all = self.signatures.iter().map(|(name, signature)| (name.as_str(), signature));
        all.filter(|(name, _)| !name.starts_with(RESERVED_SIGNATURE))
    }

    /// The node that gives each variable its value from the checkpoint.
    pub fn restore_op(&self) -> Option<&str> {
        Some(&self.saver.as_ref()?.restore_op_name)
    }

    /// The nodes that fill tables and set up other state, once the variables are restored.
    pub fn init_ops(&self) -> impl Iterator<Item = &str> {
        let listed = INIT_COLLECTIONS.iter().filter_map(|name| match &self.collections.get(*name)?.kind {
            Some(Kind::NodeList(nodes)) => Some(nodes.value.iter().map(String::as_str)),
            _ => None,
        });
        let signature = self.signatures.get(INIT_SIGNATURE).into_iter().flat_map(|it| it.outputs.values());
        signature.filter_map(tensor_name).chain(listed.flatten())
    }

    /// Each tensor that the loader feeds with the path of a file, and that file's name.
    pub fn assets(&self) -> Vec<(String, String)> {
        let mut assets = self.assets.clone();
        if let Some(Kind::AnyList(list)) = self.collections.get(ASSET_COLLECTION).and_then(|it| it.kind.as_ref()) {
            assets.extend(list.value.iter().filter_map(|any| AssetFileDef::decode(&any.value[..]).ok()));
        }
        let named = |asset: AssetFileDef| Some((tensor_name(asset.tensor_info.as_ref()?)?.into(), asset.filename));
        assets.into_iter().filter_map(named).collect()
    }
}

/// The name of a plain tensor; none for a sparse or composite one.
pub(crate) fn tensor_name(info: &TensorInfo) -> Option<&str> {
    if let Some(Encoding::Name(name)) = &info.encoding { Some(name) } else { None }
}

/// The name of a plain tensor, or those of a sparse or composite one's parts. Decoding has limited how deep they nest.
pub(crate) fn tensor_names_mut(info: &mut TensorInfo) -> Vec<&mut String> {
    match &mut info.encoding {
        Some(Encoding::Name(name)) => vec![name],
        Some(Encoding::CooSparse(sparse)) => {
            vec![&mut sparse.indices_tensor_name, &mut sparse.values_tensor_name, &mut sparse.dense_shape_tensor_name]
        }
        Some(Encoding::CompositeTensor(whole)) => whole.components.iter_mut().flat_map(tensor_names_mut).collect(),
        None => Vec::new(),
    }
}
