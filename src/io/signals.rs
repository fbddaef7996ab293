//! Holds back Ctrl-C and SIGTERM while a temporary file exists, just long enough to remove it.

use std::ffi::c_int;
use std::io;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use signal_hook::{consts, flag, low_level};

struct Handlers {
    /// While this is set, a signal ends the process at once.
    may_end: Arc<AtomicBool>,
    /// The last signal, or 0.
    received: Arc<AtomicUsize>,
    /// How many calls of [`held_back`] are running.
    holders: Mutex<usize>,
}

static HANDLERS: OnceLock<Handlers> = OnceLock::new();

/// Installs the handlers, for good. That is for a program to do: the library leaves signals to its host.
pub(crate) fn clean_up_before_ending() {
    HANDLERS.get_or_init(|| {
        let handlers = Handlers { may_end: Arc::new(true.into()), received: Arc::default(), holders: Mutex::default() };
        for signal in ending_signals() {
            // The signal is noted first, so that none is lost just as a hold ends.
            flag::register_usize(signal, handlers.received.clone(), signal as usize)
                .and_then(|_| flag::register_conditional_default(signal, handlers.may_end.clone()))
                .expect("a process may handle these signals");
        }
        handlers
    });
}

/// Linux tells which signals are ignored or handled already, as under `nohup`. Those are left alone.
#[cfg(target_os = "linux")]
fn ending_signals() -> Vec<c_int> {
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let masks = status.lines().filter_map(|line| line.strip_prefix("SigIgn:").or(line.strip_prefix("SigCgt:")));
    let taken = masks.filter_map(|mask| u128::from_str_radix(mask.trim(), 16).ok()).fold(0, |all, mask| all | mask);
    [consts::SIGINT, consts::SIGTERM, consts::SIGHUP]
        .into_iter()
        .filter(|signal| taken >> (signal - 1) & 1 == 0)
        .collect()
}

#[cfg(not(target_os = "linux"))]
fn ending_signals() -> Vec<c_int> {
    vec![consts::SIGINT, consts::SIGTERM]
}

/// Runs `work`, which calls [`check`] often and cleans up when that fails. Then a signal that came takes effect.
pub(super) fn held_back<T>(work: impl FnOnce() -> T) -> T {
    let Some(handlers) = HANDLERS.get() else { return work() };
    let _hold = Hold::new(handlers);
    work()
}

/// Fails once a signal is waiting.
pub(super) fn check() -> io::Result<()> {
    match HANDLERS.get().map(|handlers| handlers.received.load(Ordering::SeqCst)) {
        None | Some(0) => Ok(()),
        // Not `ErrorKind::Interrupted`, which tells a writer to try again.
        Some(_) => Err(io::Error::other("a signal ends the program")),
    }
}

struct Hold(&'static Handlers);

impl Hold {
    fn new(handlers: &'static Handlers) -> Self {
        let mut holders = handlers.holders.lock().unwrap_or_else(PoisonError::into_inner);
        *holders += 1;
        handlers.may_end.store(false, Ordering::SeqCst);
        Self(handlers)
    }
}

impl Drop for Hold {
    fn drop(&mut self) {
        let mut holders = self.0.holders.lock().unwrap_or_else(PoisonError::into_inner);
        *holders -= 1;
        if *holders == 0 {
            self.0.may_end.store(true, Ordering::SeqCst);
            let signal = self.0.received.load(Ordering::SeqCst);
            if signal != 0 {
                low_level::emulate_default_handler(signal as c_int).ok();
            }
        }
    }
}

#[cfg(all(test, unix))]
mod tests {
    use std::os::unix::process::ExitStatusExt;
    use std::process::Command;
    use std::{env, fs};

    use super::*;
    use crate::io::save;

    const NAME: &str = "io::signals::tests::a_signal_during_a_write_leaves_only_the_old_file";

    /// The test runs itself as a child, which signals itself in the middle of a write.
    #[test]
    fn a_signal_during_a_write_leaves_only_the_old_file() {
        if let Some(path) = env::var_os("SIGNALLED_WRITE") {
            clean_up_before_ending();
            save::atomically(path.as_ref(), None, |out| {
                out.write_all(b"half")?;
                low_level::raise(consts::SIGTERM)?;
                out.write_all(b" and half")
            })
            .unwrap();
            return;
        }
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("out.pb");
        fs::write(&path, "earlier").unwrap();
        let run = |prelude: &str| {
            let mut shell = Command::new("sh");
            shell.args(["-c", &format!("{prelude} exec \"$0\" --exact {NAME}")]).arg(env::current_exe().unwrap());
            shell.env("SIGNALLED_WRITE", &path).output().unwrap().status
        };
        assert_eq!(run("").signal(), Some(consts::SIGTERM));
        assert_eq!(fs::read(&path).unwrap(), b"earlier");
        assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 1);
        if cfg!(target_os = "linux") {
            assert!(run("trap '' TERM;").success());
            assert_eq!(fs::read(&path).unwrap(), b"half and half");
        }
    }
}
