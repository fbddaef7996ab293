//! Primitive edits. Each costs the edges that it touches, never a scan of the graph.

use smol_str::{SmolStr, format_smolstr};

use super::node::Edge;
use super::{Graph, Node, NodeId, Port, Use};
use crate::ops::{Impact, Operation};

impl Graph {
    /// Adds a node under `name` or, if that is taken, under `name` and a number.
    pub(crate) fn add(&mut self, name: &str, operation: Operation, inputs: impl IntoIterator<Item = Port>) -> NodeId {
        let name = self.unused_name(name);
        let id = self.push(Node::new(name, operation));
        self.names.insert(&self.nodes, id);
        inputs.into_iter().for_each(|source| self.push_input(id, source));
        self.state.sorted = true;
        id
    }

    /// Adds a node with the operation, device and carried fields of one from any graph, but none of its edges.
    pub(crate) fn add_copy(&mut self, name: &str, original: &Node) -> NodeId {
        let id = self.add(name, original.operation.clone(), []);
        if let Some(theirs) = &original.extras {
            let ours = self.node_mut(id).extras_mut();
            ours.device = theirs.device.clone();
            ours.other_fields = theirs.other_fields.clone();
            ours.output_spellings = theirs.output_spellings.clone();
        }
        id
    }

    pub(super) fn push(&mut self, node: Node) -> NodeId {
        self.nodes.push(Some(node));
        self.state.len += 1;
        self.state.revision += 1;
        NodeId::new(self.nodes.len() - 1)
    }

    pub(crate) fn unused_name(&mut self, wanted: &str) -> SmolStr {
        let mut name = SmolStr::new(wanted);
        while self.find(&name).is_some() {
            let suffix = self.name_suffixes.entry(wanted.into()).or_default();
            *suffix += 1;
            name = format_smolstr!("{wanted}_{suffix}");
        }
        name
    }

    /// Gives a node `name` or, if another node has that, `name` and a number. Edges and colocations follow.
    pub(crate) fn rename(&mut self, id: NodeId, name: &str) {
        self.names.remove(&self.nodes, id);
        let name = self.unused_name(name);
        self.node_mut(id).name = name;
        self.names.insert(&self.nodes, id);
    }

    /// For changing attributes. To change the op, use [`Self::set_operation`].
    pub(crate) fn operation_mut(&mut self, id: NodeId) -> &mut Operation {
        &mut self.node_mut(id).operation
    }

    /// Changes what a node does. Debug and type annotations, which described the old op, go.
    pub(crate) fn set_operation(&mut self, id: NodeId, operation: Operation) {
        let node = self.node_mut(id);
        if let Some(extras) = &mut node.extras
            && node.operation.name() != operation.name()
        {
            extras.other_fields.retain(|field| !super::decode::is_annotation(field));
            if operation.output_count().is_some() {
                extras.output_spellings = None;
            }
        }
        node.operation = operation;
    }

    /// Drops debug and type annotations, for a node whose types have changed.
    pub(crate) fn remove_annotations(&mut self, id: NodeId) {
        if let Some(extras) = &mut self.node_mut(id).extras {
            extras.other_fields.retain(|field| !super::decode::is_annotation(field));
        }
    }

    pub(crate) fn set_device(&mut self, id: NodeId, device: &str) {
        if self[id].device() != device {
            self.node_mut(id).extras_mut().device = device.into();
        }
    }

    pub(super) fn push_input(&mut self, id: NodeId, source: Port) {
        let slot = self.list_use(source, Use { node: id, input: self[id].inputs.len() as u32 });
        self.node_mut(id).inputs.push(Edge { source, slot });
    }

    fn list_use(&mut self, source: Port, used: Use) -> u32 {
        let uses = &mut self.node_mut(source.node).uses;
        uses.push(used);
        uses.len() as u32 - 1
    }

    fn unlist_use(&mut self, used: Use) {
        let Edge { source, slot } = self[used.node].inputs[used.input as usize];
        let uses = &mut self.node_mut(source.node).uses;
        uses.swap_remove(slot as usize);
        if let Some(&moved) = uses.get(slot as usize) {
            self.node_mut(moved.node).inputs[moved.input as usize].slot = slot;
        }
        self.state.sorted = true;
    }

    /// Makes one input read another output.
    pub(crate) fn set_source(&mut self, used: Use, source: Port) {
        self.unlist_use(used);
        let slot = self.list_use(source, used);
        self.node_mut(used.node).inputs[used.input as usize] = Edge { source, slot };
    }

    /// Replaces all data inputs. What they read before stays in the graph.
    pub(crate) fn set_inputs(&mut self, id: NodeId, inputs: impl IntoIterator<Item = Port>) {
        for input in (0..self[id].inputs.len() as u32).rev() {
            self.unlist_use(Use { node: id, input });
            self.node_mut(id).inputs.pop();
        }
        inputs.into_iter().for_each(|source| self.push_input(id, source));
        self.state.sorted = true;
    }

    /// Makes every reader of `from` read `to`.
    pub(crate) fn redirect(&mut self, from: Port, to: Port) {
        for used in self.readers(from).collect::<Vec<_>>() {
            self.set_source(used, to);
        }
    }

    /// Makes `id` wait for `control`.
    pub(crate) fn add_control(&mut self, id: NodeId, control: NodeId) {
        self.link_control(id, control);
        self.state.sorted = true;
    }

    pub(super) fn link_control(&mut self, id: NodeId, control: NodeId) {
        self.node_mut(id).controls_mut().inputs.insert(control);
        self.node_mut(control).controls_mut().users.insert(id);
    }

    pub(crate) fn remove_control(&mut self, id: NodeId, control: NodeId) {
        self.node_mut(id).controls_mut().inputs.swap_remove(&control);
        self.node_mut(control).controls_mut().users.swap_remove(&id);
    }

    /// Cuts every edge into a node, and returns the nodes that they came from.
    pub(crate) fn disconnect(&mut self, id: NodeId) -> Vec<NodeId> {
        let sources: Vec<_> = self[id].predecessors().collect();
        for &control in &sources[self[id].inputs.len()..] {
            self.remove_control(id, control);
        }
        self.set_inputs(id, []);
        sources
    }

    /// Removes a node that nothing reads or waits for, and returns the nodes that it read or waited for.
    pub(crate) fn remove(&mut self, id: NodeId) -> Vec<NodeId> {
        let sources = self.disconnect(id);
        debug_assert!(self[id].use_count() == 0 && !self[id].is_pinned(), "{} is still needed", self[id].name);
        // Lets the journal keep a copy.
        self.node_mut(id);
        self.names.remove(&self.nodes, id);
        self.nodes[id.index()] = None;
        self.state.len -= 1;
        sources
    }

    /// Whether a node must stay though nothing reads it. A function runs every op that has an effect.
    pub(crate) fn is_root(&self, id: NodeId) -> bool {
        self[id].is_pinned() || (self.is_function_body() && self.library().impact(&self[id]) > Impact::Nothing)
    }

    /// Removes those of `candidates` that nothing needs, then what only they needed, and so on.
    pub(crate) fn remove_orphans(&mut self, candidates: impl IntoIterator<Item = NodeId>) {
        let mut pending: Vec<_> = candidates.into_iter().collect();
        while let Some(id) = pending.pop() {
            if self.get(id).is_some_and(|node| node.use_count() == 0) && !self.is_root(id) {
                pending.extend(self.remove(id));
            }
        }
    }

    /// Removes every node that neither a root nor one of `wanted` depends on. Unlike
    /// [`Self::remove_orphans`] it scans the graph, and so also removes loops.
    pub(crate) fn retain_needed(&mut self, wanted: impl IntoIterator<Item = NodeId>) {
        let roots = self.nodes().map(|(id, _)| id).filter(|&id| self.is_root(id));
        let needed = self.upstream(roots.chain(wanted), |_| true);
        let unneeded: Vec<_> = self.nodes().map(|(id, _)| id).filter(|id| !needed[id.index()]).collect();
        for &id in &unneeded {
            self.disconnect(id);
        }
        for &id in &unneeded {
            self.remove(id);
        }
    }

    /// Drops `_class` attributes, which tie a node to another's device.
    pub(crate) fn remove_colocations(&mut self) {
        for id in self.ids() {
            if self.colocations(id).next().is_some() {
                self.node_mut(id).extras_mut().colocations.clear();
                self.operation_mut(id).attrs_mut().remove(super::decode::COLOCATION_ATTR);
            }
        }
    }

    /// The nodes, of those that still exist, whose device this one must share.
    pub(crate) fn colocations(&self, id: NodeId) -> impl Iterator<Item = NodeId> {
        let targets = self[id].extras.iter().flat_map(|extras| &extras.colocations);
        targets.copied().filter(|&target| self.get(target).is_some())
    }
}
