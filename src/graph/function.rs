//! A function of the library. Its body is a graph that is fed `_Arg` nodes and has `_Retval` nodes fetched.

mod build;

use std::fmt::Write as _;
use std::sync::Arc;

use bytes::Bytes;
use prost::Message;
use smol_str::SmolStr;
use tensorflow_protos::op_def::ArgDef;
use tensorflow_protos::{AttrValue, FunctionDef, OpDef, TensorShapeProto, attr_value};

use super::decode::map_entry;
use super::interface::split_port;
use super::{Encoded, Graph, Node, NodeId, Port};
use crate::ops::{Attr, Class, Operation};
use crate::support::wire::{self, WireError};
use crate::support::{HashMap, IndexSet};
use crate::tensor::{DType, Shape};

const SIGNATURE_FIELD: u32 = 1;
const NODE_FIELD: u32 = 3;
const RESULT_FIELD: u32 = 4;
const ATTR_FIELD: u32 = 5;
const CONTROL_RESULT_FIELD: u32 = 6;
/// `arg_attr` and `resource_arg_unique_id`, which describe arguments by position.
const ARGUMENT_NOTE_FIELDS: [u32; 2] = [7, 8];

#[derive(Clone)]
pub(crate) struct Function {
    signature: OpDef,
    body: Graph,
    args: Vec<NodeId>,
    results: Vec<NodeId>,
    control_results: Vec<(String, NodeId)>,
    other_fields: Vec<Bytes>,
    /// The `FunctionDef` as it was read, for as long as nothing has changed.
    original: Option<Bytes>,
    /// False if a body's op has outputs whose order we cannot know, so that its ports are not TensorFlow's.
    ports_are_exact: bool,
}

/// Reads only the signature: bodies need those of the functions that they call.
pub(super) fn decode_signature(function: &[u8]) -> Result<OpDef, WireError> {
    let mut signature = OpDef::default();
    for field in wire::fields(function) {
        let field = field?;
        if field.number == SIGNATURE_FIELD {
            signature.merge(field.bytes()?).map_err(|_| WireError::Malformed)?;
        }
    }
    Ok(signature)
}

/// `name:index` for each output, in order.
pub(super) fn spell_outputs(operation: &Operation, signature: &OpDef) -> Option<IndexSet<SmolStr>> {
    let mut spellings = IndexSet::default();
    for output in &signature.output_arg {
        spellings
            .extend((0..operation.arity(output)?).map(|index| smol_str::format_smolstr!("{}:{index}", output.name)));
    }
    Some(spellings)
}

/// The number of the output spelt `output:index`, by the op's signature.
fn number_output(operation: &Operation, output: &str, index: u32) -> Option<u32> {
    let mut before = 0;
    for argument in &operation.info()?.signature.output_arg {
        let arity = operation.arity(argument)? as u32;
        if argument.name == output {
            return (index < arity).then_some(before + index);
        }
        before += arity;
    }
    None
}

/// The signature's name for an output, and its place among those of that name.
fn name_output(operation: &Operation, number: u32) -> (&'static str, usize) {
    let mut index = number as usize;
    for argument in operation.info().into_iter().flat_map(|info| &info.signature.output_arg) {
        let arity = operation.arity(argument).unwrap_or(1);
        if index < arity {
            return (&argument.name, index);
        }
        index -= arity;
    }
    ("output", index)
}

fn typed(op: &str, argument: &ArgDef, index: usize) -> Operation {
    let operation = Operation::new(op).with("index", index as i64);
    if argument.r#type == 0 { operation } else { operation.with("T", DType::from_number(argument.r#type)) }
}

impl Function {
    /// A function around `body`, whose `args` are `_Arg` nodes.
    pub(super) fn new(signature: OpDef, mut body: Graph, args: Vec<NodeId>, results: Vec<Port>) -> Self {
        let results = signature.output_arg.iter().zip(results).enumerate();
        let results: Vec<_> = results
            .map(|(index, (result, value))| {
                body.add(&format!("->{}", result.name), typed("_Retval", result, index), [value])
            })
            .collect();
        body.state.is_function_body = true;
        body.set_fed(args.iter().map(|&arg| arg.into()));
        body.set_fetched(results.iter().map(|&result| result.into()));
        let (control_results, other_fields) = Default::default();
        Self { signature, body, args, results, control_results, other_fields, original: None, ports_are_exact: true }
    }

    pub(super) fn decode(bytes: &Bytes, signature: &OpDef, callees: &HashMap<&str, &OpDef>) -> Result<Self, WireError> {
        let (mut nodes, mut returned, mut control_returned) = (Vec::new(), HashMap::default(), Vec::new());
        let mut other_fields = Vec::new();
        for field in wire::fields(bytes) {
            let field = field?;
            let entry = || {
                let (key, value) = map_entry(field.bytes()?)?;
                Ok::<_, WireError>((key, str::from_utf8(value).map_err(|_| WireError::Malformed)?))
            };
            match field.number {
                SIGNATURE_FIELD => {}
                NODE_FIELD => nodes.push(field.bytes()?),
                RESULT_FIELD => returned.extend([entry()?]),
                CONTROL_RESULT_FIELD => control_returned.push(entry()?),
                _ => other_fields.push(bytes.slice_ref(field.raw)),
            }
        }
        let mut body = Graph::default();
        let inputs = body.decode_nodes(bytes, &nodes)?;
        let arguments = signature.input_arg.iter().enumerate();
        let args: Vec<_> = arguments.map(|(index, arg)| body.add(&arg.name, typed("_Arg", arg, index), [])).collect();
        let names = signature.input_arg.iter().map(|arg| arg.name.as_str());
        let mut reader = PortReader { args: names.zip(args.iter().copied()).collect(), callees, exact: true };
        body.connect(inputs, |body, input| reader.resolve(body, input));
        body.resolve_colocations();
        let mut results = Vec::new();
        for result in &signature.output_arg {
            match returned.get(result.name.as_str()).and_then(|value| reader.resolve(&mut body, value)) {
                Some(value) => results.push(value),
                None => body.import_problems.push(format!("the result `{}` is not a tensor of the body", result.name)),
            }
        }
        let control_results: Vec<_> =
            control_returned.into_iter().filter_map(|(key, name)| Some((key.to_owned(), body.find(name)?))).collect();
        let mut function = Self::new(signature.clone(), body, args, results);
        let roots = function.results.iter().chain(control_results.iter().map(|(_, id)| id));
        function.body.set_fetched(roots.map(|&id| id.into()));
        let original = Some(bytes.clone());
        Ok(Self { control_results, other_fields, original, ports_are_exact: reader.exact, ..function })
    }

    pub(super) fn encode(&self) -> Encoded {
        let mut encoded = Encoded::default();
        if let Some(original) = &self.original {
            encoded.put(original);
            return encoded;
        }
        let body = &self.body;
        encoded.put_delimited(SIGNATURE_FIELD, &self.signature.encode_to_vec());
        let nodes = body.execution_order().into_iter().filter(|&id| !body[id].is_a(Class::Border));
        body.encode_nodes(NODE_FIELD, nodes, &mut encoded, |port, text| self.spell(port, text));
        let mut put_entry = |number, key: &str, value: &str| {
            let mut entry = Encoded::default();
            entry.put_delimited(1, key.as_bytes());
            entry.put_delimited(2, value.as_bytes());
            encoded.put_message(number, &mut entry);
        };
        for (result, port) in self.signature.output_arg.iter().zip(self.results()) {
            let mut value = String::new();
            self.spell(port, &mut value);
            put_entry(RESULT_FIELD, &result.name, &value);
        }
        for (key, id) in &self.control_results {
            put_entry(CONTROL_RESULT_FIELD, key, body[*id].name());
        }
        self.other_fields.iter().for_each(|field| encoded.put(field));
        encoded
    }

    /// Appends `arg` or `node:output:index`.
    fn spell(&self, port: Port, text: &mut String) {
        let node = &self.body[port.node];
        let _ = match (self.argument(node), node.extras.as_ref().and_then(|extras| extras.output_spellings.as_ref())) {
            (Some(arg), _) if port.index == 0 => write!(text, "{}", arg.name),
            (Some(arg), _) => write!(text, "{}:{}", arg.name, port.index),
            (_, Some(spellings)) => {
                write!(text, "{}:{}", node.name(), spellings.get_index(port.index as usize).map_or("", SmolStr::as_str))
            }
            (None, None) => {
                let (output, index) = name_output(&node.operation, port.index);
                write!(text, "{}:{output}:{index}", node.name())
            }
        };
    }

    fn argument(&self, node: &Node) -> Option<&ArgDef> {
        if node.op() != "_Arg" {
            return None;
        }
        let index = node.attr("index")?.int()?;
        self.signature.input_arg.get(usize::try_from(index).ok()?)
    }

    pub(super) fn problems(&self) -> impl Iterator<Item = String> {
        // One `_Arg` of a template may stand for a list, so its ports are not checked.
        let edges = if self.is_template() {
            self.body.order_and_cycle().1.map(|_| vec!["there is a cycle".into()])
        } else {
            Some(self.body.edge_problems())
        };
        self.body.import_problems.iter().cloned().chain(edges.into_iter().flatten())
    }

    pub fn name(&self) -> &str {
        &self.signature.name
    }

    pub fn signature(&self) -> &OpDef {
        &self.signature
    }

    /// One of the function's own attributes, such as `_noinline`.
    pub fn attr(&self, name: &str) -> Option<Attr> {
        self.other_fields.iter().rev().find_map(|bytes| {
            let field = wire::fields(bytes).flatten().find(|field| field.number == ATTR_FIELD)?;
            let (key, value) = field.bytes().and_then(map_entry).ok()?;
            (key == name).then(|| Attr::from_encoded(bytes.slice_ref(value)))
        })
    }

    /// Its library is empty: the functions that it calls are in the graph that owns this one.
    pub fn body(&self) -> &Graph {
        &self.body
    }

    pub fn body_mut(&mut self) -> &mut Graph {
        self.original = None;
        &mut self.body
    }

    /// The `_Arg` node of each argument.
    pub fn args(&self) -> &[NodeId] {
        &self.args
    }

    /// The value of each result.
    pub fn results(&self) -> impl Iterator<Item = Port> {
        self.results.iter().filter_map(|&result| self.body[result].input(0))
    }

    /// The nodes that a call must run though no result reads them.
    pub fn control_results(&self) -> impl Iterator<Item = NodeId> {
        self.control_results.iter().map(|&(_, id)| id)
    }

    /// Removes the control results that do nothing and wait for nothing. Says whether there were any.
    pub fn remove_empty_control_results(&mut self) -> bool {
        let is_empty = |id: NodeId| self.body[id].op() == "NoOp" && self.body[id].control_count() == 0;
        let (empty, others): (Vec<_>, Vec<_>) = self.control_results.iter().cloned().partition(|&(_, id)| is_empty(id));
        if empty.is_empty() {
            return false;
        }
        self.signature.control_output = others.iter().map(|(name, _)| name.clone()).collect();
        let roots: Vec<_> = self.results.iter().chain(others.iter().map(|(_, id)| id)).map(|id| id.port(0)).collect();
        self.control_results = others;
        self.body_mut().set_fetched(roots);
        self.body.remove_orphans(empty.into_iter().map(|(_, id)| id));
        true
    }

    /// Whether the caller fills in attributes (`$T`).
    pub fn is_template(&self) -> bool {
        !self.signature.attr.is_empty()
    }

    pub fn ports_are_exact(&self) -> bool {
        self.ports_are_exact
    }

    /// Gives the function another name. It is up to the caller to add it to the library under that.
    pub fn rename(&mut self, name: &str) {
        self.original = None;
        self.signature.name = name.to_owned();
    }

    pub fn set_arg_dtype(&mut self, index: usize, dtype: DType) {
        retype(&mut self.signature.input_arg[index], dtype);
        let arg = self.args[index];
        self.body_mut().operation_mut(arg).attrs_mut().set("T", dtype);
        self.other_fields.retain(|field| !wire::fields(field).flatten().any(describes_arguments));
    }

    pub fn set_result_dtype(&mut self, index: usize, dtype: DType) {
        retype(&mut self.signature.output_arg[index], dtype);
        let result = self.results[index];
        self.body_mut().operation_mut(result).attrs_mut().set("T", dtype);
    }

    /// Replaces the shapes that TensorFlow recorded for some arguments, by their index. Converters trust those.
    pub fn set_argument_shapes(&mut self, shapes: &HashMap<usize, Shape>) {
        self.original = None;
        for field in self.other_fields.iter_mut().filter(|field| wire::fields(field).flatten().any(describes_arguments))
        {
            let Ok(mut notes) = FunctionDef::decode(field.clone()) else { continue };
            let all = notes.attr.values_mut().flat_map(|listed| listed_shapes(listed).iter_mut().enumerate());
            let own = notes.arg_attr.iter_mut().filter_map(|(&index, notes)| {
                Some((index as usize, listed_shapes(notes.attr.get_mut("_output_shapes")?).first_mut()?))
            });
            for (index, recorded) in all.chain(own) {
                if let Some(shape) = shapes.get(&index) {
                    *recorded = shape.to_proto();
                }
            }
            *field = notes.encode_to_vec().into();
        }
    }
}

fn listed_shapes(attr: &mut AttrValue) -> &mut [TensorShapeProto] {
    if let Some(attr_value::Value::List(list)) = &mut attr.value { &mut list.shape } else { &mut [] }
}

fn describes_arguments(field: wire::Field<'_>) -> bool {
    let lists_shapes = || field.bytes().and_then(map_entry).is_ok_and(|(name, _)| name == "_input_shapes");
    ARGUMENT_NOTE_FIELDS.contains(&field.number) || (field.number == ATTR_FIELD && lists_shapes())
}

fn retype(argument: &mut ArgDef, dtype: DType) {
    *argument = ArgDef { name: std::mem::take(&mut argument.name), r#type: dtype.number(), ..Default::default() };
}

/// Resolves a body's inputs: `arg`, `arg:index`, `node:output` or `node:output:index`.
struct PortReader<'a> {
    args: HashMap<&'a str, NodeId>,
    callees: &'a HashMap<&'a str, &'a OpDef>,
    exact: bool,
}

impl PortReader<'_> {
    fn resolve(&mut self, body: &mut Graph, input: &str) -> Option<Port> {
        let (head, index) = split_port(input);
        let Some((name, output)) = head.split_once(':') else { return Some(self.args.get(head)?.port(index)) };
        let id = body.find(name)?;
        let operation = body[id].operation();
        let is_whole_list = head == input && operation.output_count() != Some(1);
        if operation.output_count().is_some() && !is_whole_list {
            return Some(id.port(number_output(operation, output, index)?));
        }
        // No signature numbers this output, so its spelling is kept.
        let spelling = &input[name.len() + 1..];
        let node = body.node_mut(id);
        let signature = self.callees.get(node.op()).copied().or(node.operation.info().map(|info| &info.signature));
        if node.extras_mut().output_spellings.is_none() {
            let known = signature.and_then(|signature| spell_outputs(&node.operation, signature));
            node.extras_mut().output_spellings = Some(Arc::new(known.unwrap_or_default()));
        }
        let spellings = Arc::make_mut(node.extras_mut().output_spellings.as_mut()?);
        let (number, is_new) = spellings.insert_full(spelling.into());
        self.exact &= !is_new;
        Some(id.port(number as u32))
    }
}
