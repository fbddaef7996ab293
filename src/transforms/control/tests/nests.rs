//! Random nests of conds, loops and arrays keep their values.

use fastrand::Rng;

use super::{Builder, Tensor, has_old_style, start};
use crate::graph::Graph;
use crate::graph::testing::tensor;
use crate::interpreter;
use crate::transforms::testing::{ops, try_on, with_output};

/// Makes values of the shape `[2,3]`.
struct Nest {
    rng: Rng,
    flag: Tensor,
    /// Whether a loop's length may depend on the inputs.
    has_open_loops: bool,
}

impl Nest {
    fn predicate(&mut self, builder: &mut Builder, values: &[Tensor]) -> Tensor {
        match self.rng.u8(..5) {
            0 => builder.constant(if self.rng.bool() { "bool[] {true}" } else { "bool[] {false}" }),
            1 => {
                let (axes, limit) = (builder.constant("int32[2] {0, 1}"), builder.constant("float[] {0.5}"));
                let sum = builder.op("Sum", &[self.rng.choice(values).unwrap(), &axes], "");
                builder.op("Greater", &[&sum, &limit], "")
            }
            _ => self.flag.clone(),
        }
    }

    fn number(&mut self, builder: &mut Builder, values: &[Tensor]) -> Tensor {
        let (predicate, two) = (self.predicate(builder, values), builder.int(2));
        let bit = builder.op("Cast", &[&predicate], "DstT=int32");
        builder.op("Mul", &[&bit, &two], "")
    }

    fn value(&mut self, builder: &mut Builder, values: &[Tensor], depth: usize) -> Tensor {
        if depth == 0 {
            // Few leaves, so that merging duplicates has conds share nodes.
            return match self.rng.u8(..4) {
                0 => builder.constant(&format!("float[2,3] {{{}, 0.25}}", self.rng.i8(-1..2))),
                1 => builder.op("Cos", &[&values[0]], ""),
                _ => self.rng.choice(values).unwrap().clone(),
            };
        }
        let form = self.rng.u8(..9);
        let (predicate, number) = (self.predicate(builder, values), self.number(builder, values));
        let steps =
            if self.has_open_loops && self.rng.bool() { number.clone() } else { builder.int(self.rng.usize(..4)) };
        let mut inner =
            |builder: &mut Builder, extra: &[Tensor]| self.value(builder, &[values, extra].concat(), depth - 1);
        match form {
            0 => builder.cond(&predicate, &mut |builder, _| vec![inner(builder, &[])]).remove(0),
            1 => {
                let pair = builder.cond(&predicate, &mut |builder, _| vec![inner(builder, &[]), inner(builder, &[])]);
                builder.op("Sub", &[&pair[0], &pair[1]], "")
            }
            2 => {
                let merge = builder.case(&number, 3, &mut |builder, _| vec![inner(builder, &[])]).remove(0);
                let taken = builder.op("Cast", &[&Builder::output(&merge, 1)], "DstT=float");
                builder.op("AddV2", &[&merge, &taken], "")
            }
            3 | 4 => {
                let first = inner(builder, &[]);
                let mut body = |builder: &mut Builder, _: &Tensor, state: &[Tensor]| {
                    let change = inner(builder, state);
                    let sum = builder.op("AddV2", &[&state[0], &change], "");
                    vec![builder.op("Sin", &[&sum], "")]
                };
                builder.repeat(&steps, &[&first], &mut body).remove(0)
            }
            5 => {
                let (rows, two) = (inner(builder, &[]), builder.int(2));
                builder.map(&rows, &two, &mut |builder, row| {
                    let (other, axis) = (inner(builder, &[]), builder.int(0));
                    let mean = builder.op("Mean", &[&other, &axis], "");
                    builder.op("Sub", &[&row, &mean], "")
                })
            }
            6 => {
                let (earlier, later) = (inner(builder, &[]), inner(builder, &[]));
                let earlier = builder.op("Print", &[&earlier], "");
                builder.op_after("Identity", &[&later], &[&earlier], "")
            }
            _ => {
                let first = inner(builder, &[]);
                let second = inner(builder, std::slice::from_ref(&first));
                builder.op("Sub", &[&first, &second], "")
            }
        }
    }
}

fn nest(seed: u64, has_open_loops: bool) -> String {
    let (mut builder, x, flag) = start();
    let mut nest = Nest { rng: Rng::with_seed(seed), flag, has_open_loops };
    let middle = nest.value(&mut builder, std::slice::from_ref(&x), 2);
    let last = nest.value(&mut builder, &[x, middle], 3);
    builder.finish(&last)
}

fn results(graph: &Graph) -> Vec<f64> {
    let run = |flag| {
        let feeds = [("x", tensor("float[2,3] {0.3, -0.7, 0.9, 0.1, -0.2, 0.6}")), ("flag", tensor(flag))];
        interpreter::run(graph, &feeds, &["y"]).unwrap()[0].to_f64s().unwrap()
    };
    [run("bool[] {false}"), run("bool[] {true}")].concat()
}

/// Runs each pipeline on the nests in turn, and has `is_done` judge the form of the result.
fn check(pipelines: &[&str], has_open_loops: bool, is_done: impl Fn(&Graph) -> bool) {
    for (seed, pipeline) in (0..48).zip(pipelines.iter().cycle()) {
        let mut before = with_output(&nest(seed, has_open_loops));
        before.declare(&["x", "flag"], &["y"]).unwrap();
        let (after, log) = try_on(before.clone(), pipeline).unwrap();
        assert!(is_done(&after), "seed {seed}, {pipeline}: {:?}\n{after:?}", log.warnings());
        let pairs = results(&before).into_iter().zip(results(&after));
        pairs.for_each(|(expected, found)| assert!((expected - found).abs() < 1e-4, "seed {seed}, {pipeline}"));
    }
}

#[test]
fn raising_keeps_values_and_leaves_nothing() {
    let pipelines = [
        "raise_control_flow",
        "optimize_for_inference raise_control_flow",
        "remove_nodes(op=Identity) merge_duplicate_nodes raise_control_flow",
        "fold_constants raise_control_flow optimize_for_inference",
    ];
    check(&pipelines, true, |graph| !has_old_style(graph));
}

#[test]
fn unrolling_keeps_values_and_leaves_no_loop_or_list() {
    let pipelines = [
        "strip_unused_nodes unroll_loops",
        "optimize_for_inference unroll_loops",
        "raise_control_flow unroll_loops",
        "strip_unused_nodes unroll_loops raise_control_flow",
    ];
    check(&pipelines, false, |graph| !["Enter", "While", "Array", "List"].iter().any(|op| ops(graph).contains(op)));
}

#[test]
fn loops_that_stay_survive_the_unrolling_of_those_around_them() {
    let pipelines = ["unroll_loops(max_steps=2) raise_control_flow", "raise_control_flow unroll_loops(max_steps=2)"];
    check(&pipelines, true, |graph| !has_old_style(graph));
}
