//! Sums the edges between two boxes up as one arrow.

use super::diagram::Ends;
use super::labels;
use super::region::{Region, Subject};
use crate::ops::Sizes;
use crate::support::{HashSet, IndexMap};

/// More arrows than this for each box cannot be followed by eye.
const MOST_ARROWS_PER_BOX: usize = 3;
/// A flag that goes to more boxes has no arrows. Their colour shows what it controls.
const MOST_FLAG_ARROWS: usize = 3;

#[derive(Debug, Clone)]
pub(super) struct Arrow {
    pub from: usize,
    pub to: usize,
    pub carries: Carries,
    /// A shape, if one is known, and how many tensors there are besides.
    pub label: String,
}

/// What matters most comes first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) enum Carries {
    Data,
    Flag,
    Control,
}

struct Bundle<'a> {
    carries: Carries,
    /// The source and output of each tensor of data.
    tensors: HashSet<(usize, u32)>,
    /// Of the tensor with most axes.
    shape: Option<&'a Sizes>,
}

/// The arrows, and how many more there was no room for.
pub(super) fn between(region: &Region, ends: &Ends, box_count: usize) -> (Vec<Arrow>, usize) {
    let mut arrows: Vec<_> = bundles(region, ends).into_iter().map(|((from, to), it)| it.arrow(from, to)).collect();
    if !matches!(region.subject, Subject::Around(_)) {
        let mut flag_arrows = vec![0; box_count];
        arrows.iter().filter(|arrow| arrow.carries == Carries::Flag).for_each(|arrow| flag_arrows[arrow.from] += 1);
        arrows.retain(|arrow| arrow.carries != Carries::Flag || flag_arrows[arrow.from] <= MOST_FLAG_ARROWS);
    }
    let left_out = arrows.len().saturating_sub(MOST_ARROWS_PER_BOX * box_count);
    arrows.sort_by_key(|arrow| (arrow.carries, arrow.from.abs_diff(arrow.to)));
    arrows.truncate(arrows.len() - left_out);
    arrows.sort_by_key(|arrow| (arrow.to, arrow.from));
    (arrows, left_out)
}

fn bundles<'a>(region: &Region<'a>, ends: &Ends) -> IndexMap<(usize, usize), Bundle<'a>> {
    let mut bundles = IndexMap::default();
    for (index, item) in region.inventory.items.iter().enumerate() {
        let Some(to) = ends.to[index] else { continue };
        for edge in item.edges.iter().filter(|edge| region.shows(index) || region.shows(edge.source)) {
            let Some(from) = ends.from[edge.source].filter(|&from| from != to) else { continue };
            let empty = || Bundle { carries: Carries::Control, tensors: HashSet::default(), shape: None };
            let bundle = bundles.entry((from, to)).or_insert_with(empty);
            let Some(tensor) = edge.tensor else { continue };
            if region.item(edge.source).flag.is_some() {
                bundle.carries = bundle.carries.min(Carries::Flag);
                continue;
            }
            bundle.carries = Carries::Data;
            bundle.tensors.insert((edge.source, tensor.output));
            let shape = &region.inventory.shapes[tensor.shape as usize];
            if shape.rank() > bundle.shape.and_then(Sizes::rank) {
                bundle.shape = Some(shape);
            }
        }
    }
    bundles
}

impl Bundle<'_> {
    fn arrow(self, from: usize, to: usize) -> Arrow {
        let label = match (self.shape, self.tensors.len()) {
            (None, 0 | 1) => String::new(),
            (None, count) => format!("{count} tensors"),
            (Some(shape), 1) => labels::shape(shape),
            (Some(shape), count) => format!("{} +{}", labels::shape(shape), count - 1),
        };
        Arrow { from, to, carries: self.carries, label }
    }
}
