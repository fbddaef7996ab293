//! Passes that both back ends use.

pub(super) mod layout;
pub(super) mod scans;
