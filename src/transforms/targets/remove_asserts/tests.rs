use crate::transforms::testing::{
    assert_leaves, assert_rewrites, assert_same_results, assert_same_values, in_loop, ops, run,
};

const REMOVE: &str = "remove_asserts";
const X: &str = "x = Placeholder() dtype=float shape=shape[2]";

/// `holds`, a check of `x` that never fails.
fn check(x: &str) -> String {
    format!(
        "sin = Sin({x})\nfinite = IsFinite(sin)\nflat = int32[1] {{-1}} (^sin)\nrow = Reshape(finite, flat)\nholds = All(row, flat)"
    )
}

/// TensorFlow 1's `guard` round an assertion on `x`. `more` is what else the failing branch waits for.
fn old_guard(x: &str, more: &str) -> String {
    format!(
        "{}
        choice = Switch(holds, holds)
        bad = Identity(choice)
        good = Identity(choice:1)
        data = Switch({x}, holds)
        assert = Assert(choice, data)
        failed = Identity(bad, ^assert{more})
        passed = Identity(good)
        guard = Merge(failed, passed)",
        check(x)
    )
}

const NEW_GUARD: &str = "
    function passes(holds: bool) -> (holds) {
    }
    function fails(holds: bool) -> (done) {
      assert = Assert(holds, holds)
      done = Identity(holds, ^assert)
    }";
const IF: &str =
    "guard = If(holds, holds) Tout=[bool] then_branch=@passes else_branch=@fails _lower_using_switch_merge=true";

#[test]
fn assertions_of_each_kind_go_with_all_that_only_they_need() {
    let bare = format!("{}\nguard = Assert(holds, x)", check("x"));
    let new = format!("{}\n{IF}\n{NEW_GUARD}", check("x"));
    let passed_on = format!("{}\n{}\nguard = Identity(cond)\n{NEW_GUARD}", check("x"), IF.replacen("guard", "cond", 1));
    for guard in [bare, old_guard("x", ""), new, passed_on] {
        for y in ["y = Cos(x, ^guard)", "y = Cos(x)"] {
            assert_rewrites(REMOVE, &format!("{X}\n{y}\n{guard}"), &format!("{X}\ny = Cos(x)"));
        }
    }
}

#[test]
fn a_node_stays_in_the_branch_that_its_guard_held_it_in() {
    let text = format!(
        "{X}\nflag = Placeholder() dtype=bool shape=shape[]\nouter = Switch(x, flag)\n{}
        one = float[2] {{1}} (^guard)\ny = Merge(outer, one)",
        old_guard("outer:1", "")
    );
    assert_eq!(ops(&assert_same_values(REMOVE, &text)), "Switch Identity Merge");
}

#[test]
fn a_guard_goes_from_a_loop() {
    let text = in_loop(&format!("{}\nnext = Cos(body, ^guard)", old_guard("body", "")));
    let plain = crate::transforms::testing::with_output(&in_loop("next = Cos(body)"));
    assert_eq!(assert_same_results(REMOVE, &text, 0.0).len(), plain.len());
}

#[test]
fn a_guard_goes_from_a_function() {
    let text =
        format!("{X}\ny = f(x)\nfunction f(a) -> (b) {{\n{}\n{IF}\nb = Cos(a, ^guard)\n}}\n{NEW_GUARD}", check("a"));
    assert_eq!(ops(&assert_same_values(REMOVE, &text)), "f Cos");
}

#[test]
fn other_effects_still_run_first() {
    let before = format!("{X}\neffect = Custom(x)\nz = Neg(x, ^effect)\n{}\ny = Cos(x, ^guard)", old_guard("z", ""));
    assert_rewrites(REMOVE, &before, &format!("{X}\neffect = Custom(x)\ny = Cos(x, ^effect)"));
    let inside = format!("{X}\n{}\neffect = Custom(^bad)\ny = Cos(x, ^guard)", old_guard("x", ", ^effect"));
    let left = ops(&run(REMOVE, &inside).0);
    assert!(left.contains("Custom") && left.contains("Merge") && !left.contains("Assert"), "{left}");
}

#[test]
fn what_else_is_needed_stays() {
    let shared = format!("{X}\n{}\nassert = Assert(holds, x)\ny = Cos(sin, ^assert)\nhead = Tan(x)", check("x"));
    assert_eq!(ops(&run(REMOVE, &shared).0), "Sin Cos Tan");
    assert_eq!(ops(&run(REMOVE, &format!("{X}\n{}\ny = Assert(holds, x)", check("x"))).0), "NoOp");
    assert_leaves(REMOVE, &format!("{X}\nsin = Sin(x)\ny = Cos(x, ^sin)"));
}

#[test]
fn remove_nodes_points_here() {
    let text = format!("{X}\n{}\nassert = Assert(holds, x)\ny = Cos(x, ^assert)", check("x"));
    assert!(run("remove_nodes(op=Assert)", &text).1.warnings()[0].contains("remove_asserts"));
}
