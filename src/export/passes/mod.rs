//! Passes that both back ends use.

pub(super) mod dilations;
pub(super) mod layers;
pub(super) mod layout;
mod polynomial;
pub(super) mod scans;
mod terms;
#[cfg(test)]
mod testing;
