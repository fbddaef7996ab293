//! Values: element types, shapes, tensors in memory, and constants as a graph stores them.

#[macro_use]
mod dispatch;
mod constant;
mod dense;
mod derived;
mod dtype;
mod encoding;
mod shape;
mod transposition;

pub use constant::Constant;
pub use dense::{Element, Tensor};
pub(crate) use dense::{checked_len, element_count};
pub use dtype::DType;
pub use shape::{Dim, Shape};

/// Why a tensor cannot be read, built or computed.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct TensorError(pub(crate) String);

impl From<crate::support::wire::WireError> for TensorError {
    fn from(error: crate::support::wire::WireError) -> Self {
        Self(error.to_string())
    }
}

impl From<TensorError> for crate::Error {
    fn from(error: TensorError) -> Self {
        Self::Graph(error.0)
    }
}

pub(crate) type TensorResult<T> = Result<T, TensorError>;
