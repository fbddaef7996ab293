//! Edits of what a node is marked with. They need no analysis, so they reach every function.

use super::decode::COLOCATION_ATTR;
use super::{Graph, NodeId};
use crate::Result;
use crate::ops::{Attr, Class};
use crate::support::interrupt;

impl Graph {
    /// Runs `edit` on each node that the file holds. Unlike [`Self::edit_with_bodies`] it includes templates and
    /// functions that nothing calls.
    pub(crate) fn edit_each_node(&mut self, mut edit: impl FnMut(&mut Self, NodeId)) -> Result<()> {
        let mut edit_body = |body: &mut Self| -> Result<()> {
            for id in body.ids() {
                interrupt::check()?;
                if !(body.is_function_body() && body[id].is_a(Class::Border)) {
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
}
