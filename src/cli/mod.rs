//! The programs, as functions from a command line to an exit status. The first argument is the program's name.

mod compare;
mod console;
mod draw;
mod flags;
mod load;
mod output;
mod progress;
mod record;
mod summarize;
mod transform;
mod verify;

use std::ffi::OsString;

use crate::transforms::Registry;

/// Runs `transform_graph` with these transforms on offer.
pub fn transform_graph(arguments: impl IntoIterator<Item = OsString>, registry: &Registry) -> u8 {
    console::run(arguments, 1, |flags| transform::run(flags, registry))
}

/// Runs `summarize_graph`. A broken graph is described too, but the status is then 1.
pub fn summarize_graph(arguments: impl IntoIterator<Item = OsString>) -> u8 {
    console::run(arguments, 1, summarize::run)
}

/// Runs `compare_graphs`: 0 if the graphs are equal, 1 if they differ, 2 on an error.
pub fn compare_graphs(arguments: impl IntoIterator<Item = OsString>) -> u8 {
    console::run(arguments, 2, compare::run)
}
