//! The cost of the ops that dominate a network's time.

use super::matmul::contraction;
use crate::ops::{Fact, Operation, Size};

impl Operation {
    /// The multiplications and additions of a matrix product or a convolution; 0 for any other op. An unknown batch
    /// counts as 1. `None` if another size that matters is unknown.
    pub(crate) fn flops(&self, inputs: &[Fact], outputs: &[Fact]) -> Option<u64> {
        let factors = self.flop_factors(inputs, outputs)?;
        let mut numbers = factors.iter().enumerate().map(|(axis, size)| size.known().or((axis == 0).then_some(1)));
        numbers.try_fold(1_u64, |flops, size| Some(flops.saturating_mul(size? as u64)))
    }

    /// The sizes whose product is [`Self::flops`], with the batch first.
    pub(crate) fn flop_factors(&self, inputs: &[Fact], outputs: &[Fact]) -> Option<Vec<Size>> {
        let sizes = |facts: &[Fact], index: usize| Some(facts.get(index)?.sizes());
        let patch_len = |filter: usize| Some(Size::product(sizes(inputs, filter)?.axes()?.split_last()?.1));
        let (results, products_each) = match self.name() {
            "Einsum" if inputs.len() == 1 => return Some(vec![Size::ZERO]),
            "MatMul" | "BatchMatMul" | "BatchMatMulV2" | "BatchMatMulV3" | "Einsum" => {
                (sizes(outputs, 0)?, contraction(self, &[sizes(inputs, 0)?, sizes(inputs, 1)?]).ok()?.depth()?)
            }
            "Conv2D" | "Conv3D" | "FusedPadConv2D" | "FusedResizeAndPadConv2D" => {
                (sizes(outputs, 0)?, patch_len(inputs.len().checked_sub(1)?)?)
            }
            "DepthwiseConv2dNative" => {
                let filter = sizes(inputs, 1)?;
                (sizes(outputs, 0)?, &filter.size(0) * &filter.size(1))
            }
            "Conv2DBackpropInput" | "Conv3DBackpropInputV2" => (sizes(inputs, 2)?, patch_len(1)?),
            _ => return Some(vec![Size::ZERO]),
        };
        Some([results.axes()?, &[Size::of(2), products_each]].concat())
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
