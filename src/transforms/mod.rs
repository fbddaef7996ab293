//! The transforms, one to a file in groups, and the registry that names them.

mod registry;
pub(crate) mod shared;

pub(crate) mod cleanup;
pub(crate) mod control;
pub(crate) mod edits;
pub(crate) mod interface;
mod legacy;
mod quantizing;
mod targets;

#[cfg(test)]
mod properties;
#[cfg(test)]
pub(crate) mod testing;

pub use registry::args::{Args, Kind, Param};
pub use registry::definition::{Registry, Transform};

/// A folder of transforms, and a heading of the reference.
#[cfg_attr(not(test), expect(dead_code, reason = "only the reference, which a test writes, shows the words"))]
struct Group {
    title: &'static str,
    about: &'static str,
    transforms: &'static [Transform],
}

const GROUPS: &[Group] =
    &[cleanup::GROUP, interface::GROUP, control::GROUP, targets::GROUP, edits::GROUP, quantizing::GROUP, legacy::GROUP];
