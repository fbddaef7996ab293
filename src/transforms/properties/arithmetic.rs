//! Joined arithmetic keeps shapes and values, whatever the layer, the constants and what is known of the input.
//!
//! Ordinary numbers here are short binary fractions, so that sums cancel exactly and what is lost shows.

use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::{Config, RngSeed};

use crate::graph::Graph;
use crate::graph::testing::tensor;
use crate::interpreter::run;
use crate::tensor::Tensor;
use crate::transforms::testing::{try_on, with_output};

const ORDINARY: &[f64] = &[1.0, -1.0, 0.5, 2.0, -3.0];
/// 2^-27 and 2^-100, a mask's -2^30, and 2^100.
const EXTREME: &[f64] = &[7.450580596923828e-9, 7.888609052210118e-31, -1073741824.0, 1.2676506002282294e30];
/// Adding this and taking it away rounds a `float` to a whole number.
const ROUNDER: f64 = 12582912.0;

/// Each reads `x`, a `T[1,2,2,2]`, and gives two channels but for the last.
const LAYERS: &[&str] = &[
    "n0 = Neg(x)",
    "w = T[1,1,2,2] {1, 0, 0, -1}\nn0 = Conv2D(x, w) WINDOW",
    "w = T[1,1,1,2] {1, 2}\nn0 = Conv2D(x, w) WINDOW",
    "w = T[2,1,2,1] {1, 0.5, 0, -1}\nn0 = DepthwiseConv2dNative(x, w) WINDOW",
    "w = T[2,2] {1, 0, 0, 2}\nn0 = BatchMatMulV2(x, w) adj_y=true",
    "w = T[2,2] {1, 0, 0, 2}\nproduct = BatchMatMulV2(x, w)\nn0 = Squeeze(product)",
    "w = T[2,2,2,1] {1, 0}\nc = Conv2D(x, w) strides=[1,1,1,1] padding=\"VALID\"\nn0 = Squeeze(c)",
];

#[derive(Debug, Clone)]
enum Step {
    /// An op, the sizes of its constant, and that constant's value.
    Arithmetic(&'static str, &'static str, f64),
    Round,
}

fn step() -> impl Strategy<Value = Step> {
    let value = prop_oneof![2 => select(ORDINARY), 1 => select(EXTREME)];
    let (op, sizes) = (select(&["Mul", "AddV2", "Sub"][..]), select(&["", "", "1", "2", "1,1,1,2"][..]));
    prop_oneof![12 => (op, sizes, value).prop_map(|(op, sizes, it)| Step::Arithmetic(op, sizes, it)), 1 => Just(Step::Round)]
}

fn build(dtype: &str, shape: &str, layer: &str, steps: &[Step]) -> Graph {
    let layer = layer.replace("T[", &format!("{dtype}[")).replace("WINDOW", "strides=[1,1,1,1] padding=\"SAME\"");
    let mut lines = vec![format!("x = Placeholder() dtype={dtype} shape=shape{shape}"), layer];
    for (at, step) in steps.iter().enumerate() {
        let next = at + 1;
        lines.push(match step {
            Step::Arithmetic(op, sizes, value) => {
                format!("k{at} = {dtype}[{sizes}] {{{value:e}}}\nn{next} = {op}(n{at}, k{at})")
            }
            Step::Round => {
                format!("k{at} = {dtype}[] {{{ROUNDER}}}\nup{at} = AddV2(n{at}, k{at})\nn{next} = Sub(up{at}, k{at})")
            }
        });
    }
    with_output(&format!("{}\ny = Neg(n{})", lines.join("\n"), steps.len()))
}

fn result(graph: &Graph) -> Tensor {
    run(graph, &[("x", tensor("float[1,2,2,2] {1, -1, 0, 0.25, -1, 1, 3, -0.5}"))], &["y"]).unwrap().remove(0)
}

fn is_close(found: f64, expected: f64) -> bool {
    found == expected
        || (found.is_nan() && expected.is_nan())
        || (expected.is_finite() && (found - expected).abs() <= 1e-3 * expected.abs())
}

proptest! {
    #![proptest_config(Config { cases: 1000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn joined_constants_lose_nothing(
        layer in select(LAYERS),
        shape in select(&["[1,2,2,2]", "[?,?,?,2]", "[?,?,?,?]", "<unknown>"][..]),
        steps in proptest::collection::vec(step(), 1..4),
        pipeline in select(&["optimize_for_inference", "fold_batch_norms", "simplify_arithmetic"][..]),
    ) {
        let before = build("float", shape, layer, &steps);
        let (after, _) = try_on(before.clone(), pipeline).unwrap();
        let (found, expected) = (result(&after), result(&before));
        prop_assert_eq!(found.dims(), expected.dims(), "in\n{:?}", after);
        // Fewer roundings may come nearer to the exact value, unless rounding is what the graph is for.
        let rounds = steps.iter().any(|step| matches!(step, Step::Round));
        let exact = if rounds { expected.clone() } else { result(&build("double", shape, layer, &steps)) };
        let [found, expected, exact] = [found, expected, exact].map(|it| it.to_f64s().unwrap());
        for ((found, expected), exact) in found.into_iter().zip(expected).zip(exact) {
            prop_assert!(is_close(found, expected) || is_close(found, exact), "{found} is not {expected} in\n{after:?}");
        }
    }
}
