//! How a caller takes part in a run.

use super::leaf::no_kernel;
use super::state::Schedule;
use crate::ops::Operation;
use crate::tensor::{Tensor, TensorResult};

/// A node that is due to run, and whose op the interpreter does not have.
pub(super) struct Missing<'a> {
    pub op: &'a Operation,
    /// The name that the node would have if every call were inlined.
    pub path: String,
    /// `None` for what is not a tensor.
    pub inputs: Vec<Option<Tensor>>,
    /// No output from this number on is read.
    pub outputs_read: usize,
}

pub(super) trait Hooks {
    fn schedule(&self) -> Schedule {
        Schedule::default()
    }

    /// The outputs of a node that cannot be run.
    fn stand_in(&mut self, node: Missing) -> TensorResult<Vec<Tensor>> {
        no_kernel(node.op)
    }

    /// Sees each tensor that an op gives, and may change it. An error ends the run.
    fn computed(&mut self, _op: &Operation, _output: &mut Tensor) -> TensorResult<()> {
        Ok(())
    }
}

/// A plain run.
impl Hooks for () {}
