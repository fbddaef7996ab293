//! A C function for each step, with its sizes as constants. The longer bodies are the `.c` files here.

pub(super) mod axis;
pub(super) mod chain;
pub(super) mod image;
pub(super) mod indexing;
pub(super) mod moves;
pub(super) mod product;
mod tiles;
pub(super) mod window;

use super::fusion::{Chain, Fusion};
use super::storage::{Place, Storage};
use super::syntax::{filled, indented, tokens, type_name};
use super::view::{View, dims_of};
use crate::program::{Program, Step};
use crate::tensor::DType;

/// Stands for a kernel's name in its definition.
pub(super) const NAME: &str = "@";

/// The step that a kernel is made for.
pub(super) struct Site<'a, 'p> {
    pub program: &'p Program,
    pub fusion: &'a Fusion<'p>,
    pub storage: &'a mut Storage<'p>,
    pub step: &'p Step,
    /// The chain that the step leads or ends.
    pub chain: Option<&'a Chain<'p>>,
}

impl Site<'_, '_> {
    pub fn input(&mut self, at: usize) -> Place {
        self.storage.place(self.step.inputs[at])
    }

    pub fn output(&mut self, at: usize) -> Place {
        self.storage.fresh(self.step.outputs[at])
    }

    pub fn view(&self, input: usize) -> View {
        self.fusion.view(self.step.inputs[input])
    }

    pub fn dims(&self, input: usize) -> Vec<usize> {
        dims_of(self.program, self.step.inputs[input])
    }

    pub fn output_dims(&self) -> Vec<usize> {
        dims_of(self.program, self.step.outputs[0])
    }

    /// Of the first output.
    pub fn dtype(&self) -> DType {
        self.program.ty(self.step.outputs[0]).dtype
    }

    /// A kernel from the first input `x` to the first output `y`.
    fn kernel(&mut self, kind: &'static str) -> Kernel {
        Kernel::new(kind).reading("x", self.input(0)).writing("y", self.output(0))
    }
}

struct Param {
    name: String,
    place: Place,
    is_written: bool,
}

pub(super) struct Kernel {
    pub kind: &'static str,
    params: Vec<Param>,
    sizes: Vec<String>,
    body: String,
    /// Inputs, each with an output that may be written over it.
    pub overwritable: Vec<(Place, Place)>,
}

impl Kernel {
    fn new(kind: &'static str) -> Self {
        Self { kind, params: Vec::new(), sizes: Vec::new(), body: String::new(), overwritable: Vec::new() }
    }

    fn reading(mut self, name: &str, place: Place) -> Self {
        self.params.push(Param { name: name.into(), place, is_written: false });
        self
    }

    fn writing(mut self, name: &str, place: Place) -> Self {
        self.params.push(Param { name: name.into(), place, is_written: true });
        self
    }

    /// Lets `y` be `x`.
    fn in_place(mut self) -> Self {
        let place = |name| self.params.iter().find(|param| param.name == name).map(|param| param.place);
        self.overwritable.extend(place("x").zip(place("y")));
        self
    }

    fn sizes<T: ToString>(mut self, sizes: impl IntoIterator<Item = (&'static str, T)>) -> Self {
        self.sizes.extend(sizes.into_iter().map(|(name, size)| format!("{name} = {}", size.to_string())));
        self
    }

    /// Drops the params that the body does not mention.
    fn body(mut self, template: &str, blanks: &[(&str, &str)]) -> Self {
        self.body = filled(template, blanks);
        self.params.retain(|param| tokens(&self.body).any(|token| token == param.name));
        self.params.sort_by_key(|param| param.is_written);
        self
    }

    pub fn can_fail(&self) -> bool {
        self.body.contains("return $$")
    }

    pub fn arguments(&self) -> impl Iterator<Item = Place> {
        self.params.iter().map(|param| param.place)
    }

    pub fn definition(&self) -> String {
        const SIZES_IN_A_LINE: usize = 4;
        let declared = |Param { name, place, is_written }: &Param| {
            format!("{}{} *{name}", if *is_written { "" } else { "const " }, type_name(place.dtype))
        };
        let params = self.params.iter().map(declared).collect::<Vec<_>>().join(", ");
        let lines: Vec<_> = self.sizes.chunks(SIZES_IN_A_LINE).map(|line| line.join(", ")).collect();
        let sizes = match &lines[..] {
            [] => String::new(),
            [line] => format!("enum {{ {line} }};"),
            _ => format!("enum {{\n{}\n}};", lines.join(",\n")),
        };
        let (result, end) = if self.can_fail() { ("int", "return $$_OK;") } else { ("void", "") };
        indented(&format!("KERNEL {result} {NAME}({params}) {{\n{sizes}\n{}\n{end}\n}}", self.body))
    }
}

fn product_of(dims: &[usize]) -> usize {
    dims.iter().product()
}

/// A tensor as three axes, of which this one is the middle.
fn around(dims: &[usize], axis: usize) -> [(&'static str, usize); 3] {
    [("OUTER", product_of(&dims[..axis])), ("SIZE", dims[axis]), ("INNER", product_of(&dims[axis + 1..]))]
}
