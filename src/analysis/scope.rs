//! The tree of branches and loop frames in which tensors are live.

use smol_str::SmolStr;

use crate::graph::{NodeId, Port};
use crate::support::HashMap;

/// A condition under which tensors are live. Two tensors of one scope are live together, in the same iterations.
/// A scope is live only if its parent is. Different scopes may yet be the same condition: that only costs rewrites.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Scope(u32);

impl Scope {
    /// Outside every branch and loop.
    pub const ALWAYS: Self = Self(0);
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) enum Condition {
    Always,
    /// `predicate` picks output `taken` of `outputs`.
    Branch {
        predicate: Port,
        taken: u32,
        outputs: u32,
    },
    /// Every iteration of a loop.
    Frame(SmolStr),
    FirstIteration,
    /// Another scope is live too.
    And(Scope),
    /// Whatever makes this node live.
    Opaque(NodeId),
}

struct Entry {
    condition: Condition,
    parent: Scope,
    /// A farther ancestor, placed so that any ancestor is a logarithmic number of steps away.
    jump: Scope,
    depth: u32,
    frame: Scope,
}

pub(super) struct Scopes {
    entries: Vec<Entry>,
    children: HashMap<(Scope, Condition), Scope>,
}

impl Default for Scopes {
    fn default() -> Self {
        let root = Scope::ALWAYS;
        let entries = vec![Entry { condition: Condition::Always, parent: root, jump: root, depth: 0, frame: root }];
        Self { entries, children: HashMap::default() }
    }
}

impl Scopes {
    fn entry(&self, scope: Scope) -> &Entry {
        &self.entries[scope.0 as usize]
    }

    pub fn condition(&self, scope: Scope) -> &Condition {
        &self.entry(scope).condition
    }

    pub fn parent(&self, scope: Scope) -> Scope {
        self.entry(scope).parent
    }

    /// The innermost loop frame around a scope, or [`Scope::ALWAYS`].
    pub fn frame(&self, scope: Scope) -> Scope {
        self.entry(scope).frame
    }

    pub fn child(&mut self, parent: Scope, condition: Condition) -> Scope {
        let new = Scope(self.entries.len() as u32);
        let scope = *self.children.entry((parent, condition.clone())).or_insert(new);
        if scope == new {
            let above = self.entry(parent);
            let far = self.entry(above.jump);
            let doubles = above.depth - far.depth == far.depth - self.entry(far.jump).depth;
            let frame = if matches!(condition, Condition::Frame(_)) { new } else { above.frame };
            let jump = if doubles { far.jump } else { parent };
            self.entries.push(Entry { condition, parent, jump, depth: above.depth + 1, frame });
        }
        scope
    }

    pub fn implies(&self, mut inner: Scope, outer: Scope) -> bool {
        let depth = self.entry(outer).depth;
        while self.entry(inner).depth > depth {
            let entry = self.entry(inner);
            if entry.condition == Condition::And(outer) {
                return true;
            }
            inner = if self.entry(entry.jump).depth >= depth { entry.jump } else { entry.parent };
        }
        inner == outer
    }

    pub fn join(&mut self, a: Scope, b: Scope) -> Scope {
        let (deep, shallow) = if self.entry(a).depth >= self.entry(b).depth { (a, b) } else { (b, a) };
        if self.implies(deep, shallow) { deep } else { self.child(deep, Condition::And(shallow)) }
    }

    /// The scope in which exactly one of `scopes` is live, if they are all the branches of one predicate.
    pub fn whole(&self, scopes: &[Scope]) -> Option<Scope> {
        let first = self.entry(*scopes.first()?);
        let Condition::Branch { predicate, outputs, .. } = first.condition else { return None };
        let present: crate::support::HashSet<_> = scopes.iter().collect();
        let is_present = |taken| {
            let sibling = self.children.get(&(first.parent, Condition::Branch { predicate, taken, outputs }));
            sibling.is_some_and(|sibling| present.contains(sibling))
        };
        (scopes.len() == outputs as usize && (0..outputs).all(is_present)).then_some(first.parent)
    }
}
