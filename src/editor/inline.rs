//! Puts a function's body in the place of a call.

use prost::Message;
use tensorflow_protos::NameAttrList;

use super::waits::{Guarantee, Wait};
use super::{Editor, OrSkip, Skip};
use crate::analysis::Scope;
use crate::graph::{Flow, Function, Library, NodeId, Port};
use crate::ops::{Attr, Operation, Purity};
use crate::support::{HashMap, limits};

/// Roughly what a node takes in memory.
const NODE_BYTES: usize = 512;

impl Editor<'_> {
    pub(super) fn inline(&mut self, call: NodeId, callee: &NameAttrList, args: &[Port]) -> Result<(), Skip> {
        let library = self.graph.shared_library();
        let function = library.get(&callee.name).or_keep("its function is not in the library")?;
        self.check_inlinable(call, function, args)?;
        let body = function.body();
        // Names grow with each level, and a long one takes as much memory as a node.
        self.graph.count_inlined(body.len() * (1 + self.graph[call].name().len() / NODE_BYTES));

        let before: Vec<_> = self.graph[call].predecessors().collect();
        let prefix = self.graph[call].name().to_owned();
        let gate = self.gate(call);
        let mut values: Vec<Option<Port>> = vec![None; body.id_bound()];
        for (&arg, &given) in function.args().iter().zip(args) {
            let gated =
                gate.zip(self.view().dtype(given).or_else(|| body[arg].attr("T")?.dtype())).map(|(gate, dtype)| {
                    let name = format!("{prefix}/{}", body[arg].name());
                    let id = self.graph.add(&name, Operation::new("Identity").with("T", dtype), [given]);
                    self.graph.add_control(id, gate);
                    self.touched.push(id);
                    id.into()
                });
            values[arg.index()] = gated.or(Some(given));
        }

        let mut copied = body.execution_order();
        copied.retain(|&id| !matches!(body[id].op(), "_Arg" | "_Retval"));
        for &id in &copied {
            let copy = self.graph.add_copy(&format!("{prefix}/{}", body[id].name()), &body[id]);
            self.specialize(copy, callee, &prefix);
            values[id.index()] = Some(copy.into());
        }
        let node_of = |id: NodeId| values[id.index()].map(|port| port.node);
        let port_of = |port: Port| values[port.node.index()].map(|first| first.node.port(first.index + port.index));
        let copies: Vec<_> = copied.iter().filter_map(|&id| node_of(id)).collect();
        for (&id, &copy) in copied.iter().zip(&copies) {
            self.graph.set_inputs(copy, body[id].inputs().filter_map(port_of));
            let unanchored = gate.filter(|_| body[id].predecessor(0).is_none());
            for control in body[id].controls().filter_map(node_of).chain(unanchored) {
                self.graph.add_control(copy, control);
            }
        }

        // The call stays, as the node that hands out the results once the body's effects are done.
        let results: Vec<_> = function.results().filter_map(port_of).collect();
        let dtypes = self.graph[call].operation().clone();
        self.graph.disconnect(call);
        self.graph.set_inputs(call, results.iter().copied());
        let effects = copied.iter().copied().filter(|&id| must_run(body[id].operation()));
        for effect in function.control_results().chain(effects).filter_map(node_of) {
            let is_result = results.len() <= 8 && results.iter().any(|result| result.node == effect);
            // An effect in one of the body's own branches may be dead, which would kill the results.
            if !is_result && self.is_live_with(effect, gate) {
                self.graph.add_control(call, effect);
            }
        }
        if let Some(gate) = gate.filter(|_| results.is_empty()) {
            self.graph.add_control(call, gate);
        }
        let holder = self.result_holder(&dtypes, function, &results);
        self.graph.set_operation(call, holder);
        self.analysis.forget(call);
        self.graph.remove_orphans(copies.iter().copied().chain(self.touched.iter().copied()).chain(before));
        self.touched.extend(copies.into_iter().chain([call]));
        self.bypass(call).or(Ok(()))
    }

    fn check_inlinable(&mut self, call: NodeId, function: &Function, args: &[Port]) -> Result<(), Skip> {
        let signature = function.signature();
        let mut arguments = signature.input_arg.iter().chain(&signature.output_arg);
        let has_lists = arguments.any(|it| !it.number_attr.is_empty() || !it.type_list_attr.is_empty());
        Skip::unless(!has_lists, "its function takes or gives a list of any length")?;
        let fits = args.len() == signature.input_arg.len()
            && self.graph.output_count(call) == Some(signature.output_arg.len());
        Skip::unless(fits, "it does not fit its function's signature")?;
        let is_numbered = function.ports_are_exact();
        Skip::unless(is_numbered, "its function has an unknown op, whose outputs only TensorFlow can number")?;
        let size = inlined_size(self.graph.library(), function, &mut self.inlined_sizes);
        if self.graph.inlined_nodes().saturating_add(size) > limits::INLINED_NODES {
            let (name, limit) = (self.graph[call].name(), limits::INLINED_NODES);
            return Err(Skip::fatal(format!("inlining `{name}` would add more than the limit of {limit} nodes")));
        }
        Ok(())
    }

    /// A node that is live when the call is, and done when the call may start. A call that is always live and has no
    /// control edge that matters needs none.
    fn gate(&mut self, call: NodeId) -> Option<NodeId> {
        let view = self.view();
        let node = &view[call];
        let conditional = node.inputs().filter(|&port| view.port_place(port).scope != Scope::ALWAYS);
        let waits = node.controls().map(Wait::Node).chain(conditional.map(|port| Wait::for_port(view, port)));
        let waits = Guarantee::of(view, []).missing_behind(waits);
        if waits.is_empty() {
            return None;
        }
        let gate = self.graph.add(&format!("{}/start", node.name()), Operation::new("NoOp"), []);
        for wait in waits {
            let control = self.control_for(wait);
            self.graph.add_control(gate, control);
        }
        self.touched.push(gate);
        Some(gate)
    }

    fn is_live_with(&self, id: NodeId, gate: Option<NodeId>) -> bool {
        let view = self.view();
        view.implies(gate.map_or(Scope::ALWAYS, |gate| view.place(gate).scope), view.place(id).scope)
    }

    /// Fills in `$T` attributes, and gives the copy of a loop a frame of its own.
    fn specialize(&mut self, copy: NodeId, callee: &NameAttrList, prefix: &str) {
        let node = &self.graph[copy];
        let given =
            |attr: &Attr| Some(Attr::from_encoded(callee.attr.get(attr.placeholder()?)?.encode_to_vec().into()));
        let attrs = node.operation().attrs().iter();
        let mut changes: Vec<_> = attrs.filter_map(|(name, attr)| Some((name.to_owned(), given(attr)?))).collect();
        if let Some(frame) = node.attr("frame_name").and_then(Attr::string).filter(|_| node.is(Flow::Enter)) {
            changes.push(("frame_name".into(), format!("{prefix}/{frame}").as_str().into()));
        }
        let attrs = self.graph.operation_mut(copy).attrs_mut();
        changes.into_iter().for_each(|(name, value)| attrs.set(&name, value));
        attrs.remove("_class");
    }

    fn result_holder(&self, call: &Operation, function: &Function, results: &[Port]) -> Operation {
        let declared =
            call.output_dtypes().or_else(|| call.dtypes(&function.signature().output_arg)).unwrap_or_default();
        let dtypes = results.iter().zip(declared).filter_map(|(&port, declared)| self.view().dtype(port).or(declared));
        match dtypes.collect::<Vec<_>>() {
            none if none.is_empty() => Operation::new("NoOp"),
            one if one.len() == 1 => Operation::new("Identity").with("T", one[0]),
            several => Operation::new("IdentityN").with("T", several),
        }
    }
}

/// A function runs its effects whether or not a result needs them. Reading a variable is none that anyone could see.
fn must_run(operation: &Operation) -> bool {
    operation.purity() == Purity::Effect
        && !matches!(
            operation.name(),
            "ReadVariableOp" | "ResourceGather" | "ResourceGatherNd" | "VariableShape" | "FakeParam"
        )
        && !matches!(operation.name(), "PartitionedCall" | "StatelessIf" | "StatelessCase" | "StatelessWhile")
}

/// The nodes of a body once the calls in it are inlined too, so that a blow-up is refused before it starts.
/// Recursive, but validation has limited how deep calls nest.
fn inlined_size(library: &Library, function: &Function, sizes: &mut HashMap<String, usize>) -> usize {
    if let Some(&size) = sizes.get(function.name()) {
        return size;
    }
    let callees = function.body().nodes().filter_map(|(_, node)| library.get(&library.callee(node)?.name));
    let size =
        callees.fold(function.body().len(), |size, callee| size.saturating_add(inlined_size(library, callee, sizes)));
    sizes.insert(function.name().to_owned(), size);
    size
}
