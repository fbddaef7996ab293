//! Passes that improve a program before it is written.

pub(super) mod dilations;
pub(super) mod layers;
pub(super) mod layout;
mod polynomial;
pub(super) mod recurrent;
pub(super) mod scans;
mod terms;
#[cfg(test)]
mod testing;
