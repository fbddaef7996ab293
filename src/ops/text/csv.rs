//! `DecodeCSV`.

use bytes::Bytes;

use crate::ops::copy::pick;
use crate::ops::declare::require;
use crate::ops::{Attr, Call, Fact, Operation, Semantics};
use crate::tensor::{DType, Tensor, TensorResult};

pub(in crate::ops) const OPS: &[Semantics] =
    &[Semantics::new("DecodeCSV", |node| Some(vec![Fact::sized(node.sizes(0)); node.inputs.len() - 1]), decode)];

/// TensorFlow refuses the stray quotes and line breaks that a CSV library would take, so this splits a record itself.
fn fields(mut record: &[u8], delimiter: u8, knows_quotes: bool) -> TensorResult<Vec<Bytes>> {
    let mut fields = Vec::new();
    if record.is_empty() {
        return Ok(fields);
    }
    loop {
        let (field, rest) = match record.strip_prefix(b"\"").filter(|_| knows_quotes) {
            Some(inside) => quoted(inside)?,
            None => {
                let (field, rest) = record.split_at(record.iter().take_while(|&&byte| byte != delimiter).count());
                let is_stray = |byte: &u8| matches!(byte, b'\n' | b'\r') || (knows_quotes && *byte == b'"');
                ensure!(!field.iter().any(is_stray), "a field without quotes holds a quote or a line break");
                (field.to_vec(), rest)
            }
        };
        fields.push(field.into());
        let Some((&next, rest)) = rest.split_first() else { return Ok(fields) };
        ensure!(next == delimiter, "a quote within a field is not doubled");
        record = rest;
    }
}

/// The text up to the closing quote, and what follows that.
fn quoted(mut rest: &[u8]) -> TensorResult<(Vec<u8>, &[u8])> {
    let mut field = Vec::new();
    loop {
        rest = match rest {
            [b'"', b'"', after @ ..] => {
                field.push(b'"');
                after
            }
            [b'"', after @ ..] => return Ok((field, after)),
            [byte, after @ ..] => {
                field.push(*byte);
                after
            }
            [] => fail!("a field has no closing quote"),
        };
    }
}

/// The records come first, and then a default for each column, which is empty if the column needs a value.
fn decode(call: &Call) -> TensorResult<Vec<Tensor>> {
    let &[delimiter] = call.text_attr("field_delim")?.as_bytes() else { fail!("the delimiter is not one character") };
    let (knows_quotes, defaults) = (call.op.required("use_quote_delim", Attr::bool)?, &call.inputs[1..]);
    let chosen = call.op.required("select_cols", Attr::ints)?;
    call.valid(require(chosen.is_sorted_by(|a, b| a < b) && chosen.first().is_none_or(|&first| first >= 0)))?;
    let read = |record: &Bytes| {
        let numbered = (0..).zip(fields(record, delimiter, knows_quotes)?);
        let is_chosen = |(column, _): &(i64, _)| chosen.is_empty() || chosen.binary_search(column).is_ok();
        let fields: Vec<_> = numbered.filter(is_chosen).map(|(_, field)| field).collect();
        ensure!(fields.len() == defaults.len(), "a record has {} of the {} fields", fields.len(), defaults.len());
        Ok(fields)
    };
    let records = call.strings(0)?.iter().map(read).collect::<TensorResult<Vec<_>>>()?;
    let column = |(index, default)| column(call, records.iter().map(|record| &record[index]), default);
    defaults.iter().enumerate().map(column).collect()
}

fn column<'a>(call: &Call, fields: impl Iterator<Item = &'a Bytes>, default: &Tensor) -> TensorResult<Tensor> {
    call.valid(require(default.rank() <= 1 && default.len() <= 1))?;
    let (absent, mut present, mut sources) = (call.text_attr("na_value")?.as_bytes(), Vec::new(), Vec::new());
    for field in fields {
        if field.is_empty() || field == absent {
            ensure!(!default.is_empty(), "a record lacks a field that has no default");
            sources.push((1, 0));
        } else {
            sources.push((0, present.len()));
            present.push(field.clone());
        }
    }
    let mut values = Tensor::vector(present);
    if default.dtype() != DType::STRING {
        values = Operation::new("StringToNumber").with("out_type", default.dtype()).evaluate(&[values])?.remove(0);
    }
    pick(&[&values, default], call.inputs[0].dims(), &|position| sources[position])
}
