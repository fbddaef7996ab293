//! Carries out plans: deadness, loops and function calls.

use std::rc::Rc;

use tensorflow_protos::NameAttrList;

use super::budget::Budget;
use super::frames::{ROOT, Step};
use super::hooks::{Hooks, Missing};
use super::plan::{Instruction, Plan};
use super::random::Random;
use super::value::Value;
use super::{can_run, collections, leaf};
use crate::graph::{Flow, Library, NodeId, Port};
use crate::ops::{Attr, Attrs, Chooser, Class, Control, Operation};
use crate::support::{HashMap, HashSet, interrupt, limits};
use crate::tensor::{Tensor, TensorError, TensorResult};
use crate::{Error, Result};

/// What lasts through a whole run.
pub(super) struct Machine<'a> {
    library: &'a Library,
    /// By function name, followed by the attributes for a template.
    plans: HashMap<String, Rc<Plan<'a>>>,
    random: Random,
    budget: Budget,
    hooks: &'a mut dyn Hooks,
    /// How many more loop passes and calls there may be.
    pub steps_left: usize,
    depth: usize,
}

/// What lasts through one call.
struct Activation<'p, 'a> {
    plan: &'p Plan<'a>,
    slots: Vec<Option<Value>>,
    /// The nodes that were live when last met.
    live: HashSet<NodeId>,
    /// The names of the calling nodes, each followed by a slash.
    scope: &'p str,
}

impl Activation<'_, '_> {
    /// `outputs` is `None` for a dead node.
    fn record(&mut self, id: NodeId, mut outputs: Option<Vec<Option<Value>>>) {
        if outputs.is_some() {
            self.live.insert(id);
        } else {
            self.live.remove(&id);
        }
        for &(index, slot) in &self.plan.instructions[&id].writes {
            let output = |outputs: &mut Vec<_>| outputs.get_mut(index).map_or(Some(Value::Undefined), Option::take);
            self.slots[slot] = outputs.as_mut().and_then(output);
        }
    }
}

fn run_error(error: TensorError) -> Error {
    Error::Run(error.0)
}

impl<'a> Machine<'a> {
    pub fn new(library: &'a Library, seed: u64, budget: Budget, hooks: &'a mut dyn Hooks) -> Self {
        Self {
            library,
            plans: HashMap::default(),
            random: Random::new(seed),
            budget,
            hooks,
            steps_left: limits::RUN_STEPS,
            depth: 0,
        }
    }

    /// The plan's results, `None` where dead.
    pub fn run(&mut self, plan: &Plan<'a>, arguments: Vec<Value>, scope: &str) -> Result<Vec<Option<Value>>> {
        let mut state = Activation { plan, slots: vec![None; plan.slot_count], live: HashSet::default(), scope };
        for (slot, argument) in plan.arguments.iter().zip(arguments) {
            if let &Some(slot) = slot {
                state.slots[slot] = Some(argument);
            }
        }
        self.pass(&mut state, ROOT)?;
        Ok(plan.results.iter().map(|&slot| state.slots[slot].clone()).collect())
    }

    fn count_step(&mut self) -> Result<()> {
        if self.steps_left == 0 {
            return Err(Error::Run(format!("loop passes and calls are past the limit of {}", limits::RUN_STEPS)));
        }
        self.steps_left -= 1;
        interrupt::check()
    }

    /// Runs each step of a frame once, and tells whether another pass is due.
    fn pass(&mut self, state: &mut Activation<'_, 'a>, frame: usize) -> Result<bool> {
        if self.depth == limits::RUN_DEPTH {
            return Err(Error::Run(format!("loops and calls nest past the limit of {}", limits::RUN_DEPTH)));
        }
        self.depth += 1;
        let plan = state.plan;
        let (mut advances, mut ends) = (false, false);
        for &step in &plan.frames[frame].steps {
            interrupt::check()?;
            match step {
                Step::Loop(inner) => self.run_loop(state, inner)?,
                Step::Node(id) => {
                    let instruction = &plan.instructions[&id];
                    let outputs = self.execute(state, instruction).map_err(|error| {
                        error.within(format_args!("node `{}` ({})", instruction.node.name(), instruction.node.op()))
                    })?;
                    let first = outputs.as_ref().and_then(|outputs| outputs.first()?.as_ref());
                    match instruction.flow {
                        // An `Exit` is dead in every pass but one, and keeps that one's value.
                        Some(Flow::Exit) if first.is_none() => continue,
                        Some(Flow::LoopCond) => ends |= first.is_none_or(|flag| flag.truth() != Ok(true)),
                        Some(Flow::NextIteration) => advances |= first.is_some(),
                        _ => {}
                    }
                    state.record(id, outputs);
                }
            }
        }
        self.depth -= 1;
        Ok(advances && !ends)
    }

    fn run_loop(&mut self, state: &mut Activation<'_, 'a>, index: usize) -> Result<()> {
        let plan = state.plan;
        let frame = &plan.frames[index];
        frame.exits.iter().for_each(|&exit| state.record(exit, None));
        let (invariants, firsts): (Vec<_>, Vec<_>) =
            frame.enters.iter().partition(|enter| plan.instructions[enter].operation.is_loop_invariant());
        while self.pass(state, index)? {
            let enter = plan.instructions[&frame.enters[0]].node.name();
            self.count_step().map_err(|error| error.within(format_args!("the loop of node `{enter}`")))?;
            firsts.iter().for_each(|&enter| state.record(enter, None));
        }
        // The loop may run again, inside another.
        let back_edges = frame.steps.iter().filter_map(|&step| match step {
            Step::Node(id) => (plan.instructions[&id].flow == Some(Flow::NextIteration)).then_some(id),
            Step::Loop(_) => None,
        });
        invariants.into_iter().chain(back_edges).for_each(|id| state.record(id, None));
        Ok(())
    }

    /// The node's outputs, each perhaps dead, or `None` if the node is.
    fn execute(&mut self, state: &mut Activation, node: &Instruction) -> Result<Option<Vec<Option<Value>>>> {
        self.budget.spend_on_node(node.edges).map_err(run_error)?;
        let inputs = node.reads.iter().map(|read| {
            let slot = &mut state.slots[read.slot];
            if read.is_last { slot.take() } else { slot.clone() }
        });
        let inputs: Vec<_> = inputs.collect();
        match node.flow {
            Some(Flow::Merge) => return merge(inputs).map_err(run_error),
            Some(Flow::ControlTrigger) => return Ok(Some(Vec::new())),
            _ if !node.controls.iter().all(|control| state.live.contains(control)) => return Ok(None),
            _ => {}
        }
        let Some(inputs) = inputs.into_iter().collect::<Option<Vec<_>>>() else { return Ok(None) };
        let operation = &node.operation;
        if let Some(count) = operation.input_count().filter(|&count| count != inputs.len()) {
            return Err(Error::Run(format!("it takes {count} inputs, not {}", inputs.len())));
        }
        let outputs = match node.flow {
            Some(Flow::Switch) => return switch(operation, inputs).map(Some).map_err(run_error),
            Some(_) => inputs,
            None => self.compute(node, inputs, &|| format!("{}{}", state.scope, node.node.name()))?,
        };
        Ok(Some(outputs.into_iter().map(Some).collect()))
    }

    /// `path` gives the name that the node would have if every call were inlined.
    fn compute(&mut self, node: &Instruction, mut inputs: Vec<Value>, path: &dyn Fn() -> String) -> Result<Vec<Value>> {
        let op = &node.operation;
        let scope = || path() + "/";
        let function = match op.control() {
            Some(Control::Call(callee)) => self.named_function(&callee)?,
            Some(Control::Branch { chooser, branches }) if !inputs.is_empty() => {
                let choice = inputs.remove(0).into_tensor();
                let taken = choice.and_then(|choice| chooser.pick(&choice, branches.len())).map_err(run_error)?;
                self.named_function(&branches[taken])?
            }
            Some(Control::Loop { cond, body }) => return self.run_while(&cond, &body, inputs, &scope()),
            _ if op.info().is_none() && self.library.get(op.name()).is_some() => {
                self.function(op.name(), op.attrs())?
            }
            _ => return self.compute_leaf(node, inputs, path).map_err(run_error),
        };
        self.count_step()?;
        self.call(&function, inputs, &scope())
    }

    /// An op that calls no function.
    fn compute_leaf(
        &mut self,
        node: &Instruction,
        inputs: Vec<Value>,
        path: &dyn Fn() -> String,
    ) -> TensorResult<Vec<Value>> {
        let op = &node.operation;
        let receipt = self.budget.spend_on_inputs(op, &inputs)?;
        let mut outputs = if Random::draws_for(op) {
            self.random.draw(op, &inputs, path())?
        } else if op.is_a(Class::ListOp) {
            collections::list_op(op, inputs)?
        } else if op.is_a(Class::ArrayOp) {
            collections::array_op(op, &inputs)?
        } else if can_run(op) {
            leaf::compute(op, inputs)?
        } else {
            let inputs = inputs.into_iter().map(|input| input.into_tensor().ok()).collect();
            let outputs_read = node.writes.iter().map(|(output, _)| output + 1).max().unwrap_or(0);
            let outputs = self.hooks.stand_in(Missing { op, path: path(), inputs, outputs_read })?;
            outputs.into_iter().map(Value::Tensor).collect()
        };
        for output in &mut outputs {
            if let Value::Tensor(tensor) = output {
                self.hooks.computed(op, tensor)?;
            }
        }
        self.budget.hold(receipt, &outputs)?;
        Ok(outputs)
    }

    fn run_while(
        &mut self,
        condition: &NameAttrList,
        body: &NameAttrList,
        mut values: Vec<Value>,
        scope: &str,
    ) -> Result<Vec<Value>> {
        let (condition, body) = (self.named_function(condition)?, self.named_function(body)?);
        loop {
            let flags = self.call(&condition, values.clone(), scope)?;
            let [flag] = &flags[..] else { return Err(Error::Run("the condition must have one result".into())) };
            if !flag.truth().map_err(run_error)? {
                return Ok(values);
            }
            self.count_step()?;
            values = self.call(&body, values, scope)?;
        }
    }

    fn call(&mut self, function: &Plan<'a>, arguments: Vec<Value>, scope: &str) -> Result<Vec<Value>> {
        if function.arguments.len() != arguments.len() {
            let (wanted, given) = (function.arguments.len(), arguments.len());
            return Err(Error::Run(format!("the function takes {wanted} arguments, not {given}")));
        }
        let results: Option<_> = self.run(function, arguments, scope)?.into_iter().collect();
        results.ok_or_else(|| Error::Run("a result of the function is in a branch that was not taken".into()))
    }

    fn named_function(&mut self, function: &NameAttrList) -> Result<Rc<Plan<'a>>> {
        let mut attrs: Vec<_> = function.attr.iter().collect();
        attrs.sort_by_key(|&(name, _)| name);
        let attr = |(name, attr): (&String, &tensorflow_protos::AttrValue)| {
            Some((name.into(), Attr::from_value(attr.value.clone()?)))
        };
        self.function(&function.name, &Attrs::from_entries(attrs.into_iter().filter_map(attr).collect()))
    }

    fn function(&mut self, name: &str, attrs: &Attrs) -> Result<Rc<Plan<'a>>> {
        let function = self.library.get(name).ok_or_else(|| Error::Run(format!("there is no function `{name}`")))?;
        let key = if function.is_template() { format!("{name}{attrs:?}") } else { name.to_owned() };
        if let Some(plan) = self.plans.get(&key) {
            return Ok(plan.clone());
        }
        let arguments: Vec<Port> = function.args().iter().map(|&arg| arg.into()).collect();
        let (results, targets): (Vec<_>, Vec<_>) = (function.results().collect(), function.control_results().collect());
        let mut plan = Plan::new(function.body(), &arguments, &results, &targets)?;
        if function.is_template() {
            plan.fill_in(attrs);
        }
        Ok(self.plans.entry(key).or_insert(Rc::new(plan)).clone())
    }
}

fn merge(inputs: Vec<Option<Value>>) -> TensorResult<Option<Vec<Option<Value>>>> {
    let mut live = inputs.into_iter().enumerate().filter_map(|(index, input)| Some((index, input?)));
    let Some((index, value)) = live.next() else { return Ok(None) };
    ensure!(live.all(|(_, other)| other.equals(&value)), "two inputs are live, and TensorFlow would take either");
    Ok(Some(vec![Some(value), Some(Tensor::scalar(index as i32).into())]))
}

fn switch(op: &Operation, inputs: Vec<Value>) -> TensorResult<Vec<Option<Value>>> {
    let (Ok([data, choice]), Some(count @ 1..)) = (<[Value; 2]>::try_from(inputs), op.output_count()) else {
        fail!("it needs two inputs and an output")
    };
    let choice = choice.tensor()?;
    ensure!(choice.rank() == 0, "expected a scalar to switch on, found the shape {:?}", choice.dims());
    let taken = match op.name() {
        "_SwitchN" => Chooser::Index.pick(choice, count)?,
        _ => choice.item::<bool>()?.into(),
    };
    let mut outputs = vec![None; count];
    outputs[taken] = Some(data);
    Ok(outputs)
}
