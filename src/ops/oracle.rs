//! Replays TensorFlow's answers, which the scripts in `testdata/ops` record, against every kernel and shape rule.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;
use std::sync::LazyLock;

use bytes::Bytes;
use num_complex::{Complex32, Complex64};
use proptest::prelude::Rng;
use proptest::test_runner::{RngAlgorithm, TestRng};
use prost::Message;
use tensorflow_protos::attr_value::{ListValue, Value};
use tensorflow_protos::{AttrValue, GraphDef, NodeDef, TensorProto};

use super::{Attr, FAMILIES, Fact, Known, Operation};
use super::{Size, Sizes, Symbol};
use crate::tensor::{Constant, DType, Tensor, checked_len};

/// Only running these tells the size of their output.
const SIZED_BY_DATA: &[&str] =
    &["CTC", "DecodeWav", "DynamicPartition", "ListDiff", "NonMaxSuppression", "Unique", "UniqueWithCounts", "Where"];
const ODD_INTEGERS: &[i64] =
    &[0, 1, 2, 3, 7, -1, -2, -5, i32::MAX as i64, i32::MIN as i64, 1 << 40, i64::MAX, i64::MIN];
const ODD_FLOATS: &[f64] = &[0.0, -1.0, 1e-30, 1e30, -1e30, f64::INFINITY, f64::NAN];
const ROUNDS: usize = 24;
/// Parts of the names of the ops that give sparse or ragged tensors, whose sizes follow from the data too.
const SPARSE_OR_RAGGED: &str = "Ragged Example StringSplit NGrams UnicodeDecode DecodeRaw SparseAdd SparseCross \
    SparseFill SparseSlice SparseSplit SparseConcat";

#[derive(Debug, Clone)]
struct Case {
    op: Operation,
    inputs: Vec<Tensor>,
    /// `None` where TensorFlow fails.
    outputs: Option<Vec<Tensor>>,
    tolerance: Option<f32>,
}

static CASES: LazyLock<Vec<Case>> = LazyLock::new(|| {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("testdata/ops");
    let mut paths: Vec<_> = folder.read_dir().unwrap().map(|entry| entry.unwrap().path()).collect();
    paths.retain(|path| path.extension().is_some_and(|extension| extension == "pb"));
    paths.sort();
    let nodes = |path| GraphDef::decode(Bytes::from(std::fs::read(path).unwrap())).unwrap().node;
    paths.iter().flat_map(nodes).map(Case::new).collect()
});

impl Case {
    fn new(mut node: NodeDef) -> Self {
        let tensor = |proto: &TensorProto| Constant::from_proto(&proto.encode_to_vec().into())?.to_tensor();
        let mut tensors = |name: &str| match node.attr.remove(name)?.value? {
            Value::List(list) => Some(list.tensor.iter().map(|proto| tensor(proto).unwrap()).collect()),
            _ => None,
        };
        let (inputs, outputs) = (tensors("_inputs").unwrap(), tensors("_outputs"));
        let attr = |value: &AttrValue| Attr::from_encoded(value.encode_to_vec().into());
        let tolerance = node.attr.remove("_tolerance").and_then(|value| attr(&value).float());
        let mut attrs: Vec<_> = node.attr.iter().collect();
        attrs.sort_by_key(|&(name, _)| name);
        let op = attrs.into_iter().fold(Operation::new(&node.op), |op, (name, value)| op.with(name, attr(value)));
        Self { op, inputs, outputs, tolerance }
    }

    fn facts(&self) -> Vec<Fact> {
        self.inputs.iter().cloned().map(Fact::constant).collect()
    }
}

struct Dice(TestRng);

impl Dice {
    fn below(&mut self, bound: usize) -> usize {
        self.0.next_u32() as usize % bound
    }

    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len())]
    }
}

/// Fails with every case for which `fault` finds something wrong or panics.
fn check_all(rounds: usize, vary: fn(&mut Case, &mut Dice), fault: fn(&Case, &mut Dice) -> Option<String>) {
    let mut dice = Dice(TestRng::deterministic_rng(RngAlgorithm::XorShift));
    let mut faults = Vec::new();
    for original in CASES.iter() {
        faults.extend((0..rounds).find_map(|_| {
            let mut case = original.clone();
            vary(&mut case, &mut dice);
            let found = catch_unwind(AssertUnwindSafe(|| fault(&case, &mut dice))).unwrap_or(Some("panics".into()))?;
            Some(format!("{:?} on {:?}: {found}", case.op, case.inputs))
        }));
    }
    assert!(faults.is_empty(), "{} faults:\n{}", faults.len(), faults.join("\n"));
}

/// The numbers in a floating-point or complex tensor, and the relative error that is usual in its dtype.
fn inexact(tensor: &Tensor) -> Option<(Vec<f64>, f64)> {
    let reals = || tensor.to_f64s().ok();
    Some(match tensor.dtype() {
        DType::BFLOAT16 => (reals()?, 2e-2),
        DType::HALF => (reals()?, 3e-3),
        DType::FLOAT => (reals()?, 1e-5),
        DType::DOUBLE => (reals()?, 1e-11),
        DType::COMPLEX64 => {
            (tensor.values::<Complex32>().ok()?.iter().flat_map(|it| [it.re, it.im]).map(f64::from).collect(), 1e-5)
        }
        _ => (tensor.values::<Complex64>().ok()?.iter().flat_map(|it| [it.re, it.im]).collect(), 1e-11),
    })
}

fn difference(ours: &Tensor, theirs: &Tensor, tolerance: Option<f32>) -> Option<String> {
    let alike = (ours.dtype(), ours.dims()) == (theirs.dtype(), theirs.dims());
    let (true, Some((got, _)), Some((wanted, usual))) = (alike, inexact(ours), inexact(theirs)) else {
        return (ours != theirs).then(|| format!("gives {ours:?}, not {theirs:?}"));
    };
    let tolerance = tolerance.map_or(usual, f64::from);
    // The 1 allows for cancellation among terms of that size.
    let close = |a: f64, b: f64| tolerance > 0.0 && b.is_finite() && (a - b).abs() <= tolerance * b.abs().max(1.0);
    let agree = |(&a, &b): (&f64, &f64)| a.to_bits() == b.to_bits() || a.is_nan() && b.is_nan() || close(a, b);
    let index = got.iter().zip(&wanted).position(|pair| !agree(pair))?;
    Some(format!("number {index} is {:?}, not {:?}", got[index], wanted[index]))
}

/// A symbol whose id is its value. Equal values may or may not get the same one.
fn symbol_for(value: i64, dice: &mut Dice) -> Size {
    let name = format!("{}{value}", dice.pick(&["a", "a", "b"])).into();
    u16::try_from(value).map_or(Size::UNKNOWN, |id| Symbol { id: id.into(), name }.into())
}

fn can_be(size: &Size, value: i64) -> bool {
    size.evaluate(&|symbol| Some(symbol.id.into())).is_none_or(|found| found == value)
}

fn contradiction(facts: &[Fact], outputs: &[Tensor]) -> Option<String> {
    let holds = |fact: &Fact, output: &Tensor| {
        fact.dtype.is_none_or(|dtype| dtype == output.dtype())
            && fact.shape.merge(&output.shape()).is_some()
            && output.dims().iter().enumerate().all(|(axis, &size)| can_be(&fact.sizes().size(axis), size as i64))
            && match &fact.value {
                Known::Nothing => true,
                Known::Fully(constant) => *constant == output.clone().into(),
                Known::Partly(elements) => output.to_i64s().is_ok_and(|values| {
                    values.len() == elements.len() && elements.iter().zip(values).all(|(a, b)| can_be(a, b))
                }),
            }
    };
    let (fact, output) = facts.iter().zip(outputs).find(|(fact, output)| !holds(fact, output))?;
    Some(format!("the rule says {fact:?} of {output:?}"))
}

/// Something true of `tensor`, with a random part of the truth left out.
fn blurred(tensor: &Tensor, dice: &mut Dice) -> Fact {
    let hide = |value: i64, dice: &mut Dice| match dice.below(5) {
        0 => Size::UNKNOWN,
        1 | 2 => symbol_for(value, dice),
        _ => Size::of(value),
    };
    let sizes = match (dice.below(8), tensor.to_i64s()) {
        (0..=2, _) => return Fact::constant(tensor.clone()),
        (3 | 4, Ok(values)) if tensor.dtype().is_integer() => {
            let elements = values.into_iter().map(|value| hide(value, dice)).collect();
            return Fact::partial(tensor.dtype(), tensor.dims(), elements);
        }
        (5, _) => tensor.shape().into(),
        (6, _) => Sizes::UNKNOWN,
        _ => tensor.dims().iter().map(|&size| hide(size as i64, dice)).collect(),
    };
    Fact { dtype: Some(tensor.dtype()), ..Fact::sized(sizes) }
}

fn unsound_rule(case: &Case, outputs: Option<&[Tensor]>, dice: &mut Dice) -> Option<String> {
    let inputs: Vec<_> = case.inputs.iter().map(|input| blurred(input, dice)).collect();
    let facts = case.op.infer(&inputs);
    Some(format!("{}, given {inputs:?}", contradiction(&facts, outputs?)?))
}

fn mutate_input(input: &Tensor, dice: &mut Dice) -> Option<Tensor> {
    let (dtype, mut dims) = (input.dtype(), input.dims().to_vec());
    let (axis, element) = (dice.below(dims.len().max(1)), dice.below(input.len().max(1)));
    match dice.below(8) {
        0..=2 if dtype.is_float() => {
            let mut values = input.to_f64s().ok()?;
            *values.get_mut(element)? = dice.pick(ODD_FLOATS);
            return Tensor::from_f64s(dtype, &dims, &values).ok();
        }
        0..=2 => {
            let mut values = input.to_i64s().ok()?;
            *values.get_mut(element)? = dice.pick(ODD_INTEGERS);
            return Tensor::from_i64s(dtype, &dims, &values).ok();
        }
        3 => dims.insert(axis, dice.below(3)),
        4 => dims.truncate(axis),
        // Empty, yet too long to loop over.
        5 => {
            dims =
                (0..dims.len().max(2)).map(|index| if index == axis { 0 } else { dice.pick(&[2, 1 << 40]) }).collect()
        }
        _ => *dims.get_mut(axis)? = dice.below(4),
    }
    let count = checked_len(dtype, &dims).ok()?;
    let mutated = dispatch!(dtype, T in any => input.values::<T>().and_then(|values| {
        Tensor::new(&dims, values.iter().cycle().take(count).cloned().collect())
    }));
    mutated.ok()?.with_dtype(dtype).ok()
}

fn mutate_attr(attr: &Attr, dice: &mut Dice) -> Option<Value> {
    Some(match attr.value()? {
        _ if dice.below(8) == 0 => Value::S("odd".into()),
        Value::I(_) => Value::I(dice.pick(ODD_INTEGERS)),
        Value::F(_) => Value::F(dice.pick(ODD_FLOATS) as f32),
        Value::B(flag) => Value::B(!flag),
        Value::Type(_) => Value::Type(dice.below(24) as i32),
        Value::List(ListValue { mut i, .. }) => {
            match (dice.below(i.len() + 2), dice.pick(ODD_INTEGERS)) {
                (0, _) => i.truncate(i.len() / 2),
                (1, odd) => i.push(odd),
                (index, odd) => i[index - 2] = odd,
            }
            Value::List(ListValue { i, ..ListValue::default() })
        }
        _ => return None,
    })
}

fn mutate(case: &mut Case, dice: &mut Dice) {
    let attrs: Vec<_> = case.op.attrs().iter().map(|(name, attr)| (name.to_string(), attr.clone())).collect();
    for _ in 0..=dice.below(3) {
        if dice.below(4) == 0 && !attrs.is_empty() {
            let (name, attr) = &attrs[dice.below(attrs.len())];
            if let Some(value) = mutate_attr(attr, dice) {
                case.op.attrs_mut().set(name, Attr::from_value(value));
            }
        } else if !case.inputs.is_empty() {
            let index = dice.below(case.inputs.len());
            if let Some(input) = mutate_input(&case.inputs[index], dice) {
                case.inputs[index] = input;
            }
        }
    }
}

#[test]
fn kernels_give_tensorflows_answers_and_fail_where_it_does() {
    check_all(
        1,
        |_, _| (),
        |case, _| match (case.op.evaluate(&case.inputs), &case.outputs) {
            (Ok(ours), Some(theirs)) if ours.len() < theirs.len() => Some(format!("gives only {ours:?}")),
            (Ok(ours), Some(theirs)) => ours.iter().zip(theirs).find_map(|(a, b)| difference(a, b, case.tolerance)),
            (Ok(ours), None) => Some(format!("gives {ours:?} where TensorFlow fails")),
            (Err(error), Some(_)) => case.op.has_kernel().then(|| format!("fails: {error}")),
            (Err(_), None) => None,
        },
    );
}

#[test]
fn rules_give_the_whole_shape_when_all_inputs_are_known() {
    check_all(
        1,
        |_, _| (),
        |case, _| {
            let (facts, outputs) = (case.op.infer(&case.facts()), case.outputs.as_ref()?);
            let whole = facts.iter().zip(outputs).all(|(fact, output)| fact.shape == output.shape());
            // Some cases are there for the exporters, of ops that have no rule.
            let has_rule = case.op.info().is_some_and(|info| info.semantics.is_some());
            let vague = has_rule && !whole && !SIZED_BY_DATA.iter().any(|op| case.op.name().starts_with(op));
            let vague = vague && !SPARSE_OR_RAGGED.split(' ').any(|part| case.op.name().contains(part));
            contradiction(&facts, outputs).or_else(|| vague.then(|| format!("the rule says only {facts:?}")))
        },
    );
}

#[test]
fn rules_stay_true_when_inputs_are_partly_hidden() {
    check_all(ROUNDS, |_, _| (), |case, dice| unsound_rule(case, case.outputs.as_deref(), dice));
}

#[test]
fn mutated_cases_never_panic_and_rules_still_agree_with_kernels() {
    check_all(ROUNDS, mutate, |case, dice| {
        let (facts, outputs) = (case.op.infer(&case.facts()), case.op.evaluate(&case.inputs).ok());
        unsound_rule(case, outputs.as_deref(), dice).or_else(|| contradiction(&facts, &outputs?))
    });
}

#[test]
fn every_kernel_has_a_case() {
    let mut ops: Vec<_> = FAMILIES.iter().copied().flatten().filter(|it| it.kernel.is_some()).map(|it| it.op).collect();
    ops.retain(|&op| !CASES.iter().any(|case| case.op.name() == op && case.outputs.is_some()));
    assert!(ops.is_empty(), "no script in testdata/ops has a case of {ops:?}");
}
