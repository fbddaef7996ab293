//! The four types that layers compute in. Every other dtype is widened to one of them, which keeps the build small.

use std::borrow::Cow;
use std::num::Wrapping;

use bytemuck::Pod;
use ndarray::LinalgScalar;
use num_complex::Complex64;
use rayon::prelude::*;

use crate::ops::cast::cast;
use crate::support::parallel;
use crate::tensor::{DType, Element, Tensor, TensorResult, checked_len};

/// Like `dispatch!`, but `T` is the [`Wide`] type for `dtype`. The classes are `float`, `real` and `number`.
macro_rules! widened {
    ($dtype:expr, $T:ident in float => $body:expr) => {
        match $dtype {
            $crate::tensor::DType::DOUBLE => widened!(@as f64, $T, $body),
            dtype if dtype.is_float() => widened!(@as f32, $T, $body),
            dtype => Err($crate::tensor::TensorError(format!("{dtype} values are not supported here"))),
        }
    };
    ($dtype:expr, $T:ident in real => $body:expr) => {
        match $dtype {
            dtype if dtype.is_integer() => widened!(@as std::num::Wrapping<i64>, $T, $body),
            dtype => widened!(dtype, $T in float => $body),
        }
    };
    ($dtype:expr, $T:ident in number => $body:expr) => {
        match $dtype {
            $crate::tensor::DType::COMPLEX64 | $crate::tensor::DType::COMPLEX128 => {
                widened!(@as num_complex::Complex64, $T, $body)
            }
            dtype => widened!(dtype, $T in real => $body),
        }
    };
    (@as $wide:ty, $T:ident, $body:expr) => {{
        type $T = $wide;
        $body
    }};
}

pub(in crate::ops) trait Wide: LinalgScalar + Pod + Send + Sync {
    /// The element type with the same bits.
    type Stored: Element + Pod;

    fn read(tensor: &Tensor) -> TensorResult<Cow<'_, [Self]>> {
        Ok(match tensor.values::<Self::Stored>() {
            Ok(values) => bytemuck::cast_slice(values).into(),
            Err(_) => bytemuck::pod_collect_to_vec(cast(tensor, Self::Stored::DTYPE)?.values::<Self::Stored>()?).into(),
        })
    }

    /// Rounds or wraps the values into a tensor of `dtype`.
    fn write(dtype: DType, dims: &[usize], values: Vec<Self>) -> TensorResult<Tensor> {
        cast(&Tensor::new::<Self::Stored>(dims, bytemuck::cast_vec(values))?, dtype)
    }

    fn conjugate(self) -> Self {
        self
    }

    /// Room for a result, unless that is past the limit.
    fn zeros(dims: &[usize]) -> TensorResult<Vec<Self>> {
        Ok(vec![Self::zero(); checked_len(Self::Stored::DTYPE, dims)?])
    }
}

impl Wide for f32 {
    type Stored = Self;
}

impl Wide for f64 {
    type Stored = Self;
}

impl Wide for Wrapping<i64> {
    type Stored = i64;
}

impl Wide for Complex64 {
    type Stored = Self;

    fn conjugate(self) -> Self {
        self.conj()
    }
}

/// Rows of a matrix product that one task computes: enough to pay for packing the other matrix.
pub(super) const ROWS_PER_TASK: usize = 256;

/// Calls `fill` with the number and the values of each block of `output`, on several threads if that pays.
/// The blocks are the same for any thread count, and so are the results.
pub(super) fn fill_blocks<T: Send>(
    output: &mut [T],
    block_len: usize,
    steps_per_value: usize,
    fill: &(dyn Fn(usize, &mut [T]) + Sync),
) {
    const STEPS_WORTH_THREADS: usize = 1 << 20;
    let block_len = block_len.max(1);
    if output.len() > block_len && output.len().saturating_mul(steps_per_value) >= STEPS_WORTH_THREADS {
        parallel::install(|| output.par_chunks_mut(block_len).enumerate().for_each(|(at, block)| fill(at, block)));
    } else {
        output.chunks_mut(block_len).enumerate().for_each(|(at, block)| fill(at, block));
    }
}

/// `product = left · right`, all row-major, where `right` has `columns` columns. None of them is empty.
pub(super) fn multiply<T: Wide>(left: &[T], right: &[T], columns: usize, product: &mut [T]) {
    const FITS: &str = "the caller cut whole rows";
    let (rows, depth) = (product.len() / columns, right.len() / columns);
    let left = ndarray::ArrayView2::from_shape((rows, depth), left).expect(FITS);
    let right = ndarray::ArrayView2::from_shape((depth, columns), right).expect(FITS);
    let mut product = ndarray::ArrayViewMut2::from_shape((rows, columns), product).expect(FITS);
    ndarray::linalg::general_mat_mul(T::one(), &left, &right, T::zero(), &mut product);
}
