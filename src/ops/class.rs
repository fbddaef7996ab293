//! The classes that ops belong to. Each op declares its own in its [`Semantics`](super::Semantics).

use super::Operation;

/// Something that several ops are. Code outside `ops` asks for a class, and never lists its members.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Class {
    /// Each output is the input of the same number, whatever its type. It cannot fail.
    PassesOn,
    /// Of those, `Identity` and `IdentityN`, which mean nothing else either: not to gradients, and not to memory.
    Identity,
    /// Passes its input on, unless it fails on it.
    Checks,
    /// The output has the shape of all inputs broadcast together, and each element follows from those in its place.
    ElementWise,
    /// The elements of input 0, in their order, under other sizes.
    Reshapes,
    /// Each output holds elements of input 0, perhaps with padding. Other inputs only say which, and where.
    Rearranges,
    /// Joins tensors along an axis that they have. One more input names it.
    Concatenates,
    /// Input 0 chooses, element by element, between inputs 1 and 2.
    Selects,
    /// Input 0 spells out the shape of the output.
    ShapedByInput,
    /// Draws from `[0, 1)`.
    UniformNoise,
    /// Random numbers, or the key for them, that follow from a seed. XLA gets others from the same seed.
    SeededDraw,

    /// Adds two inputs that broadcast.
    Adds,
    /// Adds a vector along the channels, which never widens the result.
    AddsBias,
    /// With a constant for its second operand, it is a scale or a shift.
    ScalesOrShifts,
    BatchNorm,
    /// A batch norm that has a training mode, and outputs for it.
    FusedBatchNorm,
    /// Slides the filter of input 1 over the image of input 0.
    Convolution,
    /// The gradient of a convolution for its image. The filter is input 1.
    TransposedConvolution,
    /// Multiplies two matrices, or batches of them.
    MatrixProduct,
    /// Rounds as quantizing would, and so tells a converter where to quantize.
    SimulatesQuantizing,

    Placeholder,
    /// A placeholder with no default.
    NeedsFeed,
    /// An argument or a result in a function's body. No file holds these.
    Border,
    /// `If` or `Case`, which [`Operation::control`] decodes.
    Branch,

    /// A variable that outlives a run, of either generation.
    Variable,
    /// A variable of TensorFlow 1's kind, which hands out its own buffer and is changed in place.
    RefVariable,
    /// Looks at the variable of input 0, and leaves it as it is.
    ReadsVariable,
    /// Sets the whole variable of input 0 to input 1, or adds or subtracts that.
    UpdatesVariable,
    /// Of those, the ones that set it.
    SetsVariable,
    /// Reads tensors from a checkpoint.
    Restores,
    /// Has no effect but to look at state other than a variable.
    ReadsState,

    /// Always hands out the buffer that it was given.
    Aliases,
    /// Hands out the buffer of input 0, or a part of it, when no element has to move or change.
    MayAlias,
    /// Writes into the buffer of input 0, though its signature looks pure.
    WorksInPlace,

    /// Any op on a `TensorList`.
    ListOp,
    /// Reads a list, and gives none.
    ReadsList,
    /// Starts a list, or puts whole items in one.
    FillsList,
    /// Any op on a `TensorArray`.
    ArrayOp,
    MakesArray,
    /// Writes to a `TensorArrayV3`.
    WritesArray,
    /// Makes a queue, or works on one.
    QueueOp,
    Dequeues,
    /// Makes a lookup table.
    Table,
    /// A table that is filled once.
    FixedTable,
    FillsTable,
}

/// A set of classes, a bit for each.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Classes(u64);

impl Classes {
    pub const NONE: Self = Self(0);

    pub const fn with(mut self, mut classes: &[Class]) -> Self {
        while let [class, rest @ ..] = classes {
            self.0 |= 1 << *class as u32;
            classes = rest;
        }
        self
    }

    pub fn contains(self, class: Class) -> bool {
        self.0 & (1 << class as u32) != 0
    }

    /// Adds the classes that TensorFlow marks by name. They have many members of which we know nothing else.
    pub(super) fn with_those_named(self, op: &str) -> Self {
        let named = [
            (Class::ListOp, op.contains("TensorList")),
            (Class::ArrayOp, op.starts_with("TensorArray")),
            (Class::QueueOp, op.contains("Queue")),
            (Class::Dequeues, op.starts_with("QueueDequeue")),
            (Class::Table, op.contains("HashTable")),
            (Class::FillsTable, op.starts_with("InitializeTable") || op.starts_with("LookupTableImport")),
            (Class::SimulatesQuantizing, op.starts_with("FakeQuant") || op.starts_with("QuantizeAndDequantize")),
        ];
        named.into_iter().filter(|&(_, is_member)| is_member).fold(self, |classes, (class, _)| classes.with(&[class]))
    }
}

impl Operation {
    /// False for a custom op and for a function, whatever its name.
    pub(crate) fn is_a(&self, class: Class) -> bool {
        self.info().is_some_and(|info| info.classes.contains(class))
    }
}

#[cfg(test)]
mod tests {
    use tensorflow_protos::OPS;

    use super::*;
    use crate::ops::Fact;
    use crate::tensor::Shape;

    fn members(class: Class) -> Vec<Operation> {
        let members: Vec<_> = OPS.iter().map(|&(name, _)| Operation::new(name)).filter(|op| op.is_a(class)).collect();
        assert!(!members.is_empty(), "no op is of {class:?}");
        members
    }

    #[test]
    fn a_narrow_class_lies_within_its_wide_one() {
        let nested = [
            (Class::Identity, Class::PassesOn),
            (Class::Reshapes, Class::Rearranges),
            (Class::Reshapes, Class::MayAlias),
            (Class::Adds, Class::ScalesOrShifts),
            (Class::AddsBias, Class::ScalesOrShifts),
            (Class::FusedBatchNorm, Class::BatchNorm),
            (Class::NeedsFeed, Class::Placeholder),
            (Class::SetsVariable, Class::UpdatesVariable),
            (Class::ReadsList, Class::ListOp),
            (Class::FillsList, Class::ListOp),
            (Class::MakesArray, Class::ArrayOp),
            (Class::WritesArray, Class::ArrayOp),
            (Class::Dequeues, Class::QueueOp),
            (Class::FixedTable, Class::Table),
        ];
        for (narrow, wide) in nested {
            for op in members(narrow) {
                assert!(op.is_a(wide), "{op:?} is of {narrow:?}, but not of {wide:?}");
            }
        }
    }

    #[test]
    fn element_wise_ops_broadcast_all_their_inputs() {
        for op in members(Class::ElementWise) {
            // Each input is long on an axis of its own.
            let count = op.input_count().unwrap();
            let shape = |input| Shape::new((0..count).map(|axis| Some(if axis == input { 2 } else { 1 })));
            let inputs: Vec<_> = (0..count).map(|input| Fact::shaped(shape(input))).collect();
            assert_eq!(op.infer(&inputs)[0].shape, Shape::known(&vec![2; count]), "{op:?}");
        }
    }

    #[test]
    fn a_custom_op_is_of_no_class_by_its_name() {
        assert!(Operation::new("FakeQuantWithMinMaxVars").is_a(Class::SimulatesQuantizing));
        assert!(!Operation::new("MyTensorListOp").is_a(Class::ListOp));
    }
}
