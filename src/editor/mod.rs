//! Carries out rewrites. This is the one place that knows how to replace a value safely.

mod branch;
mod bypass;
mod check;
mod inline;
mod rewrite;
mod template;
mod waits;

use std::rc::Rc;

use smallvec::SmallVec;
use smol_str::{SmolStr, format_smolstr};

use self::branch::DeadInputs;
pub(crate) use self::check::{fill_in, is_list, signature_problem};
use self::rewrite::{Change, Origin};
pub use self::rewrite::{NewNode, Rewrite, Skip, Value};
pub(crate) use self::rewrite::{OrSkip, Reason};
use self::waits::{Guarantee, Wait, Waits};
use crate::analysis::{Analysis, View};
use crate::graph::{Flow, Graph, NodeId, Port};
use crate::ops::{Class, Operation};
use crate::support::{HashMap, HashSet, IndexSet};

/// A graph under edit, with what is known of it.
pub(crate) struct Editor<'g> {
    pub graph: &'g mut Graph,
    analysis: Analysis,
    /// The `Identity` that stands for an output in control edges.
    pivots: HashMap<Port, NodeId>,
    first_revision: u64,
    inlined_sizes: HashMap<String, usize>,
    dead_inputs: DeadInputs,
    /// The nodes that the current rewrite has added or changed, in execution order.
    touched: Vec<NodeId>,
}

/// The new nodes of one rewrite.
#[derive(Default)]
struct Built {
    ids: HashMap<*const NewNode, NodeId>,
    wanted_names: Vec<(NodeId, SmolStr)>,
    /// What a node without inputs must hang on to be in the loop's frame.
    frame_anchor: Option<NodeId>,
}

impl<'g> Editor<'g> {
    pub fn new(graph: &'g mut Graph) -> Self {
        let first_revision = graph.revision();
        Self {
            graph,
            analysis: Analysis::default(),
            pivots: HashMap::default(),
            first_revision,
            inlined_sizes: HashMap::default(),
            dead_inputs: DeadInputs::default(),
            touched: Vec::new(),
        }
    }

    pub fn view(&self) -> View<'_> {
        self.analysis.view(self.graph)
    }

    /// Like [`Self::apply`], for a rewrite that is right only as long as tensors keep their values.
    pub fn apply_if_steady(&mut self, rewrite: Rewrite) -> Result<Vec<NodeId>, Skip> {
        Skip::unless(self.is_steady(&rewrite), "it copies or shares a tensor that is written in place")?;
        self.apply(rewrite)
    }

    /// `v + 0` equals `v`, but it is a copy, taken at one moment. If `v` is overwritten later, only an alias of `v`
    /// may give way to it. Nor may a buffer that is written into become a constant, or that of another tensor.
    fn is_steady(&self, Rewrite { node: id, change }: &Rewrite) -> bool {
        let overwritten = self.view().overwritten();
        let (read, is_forwarded) = match change {
            _ if overwritten.is_empty() => return true,
            Change::Replace(replacement) => (existing_ports(&replacement.inputs), false),
            Change::Forward(values) => (existing_ports(values.iter().flatten()), true),
            Change::Inline { .. } | Change::TakeBranch(_) | Change::DropIdleControls => return true,
        };
        if !overwritten.contains(id) && !read.iter().any(|port| overwritten.contains(&port.node)) {
            return true;
        }
        let inputs: HashSet<_> = self.graph[*id].inputs().collect();
        let reads_own_inputs = !read.is_empty() && read.iter().all(|port| inputs.contains(port));
        is_forwarded && self.graph[*id].operation().is_alias() && reads_own_inputs
    }

    /// Carries out the whole rewrite or none of it. Returns the nodes worth a new look, in execution order.
    pub fn apply(&mut self, Rewrite { node, change }: Rewrite) -> Result<Vec<NodeId>, Skip> {
        Skip::unless(!self.graph[node].is_fed(), "it is one of the inputs")?;
        let is_differentiated = self.graph.surroundings().is_differentiated;
        Skip::unless(!is_differentiated, "SymbolicGradient differentiates its function as it is written")?;
        self.touched.clear();
        match check::checked(self.view(), node, change)? {
            Change::Replace(replacement) => self.replace(node, replacement),
            Change::Forward(values) => self.forward(node, values),
            Change::Inline { function, args } => self.inline(node, &function, &args),
            Change::TakeBranch(branch) => self.take_branch(node, branch),
            Change::DropIdleControls => self.drop_idle_controls(node),
        }?;
        Ok(std::mem::take(&mut self.touched))
    }

    /// Removes loops that have lost their readers, which counting uses cannot find.
    pub fn finish(mut self) {
        self.bury_tombstone();
        let changed = self.graph.revision() != self.first_revision;
        if changed && self.graph.nodes().any(|(_, node)| node.is(Flow::NextIteration)) {
            let sinks: Vec<_> = self.graph.nodes().filter(|(_, it)| it.use_count() == 0).map(|(id, _)| id).collect();
            self.graph.retain_needed(sinks);
        }
    }

    /// The outputs that are read or fetched.
    fn needed_ports(&self, id: NodeId) -> impl Iterator<Item = u32> {
        let node = &self.graph[id];
        // A node without outputs is fetched only to be run.
        let is_only_run = node.is_pinned() && self.graph.output_count(id) == Some(0);
        let fetched = if is_only_run { &[] } else { node.fetched_ports() };
        node.uses().iter().map(|&used| self.graph.source(used).index).chain(fetched.iter().copied())
    }

    fn replace(&mut self, id: NodeId, replacement: NewNode) -> Result<(), Skip> {
        let count = replacement.operation.output_count().unwrap_or(usize::MAX);
        let is_covered = self.graph.output_count(id).is_some_and(|before| before <= count)
            || self.needed_ports(id).all(|index| (index as usize) < count);
        Skip::unless(is_covered, "another of its outputs is used")?;
        self.rebuild(id, &replacement);
        Ok(())
    }

    /// Makes the node an `Identity` or `IdentityN` of the values, then goes round it if that is safe.
    fn forward(&mut self, id: NodeId, values: Vec<Option<Value>>) -> Result<(), Skip> {
        let node = &self.graph[id];
        let is_input = |(value, input): (&Option<Value>, Port)| match value {
            Some(Value(Origin::Existing(port))) => *port == input,
            _ => false,
        };
        let passes_on = values.len() == node.inputs().len() && values.iter().zip(node.inputs()).all(is_input);
        let is_holder = node.is_a(Class::Identity) || matches!(node.op(), "RefIdentity" | "NoOp");
        if passes_on && is_holder {
            return self.bypass(id);
        }
        let mut needed: SmallVec<[u32; 4]> = self.needed_ports(id).collect();
        needed.sort_unstable();
        needed.dedup();
        let is_covered = needed.iter().all(|&index| values.get(index as usize).is_some_and(Option::is_some));
        Skip::unless(is_covered, "another of its outputs is used")?;
        if needed.is_empty() {
            needed.extend(values.iter().position(Option::is_some).map(|index| index as u32));
        }
        let slots = slots(needed, node.fetched_ports().iter().any(|&index| index > 0));
        let holder = self.holder(id, &slots, &values)?;
        if let [only] = slots[..]
            && only > 0
        {
            self.graph.redirect(id.port(only), id.port(0));
        }
        self.rebuild(id, &holder);
        // If the node cannot go, it stays as a plain identity.
        self.bypass(id).or(Ok(()))
    }

    /// A node that passes on the values of these outputs of `id`.
    fn holder(&self, id: NodeId, outputs: &[u32], values: &[Option<Value>]) -> Result<NewNode, Skip> {
        let declared = self.graph[id].operation().output_dtypes().unwrap_or_default();
        let dtype = |&index: &u32| {
            declared.get(index as usize).copied().flatten().or_else(|| match &values[index as usize] {
                Some(Value(Origin::Existing(port))) => self.view().dtype(*port),
                _ => None,
            })
        };
        let dtypes = outputs.iter().map(dtype).collect::<Option<Vec<_>>>().or_keep("its dtype is not known")?;
        let values: Vec<_> = outputs.iter().filter_map(|&index| values[index as usize].clone()).collect();
        let gives_ref = |id: NodeId| self.graph[id].operation().gives_ref();
        let operation = match (&dtypes[..], &values[..]) {
            ([], _) => Operation::new("NoOp"),
            (&[dtype], [Value(Origin::Existing(port))]) if gives_ref(id) && gives_ref(port.node) => {
                Operation::new("RefIdentity").with("T", dtype)
            }
            (&[dtype], _) => Operation::new("Identity").with("T", dtype),
            _ => Operation::new("IdentityN").with("T", dtypes),
        };
        Ok(NewNode::new(operation).inputs(values))
    }

    /// Turns a node into `replacement`, in place.
    fn rebuild(&mut self, id: NodeId, replacement: &NewNode) {
        let view = self.view();
        let kept = existing_ports(&replacement.inputs);
        let before: Vec<_> = view[id].inputs().collect();
        // A `Merge` needs only one of its inputs, so the others say nothing.
        let dropped = before.iter().filter(|port| !view[id].is(Flow::Merge) && !kept.contains(*port));
        let dropped: Waits = dropped.map(|&port| Wait::for_port(view, port)).collect();
        let controls = || view[id].controls().map(Wait::Node);
        let remaining = || kept.iter().map(|&port| Wait::for_port(view, port)).chain(controls());
        let missing = if dropped.is_empty() {
            dropped
        } else if replacement.operation.is_lowered() {
            Guarantee::of(view, controls()).missing_behind(dropped)
        } else {
            Guarantee::of(view, remaining()).missing_behind(dropped)
        };
        let is_in_loop = |wait: &Wait| view.is_in_loop(view.place(wait.node()).scope);
        let adds_nodes = replacement.inputs.iter().any(|value| matches!(value.0, Origin::New(..)));
        let in_loop = adds_nodes.then(|| remaining().chain(missing.iter().copied()).find(is_in_loop)).flatten();

        let mut built = Built { frame_anchor: in_loop.map(Wait::node), ..Built::default() };
        let inputs: Vec<_> = replacement.inputs.iter().map(|value| self.build(value, id, &mut built)).collect();
        for wait in missing {
            let control = self.control_for(wait, id);
            self.graph.add_control(id, control);
        }
        self.graph.set_operation(id, replacement.operation.clone());
        self.graph.set_inputs(id, inputs);
        self.graph.remove_orphans(before.iter().map(|port| port.node));
        // Frees the values of constants that have been folded away.
        before
            .iter()
            .filter(|port| self.graph.get(port.node).is_none())
            .for_each(|port| self.analysis.forget(port.node));
        for (new, name) in built.wanted_names {
            if self.graph.find(&name).is_none() {
                self.graph.rename(new, &name);
            }
        }
        self.analysis.forget(id);
        self.touched.push(id);
    }

    /// Recursive, but only as deep as the rewrite's own expression.
    fn build(&mut self, value: &Value, root: NodeId, built: &mut Built) -> Port {
        let (new, index) = match &value.0 {
            Origin::Existing(port) => return *port,
            Origin::New(new, index) => (new, *index),
        };
        if let Some(id) = built.ids.get(&Rc::as_ptr(new)) {
            return id.port(index);
        }
        let inputs: Vec<_> = new.inputs.iter().map(|input| self.build(input, root, built)).collect();
        let root = &self.graph[root];
        let name = new.name.clone().unwrap_or_else(|| format_smolstr!("{}/{}", root.name(), new.operation.name()));
        let device = new.device.clone().unwrap_or_else(|| root.device().into());
        let id = self.graph.add(&name, new.operation.clone(), inputs);
        self.graph.set_device(id, &device);
        if let Some(anchor) = built.frame_anchor
            && new.inputs.is_empty()
        {
            self.graph.add_control(id, anchor);
        }
        built.ids.insert(Rc::as_ptr(new), id);
        built.wanted_names.push((id, name));
        self.touched.push(id);
        id.port(index)
    }

    /// The node that a control edge into `waiter` must come from.
    fn control_for(&mut self, wait: Wait, waiter: NodeId) -> NodeId {
        let Wait::Output(port) = wait else { return wait.node() };
        let graph = &*self.graph;
        let is_pivot = |&id: &NodeId| {
            let Some(node) = graph.get(id) else { return false };
            let only_passes_on = node.op() == "Identity" && node.control_count() == 0 && !node.is_fed();
            only_passes_on && node.input(0) == Some(port) && id != waiter
        };
        let remembered = self.pivots.get(&port).copied().filter(is_pivot);
        let found = remembered.or_else(|| graph.readers(port).map(|used| used.node).find(is_pivot));
        let pivot = found.unwrap_or_else(|| self.add_pivot(port));
        self.pivots.insert(port, pivot);
        pivot
    }

    fn add_pivot(&mut self, port: Port) -> NodeId {
        let mut identity = Operation::new("Identity");
        if let Some(dtype) = self.view().dtype(port) {
            identity = identity.with("T", dtype);
        }
        let source = &self.graph[port.node];
        let role = if source.is(Flow::Switch) { "branch" } else { "output" };
        let name = format!("{}/{role}_{}", source.name(), port.index);
        self.graph.add(&name, identity, [port])
    }

    fn drop_idle_controls(&mut self, id: NodeId) -> Result<(), Skip> {
        let view = self.view();
        let node = &view[id];
        let needed: HashSet<_> = if node.is(Flow::Merge) {
            node.controls().filter(|&control| view.place(control).effects.is_some()).collect()
        } else {
            let data = Wait::for_shared_inputs(view, node);
            Guarantee::of(view, data).missing(node.controls().map(Wait::Node)).into_iter().map(Wait::node).collect()
        };
        let idle: Vec<_> = node.controls().filter(|control| !needed.contains(control)).collect();
        Skip::unless(!idle.is_empty(), "they order effects, or hold a node in its branch or loop")?;
        idle.iter().for_each(|&control| self.graph.remove_control(id, control));
        self.graph.remove_orphans(idle);
        self.touched.push(id);
        Ok(())
    }
}

/// Which of a node's outputs each output of its holder stands for, given the sorted ones that are `needed`.
///
/// Readers and fetches go by number, so the first that is needed fills the gaps: `[1, 3]` gives `[1, 1, 1, 3]`. One
/// output alone moves to the front, `[2]` gives `[2]`, unless the user fetches it by its number.
fn slots(needed: SmallVec<[u32; 4]>, is_fetched_by_number: bool) -> SmallVec<[u32; 4]> {
    let (Some(&first), Some(&last)) = (needed.first(), needed.last()) else { return needed };
    if first == last && !is_fetched_by_number {
        return needed;
    }
    (0..=last).map(|index| if needed.binary_search(&index).is_ok() { index } else { first }).collect()
}

/// The graph's own tensors among these values and behind the new ones.
fn existing_ports<'v>(values: impl IntoIterator<Item = &'v Value, IntoIter: DoubleEndedIterator>) -> IndexSet<Port> {
    let (mut ports, mut seen) = (IndexSet::default(), HashSet::default());
    let mut pending: SmallVec<[_; 8]> = values.into_iter().rev().collect();
    while let Some(value) = pending.pop() {
        match &value.0 {
            Origin::Existing(port) => drop(ports.insert(*port)),
            Origin::New(new, _) if seen.insert(Rc::as_ptr(new)) => pending.extend(new.inputs.iter().rev()),
            Origin::New(..) => {}
        }
    }
    ports
}
