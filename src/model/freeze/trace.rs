//! Follows a variable's handle, or its reference, to every node that receives it.

use super::calls::{CallGraph, CallKind, Site, position};
use super::flags::Flags;
use crate::Result;
use crate::graph::{Flow, Node, NodeId, Port};
use crate::ops::Class;
use crate::support::{HashSet, interrupt};

/// What a node does with the handle at one of its inputs.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Role {
    /// Hands it on: to an output, into a function, or out of one.
    Passes,
    Reads,
    Writes,
    Unknown,
}

/// A branch that only a mode switch selects.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Guard {
    pub flag: NodeId,
    pub predicate: Site,
    pub branch: usize,
}

#[derive(Debug, Clone, Copy)]
pub(super) struct Access {
    pub site: Site,
    pub input: usize,
    pub role: Role,
    pub guard: Option<Guard>,
}

impl Access {
    pub fn may_write(&self) -> bool {
        matches!(self.role, Role::Writes | Role::Unknown)
    }
}

/// Where one variable's handle goes.
#[derive(Default)]
pub(super) struct Trace {
    pub accesses: Vec<Access>,
    /// Each output that carries the handle, by scope.
    pub carriers: Vec<(usize, Port)>,
}

impl Trace {
    /// A handle enters a branch through its `Switch` or its call, so the way there shows what guards an access.
    pub fn of(calls: &CallGraph<'_>, flags: &Flags, variable: NodeId) -> Result<Self> {
        let is_ref = calls.body(0)[variable].operation().gives_ref();
        let (mut trace, mut seen) = (Self::default(), HashSet::default());
        let mut pending = vec![(0, Port::from(variable), None)];
        while let Some(step @ (scope, port, guard)) = pending.pop() {
            interrupt::check()?;
            if !seen.insert(step) {
                continue;
            }
            trace.carriers.push((scope, port));
            for used in calls.readers(scope, port) {
                let (site, input) = (Site { scope, node: used.node }, used.input as usize);
                let node = calls.node(site);
                let role = if is_ref { role_for_ref(node, input) } else { role_for_handle(calls, site, input) };
                let access = Access { site, input, role, guard };
                trace.accesses.push(access);
                if role == Role::Passes || (role == Role::Writes && is_ref) {
                    pass_on(calls, flags, access, &mut pending);
                }
            }
        }
        Ok(trace)
    }

    pub fn with_role(&self, role: Role) -> impl Iterator<Item = &Access> {
        self.accesses.iter().filter(move |access| access.role == role)
    }
}

fn pass_on(calls: &CallGraph<'_>, flags: &Flags, access: Access, pending: &mut Vec<(usize, Port, Option<Guard>)>) {
    let Access { site: site @ Site { scope, node: id }, input, guard, .. } = access;
    let node = calls.node(site);
    let guard_of = |predicate: Option<Port>, branch| {
        guard.or_else(|| {
            let flag = flags.behind(calls, scope, predicate?)?;
            Some(Guard { flag, predicate: Site { scope, node: predicate?.node }, branch })
        })
    };
    if let Some((kind, callees)) = calls.call(site) {
        for (branch, &callee) in callees.iter().enumerate() {
            let guard = if kind == CallKind::Branch { guard_of(node.input(0), branch) } else { guard };
            let argument = calls.function(callee).and_then(|it| it.args().get(input - kind.first_argument()));
            pending.extend(argument.map(|&argument| (callee, argument.into(), guard)));
        }
    } else if let (Some(index), "_Retval") = (position(node), node.op()) {
        for (caller, kind) in calls.callers(scope) {
            let guard = if kind == CallKind::Branch { None } else { guard };
            pending.push((caller.scope, caller.node.port(index as u32), guard));
        }
    } else if node.is(Flow::Switch) {
        let branches = 0..node.operation().output_count().unwrap_or(0);
        pending.extend(branches.map(|branch| (scope, id.port(branch as u32), guard_of(node.input(1), branch))));
    } else if node.is(Flow::Merge) {
        pending.push((scope, id.into(), None));
    } else {
        pending.push((scope, id.port(input as u32), guard));
    }
}

fn role_for_handle(calls: &CallGraph<'_>, site: Site, input: usize) -> Role {
    let node = calls.node(site);
    if let Some((kind, _)) = calls.call(site) {
        return if input >= kind.first_argument() { Role::Passes } else { Role::Unknown };
    }
    role_for_plain_op(node, input)
}

/// For a handle, and an op that runs no function.
pub(super) fn role_for_plain_op(node: &Node, input: usize) -> Role {
    match (node.op(), input) {
        ("Identity" | "IdentityN" | "Merge" | "StopGradient" | "_Retval", _) => Role::Passes,
        (_, 0) if node.flow().is_some() => Role::Passes,
        (_, 0) if node.is_a(Class::ReadsVariable) => Role::Reads,
        ("AssignVariableOp" | "AssignAddVariableOp" | "AssignSubVariableOp" | "ResourceStridedSliceAssign", 0) => {
            Role::Writes
        }
        (op, 0) if op.starts_with("ResourceScatter") => Role::Writes,
        _ => Role::Unknown,
    }
}

/// Any input that is not declared as a reference reads the value.
pub(super) fn role_for_ref(node: &Node, input: usize) -> Role {
    let declared = node.operation().info().and_then(|info| info.signature.input_arg.get(input));
    match (node.op(), input) {
        ("RefMerge", _) | ("RefIdentity" | "RefSwitch" | "RefEnter" | "RefExit" | "RefNextIteration", 0) => {
            Role::Passes
        }
        ("IsVariableInitialized", _) => Role::Reads,
        ("Assign" | "AssignAdd" | "AssignSub" | "StridedSliceAssign", 0) => Role::Writes,
        (op, 0) if op.starts_with("Scatter") && node.operation().gives_ref() => Role::Writes,
        _ if declared.is_some_and(|argument| argument.is_ref) || node.op() == "RefSelect" => Role::Unknown,
        _ => Role::Reads,
    }
}
