//! Finding subgraphs and replacing them safely.
//!
//! A [`Rule`] pairs a [`Pattern`] with a function that says what the matched node equals, as a [`Rewrite`].
//! [`apply_rules`] does the rest: it keeps the names that the user feeds and fetches, holds new nodes in their branch
//! or loop, keeps the order of effects, deletes what is orphaned, and works inside functions too.

mod driver;
mod matcher;
#[cfg(test)]
mod tests;

pub use driver::{Rule, apply_rules};
pub(crate) use driver::{settle, sweep, sweep_and_then};
pub use matcher::{Match, Pattern};

pub use crate::analysis::View;
pub(crate) use crate::editor::{Editor, OrSkip};
pub use crate::editor::{NewNode, Rewrite, Skip, Value};
