//! Graphs for tests, written as `{:?}` prints them:
//!
//! ```text
//! x = Placeholder() dtype=float shape=shape[?,2]
//! w = float[2] {1, 2} (^x)
//! y = PartitionedCall(x, w) Tout=[float] f=@scale
//! function scale(a: float, b: float) -> (product) {
//!   product = Mul(a, b)
//! }
//! ```
//!
//! Attributes that the inputs imply, such as `T` and `N`, are filled in. A tensor with no values listed gets varied
//! ones between 0.1 and 1.1, and a short list repeats its last value.

use std::sync::LazyLock;

use bytes::Bytes;
use regex::Regex;
use tensorflow_protos::attr_value::{ListValue, Value};
use tensorflow_protos::op_def::ArgDef;
use tensorflow_protos::{NameAttrList, OpDef};

use super::{Function, Graph, NodeId, Port};
use crate::ops::{Attr, Operation};
use crate::tensor::{DType, Shape, Tensor};

/// A current graph version.
const PRODUCER: i32 = 2000;

/// `y` follows from a few bytes of constants, through 10^11 products and more.
pub(crate) const HUGE_CONVOLUTION: &str = r#"
    one = float[] {1}
    image_size = int32[4] {1,600,600,1}
    filter_size = int32[4] {600,600,1,1}
    image = Fill(image_size, one)
    filter = Fill(filter_size, one)
    y = Conv2D(image, filter) strides=[1,1,1,1] padding="SAME""#;

fn regex(pattern: &str) -> Regex {
    Regex::new(pattern).unwrap()
}

static NODE: LazyLock<Regex> = LazyLock::new(|| regex(r"^(\S+) = (\w+)\(([^)]*)\)(.*)$"));
static CONSTANT: LazyLock<Regex> = LazyLock::new(|| regex(r"^(\S+) = (\w+\[[^\]]*\](?: ?\{.*\})?)(?: \((.*)\))?$"));
static TENSOR: LazyLock<Regex> = LazyLock::new(|| regex(r"^(\w+)\[([^\]]*)\](?: ?\{(.*)\})?$"));
static ATTR: LazyLock<Regex> = LazyLock::new(|| regex(r#"(\w+)=("[^"]*"|\S+)"#));
static FUNCTION: LazyLock<Regex> = LazyLock::new(|| regex(r"^function (\S+)\((.*)\) -> \((.*)\) \{$"));

fn items(list: &str) -> impl Iterator<Item = &str> {
    list.split(',').map(str::trim).filter(|item| !item.is_empty())
}

/// `float[2,2] {1, 2, 3, 4}`.
pub(crate) fn tensor(text: &str) -> Tensor {
    let parts = TENSOR.captures(text).unwrap_or_else(|| panic!("not a tensor: {text}"));
    let (dtype, dims): (DType, _) = (parts[1].parse().unwrap(), parts[2].parse::<Shape>().unwrap().sizes().unwrap());
    let count = dims.iter().product();
    let Some(listed) = parts.get(3) else {
        let varied: Vec<_> = (0..count).map(|index| 0.1 + (index * 37 + 11 * count) as f64 % 101.0 / 101.0).collect();
        return Tensor::from_f64s(dtype, &dims, &varied).unwrap();
    };
    let mut words: Vec<_> = items(listed.as_str()).collect();
    words.resize(count, words.last().copied().unwrap_or("0"));
    let text = |word: &&str| Bytes::from(word.trim_start_matches("b\"").trim_matches('"').to_owned());
    match dtype {
        DType::BOOL => Tensor::new(&dims, words.iter().map(|word| *word == "true").collect()),
        DType::STRING => Tensor::new(&dims, words.iter().map(text).collect()),
        _ => Tensor::from_f64s(dtype, &dims, &words.iter().map(|word| word.parse().unwrap()).collect::<Vec<_>>()),
    }
    .unwrap()
}

fn attr(text: &str) -> Attr {
    let function = |name: &str| NameAttrList { name: name[1..].to_owned(), ..Default::default() };
    if let Some(list) = text.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')) {
        return match list.chars().next() {
            Some('@') => Attr::from_value(Value::List(ListValue {
                func: items(list).map(function).collect(),
                ..Default::default()
            })),
            Some('"') => Attr::from_value(Value::List(ListValue {
                s: items(list).map(|item| item.trim_matches('"').to_owned().into()).collect(),
                ..Default::default()
            })),
            _ if list.starts_with("shape") => {
                let shapes = list.split("shape").skip(1).map(|shape| shape.trim_end_matches(',').parse().unwrap());
                shapes.collect::<Vec<Shape>>().into()
            }
            Some('a'..='z') => items(list).map(|item| item.parse().unwrap()).collect::<Vec<DType>>().into(),
            _ => items(list).map(|item| item.parse().unwrap()).collect::<Vec<i64>>().into(),
        };
    }
    match text {
        "true" | "false" => (text == "true").into(),
        "shape<unknown>" => Shape::UNKNOWN.into(),
        _ if text.starts_with("shape[") => text[5..].parse::<Shape>().unwrap().into(),
        _ if text.starts_with('"') => text.trim_matches('"').into(),
        _ if text.starts_with('@') => Attr::from_value(Value::Func(function(text))),
        _ => (text.parse::<i64>().map(Attr::from).ok())
            .or_else(|| text.parse::<f32>().map(Attr::from).ok())
            .unwrap_or_else(|| text.parse::<DType>().unwrap().into()),
    }
}

fn dtype_of(graph: &Graph, port: Port) -> DType {
    let dtypes = graph[port.node].operation().output_dtypes().unwrap_or_default();
    dtypes.get(port.index as usize).copied().flatten().unwrap_or(DType::FLOAT)
}

fn fill_implied_attrs(graph: &mut Graph, id: NodeId) {
    let Some(info) = graph[id].operation().info() else { return };
    let arguments = &info.signature.input_arg;
    let dtypes: Vec<_> = graph[id].inputs().map(|port| dtype_of(graph, port)).collect();
    let mut rest = dtypes.as_slice();
    let attrs = graph.operation_mut(id).attrs_mut();
    for (index, argument) in arguments.iter().enumerate() {
        let is_list = !argument.number_attr.is_empty() || !argument.type_list_attr.is_empty();
        let count = if is_list { rest.len().saturating_sub(arguments.len() - index - 1) } else { 1 };
        let Some(taken) = rest.split_off(..count) else { return };
        let implied = [
            (&argument.number_attr, Attr::from(count as i64)),
            (&argument.type_list_attr, taken.to_vec().into()),
            (&argument.type_attr, taken.first().copied().unwrap_or(DType::FLOAT).into()),
        ];
        for (name, value) in implied {
            if !name.is_empty() && attrs.get(name).is_none() {
                attrs.set(name, value);
            }
        }
    }
}

fn add_nodes(graph: &mut Graph, lines: &[&str]) {
    let mut edges = Vec::new();
    for line in lines {
        let (name, operation, inputs) = if let Some(parts) = CONSTANT.captures(line) {
            (parts.get(1), Operation::constant(tensor(&parts[2])), parts.get(3))
        } else {
            let parts = NODE.captures(line).unwrap_or_else(|| panic!("not a node: {line}"));
            let attrs = ATTR.captures_iter(&parts[4]);
            (parts.get(1), attrs.fold(Operation::new(&parts[2]), |op, it| op.with(&it[1], attr(&it[2]))), parts.get(3))
        };
        let name = name.unwrap().as_str();
        assert!(graph.find(name).is_none(), "{name} is defined twice");
        let id = graph.add(name, operation, []);
        edges.extend(items(inputs.map_or("", |inputs| inputs.as_str())).map(|input| (id, input)));
    }
    graph.connect(edges, |graph, input| {
        let (name, index) = super::interface::split_port(input);
        Some(graph.find(name)?.port(index))
    });
    graph.resolve_colocations();
    graph.execution_order().into_iter().for_each(|id| fill_implied_attrs(graph, id));
}

fn function(head: &str, lines: &[&str]) -> Function {
    let parts = FUNCTION.captures(head).unwrap_or_else(|| panic!("not a function: {head}"));
    let argument =
        |name: &str, dtype: DType| ArgDef { name: name.into(), r#type: dtype.number(), ..Default::default() };
    let (mut body, mut signature) = (Graph::default(), OpDef { name: parts[1].to_owned(), ..Default::default() });
    let mut args = Vec::new();
    for (index, arg) in items(&parts[2]).enumerate() {
        let (name, dtype) = arg.split_once(": ").map_or((arg, DType::FLOAT), |(name, it)| (name, it.parse().unwrap()));
        signature.input_arg.push(argument(name, dtype));
        args.push(body.add(name, Operation::new("_Arg").with("T", dtype).with("index", index as i64), []));
    }
    add_nodes(&mut body, lines);
    let results: Vec<_> = items(&parts[3]).map(|result| body.port(result).unwrap()).collect();
    for (index, &result) in results.iter().enumerate() {
        signature.output_arg.push(argument(&format!("result{index}"), dtype_of(&body, result)));
    }
    Function::new(signature, body, args, results)
}

/// The graph as written, sound or not.
pub(crate) fn unchecked_graph(text: &str) -> Graph {
    let mut graph = Graph { producer: PRODUCER, ..Graph::default() };
    graph.other_fields.push(vec![0x22, 3, 8, 0xD0, 0x0F].into());
    let mut lines = text.lines().map(str::trim).filter(|line| !line.is_empty());
    let mut nodes = Vec::new();
    while let Some(line) = lines.next() {
        if line.starts_with("function ") {
            let body: Vec<_> = lines.by_ref().take_while(|line| *line != "}").collect();
            graph.library_mut().insert(function(line, &body));
        } else {
            nodes.push(line);
        }
    }
    add_nodes(&mut graph, &nodes);
    graph.state.sorted = false;
    graph
}

/// A sound graph, with nothing marked as fed or fetched.
pub(crate) fn graph(text: &str) -> Graph {
    let graph = unchecked_graph(text);
    graph.validate().unwrap();
    graph
}

/// Checks the printed graph against `expected`, whatever its indentation.
#[track_caller]
pub(crate) fn assert_graph(graph: &Graph, expected: &str) {
    let tidy = |text: &str| text.lines().map(str::trim).filter(|line| !line.is_empty()).collect::<Vec<_>>().join("\n");
    let (found, expected) = (tidy(&format!("{graph:?}")), tidy(expected));
    assert!(found == expected, "the graph is\n{found}\n\nand not\n{expected}\n");
}
