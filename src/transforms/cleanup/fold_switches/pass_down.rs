//! Makes a frozen flag known inside the functions of a cond or loop that must itself stay.

use crate::analysis::Analysis;
use crate::graph::{Function, Graph, Library, Node, Port};
use crate::ops::Operation;
use crate::support::HashMap;
use crate::tensor::{Constant, DType};

/// Puts constant scalar arguments into the bodies of functions that only one node calls and that may branch on them.
/// Says whether it changed any.
pub(super) fn pass_flags_down(graph: &mut Graph) -> bool {
    let library = graph.shared_library();
    let mut callers = HashMap::<&str, usize>::default();
    for (_, node) in graph.with_bodies().flat_map(Graph::nodes).filter(|_| library.functions().len() > 0) {
        library.named_by(node).for_each(|function| *callers.entry(function.name()).or_default() += 1);
    }
    let mut edited = Vec::new();
    for body in graph.with_bodies().filter(|_| !callers.is_empty()) {
        let analysis = Analysis::default();
        let is_flag = |it: &Constant| it.dims().is_empty() && matches!(it.dtype(), DType::BOOL | DType::INT32);
        for (_, node) in body.nodes().filter(|(_, node)| !node.is_fed()) {
            let Some(arguments) = steady_arguments(&library, node) else { continue };
            let flag = |port: Option<Port>| analysis.view(body).constant(port?).filter(is_flag);
            let flags: Vec<_> = arguments.into_iter().map(flag).collect();
            let functions = library.named_by(node).filter(|function| callers[function.name()] == 1);
            edited.extend(functions.filter_map(|function| with_flags(function, &flags)));
        }
    }
    let changed = !edited.is_empty();
    edited.into_iter().for_each(|function| graph.library_mut().insert(function));
    changed
}

/// For each argument of the node's functions, the tensor that it always is.
fn steady_arguments(library: &Library, node: &Node) -> Option<Vec<Option<Port>>> {
    match node.op().trim_start_matches("Stateless") {
        "If" | "Case" => Some(node.inputs().skip(1).map(Some).collect()),
        "While" => {
            let step = library.get(&node.attr("body")?.functions().pop()?.name)?;
            let earlier = |port: &Port| Some(&step.body()[port.node]).filter(|node| node.op() == "Identity")?.input(0);
            let is_handed_on =
                |arg, result| std::iter::successors(Some(result), earlier).last() == Some(Port::from(arg));
            let variables = node.inputs().zip(step.args()).zip(step.results());
            Some(variables.map(|((input, &arg), result)| is_handed_on(arg, result).then_some(input)).collect())
        }
        _ => None,
    }
}

fn with_flags(function: &Function, flags: &[Option<Constant>]) -> Option<Function> {
    let body = function.body();
    let is_read = |&(&arg, _): &(_, _)| !body[arg].uses().is_empty();
    let known: Vec<_> = function
        .args()
        .iter()
        .zip(flags)
        .filter_map(|(arg, flag)| Some((arg, flag.clone()?)))
        .filter(is_read)
        .collect();
    let may_branch =
        |node: &Node| ["If", "Case", "While", "Switch", "Select", "Call"].iter().any(|it| node.op().contains(it));
    if known.is_empty() || function.is_template() || !body.nodes().any(|(_, node)| may_branch(node)) {
        return None;
    }
    let mut function = function.clone();
    let body = function.body_mut();
    for (&arg, flag) in known {
        let constant = body.add(&format!("{}/value", body[arg].name()), Operation::constant(flag), []);
        body.redirect(arg.into(), constant.into());
    }
    Some(function)
}
