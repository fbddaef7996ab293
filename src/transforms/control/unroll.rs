//! Replaces a loop of known length by its passes, one after another.

mod count;
mod frames;
mod functions;

use super::{Obstacle, lists, require};
use crate::graph::{Flow, Graph, Library, Node, NodeId};
use crate::ops::{Attr, Class, Control};
use crate::pattern::{OrSkip, Pattern, Rewrite, Rule, settle, sweep};
use crate::support::HashSet;
use crate::tensor::DType;
use crate::transforms::{Args, Kind, Param, Transform};
use crate::{Log, Result};

pub(super) const TRANSFORM: Transform = Transform::new(
    "unroll_loops",
    "Replaces each loop whose number of steps is known, a While or TensorFlow 1's, by that many copies of its body, \
     and its lists by plain tensors. It names the loops that stay.",
    run,
)
.with_params(&[
    Param::new("max_steps", Kind::Count, "Leave loops that take more steps than this.").default("256"),
    Param::new("max_nodes", Kind::Count, "Leave loops once the copies would be more nodes than this in all.")
        .default("200000"),
]);

const STATEFUL_CONDITION: Obstacle = "the loop's condition has an effect";

fn run(graph: &mut Graph, args: &Args, log: &mut Log) -> Result<()> {
    let mut budget = Budget { steps: args.get("max_steps")?, nodes: args.get("max_nodes")? };
    graph.edit_with_bodies(|body| {
        settle(body, log, |body, log| {
            let round = unroll_body(body, &mut budget);
            for (name, obstacle) in &round.left {
                log.keep("loops", obstacle, name);
            }
            if round.edited.is_empty() { Ok(()) } else { tidy(body, &round) }
        })
    })?;
    for line in log.kept() {
        log.warn(line);
    }
    Ok(())
}

/// For the clean-up, whose rules do the rest: takes apart each loop of one body that runs once or never.
pub(crate) fn remove_short_loops(graph: &mut Graph) {
    unroll_body(graph, &mut Budget { steps: 1, nodes: usize::MAX });
}

/// What unrolling may still spend.
struct Budget {
    steps: usize,
    nodes: usize,
}

impl Budget {
    /// What would be left after copies of a body of `size` nodes. The last pass takes the body itself.
    fn left_after(&self, steps: usize, size: usize) -> Result<usize, Obstacle> {
        let copies = steps.saturating_sub(1).saturating_mul(size);
        self.nodes.checked_sub(copies).ok_or("its copies would be more than max_nodes")
    }

    fn spend(&mut self, steps: usize, size: usize) -> Result<(), Obstacle> {
        self.nodes = self.left_after(steps, size)?;
        Ok(())
    }
}

/// What one look at a body's loops has done.
#[derive(Default)]
struct Round {
    /// The nodes that were a loop's, and may now only pass values on.
    edited: HashSet<NodeId>,
    /// The calls of a `While`'s body, one for each pass.
    calls: HashSet<NodeId>,
    /// The index of the first new node.
    first_added: usize,
    left: Vec<(String, Obstacle)>,
}

fn unroll_body(graph: &mut Graph, budget: &mut Budget) -> Round {
    let mut round = Round { first_added: graph.id_bound(), ..Round::default() };
    let (mut whiles, mut has_frames) = (Vec::new(), false);
    for (id, node) in graph.nodes().filter(|(_, node)| !node.operation().is_pure()) {
        has_frames |= node.is(Flow::LoopCond);
        if matches!(node.operation().control(), Some(Control::Loop { .. })) {
            whiles.push(id);
        }
    }
    if !whiles.is_empty() {
        functions::unroll(graph, &whiles, budget, &mut round);
    }
    if has_frames {
        frames::unroll(graph, budget, &mut round);
    }
    round
}

/// Inlines the passes, removes what only joins them, and dissolves the lists.
fn tidy(graph: &mut Graph, round: &Round) -> Result<()> {
    let joint = Rule::new("passes", Pattern::any(), |view, found| {
        let (id, node) = (found.root(), &view[found.root()]);
        if node.is_a(Class::Identity) {
            let passes_list = || view.dtype(id.into()) == Some(DType::VARIANT);
            (round.edited.contains(&id) || id.index() >= round.first_added || passes_list()).or_skip()?;
            return Ok(Rewrite::forward_each(id, node.inputs().map(|input| Some(input.into()))));
        }
        round.calls.contains(&id).or_skip()?;
        Ok(Rewrite::inline(id, view.library().callee(node).or_skip()?, node.inputs()))
    });
    let rules: Vec<_> = [joint].into_iter().chain(lists::dissolving_rules()).collect();
    settle(graph, &mut Log::default(), |graph, log| sweep(graph, &rules, log))?;
    if graph.is_function_body() {
        graph.retain_needed([]);
    }
    Ok(())
}

/// Each copy of a random op with a seed would start that seed's numbers anew.
fn check_copyable<'a>(library: &'a Library, nodes: impl Iterator<Item = &'a Node>) -> Result<(), Obstacle> {
    let (mut pending, mut seen): (Vec<_>, _) = (nodes.collect(), HashSet::default());
    while let Some(node) = pending.pop() {
        if node.operation().is_pure() {
            continue;
        }
        let is_seeded = ["seed", "seed2"].iter().any(|name| node.attr(name).and_then(Attr::int).unwrap_or(0) != 0);
        require(!is_seeded, "copies of its seeded random op would all draw the same numbers")?;
        for function in library.named_by(node).filter(|function| seen.insert(function.name())) {
            pending.extend(function.body().nodes().map(|(_, node)| node));
        }
    }
    Ok(())
}
