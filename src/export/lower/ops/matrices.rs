//! Linear algebra beyond products.

use crate::export::lower::site::Lowering;
use crate::program::Primitive;

pub(super) const LOWERINGS: &[Lowering] =
    &[Lowering::single(&["MatrixDeterminant"], |node| Ok(node.input(0).apply(Primitive::Determinant, &[])))];
