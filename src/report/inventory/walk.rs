//! Lists the nodes, and goes into the functions that they run.

use std::borrow::Cow;

use super::{Branch, Edge, Inventory, Item, Role, TensorRef};
use crate::Result;
use crate::analysis::View;
use crate::graph::{Function, Graph, Node, NodeId, Port};
use crate::ops::{Attr, Chooser, Class, Control};
use crate::support::{HashSet, interrupt};

/// Functions are followed this deep, which also ends the recursion of a broken graph.
const DEEPEST: usize = 16;
/// Functions that are called again may add this many nodes. Each may call the next one twice.
const MOST_REPEATED_NODES: usize = 100_000;

/// One run of a graph or a function.
struct Frame<'a, 'v> {
    graph: &'a Graph,
    /// `None` if shapes cannot be told.
    view: Option<View<'v>>,
    /// What goes in front of its nodes' names.
    prefix: String,
    /// By [`NodeId::index`], the item that stands for each node so far. For an argument, it is one outside.
    items: Vec<Option<usize>>,
    depth: usize,
    branch: Option<usize>,
    /// The weights of a function count once.
    is_first_run: bool,
}

impl<'a> Inventory<'a> {
    pub(super) fn list_nodes(&mut self, view: Option<View>) -> Result<()> {
        let graph = self.graph;
        let items = vec![None; graph.id_bound()];
        let mut frame = Frame { graph, view, prefix: String::new(), items, depth: 0, branch: None, is_first_run: true };
        let mut spare_nodes = MOST_REPEATED_NODES;
        self.walk(&mut frame, &mut spare_nodes)?;
        self.item_of_node = frame.items;
        Ok(())
    }

    fn walk(&mut self, frame: &mut Frame<'a, '_>, spare_nodes: &mut usize) -> Result<()> {
        let graph = frame.graph;
        let is_needed = (frame.depth == 0 && !graph.outputs().is_empty())
            .then(|| graph.upstream(graph.outputs().iter().map(|port| port.node), |id| !graph[id].is_fed()));
        let mut with_back_edges = Vec::new();
        for id in graph.execution_order() {
            interrupt::check()?;
            let (node, first) = (&graph[id], self.items.len());
            if frame.depth > 0 && node.is_a(Class::Border) {
                continue;
            }
            let index = match self.graph.library().control(node) {
                Some(control) => self.add_with_functions(frame, id, &control, spare_nodes)?,
                None => self.add(frame, id, |_| true),
            };
            if node.predecessors().any(|source| frame.items[source.index()].is_none()) {
                with_back_edges.push((index, node));
            }
            frame.items[id.index()] = Some(index);
            if is_needed.as_ref().is_some_and(|is_needed| !is_needed[id.index()]) {
                self.items[first..].iter_mut().for_each(|item| item.is_needed = false);
            }
        }
        for (index, node) in with_back_edges {
            let edges = self.edges(frame, node, |_| true);
            self.items[index].edges.extend(edges.into_iter().filter(|edge| edge.source > index));
        }
        Ok(())
    }

    /// Adds the node alone, with the inputs that `reads` accepts.
    fn add(&mut self, frame: &Frame<'a, '_>, id: NodeId, reads: impl Fn(usize) -> bool) -> usize {
        let (node, index) = (&frame.graph[id], self.items.len());
        let item = Item {
            node,
            path: frame.path(node),
            edges: self.edges(frame, node, reads).into(),
            role: Role::Plain,
            bytes: if frame.is_first_run { stored_bytes(frame.graph, node).unwrap_or(0) } else { 0 },
            flops: self.flops(frame, id),
            is_needed: true,
            owner: index,
            flag: None,
            is_controlled: false,
            branch: frame.branch,
        };
        self.items.push(item);
        index
    }

    /// The node stands for its results. Arguments go straight to their readers, unless a loop changes them.
    fn add_with_functions(
        &mut self,
        frame: &Frame<'a, '_>,
        id: NodeId,
        control: &Control,
        spare_nodes: &mut usize,
    ) -> Result<usize> {
        let Some(functions) = self.functions_to_open(frame, control, spare_nodes) else {
            self.closed_calls += 1;
            return Ok(self.add(frame, id, |_| true));
        };
        let node = &frame.graph[id];
        let inputs: Vec<_> = node.inputs().map(|port| frame.items[port.node.index()]).collect();
        let mut arguments: Vec<_> = inputs.iter().copied().skip(control.first_argument()).collect();
        let (mut looping_item, mut is_variable) = (None, Vec::new());
        if matches!(control, Control::Loop { .. }) {
            is_variable = changed_arguments(functions[1]);
            let index = self.add(frame, id, |input| is_variable.get(input) != Some(&false));
            for (argument, _) in arguments.iter_mut().zip(&is_variable).filter(|(_, is_variable)| **is_variable) {
                *argument = Some(index);
            }
            looping_item = Some(index);
        }

        let (bodies, mut results) = (frame.view.and_then(|view| view.bodies(id)), Vec::new());
        for (number, function) in functions.into_iter().enumerate() {
            let (graph, scope) = (function.body(), format!("{}{}", frame.path(node), part_name(control, number)));
            let is_typed = !function.is_template() && function.args().len() == arguments.len();
            let mut inner = Frame {
                graph,
                view: bodies.as_ref().filter(|_| is_typed).map(|bodies| bodies[number].view()),
                prefix: format!("{scope}/"),
                items: vec![None; graph.id_bound()],
                depth: frame.depth + 1,
                branch: frame.branch,
                is_first_run: !self.function_scopes.contains_key(function.name()),
            };
            self.function_scopes.entry(function.name()).or_insert(scope);
            if matches!(control, Control::Branch { .. }) {
                inner.branch = Some(self.branches.len());
                self.branches.push(Branch { predicate: inputs.first().copied().flatten(), outer: frame.branch });
            }
            for (arg, source) in function.args().iter().zip(&arguments) {
                inner.items[arg.index()] = *source;
            }
            self.walk(&mut inner, spare_nodes)?;
            let is_loop_body = looping_item.is_some() && number == 1;
            for (place, port) in returned(function).enumerate() {
                if !is_loop_body || is_variable.get(place) != Some(&false) {
                    results.extend(port.and_then(|port| self.data_edge(&inner, port)));
                }
            }
        }
        let index = looping_item.unwrap_or_else(|| self.add(frame, id, |input| input < control.first_argument()));
        let edges = &mut self.items[index].edges;
        edges.extend(results);
        edges.sort_by_key(|edge| edge.tensor.is_none());
        Ok(index)
    }

    /// `None` if one is missing, or they are past the limits.
    fn functions_to_open(
        &self,
        frame: &Frame,
        control: &Control,
        spare_nodes: &mut usize,
    ) -> Option<Vec<&'a Function>> {
        if frame.depth >= DEEPEST {
            return None;
        }
        let library = self.graph.library();
        let functions: Vec<_> = control.functions().iter().map(|it| library.get(&it.name)).collect::<Option<_>>()?;
        let mut seen = HashSet::default();
        let mut is_repeated = |name: &'a str| !seen.insert(name) || self.function_scopes.contains_key(name);
        let repeated = functions.iter().filter(|it| is_repeated(it.name())).map(|it| it.body().len() + 1);
        *spare_nodes = spare_nodes.checked_sub(repeated.sum())?;
        Some(functions)
    }

    /// Those whose sources are listed so far.
    fn edges(&mut self, frame: &Frame, node: &Node, reads: impl Fn(usize) -> bool) -> Vec<Edge> {
        let inputs = node.inputs().enumerate().filter(|(input, _)| reads(*input));
        let controls = node.controls().filter_map(|id| Some(Edge { source: frame.items[id.index()]?, tensor: None }));
        inputs.filter_map(|(_, port)| self.data_edge(frame, port)).chain(controls).collect()
    }

    fn data_edge(&mut self, frame: &Frame, port: Port) -> Option<Edge> {
        let source = frame.items[port.node.index()]?;
        let (shape, _) = self.shapes.insert_full(frame.view.map(|view| view.sizes(port)).unwrap_or_default());
        Some(Edge { source, tensor: Some(TensorRef { output: port.index, shape: shape as u32 }) })
    }

    /// Unlike the summary, this takes every open size as 1, so that the parts of a sequence model can be compared.
    fn flops(&mut self, frame: &Frame, id: NodeId) -> u64 {
        let node = &frame.graph[id];
        if node.operation().flops(&[], &[]) == Some(0) {
            return 0;
        }
        let factors = frame.view.and_then(|view| {
            let inputs: Vec<_> = node.inputs().map(|port| view.fact(port)).collect();
            node.operation().flop_factors(&inputs, &[view.fact(id.into())])
        });
        let Some(factors) = factors else {
            self.uncounted_nodes += 1;
            return 0;
        };
        self.has_open_sizes |= factors.iter().skip(1).any(|size| size.known().is_none());
        factors.iter().fold(1, |flops: u64, size| flops.saturating_mul(size.known().unwrap_or(1) as u64))
    }
}

impl<'a> Frame<'a, '_> {
    fn path(&self, node: &'a Node) -> Cow<'a, str> {
        if self.prefix.is_empty() { node.name().into() } else { format!("{}{}", self.prefix, node.name()).into() }
    }
}

/// What tells one function of a node from the others in a path.
fn part_name(control: &Control, number: usize) -> String {
    match control {
        Control::Call(_) => String::new(),
        Control::Branch { chooser: Chooser::Predicate, .. } => ["/else", "/then"][number].into(),
        Control::Branch { chooser: Chooser::Index, .. } => format!("/branch_{number}"),
        Control::Loop { .. } => ["/cond", "/body"][number].into(),
    }
}

/// For each argument of a loop's body, whether it comes round as anything but itself.
fn changed_arguments(body: &Function) -> Vec<bool> {
    /// TensorFlow puts one or two `Identity` nodes on the way. A broken graph may have a cycle of them.
    const LONGEST_WAY: usize = 8;
    let graph = body.body();
    let before = |port: &Port| if graph[port.node].op() == "Identity" { graph[port.node].input(0) } else { None };
    let is_changed = |(arg, result): (&NodeId, Option<Port>)| {
        !std::iter::successors(result, before).take(LONGEST_WAY).any(|port| port.node == *arg)
    };
    body.args().iter().zip(returned(body)).map(is_changed).collect()
}

fn returned(function: &Function) -> impl Iterator<Item = Option<Port>> {
    function.body().outputs().iter().map(|port| function.body()[port.node].input(0))
}

fn stored_bytes(graph: &Graph, node: &Node) -> Option<u64> {
    if !node.is_variable() {
        return Some(node.constant()?.stored_len() as u64);
    }
    let element = node.attr("dtype").and_then(Attr::dtype)?.size()?;
    (graph.declared_shape(node).element_count()? as u64).checked_mul(element as u64)
}
