//! Feature crosses: in each row, every way to take one value from each feature, joined or hashed.

use std::ops::Range;

use bytes::Bytes;

use super::{Sparse, ragged_as_sparse, row_ranges, sparse_facts, splits_of};
use crate::ops::declare::require;
use crate::ops::text::Texts;
use crate::ops::text::hash::{chain_hashes, fast_hash, strong_hash};
use crate::ops::{Attr, Call, Fact, Semantics};
use crate::tensor::{DType, Shape, Tensor, TensorResult, checked_len};

pub(in crate::ops) const OPS: &[Semantics] = &[
    Semantics::new(
        "SparseCross",
        |_| Some(sparse_facts(Some(2))),
        |call| {
            let (features, internal) = (sparse_then_dense(call, 0)?, call.op.required("internal_type", Attr::dtype)?);
            let is_taken = |feature: &Feature| [DType::STRING, internal].contains(&feature.values.dtype());
            ensure!(features.iter().all(is_taken), "a feature is neither text nor of the `internal_type`");
            let crosses = Crosses::new(features)?;
            ragged_as_sparse(crosses.as_attrs_say(call)?, &crosses.lengths)
        },
    ),
    Semantics::new(
        "SparseCrossV2",
        |_| Some(sparse_facts(Some(2))),
        |call| {
            let crosses = Crosses::new(sparse_then_dense(call, 1)?)?;
            ragged_as_sparse(crosses.joined(&call.scalar_string(call.inputs.len() - 1)?)?, &crosses.lengths)
        },
    ),
    Semantics::new("SparseCrossHashed", |_| Some(sparse_facts(Some(2))), salted_cross),
    Semantics::new("RaggedCross", |_| Some(vec![Fact::shaped(Shape::new([None])); 2]), ragged_cross),
];

const USUAL_SEPARATOR: &[u8] = b"_X_";

struct Feature<'a> {
    values: &'a Tensor,
    rows: Vec<Range<usize>>,
    is_dense: bool,
}

impl<'a> Feature<'a> {
    fn dense(values: &'a Tensor) -> TensorResult<Self> {
        let &[rows, width] = values.dims() else { fail!("a dense feature must be a matrix") };
        checked_len(DType::STRING, &[rows])?;
        Ok(Self { values, rows: (0..rows).map(|row| row * width..(row + 1) * width).collect(), is_dense: true })
    }

    /// Feature `index` of those whose indices, values and shapes follow each other in `parts`.
    fn sparse(parts: &'a [Tensor], index: usize) -> TensorResult<Self> {
        let count = parts.len() / 3;
        let sparse = Sparse::new(&parts[index], &parts[count + index], &parts[2 * count + index])?;
        let row_numbers: Vec<_> = sparse.points().map(|point| point[0]).collect();
        ensure!(sparse.dims.len() == 2 && row_numbers.is_sorted(), "a sparse feature must be a matrix, sorted by row");
        let start = |row: usize| row_numbers.partition_point(|&number| number < row);
        let rows = (0..checked_len(DType::STRING, &sparse.dims[..1])?).map(|row| start(row)..start(row + 1));
        Ok(Self { values: sparse.values, rows: rows.collect(), is_dense: false })
    }

    fn ragged(values: &'a Tensor, splits: &Tensor) -> TensorResult<Self> {
        Ok(Self { values, rows: row_ranges(splits, values.len())?, is_dense: false })
    }

    fn words(&self) -> TensorResult<Vec<Bytes>> {
        if let Ok(strings) = self.values.values::<Bytes>() {
            return Ok(strings.to_vec());
        }
        Ok(self.values.to_i64s()?.into_iter().map(|number| number.to_string().into()).collect())
    }

    fn hashes(&self, of_string: impl Fn(&[u8]) -> u64, of_number: impl Fn(i64) -> u64) -> TensorResult<Vec<u64>> {
        if let Ok(strings) = self.values.values::<Bytes>() {
            return Ok(strings.iter().map(|string| of_string(string)).collect());
        }
        Ok(self.values.to_i64s()?.into_iter().map(of_number).collect())
    }
}

struct Crosses<'a> {
    features: Vec<Feature<'a>>,
    /// For each cross, the position of a value in each feature.
    choices: Vec<usize>,
    /// The number of crosses in each row.
    lengths: Vec<usize>,
}

impl<'a> Crosses<'a> {
    fn new(features: Vec<Feature<'a>>) -> TensorResult<Self> {
        let Some(rows) = features.first().map(|first| first.rows.len()) else { fail!("there is nothing to cross") };
        ensure!(
            features.iter().all(|feature| feature.rows.len() == rows),
            "the features differ in their number of rows"
        );
        let (mut choices, mut lengths) = (Vec::new(), Vec::new());
        for row in 0..rows {
            let ranges: Vec<_> = features.iter().map(|feature| &feature.rows[row]).collect();
            let length = ranges.iter().map(|range| range.len()).fold(1, usize::saturating_mul);
            checked_len(DType::INT64, &[length.saturating_mul(ranges.len()).saturating_add(choices.len())])?;
            for cross in 0..length {
                // The last feature changes fastest.
                let mut period = length;
                for range in &ranges {
                    period /= range.len();
                    choices.push(range.start + cross / period % range.len());
                }
            }
            lengths.push(length);
        }
        Ok(Self { features, choices, lengths })
    }

    fn each(&self) -> impl ExactSizeIterator<Item = &[usize]> {
        self.choices.chunks(self.features.len())
    }

    fn joined(&self, separator: &[u8]) -> TensorResult<Tensor> {
        let words = self.features.iter().map(Feature::words).collect::<TensorResult<Vec<_>>>()?;
        let mut texts = Texts::default();
        for cross in self.each() {
            let parts: Vec<_> = words.iter().zip(cross).map(|(words, &choice)| &words[choice][..]).collect();
            texts.push_joined(&parts, separator)?;
        }
        texts.into_tensor(&[self.each().len()])
    }

    /// With no buckets, the whole range of `int64` is used.
    fn hashed(
        &self,
        key: Option<u64>,
        buckets: i64,
        hashes: impl Fn(&Feature) -> TensorResult<Vec<u64>>,
    ) -> TensorResult<Tensor> {
        let hashes = self.features.iter().map(hashes).collect::<TensorResult<Vec<_>>>()?;
        let buckets = if buckets > 0 { buckets } else { i64::MAX };
        let bucket = |cross: &[usize]| {
            let chosen = hashes.iter().zip(cross).map(|(hashes, &choice)| hashes[choice]);
            (key.into_iter().chain(chosen).reduce(chain_hashes).unwrap_or(0) % buckets as u64) as i64
        };
        Ok(Tensor::vector(self.each().map(bucket).collect()))
    }

    fn as_attrs_say(&self, call: &Call) -> TensorResult<Tensor> {
        if !call.op.required("hashed_output", Attr::bool)? {
            return self.joined(USUAL_SEPARATOR);
        }
        let (key, buckets) = (call.op.required("hash_key", Attr::int)?, call.op.required("num_buckets", Attr::int)?);
        self.hashed(Some(key as u64), buckets, |feature| feature.hashes(fast_hash, |number| number as u64))
    }
}

fn listed_count(call: &Call, attr: &str) -> TensorResult<usize> {
    Ok(call.op.required(attr, Attr::dtypes)?.len())
}

/// The features, which all but the last `settings` inputs hold.
fn sparse_then_dense<'a>(call: &Call<'a>, settings: usize) -> TensorResult<Vec<Feature<'a>>> {
    let count = listed_count(call, "sparse_types")?;
    call.valid(require(call.inputs.len() == 3 * count + listed_count(call, "dense_types")? + settings))?;
    let (sparse, dense) = call.inputs[..call.inputs.len() - settings].split_at(3 * count);
    (0..count).map(|index| Feature::sparse(sparse, index)).chain(dense.iter().map(Feature::dense)).collect()
}

fn salted_cross(call: &Call) -> TensorResult<Vec<Tensor>> {
    let crosses = Crosses::new(sparse_then_dense(call, 3)?)?;
    let [buckets, is_strong, salt] = call.valid(call.inputs.last_chunk())?;
    let (is_strong, salt) = (is_strong.item::<bool>()?, call.valid(salt.to_i64s()?.try_into().ok())?);
    let hash = |bytes: &[u8]| if is_strong { strong_hash(salt, bytes) } else { fast_hash(bytes) };
    let values = crosses.hashed(None, buckets.to_i64()?, |feature| {
        // TensorFlow hashes only the first four bytes of a number, and with the fast hash a dense one not at all.
        let is_plain = feature.is_dense && !is_strong;
        feature.hashes(hash, |number| if is_plain { number as u64 } else { hash(&number.to_le_bytes()[..4]) })
    })?;
    ragged_as_sparse(values, &crosses.lengths)
}

fn ragged_cross(call: &Call) -> TensorResult<Vec<Tensor>> {
    let (ragged_count, sparse_count) =
        (listed_count(call, "ragged_values_types")?, listed_count(call, "sparse_values_types")?);
    call.valid(require(call.inputs.len() == 2 * ragged_count + 3 * sparse_count + listed_count(call, "dense_types")?))?;
    let (ragged, others) = call.inputs.split_at(2 * ragged_count);
    let (sparse, dense) = others.split_at(3 * sparse_count);
    let mut ragged = (0..ragged_count).map(|index| Feature::ragged(&ragged[index], &ragged[ragged_count + index]));
    let mut sparse = (0..sparse_count).map(|index| Feature::sparse(sparse, index));
    let mut dense = dense.iter().map(Feature::dense);
    let mut features = Vec::new();
    for kind in call.op.required("input_order", Attr::string)?.chars() {
        let next = match kind {
            'R' => ragged.next(),
            'S' => sparse.next(),
            'D' => dense.next(),
            _ => None,
        };
        features.push(call.valid(next)??);
    }
    let crosses = Crosses::new(features)?;
    let splits = splits_of(call.op.required("out_row_splits_type", Attr::dtype)?, &crosses.lengths)?;
    Ok(vec![crosses.as_attrs_say(call)?, splits])
}
