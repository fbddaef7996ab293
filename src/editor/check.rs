//! Checks the nodes that a rewrite adds against their ops' signatures, and fills in what their inputs imply.

use std::rc::Rc;

use tensorflow_protos::op_def::ArgDef;

use super::rewrite::{Change, Origin};
use super::{NewNode, Skip, Value};
use crate::analysis::View;
use crate::graph::NodeId;
use crate::ops::Operation;
use crate::support::HashMap;
use crate::support::words::with_article;
use crate::tensor::DType;

/// The change, with attributes such as `T` and `N` filled in. Fails if TensorFlow would refuse a new node.
pub(super) fn checked(view: View, root: NodeId, mut change: Change) -> Result<Change, Skip> {
    let mut checker = Checker { view, root, done: HashMap::default() };
    match &mut change {
        Change::Replace(replacement) => checker.node(replacement)?,
        Change::Forward(values) => values.iter_mut().flatten().try_for_each(|value| checker.value(value))?,
        Change::Inline { .. } | Change::TakeBranch(_) | Change::DropIdleControls => {}
    }
    Ok(change)
}

struct Checker<'a> {
    view: View<'a>,
    root: NodeId,
    /// By address, each new node as it was given, which keeps that address its own, and as it is once checked.
    done: HashMap<*const NewNode, [Rc<NewNode>; 2]>,
}

impl Checker<'_> {
    /// Recursive, but only as deep as the rewrite's own expression.
    fn value(&mut self, value: &mut Value) -> Result<(), Skip> {
        let Origin::New(node, index) = &mut value.0 else { return Ok(()) };
        if node.operation.output_count().is_some_and(|count| *index as usize >= count) {
            return Err(self.refusal(node, &format!("it has no output {index}")));
        }
        if let Some([_, checked]) = self.done.get(&Rc::as_ptr(node)) {
            *node = checked.clone();
        } else if !is_whole_constant(node) {
            let given = node.clone();
            self.node(Rc::make_mut(node))?;
            self.done.insert(Rc::as_ptr(&given), [given, node.clone()]);
        }
        Ok(())
    }

    fn node(&mut self, node: &mut NewNode) -> Result<(), Skip> {
        node.inputs.iter_mut().try_for_each(|input| self.value(input))?;
        let dtypes: Vec<_> = node.inputs.iter().map(|input| self.dtype(input)).collect();
        fill_in(&mut node.operation, &dtypes);
        let Some(problem) = signature_problem(&node.operation, &dtypes) else { return Ok(()) };
        // A rule is not to blame for what was wrong with the node that it replaces or copies.
        let original = node.name.as_ref().and_then(|name| self.view.find(name));
        if original.into_iter().chain([self.root]).any(|id| self.is_faulty(id)) {
            return Ok(());
        }
        Err(self.refusal(node, &problem))
    }

    fn dtype(&self, value: &Value) -> Option<DType> {
        match &value.0 {
            Origin::Existing(port) => self.view.dtype(*port),
            Origin::New(node, index) => {
                let listed = || *node.operation.output_dtypes()?.get(*index as usize)?;
                node.operation.plain_output_dtype(*index).or_else(listed)
            }
        }
    }

    fn is_faulty(&self, id: NodeId) -> bool {
        let dtypes: Vec<_> = self.view[id].inputs().map(|input| self.view.dtype(input)).collect();
        signature_problem(self.view[id].operation(), &dtypes).is_some()
    }

    fn refusal(&self, node: &NewNode, problem: &str) -> Skip {
        let (op, root) = (node.operation.name(), self.view[self.root].name());
        Skip::fatal(format!(
            "the rewrite of `{root}` adds {} that TensorFlow would refuse: {problem}",
            with_article(op)
        ))
    }
}

/// Most new nodes are these, and they need no copy.
fn is_whole_constant(node: &NewNode) -> bool {
    let has = |attr| node.operation.attrs().get(attr).is_some();
    node.operation.name() == "Const" && node.inputs.is_empty() && has("dtype") && has("value")
}

pub(crate) fn is_list(argument: &ArgDef) -> bool {
    !argument.number_attr.is_empty() || !argument.type_list_attr.is_empty()
}

/// Sets the lengths and types that the inputs imply, unless they are set or their defaults are right.
pub(crate) fn fill_in(operation: &mut Operation, inputs: &[Option<DType>]) {
    let Some(info) = operation.info() else { return };
    let arguments = &info.signature.input_arg;
    // The lists of unknown length share the inputs that are left over.
    let open_lists = arguments.iter().filter(|it| is_list(it) && operation.arity(it).is_none()).count();
    let counted: usize = arguments.iter().filter_map(|argument| operation.arity(argument)).sum();
    let share = inputs.len().saturating_sub(counted) / open_lists.max(1);
    let mut rest = inputs;
    for argument in arguments {
        let count = operation.arity(argument).unwrap_or(share);
        let Some(taken) = rest.split_off(..count) else { return };
        let is_unset = |operation: &Operation, attr: &str| !attr.is_empty() && operation.attrs().get(attr).is_none();
        if is_unset(operation, &argument.number_attr) {
            operation.attrs_mut().set(&argument.number_attr, count as i64);
        }
        if is_unset(operation, &argument.type_list_attr)
            && let Some(dtypes) = taken.iter().copied().collect::<Option<Vec<_>>>()
        {
            operation.attrs_mut().set(&argument.type_list_attr, dtypes);
        }
        if is_unset(operation, &argument.type_attr)
            && let Some(&dtype) = taken.iter().flatten().next()
            && operation.attr(&argument.type_attr).and_then(|default| default.dtype()) != Some(dtype)
        {
            operation.attrs_mut().set(&argument.type_attr, dtype);
        }
    }
}

/// What TensorFlow would object to in a node with inputs of these types. Nothing is known of a custom op.
pub(crate) fn signature_problem(operation: &Operation, inputs: &[Option<DType>]) -> Option<String> {
    let signature = &operation.info()?.signature;
    if let Some(count) = operation.input_count()
        && count != inputs.len()
    {
        let noun = if count == 1 { "input" } else { "inputs" };
        return Some(format!("it takes {count} {noun}, not {}", inputs.len()));
    }
    if let Some(missing) = signature.attr.iter().find(|attr| operation.attr(&attr.name).is_none()) {
        return Some(format!("it needs the attribute `{}`", missing.name));
    }
    for (index, (taken, &given)) in operation.input_dtypes()?.into_iter().zip(inputs).enumerate() {
        if let (Some(taken), Some(given)) = (taken, given)
            && taken != given
        {
            return Some(format!("its input {index} must be {taken}, not {given}"));
        }
    }
    None
}
