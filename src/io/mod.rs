//! Reading and writing files. No other module touches them.

pub(crate) mod map;
pub(crate) mod save;
