//! Arithmetic with constants.

use crate::graph::{Node, Port};
use crate::ops::Class;
use crate::pattern::{Match, NewNode, OrSkip, Pattern, Rewrite, Rule, Skip, Value, View};
use crate::tensor::DType;
use crate::transforms::shared::affine::Affine;
use crate::transforms::shared::broadcast::fits_into;
use crate::transforms::shared::joining::{Operand, join};

/// Shorter chains are joined first, so this many is all that can still stand in a row.
const LONGEST_CHAIN: usize = 3;

/// The operand that an arithmetic node would give unchanged, shape aside, and the constant beside it.
fn neutral_pair(view: View, node: &Node) -> Option<(Port, Port)> {
    let [left, right] = node.exact_inputs()?;
    let (neutral, commutes) = match node.op() {
        "Mul" => (1.0, true),
        _ if node.is_a(Class::Adds) => (0.0, true),
        "RealDiv" | "Div" => (1.0, false),
        op if op == "Sub" || node.is_a(Class::AddsBias) => (0.0, false),
        _ => return None,
    };
    let is_neutral = |port| view.uniform(port) == Some(neutral);
    if is_neutral(right) {
        return Some((left, right));
    }
    (commutes && is_neutral(left)).then_some((right, left))
}

/// `x` for `x * 1` and the like, where the shape stays; any other tensor as it is.
pub(in crate::transforms) fn without_neutral_operand(view: View, port: Port) -> Port {
    let pair = view.producer(port).and_then(|node| neutral_pair(view, node));
    pair.filter(|&(x, constant)| fits_into(view, constant, x)).map_or(port, |(x, _)| x)
}

pub(super) fn neutral_operand() -> Rule<'static> {
    Rule::new("neutral operations", Pattern::class(Class::ScalesOrShifts), |view, found| {
        let node = &view[found.root()];
        let (x, constant) = neutral_pair(view, node).or_skip()?;
        Skip::unless(node.is_a(Class::AddsBias) || fits_into(view, constant, x), "the constant may widen the result")?;
        Ok(Rewrite::forward(found.root(), x))
    })
}

/// Any chain of multiplies, divides, adds and subtracts by constants is one multiply and one add.
pub(super) fn constant_chain() -> Rule<'static> {
    let link = || Pattern::class(Class::ScalesOrShifts);
    Rule::new("chains of arithmetic", link().commutative(link().single_use(), Pattern::constant()), join_chain)
}

fn join_chain(view: View, found: &Match) -> Result<Rewrite, Skip> {
    let dtype = view.dtype(found.root().into()).filter(|dtype| dtype.is_float()).or_skip()?;
    Skip::unless(matches!(dtype, DType::FLOAT | DType::DOUBLE), "joining would round differently in this type")?;
    let (mut x, mut affine) = Affine::of(view, found.root())?;
    let mut is_modern = view[found.root()].op() == "AddV2";
    for length in 2..=LONGEST_CHAIN {
        (view.is_single_use(x.node) && view[x.node].is_a(Class::ScalesOrShifts)).or_skip()?;
        is_modern |= view[x.node].op() == "AddV2";
        let (earlier, inner) = Affine::of(view, x.node)?;
        (x, affine) = (earlier, join(&affine, &inner, dtype, Operand::Any)?);
        if usize::from(affine.scales()) + usize::from(affine.shifts()) < length {
            let add = if is_modern { "AddV2" } else { "Add" };
            return Ok(Rewrite::replace(found.root(), spelt_out(x, &affine, add, dtype)?));
        }
    }
    Err(Skip::SILENTLY)
}

/// `affine(x)` in as few nodes as it takes.
fn spelt_out(x: Port, affine: &Affine, add: &str, dtype: DType) -> Result<NewNode, Skip> {
    let apply = |op, x: Value, values| -> Result<_, Skip> {
        Ok(NewNode::new(op).attr("T", dtype).input(x).input(affine.operand(values, dtype)?))
    };
    match (affine.scales(), affine.shifts()) {
        // With nothing left to do, a multiply by ones still broadcasts as the chain did.
        (_, false) => apply("Mul", x.into(), &affine.scale),
        (false, true) => apply(add, x.into(), &affine.shift),
        (true, true) => apply(add, apply("Mul", x.into(), &affine.scale)?.into(), &affine.shift),
    }
}
