use crate::graph::Graph;
use crate::ops::{Class, Operation};
use crate::pattern::{Match, NewNode, OrSkip, Pattern, Rewrite, Rule, Skip, View, apply_rules};
use crate::transforms::{Args, Transform};
use crate::{Log, Result};

pub(super) const TRANSFORM: Transform = Transform::new(
    "remove_pass_through",
    "Removes Identity, IdentityN, StopGradient, PreventGradient, Snapshot, CheckNumerics and NoOp nodes, an Assert or \
     EnsureShape that always holds, control edges that order nothing, devices and colocations.",
    run,
);

/// Whether inference has no use for the op. A `RefIdentity` has one, and so has a check of a shape.
pub(crate) fn is_pass_through(op: &Operation) -> bool {
    (op.is_a(Class::PassesOn) && op.is_pure()) || matches!(op.name(), "CheckNumerics" | "NoOp")
}

fn run(graph: &mut Graph, _: &Args, log: &mut Log) -> Result<()> {
    graph.edit_with_bodies(|body| {
        remove_placement(body);
        Ok(())
    })?;
    apply_rules(graph, &rules(), log)
}

pub(crate) fn remove_placement(graph: &mut Graph) {
    graph.remove_colocations();
    graph.ids().into_iter().for_each(|id| graph.set_device(id, ""));
}

pub(crate) fn rules() -> [Rule<'static>; 5] {
    [
        idle_controls(),
        Rule::new("pass-through nodes", Pattern::op_that(is_pass_through), |view, found| {
            let node = &view[found.root()];
            // It holds the name of an output, or of a function's effect.
            (!node.is_pinned() || !(node.is_a(Class::Identity) || node.op() == "NoOp")).or_skip()?;
            Ok(Rewrite::forward_each(found.root(), node.inputs().map(|input| Some(input.into()))))
        }),
        Rule::new(
            "pass-through nodes",
            Pattern::op("Identity").inputs([Pattern::any().single_use().capture("x")]),
            take_over,
        ),
        Rule::new("assertions", Pattern::op("Assert"), assertion_holds),
        Rule::new("assertions", Pattern::op("EnsureShape").inputs([Pattern::any().capture("x")]), shape_holds),
    ]
}

pub(crate) fn idle_controls() -> Rule<'static> {
    Rule::new("nodes with control edges", Pattern::any(), |view, found| {
        (view[found.root()].control_count() > 0).or_skip()?;
        Ok(Rewrite::drop_idle_controls(found.root()))
    })
}

/// An `Identity` that stays for its name can do the work of the node before it.
fn take_over(view: View, found: &Match) -> Result<Rewrite, Skip> {
    view[found.root()].is_pinned().or_skip()?;
    let source = view.producer(found.port("x")).or_skip()?;
    let reads_variable = source.inputs().any(|input| view[input.node].operation().gives_ref());
    (source.operation().is_pure() && source.operation().output_count() == Some(1) && !reads_variable).or_skip()?;
    Ok(Rewrite::replace(found.root(), NewNode::like(source).inputs(source.inputs())))
}

fn assertion_holds(view: View, found: &Match) -> Result<Rewrite, Skip> {
    let condition = view[found.root()].input(0).and_then(|condition| view.constant(condition));
    let holds = condition
        .or_keep("the condition is only known at run time; remove_asserts removes it")?
        .to_tensor()?
        .item::<bool>()?;
    Skip::unless(holds, "the condition never holds")?;
    Ok(Rewrite::forward_each(found.root(), []))
}

fn shape_holds(view: View, found: &Match) -> Result<Rewrite, Skip> {
    let (asserted, known) =
        (view[found.root()].attr("shape").and_then(|it| it.shape()).or_skip()?, view.shape(found.port("x")));
    Skip::unless(known.merge(&asserted).as_ref() == Some(&known), "the shape is only known at run time")?;
    Ok(Rewrite::forward(found.root(), found.port("x")))
}

#[cfg(test)]
mod tests {
    use crate::transforms::testing::{assert_leaves, assert_rewrites};

    const REMOVE: &str = "remove_pass_through";
    const X: &str = "x = Placeholder() dtype=float shape=shape[2]";

    #[test]
    fn all_that_only_passes_on_goes() {
        let before = format!(
            r#"{X}
            idle = Cos(x)
            holds = bool[] {{true}}
            assert = Assert(holds, x)
            group = NoOp(^idle, ^assert)
            pair = IdentityN(idle, x, ^group)
            checked = CheckNumerics(pair:1) message="x"
            shaped = EnsureShape(checked) shape=shape[?]
            stopped = StopGradient(shaped)
            y = Sin(stopped) _class=["loc:@x"]"#
        );
        assert_rewrites(REMOVE, &before, &format!("{X}\ny = Sin(x)"));
    }

    #[test]
    fn an_output_takes_over_the_op_before_it() {
        assert_rewrites(REMOVE, &format!("{X}\nsin = Sin(x)\ny = Identity(sin)"), &format!("{X}\ny = Sin(x)"));
        assert_leaves(REMOVE, &format!("{X}\ny = Identity(x)"));
    }

    #[test]
    fn checks_that_can_fail_stay() {
        let text = format!("{X}\nfed = Placeholder() dtype=bool\nassert = Assert(fed, x)\ny = Sin(x, ^assert)");
        assert!(assert_leaves(REMOVE, &text).contains("only known at run time"));
        assert_leaves(REMOVE, "x = Placeholder() dtype=float\nshaped = EnsureShape(x) shape=shape[2]\ny = Sin(shaped)");
    }

    #[test]
    fn the_read_of_a_variable_stays() {
        assert_leaves(REMOVE, "v = VariableV2() dtype=float shape=shape[]\nread = Identity(v)\ny = Sin(read)");
    }
}
