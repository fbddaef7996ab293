//! Where a graph's weights and work are, by name scope.

use crate::report::inventory::Inventory;
use crate::report::names;
use crate::support::IndexMap;
use crate::support::words::plural;

const MOST_ROWS: usize = 16;
/// With fewer rows than this, joining names by their first words hides more than it tells.
const FEWEST_STEMS: usize = 4;
/// A scope with more than this share of the cost is opened.
const LARGE_SHARE: f64 = 1.0 / 3.0;
const MOST_OPENED: usize = 32;

/// What one node costs, with the weights that it reads first.
pub(super) struct Cost {
    path: String,
    bytes: u64,
    flops: u64,
}

pub(super) fn costs(inventory: &Inventory) -> Vec<Cost> {
    let mut by_owner = IndexMap::<usize, Cost>::default();
    for item in inventory.items.iter().filter(|item| item.bytes > 0 || item.flops > 0) {
        let empty = || Cost { path: inventory.items[item.owner].path.to_string(), bytes: 0, flops: 0 };
        let cost = by_owner.entry(item.owner).or_insert_with(empty);
        cost.bytes = cost.bytes.saturating_add(item.bytes);
        cost.flops = cost.flops.saturating_add(item.flops);
    }
    by_owner.into_values().collect()
}

/// A scope's cost before and after.
pub(super) struct Row {
    pub name: String,
    pub bytes: [u64; 2],
    pub flops: [u64; 2],
}

#[derive(Clone, Copy)]
struct Entry<'a> {
    cost: &'a Cost,
    /// 0 before and 1 after.
    side: usize,
    /// Of its graph's bytes and FLOPs together.
    share: f64,
}

/// The costliest scopes first, and all others in a last row.
pub(super) fn rows(sides: [&[Cost]; 2]) -> Vec<Row> {
    let mut entries = Vec::new();
    for (side, costs) in sides.into_iter().enumerate() {
        let total = |measure: fn(&Cost) -> u64| costs.iter().map(|cost| measure(cost) as f64).sum::<f64>().max(1.0);
        let (bytes, flops) = (total(|cost| cost.bytes), total(|cost| cost.flops));
        let share = |cost: &Cost| cost.bytes as f64 / bytes + cost.flops as f64 / flops;
        entries.extend(costs.iter().map(|cost| Entry { cost, side, share: share(cost) }));
    }
    let mut scopes = join_stems(open_large_scopes(&entries));
    scopes.sort_by_cached_key(|(_, entries)| std::cmp::Reverse(share(entries).to_bits()));
    if scopes.len() > MOST_ROWS {
        let rest = scopes.split_off(MOST_ROWS - 1);
        scopes.push((plural(rest.len(), "other"), rest.into_iter().flat_map(|(_, entries)| entries).collect()));
    }
    let row = |(name, entries): (String, Vec<Entry>)| {
        let sums = |measure: fn(&Cost) -> u64| {
            let on = |side| entries.iter().filter(move |entry| entry.side == side);
            [0, 1].map(|side| on(side).map(|entry| measure(entry.cost)).fold(0, u64::saturating_add))
        };
        Row { name, bytes: sums(|cost| cost.bytes), flops: sums(|cost| cost.flops) }
    };
    scopes.into_iter().map(row).collect()
}

fn share(entries: &[Entry]) -> f64 {
    entries.iter().map(|entry| entry.share).sum()
}

fn open_large_scopes<'a>(entries: &[Entry<'a>]) -> Vec<(&'a str, Vec<Entry<'a>>)> {
    let (least, mut opened) = (share(entries) * LARGE_SHARE, 0);
    let (mut pending, mut scopes) = (parts(entries), Vec::new());
    while let Some((name, entries)) = pending.pop() {
        let inner = if opened < MOST_OPENED && share(&entries) > least { parts(&entries) } else { Vec::new() };
        // A layer's own nodes are left together: a rewrite moves their cost from one to another.
        let is_scope = |(name, entries): &(&str, Vec<Entry>)| entries.iter().any(|it| it.cost.path != *name);
        if inner.len() > 1 && inner.iter().any(is_scope) {
            opened += 1;
            pending.extend(inner);
        } else {
            scopes.push((name, entries));
        }
    }
    scopes.reverse();
    scopes
}

fn parts<'a>(entries: &[Entry<'a>]) -> Vec<(&'a str, Vec<Entry<'a>>)> {
    let scope = names::common_scope(entries.iter().map(|entry| entry.cost.path.as_str()));
    let mut parts = IndexMap::<&str, Vec<Entry>>::default();
    for entry in entries {
        parts.entry(names::child(&entry.cost.path, scope)).or_default().push(*entry);
    }
    parts.into_iter().collect()
}

/// Where there are too many rows, those that start with the same words become one, such as `conv2_block*`.
fn join_stems<'a>(scopes: Vec<(&'a str, Vec<Entry<'a>>)>) -> Vec<(String, Vec<Entry<'a>>)> {
    for words in (1..=names::MOST_WORDS).rev().take_while(|_| scopes.len() > MOST_ROWS) {
        let mut by_stem = IndexMap::<&str, Vec<usize>>::default();
        for (place, (name, _)) in scopes.iter().enumerate() {
            by_stem.entry(names::stem(name, words)).or_default().push(place);
        }
        if (FEWEST_STEMS..=MOST_ROWS).contains(&by_stem.len()) {
            let join = |places: Vec<usize>| {
                let start = names::common_start(places.iter().map(|&place| scopes[place].0));
                let name = format!("{start}{}", if places.len() > 1 { "*" } else { "" });
                (name, places.iter().flat_map(|&place| scopes[place].1.iter().copied()).collect())
            };
            return by_stem.into_values().map(join).collect();
        }
    }
    scopes.into_iter().map(|(name, entries)| (name.to_owned(), entries)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn table(before: &[(String, u64, u64)], after: &[(String, u64, u64)]) -> Vec<String> {
        let cost =
            |(path, bytes, flops): &(String, u64, u64)| Cost { path: path.clone(), bytes: *bytes, flops: *flops };
        let [before, after] = [before, after].map(|costs| costs.iter().map(cost).collect::<Vec<_>>());
        rows([&before, &after]).iter().map(|row| format!("{} {:?} {:?}", row.name, row.bytes, row.flops)).collect()
    }

    #[test]
    fn large_scopes_are_opened_down_to_layers() {
        let cost = |path: &str, bytes, flops| (path.to_owned(), bytes, flops);
        let before =
            [cost("net/a/conv", 10, 5), cost("net/b/conv", 80, 50), cost("net/b/norm", 8, 0), cost("top", 2, 0)];
        let after = [cost("net/a/conv", 10, 5), cost("net/b/conv", 80, 50), cost("net/b/bias", 2, 0)];
        assert_eq!(table(&before, &after), ["net/b [88, 82] [50, 50]", "net/a [10, 10] [5, 5]", "top [2, 0] [0, 0]"]);
    }

    #[test]
    fn many_rows_are_joined_and_nothing_is_lost() {
        let staged: Vec<_> =
            (0..40).map(|layer| (format!("stage{}_layer{}/w", layer / 10, layer % 10), 1, 2)).collect();
        assert_eq!(table(&staged, &[])[..2], ["stage0_layer* [10, 0] [20, 0]", "stage1_layer* [10, 0] [20, 0]"]);
        let flat: Vec<_> = (0..40).map(|layer| (format!("n{layer}"), 1, 2)).collect();
        assert_eq!(table(&flat, &flat)[MOST_ROWS - 1], "25 others [25, 25] [50, 50]");
    }
}
