//! A pass builds the program again, a step at a time, and says which steps become something else.

use std::cell::RefCell;

use super::{Block, Builder, Primitive, Program, Step, Term, Type, Value};
use crate::support::HashMap;
use crate::tensor::TensorResult;

/// Gives what a step of the old program becomes, or `None` to have it copied.
type Rule<'r> = dyn for<'b> Fn(&Rebuilder<'b, '_>, &Step) -> Option<Vec<Term<'b>>> + 'r;

pub(crate) struct Rebuilder<'b, 'r> {
    pub builder: &'b Builder,
    rule: &'r Rule<'r>,
    replacements: RefCell<HashMap<Value, Value>>,
}

impl Program {
    /// The program with `rule` applied to each step, in order. What no output needs any more is dropped.
    pub fn rebuilt(
        self,
        rule: impl for<'b> Fn(&Rebuilder<'b, '_>, &Step) -> Option<Vec<Term<'b>>>,
    ) -> TensorResult<Self> {
        self.rebuilt_between(|builder, _, ty| builder.param(ty), &rule, |_, output| output)
    }

    /// The program with steps around it. `before` adds a param and gives what stands for the input of this number and
    /// type, and `after` gives what becomes of an output.
    pub fn wrapped(
        self,
        before: impl Fn(&Builder, usize, Type) -> Term,
        after: impl Fn(usize, Term) -> Term,
    ) -> TensorResult<Self> {
        self.rebuilt_between(before, &|_, _| None, after)
    }

    fn rebuilt_between(
        self,
        before: impl Fn(&Builder, usize, Type) -> Term,
        rule: &Rule,
        after: impl Fn(usize, Term) -> Term,
    ) -> TensorResult<Self> {
        let (main, input_names, output_names) =
            (self.main.clone(), self.input_names.clone(), self.output_names.clone());
        let builder = Builder::continuing(self);
        let mut inputs = Vec::new();
        for (at, (&param, name)) in main.params.iter().zip(input_names).enumerate() {
            builder.set_name(name);
            inputs.push(before(&builder, at, builder.term(param).ty()));
        }
        let results = Rebuilder { builder: &builder, rule, replacements: RefCell::default() }.inline(&main, &inputs);
        let mut outputs = Vec::new();
        for (at, (result, name)) in results.into_iter().zip(output_names).enumerate() {
            builder.set_name(name);
            outputs.push(after(at, result).value);
        }
        builder.finish(outputs)
    }
}

impl Builder {
    /// Adds params like those of a branch or a loop's body.
    pub fn params_like(&self, old: &Block) -> Vec<Term<'_>> {
        let pass = old.params.first().map(|_| self.pass_param());
        pass.into_iter().chain(old.params.iter().skip(1).map(|&param| self.param(self.term(param).ty()))).collect()
    }
}

impl<'b> Rebuilder<'b, '_> {
    /// What a value of the old program has become.
    pub fn get(&self, old: Value) -> Term<'b> {
        self.builder.term(self.replacements.borrow().get(&old).copied().unwrap_or(old))
    }

    pub fn inputs(&self, step: &Step) -> Vec<Term<'b>> {
        step.inputs.iter().map(|&input| self.get(input)).collect()
    }

    /// The step as it was, on the new inputs, with the rule applied inside its blocks.
    pub fn copy(&self, step: &Step) -> Vec<Term<'b>> {
        let inputs = self.inputs(step);
        if let (Primitive::If, Some(holds)) = (&step.primitive, inputs.first().and_then(|input| input.bool())) {
            return self.inline(&step.blocks[usize::from(!holds)], &[]);
        }
        let copy_block = |old: &Block| {
            self.builder.open(Block::default());
            self.builder.close(&self.inline(old, &self.builder.params_like(old)))
        };
        let blocks = step.blocks.iter().map(copy_block).collect();
        self.builder.set_name(step.name.clone());
        self.builder.step(step.primitive.clone(), &inputs, blocks)
    }

    /// Builds the steps of an old block here, on `arguments`, and gives its results.
    pub fn inline(&self, old: &Block, arguments: &[Term<'b>]) -> Vec<Term<'b>> {
        old.params.iter().zip(arguments).for_each(|(&param, argument)| self.replace(param, argument.value));
        for &id in &old.steps {
            let step = self.builder.program()[id].clone();
            self.builder.set_name(step.name.clone());
            let mark = self.builder.mark();
            let is_opaque = self.builder.program().touches_open_rank(&step);
            let replaced = if is_opaque { None } else { (self.rule)(self, &step) };
            let outputs = replaced.unwrap_or_else(|| self.copy(&step));
            for (&old, new) in step.outputs.iter().zip(outputs) {
                self.builder.learn(new.value, &self.builder.term(old).dims(), mark);
                self.replace(old, new.value);
            }
        }
        old.results.iter().map(|&result| self.get(result)).collect()
    }

    fn replace(&self, old: Value, new: Value) {
        if old != new {
            let uses = self.builder.program().uses(old);
            self.builder.add_uses(new, uses);
        }
        self.replacements.borrow_mut().insert(old, new);
    }
}
