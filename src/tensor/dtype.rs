use std::fmt;
use std::str::FromStr;

use tensorflow_protos::DataType;

use super::TensorError;
use crate::support::suggest::did_you_mean;

/// An element type, by TensorFlow's number for it. Types that we cannot compute with still pass through.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct DType(i32);

/// A variable's reference type is numbered this far above its value type.
const REF_OFFSET: i32 = 100;

macro_rules! dtypes {
    ($($constant:ident = $number:literal, $name:literal, $size:expr;)+) => {
        impl DType {
            $(#[doc = concat!("`", $name, "`")] pub const $constant: Self = Self($number);)+
            const NAMED: &[(&str, Self)] = &[$(($name, Self::$constant)),+];

            /// Bytes per element, for the types that have a fixed size.
            pub fn size(self) -> Option<usize> {
                match self {
                    $(Self::$constant => $size,)+
                    _ => None,
                }
            }
        }
    };
}

dtypes! {
    FLOAT = 1, "float", Some(4);
    DOUBLE = 2, "double", Some(8);
    INT32 = 3, "int32", Some(4);
    UINT8 = 4, "uint8", Some(1);
    INT16 = 5, "int16", Some(2);
    INT8 = 6, "int8", Some(1);
    STRING = 7, "string", None;
    COMPLEX64 = 8, "complex64", Some(8);
    INT64 = 9, "int64", Some(8);
    BOOL = 10, "bool", Some(1);
    QINT8 = 11, "qint8", Some(1);
    QUINT8 = 12, "quint8", Some(1);
    QINT32 = 13, "qint32", Some(4);
    BFLOAT16 = 14, "bfloat16", Some(2);
    QINT16 = 15, "qint16", Some(2);
    QUINT16 = 16, "quint16", Some(2);
    UINT16 = 17, "uint16", Some(2);
    COMPLEX128 = 18, "complex128", Some(16);
    HALF = 19, "half", Some(2);
    RESOURCE = 20, "resource", None;
    VARIANT = 21, "variant", None;
    UINT32 = 22, "uint32", Some(4);
    UINT64 = 23, "uint64", Some(8);
}

impl DType {
    /// The type that TensorFlow's `DataType` gives this number.
    pub fn from_number(number: i32) -> Self {
        Self(number)
    }

    /// The number in TensorFlow's `DataType`.
    pub fn number(self) -> i32 {
        self.0
    }

    /// `float` for `float_ref`; any other type as it is.
    pub(crate) fn without_ref(self) -> Self {
        if self.0 > REF_OFFSET { Self(self.0 - REF_OFFSET) } else { self }
    }

    /// The plain integer type behind a quantized one; any other type as it is.
    pub(crate) fn storage(self) -> Self {
        match self {
            Self::QINT8 => Self::INT8,
            Self::QUINT8 => Self::UINT8,
            Self::QINT16 => Self::INT16,
            Self::QUINT16 => Self::UINT16,
            Self::QINT32 => Self::INT32,
            other => other,
        }
    }

    /// Whether this is a real floating-point type of 16 bits or more.
    pub fn is_float(self) -> bool {
        matches!(self, Self::HALF | Self::BFLOAT16 | Self::FLOAT | Self::DOUBLE)
    }

    /// Whether this is `half` or `bfloat16`.
    pub(crate) fn is_half_width(self) -> bool {
        matches!(self, Self::HALF | Self::BFLOAT16)
    }

    /// Whether this is a plain integer type, not a quantized one.
    pub fn is_integer(self) -> bool {
        self.is_unsigned() || matches!(self, Self::INT8 | Self::INT16 | Self::INT32 | Self::INT64)
    }

    pub(crate) fn is_unsigned(self) -> bool {
        matches!(self, Self::UINT8 | Self::UINT16 | Self::UINT32 | Self::UINT64)
    }

    pub(crate) fn is_quantized(self) -> bool {
        self.storage() != self
    }
}

impl fmt::Display for DType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match DataType::try_from(self.0) {
            Ok(known) => f.write_str(&known.as_str_name().trim_start_matches("DT_").to_lowercase()),
            Err(_) => write!(f, "type {}", self.0),
        }
    }
}

impl fmt::Debug for DType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// Takes TensorFlow's C++ names (`float`, `DT_FLOAT`) and its Python ones (`float32`, `tf.float32`).
impl FromStr for DType {
    type Err = TensorError;

    fn from_str(text: &str) -> Result<Self, TensorError> {
        let lower = text.trim().to_lowercase();
        let name = match lower.trim_start_matches("dt_").trim_start_matches("tf.") {
            "float16" => "half",
            "float32" => "float",
            "float64" => "double",
            name => name,
        };
        match Self::NAMED.iter().find(|(known, _)| *known == name) {
            Some(&(_, dtype)) => Ok(dtype),
            None => {
                let hint = did_you_mean(name, Self::NAMED.iter().map(|(known, _)| *known));
                fail!("`{text}` is not a type such as float, int32 or bool{hint}")
            }
        }
    }
}
