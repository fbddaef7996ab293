//! What a target lacks to take a graph, and what helps. No advice is assumed: each remedy is tried on a copy.

mod remedies;
mod targets;
#[cfg(test)]
mod tests;

use std::fmt;
use std::path::Path;

use serde::Serialize;

use self::remedies::Remedy;
pub use self::targets::Target;
use super::summary::shell_command;

use crate::Result;
use crate::analysis::evident_outputs;
use crate::export::{Cuts, Obstacle};
use crate::graph::Graph;
use crate::model::LoadOptions;
use crate::pipeline::Pipeline;
use crate::support::IndexMap;
use crate::support::words::plural;

/// The ops of a graph that a target lacks. `Display` gives the text of `summarize_graph --target`, and `Serialize` its
/// JSON.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Readiness {
    /// The target, with the version that its list of ops is from.
    pub target: &'static str,
    /// Each op that stands in the way, the most frequent first.
    pub gaps: Vec<Gap>,
    /// The transforms that close as many gaps as can be closed.
    pub transforms: String,
    /// The inputs whose sizes must be fixed for that, as `NAME=1,SIZE,3`.
    pub input_shapes: Vec<String>,
    /// The inputs to take so that the nodes that are left fall away, if there are such.
    pub cut_inputs: Vec<String>,
    /// The outputs to take instead.
    pub cut_outputs: Vec<String>,
    /// A shell command with those transforms and shapes, if the file is known.
    pub command: Option<String>,
    #[serde(skip)]
    extension: &'static str,
}

/// The nodes of one op that a target cannot take.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Gap {
    /// The op.
    pub op: String,
    /// How many nodes, functions included.
    pub count: usize,
    /// The first of them.
    pub node: String,
    /// Why the target cannot take that one.
    pub reason: String,
    /// The transforms or shapes that remove some of them.
    pub help: Vec<String>,
    /// How many are left after that.
    pub left: usize,
}

impl Readiness {
    /// Looks only at what the declared outputs need, or else the evident ones.
    pub fn new(graph: &Graph, target: Target) -> Result<Self> {
        let mut graph = graph.clone();
        if graph.outputs().is_empty() {
            graph.set_fetched(evident_outputs(&graph));
        }
        let mut obstacles = target.obstacles(&graph)?;
        let mut gaps = by_op(&obstacles);
        let (mut transforms, mut input_shapes) = (Vec::new(), Vec::new());
        for remedy in Remedy::all(target) {
            if !remedy.is_worth_trying(&obstacles) {
                continue;
            }
            let is_cleanup = matches!(remedy, Remedy::Cleanup);
            let Some(trial) = remedy.tried(&graph)? else { continue };
            let remaining = target.obstacles(&trial.graph)?;
            let (before, after) = (by_op(&obstacles), by_op(&remaining));
            let left = |op: &String| after.get(op).map_or(0, |gap| gap.count);
            let eased: Vec<_> = before.values().filter(|gap| left(&gap.op) < gap.count).collect();
            let brings_others = after.keys().any(|op| !before.contains_key(op));
            if !is_cleanup && (eased.is_empty() || (brings_others && !remedy.may_uncover_gaps())) {
                continue;
            }
            for gap in eased {
                gaps[&gap.op].help.push(trial.advice.clone());
            }
            gaps.values_mut().for_each(|gap| gap.left = left(&gap.op));
            for (op, gap) in after {
                gaps.entry(op).or_insert(gap);
            }
            transforms.extend(trial.transforms);
            input_shapes.extend(trial.input_shapes);
            (graph, obstacles) = (trial.graph, remaining);
        }
        if transforms.is_empty() {
            transforms.push(Pipeline::DEFAULT.into());
        }
        let mut gaps: Vec<_> = gaps.into_values().collect();
        gaps.sort_by(|a, b| b.count.cmp(&a.count).then_with(|| a.op.cmp(&b.op)));
        let Cuts { inputs: cut_inputs, outputs: cut_outputs } = Cuts::around(&graph, &obstacles);
        Ok(Self {
            target: target.version(),
            gaps,
            transforms: transforms.join(" "),
            input_shapes,
            cut_inputs,
            cut_outputs,
            command: None,
            extension: target.extension(),
        })
    }

    /// Names the file and the options that the graph was loaded from, for the suggested command.
    #[must_use]
    pub fn loaded_from(self, path: &Path, options: &LoadOptions) -> Self {
        let command = shell_command(path, options, &self.transforms, self.extension, &self.input_shapes);
        Self { command: Some(command), ..self }
    }

    fn is_reachable(&self) -> bool {
        self.gaps.iter().all(|gap| gap.left == 0)
    }
}

fn by_op(obstacles: &[Obstacle]) -> IndexMap<String, Gap> {
    let mut gaps: IndexMap<String, Gap> = IndexMap::default();
    for Obstacle { name, op, reason } in obstacles {
        let first =
            || Gap { op: op.clone(), count: 0, node: name.clone(), reason: reason.clone(), help: Vec::new(), left: 0 };
        let gap = gaps.entry(op.clone()).or_insert_with(first);
        gap.count += 1;
        gap.left += 1;
    }
    gaps
}

impl fmt::Display for Readiness {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.gaps.len() {
            0 => writeln!(f, "Target {}: no op is in the way.", self.target)?,
            count => writeln!(f, "Target {}: {} in the way.", self.target, plural(count, "op"))?,
        }
        self.gaps.iter().try_for_each(|gap| gap.fmt(f))?;
        for (side, flag, ports) in [("after", "inputs", &self.cut_inputs), ("before", "outputs", &self.cut_outputs)] {
            if !ports.is_empty() {
                writeln!(f, "For the part {side} the nodes that stay, cut with --{flag}={}", ports.join(","))?;
            }
        }
        let Some(command) = &self.command else { return Ok(()) };
        let goal = match self.is_reachable() {
            _ if self.gaps.is_empty() => "To write it",
            true => "To make it fit",
            false => "To remove all but the nodes that stay",
        };
        let has_open_size = self.input_shapes.iter().any(|shape| shape.contains(remedies::ANY_SIZE));
        let chore = if has_open_size { format!("choose each {} and ", remedies::ANY_SIZE) } else { String::new() };
        writeln!(f, "{goal}, {chore}run:\n  {command}")
    }
}

impl fmt::Display for Gap {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let example = if self.count == 1 { "" } else { "such as " };
        writeln!(f, "  {} {} ({example}`{}`): {}", self.count, self.op, self.node, self.reason)?;
        let (help, stay) = (self.help.join(", then "), if self.left == 1 { "stays" } else { "stay" });
        match (self.help.len(), self.left) {
            (0, _) => writeln!(f, "      {stay}: no transform helps"),
            (_, 0) => writeln!(f, "      goes with {help}"),
            (_, left) => writeln!(f, "      {left} {stay} after {help}"),
        }
    }
}
