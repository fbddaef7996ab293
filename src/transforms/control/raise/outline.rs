//! Copies the nodes of a branch, or of a loop's condition or body, into a new function.

use tensorflow_protos::NameAttrList;
use tensorflow_protos::attr_value::{ListValue, Value};

use crate::graph::{Function, Graph, Library, Node, NodeId, Port};
use crate::ops::{Attr, Operation};
use crate::support::{HashMap, HashSet, IndexSet};
use crate::tensor::{Constant, DType};
use crate::transforms::control::frames::PINNED;
use crate::transforms::control::{Obstacle, is_stateful, require};

/// Constants up to this size, such as axes and shapes, are copied to where they are read.
const LARGEST_COPIED: usize = 64;

pub(super) const HOLDS_UNRAISED: Obstacle = "it holds a cond or loop that cannot be raised";
pub(super) const UNTYPED: Obstacle = "the type of a tensor that enters or leaves it is not known";

/// What a tensor is inside a function.
#[derive(Clone)]
pub(super) enum Source {
    Argument(usize),
    Constant(Constant),
    /// A tensor of the graph: one that is copied, or one that the border knows.
    Tensor(Port),
    /// Any value of this type, which nothing will read.
    Unread,
}

/// What crosses into the functions of one cond or loop.
#[derive(Default)]
pub(super) struct Border {
    pub arguments: Vec<(Port, DType)>,
    /// What the new op waits for.
    pub controls: IndexSet<NodeId>,
    sources: HashMap<Port, Source>,
    numbers: HashMap<Port, usize>,
}

pub(super) fn small_constant(node: &Node) -> Option<Constant> {
    node.constant().filter(|value| value.len() <= LARGEST_COPIED)
}

impl Border {
    /// Has `inside` stand for an argument of its own, which starts as `outside`.
    pub fn add_variable(&mut self, inside: Port, outside: Port, dtype: DType) {
        self.sources.insert(inside, Source::Argument(self.arguments.len()));
        self.arguments.push((outside, dtype));
    }

    /// Has `inside` stand for a constant.
    pub fn fix(&mut self, inside: Port, value: Constant) {
        self.sources.insert(inside, Source::Constant(value));
    }

    /// Has `inside` stand for the value of `outside`.
    pub fn capture(&mut self, graph: &Graph, inside: Port, outside: Port, dtype: DType) {
        if let Some(value) = small_constant(&graph[outside.node]) {
            self.controls.extend(graph[outside.node].controls());
            self.fix(inside, value);
        } else if let Some(&number) = self.numbers.get(&outside) {
            self.sources.insert(inside, Source::Argument(number));
        } else {
            self.numbers.insert(outside, self.arguments.len());
            self.add_variable(inside, outside, dtype);
        }
    }

    pub fn dtypes(&self) -> Vec<DType> {
        self.arguments.iter().map(|&(_, dtype)| dtype).collect()
    }
}

/// A loop's own nodes only pass their first input on, once they are in its functions.
fn data_inputs(node: &Node) -> impl Iterator<Item = Port> {
    node.inputs().take(if node.flow().is_some() { 1 } else { usize::MAX })
}

/// The nodes that `roots` need and that are inside, each after those that it needs.
pub(super) fn gather(
    graph: &Graph,
    roots: impl IntoIterator<Item = NodeId>,
    is_inside: impl Fn(NodeId) -> bool,
) -> IndexSet<NodeId> {
    let mut pending: Vec<_> = roots.into_iter().map(|id| (id, false)).collect();
    pending.reverse();
    let (mut gathered, mut seen) = (IndexSet::default(), HashSet::default());
    while let Some((id, is_ready)) = pending.pop() {
        if is_ready {
            gathered.insert(id);
        } else if is_inside(id) && seen.insert(id) {
            pending.push((id, true));
            let sources = data_inputs(&graph[id]).map(|port| port.node).chain(graph[id].controls());
            pending.extend(sources.map(|source| (source, false)));
        }
    }
    gathered
}

/// The name scope that holds a node, which is what TensorFlow calls its cond or loop.
pub(super) fn scope_name(node: &Node, otherwise: &str) -> String {
    node.name().rsplit_once('/').map_or(otherwise, |(scope, _)| scope).to_owned()
}

/// The functions that raising adds to a library.
pub(super) struct NewFunctions<'l> {
    library: &'l Library,
    /// How deep they may nest.
    pub most_levels: usize,
    made: Vec<Function>,
    /// How often each name has been asked for.
    requests: HashMap<String, usize>,
    names: HashSet<String>,
}

/// One function to make.
pub(super) struct Outline<'a> {
    /// The name of the op that will call it.
    pub caller: &'a str,
    pub role: &'a str,
    pub nodes: &'a IndexSet<NodeId>,
    pub border: &'a Border,
    pub results: Vec<(Source, DType)>,
}

impl<'l> NewFunctions<'l> {
    pub fn new(library: &'l Library, most_levels: usize) -> Self {
        Self { library, most_levels, made: Vec::new(), requests: HashMap::default(), names: HashSet::default() }
    }

    pub fn finish(self) -> Vec<Function> {
        self.made
    }

    /// Whether a node does the same inside a function.
    pub fn check_movable(&self, node: &Node) -> Result<(), Obstacle> {
        require(!node.is_pinned(), PINNED)?;
        let Some(info) = node.operation().info() else {
            let has_named_outputs =
                node.uses().is_empty() || node.output_spelling(0).is_some() || self.library.get(node.op()).is_some();
            return require(has_named_outputs, "it holds an unknown op, whose outputs only TensorFlow can name");
        };
        let takes_reference = info.signature.input_arg.iter().any(|input| input.is_ref);
        require(!takes_reference, "it needs a reference to a variable, which no function can take; freeze the graph")
    }

    pub fn add(&mut self, graph: &Graph, outline: Outline) -> NameAttrList {
        let name = self.unused_name(&format!("{}_{}", outline.caller, outline.role));
        let mut copier = Copier::new(graph, &outline);
        outline.nodes.iter().for_each(|&id| copier.copy(id));
        let results: Vec<_> = outline.results.iter().map(|(it, dtype)| (copier.result(it, *dtype), *dtype)).collect();
        let Copier { body, args, effects, .. } = copier;
        self.made.push(Function::build(&name, body, args, &results, &effects, self.library));
        NameAttrList { name, ..Default::default() }
    }

    fn unused_name(&mut self, wanted: &str) -> String {
        let mut wanted = wanted.replace(|letter: char| !letter.is_ascii_alphanumeric(), "_");
        if !wanted.starts_with(|letter: char| letter.is_ascii_alphabetic()) {
            wanted.insert(0, 'f');
        }
        let requests = self.requests.entry(wanted.clone()).or_default();
        loop {
            let name = if *requests == 0 { wanted.clone() } else { format!("{wanted}_{requests}") };
            *requests += 1;
            if self.library.get(&name).is_none() && self.names.insert(name.clone()) {
                return name;
            }
        }
    }
}

pub(super) fn function_attr(function: NameAttrList) -> Attr {
    Attr::from_value(Value::Func(function))
}

pub(super) fn functions_attr(functions: Vec<NameAttrList>) -> Attr {
    Attr::from_value(Value::List(ListValue { func: functions, ..Default::default() }))
}

/// Fills a body. Pivots, and the control edges that only held nodes in the branch or loop, are left behind.
struct Copier<'a> {
    graph: &'a Graph,
    outline: &'a Outline<'a>,
    body: Graph,
    args: Vec<NodeId>,
    effects: Vec<NodeId>,
    copies: HashMap<NodeId, NodeId>,
    /// What each output of a node that only passes a value on is.
    passed: HashMap<NodeId, Port>,
    constants: HashMap<Port, Port>,
    /// What a control edge from a node becomes, if it still says anything.
    waits: HashMap<NodeId, NodeId>,
}

impl<'a> Copier<'a> {
    fn new(graph: &'a Graph, outline: &'a Outline<'a>) -> Self {
        let mut body = Graph::default();
        let arguments = outline.border.arguments.iter().enumerate();
        let args = arguments
            .map(|(index, &(port, dtype))| Function::add_argument(&mut body, graph[port.node].name(), dtype, index))
            .collect();
        let (copies, passed, constants, waits) = Default::default();
        Self { graph, outline, body, args, effects: Vec::new(), copies, passed, constants, waits }
    }

    /// The inverse of inlining, which puts the caller's name in front.
    fn inner_name(&self, node: &'a Node) -> &'a str {
        let rest = node.name().strip_prefix(self.outline.caller).and_then(|rest| rest.strip_prefix('/'));
        rest.filter(|rest| rest.starts_with(|letter: char| letter.is_ascii_alphanumeric())).unwrap_or(node.name())
    }

    fn copy(&mut self, id: NodeId) {
        let node = &self.graph[id];
        let inputs: Vec<_> = data_inputs(node).map(|port| self.tensor(port)).collect();
        let controls: Vec<_> = node.controls().filter_map(|control| self.waits.get(&control).copied()).collect();
        let passes_on = node.flow().is_some() || node.op() == "Identity";
        if let (true, [], &[input]) = (passes_on, &controls[..], &inputs[..]) {
            self.passed.insert(id, input);
            if let Some(&wait) = node.input(0).and_then(|source| self.waits.get(&source.node)) {
                self.waits.insert(id, wait);
            }
            return;
        }
        let copy = self.body.add_copy(self.inner_name(node), node);
        self.body.operation_mut(copy).attrs_mut().remove("_class");
        if passes_on {
            let dtype = node.operation().plain_output_dtype(0).unwrap_or(DType::FLOAT);
            self.body.set_operation(copy, Operation::new("Identity").with("T", dtype));
            self.passed.insert(id, copy.into());
        }
        if is_stateful(node) {
            self.effects.push(copy);
        }
        if is_stateful(node) || !inputs.is_empty() || !controls.is_empty() {
            self.waits.insert(id, copy);
        }
        self.body.set_inputs(copy, inputs);
        controls.into_iter().for_each(|control| self.body.add_control(copy, control));
        self.copies.insert(id, copy);
    }

    fn tensor(&mut self, port: Port) -> Port {
        if let Some(&known) = self.passed.get(&port.node).or(self.constants.get(&port)) {
            return known;
        }
        match self.outline.border.sources.get(&port) {
            Some(Source::Argument(number)) => self.args[*number].into(),
            Some(Source::Constant(value)) => {
                let name = self.inner_name(&self.graph[port.node]);
                let constant = self.body.add(name, Operation::constant(value.clone()), []).into();
                self.constants.insert(port, constant);
                constant
            }
            _ => self.copies[&port.node].port(port.index),
        }
    }

    fn result(&mut self, source: &Source, dtype: DType) -> Port {
        match source {
            Source::Argument(number) => self.args[*number].into(),
            Source::Tensor(port) => self.tensor(*port),
            Source::Constant(value) => self.body.add("constant", Operation::constant(value.clone()), []).into(),
            Source::Unread => {
                let fake = Operation::new("FakeParam").with("dtype", dtype);
                self.body.add("unread", fake.with("shape", crate::tensor::Shape::known(&[])), []).into()
            }
        }
    }
}
