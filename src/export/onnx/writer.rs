//! Writes a program's blocks as graphs, and names their nodes and tensors.

use std::collections::BTreeSet;

use smol_str::SmolStr;

use super::messages::{self, Message, Node, graph};
use super::nodes;
use crate::program::{Block, Program, Step, Type, Value};
use crate::support::{HashMap, HashSet};
use crate::tensor::{Constant, DType, Tensor, TensorResult};

pub(super) struct Writer<'p> {
    pub program: &'p Program,
    pub opset: u32,
    /// Those beside ONNX's own that some node is from.
    pub domains: BTreeSet<&'static str>,
    pub initializers: Vec<(String, Constant)>,
    pub node_count: usize,
    names: HashMap<Value, String>,
    tensor_names: Names,
    node_names: Names,
    /// How many steps of each name are still to come. The last gets the name itself.
    steps_left: HashMap<SmolStr, usize>,
    step_name: SmolStr,
    settings: HashMap<(DType, Vec<usize>, Vec<u8>), String>,
    /// The graph that is being written.
    graph: Message,
}

#[derive(Default)]
struct Names {
    taken: HashSet<String>,
    suffixes: HashMap<String, usize>,
}

impl Names {
    fn unique(&mut self, wanted: &str) -> String {
        let mut name = wanted.to_owned();
        while !self.taken.insert(name.clone()) {
            let suffix = self.suffixes.entry(wanted.to_owned()).or_default();
            *suffix += 1;
            name = format!("{wanted}_{suffix}");
        }
        name
    }
}

impl<'p> Writer<'p> {
    pub fn new(program: &'p Program, opset: u32) -> Self {
        let mut steps_left = HashMap::default();
        program.all_steps().for_each(|step| *steps_left.entry(step.name.clone()).or_default() += 1);
        let taken = program.input_names.iter().chain(&program.output_names).cloned().collect();
        Self {
            program,
            opset,
            domains: BTreeSet::new(),
            initializers: Vec::new(),
            node_count: 0,
            names: program.main.params.iter().copied().zip(program.input_names.iter().cloned()).collect(),
            tensor_names: Names { taken, ..Names::default() },
            node_names: Names::default(),
            steps_left,
            step_name: SmolStr::default(),
            settings: HashMap::default(),
            graph: Message::default(),
        }
    }

    /// The main graph, without its initializers.
    pub fn main(&mut self) -> TensorResult<Message> {
        let program = self.program;
        self.graph = Message::default().text(graph::NAME, "model");
        for (&param, name) in program.main.params.iter().zip(&program.input_names) {
            self.graph.push(graph::INPUT, messages::value_info(name, program.ty(param))?);
        }
        for (&result, name) in program.main.results.iter().zip(&program.output_names) {
            if program.definition(result).is_some() {
                self.names.entry(result).or_insert_with(|| name.clone());
            }
        }
        self.steps(&program.main)?;
        for (&result, name) in program.main.results.iter().zip(&program.output_names) {
            let source = self.name(result);
            if source != *name {
                let node_name = self.node_names.unique(name);
                self.push(Node::new("Identity", [source]), &node_name, std::slice::from_ref(name));
            }
            self.graph.push(graph::OUTPUT, messages::value_info(name, program.ty(result))?);
        }
        Ok(std::mem::take(&mut self.graph))
    }

    /// A branch, or a loop's body, which also takes whether the loop goes on.
    pub fn inner(&mut self, block: &Block, role: &str) -> TensorResult<Message> {
        let (program, step_name) = (self.program, self.step_name.clone());
        let name = self.node_names.unique(&format!("{step_name}/{role}"));
        let outer = std::mem::replace(&mut self.graph, Message::default().text(graph::NAME, &name));
        for (index, &param) in block.params.iter().enumerate() {
            let input = self.tensor_names.unique(&format!("{name}/{}", if index == 0 { "pass" } else { "variable" }));
            self.graph.push(graph::INPUT, messages::value_info(&input, program.ty(param))?);
            self.names.insert(param, input);
            if index == 0 {
                let goes_on = self.tensor_names.unique(&format!("{name}/goes_on"));
                self.graph.push(graph::INPUT, messages::value_info(&goes_on, &Type::tensor(DType::BOOL, []))?);
            }
        }
        self.steps(block)?;
        self.step_name = step_name;
        // Each result must come from a node of this graph that gives no other result.
        let mut own: HashSet<_> = program.steps(block).flat_map(|step| &step.outputs).collect();
        for result in &block.results {
            let source = self.name(*result);
            let output = if own.remove(result) { source } else { self.helper(Node::new("Identity", [source])) };
            self.graph.push(graph::OUTPUT, messages::value_info(&output, program.ty(*result))?);
        }
        Ok(std::mem::replace(&mut self.graph, outer))
    }

    fn steps(&mut self, block: &Block) -> TensorResult<()> {
        for step in self.program.steps(block) {
            self.step_name = step.name.clone();
            let node = nodes::node(self, step)?;
            let left = self.steps_left.get_mut(&step.name).expect("every step was counted");
            *left -= 1;
            let wanted = if *left == 0 { step.name.to_string() } else { format!("{}/{}", step.name, node.op) };
            let name = self.node_names.unique(&wanted);
            let outputs = self.name_outputs(step, &name);
            self.push(node, &name, &outputs);
        }
        Ok(())
    }

    fn name_outputs(&mut self, step: &Step, node_name: &str) -> Vec<String> {
        let mut outputs = Vec::new();
        for (index, &output) in step.outputs.iter().enumerate() {
            let made_up = || self.tensor_names.unique(&format!("{node_name}:{index}"));
            outputs.push(self.names.entry(output).or_insert_with(made_up).clone());
        }
        // ONNX's `Unique` also gives the place where each value first appears.
        if step.primitive == crate::program::Primitive::Unique {
            outputs.insert(1, self.tensor_names.unique(&format!("{node_name}/firsts")));
        }
        outputs
    }

    fn push(&mut self, node: Node, name: &str, outputs: &[String]) {
        if !node.domain.is_empty() {
            self.domains.insert(node.domain);
        }
        self.node_count += 1;
        self.graph.push(graph::NODE, node.finish(name, outputs));
    }

    /// The name of a value. A constant becomes an initializer when it is first asked for.
    pub fn name(&mut self, value: Value) -> String {
        if let Some(name) = self.names.get(&value) {
            return name.clone();
        }
        let constant = self.program.constant(value).expect("a value is written before it is read").clone();
        let name = self.initializer(constant);
        self.names.insert(value, name.clone());
        name
    }

    fn initializer(&mut self, constant: Constant) -> String {
        let name = self.tensor_names.unique(&format!("{}/constant", self.step_name));
        self.initializers.push((name.clone(), constant));
        name
    }

    /// The name of a short constant that the program does not have, such as a list of axes.
    pub fn setting(&mut self, tensor: Tensor) -> TensorResult<String> {
        let key = (tensor.dtype(), tensor.dims().to_vec(), tensor.as_bytes()?.to_vec());
        if let Some(name) = self.settings.get(&key) {
            return Ok(name.clone());
        }
        let name = self.initializer(tensor.into());
        self.settings.insert(key, name.clone());
        Ok(name)
    }

    pub fn ints(&mut self, numbers: impl IntoIterator<Item = impl TryInto<i64>>) -> TensorResult<String> {
        self.setting(Tensor::vector(numbers.into_iter().map(|number| number.try_into().unwrap_or(i64::MAX)).collect()))
    }

    /// Adds a node that a step needs beside its own, and gives the name of its output.
    pub fn helper(&mut self, node: Node) -> String {
        let name = self.node_names.unique(&format!("{}/{}", self.step_name, node.op));
        let output = self.tensor_names.unique(&format!("{name}:0"));
        self.push(node, &name, std::slice::from_ref(&output));
        output
    }
}
