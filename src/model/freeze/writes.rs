//! Decides whether the writes to a variable can be left out.
//!
//! They can if no output depends on the variable, or if they happen only in a mode, such as training, that a flag
//! selects. Should an output read the new value in that mode, the write becomes a failure, not a wrong result.

use std::collections::VecDeque;
use std::ops::Range;

use super::calls::{CallGraph, CallKind, Site};
use super::flags::Flags;
use super::idle;
use super::timeline::Timeline;
use super::trace::{Role, Trace};
use crate::graph::{Flow, Graph, Node, NodeId, Port};
use crate::ops::Purity;
use crate::support::{HashMap, HashSet, interrupt};
use crate::{Error, Result};

/// What becomes of one variable's writes.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Fate {
    /// There are none, or no output depends on the variable.
    Unnoticed,
    /// They would only show in a later run with this flag.
    Dropped(NodeId),
    /// They would show in the same run with this flag.
    Failing(NodeId),
    /// This write shapes the outputs in any mode, in the way that the words say.
    Changing(Site, &'static str),
}

impl Fate {
    pub fn warning(self, graph: &Graph, variables: &[Port]) -> Option<String> {
        let (flag, outcome) = match self {
            Self::Unnoticed | Self::Changing(..) => return None,
            Self::Dropped(flag) => (graph[flag].name(), "no longer happen"),
            Self::Failing(flag) => (graph[flag].name(), "now make a run fail, as its outputs would need them"),
        };
        Some(format!("frozen: {}. The updates that `{flag}` selects {outcome}", graph.list_ports(variables)))
    }
}

pub(super) struct Judge<'a> {
    calls: &'a CallGraph<'a>,
    flags: &'a Flags,
    /// The nodes whose values can reach an output, once all writes are gone.
    relevant: HashSet<Site>,
    /// For each scope. Like `relevant`, it is worked out only if there are writes.
    timelines: Vec<Timeline>,
}

impl<'a> Judge<'a> {
    pub fn new(calls: &'a CallGraph<'a>, flags: &'a Flags, traces: &[&Trace]) -> Self {
        let writes = traces.iter().flat_map(|trace| trace.with_role(Role::Writes));
        let writes: HashSet<Site> = writes.map(|write| write.site).collect();
        if writes.is_empty() {
            return Self { calls, flags, relevant: HashSet::default(), timelines: Vec::new() };
        }
        let timelines = (0..calls.count()).map(|scope| Timeline::new(calls.body(scope))).collect();
        Self { calls, flags, relevant: relevant_nodes(calls, traces, &writes), timelines }
    }

    /// `traces` are those of the nodes that share the variable `name`.
    pub fn fate(&self, name: &str, traces: &[&Trace]) -> Result<Fate> {
        let with_role = |role| traces.iter().flat_map(move |trace| trace.with_role(role));
        if let Some(access) = with_role(Role::Unknown).next() {
            return Err(Error::Graph(format!(
                "cannot freeze the variable `{name}`: the outputs depend on {}, which needs it to be a variable; choose \
                 --outputs that do not, or export the model with this state as an input and an output",
                self.calls.describe(access.site)
            )));
        }
        let Some(first) = with_role(Role::Writes).next() else { return Ok(Fate::Unnoticed) };
        let carriers = traces.iter().flat_map(|trace| &trace.carriers);
        let fetched = carriers
            .filter(|(scope, port)| *scope == 0 && self.calls.body(0)[port.node].fetched_ports().contains(&port.index));
        let mut reads: Vec<_> = fetched.map(|(_, port)| Site { scope: 0, node: port.node }).collect();
        reads.extend(with_role(Role::Reads).map(|read| read.site).filter(|site| self.relevant.contains(site)));
        if reads.is_empty() {
            return Ok(Fate::Unnoticed);
        }

        let (mut flag, mut branches) = (first.site.node, HashMap::default());
        for write in with_role(Role::Writes) {
            let is_one_sided =
                write.guard.is_none_or(|it| *branches.entry(it.predicate).or_insert(it.branch) == it.branch);
            match write
                .guard
                .map(|guard| guard.flag)
                .or_else(|| idle::flag_that_idles(self.calls, self.flags, write.site, traces))
            {
                Some(found) if is_one_sided => flag = found,
                _ => return Ok(Fate::Changing(write.site, "changes it from one run to the next")),
            }
        }
        if !self.follows(&reads, with_role(Role::Writes).map(|write| write.site))? {
            return Ok(Fate::Dropped(flag));
        }
        match with_role(Role::Writes).find(|write| write.guard.is_none()) {
            Some(write) => Ok(Fate::Changing(write.site, "changes it before it is read")),
            None => Ok(Fate::Failing(flag)),
        }
    }

    /// Whether, within one run, some read waits for some write.
    fn follows(&self, reads: &[Site], writes: impl Iterator<Item = Site>) -> Result<bool> {
        let writes = self.calls.with_callers(writes);
        let mut first_write = HashMap::<usize, usize>::default();
        for write in &writes {
            let time = self.timelines[write.scope].time(write.node);
            first_write.entry(write.scope).and_modify(|first| *first = time.min(*first)).or_insert(time);
        }
        let may_follow_a_write = |site: Site| {
            first_write.get(&site.scope).is_some_and(|&first| self.timelines[site.scope].may_follow(site.node, first))
        };
        // Nearest first: a write that a read waits for is as a rule right before it.
        let (mut seen, mut pending) = (HashSet::default(), VecDeque::new());
        let before = |site: Site| self.calls.node(site).predecessors().map(move |node| Site { node, ..site });
        for read in self.calls.with_callers(reads.iter().copied()) {
            // What happens within one call shows in its functions, unless they run again.
            match self.calls.call(read) {
                Some((CallKind::Plain | CallKind::Branch, _)) => pending.extend(before(read)),
                _ => pending.push_back(read),
            }
        }
        while let Some(site) = pending.pop_front() {
            interrupt::check()?;
            if writes.contains(&site) {
                return Ok(true);
            }
            if may_follow_a_write(site) && seen.insert(site) {
                pending.extend(before(site));
            }
        }
        Ok(false)
    }
}

/// The nodes whose values can reach an output, once the `writes` are gone.
fn relevant_nodes(calls: &CallGraph<'_>, traces: &[&Trace], writes: &HashSet<Site>) -> HashSet<Site> {
    let accessing: HashSet<Site> = traces.iter().flat_map(|trace| &trace.accesses).map(|access| access.site).collect();
    let mut pending: Vec<_> = calls.body(0).outputs().iter().map(|&port| (0, port)).collect();
    for scope in 0..calls.count() {
        for (id, node) in calls.body(scope).nodes() {
            let site = Site { scope, node: id };
            if let Some((kind, callees)) = calls.call(site) {
                pending.extend(node.inputs().map(|input| (scope, input)));
                if kind == CallKind::Loop {
                    // A loop's results are the arguments of its next round.
                    for &callee in callees {
                        pending.extend(calls.results(callee).iter().map(|&result| (callee, result)));
                    }
                }
            } else if node.is(Flow::Switch) {
                pending.extend(node.input(1).map(|predicate| (scope, predicate)));
            } else if node.operation().purity() == Purity::Effect
                && node.op() != "_Retval"
                && !accessing.contains(&site)
            {
                pending.push((scope, id.into()));
            }
        }
    }
    let (mut relevant, mut seen) = (HashSet::default(), HashSet::default());
    while let Some((scope, port)) = pending.pop() {
        let site = Site { scope, node: port.node };
        if !seen.insert((scope, port)) {
            continue;
        }
        relevant.insert(site);
        if let Some((_, callees)) = calls.call(site) {
            let result = |&callee: &usize| Some((callee, *calls.results(callee).get(port.index as usize)?));
            pending.extend(callees.iter().filter_map(result));
        } else {
            let node = calls.node(site);
            let inputs = if writes.contains(&site) { 0..1 } else { inputs_behind(node, port.index as usize) };
            pending.extend(inputs.filter_map(|input| Some((scope, node.input(input)?))));
        }
    }
    relevant
}

/// The inputs that one of a node's outputs depends on.
fn inputs_behind(node: &Node, output: usize) -> Range<usize> {
    match output {
        // In training it normalizes by the batch's own statistics. The stored ones only go into the new averages.
        0 if idle::batch_norm_is_training(node) == Some(true) => 0..3,
        _ if node.op() == "IdentityN" => output..output + 1,
        _ => 0..node.inputs().len(),
    }
}
