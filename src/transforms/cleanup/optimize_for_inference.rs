mod lowering;

use super::fold_constants::{Folding, clear_output_shapes};
use super::merge_duplicate_nodes::{Seen, merge_duplicates};
use super::specialize_bodies::with_specialized_bodies;
use super::{
    fold_batch_norms, fold_switches, inline_calls, remove_dropout, remove_pass_through, repair_frozen_graph,
    simplify_arithmetic, simplify_shapes,
};
use crate::analysis::evident_inputs;
use crate::graph::Graph;
use crate::pattern::{Rule, settle, sweep, sweep_and_then};
use crate::support::log::Work;
use crate::transforms::interface::strip_unused_nodes::strip;
use crate::transforms::{Args, Transform, control};
use crate::{Log, Result};

pub(super) const TRANSFORM: Transform = Transform::new(
    "optimize_for_inference",
    "Every safe clean-up, until none is left: strip_unused_nodes, repair_frozen_graph, inline_partitionedcall, \
     fold_switches, remove_pass_through, fold_constants, remove_dropout, fold_batch_norms, fold_old_batch_norms, \
     simplify_arithmetic, simplify_shapes and merge_duplicate_nodes. It also removes loops that run once or never, and \
     tells lists their sizes. Quantized and compressed weights stay so, and no flag's value is guessed.",
    run,
);

/// A merge can open the way for a rule, and that for the next merge, all along a chain. After this many turns merging
/// therefore joins the sweep. Before, it would hash many nodes that the rules remove anyway.
const TURNS_APART: usize = 2;

/// The inner pass that is credited with the nodes that nothing needs any more.
const STRIP: &str = "strip_unused_nodes";

fn run(graph: &mut Graph, _: &Args, log: &mut Log) -> Result<()> {
    counted(STRIP, graph, log, |graph, log| strip(graph, &Args::default(), log))?;
    let folding = Folding::keeping_quantized()?;
    let rules = rules(&folding);
    with_specialized_bodies(graph, log, |graph, log| graph.edit_with_bodies(|body| clean(body, &rules, log)))?;
    clear_output_shapes(graph)?;
    counted(STRIP, graph, log, |graph, _| graph.retain_needed([]));
    lowering::drop_hints(graph, log)?;
    folding.report(log);
    log.forget_kept(is_bookkeeping);
    if graph.inputs().is_empty() {
        log.note(format!("no --inputs given; taking {}", graph.list_ports(&evident_inputs(graph))));
    }
    fold_switches::warn_of_live_flags(graph, log);
    remove_dropout::warn_of_live_rates(graph, log);
    Ok(())
}

/// Every graph with a loop or an effect keeps such nodes, and the user can do nothing about them.
fn is_bookkeeping(subject: &str, reason: &str) -> bool {
    subject == "list reads"
        || ["control edges", "pivot"].iter().any(|word| subject.contains(word) || reason.contains(word))
}

/// Applies the rules and merges duplicates, in turns, until neither finds anything.
fn clean(body: &mut Graph, rules: &[Rule], log: &mut Log) -> Result<()> {
    let mut turns = 0;
    settle(body, log, |body, log| {
        turns += 1;
        if turns <= TURNS_APART {
            counted(STRIP, body, log, |body, log| sweep(body, rules, log))?;
        } else {
            let mut seen = Seen::default();
            counted("merge_duplicate_nodes", body, log, |body, log| {
                sweep_and_then(body, rules, log, |editor, id| {
                    if !editor.view().overwritten().contains(&id) {
                        seen.merge(editor.graph, id);
                    }
                })
            })?;
        }
        counted("unroll_loops", body, log, |body, _| control::remove_short_loops(body));
        remove_pass_through::remove_placement(body);
        counted("merge_duplicate_nodes", body, log, |body, _| merge_duplicates(body))
    })?;
    if body.is_function_body() {
        counted(STRIP, body, log, |body, _| body.retain_needed([]));
    }
    Ok(())
}

/// Does `job`, and credits `pass` with the change in nodes that no rule within it has claimed.
fn counted<T>(pass: &'static str, graph: &mut Graph, log: &mut Log, job: impl FnOnce(&mut Graph, &mut Log) -> T) -> T {
    let unclaimed =
        |graph: &Graph, log: &Log| graph.len() as isize - log.passes().map(|(_, work)| work.added_nodes).sum::<isize>();
    let before = unclaimed(graph, log);
    let result = job(graph, log);
    let added_nodes = unclaimed(graph, log) - before;
    if added_nodes != 0 {
        log.count(pass, Work { rewrites: 0, added_nodes });
    }
    result
}

/// In one sweep, so that each node is settled before its readers are looked at.
fn rules<'a>(folding: &'a Folding) -> Vec<Rule<'a>> {
    let mut rules = Vec::new();
    rules.extend(pass("repair_frozen_graph", [repair_frozen_graph::rule()]));
    rules.extend(pass("inline_partitionedcall", [inline_calls::rule()]));
    rules.extend(pass("fold_switches", fold_switches::rules()));
    rules.extend(pass("remove_pass_through", remove_pass_through::rules()));
    rules.extend(pass("fold_constants", folding.rules()));
    rules.extend(pass("remove_dropout", [remove_dropout::rule()]));
    rules.extend(pass("fold_old_batch_norms", [fold_batch_norms::fused_rule()]));
    rules.extend(pass("fold_batch_norms", fold_batch_norms::unfused_rules()));
    rules.extend(pass("simplify_arithmetic", simplify_arithmetic::rules()));
    rules.extend(pass("lists", control::list_rules()));
    rules.extend(pass("simplify_shapes", simplify_shapes::rules()));
    rules
}

/// The rules, with the name under which the report shows their work.
fn pass<'a>(name: &'static str, rules: impl IntoIterator<Item = Rule<'a>>) -> impl Iterator<Item = Rule<'a>> {
    rules.into_iter().map(move |rule| rule.counted_for(name))
}

#[cfg(test)]
mod order;
#[cfg(test)]
mod tests;
