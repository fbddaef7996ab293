use super::simplify_arithmetic::without_neutral_operand;
use crate::analysis::Analysis;
use crate::graph::{Graph, NodeId, Port};
use crate::ops::Class;
use crate::pattern::{Match, OrSkip, Pattern, Rewrite, Rule, Skip, View, apply_rules};
use crate::support::IndexMap;
use crate::transforms::shared::advice::freeze_advice;
use crate::transforms::shared::broadcast::fits_into;
use crate::transforms::{Args, Transform};
use crate::{Log, Result};

pub(super) const TRANSFORM: Transform = Transform::new(
    "remove_dropout",
    "Removes dropout, as TensorFlow 1 or 2 spells it, once the keep probability is 1 or the rate 0.",
    run,
);

/// How far a rate is traced towards a placeholder.
const LONGEST_TRACE: usize = 8;

fn run(graph: &mut Graph, _: &Args, log: &mut Log) -> Result<()> {
    apply_rules(graph, &[rule()], log)?;
    warn_of_live_rates(graph, log);
    Ok(())
}

/// Captures `x`, its `mask`, the `noise`, and either `keep` or `rate`.
fn dropout() -> Pattern {
    let any = |name| Pattern::any().capture(name);
    let test = || {
        Pattern::either([
            Pattern::op("GreaterEqual").inputs([any("noise"), any("rate")]),
            Pattern::op("Less").inputs([any("noise"), any("keep")]),
        ])
    };
    let floor = Pattern::op("Floor").inputs([Pattern::class(Class::Adds).commutative(any("keep"), any("noise"))]);
    let factor = Pattern::either([floor, Pattern::op("Cast").inputs([test()])]);
    Pattern::either([
        Pattern::op("Mul").commutative(any("x"), factor.capture("mask")),
        Pattern::class(Class::Selects).inputs([test().capture("mask"), any("x"), any("dropped")]),
    ])
}

/// Whether the noise is drawn from [0, 1), perhaps with TensorFlow 1's `* (1 - 0) + 0` after it.
fn has_unit_noise(view: View, found: &Match) -> bool {
    let draw = without_neutral_operand(view, without_neutral_operand(view, found.port("noise")));
    view.producer(draw).is_some_and(|it| it.is_a(Class::UniformNoise))
}

/// The tensor that sets how much is dropped, and its value when nothing is.
fn setting(found: &Match) -> (Port, f64) {
    found.get("keep").map_or_else(|| (found.port("rate"), 0.0), |keep| (keep, 1.0))
}

pub(super) fn rule() -> Rule<'static> {
    Rule::new("dropouts", dropout(), |view, found| {
        has_unit_noise(view, found).or_skip()?;
        let (x, (setting, off)) = (found.port("x"), setting(found));
        Skip::unless(view.uniform(setting).or_keep("the rate is only known at run time")? == off, "the rate is not 0")?;
        let mut others = [found.get("mask"), found.get("dropped")].into_iter().flatten();
        Skip::unless(others.all(|other| fits_into(view, other, x)), "the noise may widen the result")?;
        Ok(Rewrite::forward(found.root(), without_neutral_operand(view, x)))
    })
}

/// Names the placeholders that set a dropout's rate, with the value that turns it off.
pub(super) fn warn_of_live_rates(graph: &Graph, log: &mut Log) {
    let (analysis, pattern) = (Analysis::default(), dropout());
    let view = analysis.view(graph);
    let mut rates = IndexMap::default();
    for (id, _) in graph.nodes().filter(|(_, node)| node.op() == "Mul" || node.is_a(Class::Selects)) {
        let found = pattern.matches(view, id).into_iter().find(|found| has_unit_noise(view, found));
        rates.extend(found.and_then(|found| placeholder_behind(view, setting(&found))));
    }
    for (id, off) in rates {
        let (name, advice) = (graph[id].name(), freeze_advice(&graph[id], &off.to_string()));
        log.warn(format!(
            "`{name}` sets a dropout's rate, so that must stay. To turn it off, put this first: {advice}"
        ));
    }
}

fn placeholder_behind(view: View, (mut port, mut off): (Port, f64)) -> Option<(NodeId, f64)> {
    for _ in 0..LONGEST_TRACE {
        let node = &view[port.node];
        port = match node.op() {
            _ if node.is_placeholder() => return Some((port.node, off)),
            op if op == "Cast" || node.operation().is_carrier() => node.input(0)?,
            // A rate is one minus a keep probability.
            "Sub" if view.uniform(node.input(0)?) == Some(1.0) => {
                off = 1.0 - off;
                node.input(1)?
            }
            _ => return None,
        };
    }
    None
}

#[cfg(test)]
mod tests {
    use crate::transforms::testing::{assert_leaves, ops, run};

    const OLD: &str =
        "sum = Add(setting, noise)\nmask = Floor(sum)\nscaled = RealDiv(x, setting)\ndropped = Mul(scaled, mask)";
    const NEW: &str = "mask = GreaterEqual(noise, setting)\nzero = float[] {0}\ndropped = SelectV2(mask, x, zero)";

    fn graph(form: &str, setting: &str) -> String {
        format!(
            "x = Placeholder() dtype=float shape=shape[?,3]
            setting = {setting}
            shape = Shape(x)
            noise = RandomUniform(shape) dtype=float
            {form}
            y = Sin(dropped)"
        )
    }

    #[test]
    fn dropout_that_drops_nothing_goes() {
        for (form, setting) in [(OLD, "float[] {1}"), (NEW, "float[] {0}")] {
            assert_eq!(ops(&run("remove_dropout", &graph(form, setting)).0), "Sin");
        }
    }

    #[test]
    fn dropout_that_drops_or_broadcasts_stays() {
        assert!(assert_leaves("remove_dropout", &graph(OLD, "float[] {0.5}")).contains("rate is not 0"));
        assert!(assert_leaves("remove_dropout", &graph(NEW, "float[] {1}")).contains("rate is not 0"));
        let wider = graph(NEW, "float[] {0}").replace("Shape(x)", "int32[2] {5, 3}");
        assert!(assert_leaves("remove_dropout", &wider).contains("may widen"));
    }

    #[test]
    fn a_live_rate_gets_the_value_that_turns_it_off() {
        for (form, off) in [(OLD, 1), (NEW, 0)] {
            let (_, log) = run("remove_dropout", &graph(form, "Placeholder() dtype=float"));
            assert!(log.warnings()[0].ends_with(&format!("freeze_inputs(name=setting, value={off})")));
        }
    }
}
