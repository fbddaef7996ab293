//! State other than variables: lookup tables, the files that a SavedModel carries, and whatever else an init op sets up.

use crate::analysis::{assignment, through_identities};
use crate::graph::{Graph, Node, NodeId};
use crate::ops::{Operation, Purity};
use crate::support::HashMap;
use crate::tensor::DType;
use crate::transforms::shared::tables::{Table, final_readers, is_fixed_table};
use crate::{Error, Result};

fn is_table(node: &Node) -> bool {
    node.operation().info().is_some() && node.op().contains("HashTable")
}

/// Whether the node stands for state that its readers can change. An op that we do not know may.
fn is_resource(node: &Node) -> bool {
    let operation = node.operation();
    let is_handle = operation.gives_ref() || operation.plain_output_dtype(0) == Some(DType::RESOURCE);
    operation.purity() == Purity::Effect && (is_handle || operation.info().is_none())
}

/// What a frozen graph must not need, each with the reason.
#[derive(Default)]
pub(super) struct Obstacles(HashMap<NodeId, String>);

impl Obstacles {
    /// Has the first run fill each read-only table.
    pub fn initialize_tables(&mut self, graph: &mut Graph) {
        let mut note = |graph: &Graph, table: NodeId, reason: &str| {
            let advice = "Add the result of the lookup to --inputs, and do the lookup outside the graph";
            self.0.insert(table, format!("the lookup table `{}`: {reason}\n{advice}", graph[table].name()));
        };
        for table in Table::find_all(graph) {
            if let Some(initializer) = table.initializer() {
                table.fill_before_use(graph, initializer);
                continue;
            }
            for &id in &table.nodes {
                note(graph, id, "the graph does not have exactly one initializer for it");
            }
        }
        for (id, _) in graph.nodes().filter(|(_, node)| is_table(node) && !is_fixed_table(node)) {
            note(graph, id, "its entries can change, and are not in the graph");
        }
    }

    /// Notes the resources, such as iterators and queues, that only the init ops set up.
    pub fn note_other_resources(&mut self, graph: &Graph, init_ops: &[NodeId]) {
        let runs = graph.upstream(init_ops.iter().copied(), |_| true);
        let is_other = |node: &Node| is_resource(node) && !node.is_variable() && !is_table(node);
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
                self.0.insert(id, format!("{resource}: it is empty until the init op runs {setter}\n{advice}"));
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
        for (&id, file) in assets {
            let Some(name) = graph.get(id).map(Node::name) else { continue };
            let advice = format!("Add `{name}` to --inputs, and feed it the path of that file");
            self.0.insert(id, format!("the asset `{file}`: a graph cannot carry a file\n{advice}"));
        }
    }

    pub fn includes(&self, id: NodeId) -> bool {
        self.0.contains_key(&id)
    }

    /// Fails if one of them is still in the graph, and is not fed.
    pub fn check(&self, graph: &Graph) -> Result<()> {
        match graph.nodes().filter(|(_, node)| !node.is_fed()).find_map(|(id, _)| self.0.get(&id)) {
            Some(obstacle) => Err(Error::Graph(format!("cannot freeze outputs that depend on {obstacle}"))),
            None => Ok(()),
        }
    }
}
