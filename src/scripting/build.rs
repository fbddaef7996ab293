//! Turns formulas into what the editor takes.

use super::Formula;
use super::formula::{Kind, Term};
use crate::editor::{NewNode, Value};
use crate::graph::{Graph, NodeId};
use crate::ops::Operation;
use crate::support::HashMap;
use crate::{Error, Result};

/// The nodes of some formulas.
pub(super) struct Values(HashMap<*const Term, Value>);

impl Values {
    /// `existing` gives the first output of each term that a graph has.
    pub fn of(formulas: &[Formula], mut existing: impl FnMut(&Term) -> Result<Value>) -> Result<Self> {
        let mut values = Self(HashMap::default());
        for term in Term::all_in(formulas) {
            let value = match new_operation(term)? {
                Some(operation) => values.node(term, operation).into(),
                None => existing(term)?,
            };
            values.0.insert(term.address(), value);
        }
        Ok(values)
    }

    pub fn get(&self, formula: &Formula) -> Value {
        self.0[&formula.term.address()].output(formula.index)
    }

    /// The formula's last node, if another can simply turn into it: it is new, and has no name or second output.
    pub fn last_node(&self, formula: &Formula) -> Option<NewNode> {
        let Kind::New { operation, .. } = &formula.term.kind else { return None };
        let is_plain = formula.term.name.is_none() && formula.index == 0 && operation.output_count().unwrap_or(1) <= 1;
        is_plain.then(|| self.node(&formula.term, operation))
    }

    fn node(&self, term: &Term, operation: &Operation) -> NewNode {
        let node = NewNode::new(operation.clone()).inputs(term.inputs.iter().map(|input| self.get(input)));
        match &term.name {
            Some(name) => node.named(name),
            None => node,
        }
    }
}

/// The operation of the node that a term adds. `None` if a graph has the node.
pub(super) fn new_operation(term: &Term) -> Result<Option<&Operation>> {
    match &term.kind {
        Kind::Existing(_) => Ok(None),
        Kind::New { operation, .. } if !term.is_pattern => Ok(Some(operation)),
        _ => Err(Error::Usage("a part of a pattern cannot be added to a graph".into())),
    }
}

/// Fails if the operation names a function that the graph lacks.
pub(super) fn check_functions(graph: &Graph, operation: &Operation) -> Result<()> {
    match operation.named_functions().find(|function| graph.library().get(&function.name).is_none()) {
        Some(missing) => Err(Error::Usage(format!("the graph has no function `{}`", missing.name))),
        None => Ok(()),
    }
}

/// The nodes that a graph has for the existing terms of some formulas, by the terms' addresses.
pub(super) type Nodes = HashMap<*const Term, NodeId>;
