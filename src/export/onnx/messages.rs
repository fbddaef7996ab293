//! ONNX's protobuf messages. They are written field by field, so that weights are pointed at and not copied.

use bytes::Bytes;
use prost::encoding;

use crate::graph::Encoded;
use crate::program::Type;
use crate::tensor::{Constant, DType, Tensor, TensorResult};

pub(super) mod model {
    pub const IR_VERSION: u32 = 1;
    pub const PRODUCER_NAME: u32 = 2;
    pub const PRODUCER_VERSION: u32 = 3;
    pub const GRAPH: u32 = 7;
    pub const OPSET_IMPORT: u32 = 8;
}

pub(super) mod graph {
    pub const NODE: u32 = 1;
    pub const NAME: u32 = 2;
    pub const INITIALIZER: u32 = 5;
    pub const INPUT: u32 = 11;
    pub const OUTPUT: u32 = 12;
}

mod node {
    pub const INPUT: u32 = 1;
    pub const OUTPUT: u32 = 2;
    pub const NAME: u32 = 3;
    pub const OP_TYPE: u32 = 4;
    pub const ATTRIBUTE: u32 = 5;
    pub const DOMAIN: u32 = 7;
}

mod tensor {
    pub const DIMS: u32 = 1;
    pub const DATA_TYPE: u32 = 2;
    pub const STRING_DATA: u32 = 6;
    pub const NAME: u32 = 8;
    pub const RAW_DATA: u32 = 9;
    pub const EXTERNAL_DATA: u32 = 13;
    pub const DATA_LOCATION: u32 = 14;
}

/// The number of a type in `TensorProto.DataType`.
pub(super) fn data_type(dtype: DType) -> TensorResult<i64> {
    Ok(match dtype.storage() {
        DType::FLOAT => 1,
        DType::UINT8 => 2,
        DType::INT8 => 3,
        DType::UINT16 => 4,
        DType::INT16 => 5,
        DType::INT32 => 6,
        DType::INT64 => 7,
        DType::STRING => 8,
        DType::BOOL => 9,
        DType::HALF => 10,
        DType::DOUBLE => 11,
        DType::UINT32 => 12,
        DType::UINT64 => 13,
        DType::BFLOAT16 => 16,
        _ => fail!("ONNX has no {dtype} values"),
    })
}

/// A message that is being written.
#[derive(Default)]
pub(super) struct Message(pub Encoded);

impl Message {
    pub fn int(mut self, field: u32, number: i64) -> Self {
        let mut bytes = Vec::new();
        encoding::int64::encode(field, &number, &mut bytes);
        self.0.put(&bytes.into());
        self
    }

    fn float(mut self, field: u32, number: f32) -> Self {
        let mut bytes = Vec::new();
        encoding::float::encode(field, &number, &mut bytes);
        self.0.put(&bytes.into());
        self
    }

    pub fn text(mut self, field: u32, text: impl AsRef<[u8]>) -> Self {
        self.0.put_delimited(field, text.as_ref());
        self
    }

    pub fn message(mut self, field: u32, inner: Self) -> Self {
        self.push(field, inner);
        self
    }

    pub fn push(&mut self, field: u32, mut inner: Self) {
        self.0.put_message(field, &mut inner.0);
    }
}

pub(super) fn opset_import(domain: &str, version: u32) -> Message {
    Message::default().text(1, domain).int(2, version.into())
}

/// A `ValueInfoProto`. A size that is no number has its formula for a name.
pub(super) fn value_info(name: &str, ty: &Type) -> TensorResult<Message> {
    let mut shape = Message::default();
    for size in &ty.dims {
        let dim = match size.number() {
            Some(number) => Message::default().int(1, number),
            None => Message::default().text(2, size.to_string()),
        };
        shape.push(1, dim);
    }
    let tensor = Message::default().int(1, data_type(ty.dtype)?);
    // The items of a sequence need not even share a rank until they are written.
    let described = if ty.is_sequence {
        Message::default().message(4, Message::default().message(1, Message::default().message(1, tensor)))
    } else if ty.has_open_rank {
        Message::default().message(1, tensor)
    } else {
        Message::default().message(1, tensor.message(2, shape))
    };
    Ok(Message::default().text(1, name).message(2, described))
}

fn tensor_head(name: &str, constant: &Constant) -> TensorResult<Message> {
    let dims = constant.dims().iter().fold(Message::default(), |head, &size| head.int(tensor::DIMS, size as i64));
    Ok(dims.int(tensor::DATA_TYPE, data_type(constant.dtype())?).text(tensor::NAME, name))
}

/// A `TensorProto` that holds its values.
pub(super) fn tensor(name: &str, constant: &Constant) -> TensorResult<Message> {
    let mut message = tensor_head(name, constant)?;
    if constant.dtype() == DType::STRING {
        return Ok(words(&constant.to_tensor()?)?
            .iter()
            .fold(message, |all, word| all.text(tensor::STRING_DATA, word)));
    }
    message.0.put_values(tensor::RAW_DATA, &constant.spelt_out()?);
    Ok(message)
}

/// A `TensorProto` whose values are in another file.
pub(super) fn external_tensor(name: &str, constant: &Constant, file: &str, offset: usize) -> TensorResult<Message> {
    let entries =
        [("location", file.into()), ("offset", offset.to_string()), ("length", constant.stored_len().to_string())];
    let mut message = tensor_head(name, constant)?;
    for (key, value) in entries {
        message.push(tensor::EXTERNAL_DATA, Message::default().text(1, key).text(2, value));
    }
    Ok(message.int(tensor::DATA_LOCATION, 1))
}

/// The elements of a tensor of strings, which ONNX wants in UTF-8.
pub(super) fn words(tensor: &Tensor) -> TensorResult<Vec<Bytes>> {
    let words = tensor.values::<Bytes>()?;
    ensure!(words.iter().all(|word| str::from_utf8(word).is_ok()), "ONNX has no strings that are not UTF-8");
    Ok(words.to_vec())
}

/// A `NodeProto` but for its name and its outputs.
pub(super) struct Node {
    pub op: &'static str,
    pub domain: &'static str,
    /// An empty name leaves an optional input out.
    pub inputs: Vec<String>,
    attributes: Message,
}

impl Node {
    pub fn new(op: &'static str, inputs: impl IntoIterator<Item = String>) -> Self {
        Self { op, domain: "", inputs: inputs.into_iter().collect(), attributes: Message::default() }
    }

    /// `kind` is the number in `AttributeProto.AttributeType`.
    fn attribute(mut self, name: &str, kind: i64, value: Message) -> Self {
        self.attributes.push(node::ATTRIBUTE, value.text(1, name).int(20, kind));
        self
    }

    pub fn float(self, name: &str, number: f32) -> Self {
        self.attribute(name, 1, Message::default().float(2, number))
    }

    pub fn int(self, name: &str, number: impl TryInto<i64>) -> Self {
        self.attribute(name, 2, Message::default().int(3, number.try_into().unwrap_or(i64::MAX)))
    }

    pub fn text(self, name: &str, text: impl AsRef<[u8]>) -> Self {
        self.attribute(name, 3, Message::default().text(4, text))
    }

    pub fn graph(self, name: &str, graph: Message) -> Self {
        self.attribute(name, 5, Message::default().message(6, graph))
    }

    pub fn floats(self, name: &str, numbers: impl IntoIterator<Item = f32>) -> Self {
        self.attribute(name, 6, numbers.into_iter().fold(Message::default(), |all, number| all.float(7, number)))
    }

    pub fn ints(self, name: &str, numbers: impl IntoIterator<Item = impl TryInto<i64>>) -> Self {
        let numbers = numbers.into_iter().map(|number| number.try_into().unwrap_or(i64::MAX));
        self.attribute(name, 7, numbers.fold(Message::default(), |all, number| all.int(8, number)))
    }

    pub fn texts(self, name: &str, texts: impl IntoIterator<Item = impl AsRef<[u8]>>) -> Self {
        self.attribute(name, 8, texts.into_iter().fold(Message::default(), |all, text| all.text(9, text)))
    }

    pub fn finish(self, name: &str, outputs: &[String]) -> Message {
        let message = self.inputs.iter().fold(self.attributes, |message, input| message.text(node::INPUT, input));
        let message = outputs.iter().fold(message, |message, output| message.text(node::OUTPUT, output));
        let message = message.text(node::NAME, name).text(node::OP_TYPE, self.op);
        if self.domain.is_empty() { message } else { message.text(node::DOMAIN, self.domain) }
    }
}
