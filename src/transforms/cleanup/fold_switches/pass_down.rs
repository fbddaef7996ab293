//! Makes a frozen flag known inside the functions of a cond or loop that must itself stay.

use crate::analysis::Analysis;
use crate::graph::{Flow, Function, Graph, Library, Node, NodeId, Port};
use crate::ops::{Class, Control, Operation};
use crate::tensor::{Constant, DType};
use crate::transforms::cleanup::specialize_bodies::count_callers;

/// Puts constant scalar arguments into the bodies of functions that only one node calls and that may branch on them.
/// Says whether it changed any.
pub(crate) fn pass_flags_down(graph: &mut Graph) -> bool {
    let library = graph.shared_library();
    if library.functions().len() == 0 {
        return false;
    }
    let callers = count_callers(graph, &library);
    let mut edited = Vec::new();
    for body in graph.with_bodies() {
        let analysis = Analysis::default();
        let is_flag = |it: &Constant| it.dims().is_empty() && matches!(it.dtype(), DType::BOOL | DType::INT32);
        for (_, node) in body.nodes().filter(|(_, node)| !node.is_fed()) {
            let Some(arguments) = steady_arguments(&library, node) else { continue };
            let flag = |port: Option<Port>| analysis.view(body).constant(port?).filter(is_flag);
            let flags: Vec<_> = arguments.into_iter().map(flag).collect();
            let functions = library.named_by(node).filter(|function| callers[function.name()] == 1);
            let is_in_parts = library.runs_in_parts(node);
            edited.extend(functions.filter_map(|function| with_flags(&library, function, &flags, is_in_parts)));
        }
    }
    let changed = !edited.is_empty();
    drop(library);
    edited.into_iter().for_each(|function| graph.library_mut().insert(function));
    changed
}

/// For each argument of the node's functions, the tensor that it always is.
fn steady_arguments(library: &Library, node: &Node) -> Option<Vec<Option<Port>>> {
    match library.control(node)? {
        Control::Loop { body, .. } => {
            let step = library.get(&body.name)?;
            let earlier = |port: &Port| {
                let node = &step.body()[port.node];
                if node.op() == "Identity" { node.input(0) } else { None }
            };
            let is_handed_on =
                |arg, result| std::iter::successors(Some(result), earlier).last() == Some(Port::from(arg));
            let variables = node.inputs().zip(step.args()).zip(step.results());
            Some(variables.map(|((input, &arg), result)| is_handed_on(arg, result).then_some(input)).collect())
        }
        control => Some(node.inputs().skip(control.first_argument()).map(Some).collect()),
    }
}

fn with_flags(
    library: &Library,
    function: &Function,
    flags: &[Option<Constant>],
    runs_in_parts: bool,
) -> Option<Function> {
    let body = function.body();
    let mut known: Vec<(NodeId, Constant)> = Vec::new();
    for (&arg, flag) in function.args().iter().zip(flags) {
        if !body[arg].uses().is_empty() {
            known.extend(flag.clone().map(|flag| (arg, flag)));
        }
    }
    let may_branch =
        |node: &Node| node.is(Flow::Switch) || node.is_a(Class::Selects) || library.control(node).is_some();
    if known.is_empty() || function.is_template() || !body.nodes().any(|(_, node)| may_branch(node)) {
        return None;
    }
    let mut function = function.clone();
    let body = function.body_mut();
    for (arg, flag) in known {
        let constant = body.add(&format!("{}/value", body[arg].name()), Operation::constant(flag), []);
        body.redirect(arg.into(), constant.into());
        if runs_in_parts {
            // The flag may come after an effect, and only its readers wait for that.
            body.add_control(constant, arg);
        }
    }
    Some(function)
}
