//! All that the programs print goes through here. A closed pipe is never an error.

use std::ffi::OsString;
use std::fmt::Display;
use std::io::{ErrorKind, Write};

use clap::Parser;
use clap::builder::styling::{AnsiColor, Style};

use crate::{Error, Result};

/// Parses the flags and runs the program, which gives its exit status. An error is shown, and exits with `failure`.
pub(super) fn run<F: Parser>(
    arguments: impl IntoIterator<Item = OsString>,
    failure: u8,
    program: impl FnOnce(F) -> Result<u8>,
) -> u8 {
    match F::try_parse_from(arguments) {
        Ok(flags) => program(flags).unwrap_or_else(|error| {
            labelled("error", AnsiColor::Red, error);
            failure
        }),
        Err(usage) => {
            usage.print().ok();
            usage.exit_code() as u8
        }
    }
}

/// Writes a program's result to standard output.
pub(super) fn result(text: impl Display) -> Result<()> {
    let mut out = std::io::BufWriter::new(std::io::stdout().lock());
    match write!(out, "{text}").and_then(|()| out.flush()) {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => {
            Err(Error::File(format!("cannot write the output: {error}")))
        }
        _ => Ok(()),
    }
}

/// Writes a line to standard error.
pub(super) fn status(line: impl Display) {
    anstream::stderr().write_all(format!("{line}\n").as_bytes()).ok();
}

pub(super) fn warning(message: impl Display) {
    labelled("warning", AnsiColor::Yellow, message);
}

fn labelled(label: &str, color: AnsiColor, message: impl Display) {
    let style = Style::new().bold().fg_color(Some(color.into()));
    status(format_args!("{style}{label}:{style:#} {message}"));
}
