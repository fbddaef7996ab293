//! The ops that run functions: calls, branches and loops.

use tensorflow_protos::NameAttrList;

use super::{Class, Operation, Purity, Semantics};

pub(super) const OPS: &[Semantics] = &[
    Semantics::classes_only("If", &[Class::Branch]),
    Semantics::classes_only("StatelessIf", &[Class::Branch]),
    Semantics::classes_only("Case", &[Class::Branch]),
    Semantics::classes_only("StatelessCase", &[Class::Branch]),
];

/// How an op runs the functions that it names.
#[derive(Debug, Clone, PartialEq)]
pub(crate) enum Control {
    /// Runs a function once, on all inputs.
    Call(NameAttrList),
    /// Input 0 picks a function, and the other inputs are its arguments.
    Branch { chooser: Chooser, branches: Vec<NameAttrList> },
    /// Replaces the inputs by what `body` makes of them, for as long as `cond` holds.
    Loop { cond: NameAttrList, body: NameAttrList },
}

/// How a branch's first input picks among its functions.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Chooser {
    /// `If`: branch 0 when false, and branch 1 when true, like the outputs of a `Switch`.
    Predicate,
    /// `Case`: the branch of that index, or the last one if there is none.
    Index,
}

impl Control {
    /// The callee, the branches in order, or a loop's condition and then its body.
    pub fn functions(&self) -> Vec<&NameAttrList> {
        match self {
            Self::Call(callee) => vec![callee],
            Self::Branch { branches, .. } => branches.iter().collect(),
            Self::Loop { cond, body } => vec![cond, body],
        }
    }

    /// The input that becomes each function's argument 0.
    pub fn first_argument(&self) -> usize {
        usize::from(matches!(self, Self::Branch { .. }))
    }
}

impl Operation {
    /// What a call, a branch or a loop runs. `None` for other ops, and if an attribute is missing.
    ///
    /// A node may also call a function by having its name as the op, which only the library can tell.
    pub(crate) fn control(&self) -> Option<Control> {
        if self.purity() != Purity::Effect {
            return None;
        }
        let function = |attr: &str| self.attr(attr)?.functions().pop();
        Some(match self.name() {
            "PartitionedCall" | "StatefulPartitionedCall" | "BatchFunction" => Control::Call(function("f")?),
            "If" | "StatelessIf" => {
                let branches = vec![function("else_branch")?, function("then_branch")?];
                Control::Branch { chooser: Chooser::Predicate, branches }
            }
            "Case" | "StatelessCase" => {
                Control::Branch { chooser: Chooser::Index, branches: self.attr("branches")?.functions() }
            }
            "While" | "StatelessWhile" => Control::Loop { cond: function("cond")?, body: function("body")? },
            _ => return None,
        })
    }
}
