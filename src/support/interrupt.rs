//! Lets another thread stop long work.

use std::cell::RefCell;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use crate::{Error, Result};

thread_local! {
    static WATCHED: RefCell<Option<Interrupt>> = const { RefCell::new(None) };
}

/// A switch that makes the work it watches end with [`Error::Interrupted`].
#[derive(Debug, Clone, Default)]
pub struct Interrupt(Arc<AtomicBool>);

impl Interrupt {
    /// Asks the watched work to stop. Any thread may call this.
    pub fn trigger(&self) {
        self.0.store(true, Ordering::Relaxed);
    }

    /// Runs `work` on this thread, under this switch.
    pub fn watch<T>(&self, work: impl FnOnce() -> T) -> T {
        let outer = WATCHED.replace(Some(self.clone()));
        let result = work();
        WATCHED.set(outer);
        result
    }
}

/// The switch that watches this thread, for work that goes on in others.
pub(super) fn current() -> Interrupt {
    WATCHED.with_borrow(|watched| watched.clone().unwrap_or_default())
}

/// Long loops call this once a step.
pub(crate) fn check() -> Result<()> {
    let triggered = WATCHED.with_borrow(|watched| watched.as_ref().is_some_and(|it| it.0.load(Ordering::Relaxed)));
    if triggered { Err(Error::Interrupted) } else { Ok(()) }
}
