use super::*;

/// It is 7 in the checkpoint.
const STEP: &str = "
    step = VarHandleOp() dtype=int64 shape=shape[]
    x = Placeholder() dtype=int64 shape=shape[]
    zero = int64[] {0}
    positive = Greater(x, zero)";

fn exposed(text: &str) -> Result<Model> {
    let options = LoadOptions { outputs: names("y"), expose_state: true, ..Default::default() };
    with_bundle_and(&format!("{STEP}\n{text}"), options)
}

/// For `x` and perhaps `step`, expects `y` and `step/next`, before and after the clean-up.
#[track_caller]
fn assert_steps(model: Result<Model>, cases: &[(i64, Option<i64>, [i64; 2])]) {
    assert_eq!(model.as_ref().unwrap().warnings, [""; 0]);
    for graph in [model.clone().unwrap().graph, optimized(model)] {
        let graph = Graph::decode(&graph.encode().unwrap().to_vec().into()).unwrap();
        assert!(!ops(&graph).contains("Var") && !ops(&graph).contains("Assign"), "{graph:?}");
        for &(x, step, expected) in cases {
            let mut feeds = vec![("x", Tensor::scalar(x))];
            feeds.extend(step.map(|step| ("step", Tensor::scalar(step))));
            assert_eq!(run(&graph, &feeds, &["y", "step/next"]).unwrap(), expected.map(Tensor::scalar), "{graph:?}");
        }
    }
}

const ACCUMULATION: &str = "
    before = ReadVariableOp(step) dtype=int64
    add = AssignAddVariableOp(step, x, ^before) dtype=int64
    after = ReadVariableOp(step, ^add) dtype=int64
    y = Mul(before, after) T=int64";

#[test]
fn each_read_gets_the_value_of_its_time() {
    assert_steps(exposed(ACCUMULATION), &[(2, None, [63, 9]), (1, Some(3), [12, 4])]);
}

#[test]
fn a_state_variable_among_the_inputs_is_a_placeholder() {
    let options = LoadOptions { inputs: names("x step"), outputs: names("y"), ..Default::default() };
    let graph = with_bundle_and(&format!("{STEP}{ACCUMULATION}"), options).unwrap().graph;
    assert_eq!((graph[graph.find("step").unwrap()].op(), graph.outputs().len()), ("Placeholder", 1));
    let feeds = [("x", Tensor::scalar(1_i64)), ("step", Tensor::scalar(3_i64))];
    assert_eq!(run(&graph, &feeds, &["y"]).unwrap(), [Tensor::scalar(12_i64)]);
}

#[test]
fn branches_and_loops_return_what_they_write() {
    let text = "
        loop = While(step, x) T=[resource,int64] cond=@more body=@round
        y = ReadVariableOp(step, ^loop) dtype=int64
        function more(handle: resource, left: int64) -> (go) {
          zero = int64[] {0}
          go = Greater(left, zero) T=int64
        }
        function round(handle: resource, left: int64) -> (handle, fewer) {
          one = int64[] {1}
          fewer = Sub(left, one) T=int64
          branch = If(fewer, handle, left) Tin=[resource,int64] Tout=[int64] then_branch=@count else_branch=@keep
        }
        function count(handle: resource, by: int64) -> (same) {
          write = AssignAddVariableOp(handle, by) dtype=int64
          same = Identity(by) T=int64
        }
        function keep(handle: resource, by: int64) -> (same) {
          same = Identity(by) T=int64
        }";
    assert_steps(exposed(text), &[(3, None, [12, 12]), (0, Some(1), [1, 1])]);
}

#[test]
fn both_sides_of_a_tensorflow_1_branch_may_write() {
    let text = "
        handle = Switch(step, positive) T=resource
        value = Switch(x, positive) T=int64
        add = AssignAddVariableOp(handle:1, value:1) dtype=int64
        set = AssignVariableOp(handle, value) dtype=int64
        added = ReadVariableOp(handle:1, ^add) dtype=int64
        other = Neg(value, ^set) T=int64
        y = Merge(added, other) T=int64 N=2";
    assert_steps(exposed(text), &[(2, None, [9, 9]), (-2, None, [2, -2])]);
}

#[test]
fn an_alias_of_a_reference_sees_later_writes() {
    let text = STEP.replace("VarHandleOp", "VariableV2")
        + "
        read = Identity(step) T=int64
        doubled = AddV2(read, read) T=int64
        set = Assign(step, doubled) T=int64
        y = AddV2(read, x, ^set) T=int64";
    let options = LoadOptions { outputs: names("y"), expose_state: true, ..Default::default() };
    assert_steps(with_bundle_and(&text, options), &[(1, None, [15, 14])]);
}

#[test]
fn writes_in_no_order_are_refused_and_such_reads_are_told() {
    let two_writes = "
        add = AssignAddVariableOp(step, x) dtype=int64
        set = AssignVariableOp(step, x) dtype=int64
        y = ReadVariableOp(step, ^add, ^set) dtype=int64";
    assert_refused(exposed(two_writes), &["`step`", "before or after"]);
    let warnings = exposed(&ACCUMULATION.replace(", ^before", "")).unwrap().warnings;
    assert!(warnings[0].contains("`before` may read `step` before or after `add`"), "{warnings:?}");
}

#[test]
fn a_variable_that_only_other_state_reads_is_state_too() {
    let text = "
        halves = VarHandleOp() dtype=half shape=shape[2]
        old = ReadVariableOp(halves) dtype=half
        count = ReadVariableOp(step) dtype=int64
        amount = Cast(count) SrcT=int64 DstT=half
        row = int32[1] {1}
        scatter = ResourceScatterAdd(halves, row, amount, ^old) dtype=half Tindices=int32
        set = AssignVariableOp(step, x, ^count) dtype=int64
        y = Identity(old, ^scatter, ^set) T=half";
    let graph = exposed(text).unwrap().graph;
    assert_eq!(graph.list_ports(graph.outputs()), "`y`, `halves/next`, `step/next`");
    let next = run(&graph, &[("x", Tensor::scalar(1_i64))], &["halves/next"]).unwrap();
    assert_eq!(next, [tensor("half[2] {0.5, 5}")]);
}

#[test]
fn what_only_training_updates_stays_frozen() {
    let options = LoadOptions { signature: Some("moving_average".into()), expose_state: true, ..Default::default() };
    let model = Model::load(&sample("state"), &options).unwrap();
    assert_eq!(model.graph.list_ports(model.graph.outputs()), "`y`");
    assert!(model.warnings[0].contains("finds no variable"));
}

#[test]
fn live_random_layers_are_named_with_the_inputs_that_cut_them_off() {
    let text = "
        step = VarHandleOp() dtype=int64 shape=shape[]
        x = Placeholder() dtype=float shape=shape[2]
        gain = Placeholder() dtype=float shape=shape[]
        net/noise/read = ReadVariableOp(step) dtype=int64
        net/noise/advance = AssignAddVariableOp(step, net/noise/read) dtype=int64
        net/noise/seed = Pack(net/noise/read, net/noise/read) T=int64
        net/noise/shape = int32[1] {2}
        net/noise/draw = StatelessRandomUniform(net/noise/shape, net/noise/seed) dtype=float
        net/noise/sum = AddV2(x, net/noise/draw)
        y = Mul(net/noise/sum, gain, ^net/noise/advance)";
    assert_refused(with_bundle(text, "y"), &["run: `net/noise`", "`--inputs=gain,net/noise/sum`"]);
    let cut = LoadOptions { inputs: names("gain noise/sum"), outputs: names("y"), ..Default::default() };
    assert_eq!(ops(&optimized(with_bundle_and(text, cut))), "Mul");
}
