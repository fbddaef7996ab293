//! Finding subgraphs and replacing them safely.
//!
//! A [`Rule`] pairs a [`Pattern`] with a function that says what the matched node equals, as a [`Rewrite`].
//! [`apply_rules`] does the rest: it keeps the names that the user feeds and fetches, holds new nodes in their branch
//! or loop, keeps the order of effects, deletes what is orphaned, and works inside functions too.

mod branch;
mod bypass;
mod driver;
mod editor;
mod inline;
mod matcher;
mod rewrite;
#[cfg(test)]
mod tests;
mod waits;

pub use driver::{Rule, apply_rules};
pub(crate) use driver::{settle, sweep};
pub(crate) use editor::Editor;
pub use matcher::{Match, Pattern};
pub(crate) use rewrite::OrSkip;
pub use rewrite::{NewNode, Rewrite, Skip, Value};

pub use crate::analysis::View;
