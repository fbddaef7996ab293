use std::fmt;

use smallvec::SmallVec;

use super::Size;
use crate::tensor::Shape;

/// A [`Shape`] whose sizes may be formulas. The rank may be unknown.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub(crate) struct Sizes(Option<SmallVec<[Size; 4]>>);

impl Sizes {
    pub const UNKNOWN: Self = Self(None);

    pub fn new(axes: impl IntoIterator<Item = Size>) -> Self {
        Self(Some(axes.into_iter().collect()))
    }

    /// These axes, one stretch after another.
    pub fn joined(parts: &[&[Size]]) -> Self {
        Self::new(parts.iter().copied().flatten().cloned())
    }

    /// The size of each axis, if the rank is known.
    pub fn axes(&self) -> Option<&[Size]> {
        self.0.as_deref()
    }

    pub fn rank(&self) -> Option<usize> {
        self.axes().map(<[Size]>::len)
    }

    /// Unknown if there is no such axis.
    pub fn size(&self, axis: usize) -> Size {
        self.axes().and_then(|axes| axes.get(axis)).cloned().unwrap_or_default()
    }

    /// The shape with only the numbers.
    pub fn shape(&self) -> Shape {
        self.axes().map_or(Shape::UNKNOWN, |axes| Shape::new(axes.iter().map(Size::known)))
    }

    pub fn map(&self, change: impl FnMut(&Size) -> Size) -> Self {
        Self(self.axes().map(|axes| axes.iter().map(change).collect()))
    }

    /// What holds of a tensor that has both shapes; `None` if they contradict each other.
    pub fn merge(&self, other: &Self) -> Option<Self> {
        match (self.axes(), other.axes()) {
            (None, _) => Some(other.clone()),
            (_, None) => Some(self.clone()),
            (Some(ours), Some(theirs)) if ours.len() != theirs.len() => None,
            (Some(ours), Some(theirs)) => ours.iter().zip(theirs).map(|(a, b)| a.merge(b)).collect(),
        }
    }

    /// What holds of a tensor that has either shape.
    pub fn common(&self, other: &Self) -> Self {
        match (self.axes(), other.axes()) {
            (Some(ours), Some(theirs)) if ours.len() == theirs.len() => {
                ours.iter().zip(theirs).map(|(a, b)| a.common(b)).collect()
            }
            _ => Self::UNKNOWN,
        }
    }

    /// The shape that the two broadcast to. `None` if they cannot.
    pub fn broadcast(&self, other: &Self) -> Option<Self> {
        let (Some(ours), Some(theirs)) = (self.axes(), other.axes()) else { return Some(Self::UNKNOWN) };
        let (longer, shorter) = if ours.len() >= theirs.len() { (ours, theirs) } else { (theirs, ours) };
        let (leading, aligned) = longer.split_at(longer.len() - shorter.len());
        let aligned = aligned.iter().zip(shorter).map(|(a, b)| a.broadcast(b));
        leading.iter().cloned().map(Some).chain(aligned).collect()
    }

    /// Whether the two are the same shape in every run.
    pub fn is_same(&self, other: &Self) -> bool {
        self == other && self.axes().is_some_and(|axes| !axes.iter().any(Size::is_unknown))
    }
}

impl FromIterator<Size> for Sizes {
    fn from_iter<I: IntoIterator<Item = Size>>(axes: I) -> Self {
        Self::new(axes)
    }
}

impl From<Shape> for Sizes {
    fn from(shape: Shape) -> Self {
        Self(shape.dims().map(|dims| dims.iter().map(|&dim| dim.into()).collect()))
    }
}

/// `[batch,224,224,3]`, or `<unknown>`.
impl fmt::Display for Sizes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Some(axes) = self.axes() else { return f.write_str("<unknown>") };
        write!(f, "[{}]", axes.iter().map(Size::to_string).collect::<Vec<_>>().join(","))
    }
}

impl fmt::Debug for Sizes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
