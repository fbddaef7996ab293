//! All that the programs print goes through here. A closed pipe is never an error.

use std::ffi::OsString;
use std::fmt::Display;
use std::io::{ErrorKind, Write};

use clap::builder::styling::{AnsiColor, Style};
use clap::{Arg, Command, Parser, value_parser};
use clap_complete::Shell;

use super::progress;
use crate::{Error, Result};

const COMPLETIONS: &str = "completions";

/// Parses the flags and runs the program, which gives its exit status. An error is shown, and exits with `failure`.
/// Every program gets `--completions` here.
pub(super) fn run<F: Parser>(
    arguments: impl IntoIterator<Item = OsString>,
    failure: u8,
    program: impl FnOnce(F) -> Result<u8>,
) -> u8 {
    let completions = Arg::new(COMPLETIONS).long(COMPLETIONS).value_name("SHELL").value_parser(value_parser!(Shell));
    let completions = completions.help("Print a completion script, and exit").help_heading(None).exclusive(true);
    let mut command = F::command().arg(completions);
    let outcome = command.try_get_matches_from_mut(arguments).and_then(|matches| match matches.get_one(COMPLETIONS) {
        Some(&shell) => Ok(result(completion_script(shell, command)).map(|()| 0)),
        None => F::from_arg_matches(&matches).map(program),
    });
    match outcome {
        Ok(Ok(status)) => status,
        Ok(Err(error)) => {
            labelled("error", AnsiColor::Red, error);
            failure
        }
        Err(usage) => {
            usage.print().ok();
            usage.exit_code() as u8
        }
    }
}

fn completion_script(shell: Shell, mut command: Command) -> String {
    let (name, mut script) = (command.get_name().to_owned(), Vec::new());
    clap_complete::generate(shell, &mut command, name, &mut script);
    String::from_utf8_lossy(&script).into_owned()
}

/// Writes a program's result to standard output.
pub(super) fn result(text: impl Display) -> Result<()> {
    let mut out = std::io::BufWriter::new(std::io::stdout().lock());
    match progress::suspend(|| write!(out, "{text}").and_then(|()| out.flush())) {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => {
            Err(Error::File(format!("cannot write the output: {error}")))
        }
        _ => Ok(()),
    }
}

/// Writes a line to standard error.
pub(super) fn status(line: impl Display) {
    progress::suspend(|| anstream::stderr().write_all(format!("{line}\n").as_bytes())).ok();
}

pub(super) fn warning(message: impl Display) {
    labelled("warning", AnsiColor::Yellow, message);
}

fn labelled(label: &str, color: AnsiColor, message: impl Display) {
    let style = Style::new().bold().fg_color(Some(color.into()));
    status(format_args!("{style}{label}:{style:#} {message}"));
}
