//! A graph and the functions that it runs as one list, with what each node costs. Pictures and tables start from it.

mod flags;
mod walk;
mod weights;

use std::borrow::Cow;

use smallvec::SmallVec;

use super::Summary;
use super::summary::with_only_placeholders_fed;
use crate::Result;
use crate::analysis::{Analysis, View};
use crate::graph::{Graph, Node, NodeId, Port};
use crate::ops::Sizes;
use crate::support::{IndexMap, IndexSet};

pub(super) struct Inventory<'a> {
    pub graph: &'a Graph,
    /// In execution order. A function's nodes are listed for each node that runs it.
    pub items: Vec<Item<'a>>,
    pub shapes: IndexSet<Sizes>,
    /// By [`NodeId::index`], the item of each node outside functions.
    pub item_of_node: Vec<Option<usize>>,
    /// The scope in which each function is first listed.
    pub function_scopes: IndexMap<&'a str, String>,
    /// The types and shapes of the inputs and outputs, by item.
    pub border_types: IndexMap<usize, Vec<String>>,
    /// Each function of each `If` and `Case`.
    branches: Vec<Branch>,
    /// The calls, branches and loops whose functions are left out, because there would be too many nodes.
    pub closed_calls: usize,
    /// Whether some FLOPs take a size other than the batch as 1.
    pub has_open_sizes: bool,
    /// The nodes whose FLOPs cannot be told at all.
    pub uncounted_nodes: usize,
    pub first_problem: Option<String>,
}

pub(super) struct Item<'a> {
    pub node: &'a Node,
    /// The node's name. In a function, that follows the path of the node that runs it.
    pub path: Cow<'a, str>,
    /// Data edges first.
    pub edges: SmallVec<[Edge; 2]>,
    pub role: Role,
    pub bytes: u64,
    pub flops: u64,
    /// False if outputs are declared, and none depends on it.
    pub is_needed: bool,
    /// The item that it is counted with: for weights and what follows from them alone a reader, and otherwise itself.
    pub owner: usize,
    /// The flag that its value follows from, with nothing but constants.
    pub flag: Option<usize>,
    /// Whether a flag decides if it runs, or what it passes on.
    pub is_controlled: bool,
    /// The innermost of [`Inventory::branches`] that it is in.
    branch: Option<usize>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Role {
    Plain,
    Input,
    Flag,
    Output,
}

#[derive(Clone, Copy)]
pub(super) struct Edge {
    pub source: usize,
    /// `None` for a control edge.
    pub tensor: Option<TensorRef>,
}

#[derive(Clone, Copy)]
pub(super) struct TensorRef {
    pub output: u32,
    /// Its place in [`Inventory::shapes`].
    pub shape: u32,
}

struct Branch {
    /// The item that chooses.
    predicate: Option<usize>,
    outer: Option<usize>,
}

impl Item<'_> {
    /// The items that it reads.
    pub fn sources(&self) -> impl Iterator<Item = usize> + Clone {
        self.edges.iter().filter(|edge| edge.tensor.is_some()).map(|edge| edge.source)
    }
}

impl<'a> Inventory<'a> {
    /// `summary` is the graph's own. Fails only if it is interrupted.
    pub fn new(graph: &'a Graph, summary: &Summary) -> Result<Self> {
        let mut inventory = Self {
            graph,
            items: Vec::with_capacity(graph.len()),
            shapes: IndexSet::default(),
            item_of_node: Vec::new(),
            function_scopes: IndexMap::default(),
            border_types: IndexMap::default(),
            branches: Vec::new(),
            closed_calls: 0,
            has_open_sizes: false,
            uncounted_nodes: 0,
            first_problem: summary.problems.first().cloned(),
        };
        let (described, analysis) = (with_only_placeholders_fed(graph), Analysis::typical());
        let view = summary.problems.is_empty().then(|| analysis.view(&described));
        inventory.list_nodes(view)?;

        let port = |name: &String| graph.find(name).map(Port::from).or_else(|| graph.exact_port(name));
        let placeholders = summary.inputs.iter().filter_map(|input| port(&input.name));
        for input in graph.inputs().iter().copied().chain(placeholders).collect::<IndexSet<_>>() {
            inventory.mark_border(input, Role::Input, view);
        }
        // Of what nothing reads in a training graph, all but the likeliest is gradients, savers and the like.
        let is_guess = graph.outputs().is_empty();
        let is_training = is_guess && graph.nodes().any(|(_, node)| node.is_variable());
        let outputs = summary.outputs.iter().take(if is_training { 1 } else { usize::MAX });
        let outputs: Vec<_> = outputs.filter_map(|output| port(&output.name)).collect();
        if view.is_some() {
            inventory.mark_flags();
        }
        for output in outputs {
            // Nothing reads the pivots of most branches either.
            let item = &inventory.items[inventory.item_of(output.node)];
            if !(is_guess && item.flag.is_some()) {
                inventory.mark_border(output, Role::Output, view);
            }
        }
        inventory.find_owners();
        Ok(inventory)
    }

    pub fn item_of(&self, id: NodeId) -> usize {
        self.item_of_node[id.index()].expect("every node outside functions is listed")
    }

    fn mark_border(&mut self, port: Port, role: Role, view: Option<View>) {
        let index = self.item_of(port.node);
        let types = self.border_types.entry(index).or_default();
        if std::mem::replace(&mut self.items[index].role, role) != role {
            types.clear();
        }
        if let Some(view) = view {
            let (dtype, sizes) = (view.dtype(port).map(|dtype| dtype.to_string()), view.sizes(port));
            let words: Vec<_> = dtype.into_iter().chain(sizes.rank().map(|_| sizes.to_string())).collect();
            types.push(words.join(" "));
        }
    }
}
