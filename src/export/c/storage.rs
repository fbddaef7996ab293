//! Where each stored value is: with the caller, among the weights, or in a buffer.

use super::arena::{Buffer, Lifetimes};
use super::view::{View, len_of};
use super::weights::{Packing, Weights};
use crate::program::{Program, Value};
use crate::support::HashMap;
use crate::tensor::{Constant, DType};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Home {
    Input(usize),
    Weight(usize),
    Buffer(Buffer),
    /// The state of the random numbers.
    Seed,
}

/// A pointer.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Place {
    pub home: Home,
    /// In elements.
    pub offset: usize,
    pub dtype: DType,
}

impl Place {
    pub fn after(self, elements: usize) -> Self {
        Self { offset: self.offset + elements, ..self }
    }

    pub fn buffer(self) -> Option<Buffer> {
        if let Home::Buffer(buffer) = self.home { Some(buffer) } else { None }
    }
}

pub(super) struct Storage<'p> {
    program: &'p Program,
    places: HashMap<Value, Place>,
    packed: HashMap<(Value, Packing), Place>,
    /// The node whose step is being written. New weights are named after it.
    pub node: &'p str,
    pub weights: Weights,
    pub lifetimes: Lifetimes,
}

impl<'p> Storage<'p> {
    pub fn new(program: &'p Program) -> Self {
        let input = |(at, &param)| (param, Place { home: Home::Input(at), offset: 0, dtype: program.ty(param).dtype });
        Self {
            program,
            places: program.main.params.iter().enumerate().map(input).collect(),
            packed: HashMap::default(),
            node: "",
            weights: Weights::default(),
            lifetimes: Lifetimes::default(),
        }
    }

    pub fn place(&mut self, value: Value) -> Place {
        if let Some(&place) = self.places.get(&value) {
            return place;
        }
        let place = match self.program.constant(value) {
            Some(constant) => self.table(constant.clone()),
            None => {
                assert_eq!(len_of(self.program, value), 0, "a value is read before it is computed");
                self.buffer_like(value)
            }
        };
        self.settle(value, place);
        place
    }

    pub fn start_of(&mut self, view: &View) -> Place {
        self.place(view.base).after(view.offset)
    }

    pub fn settle(&mut self, value: Value, place: Place) {
        self.places.insert(value, place);
    }

    /// Gives a value a buffer of its own.
    pub fn fresh(&mut self, value: Value) -> Place {
        let place = self.buffer_like(value);
        self.settle(value, place);
        place
    }

    pub fn buffer_like(&mut self, value: Value) -> Place {
        self.buffer(self.program.ty(value).dtype, len_of(self.program, value))
    }

    pub fn buffer(&mut self, dtype: DType, len: usize) -> Place {
        Place { home: Home::Buffer(self.lifetimes.buffer(dtype, len)), offset: 0, dtype }
    }

    /// Adds a constant to the weights.
    pub fn table(&mut self, constant: impl Into<Constant>) -> Place {
        let constant = constant.into();
        let dtype = constant.dtype().storage();
        if constant.is_empty() {
            return self.buffer(dtype, 0);
        }
        Place { home: Home::Weight(self.weights.add(self.node, constant, None)), offset: 0, dtype }
    }

    /// A value in panels, if it is a constant of floats.
    pub fn packed(&mut self, value: Value, packing: Packing) -> Option<Place> {
        let constant = self.program.constant(value).filter(|constant| constant.dtype() == DType::FLOAT)?;
        let add = || {
            let field = self.weights.add(self.node, constant.clone(), Some(packing));
            Place { home: Home::Weight(field), offset: 0, dtype: DType::FLOAT }
        };
        Some(*self.packed.entry((value, packing)).or_insert_with(add))
    }
}
