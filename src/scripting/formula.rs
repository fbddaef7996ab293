//! One kind of expression for patterns, replacements and edits. Each step is checked as it is written.

use std::sync::Arc;

use super::AttrValue;
use super::typing::{self, fitted};
use crate::analysis::View;
use crate::editor::fill_in;
use crate::graph::NodeId;
use crate::ops::{Class, Fact, Known, Operation};
use crate::support::{HashSet, limits};
use crate::tensor::{Constant, DType, Shape, Tensor};
use crate::transforms::interface::rename_node::check_name;
use crate::{Error, Result};

/// Matching, building and dropping a formula recurse this deep at most.
const DEEPEST: usize = 1000;

/// A tensor: one output of a term. Clones share the term, which becomes one node however often it is used.
#[derive(Clone)]
pub struct Formula {
    pub(super) term: Arc<Term>,
    pub(super) index: u32,
}

pub(super) struct Term {
    pub kind: Kind,
    /// The node's name, or in a pattern the name by which the replacement asks for it.
    pub name: Option<String>,
    pub inputs: Vec<Formula>,
    /// One for each output, as far as those are known.
    facts: Vec<Fact>,
    depth: usize,
    pub is_pattern: bool,
}

pub(super) enum Kind {
    /// In a pattern, any tensor.
    Variable,
    /// In a pattern, a name for its one input.
    Capture,
    /// A value that takes the type that its reader needs, or else `usual`.
    Literal { value: Tensor, usual: DType },
    /// A node that a graph has.
    Existing(Operation),
    /// A node to add or to find. In a pattern, `attr_variables` pairs attributes with the variables that stand for them.
    New { operation: Operation, attr_variables: Vec<(String, String)> },
}

/// An op with all that it is given.
pub struct Application {
    pub op: String,
    pub inputs: Vec<Formula>,
    pub attrs: Vec<(String, AttrValue)>,
    /// Attributes for which a pattern's variables stand.
    pub attr_variables: Vec<(String, Formula)>,
    pub name: Option<String>,
}

impl Term {
    fn leaf(kind: Kind, name: Option<String>, facts: Vec<Fact>) -> Self {
        Self { kind, name, inputs: Vec::new(), facts, depth: 0, is_pattern: false }
    }

    pub fn operation(&self) -> Option<&Operation> {
        match &self.kind {
            Kind::Existing(operation) | Kind::New { operation, .. } => Some(operation),
            Kind::Variable | Kind::Capture | Kind::Literal { .. } => None,
        }
    }

    pub fn address(&self) -> *const Self {
        self
    }

    /// The terms of these formulas, each once and after its inputs.
    pub fn all_in(formulas: &[Formula]) -> Vec<&Self> {
        let (mut terms, mut seen) = (Vec::new(), HashSet::default());
        formulas.iter().for_each(|formula| formula.term.gather(&mut terms, &mut seen));
        terms
    }

    fn gather<'a>(&'a self, terms: &mut Vec<&'a Self>, seen: &mut HashSet<*const Self>) {
        if seen.insert(self.address()) {
            self.inputs.iter().for_each(|input| input.term.gather(terms, seen));
            terms.push(self);
        }
    }
}

impl Formula {
    fn of(term: Term) -> Self {
        Self { term: Arc::new(term), index: 0 }
    }

    pub(super) fn variable(name: &str) -> Self {
        Self::of(Term { is_pattern: true, ..Term::leaf(Kind::Variable, Some(name.into()), Vec::new()) })
    }

    /// A value that takes the type that its reader needs, or `usual` if that leaves the choice.
    pub fn literal(value: Tensor, usual: DType) -> Self {
        Self::of(Term::leaf(Kind::Literal { value, usual }, None, Vec::new()))
    }

    /// The first output of a graph's node.
    pub(super) fn existing(view: View, id: NodeId) -> Self {
        let node = &view[id];
        let last_read = || node.uses().iter().map(|&used| view.source(used).index as usize).max().unwrap_or(0);
        let count = view.output_count(id).unwrap_or_else(|| last_read() + 1);
        let fact = |index| {
            let port = id.port(index as u32);
            // Formulas for sizes are left out: their symbols mean something only in this analysis.
            let value = view.constant(port).map_or(Known::Nothing, Known::Fully);
            Fact { dtype: view.dtype(port), value, ..Fact::shaped(view.shape(port)) }
        };
        let facts = (0..count).map(fact).collect();
        Self::of(Term::leaf(Kind::Existing(node.operation().clone()), Some(node.name().into()), facts))
    }

    /// Makes a `Const` of a literal, by default of its usual type.
    pub fn constant(&self, dtype: Option<DType>, name: Option<String>) -> Result<Self> {
        name.as_deref().map(check_name).transpose()?;
        Self::node(Operation::constant(self.literal_value(dtype)?), Vec::new(), name)
    }

    /// A literal's value, by default in its usual type.
    pub fn literal_value(&self, dtype: Option<DType>) -> Result<Tensor> {
        let Kind::Literal { value, usual } = &self.term.kind else {
            return Err(Error::Usage("a constant takes numbers, bools or strings, not a tensor".into()));
        };
        let Some(dtype) = dtype else { return Ok(fitted(value, *usual).unwrap_or_else(|| value.clone())) };
        fitted(value, dtype).ok_or_else(|| Error::Usage(format!("these {usual} values do not fit the type {dtype}")))
    }

    /// The same formula, unless it is a literal. That becomes a constant, of this type if it fits.
    pub(super) fn typed(&self, wanted: Option<DType>) -> Result<Self> {
        match self.term.kind {
            Kind::Literal { .. } => self.constant(wanted, None).or_else(|_| self.constant(None, None)),
            _ => Ok(self.clone()),
        }
    }

    /// The first output of a new node, which is checked unless it is part of a pattern.
    pub fn apply(Application { op, inputs, attrs, attr_variables, name }: Application) -> Result<Self> {
        let mut operation = Operation::new(&op);
        if operation.flow().is_some() || operation.is_a(Class::Border) {
            return Err(Error::Usage(format!("{op} is part of a branch, loop or function, which a formula cannot be")));
        }
        for attr in attrs.iter().map(|(attr, _)| attr).chain(attr_variables.iter().map(|(attr, _)| attr)) {
            typing::name_problem(&operation, attr).map_or(Ok(()), |problem| Err(refusal(&op, &problem)))?;
        }
        for (attr, value) in attrs {
            operation.attrs_mut().set(&attr, value.encode()?);
        }
        if !attr_variables.is_empty() || inputs.iter().any(|input| input.term.is_pattern) {
            return Self::pattern(operation, inputs, attr_variables, name);
        }
        name.as_deref().map(check_name).transpose()?;
        let dtypes = |inputs: &[Self]| inputs.iter().map(Self::dtype).collect::<Vec<_>>();
        // First the tensors decide the types, and then the literals those that are left.
        fill_in(&mut operation, &dtypes(&inputs));
        let wanted = operation.input_dtypes().unwrap_or_default();
        let typed = inputs.iter().enumerate().map(|(index, input)| input.typed(wanted.get(index).copied().flatten()));
        let inputs = typed.collect::<Result<Vec<_>>>()?;
        fill_in(&mut operation, &dtypes(&inputs));
        Self::node(operation, inputs, name)
    }

    fn node(operation: Operation, inputs: Vec<Self>, name: Option<String>) -> Result<Self> {
        let given: Vec<_> = inputs.iter().map(Self::fact).collect();
        if let Some(problem) = typing::problem(&operation, &given) {
            return Err(refusal(operation.name(), &problem));
        }
        let (facts, depth) = (operation.infer(&given), depth_above(&inputs)?);
        let kind = Kind::New { operation, attr_variables: Vec::new() };
        Ok(Self::of(Term { kind, name, inputs, facts, depth, is_pattern: false }))
    }

    fn pattern(
        operation: Operation,
        inputs: Vec<Self>,
        variables: Vec<(String, Self)>,
        name: Option<String>,
    ) -> Result<Self> {
        if let Some(problem) = typing::value_problem(&operation) {
            return Err(refusal(operation.name(), &problem));
        }
        let mut attr_variables = Vec::new();
        for (attr, variable) in variables {
            let (Kind::Variable, Some(variable)) = (&variable.term.kind, &variable.term.name) else {
                return Err(refusal(operation.name(), &format!("its `{attr}` takes a plain value, not a tensor")));
            };
            attr_variables.push((attr, variable.clone()));
        }
        let (kind, depth) = (Kind::New { operation, attr_variables }, depth_above(&inputs)?);
        Ok(Self::of(Term { kind, name, inputs, facts: Vec::new(), depth, is_pattern: true }))
    }

    /// An `Identity` of this name or, in a pattern, the same tensor for the replacement to ask for.
    pub fn named(&self, name: String) -> Result<Self> {
        let (inputs, name) = (vec![self.clone()], Some(name));
        if self.term.is_pattern {
            let depth = depth_above(&inputs)?;
            return Ok(Self::of(Term {
                kind: Kind::Capture,
                name,
                inputs,
                facts: Vec::new(),
                depth,
                is_pattern: true,
            }));
        }
        Self::apply(Application { op: "Identity".into(), inputs, attrs: Vec::new(), attr_variables: Vec::new(), name })
    }

    /// Another output of the same node.
    pub fn output(&self, index: u32) -> Result<Self> {
        let count = match &self.term.kind {
            Kind::Variable | Kind::Capture | Kind::Literal { .. } => Some(1),
            Kind::Existing(operation) | Kind::New { operation, .. } => operation.output_count(),
        };
        if index as usize >= count.unwrap_or(limits::OUTPUTS) {
            return Err(Error::Usage(format!("{} has no output {index}", self.op().unwrap_or("a variable"))));
        }
        Ok(Self { term: self.term.clone(), index })
    }

    /// Each output of the same node. Of a graph's custom op, those up to the last that is read.
    pub fn outputs(&self) -> Result<Vec<Self>> {
        let count = match &self.term.kind {
            Kind::Existing(_) => Some(self.term.facts.len()),
            _ => self.term.operation().and_then(Operation::output_count),
        };
        let unknown = || Error::Usage("the number of outputs is not known; take each with `output(index)`".into());
        Ok((0..count.ok_or_else(unknown)? as u32).map(|index| Self { term: self.term.clone(), index }).collect())
    }

    pub(super) fn fact(&self) -> Fact {
        self.term.facts.get(self.index as usize).cloned().unwrap_or_default()
    }

    pub fn dtype(&self) -> Option<DType> {
        self.fact().dtype
    }

    pub fn shape(&self) -> Shape {
        self.fact().shape
    }

    pub fn value(&self) -> Option<Constant> {
        self.fact().value().cloned()
    }

    /// The tensor's name, if its node has one.
    pub fn name(&self) -> Option<String> {
        let name = self.term.name.as_ref()?;
        Some(if self.index == 0 { name.clone() } else { format!("{name}:{}", self.index) })
    }

    pub fn op(&self) -> Option<&str> {
        self.term.operation().map(Operation::name)
    }

    /// The node's attributes, with defaults.
    pub fn attrs(&self) -> Result<Vec<(String, AttrValue)>> {
        self.term.operation().map_or(Ok(Vec::new()), AttrValue::all_of)
    }

    /// The type and shape, for a message.
    pub(super) fn describe(&self) -> String {
        let dtype = self.dtype().map_or("a tensor".into(), |dtype| dtype.to_string());
        let shape = self.shape();
        if shape.rank().is_some() { format!("{dtype}{shape}") } else { dtype }
    }

    /// Whether nothing that is known of the two tells their types or shapes apart.
    pub(super) fn can_stand_for(&self, other: &Self) -> bool {
        self.may_have_type_of(other) && self.shape().merge(&other.shape()).is_some()
    }

    pub(super) fn may_have_type_of(&self, other: &Self) -> bool {
        self.dtype().zip(other.dtype()).is_none_or(|(ours, theirs)| ours == theirs)
    }
}

fn depth_above(inputs: &[Formula]) -> Result<usize> {
    let depth = inputs.iter().map(|input| input.term.depth).max().unwrap_or(0) + 1;
    if depth > DEEPEST {
        return Err(Error::Usage(format!("a formula may be {DEEPEST} ops deep; add it to the graph in parts")));
    }
    Ok(depth)
}

fn refusal(op: &str, problem: &str) -> Error {
    Error::Usage(format!("{op}: {problem}"))
}
