//! The branch in which each node runs.
//!
//! `analysis` may take two equal conditions for different ones, which only costs it a rewrite. Raising needs the exact
//! nest, and needs it while nodes move into functions, so it keeps this smaller tree.

use crate::graph::{Flow, Graph, NodeId, Port};
use crate::ops::Chooser;
use crate::support::{HashMap, limits};
use crate::tensor::{DType, Tensor};

/// Nothing this deep can be raised, and stopping here keeps the search for an ancestor short.
const DEEPEST: usize = 2 * limits::NESTING;

/// The top of the graph or of a loop's frame, or a branch. Its nodes are live together.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Region(usize);

/// What some `Switch`es decide alike.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Test {
    /// Where they run.
    pub region: Region,
    /// Only tells tests apart: the node may be gone.
    predicate: Port,
    pub branches: u32,
    pub is_indexed: bool,
}

impl Test {
    pub fn steers_loop(self, graph: &Graph) -> bool {
        graph.get(self.predicate.node).is_some_and(|node| node.is(Flow::LoopCond))
    }

    /// The predicate's value in a branch. The last of a `_SwitchN` takes any index that is out of range.
    pub fn value_in(self, taken: u32) -> Option<Tensor> {
        match self.chooser() {
            Chooser::Predicate => Some(Tensor::scalar(taken == 1)),
            Chooser::Index => (taken + 1 < self.branches).then(|| Tensor::scalar(taken as i32)),
        }
    }

    pub fn chooser(self) -> Chooser {
        if self.is_indexed { Chooser::Index } else { Chooser::Predicate }
    }
}

#[derive(Clone, Copy, Default)]
struct Entry {
    /// `None` for a top, and for a region whose condition is no single branch.
    branch: Option<(Test, u32)>,
    depth: usize,
}

pub(super) struct Regions {
    entries: Vec<Entry>,
    /// How many of the entries are tops: the graph's, then each frame's.
    tops: usize,
    /// The first branch of each test. The others follow it.
    first_branches: HashMap<Test, Region>,
    homes: HashMap<NodeId, Region>,
    tests: HashMap<NodeId, Test>,
    /// The tensor that a node only passes on.
    origins: HashMap<NodeId, Port>,
    /// Folding may give each `Switch` of a cond its own copy of a constant predicate.
    constants: HashMap<(DType, Vec<u8>), Port>,
}

impl Regions {
    const TOP: Region = Region(0);

    pub fn new(frames: usize) -> Self {
        Self {
            entries: vec![Entry::default(); frames + 1],
            tops: frames + 1,
            first_branches: HashMap::default(),
            homes: HashMap::default(),
            tests: HashMap::default(),
            origins: HashMap::default(),
            constants: HashMap::default(),
        }
    }

    /// Where a loop's condition runs. Its body is a branch of that.
    pub fn top_of(frame: usize) -> Region {
        Region(frame + 1)
    }

    pub fn of(&self, id: NodeId) -> Region {
        self.homes.get(&id).copied().unwrap_or(Self::TOP)
    }

    pub fn of_port(&self, port: Port) -> Region {
        self.test(port.node).map_or(self.of(port.node), |test| self.child(test, port.index))
    }

    /// What a `Switch` decides.
    pub fn test(&self, switch: NodeId) -> Option<Test> {
        self.tests.get(&switch).copied()
    }

    pub fn child(&self, test: Test, taken: u32) -> Region {
        Region(self.first_branches[&test].0 + taken as usize)
    }

    /// The test and the outcome that make a region live.
    pub fn branch(&self, region: Region) -> Option<(Test, u32)> {
        self.entries[region.0].branch
    }

    pub fn depth(&self, region: Region) -> usize {
        self.entries[region.0].depth
    }

    /// Whether `inner` is `outer` or lies in it.
    pub fn is_within(&self, mut inner: Region, outer: Region) -> bool {
        // Edges never cross frames, so a top is above all that it is compared with.
        if outer.0 < self.tops {
            return true;
        }
        while let Some((test, _)) = self.branch(inner)
            && self.entries[inner.0].depth > self.entries[outer.0].depth
        {
            inner = test.region;
        }
        inner == outer
    }

    /// The innermost region among those of a node's edges, if the others are around it.
    pub fn of_edges(&self, graph: &Graph, id: NodeId) -> Option<Region> {
        let node = &graph[id];
        let mut edges = node.inputs().map(|port| self.of_port(port)).chain(node.controls().map(|it| self.of(it)));
        let first = edges.next().unwrap_or(Self::TOP);
        edges.try_fold(first, |one, other| match (self.is_within(one, other), self.is_within(other, one)) {
            (true, _) => Some(one),
            (_, true) => Some(other),
            _ => None,
        })
    }

    pub fn place_by_edges(&mut self, graph: &Graph, id: NodeId) {
        match self.of_edges(graph, id).filter(|region| self.entries[region.0].depth < DEEPEST) {
            Some(region) => self.place(graph, id, region),
            None => {
                self.place_apart(id);
                self.place(graph, id, self.of(id));
            }
        }
    }

    /// Gives a node a region of its own: when it is live is not known.
    pub fn place_apart(&mut self, id: NodeId) {
        self.homes.insert(id, Region(self.entries.len()));
        self.entries.push(Entry::default());
    }

    pub fn place(&mut self, graph: &Graph, id: NodeId, region: Region) {
        self.homes.insert(id, region);
        let node = &graph[id];
        let passes_on = node.operation().is_steady_carrier();
        if let Some(input) = node.input(0)
            && passes_on
            && !node.is_fed()
            && !graph[input.node].operation().gives_ref()
        {
            self.inherit_origin(id, input);
        }
        if let (Some(Flow::Switch), Some([_, predicate])) = (node.flow(), node.exact_inputs()) {
            let branches = node.operation().output_count().unwrap_or(0) as u32;
            let predicate = self.predicate(graph, predicate);
            let test = Test { region, predicate, branches, is_indexed: node.op() == "_SwitchN" };
            if branches > 0 {
                self.add_switch(id, test);
            }
        }
    }

    pub fn add_switch(&mut self, switch: NodeId, test: Test) {
        self.homes.insert(switch, test.region);
        self.tests.insert(switch, test);
        if !self.first_branches.contains_key(&test) {
            self.first_branches.insert(test, Region(self.entries.len()));
            let depth = self.entries[test.region.0].depth + 1;
            self.entries.extend((0..test.branches).map(|taken| Entry { branch: Some((test, taken)), depth }));
        }
    }

    /// Notes that a node gives the value of `source`.
    pub fn inherit_origin(&mut self, id: NodeId, source: Port) {
        self.origins.insert(id, self.origin(source));
    }

    fn origin(&self, port: Port) -> Port {
        self.origins.get(&port.node).copied().unwrap_or(port)
    }

    fn predicate(&mut self, graph: &Graph, port: Port) -> Port {
        let origin = self.origin(port);
        let value = || graph.get(origin.node)?.constant().filter(|value| value.len() == 1);
        match value().and_then(|value| Some((value.dtype(), value.first_bytes()?))) {
            Some(value) => *self.constants.entry(value).or_insert(origin),
            None => origin,
        }
    }
}
