//! How types, numbers, names and comments are spelt in C.
//!
//! The model's name is known only when it is written. Until then `$` stands for it as an identifier, `$$` for
//! that in capitals, and `$$$` for the stem of its files.

use crate::tensor::{DType, Tensor, TensorResult};

/// Each dtype that C has, with its type and the name of the arena as an array of it.
const TYPES: &[(DType, &str, &str)] = &[
    (DType::FLOAT, "float", "f32"),
    (DType::DOUBLE, "double", "f64"),
    (DType::INT8, "int8_t", "i8"),
    (DType::INT16, "int16_t", "i16"),
    (DType::INT32, "int32_t", "i32"),
    (DType::INT64, "int64_t", "i64"),
    (DType::UINT8, "uint8_t", "u8"),
    (DType::UINT16, "uint16_t", "u16"),
    (DType::UINT32, "uint32_t", "u32"),
    (DType::UINT64, "uint64_t", "u64"),
    (DType::BOOL, "uint8_t", "bools"),
];

/// C99 promises to tell identifiers apart by their first 63 characters.
const LONGEST_NAME: usize = 48;

pub(super) fn has_type(dtype: DType) -> bool {
    TYPES.iter().any(|row| row.0 == dtype)
}

fn spellings(dtype: DType) -> &'static (DType, &'static str, &'static str) {
    TYPES.iter().find(|row| row.0 == dtype).expect("other dtypes have been refused")
}

pub(super) fn type_name(dtype: DType) -> &'static str {
    spellings(dtype).1
}

pub(super) fn array_name(dtype: DType) -> &'static str {
    spellings(dtype).2
}

pub(super) fn element_bytes(dtype: DType) -> usize {
    dtype.size().expect("other dtypes have been refused")
}

/// The value of `dtype` that is nearest to `number`. An infinity is the least or the greatest integer.
pub(super) fn number(dtype: DType, number: f64) -> String {
    let rounded = if dtype == DType::FLOAT { f64::from(number as f32) } else { number };
    match dtype {
        DType::BOOL => u8::from(number > 0.0).to_string(),
        _ if dtype.is_integer() => {
            let bits = 8 * element_bytes(dtype) - usize::from(!dtype.is_unsigned());
            let least = if dtype.is_unsigned() { 0 } else { -(1 << bits) };
            integer((number as i128).clamp(least, (1 << bits) - 1))
        }
        _ if rounded.is_nan() => "NAN".into(),
        _ if rounded.is_infinite() => if rounded > 0.0 { "INFINITY" } else { "-INFINITY" }.into(),
        DType::FLOAT => format!("{:?}f", number as f32),
        _ => format!("{number:?}"),
    }
}

fn integer(number: i128) -> String {
    match i64::try_from(number) {
        Ok(i64::MIN) => "INT64_MIN".into(),
        Ok(number) => number.to_string(),
        Err(_) => format!("{number}u"),
    }
}

/// Each element, exactly.
pub(super) fn literals(tensor: &Tensor) -> TensorResult<Vec<String>> {
    Ok(match tensor.dtype() {
        DType::BOOL => tensor.values::<bool>()?.iter().map(|&it| u8::from(it).to_string()).collect(),
        DType::UINT64 => tensor.values::<u64>()?.iter().map(|&it| integer(it.into())).collect(),
        dtype if dtype.is_float() => tensor.to_f64s()?.into_iter().map(|it| number(dtype, it)).collect(),
        _ => tensor.to_i64s()?.into_iter().map(|it| integer(it.into())).collect(),
    })
}

/// `{...}`, a few elements to a line. C has no empty arrays, so an empty tensor gets a zero.
pub(super) fn initializer(tensor: &Tensor) -> TensorResult<String> {
    const LINE: usize = 8;
    let lines: Vec<_> = literals(tensor)?.chunks(LINE).map(|line| line.join(", ")).collect();
    Ok(match &lines[..] {
        [] => "{0}".into(),
        [line] => format!("{{{line}}}"),
        _ => format!("{{\n    {}\n}}", lines.join(",\n    ")),
    })
}

/// A name from the graph, without anything that could end a comment, join two lines or stand for the model's name.
pub(super) fn plain_text(name: &str) -> String {
    let is_harmless = |letter: char| letter.is_ascii_alphanumeric() || " _-./:,()[]<>+=#".contains(letter);
    name.chars().map(|letter| if is_harmless(letter) { letter } else { '_' }).collect()
}

/// The letters and digits of a name, or of its end if it is long, with an underscore for each gap. It may be empty.
pub(super) fn words(name: &str) -> String {
    let words: Vec<_> =
        name.split(|letter: char| !letter.is_ascii_alphanumeric()).filter(|word| !word.is_empty()).collect();
    let joined = words.join("_");
    joined[joined.len().saturating_sub(LONGEST_NAME)..].trim_start_matches('_').to_owned()
}

/// An identifier, unless it is a keyword: `words`, after `fallback` if they do not start with a letter.
pub(super) fn identifier(name: &str, fallback: &str) -> String {
    let own = words(name);
    if own.starts_with(|letter: char| letter.is_ascii_alphabetic()) {
        own
    } else {
        format!("{fallback}_{own}").trim_end_matches('_').to_owned()
    }
}

/// The identifiers and numbers in some code.
pub(super) fn tokens(code: &str) -> impl Iterator<Item = &str> {
    code.split(|letter: char| !(letter.is_ascii_alphanumeric() || letter == '_'))
}

/// A template with each `@name@` filled in.
pub(super) fn filled(template: &str, blanks: &[(&str, &str)]) -> String {
    let text_of = |name| blanks.iter().find(|blank| blank.0 == name).expect("each blank is given a text").1;
    template.split('@').enumerate().map(|(at, part)| if at % 2 == 0 { part } else { text_of(part) }).collect()
}

/// Indents each line by the braces around it, and drops the blank ones.
pub(super) fn indented(code: &str) -> String {
    let (mut text, mut depth) = (String::new(), 0);
    for line in code.lines().map(str::trim).filter(|line| !line.is_empty()) {
        depth -= usize::from(line.starts_with('}'));
        text.extend(std::iter::repeat_n("    ", depth).chain([line, "\n"]));
        depth += usize::from(line.ends_with('{'));
    }
    text
}

/// The terms added up, without those that are `0`.
pub(super) fn sum<T: AsRef<str>>(terms: impl IntoIterator<Item = T>) -> String {
    let terms: Vec<_> = terms.into_iter().map(|term| term.as_ref().to_owned()).filter(|term| term != "0").collect();
    if terms.is_empty() { "0".into() } else { terms.join(" + ").replace("+ -", "- ") }
}

/// `term * factor`, where `term` is no bare sum.
pub(super) fn times(term: &str, factor: isize) -> String {
    match factor {
        _ if term == "0" => "0".into(),
        0 => "0".into(),
        1 => term.into(),
        _ => format!("{term} * {factor}"),
    }
}
