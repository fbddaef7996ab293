//! Descriptions of changes. Building one touches nothing, so a rule can give up at any point.

use std::borrow::Cow;
use std::rc::Rc;

use smol_str::SmolStr;
use tensorflow_protos::NameAttrList;

use crate::Log;
use crate::graph::{Node, NodeId, Port};
use crate::ops::{Attr, Operation};
use crate::tensor::{Constant, Tensor, TensorError};

/// Why a rule leaves a node as it is.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Skip(pub(crate) Reason);

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Reason {
    NoCandidate,
    Kept(Cow<'static, str>),
    Fatal(String),
}

impl Skip {
    /// The node is no candidate after all, so there is nothing to explain.
    pub const SILENTLY: Self = Self(Reason::NoCandidate);

    /// The node is a candidate but must stay. `--verbose` shows the reason.
    pub fn because(reason: impl Into<Cow<'static, str>>) -> Self {
        Self(Reason::Kept(reason.into()))
    }

    /// The whole transform cannot do what it was asked to.
    pub(crate) fn fatal(message: String) -> Self {
        Self(Reason::Fatal(message))
    }

    /// For work outside a rule: the value, or else `None` with the reason logged as a rule's would be.
    pub(crate) fn logged<T>(outcome: Result<T, Self>, subject: &'static str, node: &str, log: &mut Log) -> Option<T> {
        if let Err(Self(Reason::Kept(reason))) = &outcome {
            log.keep(subject, reason, node);
        }
        outcome.ok()
    }

    /// A precondition: `Skip::unless(holds, "why not")?`.
    pub fn unless(holds: bool, reason: &'static str) -> Result<(), Self> {
        if holds { Ok(()) } else { Err(Self::because(reason)) }
    }
}

impl From<TensorError> for Skip {
    fn from(error: TensorError) -> Self {
        Self::because(error.0)
    }
}

/// Turns a missing value or a false condition into a [`Skip`].
pub(crate) trait OrSkip<T> {
    fn or_skip(self) -> Result<T, Skip>;

    fn or_keep(self, reason: &'static str) -> Result<T, Skip>
    where
        Self: Sized,
    {
        self.or_skip().map_err(|_| Skip::because(reason))
    }
}

impl<T> OrSkip<T> for Option<T> {
    fn or_skip(self) -> Result<T, Skip> {
        self.ok_or(Skip::SILENTLY)
    }
}

impl OrSkip<()> for bool {
    fn or_skip(self) -> Result<(), Skip> {
        self.then_some(()).or_skip()
    }
}

/// A node that a [`Rewrite`] will add.
///
/// Attributes that its inputs imply, such as `T` and `N`, are filled in. A node with the wrong number or types of
/// inputs, or without a required attribute, fails the transform. Custom ops are not checked.
#[derive(Clone)]
pub struct NewNode {
    pub(super) operation: Operation,
    pub(super) inputs: Vec<Value>,
    pub(super) name: Option<SmolStr>,
    pub(super) device: Option<SmolStr>,
}

impl NewNode {
    /// A node with no inputs yet. It gets a name under that of the rewritten node, and that node's device.
    pub fn new(operation: impl Into<Operation>) -> Self {
        Self { operation: operation.into(), inputs: Vec::new(), name: None, device: None }
    }

    /// A `Const`.
    pub fn constant(value: impl Into<Constant>) -> Self {
        Self::new(Operation::constant(value))
    }

    /// A node with another's op, attributes and device, and its name too if the rewrite removes that other.
    pub fn like(original: &Node) -> Self {
        let mut operation = original.operation().clone();
        operation.attrs_mut().remove("_output_shapes");
        Self { device: Some(original.device().into()), ..Self::new(operation).named(original.name()) }
    }

    /// Adds the next data input.
    pub fn input(mut self, value: impl Into<Value>) -> Self {
        self.inputs.push(value.into());
        self
    }

    /// Adds the next data inputs.
    pub fn inputs(mut self, values: impl IntoIterator<Item = impl Into<Value>>) -> Self {
        self.inputs.extend(values.into_iter().map(Into::into));
        self
    }

    /// Adds or replaces an attribute.
    pub fn attr(self, name: &str, value: impl Into<Attr>) -> Self {
        Self { operation: self.operation.with(name, value), ..self }
    }

    /// Asks for a name. If it is taken, a number is added.
    pub fn named(self, name: &str) -> Self {
        Self { name: Some(name.into()), ..self }
    }
}

/// A tensor in a [`Rewrite`]: one that the graph has, or an output of a [`NewNode`]. Clones share the new node.
#[derive(Clone)]
pub struct Value(pub(super) Origin);

#[derive(Clone)]
pub(super) enum Origin {
    Existing(Port),
    New(Rc<NewNode>, u32),
}

impl Value {
    /// Another output of the same node.
    pub fn output(&self, index: u32) -> Self {
        Self(match &self.0 {
            Origin::Existing(port) => Origin::Existing(port.node.port(index)),
            Origin::New(node, _) => Origin::New(node.clone(), index),
        })
    }
}

impl From<Port> for Value {
    fn from(port: Port) -> Self {
        Self(Origin::Existing(port))
    }
}

impl From<NewNode> for Value {
    fn from(node: NewNode) -> Self {
        Self(Origin::New(Rc::new(node), 0))
    }
}

impl From<Constant> for Value {
    fn from(constant: Constant) -> Self {
        NewNode::constant(constant).into()
    }
}

impl From<Tensor> for Value {
    fn from(tensor: Tensor) -> Self {
        NewNode::constant(tensor).into()
    }
}

/// Says what a node equals.
pub struct Rewrite {
    pub(super) node: NodeId,
    pub(super) change: Change,
}

pub(super) enum Change {
    Replace(NewNode),
    Forward(Vec<Option<Value>>),
    Inline { function: NameAttrList, args: Vec<Port> },
    TakeBranch(u32),
    DropIdleControls,
}

impl Rewrite {
    /// `node` computes what `replacement` does, output for output. It keeps its name and its readers.
    pub fn replace(node: NodeId, replacement: NewNode) -> Self {
        Self { node, change: Change::Replace(replacement) }
    }

    /// The first output of `node` is `value`. Readers read that instead; where the node's name or control edges are
    /// needed, an `Identity` stays.
    pub fn forward(node: NodeId, value: impl Into<Value>) -> Self {
        Self::forward_each(node, [Some(value.into())])
    }

    /// Like [`Self::forward`], output by output. The rewrite is skipped if an output that is needed has no value.
    pub fn forward_each(node: NodeId, values: impl IntoIterator<Item = Option<Value>>) -> Self {
        Self { node, change: Change::Forward(values.into_iter().collect()) }
    }

    /// `node` does what a call of `function` on `args` does, and the function's body is to stand in its place.
    pub(crate) fn inline(node: NodeId, function: NameAttrList, args: impl IntoIterator<Item = Port>) -> Self {
        Self { node, change: Change::Inline { function, args: args.into_iter().collect() } }
    }

    /// The `Switch` always sends its data to this output. All that the others lead to is dead, and goes.
    pub(crate) fn take_branch(switch: NodeId, output: u32) -> Self {
        Self { node: switch, change: Change::TakeBranch(output) }
    }

    /// Removes those of the node's control edges that order nothing.
    pub(crate) fn drop_idle_controls(node: NodeId) -> Self {
        Self { node, change: Change::DropIdleControls }
    }
}
