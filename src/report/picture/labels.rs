//! The words in a picture. Whatever comes from the graph is cut to length here, and loses its control characters.

use std::cmp::Reverse;

use super::diagram::{Block, Kind};
use super::fold::{Form, Group};
use super::region::{Region, Subject};
use crate::ops::{Class, Size, Sizes};
use crate::report::inventory::{Item, Role};
use crate::report::{names, units};
use crate::support::IndexMap;
use crate::support::words::plural;

/// Lengths in characters.
const LONGEST_NAME: usize = 36;
const LONGEST_DETAIL: usize = 38;
const LONGEST_SIZE: usize = 14;
const LONGEST_SENTENCE: usize = 300;
const MOST_OPS_IN_TOOLTIP: usize = 12;
/// Fewer bytes are axes and shapes, not weights.
const SMALLEST_WEIGHT: u64 = 100;

/// What a box holds.
#[derive(Default)]
pub(super) struct Contents<'a> {
    pub nodes: usize,
    bytes: u64,
    flops: u64,
    is_controlled: bool,
    ops: IndexMap<&'a str, OpCount>,
}

#[derive(Default)]
struct OpCount {
    nodes: usize,
    /// How much the op tells of what the box does.
    interest: u8,
}

impl<'a> Contents<'a> {
    /// `is_shown` is false for an item that only comes along as a weight.
    pub fn add(&mut self, item: &Item<'a>, is_shown: bool) {
        self.nodes += 1;
        self.bytes = self.bytes.saturating_add(item.bytes);
        self.flops = self.flops.saturating_add(item.flops);
        self.is_controlled |= item.is_controlled;
        let count = self.ops.entry(item.node.op()).or_default();
        count.nodes += 1;
        if is_shown {
            count.interest = count.interest.max(interest(item));
        }
    }

    /// As many as fit on a line, the most telling first.
    fn main_ops(&self) -> String {
        let mut ops: Vec<_> = self.ops.iter().collect();
        ops.sort_by_key(|(_, count)| Reverse((count.interest, count.nodes)));
        let mut line = String::new();
        for (op, count) in ops {
            let word = if count.nodes > 1 { format!("{} {op}", count.nodes) } else { (*op).to_owned() };
            if line.is_empty() {
                line = word;
            } else if count.interest > 1 && line.len() + word.len() + 2 <= LONGEST_DETAIL {
                line = format!("{line}, {word}");
            } else {
                break;
            }
        }
        line
    }

    fn cost(&self) -> Vec<String> {
        let bytes = (self.bytes >= SMALLEST_WEIGHT).then(|| units::bytes(self.bytes));
        let flops = (self.flops > 0).then(|| format!("{} FLOPs", units::count(self.flops)));
        bytes.into_iter().chain(flops).collect()
    }

    fn size_and_cost(&self) -> String {
        [vec![plural(self.nodes, "node")], self.cost()].concat().join(" · ")
    }

    fn tooltip(&self, heading: &str) -> String {
        let mut ops: Vec<_> = self.ops.iter().collect();
        ops.sort_by_key(|(_, count)| Reverse(count.nodes));
        let mut lines = vec![sentence(heading)];
        lines.extend(ops.iter().take(MOST_OPS_IN_TOOLTIP).map(|(op, it)| format!("{} {}", it.nodes, sentence(op))));
        if ops.len() > MOST_OPS_IN_TOOLTIP {
            lines.push(format!("and {}", plural(ops.len() - MOST_OPS_IN_TOOLTIP, "other op")));
        }
        lines.join("\n")
    }
}

fn interest(item: &Item) -> u8 {
    let node = item.node;
    if node.operation().flops(&[], &[]) != Some(0) {
        5
    } else if node.flow().is_some() || node.is_a(Class::PassesOn) || node.op() == "Const" {
        1
    } else if node.is_a(Class::Rearranges) || node.is_a(Class::Reshapes) || node.op() == "Shape" {
        2
    } else if node.is_a(Class::ScalesOrShifts) || node.is_a(Class::AddsBias) {
        3
    } else {
        4
    }
}

/// `base` is the scope that titles leave out.
pub(super) fn block(region: &Region, group: &Group, contents: &Contents, base: &str) -> Block {
    let (index, item) = (group.items[0], region.item(group.items[0]));
    let (kind, noun) = match item.role {
        Role::Input => (Kind::Input, "input"),
        Role::Flag => (Kind::Flag, "flag"),
        Role::Output => (Kind::Output, "output"),
        Role::Plain if group.form == Form::Node => (Kind::Node, "node"),
        Role::Plain => (Kind::Folded, "node"),
    };
    let own_name = relative(group.name, base);
    let last = group.last_name();
    let last = last.strip_prefix(names::parent(group.name)).and_then(|rest| rest.strip_prefix('/')).unwrap_or(last);
    let range = format!("{} to {}", tail(&own_name, LONGEST_NAME * 2 / 3), tail(last, LONGEST_NAME * 2 / 3));
    let (title, heading) = match group.form {
        Form::Node => (name(&own_name), group.name.to_owned()),
        Form::Scope => (name(&format!("{own_name}/")), format!("{}/", group.name)),
        Form::Stem => (name(&format!("{own_name}*")), format!("{}*", group.name)),
        _ => (range, format!("{} to {}", group.name, group.last_name())),
    };
    let mut details = match group.form {
        Form::Node if kind == Kind::Node => {
            vec![[vec![item.node.op().to_owned()], contents.cost()].concat().join(" · ")]
        }
        Form::Node => {
            let types = region.inventory.border_types.get(&index).map(|types| types.join(", ")).unwrap_or_default();
            vec![[vec![noun.to_owned(), item.node.op().to_owned()], contents.cost()].concat().join(" · "), types]
        }
        _ if kind != Kind::Folded => vec![plural(group.items.len(), &format!("more {noun}"))],
        _ => vec![contents.main_ops(), contents.size_and_cost()],
    };
    match group.form {
        Form::Alike { times, .. } => details.insert(0, format!("{times} alike, with in all:")),
        Form::Again { times, period, .. } => details.insert(0, format!("the last {period} boxes {times} more times:")),
        _ => {}
    }
    Block {
        kind,
        title,
        details: details.iter().filter(|line| !line.is_empty()).map(|line| head(line, LONGEST_DETAIL + 10)).collect(),
        tooltip: contents.tooltip(&heading),
        is_controlled: contents.is_controlled,
        is_centre: matches!(region.subject, Subject::Around(centre) if centre == index),
    }
}

pub(super) fn unneeded(contents: &Contents) -> Block {
    const TITLE: &str = "not needed";
    let details = vec![head(&contents.main_ops(), LONGEST_DETAIL), contents.size_and_cost()];
    Block { details, tooltip: contents.tooltip("No output depends on these:"), ..outside(TITLE) }
}

/// A node or scope next to the one that is drawn. `item` is one of its nodes.
pub(super) fn neighbour(path: &str, item: &Item) -> Block {
    let kind = match item.role {
        Role::Input if item.path == path => Kind::Input,
        Role::Flag if item.path == path => Kind::Flag,
        Role::Output if item.path == path => Kind::Output,
        _ => Kind::Outside,
    };
    Block { kind, ..outside(&format!("{path}{}", if item.path == path { "" } else { "/" })) }
}

pub(super) fn more_neighbours(count: usize) -> Block {
    outside(&format!("{count} more"))
}

fn outside(title: &str) -> Block {
    Block {
        kind: Kind::Outside,
        title: name(title),
        details: Vec::new(),
        tooltip: sentence(title),
        is_controlled: false,
        is_centre: false,
    }
}

fn relative(path: &str, base: &str) -> String {
    match path.strip_prefix(base) {
        Some(rest) if !base.is_empty() && rest.starts_with('/') => format!("…{rest}"),
        _ => path.to_owned(),
    }
}

/// A long formula is written `?`, as a size that is not known.
pub(super) fn shape(sizes: &Sizes) -> String {
    let spell = |size: &Size| Some(size.to_string()).filter(|text| text.len() <= LONGEST_SIZE).unwrap_or("?".into());
    let axes: Vec<_> = sizes.axes().unwrap_or_default().iter().map(spell).collect();
    head(&format!("[{}]", axes.join(",")), LONGEST_DETAIL)
}

/// The end of a name tells most.
pub(super) fn name(path: &str) -> String {
    tail(path, LONGEST_NAME)
}

pub(super) fn sentence(text: &str) -> String {
    head(text, LONGEST_SENTENCE)
}

fn head(text: &str, length: usize) -> String {
    let is_cut = text.chars().nth(length).is_some();
    text.chars().take(length - usize::from(is_cut)).map(printable).chain(is_cut.then_some('…')).collect()
}

/// Cuts at a slash if there is one.
fn tail(text: &str, length: usize) -> String {
    let excess = text.chars().count().saturating_sub(length);
    if excess == 0 {
        return text.chars().map(printable).collect();
    }
    let end: String = text.chars().skip(excess + 2).map(printable).collect();
    match end.trim_end_matches('/').find('/') {
        Some(slash) => format!("⋯{}", &end[slash..]),
        None => format!("⋯{end}"),
    }
}

/// XML cannot hold most control characters, even escaped, and those that turn the writing round could mislead.
fn printable(letter: char) -> char {
    let is_special = matches!(letter, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}' | '\u{fffe}' | '\u{ffff}');
    if letter.is_control() || is_special { char::REPLACEMENT_CHARACTER } else { letter }
}
