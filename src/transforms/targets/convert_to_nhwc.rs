mod apply;
mod axes;
mod conversion;
mod region;

use self::conversion::{Converter, is_channels_first};
use crate::analysis::Analysis;
use crate::graph::Graph;
use crate::pattern::apply_rules;
use crate::transforms::cleanup::fold_switches;
use crate::transforms::cleanup::inline_calls::{self, Layout};
use crate::transforms::targets::left::Left;
use crate::transforms::{Args, Transform};
use crate::{Log, Result};

pub(super) const TRANSFORM: Transform = Transform::new(
    "convert_to_nhwc",
    "Puts the channels last in every op that has them first (NCHW, NCDHW), as a CPU and TFLite need. The arithmetic, \
     joins, pads, slices and reductions between those ops follow, so transposes stand only at the inputs and outputs, \
     which keep their layout, at a reshape that mixes axes, and at the borders of a loop or an `If`. Calls are inlined \
     and known branches taken first, so freeze flags before it. A converted node gets `/nhwc` added to its name. \
     Follow it with optimize_for_inference, which folds the batch norms.",
    run,
);

fn has_channels_first(body: &Graph) -> bool {
    body.nodes().any(|(_, node)| is_channels_first(node))
}

fn run(graph: &mut Graph, _: &Args, log: &mut Log) -> Result<()> {
    if !graph.with_bodies().any(has_channels_first) {
        return Ok(());
    }
    // Each border of a function would cost a transpose.
    if graph.library().functions().len() > 0 {
        let rules: Vec<_> =
            std::iter::once(inline_calls::rule_for(Layout::ChannelsLast)).chain(fold_switches::rules()).collect();
        fold_switches::with_flags_passed_down(graph, log, |graph, log| apply_rules(graph, &rules, log))?;
    }
    graph.edit_with_bodies(|body| {
        if has_channels_first(body) && !body.surroundings().is_differentiated {
            let plan = region::plan(Analysis::default().view(body));
            apply::apply(body, plan)?;
        }
        Ok(())
    })?;
    warn_of_those_left(graph, log);
    Ok(())
}

fn warn_of_those_left(graph: &Graph, log: &mut Log) {
    let (called, mut left) = (graph.called_functions(), Left::default());
    let functions = graph.library().functions().filter(|function| called.contains(function.name()));
    for body in std::iter::once(graph).chain(functions.map(|function| function.body())) {
        let analysis = Analysis::default();
        let converter = Converter::new(analysis.view(body));
        for (id, node) in body.nodes().filter(|(_, node)| is_channels_first(node) && !node.is_fed()) {
            left.add(node, converter.of_formatted(id).err().unwrap_or("its function cannot be edited"));
        }
    }
    left.warn("not converted", log);
}

#[cfg(test)]
mod tests;
