use super::{Builder, Tensor, computing_ops, count, size, start};
use crate::graph::Graph;
use crate::transforms::testing::{assert_same_values, ops, run};

/// What comes first to give loops of each generation.
const GENERATIONS: [&str; 2] = ["strip_unused_nodes", "raise_control_flow"];

fn repeated(steps: usize, step: impl Fn(&mut Builder, &Tensor) -> Tensor) -> String {
    let (mut builder, x, _) = start();
    let steps = builder.int(steps);
    let results = builder.repeat(&steps, &[&x], &mut |builder, _, state| vec![step(builder, &state[0])]);
    builder.finish(&results[0])
}

fn sines(steps: usize) -> String {
    repeated(steps, |builder, state| builder.op("Sin", &[state], ""))
}

/// `tf.map_fn` over an input of this shape, whose length it takes from the input.
fn mapped(shape: &str) -> String {
    let mut builder = Builder::default();
    let x = builder.input("x", &format!("dtype=float shape=shape[{shape}]"));
    let (sizes, zero) = (builder.op("Shape", &[&x], ""), builder.int(0));
    let length = builder.op("Gather", &[&sizes, &zero], "");
    let result = builder.map(&x, &length, &mut |builder, row| builder.op("Sin", &[&row], ""));
    builder.finish(&result)
}

fn loops(graph: &Graph) -> usize {
    count(graph, "LoopCond") + count(graph, "While") + count(graph, "StatelessWhile")
}

#[test]
fn a_loop_becomes_its_passes_and_its_lists_dissolve() {
    for first in GENERATIONS {
        let unrolled = |text: &str| computing_ops(&assert_same_values(&format!("{first} unroll_loops"), text));
        assert_eq!(unrolled(&sines(3)), "Sin Sin Sin");
        assert_eq!(unrolled(&sines(0)), "");
        assert_eq!(unrolled(&mapped("2,3")), "GatherV2 Sin GatherV2 Sin Pack");
    }
}

#[test]
fn the_clean_up_removes_only_loops_that_run_once_or_never() {
    for first in GENERATIONS {
        let cleaned = |text: &str| assert_same_values(&format!("{first} optimize_for_inference"), text);
        assert_eq!([0, 1, 2].map(|steps| loops(&cleaned(&sines(steps)))), [0, 0, 1]);
        assert!(!ops(&cleaned(&mapped("1,3"))).contains("Tensor"));
    }
    let stays = run("optimize_for_inference", &mapped("2,3")).0;
    assert_eq!((count(&stays, "LoopCond"), count(&stays, "TensorArrayV3")), (1, 2));
}

#[test]
fn the_clean_up_tells_a_list_its_sizes() {
    let cleaned = assert_same_values("raise_control_flow optimize_for_inference", &mapped("4,3"));
    let find = |op| cleaned.nodes().map(|(_, node)| node).find(|node| node.op() == op).unwrap();
    let declared = cleaned[find("TensorListReserve").input(0).unwrap().node].constant().unwrap();
    assert_eq!(declared.to_tensor().unwrap().to_i64s().unwrap(), [3]);
    assert_eq!(find("TensorListStack").attr("num_elements").unwrap().int(), Some(4));
}

#[test]
fn loops_that_stay_are_named_with_the_reason() {
    let seeded = repeated(2, |builder, state| {
        let shape = builder.op("Shape", &[state], "");
        builder.op("RandomUniform", &[&shape], "dtype=float seed=1")
    });
    let cases = [
        (mapped("?,3"), "", "only known at run time"),
        (sines(5), "max_steps=4", "more steps than max_steps"),
        (sines(200), "max_nodes=100", "more than max_nodes"),
        (seeded, "", "seeded random op"),
    ];
    for first in GENERATIONS {
        for (text, arguments, reason) in &cases {
            let (graph, log) = run(&format!("{first} unroll_loops({arguments})"), text);
            assert!(loops(&graph) == 1 && log.warnings().concat().contains(reason), "{reason}: {log:?}");
        }
        assert_eq!(loops(&run(&format!("{first} unroll_loops(max_steps=5)"), &sines(5)).0), 0);
    }
}

#[test]
fn an_effect_runs_in_every_pass_though_no_result_reads_it() {
    let (mut builder, x, _) = start();
    let three = builder.int(3);
    let results = builder.repeat(&three, &[&x, &x], &mut |builder, _, state| {
        let print = builder.op("Print", &[&state[0]], "");
        vec![builder.op_after("Sin", &[&state[0]], &[&print], ""), builder.op("AddV2", &[&state[0], &state[1]], "")]
    });
    let text = builder.finish(&results[1]);
    for first in GENERATIONS {
        let unrolled = assert_same_values(&format!("{first} unroll_loops optimize_for_inference"), &text);
        assert_eq!((count(&unrolled, "Print"), loops(&unrolled)), (3, 0), "{unrolled:?}");
    }
}

#[test]
fn an_effect_before_the_count_still_runs() {
    for steps in [0, 1, 2] {
        let (mut builder, x, _) = start();
        let (print, steps) = (builder.op("Print", &[&x], ""), builder.int(steps));
        let steps = builder.op_after("Identity", &[&steps], &[&print], "");
        let results = builder.repeat(&steps, &[&x], &mut |builder, _, state| vec![builder.op("Sin", &[&state[0]], "")]);
        let text = builder.finish(&results[0]);
        for first in GENERATIONS {
            let unrolled = assert_same_values(&format!("{first} unroll_loops optimize_for_inference"), &text);
            assert_eq!((count(&unrolled, "Print"), loops(&unrolled)), (1, 0));
        }
    }
}

#[test]
fn a_lowered_loop_stays_if_tensorflow_would_leave_out_its_effect() {
    let text = |hint: &str| {
        format!(
            "x = Placeholder() dtype=float shape=shape[2]
            go = bool[] {{true}}
            loop = While(go, x) cond=@test body=@step {hint}
            y = Identity(loop:1)
            function test(go: bool, x) -> (go) {{
            }}
            function step(go: bool, x) -> (stop, sin) {{
              stop = LogicalNot(go)
              sin = Sin(x)
              print = Print(x)
            }}"
        )
    };
    assert_eq!(computing_ops(&assert_same_values("unroll_loops", &text(""))), "Sin Print");
    assert_eq!(loops(&run("unroll_loops", &text("_lower_using_switch_merge=true")).0), 1);
}

#[test]
fn each_copy_of_a_loop_that_stays_has_its_own_frame() {
    let text = repeated(2, |builder, state| {
        let two = builder.int(2);
        let mut middle = |builder: &mut Builder, _: &Tensor, state: &[Tensor]| {
            let five = builder.int(5);
            builder.repeat(&five, &[&state[0]], &mut |builder, _, state| vec![builder.op("Sin", &[&state[0]], "")])
        };
        builder.repeat(&two, &[state], &mut middle).remove(0)
    });
    assert_eq!(loops(&assert_same_values("unroll_loops(max_steps=2)", &text)), 4);
}

#[test]
fn nested_loops_grow_no_further_than_the_budget() {
    fn nested(builder: &mut Builder, value: &Tensor, depth: usize) -> Tensor {
        if depth == 0 {
            return builder.op("Sin", &[value], "");
        }
        let steps = builder.int(10);
        builder.repeat(&steps, &[value], &mut |builder, _, state| vec![nested(builder, &state[0], depth - 1)]).remove(0)
    }
    let (mut builder, x, _) = start();
    let result = nested(&mut builder, &x, 8);
    let text = builder.finish(&result);
    for first in GENERATIONS {
        let (graph, log) = run(&format!("{first} unroll_loops(max_nodes=2000)"), &text);
        assert!(size(&graph) <= 2000 + text.lines().count() && log.warnings().concat().contains("max_nodes"));
    }
}

#[test]
fn lists_dissolve_however_they_were_filled() {
    let list = "
        x = Placeholder() dtype=float shape=shape[2,3]
        row = Placeholder() dtype=float shape=shape[3]
        shape = int32[1] {3}
        none = int32[] {-1}
        one = int32[] {1}
        three = int32[] {3}
        places = int32[2] {2, 0}";
    let fillings = [
        "new = TensorListReserve(shape, three) element_dtype=float\nlist = TensorListSetItem(new, one, row)",
        "new = TensorListFromTensor(x, shape)\nlist = TensorListPushBack(new, row)",
        "new = TensorListScatterV2(x, places, shape, none)\nlist = TensorListSetItem(new, one, row)",
        "new = TensorListReserve(shape, three) element_dtype=float
        list = TensorListScatterIntoExistingList(new, x, places)",
    ];
    let reads = [
        "TensorListStack(list, shape)",
        "TensorListGather(list, places, shape)",
        "TensorListGetItem(list, one, shape)",
    ];
    for filling in fillings {
        for read in reads {
            let text = format!("{list}\n{filling}\ny = {read} element_dtype=float");
            let cleaned = assert_same_values("optimize_for_inference", &text);
            assert!(!ops(&cleaned).contains("List"), "{cleaned:?}");
        }
    }
}
