//! Gives each buffer a place in the arena. Buffers that are never alive together share theirs.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use super::syntax::element_bytes;
use crate::support::HashMap;
use crate::tensor::DType;

/// A cache line, and the widest vector.
pub(super) const ALIGNMENT: usize = 64;
/// Only so many of the largest buffers are fitted into gaps, which takes quadratic time.
const MOST_FITTED: usize = 2048;
/// A place with more gaps in its use than this counts as always in use.
const MOST_GAPS: usize = 32;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Buffer(usize);

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Address {
    /// In bytes.
    Arena(usize),
    /// The caller's memory for this output.
    Output(usize),
}

/// The first and the last statement that use something.
type Span = (usize, usize);

/// One buffer, or several that have come to share a place.
#[derive(Clone)]
struct Group {
    dtype: DType,
    len: usize,
    spans: Vec<Span>,
    output: Option<usize>,
}

struct OpenLoop {
    start: usize,
    /// What is from before the loop and used in it, and so must last until it ends.
    outer: Vec<Buffer>,
}

/// Follows the statements as they are written.
#[derive(Default)]
pub(super) struct Lifetimes {
    groups: Vec<Group>,
    now: usize,
    loops: Vec<OpenLoop>,
    ties: Vec<(Buffer, Buffer)>,
    /// What may be overwritten, by what, and in which statement.
    offers: Vec<(Buffer, Buffer, usize)>,
}

pub(super) struct Arena {
    addresses: Vec<Address>,
    pub bytes: usize,
}

impl Arena {
    pub fn address(&self, buffer: Buffer) -> Address {
        self.addresses[buffer.0]
    }
}

impl Lifetimes {
    pub fn buffer(&mut self, dtype: DType, len: usize) -> Buffer {
        self.groups.push(Group { dtype, len, spans: Vec::new(), output: None });
        Buffer(self.groups.len() - 1)
    }

    pub fn give_to_caller(&mut self, buffer: Buffer, output: usize) {
        self.groups[buffer.0].output = Some(output);
    }

    pub fn next_statement(&mut self) {
        self.now += 1;
    }

    /// The present statement uses the buffer.
    pub fn touch(&mut self, buffer: Buffer) {
        let spans = &mut self.groups[buffer.0].spans;
        let first = spans.pop().map_or(self.now, |span| span.0);
        spans.push((first, self.now));
        if let Some(outermost) = self.loops.iter_mut().find(|it| it.start > first) {
            outermost.outer.push(buffer);
        }
    }

    /// The present statement starts a loop.
    pub fn open_loop(&mut self) {
        self.loops.push(OpenLoop { start: self.now, outer: Vec::new() });
    }

    pub fn close_loop(&mut self) {
        for buffer in self.loops.pop().into_iter().flat_map(|it| it.outer) {
            self.touch(buffer);
        }
    }

    /// The two must have one place.
    pub fn tie(&mut self, a: Buffer, b: Buffer) {
        self.ties.push((a, b));
    }

    /// The present statement may write `to` over `from`, unless that is read later.
    pub fn offer(&mut self, from: Buffer, to: Buffer) {
        self.offers.push((from, to, self.now));
    }

    pub fn placed(self) -> Arena {
        let mut sharing = Sharing { leaders: (0..self.groups.len()).collect(), groups: self.groups };
        for (a, b) in self.ties {
            let (a, b) = (sharing.leader(a), sharing.leader(b));
            sharing.join(a, b);
        }
        for (from, to, statement) in self.offers {
            let (from, to) = (sharing.leader(from), sharing.leader(to));
            if sharing.groups[from].can_become(&sharing.groups[to], statement) {
                sharing.join(from, to);
            }
        }
        let (offsets, bytes) = offsets(&sharing.groups);
        let address = |buffer| {
            let leader = sharing.leader(Buffer(buffer));
            sharing.groups[leader].output.map_or(Address::Arena(offsets[leader]), Address::Output)
        };
        Arena { addresses: (0..offsets.len()).map(address).collect(), bytes }
    }
}

impl Group {
    fn can_become(&self, next: &Self, statement: usize) -> bool {
        let are_apart = |a: &Span, b: &Span| a.1 < b.0 || b.1 < a.0 || (a.1 == statement && b.0 == statement);
        (self.dtype, self.len) == (next.dtype, next.len)
            && (self.output.is_none() || next.output.is_none())
            && self.spans.iter().all(|a| next.spans.iter().all(|b| are_apart(a, b)))
    }

    fn whole_span(&self) -> Option<Span> {
        Some((self.spans.first()?.0, self.spans.last()?.1))
    }
}

struct Sharing {
    groups: Vec<Group>,
    leaders: Vec<usize>,
}

impl Sharing {
    fn leader(&mut self, Buffer(mut at): Buffer) -> usize {
        while self.leaders[at] != at {
            self.leaders[at] = self.leaders[self.leaders[at]];
            at = self.leaders[at];
        }
        at
    }

    fn join(&mut self, leader: usize, other: usize) {
        if leader == other {
            return;
        }
        self.leaders[other] = leader;
        let mut all = std::mem::take(&mut self.groups[other].spans);
        all.append(&mut self.groups[leader].spans);
        all.sort_unstable();
        let (has_many_gaps, output) = (all.len() > MOST_GAPS, self.groups[other].output);
        let group = &mut self.groups[leader];
        group.output = group.output.or(output);
        for span in all {
            match group.spans.last_mut() {
                Some(last) if span.0 <= last.1 || has_many_gaps => last.1 = last.1.max(span.1),
                _ => group.spans.push(span),
            }
        }
    }
}

/// What a group needs of the arena.
struct Request {
    group: usize,
    bytes: usize,
    span: Span,
}

fn alignment(bytes: usize) -> usize {
    if bytes >= 4 * ALIGNMENT { ALIGNMENT } else { size_of::<f64>() }
}

/// The offset of each group, and the size of the arena. The largest go first, each into the lowest gap that holds it.
fn offsets(groups: &[Group]) -> (Vec<usize>, usize) {
    let in_arena = groups.iter().enumerate().filter(|(_, group)| group.output.is_none());
    let request = |(at, group): (usize, &Group)| {
        Some(Request { group: at, bytes: group.len * element_bytes(group.dtype), span: group.whole_span()? })
    };
    let mut requests: Vec<_> = in_arena.filter_map(request).collect();
    requests.sort_by_key(|request| Reverse(request.bytes));
    let mut rest = requests.split_off(requests.len().min(MOST_FITTED));
    let (mut offsets, mut end) = (vec![0; groups.len()], 0);

    let mut by_offset: Vec<(usize, &Request)> = Vec::new();
    for request in &requests {
        let mut offset = 0;
        let meets = |other: &Request| other.span.0 <= request.span.1 && request.span.0 <= other.span.1;
        for (start, other) in by_offset.iter().filter(|(_, other)| meets(other)) {
            if offset + request.bytes <= *start {
                break;
            }
            offset = offset.max((start + other.bytes).next_multiple_of(alignment(request.bytes)));
        }
        by_offset.insert(by_offset.partition_point(|(start, _)| *start <= offset), (offset, request));
        (offsets[request.group], end) = (offset, end.max(offset + request.bytes));
    }

    // Each of the rest takes over from an earlier one of its size.
    rest.sort_by_key(|request| request.span);
    let mut slots: HashMap<usize, BinaryHeap<(Reverse<usize>, usize)>> = HashMap::default();
    for Request { group, bytes, span } in rest {
        let slots = slots.entry(bytes).or_default();
        match slots.peek() {
            Some(&(Reverse(last_use), offset)) if last_use < span.0 => {
                slots.pop();
                offsets[group] = offset;
            }
            _ => {
                offsets[group] = end.next_multiple_of(alignment(bytes));
                end = offsets[group] + bytes;
            }
        }
        slots.push((Reverse(span.1), offsets[group]));
    }
    (offsets, end)
}
