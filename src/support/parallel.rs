//! The thread pool. It starts on first use, and again in a forked child, where the parent's threads are gone.

use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering};

use rayon::prelude::*;
use rayon::{ThreadPool, ThreadPoolBuilder};

use super::interrupt;

static REQUESTED_THREADS: AtomicUsize = AtomicUsize::new(0);
/// The pool, with the process and the request that it was built for.
static POOL: Mutex<Option<(u32, usize, &'static ThreadPool)>> = Mutex::new(None);

/// Sets how many threads do parallel work. With 0, `RAYON_NUM_THREADS` or else the CPU affinity decides.
pub fn set_threads(count: usize) {
    REQUESTED_THREADS.store(count, Ordering::Relaxed);
}

/// Runs `work` in the pool. Use rayon's iterators only inside this, or they start rayon's global pool.
pub(crate) fn install<T: Send>(work: impl FnOnce() -> T + Send) -> T {
    if rayon::current_thread_index().is_some() { work() } else { pool().install(work) }
}

/// Does `work` for each item in the pool, where the caller's interrupt still reaches it.
pub(crate) fn map<T: Sync, U: Send>(items: &[T], work: impl Fn(&T) -> U + Sync) -> Vec<U> {
    if items.len() < 2 {
        return items.iter().map(work).collect();
    }
    let switch = interrupt::current();
    install(|| items.par_iter().map(|item| switch.watch(|| work(item))).collect())
}

/// The size of the pool, which this starts.
pub(crate) fn thread_count() -> usize {
    pool().current_num_threads()
}

/// Runs `background` in the pool while this thread runs `foreground`. They may wait for each other if the pool has
/// more than one thread.
pub(crate) fn alongside<A: Send, B>(background: impl FnOnce() -> A + Send, foreground: impl FnOnce() -> B) -> (A, B) {
    let mut first = None;
    let second = pool().in_place_scope(|scope| {
        scope.spawn(|_| first = Some(background()));
        foreground()
    });
    (first.expect("a scope ends after its tasks"), second)
}

fn pool() -> &'static ThreadPool {
    let (process, threads) = (std::process::id(), REQUESTED_THREADS.load(Ordering::Relaxed));
    let mut slot = POOL.lock().unwrap_or_else(|poisoned| poisoned.into_inner());
    match *slot {
        Some((owner, size, pool)) if (owner, size) == (process, threads) => pool,
        _ => {
            let builder = || ThreadPoolBuilder::new().num_threads(threads);
            let pool = builder().build().or_else(|_| builder().num_threads(1).use_current_thread().build());
            // Leaked: dropping a pool inherited through `fork` would signal threads that do not exist.
            let pool = Box::leak(Box::new(pool.expect("a pool of the current thread starts no thread")));
            *slot = Some((process, threads, pool));
            pool
        }
    }
}
