use std::cell::RefCell;

use crate::graph::{Graph, NodeId};

/// Which edges an answer depends on. Back edges never count.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Edges {
    Data,
    All,
}

/// One answer per node, each computed after those that it depends on, without recursion.
pub(super) struct Memo<T>(RefCell<Vec<Option<T>>>);

impl<T> Default for Memo<T> {
    fn default() -> Self {
        Self(RefCell::default())
    }
}

impl<T: Clone> Memo<T> {
    pub fn known(&self, id: NodeId) -> Option<T> {
        self.0.borrow().get(id.index())?.clone()
    }

    pub fn forget(&self, id: NodeId) {
        if let Some(answer) = self.0.borrow_mut().get_mut(id.index()) {
            *answer = None;
        }
    }

    /// When `compute` is called for a node, [`Self::known`] has the answers that it depends on.
    pub fn get(&self, graph: &Graph, id: NodeId, edges: Edges, compute: impl Fn(NodeId) -> T) -> T {
        if let Some(answer) = self.known(id) {
            return answer;
        }
        self.0.borrow_mut().resize_with(graph.id_bound(), || None);
        let mut path = smallvec::SmallVec::<[_; 8]>::from_elem((id, 0), 1);
        while let Some(&mut (reader, ref mut next)) = path.last_mut() {
            let node = &graph[reader];
            let is_followed = edges == Edges::All || *next < node.inputs().len();
            let source = if is_followed { node.predecessor(*next) } else { None };
            *next += 1;
            match source {
                // A longer path has gone round a cycle, which only a broken graph has.
                Some(source) if path.len() <= graph.len() => {
                    if self.0.borrow()[source.index()].is_none() && !graph.is_back_edge(source, reader) {
                        path.push((source, 0));
                    }
                }
                _ => {
                    let answer = compute(reader);
                    self.0.borrow_mut()[reader.index()] = Some(answer);
                    path.pop();
                }
            }
        }
        self.known(id).expect("the walk ends at the node where it began")
    }
}
