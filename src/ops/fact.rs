use std::sync::Arc;

use crate::tensor::{Constant, DType, Shape, Tensor};

/// What is known of a tensor without running the graph.
#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) struct Fact {
    pub dtype: Option<DType>,
    pub shape: Shape,
    pub value: Known,
}

#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) enum Known {
    #[default]
    Nothing,
    /// Some elements of a short integer tensor, such as the shape of something with an unknown batch.
    Partly(Arc<[Option<i64>]>),
    Fully(Constant),
}

/// No shape vector is longer, and other integer tensors are not worth tracking by element.
const LONGEST_PARTIAL: usize = 2 * crate::support::limits::RANK;

impl Fact {
    /// For a shape rule's result: the dtype is filled in from the signature.
    pub fn shaped(shape: Shape) -> Self {
        Self { shape, ..Self::default() }
    }

    pub fn constant(value: impl Into<Constant>) -> Self {
        let value = value.into();
        Self { dtype: Some(value.dtype()), shape: value.shape(), value: Known::Fully(value) }
    }

    /// An integer tensor of these sizes and row-major elements. It is a constant if all of them are known.
    pub fn partial(dtype: DType, dims: &[usize], elements: Vec<Option<i64>>) -> Self {
        let all: Option<Vec<i64>> = elements.iter().copied().collect();
        match all.and_then(|all| Tensor::from_i64s(dtype, dims, &all).ok()) {
            Some(tensor) => Self::constant(tensor),
            None => Self { dtype: Some(dtype), shape: Shape::known(dims), value: Known::Partly(elements.into()) },
        }
    }

    pub fn value(&self) -> Option<&Constant> {
        if let Known::Fully(constant) = &self.value { Some(constant) } else { None }
    }

    /// Whether the tensor is known to be small enough to track by element.
    pub fn is_short(&self) -> bool {
        self.shape.element_count().is_some_and(|count| count <= LONGEST_PARTIAL)
    }

    /// Each element of a short integer tensor of known size, as far as it is known.
    pub fn elements(&self) -> Option<Vec<Option<i64>>> {
        let count = self.shape.element_count().filter(|_| self.is_short())?;
        match &self.value {
            Known::Nothing => self.dtype?.is_integer().then(|| vec![None; count]),
            Known::Partly(elements) => Some(elements.to_vec()),
            Known::Fully(constant) => Some(constant.to_tensor().ok()?.to_i64s().ok()?.into_iter().map(Some).collect()),
        }
    }

    /// The elements of a short integer tensor, if all are known.
    pub fn ints(&self) -> Option<Vec<i64>> {
        self.elements()?.into_iter().collect()
    }

    /// The one element of an integer tensor, if it is known.
    pub fn int(&self) -> Option<i64> {
        if let [only] = self.elements()?[..] { only } else { None }
    }
}
