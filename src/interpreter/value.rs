use std::cell::RefCell;
use std::rc::Rc;

use super::collections::Collection;
use super::state::Handle;
use crate::ops::Chooser;
use crate::tensor::{Tensor, TensorResult};

/// What travels along an edge that is not dead.
#[derive(Clone)]
pub(super) enum Value {
    Tensor(Tensor),
    /// A `TensorList`. It is copied when changed, unless nothing else holds it.
    List(Rc<Collection>),
    /// The handle of a `TensorArray`, which is changed in place.
    Array(Rc<RefCell<Collection>>),
    Optional(Option<Rc<[Value]>>),
    /// A resource variable or a lookup table.
    Handle(Handle),
    /// A reference variable, or a tensor that shares a buffer that is written in place. Each use reads it anew.
    Reference(Handle),
    /// May be passed on but not read, such as the output of a `FakeParam`.
    Undefined,
}

impl Value {
    pub fn tensor(&self) -> TensorResult<&Tensor> {
        match self {
            Self::Tensor(tensor) => Ok(tensor),
            Self::Undefined => fail!("it reads a value that the interpreter does not compute"),
            _ => fail!("expected a tensor, found a list, a handle or an optional"),
        }
    }

    pub fn into_tensor(self) -> TensorResult<Tensor> {
        self.tensor().cloned()
    }

    /// Whether both are known to be the same.
    pub fn equals(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Tensor(one), Self::Tensor(other)) => one == other,
            (Self::List(one), Self::List(other)) => Rc::ptr_eq(one, other),
            (Self::Array(one), Self::Array(other)) => Rc::ptr_eq(one, other),
            (Self::Handle(one), Self::Handle(other)) | (Self::Reference(one), Self::Reference(other)) => {
                Rc::ptr_eq(one, other)
            }
            (Self::Optional(None), Self::Optional(None)) => true,
            _ => false,
        }
    }

    /// How `If` and `While` read a condition.
    pub fn truth(&self) -> TensorResult<bool> {
        Ok(Chooser::Predicate.pick(self.tensor()?, 2)? == 1)
    }
}

impl From<Tensor> for Value {
    fn from(tensor: Tensor) -> Self {
        Self::Tensor(tensor)
    }
}
