//! Chooses the nodes that a picture shows.

use super::Focus;
use crate::report::inventory::{Inventory, Item};
use crate::report::names;
use crate::support::IndexSet;
use crate::support::suggest::did_you_mean;
use crate::{Error, Result};

/// How many edges a neighbourhood reaches each way.
const REACH: usize = 3;
/// How many names an error lists.
const MOST_LISTED: usize = 5;

pub(super) struct Region<'a> {
    pub inventory: &'a Inventory<'a>,
    pub subject: Subject,
    /// For each item within the region, the one that it is drawn as.
    pub homes: Vec<Option<usize>>,
}

pub(super) enum Subject {
    Whole,
    /// The scope's whole name, or the start of names and a `*`.
    Scope(String),
    Around(usize),
}

impl<'a> Region<'a> {
    pub fn new(inventory: &'a Inventory<'a>, focus: &Focus, most_boxes: usize) -> Result<Self> {
        let items = &inventory.items;
        let (subject, is_inside): (_, Vec<bool>) = match focus {
            Focus::Whole => (Subject::Whole, items.iter().map(|item| item.is_needed).collect()),
            Focus::Scope(name) => {
                let scope = find_scope(inventory, name)?;
                let is_named = |item: &Item| match scope.strip_suffix('*') {
                    Some(start) => item.path.starts_with(start),
                    None => names::is_within(&item.path, &scope),
                };
                let is_inside = items.iter().map(|item| is_named(item) || is_named(&items[item.owner])).collect();
                (Subject::Scope(scope), is_inside)
            }
            Focus::Around(name) => {
                let centre = find_node(inventory, name)?;
                (Subject::Around(centre), neighbourhood(items, centre, most_boxes * 3 / 5))
            }
        };
        let shows_weights = is_inside.iter().filter(|is_inside| **is_inside).count() <= most_boxes * 3 / 5;
        let home = |(index, item): (usize, &Item)| {
            let home = if shows_weights || !is_inside[item.owner] { index } else { item.owner };
            is_inside[index].then_some(home)
        };
        Ok(Self { inventory, subject, homes: items.iter().enumerate().map(home).collect() })
    }

    /// Whether the item is drawn as itself, and not as a reader's weight.
    pub fn shows(&self, index: usize) -> bool {
        self.homes[index] == Some(index)
    }

    pub fn item(&self, index: usize) -> &'a Item<'a> {
        &self.inventory.items[index]
    }

    pub fn path(&self, index: usize) -> &'a str {
        &self.item(index).path
    }
}

/// Grows ring by ring, before and after in turns. No one ring may take all the room.
fn neighbourhood(items: &[Item], centre: usize, mut room: usize) -> Vec<bool> {
    let mut is_inside = vec![false; items.len()];
    is_inside[centre] = true;
    room -= 1;
    let (mut before, mut after) = (IndexSet::from_iter([centre]), IndexSet::from_iter([centre]));
    for _ in 0..REACH {
        let sources: Vec<_> = before.iter().flat_map(|&index| &items[index].edges).map(|edge| edge.source).collect();
        let reads_ring = |&index: &usize| items[index].edges.iter().any(|edge| after.contains(&edge.source));
        let readers: Vec<_> = (0..items.len()).filter(reads_ring).collect();
        for (ring, candidates) in [(&mut before, sources), (&mut after, readers)] {
            ring.clear();
            let share = room.div_ceil(2);
            for index in candidates {
                if ring.len() < share && !is_inside[index] {
                    is_inside[index] = true;
                    ring.insert(index);
                }
            }
            room -= ring.len();
        }
    }
    is_inside
}

fn find_node(inventory: &Inventory, name: &str) -> Result<usize> {
    let paths = || inventory.items.iter().map(|item| item.path.as_ref());
    if let Some(index) = paths().position(|path| path == name) {
        return Ok(index);
    }
    let error = match inventory.graph.port(name) {
        Ok(port) => return Ok(inventory.item_of(port.node)),
        Err(error) => error,
    };
    let ending = format!("/{name}");
    let found: Vec<_> = paths().enumerate().filter(|(_, path)| path.ends_with(&ending)).collect();
    match found[..] {
        [(only, _)] => Ok(only),
        [] if !scopes_named(inventory, name.trim_end_matches('/')).is_empty() => {
            Err(Error::Usage(format!("`{name}` is a scope, not a node; draw it as a scope, or name a node in it")))
        }
        [] if inventory.function_scopes.is_empty() || name.contains(':') => Err(error),
        [] => Err(Error::Usage(format!("the graph has no node `{name}`{}", hint(name, paths())))),
        _ => Err(ambiguous("node", name, found.iter().map(|(_, path)| *path))),
    }
}

fn find_scope(inventory: &Inventory, typed: &str) -> Result<String> {
    // The picture writes `…/` for the scope that most boxes are in.
    let name = typed.trim().trim_start_matches("…/").trim_end_matches('/');
    let found = scopes_named(inventory, name);
    let star = if name.ends_with('*') { "*" } else { "" };
    if found.len() == 1 || found.contains(name.trim_end_matches('*')) {
        let scope = if found.len() == 1 { found[0] } else { name.trim_end_matches('*') };
        return Ok(format!("{scope}{star}"));
    }
    if !found.is_empty() {
        return Err(ambiguous("scope", name, found.into_iter()));
    }
    if let Some(scope) = inventory.function_scopes.get(name) {
        return Ok(scope.clone());
    }
    let ending = format!("/{name}");
    if inventory.items.iter().any(|item| item.path == name || item.path.ends_with(&ending)) {
        return Err(Error::Usage(format!("`{name}` is a node, not a scope; draw what is around it instead")));
    }
    let scopes: IndexSet<_> = inventory.items.iter().flat_map(|item| names::scopes(&item.path)).collect();
    if scopes.is_empty() {
        return Err(Error::Usage(format!(
            "the graph has no scopes, so no `{name}`; draw what is around a node instead"
        )));
    }
    Err(Error::Usage(format!("the graph has no scope `{name}`{}", hint(name, scopes.into_iter()))))
}

/// The scopes that are called so, or end so from after a slash. For a name with a `*`, the starts of paths that do.
fn scopes_named<'a>(inventory: &'a Inventory, name: &str) -> IndexSet<&'a str> {
    let (wanted, follows) = name.strip_suffix('*').map_or((name, "/"), |start| (start, ""));
    let (at_start, further_on) = (format!("{wanted}{follows}"), format!("/{wanted}{follows}"));
    let scope = |item: &'a Item| {
        let start = if item.path.starts_with(&at_start) { 0 } else { item.path.find(&further_on)? + 1 };
        Some(&item.path[..start + wanted.len()])
    };
    inventory.items.iter().filter_map(scope).collect()
}

/// A name may have been typed without its outer scopes, so it is compared with as many parts of each candidate.
fn hint<'a>(name: &str, candidates: impl Iterator<Item = &'a str>) -> String {
    let slashes = name.matches('/').count();
    let ending = |path: &'a str| path.rmatch_indices('/').nth(slashes).map_or(path, |(at, _)| &path[at + 1..]);
    let hint = did_you_mean(name, candidates.map(ending).collect::<IndexSet<_>>());
    if hint.is_empty() { "; `summarize_graph --find=REGEX` searches the names".into() } else { hint }
}

fn ambiguous<'a>(noun: &str, name: &str, found: impl ExactSizeIterator<Item = &'a str>) -> Error {
    let more =
        if found.len() > MOST_LISTED { format!(" and {} more", found.len() - MOST_LISTED) } else { String::new() };
    let listed = found.take(MOST_LISTED).collect::<Vec<_>>().join("`, `");
    Error::Usage(format!("several {noun}s end in `{name}`; choose one of `{listed}`{more}"))
}
