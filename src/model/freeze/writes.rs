//! Decides whether the writes to a variable can be left out.
//!
//! They can if no output depends on the variable, or if they happen only in a mode, such as training, that a flag
//! selects. Should an output read the new value in that mode, the write becomes a failure, not a wrong result.

use super::idle;
use super::scopes::{CallKind, Scopes, Site};
use super::trace::{Access, Role, Trace};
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
}

impl Fate {
    pub fn warning(self, graph: &Graph, variables: &[Port]) -> Option<String> {
        let (flag, outcome) = match self {
            Self::Unnoticed => return None,
            Self::Dropped(flag) => (graph[flag].name(), "no longer happen"),
            Self::Failing(flag) => (graph[flag].name(), "now make a run fail, as its outputs would need them"),
        };
        Some(format!("frozen: {}. The updates that `{flag}` selects {outcome}", graph.list_ports(variables)))
    }
}

pub(super) struct Judge<'a> {
    scopes: &'a Scopes<'a>,
    /// The nodes whose values can reach an output, once all writes are gone.
    relevant: HashSet<Site>,
}

impl<'a> Judge<'a> {
    pub fn new(scopes: &'a Scopes<'a>, traces: &[&Trace]) -> Self {
        let accesses = traces.iter().flat_map(|trace| &trace.accesses);
        let roles: HashMap<Site, Role> = accesses.map(|access| (access.site, access.role)).collect();
        let writes = traces.iter().flat_map(|trace| trace.with_role(Role::Writes));
        let writes: HashSet<Site> = writes.map(|write| write.site).collect();
        let mut relevant = HashSet::default();
        for scope in (0..scopes.count()).filter(|_| !writes.is_empty()) {
            let body = scopes.body(scope);
            let mut pending = if scope == 0 { body.outputs().to_vec() } else { Vec::new() };
            for (id, node) in body.nodes() {
                let site = Site { scope, node: id };
                let is_effect = node.operation().purity() == Purity::Effect && !roles.contains_key(&site);
                if is_effect || node.op() == "_Retval" || scopes.call(site).is_some() {
                    pending.push(id.into());
                } else if node.is(Flow::Switch) {
                    pending.extend(node.input(1));
                }
            }
            let mut seen = HashSet::default();
            while let Some(port) = pending.pop() {
                let (site, node) = (Site { scope, node: port.node }, &body[port.node]);
                let count = if writes.contains(&site) { 1 } else { inputs_behind(node, port.index) };
                if seen.insert((port.node, count)) {
                    relevant.insert(site);
                    pending.extend(node.inputs().take(count));
                }
            }
        }
        Self { scopes, relevant }
    }

    /// `traces` are those of the nodes that share the variable `name`.
    pub fn fate(&self, name: &str, traces: &[&Trace]) -> Result<Fate> {
        let with_role = |role| traces.iter().flat_map(move |trace| trace.with_role(role));
        let refuse = |access: &Access, reason: &str| {
            Err(Error::Graph(format!(
                "cannot freeze the variable `{name}`: the outputs depend on {}, which {reason}; choose --outputs that \
                 do not, or export the model with this state as an input and an output",
                self.scopes.describe(access.site)
            )))
        };
        if let Some(access) = with_role(Role::Unknown).next() {
            return refuse(access, "needs it to be a variable");
        }
        let Some(first) = with_role(Role::Writes).next() else { return Ok(Fate::Unnoticed) };
        let carriers = traces.iter().flat_map(|trace| &trace.carriers);
        let fetched = carriers.filter(|(scope, port)| {
            *scope == 0 && self.scopes.body(0)[port.node].fetched_ports().contains(&port.index)
        });
        let mut reads: Vec<_> = fetched.map(|(_, port)| Site { scope: 0, node: port.node }).collect();
        reads.extend(with_role(Role::Reads).map(|read| read.site).filter(|site| self.relevant.contains(site)));
        if reads.is_empty() {
            return Ok(Fate::Unnoticed);
        }

        let (mut flag, mut branches) = (first.site.node, HashMap::default());
        for write in with_role(Role::Writes) {
            let is_one_sided =
                write.guard.is_none_or(|it| *branches.entry(it.predicate).or_insert(it.branch) == it.branch);
            match write.guard.map(|guard| guard.flag).or_else(|| idle::flag_that_idles(self.scopes, write.site, traces))
            {
                Some(found) if is_one_sided => flag = found,
                _ => return refuse(write, "changes it from one run to the next"),
            }
        }
        if !self.follows(&reads, with_role(Role::Writes).map(|write| write.site))? {
            return Ok(Fate::Dropped(flag));
        }
        match with_role(Role::Writes).find(|write| write.guard.is_none()) {
            Some(write) => refuse(write, "changes it before it is read"),
            None => Ok(Fate::Failing(flag)),
        }
    }

    /// Whether, within one run, some read waits for some write.
    fn follows(&self, reads: &[Site], writes: impl Iterator<Item = Site>) -> Result<bool> {
        let writes = self.scopes.with_callers(writes);
        let (mut seen, mut pending) = (HashSet::default(), Vec::new());
        let before = |site: Site| self.scopes.node(site).predecessors().map(move |node| Site { node, ..site });
        for read in self.scopes.with_callers(reads.iter().copied()) {
            // What happens within one call shows in its functions, unless they run again.
            match self.scopes.call(read) {
                Some((CallKind::Plain | CallKind::Branch, _)) => pending.extend(before(read)),
                _ => pending.push(read),
            }
        }
        while let Some(site) = pending.pop() {
            interrupt::check()?;
            if writes.contains(&site) {
                return Ok(true);
            }
            if seen.insert(site) {
                pending.extend(before(site));
            }
        }
        Ok(false)
    }
}

/// How many of a node's inputs one of its outputs depends on.
fn inputs_behind(node: &Node, output: u32) -> usize {
    // In training it normalizes by the batch's own statistics. The stored ones only go into the new averages.
    if output == 0 && idle::batch_norm_is_training(node) == Some(true) { 3 } else { node.inputs().len() }
}
