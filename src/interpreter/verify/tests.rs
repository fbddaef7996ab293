mod feeds;
mod shapes;
mod state;
mod unknown_ops;

use super::{Verification, VerifyOptions, verify};
use crate::Result;
use crate::graph::testing::{graph, tensor};

const X: &str = "x = Placeholder() dtype=float shape=shape[?,?,3]\n";

fn compare(original: &str, rewritten: &str, options: &VerifyOptions) -> Result<Verification> {
    verify(&graph(&format!("{X}{original}")), &graph(&format!("{X}{rewritten}")), options)
}

fn problem(original: &str, rewritten: &str) -> Option<String> {
    let mut outcome = compare(original, rewritten, &VerifyOptions::default()).unwrap();
    let problem = outcome.outputs.remove(0).problem;
    assert_eq!(outcome.passed, problem.is_none());
    problem
}

/// The outcome for two whole graphs that have the output `y`.
fn outcome(original: &str, rewritten: &str) -> Result<Verification> {
    let [original, rewritten] = [original, rewritten].map(|text| {
        let mut graph = graph(text);
        graph.set_fetched(graph.port("y").ok());
        graph
    });
    verify(&original, &rewritten, &VerifyOptions::default())
}

/// What is said of `y` once `old` has become `new`.
fn problem_after(text: &str, old: &str, new: &str) -> String {
    assert!(text.contains(old) && outcome(text, text).unwrap().passed);
    outcome(text, &text.replace(old, new)).unwrap().outputs.remove(0).problem.unwrap_or_default()
}

fn scaled(factor: &str) -> String {
    format!("w = float[3] {{{factor}}}\n y = Mul(x, w)")
}

#[test]
fn accepts_rounding_and_catches_more_at_any_scale() {
    for size in ["", "e-12", "e12"] {
        assert_eq!(problem(&scaled(&format!("1{size}")), &scaled(&format!("1.0001{size}"))), None);
        assert!(problem(&scaled(&format!("1{size}")), &scaled(&format!("1.01{size}"))).is_some());
    }
    assert!(problem(&scaled("1e9, 1, 1"), &scaled("1e9, 1, 2")).is_some(), "huge values excuse no others");
    assert_eq!(problem(&scaled("1e4, 1, 1"), &scaled("1e4, 1, 1.005")), None, "peaks bring rounding with them");
    let loose = VerifyOptions { tolerance: Some(0.02), ..VerifyOptions::default() };
    let outcome = compare(&scaled("1"), &scaled("1.01"), &loose).unwrap();
    assert!(outcome.passed && (0.005..0.0101).contains(&outcome.outputs[0].largest_relative_error), "{outcome}");
    assert_eq!(outcome.inputs, ["x: float[2,32,3], random"]);
}

#[test]
fn catches_new_nans_infinities_shapes_and_integers() {
    assert_eq!(problem(&scaled("1"), &scaled("1, 1, NaN")).unwrap(), "64 of 192 values differ");
    assert_eq!(problem(&scaled("1, 1, inf"), &scaled("1, 1, -inf")).unwrap(), "64 of 192 values differ");
    assert_eq!(problem(&scaled("1, 1, inf"), &scaled("1, 1, inf")), None);
    assert_eq!(problem("y = Identity(x)", "y = Shape(x)").unwrap(), "it is int32[3], not float[2,32,3]");
    let count = |number| format!("n = int32[] {{{number}}}\n y = Identity(n, ^x)");
    assert_eq!(problem(&count(100_000), &count(100_001)).unwrap(), "1 of 1 values differ");
}

#[test]
fn claims_nothing_that_it_did_not_check() {
    let options = VerifyOptions::default();
    assert!(problem(&scaled("NaN"), &scaled("NaN")).unwrap().contains("nothing was compared"));
    assert!(compare("y = NoOp(^x)", "y = NoOp(^x)", &options).unwrap_err().to_string().contains("no output"));
    assert!(compare("y = Vendor(x)", "y = Vendor(x)", &options).unwrap_err().to_string().contains("op Vendor"));
    assert!(compare("y = Log(x)", "y = Log(x)", &options).unwrap().passed);
}

const FLAGGED: &str = "flag = Placeholder() dtype=bool\n minus = Neg(x)\n y = SelectV2(flag, minus, x)";

#[test]
fn tries_a_flag_both_ways_unless_it_is_frozen_or_given() {
    assert!(problem(FLAGGED, "y = Identity(x)").is_some() && problem(FLAGGED, "y = Neg(x)").is_some());
    assert_eq!(problem(FLAGGED, "flag = bool[] {true}\n y = Neg(x)"), None);
    let given = VerifyOptions { values: vec![("flag".into(), tensor("bool[] {false}"))], ..VerifyOptions::default() };
    assert!(compare(FLAGGED, "y = Identity(x)", &given).unwrap().passed);

    let mut frozen = graph(&format!("{X}flag = Placeholder() dtype=bool\n y = Neg(x)"));
    frozen.record_frozen(frozen.port("flag").unwrap(), tensor("bool[] {true}").into());
    assert!(verify(&graph(&format!("{X}{FLAGGED}")), &frozen, &VerifyOptions::default()).unwrap().passed);
}

#[test]
fn indices_cover_the_smallest_table_and_stay_inside() {
    let lookup = |dtype: &str, last: u8| {
        format!(
            "ids = Placeholder() dtype={dtype} shape=shape[50]
             whole = Cast(ids) DstT=int32
             axis = int32[] {{-1}}
             small = float[1,5] {{1, 1, 1, 1, {last}}}
             large = float[90]
             one = GatherV2(small, whole, axis)
             other = Gather(large, whole)
             y = Add(one, other)"
        )
    };
    for dtype in ["int64", "float"] {
        assert_eq!(problem(&lookup(dtype, 1), &lookup(dtype, 1)), None);
        assert!(problem(&lookup(dtype, 1), &lookup(dtype, 2)).is_some());
    }
}

#[test]
fn an_interior_input_takes_its_type_and_shape_from_either_graph() {
    let inputs = |original: &str, rewritten: &str, options: &VerifyOptions| {
        let mut original = graph(&format!("{original}\n y = Neg(cut)"));
        original.set_fed([original.port("cut").unwrap()]);
        Ok::<_, crate::Error>(verify(&original, &graph(&format!("{rewritten}\n y = Neg(cut)")), options)?.inputs)
    };
    let (mut options, bare) = (VerifyOptions::default(), "cut = Placeholder() dtype=float");
    assert_eq!(inputs(&format!("{X}cut = Relu(x)"), bare, &options).unwrap(), ["cut: float[2,32,3], random"]);
    let shaped = format!("{bare} shape=shape[5]");
    assert_eq!(inputs("cut = Vendor()", &shaped, &options).unwrap(), ["cut: float[5], random"]);
    assert_eq!(inputs("cut = Vendor()", bare, &options).unwrap(), ["cut: float[2,32], random"]);
    options.shapes.push(("cut".into(), "?,7".parse().unwrap()));
    assert_eq!(inputs("cut = Vendor()", bare, &options).unwrap(), ["cut: float[2,7], random"]);
}

#[test]
fn real_inputs_are_converted_only_without_loss_of_meaning() {
    let check = |dtype: &str, value: &str| {
        let graph = graph(&format!("x = Placeholder() dtype={dtype}\n y = Neg(x)"));
        verify(&graph, &graph, &VerifyOptions { values: vec![(String::new(), tensor(value))], ..Default::default() })
    };
    assert_eq!(check("float", "double[1] {0.1}").unwrap().inputs, ["x: float[1], given"]);
    assert!(check("int32", "int64[1] {7}").unwrap().passed);
    assert!(check("int32", "double[1] {0.5}").is_err() && check("int8", "int64[1] {300}").is_err());
}
