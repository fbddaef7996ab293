//! What is known of each element of a short integer tensor, such as the shape of something with an unknown batch.

use super::{Binary, Primitive, Reduction, Size, Term, Type, kernels};
use crate::tensor::{DType, Tensor};

/// No shape that matters is longer.
const MOST_TRACKED: usize = 32;

fn tracked_count(ty: &Type) -> Option<usize> {
    let holds_sizes = matches!(ty.dtype, DType::INT32 | DType::INT64) && !ty.is_sequence;
    ty.shape().element_count().filter(|&count| holds_sizes && count <= MOST_TRACKED)
}

impl Term<'_> {
    /// Whether it is unsigned, or is made of sizes and numbers that are not negative.
    pub fn is_never_negative(self) -> bool {
        self.dtype().is_unsigned() || self.elements().is_some_and(|all| all.iter().all(|it| self.builder.is_size(it)))
    }

    /// Each element of a short `int32` or `int64` tensor of known size. Some may be [`Size::UNKNOWN`].
    pub fn elements(self) -> Option<Vec<Size>> {
        if let Some(tracked) = self.builder.tracked_elements(self.value) {
            return Some(tracked.to_vec());
        }
        let count = tracked_count(&self.ty())?;
        Some(self.ints().map_or_else(|| vec![Size::UNKNOWN; count], |all| all.into_iter().map(Size::of).collect()))
    }
}

/// The elements of a step's result, if any is known.
pub(super) fn of_result(primitive: &Primitive, inputs: &[Term], ty: &Type) -> Option<Vec<Size>> {
    let count = tracked_count(ty)?;
    let elements = match primitive {
        Primitive::Shape => inputs[0].dims().to_vec(),
        Primitive::Cast(_) => inputs[0].elements()?,
        Primitive::Binary(kind) => combined(*kind, inputs, count)?,
        Primitive::Reduce { kind: Reduction::Prod, .. } if count == 1 => vec![Size::product(&inputs[0].elements()?)],
        Primitive::Concat(_) => moved(primitive, inputs, inputs.len())?,
        Primitive::Slice { .. } | Primitive::Gather(_) | Primitive::Transpose(_) => moved(primitive, inputs, 1)?,
        _ if primitive.is_reshape() => inputs[0].elements()?,
        _ => return None,
    };
    // Arithmetic with larger numbers may wrap.
    let is_modest = |size: &Size| ty.dtype == DType::INT64 || size.has_numbers_within(i32::MAX as u64);
    let elements: Vec<_> = elements.into_iter().map(|it| if is_modest(&it) { it } else { Size::UNKNOWN }).collect();
    elements.iter().any(|element| !element.is_unknown()).then_some(elements)
}

fn combined(kind: Binary, inputs: &[Term], count: usize) -> Option<Vec<Size>> {
    let (left, right) = (inputs[0].elements()?, inputs[1].elements()?);
    if ![left.len(), right.len()].iter().all(|&len| len == 1 || len == count) {
        return None;
    }
    let element = |index: usize| {
        let (a, b) = (&left[index % left.len()], &right[index % right.len()]);
        match (kind, b.known()) {
            (Binary::Add, _) => a + b,
            (Binary::Sub, _) => a - b,
            (Binary::Mul, _) => a * b,
            (Binary::Div, Some(divisor)) if inputs[0].builder.is_size(a) => a.quotient(divisor),
            (Binary::Max | Binary::Min, _) => a.common(b),
            _ => Size::UNKNOWN,
        }
    };
    Some((0..count).map(element).collect())
}

/// Runs the step on the numbers of the elements of its first `carried` inputs, to see where each goes.
fn moved(primitive: &Primitive, inputs: &[Term], carried: usize) -> Option<Vec<Size>> {
    let (mut all, mut tensors) = (Vec::new(), Vec::new());
    for input in &inputs[..carried] {
        let first = all.len() as i64;
        all.extend(input.elements()?);
        tensors.push(Tensor::new(&input.ty().sizes()?, (first..all.len() as i64).collect()).ok()?);
    }
    for setting in &inputs[carried..] {
        tensors.push(setting.constant()?.to_tensor().ok()?);
    }
    let places = kernels::evaluate(primitive, &tensors).ok()?.pop()?.to_i64s().ok()?;
    Some(places.into_iter().map(|place| all[place as usize].clone()).collect())
}
