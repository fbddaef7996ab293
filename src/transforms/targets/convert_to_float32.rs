//! Every node changes its 16-bit types for `float`, except a few that must not. Casts go on the edges in between.

mod exceptions;

use self::exceptions::Exceptions;
use crate::graph::{Function, Graph, Library, Node, NodeId, Port, Use};
use crate::ops::{Attr, Class, Operation};
use crate::pattern::{OrSkip, Pattern, Rewrite, Rule, apply_rules};
use crate::support::{HashMap, HashSet};
use crate::tensor::DType;
use crate::transforms::{Args, Kind, Param, Transform};
use crate::{Error, Log, Result};

pub(super) const TRANSFORM: Transform = Transform::new(
    "convert_to_float32",
    "Makes a float16 or bfloat16 model compute in float, in its functions too, and removes its casts. Results change \
     by the rounding that no longer happens. Inputs and outputs keep their types, and so do variables, custom ops and \
     ops that depend on the bits, such as Bitcast: these get casts around them. Compressed weights stay compressed.",
    run,
)
.with_params(&[Param::new(
    "inputs_and_outputs",
    Kind::Bool,
    "Make 16-bit inputs and outputs float too, which --verify takes for a change.",
)
.default("false")])
.changes("16-bit rounding and overflow go");

fn run(graph: &mut Graph, args: &Args, log: &mut Log) -> Result<()> {
    if !graph.with_bodies().flat_map(Graph::nodes).any(|(_, node)| has_narrow_types(node.operation())) {
        return Ok(());
    }
    let keeps_interface = !args.flag("inputs_and_outputs");
    let library = graph.shared_library();
    let exceptions = Exceptions::of(graph, keeps_interface)?;
    if keeps_interface {
        tell_of_interface(graph, log);
    }
    let outputs = if keeps_interface { graph.outputs().to_vec() } else { Vec::new() };
    let kept = exceptions.kept_nodes(graph, log);
    convert(graph, &library, &kept, &outputs)?;
    for function in library.functions().filter(|function| !exceptions.keeps_function(function.name())) {
        let (mut converted, kept) = (function.clone(), exceptions.kept_nodes(function.body(), log));
        convert(converted.body_mut(), &library, &kept, &[])?;
        convert_signature(&mut converted);
        if converted.body().revision() != function.body().revision() {
            graph.library_mut().insert(converted);
        }
    }
    let idle_cast = Rule::new("casts", Pattern::op("Cast"), |view, found| {
        let cast = &view[found.root()];
        (cast.attr("SrcT") == cast.attr("DstT")).or_skip()?;
        Ok(Rewrite::forward(found.root(), cast.input(0).or_skip()?))
    });
    apply_rules(graph, &[idle_cast], log)
}

fn tell_of_interface(graph: &Graph, log: &mut Log) {
    let placeholders = graph.nodes().filter(|(_, node)| node.is_placeholder() && !node.is_pinned());
    let ports = placeholders.map(|(id, _)| id.port(0)).chain(graph.inputs().iter().chain(graph.outputs()).copied());
    let is_narrow = |port: &Port| {
        let dtypes = output_dtypes(graph.library(), &graph[port.node]);
        dtypes.get(port.index as usize).copied().flatten().is_some_and(DType::is_half_width)
    };
    let narrow: Vec<_> = ports.filter(is_narrow).collect();
    if !narrow.is_empty() {
        log.note(format!("still in 16 bits, unless you add inputs_and_outputs=true: {}", graph.list_ports(&narrow)));
    }
}

fn widened(dtype: DType) -> DType {
    if dtype.is_half_width() { DType::FLOAT } else { dtype }
}

/// The types that an attribute names, if it is a type or a list of them.
fn named_types(attr: &Attr) -> Vec<DType> {
    attr.dtype().map_or_else(|| attr.dtypes().unwrap_or_default(), |dtype| vec![dtype])
}

fn has_narrow_types(operation: &Operation) -> bool {
    operation.attrs().iter().any(|(_, attr)| named_types(attr).into_iter().any(DType::is_half_width))
}

fn input_dtypes(library: &Library, node: &Node) -> Vec<Option<DType>> {
    match library.get(node.op()) {
        Some(function) => node.operation().dtypes(&function.signature().input_arg).unwrap_or_default(),
        None if node.is_a(Class::Border) => vec![node.attr("T").and_then(Attr::dtype)],
        None => node.operation().input_dtypes().unwrap_or_default(),
    }
}

fn output_dtypes(library: &Library, node: &Node) -> Vec<Option<DType>> {
    match library.get(node.op()) {
        Some(function) => node.operation().dtypes(&function.signature().output_arg).unwrap_or_default(),
        None if node.is_a(Class::Border) => vec![node.attr("T").and_then(Attr::dtype)],
        None => node.operation().output_dtypes().unwrap_or_default(),
    }
}

fn cast(from: DType, to: DType) -> Operation {
    Operation::new("Cast").with("SrcT", from).with("DstT", to)
}

/// Converts all but the `kept` nodes of one body. `outputs` go on giving the types that they do.
fn convert(body: &mut Graph, library: &Library, kept: &HashSet<NodeId>, outputs: &[Port]) -> Result<()> {
    let given: HashMap<_, _> = body.nodes().map(|(id, node)| (id, output_dtypes(library, node))).collect();
    let given_at = |port: Port| given[&port.node].get(port.index as usize).copied().flatten();
    let mut borders = Vec::new();
    for (id, node) in body.nodes() {
        let taken = input_dtypes(library, node);
        for (input, source) in node.inputs().enumerate() {
            let dtype = given_at(source).or_else(|| *taken.get(input)?).filter(|dtype| dtype.is_half_width());
            if let Some(dtype) = dtype
                && kept.contains(&id) != kept.contains(&source.node)
            {
                let (from, to) = if kept.contains(&id) { (DType::FLOAT, dtype) } else { (dtype, DType::FLOAT) };
                borders.push((Use { node: id, input: input as u32 }, from, to));
            }
        }
    }
    for id in body.ids().into_iter().filter(|id| !kept.contains(id)) {
        let has_lists = given[&id].contains(&Some(DType::VARIANT));
        if has_narrow_types(body[id].operation()) {
            let operation = converted(&body[id])?;
            body.set_operation(id, operation);
        } else if !has_lists {
            continue;
        }
        body.remove_annotations(id);
    }
    insert_casts(body, borders);
    let is_changed = |port: &&Port| !kept.contains(&port.node) && given_at(**port).is_some_and(DType::is_half_width);
    let mut restored = HashSet::default();
    for port in outputs.iter().filter(is_changed) {
        if restored.insert(port.node) {
            restore_output(body, port.node, &given[&port.node]);
        }
    }
    Ok(())
}

fn converted(node: &Node) -> Result<Operation> {
    let mut operation = node.operation().clone();
    for (name, attr) in node.operation().attrs().iter() {
        let dtypes = named_types(attr);
        if let Some(dtype) = attr.dtype() {
            operation.attrs_mut().set(name, widened(dtype));
        } else if !dtypes.is_empty() {
            operation.attrs_mut().set(name, dtypes.into_iter().map(widened).collect::<Vec<_>>());
        } else if let Some(Ok(value)) = attr.constant()
            && value.dtype().is_half_width()
        {
            let floats = value.to_tensor().and_then(|value| cast(value.dtype(), DType::FLOAT).evaluate(&[value]));
            let mut floats = floats.map_err(|error| Error::Graph(format!("node `{}`: {error}", node.name())))?;
            operation.attrs_mut().set(name, floats.swap_remove(0));
        }
    }
    Ok(operation)
}

fn insert_casts(body: &mut Graph, borders: Vec<(Use, DType, DType)>) {
    let mut casts = HashMap::default();
    for (used, from, to) in borders {
        if body[used.node].op() == "Cast" {
            body.operation_mut(used.node).attrs_mut().set("SrcT", from);
            continue;
        }
        let source = body.source(used);
        let add = || body.add(&format!("{}/to_{to}", body[source.node].name()), cast(from, to), [source]);
        let cast = *casts.entry(source).or_insert_with(add);
        body.set_source(used, cast.into());
    }
}

/// Moves the work of a fetched node to a new one, and has it give the results in their old `dtypes`.
fn restore_output(graph: &mut Graph, id: NodeId, dtypes: &[Option<DType>]) {
    let node = graph[id].clone();
    let worker = graph.add_copy(&format!("{}/float", node.name()), &node);
    graph.set_inputs(worker, node.inputs());
    node.controls().for_each(|control| graph.add_control(worker, control));
    for &used in node.uses() {
        graph.set_source(used, worker.port(graph.source(used).index));
    }
    for user in node.control_users() {
        graph.remove_control(user, id);
        graph.add_control(user, worker);
    }
    graph.disconnect(id);
    let dtype = |index: u32| dtypes.get(index as usize).copied().flatten().unwrap_or(DType::FLOAT);
    let fetched = node.fetched_ports();
    if fetched == [0] {
        graph.set_operation(id, cast(DType::FLOAT, dtype(0)));
        graph.set_inputs(id, [worker.into()]);
        return;
    }
    // Outputs go by number, and one that is not fetched may be dead, so a fetched one fills the gaps.
    let last = fetched.iter().copied().max().unwrap_or(0);
    let slots: Vec<_> = (0..=last).map(|index| if fetched.contains(&index) { index } else { last }).collect();
    let mut restored = |&index: &u32| {
        let operation = cast(widened(dtype(index)), dtype(index));
        graph.add(&format!("{}/output_{index}", node.name()), operation, [worker.port(index)]).port(0)
    };
    let values: Vec<_> = slots
        .iter()
        .map(|index| if dtype(*index).is_half_width() { restored(index) } else { worker.port(*index) })
        .collect();
    graph.set_operation(id, Operation::new("IdentityN").with("T", slots.into_iter().map(dtype).collect::<Vec<_>>()));
    graph.set_inputs(id, values);
}

/// Setting a list's type again drops what the signature says of its items.
fn convert_signature(function: &mut Function) {
    let signature = function.signature().clone();
    let new_type = |number| {
        let dtype = DType::from_number(number);
        (dtype.is_half_width() || dtype == DType::VARIANT).then(|| widened(dtype))
    };
    for (index, argument) in signature.input_arg.iter().enumerate() {
        if let Some(dtype) = new_type(argument.r#type) {
            function.set_arg_dtype(index, dtype);
        }
    }
    for (index, result) in signature.output_arg.iter().enumerate() {
        if let Some(dtype) = new_type(result.r#type) {
            function.set_result_dtype(index, dtype);
        }
    }
}

#[cfg(test)]
mod tests;
