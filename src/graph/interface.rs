//! What the user feeds and fetches, and how the user names it.

use std::sync::Arc;

use tensorflow_protos::SignatureDef;

use super::{Graph, Node, NodeId, Port};
use crate::ops::Attr;
use crate::support::suggest::did_you_mean;
use crate::support::{IndexSet, limits};
use crate::tensor::{Constant, Shape};
use crate::{Error, Result};

/// Splits `name:2`. Without a number the name stands for output 0.
pub(super) fn split_port(text: &str) -> (&str, u32) {
    let numbered = text.rsplit_once(':').and_then(|(name, index)| Some((name, index.parse().ok()?)));
    numbered.unwrap_or((text, 0))
}

/// Older producers wrote an unknown placeholder shape as a scalar's.
const FIRST_PRODUCER_WITH_SCALAR_PLACEHOLDERS: i32 = 22;

impl Graph {
    /// The shape that a placeholder or a variable promises.
    pub(crate) fn declared_shape(&self, node: &Node) -> Shape {
        let shape = node.attr("shape").and_then(Attr::shape).unwrap_or_default();
        let writes_unknown_as_scalar = match node.op() {
            "Placeholder" => self.producer() < FIRST_PRODUCER_WITH_SCALAR_PLACEHOLDERS,
            op => op == "Variable",
        };
        if writes_unknown_as_scalar && shape.rank() == Some(0) { Shape::UNKNOWN } else { shape }
    }

    /// The output that `name` or `name:1` stands for. The end of a node's name, from after a slash, will do if no other
    /// name ends so, or none that the outputs need. The error offers the nearest names.
    pub fn port(&self, name: &str) -> Result<Port> {
        if let Some(port) = self.exact_port(name) {
            return Ok(port);
        }
        let (name, index) = split_port(name.trim().trim_start_matches('^'));
        let id = self.find(name).map_or_else(|| self.node_ending_in(name), Ok)?;
        let count = self.output_count(id).unwrap_or(limits::OUTPUTS);
        if index as usize >= count.max(1) {
            return Err(Error::Usage(format!("there is no `{name}:{index}`: `{name}` has {count} output(s)")));
        }
        Ok(id.port(index))
    }

    /// Like [`Self::port`], for a name that no user typed, and that must be whole.
    pub(crate) fn exact_port(&self, name: &str) -> Option<Port> {
        let (name, index) = split_port(name.trim().trim_start_matches('^'));
        let Some(id) = self.find(name) else {
            return self.aliases.get(name).copied().filter(|port| index == 0 && self.get(port.node).is_some());
        };
        ((index as usize) < self.output_count(id).unwrap_or(limits::OUTPUTS).max(1)).then(|| id.port(index))
    }

    fn node_ending_in(&self, name: &str) -> Result<NodeId> {
        let ending = format!("/{name}");
        let mut found: Vec<Port> = Vec::new();
        // The whole name of a node that freezing left out stands for no other.
        if !self.saved_names.contains(name) {
            found.extend(self.nodes().filter(|(_, node)| node.name().ends_with(&ending)).map(|(id, _)| id.port(0)));
        }
        let is_needed = self.upstream(self.outputs().iter().map(|port| port.node), |_| true);
        if found.iter().any(|port| is_needed[port.node.index()]) {
            found.retain(|port| is_needed[port.node.index()]);
        }
        match found[..] {
            [only] => Ok(only.node),
            [] => {
                let hint = did_you_mean(name, self.nodes().map(|(_, node)| node.name()));
                let hint = if hint.is_empty() { "; `summarize_graph --find=REGEX` searches the names" } else { &hint };
                Err(Error::Usage(format!("the graph has no node `{name}`{hint}")))
            }
            _ => {
                let names = self.list_ports(&found);
                Err(Error::Usage(format!("the graph has no node `{name}`, and several names end so: {names}")))
            }
        }
    }

    /// Lets [`Self::port`] find a tensor by another name too.
    pub(crate) fn add_alias(&mut self, name: &str, port: Port) {
        self.aliases.insert(name.into(), port);
    }

    /// Has the other names of one tensor stand for another.
    pub(crate) fn move_aliases(&mut self, from: Port, to: Port) {
        self.aliases.values_mut().filter(|port| **port == from).for_each(|port| *port = to);
    }

    /// Has a `PlaceholderWithDefault` stay one, where cutting at an input would make it a plain placeholder.
    pub(crate) fn keep_default(&mut self, id: NodeId) {
        self.optional_inputs.insert(id);
    }

    /// Whether this is an input that the user may leave unfed.
    pub(crate) fn is_optional_input(&self, id: NodeId) -> bool {
        self.optional_inputs.contains(&id) && self[id].op() == "PlaceholderWithDefault"
    }

    /// The SavedModel's signature that the graph was loaded by, and its name.
    pub(crate) fn signature(&self) -> Option<(&str, &SignatureDef)> {
        self.signature.as_deref().map(|(name, signature)| (name.as_str(), signature))
    }

    pub(crate) fn set_signature(&mut self, name: &str, signature: SignatureDef) {
        self.signature = Some(Arc::new((name.to_owned(), signature)));
    }

    /// Notes today's names, for [`Self::was_left_out`].
    pub(crate) fn remember_names(&mut self) {
        self.saved_names =
            Arc::new(self.nodes().map(|(_, node)| &node.name).chain(self.aliases.keys()).cloned().collect());
    }

    /// Whether the model has a tensor of this name, which the graph does not need.
    pub(crate) fn was_left_out(&self, name: &str) -> bool {
        let name = split_port(name.trim()).0;
        self.saved_names.contains(name) && self.exact_port(name).is_none()
    }

    /// `name` for a node's first output, `name:1` for the next, and so on.
    pub fn port_name(&self, port: Port) -> String {
        let name = self[port.node].name();
        if port.index == 0 { name.to_owned() } else { format!("{name}:{}", port.index) }
    }

    /// The tensors that the user feeds.
    pub fn inputs(&self) -> &[Port] {
        &self.state.inputs
    }

    /// The tensors that the user fetches.
    pub fn outputs(&self) -> &[Port] {
        &self.state.outputs
    }

    /// Names the tensors that will be fed and fetched. Transforms keep their names and meaning. An empty list leaves
    /// what was declared before.
    pub fn declare(&mut self, inputs: &[impl AsRef<str>], outputs: &[impl AsRef<str>]) -> Result<()> {
        let fed = self.ports(inputs).map_err(|error| error.within("inputs"))?;
        let fetched = self.ports(outputs).map_err(|error| error.within("outputs"))?;
        if !fed.is_empty() {
            self.set_fed(fed);
        }
        if !fetched.is_empty() {
            self.set_fetched(fetched);
        }
        Ok(())
    }

    fn ports(&self, names: &[impl AsRef<str>]) -> Result<Vec<Port>> {
        names
            .iter()
            .map(|name| name.as_ref().trim())
            .filter(|name| !name.is_empty())
            .map(|name| self.port(name))
            .collect()
    }

    /// The first few names, for a message.
    pub(crate) fn list_ports(&self, ports: &[Port]) -> String {
        const MOST_LISTED: usize = 10;
        let mut names: Vec<_> =
            ports.iter().take(MOST_LISTED).map(|&port| format!("`{}`", self.port_name(port))).collect();
        names.extend((ports.len() > MOST_LISTED).then(|| format!("and {} more", ports.len() - MOST_LISTED)));
        if names.is_empty() { "none".into() } else { names.join(", ") }
    }

    pub(crate) fn set_fed(&mut self, ports: impl IntoIterator<Item = Port>) {
        let ports = ports.into_iter().collect::<IndexSet<_>>().into_iter().collect();
        for old in std::mem::replace(&mut self.state.inputs, ports) {
            self.node_mut(old.node).extras_mut().fed.clear();
        }
        for new in self.state.inputs.clone() {
            self.node_mut(new.node).extras_mut().fed.push(new.index);
        }
    }

    pub(crate) fn set_fetched(&mut self, ports: impl IntoIterator<Item = Port>) {
        let ports = ports.into_iter().collect::<IndexSet<_>>().into_iter().collect();
        for old in std::mem::replace(&mut self.state.outputs, ports) {
            self.node_mut(old.node).extras_mut().fetched.clear();
        }
        for new in self.state.outputs.clone() {
            self.node_mut(new.node).extras_mut().fetched.push(new.index);
        }
    }

    /// The tensors that `freeze_inputs` has pinned, by name. The original graph must be fed these to agree.
    pub(crate) fn frozen_inputs(&self) -> &[(String, Constant)] {
        &self.state.frozen_inputs
    }

    /// Notes that a tensor is no longer fed, because it is about to become `value`.
    pub(crate) fn record_frozen(&mut self, port: Port, value: Constant) {
        self.state.frozen_inputs.push((self.port_name(port), value));
        if self[port.node].is_fed() {
            self.set_fed(self.state.inputs.clone().into_iter().filter(|&input| input != port));
        }
    }

    /// The number of a node's outputs, also where its op is a function of the library.
    pub(crate) fn output_count(&self, id: NodeId) -> Option<usize> {
        let operation = self[id].operation();
        operation.output_count().or_else(|| {
            let results = &self.library().get(operation.name())?.signature().output_arg;
            results.iter().map(|result| operation.arity(result)).sum()
        })
    }
}
