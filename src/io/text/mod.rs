//! Protobuf's text format, to and from wire bytes, so that the rest of the crate knows one encoding only.

mod lexer;
mod parse;
mod print;
mod schema;
#[cfg(test)]
mod tests;

pub(crate) use parse::{first_known_field, to_wire};
pub(crate) use print::TextWriter;
