//! What an op does to state, and whether its outputs share memory with its inputs.

use tensorflow_protos::op_def::ArgDef;

use super::Class::{
    Aliases, FixedTable, MayAlias, ReadsState, ReadsVariable, RefVariable, Restores, SetsVariable, UpdatesVariable,
    Variable, WorksInPlace,
};
use super::{Attr, Flow, Operation, Purity, Semantics};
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

pub(super) const OPS: &[Semantics] = &[
    Semantics::classes_only("VarHandleOp", &[Variable]),
    Semantics::classes_only("TemporaryVariable", &[RefVariable]),
    Semantics::classes_only("IsVariableInitialized", &[ReadsVariable]),
    Semantics::classes_only("VarIsInitializedOp", &[ReadsVariable]),
    Semantics::classes_only("ReadVariableOp", &[ReadsVariable]),
    Semantics::classes_only("ResourceGather", &[ReadsVariable]),
    Semantics::classes_only("ResourceGatherNd", &[ReadsVariable]),
    Semantics::classes_only("VariableShape", &[ReadsVariable]),
    Semantics::classes_only("Assign", &[UpdatesVariable, SetsVariable]),
    Semantics::classes_only("AssignVariableOp", &[UpdatesVariable, SetsVariable]),
    Semantics::classes_only("AssignAdd", &[UpdatesVariable]),
    Semantics::classes_only("AssignAddVariableOp", &[UpdatesVariable]),
    Semantics::classes_only("AssignSub", &[UpdatesVariable]),
    Semantics::classes_only("AssignSubVariableOp", &[UpdatesVariable]),
    Semantics::classes_only("Restore", &[Restores]),
    Semantics::classes_only("RestoreSlice", &[Restores]),
    Semantics::classes_only("RestoreV2", &[Restores]),
    Semantics::classes_only("HashTable", &[FixedTable]),
    Semantics::classes_only("HashTableV2", &[FixedTable]),
    Semantics::classes_only("LookupTableFind", &[ReadsState]),
    Semantics::classes_only("LookupTableFindV2", &[ReadsState]),
    Semantics::classes_only("LookupTableSize", &[ReadsState]),
    Semantics::classes_only("LookupTableSizeV2", &[ReadsState]),
    Semantics::classes_only("FakeParam", &[ReadsState]),
    Semantics::classes_only("InplaceAdd", &[WorksInPlace, MayAlias]),
    Semantics::classes_only("InplaceSub", &[WorksInPlace, MayAlias]),
    Semantics::classes_only("InplaceUpdate", &[WorksInPlace, MayAlias]),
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
        if self.is_a(WorksInPlace) {
            Impact::Overwrites
        } else if self.is_a(ReadsVariable) || self.is_a(ReadsState) || self.is_a(RefVariable) {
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

    /// Whether each output is certain to be the very buffer of an input.
    pub(crate) fn is_alias(&self) -> bool {
        self.purity() == Purity::ControlFlow || self.is_a(Aliases)
    }

    /// Whether an output may share its buffer with this input.
    pub(crate) fn may_alias(&self, input: usize) -> bool {
        match self.name() {
            _ if self.flow() == Some(Flow::Switch) => input == 0,
            "Split" => input == 1,
            "Cast" => self.attr("SrcT") == self.attr("DstT"),
            "AddN" | "Concat" | "ConcatV2" | "Pack" => self.attr("N").and_then(Attr::int) == Some(1),
            _ if self.is_a(MayAlias) => input == 0,
            _ if self.gives_ref() && !self.is_alias() => input == 0,
            _ => self.is_alias() || self.info().is_none() || self.control().is_some(),
        }
    }

    /// Whether input 0 must be a reference to a variable.
    pub(crate) fn takes_ref(&self) -> bool {
        self.info().and_then(|info| info.signature.input_arg.first()).is_some_and(|argument| argument.is_ref)
    }

    /// Whether this is a branch or a loop that carries the [`LOWERING_HINT`].
    pub(crate) fn is_lowered(&self) -> bool {
        self.purity() == Purity::Effect && self.attrs().get(LOWERING_HINT).and_then(Attr::bool) == Some(true)
    }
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
}
