//! Matrix products and `Einsum`.

use super::einsum::Contraction;
use super::flops;
use crate::ops::Class::MatrixProduct;
use crate::ops::cast::is_complex;
use crate::ops::{Attr, Call, Fact, Inference, Operation, Semantics, Sizes};
use crate::tensor::{Tensor, TensorResult};

pub(in crate::ops) const OPS: &[Semantics] = &[
    Semantics::new("MatMul", product_shape, product).is(&[MatrixProduct]).costs(flops::product),
    Semantics::new("BatchMatMul", product_shape, product).is(&[MatrixProduct]).costs(flops::product),
    Semantics::new("BatchMatMulV2", product_shape, product).is(&[MatrixProduct]).costs(flops::product),
    Semantics::new("BatchMatMulV3", product_shape, product).is(&[MatrixProduct]).costs(flops::product),
    // Its operands are dense, and only expected to hold many zeros.
    Semantics::new("SparseMatMul", product_shape, product).costs(flops::product),
    Semantics::new("Einsum", product_shape, product).costs(flops::product),
];

/// What any op of this family computes on operands of these shapes.
pub(super) fn contraction(op: &Operation, shapes: &[Sizes]) -> TensorResult<Contraction> {
    let (batch, flags) = match op.name() {
        "Einsum" => return Contraction::new(op.required("equation", Attr::string)?, shapes),
        "MatMul" | "SparseMatMul" => ("", ["transpose_a", "transpose_b"]),
        _ => ("...", ["adj_x", "adj_y"]),
    };
    let left = if op.required(flags[0], Attr::bool)? { "ki" } else { "ik" };
    let right = if op.required(flags[1], Attr::bool)? { "jk" } else { "kj" };
    Contraction::new(&format!("{batch}{left},{batch}{right}->{batch}ij"), shapes)
}

fn product_shape(node: &Inference) -> Option<Vec<Fact>> {
    let shapes: Vec<_> = node.inputs.iter().map(Fact::sizes).collect();
    Some(vec![Fact::sized(contraction(node.op, &shapes).ok()?.shape())])
}

fn product(call: &Call) -> TensorResult<Vec<Tensor>> {
    let shapes: Vec<_> = call.inputs.iter().map(|input| input.shape().into()).collect();
    let contraction = contraction(call.op, &shapes)?;
    if let ("BatchMatMul", [left, right]) = (call.op.name(), call.inputs) {
        let same_batch = left.dims()[..left.rank() - 2] == right.dims()[..right.rank() - 2];
        ensure!(same_batch, "the batches of {} and {} differ", left.shape(), right.shape());
    }
    let dtype = call.op.plain_output_dtype(0).unwrap_or(call.inputs[0].dtype());
    let complex = is_complex(dtype);
    let conjugate = ["adj_x", "adj_y"].map(|flag| complex && call.op.attr(flag).and_then(Attr::bool) == Some(true));
    Ok(vec![widened!(dtype, T in number => contraction.evaluate::<T>(call.inputs, conjugate, dtype))?])
}
