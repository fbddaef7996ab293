use super::{Builder, Tensor, computing_ops, count, has_old_style, size, start};
use crate::graph::testing::assert_graph;
use crate::transforms::testing::{assert_leaves, assert_same_values, in_loop, ops, run};

const RAISE: &str = "raise_control_flow";
const SWITCH: &str = "
    x = Placeholder() dtype=float shape=shape[2]
    flag = Placeholder() dtype=bool shape=shape[]
    switch = Switch(x, flag)";

fn warnings(text: &str) -> String {
    run(RAISE, text).1.warnings().join("\n")
}

#[test]
fn a_cond_becomes_an_if_without_its_pivots() {
    let text = format!(
        "{SWITCH}
        pivot = Identity(switch:1)
        cond/two = float[] {{2}} (^pivot)
        cond/twice = Mul(switch:1, cond/two)
        cond/Merge = Merge(switch, cond/twice)
        y = Sin(cond/Merge)"
    );
    let raised = assert_same_values(RAISE, &text);
    assert_eq!(ops(&raised), "StatelessIf Sin Mul");
    let taken = raised.library().get("cond_true").unwrap().body();
    assert!(taken.find("twice").is_some() && taken.nodes().all(|(_, node)| node.control_count() == 0), "{taken:?}");
}

#[test]
fn a_graph_without_old_control_flow_is_not_touched() {
    let text = "x = Placeholder() dtype=float\nunused = Sin(x)\ny = Cos(x)";
    assert_graph(&run(RAISE, text).0, text);
}

#[test]
fn a_fetched_merge_keeps_its_name_and_both_outputs() {
    let mut graph = crate::graph::testing::graph(&format!("{SWITCH}\nneg = Neg(switch)\ny = Merge(switch:1, neg)"));
    graph.declare(&["x", "flag"], &["y", "y:1"]).unwrap();
    let raised = crate::transforms::testing::try_on(graph, RAISE).unwrap().0;
    let feeds = [("x", crate::tensor::Tensor::vector(vec![1f32, 2.])), ("flag", crate::tensor::Tensor::scalar(false))];
    let results = crate::interpreter::run(&raised, &feeds, &["y", "y:1"]).unwrap();
    assert!(!has_old_style(&raised));
    assert_eq!((results[0].to_f64s().unwrap(), results[1].to_i64().unwrap()), (vec![-1., -2.], 1));
}

#[test]
fn a_guarded_assert_still_runs() {
    let text = "
        x = Placeholder() dtype=float shape=shape[]
        fine = IsFinite(x)
        switch = Switch(fine, fine)
        data = Switch(x, fine)
        assert = Assert(switch, data)
        failed = Identity(switch, ^assert)
        guard = Merge(failed, switch:1)
        y = Identity(x, ^guard)";
    let raised = assert_same_values(RAISE, text);
    assert_eq!(count(&raised, "If"), 1);
    let error = crate::interpreter::run(&raised, &[("x", crate::tensor::Tensor::scalar(f32::NAN))], &["y"]);
    assert!(error.unwrap_err().to_string().contains("assert"));
}

#[test]
fn a_node_that_two_conds_share_is_computed_once() {
    let text = format!(
        "{SWITCH}
        shared = Exp(switch:1)
        first = Merge(switch, shared)
        between = Sin(first)
        again = Switch(between, flag)
        sum = AddV2(again:1, shared)
        y = Merge(again, sum)"
    );
    let raised = assert_same_values(RAISE, &text);
    assert_eq!((count(&raised, "StatelessIf"), count(&raised, "Exp"), has_old_style(&raised)), (2, 1, false));
}

#[test]
fn a_merge_of_nested_branches_is_raised() {
    let text = format!(
        "{SWITCH}
        other = Placeholder() dtype=bool shape=shape[]
        inside = Switch(other, flag)
        inner = Switch(switch:1, inside:1)
        sin = Sin(inner)
        cos = Cos(inner:1)
        y = Merge(sin, switch, cos)"
    );
    assert_eq!(count(&assert_same_values(RAISE, &text), "StatelessIf"), 2);
}

#[test]
fn a_function_body_is_raised_with_the_effects_that_nothing_waits_for() {
    let text = format!(
        "x = Placeholder() dtype=float shape=shape[1,2,2,4]
        y = StatefulPartitionedCall(x) Tout=[float] f=@f
        function f(a) -> (sum) {{
          {}
          print = Print(body)
          sum = AddV2(a, y)
        }}",
        in_loop("next = Sin(body)")
    );
    let raised = assert_same_values(RAISE, &text);
    assert_eq!((count(&raised, "While"), count(&raised, "Print"), has_old_style(&raised)), (1, 1, false));
}

#[test]
fn a_random_op_draws_the_same_numbers_once_raised() {
    let text = format!(
        "{SWITCH}
        size = Shape(switch:1)
        cond/noise = RandomUniform(size) dtype=float
        cond/Merge = Merge(switch, cond/noise)
        y = Identity(cond/Merge)"
    );
    for flag in ["true", "false"] {
        assert_same_values(&format!("freeze_inputs(name=flag, value={flag}) {RAISE}"), &text);
    }
}

#[test]
fn what_must_stay_is_named_and_the_rest_is_raised() {
    let stays = [
        ("branch = Custom(switch:1)", "unknown op"),
        ("v = VariableV2() dtype=float shape=shape[2]\nbranch = Assign(v, switch:1)", "reference to a variable"),
        ("branch = Sin(x)", "not the branches of one cond"),
    ];
    for (lines, reason) in stays {
        let text = format!(
            "{SWITCH}\n{lines}\nstays = Merge(switch, branch)
            other = LogicalNot(flag)\nsecond = Switch(x, other)\nneg = Neg(second)\ngoes = Merge(neg, second:1)
            y = AddV2(stays, goes)"
        );
        let (raised, log) = run(RAISE, &text);
        assert!(matches!(log.warnings(), [only] if only.contains("`stays`") && only.contains(reason)), "{log:?}");
        assert_eq!((count(&raised, "Merge"), count(&raised, "StatelessIf")), (1, 1));
    }
    assert!(warnings(&format!("{SWITCH}\ny = Sin(switch:1)")).contains("`switch`: an output lies in its branch"));
}

#[test]
fn a_growing_array_of_unequal_items_is_joined() {
    let (mut builder, x, _) = start();
    let (zero, three) = (builder.int(0), builder.int(3));
    let (array, empty) = builder.array(&zero, "dynamic_size=true");
    let results = builder.repeat(&three, &[&empty, &x], &mut |builder, step, state| {
        let axis = builder.int(0);
        let flow = builder.op("TensorArrayWriteV3", &[&array, step, &state[1], &state[0]], "");
        vec![flow, builder.op("ConcatV2", &[&state[1], &x, &axis], "")]
    });
    let joined = builder.op("TensorArrayConcatV3", &[&array, &results[0]], "dtype=float");
    let text = builder.finish(&joined);
    assert!(!has_old_style(&assert_same_values(RAISE, &text)));
    assert_eq!(
        computing_ops(&assert_same_values("strip_unused_nodes unroll_loops", &text)),
        "ConcatV2 ConcatV2 ConcatV2"
    );
}

#[test]
fn an_array_that_control_edges_order_stays() {
    let text = "
        x = Placeholder() dtype=float shape=shape[2]
        zero = int32[] {0}
        one = int32[] {1}
        array = TensorArrayV3(one) dtype=float
        write = TensorArrayWriteV3(array, zero, x, array:1)
        stale = TensorArrayReadV3(array, zero, array:1, ^write) dtype=float
        size = TensorArraySizeV3(array, write)
        y = Identity(stale, ^size)";
    assert!(warnings(text).contains("`array`: something other than its flow"));
    assert_leaves(RAISE, text);
}

fn deep(builder: &mut Builder, x: &Tensor, flag: &Tensor, depth: usize) -> Tensor {
    if depth == 0 {
        return builder.op("Sin", &[x], "");
    }
    let mut branch = |builder: &mut Builder, taken| {
        let (x, flag) = (builder.op("Neg", &[x], ""), builder.op("LogicalNot", &[flag], ""));
        vec![if taken == 1 { deep(builder, &x, &flag, depth - 1) } else { x }]
    };
    builder.cond(flag, &mut branch).remove(0)
}

fn deep_nest(depth: usize) -> String {
    let (mut builder, x, flag) = start();
    let result = deep(&mut builder, &x, &flag, depth);
    builder.finish(&result)
}

/// Conds in a row, whose branches all read one growing chain once duplicates are merged.
fn wide_nest(width: usize) -> String {
    let link = |index: usize| {
        let before = index - 1;
        format!(
            "chain{index} = Sin(chain{before})\nswitch{index} = Switch(merge{before}, flag)
            sum{index} = AddV2(switch{index}:1, chain{index})\nmerge{index} = Merge(switch{index}, sum{index})\n"
        )
    };
    let links: String = (1..=width).map(link).collect();
    format!("{SWITCH}\nchain0 = Sin(switch:1)\nmerge0 = Sin(x)\n{links}y = Identity(merge{width})")
}

#[test]
fn the_result_and_the_edits_grow_linearly() {
    for nest in [deep_nest, wide_nest] {
        let [small, large] = [20, 80].map(|count| run(RAISE, &nest(count)).0);
        assert!(!has_old_style(&large));
        assert!(size(&large) <= 5 * size(&small) && large.revision() <= 5 * small.revision());
    }
}

#[test]
fn a_nest_past_the_limit_is_raised_as_far_as_it_may_be() {
    let (raised, log) = run(RAISE, &deep_nest(110));
    assert_eq!((count(&raised, "StatelessIf"), count(&raised, "Merge")), (100, 10));
    assert!(log.warnings()[0].contains("nest past the limit"));
}

#[test]
fn a_loop_whose_tensor_is_read_without_an_exit_keeps_the_output() {
    let text = in_loop("next = Neg(body)").replace("y = Exit(value_switch)", "last = Exit(value_switch)");
    for reader in ["y = AddV2(last, next)", "y = AddV2(next, last)", "y = Identity(last, ^next)"] {
        let (result, log) = run("raise_control_flow", &format!("{text}\n{reader}"));
        assert!(
            result.find("y").is_some() && count(&result, "LoopCond") == 1 && !log.warnings().is_empty(),
            "{reader}"
        );
    }
}
