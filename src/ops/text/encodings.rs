//! Strings that hold raw numbers, and Base64.

use base64::Engine;
use base64::alphabet::URL_SAFE;
use base64::engine::{DecodePaddingMode, GeneralPurpose, GeneralPurposeConfig};

use crate::ops::cast::is_complex;
use crate::ops::declare::{require, same_shape};
use crate::ops::{Attr, Call, Fact, Inference, Semantics, Size, Sizes};
use crate::tensor::{Tensor, TensorError, TensorResult, checked_len};

pub(in crate::ops) const OPS: &[Semantics] = &[
    Semantics::new("DecodeRaw", |node| Some(vec![Fact::sized(with_last_axis(node, Size::UNKNOWN)?)]), decode_raw),
    single!("DecodePaddedRaw", padded_shape, |call, dims| numbers(call, dims[dims.len() - 1])),
    single!("EncodeBase64", same_shape, |call, _| {
        let engine = base64_engine(call.op.required("pad", Attr::bool)?);
        call.rewrite_strings(|string| Ok(engine.encode(string).into_bytes()))
    }),
    single!("DecodeBase64", same_shape, |call, _| {
        let (engine, invalid) = (base64_engine(false), |_| TensorError("a string is not web-safe Base64".into()));
        call.rewrite_strings(|string| engine.decode(string).map_err(invalid))
    }),
];

fn base64_engine(pads: bool) -> GeneralPurpose {
    let lenient = GeneralPurposeConfig::new()
        .with_decode_allow_trailing_bits(true)
        .with_decode_padding_mode(DecodePaddingMode::Indifferent);
    GeneralPurpose::new(&URL_SAFE, lenient.with_encode_padding(pads))
}

fn with_last_axis(node: &Inference, size: Size) -> Option<Sizes> {
    Some(Sizes::joined(&[&node.axes(0)?, &[size]]))
}

fn padded_shape(node: &Inference) -> Option<Sizes> {
    let item_size = node.op.attr("out_type")?.dtype()?.size()? as i64;
    let Some(length) = node.scalar(1)? else { return with_last_axis(node, Size::UNKNOWN) };
    require(length > 0 && length % item_size == 0)?;
    with_last_axis(node, Size::of(length / item_size))
}

fn decode_raw(call: &Call) -> TensorResult<Vec<Tensor>> {
    let (strings, item_size) = (call.strings(0)?, call.valid(call.op.required("out_type", Attr::dtype)?.size())?);
    let length = strings.first().map_or(0, |first| first.len());
    ensure!(strings.iter().all(|string| string.len() == length), "the strings differ in length");
    ensure!(length.is_multiple_of(item_size), "{length} bytes are no whole number of elements");
    Ok(vec![numbers(call, length / item_size)?])
}

/// `count` numbers from each string, which is cut or filled up with zeros.
fn numbers(call: &Call, count: usize) -> TensorResult<Tensor> {
    let dtype = call.op.required("out_type", Attr::dtype)?;
    let (dims, item_size) = ([call.inputs[0].dims(), &[count]].concat(), call.valid(dtype.size())?);
    let mut bytes = Vec::with_capacity(checked_len(dtype, &dims)? * item_size);
    for string in call.strings(0)? {
        let end = bytes.len() + count * item_size;
        bytes.extend_from_slice(string);
        bytes.resize(end, 0);
    }
    if !call.op.required("little_endian", Attr::bool)? {
        bytes.chunks_mut(if is_complex(dtype) { item_size / 2 } else { item_size }).for_each(<[u8]>::reverse);
    }
    Tensor::from_bytes(dtype, &dims, &bytes)
}
