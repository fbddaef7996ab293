//! Arithmetic, logic and casts, element by element.

use std::f64::consts::{FRAC_PI_4, PI};

use crate::export::lower::site::{Lowering, Site};
use crate::ops::{Attr, channels_first};
use crate::program::{Binary, Block, Primitive, Term, Unary};
use crate::tensor::{DType, TensorResult};

macro_rules! unary {
    ($($ops:literal)|+ => $kind:expr) => {
        Lowering::single(&[$($ops),+], |node| Ok(node.input_of_any_rank(0).unary($kind)))
    };
}

macro_rules! binary {
    ($($ops:literal)|+ => $kind:expr) => {
        Lowering::single(&[$($ops),+], |node| Ok(node.input_of_any_rank(0).binary($kind, node.input_of_any_rank(1))))
    };
}

/// `formula!("Square" => |x| x * x)`.
macro_rules! formula {
    ($($ops:literal)|+ => |$($input:ident),+| $result:expr) => {
        Lowering::single(&[$($ops),+], |node| {
            let [$($input),+] = std::array::from_fn(|index| node.input_of_any_rank(index));
            Ok($result)
        })
    };
}

pub(super) const LOWERINGS: &[Lowering] = &[
    unary!("Abs" => Unary::Abs),
    unary!("Neg" => Unary::Neg),
    unary!("Sign" => Unary::Sign),
    unary!("Sqrt" => Unary::Sqrt),
    unary!("Exp" => Unary::Exp),
    unary!("Log" => Unary::Log),
    unary!("Floor" => Unary::Floor),
    unary!("Ceil" => Unary::Ceil),
    unary!("Sin" => Unary::Sin),
    unary!("Cos" => Unary::Cos),
    unary!("Tan" => Unary::Tan),
    unary!("Asin" => Unary::Asin),
    unary!("Acos" => Unary::Acos),
    unary!("Atan" => Unary::Atan),
    unary!("Sinh" => Unary::Sinh),
    unary!("Cosh" => Unary::Cosh),
    unary!("Tanh" => Unary::Tanh),
    unary!("Asinh" => Unary::Asinh),
    unary!("Acosh" => Unary::Acosh),
    unary!("Atanh" => Unary::Atanh),
    unary!("Erf" => Unary::Erf),
    unary!("Sigmoid" => Unary::Sigmoid),
    unary!("Softplus" => Unary::Softplus),
    unary!("Softsign" => Unary::Softsign),
    unary!("Elu" => Unary::Elu),
    unary!("Selu" => Unary::Selu),
    unary!("Relu6" => Unary::Clip { low: 0.0, high: 6.0 }),
    unary!("IsNan" => Unary::IsNan),
    unary!("IsInf" => Unary::IsInf),
    unary!("LogicalNot" => Unary::Not),
    formula!("Relu" => |x| if x.dtype().is_float() { x.unary(Unary::Relu) } else { x.max(0) }),
    formula!("Round" | "Rint" => |x| if x.dtype().is_float() { x.unary(Unary::Round) } else { x }),
    formula!("Reciprocal" | "Inv" => |x| if x.dtype().is_float() { x.unary(Unary::Reciprocal) } else { 1.0 / x }),
    formula!("Square" => |x| x * x),
    formula!("Rsqrt" => |x| x.unary(Unary::Sqrt).unary(Unary::Reciprocal)),
    formula!("Lgamma" => |x| log_gamma(x)),
    formula!("IsFinite" => |x| x.unary(Unary::Abs).less(f64::INFINITY)),
    formula!("Invert" => |x| inverted(x)),
    formula!("ZerosLike" => |x| x.builder.zeros(x.dtype(), x.shape())),
    formula!("OnesLike" => |x| x.builder.scalar(x.dtype(), 1.0).expand(x.shape())),
    Lowering::single(&["LeakyRelu"], |node| {
        Ok(node.input(0).unary(Unary::LeakyRelu(node.op.required("alpha", Attr::float)?)))
    }),
    Lowering::single(&["Add", "AddV2"], |node| {
        ensure!(node.input_of_any_rank(0).dtype() != DType::STRING, "it is not exported for strings");
        Ok(node.input_of_any_rank(0) + node.input_of_any_rank(1))
    }),
    binary!("Sub" => Binary::Sub),
    binary!("Mul" => Binary::Mul),
    formula!("Div" | "RealDiv" => |a, b| quotient(a, b)),
    binary!("Maximum" => Binary::Max),
    binary!("Minimum" => Binary::Min),
    formula!("Pow" => |a, b| if a.dtype().is_float() { a.binary(Binary::Pow, b) } else { whole_power(a, b) }),
    binary!("Equal" => Binary::Equal),
    binary!("Less" => Binary::Less),
    binary!("LessEqual" => Binary::LessEqual),
    binary!("Greater" => Binary::Greater),
    binary!("GreaterEqual" => Binary::GreaterEqual),
    binary!("LogicalAnd" => Binary::And),
    binary!("LogicalOr" => Binary::Or),
    binary!("BitwiseAnd" => Binary::BitAnd),
    binary!("BitwiseOr" => Binary::BitOr),
    binary!("BitwiseXor" => Binary::BitXor),
    formula!("NotEqual" => |a, b| a.equal(b).unary(Unary::Not)),
    formula!("SquaredDifference" => |a, b| (a - b) * (a - b)),
    formula!("TruncateDiv" => |a, b| truncated(quotient(a, b))),
    formula!("Mod" | "TruncateMod" => |a, b| remainder(a, b)),
    formula!("FloorDiv" => |a, b| floor_div(a, b)),
    formula!("FloorMod" => |a, b| floor_mod(a, b)),
    formula!("Atan2" => |y, x| atan2(y, x)),
    formula!("LeftShift" => |a, b| shifted(a, Binary::ShiftLeft, b)),
    formula!("RightShift" => |a, b| shifted_right(a, b)),
    formula!("ClipByValue" => |x, low, high| x.min(high).max(low)),
    formula!("SelectV2" => |condition, a, b| condition.select(a, b)),
    Lowering::single(&["Select"], |node| {
        let [condition, a, b] = node.inputs();
        // A vector picks whole rows.
        let trailing = if condition.rank() == 1 { 1..a.rank() } else { 0..0 };
        Ok(condition.unsqueeze(&trailing.collect::<Vec<_>>()).select(a, b))
    }),
    Lowering::single(&["ApproximateEqual"], |node| {
        Ok((node.input(0) - node.input(1))
            .unary(Unary::Abs)
            .binary(Binary::LessEqual, f64::from(node.op.required("tolerance", Attr::float)?)))
    }),
    Lowering::single(&["AddN", "AccumulateNV2"], |node| {
        Ok((1..node.operands.len()).fold(node.input(0), |sum, index| sum + node.input(index)))
    }),
    Lowering::single(&["BiasAdd", "BiasAddV1"], add_bias),
    Lowering::single(&["Cast"], cast),
    Lowering::single(&["Bitcast"], bitcast),
];

/// Stirling's series, eight steps up from `x` or from its mirror image.
fn log_gamma<'b>(x: Term<'b>) -> Term<'b> {
    let (wide, log) = (x.cast(DType::DOUBLE), |of: Term<'b>| of.unary(Unary::Log));
    let is_low = wide.less(0.5);
    let start = is_low.select(1.0 - wide, wide);
    let (z, inverse) = (start + 8.0, 1.0 / (start + 8.0));
    let series = [1.0 / 1188.0, -1.0 / 1680.0, 1.0 / 1260.0, -1.0 / 360.0, 1.0 / 12.0];
    let tail =
        series.into_iter().fold(x.builder.scalar(DType::DOUBLE, 0.0), |sum, factor| sum * inverse * inverse + factor);
    let steps = (1..8).fold(log(start), |sum, step| sum + log(start + f64::from(step)));
    let high = (z - 0.5) * log(z) - z + 0.5 * (2.0 * PI).ln() + tail * inverse - steps;
    let sine = ((wide - wide.unary(Unary::Round)) * PI).unary(Unary::Sin).unary(Unary::Abs);
    x.unary(Unary::IsInf).select(x.unary(Unary::Abs), is_low.select(PI.ln() - log(sine) - high, high).cast(x.dtype()))
}

/// With 1 for -1. A processor traps on dividing the lowest integer by -1, where TensorFlow wraps.
fn without_minus_one(divisor: Term) -> Term {
    let can_trap = matches!(divisor.dtype(), DType::INT32 | DType::INT64) && !divisor.is_never_negative();
    let has_none = divisor.ints().is_some_and(|all| !all.contains(&-1));
    if can_trap && !has_none { divisor.equal(-1).select(divisor * divisor, divisor) } else { divisor }
}

fn quotient<'b>(a: Term<'b>, b: Term<'b>) -> Term<'b> {
    let divisor = without_minus_one(b);
    if divisor == b { a / b } else { a / divisor * (b / divisor) }
}

/// By squaring, which wraps as TensorFlow does. Runtimes would go through floating point.
fn whole_power<'b>(base: Term<'b>, exponent: Term<'b>) -> Term<'b> {
    let (builder, one) = (base.builder, base.builder.scalar(base.dtype(), 1.0));
    if let (Some(exponent @ 1..), 0) = (exponent.int(), exponent.rank()) {
        let step =
            |power: Term<'b>, bit: u32| if exponent >> bit & 1 == 1 { power * power * base } else { power * power };
        return (0..exponent.ilog2()).rev().fold(base, step);
    }
    let (always, first) = (builder.scalar(DType::BOOL, 1.0), [one.expand((base + exponent).shape()), base, exponent]);
    builder.open(Block::default());
    builder.pass_param();
    let [power, square, bits] = first.map(|first| builder.param(first.ty()));
    let body =
        builder.close(&[always, power * (bits / 2 * 2).equal(bits).select(one, square), square * square, bits / 2]);
    let passes = builder.int(8 * base.dtype().size().unwrap_or_default() as i64);
    builder
        .step(Primitive::Loop, &[&[passes, always], &first[..]].concat(), vec![body])
        .first()
        .copied()
        .unwrap_or(base)
}

fn truncated(quotient: Term) -> Term {
    if !quotient.dtype().is_float() {
        return quotient;
    }
    quotient.less(0).select(quotient.unary(Unary::Ceil), quotient.unary(Unary::Floor))
}

/// Runtimes take the remainder of wide integers in floating point.
fn remainder<'b>(a: Term<'b>, b: Term<'b>) -> Term<'b> {
    if a.dtype().is_float() { a.binary(Binary::Rem, b) } else { a - a / without_minus_one(b) * without_minus_one(b) }
}

fn floor_div<'b>(a: Term<'b>, b: Term<'b>) -> Term<'b> {
    if a.dtype().is_float() {
        return (a / b).unary(Unary::Floor);
    }
    if a.is_never_negative() && b.is_never_negative() {
        return a / b;
    }
    let was_rounded_up = floor_mod(a, b).equal(remainder(a, b)).unary(Unary::Not);
    quotient(a, b) - was_rounded_up.cast(a.dtype())
}

fn floor_mod<'b>(a: Term<'b>, b: Term<'b>) -> Term<'b> {
    if !a.dtype().is_float() {
        return a.binary(Binary::FloorMod, without_minus_one(b));
    }
    let rest = remainder(a, b);
    (rest * b.unary(Unary::Sign)).less(0).select(rest + b, rest)
}

/// -1 or 1, also for a zero, whose sign its reciprocal shows.
fn sign_bit(x: Term) -> Term {
    (x + x.unary(Unary::Reciprocal)).less(0).select(x.builder.scalar(x.dtype(), -1.0), 1)
}

pub(super) fn atan2<'b>(y: Term<'b>, x: Term<'b>) -> Term<'b> {
    let (rise, run) = (y.unary(Unary::Abs), x.unary(Unary::Abs));
    // Two zeros, or two infinities, have no quotient.
    let diagonal = rise.equal(0).select(rise, FRAC_PI_4);
    let angle = rise.equal(run).select(diagonal, (rise / run).unary(Unary::Atan));
    sign_bit(x).less(0).select(PI - angle, angle) * sign_bit(y)
}

/// All bits set, less `x`.
fn inverted(x: Term) -> Term {
    x.builder.int(-1).cast(x.dtype()) - x
}

/// TensorFlow shifts by no less than nothing, and by less than the width.
fn shifted<'b>(x: Term<'b>, direction: Binary, bits: Term<'b>) -> Term<'b> {
    let (unsigned, width) = match x.dtype().size() {
        Some(1) => (DType::UINT8, 8),
        Some(2) => (DType::UINT16, 16),
        Some(4) => (DType::UINT32, 32),
        _ => (DType::UINT64, 64),
    };
    x.cast(unsigned).binary(direction, bits.max(0).min(width - 1).cast(unsigned)).cast(x.dtype())
}

fn shifted_right<'b>(x: Term<'b>, bits: Term<'b>) -> Term<'b> {
    let plainly = |x| shifted(x, Binary::ShiftRight, bits);
    if x.dtype().is_unsigned() { plainly(x) } else { x.less(0).select(inverted(plainly(inverted(x))), plainly(x)) }
}

fn add_bias<'b>(node: &Site<'_, 'b>) -> TensorResult<Term<'b>> {
    let [x, bias] = node.inputs();
    ensure!(x.rank() >= 2 && bias.rank() == 1, "its inputs have the ranks {} and {}", x.rank(), bias.rank());
    let trailing = if channels_first(node.op)? { x.rank() - 2 } else { 0 };
    Ok(x + bias.unsqueeze(&(1..=trailing).collect::<Vec<_>>()))
}

fn cast<'b>(node: &Site<'_, 'b>) -> TensorResult<Term<'b>> {
    let (x, to) = (node.input_of_any_rank(0), node.op.required("DstT", Attr::dtype)?.storage());
    let is_real = |dtype: DType| dtype.is_float() || dtype.is_integer() || dtype == DType::BOOL;
    ensure!(
        x.dtype() == to || (is_real(x.dtype()) && is_real(to)),
        "a cast from {} to {to} is not exported",
        x.dtype()
    );
    let drops_digits = x.dtype().is_float() && to.is_float() && to.size() <= x.dtype().size() && to != x.dtype();
    ensure!(!(drops_digits && node.flag("Truncate")), "it truncates, where ONNX and C round");
    Ok(x.cast(to))
}

fn bitcast<'b>(node: &Site<'_, 'b>) -> TensorResult<Term<'b>> {
    let (x, to) = (node.input(0), node.op.required("type", Attr::dtype)?.storage());
    let is_a_cast = x.dtype() == to || (x.dtype().is_integer() && to.is_integer() && x.dtype().size() == to.size());
    ensure!(is_a_cast, "it is exported only between integers of one width");
    Ok(x.cast(to))
}
