//! Segments, counts, and sparse and ragged tensors.

use super::indexing::{bound_of, coordinates, strides};
use super::moves::sizes;
use crate::export::lower::site::{Lowering, Site};
use crate::ops::Attr;
use crate::program::{Axes, Binary, Combine, Primitive, Reduction, Term, Unary};
use crate::tensor::{DType, TensorResult};

pub(super) const LOWERINGS: &[Lowering] = &[
    Lowering::single(&["SegmentSum", "SegmentSumV2"], |node| Ok(sorted(node).combined(Combine::Add))),
    Lowering::single(&["SegmentProd", "SegmentProdV2"], |node| Ok(sorted(node).combined(Combine::Mul))),
    Lowering::single(&["SegmentMax"], |node| Ok(sorted(node).or_zero(Combine::Max))),
    Lowering::single(&["SegmentMin"], |node| Ok(sorted(node).or_zero(Combine::Min))),
    Lowering::single(&["SegmentMean"], |node| Ok(sorted(node).mean())),
    Lowering::single(&["UnsortedSegmentSum"], |node| Ok(unsorted(node, Combine::Add))),
    Lowering::single(&["UnsortedSegmentProd"], |node| Ok(unsorted(node, Combine::Mul))),
    Lowering::single(&["UnsortedSegmentMax", "SegmentMaxV2"], |node| Ok(unsorted(node, Combine::Max))),
    Lowering::single(&["UnsortedSegmentMin", "SegmentMinV2"], |node| Ok(unsorted(node, Combine::Min))),
    Lowering::single(&["SparseSegmentSum", "SparseSegmentSumWithNumSegments"], |node| {
        Ok(gathered(node).combined(Combine::Add))
    }),
    Lowering::single(&["SparseSegmentMean", "SparseSegmentMeanWithNumSegments"], |node| Ok(gathered(node).mean())),
    Lowering::single(&["SparseSegmentSqrtN", "SparseSegmentSqrtNWithNumSegments"], |node| {
        let segments = gathered(node);
        Ok(segments.combined(Combine::Add) / segments.lengths().max(1).unary(Unary::Sqrt))
    }),
    Lowering::single(&["Bincount"], |node| bincount(node, node.input(0).merged(0..node.input(0).rank()))),
    Lowering::single(&["DenseBincount"], |node| bincount(node, node.input(0))),
    Lowering::single(&["SparseToDense"], sparse_to_dense),
    Lowering::single(&["SparseTensorDenseAdd"], |node| {
        Ok(node.input(3).apply(Primitive::ScatterNd(Combine::Add), &[node.input(0).as_index(), node.input(1)]))
    }),
    Lowering::single(&["SparseTensorDenseMatMul"], sparse_product),
    Lowering::several(&["SparseReshape"], sparse_reshape),
    Lowering::several(&["RaggedRange"], ragged_range),
    Lowering::single(&["RaggedTensorToTensor"], ragged_to_dense),
];

struct Segments<'b> {
    rows: Term<'b>,
    /// The segment of each row.
    ids: Term<'b>,
    /// Has one element.
    count: Term<'b>,
}

impl<'b> Segments<'b> {
    /// `given` is the input that counts the segments, which not every op has.
    fn new(node: &Site<'_, 'b>, rows: Term<'b>, ids: Term<'b>, given: usize) -> Self {
        let count = if given < node.operands.len() { sizes(node.input(given)) } else { bound_of(ids) };
        Self { rows, ids: ids.as_index(), count }
    }

    /// A segment without rows gets what changes no other.
    fn combined(&self, combine: Combine) -> Term<'b> {
        let (builder, dtype) = (self.rows.builder, self.rows.dtype());
        let neutral = match combine {
            Combine::Mul => 1.0,
            Combine::Max => -largest(dtype),
            Combine::Min => largest(dtype),
            Combine::Add | Combine::Replace => 0.0,
        };
        let shape = builder.concat(&[self.count, self.rows.sizes(1..self.rows.rank())], 0);
        builder
            .scalar(dtype, neutral)
            .expand(shape)
            .apply(Primitive::ScatterNd(combine), &[self.ids.unsqueeze(&[1]), self.rows])
    }

    /// How many rows each segment has, shaped to go with its result.
    fn lengths(&self) -> Term<'b> {
        let ones = self.rows.builder.int(1).expand(self.ids.shape());
        let lengths = Self { rows: ones, ..*self }.combined(Combine::Add);
        lengths.cast(self.rows.dtype()).unsqueeze(&(1..self.rows.rank()).collect::<Axes>())
    }

    fn mean(&self) -> Term<'b> {
        self.combined(Combine::Add) / self.lengths().max(1)
    }

    fn or_zero(&self, combine: Combine) -> Term<'b> {
        self.lengths().equal(0).unary(Unary::Not).select(self.combined(combine), 0)
    }
}

/// An integer type saturates at its own.
fn largest(dtype: DType) -> f64 {
    match dtype {
        DType::HALF => half::f16::MAX.into(),
        DType::BFLOAT16 => half::bf16::MAX.into(),
        DType::FLOAT => f32::MAX.into(),
        _ => f64::MAX,
    }
}

fn sorted<'b>(node: &Site<'_, 'b>) -> Segments<'b> {
    Segments::new(node, node.input(0), node.input(1), 2)
}

fn gathered<'b>(node: &Site<'_, 'b>) -> Segments<'b> {
    Segments::new(node, node.input(0).gather(0, node.input(1)), node.input(2), 3)
}

/// The rows with a negative id go to one more segment, which is dropped.
fn unsorted<'b>(node: &Site<'_, 'b>, combine: Combine) -> Term<'b> {
    let ([x, ids], count) = (node.inputs(), sizes(node.input(2)));
    let (rows, ids) = (x.merged(0..ids.rank()), ids.as_index().merged(0..ids.rank()));
    let all = Segments { rows, ids: ids.less(0).select(count, ids), count: count + 1 }.combined(combine);
    super::slices::stretch(all, 0, node.builder.ints(&[0]), count)
}

/// Counts each row of `values`, or all of a vector. Values past the last bin go to one more, which is dropped.
fn bincount<'b>(node: &Site<'_, 'b>, values: Term<'b>) -> TensorResult<Term<'b>> {
    let (builder, bins, weights) = (node.builder, sizes(node.input(1)), node.input(2));
    ensure!(matches!(values.rank(), 1 | 2), "its values have the rank {}", values.rank());
    let (last, flat_weights) = (values.rank() - 1, weights.merged(0..weights.rank()));
    let count = values.merged(0..values.rank()).size(0);
    let ones = builder.scalar(weights.dtype(), 1.0).expand(count);
    // No weights stand for ones.
    let weights = super::slices::stretch(builder.concat(&[flat_weights, ones], 0), 0, builder.ints(&[0]), count);
    let mut places = values.as_index().min(bins).unsqueeze(&[values.rank()]);
    if last == 1 {
        places = builder.concat(&[coordinates(values, 2).range(2, 0..1), places], 2);
    }
    let is_binary = node.flag("binary_output");
    let (combine, updates) = if is_binary { (Combine::Replace, ones) } else { (Combine::Add, weights) };
    let zeros = builder.zeros(weights.dtype(), builder.concat(&[values.sizes(0..last), bins + 1], 0));
    let counts = zeros.apply(Primitive::ScatterNd(combine), &[places, updates.reshape(values.shape())]);
    Ok(super::slices::stretch(counts, last, builder.ints(&[0]), bins))
}

fn sparse_to_dense<'b>(node: &Site<'_, 'b>) -> TensorResult<Term<'b>> {
    let [indices, shape, values, default] = node.inputs();
    let dense = default.expand(sizes(shape));
    let indices = match indices.rank() {
        0 | 1 => indices.reshape_to(&[-1, 1]),
        _ => indices.reshape(node.builder.concat(&[indices.size(0), node.builder.ints(&[dense.rank() as i64])], 0)),
    };
    Ok(dense.apply(Primitive::ScatterNd(Combine::Replace), &[indices.as_index(), values.expand(indices.size(0))]))
}

fn sparse_product<'b>(node: &Site<'_, 'b>) -> TensorResult<Term<'b>> {
    let [indices, values, shape, dense] = node.inputs();
    let dense = if node.flag("adjoint_b") { dense.transpose(&[1, 0]) } else { dense };
    let row_axis = usize::from(node.flag("adjoint_a"));
    let coordinate = |axis: usize| indices.as_index().gather(1, node.builder.int(axis as i64));
    let rows = dense.gather(0, coordinate(1 - row_axis)) * values.unsqueeze(&[1]);
    Ok(Segments { rows, ids: coordinate(row_axis), count: shape.range(0, row_axis..row_axis + 1) }
        .combined(Combine::Add))
}

fn sparse_reshape<'b>(node: &Site<'_, 'b>) -> TensorResult<Vec<Term<'b>>> {
    let [indices, shape, wanted] = node.inputs();
    let product = |sizes: Term<'b>| sizes.reduce(Reduction::Prod, &[0], true);
    let new_shape = wanted.less(0).select(product(shape) / product(wanted.unary(Unary::Abs)).max(1), wanted);
    let places = (indices * strides(shape)).reduce(Reduction::Sum, &[1], true);
    Ok(vec![(places / strides(new_shape).max(1)).binary(Binary::FloorMod, new_shape.max(1)), new_shape])
}

/// The row of each value of a ragged tensor, and its place in that row.
fn ragged_places<'b>(splits: Term<'b>, values: Term<'b>) -> (Term<'b>, Term<'b>) {
    let builder = splits.builder;
    let ends = splits.slice(0, builder.ints(&[1]), builder.ints(&[i64::MAX]));
    let ending_here =
        Segments { rows: builder.int(1).expand(ends.shape()), ids: ends, count: values + 1 }.combined(Combine::Add);
    let rows = ending_here.apply(Primitive::CumSum { axis: 0, exclusive: false, reverse: false }, &[]);
    let rows = super::slices::stretch(rows, 0, builder.ints(&[0]), values);
    (rows, values.count_up() - splits.gather(0, rows))
}

fn splits_of(lengths: Term) -> Term {
    let padded = lengths.builder.concat(&[lengths.builder.ints(&[0]), lengths], 0);
    padded.apply(Primitive::CumSum { axis: 0, exclusive: false, reverse: false }, &[])
}

fn ragged_range<'b>(node: &Site<'_, 'b>) -> TensorResult<Vec<Term<'b>>> {
    let [starts, limits, steps] = node.inputs().map(|bound| bound.merged(0..bound.rank()));
    let lengths =
        ((limits.cast(DType::DOUBLE) - starts.cast(DType::DOUBLE)) / steps.cast(DType::DOUBLE)).unary(Unary::Ceil);
    let lengths = lengths.max(0).as_index();
    let splits = splits_of(lengths);
    let (rows, places) = ragged_places(splits, lengths.reduce(Reduction::Sum, &[0], true));
    let of_row = |bound: Term<'b>| bound.expand(lengths.shape()).gather(0, rows);
    let values = of_row(starts) + places.cast(starts.dtype()) * of_row(steps);
    Ok(vec![splits.cast(node.op.required("Tsplits", Attr::dtype)?), values])
}

fn ragged_to_dense<'b>(node: &Site<'_, 'b>) -> TensorResult<Term<'b>> {
    let (builder, [shape, values, default]) = (node.builder, node.inputs());
    let splits = match node.op.required("row_partition_types", |types| Some(types.strings()?.collect::<Vec<_>>()))?[..]
    {
        [b"ROW_SPLITS"] => node.input(3).as_index(),
        [b"FIRST_DIM_SIZE", b"VALUE_ROWIDS"] => {
            let ids = node.input(4).as_index();
            splits_of(
                Segments { rows: builder.int(1).expand(ids.shape()), ids, count: sizes(node.input(3)) }
                    .combined(Combine::Add),
            )
        }
        _ => fail!("it is exported for one ragged dimension alone"),
    };
    ensure!(values.rank() > 0, "its values are a scalar");
    let (rows, places) = ragged_places(splits, values.size(0));
    let own = builder.concat(&[splits.size(0) - 1, bound_of(places)], 0);
    let wanted = if shape.rank() == 0 { builder.ints(&[-1, -1]) } else { shape.as_index().range(0, 0..2) };
    let outer = |at: usize| {
        let size = wanted.range(0, at..at + 1);
        size.less(0).select(own.range(0, at..at + 1), size)
    };
    let (height, width) = (outer(0), outer(1));
    // What does not fit goes to one more row or column, which is dropped.
    let dense = default.expand(builder.concat(&[height + 1, width + 1, values.sizes(1..values.rank())], 0));
    let indices = builder.concat(&[rows.min(height).unsqueeze(&[1]), places.min(width).unsqueeze(&[1])], 1);
    let dense = dense.apply(Primitive::ScatterNd(Combine::Replace), &[indices, values]);
    let zero = builder.ints(&[0]);
    Ok(super::slices::stretch(super::slices::stretch(dense, 0, zero, height), 1, zero, width))
}
