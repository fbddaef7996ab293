use std::fmt;
use std::str::FromStr;

use smallvec::SmallVec;
use tensorflow_protos::{TensorShapeProto, tensor_shape_proto};

use super::TensorError;
use crate::support::limits;

/// The size of one dimension, if it is known.
pub type Dim = Option<usize>;

/// What is known of a tensor's shape: perhaps not even the rank.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct Shape(Option<SmallVec<[Dim; 4]>>);

impl Shape {
    /// A shape of unknown rank.
    pub const UNKNOWN: Self = Self(None);

    /// A shape of known rank.
    pub fn new(dims: impl IntoIterator<Item = Dim>) -> Self {
        Self(Some(dims.into_iter().collect()))
    }

    /// A fully known shape.
    pub fn known(sizes: &[usize]) -> Self {
        Self::new(sizes.iter().copied().map(Some))
    }

    /// The dimensions, if the rank is known.
    pub fn dims(&self) -> Option<&[Dim]> {
        self.0.as_deref()
    }

    /// The number of dimensions, if known.
    pub fn rank(&self) -> Option<usize> {
        self.dims().map(<[Dim]>::len)
    }

    /// The size along `axis`, if there is such an axis and its size is known.
    pub fn dim(&self, axis: usize) -> Dim {
        *self.dims()?.get(axis)?
    }

    /// All sizes, if all are known.
    pub fn sizes(&self) -> Option<Vec<usize>> {
        self.dims()?.iter().copied().collect()
    }

    /// The number of elements, if it is known and does not overflow.
    pub fn element_count(&self) -> Option<usize> {
        self.dims()?.iter().try_fold(1, |count: usize, &dim| count.checked_mul(dim?))
    }

    /// What holds of a tensor that has both shapes; `None` if they contradict each other.
    pub(crate) fn merge(&self, other: &Self) -> Option<Self> {
        let (Some(ours), Some(theirs)) = (self.dims(), other.dims()) else {
            return Some(if self.0.is_some() { self } else { other }.clone());
        };
        let pairs = || ours.iter().zip(theirs);
        let agree = ours.len() == theirs.len() && pairs().all(|(a, b)| a.is_none() || b.is_none() || a == b);
        agree.then(|| Self::new(pairs().map(|(a, b)| a.or(*b))))
    }

    /// What holds of a tensor that has either shape.
    pub(crate) fn common(&self, other: &Self) -> Self {
        match (self.dims(), other.dims()) {
            (Some(ours), Some(theirs)) if ours.len() == theirs.len() => {
                Self::new(ours.iter().zip(theirs).map(|(a, b)| if a == b { *a } else { None }))
            }
            _ => Self::UNKNOWN,
        }
    }

    pub(crate) fn from_proto(proto: &TensorShapeProto) -> Self {
        if proto.unknown_rank || proto.dim.len() > limits::RANK {
            return Self::UNKNOWN;
        }
        Self::new(proto.dim.iter().map(|dim| usize::try_from(dim.size).ok()))
    }

    pub(crate) fn to_proto(&self) -> TensorShapeProto {
        let dim = |dim: &Dim| tensor_shape_proto::Dim { size: dim.map_or(-1, |size| size as i64), name: String::new() };
        TensorShapeProto { dim: self.dims().unwrap_or(&[]).iter().map(dim).collect(), unknown_rank: self.0.is_none() }
    }
}

/// `[?,224,224,3]`, or `<unknown>`, as TensorFlow prints them.
impl fmt::Display for Shape {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Some(dims) = self.dims() else { return f.write_str("<unknown>") };
        let dims: Vec<_> = dims.iter().map(|dim| dim.map_or("?".into(), |size| size.to_string())).collect();
        write!(f, "[{}]", dims.join(","))
    }
}

impl fmt::Debug for Shape {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// Sizes between commas, perhaps in brackets. `-1`, `?` or `None` is an unknown size; no sizes make a scalar.
impl FromStr for Shape {
    type Err = TensorError;

    fn from_str(text: &str) -> Result<Self, TensorError> {
        let dim = |word: &str| match (word.trim(), word.trim().parse::<i64>()) {
            ("-1" | "?" | "None", _) => Ok(None),
            (_, Ok(size @ 0..)) => Ok(Some(size as usize)),
            _ => fail!("`{text}` is not a shape such as \"1,224,224,3\", with -1 for an unknown size"),
        };
        let sizes = text.trim().trim_start_matches(['[', '(']).trim_end_matches([']', ')']).trim();
        let dims = sizes.split_terminator(',').map(dim).collect::<Result<Vec<_>, TensorError>>()?;
        ensure!(dims.len() <= limits::RANK, "a shape has at most {} dimensions", limits::RANK);
        Ok(Self::new(dims))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shape(text: &str) -> Shape {
        text.parse().unwrap()
    }

    #[test]
    fn parses_as_people_type() {
        for text in ["-1,3", "?, 3", "(None, 3)", "[-1, 3,]"] {
            assert_eq!(shape(text), Shape::new([None, Some(3)]), "{text}");
        }
        assert_eq!(shape(""), Shape::known(&[]));
        assert!("-2".parse::<Shape>().is_err() && "1,,2".parse::<Shape>().is_err());
    }

    #[test]
    fn merge_learns_and_common_forgets() {
        assert_eq!(shape("?,3").merge(&shape("2,?")), Some(shape("2,3")));
        assert_eq!(shape("?,3").merge(&shape("2,4")), None);
        assert_eq!(shape("2,3").common(&shape("2,4")), shape("2,?"));
        assert_eq!(shape("2").common(&shape("2,4")), Shape::UNKNOWN);
    }
}
