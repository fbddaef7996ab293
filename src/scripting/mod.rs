//! What the Python package edits graphs with: formulas, and the rules and edits that are written in them.
//!
//! Only that package may use this module. It is outside the promise of compatibility.

mod attrs;
mod build;
mod edits;
mod formula;
mod join;
mod matching;
mod rules;
pub mod stored;
mod typing;

pub use attrs::{AttrValue, OpForm, op_names};
pub use edits::{Edit, Tensors};
pub use formula::{Application, Formula};
pub use rules::{Capture, FormulaRule};
