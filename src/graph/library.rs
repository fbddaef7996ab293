//! The functions that a graph's nodes can call.

use std::sync::Arc;

use bytes::Bytes;
use prost::Message;
use smol_str::SmolStr;
use tensorflow_protos::{FunctionDefLibrary, GradientDef, NameAttrList, RegisteredGradient};

use super::effects::{KnownImpacts, Surroundings};
use super::function::decode_signature;
use super::{Encoded, Function, Graph, Node};
use crate::Result;
use crate::ops::{Attr, Control};
use crate::support::wire::{self, WireError};
use crate::support::{HashMap, HashSet, IndexMap, limits};

const FUNCTION_FIELD: u32 = 1;
const GRADIENT_FIELD: u32 = 2;
const REGISTERED_GRADIENT_FIELD: u32 = 3;

#[derive(Clone, Default)]
pub(crate) struct Library {
    functions: IndexMap<SmolStr, Arc<Function>>,
    /// Gradients and unknown fields.
    other_fields: Vec<Bytes>,
    /// Whether the file had a library, even an empty one.
    was_present: bool,
    pub(super) impacts: KnownImpacts,
}

impl Library {
    /// Protobuf merges a field that occurs more than once, hence several parts.
    pub(super) fn decode(parts: &[Bytes]) -> Result<Self, WireError> {
        let mut library = Self { was_present: !parts.is_empty(), ..Self::default() };
        let mut functions = Vec::new();
        for part in parts {
            for field in wire::fields(part) {
                let field = field?;
                match field.number {
                    FUNCTION_FIELD => {
                        functions.push((part.slice_ref(field.bytes()?), decode_signature(field.bytes()?)?))
                    }
                    _ => library.other_fields.push(part.slice_ref(field.raw)),
                }
            }
        }
        let signatures = functions.iter().map(|(_, signature)| (signature.name.as_str(), signature)).collect();
        for (bytes, signature) in &functions {
            library.insert(Function::decode(bytes, signature, &signatures)?);
        }
        Ok(library)
    }

    pub(super) fn encode(&self) -> Option<Encoded> {
        let mut encoded = Encoded::default();
        self.functions().for_each(|function| encoded.put_message(FUNCTION_FIELD, &mut function.encode()));
        self.other_fields.iter().for_each(|field| encoded.put(field));
        (self.was_present || encoded.len() > 0).then_some(encoded)
    }

    pub fn get(&self, name: &str) -> Option<&Function> {
        self.functions.get(name).map(Arc::as_ref)
    }

    pub fn functions(&self) -> impl ExactSizeIterator<Item = &Function> {
        self.functions.values().map(Arc::as_ref)
    }

    /// Adds a function, or replaces the one of its name.
    pub fn insert(&mut self, function: Function) {
        self.impacts = KnownImpacts::default();
        self.functions.insert(function.name().into(), Arc::new(function));
    }

    /// Adds the functions and gradient entries of `other` that this library lacks.
    pub(super) fn absorb(&mut self, other: &Self) {
        self.impacts = KnownImpacts::default();
        for (name, function) in &other.functions {
            self.functions.entry(name.clone()).or_insert_with(|| function.clone());
        }
        let present: HashSet<_> = self.other_fields.iter().cloned().collect();
        self.other_fields.extend(other.other_fields.iter().filter(|field| !present.contains(*field)).cloned());
    }

    /// Renames a function, in its gradient entries too. Its callers are left to [`Graph::rename_op`].
    pub(super) fn rename(&mut self, old: &str, new: &str) {
        let Some(mut function) = self.functions.shift_remove(old).map(Arc::unwrap_or_clone) else { return };
        function.rename(new);
        self.insert(function);
        for field in self.other_fields.iter_mut().filter(|field| Self::gradient(field).is_some()) {
            let Ok(mut entry) = FunctionDefLibrary::decode(field.clone()) else { continue };
            let names = entry.gradient.iter_mut().flat_map(|it| [&mut it.function_name, &mut it.gradient_func]);
            let names = names.chain(entry.registered_gradients.iter_mut().map(|it| &mut it.gradient_func));
            names.filter(|name| *name == old).for_each(|name| new.clone_into(name));
            *field = entry.encode_to_vec().into();
        }
    }

    /// What a call, a branch or a loop runs.
    pub fn control(&self, node: &Node) -> Option<Control> {
        node.operation.control().or_else(|| self.called_by_op_name(node).map(Control::Call))
    }

    /// The function that a node plainly calls, with the attributes that it passes.
    pub fn callee(&self, node: &Node) -> Option<NameAttrList> {
        if let Control::Call(callee) = self.control(node)? { Some(callee) } else { None }
    }

    fn called_by_op_name(&self, node: &Node) -> Option<NameAttrList> {
        let name = self.get(node.op())?.name().to_owned();
        let attrs = node.operation.attrs().iter();
        let attr =
            attrs.map(|(name, attr)| (name.to_owned(), tensorflow_protos::AttrValue { value: attr.value() })).collect();
        Some(NameAttrList { name, attr })
    }

    /// The functions that a node calls or names, by their place in the library. A pure op has none.
    fn callees(&self, node: &Node) -> Vec<usize> {
        if node.operation.is_pure() {
            return Vec::new();
        }
        let mut found: Vec<_> = self.functions.get_index_of(node.op()).into_iter().collect();
        let mut named: Vec<NameAttrList> = node.operation.named_functions().collect();
        while let Some(function) = named.pop() {
            found.extend(self.functions.get_index_of(function.name.as_str()));
            let values = function.attr.into_values().filter_map(|attr| attr.value);
            named.extend(values.flat_map(|value| Attr::from_value(value).functions()));
        }
        found
    }

    /// Each function that a node calls or names.
    pub fn named_by(&self, node: &Node) -> impl Iterator<Item = &Function> {
        self.callees(node).into_iter().map(|index| self.functions[index].as_ref())
    }

    fn callees_of(&self, body: &Graph) -> Vec<usize> {
        body.nodes().flat_map(|(_, node)| self.callees(node)).collect()
    }

    /// Recursion, or calls nested past the limit.
    pub(super) fn call_problem(&self) -> Option<String> {
        let callees: Vec<_> = self.functions().map(|function| self.callees_of(function.body())).collect();
        let mut depths = vec![None; callees.len()];
        (0..callees.len()).find_map(|start| self.call_depth(start, &callees, &mut depths, &mut Vec::new()).err())
    }

    /// Recursive, but never deeper than the limit that it checks.
    fn call_depth(
        &self,
        function: usize,
        callees: &[Vec<usize>],
        depths: &mut [Option<usize>],
        path: &mut Vec<usize>,
    ) -> Result<usize, String> {
        let name = |&index: &usize| self.functions[index].name();
        if let Some(start) = path.iter().position(|&caller| caller == function) {
            let cycle: Vec<_> = path[start..].iter().chain([&function]).map(name).collect();
            return Err(format!("function `{}` is recursive ({}); use a loop instead", cycle[0], cycle.join(" -> ")));
        }
        if path.len() + depths[function].unwrap_or(1) > limits::NESTING {
            let outermost = name(path.first().unwrap_or(&function));
            return Err(format!("calls in function `{outermost}` nest past the limit of {}", limits::NESTING));
        }
        if let Some(depth) = depths[function] {
            return Ok(depth);
        }
        path.push(function);
        let mut below = 0;
        for &callee in &callees[function] {
            below = below.max(self.call_depth(callee, callees, depths, path)?);
        }
        path.pop();
        Ok(*depths[function].insert(below + 1))
    }

    /// The function that a gradient entry is for, if it says, and the function that is the gradient.
    fn gradient(field: &[u8]) -> Option<(Option<String>, String)> {
        let field = wire::fields(field).next()?.ok()?;
        let bytes = field.bytes().ok()?;
        match field.number {
            GRADIENT_FIELD => GradientDef::decode(bytes).ok().map(|it| (Some(it.function_name), it.gradient_func)),
            REGISTERED_GRADIENT_FIELD => RegisteredGradient::decode(bytes).ok().map(|it| (None, it.gradient_func)),
            _ => None,
        }
    }
}

impl Graph {
    pub(crate) fn library(&self) -> &Library {
        &self.state.library
    }

    /// A handle that stays valid while the graph is edited.
    pub(crate) fn shared_library(&self) -> Arc<Library> {
        self.state.library.clone()
    }

    /// A graph with no nodes yet that can call the same functions.
    pub(crate) fn with_same_library(&self) -> Self {
        let mut graph = Self { producer: self.producer, ..Self::default() };
        graph.state.library = self.shared_library();
        graph
    }

    pub(crate) fn library_mut(&mut self) -> &mut Library {
        self.state.revision += 1;
        Arc::make_mut(&mut self.state.library)
    }

    /// This graph, then the body of each function.
    pub(crate) fn with_bodies(&self) -> impl Iterator<Item = &Self> {
        std::iter::once(self).chain(self.library().functions().map(Function::body))
    }

    /// The names of the functions that the graph's nodes can reach, with their gradients.
    pub(crate) fn called_functions(&self) -> HashSet<SmolStr> {
        let library = self.library();
        if library.functions.is_empty() {
            return HashSet::default();
        }
        let gradients = library.other_fields.iter().filter_map(|field| Library::gradient(field));
        let gradients: HashMap<_, _> =
            gradients.filter_map(|(function, gradient)| Some((function?, gradient))).collect();
        let (mut called, mut pending) = (HashSet::default(), library.callees_of(self));
        while let Some(index) = pending.pop() {
            let function = &library.functions[index];
            if called.insert(function.name().into()) {
                pending.extend(library.callees_of(function.body()));
                pending
                    .extend(gradients.get(function.name()).and_then(|it| library.functions.get_index_of(it.as_str())));
            }
        }
        called
    }

    /// Removes the functions that nothing calls and that `may_go` accepts, and their gradient entries.
    pub(crate) fn remove_uncalled_functions(&mut self, may_go: impl Fn(&str) -> bool) {
        let called = self.called_functions();
        let names = self.library().functions.keys();
        let gone: HashSet<_> = names.filter(|&name| !called.contains(name) && may_go(name)).cloned().collect();
        if !gone.is_empty() {
            let library = self.library_mut();
            library.functions.retain(|name, _| !gone.contains(name));
            library.other_fields.retain(|field| {
                Library::gradient(field).is_none_or(|(function, gradient)| {
                    !function.into_iter().chain([gradient]).any(|name| gone.contains(name.as_str()))
                })
            });
        }
    }

    /// Runs `edit` on this graph, then on the body of each function that it still calls, each with the library and
    /// its surroundings at hand. Templates are left out, as their attributes are not known. Functions whose last
    /// caller went, go.
    pub(crate) fn edit_with_bodies(&mut self, mut edit: impl FnMut(&mut Self) -> Result<()>) -> Result<()> {
        // Finding the called functions reads the whole library, so it is done again only after a change.
        let (called_before, revision) = (self.called_functions(), self.revision());
        edit(self)?;
        let called_now = (self.revision() != revision).then(|| self.called_functions());
        let (library, called) = (self.shared_library(), called_now.as_ref().unwrap_or(&called_before));
        let known = self.surroundings_of_functions();
        let editable = library.functions().filter(|it| called.contains(it.name()) && !it.is_template());
        let editable: Vec<_> = editable.map(|it| (it, known.get(it.name()).copied().unwrap_or_default())).collect();
        for (function, surroundings) in editable {
            let mut edited = function.clone();
            let body = edited.body_mut();
            (body.state.library, body.state.inlined_nodes) = (library.clone(), self.state.inlined_nodes);
            body.state.surroundings = surroundings;
            edit(body).map_err(|error| error.within(format_args!("in function `{}`", function.name())))?;
            (body.state.library, self.state.inlined_nodes) = (Arc::default(), body.state.inlined_nodes);
            body.state.surroundings = Surroundings::default();
            if body.revision() != function.body().revision() {
                self.library_mut().insert(edited);
            }
        }
        if self.revision() != revision {
            self.remove_uncalled_functions(|name| called_before.contains(name));
        }
        Ok(())
    }
}
