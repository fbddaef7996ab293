//! The nodes and functions that must keep their 16-bit types.

use std::sync::Arc;

use super::{has_narrow_types, output_dtypes};
use crate::analysis::unpacks_weights;
use crate::graph::{Graph, Library, Node, NodeId};
use crate::ops::{Class, Purity};
use crate::support::HashSet;
use crate::tensor::DType;
use crate::{Error, Log, Result};

pub(super) struct Exceptions {
    library: Arc<Library>,
    keeps_interface: bool,
    /// Templates, and the functions that a kept node or function names.
    functions: HashSet<String>,
}

impl Exceptions {
    pub fn of(graph: &Graph, keeps_interface: bool) -> Result<Self> {
        let library = graph.library();
        let templates = library.functions().filter(|it| it.is_template()).map(|it| it.name().to_owned());
        let mut this = Self { library: graph.shared_library(), keeps_interface, functions: templates.collect() };
        loop {
            let bodies = library.functions().map(|it| (it.body(), this.keeps_function(it.name())));
            let mut named = Vec::new();
            for (body, is_kept) in [(graph, false)].into_iter().chain(bodies) {
                let callers = body.nodes().map(|(_, node)| node).filter(|node| !node.operation().is_pure());
                let kept =
                    callers.filter(|node| is_kept || this.is_input(body, node) || this.reason(body, node).is_some());
                named.extend(kept.flat_map(|node| library.named_by(node)).map(|it| it.name().to_owned()));
            }
            let before = this.functions.len();
            this.functions.extend(named);
            if this.functions.len() == before {
                this.check_lists(graph)?;
                return Ok(this);
            }
        }
    }

    pub fn keeps_function(&self, name: &str) -> bool {
        self.functions.contains(name)
    }

    pub fn kept_nodes(&self, body: &Graph, log: &mut Log) -> HashSet<NodeId> {
        let mut kept = HashSet::default();
        for (id, node) in body.nodes() {
            let reason = self.reason(body, node);
            if let Some(reason) = reason
                && has_narrow_types(node.operation())
            {
                log.keep("16-bit nodes", reason, node.name());
            }
            if reason.is_some() || self.is_input(body, node) {
                kept.insert(id);
            }
        }
        // Compressed weights stay small, and bits stay as they are.
        for (id, node) in body.nodes().filter(|(_, node)| !node.uses().is_empty() && !node.is_pinned()) {
            let Some(value) = node.constant() else { continue };
            let mut readers = node.uses().iter().map(|used| used.node);
            if readers.all(|reader| kept.contains(&reader) || unpacks_weights(body[reader].operation(), &value)) {
                kept.insert(id);
            }
        }
        kept
    }

    fn is_input(&self, body: &Graph, node: &Node) -> bool {
        self.keeps_interface && !body.is_function_body() && (node.is_fed() || node.is_placeholder())
    }

    /// Why a node would mean something else in `float`.
    fn reason(&self, body: &Graph, node: &Node) -> Option<&'static str> {
        let operation = node.operation();
        if self.library.control(node).is_some() {
            let is_kept = self.library.named_by(node).any(|function| self.keeps_function(function.name()));
            return is_kept.then_some("its function is generic or has other users; put inline_partitionedcall first");
        }
        if holds_items(node) || node.is_a(Class::Border) || node.is_a(Class::WorksInPlace) {
            return None;
        }
        let Some(info) = operation.info() else { return Some("it is a custom op") };
        if operation.gives_ref() || node.inputs().any(|input| body[input.node].operation().gives_ref()) {
            return Some("it works on a variable; freeze the model first");
        }
        if matches!(node.op(), "Assert" | "Print" | "FakeParam") {
            return None;
        }
        if operation.purity() == Purity::Effect {
            return Some("it works on state, such as a variable or a queue");
        }
        let mut arguments = info.signature.input_arg.iter().chain(&info.signature.output_arg);
        let encodes = arguments.any(|it| matches!(DType::from_number(it.r#type), DType::STRING | DType::VARIANT));
        let is_coder = encodes
            || node.op() == "Bitcast"
            || node.op().starts_with("Serialize")
            || node.op().starts_with("Deserialize");
        is_coder.then_some("it reads or writes the bits of its values")
    }

    /// No cast reaches into a list, so all that share one must be converted together.
    fn check_lists(&self, graph: &Graph) -> Result<()> {
        let narrow_list = |body: &Graph| {
            let mut nodes = body.nodes().map(|(_, node)| node);
            nodes.find(|node| holds_items(node) && has_narrow_types(node.operation())).map(|it| it.name().to_owned())
        };
        let called = graph.called_functions();
        let kept = self.library.functions().filter(|it| self.keeps_function(it.name()) && called.contains(it.name()));
        let mut sharing = kept.filter(|function| {
            let mut arguments = function.signature().input_arg.iter().chain(&function.signature().output_arg);
            arguments.any(|it| it.r#type == DType::VARIANT.number())
        });
        let is_list = |node: &Node, index: u32| {
            output_dtypes(&self.library, node).get(index as usize) == Some(&Some(DType::VARIANT))
        };
        let shows_list =
            graph.inputs().iter().chain(graph.outputs()).any(|port| is_list(&graph[port.node], port.index));
        let found = if shows_list && self.keeps_interface {
            graph.with_bodies().find_map(narrow_list)
        } else {
            sharing.find_map(|function| narrow_list(function.body()))
        };
        found.map_or(Ok(()), |name| {
            Err(Error::Transform(format!(
                "the 16-bit list of `{name}` may be shared with an input, an output or a function that keeps its types; \
                 put inline_partitionedcall first, or add inputs_and_outputs=true"
            )))
        })
    }
}

/// Whether the node works on a list, an array or a stack, all of which live within one run.
fn holds_items(node: &Node) -> bool {
    node.is_a(Class::ListOp)
        || node.is_a(Class::ArrayOp)
        || (node.operation().info().is_some() && node.op().starts_with("Stack"))
}
