//! Gives weights, and whatever follows from them alone, to the first node that uses them. Their own names are no
//! guide: freezing often calls them `unknown_17`.

use super::{Inventory, Item, Role};
use crate::graph::Flow;
use crate::ops::Class;

impl Inventory<'_> {
    pub(super) fn find_owners(&mut self) {
        let mut is_fixed = vec![false; self.items.len()];
        for (index, item) in self.items.iter().enumerate() {
            is_fixed[index] = may_be_fixed(item) && item.sources().all(|source| is_fixed[source]);
        }
        self.claim_sources(&is_fixed);
        // What sets a variable up is read by nothing, and goes with the variable.
        for index in (0..self.items.len()).filter(|&index| is_fixed[index]) {
            let owned_source = self.items[index].sources().find(|&source| self.is_owned(source));
            if let Some(source) = owned_source
                && !self.is_owned(index)
            {
                self.items[index].owner = self.items[source].owner;
            }
        }
        self.claim_sources(&is_fixed);
    }

    /// Hands the fixed items that have no owner yet to the owner of their first reader.
    fn claim_sources(&mut self, is_fixed: &[bool]) {
        let is_free: Vec<_> = (0..self.items.len()).map(|index| is_fixed[index] && !self.is_owned(index)).collect();
        for index in (0..self.items.len()).rev() {
            if is_fixed[index] && !self.is_owned(index) {
                continue;
            }
            let owner = self.items[index].owner;
            for place in 0..self.items[index].edges.len() {
                let edge = self.items[index].edges[place];
                if edge.tensor.is_some() && is_free[edge.source] {
                    self.items[edge.source].owner = owner;
                }
            }
        }
    }

    fn is_owned(&self, index: usize) -> bool {
        self.items[index].owner != index
    }
}

/// Whether the item says nothing of the graph's structure, provided that its sources do not.
fn may_be_fixed(item: &Item) -> bool {
    let node = item.node;
    if item.role != Role::Plain || item.flops > 0 || node.is_placeholder() || node.is_a(Class::Dequeues) {
        return false;
    }
    if item.sources().next().is_none() {
        return node.op() == "Const" || node.is_variable() || node.is_a(Class::Table);
    }
    matches!(node.flow(), None | Some(Flow::Enter)) && node.operation().control().is_none()
}
