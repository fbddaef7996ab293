//! How long an op's kernel takes, for budgets.

use super::declare::require;
use super::{Attr, Fact, Inference, Operation};

impl Operation {
    /// About how many elementary steps the kernel takes: one for each element that it reads or writes, and one for each
    /// product or comparison of an op that reads elements many times. A tensor of unknown size counts for nothing.
    pub(crate) fn work(&self, inputs: &[Fact], outputs: &[Fact]) -> u64 {
        let count = |fact: &Fact| {
            let sizes = fact.shape.sizes();
            sizes.map_or(0, |sizes| sizes.into_iter().fold(1_u64, |count, size| count.saturating_mul(size as u64)))
        };
        let moved = inputs.iter().chain(outputs).map(count).fold(0, u64::saturating_add);
        let (read, written) = (inputs.first().map_or(0, count), outputs.first().map_or(0, count));
        let repeated = match (self.declared_steps(inputs, outputs), self.reads_per_result(inputs)) {
            (Some(steps), _) => steps,
            (None, Some(reads)) => written.saturating_mul(reads.min(read)),
            (None, None) => self.flops(inputs, outputs).map_or(0, |flops| flops / 2),
        };
        moved.saturating_add(repeated)
    }

    fn declared_steps(&self, inputs: &[Fact], outputs: &[Fact]) -> Option<u64> {
        let rule = self.info()?.semantics?.steps?;
        require(self.input_count() == Some(inputs.len()))?;
        let factors = rule(&Inference { op: self, inputs }, outputs)?;
        Some(factors.into_iter().fold(1, |steps, factor| steps.saturating_mul(factor as u64)))
    }

    /// The size of the window of a pool or a local normalization.
    fn reads_per_result(&self, inputs: &[Fact]) -> Option<u64> {
        if let Some(radius) = self.attr("depth_radius").and_then(Attr::int) {
            return Some(radius.unsigned_abs().saturating_mul(2));
        }
        let window = match self.name() {
            "MaxPoolV2" => inputs.get(1)?.ints()?,
            _ => self.attr("ksize")?.ints()?,
        };
        Some(window.into_iter().fold(1, |reads, size| reads.saturating_mul(size.unsigned_abs())))
    }
}

/// The step rule of an op that takes many steps for each element of its result.
pub(super) fn each_result<const STEPS: usize>(_: &Inference, outputs: &[Fact]) -> Option<Vec<usize>> {
    Some(vec![outputs.first()?.shape.element_count()?, STEPS])
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::tensor::Tensor;

    fn work(op: Operation, inputs: &[Fact]) -> u64 {
        op.work(inputs, &op.infer(inputs))
    }

    fn shaped(shape: &str) -> Fact {
        Fact::shaped(shape.parse().unwrap())
    }

    #[test]
    fn kernels_that_read_elements_many_times_count_that() {
        assert!(work("MatrixInverse".into(), &[shaped("2,1000,1000")]) >= 2_000_000_000);
        let count = Fact::constant(Tensor::scalar(5000));
        let boxes = [shaped("1,10000,1,4"), shaped("1,10000,8"), count.clone(), count, shaped(""), shaped("")];
        assert!(work("CombinedNonMaxSuppression".into(), &boxes) >= 400_000_000);
        let dilation = Operation::new("Dilation2D").with("strides", vec![1; 4]).with("rates", vec![1; 4]);
        assert!(work(dilation.with("padding", "SAME"), &[shaped("1,100,100,1"), shaped("50,50,1")]) >= 25_000_000);
        assert_eq!(work("MatrixInverse".into(), &[]), 0);
    }
}
