use std::sync::Arc;

use super::*;

/// `read` gets 1, or `x + 1` if `add` comes first.
fn read_and_add(read_waits: &str, add_waits: &str) -> String {
    format!(
        r#"x = Placeholder() dtype=float shape=shape[]
        one = float[] {{1}}
        v = VarHandleOp() dtype=float shape=shape[] shared_name="v"
        set = AssignVariableOp(v, one) dtype=float
        read = ReadVariableOp(v, ^set{read_waits}) dtype=float
        add = AssignAddVariableOp(v, x, ^set{add_waits}) dtype=float
        y = Identity(read, ^add)"#
    )
}

#[test]
fn a_lost_order_is_a_difference_whichever_way_it_went() {
    let unordered = read_and_add("", "");
    for ordered in [read_and_add(", ^add", ""), read_and_add("", ", ^read")] {
        assert!(outcome(&ordered, &ordered).unwrap().passed);
        assert!(outcome(&ordered, &unordered).unwrap().differs(), "{ordered}");
    }
}

#[test]
fn a_race_in_the_original_is_admitted_and_blames_no_rewrite() {
    let racing = read_and_add("", "");
    let same = outcome(&racing, &racing).unwrap();
    assert!(same.passed && same.not_covered[0].starts_with("the order of reads and writes"), "{same:?}");
    let error = outcome(&racing, &read_and_add(", ^add", "")).unwrap_err().to_string();
    assert!(error.contains("depend on the order"), "{error}");
}

/// Adds `x` to a buffer. A constant one keeps that for the next run.
fn accumulating(buffer: &str) -> String {
    format!(
        "x = Placeholder() dtype=float shape=shape[1]
        zero = float[1] {{0}}
        fresh = Neg(zero)
        row = int32[1] {{0}}
        y = InplaceAdd({buffer}, row, x)"
    )
}

#[test]
fn what_shows_only_in_a_second_run_is_a_difference() {
    let mut found = outcome(&accumulating("fresh"), &accumulating("zero")).unwrap();
    assert_eq!(found.outputs.remove(0).problem.unwrap(), "on a second run, 1 of 1 values differ");
}

#[test]
fn freezing_is_held_to_the_graph_that_it_started_from() {
    let mut frozen = graph("x = Placeholder() dtype=float shape=shape[1]\ny = Identity(x)");
    frozen.set_fetched(frozen.port("y").ok());
    let against = |unfrozen: Result<&str, &str>| {
        let unfrozen = Some(unfrozen.map(|text| Arc::new(graph(text))).map_err(String::from));
        verify(&frozen, &frozen, &VerifyOptions { unfrozen, ..VerifyOptions::default() })
    };
    assert_eq!(against(Ok(&accumulating("fresh"))).unwrap().also_tried.last().unwrap(), "the model before freezing");
    let error = against(Ok(&accumulating("zero"))).unwrap_err().to_string();
    assert!(error.starts_with("freezing changed what the model computes in its second run"), "{error}");
    assert_eq!(against(Err("it is gone")).unwrap().not_covered, ["freezing: it is gone"]);
}
