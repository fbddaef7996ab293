use std::path::Path;

use bytes::Bytes;

use super::budget::Budget;
use super::machine::Machine;
use super::plan::Plan;
use super::run;
use crate::graph::Graph;
use crate::graph::testing::{graph, tensor};
use crate::tensor::Tensor;
use crate::{Error, Interrupt};

const ENDLESS_LOOP: &str = r#"
    start = bool[] {true}
    enter = Enter(start) frame_name="loop"
    merge = Merge(enter, next)
    go = LoopCond(merge)
    switch = Switch(merge, go)
    next = NextIteration(switch:1)
    end = Exit(switch)"#;

fn failure(text: &str, feeds: &[(&str, Tensor)], fetch: &str) -> String {
    match run(&graph(text), feeds, &[fetch]) {
        Err(Error::Run(message)) => message,
        other => panic!("expected a failed run, found {other:?}"),
    }
}

/// Each file holds a graph and constants named `feed/TRIAL/INPUT` and `answer/TRIAL/OUTPUT`.
#[test]
fn gives_tensorflows_answers() {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("testdata/interpreter");
    let paths = folder.read_dir().unwrap().map(|entry| entry.unwrap().path());
    let mut checked = 0;
    for path in paths.filter(|path| path.extension().is_some_and(|extension| extension == "pb")) {
        let graph = Graph::decode(&Bytes::from(std::fs::read(&path).unwrap())).unwrap();
        let constants = |prefix: String| -> Vec<_> {
            let named = graph.nodes().filter_map(|(_, node)| Some((node.name().strip_prefix(&prefix)?, node)));
            named.map(|(name, node)| (name, node.constant().unwrap().to_tensor().unwrap())).collect()
        };
        for trial in 0..4 {
            let feeds = constants(format!("feed/{trial}/"));
            for (name, answer) in constants(format!("answer/{trial}/")) {
                let results = run(&graph, &feeds, &[name]);
                assert_eq!(results, Ok(vec![answer]), "{name} in {} with {feeds:?}", path.display());
                checked += 1;
            }
        }
    }
    assert!(checked > 100, "only {checked} answers were found");
}

#[test]
fn runs_only_what_lies_between_feeds_and_fetches() {
    let graph = graph("x = Vendor()\n y = Relu(x)\n z = Mul(y, y, ^y)\n other = Vendor(z)");
    let results = run(&graph, &[("y", tensor("float[] {3}"))], &["z", "y"]).unwrap();
    assert_eq!(results, [tensor("float[] {9}"), tensor("float[] {3}")]);
}

#[test]
fn deadness_spreads_except_through_merge_and_control_trigger() {
    let text = "
        index = Placeholder() dtype=int32
        x = float[] {5}
        switch = _SwitchN(x, index) num_outs=3
        first = Identity(switch)
        unrunnable = Vendor(^first)
        pinned = float[] {1} (^first)
        merge = Merge(pinned, switch:1, switch:2, ^unrunnable)
        trigger = ControlTrigger(^first)
        after = float[] {2} (^trigger)";
    let feeds = [("index", tensor("int32[] {-4}"))];
    let results = run(&graph(text), &feeds, &["merge", "merge:1", "after"]).unwrap();
    assert_eq!(results, [tensor("float[] {5}"), tensor("int32[] {2}"), tensor("float[] {2}")]);
    assert!(failure(text, &feeds, "pinned").contains("`pinned` has no value"));
}

#[test]
fn assignments_to_a_constant_change_nothing() {
    let graph = graph(
        "mean = float[] {5}
         step = float[] {2}
         yes = bool[] {true}
         target = RefSwitch(mean, yes)
         less = AssignSub(target:1, step)
         more = AssignAdd(mean, step)
         set = Assign(mean, step)
         read = Identity(mean, ^less, ^more, ^set)",
    );
    let expected = [3.0_f32, 7.0, 2.0, 5.0].map(Tensor::scalar);
    assert_eq!(run(&graph, &[], &["less", "more", "set", "read"]).unwrap(), expected);
}

#[test]
fn draws_follow_the_name_even_through_a_call() {
    let draws = |text, fetches| run(&graph(text), &[], fetches).unwrap();
    let flat = draws(
        "size = int32[1] {50}\n other = RandomUniform(size) dtype=float\n call/noise = RandomUniform(size) dtype=float",
        &["other", "call/noise"],
    );
    let called = draws(
        "size = int32[1] {50}
         call = PartitionedCall(size) Tout=[float] f=@draw
         function draw(size: int32) -> (noise) {
           noise = RandomUniform(size) dtype=float
         }",
        &["call"],
    );
    assert_eq!(flat[1], called[0]);
    assert_ne!(flat[0], flat[1]);
    assert!(flat[0].values::<f32>().unwrap().iter().all(|value| (0.0..1.0).contains(value)));
}

#[test]
fn a_draw_that_moves_into_a_function_counts_as_renamed() {
    let (size, noise) = ("size = int32[1] {5}", "noise = RandomUniform(size) dtype=float");
    let flat = graph(&format!("{size}\n{noise}"));
    let called = graph(&format!("{size}\ncall = draw(size)\nfunction draw(size: int32) -> (noise) {{\n{noise}\n}}"));
    assert!(super::renames_random_op(&flat, &called));
    assert!(!super::renames_random_op(&flat, &graph(size)) && !super::renames_random_op(&called, &called));
}

#[test]
fn errors_name_the_node() {
    let (x, one) = ("x = Placeholder() dtype=float shape=shape[2]", [("x", tensor("float[1] {1}"))]);
    assert_eq!(failure("y = Vendor()", &[], "y"), "node `y` (Vendor): the interpreter has no kernel for the op Vendor");
    assert!(failure(x, &[], "x").starts_with("node `x` (Placeholder): it needs a value"));
    assert_eq!(failure(x, &one, "x"), "`x` takes float[2], but is fed float[1]");
    assert!(failure("a = float[] {1}\n b = float[] {2}\n m = Merge(a, b)", &[], "m").contains("two inputs are live"));
    assert!(failure(ENDLESS_LOOP, &[], "merge").contains("`merge` is inside a loop"));
    let mixed = format!("{ENDLESS_LOOP}\n both = LogicalAnd(merge, start)\n out = Exit(both)");
    assert!(failure(&mixed, &[], "out").contains("`both` has inputs from different loop frames"));
}

#[test]
fn an_endless_loop_meets_the_limit_or_an_interrupt() {
    let endless = graph(ENDLESS_LOOP);
    let plan = Plan::new(&endless, &[], &[endless.port("end").unwrap()], &[]).unwrap();
    let hooks = &mut ();
    let mut machine = Machine::new(endless.library(), 0, Budget::new(0), hooks);
    machine.steps_left = 100;
    let error = machine.run(&plan, Vec::new(), "").err().unwrap().to_string();
    assert!(error.contains("loop passes and calls are past the limit"), "{error}");

    let interrupt = Interrupt::default();
    interrupt.trigger();
    assert_eq!(interrupt.watch(|| run(&endless, &[], &["end"])), Err(Error::Interrupted));
}

#[test]
fn depth_of_the_graph_is_free_and_depth_of_loops_is_limited() {
    let chain = |count: usize, op: &dyn Fn(usize) -> &'static str| {
        let links = (0..count).map(|at| format!("n{} = {}(n{at}) frame_name=\"f\"\n", at + 1, op(at)));
        "n0 = float[] {1}\n".to_owned() + &links.collect::<String>()
    };
    assert_eq!(run(&graph(&chain(20_000, &|_| "Identity")), &[], &["n20000"]).unwrap(), [tensor("float[] {1}")]);
    let nest = chain(2000, &|at| if at < 1000 { "Enter" } else { "Exit" });
    assert!(failure(&nest, &[], "n2000").contains("nest past the limit"));
}
