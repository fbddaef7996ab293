//! Chooses a SavedModel's tags and signature, and names the graph's inputs and outputs by the signature's keys.

use std::collections::BTreeMap;

use tensorflow_protos::{SignatureDef, TensorInfo};

use super::LoadOptions;
use super::contents::{Signature, SignatureTensor, parts};
use crate::analysis::{Analysis, through_identities};
use crate::graph::{Graph, NodeId, Port};
use crate::io::format::Container;
use crate::io::saved_model::{DEFAULT_SIGNATURE, DEFAULT_TAG, MetaGraph, ModelFile, tensor_names_mut};
use crate::ops::Operation;
use crate::support::{HashMap, HashSet, IndexMap};
use crate::tensor::{Constant, DType};
use crate::{Error, Result};

const HUB_SIGNATURE: &str = "default";

fn listed(choices: impl Iterator<Item = String>) -> String {
    let choices: Vec<_> = choices.map(|choice| format!("`{choice}`")).collect();
    if choices.is_empty() { "none".into() } else { choices.join(", ") }
}

/// The meta graph with exactly these tags. With none given: the one for serving, the one without tags, which is a
/// TensorFlow 1 Hub module's graph for inference, or the only one. An empty tag puts the one without tags first.
pub(super) fn choose_meta_graph<'a>(file: &'a ModelFile, tags: &[String]) -> Result<&'a MetaGraph> {
    let tagged = |wanted: &[&str]| {
        let wanted: HashSet<_> = wanted.iter().copied().collect();
        file.meta_graphs.iter().find(|meta| meta.tags().iter().map(String::as_str).collect::<HashSet<_>>() == wanted)
    };
    let wanted: Vec<_> = tags.iter().map(String::as_str).filter(|tag| !tag.is_empty()).collect();
    let only = if let [only] = &file.meta_graphs[..] { Some(only) } else { None };
    let chosen = match (&wanted[..], tags) {
        ([], []) => tagged(&[DEFAULT_TAG]).or(tagged(&[])).or(only),
        ([], _) => tagged(&[]).or(tagged(&[DEFAULT_TAG])).or(only),
        _ => tagged(&wanted),
    };
    chosen.ok_or_else(|| {
        let wanted = if wanted.is_empty() { DEFAULT_TAG.into() } else { wanted.join(",") };
        let choice = |meta: &MetaGraph| if meta.tags().is_empty() { "\"\"".into() } else { meta.tags().join(",") };
        let graphs = if file.container == Container::SavedModel { &file.meta_graphs[..] } else { &[] };
        let present = listed(graphs.iter().map(choice));
        Error::Usage(format!("no graph has the tags `{wanted}`; the choices for --tags are: {present}"))
    })
}

/// The signature of this name, or else the default or only one. None is needed where the user names the outputs.
pub(super) fn choose_signature<'a>(
    meta: &'a MetaGraph,
    options: &LoadOptions,
) -> Result<Option<(&'a str, &'a SignatureDef)>> {
    let wanted = options.signature.as_deref().unwrap_or(DEFAULT_SIGNATURE);
    let named = |wanted: &str| meta.signatures().find(|(name, _)| *name == wanted);
    let fallback = match (&options.signature, meta.signatures().count()) {
        (None, 1) => meta.signatures().next(),
        (None, _) => named(HUB_SIGNATURE),
        (Some(_), _) => None,
    };
    let chosen = named(wanted).or(fallback);
    if chosen.is_some() || (options.signature.is_none() && !options.outputs.is_empty()) {
        return Ok(chosen);
    }
    let present = listed(meta.signatures().map(|(name, _)| name.into()));
    let advice = if meta.signatures().next().is_none() { "; give --outputs instead" } else { "" };
    Err(Error::Usage(format!("there is no signature `{wanted}`; the choices for --signature are: {present}{advice}")))
}

/// The names to feed and to fetch. Each is a node of the graph, or will be once calls are inlined.
#[derive(Default)]
pub(super) struct Interface {
    pub inputs: Vec<String>,
    pub outputs: Vec<String>,
    /// Each of the signature's input keys with the name of a tensor that stands for it.
    pub keys: Vec<(String, String)>,
    /// All that the signature gives, wanted or not.
    pub signature_outputs: Vec<Port>,
}

impl Interface {
    /// The tensors that a user's name stands for: several if it is one of the keys that share a tensor.
    pub fn tensors_called<'a>(&'a self, name: &'a str) -> Vec<&'a str> {
        let keyed = self.keys.iter().filter(|(key, _)| names_key(name, key));
        let tensors: Vec<_> = keyed.map(|(_, tensor)| tensor.as_str()).collect();
        if tensors.is_empty() { vec![name] } else { tensors }
    }
}

/// Gives each key a node of its name. Of the names in `options`, keys count before nodes, and nodes keep their names.
pub(super) fn apply(
    graph: &mut Graph,
    (name, stored): (&str, &SignatureDef),
    options: &LoadOptions,
    warnings: &mut Vec<String>,
) -> Result<Interface> {
    let signature = Signature::new(name, stored);
    let locate = |tensors: &[SignatureTensor]| {
        let ports = tensors.iter().map(|tensor| graph.port(&tensor.name));
        ports.collect::<Result<Vec<_>>>().map_err(|error| error.within(format_args!("signature `{name}`")))
    };
    let (input_ports, output_ports) = (locate(&signature.inputs)?, locate(&signature.outputs)?);
    let is_key = |name: &str| signature.inputs.iter().chain(&signature.outputs).any(|it| names_key(name, &it.key));
    let named_nodes = options.inputs.iter().chain(&options.outputs).filter(|name| !is_key(name));
    let named_nodes: HashSet<_> = named_nodes.filter_map(|name| graph.port(name).ok()).collect();

    // Outputs come first, so that one that is also an input reads the placeholder that takes its place.
    let mut outputs = Vec::new();
    for (tensor, port) in signature.outputs.iter().zip(output_ports.iter().copied()) {
        let is_named_so = port.index == 0 && graph[port.node].name() == tensor.key;
        if is_wanted(&options.outputs, &tensor.key) {
            let identity = Operation::new("Identity").with("T", dtype_of(graph, port, tensor));
            outputs.push((&tensor.key, if is_named_so { port.node } else { graph.add("output", identity, [port]) }));
        }
    }
    let mut keys_by_tensor: IndexMap<Port, Vec<&SignatureTensor>> = IndexMap::default();
    for (tensor, port) in signature.inputs.iter().zip(input_ports.iter().copied()) {
        keys_by_tensor.entry(port).or_default().push(tensor);
    }
    let (mut inputs, mut fed, mut keys) = (Vec::new(), Vec::new(), Vec::new());
    for (port, sharing) in keys_by_tensor {
        let mut wanted: Vec<_> = sharing.iter().copied().filter(|it| is_wanted(&options.inputs, &it.key)).collect();
        if wanted.is_empty() && graph[port.node].is_placeholder() {
            wanted.clone_from(&sharing);
        }
        let ports = if named_nodes.contains(&port) {
            vec![port]
        } else {
            let ids = placeholders(graph, port, &wanted, stored)?;
            inputs.extend(wanted.iter().map(|tensor| &tensor.key).zip(ids.iter().copied()));
            ids.into_iter().map(Port::from).collect()
        };
        let Some(&first) = ports.first() else { continue };
        if options.inputs.is_empty() {
            graph.keep_default(first.node);
        }
        graph.add_alias(&graph.port_name(port), first);
        for tensor in sharing {
            graph.add_alias(&tensor.key, first);
            keys.extend(ports.iter().map(|&port| (&tensor.key, port)));
        }
        fed.extend(ports);
    }

    name_by_keys(graph, inputs.iter().chain(&outputs).copied(), warnings);
    let mut renamed = stored.clone();
    let sides = [
        (&mut renamed.inputs, &signature.inputs, &input_ports, &inputs),
        (&mut renamed.outputs, &signature.outputs, &output_ports, &outputs),
    ];
    for (infos, tensors, saved_ports, made) in sides {
        let saved = tensors.iter().map(|tensor| &tensor.key).zip(saved_ports.iter().copied());
        let kept = saved.filter(|(_, port)| named_nodes.contains(port));
        rename_tensors(infos, graph, &kept.chain(made.iter().map(|&(key, id)| (key, id.port(0)))).collect());
    }
    graph.set_signature(name, renamed);
    let resolve = |given: &[String], keys: &[(&String, NodeId)], all: Vec<Port>| -> Vec<String> {
        let resolved =
            |name: &String| keys.iter().find(|(key, _)| names_key(name, key)).map(|&(_, id)| graph[id].name());
        match given {
            [] => all.into_iter().map(|port| graph.port_name(port)).collect(),
            _ => given.iter().map(|name| resolved(name).unwrap_or(name).to_owned()).collect(),
        }
    };
    Ok(Interface {
        inputs: resolve(&options.inputs, &inputs, fed),
        outputs: resolve(&options.outputs, &outputs, outputs.iter().map(|&(_, id)| id.into()).collect()),
        keys: keys.into_iter().map(|(key, port)| (key.clone(), graph.port_name(port))).collect(),
        signature_outputs: output_ports,
    })
}

/// Has a signature's keys name the tensors that now stand for them. A key that has none gets an empty name.
fn rename_tensors(infos: &mut BTreeMap<String, TensorInfo>, graph: &Graph, ports: &HashMap<&String, Port>) {
    for (key, info) in infos {
        for (part, name) in parts(key, info).into_iter().zip(tensor_names_mut(info)) {
            *name = ports.get(&part.key).map(|&port| graph.port_name(port)).unwrap_or_default();
        }
    }
}

fn name_by_keys<'a>(graph: &mut Graph, nodes: impl Iterator<Item = (&'a String, NodeId)>, warnings: &mut Vec<String>) {
    let mut settled = HashSet::default();
    for (key, id) in nodes {
        let name = node_name(key);
        if let Some(other) = graph.find(&name).filter(|other| *other != id && !settled.contains(other)) {
            graph.rename(other, &format!("{name}/original"));
        }
        graph.rename(id, &name);
        settled.insert(id);
        let name = graph[id].name();
        if name != key {
            warnings.push(format!("the signature's key `{key}` is taken or not valid as a name; it is `{name}`"));
        }
    }
}

/// With no names given, every key is wanted.
fn is_wanted(names: &[String], key: &str) -> bool {
    names.is_empty() || names.iter().any(|name| names_key(name, key))
}

fn names_key(name: &str, key: &str) -> bool {
    name == key || name.strip_suffix(":0") == Some(key)
}

/// A key can be any text, but TensorFlow imports only some names.
fn node_name(key: &str) -> String {
    let is_allowed = |letter: char| letter.is_ascii_alphanumeric() || "._/-".contains(letter);
    let name = key.trim_end_matches(":0").replace(|letter| !is_allowed(letter), "_");
    if name.starts_with(|letter: char| letter.is_ascii_alphanumeric() || letter == '.') {
        name
    } else {
        format!("key{name}")
    }
}

fn dtype_of(graph: &Graph, port: Port, declared: &SignatureTensor) -> DType {
    let dtypes = graph[port.node].operation().output_dtypes();
    dtypes.and_then(|dtypes| *dtypes.get(port.index as usize)?).unwrap_or(declared.dtype)
}

/// A placeholder for each of the keys of one tensor. Each defaults to the one before, so that any of them can be fed.
fn placeholders(
    graph: &mut Graph,
    port: Port,
    keys: &[&SignatureTensor],
    stored: &SignatureDef,
) -> Result<Vec<NodeId>> {
    let Some((tensor, others)) = keys.split_first() else { return Ok(Vec::new()) };
    let default = keys.iter().find_map(|it| stored.defaults.get(&it.key)).map(Constant::from_message).transpose()?;
    let first = placeholder(graph, port, tensor, default);
    let operation = Operation::new("PlaceholderWithDefault")
        .with("dtype", dtype_of(graph, first.into(), tensor))
        .with("shape", Analysis::default().view(graph).shape(first.into()));
    let mut ids = vec![first];
    for _ in others {
        let (before, id) = (ids[ids.len() - 1].into(), graph.add("input", operation.clone(), []));
        graph.redirect(before, id.into());
        graph.set_inputs(id, [before]);
        graph.keep_default(id);
        ids.push(id);
    }
    Ok(ids)
}

/// The placeholder for an input. A default stays only if it is a constant, and not, say, an input pipeline.
fn placeholder(graph: &mut Graph, port: Port, tensor: &SignatureTensor, default: Option<Constant>) -> NodeId {
    let node = &graph[port.node];
    let has_default = node.input(0).is_some_and(|source| graph[through_identities(graph, source).node].op() == "Const");
    if node.is_placeholder() && (has_default || (node.input(0).is_none() && default.is_none())) {
        return port.node;
    }
    let dtype = dtype_of(graph, port, tensor);
    let default =
        default.map(|value| graph.add(&format!("{}/default", node_name(&tensor.key)), Operation::constant(value), []));
    let op = if default.is_some() { "PlaceholderWithDefault" } else { "Placeholder" };
    let operation = Operation::new(op).with("dtype", dtype).with("shape", tensor.shape.clone());
    let id = graph.add("input", operation, default.map(Port::from));
    graph.redirect(port, id.into());
    id
}
