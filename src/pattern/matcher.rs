use smallvec::SmallVec;

use super::View;
use crate::graph::{NodeId, Port};
use crate::ops::{Class, Operation};
use crate::tensor::Constant;

/// The shape of a subgraph, read from its last node towards its inputs. Control edges play no part.
#[derive(Clone)]
pub struct Pattern {
    kind: Kind,
    inputs: Option<Vec<Pattern>>,
    capture: Option<&'static str>,
    single_use: bool,
    commutative: bool,
}

#[derive(Clone)]
enum Kind {
    Any,
    Constant,
    Op(OpTest),
    Either(Vec<Pattern>),
}

#[derive(Clone)]
enum OpTest {
    Named(Vec<&'static str>),
    Class(Class),
    Custom(fn(&Operation) -> bool),
}

impl OpTest {
    fn passes(&self, operation: &Operation) -> bool {
        match self {
            Self::Named(ops) => ops.contains(&operation.name()),
            Self::Class(class) => operation.is_a(*class),
            Self::Custom(test) => test(operation),
        }
    }
}

/// One way in which a [`Pattern`] fits.
#[derive(Clone)]
pub struct Match {
    root: NodeId,
    captures: SmallVec<[(&'static str, Port, Option<Constant>); 4]>,
}

impl Match {
    /// The node at which the pattern starts.
    pub fn root(&self) -> NodeId {
        self.root
    }

    /// The tensor captured under `name`, unless that capture is in an alternative that was not taken.
    pub fn get(&self, name: &str) -> Option<Port> {
        self.captures.iter().find(|(key, ..)| *key == name).map(|&(_, port, _)| port)
    }

    /// The tensor captured under `name`. Panics if there is none.
    pub fn port(&self, name: &str) -> Port {
        self.get(name).unwrap_or_else(|| panic!("the pattern captures no `{name}`"))
    }

    /// The node that gives the tensor captured under `name`. Panics if there is none.
    pub fn node(&self, name: &str) -> NodeId {
        self.port(name).node
    }

    /// The value that a [`Pattern::constant`] captured under `name`. Panics if there is none.
    pub fn constant(&self, name: &str) -> &Constant {
        let value = self.captures.iter().filter(|(key, ..)| *key == name).find_map(|(.., value)| value.as_ref());
        value.unwrap_or_else(|| panic!("the pattern captures no constant `{name}`"))
    }
}

impl Pattern {
    fn of(kind: Kind) -> Self {
        Self { kind, inputs: None, capture: None, single_use: false, commutative: false }
    }

    /// Any tensor.
    pub fn any() -> Self {
        Self::of(Kind::Any)
    }

    /// A tensor whose value is known, as by [`View::constant`].
    pub fn constant() -> Self {
        Self::of(Kind::Constant)
    }

    /// The first output of a node with this op, which the user does not feed.
    pub fn op(op: &'static str) -> Self {
        Self::ops(&[op])
    }

    /// Like [`Self::op`], for any one of these.
    pub fn ops(ops: &[&'static str]) -> Self {
        Self::of(Kind::Op(OpTest::Named(ops.to_vec())))
    }

    /// Like [`Self::op`], for any op of this class.
    pub(crate) fn class(class: Class) -> Self {
        Self::of(Kind::Op(OpTest::Class(class)))
    }

    /// Like [`Self::op`], for any op that passes the test. Every node is put to it, so it must be quick.
    pub(crate) fn op_that(test: fn(&Operation) -> bool) -> Self {
        Self::of(Kind::Op(OpTest::Custom(test)))
    }

    /// Whatever one of these matches.
    pub fn either(alternatives: impl IntoIterator<Item = Self>) -> Self {
        Self::of(Kind::Either(alternatives.into_iter().collect()))
    }

    /// The node has exactly these data inputs.
    pub fn inputs(self, inputs: impl IntoIterator<Item = Self>) -> Self {
        Self { inputs: Some(inputs.into_iter().collect()), ..self }
    }

    /// The node has these two inputs, in either order.
    pub fn commutative(self, a: Self, b: Self) -> Self {
        Self { commutative: true, ..self.inputs([a, b]) }
    }

    /// Names the tensor in the [`Match`]. A name that stands twice must match the same tensor twice.
    pub fn capture(self, name: &'static str) -> Self {
        Self { capture: Some(name), ..self }
    }

    /// Nothing else reads, waits for or fetches the node.
    pub fn single_use(self) -> Self {
        Self { single_use: true, ..self }
    }

    /// Every way in which the pattern fits at `root`.
    pub fn matches(&self, view: View, root: NodeId) -> Vec<Match> {
        self.extend(view, root.into(), Match { root, captures: SmallVec::new() })
    }

    /// A quick test: false only if the pattern cannot fit a node with this op.
    pub(super) fn admits(&self, op: &Operation) -> bool {
        match &self.kind {
            Kind::Op(test) => test.passes(op),
            Kind::Either(alternatives) => alternatives.iter().any(|pattern| pattern.admits(op)),
            Kind::Any | Kind::Constant => true,
        }
    }

    /// Recursive, but only as deep as the pattern.
    fn extend(&self, view: View, port: Port, mut found: Match) -> Vec<Match> {
        let value = matches!(self.kind, Kind::Constant).then(|| view.constant(port));
        let fits = match &self.kind {
            Kind::Op(test) => view.producer(port).is_some_and(|node| test.passes(node.operation())),
            _ => !matches!(value, Some(None)),
        };
        let conflicts = self.capture.and_then(|name| found.get(name)).is_some_and(|earlier| earlier != port);
        if !fits || conflicts || (self.single_use && !view.is_single_use(port.node)) {
            return Vec::new();
        }
        found.captures.extend(self.capture.map(|name| (name, port, value.flatten())));
        let found = match &self.kind {
            Kind::Either(all) => all.iter().flat_map(|pattern| pattern.extend(view, port, found.clone())).collect(),
            _ => vec![found],
        };
        let Some(patterns) = &self.inputs else { return found };
        let node = &view[port.node];
        if node.is_fed() || node.inputs().len() != patterns.len() {
            return Vec::new();
        }
        let in_order = |ports: &mut dyn Iterator<Item = Port>| {
            patterns.iter().zip(ports).fold(found.clone(), |partial, (pattern, port)| {
                partial.into_iter().flat_map(|found| pattern.extend(view, port, found)).collect()
            })
        };
        let mut all = in_order(&mut node.inputs());
        if self.commutative {
            all.extend(in_order(&mut node.inputs().rev()));
        }
        all
    }
}
