//! Bounds the work and the growth of all folds together, so that a small graph cannot take the machine.

use std::cell::{Cell, OnceCell};

use crate::Log;
use crate::graph::Graph;
use crate::pattern::Skip;
use crate::support::limits;

/// A fold within this much work, or this many bytes, costs no more than its node does, and is always allowed.
const NEGLIGIBLE: usize = 1024;
/// Each output of a fold becomes a constant, which takes about as long as this many elements.
const WORK_PER_OUTPUT: u64 = 256;

#[derive(Default)]
pub(super) struct Budget {
    work: Cell<u64>,
    /// Counted only once the work or the growth is past what every graph is allowed.
    weight_bytes: OnceCell<usize>,
    /// Bytes of new constants, less those of the constants that they replace.
    growth: Cell<usize>,
    is_exhausted: Cell<bool>,
}

impl Budget {
    /// Allows `work`, in the unit of [`crate::ops::Operation::work`], or refuses all of it.
    pub fn spend(&self, graph: &Graph, work: u64) -> Result<(), Skip> {
        if work <= NEGLIGIBLE as u64 {
            return Ok(());
        }
        let total = self.work.get().saturating_add(work);
        if total > limits::FOLDING_WORK {
            let allowed = limits::FOLDING_WORK + limits::FOLDING_WORK_PER_BYTE * self.weight_bytes(graph) as u64;
            self.require(total <= allowed, "it is past the limit on the total work of folding")?;
        }
        self.work.set(total);
        Ok(())
    }

    pub fn spend_on_outputs(&self, graph: &Graph, count: usize) -> Result<(), Skip> {
        self.spend(graph, count as u64 * WORK_PER_OUTPUT)
    }

    /// Whether the graph may grow by `bytes` more. Who allows a larger single result allows that much in all.
    pub fn check_room(&self, graph: &Graph, bytes: usize, largest_result: usize) -> Result<(), Skip> {
        let (total, always) = (self.growth.get().saturating_add(bytes), limits::FOLDED_BYTES.max(largest_result));
        if bytes <= NEGLIGIBLE || total <= always {
            return Ok(());
        }
        let fits = total - always <= limits::FOLDED_BYTES_PER_BYTE * self.weight_bytes(graph);
        self.require(fits, "it is past the limit on the total size of folded results")
    }

    /// Allows constants of `added` bytes in place of constants of `freed` bytes.
    pub fn store(&self, graph: &Graph, added: usize, freed: usize, largest_result: usize) -> Result<(), Skip> {
        self.check_room(graph, added.saturating_sub(freed), largest_result)?;
        self.growth.set((self.growth.get() + added).saturating_sub(freed));
        Ok(())
    }

    /// The size of the graph's constants before folding.
    fn weight_bytes(&self, graph: &Graph) -> usize {
        *self.weight_bytes.get_or_init(|| graph.constant_bytes().saturating_sub(self.growth.get()))
    }

    fn require(&self, fits: bool, reason: &'static str) -> Result<(), Skip> {
        if !fits {
            self.is_exhausted.set(true);
        }
        Skip::unless(fits, reason)
    }

    pub fn report(&self, log: &mut Log) {
        if self.is_exhausted.get() {
            log.note("some constant expressions stay: folding them is past the limits on total work and size");
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::graph::testing::graph;

    #[test]
    fn growth_adds_up_and_freed_bytes_count_against_it() {
        let (budget, third) = (Budget::default(), limits::FOLDED_BYTES / 3);
        let store = |added, freed| budget.store(&Graph::default(), added, freed, 0);
        (0..3).for_each(|_| store(third, 0).unwrap());
        assert!(store(third, 0).is_err());
        assert_eq!((store(third, third), store(8, 0)), (Ok(()), Ok(())));
        store(0, 2 * third).unwrap();
        assert_eq!(store(third, 0), Ok(()));
    }

    #[test]
    fn work_adds_up_and_weights_buy_more() {
        let (budget, weights) = (Budget::default(), graph("w = float[1000]"));
        budget.spend(&weights, limits::FOLDING_WORK).unwrap();
        budget.spend(&weights, 4000 * limits::FOLDING_WORK_PER_BYTE).unwrap();
        assert!(budget.spend(&weights, 2000).is_err());
        assert_eq!(budget.spend(&weights, 10), Ok(()));
    }
}
