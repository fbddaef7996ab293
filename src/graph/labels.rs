//! Edits of what a node is called or marked with. They need no analysis, so they reach every function.

use bytes::Bytes;

use super::decode::{graph_field, node_field};
use super::{Graph, NodeId};
use crate::Result;
use crate::support::{interrupt, wire};

fn is_field(field: &Bytes, number: u32) -> bool {
    wire::fields(field).flatten().any(|field| field.number == number)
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
