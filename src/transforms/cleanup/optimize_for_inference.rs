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
use crate::transforms::interface::strip_unused_nodes::strip;
use crate::transforms::{Args, Transform, control};
use crate::{Log, Result};

pub(super) const TRANSFORM: Transform = Transform::new(
    "optimize_for_inference",
    "Every safe clean-up, until none is left: strip_unused_nodes, repair_frozen_graph, inline_partitionedcall, \
     fold_switches, remove_pass_through, fold_constants, remove_dropout, both batch norm folds, simplify_arithmetic, \
     simplify_shapes and merge_duplicate_nodes. It also removes loops that run once or never, and tells lists their \
     sizes. Quantized weights stay quantized, and no flag's value is guessed.",
    run,
);

/// A merge can open the way for a rule, and that for the next merge, all along a chain. After this many turns merging
/// therefore joins the sweep. Before, it would hash many nodes that the rules remove anyway.
const TURNS_APART: usize = 2;

fn run(graph: &mut Graph, _: &Args, log: &mut Log) -> Result<()> {
    strip(graph, &Args::default(), log)?;
    let folding = Folding::keeping_quantized()?;
    let rules = rules(&folding);
    with_specialized_bodies(graph, log, |graph, log| graph.edit_with_bodies(|body| clean(body, &rules, log)))?;
    clear_output_shapes(graph)?;
    graph.retain_needed([]);
    lowering::drop_hints(graph, log)?;
    folding.report(log);
    if graph.inputs().is_empty() {
        log.note(format!("no --inputs given; taking {}", graph.list_ports(&evident_inputs(graph))));
    }
    fold_switches::warn_of_live_flags(graph, log);
    remove_dropout::warn_of_live_rates(graph, log);
    Ok(())
}

/// Applies the rules and merges duplicates, in turns, until neither finds anything.
fn clean(body: &mut Graph, rules: &[Rule], log: &mut Log) -> Result<()> {
    let mut turns = 0;
    settle(body, log, |body, log| {
        turns += 1;
        if turns <= TURNS_APART {
            sweep(body, rules, log)?;
        } else {
            let mut seen = Seen::default();
            sweep_and_then(body, rules, log, |editor, id| {
                if !editor.view().overwritten().contains(&id) {
                    seen.merge(editor.graph, id);
                }
            })?;
        }
        control::remove_short_loops(body);
        remove_pass_through::remove_placement(body);
        merge_duplicates(body)
    })?;
    if body.is_function_body() {
        body.retain_needed([]);
    }
    Ok(())
}

/// In one sweep, so that each node is settled before its readers are looked at.
fn rules<'a>(folding: &'a Folding) -> Vec<Rule<'a>> {
    let mut rules = vec![repair_frozen_graph::rule(), inline_calls::rule()];
    rules.extend(fold_switches::rules());
    rules.extend(remove_pass_through::rules());
    rules.extend(folding.rules());
    rules.extend([remove_dropout::rule(), fold_batch_norms::fused_rule(), fold_batch_norms::unfused_rule()]);
    rules.extend(simplify_arithmetic::rules());
    rules.extend(control::list_rules());
    rules.extend(simplify_shapes::rules());
    rules
}

#[cfg(test)]
mod order;
#[cfg(test)]
mod tests;
