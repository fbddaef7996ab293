//! A line for each step, for tests and for looking.

use std::fmt;

use super::{Block, Program, Type, Value};

/// `float[batch,3]`, or `list of float[3]`.
impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let dims: Vec<_> = self.dims.iter().map(ToString::to_string).collect();
        write!(f, "{}{}[{}]", if self.is_sequence { "list of " } else { "" }, self.dtype, dims.join(","))
    }
}

impl fmt::Debug for Program {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.print_block(&self.main, 0, f)
    }
}

impl Program {
    fn print_block(&self, block: &Block, indent: usize, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{:indent$}takes {}", "", self.declared(&block.params))?;
        for step in self.steps(block) {
            let (outputs, inputs) = (self.declared(&step.outputs), self.read(&step.inputs));
            writeln!(f, "{:indent$}{outputs} = {:?} <- {inputs}  # {}", "", step.primitive, step.name)?;
            step.blocks.iter().try_for_each(|inner| self.print_block(inner, indent + 4, f))?;
        }
        writeln!(f, "{:indent$}gives {}", "", self.read(&block.results))
    }

    fn declared(&self, values: &[Value]) -> String {
        values.iter().map(|&value| format!("%{}: {}", value.0, self.ty(value))).collect::<Vec<_>>().join(", ")
    }

    fn read(&self, values: &[Value]) -> String {
        const LONGEST_SHOWN: usize = 8;
        let word = |&value: &Value| match self.constant(value) {
            Some(constant) if constant.len() <= LONGEST_SHOWN => format!("{constant:?}"),
            Some(_) => self.ty(value).to_string(),
            None => format!("%{}", value.0),
        };
        values.iter().map(word).collect::<Vec<_>>().join(", ")
    }
}
