use crate::transforms::testing::{assert_leaves, assert_rewrites, error, ops, run};

const FOLD: &str = "fold_switches";
const X: &str = "x = Placeholder() dtype=float shape=shape[?,3]";
const LIVE: &str = "flag = Placeholder() dtype=bool";

/// `flag ? sin(x) : 7`, as `tf.cond` builds it.
fn cond(flag: &str) -> String {
    format!(
        "{X}
        {flag}
        pivots = Switch(flag, flag)
        if_false = Identity(pivots)
        if_true = Identity(pivots:1)
        data = Switch(x, flag)
        sin = Sin(data:1)
        seven = float[] {{7}} (^if_false)
        merge = Merge(seven, sin)
        y = Neg(merge)"
    )
}

fn counting_loop(input: &str) -> String {
    format!(
        r#"enter = Enter({input}) frame_name="loop"
        state = Merge(enter, next)
        never = bool[] {{false}} (^state)
        go_on = LoopCond(never)
        gate = Switch(state, go_on)
        next = NextIteration(gate:1)
        exit = Exit(gate)"#
    )
}

#[test]
fn either_branch_is_all_that_remains() {
    assert_rewrites(FOLD, &cond("flag = bool[] {true}"), &format!("{X}\nsin = Sin(x)\ny = Neg(sin)"));
    assert_rewrites(FOLD, &cond("flag = bool[] {false}"), "seven = float[] {7.0}\ny = Neg(seven)");
}

#[test]
fn a_predicate_may_follow_from_a_shape() {
    let flag = "shape = Shape(x)\none = int32[] {1}\nzero = int32[] {0}\nwidth = GatherV2(shape, one, zero)\nflag = Greater(width, one)";
    assert_eq!(ops(&run(FOLD, &cond(flag)).0), "Sin Neg");
}

#[test]
fn a_live_flag_is_left_with_advice() {
    for flag in [LIVE, "off = bool[] {false}\nflag = PlaceholderWithDefault(off) shape=shape[]"] {
        assert!(assert_leaves(FOLD, &cond(flag)).contains("2 Switch nodes kept"));
        assert!(run(FOLD, &cond(flag)).1.warnings()[0].contains("freeze_inputs(name=flag, value=false)"));
    }
}

#[test]
fn an_enclosing_cond_decides_its_predicate() {
    let text = format!(
        "{X}\n{LIVE}
        outer = Switch(x, flag)
        inner = Switch(outer:1, flag)
        cos = Cos(inner)
        sin = Sin(inner:1)
        joined = Merge(cos, sin)
        y = Merge(outer, joined)"
    );
    assert_eq!(ops(&run(FOLD, &text).0), "Switch Sin Merge");
}

#[test]
fn a_known_switch_in_a_live_branch_stays_in_that_branch() {
    let text = format!(
        "{X}\n{LIVE}
        outer = Switch(flag, flag)
        pivot = Identity(outer:1)
        on = bool[] {{true}} (^pivot)
        inner = Switch(x, on)
        other = Switch(x, flag)
        y = Merge(other, inner:1)"
    );
    assert!(format!("{:?}", run(FOLD, &text).0).contains("inner = Identity(x, ^pivot)"));
}

#[test]
fn a_merge_goes_on_reporting_its_old_input_number() {
    let text = format!("{X}\non = bool[] {{true}}\ns = Switch(x, on)\nm = Merge(s, s:1)\ny = Neg(m:1)");
    assert_rewrites(FOLD, &text, "m/numbers = int32[] {1}\ny = Neg(m/numbers)");
    let three = format!(
        "{X}\n{LIVE}\non = bool[] {{true}}\ns = Switch(x, on)\nt = Switch(s:1, flag)\nm = Merge(s, t, t:1)\ny = Neg(m:1)"
    );
    assert!(format!("{:?}", run(FOLD, &three).0).contains("m/numbers = int32[2] {1, 2}"));
}

#[test]
fn a_collapsed_merge_hands_on_no_control_that_can_be_dead() {
    let text = |control| {
        format!(
            "{X}\n{LIVE}\nt = Switch(x, flag)\nwait = {control}(t)\non = bool[] {{true}}\ns = Switch(x, on)\nm = Merge(s, s:1, ^wait)\ny = Neg(m)"
        )
    };
    assert_eq!(ops(&run(FOLD, &text("Sin")).0), "Neg");
    assert_eq!(ops(&run(FOLD, &text("Custom")).0), "Switch Custom Merge Neg");
}

#[test]
fn a_loop_stays_unless_its_branch_is_dead() {
    assert!(assert_leaves(FOLD, &format!("{X}\n{}\ny = Neg(exit)", counting_loop("x"))).contains("steer a loop"));
    let dead = format!("{X}\non = bool[] {{true}}\ns = Switch(x, on)\n{}\ny = Merge(exit, s:1)", counting_loop("s"));
    assert_rewrites(FOLD, &dead, &format!("{X}\ny = Identity(x)"));
}

#[test]
fn a_dead_output_is_an_error() {
    assert!(
        error(FOLD, &format!("{X}\non = bool[] {{true}}\ns = Switch(x, on)\ny = Sin(s)"))
            .contains("output `y` is dead")
    );
}

#[test]
fn an_index_out_of_range_takes_the_last_branch() {
    let text = format!(
        "{X}\ni = int32[] {{-4}}\ns = _SwitchN(x, i) num_outs=3\na = Sin(s)\nb = Cos(s:1)\nc = Tan(s:2)\nm = Merge(a, b, c)\ny = Neg(m)"
    );
    assert_eq!(ops(&run(FOLD, &text).0), "Tan Neg");
}

#[test]
fn the_branch_of_an_if_or_case_is_inlined_and_the_functions_go() {
    let functions = "function sin(a) -> (b) {\nb = Sin(a)\n}\nfunction cos(a) -> (b) {\nb = Cos(a)\n}";
    let with = |node: &str| format!("{X}\n{node}\ny = Neg(choice)\n{functions}");
    let as_if = "choice = If(p, x) Tout=[float] then_branch=@sin else_branch=@cos";
    assert_eq!(ops(&run(FOLD, &with(&format!("p = bool[] {{false}}\n{as_if}"))).0), "Cos Neg");
    assert_eq!(ops(&run(FOLD, &with(&format!("p = bool[1] {{false}}\n{as_if}"))).0), "Sin Neg");
    assert_eq!(
        ops(&run(FOLD, &with("p = int32[] {0}\nchoice = Case(p, x) Tout=[float] branches=[@sin,@cos]")).0),
        "Sin Neg"
    );
    assert_leaves(FOLD, &with(&format!("p = Placeholder() dtype=bool\n{as_if}")));
}

#[test]
fn a_lowered_branch_runs_only_the_effects_that_its_readers_need() {
    let with = |hint: &str| {
        format!(
            "{X}
            before = Print(x)
            p = bool[] {{true}} (^before)
            choice = If(p, x) Tout=[float,float] then_branch=@f else_branch=@f {hint}
            y = Neg(choice)
            function f(a) -> (sine, effect) {{
              sine = Sin(a)
              effect = Custom(a)
            }}"
        )
    };
    let effects = |hint| {
        let ops = ops(&run(FOLD, &with(hint)).0);
        (ops.contains("Print"), ops.contains("Custom"))
    };
    assert_eq!(effects("_lower_using_switch_merge=true"), (true, false));
    assert_eq!(effects(""), (true, true));
}

#[test]
fn a_select_is_resolved_unless_it_broadcasts() {
    let with = |other: &str| {
        format!("{X}\non = bool[] {{true}}\nother = {other}\nchoice = SelectV2(on, x, other)\ny = Neg(choice)")
    };
    assert_eq!(ops(&run(FOLD, &with("Tanh(x)")).0), "Neg");
    assert_leaves(FOLD, &with("float[5,3]"));
}

#[test]
fn a_flag_is_known_inside_a_loop_only_if_the_loop_hands_it_on() {
    let with = |next_flag: &str| {
        format!(
            "{X}
            on = bool[] {{true}}
            y = While(x, on) cond=@test body=@step
            function test(a, flag: bool) -> (go) {{
              go = Custom(a)
            }}
            function step(a, flag: bool) -> (choice, next) {{
              choice = If(flag, a) Tout=[float] then_branch=@sin else_branch=@sin
              next = {next_flag}(flag)
            }}
            function sin(a) -> (b) {{
              b = Sin(a)
            }}"
        )
    };
    assert!(!ops(&run(FOLD, &with("Identity")).0).contains("If"));
    assert_leaves(FOLD, &with("LogicalNot"));
}
