//! Finds the flags, and the nodes that they control.

use super::{Inventory, Item, Role};
use crate::analysis::{FlagKind, deciders};
use crate::graph::Flow;
use crate::ops::Class;

impl Inventory<'_> {
    pub(super) fn mark_flags(&mut self) {
        let graph = self.graph;
        for decider in deciders(graph) {
            let index = self.item_of(decider.node);
            self.items[index].role = Role::Flag;
        }
        // How many of TensorFlow 1's branches each item is in, counted from the outermost that a flag decides.
        let mut depths = vec![0_usize; self.items.len()];
        let mut is_constant = vec![false; self.items.len()];
        for index in 0..self.items.len() {
            let item = &self.items[index];
            let node = item.node;
            is_constant[index] = node.operation().is_pure() && item.sources().all(|source| is_constant[source]);
            // `deciders` does not see a flag that only decides something in a function.
            let may_be_flag = node.is_placeholder() && FlagKind::of(graph, node) == Some(FlagKind::Bool);
            let flag =
                if item.role == Role::Flag || may_be_flag { Some(index) } else { self.flag_behind(item, &is_constant) };

            let predicate = match node.flow() {
                Some(Flow::Switch) => item.sources().nth(1),
                _ if node.is_a(Class::Branch) => item.sources().next(),
                _ => None,
            };
            let decider = predicate.and_then(|predicate| self.items[predicate].flag);
            let around = item.edges.iter().map(|edge| depths[edge.source]).max().unwrap_or(0);
            let starts_loop = item.sources().any(|source| source > index);
            depths[index] = match node.flow() {
                Some(Flow::Switch) if decider.is_some() || around > 0 => around + 1,
                Some(Flow::Merge | Flow::Exit) if !starts_loop => around.saturating_sub(1),
                _ => around,
            };
            let is_controlled = decider.is_some() || around > 0 || self.is_in_decided_function(item);
            (self.items[index].flag, self.items[index].is_controlled) = (flag, is_controlled);
            if let Some(decider) = decider {
                self.items[decider].role = Role::Flag;
            }
        }
        for index in 0..self.items.len() {
            self.items[index].flag = self.items[index].flag.filter(|&flag| self.items[flag].role == Role::Flag);
        }
    }

    fn flag_behind(&self, item: &Item, is_constant: &[bool]) -> Option<usize> {
        if item.node.operation().is_carrier() {
            return self.items[item.sources().next()?].flag;
        }
        let is_settled = |source: usize| is_constant[source] || self.items[source].flag.is_some();
        if !item.node.operation().is_pure() || !item.sources().all(is_settled) {
            return None;
        }
        item.sources().find_map(|source| self.items[source].flag)
    }

    fn is_in_decided_function(&self, item: &Item) -> bool {
        std::iter::successors(item.branch, |&branch| self.branches[branch].outer)
            .filter_map(|branch| self.branches[branch].predicate)
            .any(|predicate| self.items[predicate].flag.is_some())
    }
}
