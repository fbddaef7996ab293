//! Which branch a predicate or an index picks.

use super::Chooser;
use crate::tensor::{Tensor, TensorResult};

impl Chooser {
    /// The number of the branch that `value` picks, of this many.
    ///
    /// A scalar predicate is true unless it is zero or an empty string, and any other unless it has no elements.
    pub fn pick(self, value: &Tensor, branches: usize) -> TensorResult<usize> {
        ensure!(branches > 0, "there is no branch");
        Ok(match self {
            Self::Index => usize::try_from(value.to_i64()?).unwrap_or(usize::MAX).min(branches - 1),
            Self::Predicate if value.rank() > 0 => usize::from(!value.is_empty()),
            Self::Predicate => {
                dispatch!(value.dtype(), T in any => Ok(usize::from(value.item::<T>()? != T::default())))?
            }
        })
    }
}
