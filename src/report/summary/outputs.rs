//! Which nodes of a training graph are likely to be its outputs. It is a guess, so it only orders them.

use std::cmp::Reverse;

use crate::analysis::{Scope, View};
use crate::graph::{Node, NodeId, Port};
use crate::ops::{Class, Impact};
use crate::support::IndexSet;
use crate::tensor::DType;

/// The scopes in which TensorFlow builds what trains and saves a model. A number may follow.
const TRAINING_SCOPES: &[&str] = &["gradients", "gradient_tape", "save", "Initializer"];

/// What a node is computed from, by its data edges.
#[derive(Clone, Copy, Default)]
struct Origin {
    /// Gradients, updates, savers or summaries.
    training: bool,
    /// A comparison of a prediction with a label.
    loss: bool,
    weights: bool,
    data: bool,
    /// The number of nodes on the longest way to it.
    depth: usize,
}

impl Origin {
    fn is_prediction(self) -> bool {
        self.weights && self.data && !self.loss && !self.training
    }

    fn is_label(self) -> bool {
        self.data && !self.weights && !self.training
    }
}

/// Predictions first, the deepest in front, then losses and metrics, then the rest. Where only losses read the
/// predictions, those are added.
pub(super) fn ranked(view: View, unread: Vec<Port>) -> Vec<Port> {
    let (mut origins, mut compared) = (vec![Origin::default(); view.id_bound()], IndexSet::default());
    for id in view.execution_order() {
        let mut origin = origin_of(view, id, &origins);
        if !origin.training
            && let Some(prediction) = compared_with_label(view, &view[id], &origins)
        {
            compared.insert(prediction);
            origin.loss = true;
        }
        origins[id.index()] = origin;
    }
    let rank = |port: &Port| {
        let origin = origins[port.node.index()];
        let can_be_fetched = view.port_place(*port).scope == Scope::ALWAYS;
        if origin.training || !can_be_fetched {
            (4, Reverse(0))
        } else if origin.is_prediction() && view.shape(*port).rank() != Some(0) {
            (0, Reverse(origin.depth))
        } else if origin.data {
            (if origin.weights { 1 } else { 2 }, Reverse(0))
        } else {
            (3, Reverse(0))
        }
    };
    let mut outputs = unread;
    if outputs.iter().all(|port| rank(port).0 > 0) {
        outputs.extend(compared);
    }
    outputs.sort_by_cached_key(rank);
    outputs
}

fn origin_of(view: View, id: NodeId, origins: &[Origin]) -> Origin {
    let node = &view[id];
    let mut origin = Origin { training: is_for_training(node), weights: node.is_variable(), ..Origin::default() };
    if node.is_placeholder() {
        origin.data = view.shape(id.into()).rank() != Some(0) && view.dtype(id.into()) != Some(DType::BOOL);
    } else {
        origin.data = node.is_a(Class::Dequeues) || node.op().starts_with("IteratorGetNext");
    }
    for input in node.inputs().map(|input| origins[input.node.index()]) {
        origin.training |= input.training;
        origin.loss |= input.loss;
        origin.weights |= input.weights;
        origin.data |= input.data;
        origin.depth = origin.depth.max(input.depth + 1);
    }
    // What looked like a loss was part of the model, if a layer follows.
    origin.loss &= !node.is_a(Class::MatrixProduct) && !node.is_a(Class::Convolution);
    origin
}

fn is_for_training(node: &Node) -> bool {
    let is_training_scope =
        |scope: &str| TRAINING_SCOPES.contains(&scope.trim_end_matches(|it: char| it.is_ascii_digit() || it == '_'));
    let operation = node.operation();
    let updates = operation.impact() == Impact::Writes
        && ["Assign", "Apply", "Scatter"].iter().any(|word| node.op().contains(word));
    updates || node.op().ends_with("Summary") || node.name().split('/').rev().skip(1).any(is_training_scope)
}

/// The prediction that the node holds against a label, if it does.
fn compared_with_label(view: View, node: &Node, origins: &[Origin]) -> Option<Port> {
    let origin = |port: &Port| origins[port.node.index()];
    let mut prediction = node.inputs().find(|port| origin(port).is_prediction())?;
    let compares = match node.op() {
        "Sub" | "SquaredDifference" | "Equal" | "InTopK" | "InTopKV2" => true,
        "Mul" => node.name().contains("loss") || view[prediction.node].op().starts_with("Log"),
        op => op.contains("CrossEntropy") || op.starts_with("CTCLoss"),
    };
    if !compares || !node.inputs().any(|port| origin(&port).is_label()) {
        return None;
    }
    while let ("Reshape" | "Cast" | "Log", Some(source)) = (view[prediction.node].op(), view[prediction.node].input(0))
    {
        prediction = source;
    }
    Some(prediction)
}
