//! The statements of the model's function, kept with their pointers open until the buffers have their places.

use std::fmt::Write;

use super::arena::{ALIGNMENT, Address, Arena};
use super::formulas::pointer;
use super::interface::Interface;
use super::storage::{Home, Place};
use super::syntax::{array_name, element_bytes, indented, tokens, type_name};
use super::weights::Weights;
use crate::support::{HashSet, IndexSet};
use crate::tensor::DType;

pub(super) enum Piece {
    Text(String),
    Pointer(Place),
    /// What the pointer points to.
    Element(Place),
}

impl<T: Into<String>> From<T> for Piece {
    fn from(text: T) -> Self {
        Self::Text(text.into())
    }
}

pub(super) enum Statement {
    Comment(String),
    Line(Vec<Piece>),
    /// It is left out if the two come to have one place.
    Copy {
        to: Place,
        from: Place,
        len: usize,
    },
}

pub(super) struct Speller<'a> {
    interface: &'a Interface,
    weights: &'a Weights,
    arena: &'a Arena,
    /// The types as which the arena has been used.
    arrays: IndexSet<DType>,
}

impl<'a> Speller<'a> {
    pub fn new(interface: &'a Interface, weights: &'a Weights, arena: &'a Arena) -> Self {
        Self { interface, weights, arena, arrays: IndexSet::default() }
    }

    /// The definition of `layers`, which has the params of the model's function.
    pub fn function(mut self, statements: &[Statement]) -> String {
        // Names from the graph are in comments only, and `code` is without them.
        let (mut code, mut body) = (String::new(), String::new());
        for statement in statements {
            match statement {
                Statement::Comment(text) => drop(writeln!(body, "/* {text} */")),
                Statement::Line(pieces) => {
                    let line: String = pieces.iter().map(|piece| self.piece(piece)).collect();
                    let _ = writeln!(body, "{line}");
                    let _ = writeln!(code, "{line}");
                }
                Statement::Copy { to, from, len } if self.address(*to) != self.address(*from) => {
                    let (bytes, to, from) = (len * element_bytes(to.dtype), self.pointer(*to), self.pointer(*from));
                    let _ = writeln!(body, "memcpy({to}, {from}, {bytes});");
                    let _ = writeln!(code, "{to} {from}");
                }
                Statement::Copy { .. } => {}
            }
        }
        let preamble = self.preamble(&tokens(&code).collect());
        indented(&format!("KERNEL int layers{} {{\n{preamble}{body}return $$_OK;\n}}", self.interface.params()))
    }

    fn preamble(&self, mentioned: &HashSet<&str>) -> String {
        let mut text = String::new();
        if !self.arrays.is_empty() {
            text += "/* The tensors start at the arena's first cache line. */\n";
            let _ = writeln!(text, "void *start = arena->bytes + (0 - (uintptr_t)arena->bytes) % {ALIGNMENT};");
        }
        for &dtype in &self.arrays {
            let _ = writeln!(text, "{0} *{1} = ({0} *)start;", type_name(dtype), array_name(dtype));
        }
        if mentioned.contains("status") {
            text += "int status;\n";
        }
        let arena = self.arrays.is_empty().then_some("arena");
        let tensors = self.interface.tensors().map(|tensor| tensor.identifier.as_str());
        for name in tensors.chain(["weights"]).chain(arena).filter(|name| !mentioned.contains(name)) {
            let _ = writeln!(text, "(void){name};");
        }
        text
    }

    /// An array, and an index in it.
    fn address(&self, place: Place) -> (String, usize) {
        let (array, start) = match place.home {
            Home::Input(at) => (self.interface.inputs[at].identifier.clone(), 0),
            Home::Weight(field) => (format!("weights->{}", self.weights.name(field)), 0),
            Home::Seed => ("&arena->seed".into(), 0),
            Home::Buffer(buffer) => match self.arena.address(buffer) {
                Address::Output(at) => (self.interface.outputs[at].identifier.clone(), 0),
                Address::Arena(bytes) => (array_name(place.dtype).into(), bytes / element_bytes(place.dtype)),
            },
        };
        (array, start + place.offset)
    }

    fn used(&mut self, place: Place) -> (String, usize) {
        let (array, index) = self.address(place);
        if array == array_name(place.dtype) {
            self.arrays.insert(place.dtype);
        }
        (array, index)
    }

    fn pointer(&mut self, place: Place) -> String {
        let (array, index) = self.used(place);
        pointer(&array, &index.to_string())
    }

    fn piece(&mut self, piece: &Piece) -> String {
        match piece {
            Piece::Text(text) => text.clone(),
            Piece::Pointer(place) => self.pointer(*place),
            Piece::Element(place) => {
                let (array, index) = self.used(*place);
                format!("{array}[{index}]")
            }
        }
    }
}
