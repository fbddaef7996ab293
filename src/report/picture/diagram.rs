//! The boxes and arrows of a picture, with their words but no places yet.

use super::arrows::{self, Arrow};
use super::fold::{Form, Group, LEAST_ROOM, fold};
use super::labels::{self, Contents};
use super::region::{Region, Subject};
use crate::report::inventory::Role;
use crate::report::names;
use crate::support::words::plural;
use crate::support::{HashMap, IndexMap};

/// The neighbours of a scope get this many boxes on each side.
const MOST_OUTSIDE: usize = 5;

#[derive(Debug, Clone)]
pub(super) struct Diagram {
    pub heading: String,
    pub notes: Vec<String>,
    /// Roughly in execution order.
    pub boxes: Vec<Block>,
    pub arrows: Vec<Arrow>,
}

/// One box. Its texts hold no control characters, but for the line breaks of the tooltip.
#[derive(Debug, Clone)]
pub(super) struct Block {
    pub kind: Kind,
    pub title: String,
    pub details: Vec<String>,
    pub tooltip: String,
    pub is_controlled: bool,
    pub is_centre: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    Input,
    Output,
    Flag,
    Node,
    Folded,
    /// Beyond the scope that is drawn, or not needed for the outputs.
    Outside,
}

/// For each item, the box that its arrows start from and the one that they end at. These differ outside a scope, or
/// whatever comes both before and after it would close a cycle.
pub(super) struct Ends {
    pub from: Vec<Option<usize>>,
    pub to: Vec<Option<usize>>,
}

impl Diagram {
    pub fn new(region: &Region, most_boxes: usize) -> Self {
        let groups = groups(region, most_boxes);
        let base = base_scope(&groups);
        let mut contents: Vec<_> = groups.iter().map(|_| Contents::default()).collect();
        let mut box_of = vec![None; region.homes.len()];
        for (number, group) in groups.iter().enumerate() {
            group.items.iter().for_each(|&index| box_of[index] = Some(number));
        }
        for (index, home) in region.homes.iter().enumerate() {
            if let Some(number) = home.and_then(|home| box_of[home]) {
                contents[number].add(region.item(index), region.shows(index));
            }
        }
        let boxes = groups.iter().zip(&contents).map(|(group, it)| labels::block(region, group, it, base)).collect();
        let mut diagram = Self { heading: heading(region), notes: Vec::new(), boxes, arrows: Vec::new() };

        let mut ends = Ends { from: box_of.clone(), to: box_of };
        match region.subject {
            Subject::Whole => diagram.add_unneeded(region),
            Subject::Scope(ref scope) => diagram.add_neighbours(region, scope, &mut ends),
            Subject::Around(_) => diagram.count_cut_edges(region, &ends),
        }
        let left_out;
        (diagram.arrows, left_out) = arrows::between(region, &ends, diagram.boxes.len());
        diagram.notes = notes(region, base, left_out);
        diagram
    }

    fn add_unneeded(&mut self, region: &Region) {
        let mut contents = Contents::default();
        region.inventory.items.iter().filter(|item| !item.is_needed).for_each(|item| contents.add(item, true));
        if contents.nodes > 0 {
            self.boxes.push(labels::unneeded(&contents));
        }
    }

    /// Adds what the scope reads, and what reads it.
    fn add_neighbours(&mut self, region: &Region, scope: &str, ends: &mut Ends) {
        let (mut sources, mut readers) = (Vec::new(), Vec::new());
        for (index, item) in region.inventory.items.iter().enumerate() {
            for edge in &item.edges {
                if region.shows(index) && region.homes[edge.source].is_none() {
                    sources.push(edge.source);
                } else if region.shows(edge.source) && region.homes[index].is_none() {
                    readers.push(index);
                }
            }
        }
        for (items, box_of) in [(sources, &mut ends.from), (readers, &mut ends.to)] {
            // Each is named at the level where its name parts from the scope's.
            let mut by_name = IndexMap::<&str, Vec<usize>>::default();
            for index in items {
                let path = region.path(index);
                let shared = names::common_scope([path, scope].into_iter());
                by_name.entry(names::child(path, shared)).or_default().push(index);
            }
            let (first, named) = (self.boxes.len(), apart(by_name.len(), MOST_OUTSIDE));
            for (place, (name, items)) in by_name.iter().enumerate() {
                if place < named {
                    self.boxes.push(labels::neighbour(name, region.item(items[0])));
                } else if place == named {
                    self.boxes.push(labels::more_neighbours(by_name.len() - named));
                }
                items.iter().for_each(|&index| box_of[index] = Some(first + place.min(named)));
            }
        }
    }

    /// Says where a neighbourhood goes on.
    fn count_cut_edges(&mut self, region: &Region, ends: &Ends) {
        let mut counts = vec![[0, 0]; self.boxes.len()];
        for (index, item) in region.inventory.items.iter().enumerate() {
            for edge in &item.edges {
                match (ends.from[edge.source], ends.to[index]) {
                    (None, Some(reader)) => counts[reader][0] += 1,
                    (Some(source), None) => counts[source][1] += 1,
                    _ => {}
                }
            }
        }
        for (block, counts) in self.boxes.iter_mut().zip(counts) {
            let cut = counts.into_iter().zip(["more input", "more reader"]).filter(|(count, _)| *count > 0);
            let cut: Vec<_> = cut.map(|(count, noun)| plural(count, noun)).collect();
            if !cut.is_empty() {
                block.details.push(cut.join(", "));
            }
        }
    }
}

/// How many of `count` things get a box of their own, if the rest share the last of `room` boxes.
fn apart(count: usize, room: usize) -> usize {
    if count <= room { count } else { room - 1 }
}

/// Inputs, flags and outputs stand apart from their scopes.
fn groups<'a>(region: &Region<'a>, most_boxes: usize) -> Vec<Group<'a>> {
    let shown: Vec<_> = (0..region.homes.len()).filter(|&index| region.shows(index)).collect();
    let with_role = |role| shown.iter().copied().filter(|&index| region.item(index).role == role).collect::<Vec<_>>();
    let room_for_role = if shown.len() <= most_boxes { most_boxes } else { (most_boxes / 8).max(2) };
    let mut groups = Vec::new();
    for role in [Role::Input, Role::Flag, Role::Output] {
        let mut items = with_role(role);
        let rest = items.split_off(apart(items.len(), room_for_role));
        groups.extend(items.into_iter().map(|index| Group::new(region, vec![index])));
        if let [first, .., last] = rest[..] {
            groups.push(Group { name: region.path(first), form: Form::Run { last: region.path(last) }, items: rest });
        }
    }
    let room = most_boxes.saturating_sub(groups.len()).max(LEAST_ROOM);
    groups.extend(fold(region, with_role(Role::Plain), room));
    groups.sort_by_key(Group::position);
    groups
}

/// The innermost scope that holds most boxes. Their titles leave it out.
fn base_scope<'a>(groups: &[Group<'a>]) -> &'a str {
    let mut counts = HashMap::<&str, usize>::default();
    for scope in groups.iter().flat_map(|group| names::scopes(group.name)) {
        *counts.entry(scope).or_default() += 1;
    }
    let common = counts.into_iter().filter(|(scope, count)| 2 * count > groups.len() && scope.len() > 3);
    common.map(|(scope, _)| scope).max_by_key(|scope| scope.len()).unwrap_or_default()
}

fn heading(region: &Region) -> String {
    let nodes = |count| plural(count, "node");
    let inventory = region.inventory;
    match &region.subject {
        Subject::Whole => match inventory.items.len() - inventory.graph.len() {
            0 => nodes(inventory.graph.len()),
            inner => format!("{}, and {inner} in functions", nodes(inventory.graph.len())),
        },
        Subject::Scope(scope) => format!("{}: {}", labels::name(scope), nodes(region.homes.iter().flatten().count())),
        Subject::Around(centre) => format!("Around {}", labels::name(region.path(*centre))),
    }
}

fn notes(region: &Region, base: &str, arrows_left_out: usize) -> Vec<String> {
    let (inventory, mut notes) = (region.inventory, Vec::new());
    if let Some(problem) = &inventory.first_problem {
        notes.push(format!("The graph is broken, so it has no shapes: {}", labels::sentence(problem)));
    }
    if !base.is_empty() {
        notes.push(format!("…/ is {}/", labels::sentence(base)));
    }
    if inventory.has_open_sizes {
        notes.push("FLOPs take each size that is not a number as 1.".into());
    }
    if inventory.closed_calls > 0 {
        notes.push(format!("Not opened: the functions of {}.", plural(inventory.closed_calls, "node")));
    }
    if arrows_left_out > 0 {
        notes.push(format!("Not drawn, for lack of room: {}.", plural(arrows_left_out, "arrow")));
    }
    notes
}
