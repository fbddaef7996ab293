//! The cost of the ops that dominate a network's time.

use super::matmul::contraction;
use crate::ops::{Fact, Operation};
use crate::tensor::Shape;

impl Operation {
    /// The multiplications and additions of a matrix product or a convolution; 0 for any other op. An unknown batch
    /// counts as 1. `None` if another size that matters is unknown.
    pub(crate) fn flops(&self, inputs: &[Fact], outputs: &[Fact]) -> Option<u64> {
        let shape = |facts: &[Fact], index: usize| Some(facts.get(index)?.shape.clone());
        let patch_len =
            |filter: usize| Shape::new(shape(inputs, filter)?.dims()?.split_last()?.1.to_vec()).element_count();
        let (results, products_each) = match self.name() {
            "Einsum" if inputs.len() == 1 => return Some(0),
            "MatMul" | "BatchMatMul" | "BatchMatMulV2" | "BatchMatMulV3" | "Einsum" => {
                (shape(outputs, 0)?, contraction(self, &[shape(inputs, 0)?, shape(inputs, 1)?]).ok()?.depth()?)
            }
            "Conv2D" | "Conv3D" | "FusedPadConv2D" | "FusedResizeAndPadConv2D" => {
                (shape(outputs, 0)?, patch_len(inputs.len().checked_sub(1)?)?)
            }
            "DepthwiseConv2dNative" => {
                let filter = shape(inputs, 1)?;
                (shape(outputs, 0)?, filter.dim(0)?.checked_mul(filter.dim(1)?)?)
            }
            "Conv2DBackpropInput" | "Conv3DBackpropInputV2" => (shape(inputs, 2)?, patch_len(1)?),
            _ => return Some(0),
        };
        let mut sizes = results.dims()?.iter().enumerate().map(|(axis, size)| size.or((axis == 0).then_some(1)));
        sizes.try_fold((products_each as u64).saturating_mul(2), |flops, size| Some(flops.saturating_mul(size? as u64)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn flops(op: Operation, shapes: &[&str]) -> Option<u64> {
        let inputs: Vec<_> = shapes.iter().map(|shape| Fact::shaped(shape.parse().unwrap())).collect();
        op.flops(&inputs, &op.infer(&inputs))
    }

    #[test]
    fn counts_two_for_each_product_in_one_example() {
        let conv = |name| Operation::new(name).with("strides", vec![1, 2, 2, 1]).with("padding", "SAME");
        assert_eq!(flops(conv("Conv2D"), &["?,8,8,3", "3,3,3,5"]), Some(2 * 16 * 5 * 27));
        assert_eq!(flops(conv("DepthwiseConv2dNative"), &["2,8,8,3", "3,3,3,2"]), Some(2 * 32 * 6 * 9));
        assert_eq!(flops(conv("Conv2DBackpropInput"), &["4", "3,3,3,5", "?,4,4,5"]), Some(2 * 16 * 5 * 27));
        assert_eq!(flops(conv("Conv2D"), &["1,?,8,3", "3,3,3,5"]), None);
        assert_eq!(flops("BatchMatMulV2".into(), &["?,2,3,4", "4,5"]), Some(2 * 2 * 3 * 4 * 5));
        assert_eq!(flops("Relu".into(), &["?,?"]), Some(0));
    }
}
