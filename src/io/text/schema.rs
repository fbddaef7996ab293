//! The schema as plain tables, which are quicker to consult for every token than descriptors are.

use std::sync::LazyLock;

use prost_reflect::{DescriptorPool, FieldDescriptor, Kind as Declared};

pub(super) struct Message {
    /// With its package: `tensorflow.NodeDef`.
    pub full_name: String,
    pub name: String,
    pub fields: Vec<Field>,
}

pub(super) struct Field {
    pub name: String,
    pub number: u32,
    pub kind: Kind,
    pub repeated: bool,
    pub is_map: bool,
    /// Whether a zero or empty value is stored. Protobuf leaves it out of plain fields.
    pub keeps_default: bool,
    /// One bit, shared by the fields of a `oneof`: a message holds at most one value for each bit.
    pub slot: u64,
}

pub(super) enum Kind {
    Message(usize),
    String,
    Bytes,
    Number(Number),
}

pub(super) enum Number {
    Float,
    Double,
    Bool,
    Enum { name: String, values: Vec<(String, i32)> },
    Integer { bits: u32, signed: bool, encoding: Encoding },
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Encoding {
    Varint,
    ZigZag,
    Fixed32,
    Fixed64,
}

/// Built on first use, so that binary files never pay for it.
static MESSAGES: LazyLock<Vec<Message>> = LazyLock::new(|| {
    let pool = DescriptorPool::decode(tensorflow_protos::DESCRIPTORS).expect("the build wrote valid descriptors");
    let messages: Vec<_> = pool.all_messages().collect();
    let kind = |field: &FieldDescriptor| {
        let integer = |bits, signed, encoding| Kind::Number(Number::Integer { bits, signed, encoding });
        match field.kind() {
            Declared::Message(inner) => {
                Kind::Message(messages.iter().position(|it| *it == inner).expect("a pool holds what it refers to"))
            }
            Declared::Enum(choices) => Kind::Number(Number::Enum {
                name: choices.name().into(),
                values: choices.values().map(|value| (value.name().into(), value.number())).collect(),
            }),
            Declared::String => Kind::String,
            Declared::Bytes => Kind::Bytes,
            Declared::Float => Kind::Number(Number::Float),
            Declared::Double => Kind::Number(Number::Double),
            Declared::Bool => Kind::Number(Number::Bool),
            Declared::Int32 => integer(32, true, Encoding::Varint),
            Declared::Int64 => integer(64, true, Encoding::Varint),
            Declared::Uint32 => integer(32, false, Encoding::Varint),
            Declared::Uint64 => integer(64, false, Encoding::Varint),
            Declared::Sint32 => integer(32, true, Encoding::ZigZag),
            Declared::Sint64 => integer(64, true, Encoding::ZigZag),
            Declared::Fixed32 => integer(32, false, Encoding::Fixed32),
            Declared::Fixed64 => integer(64, false, Encoding::Fixed64),
            Declared::Sfixed32 => integer(32, true, Encoding::Fixed32),
            Declared::Sfixed64 => integer(64, true, Encoding::Fixed64),
        }
    };
    let table = messages.iter().map(|message| {
        let fields = message.fields().enumerate().map(|(index, field)| {
            let oneof = field.containing_oneof();
            let first_of_oneof = message.fields().position(|it| oneof.is_some() && it.containing_oneof() == oneof);
            Field {
                name: field.name().into(),
                number: field.number(),
                kind: kind(&field),
                repeated: field.is_list() || field.is_map(),
                is_map: field.is_map(),
                keeps_default: field.supports_presence() || field.is_list() || message.is_map_entry(),
                slot: 1 << first_of_oneof.unwrap_or(index),
            }
        });
        Message { full_name: message.full_name().into(), name: message.name().into(), fields: fields.collect() }
    });
    table.collect()
});

impl Message {
    pub fn named(full_name: &str) -> Option<&'static Self> {
        MESSAGES.iter().find(|message| message.full_name == full_name)
    }

    /// The message that [`Kind::Message`] refers to.
    pub fn at(index: usize) -> &'static Self {
        &MESSAGES[index]
    }
}

impl Number {
    pub fn encoding(&self) -> Encoding {
        match self {
            Self::Float => Encoding::Fixed32,
            Self::Double => Encoding::Fixed64,
            Self::Bool | Self::Enum { .. } => Encoding::Varint,
            Self::Integer { encoding, .. } => *encoding,
        }
    }
}
