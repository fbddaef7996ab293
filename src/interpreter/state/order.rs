//! What the edges of a graph say of the order in which state is read and written.
//!
//! The interpreter runs one node at a time, in an order that TensorFlow need not take. So each value carries a
//! [`Stamp`] for the reads and writes that are sure to have come before it, and a read goes by its stamp.

use std::collections::BinaryHeap;

/// A read or a write, or a meeting of several, together with all that it waited for. Later ones are greater.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(in crate::interpreter) struct Stamp(usize);

impl Stamp {
    /// Nothing has happened in this run. A graph without state has no other stamp.
    pub const START: Self = Self(0);
}

#[derive(Default)]
pub(in crate::interpreter) struct History {
    /// What each stamp but the start waited for.
    causes: Vec<[Stamp; 2]>,
    /// Steps taken since the budget last asked, such as stamps made or visited.
    work: usize,
}

impl History {
    fn push(&mut self, causes: [Stamp; 2]) -> Stamp {
        self.causes.push(causes);
        self.work += 1;
        Stamp(self.causes.len())
    }

    /// A new event, which has waited for `after`.
    pub fn event(&mut self, after: Stamp) -> Stamp {
        self.push([after, Stamp::START])
    }

    /// Comes after both.
    pub fn join(&mut self, one: Stamp, other: Stamp) -> Stamp {
        let (earlier, later) = (one.min(other), one.max(other));
        if earlier == Stamp::START || earlier == later || self.causes[later.0 - 1].contains(&earlier) {
            return later;
        }
        self.push([earlier, later])
    }

    pub fn join_all(&mut self, stamps: impl IntoIterator<Item = Stamp>) -> Stamp {
        stamps.into_iter().fold(Stamp::START, |joined, stamp| self.join(joined, stamp))
    }

    /// `stamp` and all that it waited for, the latest first.
    pub fn leading_to(&mut self, stamp: Stamp) -> impl Iterator<Item = Stamp> {
        let mut pending = BinaryHeap::from([stamp]);
        std::iter::from_fn(move || {
            let latest = pending.pop().filter(|&latest| latest != Stamp::START)?;
            while pending.peek() == Some(&latest) {
                pending.pop();
            }
            pending.extend(self.causes[latest.0 - 1]);
            self.work += 1;
            Some(latest)
        })
    }

    pub fn add_work(&mut self, steps: usize) {
        self.work += steps;
    }

    pub fn take_work(&mut self) -> usize {
        std::mem::take(&mut self.work)
    }
}
