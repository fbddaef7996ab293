//! Arithmetic with constants.

use crate::graph::{Node, Port};
use crate::pattern::{Match, NewNode, OrSkip, Pattern, Rewrite, Rule, Skip, Value, View};
use crate::tensor::DType;
use crate::transforms::shared::affine::{ARITHMETIC, Affine};
use crate::transforms::shared::broadcast::fits_into;

/// Shorter chains are joined first, so this many is all that can still stand in a row.
const LONGEST_CHAIN: usize = 3;
/// Adding a huge number and taking it away again is a way to round, so such a chain is not what it seems.
const LARGEST_SHIFT: f64 = 65536.0;

/// The operand that an arithmetic node would give unchanged, shape aside, and the constant beside it.
fn neutral_pair(view: View, node: &Node) -> Option<(Port, Port)> {
    let [left, right] = node.exact_inputs()?;
    let (neutral, commutes) = match node.op() {
        "Mul" => (1.0, true),
        "Add" | "AddV2" => (0.0, true),
        "RealDiv" | "Div" => (1.0, false),
        "Sub" | "BiasAdd" | "BiasAddV1" => (0.0, false),
        _ => return None,
    };
    let is_neutral = |port| view.uniform(port) == Some(neutral);
    is_neutral(right).then_some((left, right)).or_else(|| (commutes && is_neutral(left)).then_some((right, left)))
}

/// `x` for `x * 1` and the like, where the shape stays; any other tensor as it is.
pub(in crate::transforms) fn without_neutral_operand(view: View, port: Port) -> Port {
    let pair = view.producer(port).and_then(|node| neutral_pair(view, node));
    pair.filter(|&(x, constant)| fits_into(view, constant, x)).map_or(port, |(x, _)| x)
}

pub(super) fn neutral_operand() -> Rule<'static> {
    Rule::new("neutral operations", Pattern::ops(&ARITHMETIC), |view, found| {
        let node = &view[found.root()];
        let (x, constant) = neutral_pair(view, node).or_skip()?;
        Skip::unless(
            node.op().starts_with("BiasAdd") || fits_into(view, constant, x),
            "the constant may widen the result",
        )?;
        Ok(Rewrite::forward(found.root(), x))
    })
}

/// Any chain of multiplies, divides, adds and subtracts by constants is one multiply and one add.
pub(super) fn constant_chain() -> Rule<'static> {
    let link = || Pattern::ops(&ARITHMETIC);
    Rule::new("chains of arithmetic", link().commutative(link().single_use(), Pattern::constant()), join_chain)
}

fn join_chain(view: View, found: &Match) -> Result<Rewrite, Skip> {
    let dtype = view.dtype(found.root().into()).or_skip()?;
    Skip::unless(matches!(dtype, DType::FLOAT | DType::DOUBLE), "joining would round differently in this type")?;
    let (mut x, mut affine) = Affine::of(view, found.root())?;
    let mut is_modern = view[found.root()].op() == "AddV2";
    for length in 2..=LONGEST_CHAIN {
        (view.is_single_use(x.node) && ARITHMETIC.contains(&view[x.node].op())).or_skip()?;
        is_modern |= view[x.node].op() == "AddV2";
        let (earlier, inner) = Affine::of(view, x.node)?;
        Skip::unless(
            inner.shift.iter().all(|shift| shift.abs() <= LARGEST_SHIFT),
            "a huge constant may be there to round",
        )?;
        let joined = affine.after(&inner).or_skip()?;
        let is_representable = |&scale: &f64| scale == 0.0 || (scale as f32).is_normal();
        Skip::unless(joined.scale.iter().all(is_representable), "the joined constant would underflow")?;
        (x, affine) = (earlier, joined);
        if usize::from(affine.scales()) + usize::from(affine.shifts()) < length {
            let apply = |op, x: Value, values| {
                Ok::<_, Skip>(NewNode::new(op).attr("T", dtype).input(x).input(affine.operand(values, dtype)?))
            };
            // With nothing left to do, a multiply by ones still broadcasts as the chain did.
            let scaled =
                (affine.scales() || !affine.shifts()).then(|| apply("Mul", x.into(), &affine.scale)).transpose()?;
            let result = match scaled {
                Some(scaled) if !affine.shifts() => scaled,
                _ => {
                    apply(if is_modern { "AddV2" } else { "Add" }, scaled.map_or(x.into(), Value::from), &affine.shift)?
                }
            };
            return Ok(Rewrite::replace(found.root(), result));
        }
    }
    Err(Skip::SILENTLY)
}
