//! How a transform is declared, named and given its arguments.

pub(crate) mod args;
pub(crate) mod definition;
#[cfg(test)]
mod reference;
