//! Calls, branches and loops that run functions.
//!
//! TensorFlow inlines a call, and lowers a branch or a loop that asks for it. Such a node runs in parts: only its
//! control edges and its predicate hold up its whole body, and each result waits for no more than it needs.

use std::rc::Rc;

use tensorflow_protos::NameAttrList;

use super::{Machine, Outcome, Stamped, run_error, runs_one_pass_at_a_time};
use crate::graph::Port;
use crate::interpreter::plan::Plan;
use crate::interpreter::state::Stamp;
use crate::ops::{Attr, Attrs, Control, Operation, Purity};
use crate::{Error, Result};

/// The results of a function, and what its control results have waited for.
type Returned = (Vec<Stamped>, Stamp);

impl<'a> Machine<'a> {
    pub(super) fn runs_functions(&self, op: &Operation) -> bool {
        op.purity() == Purity::Effect && (op.control().is_some() || self.is_named_call(op))
    }

    fn is_named_call(&self, op: &Operation) -> bool {
        op.info().is_none() && self.library.get(op.name()).is_some()
    }

    /// `start` is what the node's control edges wait for.
    pub(super) fn run_functions(
        &mut self,
        op: &Operation,
        inputs: Vec<Stamped>,
        start: Stamp,
        scope: &str,
    ) -> Result<Outcome> {
        if op.is_lowered() || matches!(op.control(), None | Some(Control::Call(_))) {
            let (results, end) = self.run_in_parts(op, inputs, start, scope)?;
            return Ok(Outcome { outputs: results.into_iter().map(Some).collect(), end });
        }
        let start = self.after_all(start, &inputs);
        let ((results, _), end) = self.as_a_whole(start, |machine| machine.run_in_parts(op, inputs, start, scope))?;
        Ok(Outcome::at(end, results.into_iter().map(|result| Some(result.0))))
    }

    fn after_all(&mut self, stamp: Stamp, values: &[Stamped]) -> Stamp {
        self.state.history.join_all(values.iter().map(|value| value.1).chain([stamp]))
    }

    fn run_in_parts(
        &mut self,
        op: &Operation,
        mut inputs: Vec<Stamped>,
        mut start: Stamp,
        scope: &str,
    ) -> Result<Returned> {
        let function = match op.control() {
            Some(Control::Call(callee)) => self.named_function(&callee)?,
            Some(Control::Branch { chooser, branches }) if !inputs.is_empty() => {
                let (choice, stamp) = inputs.remove(0);
                let stamp = self.state.history.join(stamp, start);
                let (choice, chosen) = self.look_at((choice, stamp))?;
                let taken =
                    choice.tensor().and_then(|choice| chooser.pick(choice, branches.len())).map_err(run_error)?;
                start = chosen;
                self.named_function(&branches[taken])?
            }
            Some(Control::Loop { cond, body }) => {
                let functions = [self.named_function(&cond)?, self.named_function(&body)?];
                let passes_overlap = op.is_lowered() && !runs_one_pass_at_a_time(op);
                return self.run_while(&functions, passes_overlap, inputs, start, scope);
            }
            _ => self.function(op.name(), op.attrs())?,
        };
        self.count_step()?;
        let (results, end) = self.call(&function, inputs, start, scope)?;
        // A control edge from a function that is called by its name waits for its results too.
        let end = if self.is_named_call(op) { self.after_all(end, &results) } else { end };
        Ok((results, end))
    }

    fn run_while(
        &mut self,
        [condition, body]: &[Rc<Plan<'a>>; 2],
        passes_overlap: bool,
        mut values: Vec<Stamped>,
        mut start: Stamp,
        scope: &str,
    ) -> Result<Returned> {
        loop {
            let (flags, tested) = self.call(condition, values.clone(), start, scope)?;
            let Ok([flag]) = <[_; 1]>::try_from(flags) else {
                return Err(Error::Run("the condition must have one result".into()));
            };
            let (flag, decided) = self.look_at(flag)?;
            let decided = self.state.history.join(decided, tested);
            if !flag.truth().map_err(run_error)? {
                values.iter_mut().for_each(|(_, stamp)| *stamp = self.state.history.join(*stamp, decided));
                let end = self.after_all(decided, &values);
                return Ok((values, end));
            }
            self.count_step()?;
            let ((results, ended), all) =
                self.as_a_whole(decided, |machine| machine.call(body, values, decided, scope))?;
            (values, start) = (results, if passes_overlap { ended } else { all });
        }
    }

    fn call(&mut self, function: &Plan<'a>, arguments: Vec<Stamped>, start: Stamp, scope: &str) -> Result<Returned> {
        if function.arguments.len() != arguments.len() {
            let (wanted, given) = (function.arguments.len(), arguments.len());
            return Err(Error::Run(format!("the function takes {wanted} arguments, not {given}")));
        }
        let Outcome { outputs, end } = self.activate(function, arguments, start, scope)?;
        let results = outputs.into_iter().collect::<Option<_>>();
        Ok((
            results.ok_or_else(|| Error::Run("a result of the function is in a branch that was not taken".into()))?,
            end,
        ))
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
            let mut attrs = attrs.clone();
            for declared in &function.signature().attr {
                let default = declared.default_value.clone().and_then(|default| default.value);
                if let (None, Some(default)) = (attrs.get(&declared.name), default) {
                    attrs.set(&declared.name, Attr::from_value(default));
                }
            }
            plan.fill_in(&attrs);
        }
        Ok(self.plans.entry(key).or_insert(Rc::new(plan)).clone())
    }
}
