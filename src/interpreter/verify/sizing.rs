//! Chooses the ranks and sizes that a graph leaves open, so that its nodes take them.

use std::ops::Range;

use super::probe::{Probe, Refusal, Slot};
use crate::Result;
use crate::graph::Graph;
use crate::support::{IndexSet, interrupt};
use crate::tensor::Shape;

/// The sizes of each slot.
pub(super) type Sizing = Vec<Vec<usize>>;

/// In the order of preference. Video has five axes.
pub(super) const RANKS: [usize; 6] = [2, 3, 4, 1, 5, 0];
/// The sides of the images that networks are as a rule made for.
const COMMON_SIZES: [usize; 23] =
    [4, 8, 14, 16, 24, 28, 32, 48, 64, 96, 112, 128, 160, 192, 224, 227, 256, 299, 320, 384, 416, 512, 640];
/// No input is made larger than this to suit a reader.
const MOST_ELEMENTS: usize = 1 << 24;
/// No more of the sizes that meet at a node are tried.
const MOST_SIZES: usize = 12;

/// What to choose where the graph allows it.
#[derive(Clone, Copy)]
pub(super) struct Wish {
    pub batch: usize,
    /// Of axis 1.
    pub size: usize,
    /// What each later axis adds to that.
    pub step: usize,
    /// `None` leaves the choice to [`RANKS`].
    pub rank: Option<usize>,
}

impl Wish {
    fn sizes(self, shape: &Shape) -> Vec<usize> {
        let open = |axis: usize| if axis == 0 { self.batch } else { self.size.saturating_add(self.step * (axis - 1)) };
        shape.dims().unwrap_or_default().iter().enumerate().map(|(axis, size)| size.unwrap_or(open(axis))).collect()
    }
}

/// Axes that change together, each as a slot and an axis.
type Group = Vec<(usize, usize)>;

#[derive(Clone, Copy)]
enum Change {
    To(usize),
    /// By a fraction.
    Scale(usize, usize),
}

impl Change {
    fn applied(self, size: usize) -> Option<usize> {
        match self {
            Self::To(new) => Some(new),
            Self::Scale(by, over) => size.checked_mul(by).filter(|it| it.is_multiple_of(over)).map(|it| it / over),
        }
    }
}

pub(super) struct Sizer {
    declared: Vec<Shape>,
    /// `None` if nothing is open.
    probe: Option<Probe>,
}

impl Sizer {
    pub fn new(graph: &Graph, needed: &[bool], slots: &[Slot]) -> Self {
        let is_open = slots.iter().any(|slot| slot.shape.sizes().is_none());
        let declared = slots.iter().map(|slot| slot.shape.clone()).collect();
        Self { declared, probe: is_open.then(|| Probe::new(graph, needed, slots)) }
    }

    pub fn declared(&self) -> &[Shape] {
        &self.declared
    }

    /// The sizes nearest to the wish that the graph seems to take, and then those of the wish itself, since only a run
    /// can tell. Sizes that `tried` has already are the last resort.
    pub fn candidates(&mut self, wish: Wish, tried: Option<&Sizing>) -> Result<Vec<Sizing>> {
        let mut shapes = self.declared.clone();
        let wished = |shapes: &[Shape]| -> Sizing { shapes.iter().map(|shape| wish.sizes(shape)).collect() };
        let Some(probe) = &mut self.probe else { return Ok(vec![wished(&shapes)]) };
        choose_ranks(probe, &mut shapes, wish.rank);
        if shapes.iter().any(|shape| shape.dims().unwrap_or_default().iter().skip(1).any(Option::is_none)) {
            probe.fill_in_channels(&mut shapes);
        }
        let mut candidates = vec![fitted(probe, &shapes, wished(&shapes), wish.size, tried)?, wished(&shapes)];
        candidates.dedup();
        Ok(candidates)
    }
}

/// How far the shapes get. Those that get through compare as the greatest.
fn progress(refusal: Option<&Refusal>) -> (bool, Vec<usize>) {
    (refusal.is_none(), refusal.map(|refusal| refusal.progress.clone()).unwrap_or_default())
}

fn choose_ranks(probe: &mut Probe, shapes: &mut [Shape], wished: Option<usize>) {
    let of_rank = |rank| Shape::new(std::iter::repeat_n(None, rank));
    // An input that may be a scalar is chosen last: beside one that has axes, it is as a rule a setting.
    for takes_scalars in [false, true] {
        for slot in 0..shapes.len() {
            if shapes[slot].rank().is_some() {
                continue;
            }
            let is_setting = shapes.iter().any(|shape| shape.rank() > Some(0));
            let reach = RANKS.map(|rank| {
                shapes[slot] = of_rank(rank);
                progress(probe.refusal(shapes).as_ref())
            });
            let furthest = reach.iter().max();
            let best: Vec<_> =
                RANKS.into_iter().zip(&reach).filter(|it| Some(it.1) == furthest).map(|it| it.0).collect();
            let preferred = wished.into_iter().chain(is_setting.then_some(0)).find(|rank| best.contains(rank));
            let is_due = takes_scalars || !best.contains(&0);
            shapes[slot] = if is_due { of_rank(preferred.unwrap_or(best[0])) } else { Shape::UNKNOWN };
        }
    }
}

/// Makes the change that gets furthest, until every node takes its inputs or no change helps.
fn fitted(
    probe: &mut Probe,
    shapes: &[Shape],
    mut sizing: Sizing,
    near: usize,
    tried: Option<&Sizing>,
) -> Result<Sizing> {
    let ask = |probe: &mut Probe, sizing: &Sizing| {
        probe.refusal(&sizing.iter().map(|sizes| Shape::known(sizes)).collect::<Vec<_>>())
    };
    let mut refusal = ask(probe, &sizing);
    while let Some(stuck) = &refusal {
        let (before, neighbours) = (progress(Some(stuck)), neighbours(shapes, &sizing, stuck, near, tried));
        for neighbour in neighbours {
            interrupt::check()?;
            let next = ask(probe, &neighbour);
            if probe.is_spent() {
                return Ok(sizing);
            }
            if progress(next.as_ref()) > progress(refusal.as_ref()) {
                (sizing, refusal) = (neighbour, next);
            }
            if refusal.is_none() {
                break;
            }
        }
        if progress(refusal.as_ref()) == before {
            break;
        }
    }
    Ok(sizing)
}

/// The sizings that one change leads to, the likeliest first.
fn neighbours(shapes: &[Shape], sizing: &Sizing, stuck: &Refusal, near: usize, tried: Option<&Sizing>) -> Vec<Sizing> {
    let met: Vec<_> = stuck.sizes.iter().copied().collect::<IndexSet<_>>().into_iter().take(MOST_SIZES).collect();
    let mut common = COMMON_SIZES;
    common.sort_by_key(|&size| (size < near, size.abs_diff(near)));
    let ratios = met.iter().flat_map(|&by| met.iter().map(move |&over| (by, over)));
    let ratios = ratios.filter(|&(by, over)| by.is_multiple_of(over) || over.is_multiple_of(by));
    // A size of 1 comes last, since it broadcasts and so gets past nodes that it does not suit.
    let changes = (met.iter().copied().map(Change::To))
        .chain(ratios.map(|(by, over)| Change::Scale(by, over)))
        .chain(common.into_iter().chain([1]).map(Change::To));

    let (groups, batches) = groups(shapes);
    let mut found = IndexSet::default();
    let mut add = |group: &Group, change: Change| {
        let mut changed = sizing.clone();
        for &(slot, axis) in group {
            changed[slot][axis] = change.applied(sizing[slot][axis]).filter(|&size| size > 0)?;
            let count = Shape::known(&changed[slot]).element_count()?;
            (count <= MOST_ELEMENTS).then_some(())?;
        }
        (changed != *sizing).then(|| found.insert(changed))
    };
    for change in changes {
        groups.iter().for_each(|group| _ = add(group, change));
    }
    for size in std::iter::once(1).chain(met) {
        batches.iter().for_each(|group| _ = add(group, Change::To(size)));
    }
    let mut found = Vec::from_iter(found);
    if let Some(tried) = tried {
        found.sort_by_cached_key(|new| {
            groups.iter().flatten().any(|&(slot, axis)| {
                new[slot][axis] != sizing[slot][axis] && tried[slot].get(axis) == Some(&new[slot][axis])
            })
        });
    }
    found
}

/// The open axes that may have to change together: first those after the batch, and then the batches.
fn groups(shapes: &[Shape]) -> (IndexSet<Group>, IndexSet<Group>) {
    let open = |slots: Range<usize>, axes: Range<usize>| -> Group {
        let all = slots.flat_map(|slot| axes.clone().map(move |axis| (slot, axis)));
        all.filter(|&(slot, axis)| shapes[slot].dims().and_then(|dims| dims.get(axis)) == Some(&None)).collect()
    };
    let (mut groups, mut batches) = (IndexSet::default(), IndexSet::default());
    // Each input alone, and then all of them alike.
    for slots in (0..shapes.len()).map(|slot| slot..slot + 1).chain(std::iter::once(0..shapes.len())) {
        let rank = shapes[slots.clone()].iter().filter_map(Shape::rank).max().unwrap_or(0);
        let singles = (1..rank).rev().map(|axis| axis..axis + 1);
        // The sides of an image, with its channels last or first.
        let sides = [1..rank.saturating_sub(1), 2..rank, 1..rank];
        groups.extend(sides.into_iter().chain(singles).map(|axes| open(slots.clone(), axes)));
        batches.insert(open(slots, 0..1));
    }
    (groups, batches)
}
