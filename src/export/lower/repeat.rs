//! Lowers `While`. The body is lowered again until the types of its variables hold for every pass.

use tensorflow_protos::NameAttrList;

use super::branch::truth;
use super::carrier::Carrier;
use super::failure::FailureId;
use super::site::Lowered;
use super::walk::{Named, Walker, failures_among};
use crate::Result;
use crate::graph::{Function, Graph, Port};
use crate::ops::Class;
use crate::program::{Binary, Block, Mark, Primitive, Term, Type};
use crate::tensor::{DType, TensorResult};

struct Variable<'b> {
    first: Lowered<'b>,
    /// `None` while it is taken to keep its first value.
    carried: Option<(Carrier, Type)>,
    /// The axes whose sizes have symbols of the loop's own.
    open_axes: Vec<usize>,
    /// Whether each pass adds 1 to it, so that it follows from the number of the pass.
    counts: bool,
}

/// One attempt at the body.
struct Attempt<'b> {
    block: Block,
    results: Vec<Lowered<'b>>,
    goes_on: Result<Term<'b>, FailureId>,
}

impl<'g, 'b> Walker<'g, 'b> {
    pub fn repeat(
        &mut self,
        at: &Named,
        cond: &NameAttrList,
        body: &NameAttrList,
        operands: &[Lowered<'b>],
    ) -> Result<Vec<Lowered<'b>>> {
        let functions = self.function(cond, operands.len()).and_then(|cond| {
            let body = self.function(body, operands.len())?;
            ensure!(
                body.results().count() == operands.len() && cond.results().count() == 1,
                "its functions do not fit it"
            );
            Ok((cond, body))
        });
        let (cond, body) = match self.checked(at, functions) {
            Ok(functions) => functions,
            Err(failure) => return Ok(vec![Lowered::Failed(failure)]),
        };
        let starts = self.condition(at, cond, operands)?;
        if starts.is_ok_and(|starts| starts.bool() == Some(false)) {
            return Ok(operands.to_vec());
        }
        let ends = body.args().iter().zip(body.results()).zip(operands);
        let mut variables: Vec<_> =
            ends.map(|((&arg, result), first)| self.variable(body.body(), arg.into(), result, first)).collect();
        let outside = self.builder.mark();
        let attempt = loop {
            let attempt = self.attempt(at, cond, body, &variables)?;
            if !self.widen(at, &mut variables, &attempt.results) {
                break attempt;
            }
        };
        let outputs = match (starts, attempt.goes_on) {
            (Ok(starts), Ok(goes_on)) => {
                let outputs = self.assemble(&variables, attempt, [starts, goes_on], outside);
                self.checked(at, Ok(outputs))
            }
            (starts, goes_on) => {
                let causes =
                    [starts.err(), goes_on.err()].into_iter().flatten().chain(failures_among(&attempt.results));
                Err(self.failures.add(None, causes.collect()))
            }
        };
        Ok(outputs.unwrap_or_else(|failure| vec![Lowered::Failed(failure)]))
    }

    fn condition(
        &mut self,
        at: &Named,
        cond: &'g Function,
        values: &[Lowered<'b>],
    ) -> Result<Result<Term<'b>, FailureId>> {
        Ok(match &self.apply(at, cond, values)?[0] {
            Lowered::Failed(failure) => Err(*failure),
            predicate => self.checked(at, truth(predicate)),
        })
    }

    fn variable(&self, graph: &Graph, argument: Port, result: Port, first: &Lowered<'b>) -> Variable<'b> {
        let result = origin(graph, result);
        let is_count = matches!(first, Lowered::Tensor(term) if term.rank() == 0 && matches!(term.dtype(), DType::INT32 | DType::INT64));
        let counts = is_count && adds_one(graph, result, argument);
        let carried =
            if result == argument { None } else { Carrier::for_both(self.builder, first, first).ok().flatten() };
        Variable { first: first.clone(), carried, open_axes: Vec::new(), counts }
    }

    fn attempt(
        &mut self,
        at: &Named,
        cond: &'g Function,
        body: &'g Function,
        variables: &[Variable<'b>],
    ) -> Result<Attempt<'b>> {
        let builder = self.builder;
        builder.open(Block::default());
        let pass = builder.pass_param();
        let argument = |variable: &Variable<'b>| {
            let Some((carrier, ty)) = &variable.carried else { return variable.first.clone() };
            let param = carrier.unload(|| builder.param(ty.clone()));
            match variable.first {
                Lowered::Tensor(first) if variable.counts => (pass.cast(first.dtype()) + first).into(),
                _ => param,
            }
        };
        let results = self.apply(at, body, &variables.iter().map(argument).collect::<Vec<_>>())?;
        let goes_on = self.condition(at, cond, &results)?;
        Ok(Attempt { block: builder.close(&[]), results, goes_on })
    }

    /// Makes the variables take what the body gives them. Tells whether one has changed.
    fn widen(&mut self, at: &Named, variables: &mut [Variable<'b>], results: &[Lowered<'b>]) -> bool {
        let (mut has_changed, mut failed) = (false, Vec::new());
        for (index, (variable, result)) in variables.iter_mut().zip(results).enumerate() {
            match (&variable.first, result) {
                (Lowered::Failed(_), _) => {}
                (_, Lowered::Failed(failure)) => failed.push((index, *failure)),
                _ => match self.checked(at, self.widen_one(variable, result)) {
                    Ok(changed) => has_changed |= changed,
                    Err(failure) => failed.push((index, failure)),
                },
            }
        }
        // With wider types the same variables may not fail.
        if has_changed {
            return true;
        }
        for &(index, failure) in &failed {
            (variables[index].first, variables[index].carried) = (Lowered::Failed(failure), None);
        }
        !failed.is_empty()
    }

    fn widen_one(&self, variable: &mut Variable<'b>, result: &Lowered<'b>) -> TensorResult<bool> {
        let Some((carrier, given)) = Carrier::for_both(self.builder, &variable.first, result)? else {
            return Ok(false);
        };
        let is_list = matches!(result, Lowered::List(_));
        let mut has_changed = false;
        match &variable.carried {
            None if !is_list || same_list(&variable.first, result) => return Ok(false),
            Some((earlier, _)) if *earlier == carrier => {}
            // A list that has become ragged stays so.
            Some((Carrier::RaggedList, _)) => return Ok(false),
            _ => {
                let first = carrier.load(&variable.first, &given)[0].ty();
                (variable.carried, variable.open_axes, has_changed) = (Some((carrier, first)), Vec::new(), true);
            }
        }
        let Some((_, ty)) = &mut variable.carried else { return Ok(has_changed) };
        for (axis, (ours, theirs)) in ty.dims.iter_mut().zip(&given.dims).enumerate() {
            if ours != theirs && !variable.open_axes.contains(&axis) {
                *ours = self.builder.unnamed_size();
                variable.open_axes.push(axis);
                has_changed = true;
            }
        }
        Ok(has_changed)
    }

    fn assemble(
        &self,
        variables: &[Variable<'b>],
        attempt: Attempt<'b>,
        conditions: [Term<'b>; 2],
        outside: Mark,
    ) -> Vec<Lowered<'b>> {
        let (builder, [starts, goes_on]) = (self.builder, conditions);
        let always = builder.scalar(DType::BOOL, 1.0);
        let (mut counts, mut others) = (Vec::new(), Vec::new());
        for part in conjuncts(goes_on) {
            match passes_allowed(part, variables, &attempt.results, outside) {
                Some(count) => counts.push(count),
                None => others.push(part),
            }
        }
        let most_passes = counts.into_iter().reduce(Term::min).unwrap_or(builder.int(i64::MAX));
        let mut inputs = vec![most_passes, if others.is_empty() { always } else { starts }];
        let carried = || {
            variables
                .iter()
                .zip(&attempt.results)
                .filter_map(|(it, result)| Some((it.carried.as_ref()?, &it.first, result)))
        };
        inputs.extend(carried().flat_map(|((carrier, ty), first, _)| carrier.load(first, ty)));

        builder.open(attempt.block);
        let mut results = vec![others.into_iter().fold(always, Term::and)];
        results.extend(carried().flat_map(|((carrier, ty), _, result)| carrier.load(result, ty)));
        let body = builder.close(&results);

        let mut outputs = builder.step(Primitive::Loop, &inputs, vec![body]).into_iter();
        let last = |variable: &Variable<'b>| match &variable.carried {
            Some((carrier, _)) => carrier.unload(|| outputs.next().unwrap_or(always)),
            None => variable.first.clone(),
        };
        variables.iter().map(last).collect()
    }
}

fn same_list(a: &Lowered, b: &Lowered) -> bool {
    matches!((a, b), (Lowered::List(a), Lowered::List(b)) if a == b)
}

/// The tensor that a port passes on.
fn origin(graph: &Graph, mut port: Port) -> Port {
    while graph[port.node].is_a(Class::PassesOn)
        && let Some(input) = graph[port.node].input(port.index as usize)
    {
        port = input;
    }
    port
}

fn adds_one(graph: &Graph, sum: Port, argument: Port) -> bool {
    let ("Add" | "AddV2", Some(operands)) = (graph[sum.node].op(), graph[sum.node].exact_inputs::<2>()) else {
        return false;
    };
    let [a, b] = operands.map(|operand| origin(graph, operand));
    let is_one = |port: Port| {
        let constant = graph[port.node].constant().filter(|constant| constant.dims().is_empty());
        constant.and_then(|constant| constant.to_tensor().ok()?.to_i64().ok()) == Some(1)
    };
    (a == argument && is_one(b)) || (b == argument && is_one(a))
}

/// The conditions that must all hold for this one to.
fn conjuncts(condition: Term) -> Vec<Term> {
    const MOST: usize = 8;
    let (mut parts, mut pending) = (Vec::new(), vec![condition]);
    while let Some(part) = pending.pop() {
        match part.definition() {
            Some((Primitive::Binary(Binary::And), both)) if parts.len() + pending.len() < MOST => pending.extend(both),
            _ => parts.push(part),
        }
    }
    parts
}

/// How many passes a condition allows, if it holds a counter below a bound from outside the loop.
fn passes_allowed<'b>(
    condition: Term<'b>,
    variables: &[Variable<'b>],
    results: &[Lowered<'b>],
    outside: Mark,
) -> Option<Term<'b>> {
    let (next, bound) = match condition.definition()? {
        (Primitive::Binary(Binary::Less), sides) => (sides[0], sides[1]),
        (Primitive::Binary(Binary::Greater), sides) => (sides[1], sides[0]),
        _ => return None,
    };
    let is_counter = |(variable, result): &(&Variable, &Lowered<'b>)| {
        variable.counts && matches!(result, Lowered::Tensor(it) if *it == next)
    };
    let Lowered::Tensor(first) = variables.iter().zip(results).find(is_counter)?.0.first else { return None };
    if !outside.follows(bound) {
        return None;
    }
    let count = bound.as_index() - first.as_index();
    Some(if count.is_never_negative() { count } else { count.max(0) })
}
