//! Rules whose pattern and replacement are formulas.

use std::sync::Arc;

use super::build::{Nodes, Values, check_functions};
use super::formula::{Kind, Term};
use super::matching::{Bindings, matches};
use super::{AttrValue, Formula};
use crate::analysis::View;
use crate::editor::{Editor, NewNode, Reason, Rewrite, Skip, Value};
use crate::graph::{Graph, Node, NodeId};
use crate::ops::{Class, Operation};
use crate::pattern::settle;
use crate::pipeline::Pipeline;
use crate::support::{HashMap, interrupt};
use crate::{Error, Log, Result};

/// How often one node and what becomes of it may be rewritten. It is low, since each rewrite runs a script.
const MOST_REWRITES_IN_A_ROW: usize = 1000;
const SUBJECT: &str = "matches";

/// What a name in a pattern stands for.
pub enum Capture {
    Tensor(Formula),
    Attr(AttrValue),
}

/// Given the name of the matched node and the captures, says what its outputs equal, or declines.
type Replacement = dyn Fn(&str, Vec<(String, Capture)>) -> Result<Option<Vec<Formula>>> + Send + Sync;

/// A pattern that has been checked, and how it is applied.
#[derive(Clone)]
pub struct FormulaRule {
    pattern: Formula,
    /// Whether what the rule makes is left alone.
    once: bool,
}

impl FormulaRule {
    /// In a pattern, any tensor, or the value of an attribute.
    pub fn variable(name: &str) -> Formula {
        Formula::variable(name)
    }

    pub fn new(pattern: Formula, once: bool) -> Result<Self> {
        let rule = Self { pattern, once };
        if !matches!(rule.root().term.kind, Kind::New { .. }) {
            return Err(Error::Usage("a pattern must end in an op".into()));
        }
        if rule.terms().iter().any(|term| matches!(term.kind, Kind::Existing(_))) {
            return Err(Error::Usage("a pattern cannot hold a graph's tensor; test `name` in the replacement".into()));
        }
        let mut names = rule.names();
        names.sort_unstable();
        match names.windows(2).find(|pair| pair[0] == pair[1]) {
            Some(pair) => Err(Error::Usage(format!("`{}` stands for two things in the pattern", pair[0]))),
            None => Ok(rule),
        }
    }

    /// The names that each match gives a value.
    pub fn names(&self) -> Vec<&str> {
        let (mut tensors, mut attrs) = (Vec::new(), Vec::new());
        for term in self.terms() {
            tensors.extend(term.name.as_deref());
            if let Kind::New { attr_variables, .. } = &term.kind {
                attrs.extend(attr_variables.iter().map(|(_, variable)| variable.as_str()));
            }
        }
        attrs.sort_unstable();
        attrs.dedup();
        [tensors, attrs].concat()
    }

    fn terms(&self) -> Vec<&Term> {
        Term::all_in(std::slice::from_ref(&self.pattern))
    }

    /// The pattern without the names that its result is given.
    fn root(&self) -> &Formula {
        let mut root = &self.pattern;
        while matches!(root.term.kind, Kind::Capture) {
            root = &root.term.inputs[0];
        }
        root
    }

    /// A pipeline with the rule as its one step.
    pub fn into_pipeline(self, name: &str, replacement: Box<Replacement>) -> Pipeline {
        Pipeline::of_closure(name, Arc::new(move |graph, log| self.apply(graph, &replacement, log)))
    }

    fn apply(&self, graph: &mut Graph, replacement: &Replacement, log: &mut Log) -> Result<()> {
        let mut count = 0;
        let mut sweep = |body: &mut Graph, log: &mut Log| self.sweep(body, replacement, log).map(|done| count += done);
        graph.edit_with_bodies(|body| if self.once { sweep(body, log) } else { settle(body, log, &mut sweep) })?;
        log.note(format!("rewrote {count} {}", if count == 1 { "match" } else { "matches" }));
        Ok(())
    }

    /// Visits each node in execution order, and at once whatever it is rewritten to. Counts the rewrites.
    fn sweep(&self, graph: &mut Graph, replacement: &Replacement, log: &mut Log) -> Result<usize> {
        let (order, mut count) = (graph.execution_order(), 0);
        let mut editor = Editor::new(graph);
        for start in order {
            let Some(name) = editor.graph.get(start).map(|node| node.name().to_owned()) else { continue };
            let (mut pending, most) = (vec![start], count + MOST_REWRITES_IN_A_ROW);
            while let Some(id) = pending.pop() {
                interrupt::check()?;
                let Some(touched) = self.attempt(&mut editor, id, replacement, log)? else { continue };
                count += 1;
                if count > most {
                    return Err(Error::Transform(format!(
                        "at `{name}`, the rule keeps matching its own result; have it give None where it is done, or \
                         make it with `once=True`"
                    )));
                }
                if !self.once {
                    pending.extend(touched.into_iter().rev());
                }
            }
        }
        editor.finish();
        Ok(count)
    }

    /// Tries each way in which the pattern fits. Gives the nodes that a rewrite touched, or logs the first obstacle.
    fn attempt(
        &self,
        editor: &mut Editor,
        id: NodeId,
        replacement: &Replacement,
        log: &mut Log,
    ) -> Result<Option<Vec<NodeId>>> {
        if editor.graph.get(id).is_none() {
            return Ok(None);
        }
        let mut obstacle = None;
        for found in matches(editor.view(), &self.pattern, id.port(self.root().index), Bindings::default()) {
            let site = Site::new(editor.view(), id, self.root().index);
            match site.rewrite(found, replacement)?.and_then(|rewrite| editor.apply_if_steady(rewrite)) {
                Ok(touched) => return Ok(Some(touched)),
                Err(Skip(Reason::Fatal(message))) => return Err(Error::Transform(message)),
                Err(Skip(Reason::Kept(reason))) => obstacle = obstacle.or(Some(reason)),
                Err(Skip(Reason::NoCandidate)) => {}
            }
        }
        if let Some(reason) = obstacle {
            log.keep(SUBJECT, &reason, editor.graph[id].name());
        }
        Ok(None)
    }
}

/// One place where a pattern fits.
struct Site<'a> {
    view: View<'a>,
    root: NodeId,
    /// The output of the root that the pattern stands for.
    index: u32,
    /// The nodes that the replacement has been shown. It may read no others, which could lie after the root.
    shown: HashMap<NodeId, Formula>,
}

impl<'a> Site<'a> {
    fn new(view: View<'a>, root: NodeId, index: u32) -> Self {
        Self { view, root, index, shown: HashMap::default() }
    }

    fn show(&mut self, id: NodeId) -> &Formula {
        self.shown.entry(id).or_insert_with(|| Formula::existing(self.view, id))
    }

    /// An error ends the step, and a `Skip` leaves this place.
    fn rewrite(mut self, found: Bindings, replacement: &Replacement) -> Result<Result<Rewrite, Skip>> {
        if let Some(objection) = found.objection {
            return Ok(Err(Skip::because(objection)));
        }
        let mut captures = Vec::new();
        for (term, port) in found.tensors {
            if let Some(name) = &term.name {
                let tensor = Formula { term: self.show(port.node).term.clone(), index: port.index };
                captures.push((name.clone(), Capture::Tensor(tensor)));
            }
        }
        for (name, attr) in found.attrs {
            captures.push((name.to_owned(), Capture::Attr(AttrValue::decode(&attr)?)));
        }
        let view = self.view;
        let name = view[self.root].name();
        match replacement(name, captures)? {
            Some(results) => self.rewrite_to(&results).map_err(|error| error.within(format_args!("at `{name}`"))),
            None => Ok(Err(Skip::because("the rule gave None"))),
        }
    }

    /// `results` stand for the root's outputs, from the one that was matched on.
    fn rewrite_to(&mut self, results: &[Formula]) -> Result<Result<Rewrite, Skip>> {
        let root = self.show(self.root).clone();
        let mut typed = Vec::new();
        let mut is_unchanged = true;
        for (index, result) in (self.index..).zip(results) {
            let old = if index == 0 { root.clone() } else { root.output(index)? };
            let new = result.typed(old.dtype())?;
            if !new.can_stand_for(&old) {
                let (new, old) = (new.describe(), old.describe());
                return Err(Error::Transform(format!("the rule gives {new} in place of {old}")));
            }
            is_unchanged &= Arc::ptr_eq(&new.term, &old.term) && new.index == index;
            typed.push(new);
        }
        if is_unchanged {
            return Ok(Err(Skip::because("the rule gave it back as it was")));
        }
        let nodes: Nodes = self.shown.iter().map(|(&id, formula)| (formula.term.address(), id)).collect();
        let values = Values::of(&typed, |term| self.existing(&nodes, term))?;
        let last = if let ([only], 0) = (&typed[..], self.index) { values.last_node(only) } else { None };
        for term in Term::all_in(&typed) {
            let is_added = matches!(term.kind, Kind::New { .. }) || term.address() == root.term.address();
            let takes_the_place = last.is_some() && term.address() == typed[0].term.address();
            if let (true, Some(operation)) = (is_added, term.operation())
                && let Err(skip) = self.check_added(operation, takes_the_place)?
            {
                return Ok(Err(skip));
            }
        }
        let outputs = (0..self.index).map(|_| None).chain(typed.iter().map(|result| Some(values.get(result))));
        Ok(Ok(match last {
            Some(last) => Rewrite::replace(self.root, last),
            None => Rewrite::forward_each(self.root, outputs),
        }))
    }

    fn existing(&self, nodes: &Nodes, term: &Term) -> Result<Value> {
        let Some(&id) = nodes.get(&term.address()) else {
            let name = term.name.as_deref().unwrap_or_default();
            return Err(Error::Transform(format!("the rule reads `{name}`, which is no part of this match")));
        };
        let node: &Node = &self.view[id];
        // The root is about to become the result, which therefore reads a copy of it.
        Ok(if id == self.root { NewNode::like(node).inputs(node.inputs()).into() } else { id.port(0).into() })
    }

    /// `takes_the_place` is true of the node that the root turns into, and which so keeps its control edges.
    fn check_added(&self, operation: &Operation, takes_the_place: bool) -> Result<Result<(), Skip>> {
        check_functions(&self.view, operation)?;
        if operation.is_a(Class::Placeholder) {
            return Err(Error::Transform("a rule cannot add a placeholder; `Graph.replace` can".into()));
        }
        let root = &self.view[self.root];
        let is_spelt = operation.info().is_some() || (takes_the_place && operation.name() == root.op());
        if self.view.is_function_body() && !is_spelt {
            return Ok(Err(Skip::because("a function names a custom op's outputs, and their names are not known")));
        }
        let is_ordered = takes_the_place || operation.is_pure() || root.control_count() == 0;
        Ok(Skip::unless(is_ordered, "its control edges would not hold back a new op that may have an effect"))
    }
}
