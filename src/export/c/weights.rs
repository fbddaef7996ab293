//! The struct of constants: its fields, its bytes, and its definition in C.

use std::cmp::Reverse;
use std::io::{self, Write};

use super::arena::ALIGNMENT;
use super::syntax::{element_bytes, identifier, initializer, type_name};
use crate::tensor::{Constant, DType, Tensor, TensorResult};

/// The columns of a matrix that are stored side by side: as many as the widest vector has lanes.
pub(super) const PANEL: usize = 16;

/// A matrix of floats whose columns are in `groups`, each cut into panels that are stored one after another. The last
/// panel of a group is filled up with zeros. A narrow group is one panel of its own width.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Packing {
    pub groups: usize,
    pub rows: usize,
    /// Of one group.
    pub columns: usize,
}

impl Packing {
    pub fn panel(self) -> usize {
        self.columns.min(PANEL)
    }

    pub fn group_len(self) -> usize {
        self.rows * self.columns.next_multiple_of(self.panel())
    }

    /// With room to read a whole vector from the last row.
    fn len(self) -> usize {
        self.groups * self.group_len() + PANEL - self.panel()
    }

    fn packed(self, matrix: &[f32]) -> Vec<f32> {
        let (panel, mut packed) = (self.panel(), vec![0.0; self.len()]);
        for (at, columns) in matrix.chunks(self.columns).enumerate() {
            let mut start = at % self.groups * self.group_len() + at / self.groups * panel;
            for part in columns.chunks(panel) {
                packed[start..start + part.len()].copy_from_slice(part);
                start += self.rows * panel;
            }
        }
        packed
    }
}

struct Field {
    name: String,
    constant: Constant,
    packing: Option<Packing>,
}

impl Field {
    fn dtype(&self) -> DType {
        self.constant.dtype().storage()
    }

    fn len(&self) -> usize {
        self.packing.map_or(self.constant.len(), Packing::len)
    }

    fn bytes(&self) -> usize {
        self.len() * element_bytes(self.dtype())
    }

    fn values(&self) -> TensorResult<Tensor> {
        let plain = self.constant.to_tensor()?.with_dtype(self.dtype())?;
        let Some(packing) = self.packing else { return Ok(plain) };
        Ok(Tensor::vector(packing.packed(plain.values()?)))
    }
}

#[derive(Default)]
pub(super) struct Weights(Vec<Field>);

impl Weights {
    /// Adds a constant that is not empty, for the node of this name, and gives its number.
    pub fn add(&mut self, node: &str, constant: Constant, packing: Option<Packing>) -> usize {
        let name = format!("{}_{}", identifier(node, "node").to_lowercase(), self.0.len());
        self.0.push(Field { name, constant, packing });
        self.0.len() - 1
    }

    pub fn name(&self, field: usize) -> &str {
        &self.0[field].name
    }

    pub fn bytes(&self) -> usize {
        self.field_bytes() + self.padding()
    }

    fn field_bytes(&self) -> usize {
        self.0.iter().map(Field::bytes).sum()
    }

    /// Spelt out, so that the struct has one size with every compiler.
    fn padding(&self) -> usize {
        self.field_bytes().max(1).next_multiple_of(size_of::<f64>()) - self.field_bytes()
    }

    /// In an order that aligns each without a gap.
    fn fields(&self) -> Vec<&Field> {
        let mut fields: Vec<_> = self.0.iter().collect();
        fields.sort_by_key(|field| Reverse(field.bytes().trailing_zeros().min(ALIGNMENT.trailing_zeros())));
        fields
    }

    /// A line for each member of the struct.
    pub fn members(&self) -> String {
        let member = |field: &Field| {
            let (dims, order) = (field.constant.dims(), if field.packing.is_some() { ", packed" } else { "" });
            format!("    {} {}[{}]; /* {dims:?}{order} */\n", type_name(field.dtype()), field.name, field.len())
        };
        let mut text: String = self.fields().into_iter().map(member).collect();
        if self.padding() > 0 {
            text += &format!("    uint8_t padding[{}];\n", self.padding());
        }
        text
    }

    pub fn write_bytes(&self, out: &mut dyn Write) -> io::Result<()> {
        for field in self.fields() {
            out.write_all(field.values().map_err(io::Error::other)?.as_bytes().map_err(io::Error::other)?)?;
        }
        out.write_all(&vec![0; self.padding()])
    }

    /// What stands between the braces of the struct's definition.
    pub fn write_initializers(&self, out: &mut dyn Write) -> io::Result<()> {
        for field in self.fields() {
            let values = field.values().and_then(|values| initializer(&values)).map_err(io::Error::other)?;
            writeln!(out, "/* {} */\n{values},", field.name)?;
        }
        if self.padding() > 0 { writeln!(out, "{{0}}") } else { Ok(()) }
    }
}
