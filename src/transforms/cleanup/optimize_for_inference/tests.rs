use crate::transforms::testing::{assert_leaves, assert_same_values, ops, run};

const OPTIMIZE: &str = "optimize_for_inference";

const TRAINING_GRAPH: &str = r#"
    x = Placeholder() dtype=float shape=shape[?,3]
    training = FLAG
    w = float[3,2]
    w/read = Identity(w)
    product = StatefulPartitionedCall(x, w/read) Tout=[float] f=@dense
    mean = float[2] {1, 2}
    data = Switch(product, training)
    average = RefSwitch(mean, training)
    update = AssignSub(average:1, data:1)
    trained = Identity(data:1, ^update)
    centred = Sub(data, mean)
    scaled = Mul(centred, mean)
    merged = Merge(scaled, trained)
    y = Relu(merged)
    unused = Neg(y)
    function dense(a, b) -> (product) {
      product = MatMul(a, b)
    }"#;

#[test]
fn one_step_opens_the_way_for_the_next() {
    let graph = assert_same_values(OPTIMIZE, &TRAINING_GRAPH.replace("FLAG", "bool[] {false}"));
    assert_eq!((ops(&graph).as_str(), graph.len()), ("MatMul BiasAdd Relu", 6));
}

#[test]
fn no_flag_is_guessed() {
    let (graph, log) = run(OPTIMIZE, &TRAINING_GRAPH.replace("FLAG", "Placeholder() dtype=bool"));
    assert!(ops(&graph).contains("Merge") && !ops(&graph).contains("Assign"));
    assert!(log.warnings()[0].contains("freeze_inputs(name=training, value=false)"));
    assert_eq!(log.notes(), ["no --inputs given; taking `x`, `training`"]);
}

#[test]
fn quantized_weights_stay_quantized() {
    let layer = "x = Placeholder() dtype=float\nproduct = MatMul(x, w)\ntwo = float[] {2}\ny = Mul(product, two)";
    let range = "low = float[] {-1}\nhigh = float[] {1}";
    for weights in [
        &format!("q = quint8[2,2] {{1,2,3,4}}\n{range}\nw = Dequantize(q, low, high)"),
        "h = half[16,16]\nw = Cast(h) DstT=float",
    ] {
        assert_leaves(OPTIMIZE, &format!("{weights}\n{layer}"));
        assert_eq!(ops(&run("fold_constants", &format!("{weights}\n{layer}")).0), "MatMul Mul");
    }
}

#[test]
fn merges_and_rules_that_wait_for_each_other_settle_in_a_few_passes() {
    let mut text = "yes = bool[] {true}\nlast0 = Placeholder() dtype=float\none0 = Identity(last0)\n".to_owned();
    for (before, link) in (0..100).zip(1..) {
        text += &format!("one{link} = Cos(last{before})\nother{link} = Cos(one{before})\n");
        text += &format!("last{link} = SelectV2(yes, one{link}, other{link})\n");
    }
    let (graph, log) = run(OPTIMIZE, &format!("{text}y = Sin(last100)"));
    assert_eq!(ops(&graph), "Cos ".repeat(100) + "Sin");
    assert_eq!(log.warnings(), [] as [String; 0]);
}

#[test]
fn a_copy_of_a_variable_stays_a_copy() {
    let with = |copy: &str, update: &str| {
        format!(
            "x = Placeholder() dtype=float shape=shape[2]
            v = VariableV2() dtype=float shape=shape[2]
            read = Identity(v)
            zero = float[] {{0}}
            {copy}
            update = {update}(v, x, ^copy)
            y = Sub(update, copy)"
        )
    };
    for (copy, kept) in [
        ("copy = AddV2(v, zero)", "AddV2"),
        ("copy = Snapshot(read)", "Identity Snapshot"),
        ("wide = Cast(read) DstT=double\ncopy = Cast(wide) DstT=float", "Identity Cast Cast"),
        ("flat = Squeeze(read)\ncopy = Sub(flat, zero)", "Identity Squeeze Sub"),
    ] {
        let (graph, _) = run(OPTIMIZE, &with(copy, "AssignAdd"));
        assert_eq!(ops(&graph), format!("VariableV2 {kept} AssignAdd Sub"));
        assert!(format!("{graph:?}").contains("AssignAdd(v, x, ^copy)"), "{graph:?}");
    }
    // With no update there is nothing to keep apart.
    assert_eq!(ops(&run(OPTIMIZE, &with("copy = Snapshot(read)", "Mul")).0), "VariableV2 Identity Mul Sub");
}

#[test]
fn a_copy_stays_in_a_function_that_is_given_a_variable() {
    let text = "
        flag = Placeholder() dtype=bool
        v = VariableV2() dtype=float shape=shape[2]
        copy = If(flag, v) Tout=[float] then_branch=@copied else_branch=@copied
        y = AssignAdd(v, copy)
        function copied(a) -> (b) {
          b = Snapshot(a)
        }";
    assert!(assert_leaves(OPTIMIZE, text).contains("written in place"));
}

#[test]
fn buffers_that_are_written_in_place_are_neither_folded_nor_merged() {
    let text = "
        x = Placeholder() dtype=float shape=shape[1]
        size = int32[1] {1}
        zero = float[] {0}
        row = int32[1] {0}
        first = Fill(size, zero)
        second = Fill(size, zero)
        sum = InplaceAdd(first, row, x)
        difference = InplaceSub(second, row, x)
        y = Mul(sum, difference)";
    assert_leaves(OPTIMIZE, text);
}

#[test]
fn a_function_that_is_differentiated_is_not_edited_nor_are_those_that_it_calls() {
    let text = "
        x = Placeholder() dtype=float
        y = SymbolicGradient(x, x) Tout=[float] f=@outer
        function outer(a) -> (b) {
          b = inner(a)
        }
        function inner(a) -> (product) {
          stopped = StopGradient(a)
          product = Mul(a, stopped)
        }";
    assert!(assert_leaves(OPTIMIZE, text).contains("SymbolicGradient"));
}

#[test]
fn the_lowering_hint_goes_unless_more_would_run_without_it() {
    let keeps_hint = |unread: &str, effect: &str| {
        let text = format!(
            "flag = Placeholder() dtype=bool
            x = Placeholder() dtype=float
            unread = {unread}
            choice = If(flag, x, unread) Tout=[float,float] then_branch=@f else_branch=@f _lower_using_switch_merge=true
            y = Sin(choice)
            function f(a, b) -> (first, second) {{
              first = Sin(a)
              second = {effect}(b)
            }}"
        );
        let (graph, log) = run(OPTIMIZE, &text);
        let is_kept = format!("{graph:?}").contains("_lower_using_switch_merge");
        assert_eq!(is_kept, log.notes().iter().any(|note| note.contains("would have to run")));
        is_kept
    };
    assert!(!keeps_hint("Cos(x)", "Cos"));
    assert!(keeps_hint("Placeholder() dtype=float", "Cos"));
    assert!(keeps_hint("Custom(x)", "Cos"));
    assert!(keeps_hint("Cos(x)", "Custom"));
}
