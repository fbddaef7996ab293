//! Steps that are made while the program runs, such as a rule in Python. A `Transform` can only hold a `fn`.

use std::collections::BTreeSet;
use std::fmt;
use std::panic::AssertUnwindSafe;
use std::sync::{Arc, Mutex, PoisonError};

use super::{Action, Pipeline, Step};
use crate::graph::Graph;
use crate::transforms::Args;
use crate::{Log, Result};

type Run = dyn Fn(&mut Graph, &mut Log) -> Result<()> + Send + Sync;

pub(super) struct Closure {
    name: &'static str,
    /// A pipeline is promised to be unwind safe, and holds no state of its own that a panic could spoil.
    run: AssertUnwindSafe<Arc<Run>>,
}

impl Closure {
    pub fn name(&self) -> &'static str {
        self.name
    }

    pub fn run(&self, graph: &mut Graph, log: &mut Log) -> Result<()> {
        (self.run.0)(graph, log)
    }
}

impl Clone for Closure {
    fn clone(&self) -> Self {
        Self { name: self.name, run: AssertUnwindSafe(self.run.0.clone()) }
    }
}

impl fmt::Debug for Closure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name)
    }
}

impl Pipeline {
    pub(crate) fn of_closure(name: &str, run: Arc<Run>) -> Self {
        let closure = Closure { name: interned(name), run: AssertUnwindSafe(run) };
        Self { steps: vec![Step { action: Action::Closure(closure), args: Args::default() }] }
    }

    /// The steps of all these, in order. Only for the Python package.
    #[doc(hidden)]
    pub fn chained(parts: Vec<Self>) -> Self {
        Self { steps: parts.into_iter().flat_map(|part| part.steps).collect() }
    }
}

/// Reports hold a step's name for good, so each name is stored once and never freed.
fn interned(name: &str) -> &'static str {
    static NAMES: Mutex<BTreeSet<&'static str>> = Mutex::new(BTreeSet::new());
    let mut names = NAMES.lock().unwrap_or_else(PoisonError::into_inner);
    let name = names.get(name).copied().unwrap_or_else(|| name.to_owned().leak());
    names.insert(name);
    name
}
