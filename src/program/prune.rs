//! Drops the steps, branch results and loop variables that no output needs, and counts the uses of what is left.

use super::{Block, Primitive, Program, Source, Step, StepId, Value};
use crate::support::HashMap;

impl Program {
    pub(super) fn prune(&mut self) {
        let needed = self.needed_values();
        let is_needed = |value: &Value| needed[value.0 as usize];
        let mut main = std::mem::take(&mut self.main);
        let mut pending = self.drop_idle_steps(&mut main, is_needed);
        while let Some(id) = pending.pop() {
            drop_idle_outputs(&mut self.steps[id.0 as usize], is_needed);
            let mut blocks = std::mem::take(&mut self.steps[id.0 as usize].blocks);
            blocks.iter_mut().for_each(|block| pending.extend(self.drop_idle_steps(block, is_needed)));
            self.steps[id.0 as usize].blocks = blocks;
        }
        self.main = main;
        self.count_uses();
    }

    /// Gives the steps that stay and have blocks of their own.
    fn drop_idle_steps(&self, block: &mut Block, is_needed: impl Fn(&Value) -> bool) -> Vec<StepId> {
        block.steps.retain(|&id| self[id].outputs.iter().any(&is_needed));
        block.steps.iter().copied().filter(|&id| !self[id].blocks.is_empty()).collect()
    }

    fn needed_values(&self) -> Vec<bool> {
        let loops = self.all_steps().filter(|step| step.primitive == Primitive::Loop);
        let variables =
            loops.flat_map(|step| step.blocks[0].params[1..].iter().zip(0..).map(move |(&it, at)| (it, (step, at))));
        let variables: HashMap<Value, (&Step, usize)> = variables.collect();
        let (mut needed, mut pending) = (vec![false; self.values.len()], self.main.results.clone());
        while let Some(value) = pending.pop() {
            if std::mem::replace(&mut needed[value.0 as usize], true) {
                continue;
            }
            if let Some(&(step, at)) = variables.get(&value) {
                pending.extend([step.inputs[2 + at], step.blocks[0].results[1 + at]]);
            }
            let Source::Step(id) = self.info(value).source else { continue };
            let step = &self[id];
            let place = || step.outputs.iter().position(|&output| output == value).expect("a step lists its outputs");
            match step.primitive {
                Primitive::If => {
                    pending.push(step.inputs[0]);
                    pending.extend(step.blocks.iter().map(|branch| branch.results[place()]));
                }
                Primitive::Loop => {
                    let body = &step.blocks[0];
                    pending.extend([step.inputs[0], step.inputs[1], body.results[0], body.results[1 + place()]]);
                    pending.extend(body.params.get(1 + place()));
                }
                _ => pending.extend(&step.inputs),
            }
        }
        needed
    }

    fn count_uses(&mut self) {
        let mut uses = vec![0; self.values.len()];
        let results = self.all_steps().flat_map(|step| &step.blocks).chain([&self.main]).flat_map(|it| &it.results);
        self.all_steps().flat_map(|step| &step.inputs).chain(results).for_each(|value| uses[value.0 as usize] += 1);
        self.values.iter_mut().zip(uses).for_each(|(info, uses)| info.uses = uses);
    }
}

fn drop_idle_outputs(step: &mut Step, is_needed: impl Fn(&Value) -> bool) {
    let mut stays: Vec<bool> = step.outputs.iter().map(&is_needed).collect();
    let is_loop = step.primitive == Primitive::Loop;
    if is_loop {
        stays.iter_mut().zip(&step.blocks[0].params[1..]).for_each(|(stays, param)| *stays |= is_needed(param));
    }
    // The first `fixed` values are no outputs.
    let kept = |values: &[Value], fixed: usize| -> Vec<Value> {
        let stays = std::iter::repeat_n(&true, fixed).chain(&stays);
        values.iter().zip(stays).filter(|(_, stays)| **stays).map(|(value, _)| *value).collect()
    };
    step.outputs = kept(&step.outputs, 0).into();
    if is_loop {
        step.inputs = kept(&step.inputs, 2).into();
    }
    for block in &mut step.blocks {
        block.params = kept(&block.params, 1);
        block.results = kept(&block.results, usize::from(is_loop));
    }
}
