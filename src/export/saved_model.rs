//! Wraps a frozen graph in what TensorFlow Serving and `tf.saved_model.load` need: tags, a signature and an init op.

use std::collections::BTreeMap;
use std::path::Path;

use tensorflow_protos::tensor_info::Encoding;
use tensorflow_protos::{SignatureDef, TensorInfo};

use super::source::{add_unfed_placeholders, valued_outputs};
use crate::analysis::{Analysis, View, evident_outputs};
use crate::graph::{Flow, Graph, Node, NodeId, Port};
use crate::io::saved_model::{self, DEFAULT_SIGNATURE, Serving, tensor_names_mut};
use crate::ops::Operation;
use crate::support::IndexSet;
use crate::transforms::shared::tables::Table;
use crate::{Error, Log, Result};

const PREDICT: &str = "tensorflow/serving/predict";

pub(super) struct SavedModel {
    graph: Graph,
    serving: Serving,
}

impl SavedModel {
    pub fn new(graph: &Graph, log: &mut Log) -> Result<Self> {
        let mut graph = graph.clone();
        if graph.outputs().is_empty() {
            graph.set_fetched(evident_outputs(&graph));
        }
        refuse_variables(&graph)?;
        let outputs = valued_outputs(&graph)?;
        add_unfed_placeholders(&mut graph, log);
        let init_op = add_init_op(&mut graph).map(|id| graph[id].name().to_owned());
        let signature = signature(&graph, &outputs);
        let names = graph.signature().map(|(name, _)| name).into_iter().chain([DEFAULT_SIGNATURE]);
        let signatures = names.map(|name| (name.to_owned(), signature.clone())).collect();
        Ok(Self { serving: Serving { signatures, init_op }, graph })
    }

    pub fn write(&self, folder: &Path) -> Result<()> {
        saved_model::write(folder, self.graph.encode()?, &self.serving)
    }
}

fn refuse_variables(graph: &Graph) -> Result<()> {
    let is_needed = graph.upstream(graph.outputs().iter().map(|port| port.node), |id| !graph[id].is_fed());
    match graph.nodes().find(|(id, node)| is_needed[id.index()] && node.is_variable() && !node.is_fed()) {
        None => Ok(()),
        Some((_, variable)) => Err(Error::Usage(format!(
            "the variable `{}` would have no value in the SavedModel; give --input_checkpoint to freeze it",
            variable.name()
        ))),
    }
}

/// In a graph file each lookup waits for its table to be filled, so each run goes through all the entries. A
/// SavedModel's loader does that once.
fn add_init_op(graph: &mut Graph) -> Option<NodeId> {
    let initializers: Vec<_> = Table::find_all(graph).iter().filter_map(Table::initializer).collect();
    if initializers.is_empty() {
        return None;
    }
    let mut depends_on_run = vec![false; graph.id_bound()];
    for id in graph.execution_order() {
        let node: &Node = &graph[id];
        let varies = node.is_fed() || node.is_placeholder() || node.is_variable() || node.is(Flow::Switch);
        depends_on_run[id.index()] = varies || node.predecessors().any(|before| depends_on_run[before.index()]);
    }
    let early: Vec<_> = initializers.into_iter().filter(|id| !depends_on_run[id.index()]).collect();
    if early.is_empty() {
        return None;
    }
    let is_setup = graph.upstream(early.iter().copied(), |_| true);
    let init_op = graph.add("init_tables", Operation::new("NoOp"), []);
    for initializer in early {
        let waiting: Vec<_> = graph[initializer].control_users().filter(|user| !is_setup[user.index()]).collect();
        waiting.into_iter().for_each(|user| graph.remove_control(user, initializer));
        graph.add_control(init_op, initializer);
    }
    Some(init_op)
}

fn signature(graph: &Graph, outputs: &[Port]) -> SignatureDef {
    let analysis = Analysis::default();
    let view = analysis.view(graph);
    let saved = graph.signature().map(|(_, signature)| signature.clone()).unwrap_or_default();
    let (inputs, outputs) = (keyed(view, graph.inputs(), &saved.inputs), keyed(view, outputs, &saved.outputs));
    // Serving's other methods, `classify` and `regress`, prescribe the keys.
    let has_saved_keys = inputs.keys().eq(saved.inputs.keys()) && outputs.keys().eq(saved.outputs.keys());
    let method_name = if has_saved_keys && !saved.method_name.is_empty() { saved.method_name } else { PREDICT.into() };
    let defaults = saved.defaults.into_iter().filter(|(key, _)| inputs.contains_key(key)).collect();
    SignatureDef { inputs, outputs, method_name, defaults }
}

/// Each tensor under the key that it was loaded with, or else under its name. A sparse or ragged one is joined again
/// if all its parts are there.
fn keyed(view: View, ports: &[Port], saved: &BTreeMap<String, TensorInfo>) -> BTreeMap<String, TensorInfo> {
    let graph = &*view;
    let wanted: IndexSet<Port> = ports.iter().copied().collect();
    let (mut keyed, mut has_key) = (BTreeMap::new(), IndexSet::default());
    for (key, info) in saved {
        let mut info = info.clone();
        let mut names = tensor_names_mut(&mut info);
        let part = |name: &&mut String| graph.exact_port(name).filter(|port| wanted.contains(port));
        let Some(parts) = names.iter().map(part).collect::<Option<Vec<_>>>() else { continue };
        for (name, &port) in names.iter_mut().zip(&parts) {
            **name = tensor_name(graph, port);
        }
        if let (Some(Encoding::Name(_)), &[port]) = (&info.encoding, &parts[..]) {
            info = plain(view, port, Some(&info));
        }
        has_key.extend(parts);
        keyed.insert(key.clone(), info);
    }
    for &port in wanted.difference(&has_key) {
        let mut key = graph.port_name(port);
        while keyed.contains_key(&key) {
            key.push('_');
        }
        keyed.insert(key, plain(view, port, None));
    }
    keyed
}

fn plain(view: View, port: Port, saved: Option<&TensorInfo>) -> TensorInfo {
    let (graph, shape) = (&*view, view.shape(port));
    let dtype = view.dtype(port).map(|dtype| dtype.without_ref().number()).or(saved.map(|info| info.dtype));
    // An output's saved shape may have followed from an input's that has changed since.
    let promised = saved.and_then(|info| info.tensor_shape.clone());
    let is_vague_input = graph[port.node].is_fed() && shape.rank().is_none();
    TensorInfo {
        dtype: dtype.unwrap_or_default(),
        tensor_shape: if is_vague_input && promised.is_some() { promised } else { Some(shape.to_proto()) },
        encoding: Some(Encoding::Name(tensor_name(graph, port))),
    }
}

/// Without its number, a name would stand for the node.
fn tensor_name(graph: &Graph, port: Port) -> String {
    format!("{}:{}", graph[port.node].name(), port.index)
}

#[cfg(test)]
mod tests;
