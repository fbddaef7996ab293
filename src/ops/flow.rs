//! The ops of TensorFlow 1's branches and loops.

use super::{Attr, Operation};

/// The part that an op plays in TensorFlow 1's control flow. The `Ref` forms play the same.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Flow {
    /// `_SwitchN` too.
    Switch,
    Merge,
    Enter,
    Exit,
    NextIteration,
    LoopCond,
    ControlTrigger,
}

impl Flow {
    pub(super) fn of(op: &str) -> Option<Self> {
        Some(match op.trim_start_matches("Ref") {
            "Switch" | "_SwitchN" => Self::Switch,
            "Merge" => Self::Merge,
            "Enter" => Self::Enter,
            "Exit" => Self::Exit,
            "NextIteration" => Self::NextIteration,
            "LoopCond" => Self::LoopCond,
            "ControlTrigger" => Self::ControlTrigger,
            _ => return None,
        })
    }
}

impl Operation {
    pub(crate) fn flow(&self) -> Option<Flow> {
        self.info()?.flow
    }

    /// The frame that an `Enter` leads into.
    pub(crate) fn frame_name(&self) -> Option<&str> {
        if self.flow() == Some(Flow::Enter) { self.attr("frame_name")?.string() } else { None }
    }

    /// Whether this is an `Enter` whose value serves every pass of its loop.
    pub(crate) fn is_loop_invariant(&self) -> bool {
        self.flow() == Some(Flow::Enter) && self.attr("is_constant").and_then(Attr::bool) == Some(true)
    }

    /// Whether the op only hands input 0 on, where it is or into a branch or a loop. Handles travel this way.
    pub(crate) fn is_carrier(&self) -> bool {
        matches!(self.flow(), Some(Flow::Switch | Flow::Enter)) || self.name() == "Identity"
    }

    /// Whether this is a carrier that gives its input wherever it is read: no loop's variable starts at it.
    pub(crate) fn is_steady_carrier(&self) -> bool {
        self.is_carrier() && (self.flow() != Some(Flow::Enter) || self.is_loop_invariant())
    }
}
