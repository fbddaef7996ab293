//! What an op does to state, and whether its outputs share memory with its inputs.

use tensorflow_protos::op_def::ArgDef;

use super::{Attr, Operation, Purity};
use crate::tensor::DType;

/// What running an op can do besides giving its outputs. Each level may also do what those before it do.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Impact {
    #[default]
    Nothing,
    /// Looks at state, so its turn matters, but nobody can tell if it is left out.
    Reads,
    /// Must not be left out, but is given no variable or other resource: an assertion, a print, a custom op.
    Acts,
    /// Changes a variable or another resource.
    Writes,
    /// Writes into the buffer of an ordinary tensor.
    Overwrites,
}

/// Makes TensorFlow turn an `If`, `Case` or `While` into `Switch` and `Merge` nodes before it runs the graph.
pub(crate) const LOWERING_HINT: &str = "_lower_using_switch_merge";

const READING: &[&str] = &[
    "FakeParam",
    "IsVariableInitialized",
    "LookupTableFind",
    "LookupTableFindV2",
    "LookupTableSize",
    "LookupTableSizeV2",
    "ReadVariableOp",
    "ResourceGather",
    "ResourceGatherNd",
    "VarIsInitializedOp",
    "VariableShape",
];
/// These always hand out the buffer that they were given. `Snapshot` is there not to.
const ALIASING: &[&str] =
    &["CheckNumerics", "EnsureShape", "Identity", "IdentityN", "PreventGradient", "RefIdentity", "StopGradient"];
/// These hand out the buffer of input 0, or a part of it, when no element has to move or change.
const SOMETIMES_ALIASING: &[&str] = &[
    "All",
    "Any",
    "Bitcast",
    "BroadcastTo",
    "ExpandDims",
    "Max",
    "Mean",
    "Min",
    "MirrorPad",
    "Pad",
    "PadV2",
    "PlaceholderWithDefault",
    "Prod",
    "Reshape",
    "ReverseV2",
    "Slice",
    "SplitV",
    "Squeeze",
    "StridedSlice",
    "Sum",
    "Tile",
    "Transpose",
    "Unpack",
    "_Retval",
];

impl Operation {
    /// For an op that runs functions, ask the library instead: it looks inside them.
    pub(crate) fn impact(&self) -> Impact {
        if self.purity() != Purity::Effect || self.name() == "_Retval" {
            return Impact::Nothing;
        }
        let Some(info) = self.info() else { return Impact::Acts };
        let (inputs, outputs) = (&info.signature.input_arg, &info.signature.output_arg);
        let is_handle = |argument: &ArgDef| argument.r#type == DType::RESOURCE.number();
        if works_in_place(self.name()) {
            Impact::Overwrites
        } else if READING.contains(&self.name()) || self.is_ref_variable() {
            Impact::Reads
        } else if inputs.iter().any(|argument| argument.is_ref || is_handle(argument)) {
            Impact::Writes
        } else if inputs.is_empty() && matches!(&outputs[..], [only] if is_handle(only)) {
            // It only names a resource.
            Impact::Nothing
        } else {
            Impact::Acts
        }
    }

    /// A variable of TensorFlow 1's kind, which hands out its own buffer and is changed in place.
    pub(crate) fn is_ref_variable(&self) -> bool {
        matches!(self.name(), "Variable" | "VariableV2" | "TemporaryVariable")
    }

    /// Whether each output is certain to be the very buffer of an input.
    pub(crate) fn is_alias(&self) -> bool {
        self.purity() == Purity::ControlFlow || ALIASING.contains(&self.name())
    }

    /// Whether an output may share its buffer with this input.
    pub(crate) fn may_alias(&self, input: usize) -> bool {
        match self.name() {
            "Switch" | "RefSwitch" | "_SwitchN" => input == 0,
            "Split" => input == 1,
            "Cast" => self.attr("SrcT") == self.attr("DstT"),
            "AddN" | "Concat" | "ConcatV2" | "Pack" => self.attr("N").and_then(Attr::int) == Some(1),
            name if SOMETIMES_ALIASING.contains(&name) || works_in_place(name) => input == 0,
            _ if self.gives_ref() && !self.is_alias() => input == 0,
            _ => self.is_alias() || self.info().is_none() || self.control().is_some(),
        }
    }

    /// Whether this is a branch or a loop that carries the [`LOWERING_HINT`].
    pub(crate) fn is_lowered(&self) -> bool {
        self.purity() == Purity::Effect && self.attrs().get(LOWERING_HINT).and_then(Attr::bool) == Some(true)
    }
}

/// TensorFlow's signatures for these look pure.
pub(super) fn works_in_place(op: &str) -> bool {
    matches!(op, "InplaceAdd" | "InplaceSub" | "InplaceUpdate")
}

#[cfg(test)]
mod tests {
    use super::Impact::*;
    use super::*;

    #[test]
    fn impacts_follow_from_signatures() {
        let expected = [
            (Nothing, &["Conv2D", "Switch", "RandomUniform", "VarHandleOp", "HashTableV2", "_Arg", "_Retval"][..]),
            (Reads, &["ReadVariableOp", "VariableV2", "LookupTableFindV2"]),
            (Acts, &["Assert", "PrintV2", "WriteFile", "Custom"]),
            (Writes, &["Assign", "AssignAddVariableOp", "LookupTableImportV2", "QueueDequeueV2"]),
            (Overwrites, &["InplaceAdd", "InplaceUpdate"]),
        ];
        for (impact, ops) in expected {
            ops.iter().for_each(|op| assert_eq!(Operation::new(op).impact(), impact, "{op}"));
        }
    }

    #[test]
    fn the_ops_listed_exist() {
        for op in [READING, ALIASING, SOMETIMES_ALIASING].concat() {
            assert!(Operation::new(op).info().is_some(), "TensorFlow has no {op}");
        }
    }
}
