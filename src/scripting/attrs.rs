//! Attributes as plain values, and what an op takes.

use bytes::Bytes;
use tensorflow_protos::attr_value::{ListValue, Value};
use tensorflow_protos::{NameAttrList, OPS};

use crate::editor::is_list;
use crate::ops::{Attr, Operation, lookup};
use crate::support::suggest::did_you_mean;
use crate::tensor::{Constant, DType, Shape};
use crate::{Error, Result};

/// A decoded attribute.
#[derive(Clone)]
pub enum AttrValue {
    Int(i64),
    Float(f32),
    Bool(bool),
    Text(Bytes),
    DType(DType),
    Shape(Shape),
    Tensor(Constant),
    /// A function of the library, by name.
    Function(String),
    List(Vec<Self>),
}

impl AttrValue {
    /// The attributes that are stored, then the op's defaults for the others.
    pub(super) fn all_of(operation: &Operation) -> Result<Vec<(String, Self)>> {
        let defaults = operation.info().into_iter().flat_map(|info| info.defaults.iter());
        let unset = defaults.filter(|(name, _)| operation.attrs().get(name).is_none());
        operation.attrs().iter().chain(unset).map(|(name, attr)| Ok((name.to_owned(), Self::decode(attr)?))).collect()
    }

    pub(super) fn decode(attr: &Attr) -> Result<Self> {
        if let Some(constant) = attr.constant() {
            return Ok(Self::Tensor(constant?));
        }
        Ok(match attr.value() {
            Some(Value::I(number)) => Self::Int(number),
            Some(Value::F(number)) => Self::Float(number),
            Some(Value::B(flag)) => Self::Bool(flag),
            Some(Value::S(text)) => Self::Text(text),
            Some(Value::Type(number)) => Self::DType(DType::from_number(number)),
            Some(Value::Shape(shape)) => Self::Shape(Shape::from_proto(&shape)),
            Some(Value::Func(function)) => Self::Function(function.name),
            Some(Value::Placeholder(name)) => Self::Text(format!("${name}").into()),
            Some(Value::List(list)) => Self::decode_list(list)?,
            // Old graphs store an empty list as no value at all.
            Some(Value::Tensor(_)) | None => Self::List(Vec::new()),
        })
    }

    fn decode_list(list: ListValue) -> Result<Self> {
        let mut items = Vec::new();
        items.extend(list.i.into_iter().map(Self::Int));
        items.extend(list.f.into_iter().map(Self::Float));
        items.extend(list.b.into_iter().map(Self::Bool));
        items.extend(list.s.into_iter().map(Self::Text));
        items.extend(list.r#type.into_iter().map(DType::from_number).map(Self::DType));
        items.extend(list.shape.iter().map(Shape::from_proto).map(Self::Shape));
        items.extend(list.func.into_iter().map(|function| Self::Function(function.name)));
        for tensor in &list.tensor {
            items.push(Self::Tensor(Constant::from_message(tensor)?));
        }
        Ok(Self::List(items))
    }

    pub(super) fn encode(self) -> Result<Attr> {
        Ok(Attr::from_value(match self {
            Self::Int(number) => Value::I(number),
            Self::Float(number) => Value::F(number),
            Self::Bool(flag) => Value::B(flag),
            Self::Text(text) => Value::S(text),
            Self::DType(dtype) => Value::Type(dtype.number()),
            Self::Shape(shape) => Value::Shape(shape.to_proto()),
            Self::Function(name) => Value::Func(NameAttrList { name, ..Default::default() }),
            Self::List(items) => Value::List(Self::encode_list(items)?),
            Self::Tensor(constant) => return Ok(constant.into()),
        }))
    }

    fn encode_list(items: Vec<Self>) -> Result<ListValue> {
        let mut list = ListValue::default();
        for item in items {
            match item {
                Self::Int(number) => list.i.push(number),
                Self::Float(number) => list.f.push(number),
                Self::Bool(flag) => list.b.push(flag),
                Self::Text(text) => list.s.push(text),
                Self::DType(dtype) => list.r#type.push(dtype.number()),
                Self::Shape(shape) => list.shape.push(shape.to_proto()),
                Self::Function(name) => list.func.push(NameAttrList { name, ..Default::default() }),
                Self::Tensor(_) | Self::List(_) => {
                    return Err(Error::Usage("an attribute cannot be set to a list of tensors or of lists".into()));
                }
            }
        }
        Ok(list)
    }
}

/// What one of TensorFlow's ops takes.
pub struct OpForm {
    /// The name of each input, and whether it is a list of tensors.
    pub inputs: Vec<(&'static str, bool)>,
    /// The name of each attribute, and its kind, such as `list(int)`.
    pub attrs: Vec<(&'static str, &'static str)>,
}

impl OpForm {
    /// The error offers the nearest names.
    pub fn of(op: &str) -> Result<Self> {
        let unknown = || Error::Usage(format!("TensorFlow has no op `{op}`{}", did_you_mean(op, op_names())));
        let signature = &lookup(op).ok_or_else(unknown)?.signature;
        Ok(Self {
            inputs: signature.input_arg.iter().map(|input| (input.name.as_str(), is_list(input))).collect(),
            attrs: signature.attr.iter().map(|attr| (attr.name.as_str(), attr.r#type.as_str())).collect(),
        })
    }
}

/// The names of TensorFlow's ops.
pub fn op_names() -> impl Iterator<Item = &'static str> {
    OPS.iter().map(|&(name, _)| name)
}
