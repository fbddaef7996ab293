//! The element-wise primitives as C expressions, on vectors of floats or on single numbers.
//!
//! Operands are names or literals. Integers wrap as TensorFlow's do, so they are computed unsigned.

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_PI};

use super::syntax::{element_bytes, number, type_name};
use crate::program::{Binary, Unary};
use crate::tensor::DType;

const SELU_SCALE: f64 = 1.050_700_987_355_480_5;
const SELU_ALPHA: f64 = 1.673_263_242_354_377_2;

/// What one variable of a kernel holds.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Unit {
    /// `LANES` floats.
    Vector,
    Scalar(DType),
}

impl Unit {
    pub fn widest(dtype: DType) -> Self {
        if dtype == DType::FLOAT { Self::Vector } else { Self::Scalar(dtype) }
    }

    pub fn dtype(self) -> DType {
        if let Self::Scalar(dtype) = self { dtype } else { DType::FLOAT }
    }

    pub fn type_name(self) -> &'static str {
        if self == Self::Vector { "vec" } else { type_name(self.dtype()) }
    }

    /// How many elements it holds.
    pub fn lanes(self) -> &'static str {
        if self == Self::Vector { "LANES" } else { "1" }
    }

    /// Reads `count` elements of `array`, from `index` on.
    pub fn load(self, array: &str, index: &str, count: &str) -> String {
        match self {
            Self::Vector => format!("vec_load({}, {count})", pointer(array, index)),
            Self::Scalar(_) => format!("{array}[{index}]"),
        }
    }

    pub fn store(self, array: &str, index: &str, count: &str, value: &str) -> String {
        match self {
            Self::Vector => format!("vec_store({}, {value}, {count});", pointer(array, index)),
            Self::Scalar(_) => format!("{array}[{index}] = {value};"),
        }
    }

    /// A scalar in every lane.
    pub fn splat(self, scalar: &str) -> String {
        if self == Self::Vector { format!("vec_splat({scalar})") } else { scalar.to_owned() }
    }

    pub fn number(self, value: f64) -> String {
        self.splat(&number(self.dtype(), value))
    }

    fn select(self, condition: &str, if_true: &str, if_false: &str) -> String {
        match self {
            Self::Vector => format!("vec_select({condition}, {if_true}, {if_false})"),
            Self::Scalar(_) => format!("({condition} ? {if_true} : {if_false})"),
        }
    }

    /// A function of `math.h`, by its name for doubles.
    fn call(self, function: &str, x: &str) -> String {
        match (self, function) {
            (Self::Vector, "exp" | "tanh" | "erf" | "erfc" | "fabs") => format!("vec_{function}({x})"),
            (Self::Vector, "pow" | "fmod") => format!("vec_each_pair({function}f, {x})"),
            (Self::Vector, _) => format!("vec_each({function}f, {x})"),
            (Self::Scalar(DType::FLOAT), _) => format!("{function}f({x})"),
            _ => format!("{function}({x})"),
        }
    }

    /// `a operator b`, without the overflow that C leaves undefined.
    fn wrapping(self, a: &str, operator: &str, b: &str) -> String {
        if self.dtype().is_float() {
            return format!("{a} {operator} {b}");
        }
        let unsigned = if element_bytes(self.dtype()) == 8 { "uint64_t" } else { "uint32_t" };
        format!("({})(({unsigned}){a} {operator} ({unsigned}){b})", self.type_name())
    }

    /// `x`, or `bound` where `x` is `beyond` it. A NaN stays.
    fn bounded(self, x: &str, beyond: &str, bound: f64) -> String {
        let is_limit = |limit| number(self.dtype(), bound) == number(self.dtype(), limit);
        if is_limit(if beyond == "<" { f64::NEG_INFINITY } else { f64::INFINITY }) {
            return x.to_owned();
        }
        match (self, self.number(bound)) {
            (Self::Vector, bound) if beyond == "<" => format!("vec_at_least({x}, {bound})"),
            (Self::Vector, bound) => format!("vec_at_most({x}, {bound})"),
            (_, bound) => self.select(&format!("{x} {beyond} {bound}"), &bound, x),
        }
    }

    /// `x`, or `other` where that is larger, which a NaN never is.
    pub fn raised(self, x: &str, other: &str) -> String {
        self.select(&format!("{x} < {other}"), other, x)
    }

    fn clipped(self, x: &str, low: f64, high: f64) -> String {
        self.bounded(&self.bounded(x, "<", low), ">", high)
    }

    pub fn unary(self, kind: Unary, x: &str) -> String {
        let (dtype, zero, one) = (self.dtype(), self.number(0.0), self.number(1.0));
        let literal = |value: f64| number(dtype, value);
        let where_negative = |then: &str| self.select(&format!("{x} < {zero}"), then, x);
        let exp_less_one = || format!("({} - {one})", self.call("exp", x));
        let over_one_plus_exp = |top: &str, power: &str| format!("{top} / ({one} + {})", self.call("exp", power));
        let ramp = |slope, offset| self.clipped(&format!("{x} * {} + {}", literal(slope), literal(offset)), 0.0, 1.0);
        match kind {
            Unary::Abs if dtype.is_unsigned() => x.into(),
            Unary::Abs if dtype.is_integer() => where_negative(&self.wrapping("0", "-", x)),
            Unary::Abs => self.call("fabs", x),
            Unary::Neg if dtype.is_integer() => self.wrapping("0", "-", x),
            Unary::Neg => format!("-{x}"),
            Unary::Sign if dtype.is_unsigned() => format!("{x} != 0"),
            Unary::Sign => self.select(&format!("{x} > {zero}"), &one, &where_negative(&self.number(-1.0))),
            Unary::Floor | Unary::Ceil | Unary::Round if dtype.is_integer() => x.into(),
            Unary::Round => self.call("rint", x),
            Unary::Reciprocal => format!("{one} / {x}"),
            Unary::Sigmoid => over_one_plus_exp(&one, &format!("-{x}")),
            Unary::Softplus => {
                let tail = self.call("exp", &format!("-{}", self.call("fabs", x)));
                format!("{} + {}", self.bounded(x, "<", 0.0), self.call("log1p", &tail))
            }
            Unary::Softsign => format!("{x} / ({one} + {})", self.call("fabs", x)),
            Unary::Relu => self.bounded(x, "<", 0.0),
            Unary::LeakyRelu(slope) => where_negative(&format!("{x} * {}", literal(slope.into()))),
            Unary::Elu => where_negative(&exp_less_one()),
            Unary::Selu => {
                let elu = where_negative(&format!("{} * {}", exp_less_one(), literal(SELU_ALPHA)));
                format!("{elu} * {}", literal(SELU_SCALE))
            }
            Unary::Clip { low, high } => self.clipped(x, low, high),
            Unary::HardSigmoid { slope, offset } => ramp(slope.into(), offset.into()),
            Unary::HardSwish => format!("{x} * {}", ramp(1.0 / 6.0, 0.5)),
            Unary::Gelu { by_tanh: false } => {
                format!("{x} * {} * {}", literal(0.5), self.call("erfc", &format!("{x} * {}", literal(-FRAC_1_SQRT_2))))
            }
            Unary::Gelu { by_tanh: true } => {
                let (linear, cubic) = (literal(-2.0 * FRAC_2_PI.sqrt()), literal(0.044715));
                over_one_plus_exp(x, &format!("({x} + {x} * {x} * {x} * {cubic}) * {linear}"))
            }
            Unary::IsNan | Unary::IsInf if !dtype.is_float() => format!("((void){x}, 0)"),
            Unary::IsNan => format!("{x} != {x}"),
            Unary::IsInf => format!("{} == INFINITY", self.call("fabs", x)),
            Unary::Not => format!("!{x}"),
            Unary::Sqrt
            | Unary::Exp
            | Unary::Log
            | Unary::Floor
            | Unary::Ceil
            | Unary::Sin
            | Unary::Cos
            | Unary::Tan
            | Unary::Asin
            | Unary::Acos
            | Unary::Atan
            | Unary::Sinh
            | Unary::Cosh
            | Unary::Tanh
            | Unary::Asinh
            | Unary::Acosh
            | Unary::Atanh
            | Unary::Erf => self.call(&format!("{kind:?}").to_lowercase(), x),
        }
    }

    /// The statement that must come before [`Self::binary`], where TensorFlow fails for some values of `b`.
    pub fn guard(self, kind: Binary, b: &str) -> Option<String> {
        let dtype = self.dtype();
        match kind {
            Binary::Div | Binary::Rem | Binary::FloorMod if dtype.is_integer() => {
                Some(format!("if ({b} == 0) return $$_DIVISION_BY_ZERO;"))
            }
            Binary::Pow if dtype.is_integer() && !dtype.is_unsigned() => {
                Some(format!("if ({b} < 0) return $$_NEGATIVE_POWER;"))
            }
            _ => None,
        }
    }

    pub fn binary(self, kind: Binary, a: &str, b: &str) -> String {
        let (dtype, ty) = (self.dtype(), self.type_name());
        let is_signed = dtype.is_integer() && !dtype.is_unsigned();
        // Any byte but 0 is true.
        let infix = |operator: &str| match dtype {
            DType::BOOL => format!("({a} != 0) {operator} ({b} != 0)"),
            _ => format!("{a} {operator} {b}"),
        };
        let extreme = |helper: &str, beats: &str| match self {
            Self::Vector => format!("{helper}({a}, {b})"),
            _ if dtype.is_float() => self.select(&format!("{a} {beats} {b} || {a} != {a}"), a, b),
            _ => self.select(&infix(beats), a, b),
        };
        let shift = |operator| self.wrapping(a, operator, &format!("({b} & {})", 8 * element_bytes(dtype) - 1));
        match kind {
            Binary::Add => self.wrapping(a, "+", b),
            Binary::Sub => self.wrapping(a, "-", b),
            Binary::Mul => self.wrapping(a, "*", b),
            Binary::Div if is_signed => format!("{b} == -1 ? {} : {a} / {b}", self.wrapping("0", "-", a)),
            Binary::Div => infix("/"),
            Binary::Rem if is_signed => format!("{b} == -1 ? 0 : {a} % {b}"),
            Binary::FloorMod if is_signed => format!("({ty})floor_mod({a}, {b})"),
            Binary::Rem | Binary::FloorMod if dtype.is_float() => self.call("fmod", &format!("{a}, {b}")),
            Binary::Rem | Binary::FloorMod => infix("%"),
            Binary::Pow if dtype.is_float() => self.call("pow", &format!("{a}, {b}")),
            Binary::Pow => format!("({ty})wrapping_power((uint64_t){a}, (uint64_t){b})"),
            Binary::Max => extreme("vec_max", ">"),
            Binary::Min => extreme("vec_min", "<"),
            Binary::PRelu => self.select(&format!("{a} < {}", self.number(0.0)), &self.wrapping(a, "*", b), a),
            Binary::Equal => infix("=="),
            Binary::Less => infix("<"),
            Binary::LessEqual => infix("<="),
            Binary::Greater => infix(">"),
            Binary::GreaterEqual => infix(">="),
            Binary::And => format!("{a} && {b}"),
            Binary::Or => format!("{a} || {b}"),
            Binary::BitAnd => infix("&"),
            Binary::BitOr => infix("|"),
            Binary::BitXor => infix("^"),
            Binary::ShiftLeft => shift("<<"),
            Binary::ShiftRight => shift(">>"),
        }
    }
}

pub(super) fn cast(x: &str, from: DType, to: DType) -> String {
    let ty = type_name(to);
    match (from, to) {
        (DType::BOOL, _) | (_, DType::BOOL) => format!("({ty})({x} != 0)"),
        _ if from.is_float() && to.is_integer() => format!("({ty})whole_part({x})"),
        _ => format!("({ty}){x}"),
    }
}

/// The terms are added up first, since a pointer must not leave its array even for a moment.
pub(super) fn pointer(array: &str, index: &str) -> String {
    match index {
        "0" => array.to_owned(),
        _ if index.contains(['+', '-']) => format!("{array} + ({index})"),
        _ => format!("{array} + {index}"),
    }
}
