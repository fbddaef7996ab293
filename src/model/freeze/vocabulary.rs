//! Reads the entries of a lookup table from a text file, as TensorFlow's `InitializeTableFromTextFile` does.

use std::str::FromStr;

use bytes::Bytes;

use crate::ops::{Attr, Operation};
use crate::tensor::{DType, Tensor};

/// Stand for a column, as `key_index` or `value_index`.
const WHOLE_LINE: i64 = -2;
const LINE_NUMBER: i64 = -1;

/// The keys and the values, of these types, that `initializer` takes from the text.
pub(crate) fn entries(initializer: &Operation, text: &[u8], dtypes: [DType; 2]) -> Result<[Tensor; 2], String> {
    let int = |name: &str| initializer.attr(name).and_then(Attr::int);
    let &[delimiter] = initializer.attr("delimiter").and_then(Attr::string).unwrap_or_default().as_bytes() else {
        return Err("the delimiter is not one character".into());
    };
    // TensorFlow drops a carriage return wherever it stands.
    let text: Bytes = text.iter().copied().filter(|&byte| byte != b'\r').collect::<Vec<_>>().into();
    let size = int("vocab_size").and_then(|size| usize::try_from(size).ok());
    let lines = text.split_inclusive(|&byte| byte == b'\n').map(|line| line.strip_suffix(b"\n").unwrap_or(line));
    let lines: Vec<_> = lines.take(size.unwrap_or(usize::MAX)).collect();
    let fewest = size.unwrap_or(0).max(1);
    if lines.len() < fewest {
        return Err(format!("it has {} lines, and the table needs {fewest}", lines.len()));
    }
    if let Some(empty) = lines.iter().position(|line| line.is_empty()) {
        return Err(format!("line {} is empty", empty + 1));
    }
    let file = File { text: &text, lines, delimiter, offset: int("offset").unwrap_or(0) };
    let column = |attr: &str, dtype| file.column(int(attr).ok_or(format!("the initializer has no {attr}"))?, dtype);
    Ok([column("key_index", dtypes[0])?, column("value_index", dtypes[1])?])
}

struct File<'a> {
    text: &'a Bytes,
    lines: Vec<&'a [u8]>,
    delimiter: u8,
    /// Is added to line numbers and to `int32` fields, as keys too, but not to `int64` fields.
    offset: i64,
}

impl File<'_> {
    fn column(&self, index: i64, dtype: DType) -> Result<Tensor, String> {
        if index == LINE_NUMBER {
            if dtype != DType::INT64 {
                return Err(format!("line numbers are int64, and the table needs {dtype}"));
            }
            return Ok(Tensor::vector((0..self.lines.len() as i64).map(|it| it.wrapping_add(self.offset)).collect()));
        }
        let mut fields = Vec::new();
        for (number, &line) in (1..).zip(&self.lines) {
            let field = usize::try_from(index).ok().and_then(|it| line.split(|&byte| byte == self.delimiter).nth(it));
            let field = if index == WHOLE_LINE { Some(line) } else { field };
            fields.push(field.ok_or_else(|| format!("line {number} has no column {index}"))?);
        }
        Ok(match dtype {
            DType::STRING => Tensor::vector(fields.into_iter().map(|field| self.text.slice_ref(field)).collect()),
            DType::INT32 => {
                let shifted = |value: i32| value.wrapping_add(self.offset as i32);
                Tensor::vector(numbers(&fields, dtype)?.into_iter().map(shifted).collect())
            }
            DType::INT64 => Tensor::vector(numbers::<i64>(&fields, dtype)?),
            DType::FLOAT => Tensor::vector(numbers::<f32>(&fields, dtype)?),
            DType::DOUBLE => Tensor::vector(numbers::<f64>(&fields, dtype)?),
            _ => return Err(format!("a file cannot give values of type {dtype}")),
        })
    }
}

fn numbers<T: FromStr>(fields: &[&[u8]], dtype: DType) -> Result<Vec<T>, String> {
    let number = |(line, field): (usize, &&[u8])| {
        let parsed = str::from_utf8(field.trim_ascii()).ok().and_then(|text| text.parse().ok());
        parsed.ok_or_else(|| format!("`{}` in line {line} is not of type {dtype}", field.escape_ascii()))
    };
    (1..).zip(fields).map(number).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::graph::testing::tensor;

    const TEXT: &[u8] = b"a,5,1.5\r\nb, 7 ,-2e1\r\nc,+9,0";

    fn read(text: &[u8], index: i64, dtype: DType, size: i64) -> Result<Tensor, String> {
        let settings = [("key_index", 0), ("value_index", index), ("vocab_size", size), ("offset", 10)];
        let initializer = Operation::new("InitializeTableFromTextFileV2").with("delimiter", ",");
        let initializer = settings.into_iter().fold(initializer, |it, (name, value)| it.with(name, value));
        entries(&initializer, text, [DType::STRING, dtype]).map(|[_, values]| values)
    }

    #[test]
    fn each_kind_of_column_is_read_as_tensorflow_reads_it() {
        let cases = [
            (0, "string[3] {a, b, c}"),
            (1, "int64[3] {5, 7, 9}"),
            (1, "int32[3] {15, 17, 19}"),
            (2, "float[3] {1.5, -20, 0}"),
            (LINE_NUMBER, "int64[3] {10, 11, 12}"),
        ];
        for (index, expected) in cases {
            assert_eq!(read(TEXT, index, tensor(expected).dtype(), -1), Ok(tensor(expected)));
        }
        assert_eq!(read(TEXT, WHOLE_LINE, DType::STRING, 1), Ok(Tensor::vector(vec![Bytes::from("a,5,1.5")])));
    }

    #[test]
    fn a_file_that_tensorflow_refuses_is_refused() {
        let problem = |text, index, size| read(text, index, DType::INT64, size).unwrap_err();
        assert_eq!(problem(TEXT, 1, 4), "it has 3 lines, and the table needs 4");
        assert_eq!(problem(TEXT, 3, -1), "line 1 has no column 3");
        assert_eq!(problem(TEXT, 2, -1), "`1.5` in line 1 is not of type int64");
        assert_eq!(problem(b"a\n\nb\n", LINE_NUMBER, -1), "line 2 is empty");
        assert_eq!(problem(b"", LINE_NUMBER, -1), "it has 0 lines, and the table needs 1");
    }
}
