//! One piece of state, with what it held lately: a variable, a table, or a buffer that is written in place.

use std::collections::VecDeque;
use std::rc::Rc;

use super::order::{History, Stamp};
use super::tables::Entries;
use crate::tensor::{Constant, Tensor, TensorResult};

/// A read that is in no order with more writes than this gets the oldest value that is left.
const KEPT_VERSIONS: usize = 8;

#[derive(Clone)]
pub(super) enum Content {
    Nothing,
    /// Still in its file.
    Saved(Constant),
    Tensor(Tensor),
    Entries(Rc<Entries>),
    /// An op that the interpreter does not have has filled the table.
    Unknown,
}

impl Content {
    pub fn tensor(&self) -> TensorResult<Option<Tensor>> {
        Ok(match self {
            Self::Saved(constant) => Some(constant.to_tensor()?),
            Self::Tensor(tensor) => Some(tensor.clone()),
            _ => None,
        })
    }
}

struct Version {
    written: Stamp,
    content: Content,
    /// Whether it came of adding to the one before, so that two of the kind may swap.
    accumulates: bool,
}

pub(in crate::interpreter) struct Cell {
    pub(super) name: String,
    /// A table that is filled only once.
    pub(super) is_fixed: bool,
    /// The newest last. There is always one.
    versions: VecDeque<Version>,
    /// The reads since the last write, in order, each with whether it was sure to come after that write.
    reads: Vec<(Stamp, bool)>,
}

impl Cell {
    pub(super) fn new(name: &str, content: Content, is_fixed: bool) -> Self {
        let versions = [Version { written: Stamp::START, content, accumulates: false }].into();
        Self { name: name.into(), is_fixed, versions, reads: Vec::new() }
    }

    fn newest_version(&self) -> &Version {
        &self.versions[self.versions.len() - 1]
    }

    pub(super) fn newest(&self) -> &Content {
        &self.newest_version().content
    }

    /// The cell as the next run finds it.
    pub(super) fn settled(&self) -> Self {
        Self::new(&self.name, self.newest().clone(), self.is_fixed)
    }

    /// The number of the newest version that is sure to have been written by then.
    fn version_at(&self, history: &mut History, stamp: Stamp) -> usize {
        let newest = self.versions.len() - 1;
        if newest == 0 {
            return 0;
        }
        for earlier in history.leading_to(stamp).take_while(|&earlier| earlier >= self.versions[1].written) {
            // Stopping at a read keeps a loop from looking back over all its passes.
            if self.reads.binary_search(&(earlier, true)).is_ok() {
                return newest;
            }
            if let Some(version) = self.versions.iter().position(|version| version.written == earlier) {
                return version;
            }
        }
        0
    }

    /// What the read with this stamp gets if every write that it need not wait for comes after it.
    pub(super) fn read(&mut self, history: &mut History, stamp: Stamp) -> TensorResult<Content> {
        let version = self.version_at(history, stamp);
        self.reads.push((stamp, version == self.versions.len() - 1));
        let content = &mut self.versions[version].content;
        // Most weights are read once, and need not stay in memory. Those in a loop are worth keeping.
        if let (Content::Saved(constant), 2..) = (&*content, self.reads.len()) {
            *content = Content::Tensor(constant.to_tensor()?);
        }
        Ok(content.clone())
    }

    /// Whether a write with this stamp could as well have come before the last one, and to another end.
    pub(super) fn races_with_last_write(&self, history: &mut History, stamp: Stamp, accumulates: bool) -> bool {
        let commutes = accumulates && self.newest_version().accumulates;
        !commutes && self.version_at(history, stamp) < self.versions.len() - 1
    }

    /// The reads so far that a write with this stamp does not wait for.
    pub(super) fn reads_not_before(&self, history: &mut History, stamp: Stamp) -> Vec<Stamp> {
        let Some(&(first, _)) = self.reads.first() else { return Vec::new() };
        let mut before: Vec<_> = history.leading_to(stamp).take_while(|&earlier| earlier >= first).collect();
        before.reverse();
        self.reads.iter().map(|&(read, _)| read).filter(|read| before.binary_search(read).is_err()).collect()
    }

    pub(super) fn write(&mut self, written: Stamp, content: Content, accumulates: bool) {
        if self.versions.len() == KEPT_VERSIONS {
            self.versions.pop_front();
        }
        self.versions.push_back(Version { written, content, accumulates });
        self.reads.clear();
    }
}
