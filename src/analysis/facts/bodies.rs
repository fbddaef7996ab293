//! Takes facts into the functions that a call, a branch or a loop runs, and their results out again.

use std::rc::Rc;

use super::loops::{Invariants, MOST_PASSES, is_unchanged, only_dtype};
use super::{Context, Facts, Runs};
use crate::graph::{Function, NodeId};
use crate::ops::{Control, Fact};

/// Each function adds this many times its nodes to those that may be worked out for callers. It keeps the work linear
/// where loops nest, or where each function calls the next one twice.
const VISITS_PER_NODE: usize = 32;
/// A small function can have many callers.
const FREE_VISITS: usize = 20_000;
/// Functions are followed this deep from the one that is asked about.
const DEEPEST: usize = 32;

impl Facts {
    /// The facts within each of [`Control::functions`], as this node runs it. `None` if one is not in the library.
    pub(in crate::analysis) fn of_bodies<'a>(
        &self,
        context: Context<'a>,
        id: NodeId,
    ) -> Option<Vec<(&'a Function, Self)>> {
        let node = &context.graph[id];
        let control = context.library.control(node)?;
        let functions = functions(context, &control)?;
        let inputs: Vec<_> = node.inputs().map(|port| self.of(context, port)).collect();
        let mut arguments = inputs.get(control.first_argument()..)?.to_vec();
        if matches!(control, Control::Loop { .. }) && self.shared.runs != Runs::FirstIterations {
            // Who asks for a body walks all of it, so it is worth as much again.
            self.shared.visits_allowed.update(|allowed| allowed + VISITS_PER_NODE * functions[1].body().len());
            let unknown = || arguments.iter().map(only_dtype).collect();
            arguments = self.loop_variables(context, id, functions[1], &arguments).unwrap_or_else(unknown);
        }
        let body = |(index, function)| (function, Self { depth: 0, ..self.nested(id, index, arguments.clone()) });
        Some(functions.into_iter().enumerate().map(body).collect())
    }

    /// The outputs of a node that runs functions.
    pub(super) fn through_bodies(&self, context: Context, id: NodeId, inputs: &[Fact]) -> Option<Vec<Fact>> {
        let control = context.library.control(&context.graph[id])?;
        let (functions, arguments) = (functions(context, &control)?, inputs.get(control.first_argument()..)?);
        let results = |index: usize| self.results(context, id, index, functions[index], arguments);
        match control {
            Control::Call(_) => results(0),
            Control::Loop { .. } if self.shared.runs == Runs::FirstIterations => None,
            Control::Loop { .. } => self.loop_variables(context, id, functions[1], arguments),
            Control::Branch { chooser, .. } => {
                let last = functions.len().checked_sub(1)?;
                if let Some(taken) = inputs[0].choice(chooser, functions.len()) {
                    return results(taken);
                }
                (0..last).try_fold(results(last)?, |either, branch| {
                    Some(either.iter().zip(&results(branch)?).map(|(a, b)| a.common(b)).collect())
                })
            }
        }
    }

    /// What holds of the variables before each iteration, and after the last.
    fn loop_variables(&self, context: Context, id: NodeId, body: &Function, entering: &[Fact]) -> Option<Vec<Fact>> {
        let mut invariants = Invariants::default();
        entering.iter().for_each(|fact| invariants.add(fact));
        // An inner loop starts from where the outer loop's last pass left it, or the passes would multiply.
        let mut guess = self.notes.borrow_mut().entry(id).or_default().variables.clone();
        guess.extend(entering.iter().skip(guess.len()).cloned());
        guess = entering.iter().zip(&guess).map(|(entering, earlier)| entering.common(earlier)).collect();
        for _ in 0..MOST_PASSES {
            let results = self.results(context, id, 1, body, &guess)?;
            if results.len() != guess.len() {
                return None;
            }
            let widened: Vec<_> =
                guess.iter().zip(&results).map(|(guess, next)| invariants.widen(guess, next)).collect();
            if guess.iter().zip(&widened).all(|(before, after)| is_unchanged(before, after)) {
                self.notes.borrow_mut().entry(id).or_default().variables = widened;
                return Some(guess);
            }
            guess = widened;
        }
        self.notes.borrow_mut().entry(id).or_default().variables = entering.iter().map(only_dtype).collect();
        None
    }

    /// What the node's function of this index returns. `None` if that is past the limits.
    fn results(
        &self,
        context: Context,
        id: NodeId,
        index: usize,
        function: &Function,
        arguments: &[Fact],
    ) -> Option<Vec<Fact>> {
        if function.is_template() || function.args().len() != arguments.len() || self.depth >= DEEPEST {
            return None;
        }
        let (shared, size) = (&self.shared, function.body().id_bound());
        if shared.visited.borrow_mut().insert(function.name().into()) {
            shared.visits_allowed.update(|allowed| allowed + VISITS_PER_NODE * size);
        }
        if shared.visits.get() + size > FREE_VISITS + shared.visits_allowed.get() {
            return None;
        }
        shared.visits.update(|visits| visits + size);
        let facts = self.nested(id, index, arguments.to_vec());
        let inside = Context { graph: function.body(), overwritten: &function.body().overwritten_nodes(), ..context };
        Some(function.results().map(|port| facts.of(inside, port)).collect())
    }

    fn nested(&self, id: NodeId, index: usize, arguments: Vec<Fact>) -> Self {
        let mut notes = self.notes.borrow_mut();
        let bodies = &mut notes.entry(id).or_default().bodies;
        if bodies.len() <= index {
            bodies.resize_with(index + 1, Rc::default);
        }
        Self::new(self.shared.clone(), bodies[index].clone(), arguments, self.depth + 1)
    }
}

fn functions<'a>(context: Context<'a>, control: &Control) -> Option<Vec<&'a Function>> {
    control.functions().into_iter().map(|function| context.library.get(&function.name)).collect()
}
