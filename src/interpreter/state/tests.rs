use super::{Schedule, has_state};
use crate::Result;
use crate::graph::testing::graph;
use crate::interpreter::evaluate_with;
use crate::interpreter::hooks::Hooks;

const FIRST: Schedule = Schedule { writes_early: false, is_second_run: false };
const EARLY: Schedule = Schedule { writes_early: true, is_second_run: false };
const SECOND: Schedule = Schedule { writes_early: false, is_second_run: true };

/// `v` is 1 once `set` has run.
const VARIABLE: &str = r#"
    one = float[] {1}
    ten = float[] {10}
    yes = bool[] {true}
    v = VarHandleOp() dtype=float shape=shape[] shared_name="v"
    set = AssignVariableOp(v, one) dtype=float
"#;

impl Hooks for Schedule {
    fn schedule(&self) -> Schedule {
        *self
    }
}

fn y(text: &str, mut schedule: Schedule) -> Result<f32> {
    let graph = graph(text);
    let results = evaluate_with(&graph, &[], &[graph.port("y")?], 0, &mut schedule)?;
    Ok(results[0].as_ref().unwrap().item()?)
}

/// With writes as late, and as early, as the edges allow.
fn both_orders(text: &str) -> [f32; 2] {
    [FIRST, EARLY].map(|schedule| y(&format!("{VARIABLE}{text}"), schedule).unwrap())
}

#[test]
fn an_open_order_gives_both_results_whichever_node_comes_first() {
    let text = |read_waits: &str, add_waits: &str, last: &str| {
        format!(
            "read = ReadVariableOp(v, ^set{read_waits}) dtype=float
             add = AssignAddVariableOp(v, ten, ^set{add_waits}) dtype=float
             done = float[] {{0}} (^add)
             y = AddV2({last})"
        )
    };
    for last in ["read, done", "done, read"] {
        assert_eq!(both_orders(&text("", "", last)), [1.0, 11.0]);
        assert_eq!(both_orders(&text(", ^add", "", last)), [11.0, 11.0]);
        assert_eq!(both_orders(&text("", ", ^read", last)), [1.0, 1.0]);
    }
}

#[test]
fn two_writes_in_no_order_swap_unless_both_add() {
    let text = |op: &str| {
        format!(
            "a = {op}(v, ten, ^set) dtype=float
             b = {op}(v, one, ^set) dtype=float
             y = ReadVariableOp(v, ^a, ^b) dtype=float"
        )
    };
    assert_eq!(both_orders(&text("AssignVariableOp")), [1.0, 10.0]);
    assert_eq!(both_orders(&text("AssignAddVariableOp")), [12.0, 12.0]);
}

#[test]
fn a_lowered_branch_waits_for_its_predicate_and_a_whole_one_for_all_inputs() {
    let text = |hint: bool| {
        format!(
            "add = AssignAddVariableOp(v, ten, ^set) dtype=float
             late = Identity(one, ^add)
             y = If(yes, v, late, ^set) Tout=[float] then_branch=@get else_branch=@get _lower_using_switch_merge={hint}
             function get(v: resource, unused: float) -> (read) {{
               read = ReadVariableOp(v) dtype=float
             }}"
        )
    };
    assert_eq!(both_orders(&text(true)), [1.0, 11.0]);
    assert_eq!(both_orders(&text(false)), [11.0, 11.0]);
    assert_eq!(both_orders(&text(true).replace("ReadVariableOp(v)", "ReadVariableOp(v, ^unused)")), [11.0, 11.0]);
}

#[test]
fn an_edge_from_a_lowered_branch_does_not_wait_for_what_only_its_results_need() {
    let text = |waits_for: &str| {
        format!(
            "cond = If(yes, v, ten, ^set) Tout=[float] then_branch=@add else_branch=@add _lower_using_switch_merge=true
             result = Identity(cond)
             y = ReadVariableOp(v, ^{waits_for}) dtype=float
             function add(v: resource, x: float) -> (after) {{
               update = AssignAddVariableOp(v, x) dtype=float
               after = Identity(x, ^update)
             }}"
        )
    };
    assert_eq!(both_orders(&text("result")), [11.0, 11.0]);
    assert_eq!(both_orders(&text("cond")), [1.0, 11.0]);
}

#[test]
fn an_identity_shares_a_reference_variables_buffer_and_a_snapshot_does_not() {
    let text = |op: &str| {
        format!(
            "one = float[] {{1}}
             v = VariableV2() dtype=float shape=shape[]
             set = Assign(v, one)
             before = {op}(v, ^set)
             after = AssignAdd(v, one, ^before)
             y = Sub(after, before)"
        )
    };
    assert_eq!([y(&text("Snapshot"), FIRST), y(&text("Identity"), FIRST)], [Ok(1.0), Ok(0.0)]);
}

#[test]
fn a_constant_keeps_what_is_written_into_it() {
    let text = |target: &str| {
        format!(
            "zero = float[1] {{0}}
             fresh = Neg(zero)
             row = int32[1] {{0}}
             one = float[1] {{1}}
             y = InplaceAdd({target}, row, one)"
        )
    };
    assert_eq!([FIRST, SECOND].map(|schedule| y(&text("zero"), schedule)), [Ok(1.0), Ok(2.0)]);
    assert_eq!([FIRST, SECOND].map(|schedule| y(&text("fresh"), schedule)), [Ok(1.0), Ok(1.0)]);
}

#[test]
fn a_variable_that_nothing_has_set_is_named() {
    let error = y(&format!("{VARIABLE}y = ReadVariableOp(v) dtype=float"), FIRST).unwrap_err().to_string();
    assert!(error.starts_with("node `y` (ReadVariableOp): the variable `v` is read before"), "{error}");
}

const LOOKUP: &str = "
    keys = int64[3] {7, 9, 7}
    values = float[3] {1, 2, 1}
    table = HashTableV2() key_dtype=int64 value_dtype=float
    fill = LookupTableImportV2(table, keys, values) Tin=int64 Tout=float
    key = int64[] {9}
    missing = float[] {-1}
    y = LookupTableFindV2(table, key, missing) Tin=int64 Tout=float";

#[test]
fn a_table_is_filled_once_beforehand_unless_the_run_fills_it() {
    let failure = |text: &str, schedule| y(text, schedule).unwrap_err().to_string();
    assert_eq!([FIRST, SECOND, EARLY].map(|schedule| y(LOOKUP, schedule)), [Ok(2.0), Ok(2.0), Ok(2.0)]);
    let filled_each_run = LOOKUP.replace("key, missing", "key, missing, ^fill");
    assert_eq!(y(&filled_each_run, FIRST), Ok(2.0));
    assert!(failure(&filled_each_run, SECOND).ends_with("filled with 2 entries, and is now given 3"));
    assert!(failure(&LOOKUP.replace("1, 2, 1", "1, 2, 3"), FIRST).ends_with("a key is given two values"));
    let unfilled: Vec<_> = LOOKUP.lines().filter(|line| !line.contains("fill")).collect();
    assert!(failure(&unfilled.join("\n"), FIRST).ends_with("the table `table` has not been filled"));
}

#[test]
fn only_writes_that_the_outputs_need_count_as_state() {
    let has = |text: &str| {
        let graph = graph(&format!("{VARIABLE}{text}"));
        has_state(&graph, &[graph.port("y").unwrap()])
    };
    assert!(!has("y = ReadVariableOp(v) dtype=float") && has("y = ReadVariableOp(v, ^set) dtype=float"));
    assert!(has("y = put(v, one)
                 function put(v: resource, x: float) -> (after) {
                   update = AssignVariableOp(v, x) dtype=float
                   after = Identity(x, ^update)
                 }"));
}
