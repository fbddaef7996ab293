//! Walks over the graph. None recurses, since a chain may be a million nodes long.

use super::{Flow, Graph, NodeId};

#[derive(Clone, Copy, PartialEq)]
enum Visit {
    NotYet,
    OnPath,
    Done,
}

impl Graph {
    /// Whether the edge takes a value round a loop. No other edge may close a cycle.
    pub(crate) fn is_back_edge(&self, source: NodeId, reader: NodeId) -> bool {
        self[reader].is(Flow::Merge) && self[source].is(Flow::NextIteration)
    }

    /// Every node, after all that it reads or waits for, back edges aside. An order that is already so stays.
    pub fn execution_order(&self) -> Vec<NodeId> {
        self.order_and_cycle().0
    }

    /// Has the graph written in execution order. Any edit of its edges has the same effect.
    pub(crate) fn sort(&mut self) {
        self.state.revision += u64::from(!self.state.sorted);
        self.state.sorted = true;
    }

    /// The order in which nodes are written.
    pub(crate) fn file_order(&self) -> Vec<NodeId> {
        if self.state.sorted { self.execution_order() } else { self.ids() }
    }

    /// The execution order, and the first cycle met, if any, in the direction of its data.
    pub(super) fn order_and_cycle(&self) -> (Vec<NodeId>, Option<Vec<NodeId>>) {
        let mut visits = vec![Visit::NotYet; self.id_bound()];
        let (mut order, mut cycle) = (Vec::with_capacity(self.len()), None);
        let mut path: Vec<(NodeId, usize)> = Vec::new();
        for (start, _) in self.nodes() {
            if visits[start.index()] == Visit::NotYet {
                path.push((start, 0));
            }
            while let Some((id, next)) = path.last_mut() {
                let id = *id;
                visits[id.index()] = Visit::OnPath;
                let Some(source) = self[id].predecessor(*next) else {
                    visits[id.index()] = Visit::Done;
                    order.push(id);
                    path.pop();
                    continue;
                };
                *next += 1;
                match visits[source.index()] {
                    Visit::Done => {}
                    _ if self.is_back_edge(source, id) => {}
                    Visit::NotYet => path.push((source, 0)),
                    Visit::OnPath => {
                        let readers = || path.iter().rev().map(|&(id, _)| id).take_while(|&id| id != source);
                        cycle.get_or_insert_with(|| std::iter::once(source).chain(readers()).collect());
                    }
                }
            }
        }
        (order, cycle)
    }

    /// By [`NodeId::index`], whether a node is one of `roots` or one of them depends on it. The walk goes on
    /// from a node only if `enter` says so.
    pub(crate) fn upstream(
        &self,
        roots: impl IntoIterator<Item = NodeId>,
        enter: impl Fn(NodeId) -> bool,
    ) -> Vec<bool> {
        let mut reached = vec![false; self.id_bound()];
        let mut pending: Vec<_> = roots.into_iter().collect();
        while let Some(id) = pending.pop() {
            if !std::mem::replace(&mut reached[id.index()], true) && enter(id) {
                pending.extend(self[id].predecessors().filter(|source| !reached[source.index()]));
            }
        }
        reached
    }
}
