mod compiled;

pub(crate) use self::compiled::Layout;
use crate::graph::{Graph, NodeId};
use crate::pattern::{OrSkip, Pattern, Rewrite, Rule, Skip, View, apply_rules};
use crate::transforms::Transform;
use crate::{Log, Result};

pub(super) const TRANSFORM: Transform = Transform::new(
    "inline_partitionedcall",
    "Replaces each function call, stateful or nested ones too, with the function's body. A call that XLA compiles \
     stays, unless TensorFlow's ordinary kernels are certain to run its body.",
    |graph, _, log| apply_rules(graph, &[rule()], log),
);

/// Inlines even the calls that only XLA can run, for a result that TensorFlow will not run.
pub(crate) fn inline_all(graph: &mut Graph, log: &mut Log) -> Result<()> {
    apply_rules(graph, &[rule_for_all()], log)
}

pub(crate) fn rule() -> Rule<'static> {
    rule_for(Layout::AsItIs)
}

pub(crate) fn rule_for(layout: Layout) -> Rule<'static> {
    Rule::new("calls", Pattern::any(), move |view, found| {
        let rewrite = inlined(view, found.root())?;
        compiled::check_runs_inlined(view, found.root(), layout)?;
        Ok(rewrite)
    })
}

fn rule_for_all() -> Rule<'static> {
    Rule::new("calls", Pattern::any(), |view, found| inlined(view, found.root()))
}

fn inlined(view: View, id: NodeId) -> Result<Rewrite, Skip> {
    let call = &view[id];
    (!call.operation().is_pure()).or_skip()?;
    Ok(Rewrite::inline(id, view.library().callee(call).or_skip()?, call.inputs()))
}

#[cfg(test)]
mod tests {
    use crate::transforms::testing::{assert_leaves, assert_rewrites, error, ops, run};

    const INLINE: &str = "inline_partitionedcall";

    #[test]
    fn nested_calls_go_and_so_do_their_functions() {
        let before = "
            x = Placeholder() dtype=float
            y = StatefulPartitionedCall(x) Tout=[float] f=@outer
            function outer(a) -> (again) {
              once = inner(a)
              again = inner(once)
            }
            function inner(a) -> (sin) {
              sin = Sin(a)
            }";
        let after = "x = Placeholder() dtype=float\ny/once/sin = Sin(x)\ny/again/sin = Sin(y/once/sin)\ny = Identity(y/again/sin)";
        assert_rewrites(INLINE, before, after);
    }

    #[test]
    fn effects_still_run_and_constants_stay_in_the_branch() {
        let text = r#"
            flag = Placeholder() dtype=bool
            x = Placeholder() dtype=float
            switch = Switch(x, flag)
            call = PartitionedCall(switch:1) Tout=[float] f=@f
            y = Merge(switch, call)
            function f(a) -> (one) {
              one = float[] {1}
              print = Print(a) message="seen"
            }"#;
        let graph = format!("{:?}", run(INLINE, text).0);
        assert!(graph.contains("call/one = float[] {1.0} (^call/start)"), "{graph}");
        assert!(graph.contains("call = Identity(call/one, ^call/print)"), "{graph}");
    }

    #[test]
    fn a_compiled_call_stays_unless_ordinary_kernels_run_its_body() {
        let with = |channels: usize, layout: &str| {
            format!(
                r#"x = Placeholder() dtype=float shape=shape[?,4,4,4]
                w = float[1,1,{channels},4]
                y = PartitionedCall(x, w) Tout=[float] f=@outer _XlaMustCompile=true
                function outer(a, b) -> (c) {{
                  c = inner(a, b)
                }}
                function inner(a, b) -> (c) {{
                  c = Conv2D(a, b) strides=[1,1,1,1] padding="SAME" data_format="{layout}"
                }}"#
            )
        };
        assert_eq!(ops(&run(INLINE, &with(4, "NHWC")).0), "Conv2D Identity");
        for text in [with(2, "NHWC"), with(4, "NCHW")] {
            let (mut graph, log) = run(INLINE, &text);
            assert_eq!(ops(&graph), "PartitionedCall Conv2D");
            assert!(log.kept().concat().contains("its Conv2D may run only under XLA"));
            super::inline_all(&mut graph, &mut crate::Log::default()).unwrap();
            assert_eq!(ops(&graph), "Conv2D Identity");
        }
    }

    #[test]
    fn an_effect_in_a_branch_of_the_body_is_not_lost() {
        let text = "
            flag = Placeholder() dtype=bool
            y = f(flag)
            function f(a: bool) -> (a) {
              switch = Switch(a, a)
              effect = Custom(switch:1)
            }";
        assert!(assert_leaves(INLINE, text).contains("no edge could wait for"));
    }

    #[test]
    fn a_missing_function_is_left() {
        let reasons = assert_leaves(INLINE, "y = PartitionedCall() Tout=[float] f=@absent");
        assert!(reasons.contains("not in the library"));
    }

    #[test]
    fn exponential_growth_is_refused() {
        let level = |n: usize| format!("function f{n}(a) -> (c) {{\nb = f{0}(a)\nc = f{0}(b)\n}}\n", n + 1);
        let functions: String = (0..40).map(level).collect();
        let text = format!("x = float[] {{1}}\ny = f0(x)\n{functions}function f40(a) -> (b) {{\nb = Sin(a)\n}}");
        assert!(error(INLINE, &text).contains("limit"));
    }
}
