//! A tensor crosses the border as its type's name, its sizes and its content, so that this crate needs no NumPy.

use bytes::Bytes;
use graph_transforms::tensor::{DType, Tensor, TensorError};
use graph_transforms::{Error, Result};
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;
use pyo3::types::{PyByteArray, PyBytes, PyList};

use crate::work::exception;

#[derive(FromPyObject)]
pub enum Content {
    Numbers(PyBackedBytes),
    Strings(Vec<PyBackedBytes>),
}

/// A tensor from Python.
pub type GivenParts = (String, Vec<usize>, Content);
/// Tensors from Python, by name.
pub type Feeds = Vec<(String, GivenParts)>;
/// A tensor for Python.
pub type Parts<'py> = (String, Vec<usize>, Bound<'py, PyAny>);

pub fn from_feeds(feeds: Feeds) -> Result<Vec<(String, Tensor)>> {
    let read = |(name, parts): (String, GivenParts)| {
        let tensor = from_parts(parts);
        tensor.map_err(|error| Error::Usage(format!("the value for `{name}`: {error}"))).map(|tensor| (name, tensor))
    };
    feeds.into_iter().map(read).collect()
}

pub fn from_parts((dtype, dims, content): GivenParts) -> Result<Tensor, TensorError> {
    match content {
        Content::Numbers(bytes) => Tensor::from_bytes(dtype.parse()?, &dims, &bytes),
        Content::Strings(items) => Tensor::new(&dims, items.into_iter().map(Bytes::from_owner).collect()),
    }
}

pub fn to_parts<'py>(py: Python<'py>, tensor: &Tensor) -> PyResult<Parts<'py>> {
    let content = if tensor.dtype() == DType::STRING {
        let items = tensor.values::<Bytes>().map_err(exception)?;
        PyList::new(py, items.iter().map(|item| PyBytes::new(py, item)))?.into_any()
    } else {
        PyByteArray::new(py, tensor.as_bytes().map_err(exception)?).into_any()
    };
    Ok((tensor.dtype().to_string(), tensor.dims().to_vec(), content))
}
