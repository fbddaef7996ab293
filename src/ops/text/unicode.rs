//! Between strings and code points. Of the encodings that TensorFlow can read, only UTF-8 is known here.

use super::Texts;
use crate::ops::declare::{index_tensor, require, same_shape};
use crate::ops::sparse::{row_count, row_ranges};
use crate::ops::{Attr, Call, Fact, Inference, Semantics, Size, Sizes};
use crate::tensor::{DType, Shape, Tensor, TensorResult, checked_len};

pub(in crate::ops) const OPS: &[Semantics] = &[
    Semantics::new("UnicodeDecode", decoded_facts, |call| Ok(decode(call)?[..2].to_vec())),
    Semantics::new("UnicodeDecodeWithOffsets", decoded_facts, decode),
    single!("UnicodeEncode", |node| Some(Sizes::new([row_count(node, 1)?])), encode),
    single!("UnicodeTranscode", same_shape, |call, _| {
        let (decoder, encoder) = (Decoder::of(call)?, encoder(call)?);
        call.rewrite_strings(|string| Ok(encoder(&decoder.letters(string)?.iter().map(|it| it.1).collect::<String>())))
    }),
];

/// What becomes of something that is no character.
#[derive(Clone, Copy)]
enum OnError {
    Fail,
    Skip,
    Replace(char),
}

impl OnError {
    fn of(call: &Call) -> TensorResult<Self> {
        let replacement = u32::try_from(call.op.required("replacement_char", Attr::int)?).ok().and_then(char::from_u32);
        Ok(match call.text_attr("errors")? {
            "strict" => Self::Fail,
            "ignore" => Self::Skip,
            "replace" => Self::Replace(call.valid(replacement)?),
            other => fail!("`{other}` is no way to treat errors"),
        })
    }

    fn substitute(self) -> TensorResult<Option<char>> {
        match self {
            Self::Fail => fail!("the input is not valid Unicode"),
            Self::Skip => Ok(None),
            Self::Replace(letter) => Ok(Some(letter)),
        }
    }
}

struct Decoder {
    on_error: OnError,
    rejects_controls: bool,
}

impl Decoder {
    fn of(call: &Call) -> TensorResult<Self> {
        let encoding = call.text_attr("input_encoding")?;
        ensure!(
            encoding.replace('-', "").eq_ignore_ascii_case("utf8"),
            "the encoding `{encoding}` is not supported here"
        );
        let rejects_controls = call.op.required("replace_control_characters", Attr::bool)?;
        Ok(Self { on_error: OnError::of(call)?, rejects_controls })
    }

    /// Each character, with the offset of its first byte.
    fn letters(&self, string: &[u8]) -> TensorResult<Vec<(usize, char)>> {
        let (mut letters, mut start) = (Vec::new(), 0);
        for chunk in string.utf8_chunks() {
            let valid = chunk.valid().char_indices().map(|(offset, letter)| (offset, Some(letter)));
            let invalid = (!chunk.invalid().is_empty()).then_some((chunk.valid().len(), None));
            for (offset, letter) in valid.chain(invalid) {
                let letter = match letter {
                    Some(letter) if letter >= ' ' || !self.rejects_controls => Some(letter),
                    _ => self.on_error.substitute()?,
                };
                letters.extend(letter.map(|letter| (start + offset, letter)));
            }
            start += chunk.valid().len() + chunk.invalid().len();
        }
        Ok(letters)
    }
}

fn decoded_facts(node: &Inference) -> Option<Vec<Fact>> {
    let strings = node.axes(0).map_or(Size::UNKNOWN, |axes| Size::product(&axes));
    let values = Fact::shaped(Shape::new([None]));
    Some(vec![Fact::sized(Sizes::new([&strings + &Size::ONE])), values.clone(), values])
}

fn decode(call: &Call) -> TensorResult<Vec<Tensor>> {
    let (decoder, mut letters, mut ends) = (Decoder::of(call)?, Vec::new(), vec![0]);
    for string in call.strings(0)? {
        letters.extend(decoder.letters(string)?);
        ends.push(checked_len(DType::INT64, &[letters.len()])?);
    }
    let (offsets, codes): (Vec<_>, Vec<_>) = letters.into_iter().map(|(at, letter)| (at as i64, letter as i32)).unzip();
    let splits = index_tensor(call.op.required("Tsplits", Attr::dtype)?, &[ends.len()], &ends)?;
    Ok(vec![splits, Tensor::vector(codes), Tensor::vector(offsets)])
}

fn encoder(call: &Call) -> TensorResult<fn(&str) -> Vec<u8>> {
    Ok(match call.text_attr("output_encoding")? {
        "UTF-8" => |text| text.into(),
        "UTF-16-BE" => |text| text.encode_utf16().flat_map(u16::to_be_bytes).collect(),
        "UTF-32-BE" => |text| text.chars().flat_map(|letter| u32::from(letter).to_be_bytes()).collect(),
        other => fail!("`{other}` is no encoding to write"),
    })
}

fn encode(call: &Call, dims: &[usize]) -> TensorResult<Tensor> {
    call.valid(require(call.inputs[0].rank() == 1))?;
    let (codes, on_error, encoder) = (call.inputs[0].values::<i32>()?, OnError::of(call)?, encoder(call)?);
    let mut texts = Texts::default();
    for range in row_ranges(&call.inputs[1], codes.len())? {
        let mut text = String::new();
        for &code in &codes[range] {
            match char::from_u32(code as u32) {
                Some(letter) => text.push(letter),
                None => text.extend(on_error.substitute()?),
            }
        }
        texts.push(encoder(&text))?;
    }
    texts.into_tensor(dims)
}
