//! Groups nodes by name scope, and opens the largest scopes for as long as there is room.

use super::region::Region;
use super::runs::Runs;
use crate::report::names;
use crate::support::IndexMap;

/// A scope that holds more than one part in this many of the nodes is opened, even if its parts must be joined to fit.
const LARGE_SHARE: usize = 5;
/// With less room than this, opening a scope shows nothing.
pub(super) const LEAST_ROOM: usize = 4;

/// The items that become one box.
pub(super) struct Group<'a> {
    pub name: &'a str,
    pub form: Form<'a>,
    /// Never empty, and in execution order.
    pub items: Vec<usize>,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Form<'a> {
    Node,
    Scope,
    /// All names that start with the group's.
    Stem,
    /// Neighbours in execution order, up to the one of this name.
    Run {
        last: &'a str,
    },
    /// A run of nodes or scopes that have the same ops and cost.
    Alike {
        last: &'a str,
        times: usize,
    },
    /// A run that repeats the `period` groups before it.
    Again {
        last: &'a str,
        times: usize,
        period: usize,
    },
}

impl<'a> Group<'a> {
    pub fn new(region: &Region<'a>, items: Vec<usize>) -> Self {
        match items[..] {
            [only] => Self { name: region.path(only), form: Form::Node, items },
            _ => {
                let name = names::common_scope(items.iter().map(|&index| region.path(index)));
                Self { name, form: Form::Scope, items }
            }
        }
    }

    /// Where it stands in execution order. A few early or late nodes do not move it.
    pub fn position(&self) -> usize {
        self.items[self.items.len() / 2]
    }

    pub fn last_name(&self) -> &'a str {
        match self.form {
            Form::Node | Form::Scope | Form::Stem => self.name,
            Form::Run { last } | Form::Alike { last, .. } | Form::Again { last, .. } => last,
        }
    }

    pub fn is_large(&self, total: usize) -> bool {
        self.items.len() * LARGE_SHARE > total
    }

    /// The nodes and scopes directly within a scope, in execution order.
    fn parts(&self, region: &Region<'a>) -> Vec<Self> {
        let mut by_name = IndexMap::<&str, Vec<usize>>::default();
        for &index in &self.items {
            by_name.entry(names::child(region.path(index), self.name)).or_default().push(index);
        }
        let mut parts: Vec<_> = if by_name.len() > 1 {
            by_name.into_values().map(|items| Self::new(region, items)).collect()
        } else {
            // Only odd names get here, such as a broken graph's duplicates.
            self.items.iter().map(|&index| Self::new(region, vec![index])).collect()
        };
        parts.sort_by_key(Self::position);
        parts
    }
}

/// At most `room` groups, which is at least [`LEAST_ROOM`].
pub(super) fn fold<'a>(region: &Region<'a>, items: Vec<usize>, room: usize) -> Vec<Group<'a>> {
    let total = items.len();
    if total <= room {
        return items.into_iter().map(|index| Group::new(region, vec![index])).collect();
    }
    let runs = Runs::new(region, total);
    let (mut scopes, mut settled) = (vec![Group::new(region, items)], Vec::new());
    while let Some(largest) = scopes.pop() {
        let (size, free) = (largest.items.len(), room - scopes.len() - settled.len());
        let parts = if largest.is_large(total) && free >= LEAST_ROOM {
            let rivals: usize = scopes.iter().filter(|it| it.is_large(total)).map(|it| it.items.len()).sum();
            let parts = largest.parts(region);
            // A large part will want room in its turn.
            let ways = if parts.iter().any(|part| part.is_large(total)) { 2 } else { 1 };
            runs.fit(parts, (free * size / (size + rivals) / ways).max(LEAST_ROOM))
        } else {
            // Scopes of one size are mostly copies of one layer, and should look the same.
            let mut peers = scopes.split_off(scopes.partition_point(|scope| scope.items.len() < size));
            peers.push(largest);
            let parts: Vec<_> = peers.iter().flat_map(|peer| peer.parts(region)).collect();
            if scopes.len() + settled.len() + parts.len() > room * 3 / 5 {
                settled.extend(peers);
                continue;
            }
            parts
        };
        for part in parts {
            if part.form == Form::Scope { scopes.push(part) } else { settled.push(part) }
        }
        scopes.sort_by_key(|scope| scope.items.len());
    }
    settled
}
