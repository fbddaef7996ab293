//! Cuts short the search for what a node waits for.

use crate::graph::{Graph, NodeId};
use crate::support::HashSet;

/// Nodes are numbered in execution order. Both tables go by [`NodeId::index`].
pub(super) struct Timeline {
    times: Vec<usize>,
    /// The latest time of a node and all that it waits for. Round a loop, that may be later than its own.
    latest: Vec<Option<usize>>,
}

impl Timeline {
    pub fn new(graph: &Graph) -> Self {
        let (mut times, mut latest) = (vec![0; graph.id_bound()], vec![None; graph.id_bound()]);
        for (time, start) in graph.execution_order().into_iter().enumerate().rev() {
            times[start.index()] = time;
            let mut pending = vec![start];
            while let Some(id) = pending.pop() {
                if latest[id.index()].is_none() {
                    latest[id.index()] = Some(time);
                    pending.extend(graph[id].uses().iter().map(|used| used.node).chain(graph[id].control_users()));
                }
            }
        }
        Self { times, latest }
    }

    pub fn time(&self, id: NodeId) -> usize {
        self.times[id.index()]
    }

    /// False if the node waits for nothing of this time or later.
    pub fn may_follow(&self, id: NodeId, time: usize) -> bool {
        self.latest[id.index()] >= Some(time)
    }

    /// Whether `later` waits for `earlier`, or is that node.
    pub fn follows(&self, graph: &Graph, later: NodeId, earlier: NodeId) -> bool {
        let (mut seen, mut pending) = (HashSet::default(), vec![later]);
        while let Some(id) = pending.pop() {
            if id == earlier {
                return true;
            }
            if self.may_follow(id, self.time(earlier)) && seen.insert(id) {
                pending.extend(graph[id].predecessors());
            }
        }
        false
    }
}
