//! The model's inputs and outputs, as its C function has them.

use std::fmt::Write;

use super::syntax::{plain_text, type_name, words};
use super::view::dims_of;
use crate::program::{Program, Value};
use crate::support::HashSet;
use crate::tensor::DType;

pub(super) struct Argument {
    /// As the graph has it.
    pub name: String,
    pub identifier: String,
    pub dtype: DType,
    pub dims: Vec<usize>,
}

impl Argument {
    pub fn len(&self) -> usize {
        self.dims.iter().product()
    }
}

pub(super) struct Interface {
    pub inputs: Vec<Argument>,
    pub outputs: Vec<Argument>,
}

impl Interface {
    pub fn new(program: &Program) -> Self {
        let mut taken = HashSet::default();
        let mut arguments = |role: &str, values: &[Value], names: &[String]| {
            let argument = |(at, (&value, name)): (usize, (&Value, &String))| {
                // With the role in front it is no keyword, and in small letters its macros are distinct too.
                let own = words(name).to_lowercase();
                let mut identifier = if own.is_empty() { format!("{role}_{at}") } else { format!("{role}_{own}") };
                while !taken.insert(identifier.clone()) {
                    identifier = format!("{identifier}_{at}");
                }
                Argument {
                    name: name.clone(),
                    identifier,
                    dtype: program.ty(value).dtype,
                    dims: dims_of(program, value),
                }
            };
            values.iter().zip(names).enumerate().map(argument).collect()
        };
        Self {
            inputs: arguments("in", &program.main.params, &program.input_names),
            outputs: arguments("out", &program.main.results, &program.output_names),
        }
    }

    pub fn tensors(&self) -> impl Iterator<Item = &Argument> {
        self.inputs.iter().chain(&self.outputs)
    }

    /// Their names, as a call lists them.
    pub fn identifiers(&self) -> String {
        self.tensors().map(|tensor| tensor.identifier.as_str()).collect::<Vec<_>>().join(", ")
    }

    /// Of the model's function, in parentheses.
    pub fn params(&self) -> String {
        let mut text = "(const $_weights *weights, $_arena *arena".to_owned();
        for (tensors, qualifier) in [(&self.inputs, "const "), (&self.outputs, "")] {
            for tensor in tensors {
                let _ = write!(text, ", {qualifier}{} *{}", type_name(tensor.dtype), tensor.identifier);
            }
        }
        text + ")"
    }

    /// The sizes of each tensor.
    pub fn macros(&self) -> String {
        let mut text = String::new();
        for tensor @ Argument { name, identifier, dtype, dims } in self.tensors() {
            let stem = identifier.to_uppercase();
            let _ = writeln!(text, "/* {}: {dtype}{dims:?} */", plain_text(name));
            for (axis, size) in dims.iter().enumerate() {
                let _ = writeln!(text, "#define $$_{stem}_DIM{axis} {size}");
            }
            let _ = writeln!(text, "#define $$_{stem}_COUNT {}\n", tensor.len());
        }
        text
    }
}
