//! Runs the library without the GIL, and turns its errors into exceptions.

use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;
use std::{panic, thread};

use graph_transforms::{Error, Interrupt, Result};
use pyo3::prelude::*;

const SIGNAL_INTERVAL: Duration = Duration::from_millis(50);
/// What the programs have on their main thread.
const STACK_BYTES: usize = 8 << 20;

type Call = Box<dyn FnOnce(Python<'_>) -> PyResult<()> + Send>;

/// Lets the work run Python code on the thread that started it, where Ctrl-C, debuggers and contexts reach that code.
#[derive(Clone)]
pub struct Caller(mpsc::Sender<Call>);

impl Caller {
    /// If `call` raises, the work is to stop, and the exception is passed on as it is.
    pub fn call<T: Send + 'static>(&self, call: impl FnOnce(Python<'_>) -> PyResult<T> + Send + 'static) -> Result<T> {
        let (reply, replied) = mpsc::channel();
        let call = move |py: Python<'_>| call(py).map(|value| drop(reply.send(value)));
        self.0.send(Box::new(call)).map_err(|_| Error::Interrupted)?;
        replied.recv().map_err(|_| Error::Interrupted)
    }
}

/// Does `work` on a thread of its own, because Python runs signal handlers only when the calling thread asks it to.
/// If a handler raises, as that of Ctrl-C does, the work is stopped and the exception passed on.
pub fn run<T: Send>(py: Python<'_>, work: impl FnOnce() -> Result<T> + Send) -> PyResult<T> {
    run_calling(py, |_| work())
}

/// Like [`run`], for work that calls Python. Its result must not hold the [`Caller`].
pub fn run_calling<T: Send>(py: Python<'_>, work: impl FnOnce(&Caller) -> Result<T> + Send) -> PyResult<T> {
    let interrupt = &Interrupt::default();
    let (caller, calls) = mpsc::channel();
    thread::scope(|scope| {
        let builder = thread::Builder::new().stack_size(STACK_BYTES);
        let worker = builder.spawn_scoped(scope, move || interrupt.watch(|| work(&Caller(caller))))?;
        let served = serve(py, calls);
        if served.is_err() {
            interrupt.trigger();
        }
        let result = py.detach(|| worker.join()).unwrap_or_else(|payload| panic::resume_unwind(payload));
        served?;
        result.map_err(exception)
    })
}

/// Runs calls and signal handlers until one raises, or the channel closes: the work has ended, if only by a panic.
fn serve(py: Python<'_>, mut calls: mpsc::Receiver<Call>) -> PyResult<()> {
    loop {
        let calls = &mut calls;
        match py.detach(move || calls.recv_timeout(SIGNAL_INTERVAL)) {
            Ok(call) => call(py)?,
            Err(RecvTimeoutError::Timeout) => py.check_signals()?,
            Err(RecvTimeoutError::Disconnected) => return Ok(()),
        }
    }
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
