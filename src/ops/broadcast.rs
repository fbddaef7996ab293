//! Element-by-element loops, with NumPy's broadcasting.

use super::copy::{Walk, broadcast_strides};
use super::{Inference, Sizes};
use crate::tensor::{Element, Shape, Tensor, TensorResult, checked_len};

/// The sizes that two lists of sizes broadcast to.
pub(crate) fn broadcast_dims(a: &[usize], b: &[usize]) -> TensorResult<Vec<usize>> {
    let dims = Sizes::from(Shape::known(a)).broadcast(&Shape::known(b).into()).and_then(|both| both.shape().sizes());
    let Some(dims) = dims else { fail!("the shapes {a:?} and {b:?} do not broadcast") };
    Ok(dims)
}

/// The rule of an op that broadcasts all its inputs against each other.
pub(super) fn broadcast_shape(node: &Inference) -> Option<Sizes> {
    node.inputs.iter().try_fold(Sizes::new([]), |sizes, input| sizes.broadcast(&input.sizes()))
}

/// `apply` on each element.
pub(crate) fn map<T: Element, R: Element>(x: &Tensor, apply: impl Fn(T) -> R) -> TensorResult<Tensor> {
    checked_len(R::DTYPE, x.dims())?;
    Tensor::new(x.dims(), x.values::<T>()?.iter().cloned().map(apply).collect())
}

/// `apply` on each pair of elements, after broadcasting.
pub(crate) fn zip<T: Element, R: Element>(x: &Tensor, y: &Tensor, apply: impl Fn(T, T) -> R) -> TensorResult<Tensor> {
    let dims = broadcast_dims(x.dims(), y.dims())?;
    let mut out = Vec::with_capacity(checked_len(R::DTYPE, &dims)?);
    let walk = Walk::new(&dims, [&broadcast_strides(x.dims(), dims.len()), &broadcast_strides(y.dims(), dims.len())]);
    let (x, y, count) = (x.values::<T>()?, y.values::<T>()?, walk.count);
    walk.for_each([0, 0], &mut |[i, j]| {
        let (a, b) = (x[i].clone(), y[j].clone());
        match walk.steps {
            [0, _] => out.extend(y[j..j + count].iter().map(|b| apply(a.clone(), b.clone()))),
            [_, 0] => out.extend(x[i..i + count].iter().map(|a| apply(a.clone(), b.clone()))),
            _ => out.extend(x[i..i + count].iter().zip(&y[j..j + count]).map(|(a, b)| apply(a.clone(), b.clone()))),
        }
    });
    Tensor::new(&dims, out)
}
