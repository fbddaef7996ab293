//! Carries a recipe out as the nodes of a graph. A scan becomes a `While`.

use std::sync::Arc;

use tensorflow_protos::NameAttrList;
use tensorflow_protos::attr_value::Value as AttrValue;

use crate::graph::{Function, Graph, Library, NodeId, Port};
use crate::ops::composite::{Medium, Scan};
use crate::ops::{Attr, Operation};
use crate::pattern::{NewNode, Value};
use crate::tensor::{DType, Shape, Tensor, TensorResult};

/// Gives names that the library does not have.
pub(super) struct FunctionNames {
    library: Arc<Library>,
    given: usize,
}

impl FunctionNames {
    pub fn new(library: Arc<Library>) -> Self {
        Self { library, given: 0 }
    }

    fn next(&mut self, role: &str) -> String {
        loop {
            self.given += 1;
            let name = format!("steps_{role}_{}", self.given);
            if self.library.get(&name).is_none() {
                return name;
            }
        }
    }
}

/// The nodes of a rewrite, and the functions that they call.
pub(super) struct NewNodes<'n> {
    pub names: &'n mut FunctionNames,
    pub functions: Vec<Function>,
}

impl Medium for NewNodes<'_> {
    type Value = Value;

    fn constant(&mut self, tensor: &Tensor) -> Value {
        tensor.clone().into()
    }

    fn plain(&mut self, op: &Operation, inputs: Vec<Value>) -> TensorResult<Vec<Value>> {
        let node = Value::from(NewNode::new(op.clone()).inputs(inputs));
        Ok((0..op.output_count().unwrap_or(1) as u32).map(|index| node.output(index)).collect())
    }

    /// The loop's variables are the number of the pass, the scan's other inputs, a list for each item, and the count.
    fn scan(&mut self, scan: &Scan, mut variables: Vec<Value>) -> TensorResult<Vec<Value>> {
        let count = std::mem::replace(&mut variables[0], Tensor::scalar(0_i32).into());
        let item_shape = Value::from(NewNode::new("Shape").input(variables[1].clone()));
        let on_list = |op: &str| NewNode::new(op).attr("element_dtype", scan.dtypes[1]);
        let empty_list = |_| Value::from(on_list("TensorListReserve").inputs([item_shape.clone(), count.clone()]));
        variables.extend((0..scan.items()).map(empty_list));
        variables.push(count);
        let dtypes = [&scan.dtypes[..], &vec![DType::VARIANT; scan.items()], &[DType::INT32]].concat();

        let (cond, body) = (self.condition(&dtypes), self.body(scan, &dtypes)?);
        let repeat = NewNode::new("StatelessWhile").attr("cond", cond).attr("body", body);
        let repeat = repeat.attr("output_shapes", vec![Shape::UNKNOWN; dtypes.len()]).attr("T", dtypes);
        let repeat = Value::from(repeat.inputs(variables));
        let last = |variable: usize| repeat.output(variable as u32);
        let stacked = |item| on_list("TensorListStack").inputs([last(scan.dtypes.len() + item), item_shape.clone()]);
        Ok((1..=scan.states).map(last).chain((0..scan.items()).map(stacked).map(Value::from)).collect())
    }
}

impl NewNodes<'_> {
    fn condition(&mut self, dtypes: &[DType]) -> Attr {
        let (mut body, variables) = Body::taking(dtypes);
        let goes_on = body.add("Less", [(variables[0], DType::INT32), (variables[dtypes.len() - 1], DType::INT32)]);
        self.function("cond", body, &[(goes_on, DType::BOOL)])
    }

    fn body(&mut self, scan: &Scan, dtypes: &[DType]) -> TensorResult<Attr> {
        let (mut body, mut variables) = Body::taking(dtypes);
        let pass = (variables[0], DType::INT32);
        let results = scan.pass(&mut body, variables[..scan.dtypes.len()].to_vec())?;
        let (states, items) = results.split_at(scan.states);
        let one = body.constant(&Tensor::scalar(1_i32));
        variables[0] = body.add("AddV2", [pass, (one, DType::INT32)]);
        variables[1..=scan.states].copy_from_slice(states);
        for (list, &item) in variables[scan.dtypes.len()..].iter_mut().zip(items) {
            *list = body.add("TensorListSetItem", [(*list, DType::VARIANT), pass, (item, scan.dtypes[1])]);
        }
        Ok(self.function("body", body, &variables.into_iter().zip(dtypes.iter().copied()).collect::<Vec<_>>()))
    }

    fn function(&mut self, role: &str, Body { graph, args }: Body, results: &[(Port, DType)]) -> Attr {
        let name = self.names.next(role);
        self.functions.push(Function::build(&name, graph, args, results, &[], &self.names.library));
        Attr::from_value(AttrValue::Func(NameAttrList { name, ..Default::default() }))
    }
}

/// A function in the making.
struct Body {
    graph: Graph,
    args: Vec<NodeId>,
}

impl Body {
    fn taking(dtypes: &[DType]) -> (Self, Vec<Port>) {
        let mut graph = Graph::default();
        let add = |(index, &dtype)| Function::add_argument(&mut graph, "variable", dtype, index);
        let args: Vec<_> = dtypes.iter().enumerate().map(add).collect();
        let ports = args.iter().copied().map(Port::from).collect();
        (Self { graph, args }, ports)
    }

    fn add<const N: usize>(&mut self, op: &str, inputs: [(Port, DType); N]) -> Port {
        let operation = Operation::new(op).for_inputs(inputs.map(|(_, dtype)| dtype));
        self.graph.add(op, operation, inputs.map(|(port, _)| port)).into()
    }
}

impl Medium for Body {
    type Value = Port;

    fn constant(&mut self, tensor: &Tensor) -> Port {
        self.graph.add("Const", Operation::constant(tensor.clone()), []).into()
    }

    fn plain(&mut self, op: &Operation, inputs: Vec<Port>) -> TensorResult<Vec<Port>> {
        let id = self.graph.add(op.name(), op.clone(), inputs);
        Ok((0..op.output_count().unwrap_or(1) as u32).map(|index| id.port(index)).collect())
    }

    fn scan(&mut self, _: &Scan, _: Vec<Port>) -> TensorResult<Vec<Port>> {
        fail!("its spelling has a loop inside a loop")
    }
}
