//! Finds where a formula fits as a pattern. Unlike a built-in rule's pattern, it also speaks of attributes and values.

use super::Formula;
use super::formula::{Kind, Term};
use super::typing::fitted;
use crate::analysis::View;
use crate::graph::{Node, Port};
use crate::ops::{Attr, Class, Operation};
use crate::tensor::{Constant, DType, Tensor};

/// One way in which a pattern fits.
#[derive(Clone, Default)]
pub(super) struct Bindings<'p> {
    /// What each term stands for: a tensor, or for an op the first output of its node.
    pub tensors: Vec<(&'p Term, Port)>,
    pub attrs: Vec<(&'p str, Attr)>,
    /// Why the place must be left all the same.
    pub objection: Option<String>,
}

/// Every way in which `pattern` fits `port`, given what is `found` already. It recurses as deep as the pattern.
pub(super) fn matches<'p>(view: View, pattern: &'p Formula, port: Port, mut found: Bindings<'p>) -> Vec<Bindings<'p>> {
    let term = &*pattern.term;
    if let Some(value) = fixed_value(term) {
        return if view.constant(port).is_some_and(|known| is_equal(&value, &known)) { vec![found] } else { vec![] };
    }
    let is_op = term.operation().is_some();
    if is_op && (pattern.index != port.index || view[port.node].is_fed()) {
        return Vec::new();
    }
    let bound = if is_op { port.node.into() } else { port };
    if let Some(&(_, earlier)) = found.tensors.iter().find(|(other, _)| other.address() == term.address()) {
        return if earlier == bound { vec![found] } else { vec![] };
    }
    match &term.kind {
        Kind::Variable => {
            found.tensors.push((term, bound));
            vec![found]
        }
        Kind::Capture => {
            found.tensors.push((term, bound));
            matches(view, &term.inputs[0], port, found)
        }
        Kind::New { operation, attr_variables } => {
            let node = &view[port.node];
            let fits = is_same_op(operation, node) && node.inputs().len() == term.inputs.len();
            if !fits || !bind_attrs(operation, attr_variables, node, &mut found) {
                return Vec::new();
            }
            found.tensors.push((term, bound));
            let mut all = match_inputs(view, term, node.inputs(), found.clone());
            if is_commutative(node) {
                all.extend(match_inputs(view, term, node.inputs().rev(), found));
            }
            all
        }
        Kind::Literal { .. } | Kind::Existing(_) => Vec::new(),
    }
}

fn match_inputs<'p>(
    view: View,
    term: &'p Term,
    ports: impl Iterator<Item = Port>,
    found: Bindings<'p>,
) -> Vec<Bindings<'p>> {
    let mut ways = vec![found];
    for (input, port) in term.inputs.iter().zip(ports) {
        ways = ways.into_iter().flat_map(|found| matches(view, input, port, found)).collect();
    }
    ways
}

/// The value of a literal or a constant.
fn fixed_value(term: &Term) -> Option<Tensor> {
    match &term.kind {
        Kind::Literal { value, .. } => Some(value.clone()),
        Kind::New { operation, .. } if operation.name() == "Const" && term.name.is_none() && !term.is_pattern => {
            operation.attr("value")?.constant()?.ok()?.to_tensor().ok()
        }
        _ => None,
    }
}

fn is_equal(wanted: &Tensor, known: &Constant) -> bool {
    wanted.dims() == known.dims()
        && fitted(wanted, known.dtype()).is_some_and(|wanted| known.to_tensor().is_ok_and(|known| known == wanted))
}

/// `+` and `@` each have several spellings. A pattern gives the second as the most general of them.
fn is_same_op(wanted: &Operation, node: &Node) -> bool {
    wanted.name() == node.op()
        || (wanted.is_a(Class::Adds) && node.is_a(Class::Adds))
        || (wanted.name() == "BatchMatMulV2" && node.is_a(Class::MatrixProduct))
}

fn is_commutative(node: &Node) -> bool {
    let is_marked = node.operation().info().is_some_and(|info| info.signature.is_commutative);
    // TensorFlow does not mark `Add`, which also joins strings.
    let adds_numbers = node.is_a(Class::Adds) && node.attr("T").and_then(Attr::dtype) != Some(DType::STRING);
    node.inputs().len() == 2 && (is_marked || adds_numbers || matches!(node.op(), "Maximum" | "Minimum"))
}

/// Whether the node has the attributes that the pattern gives.
fn bind_attrs<'p>(
    wanted: &Operation,
    variables: &'p [(String, String)],
    node: &Node,
    found: &mut Bindings<'p>,
) -> bool {
    if !wanted.attrs().iter().all(|(name, value)| node.attr(name) == Some(value)) {
        return false;
    }
    for (name, variable) in variables {
        let Some(value) = node.attr(name) else { return false };
        match found.attrs.iter().find(|(other, _)| other == variable) {
            Some((_, earlier)) if earlier != value => return false,
            Some(_) => {}
            None => found.attrs.push((variable, value.clone())),
        }
    }
    let is_mentioned = |name: &str| wanted.attrs().get(name).is_some() || variables.iter().any(|(it, _)| it == name);
    if let Some((name, value)) = unusual_attrs(node).find(|(name, _)| !is_mentioned(name)) {
        let op = node.op();
        found.objection.get_or_insert(format!("its {op} has {name}={value:?}, which the pattern does not mention"));
    }
    true
}

/// The attributes that differ from their defaults, and do not just follow from the inputs. Whoever writes
/// `MatMul(a, b)` does not mean one that transposes.
fn unusual_attrs(node: &Node) -> impl Iterator<Item = (&str, &Attr)> {
    node.operation().attrs().iter().filter(|&(name, value)| {
        let Some(info) = node.operation().info() else { return false };
        let mut implied =
            info.signature.input_arg.iter().flat_map(|it| [&it.type_attr, &it.type_list_attr, &it.number_attr]);
        info.defaults.get(name).is_some_and(|default| default != value) && !implied.any(|attr| attr == name)
    })
}
