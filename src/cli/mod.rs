//! The programs, as functions from a command line to an exit status. The first argument is the program's name.

mod console;
mod flags;
mod load;
mod transform;
mod verify;

use std::ffi::OsString;

use crate::transforms::Registry;

/// Runs `transform_graph` with these transforms on offer.
pub fn transform_graph(arguments: impl IntoIterator<Item = OsString>, registry: &Registry) -> u8 {
    console::run(arguments, 1, |flags| transform::run(flags, registry))
}
