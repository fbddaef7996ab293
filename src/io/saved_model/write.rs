//! Writes a SavedModel that has one graph and no variables.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::path::Path;

use prost::Message;
use tensorflow_protos::collection_def::{Kind, NodeList};
use tensorflow_protos::{CollectionDef, SignatureDef};

use super::{DEFAULT_TAG, FILE_NAMES, MAIN_OP_COLLECTION, MetaGraph, MetaInfo, SavedModel};
use crate::graph::Encoded;
use crate::io::save;
use crate::support::limits;
use crate::{Error, Result};

const META_GRAPHS_FIELD: u32 = 2;
const GRAPH_FIELD: u32 = 2;
/// What TensorFlow, Keras and TensorFlow Hub put in a SavedModel's folder beside its graph, and what Finder leaves.
const OTHER_ENTRIES: &[&str] = &[
    "assets",
    "assets.extra",
    "debug",
    "fingerprint.pb",
    "keras_metadata.pb",
    "tfhub_module.pb",
    "variables",
    ".DS_Store",
];

/// How a graph is called.
pub(crate) struct Serving {
    pub signatures: BTreeMap<String, SignatureDef>,
    /// The node that the loader runs once.
    pub init_op: Option<String>,
}

/// Whether TensorFlow would take this file for a SavedModel's.
pub(crate) fn is_own_file(path: &Path) -> bool {
    FILE_NAMES.iter().any(|name| path.file_name() == Some(OsStr::new(name)))
}

/// Refuses a place where something other than a SavedModel would be lost.
pub(crate) fn check_replaceable(folder: &Path) -> Result<()> {
    let refuse = |problem: &str| Err(Error::file(folder, problem));
    if is_own_file(folder) {
        return refuse("a SavedModel is a folder that holds a file of this name; name the folder");
    }
    if !folder.exists() {
        return save::folder::check_writable(folder);
    }
    if !folder.is_dir() {
        return refuse("a SavedModel is a folder, and this is a file; choose another name");
    }
    let entries = folder.read_dir().and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
    let mut entries: Vec<_> = entries.map_err(|error| Error::file(folder, format!("cannot read it: {error}")))?;
    entries.sort();
    if !entries.is_empty() && !entries.iter().any(|entry| is_own_file(entry)) {
        return refuse("this folder is not a SavedModel, so it is not replaced; name a new folder");
    }
    let is_other = |entry: &Path| OTHER_ENTRIES.iter().any(|name| entry.file_name() == Some(OsStr::new(name)));
    match entries.iter().find(|entry| !is_own_file(entry) && !is_other(entry)) {
        Some(foreign) => refuse(&format!(
            "replacing this SavedModel would delete {}, which is no part of it; move that, or name a new folder",
            foreign.display()
        )),
        None => save::folder::check_writable(folder),
    }
}

pub(crate) fn write(folder: &Path, graph: Encoded, serving: &Serving) -> Result<()> {
    check_replaceable(folder)?;
    let file = encode(graph, serving);
    if file.len() > limits::GRAPH_BYTES {
        return Err(Error::file(folder, "with its signature the graph passes protobuf's limit of 2 GiB"));
    }
    save::folder::replace(folder, |new| {
        // Empty, as TensorFlow leaves it for a model without variables.
        save::create_folder(&new.join("variables"))?;
        save::atomically(&new.join(FILE_NAMES[0]), Some(file.len()), |out| file.write(out))
    })
}

fn encode(mut graph: Encoded, serving: &Serving) -> Encoded {
    let init_collection = |node: &String| {
        let nodes = Kind::NodeList(NodeList { value: vec![node.clone()] });
        (MAIN_OP_COLLECTION.to_owned(), CollectionDef { kind: Some(nodes) })
    };
    let around_graph = MetaGraph {
        info: Some(MetaInfo { tags: vec![DEFAULT_TAG.into()], stripped_default_attrs: false }),
        collections: serving.init_op.iter().map(init_collection).collect(),
        signatures: serving.signatures.clone(),
        ..MetaGraph::default()
    };
    let (mut meta_graph, mut file) = (Encoded::default(), Encoded::default());
    meta_graph.put(&around_graph.encode_to_vec().into());
    meta_graph.put_message(GRAPH_FIELD, &mut graph);
    file.put(&SavedModel { schema_version: 1, meta_graphs: Vec::new() }.encode_to_vec().into());
    file.put_message(META_GRAPHS_FIELD, &mut meta_graph);
    file
}
