//! Attributes. They stay encoded until asked for, so one that nobody touches is written back as it was read.

use std::fmt;

use bytes::Bytes;
use prost::Message;
use smol_str::SmolStr;
use tensorflow_protos::attr_value::{ListValue, Value};
use tensorflow_protos::{AttrValue, NameAttrList};

use crate::support::wire::{self, Field, Payload};
use crate::tensor::{Constant, DType, Shape, Tensor, TensorError};

const STRING_FIELD: u32 = 2;
const INT_FIELD: u32 = 3;
const FLOAT_FIELD: u32 = 4;
const BOOL_FIELD: u32 = 5;
const TYPE_FIELD: u32 = 6;
const TENSOR_FIELD: u32 = 8;
const PLACEHOLDER_FIELD: u32 = 9;
const LIST_FIELD: u32 = 1;
/// In a `ListValue`.
const LISTED_FUNCTION_FIELD: u32 = 9;
const FUNCTION_FIELD: u32 = 10;

/// One attribute value. Each reader gives `None` for a value of another kind.
#[derive(Clone)]
pub struct Attr(Form);

#[derive(Clone)]
enum Form {
    /// An encoded `AttrValue`.
    Encoded(Bytes),
    /// Kept apart so that large values are streamed to the output, not copied into an encoding.
    Tensor(Constant),
}

impl Attr {
    pub(crate) fn from_encoded(bytes: Bytes) -> Self {
        Self(Form::Encoded(bytes))
    }

    pub(crate) fn from_value(value: Value) -> Self {
        Self::from_encoded(AttrValue { value: Some(value) }.encode_to_vec().into())
    }

    /// The encoded `AttrValue`, as its first bytes and a constant whose values follow them.
    pub(crate) fn encoded(&self) -> (Bytes, Option<&Constant>) {
        match &self.0 {
            Form::Encoded(bytes) => (bytes.clone(), None),
            Form::Tensor(constant) => {
                let (mut head, proto) = (Vec::new(), constant.proto_head());
                wire::put_header(TENSOR_FIELD, proto.len() + constant.stored_len(), &mut head);
                head.extend(proto);
                (head.into(), Some(constant))
            }
        }
    }

    /// The decoded value. Read tensors with [`Self::constant`] instead.
    pub(crate) fn value(&self) -> Option<Value> {
        let Form::Encoded(bytes) = &self.0 else { return None };
        AttrValue::decode(bytes.clone()).ok()?.value
    }

    fn field(&self, number: u32) -> Option<Field<'_>> {
        let Form::Encoded(bytes) = &self.0 else { return None };
        wire::fields(bytes).last()?.ok().filter(|field| field.number == number)
    }

    fn list(&self) -> Option<ListValue> {
        match &self.0 {
            // Old graphs store an empty list as no value at all.
            Form::Encoded(bytes) if bytes.is_empty() => Some(ListValue::default()),
            _ => ListValue::decode(self.field(LIST_FIELD)?.bytes().ok()?).ok(),
        }
    }

    /// An `int`.
    pub fn int(&self) -> Option<i64> {
        Some(self.field(INT_FIELD)?.varint().ok()? as i64)
    }

    /// A `float`.
    pub fn float(&self) -> Option<f32> {
        if let Payload::Fixed32(bits) = self.field(FLOAT_FIELD)?.payload { Some(f32::from_bits(bits)) } else { None }
    }

    /// A `bool`.
    pub fn bool(&self) -> Option<bool> {
        Some(self.field(BOOL_FIELD)?.varint().ok()? != 0)
    }

    /// A `string` that is UTF-8.
    pub fn string(&self) -> Option<&str> {
        self.field(STRING_FIELD)?.text().ok()
    }

    /// A `type`.
    pub fn dtype(&self) -> Option<DType> {
        Some(DType::from_number(self.field(TYPE_FIELD)?.varint().ok()? as i32))
    }

    /// A `shape`.
    pub fn shape(&self) -> Option<Shape> {
        if let Value::Shape(shape) = self.value()? { Some(Shape::from_proto(&shape)) } else { None }
    }

    /// A `tensor`, or what is wrong with it.
    pub fn constant(&self) -> Option<Result<Constant, TensorError>> {
        match &self.0 {
            Form::Tensor(constant) => Some(Ok(constant.clone())),
            Form::Encoded(bytes) => {
                Some(Constant::from_proto(&bytes.slice_ref(self.field(TENSOR_FIELD)?.bytes().ok()?)))
            }
        }
    }

    /// A `list(int)`.
    pub fn ints(&self) -> Option<Vec<i64>> {
        Some(self.list()?.i)
    }

    /// A `list(float)`.
    pub(crate) fn floats(&self) -> Option<Vec<f32>> {
        Some(self.list()?.f)
    }

    /// A `list(string)`.
    pub(crate) fn strings(&self) -> Option<impl Iterator<Item = &[u8]>> {
        let items = wire::fields(self.field(LIST_FIELD)?.bytes().ok()?).flatten();
        Some(items.filter(|item| item.number == STRING_FIELD).filter_map(|item| item.bytes().ok()))
    }

    /// A `list(type)`.
    pub fn dtypes(&self) -> Option<Vec<DType>> {
        Some(self.list()?.r#type.into_iter().map(DType::from_number).collect())
    }

    /// A `list(shape)`.
    pub fn shapes(&self) -> Option<Vec<Shape>> {
        Some(self.list()?.shape.iter().map(Shape::from_proto).collect())
    }

    /// The functions of a `func` or a `list(func)`; none for any other kind.
    pub(crate) fn functions(&self) -> Vec<NameAttrList> {
        match self.field(FUNCTION_FIELD).and_then(|field| field.bytes().ok()) {
            Some(function) => NameAttrList::decode(function).into_iter().collect(),
            // Most lists hold types or shapes, and are not worth decoding.
            None if self.lists_functions() => self.list().map_or(Vec::new(), |list| list.func),
            None => Vec::new(),
        }
    }

    fn lists_functions(&self) -> bool {
        let list = self.field(LIST_FIELD).and_then(|field| field.bytes().ok()).unwrap_or_default();
        wire::fields(list).flatten().any(|field| field.number == LISTED_FUNCTION_FIELD)
    }

    /// The `T` of a `$T`, which a function's caller fills in.
    pub(crate) fn placeholder(&self) -> Option<&str> {
        self.field(PLACEHOLDER_FIELD)?.text().ok()
    }
}

/// Equal values, in whatever encoding.
impl PartialEq for Attr {
    fn eq(&self, other: &Self) -> bool {
        match (&self.0, &other.0) {
            (Form::Encoded(ours), Form::Encoded(theirs)) if ours == theirs => true,
            _ => match (self.constant(), other.constant()) {
                (None, None) => {
                    // Compared as bytes again, so that 0.0 and -0.0 stay apart.
                    let canonical = |attr: &Self| {
                        let value = attr.list().map(Value::List).or_else(|| attr.value())?;
                        Some(AttrValue { value: Some(value) }.encode_to_vec())
                    };
                    canonical(self).is_some_and(|ours| Some(ours) == canonical(other))
                }
                (Some(Ok(ours)), Some(Ok(theirs))) => ours == theirs,
                _ => false,
            },
        }
    }
}

/// A short form for people: `3`, `"SAME"`, `float`, `[1,2,2,1]`, `@function`.
impl fmt::Debug for Attr {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(constant) = self.constant() {
            return match constant {
                Ok(constant) => constant.fmt(f),
                Err(error) => write!(f, "<{error}>"),
            };
        }
        let items = |list: ListValue| {
            let values = (list.s.into_iter().map(Value::S))
                .chain(list.i.into_iter().map(Value::I))
                .chain(list.f.into_iter().map(Value::F))
                .chain(list.b.into_iter().map(Value::B))
                .chain(list.r#type.into_iter().map(Value::Type))
                .chain(list.shape.into_iter().map(Value::Shape))
                .chain(list.tensor.into_iter().map(Value::Tensor))
                .chain(list.func.into_iter().map(Value::Func));
            values.map(|value| format!("{:?}", Self::from_value(value))).collect::<Vec<_>>().join(",")
        };
        match self.value() {
            Some(Value::S(text)) => write!(f, "\"{}\"", text.escape_ascii()),
            Some(Value::I(number)) => write!(f, "{number}"),
            Some(Value::F(number)) => write!(f, "{number:?}"),
            Some(Value::B(flag)) => write!(f, "{flag}"),
            Some(Value::Type(number)) => write!(f, "{}", DType::from_number(number)),
            Some(Value::Shape(shape)) => write!(f, "shape{}", Shape::from_proto(&shape)),
            Some(Value::Func(function)) => write!(f, "@{}", function.name),
            Some(Value::Placeholder(name)) => write!(f, "${name}"),
            Some(Value::List(list)) => write!(f, "[{}]", items(list)),
            Some(Value::Tensor(_)) | None => f.write_str("[]"),
        }
    }
}

macro_rules! attr_from {
    ($($value:ident: $source:ty => $encoded:expr;)+) => {
        $(impl From<$source> for Attr {
            fn from($value: $source) -> Self {
                Self::from_value($encoded)
            }
        })+
    };
}

attr_from! {
    number: i64 => Value::I(number);
    number: f32 => Value::F(number);
    flag: bool => Value::B(flag);
    text: &str => Value::S(Bytes::copy_from_slice(text.as_bytes()));
    dtype: DType => Value::Type(dtype.number());
    shape: Shape => Value::Shape(shape.to_proto());
    i: Vec<i64> => Value::List(ListValue { i, ..Default::default() });
    dtypes: Vec<DType> => {
        Value::List(ListValue { r#type: dtypes.into_iter().map(DType::number).collect(), ..Default::default() })
    };
    shapes: Vec<Shape> => {
        Value::List(ListValue { shape: shapes.iter().map(Shape::to_proto).collect(), ..Default::default() })
    };
}

impl From<Constant> for Attr {
    fn from(constant: Constant) -> Self {
        Self(Form::Tensor(constant))
    }
}

impl From<Tensor> for Attr {
    fn from(tensor: Tensor) -> Self {
        Constant::from(tensor).into()
    }
}

/// A node's attributes, in the order of the file.
#[derive(Debug, Clone, Default)]
pub struct Attrs(Vec<(SmolStr, Attr)>);

impl Attrs {
    /// Of two with one name the later counts, as in a protobuf map.
    pub(crate) fn from_entries(entries: Vec<(SmolStr, Attr)>) -> Self {
        const FEW: usize = 16;
        let repeats = |index: usize| entries[..index].iter().any(|(name, _)| *name == entries[index].0);
        if entries.len() <= FEW && !(0..entries.len()).any(repeats) {
            return Self(entries);
        }
        Self(entries.into_iter().collect::<crate::support::IndexMap<_, _>>().into_iter().collect())
    }

    /// The stored attribute of this name. [`Operation::attr`](super::Operation::attr) also knows defaults.
    pub fn get(&self, name: &str) -> Option<&Attr> {
        self.0.iter().find(|(key, _)| key == name).map(|(_, attr)| attr)
    }

    /// Adds or replaces an attribute.
    pub fn set(&mut self, name: &str, value: impl Into<Attr>) {
        match self.0.iter_mut().find(|(key, _)| key == name) {
            Some((_, attr)) => *attr = value.into(),
            None => self.0.push((name.into(), value.into())),
        }
    }

    /// Removes an attribute and returns it.
    pub fn remove(&mut self, name: &str) -> Option<Attr> {
        let index = self.0.iter().position(|(key, _)| key == name)?;
        Some(self.0.remove(index).1)
    }

    /// Each name and value.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &Attr)> {
        self.0.iter().map(|(name, attr)| (name.as_str(), attr))
    }
}
