//! State other than variables: lookup tables, the files that a SavedModel carries, and whatever else an init op sets up.

use bytes::Bytes;

use crate::analysis::{assignment, through_identities};
use crate::graph::{Graph, Node, NodeId};
use crate::ops::{Class, Operation, Purity};
use crate::support::HashMap;
use crate::tensor::{DType, Tensor};
use crate::transforms::shared::tables::{Table, final_readers, is_fixed_table};
use crate::{Error, Result};

/// Whether the node stands for state that its readers can change. An op that we do not know may.
fn is_resource(node: &Node) -> bool {
    let operation = node.operation();
    let is_handle = operation.gives_ref() || operation.plain_output_dtype(0) == Some(DType::RESOURCE);
    operation.purity() == Purity::Effect && (is_handle || operation.info().is_none())
}

/// Whether the node's value is fed, fetched, or used for more than being handed on.
fn is_read(graph: &Graph, id: NodeId) -> bool {
    let is_fetched = graph.outputs().iter().any(|&output| through_identities(graph, output).node == id);
    graph[id].is_fed() || is_fetched || !final_readers(graph, id).is_empty()
}

/// What a frozen graph must not need.
#[derive(Default)]
pub(super) struct Obstacles(HashMap<NodeId, Obstacle>);

enum Obstacle {
    /// The name of its file.
    Asset(String),
    /// What it is, why it cannot stay, and what to do.
    Other(String),
}

impl Obstacles {
    /// Has the first run fill each read-only table. Those that are `restored` need nothing more.
    pub fn initialize_tables(&mut self, graph: &mut Graph, restored: &[NodeId]) {
        let mut note = |graph: &Graph, table: NodeId, reason: &str| {
            let advice = "Add the result of the lookup to --inputs, and do the lookup outside the graph";
            self.note(table, format!("the lookup table `{}`: {reason}\n{advice}", graph[table].name()));
        };
        for table in Table::find_all(graph) {
            if let Some(initializer) = table.initializer() {
                table.fill_before_use(graph, initializer);
                continue;
            }
            let reason = match table.initializers.len() {
                0 => "nothing in the graph fills it",
                _ => "it is filled more than once, perhaps with different entries",
            };
            for &id in &table.nodes {
                note(graph, id, reason);
            }
        }
        for (id, _) in graph.nodes().filter(|(_, node)| node.is_a(Class::Table) && !is_fixed_table(node)) {
            if !restored.contains(&id) {
                note(graph, id, "the outputs or the init op change its entries, or the checkpoint does not have them");
            }
        }
    }

    /// Notes the resources, such as iterators and queues, that only the init ops set up.
    pub fn note_other_resources(&mut self, graph: &Graph, init_ops: &[NodeId]) {
        let runs = graph.upstream(init_ops.iter().copied(), |_| true);
        let is_other = |node: &Node| is_resource(node) && !node.is_variable() && !node.is_a(Class::Table);
        let is_needed = graph.upstream(graph.outputs().iter().map(|port| port.node), |_| true);
        let is_lost = |id: NodeId| runs[id.index()] && !is_needed[id.index()];
        let mut setters = HashMap::default();
        for (_, node) in graph.nodes().filter(|&(id, node)| is_lost(id) && !node.operation().is_pure()) {
            let sources = node.inputs().map(|input| &graph[through_identities(graph, input).node]);
            setters.extend(sources.filter(|it| is_other(it)).map(|it| ((it.op(), it.shared_name()), node)));
        }
        for (id, resource) in graph.nodes().filter(|(_, node)| is_other(node)) {
            if let Some(setter) = setters.get(&(resource.op(), resource.shared_name())) {
                let [resource, setter] = [resource, setter].map(|node| format!("`{}` ({})", node.name(), node.op()));
                let advice = "Add the tensors that are read from it to --inputs, and feed them";
                self.note(id, format!("{resource}: it is empty until the init op runs {setter}\n{advice}"));
            }
        }
    }

    /// `assets` are the nodes that the loader feeds with a path.
    pub fn note_assets(&mut self, graph: &mut Graph, assets: &HashMap<NodeId, String>) {
        // TensorFlow 2 passes the path through a variable, which no checkpoint has.
        let assigned = graph.nodes().filter_map(|(id, node)| Some((id, assignment(graph, node)?)));
        let holders: Vec<_> = assigned.filter(|(_, (_, value))| assets.contains_key(&value.node)).collect();
        for (assign, (variable, path)) in holders {
            graph.disconnect(assign);
            graph.set_operation(assign, "NoOp".into());
            for reader in final_readers(graph, variable) {
                if graph[reader].op() == "ReadVariableOp" {
                    graph.set_inputs(reader, [path]);
                    graph.set_operation(reader, Operation::new("Identity").with("T", DType::STRING));
                }
            }
        }
        self.0.extend(assets.iter().map(|(&id, file)| (id, Obstacle::Asset(file.clone()))));
    }

    /// An asset that nodes only wait for, as a vocabulary's initializer may still do, needs no path.
    pub fn release_unread_assets(&mut self, graph: &mut Graph) {
        self.0.retain(|&id, obstacle| {
            let Obstacle::Asset(file) = obstacle else { return true };
            if graph.get(id).is_none() || is_read(graph, id) {
                return true;
            }
            graph.set_inputs(id, []);
            graph.set_operation(id, Operation::constant(Tensor::scalar(Bytes::from(file.clone()))));
            false
        });
    }

    /// Notes the initializers whose vocabulary cannot be read.
    pub fn note_failures(&mut self, failures: Vec<(NodeId, Error)>) {
        for (id, error) in failures {
            self.note(id, format!("a vocabulary that cannot be used: {error}"));
        }
    }

    fn note(&mut self, id: NodeId, description: String) {
        self.0.insert(id, Obstacle::Other(description));
    }

    pub fn includes(&self, id: NodeId) -> bool {
        self.0.contains_key(&id)
    }

    /// Fails if one of them is still in the graph, and is not fed.
    pub fn check(&self, graph: &Graph) -> Result<()> {
        let refusal = |obstacle: &str| Err(Error::Graph(format!("cannot freeze outputs that depend on {obstacle}")));
        let (mut files, mut names) = (Vec::new(), Vec::new());
        for (id, node) in graph.nodes().filter(|(_, node)| !node.is_fed()) {
            match self.0.get(&id) {
                Some(Obstacle::Other(description)) => return refusal(description),
                Some(Obstacle::Asset(file)) => {
                    files.push(format!("`{file}`"));
                    names.push(format!("`{}`", node.name()));
                }
                None => {}
            }
        }
        let (assets, paths) = match files.len() {
            0 => return Ok(()),
            1 => ("asset", "it the path of that file"),
            _ => ("assets", "them the paths of those files"),
        };
        let (files, names) = (files.join(", "), names.join(", "));
        refusal(&format!(
            "the {assets} {files}: a graph cannot carry a file\nAdd {names} to --inputs, and feed {paths}"
        ))
    }
}
