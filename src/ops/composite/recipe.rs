//! A spelling once it is written down, and how it is carried out.

use crate::ops::{Fact, Operation, Size, copy};
use crate::support::{HashMap, HashSet, limits};
use crate::tensor::{DType, Tensor, TensorResult};

/// Numbers a value of a recipe.
pub(super) type Slot = usize;

/// What an op computes, as steps of plain ops.
pub(crate) struct Recipe {
    pub(super) block: Block,
    /// Of each result.
    pub(super) facts: Vec<Fact>,
    /// The batch, and the multiplications and additions for each of its items.
    pub(super) cost: [Size; 2],
}

pub(super) struct Block {
    pub params: Vec<Slot>,
    pub steps: Vec<Step>,
    pub results: Vec<Slot>,
}

pub(super) struct Step {
    pub action: Action,
    pub inputs: Vec<Slot>,
    pub outputs: Vec<Slot>,
}

pub(super) enum Action {
    Constant(Tensor),
    Plain(Operation),
    Scan(Scan),
}

/// A loop with a fixed number of passes.
///
/// Its inputs are `count, states..., invariants...`, and a pass takes the same with its own number for `count`. Both
/// are `int32` scalars. A pass gives `states..., items...`, where each item has the type and shape of the first state.
/// The outputs are the last states, and then each item stacked over the passes.
pub(crate) struct Scan {
    pub(super) body: Block,
    /// Of the inputs.
    pub dtypes: Vec<DType>,
    pub states: usize,
}

/// What a recipe is carried out in: tensors, the nodes of a graph, or the steps of a program.
pub(crate) trait Medium {
    type Value: Clone;

    fn constant(&mut self, tensor: &Tensor) -> Self::Value;

    /// At least the first output. `op` has all of its attributes.
    fn plain(&mut self, op: &Operation, inputs: Vec<Self::Value>) -> TensorResult<Vec<Self::Value>>;

    fn scan(&mut self, scan: &Scan, inputs: Vec<Self::Value>) -> TensorResult<Vec<Self::Value>>;
}

impl Block {
    fn run<M: Medium>(&self, medium: &mut M, arguments: Vec<M::Value>) -> TensorResult<Vec<M::Value>> {
        let mut values: HashMap<Slot, M::Value> = self.params.iter().copied().zip(arguments).collect();
        let read = |values: &HashMap<Slot, M::Value>, slots: &[Slot]| -> TensorResult<Vec<M::Value>> {
            let found: Option<Vec<_>> = slots.iter().map(|slot| values.get(slot).cloned()).collect();
            let Some(found) = found else { fail!("one of the ops that it is made of gives too few outputs") };
            Ok(found)
        };
        for step in &self.steps {
            let inputs = read(&values, &step.inputs)?;
            let outputs = match &step.action {
                Action::Constant(tensor) => vec![medium.constant(tensor)],
                Action::Plain(op) => medium.plain(op, inputs)?,
                Action::Scan(scan) => medium.scan(scan, inputs)?,
            };
            values.extend(step.outputs.iter().copied().zip(outputs));
        }
        read(&values, &self.results)
    }
}

impl Scan {
    pub fn items(&self) -> usize {
        self.body.results.len() - self.states
    }

    /// One pass.
    pub fn pass<M: Medium>(&self, medium: &mut M, arguments: Vec<M::Value>) -> TensorResult<Vec<M::Value>> {
        self.body.run(medium, arguments)
    }
}

impl Recipe {
    /// The op's first outputs.
    pub fn run<M: Medium>(&self, medium: &mut M, inputs: Vec<M::Value>) -> TensorResult<Vec<M::Value>> {
        self.block.run(medium, inputs)
    }

    pub fn evaluate(&self, inputs: &[Tensor]) -> TensorResult<Vec<Tensor>> {
        self.run(&mut Tensors, inputs.to_vec())
    }

    /// The recipe of just these outputs, whose scans collect nothing else. `None` if it does not give one of them.
    pub fn narrowed(mut self, outputs: &[usize]) -> Option<Self> {
        self.facts = outputs.iter().map(|&index| self.facts.get(index).cloned()).collect::<Option<_>>()?;
        self.block.results = outputs.iter().map(|&index| self.block.results[index]).collect();
        let mut needed: HashSet<Slot> = self.block.results.iter().copied().collect();
        let mut kept = Vec::new();
        for mut step in std::mem::take(&mut self.block.steps).into_iter().rev() {
            if !step.outputs.iter().any(|slot| needed.contains(slot)) {
                continue;
            }
            if let Action::Scan(scan) = &mut step.action {
                for item in (scan.states..step.outputs.len()).rev() {
                    if !needed.contains(&step.outputs[item]) {
                        step.outputs.remove(item);
                        scan.body.results.remove(item);
                    }
                }
            }
            needed.extend(&step.inputs);
            kept.push(step);
        }
        kept.reverse();
        self.block.steps = kept;
        Some(self)
    }
}

/// Computes at once, with the plain ops' kernels.
struct Tensors;

impl Medium for Tensors {
    type Value = Tensor;

    fn constant(&mut self, tensor: &Tensor) -> Tensor {
        tensor.clone()
    }

    fn plain(&mut self, op: &Operation, inputs: Vec<Tensor>) -> TensorResult<Vec<Tensor>> {
        op.evaluate(&inputs)
    }

    fn scan(&mut self, scan: &Scan, mut arguments: Vec<Tensor>) -> TensorResult<Vec<Tensor>> {
        let count = arguments[0].item::<i32>()?;
        ensure!(usize::try_from(count).is_ok_and(|count| count <= limits::RUN_STEPS), "it cannot take {count} steps");
        let dims = |steps: usize| [&[steps], arguments[1].dims()].concat();
        let (none, one) = (copy::zeros(arguments[1].dtype(), &dims(0))?, dims(1));
        let mut stacks = vec![vec![none]; scan.items()];
        for pass in 0..count {
            arguments[0] = Tensor::scalar(pass);
            let results = scan.pass(self, arguments.clone())?;
            arguments[1..=scan.states].clone_from_slice(&results[..scan.states]);
            for (stack, item) in stacks.iter_mut().zip(&results[scan.states..]) {
                stack.push(item.reshaped(&one)?);
            }
        }
        let mut outputs = arguments[1..=scan.states].to_vec();
        for stack in &stacks {
            outputs.push(copy::concat(&stack.iter().collect::<Vec<_>>(), 0)?);
        }
        Ok(outputs)
    }
}
