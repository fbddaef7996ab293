use crate::graph::Graph;
use crate::ops::{Flow, Operation};
use crate::pattern::{OrSkip, Pattern, Rewrite, Rule, Skip, apply_rules};
use crate::support::HashSet;
use crate::support::words::plural;
use crate::transforms::cleanup::fold_constants::clear_output_shapes;
use crate::transforms::cleanup::fold_switches;
use crate::transforms::cleanup::remove_pass_through::is_pass_through;
use crate::transforms::{Args, Kind, Param, Transform};
use crate::{Log, Result};

pub(super) const TRANSFORM: Transform = Transform::new(
    "remove_nodes",
    "Removes nodes of the given ops, whose readers then read their first input. For Switch and Merge it does what \
     fold_switches does; for Assert, see remove_asserts. \
     Inputs, outputs and the pivots that a cond or loop needs stay.",
    run,
)
.with_params(&[
    Param::new("op", Kind::Text, "An op to remove.").required().repeatable(),
    Param::new("max_inputs", Kind::Count, "Leave nodes that have more data inputs than this.").default("1"),
])
.changes("as told, unchecked");

fn run(graph: &mut Graph, args: &Args, log: &mut Log) -> Result<()> {
    let is_branching = |op: &&str| matches!(Operation::new(op).flow(), Some(Flow::Switch | Flow::Merge));
    let (branching, ops): (HashSet<_>, HashSet<_>) = args.all("op").partition(is_branching);
    let max_inputs: usize = args.get("max_inputs")?;
    if !branching.is_empty() {
        fold_switches::resolve(graph, log)?;
        let left = graph.nodes().filter(|(_, node)| fold_switches::is_switch_or_merge(node)).count();
        if !fold_switches::warn_of_live_flags(graph, log) && left > 0 {
            log.warn(format!(
                "Switch and Merge stay in loops and in conds that the data decides: {}",
                plural(left, "node")
            ));
        }
    }
    if ops.contains("Assert") && graph.with_bodies().flat_map(Graph::nodes).any(|(_, node)| node.op() == "Assert") {
        log.warn("an Assert has no value to pass on, so remove_nodes leaves it; use remove_asserts");
    }
    if ops.is_empty() {
        return Ok(());
    }
    let rule = Rule::new("nodes", Pattern::any(), |view, found| {
        let node = &view[found.root()];
        (ops.contains(node.op()) && node.op() != "Assert").or_skip()?;
        Skip::unless(!node.is_pinned(), "it is one of the inputs or outputs")?;
        Skip::unless(node.flow().is_none(), "a loop needs it")?;
        if node.op() == "NoOp" {
            return Ok(Rewrite::forward_each(found.root(), []));
        }
        Skip::unless(node.inputs().len() <= max_inputs, "it has more inputs than max_inputs")?;
        if node.op() == "IdentityN" {
            return Ok(Rewrite::forward_each(found.root(), node.inputs().map(|input| Some(input.into()))));
        }
        let input = node.input(0).or_keep("it has no input to take its place")?;
        let differ =
            view.dtype(input).zip(view.dtype(found.root().into())).is_some_and(|(given, taken)| given != taken);
        Skip::unless(!differ, "its readers would not take the type of its input")?;
        Ok(Rewrite::forward(found.root(), input))
    });
    let revision = graph.revision();
    apply_rules(graph, &[rule], log)?;
    let may_reshape = graph.revision() != revision && ops.iter().any(|op| !is_pass_through(&Operation::new(op)));
    if may_reshape { clear_output_shapes(graph) } else { Ok(()) }
}

#[cfg(test)]
mod tests {
    use crate::transforms::testing::{assert_leaves, assert_rewrites, ops, run};

    const X: &str = "x = Placeholder() dtype=float";
    const COND: &str = "
        flag = Placeholder() dtype=bool
        switch = Switch(flag, flag)
        if_false = Identity(switch)
        if_true = Identity(switch:1)
        zero = float[] {0} (^if_false)
        shared = float[] {1}
        one = Identity(shared, ^if_true)
        y = Merge(zero, one)";

    #[test]
    fn chains_go_but_an_output_stays() {
        let before = format!("{X}\na = Identity(x)\nb = Relu(a)\ny = Identity(b)");
        assert_rewrites("remove_nodes(op=Identity, op=Relu)", &before, &format!("{X}\ny = Identity(x)"));
    }

    #[test]
    fn max_inputs_and_types_limit_what_goes() {
        let sum = format!("{X}\nc = float[] {{1}}\nsum = Add(x, c)\ny = Sin(sum)");
        assert_leaves("remove_nodes(op=Add)", &sum);
        assert_rewrites("remove_nodes(op=Add, max_inputs=2)", &sum, &format!("{X}\ny = Sin(x)"));
        assert_leaves("remove_nodes(op=Cast)", &format!("{X}\nc = Cast(x) DstT=int32\ny = Neg(c)"));
    }

    #[test]
    fn pivots_stay_and_no_control_moves_onto_a_merge() {
        let reasons = assert_leaves("remove_nodes(op=Identity)", COND);
        assert!(reasons.contains("2 nodes kept: it is the pivot") && reasons.contains("cannot move"), "{reasons}");
    }

    #[test]
    fn effects_keep_their_order() {
        let before = format!("{X}\neffect = Custom()\na = Identity(x, ^effect)\nlater = Custom(^a)\ny = Add(a, later)");
        let after = format!("{X}\neffect = Custom()\nlater = Custom(^effect)\ny = Add(x, later, ^effect)");
        assert_rewrites("remove_nodes(op=Identity)", &before, &after);
    }

    #[test]
    fn switches_are_folded_or_explained() {
        let (_, log) = run("remove_nodes(op=Switch, op=Merge)", COND);
        assert!(matches!(log.warnings(), [only] if only.contains("freeze_inputs(name=flag, value=false)")));
        assert_eq!(ops(&run("freeze_inputs(name=flag, value=false) remove_nodes(op=Switch)", COND).0), "Identity");
    }
}
