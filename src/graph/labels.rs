//! Edits of what a node is called or marked with. They need no analysis, so they reach every function.

use std::sync::Arc;

use bytes::Bytes;
use prost::Message;
use tensorflow_protos::attr_value::Value;
use tensorflow_protos::{GraphDef, OpDef};

use super::decode::{COLOCATION_ATTR, graph_field, node_field};
use super::function::spell_outputs;
use super::{Graph, NodeId};
use crate::Result;
use crate::ops::{Attr, Operation, lookup};
use crate::support::{interrupt, wire};

fn is_field(field: &Bytes, number: u32) -> bool {
    wire::fields(field).flatten().any(|field| field.number == number)
}

/// Recursive, but prost decodes no value that is nested deeply.
fn rename_references(value: &mut Value, old: &str, new: &str) {
    let functions = match value {
        Value::Func(function) => std::slice::from_mut(function),
        Value::List(list) => &mut list.func[..],
        _ => return,
    };
    for function in functions {
        if function.name == old {
            new.clone_into(&mut function.name);
        }
        let values = function.attr.values_mut().filter_map(|attr| attr.value.as_mut());
        values.for_each(|value| rename_references(value, old, new));
    }
}

impl Graph {
    /// Runs `edit` on each node that the file holds. Unlike [`Self::edit_with_bodies`] it includes templates and
    /// functions that nothing calls.
    pub(crate) fn edit_each_node(&mut self, mut edit: impl FnMut(&mut Self, NodeId)) -> Result<()> {
        let mut edit_body = |body: &mut Self| -> Result<()> {
            for id in body.ids() {
                interrupt::check()?;
                if !(body.is_function_body() && matches!(body[id].op(), "_Arg" | "_Retval")) {
                    edit(body, id);
                }
            }
            Ok(())
        };
        edit_body(self)?;
        for function in self.shared_library().functions() {
            let mut edited = function.clone();
            edit_body(edited.body_mut())?;
            if edited.body().revision() != function.body().revision() {
                self.library_mut().insert(edited);
            }
        }
        Ok(())
    }

    /// Removes an attribute and returns it. With `_class` go the node's colocations.
    pub(crate) fn remove_attr(&mut self, id: NodeId, name: &str) -> Option<Attr> {
        if name == COLOCATION_ATTR {
            self.node_mut(id).extras_mut().colocations.clear();
        }
        self.operation_mut(id).attrs_mut().remove(name)
    }

    /// Has all that name the op or function `old` name `new`. If nothing is called that yet, the function follows.
    pub(crate) fn rename_op(&mut self, old: &str, new: &str) -> Result<()> {
        if self.library().get(old).is_some() && self.library().get(new).is_none() && lookup(new).is_none() {
            self.library_mut().rename(old, new);
        }
        let library = self.shared_library();
        let signature = library.get(new).map(|function| function.signature()).or(lookup(new).map(|it| &it.signature));
        self.edit_each_node(|body, id| {
            if body[id].op() == old {
                body.change_op(id, new, signature);
            }
            let renamed = |(name, attr): (&str, &Attr)| {
                let before = attr.functions().first().and_then(|_| attr.value())?;
                let mut after = before.clone();
                rename_references(&mut after, old, new);
                (after != before).then(|| (name.to_owned(), Attr::from_value(after)))
            };
            for (name, attr) in body[id].operation.attrs().iter().filter_map(renamed).collect::<Vec<_>>() {
                body.operation_mut(id).attrs_mut().set(&name, attr);
            }
        })
    }

    /// A function body names outputs: as the new op does or, if that is unknown, as they were named.
    fn change_op(&mut self, id: NodeId, op: &str, signature: Option<&OpDef>) {
        let before = self[id].operation.clone();
        let after = Operation::with_attrs(op, before.attrs().clone());
        let spellings =
            signature.or(before.info().map(|info| &info.signature)).and_then(|it| spell_outputs(&after, it));
        if let Some(spellings) = spellings.filter(|_| self.is_function_body()) {
            // The outputs of an unknown op were numbered as they were met.
            for used in self[id].uses().to_vec() {
                let spelling = self[id].output_spelling(self.source(used).index);
                if let Some(index) = spelling.and_then(|spelling| spellings.get_index_of(spelling)) {
                    self.set_source(used, id.port(index as u32));
                }
            }
            self.node_mut(id).extras_mut().output_spellings = Some(Arc::new(spellings));
        }
        self.set_operation(id, after);
    }

    /// Says that the graph was written by no later TensorFlow than `version`, whose ops it may then hold.
    pub(crate) fn lower_producer(&mut self, version: i32) {
        self.producer = self.producer.min(version);
        for field in self.other_fields.iter_mut().filter(|field| is_field(field, graph_field::VERSIONS)) {
            if let Ok(mut graph) = GraphDef::decode(field.clone()) {
                graph.versions.get_or_insert_default().producer = self.producer;
                *field = graph.encode_to_vec().into();
            }
        }
    }

    /// Drops the stack traces, and the names that nodes had when they were made.
    pub(crate) fn remove_debug_info(&mut self) -> Result<()> {
        let is_debug_info = |field: &Bytes| is_field(field, node_field::DEBUG_INFO);
        self.edit_each_node(|body, id| {
            if body[id].extras.as_ref().is_some_and(|extras| extras.other_fields.iter().any(is_debug_info)) {
                body.node_mut(id).extras_mut().other_fields.retain(|field| !is_debug_info(field));
            }
        })?;
        self.other_fields.retain(|field| !is_field(field, graph_field::DEBUG_INFO));
        Ok(())
    }
}
