use bytes::Bytes;

use super::{outcome, problem_after};
use crate::analysis::Analysis;
use crate::graph::testing::graph;
use crate::interpreter::verify::example;
use crate::interpreter::verify::readers::Role;
use crate::interpreter::verify::values::{Maker, Pattern};
use crate::tensor::{DType, Tensor};

const X: &str = "x = Placeholder() dtype=float shape=shape[?,8]\n";

/// Many values for the input `x`.
fn drawn(text: &str, pattern: Pattern) -> Tensor {
    let (graph, analysis) = (graph(text), Analysis::default());
    let (view, x) = (analysis.view(&graph), graph.port("x").unwrap());
    let mut maker = Maker { rng: fastrand::Rng::with_seed(0), pattern };
    maker.tensor(&Role::of(view, x), view.dtype(x).unwrap(), &[200]).unwrap()
}

fn extremes(text: &str) -> (i64, i64) {
    let ids = drawn(&format!("x = Placeholder() dtype=int32\n table = float[1000,2]\n{text}"), Pattern::Random);
    let ids = ids.to_i64s().unwrap();
    (*ids.iter().min().unwrap(), *ids.iter().max().unwrap())
}

#[test]
fn each_special_value_shows_a_fault_that_random_ones_hide() {
    for (value, label) in [("0", "all 0"), ("1", "all 1"), ("-1", "all -1")] {
        let text = format!("{X}c = float[] {{{value}}}\n y = Equal(x, c)");
        let problem = problem_after(&text, &format!("{{{value}}}"), "{0.123}");
        assert_eq!(problem, format!("on {label}, 8 of 8 values differ"));
    }
    assert!(problem_after(&format!("{X}y = Relu(x)"), "Relu", "Relu6").starts_with("on pixel values"));
}

#[test]
fn an_epsilon_that_is_rounded_away_is_caught() {
    let text = format!("{X}one = float[] {{1}}\n a = Add(x, one)\n e = float[] {{1e-8}}\n b = Add(a, e)\n y = Log(b)");
    assert!(problem_after(&text, "1e-8", "0").starts_with("on all -1"));
}

#[test]
fn a_tie_that_rounding_breaks_is_no_alarm() {
    let chain = |first: &str, second: &str| {
        format!(
            "{X}a = float[] {{{first}}}\n b = float[] {{{second}}}\n limit = float[] {{0.01}}
             once = Mul(x, a)\n twice = Mul(once, b)\n y = Greater(twice, limit)"
        )
    };
    let outcome = outcome(&chain("0.1", "0.1"), &chain("0.01", "1")).unwrap();
    assert!(outcome.passed, "{outcome}");
    assert!(outcome.not_covered[0].starts_with("y on all 1, where rounding"), "{:?}", outcome.not_covered);
}

#[test]
fn a_loop_that_special_values_never_leave_is_given_up() {
    let text = "x = Placeholder() dtype=float shape=shape[]
        y = While(x) cond=@small body=@double
        function small(a: float) -> (go) {
          limit = float[] {100}
          go = Less(a, limit)
        }
        function double(a: float) -> (b) {
          b = Add(a, a)
        }";
    let outcome = outcome(text, text).unwrap();
    assert!(outcome.passed && outcome.not_covered[0].starts_with("all 0, on which the original fails"), "{outcome:?}");
}

#[test]
fn ids_span_the_table_wherever_it_is() {
    let guarded = "n = int32[] {1000}\n ok = Less(x, n)\n check = Assert(ok, x)\n s = int32[1] {-1}
        flat = Reshape(x, s, ^check)\n wide = Cast(flat) DstT=int64\n y = Gather(table, wide)";
    assert_eq!(extremes(guarded), (0, 999));
    let called = "same = PartitionedCall(x) Tout=[int32] f=@pass
        y = PartitionedCall(table, same) Tout=[float] f=@look_up
        function pass(a: int32) -> (b) {
          b = Identity(a)
        }
        function look_up(t: float, ids: int32) -> (rows) {
          rows = Gather(t, ids)
        }";
    assert_eq!(extremes(called), (0, 999));
    assert_eq!(extremes("one = int32[] {1}\n z = Sub(x, one)\n y = Gather(table, z)"), (1, 1000));
    let wrapped = "n = int32[] {1000}\n zero = int32[] {0}\n back = Less(x, zero)\n z = AddV2(x, n)
        ids = SelectV2(back, z, x)\n y = Gather(table, ids)";
    assert_eq!(extremes(wrapped), (0, 999));
}

#[test]
fn ids_fall_back_to_the_first_rows_where_the_graph_takes_fewer() {
    let text =
        "x = Placeholder() dtype=int32 shape=shape[9]\n table = float[100]\n n = int32[] {5}\n axis = int32[] {0}
        most = Max(x, axis)\n ok = Less(most, n)\n check = Assert(ok, x)\n y = Gather(table, x, ^check)";
    assert_eq!(outcome(text, text).unwrap().inputs, ["x: int32[9], random below 2"]);
}

#[test]
fn a_divisor_is_never_zero() {
    for dtype in ["int32", "float"] {
        let text = format!("x = Placeholder() dtype={dtype}\n n = {dtype}[] {{7}}\n y = FloorDiv(n, x)");
        for pattern in Pattern::SPECIAL.into_iter().chain([Pattern::Random]) {
            assert!(drawn(&text, pattern).to_f64s().unwrap().iter().all(|value| value.abs() >= 0.1), "{pattern}");
        }
    }
}

const VOCABULARY: &str = r#"x = Placeholder() dtype=string
    table = HashTableV2() key_dtype=string value_dtype=int64
    keys = string[2] {"red", "green"}
    ids = int64[2] {1, 2}
    fill = LookupTableImportV2(table, keys, ids)
    other = int64[] {0}
    "#;

#[test]
fn strings_come_from_the_vocabulary() {
    let texts =
        |nodes: &str| drawn(&format!("{VOCABULARY}{nodes}"), Pattern::Random).values::<Bytes>().unwrap().to_vec();
    let words = texts("lower = StringLower(x)\n y = LookupTableFindV2(table, lower, other)");
    let known = words.iter().filter(|&word| word == "red" || word == "green").count();
    assert!((150..200).contains(&known), "{known}");
    let split =
        "blank = string[] {\" \"}\n parts = StringSplitV2(x, blank)\n y = LookupTableFindV2(table, parts:1, other)";
    assert!(texts(split).iter().any(|text| text.starts_with(b"red green")));
}

#[test]
fn examples_have_the_parsers_features() {
    let parser = r#"key = string[] {"colour"}
        dense = string[] {"size"}
        none = float[0] {}
        parsed = ParseExample(x, x, key, dense, none) Nsparse=1 Ndense=1 sparse_types=[string] Tdense=[float] dense_shapes=[shape[2]]
        y = LookupTableFindV2(table, parsed:1, other)"#;
    let examples = drawn(&format!("{VOCABULARY}{parser}"), Pattern::All(1));
    let (colour, size) = (Bytes::from("colour"), Bytes::from("size"));
    let ones = Tensor::from_f64s(DType::FLOAT, &[2], &[1.0, 1.0]).unwrap();
    let red = example::encode(&[(&colour, Tensor::scalar(Bytes::from("red"))), (&size, ones)]).unwrap();
    assert!(examples.values::<Bytes>().unwrap().contains(&red));
}

#[test]
fn an_example_is_encoded_as_tensorflow_does() {
    let features =
        [("a", Tensor::scalar(Bytes::from("hi"))), ("b", Tensor::scalar(1f32)), ("c", Tensor::scalar(300i64))];
    let features = features.map(|(key, values)| (Bytes::from(key), values));
    let encoded = example::encode(&features.each_ref().map(|(key, values)| (key, values.clone()))).unwrap();
    assert_eq!(encoded[..], *b"\n)\n\x0b\n\x01a\x12\x06\n\x04\n\x02hi\n\r\n\x01b\x12\x08\x12\x06\n\x04\x00\x00\x80?\n\x0b\n\x01c\x12\x06\x1a\x04\n\x02\xac\x02");
}

#[test]
fn a_setting_that_the_original_refuses_is_not_covered() {
    let text = "x = Placeholder() dtype=float shape=shape[2]
        ready = Placeholder() dtype=bool shape=shape[]
        check = Assert(ready, x)
        y = Neg(x, ^check)";
    let found = outcome(text, text).unwrap();
    assert!(found.passed && found.not_covered[0].starts_with("ready=false, on which the original fails"), "{found:?}");
}

#[test]
fn an_output_that_is_zero_on_random_values_is_held_to_its_own_size_on_others() {
    let scaled = |factor: &str| {
        format!(
            "x = Placeholder() dtype=half shape=shape[8]
            tiny = half[] {{0.0001}}
            factor = half[] {{{factor}}}
            small = Mul(x, tiny)
            y = Mul(small, factor)"
        )
    };
    assert!(outcome(&scaled("0.0002"), &scaled("0.0002")).unwrap().passed);
    assert!(outcome(&scaled("0.0002"), &scaled("0")).unwrap().differs());
}
