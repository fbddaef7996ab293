//! Runs the library without the GIL, and turns its errors into exceptions.

use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;
use std::{panic, thread};

use graph_transforms::{Error, Interrupt, Result};
use pyo3::prelude::*;

const SIGNAL_INTERVAL: Duration = Duration::from_millis(50);
/// What the programs have on their main thread.
const STACK_BYTES: usize = 8 << 20;

/// Does `work` on a thread of its own, because Python runs signal handlers only when the calling thread asks it to.
/// If a handler raises, as that of Ctrl-C does, the work is stopped and the exception passed on.
pub fn run<T: Send>(py: Python<'_>, work: impl FnOnce() -> Result<T> + Send) -> PyResult<T> {
    let interrupt = &Interrupt::default();
    // Nothing is sent: the channel closes when the work ends, even by a panic.
    let (working, mut ended) = mpsc::channel::<()>();
    thread::scope(|scope| {
        let worker = thread::Builder::new().stack_size(STACK_BYTES).spawn_scoped(scope, move || {
            let _working = working;
            interrupt.watch(work)
        })?;
        let is_working = |ended: &mut mpsc::Receiver<()>| {
            py.detach(move || ended.recv_timeout(SIGNAL_INTERVAL)) == Err(RecvTimeoutError::Timeout)
        };
        let mut signalled = Ok(());
        while signalled.is_ok() && is_working(&mut ended) {
            signalled = py.check_signals();
        }
        if signalled.is_err() {
            interrupt.trigger();
        }
        let result = py.detach(|| worker.join()).unwrap_or_else(|payload| panic::resume_unwind(payload));
        signalled?;
        result.map_err(exception)
    })
}

/// The exception from `graph_transforms._errors` that stands for this error.
pub fn exception(error: impl Into<Error>) -> PyErr {
    let error = error.into();
    let class = match error {
        Error::Usage(_) => "UsageError",
        Error::File(_) => "FileError",
        Error::Graph(_) => "GraphError",
        Error::Transform(_) => "TransformError",
        Error::Run(_) => "RunError",
        Error::Verification(_) => "VerificationError",
        _ => "Error",
    };
    Python::attach(|py| {
        let raised = || {
            let message =
                py.import("graph_transforms._wording")?.call_method1("with_arguments", (error.to_string(),))?;
            py.import("graph_transforms._errors")?.call_method1(class, (message,))
        };
        raised().map_or_else(|failure| failure, PyErr::from_value)
    })
}
