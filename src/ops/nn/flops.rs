//! The cost of the ops that dominate a network's time.

use super::matmul::contraction;
use crate::ops::{Fact, Inference, Operation, Size};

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
        match self.info().and_then(|info| info.semantics?.cost) {
            Some(cost) => cost(&Inference { op: self, inputs }, outputs),
            None => Some(vec![Size::ZERO]),
        }
    }
}

pub(super) fn product(node: &Inference, outputs: &[Fact]) -> Option<Vec<Size>> {
    match node.inputs {
        // An `Einsum` of one tensor multiplies nothing.
        [_] => Some(vec![Size::ZERO]),
        [left, right, ..] => {
            factors(outputs.first()?, contraction(node.op, &[left.sizes(), right.sizes()]).ok()?.depth()?)
        }
        [] => None,
    }
}

pub(super) fn convolution(node: &Inference, outputs: &[Fact]) -> Option<Vec<Size>> {
    factors(outputs.first()?, patch_len(node.inputs.last()?)?)
}

pub(super) fn depthwise(node: &Inference, outputs: &[Fact]) -> Option<Vec<Size>> {
    let filter = node.inputs.get(1)?.sizes();
    factors(outputs.first()?, &filter.size(0) * &filter.size(1))
}

/// As much as the convolution that it is the gradient of, whose result is input 2.
pub(super) fn transposed(node: &Inference, _: &[Fact]) -> Option<Vec<Size>> {
    factors(node.inputs.get(2)?, patch_len(node.inputs.get(1)?)?)
}

/// How many weights of a filter go into one result.
fn patch_len(filter: &Fact) -> Option<Size> {
    Some(Size::product(filter.sizes().axes()?.split_last()?.1))
}

fn factors(results: &Fact, products_each: Size) -> Option<Vec<Size>> {
    Some([results.sizes().axes()?, &[Size::of(2), products_each]].concat())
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
