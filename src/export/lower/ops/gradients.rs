//! The gradients of activations, biases and slices, for models that return one, such as a saliency map.

use super::compose::lowered_as;
use crate::export::lower::site::{Lowering, Site};
use crate::ops::{Attr, Operation, channels_first};
use crate::program::{Combine, Primitive, Reduction, Term, Unary};
use crate::tensor::TensorResult;

const SELU_SCALE: f64 = 1.050_700_987_355_480_5;
/// How far below 0 a SELU can go.
const SELU_DEPTH: f64 = 1.758_099_340_847_376_8;

/// The lowering of an op on two inputs, from its formula.
macro_rules! formula {
    ($ops:expr, |$a:ident, $b:ident| $result:expr) => {
        Lowering::single(&$ops, |node| {
            let [$a, $b] = node.inputs();
            Ok($result)
        })
    };
}

/// `x` is the forward op's input, `y` its result, and `slope` the gradient that comes back to it.
pub(super) const LOWERINGS: &[Lowering] = &[
    formula!(["ReluGrad"], |slope, x| slope * x.greater(0.0).cast(x.dtype())),
    formula!(["Relu6Grad"], |slope, x| slope * x.greater(0.0).and(x.less(6.0)).cast(x.dtype())),
    formula!(["EluGrad"], |slope, y| y.less(0.0).select((y + 1.0) * slope, slope)),
    formula!(["SeluGrad"], |slope, y| y.less(0.0).select(slope * (y + SELU_DEPTH), slope * SELU_SCALE)),
    formula!(["SoftplusGrad"], |slope, x| slope / ((-x).unary(Unary::Exp) + 1.0)),
    formula!(["SoftsignGrad"], |slope, x| slope / squared(x.unary(Unary::Abs) + 1.0)),
    formula!(["SigmoidGrad"], |y, slope| slope * y * (1.0 - y)),
    formula!(["TanhGrad"], |y, slope| slope * (1.0 - y * y)),
    formula!(["SqrtGrad"], |y, slope| slope * 0.5 / y),
    formula!(["RsqrtGrad"], |y, slope| slope * y * -0.5 * (y * y)),
    formula!(["InvGrad", "ReciprocalGrad"], |y, slope| -slope * y * y),
    Lowering::single(&["LeakyReluGrad"], |node| {
        let [slope, x] = node.inputs();
        Ok(x.greater(0.0).select(slope, slope * f64::from(node.op.required("alpha", Attr::float)?)))
    }),
    Lowering::single(&["BiasAddGrad"], bias),
    Lowering::single(&["StridedSliceGrad"], slice),
    Lowering::several(&["BroadcastGradientArgs"], broadcast_axes),
];

fn squared(x: Term) -> Term {
    x * x
}

fn bias<'b>(node: &Site<'_, 'b>) -> TensorResult<Term<'b>> {
    let slope = node.input(0);
    ensure!(slope.rank() >= 2, "its input has too few dimensions");
    let channel_axis = if channels_first(node.op)? { 1 } else { slope.rank() - 1 };
    let others: Vec<_> = (0..slope.rank()).filter(|&axis| axis != channel_axis).collect();
    Ok(slope.reduce(Reduction::Sum, &others, false))
}

/// Slices the numbers of the elements, to see where each part of the gradient belongs.
fn slice<'b>(node: &Site<'_, 'b>) -> TensorResult<Term<'b>> {
    let ([_, begin, end, strides, slope], shape) = (node.inputs(), node.input(0).as_index());
    let count = shape.reduce(Reduction::Prod, &[0], true);
    let forward = Operation::with_attrs("StridedSlice", node.op.attrs().clone());
    let places = lowered_as(&forward, &[count.count_up().reshape(shape), begin, end, strides])?;
    let updates = [places.reshape_to(&[-1]).unsqueeze(&[1]), slope.reshape_to(&[-1])];
    Ok(node.builder.zeros(slope.dtype(), count).apply(Primitive::ScatterNd(Combine::Replace), &updates).reshape(shape))
}

/// For each of two shapes, the axes on which it has size 1 or nothing. There are none if the two are equal.
fn broadcast_axes<'b>(node: &Site<'_, 'b>) -> TensorResult<Vec<Term<'b>>> {
    let shapes: [Term; 2] = node.inputs();
    let Some(sizes) = shapes.iter().map(|shape| shape.as_index().elements()).collect::<Option<Vec<_>>>() else {
        fail!("the ranks of its shapes must be known")
    };
    let rank = sizes[0].len().max(sizes[1].len());
    let [a, b] = [0, 1].map(|at| {
        node.builder.concat(&[node.builder.ints(&vec![1; rank - sizes[at].len()]), shapes[at].as_index()], 0)
    });
    let are_same = sizes[0].len() == sizes[1].len() && sizes[0].iter().zip(&sizes[1]).all(|(a, b)| a.is_same(b));
    if are_same {
        return Ok(vec![node.builder.ints(&[]).cast(shapes[0].dtype()); 2]);
    }
    let may_be_same = i64::from(sizes[0].len() == sizes[1].len());
    let differ = (a.equal(b).as_index().reduce(Reduction::Min, &[0], true) * may_be_same).equal(0);
    let axes = |sizes: Term<'b>| sizes.equal(1).and(differ).apply(Primitive::NonZero, &[]).squeeze(&[0]);
    Ok([a, b].map(|sizes| axes(sizes).cast(shapes[0].dtype())).into())
}
