//! Carries out plans: deadness, TensorFlow 1's loops, and what each value has waited for.

mod functions;

use std::rc::Rc;

use super::budget::Budget;
use super::frames::{ROOT, Step};
use super::hooks::{Hooks, Missing};
use super::plan::{Instruction, Plan, hands_buffer_on};
use super::random::Random;
use super::state::{self, Stamp, State};
use super::value::Value;
use super::{can_run, collections, leaf};
use crate::graph::{Flow, Library, NodeId};
use crate::ops::{Attr, Chooser, Class, Operation};
use crate::support::{HashMap, interrupt, limits};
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
    pub state: State,
    /// Comes after each read and write of the innermost stretch that ends as a whole.
    effects: Stamp,
    /// How many more loop passes and calls there may be.
    pub steps_left: usize,
    depth: usize,
}

/// A value, and what it has waited for.
type Stamped = (Value, Stamp);

/// What comes of a live node, or of a plan.
struct Outcome {
    /// `None` where dead.
    outputs: Vec<Option<Stamped>>,
    /// What a control edge from it waits for.
    end: Stamp,
}

impl Outcome {
    fn at(end: Stamp, outputs: impl IntoIterator<Item = Option<Value>>) -> Self {
        Self { outputs: outputs.into_iter().map(|output| Some((output?, end))).collect(), end }
    }
}

/// What lasts through one call.
struct Activation<'p, 'a> {
    plan: &'p Plan<'a>,
    slots: Vec<Option<Stamped>>,
    /// The nodes that were live when last met, each with its end.
    live: HashMap<NodeId, Stamp>,
    /// The names of the calling nodes, each followed by a slash.
    scope: &'p str,
    /// What every node waits for.
    start: Stamp,
    argument_stamps: Vec<Stamp>,
}

impl Activation<'_, '_> {
    /// `outcome` is `None` for a dead node.
    fn record(&mut self, id: NodeId, mut outcome: Option<Outcome>) {
        match &outcome {
            Some(outcome) => self.live.insert(id, outcome.end),
            None => self.live.remove(&id),
        };
        for &(index, slot) in &self.plan.instructions[&id].writes {
            let output =
                |it: &mut Outcome| it.outputs.get_mut(index).map_or(Some((Value::Undefined, it.end)), Option::take);
            self.slots[slot] = outcome.as_mut().and_then(output);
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
            state: State::default(),
            effects: Stamp::START,
            steps_left: limits::RUN_STEPS,
            depth: 0,
        }
    }

    /// The plan's results, `None` where dead.
    pub fn run(&mut self, plan: &Plan<'a>, arguments: Vec<Value>, scope: &str) -> Result<Vec<Option<Value>>> {
        let arguments = arguments.into_iter().map(|argument| (argument, Stamp::START)).collect();
        let outputs = self.activate(plan, arguments, Stamp::START, scope)?.outputs;
        outputs.into_iter().map(|output| output.map(|output| Ok(self.look_at(output)?.0)).transpose()).collect()
    }

    /// Runs a plan. The outcome ends with the plan's targets.
    fn activate(&mut self, plan: &Plan<'a>, arguments: Vec<Stamped>, start: Stamp, scope: &str) -> Result<Outcome> {
        let (slots, argument_stamps) = (vec![None; plan.slot_count], arguments.iter().map(|it| it.1).collect());
        let mut state = Activation { plan, slots, live: HashMap::default(), scope, start, argument_stamps };
        for (slot, (argument, stamp)) in plan.arguments.iter().zip(arguments) {
            if let &Some(slot) = slot {
                state.slots[slot] = Some((argument, self.state.history.join(stamp, start)));
            }
        }
        self.pass(&mut state, ROOT)?;
        let ends = plan.targets.iter().filter_map(|target| state.live.get(target).copied());
        let end = self.state.history.join_all(ends.chain([start]));
        Ok(Outcome { outputs: plan.results.iter().map(|&slot| state.slots[slot].clone()).collect(), end })
    }

    /// Also gives a stamp that comes after `start`, and after every read and write that `work` does.
    fn as_a_whole<T>(&mut self, start: Stamp, work: impl FnOnce(&mut Self) -> Result<T>) -> Result<(T, Stamp)> {
        let outer = std::mem::replace(&mut self.effects, start);
        let result = work(self)?;
        let end = self.effects;
        self.effects = self.state.history.join(outer, end);
        Ok((result, end))
    }

    /// The value itself, in place of a reference to it.
    fn look_at(&mut self, (mut value, mut stamp): Stamped) -> Result<Stamped> {
        self.state.dereference(std::slice::from_mut(&mut value), &mut stamp).map_err(run_error)?;
        Ok((value, stamp))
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
                    let first = outputs.as_ref().and_then(|outcome| Some(&outcome.outputs.first()?.as_ref()?.0));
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
        let (enter, start) = (plan.instructions[&frame.enters[0]].node, state.start);
        loop {
            let (goes_on, end) = self.as_a_whole(state.start, |machine| machine.pass(state, index))?;
            if !goes_on {
                break;
            }
            if runs_one_pass_at_a_time(enter.operation()) {
                state.start = end;
            }
            let enter = enter.name();
            self.count_step().map_err(|error| error.within(format_args!("the loop of node `{enter}`")))?;
            firsts.iter().for_each(|&enter| state.record(enter, None));
        }
        state.start = start;
        // The loop may run again, inside another.
        let back_edges = frame.steps.iter().filter_map(|&step| match step {
            Step::Node(id) => (plan.instructions[&id].flow == Some(Flow::NextIteration)).then_some(id),
            Step::Loop(_) => None,
        });
        invariants.into_iter().chain(back_edges).for_each(|id| state.record(id, None));
        Ok(())
    }

    /// `None` if the node is dead.
    fn execute(&mut self, state: &mut Activation, node: &Instruction) -> Result<Option<Outcome>> {
        self.budget.spend_on_node(node.edges).map_err(run_error)?;
        self.budget.spend_on_order(self.state.history.take_work()).map_err(run_error)?;
        let inputs = node.reads.iter().map(|read| {
            let slot = &mut state.slots[read.slot];
            if read.is_last { slot.take() } else { slot.clone() }
        });
        let inputs: Vec<_> = inputs.collect();
        let controls = node.controls.iter().filter_map(|control| state.live.get(control));
        let arguments = node.awaited_arguments.iter().map(|&argument| &state.argument_stamps[argument]);
        let start = self.state.history.join_all(controls.chain(arguments).chain([&state.start]).copied());
        match node.flow {
            Some(Flow::Merge) => {
                let end = self.state.history.join_all(inputs.iter().flatten().map(|input| input.1).chain([start]));
                return Ok(merge(inputs).map_err(run_error)?.map(|outputs| Outcome::at(end, outputs.map(Some))));
            }
            Some(Flow::ControlTrigger) => return Ok(Some(Outcome::at(start, []))),
            _ if !node.controls.iter().all(|control| state.live.contains_key(control)) => return Ok(None),
            _ => {}
        }
        let Some(inputs) = inputs.into_iter().collect::<Option<Vec<_>>>() else { return Ok(None) };
        if let Some(count) = node.operation.input_count().filter(|&count| count != inputs.len()) {
            return Err(Error::Run(format!("it takes {count} inputs, not {}", inputs.len())));
        }
        // The name that the node would have if every call were inlined.
        let path = || format!("{}{}", state.scope, node.node.name());
        if self.runs_functions(&node.operation) {
            return self.run_functions(&node.operation, inputs, start, &(path() + "/")).map(Some);
        }
        let ready = self.state.history.join_all(inputs.iter().map(|input| input.1).chain([start]));
        let (inputs, mut end) = (inputs.into_iter().map(|input| input.0).collect(), ready);
        let outputs = self.compute(node, inputs, &mut end, &path).map_err(run_error)?;
        if end != ready {
            self.effects = self.state.history.join(self.effects, end);
        }
        Ok(Some(Outcome::at(end, outputs)))
    }

    /// An op that calls no function. It moves `stamp` past what it reads and writes.
    fn compute(
        &mut self,
        node: &Instruction,
        mut inputs: Vec<Value>,
        stamp: &mut Stamp,
        path: &dyn Fn() -> String,
    ) -> TensorResult<Vec<Option<Value>>> {
        let op = &node.operation;
        // The other inputs stay references, if they are.
        let looked_at = match node.flow {
            Some(Flow::Switch) => 1,
            Some(Flow::LoopCond) => 0,
            Some(_) => inputs.len(),
            None if hands_buffer_on(op) => inputs.len(),
            None => usize::from(state::computes(op)),
        };
        self.state.dereference(inputs.get_mut(looked_at..).unwrap_or_default(), stamp)?;
        let mut outputs = match node.flow {
            Some(Flow::Switch) => return switch(op, inputs),
            Some(_) => inputs,
            None => self.compute_leaf(node, inputs, stamp, path)?,
        };
        for &output in &node.overwritten {
            if let Some(Value::Tensor(tensor)) = outputs.get(output) {
                outputs[output] = self.state.buffer(&path(), tensor.clone(), op.name() == "Const")?;
            }
        }
        Ok(outputs.into_iter().map(Some).collect())
    }

    fn compute_leaf(
        &mut self,
        node: &Instruction,
        inputs: Vec<Value>,
        stamp: &mut Stamp,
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
        } else if state::computes(op) {
            match self.state.compute(op, node.node.shared_name(), &inputs, stamp)? {
                Some(outputs) => outputs,
                None => self.stand_in(node, inputs, path())?,
            }
        } else if can_run(op) {
            leaf::compute(op, inputs)?
        } else {
            self.state.expose(op, &inputs, stamp);
            self.stand_in(node, inputs, path())?
        };
        for output in &mut outputs {
            if let Value::Tensor(tensor) = output {
                self.hooks.computed(op, tensor)?;
            }
        }
        self.budget.hold(receipt, &outputs, self.state.take_written())?;
        Ok(outputs)
    }

    fn stand_in(&mut self, node: &Instruction, inputs: Vec<Value>, path: String) -> TensorResult<Vec<Value>> {
        let inputs = inputs.into_iter().map(|input| input.into_tensor().ok()).collect();
        let outputs_read = node.writes.iter().map(|(output, _)| output + 1).max().unwrap_or(0);
        let outputs = self.hooks.stand_in(Missing { op: &node.operation, path, inputs, outputs_read })?;
        Ok(outputs.into_iter().map(Value::Tensor).collect())
    }
}

/// Of a loop, or of its `Enter`. Otherwise only edges order one pass after another.
fn runs_one_pass_at_a_time(op: &Operation) -> bool {
    op.attr("parallel_iterations").and_then(Attr::int) == Some(1)
}

/// The live input and its number.
fn merge(inputs: Vec<Option<Stamped>>) -> TensorResult<Option<[Value; 2]>> {
    let mut live = inputs.into_iter().enumerate().filter_map(|(index, input)| Some((index, input?.0)));
    let Some((index, value)) = live.next() else { return Ok(None) };
    ensure!(live.all(|(_, other)| other.equals(&value)), "two inputs are live, and TensorFlow would take either");
    Ok(Some([value, Tensor::scalar(index as i32).into()]))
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
