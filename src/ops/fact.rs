use std::sync::Arc;

use super::{Chooser, List, Size, Sizes};
use crate::tensor::{Constant, DType, Shape, Tensor};

/// What is known of a tensor without running the graph.
#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) struct Fact {
    pub dtype: Option<DType>,
    pub shape: Shape,
    pub value: Known,
    /// The size of each axis, if any is a formula. [`Self::sizes`] reads it.
    pub formulas: Option<Arc<[Size]>>,
    /// For a `TensorList`, or the handle or flow of a `TensorArray`.
    pub list: Option<Arc<List>>,
}

#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) enum Known {
    #[default]
    Nothing,
    /// Some elements of a short integer tensor, such as the shape of something with an unknown batch.
    Partly(Arc<[Size]>),
    Fully(Constant),
}

impl Known {
    fn partly(elements: Vec<Size>) -> Self {
        if elements.iter().all(Size::is_unknown) { Self::Nothing } else { Self::Partly(elements.into()) }
    }
}

/// No shape vector is longer, and other integer tensors are not worth tracking by element.
const LONGEST_PARTIAL: usize = 2 * crate::support::limits::RANK;

impl Fact {
    /// For a shape rule's result: the dtype is filled in from the signature.
    pub fn shaped(shape: Shape) -> Self {
        Self { shape, ..Self::default() }
    }

    /// Like [`Self::shaped`], with formulas.
    pub fn sized(sizes: Sizes) -> Self {
        Self::default().with_sizes(&sizes)
    }

    pub fn with_sizes(self, sizes: &Sizes) -> Self {
        let formulas = sizes.axes().filter(|axes| axes.iter().any(Size::is_formula)).map(Arc::from);
        Self { shape: sizes.shape(), formulas, ..self }
    }

    /// The shape, with formulas for sizes that are not numbers.
    pub fn sizes(&self) -> Sizes {
        match &self.formulas {
            Some(formulas) => formulas.iter().cloned().collect(),
            None => self.shape.clone().into(),
        }
    }

    /// What holds of a tensor that is either of the two.
    pub fn common(&self, other: &Self) -> Self {
        let mut fact = Self::sized(self.sizes().common(&other.sizes()));
        fact.dtype = self.dtype.or(other.dtype);
        fact.list = self.list.as_ref().zip(other.list.as_ref()).map(|(ours, theirs)| Arc::new(ours.common(theirs)));
        if let (Some(ours), Some(theirs)) = (self.value(), other.value())
            && (ours.is_shared_with(theirs) || (fact.is_short() && ours == theirs))
        {
            fact.value = self.value.clone();
        } else if fact.is_short()
            && let (Some(ours), Some(theirs)) = (self.symbolic_elements(), other.symbolic_elements())
        {
            fact.value = Known::partly(ours.iter().zip(&theirs).map(|(a, b)| a.common(b)).collect());
        }
        fact
    }

    /// Every size that the fact mentions.
    pub fn mentioned_sizes(&self) -> Vec<Size> {
        let mut sizes = self.formulas.as_deref().unwrap_or_default().to_vec();
        if let Known::Partly(elements) = &self.value {
            sizes.extend_from_slice(elements);
        }
        if let Some(list) = &self.list {
            sizes.push(list.length.clone());
            sizes.extend(list.written.iter().chain([&list.declared]).filter_map(Sizes::axes).flatten().cloned());
        }
        sizes
    }

    pub fn constant(value: impl Into<Constant>) -> Self {
        let value = value.into();
        Self { dtype: Some(value.dtype()), shape: value.shape(), value: Known::Fully(value), ..Self::default() }
    }

    /// An integer tensor of these sizes and row-major elements. It is a constant if all of them are known.
    pub fn partial(dtype: DType, dims: &[usize], mut elements: Vec<Size>) -> Self {
        let wraps = |number: i64| dtype == DType::INT32 && i32::try_from(number).is_err();
        for element in elements.iter_mut().filter(|element| element.number().is_some_and(wraps)) {
            *element = Size::UNKNOWN;
        }
        let all: Option<Vec<i64>> = elements.iter().map(Size::number).collect();
        match all.and_then(|all| Tensor::from_i64s(dtype, dims, &all).ok()) {
            Some(tensor) => Self::constant(tensor),
            None => Self { dtype: Some(dtype), value: Known::partly(elements), ..Self::shaped(Shape::known(dims)) },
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
        Some(self.symbolic_elements()?.iter().map(Size::number).collect())
    }

    /// [`Self::elements`], with formulas for those that follow from sizes.
    pub fn symbolic_elements(&self) -> Option<Vec<Size>> {
        let count = self.shape.element_count().filter(|&count| count <= LONGEST_PARTIAL)?;
        match &self.value {
            Known::Nothing => self.dtype?.is_integer().then(|| vec![Size::UNKNOWN; count]),
            Known::Partly(elements) => Some(elements.to_vec()),
            Known::Fully(constant) => {
                Some(constant.to_tensor().ok()?.to_i64s().ok()?.into_iter().map(Size::of).collect())
            }
        }
    }

    /// The elements of a short integer tensor, if all are known.
    pub fn ints(&self) -> Option<Vec<i64>> {
        self.elements()?.into_iter().collect()
    }

    /// The one of `branches` that this scalar picks, if it is known.
    pub fn choice(&self, chooser: Chooser, branches: usize) -> Option<usize> {
        let value = self.value().filter(|value| value.dims().is_empty())?.to_tensor().ok()?;
        chooser.pick(&value, branches).ok()
    }

    /// The one element of an integer tensor, if it is known.
    pub fn int(&self) -> Option<i64> {
        if let [only] = self.elements()?[..] { only } else { None }
    }
}
