//! How a lowered value crosses the border of a branch or a loop, which only tensors and sequences can.

use super::list::List;
use super::site::Lowered;
use crate::ops::Size;
use crate::program::{Builder, Term, Type};
use crate::tensor::TensorResult;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Carrier {
    Tensor,
    Complex,
    StackedList,
    RaggedList,
}

impl Carrier {
    /// The carrier that takes both values, with the type of what it carries for the second. `None` where they are
    /// one and the same, and need none.
    pub fn for_both(builder: &Builder, a: &Lowered, b: &Lowered) -> TensorResult<Option<(Self, Type)>> {
        let (carrier, a, b) = match (a, b) {
            (Lowered::Table(a), Lowered::Table(b)) if std::rc::Rc::ptr_eq(a, b) => return Ok(None),
            (Lowered::Tensor(a), Lowered::Tensor(b)) => (Self::Tensor, a.ty(), b.ty()),
            (Lowered::Complex([a, _]), Lowered::Complex([b, _])) => (Self::Complex, a.ty(), b.ty()),
            (Lowered::List(a), Lowered::List(b)) => return for_lists(builder, a, b),
            _ => fail!("it chooses among tables, or among values of different kinds"),
        };
        check_alike(&a, &b)?;
        Ok(Some((carrier, b)))
    }

    /// What crosses the border for `value`. `ty` is as [`Self::for_both`] gave it.
    pub fn load<'b>(self, value: &Lowered<'b>, ty: &Type) -> Vec<Term<'b>> {
        match value {
            Lowered::Tensor(term) => vec![*term],
            Lowered::Complex(parts) => parts.to_vec(),
            Lowered::List(list) if self == Self::RaggedList => vec![list.sequence(&ty.dims)],
            Lowered::List(List::Stacked(items)) => vec![*items],
            Lowered::List(list) => list.with_zeros(&ty.dims[1..]).into_iter().collect(),
            Lowered::Table(_) | Lowered::Failed(_) => Vec::new(),
        }
    }

    /// The value on the other side, from as many terms as were loaded for it.
    pub fn unload<'b>(self, mut next: impl FnMut() -> Term<'b>) -> Lowered<'b> {
        match self {
            Self::Tensor => Lowered::Tensor(next()),
            Self::Complex => Lowered::Complex([next(), next()]),
            Self::StackedList => Lowered::List(List::Stacked(next())),
            Self::RaggedList => Lowered::List(List::Ragged(next())),
        }
    }
}

fn check_alike(a: &Type, b: &Type) -> TensorResult<()> {
    ensure!(!a.has_open_rank && !b.has_open_rank, "the rank of a value that it passes on is left to run time");
    ensure!(a.dtype == b.dtype, "a value that it passes on is {} or {}", a.dtype, b.dtype);
    ensure!(a.rank() == b.rank(), "a value that it passes on has the rank {} or {}, not one rank", a.rank(), b.rank());
    Ok(())
}

fn for_lists(builder: &Builder, a: &List, b: &List) -> TensorResult<Option<(Carrier, Type)>> {
    let item = match (a.item_type(), b.item_type()) {
        (None, None) if a == b => return Ok(None),
        (None, None) => fail!("it chooses among lists to which nothing has been written"),
        (Some(ours), Some(theirs)) => {
            check_alike(&ours, &theirs)?;
            Type::tensor(ours.dtype, ours.dims.iter().zip(&theirs.dims).map(|(a, b)| a.common(b)))
        }
        (Some(item), None) | (None, Some(item)) => item,
    };
    let can_be_stacked = |list: &List| match list {
        List::Blank { .. } => builder.sizes(&item.dims).is_some(),
        List::Stacked(_) => !item.dims.iter().any(Size::is_unknown),
        List::Ragged(_) => false,
    };
    if can_be_stacked(a) && can_be_stacked(b) {
        let length = if let List::Stacked(items) = b { items.dims().first().cloned() } else { None };
        let length = length.unwrap_or_default();
        return Ok(Some((Carrier::StackedList, Type::tensor(item.dtype, [length].into_iter().chain(item.dims)))));
    }
    Ok(Some((Carrier::RaggedList, Type { is_sequence: true, ..item })))
}
