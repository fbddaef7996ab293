//! A value seen as another with its axes in a different order, or with other axes of size 1.

use smallvec::SmallVec;

use crate::program::{Axes, Dims, Size, Term};

/// For each axis of one tensor, the axis of another that it is. `None` for one of size 1 that the other lacks.
pub(super) type Picks = SmallVec<[Option<usize>; 4]>;

#[derive(Clone)]
pub(super) struct View<'b> {
    pub source: Term<'b>,
    /// The source's other axes have size 1.
    pub axes: Picks,
    /// Whether the source is laid out as it is for the sake of an op on images.
    pub is_image: bool,
}

impl<'b> View<'b> {
    pub fn plain(source: Term<'b>) -> Self {
        Self { source, axes: (0..source.rank()).map(Some).collect(), is_image: false }
    }

    pub fn is_plain(&self) -> bool {
        self.axes == Self::plain(self.source).axes
    }

    /// Whether computing the value moves elements.
    pub fn moves_elements(&self) -> bool {
        !self.axes.iter().flatten().filter(|&&axis| self.source.known(axis) != Some(1)).is_sorted()
    }

    /// The view whose axes are these of this one.
    pub fn picked(&self, picks: &[Option<usize>]) -> Self {
        Self { axes: picks.iter().map(|pick| self.axes[(*pick)?]).collect(), ..self.clone() }
    }

    /// With leading axes of size 1 up to this rank, as broadcasting adds them.
    pub fn with_rank(mut self, rank: usize) -> Self {
        self.axes.insert_many(0, std::iter::repeat_n(None, rank.saturating_sub(self.axes.len())));
        self
    }

    /// For each axis of the source, the axis of the value that it is.
    pub fn frame(&self) -> Picks {
        (0..self.source.rank()).map(|axis| self.axes.iter().position(|&pick| pick == Some(axis))).collect()
    }

    /// The same axes of another source, which lacks these axes of ours.
    pub fn without(&self, source: Term<'b>, dropped: &[usize]) -> Self {
        let moved = |pick: &Option<usize>| {
            let axis = pick.filter(|axis| !dropped.contains(axis))?;
            Some(axis - dropped.iter().filter(|&&gone| gone < axis).count())
        };
        Self { source, axes: self.axes.iter().map(moved).collect(), is_image: self.is_image }
    }

    /// Computes the value.
    pub fn term(&self) -> Term<'b> {
        let (source, before) = (self.source, self.source.dims());
        let dims: Dims = self.axes.iter().map(|pick| pick.map_or(Size::ONE, |axis| before[axis].clone())).collect();
        if !self.moves_elements()
            && let Some(reshaped) = source.plainly_reshaped(&dims)
        {
            return reshaped;
        }
        // The source's spare axes stand in for those that it lacks, as far as they go.
        let mut spare = (0..before.len()).filter(|&axis| !self.axes.contains(&Some(axis)));
        let picks: Picks = self.axes.iter().map(|pick| pick.or_else(|| spare.next())).collect();
        let spare: Axes = spare.collect();
        let squeezed = Self { axes: picks, ..self.clone() }.without(source.squeeze(&spare), &spare);
        let added: Axes = (0..dims.len()).filter(|&axis| squeezed.axes[axis].is_none()).collect();
        squeezed.source.transpose(&squeezed.axes.iter().flatten().copied().collect::<Axes>()).unsqueeze(&added)
    }
}

/// Which axis of `from` each of `to` is, if the two differ only in axes of size 1.
pub(super) fn unit_reshape(from: &[Size], to: &[Size]) -> Option<Picks> {
    let (mut picks, mut next) = (Picks::new(), 0);
    for size in to {
        while *size != Size::ONE && from.get(next) == Some(&Size::ONE) {
            next += 1;
        }
        if from.get(next) == Some(size) {
            picks.push(Some(next));
            next += 1;
        } else if *size == Size::ONE {
            picks.push(None);
        } else {
            return None;
        }
    }
    from[next..].iter().all(|size| *size == Size::ONE).then_some(picks)
}

/// Cuts the axes of `from` and `to` that are not of size 1 into the smallest groups that hold the same elements.
pub(super) fn reshape_groups(from: &[Size], to: &[Size]) -> Option<Vec<(Axes, Axes)>> {
    let long = |dims: &[Size]| (0..dims.len()).filter(|&axis| dims[axis] != Size::ONE).collect::<Vec<_>>();
    let (from_axes, to_axes) = (long(from), long(to));
    let count = |dims: &[Size], axes: &[usize]| Size::product(axes.iter().map(|&axis| &dims[axis]));
    let (mut groups, mut ours, mut theirs) = (Vec::new(), &from_axes[..], &to_axes[..]);
    while !ours.is_empty() || !theirs.is_empty() {
        let mut lengths = (1..=ours.len()).flat_map(|a| (1..=theirs.len()).map(move |b| (a, b)));
        let (a, b) = lengths.find(|&(a, b)| count(from, &ours[..a]).is_same(&count(to, &theirs[..b])))?;
        groups.push((ours[..a].into(), theirs[..b].into()));
        (ours, theirs) = (&ours[a..], &theirs[b..]);
    }
    Some(groups)
}
