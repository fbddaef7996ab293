pub(super) mod pass_down;

use crate::analysis::{Decider, deciders};
use crate::graph::{Flow, Graph, Node, Port};
use crate::ops::{Chooser, Class, Control};
use crate::pattern::{Match, OrSkip, Pattern, Rewrite, Rule, Skip, View, apply_rules};
use crate::tensor::{DType, Tensor};
use crate::transforms::Transform;
use crate::transforms::shared::broadcast::fits_into;
use crate::{Log, Result};

pub(super) const TRANSFORM: Transform = Transform::new(
    "fold_switches",
    "Resolves each Switch, If, Case and Select whose predicate is known, and removes the branches never taken.",
    |graph, _, log| fold(graph, log),
);

const MOST_FLAGS_NAMED: usize = 10;
const UNKNOWN: &str = "the predicate is only known at run time";

pub(crate) fn fold(graph: &mut Graph, log: &mut Log) -> Result<()> {
    resolve(graph, log)?;
    warn_of_live_flags(graph, log);
    Ok(())
}

pub(crate) fn resolve(graph: &mut Graph, log: &mut Log) -> Result<()> {
    with_flags_passed_down(graph, log, |graph, log| apply_rules(graph, &rules(), log))
}

/// Runs `pass`, and again for each level of functions that a constant flag reaches.
pub(crate) fn with_flags_passed_down(
    graph: &mut Graph,
    log: &mut Log,
    pass: impl Fn(&mut Graph, &mut Log) -> Result<()>,
) -> Result<()> {
    loop {
        let mut reasons = Log::default();
        pass(graph, &mut reasons)?;
        if !pass_down::pass_flags_down(graph) {
            log.absorb(reasons);
            return Ok(());
        }
    }
}

pub(crate) fn rules() -> [Rule<'static>; 4] {
    let switch = Pattern::op_that(|op| op.flow() == Some(Flow::Switch))
        .inputs([Pattern::any(), Pattern::any().capture("predicate")]);
    let select =
        [Pattern::constant().capture("condition"), Pattern::any().capture("then"), Pattern::any().capture("else")];
    [
        Rule::new("Switch nodes", switch, resolve_switch),
        Rule::new(
            "Merge nodes",
            Pattern::op_that(|op| op.flow() == Some(Flow::Merge)).inputs([Pattern::any().capture("live")]),
            collapse_merge,
        ),
        Rule::new("If and Case nodes", Pattern::class(Class::Branch), inline_branch),
        Rule::new("Select nodes", Pattern::class(Class::Selects).inputs(select), resolve_select),
    ]
}

fn resolve_switch(view: View, found: &Match) -> Result<Rewrite, Skip> {
    let (switch, predicate) = (found.root(), found.port("predicate"));
    Skip::unless(!view[predicate.node].is(Flow::LoopCond), "they steer a loop")?;
    let outputs = view.output_count(switch).or_skip()?;
    let taken = known_output(view, predicate, outputs).or_else(|| view.decided_branch(switch));
    Ok(Rewrite::take_branch(switch, taken.or_keep(UNKNOWN)?))
}

/// The output to which a `Switch` sends its data, if its predicate is a constant.
fn known_output(view: View, predicate: Port, outputs: usize) -> Option<u32> {
    let scalar = view.constant(predicate)?.reshaped(&[]).ok()?.to_tensor().ok()?;
    let chooser = if scalar.dtype() == DType::BOOL { Chooser::Predicate } else { Chooser::Index };
    Some(chooser.pick(&scalar, outputs).ok()? as u32)
}

/// A `Merge` of one input is that input. But it ignored dead controls, so none that can be dead may be handed on.
fn collapse_merge(view: View, found: &Match) -> Result<Rewrite, Skip> {
    let (merge, live) = (found.root(), found.port("live"));
    if view[merge].controls().any(|control| view.place(control).effects.is_none()) {
        return Ok(Rewrite::drop_idle_controls(merge));
    }
    let is_live = |control| view.implies(view.port_place(live).scope, view.place(control).scope);
    Skip::unless(view[merge].controls().all(is_live), "it waits for an effect in a branch that may be dead")?;
    Ok(Rewrite::forward_each(merge, [Some(live.into()), Some(Tensor::scalar(0).into())]))
}

fn inline_branch(view: View, found: &Match) -> Result<Rewrite, Skip> {
    let node = &view[found.root()];
    let predicate = view.constant(node.input(0).or_skip()?).or_keep(UNKNOWN)?;
    let Some(Control::Branch { chooser, mut branches }) = node.operation().control() else {
        return Err(Skip::SILENTLY);
    };
    let taken = chooser.pick(&predicate.to_tensor()?, branches.len())?;
    Ok(Rewrite::inline(found.root(), branches.swap_remove(taken), node.inputs().skip(1)))
}

fn resolve_select(view: View, found: &Match) -> Result<Rewrite, Skip> {
    let condition = found.constant("condition").uniform().or_skip()?.item::<bool>()?;
    let (chosen, other) = if condition { ("then", "else") } else { ("else", "then") };
    let chosen = found.port(chosen);
    // `Select` takes operands of one shape; `SelectV2` broadcasts.
    let keeps_shape = view[found.root()].op() == "Select"
        || [found.port(other), found.port("condition")].into_iter().all(|it| fits_into(view, it, chosen));
    Skip::unless(keeps_shape, "the operand not chosen may widen the result")?;
    Ok(Rewrite::forward(found.root(), chosen))
}

/// Names the placeholders that keep branches alive, and what to add to be rid of them. Says whether there are any.
pub(crate) fn warn_of_live_flags(graph: &Graph, log: &mut Log) -> bool {
    let mut flags = deciders(graph);
    flags.truncate(MOST_FLAGS_NAMED);
    let describe = |flag: &Decider| format!("`{}` decides {}", graph[flag.node].name(), flag.summary());
    let found: Vec<_> = flags.iter().map(describe).collect();
    let advice: Vec<_> = flags.iter().map(|flag| flag.advice(graph)).collect();
    if !flags.is_empty() {
        log.warn(format!(
            "{}, which must stay while it can be fed. If inference always uses one value, put this first: {}",
            found.join(" and "),
            advice.join(" ")
        ));
    }
    !flags.is_empty()
}

pub(crate) fn is_switch_or_merge(node: &Node) -> bool {
    node.is(Flow::Switch) || node.is(Flow::Merge)
}

#[cfg(test)]
mod tests;
