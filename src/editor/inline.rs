//! Puts a function's body in the place of a call.

use tensorflow_protos::NameAttrList;

use super::template::Bindings;
use super::waits::{Guarantee, Wait};
use super::{Editor, OrSkip, Skip};
use crate::analysis::{Analysis, Scope};
use crate::graph::{Flow, Function, Library, NodeId, Port};
use crate::ops::{Attr, Class, Control, Impact, Operation};
use crate::support::{HashMap, limits};
use crate::tensor::DType;

/// Roughly what a node takes in memory.
const NODE_BYTES: usize = 512;
/// With more results than this, an effect is not looked for among them: one more control edge does no harm.
const MOST_RESULTS_SEARCHED: usize = 8;

/// By the index of a body's node, the first output of what stands for it in the caller.
struct Copies(Vec<Option<Port>>);

impl Copies {
    fn node(&self, original: NodeId) -> Option<NodeId> {
        Some(self.0[original.index()]?.node)
    }

    fn port(&self, original: Port) -> Option<Port> {
        let first = self.0[original.node.index()]?;
        Some(first.node.port(first.index + original.index))
    }
}

impl Editor<'_> {
    pub(super) fn inline(&mut self, call: NodeId, callee: &NameAttrList, args: &[Port]) -> Result<(), Skip> {
        let library = self.graph.shared_library();
        let function = library.get(&callee.name).or_keep("its function is not in the library")?;
        let (body, bindings) = (function.body(), Bindings::new(function, callee));
        self.check_inlinable(call, function, args)?;
        let is_bound = !function.is_template() || bindings.cover(body);
        Skip::unless(is_bound, "it gives no value for an attribute of its function")?;
        let is_lowered = self.graph[call].operation().is_lowered();
        let effects = effects_to_run(&library, function, is_lowered);
        Skip::unless(!hides_effect(function, &effects), "its function has an effect that no edge could wait for")?;
        // Names grow with each level, and a long one takes as much memory as a node.
        self.graph.count_inlined(body.len() * (1 + self.graph[call].name().len() / NODE_BYTES));

        let before: Vec<_> = self.graph[call].predecessors().collect();
        let awaited = if is_lowered { Vec::new() } else { self.arguments_to_await(function, args, &effects) };
        let gate = self.gate(call, awaited);
        let copies = self.copy_body(call, function, args, gate, &bindings);
        self.analysis.pass_on_overwritten(call, &self.touched);
        let results: Vec<_> = function.results().filter_map(|result| copies.port(result)).collect();
        let effects = effects.into_iter().filter_map(|effect| copies.node(effect)).collect();
        let was_read = self.graph[call].use_count() > 0;
        self.turn_into_holder(call, function, results, effects, gate);
        self.graph.remove_orphans(self.touched.iter().copied().chain(before).chain(was_read.then_some(call)));
        if self.graph.get(call).is_some() {
            self.touched.push(call);
            // If it cannot go, it stays as a plain identity.
            self.bypass(call).ok();
        }
        Ok(())
    }

    fn copy_body(
        &mut self,
        call: NodeId,
        function: &Function,
        args: &[Port],
        gate: Option<NodeId>,
        bindings: &Bindings,
    ) -> Copies {
        let (body, prefix) = (function.body(), self.graph[call].name().to_owned());
        let mut copies = Copies(vec![None; body.id_bound()]);
        for (&arg, &given) in function.args().iter().zip(args) {
            copies.0[arg.index()] = Some(given);
            // A call reads a reference once, as it starts.
            if (gate.is_some() || self.graph[given.node].operation().gives_ref())
                && let Some(dtype) = self.dtype_at_border(given, body[arg].attr("T").and_then(Attr::dtype))
            {
                let name = format!("{prefix}/{}", body[arg].name());
                let id = self.graph.add(&name, Operation::new("Identity").with("T", dtype), [given]);
                gate.into_iter().for_each(|gate| self.graph.add_control(id, gate));
                self.touched.push(id);
                copies.0[arg.index()] = Some(id.into());
            }
        }
        let mut pairs = Vec::with_capacity(body.len());
        for id in body.execution_order().into_iter().filter(|&id| !body[id].is_a(Class::Border)) {
            let copy = self.graph.add_copy(&format!("{prefix}/{}", body[id].name()), &body[id]);
            self.specialize(copy, bindings, &prefix);
            copies.0[id.index()] = Some(copy.into());
            pairs.push((&body[id], copy));
        }
        for (original, copy) in pairs {
            self.graph.set_inputs(copy, original.inputs().filter_map(|input| copies.port(input)));
            for control in original.controls() {
                let Some(source) = copies.port(control.into()) else { continue };
                let is_argument = body[control].op() == "_Arg";
                let wait = if is_argument { Wait::for_port(self.view(), source) } else { Wait::Node(source.node) };
                let control = match wait {
                    Wait::Output(port) => self.add_pivot(port),
                    Wait::Node(node) => node,
                };
                self.graph.add_control(copy, control);
            }
            if let (Some(gate), None) = (gate, original.predecessor(0)) {
                self.graph.add_control(copy, gate);
            }
            self.touched.push(copy);
        }
        copies
    }

    /// The call stays, as the node that hands out the results once the body's effects are done.
    fn turn_into_holder(
        &mut self,
        call: NodeId,
        function: &Function,
        mut results: Vec<Port>,
        effects: Vec<NodeId>,
        gate: Option<NodeId>,
    ) {
        let operation = self.graph[call].operation().clone();
        let is_branch = matches!(operation.control(), Some(Control::Branch { .. }));
        if is_branch && operation.is_lowered() && self.graph[call].use_count() > 0 {
            // As in TensorFlow, a reader waits for its own result alone, and a control edge for none.
            for used in self.graph[call].uses().to_vec() {
                if let Some(&result) = results.get(self.graph.source(used).index as usize) {
                    self.graph.set_source(used, result);
                }
            }
            if !self.graph[call].is_pinned() || self.graph.is_function_body() {
                results.clear();
            }
        }
        self.graph.disconnect(call);
        self.graph.set_inputs(call, results.iter().copied());
        for effect in effects {
            let is_result = results.len() <= MOST_RESULTS_SEARCHED
                && results.iter().any(|&result| Wait::for_port(self.view(), result) == Wait::Node(effect));
            // An effect in one of the body's own branches may be dead, which would kill the results.
            if !is_result && self.is_live_with(effect, gate) {
                self.graph.add_control(call, effect);
            }
        }
        if let Some(gate) = gate
            && results.is_empty()
        {
            self.graph.add_control(call, gate);
        }
        let holder = self.result_holder(&operation, function, &results);
        self.graph.set_operation(call, holder);
        self.analysis.forget(call);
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

    /// A call that is not lowered starts once all of its arguments are there. That matters for those that come
    /// after an effect which the body could disturb or see, or which would otherwise not be run.
    fn arguments_to_await(&self, function: &Function, args: &[Port], effects: &[NodeId]) -> Vec<Port> {
        let (view, body) = (self.view(), function.body());
        let weakest_that_matters = match view.library().impact_of_function(function.name()) {
            Impact::Nothing => None,
            Impact::Reads | Impact::Acts => Some(Impact::Writes),
            Impact::Writes | Impact::Overwrites => Some(Impact::Reads),
        };
        let mut is_read = None;
        let mut awaited = Vec::new();
        for (arg, &given) in function.args().iter().zip(args) {
            let before = view.port_place(given).impact();
            let conflicts = weakest_that_matters.is_some_and(|weakest| before >= weakest);
            let would_be_lost = before >= Impact::Acts && {
                let ends = function.results().map(|result| result.node).chain(effects.iter().copied());
                !is_read.get_or_insert_with(|| body.upstream(ends, |id| !body[id].operation().is_lowered()))
                    [arg.index()]
            };
            if conflicts || would_be_lost {
                awaited.push(given);
            }
        }
        awaited
    }

    /// A node that is live when the call is, and done when the call may start. A call that is always live and waits
    /// for nothing that matters needs none.
    fn gate(&mut self, call: NodeId, awaited: Vec<Port>) -> Option<NodeId> {
        let view = self.view();
        let node = &view[call];
        let choosers = node.operation().control().map_or(0, |control| control.first_argument());
        let conditional = node.inputs().filter(|&port| view.port_place(port).scope != Scope::ALWAYS);
        let inputs = node.inputs().take(choosers).chain(conditional).chain(awaited);
        let waits = node.controls().map(Wait::Node).chain(inputs.map(|port| Wait::for_port(view, port)));
        let waits = Guarantee::of(view, []).missing_behind(waits);
        if waits.is_empty() {
            return None;
        }
        let gate = self.graph.add(&format!("{}/start", node.name()), Operation::new("NoOp"), []);
        for wait in waits {
            let control = self.control_for(wait, gate);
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
    fn specialize(&mut self, copy: NodeId, bindings: &Bindings, prefix: &str) {
        let node = &self.graph[copy];
        let mut changes = bindings.filled_in(node).unwrap_or_default();
        if node.is(Flow::Enter)
            && let Some(frame) = node.attr("frame_name").and_then(Attr::string)
        {
            changes.push(("frame_name".into(), format!("{prefix}/{frame}").as_str().into()));
        }
        let attrs = self.graph.operation_mut(copy).attrs_mut();
        changes.into_iter().for_each(|(name, value)| attrs.set(&name, value));
        attrs.remove("_class");
    }

    /// The declared type saves looking into nested calls. But freezing may have put a value in a handle's place.
    fn dtype_at_border(&self, port: Port, declared: Option<DType>) -> Option<DType> {
        match declared {
            Some(dtype) if dtype != DType::RESOURCE => Some(dtype.without_ref()),
            _ => self.view().dtype(port).or(declared),
        }
    }

    fn result_holder(&self, call: &Operation, function: &Function, results: &[Port]) -> Operation {
        let declared =
            call.output_dtypes().or_else(|| call.dtypes(&function.signature().output_arg)).unwrap_or_default();
        let dtypes = results.iter().zip(declared).filter_map(|(&port, declared)| self.dtype_at_border(port, declared));
        match dtypes.collect::<Vec<_>>() {
            none if none.is_empty() => Operation::new("NoOp"),
            one if one.len() == 1 => Operation::new("Identity").with("T", one[0]),
            several => Operation::new("IdentityN").with("T", several),
        }
    }
}

/// A function runs its effects whether or not a result needs them, but once lowered only those that it declares.
/// Reading a variable is none that anyone could see.
fn effects_to_run(library: &Library, function: &Function, is_lowered: bool) -> Vec<NodeId> {
    let mut effects: Vec<_> = function.control_results().collect();
    if !is_lowered {
        let acting = function.body().nodes().filter(|(_, node)| library.impact(node) >= Impact::Acts);
        effects.extend(acting.map(|(id, _)| id));
    }
    effects
}

/// Whether an effect lies in one of the body's own branches or loops, and nothing outside those waits for it.
fn hides_effect(function: &Function, effects: &[NodeId]) -> bool {
    let body = function.body();
    if effects.is_empty() || body.nodes().all(|(_, node)| node.flow().is_none()) {
        return false;
    }
    let analysis = Analysis::default();
    let (outside, inside): (Vec<_>, Vec<_>) =
        effects.iter().partition(|&&id| analysis.view(body).place(id).scope == Scope::ALWAYS);
    let is_awaited = body.upstream(function.results().map(|result| result.node).chain(outside), |_| true);
    inside.into_iter().any(|id: NodeId| !is_awaited[id.index()])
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
