//! Each public item with its released signature. The compiler is the test: nothing here is run.
//!
//! A function that is generic over its arguments is called from one that is as generic, so a stricter bound fails too.

#![expect(dead_code, reason = "the functions only have to compile")]
#![allow(clippy::type_complexity)]

use std::borrow::Cow;
use std::ffi::OsString;
use std::fmt::{Debug, Display};
use std::hash::Hash;
use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::time::Duration;

use graph_transforms::graph::{Graph, Node, NodeId, Port, Use};
use graph_transforms::interpreter::{self, OutputCheck, Verification, VerifyOptions};
use graph_transforms::io::{self, Format};
use graph_transforms::model::{LoadOptions, Model};
use graph_transforms::ops::{Attr, Attrs, Operation};
use graph_transforms::pattern::{self, Match, NewNode, Pattern, Rewrite, Rule, Skip, Value, View};
use graph_transforms::pipeline::{Pipeline, StepReport};
use graph_transforms::report::{Change, Comparison, Difference, Flag, Flops, Summary, TensorInfo};
use graph_transforms::tensor::{Constant, DType, Dim, Element, Shape, Tensor, TensorError};
use graph_transforms::transforms::{Args, Kind, Param, Registry, Transform};
use graph_transforms::{Error, Interrupt, Log, Result, cli};
use serde::Serialize;

/// `implements!(A, B: Clone + Send)`
macro_rules! implements {
    ($($kind:ty),+ : $($bounds:tt)+) => {{
        fn check<T: $($bounds)+>() {}
        $(check::<$kind>();)+
    }};
}

/// `fields!(Struct { name: Type, ... })`
macro_rules! fields {
    ($kind:ty { $($name:ident: $field:ty),+ $(,)? }) => {
        $(let _: fn($kind) -> $field = |owner| owner.$name;)+
    };
}

fn yields<T>(_: impl Iterator<Item = T>) {}

fn root<T>(message: impl Into<String> + Copy, work: impl FnOnce() -> T, log: &mut Log) -> T {
    let _: fn(usize) = graph_transforms::set_threads;
    let _: [fn(String) -> Error; 6] =
        [Error::Usage, Error::File, Error::Graph, Error::Transform, Error::Run, Error::Verification];
    let _: std::result::Result<(), Error> = Result::<()>::Err(Error::Interrupted);
    let _: std::result::Result<(), u8> = Result::<(), u8>::Ok(());
    implements!(Error, TensorError: std::error::Error + Clone + Eq + Send + Sync);
    implements!(Error: From<TensorError>);

    implements!(Log, Interrupt: Debug + Clone + Default + Send + Sync);
    let ((), ()) = (log.note(message), log.warn(message));
    let _: [fn(&Log) -> &[String]; 2] = [Log::notes, Log::warnings];
    let _: fn(&Log) -> Vec<String> = Log::kept;
    let _: fn(&Interrupt) = Interrupt::trigger;
    Interrupt::default().watch(work)
}

fn dtypes_and_shapes(dims: impl IntoIterator<Item = Dim>) {
    implements!(DType: Copy + Ord + Hash + Debug + Display + FromStr<Err = TensorError> + Send + Sync);
    let _ = [DType::FLOAT, DType::DOUBLE, DType::HALF, DType::BFLOAT16, DType::COMPLEX64, DType::COMPLEX128];
    let _ = [DType::INT8, DType::INT16, DType::INT32, DType::INT64, DType::BOOL, DType::STRING];
    let _ = [DType::UINT8, DType::UINT16, DType::UINT32, DType::UINT64, DType::RESOURCE, DType::VARIANT];
    let _ = [DType::QINT8, DType::QUINT8, DType::QINT16, DType::QUINT16, DType::QINT32];
    let _: fn(i32) -> DType = DType::from_number;
    let _: fn(DType) -> i32 = DType::number;
    let _: fn(DType) -> Option<usize> = DType::size;
    let _: [fn(DType) -> bool; 2] = [DType::is_float, DType::is_integer];

    implements!(Shape: Clone + Default + Eq + Hash + Debug + Display + FromStr<Err = TensorError> + Send + Sync);
    let _: [Shape; 2] = [Shape::UNKNOWN, Shape::new(dims)];
    let _: fn(&[usize]) -> Shape = Shape::known;
    let _: fn(&Shape) -> Option<&[Option<usize>]> = Shape::dims;
    let _: [fn(&Shape) -> Option<usize>; 2] = [Shape::rank, Shape::element_count];
    let _: fn(&Shape, usize) -> Dim = Shape::dim;
    let _: fn(&Shape) -> Option<Vec<usize>> = Shape::sizes;
}

fn tensors<T: Element>() {
    implements!(f32, f64, half::f16, half::bf16, num_complex::Complex32, num_complex::Complex64: Element);
    implements!(i8, i16, i32, i64, u8, u16, u32, u64, bool, bytes::Bytes: Element);
    implements!(Tensor, Constant: Clone + PartialEq + Debug + Send + Sync);
    let _: DType = T::DTYPE;
    let _: fn(&[usize], Vec<T>) -> Result<Tensor, TensorError> = Tensor::new;
    let _: fn(T) -> Tensor = Tensor::scalar;
    let _: fn(Vec<T>) -> Tensor = Tensor::vector;
    let _: fn(DType, &[usize], &[u8]) -> Result<Tensor, TensorError> = Tensor::from_bytes;
    let _: fn(&Tensor) -> DType = Tensor::dtype;
    let _: fn(&Tensor) -> &[usize] = Tensor::dims;
    let _: fn(&Tensor) -> Shape = Tensor::shape;
    let _: [fn(&Tensor) -> usize; 2] = [Tensor::rank, Tensor::len];
    let _: fn(&Tensor) -> bool = Tensor::is_empty;
    let _: fn(&Tensor) -> Result<&[T], TensorError> = Tensor::values;
    let _: fn(&Tensor) -> Result<&[u8], TensorError> = Tensor::as_bytes;
    let _: fn(&Tensor, &[usize]) -> Result<Tensor, TensorError> = Tensor::reshaped;

    implements!(Constant: From<Tensor>);
    let _: fn(&Constant) -> DType = Constant::dtype;
    let _: fn(&Constant) -> &[usize] = Constant::dims;
    let _: fn(&Constant) -> Shape = Constant::shape;
    let _: fn(&Constant) -> usize = Constant::len;
    let _: fn(&Constant) -> bool = Constant::is_empty;
    let _: fn(&Constant) -> Result<Tensor, TensorError> = Constant::to_tensor;
    let _: fn(&Constant, &[usize]) -> Result<Constant, TensorError> = Constant::reshaped;
}

fn ops(attr: impl Into<Attr> + Copy, constant: impl Into<Constant>, attrs: &mut Attrs) {
    implements!(Attr, Attrs, Operation: Clone + Debug + Send + Sync);
    implements!(Attr: PartialEq + From<i64> + From<f32> + From<bool> + for<'a> From<&'a str> + From<DType> + From<Shape>);
    implements!(Attr: From<Vec<i64>> + From<Vec<DType>> + From<Vec<Shape>> + From<Constant> + From<Tensor>);
    let _: fn(&Attr) -> Option<i64> = Attr::int;
    let _: fn(&Attr) -> Option<f32> = Attr::float;
    let _: fn(&Attr) -> Option<bool> = Attr::bool;
    let _: fn(&Attr) -> Option<&str> = Attr::string;
    let _: fn(&Attr) -> Option<DType> = Attr::dtype;
    let _: fn(&Attr) -> Option<Shape> = Attr::shape;
    let _: fn(&Attr) -> Option<Result<Constant, TensorError>> = Attr::constant;
    let _: fn(&Attr) -> Option<Vec<i64>> = Attr::ints;
    let _: fn(&Attr) -> Option<Vec<DType>> = Attr::dtypes;
    let _: fn(&Attr) -> Option<Vec<Shape>> = Attr::shapes;

    implements!(Attrs: Default);
    let _: for<'a> fn(&'a Attrs, &str) -> Option<&'a Attr> = Attrs::get;
    let _: fn(&mut Attrs, &str) -> Option<Attr> = Attrs::remove;
    let () = attrs.set("name", attr);
    yields::<(&str, &Attr)>(attrs.iter());

    implements!(Operation: for<'a> From<&'a str>);
    let _: fn(&str) -> Operation = Operation::new;
    let _: Operation = Operation::constant(constant).with("name", attr);
    let _: fn(&Operation) -> &str = Operation::name;
    let _: fn(&Operation) -> &Attrs = Operation::attrs;
    let _: fn(&mut Operation) -> &mut Attrs = Operation::attrs_mut;
    let _: for<'a> fn(&'a Operation, &str) -> Option<&'a Attr> = Operation::attr;
    let _: fn(&Operation) -> bool = Operation::is_pure;
    let _: fn(&Operation) -> Option<usize> = Operation::output_count;
}

fn graphs(graph: &mut Graph, id: NodeId, inputs: &[impl AsRef<str>], outputs: &[impl AsRef<str>]) {
    implements!(NodeId, Port: Debug + Copy + Ord + Hash + Send + Sync);
    implements!(Use: Debug + Copy + Eq + Send + Sync);
    implements!(Port: From<NodeId>);
    let _: fn(NodeId, u32) -> Port = NodeId::port;
    let (port, _) = (Port { node: id, index: 0_u32 }, Use { node: id, input: 0_u32 });

    implements!(Graph: Clone + Default + Debug + Send + Sync + std::ops::Index<NodeId, Output = Node>);
    let _: fn(&Graph) -> usize = Graph::len;
    let _: fn(&Graph) -> bool = Graph::is_empty;
    let _: fn(&Graph, NodeId) -> Option<&Node> = Graph::get;
    let _: fn(&Graph, &str) -> Option<NodeId> = Graph::find;
    let _: fn(&Graph, &str) -> Result<Port> = Graph::port;
    let _: fn(&Graph, Port) -> String = Graph::port_name;
    let _: fn(&Graph, Use) -> Port = Graph::source;
    let _: [fn(&Graph) -> &[Port]; 2] = [Graph::inputs, Graph::outputs];
    let _: fn(&Graph) -> Vec<NodeId> = Graph::execution_order;
    let _: Result<()> = graph.declare(inputs, outputs);
    yields::<(NodeId, &Node)>(graph.nodes());
    yields::<Use>(graph.readers(port));
}

fn nodes(node: &Node) -> (impl ExactSizeIterator<Item = Port> + DoubleEndedIterator + Clone, impl Clone) {
    implements!(Node: Clone + Send + Sync);
    let _: [fn(&Node) -> &str; 3] = [Node::name, Node::op, Node::device];
    let _: fn(&Node) -> &Operation = Node::operation;
    let _: for<'a> fn(&'a Node, &str) -> Option<&'a Attr> = Node::attr;
    let _: fn(&Node, usize) -> Option<Port> = Node::input;
    let _: fn(&Node) -> Option<[Port; 2]> = Node::exact_inputs;
    let _: fn(&Node) -> &[Use] = Node::uses;
    let _: [fn(&Node) -> bool; 2] = [Node::is_fed, Node::is_pinned];
    let _: fn(&Node) -> Option<Constant> = Node::constant;
    yields::<NodeId>(node.controls());
    (node.inputs(), node.controls())
}

fn files_and_models(content: impl AsRef<[u8]> + Send + 'static) {
    implements!(Format: Debug + Copy + Eq + Send + Sync);
    let _ = [Format::Binary, Format::Text, Format::TextWithoutWeights, Format::BinaryWithoutWeights];
    let _: fn(&Graph, &Path, Format, &mut Vec<String>) -> Result<()> = io::write_graph;
    let _: fn(&Graph, Format, &mut Vec<String>) -> Result<Vec<u8>> = io::graph_to_bytes;
    let _: fn(&Path) -> Result<Tensor> = io::read_npy;
    let _: fn(&Path) -> Result<Vec<(String, Tensor)>> = io::read_npz;

    implements!(LoadOptions, Model: Debug + Clone + Send + Sync);
    fields!(LoadOptions { inputs: Vec<String>, outputs: Vec<String>, tags: Vec<String> });
    fields!(LoadOptions { signature: Option<String>, input_checkpoint: Option<PathBuf> });
    fields!(Model { graph: Graph, warnings: Vec<String> });
    let _: [fn(&Path, &LoadOptions) -> Result<Model>; 2] = [Model::load, Model::load_into_memory];
    let _: Result<Model> = Model::from_bytes(content, &LoadOptions::default());
}

fn running() {
    let _: fn(&Graph, &[(&str, Tensor)], &[&str]) -> Result<Vec<Tensor>> = interpreter::run;
    let _: fn(&Graph, &Graph, &VerifyOptions) -> Result<Verification> = interpreter::verify;
    implements!(VerifyOptions: Debug + Clone + Default + Send + Sync);
    fields!(VerifyOptions { tolerance: Option<f64>, batch_size: usize, unknown_size: usize, seed: u64 });
    fields!(VerifyOptions { shapes: Vec<(String, Shape)>, values: Vec<(String, Tensor)> });
    implements!(Verification, OutputCheck: Debug + Clone + PartialEq + Serialize + Display + Send + Sync);
    fields!(Verification { passed: bool, inputs: Vec<String>, outputs: Vec<OutputCheck> });
    let _: fn(&Verification) -> bool = Verification::differs;
    implements!(OutputCheck: Default);
    fields!(OutputCheck { name: String, compared: usize, differing: usize, differs: bool, problem: Option<String> });
    fields!(OutputCheck { largest_error: f64, largest_relative_error: f64, tolerance: f64 });
}

fn patterns<'a>(
    view: View,
    port: Port,
    patterns: impl IntoIterator<Item = Pattern> + Copy,
    action: impl Fn(View, &Match) -> Result<Rewrite, Skip> + 'a,
) -> Rule<'a> {
    implements!(View<'static>: Copy + std::ops::Deref<Target = Graph>);
    let _: (Option<DType>, Shape, Option<Constant>) = (view.dtype(port), view.shape(port), view.constant(port));

    implements!(Pattern, Match: Clone);
    let _: [fn() -> Pattern; 2] = [Pattern::any, Pattern::constant];
    let _: fn(&'static str) -> Pattern = Pattern::op;
    let _: fn(&[&'static str]) -> Pattern = Pattern::ops;
    let _: fn(Pattern, Pattern, Pattern) -> Pattern = Pattern::commutative;
    let _: fn(Pattern, &'static str) -> Pattern = Pattern::capture;
    let _: fn(Pattern) -> Pattern = Pattern::single_use;
    let _: fn(&Pattern, View, NodeId) -> Vec<Match> = Pattern::matches;
    let _: fn(&Match) -> NodeId = Match::root;
    let _: fn(&Match, &str) -> Option<Port> = Match::get;
    let _: fn(&Match, &str) -> Port = Match::port;
    let _: fn(&Match, &str) -> NodeId = Match::node;
    let _: for<'m> fn(&'m Match, &str) -> &'m Constant = Match::constant;

    let _: fn(&mut Graph, &[Rule], &mut Log) -> Result<()> = pattern::apply_rules;
    Rule::new("subject", Pattern::either(patterns).inputs(patterns), action)
}

fn rewrites<V: Into<Value> + Copy>(
    (id, value, values): (NodeId, V, impl IntoIterator<Item = V>),
    (operation, constant, attr): (impl Into<Operation>, impl Into<Constant>, impl Into<Attr>),
    outputs: impl IntoIterator<Item = Option<Value>>,
    reason: impl Into<Cow<'static, str>>,
) {
    implements!(Skip: Debug + Clone + Eq + From<TensorError>);
    let _: [Skip; 2] = [Skip::SILENTLY, Skip::because(reason)];
    let _: fn(bool, &'static str) -> Result<(), Skip> = Skip::unless;

    implements!(NewNode, Value: Clone);
    let _: NewNode = NewNode::new(operation).input(value).inputs(values).attr("name", attr);
    let _: NewNode = NewNode::constant(constant);
    let _: fn(&Node) -> NewNode = NewNode::like;
    let _: fn(NewNode, &str) -> NewNode = NewNode::named;
    implements!(Value: From<Port> + From<NewNode> + From<Constant> + From<Tensor>);
    let _: fn(&Value, u32) -> Value = Value::output;

    let _: fn(NodeId, NewNode) -> Rewrite = Rewrite::replace;
    let _: [Rewrite; 2] = [Rewrite::forward(id, value), Rewrite::forward_each(id, outputs)];
}

fn transforms<T: FromStr<Err: Display>>(args: &Args, registry: &Registry) {
    implements!(Kind: Debug + Copy + Eq);
    implements!(Param, Transform: Debug + Copy + Send + Sync);
    let _ = [Kind::Text, Kind::Bool, Kind::Int, Kind::Count, Kind::Float, Kind::DType, Kind::Shape];
    const PARAM: Param = Param::new("name", Kind::Text, "help").default("text").required().repeatable();
    const RUN: fn(&mut Graph, &Args, &mut Log) -> Result<()> = |_, _, _| Ok(());
    const TRANSFORM: Transform = Transform::new("name", "help", RUN).with_params(&[PARAM]);
    let _: fn(&Transform) -> &'static str = Transform::name;

    implements!(Args: Debug + Clone + Default);
    yields::<&str>(args.all("name"));
    let _: for<'a> fn(&'a Args, &str) -> Option<&'a str> = Args::text;
    let _: fn(&Args, &str) -> bool = Args::flag;
    let _: fn(&Args, &str) -> Result<Option<T>> = Args::optional;
    let _: fn(&Args, &str) -> Result<T> = Args::get;

    implements!(Registry: Debug + Clone + Display + Send + Sync);
    let _: Registry = Registry::standard().with(TRANSFORM);
    yields::<&Transform>(registry.iter());
}

fn pipelines(pipeline: &Pipeline) -> impl ExactSizeIterator<Item = &'static str> {
    implements!(Pipeline, StepReport: Debug + Clone + Send + Sync);
    let _: &'static str = Pipeline::DEFAULT;
    let _: fn(&str, &Registry) -> Result<Pipeline> = Pipeline::parse;
    let _: fn(&Pipeline, &str) -> String = Pipeline::name_before;
    let _: fn(&Pipeline, &mut Graph) -> Result<Vec<StepReport>> = Pipeline::run;
    let _: fn(&Pipeline, &Graph, &Graph, &VerifyOptions) -> Result<Verification> = Pipeline::verify;
    fields!(StepReport { name: &'static str, nodes_before: usize, nodes_after: usize });
    fields!(StepReport { changed: bool, time: Duration, log: Log });
    pipeline.names()
}

fn comparisons(change: Change) {
    implements!(Comparison: Debug + Clone + Eq + Serialize + Display + Send + Sync);
    let _: fn(&Graph, &Graph) -> Result<Comparison> = Comparison::new;
    let _: fn(&Comparison) -> bool = Comparison::is_equal;
    fields!(Comparison { differences: Vec<Difference> });
    implements!(Difference, Change: Debug + Clone + Ord + Serialize);
    fields!(Difference { function: Option<String>, node: Option<String>, change: Change, details: Vec<String> });
    implements!(Change: Copy);
    let (Change::Added | Change::Removed | Change::Changed) = change;
}

fn summaries() {
    implements!(Summary, TensorInfo, Flag, Flops: Debug + Clone + Serialize + Send + Sync);
    implements!(Summary, Flops: Display);
    let _: fn(&Graph) -> Result<Summary> = Summary::new;
    let _: fn(&Model) -> Result<Summary> = Summary::of_model;
    let _: fn(&Path, &LoadOptions, &mut Vec<String>) -> Result<Summary> = Summary::of_file;
    let _: fn(Summary, &Path, &LoadOptions) -> Summary = Summary::loaded_from;
    let _: fn(&Summary) -> String = Summary::to_html;
    fields!(Summary { path: Option<String>, node_count: usize, function_count: usize, control_edges: usize });
    fields!(Summary { inputs: Vec<TensorInfo>, variables: Vec<TensorInfo>, outputs: Vec<TensorInfo> });
    fields!(Summary { const_parameters: u64, variable_parameters: u64, largest_tensors: Vec<TensorInfo> });
    fields!(Summary { device_counts: Vec<(String, usize)>, op_counts: Vec<(String, usize)>, flops: Option<Flops> });
    fields!(Summary { flags: Vec<Flag>, command: Option<String>, problems: Vec<String>, frozen_on_load: bool });
    fields!(TensorInfo { name: String, op: String, dtype: Option<DType>, shape: Shape, bytes: Option<u64> });
    fields!(Flag { name: String, switch_count: usize, conditional_count: usize, transform: String });
    implements!(Flops: Copy + Default + Eq);
    fields!(Flops { total: u64, uncounted_nodes: usize });
}

fn programs(arguments: impl IntoIterator<Item = OsString> + Copy, registry: &Registry) -> [u8; 3] {
    [cli::transform_graph(arguments, registry), cli::summarize_graph(arguments), cli::compare_graphs(arguments)]
}
