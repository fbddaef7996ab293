//! Edits that are meant to change what a graph computes.

use super::build::{Nodes, Values, check_functions, new_operation};
use super::formula::{Kind, Term};
use super::{AttrValue, Formula, typing};
use crate::analysis::{Analysis, View, evident_outputs};
use crate::editor::{Editor, NewNode, Reason, Rewrite, Skip, fill_in};
use crate::graph::{Flow, Graph, NodeId, Port, Use};
use crate::ops::{Class, Operation};
use crate::support::{HashMap, HashSet};
use crate::transforms::edits::obfuscate_names::names_its_state;
use crate::transforms::interface::set_input_shape::follow_new_shapes;
use crate::{Error, Result};

/// What is known of each tensor of a graph.
pub struct Tensors(HashMap<NodeId, Formula>);

impl Tensors {
    pub fn of(graph: &Graph) -> Self {
        let analysis = Analysis::default();
        let view = analysis.view(graph);
        Self(graph.execution_order().into_iter().map(|id| (id, Formula::existing(view, id))).collect())
    }

    /// `port` is one of the same graph.
    pub fn get(&self, port: Port) -> Formula {
        Formula { term: self.0[&port.node].term.clone(), index: port.index }
    }
}

/// A copy of a graph under edit. After an error it is of no more use.
pub struct Edit<'a> {
    before: &'a Graph,
    pub(super) graph: Graph,
    /// Whether tensors that were there before may have other shapes now.
    pub(super) may_reshape: bool,
}

/// Which readers of a tensor are to read its replacement, besides the user.
#[derive(Clone, Copy, PartialEq)]
enum Readers {
    All,
    None,
}

impl<'a> Edit<'a> {
    pub fn of(graph: &'a Graph) -> Self {
        Self { before: graph, graph: graph.clone(), may_reshape: false }
    }

    /// The edited graph, and warnings.
    pub fn finish(mut self) -> Result<(Graph, Vec<String>)> {
        self.graph.validate().map_err(|error| error.within("the edit would break the graph"))?;
        let mut warnings = Vec::new();
        if self.may_reshape {
            // A warning, since the next edit may set it right.
            let conflict = follow_new_shapes(self.before, &mut self.graph)?;
            warnings.extend(conflict.map(|conflict| format!("the edited graph cannot run as it is: {conflict}")));
        }
        Ok((self.graph, warnings))
    }

    /// Gives a `Const` the value of a literal, in the type that it has.
    pub fn set_constant(&mut self, name: &str, literal: &Formula) -> Result<()> {
        let id = self.graph.port(name)?.node;
        let node = &self.graph[id];
        let Some(old) = node.constant() else {
            let kind = if node.is_fed() { "it is an input".to_owned() } else { format!("its op is {}", node.op()) };
            return Err(Error::Usage(format!("`{name}` has no stored value: {kind}; `replace` takes any tensor")));
        };
        let value = literal.literal_value(Some(old.dtype())).map_err(|error| error.within(format_args!("`{name}`")))?;
        // Integers spell shapes, and scalars the bounds of a range.
        let are_weights = old.dtype().is_float() && !old.dims().is_empty();
        self.may_reshape |= !are_weights || value.dims() != old.dims();
        self.graph.operation_mut(id).attrs_mut().set("value", value);
        Ok(())
    }

    /// Sets attributes of a node, and removes those that are given no value.
    pub fn set_attrs(&mut self, name: &str, attrs: Vec<(String, Option<AttrValue>)>) -> Result<()> {
        let id = self.graph.port(name)?.node;
        let old = self.graph[id].operation().clone();
        let refusal = |problem: String| Error::Usage(format!("`{name}` ({}): {problem}", old.name()));
        for (attr, value) in attrs {
            if self.graph.remove_attr(id, &attr).is_none() {
                typing::name_problem(&old, &attr).map_or(Ok(()), |problem| Err(refusal(problem)))?;
            }
            if let Some(value) = value {
                self.graph.operation_mut(id).attrs_mut().set(&attr, value.encode()?);
            }
        }
        let analysis = Analysis::default();
        let (view, node) = (analysis.view(&self.graph), &self.graph[id]);
        let inputs: Vec<_> = node.inputs().map(|port| view.fact(port)).collect();
        check_functions(&self.graph, node.operation())?;
        // The edit is not to blame for what was wrong before.
        if let Some(problem) = typing::problem(node.operation(), &inputs)
            && typing::problem(&old, &inputs).as_ref() != Some(&problem)
        {
            return Err(refusal(problem));
        }
        let dtypes = |operation: &Operation| operation.output_dtypes().unwrap_or_default();
        let (before, after) = (dtypes(&old), dtypes(node.operation()));
        let is_retyped = |index: u32| before.get(index as usize) != after.get(index as usize);
        if let Some(used) = node.uses().iter().find(|&&used| is_retyped(view.source(used).index)) {
            return Err(refusal(format!("`{}` reads an output whose type would change", view[used.node].name())));
        }
        if node.fetched_ports().iter().any(|&index| index > 0 && index as usize >= after.len() && is_retyped(index)) {
            return Err(refusal("it would lose one of the graph's outputs".into()));
        }
        if node.op() == "Placeholder" {
            keep_scalar(&mut self.graph, id);
        }
        self.may_reshape = true;
        Ok(())
    }

    /// Adds the nodes of these formulas, and makes them the outputs or, if `keeps_outputs`, further ones.
    pub fn set_outputs(&mut self, formulas: &[Formula], keeps_outputs: bool) -> Result<()> {
        let mut outputs = if keeps_outputs { self.declared_outputs() } else { Vec::new() };
        let formulas = formulas.iter().map(|formula| formula.typed(None)).collect::<Result<Vec<_>>>()?;
        let mut nodes = self.existing_nodes(&formulas, None)?;
        let first_new = self.graph.id_bound();
        let port = |nodes: &Nodes, formula: &Formula| nodes[&formula.term.address()].port(formula.index);
        let terms = Term::all_in(&formulas);
        let wanted_names = self.wanted_names(&terms)?;
        for term in terms {
            let Some(operation) = new_operation(term)? else { continue };
            let inputs: Vec<_> = term.inputs.iter().map(|input| port(&nodes, input)).collect();
            let mut name = term.name.clone().unwrap_or_else(|| operation.name().trim_start_matches('_').to_owned());
            while term.name.is_none() && wanted_names.contains(self.graph.unused_name(&name).as_str()) {
                name.push('_');
            }
            nodes.insert(term.address(), self.graph.add(&name, operation.clone(), inputs));
        }
        outputs.extend(formulas.iter().map(|formula| port(&nodes, formula)));
        self.graph.set_fetched(outputs);
        self.declare_new_inputs(first_new, None);
        Ok(())
    }

    /// Has all that reads a tensor read `value`, but for the nodes that `value` itself needs.
    pub fn replace(&mut self, name: &str, value: &Formula) -> Result<()> {
        let port = self.graph.port(name)?;
        self.substitute(port, value, Readers::All)
    }

    /// Replaces an input by a formula of new placeholders, one of which may take over its name.
    pub fn replace_input(&mut self, name: &str, value: &Formula) -> Result<()> {
        let port = self.graph.port(name)?;
        if !is_input(&self.graph, port) {
            return Err(Error::Usage(format!("`{name}` is not an input; `replace` takes any tensor")));
        }
        let old = tensor_at(Analysis::default().view(&self.graph), port);
        if !value.can_stand_for(&old) {
            let (new, old) = (value.describe(), old.describe());
            return Err(Error::Usage(format!("the function gives {new}, but `{name}` takes {old}")));
        }
        self.substitute(port, value, Readers::All)
    }

    /// Has an output give `value`. Nodes that read it go on reading what it was.
    pub fn replace_output(&mut self, name: &str, value: &Formula) -> Result<()> {
        let port = self.graph.port(name)?;
        if !self.declared_outputs().contains(&port) {
            let outputs = self.graph.list_ports(self.graph.outputs());
            return Err(Error::Usage(format!("`{name}` is not among the outputs, which are {outputs}")));
        }
        self.substitute(port, value, Readers::None)
    }

    /// Declares the evident outputs if there are none, since new readers would hide them.
    pub(super) fn declared_outputs(&mut self) -> Vec<Port> {
        if self.graph.outputs().is_empty() {
            self.graph.set_fetched(evident_outputs(&self.graph));
        }
        self.graph.outputs().to_vec()
    }

    /// Puts an `Identity` after the tensor, and has the editor rewrite that, which holds it in its branch or loop.
    fn substitute(&mut self, old: Port, value: &Formula, readers: Readers) -> Result<()> {
        let outputs = self.declared_outputs();
        let tensor = tensor_at(Analysis::default().view(&self.graph), old);
        let value = [value.typed(tensor.dtype())?];
        let nodes = self.existing_nodes(&value, Some(old))?;
        let is_needed = self.graph.upstream(nodes.values().copied(), |id| !self.graph[id].is(Flow::NextIteration));
        let moves = |id: NodeId| readers == Readers::All && !is_needed[id.index()];
        let moved: Vec<Use> = self.graph.readers(old).filter(|used| moves(used.node)).collect();
        self.check_readers(old, &moved, &tensor, &value[0])?;
        let is_dropped = readers == Readers::All && !is_needed[old.node.index()];
        let is_whole_node = old.index == 0 && tensor.outputs()?.len() == 1;

        let terms = Term::all_in(&value);
        let name = self.pass_name_on(old, is_whole_node, is_dropped, &terms);
        self.wanted_names(&terms)?;
        let graph = &mut self.graph;
        let first_new = graph.id_bound();
        let mut identity = Operation::new("Identity");
        fill_in(&mut identity, &[tensor.dtype()]);
        let holder = graph.add(&name, identity, [old]);
        let device = graph[old.node].device().to_owned();
        graph.set_device(holder, &device);
        moved.iter().for_each(|&used| graph.set_source(used, holder.into()));
        graph.set_fetched(outputs.iter().map(|&port| if port == old { holder.into() } else { port }));
        if is_dropped && is_whole_node {
            for waiter in graph[old.node].control_users().collect::<Vec<_>>() {
                graph.remove_control(waiter, old.node);
                graph.add_control(waiter, holder);
            }
        }
        if is_dropped || !is_input(graph, old) {
            graph.move_aliases(old, holder.into());
        }

        let values = Values::of(&value, |term| Ok(nodes[&term.address()].port(0).into()))?;
        let last = values.last_node(&value[0]).unwrap_or_else(|| NewNode::new("Identity").input(values.get(&value[0])));
        let mut editor = Editor::new(graph);
        if let Err(Skip(Reason::Fatal(message))) = editor.apply(Rewrite::replace(holder, last)) {
            return Err(Error::Usage(message));
        }
        editor.finish();
        self.declare_new_inputs(first_new, is_dropped.then_some(old));
        self.may_reshape = true;
        Ok(())
    }

    fn check_readers(&self, port: Port, readers: &[Use], old: &Formula, new: &Formula) -> Result<()> {
        let name = self.graph.port_name(port);
        let gives_ref = self.graph[port.node].operation().gives_ref();
        let is_flow = self.graph[port.node].is(Flow::NextIteration) || self.graph[port.node].is(Flow::LoopCond);
        for used in readers {
            let reader = &self.graph[used.node];
            let problem = if !new.may_have_type_of(old) {
                format!("as {}, and cannot take {}", old.describe(), new.describe())
            } else if gives_ref && reader.operation().takes_ref() {
                "as a variable, which a value cannot stand for".into()
            } else if is_flow || (reader.is(Flow::Merge) && self.graph[port.node].is(Flow::Enter)) {
                "as a part of their loop; replace its input instead".into()
            } else {
                continue;
            };
            return Err(Error::Usage(format!("`{}` reads `{name}` {problem}", reader.name())));
        }
        Ok(())
    }

    /// The name for a tensor's replacement. That is the tensor's own, unless its node needs it or a new one asks for it.
    fn pass_name_on(&mut self, old: Port, is_whole_node: bool, is_dropped: bool, terms: &[&Term]) -> String {
        let node = &self.graph[old.node];
        let name = node.name().to_owned();
        let needs_name = names_its_state(node) || (is_input(&self.graph, old) && !is_dropped);
        if !is_whole_node || needs_name {
            return format!("{name}/replaced");
        }
        self.graph.rename(old.node, &format!("{name}/original"));
        let asks_for_it = |term: &&Term| matches!(term.kind, Kind::New { .. }) && term.name.as_ref() == Some(&name);
        if terms.iter().any(asks_for_it) { format!("{name}/replaced") } else { name }
    }

    /// The names that new nodes ask for, all of which must be free.
    fn wanted_names<'t>(&self, terms: &[&'t Term]) -> Result<HashSet<&'t str>> {
        let mut names = HashSet::default();
        let new = terms.iter().filter(|term| matches!(term.kind, Kind::New { .. }));
        for name in new.filter_map(|term| term.name.as_deref()) {
            if self.graph.find(name).is_some() || !names.insert(name) {
                return Err(Error::Usage(format!("a node is already named `{name}`; give the new one another name")));
            }
        }
        Ok(names)
    }

    /// Finds, by name, the graph's own tensors in these formulas. They must be at hand wherever `place` is, or else
    /// outside all loops.
    fn existing_nodes(&self, formulas: &[Formula], place: Option<Port>) -> Result<Nodes> {
        let analysis = Analysis::default();
        let view = analysis.view(&self.graph);
        let terms = Term::all_in(formulas);
        for term in &terms {
            new_operation(term)?.map_or(Ok(()), |operation| check_functions(&self.graph, operation))?;
        }
        let mut nodes = Nodes::default();
        let read = formulas.iter().chain(terms.iter().flat_map(|term| &term.inputs));
        for formula in read.filter(|formula| matches!(formula.term.kind, Kind::Existing(_))) {
            let name = formula.name().unwrap_or_default();
            let missing = || Error::Usage(format!("the graph has no `{name}`; `join` brings in another graph's nodes"));
            let port = view.exact_port(&name).ok_or_else(missing)?;
            let today = tensor_at(view, port);
            if !today.can_stand_for(formula) {
                let (today, then) = (today.describe(), formula.describe());
                return Err(Error::Usage(format!(
                    "`{name}` is {today} in this graph, but was taken from one where it is {then}"
                )));
            }
            check_at_hand(view, port, place)?;
            nodes.insert(formula.term.address(), port.node);
        }
        Ok(nodes)
    }

    /// Adds the placeholders from `first_new` on to the declared inputs, in the place of one that is `dropped`.
    fn declare_new_inputs(&mut self, first_new: usize, dropped: Option<Port>) {
        let graph = &mut self.graph;
        let is_new_input = |id: &NodeId| id.index() >= first_new && graph[*id].is_placeholder();
        let new: Vec<_> = graph.ids().into_iter().filter(is_new_input).collect();
        for &id in &new {
            match graph[id].op() {
                "PlaceholderWithDefault" => graph.keep_default(id),
                "Placeholder" => keep_scalar(graph, id),
                _ => {}
            }
        }
        // Where none are declared, every placeholder counts.
        if graph.inputs().is_empty() {
            return;
        }
        let mut inputs = graph.inputs().to_vec();
        let place = inputs.iter().position(|&input| Some(input) == dropped);
        inputs.splice(place.map_or(inputs.len()..inputs.len(), |at| at..at + 1), new.into_iter().map(Port::from));
        graph.set_fed(inputs);
        graph.remove_orphans(dropped.map(|port| port.node));
    }
}

pub(super) fn tensor_at(view: View, port: Port) -> Formula {
    Formula { index: port.index, ..Formula::existing(view, port.node) }
}

pub(super) fn is_input(graph: &Graph, port: Port) -> bool {
    graph[port.node].is_a(Class::Placeholder) || graph.inputs().contains(&port)
}

/// In an old graph, `Placeholder` has no way to say that it is a scalar.
pub(super) fn keep_scalar(graph: &mut Graph, id: NodeId) {
    let attrs = graph[id].operation().attrs().clone();
    if attrs.get("shape").and_then(|shape| shape.shape()).is_some_and(|it| it != graph.declared_shape(&graph[id])) {
        graph.set_operation(id, Operation::with_attrs("PlaceholderV2", attrs));
    }
}

/// Fails unless `port` has a value whenever `place` does, or without a place, unless it lies outside all loops.
pub(super) fn check_at_hand(view: View, port: Port, place: Option<Port>) -> Result<()> {
    let (name, scope) = (view.port_name(port), view.port_place(port).scope);
    let problem = match place.map(|place| (view.port_name(place), view.port_place(place).scope)) {
        None if view.is_in_loop(scope) => "lies in a loop, outside which it has no value".to_owned(),
        Some((other, theirs)) if view.frame(scope) != view.frame(theirs) => {
            format!("and `{other}` do not lie in the same loop")
        }
        Some((other, theirs)) if !view.implies(theirs, scope) => {
            format!("lies in a branch, so it may have no value when `{other}` needs one")
        }
        _ => return Ok(()),
    };
    Err(Error::Usage(format!("`{name}` {problem}")))
}
