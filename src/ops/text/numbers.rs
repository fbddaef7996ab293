//! Numbers as text, and text as numbers.

use std::str::FromStr;

use super::{Texts, trim};
use crate::ops::declare::same_shape;
use crate::ops::{Attr, Call, Semantics};
use crate::tensor::{DType, Element, Tensor, TensorResult};

pub(in crate::ops) const OPS: &[Semantics] =
    &[single!("AsString", same_shape, spell), single!("StringToNumber", same_shape, parse)];

/// No width or precision is longer, which keeps one number's text short.
const MOST_DIGITS: i64 = 4096;
const USUAL_PRECISION: usize = 6;

fn parse(call: &Call, _: &[usize]) -> TensorResult<Tensor> {
    fn typed<T: Element + FromStr>(call: &Call) -> TensorResult<Tensor> {
        call.map_strings(|string| {
            let number = str::from_utf8(trim(string)).ok().and_then(|text| text.parse::<T>().ok());
            let Some(number) = number else { fail!("`{}` is not a decimal {}", string.escape_ascii(), T::DTYPE) };
            Ok(number)
        })
    }
    let dtype = call.op.required("out_type", Attr::dtype)?;
    dispatch!(@arms [FLOAT: f32, DOUBLE: f64, INT32: i32, INT64: i64, UINT32: u32, UINT64: u64,] dtype, T, typed::<T>(call))
}

/// What `AsString` puts between the `%` and the letter of a `printf` format.
struct Format<'a> {
    flag: &'a str,
    width: usize,
    precision: Option<usize>,
}

impl<'a> Format<'a> {
    fn of(call: &'a Call) -> TensorResult<Self> {
        let digits = |name| {
            let count = call.op.required(name, Attr::int)?;
            ensure!(count <= MOST_DIGITS, "the {name} is past the limit of {MOST_DIGITS}");
            Ok(usize::try_from(count).ok())
        };
        let flag = call.text_attr("fill")?;
        ensure!(["", " ", "+", "-", "0"].contains(&flag), "the fill `{flag}` is not supported here");
        let (width, precision): (TensorResult<_>, _) = (digits("width"), digits("precision"));
        Ok(Self { flag, width: width?.unwrap_or(0), precision: precision? })
    }

    /// Gives a number its sign and its width.
    fn pad(&self, number: &str, is_signed: bool) -> String {
        let (sign, digits) = match (number.strip_prefix('-'), self.flag) {
            (Some(digits), _) => ("-", digits),
            (None, " " | "+") if is_signed => (self.flag, number),
            (None, _) => ("", number),
        };
        let missing = self.width.saturating_sub(sign.len() + digits.len());
        match self.flag {
            "-" => [sign, digits, &" ".repeat(missing)].concat(),
            "0" if digits.starts_with(|first: char| first.is_ascii_digit()) => {
                [sign, &"0".repeat(missing), digits].concat()
            }
            _ => [&" ".repeat(missing), sign, digits].concat(),
        }
    }
}

/// The digits and the power of ten.
fn normalized(value: f64, decimals: usize) -> (String, i32) {
    let text = format!("{value:.decimals$e}");
    let (digits, power) = text.split_once('e').unwrap_or((&text, "0"));
    (digits.to_owned(), power.parse().unwrap_or(0))
}

/// `%f`
fn fixed(value: f64, decimals: usize) -> String {
    format!("{value:.decimals$}")
}

/// `%e`
fn scientific(value: f64, decimals: usize) -> String {
    let (digits, power) = normalized(value, decimals);
    format!("{digits}e{power:+03}")
}

/// `%g`
fn shortest(value: f64, significant: usize) -> String {
    let without_zeros = |text: &str| {
        if text.contains('.') { text.trim_end_matches('0').trim_end_matches('.') } else { text }.to_owned()
    };
    let decimals = significant.saturating_sub(1);
    match normalized(value, decimals) {
        (_, power) if (-4..=decimals as i32).contains(&power) => {
            without_zeros(&fixed(value, (decimals as i32 - power) as usize))
        }
        (digits, power) => format!("{}e{power:+03}", without_zeros(&digits)),
    }
}

fn spell(call: &Call, dims: &[usize]) -> TensorResult<Tensor> {
    let (input, format) = (&call.inputs[0], Format::of(call)?);
    let dtype = input.dtype();
    let styles = (call.op.required("scientific", Attr::bool)?, call.op.required("shortest", Attr::bool)?);
    ensure!(dtype.is_float() || (styles == (false, false) && format.precision.is_none()), "{dtype} has no precision");
    let mut texts = Texts::default();
    if dtype.is_float() {
        let style = match styles {
            (false, false) => fixed,
            (true, false) => scientific,
            (false, true) => shortest,
            (true, true) => fail!("it cannot be both scientific and shortest"),
        };
        for value in input.to_f64s()? {
            let text = match value {
                _ if value.is_finite() => style(value, format.precision.unwrap_or(USUAL_PRECISION)),
                _ if value.is_nan() && value.is_sign_negative() => "-nan".into(),
                _ => value.to_string().to_lowercase(),
            };
            texts.push(format.pad(&text, true))?;
        }
    } else if dtype.is_integer() {
        for value in input.to_i64s()? {
            let text = if dtype.is_unsigned() { (value as u64).to_string() } else { value.to_string() };
            texts.push(format.pad(&text, !dtype.is_unsigned()))?;
        }
    } else {
        ensure!(format.width == 0, "a width is not supported here for {dtype}");
        if dtype == DType::STRING {
            return Ok(input.clone());
        }
        input.values::<bool>()?.iter().try_for_each(|flag| texts.push(flag.to_string()))?;
    }
    texts.into_tensor(dims)
}
