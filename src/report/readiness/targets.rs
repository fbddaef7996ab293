//! Which nodes each target cannot take.

use std::str::FromStr;

use tensorflow_protos::{OPENCV4_OPS, TFLITE_OPS};

use crate::analysis::{Analysis, View};
use crate::export::{self, Obstacle, OutputFormat};
use crate::graph::{Graph, Node, NodeId, Port};
use crate::ops::{Attr, Class, channels_first};
use crate::support::HashSet;
use crate::support::suggest::one_of;
use crate::tensor::DType;
use crate::transforms::Args;
use crate::transforms::interface::strip_unused_nodes::strip;
use crate::{Error, Log, Result};

/// Chains that OpenCV takes as one layer, though it lacks some of their ops: `l2_normalize`, a clip, and a leaky
/// rectifier. Each node is the first input of the one before it.
const OPENCV_CHAINS: &[&[&str]] =
    &[&["Rsqrt", "Maximum", "Sum", "Square"], &["Maximum", "Minimum"], &["Maximum", "Mul"]];

/// Where a graph is to run.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Target {
    /// Our own ONNX export.
    Onnx,
    /// Our own C export.
    C,
    /// TFLite's built-in operators, through TensorFlow's converter.
    Tflite,
    /// OpenCV 4's `readNetFromTensorflow`.
    OpenCv4,
}

/// Takes the names that `--target` does.
impl FromStr for Target {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let names = [("onnx", Self::Onnx), ("c", Self::C), ("tflite", Self::Tflite), ("opencv4", Self::OpenCv4)];
        one_of("targets", &names, text)
    }
}

impl Target {
    pub(super) fn version(self) -> &'static str {
        match self {
            Self::Onnx => "ONNX, opsets 13 to 21",
            Self::C => "C99",
            Self::Tflite => "TFLite, with the converter and built-in operators of TensorFlow 2.21",
            Self::OpenCv4 => "OpenCV 4.14",
        }
    }

    /// That of the file that we write for it.
    pub(super) fn extension(self) -> &'static str {
        match self {
            Self::Onnx => "onnx",
            Self::C => "c",
            Self::Tflite | Self::OpenCv4 => "pb",
        }
    }

    pub(super) fn obstacles(self, graph: &Graph) -> Result<Vec<Obstacle>> {
        match self {
            Self::Onnx => unexported(graph, OutputFormat::Onnx),
            Self::C => unexported(graph, OutputFormat::C),
            Self::Tflite => unlisted(graph, TFLITE_OPS, &[], tflite_fault),
            Self::OpenCv4 => unlisted(graph, OPENCV4_OPS, OPENCV_CHAINS, opencv_fault),
        }
    }
}

fn unexported(graph: &Graph, format: OutputFormat) -> Result<Vec<Obstacle>> {
    let outcome = export::obstacles(graph, format);
    let has_no_rank = |node: &&Node| node.is_a(Class::NeedsFeed) && graph.declared_shape(node).rank().is_none();
    // An exporter does not start without each input's rank. That is a gap like any other, and a flag's may go.
    match (&outcome, graph.nodes().map(|(_, node)| node).find(has_no_rank)) {
        (Err(Error::Usage(reason)), Some(input)) => Ok(vec![obstacle(input, reason)]),
        _ => outcome,
    }
}

fn obstacle(node: &Node, reason: &str) -> Obstacle {
    Obstacle { name: node.name().into(), op: node.op().into(), reason: reason.into() }
}

/// The needed nodes whose op is neither in `list` nor part of one of the `chains`, or in which `fault` finds something.
fn unlisted(
    graph: &Graph,
    list: &str,
    chains: &[&[&str]],
    fault: fn(View, &Node) -> Option<&'static str>,
) -> Result<Vec<Obstacle>> {
    let taken: HashSet<_> =
        list.lines().filter(|line| !line.starts_with('#')).flat_map(str::split_whitespace).collect();
    let mut needed = graph.clone();
    strip(&mut needed, &Args::default(), &mut Log::default())?;
    let mut obstacles = Vec::new();
    for body in needed.with_bodies() {
        let analysis = Analysis::default();
        let view = analysis.view(body);
        let ends = body.ids().into_iter().flat_map(|id| chains.iter().map(move |ops| (id, ops)));
        let recognized: HashSet<_> = ends.filter_map(|(id, ops)| chain(view, id, ops)).flatten().collect();
        for (id, node) in body.nodes().filter(|(_, node)| !node.is_a(Class::Border)) {
            let reason = match fault(view, node) {
                None if !taken.contains(node.op()) && !recognized.contains(&id) => Some("the target has no such op"),
                None if computes_in_16_bits(node) => Some("it computes in 16 bits"),
                found => found,
            };
            obstacles.extend(reason.map(|reason| obstacle(node, reason)));
        }
    }
    Ok(obstacles)
}

/// The nodes of a chain of these ops that ends at `last`. What else they read is constant, or is the chain's input.
fn chain(view: View, last: NodeId, ops: &[&str]) -> Option<Vec<NodeId>> {
    let upstream = std::iter::successors(Some(last), |&id| Some(view[id].input(0)?.node));
    let nodes: Vec<_> =
        upstream.zip(ops).map(|(id, op)| (view[id].op() == *op).then_some(id)).collect::<Option<_>>()?;
    let is_variable = |port: &Port| view.constant(*port).is_none() && !nodes.contains(&port.node);
    let read: Vec<_> = nodes.iter().flat_map(|&id| view[id].inputs()).filter(is_variable).collect();
    // Only the rectifier reads its input twice.
    let reads = if ops.contains(&"Mul") { 2 } else { 1 };
    (nodes.len() == ops.len() && read.len() == reads && read.first() == read.last()).then_some(nodes)
}

fn computes_in_16_bits(node: &Node) -> bool {
    matches!(node.attr("T").and_then(Attr::dtype), Some(DType::HALF | DType::BFLOAT16))
}

fn tflite_fault(view: View, node: &Node) -> Option<&'static str> {
    let has_open_items = || {
        let sizes = node.input(0).and_then(|port| view.constant(port)?.to_tensor().ok()?.to_i64s().ok());
        sizes.is_none_or(|sizes| sizes.iter().any(|&size| size < 0))
    };
    match node.op() {
        "TensorListReserve" | "EmptyTensorList" if has_open_items() => Some("its items have no fixed shape"),
        "Erf" | "Erfc" => Some("the converter takes it only within a gelu"),
        "Dequantize" if reads_constant(view, node) => Some("the converter takes no weights that are stored so"),
        _ if channels_first(node.operation()).unwrap_or(true) && !node.is_a(Class::AddsBias) => {
            Some("it has its channels first")
        }
        _ => None,
    }
}

fn opencv_fault(view: View, node: &Node) -> Option<&'static str> {
    let is_dilated = || node.attr("dilations").and_then(Attr::ints).is_some_and(|it| it.iter().any(|&rate| rate != 1));
    match node.op() {
        "Shape" => Some("OpenCV takes it only within a flatten or a resize that it recognizes"),
        "Dequantize" if !reads_constant(view, node) => Some("OpenCV dequantizes only weights"),
        _ if is_dilated() => Some("OpenCV ignores its dilations, and gives wrong values"),
        _ => None,
    }
}

fn reads_constant(view: View, node: &Node) -> bool {
    node.input(0).is_some_and(|port| view.constant(port).is_some())
}
