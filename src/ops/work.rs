//! How long an op's kernel takes, for budgets.

use super::{Attr, Fact, Operation};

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
        let repeated = match self.reads_per_result(inputs) {
            Some(reads) => written.saturating_mul(reads.min(read)),
            // Each box is held against each that is kept.
            None if self.name().starts_with("NonMaxSuppression") => {
                let most_kept = inputs.get(2).and_then(Fact::int).map_or(u64::MAX, i64::unsigned_abs);
                read.saturating_mul(most_kept.min(read / 4))
            }
            None => self.flops(inputs, outputs).map_or(0, |flops| flops / 2),
        };
        moved.saturating_add(repeated)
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
