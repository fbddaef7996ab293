//! A line on the terminal that tells what is going on, once the work has taken a second.

use std::cell::RefCell;
use std::io::IsTerminal;
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::thread::JoinHandle;
use std::time::Duration;

use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};

const DELAY: Duration = Duration::from_secs(1);
const TICK: Duration = Duration::from_millis(100);

thread_local! {
    static BAR: RefCell<Option<ProgressBar>> = const { RefCell::new(None) };
}

/// The line is there until this is dropped.
pub(super) struct Progress {
    ticker: Option<(Sender<()>, JoinHandle<()>)>,
}

impl Progress {
    /// `None`, at no cost, unless standard error is a terminal.
    pub fn start(activity: &'static str) -> Option<Self> {
        if !std::io::stderr().is_terminal() {
            return None;
        }
        let style = ProgressStyle::with_template("{spinner} {elapsed} {wide_msg}").expect("the template is valid");
        let bar = ProgressBar::hidden().with_style(style).with_message(activity);
        let (stop, stopped) = mpsc::channel();
        let ticked = bar.clone();
        let tick = move || {
            let waits = |time| stopped.recv_timeout(time) == Err(RecvTimeoutError::Timeout);
            if waits(DELAY) {
                ticked.set_draw_target(ProgressDrawTarget::stderr());
                while waits(TICK) {
                    ticked.tick();
                }
                ticked.finish_and_clear();
            }
        };
        let thread = std::thread::Builder::new().spawn(tick).ok()?;
        BAR.set(Some(bar));
        Some(Self { ticker: Some((stop, thread)) })
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        BAR.take();
        if let Some((stop, thread)) = self.ticker.take() {
            drop(stop);
            thread.join().ok();
        }
    }
}

/// Changes what the line says, if there is one.
pub(super) fn doing(activity: impl std::fmt::Display) {
    BAR.with_borrow(|bar| bar.iter().for_each(|bar| bar.set_message(activity.to_string())));
}

/// Takes the line away while `print` writes to the terminal.
pub(super) fn suspend<T>(print: impl FnOnce() -> T) -> T {
    match BAR.with_borrow(Clone::clone) {
        Some(bar) => bar.suspend(print),
        None => print(),
    }
}
