//! Small things that every layer uses and that know nothing about graphs.

pub(crate) mod error;
pub(crate) mod interrupt;
pub(crate) mod limits;
pub(crate) mod log;
pub(crate) mod parallel;
pub(crate) mod suggest;
pub(crate) mod wire;
pub(crate) mod words;

/// Iteration order depends on a random seed: never let it reach an output.
pub(crate) use foldhash::{HashMap, HashSet};

pub(crate) type IndexMap<K, V> = indexmap::IndexMap<K, V, foldhash::fast::RandomState>;
pub(crate) type IndexSet<T> = indexmap::IndexSet<T, foldhash::fast::RandomState>;
