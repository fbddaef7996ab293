use crate::transforms::testing::{assert_leaves, assert_same_values, ops, try_on, with_output};

const SIMPLIFY: &str = "simplify_arithmetic";

fn graph(body: &str) -> String {
    format!("x = Placeholder() dtype=float shape=shape[?,6,6,3]\n{}\ny = Sin(last)", body.replace("; ", "\n"))
}

#[track_caller]
fn simplified(body: &str) -> String {
    ops(&assert_same_values(SIMPLIFY, &graph(body))).trim_end_matches("Sin").trim().to_owned()
}

#[test]
fn neutral_operands_go_unless_they_broadcast() {
    assert_eq!(
        simplified("one = float[3] {1}; zero = float[] {0}; a = Mul(one, x); b = Sub(a, zero); last = RealDiv(b, one)"),
        ""
    );
    for body in ["ones = float[2,1,1,1] {1}; last = Mul(x, ones)", "zero = float[] {0}; last = Sub(zero, x)"] {
        assert_leaves(SIMPLIFY, &graph(body));
    }
}

#[test]
fn chains_become_one_multiply_and_one_add() {
    let constants = "a = float[3]; b = float[] {4}";
    assert_eq!(simplified(&format!("{constants}; p = Mul(x, a); last = RealDiv(p, b)")), "Mul");
    assert_eq!(simplified(&format!("{constants}; p = Sub(x, a); last = AddV2(b, p)")), "AddV2");
    assert_eq!(
        simplified(&format!("{constants}; p = Sub(b, x); q = Mul(p, a); r = Add(q, a); last = Mul(r, b)")),
        "Mul Add"
    );
    assert_leaves(SIMPLIFY, &graph(&format!("{constants}; p = Sub(x, a); last = Mul(p, b)")));
    assert_leaves(SIMPLIFY, &graph("magic = float[] {12582912}; p = Add(x, magic); last = Sub(p, magic)"));
    assert_leaves(SIMPLIFY, &graph("tiny = float[] {1e-30}; p = Mul(x, tiny); last = Mul(p, tiny)"));
}

#[test]
fn reshapes_cancel_or_join() {
    assert_eq!(simplified("zero = int32[] {0}; wide = ExpandDims(x, zero); last = Squeeze(wide) squeeze_dims=[0]"), "");
    assert_eq!(
        simplified("s = int32[2] {-1,3}; t = int32[2] {-1,9}; flat = Reshape(x, s); last = Reshape(flat, t)"),
        "Reshape"
    );
    assert_leaves(SIMPLIFY, &graph("s = int32[4] {-1,3,6,3}; last = Reshape(x, s)"));
}

#[test]
fn transposes_cancel_or_join() {
    let twice = |second| {
        format!("p = int32[4] {{0,3,1,2}}; q = int32[4] {{{second}}}; t = Transpose(x, p); last = Transpose(t, q)")
    };
    assert_eq!(simplified(&twice("0,2,3,1")), "");
    assert_eq!(simplified(&twice("0,3,1,2")), "Transpose");
}

#[test]
fn only_lossless_casts_cancel() {
    let through = |dtype| format!("there = Cast(x) DstT={dtype}; last = Cast(there) DstT=float");
    assert_eq!(simplified(&through("double")), "");
    for dtype in ["half", "bfloat16", "int64", "bool"] {
        assert_leaves(SIMPLIFY, &graph(&through(dtype)));
    }
}

#[test]
fn a_pad_becomes_same_only_where_equal() {
    let padded = |before, after, stride| {
        format!(
            "p = int32[4,2] {{0,0,{before},{after},{before},{after},0,0}}; w = float[3,3,3,2]; pad = Pad(x, p); \
             last = Conv2D(pad, w) strides=[1,{stride},{stride},1] padding=\"VALID\""
        )
    };
    assert_eq!(simplified(&padded(1, 1, 1)), "Conv2D");
    assert_eq!(simplified(&padded(0, 1, 2)), "Conv2D");
    assert_leaves(SIMPLIFY, &graph(&padded(1, 1, 2)));
    assert_leaves(SIMPLIFY, &graph(&padded(0, 1, 2)).replace("?,6,6", "?,?,?"));
}

#[test]
fn a_chain_that_would_lose_a_constant_stays() {
    for (body, reason) in [
        ("k = float[] {-1e9}; b = float[3]; p = Sub(one, x); q = Mul(p, k); last = Add(q, b)", "large constant"),
        ("k = float[] {2}; e = float[] {1e-8}; p = Add(x, one); q = RealDiv(p, k); last = Add(q, e)", "epsilon"),
        ("e = float[3] {1, -1e-8, 2}; p = Add(x, one); last = Add(p, e)", "epsilon"),
        ("mean = float[] {5e4}; k = float[] {0.3}; p = Sub(x, mean); q = Mul(p, k); last = Add(q, one)", "large"),
        ("half = float[] {0.5}; k = float[] {12582912}; p = Add(x, half); last = Add(p, k)", "large constant"),
        ("up = float[] {1e30}; down = float[] {1e-30}; p = Mul(x, up); last = Mul(p, down)", "may overflow"),
    ] {
        assert!(assert_leaves(SIMPLIFY, &graph(&format!("one = float[] {{1}}; {body}"))).contains(reason), "{body}");
    }
}

#[test]
fn casts_join_only_into_one_that_tensorflow_has() {
    let mut text = with_output("x = Placeholder() dtype=bool\nwide = Cast(x) DstT=float\ny = Cast(wide) DstT=half");
    assert_eq!(ops(&try_on(text.clone(), SIMPLIFY).unwrap().0), "Cast");
    let float8 = crate::tensor::DType::from_number(24);
    text.operation_mut(text.find("y").unwrap()).attrs_mut().set("DstT", float8);
    assert_eq!(ops(&try_on(text, SIMPLIFY).unwrap().0), "Cast Cast");
}
