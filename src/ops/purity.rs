//! Which ops only compute. TensorFlow's `is_stateful` does not tell: `Assign` and `QueueDequeueMany` say false.

use tensorflow_protos::OpDef;

use super::class::Classes;
use super::{Class, Flow};
use crate::tensor::DType;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Purity {
    /// The outputs follow from the inputs and attributes, and nothing else happens.
    Pure,
    /// Decides whether and how often other nodes run. It has no effect of its own.
    ControlFlow,
    /// Gives a value that the graph does not determine (a feed, a random draw), and disturbs nothing.
    Source,
    /// Reads or writes state, calls a function, or is unknown. Its order relative to others may matter.
    Effect,
}

const SOURCES: &[&str] = &["_Arg", "Multinomial", "ParameterizedTruncatedNormal", "TruncatedNormal"];
/// Ops that reach state through a string or the machine, so that their signature gives nothing away.
const HIDDEN_EFFECT_PREFIXES: &[&str] = &[
    "Abort",
    "Collective",
    "Debug",
    "DeleteSessionTensor",
    "FakeParam",
    "FractionalAvgPool",
    "FractionalMaxPool",
    "GetSession",
    "ImmutableConst",
    "Infeed",
    "MatchingFiles",
    "Outfeed",
    "Print",
    "PyFunc",
    "ReadFile",
    "Stack",
    "TPU",
    "TensorArray",
    "WriteFile",
    "Xla",
    "_",
];

impl Purity {
    pub(super) fn of(signature: &OpDef, classes: Classes) -> Self {
        let name = signature.name.as_str();
        let mut arguments = signature.input_arg.iter().chain(&signature.output_arg);
        // `RandomShuffleQueue` and `RandomDataset` are no draws of numbers.
        let draws = name.starts_with("Random") && !classes.contains(Class::QueueOp) && !name.contains("Dataset");
        if Flow::of(name).is_some() {
            Self::ControlFlow
        } else if classes.contains(Class::Placeholder) || draws || SOURCES.contains(&name) {
            Self::Source
        } else if name == "CheckNumerics" {
            // Stateful only so that TensorFlow keeps it. Like a division, all it can do is fail.
            Self::Pure
        } else if signature.is_stateful
            || classes.contains(Class::WorksInPlace)
            || arguments.any(|argument| argument.is_ref || argument.r#type == DType::RESOURCE.number())
            || signature.attr.iter().any(|attr| attr.r#type.contains("func"))
            || HIDDEN_EFFECT_PREFIXES.iter().any(|prefix| name.starts_with(prefix))
        {
            Self::Effect
        } else {
            Self::Pure
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Purity::*;

    #[test]
    fn purity_sees_what_is_stateful_misses() {
        let expected = [
            (Pure, &["Conv2D", "Const", "Identity", "NoOp"][..]),
            (ControlFlow, &["Switch", "RefSwitch", "Merge"]),
            (Source, &["Placeholder", "PlaceholderWithDefault", "RandomUniform"]),
            (Effect, &["Assign", "LookupTableFind", "QueueDequeueMany", "PartitionedCall", "TensorArrayReadV2"]),
            (Effect, &["Assert", "ReadVariableOp", "RandomShuffleQueueV2", "ReadFile", "InplaceAdd"]),
        ];
        for (purity, ops) in expected {
            for op in ops {
                assert_eq!(crate::ops::lookup(op).unwrap().purity, purity, "{op}");
            }
        }
    }
}
