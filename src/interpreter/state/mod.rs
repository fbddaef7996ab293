//! What outlasts a node: variables, lookup tables, and buffers that are written in place.

mod cell;
mod order;
mod setup;
mod tables;
#[cfg(test)]
mod tests;
mod variables;

use std::cell::RefCell;
use std::rc::Rc;

use super::value::Value;
use crate::ops::{Class, Operation, Purity};
use crate::support::{HashMap, IndexMap};
use crate::tensor::{Tensor, TensorResult};
use cell::{Cell, Content};
pub(super) use order::{History, Stamp};
pub(crate) use setup::{Contents, Held, has_state};
pub(super) use setup::{saved_bytes, table_initializers};

pub(super) type Handle = Rc<RefCell<Cell>>;

/// Which of the runs that TensorFlow could make is wanted. It matters only where [`has_state`] holds.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Schedule {
    /// Where the edges leave open whether a read or a write comes first, the write does, and two such writes swap.
    pub writes_early: bool,
    /// The graph has run once before in the same session, on the same inputs.
    pub is_second_run: bool,
}

/// What some reads get from writes that the interpreter comes to only later, by the name of the cell and the read.
#[derive(Default)]
pub(super) struct Foresight(HashMap<(String, Stamp), Content>);

/// The state of one session.
#[derive(Default)]
pub(super) struct State {
    pub history: History,
    /// By the class of the node that makes it, and its shared name.
    cells: IndexMap<(Kind, String), Handle>,
    writes_early: bool,
    /// From a rehearsal of this run.
    foreseen: Foresight,
    /// What a rehearsal finds.
    overtaken: Foresight,
    written: Option<Tensor>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Kind {
    Variable,
    Table,
    Constant,
}

/// Whether [`State::compute`] knows the op.
pub(super) fn computes(op: &Operation) -> bool {
    op.purity() == Purity::Effect
        && op.info().is_some()
        && (op.is_a(Class::Variable) || op.is_a(Class::Table) || variables::knows(op) || tables::knows(op))
}

impl State {
    /// For a run that comes after all that the session has done. With a foresight, its writes come early.
    pub fn next_run(&self, early_writes: Option<Foresight>) -> Self {
        let cells = self.cells.iter().map(|(key, cell)| (key.clone(), Rc::new(cell.borrow().settled().into())));
        let writes_early = early_writes.is_some();
        Self { cells: cells.collect(), writes_early, foreseen: early_writes.unwrap_or_default(), ..Self::default() }
    }

    /// The tensor that the last op wrote, for the budget to count.
    pub fn take_written(&mut self) -> Option<Value> {
        self.written.take().map(Value::Tensor)
    }

    /// What the run must know beforehand to let its writes come early, if there is anything.
    pub fn take_foresight(&mut self) -> Option<Foresight> {
        (!self.overtaken.0.is_empty()).then(|| std::mem::take(&mut self.overtaken))
    }

    fn shared(&mut self, kind: Kind, name: &str, make: impl FnOnce() -> TensorResult<Cell>) -> TensorResult<Handle> {
        let key = (kind, name.to_owned());
        if let Some(handle) = self.cells.get(&key) {
            return Ok(handle.clone());
        }
        let handle = Rc::new(RefCell::new(make()?));
        self.cells.insert(key, handle.clone());
        Ok(handle)
    }

    /// Lets an op write into this tensor. A constant keeps what is written, from one run to the next.
    pub fn buffer(&mut self, path: &str, tensor: Tensor, is_constant: bool) -> TensorResult<Value> {
        let cell = Cell::new(path, Content::Tensor(tensor), false);
        let handle = if is_constant { self.shared(Kind::Constant, path, || Ok(cell))? } else { Rc::new(cell.into()) };
        Ok(Value::Reference(handle))
    }

    /// Runs an op on state, and moves `stamp` past it. `None` if what it works on is not known here.
    pub fn compute(
        &mut self,
        op: &Operation,
        shared_name: &str,
        inputs: &[Value],
        stamp: &mut Stamp,
    ) -> TensorResult<Option<Vec<Value>>> {
        if op.is_a(Class::Variable) {
            let handle = self.shared(Kind::Variable, shared_name, || setup::variable(op, shared_name))?;
            Ok(Some(vec![if op.is_a(Class::RefVariable) { Value::Reference(handle) } else { Value::Handle(handle) }]))
        } else if op.is_a(Class::Table) {
            Ok(Some(vec![Value::Handle(self.shared(Kind::Table, shared_name, || setup::table(op, shared_name))?)]))
        } else if tables::knows(op) {
            tables::compute(self, op, inputs, stamp)
        } else {
            variables::compute(self, op, inputs, stamp).map(Some)
        }
    }

    /// Notes that an op that the interpreter does not have was given these values.
    pub fn expose(&mut self, op: &Operation, inputs: &[Value], stamp: &mut Stamp) {
        if let (true, Some(Value::Handle(table))) = (op.is_a(Class::FillsTable), inputs.first()) {
            self.write(table, Content::Unknown, false, stamp);
        }
    }

    /// Replaces each reference by what its buffer holds at this point.
    pub fn dereference(&mut self, values: &mut [Value], stamp: &mut Stamp) -> TensorResult<()> {
        for value in values {
            if let Value::Reference(handle) = value {
                *value = self.read_tensor(&handle.clone(), stamp)?.into();
            }
        }
        Ok(())
    }

    fn read(&mut self, handle: &Handle, stamp: &mut Stamp) -> TensorResult<Content> {
        *stamp = self.history.event(*stamp);
        let mut cell = handle.borrow_mut();
        let oldest_possible = cell.read(&mut self.history, *stamp)?;
        if !self.writes_early {
            return Ok(oldest_possible);
        }
        Ok(self.foreseen.0.get(&(cell.name.clone(), *stamp)).unwrap_or(cell.newest()).clone())
    }

    fn read_tensor(&mut self, handle: &Handle, stamp: &mut Stamp) -> TensorResult<Tensor> {
        let content = self.read(handle, stamp)?;
        variables::value_of(handle, &content)
    }

    fn write(&mut self, handle: &Handle, mut content: Content, accumulates: bool, stamp: &mut Stamp) {
        *stamp = self.history.event(*stamp);
        let mut cell = handle.borrow_mut();
        if self.writes_early {
            for read in cell.reads_not_before(&mut self.history, *stamp) {
                self.overtaken.0.insert((cell.name.clone(), read), content.clone());
            }
            if cell.races_with_last_write(&mut self.history, *stamp, accumulates) {
                content = cell.newest().clone();
            }
        }
        if let Content::Tensor(tensor) = &content {
            self.written = Some(tensor.clone());
        }
        cell.write(*stamp, content, accumulates);
    }
}
