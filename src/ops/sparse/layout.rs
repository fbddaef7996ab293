//! Ops that move the values of a sparse tensor.

use super::{Sparse, int64_vector, sizes_in, sparse_facts, sparse_parts, take_rows};
use crate::ops::copy::{concat, zeros};
use crate::ops::declare::{index_tensor, positive, require, to_size, wrap_index};
use crate::ops::{Attr, Call, Fact, Inference, Semantics, Sizes};
use crate::tensor::{DType, Shape, Tensor, TensorResult, checked_len, element_count};

pub(in crate::ops) const OPS: &[Semantics] = &[
    Semantics::new("SparseFillEmptyRows", filled_facts, fill_empty_rows),
    Semantics::new("RaggedFillEmptyRows", |_| Some(vec![Fact::shaped(Shape::new([None])); 4]), fill_empty_ragged_rows),
    Semantics::new("SparseSplit", split_facts, split)
        .steps(|node, outputs| Some(vec![node.shape(1).element_count()?, outputs.len()])),
    Semantics::new("SparseReshape", reshaped_facts, reshape),
    Semantics::new("SparseReorder", |node| Some(vec![Fact::sized(node.sizes(0)), Fact::sized(node.sizes(1))]), reorder),
    Semantics::new("SparseSlice", |node| Some(sparse_facts(node.shape(0).dim(1))), slice),
    Semantics::new("SparseConcat", |node| Some(sparse_facts(node.inputs.first()?.shape.dim(1))), concatenate),
];

fn filled_facts(node: &Inference) -> Option<Vec<Fact>> {
    let rows = node.symbolic_vector(2).and_then(|sizes| sizes.into_iter().next()).unwrap_or_default();
    let mut facts = sparse_facts(node.shape(0).dim(1).or(node.shape(2).dim(0)));
    facts[2] = Fact::sized(Sizes::new([to_size(rows)?]));
    facts.push(Fact::shaped(Shape::new([node.shape(1).dim(0)])));
    Some(facts)
}

/// Gives the indices and the values sorted by row, which rows were empty, and where each value went.
fn fill_empty_rows(call: &Call) -> TensorResult<Vec<Tensor>> {
    let (sparse, default) = (Sparse::first_of(call.inputs)?, &call.inputs[3]);
    call.valid(require(default.rank() == 0))?;
    let (rank, given) = (sparse.dims.len(), sparse.values.len());
    checked_len(DType::INT64, &[sparse.dims[0], rank.max(2)])?;
    let mut is_empty = vec![true; sparse.dims[0]];
    // Each entry is a row and the number of a value. The default comes after the given values.
    let mut entries: Vec<_> = sparse.points().map(|point| point[0]).zip(0..).collect();
    entries.iter().for_each(|&(row, _)| is_empty[row] = false);
    entries.extend((0..is_empty.len()).filter(|&row| is_empty[row]).map(|row| (row, given)));
    entries.sort_unstable();

    let (mut coordinates, mut places) = (Vec::new(), vec![0; given]);
    for (place, &(row, value)) in entries.iter().enumerate() {
        if value == given {
            coordinates.push(row);
            coordinates.resize(coordinates.len() + rank - 1, 0);
        } else {
            coordinates.extend_from_slice(&sparse.coordinates[value * rank..][..rank]);
            places[value] = place;
        }
    }
    let values = concat(&[sparse.values, &default.reshaped(&[1])?], 0)?;
    let values = take_rows(&values, &entries.iter().map(|&(_, value)| value).collect::<Vec<_>>())?;
    let indices = index_tensor(DType::INT64, &[values.len(), rank], &coordinates)?;
    Ok(vec![indices, values, Tensor::vector(is_empty), int64_vector(&places)?])
}

/// The same for values that come with the numbers of their rows.
fn fill_empty_ragged_rows(call: &Call) -> TensorResult<Vec<Tensor>> {
    let [rows, values, row_count, default] = call.valid(<&[_; 4]>::try_from(call.inputs).ok())?;
    call.valid(require(rows.rank() == 1 && row_count.rank() == 0))?;
    let inputs = [rows.reshaped(&[rows.len(), 1])?, values.clone(), row_count.reshaped(&[1])?, default.clone()];
    let mut outputs = fill_empty_rows(&Call { op: call.op, inputs: &inputs })?;
    outputs[0] = outputs[0].reshaped(&[outputs[1].len()])?;
    Ok(outputs)
}

fn reshaped_facts(node: &Inference) -> Option<Vec<Fact>> {
    let (count, rank) = (node.sizes(0).size(0), node.sizes(2).size(0));
    Some(vec![Fact::sized(Sizes::new([count, rank.clone()])), Fact::sized(Sizes::new([rank]))])
}

/// The wanted sizes, with a -1 among them worked out.
fn resolve(wanted: &[i64], elements: usize) -> Option<Vec<usize>> {
    let size = |&size: &i64| if size == -1 { Some(1) } else { usize::try_from(size).ok() };
    let mut dims = wanted.iter().map(size).collect::<Option<Vec<_>>>()?;
    if let Some(open) = wanted.iter().position(|&size| size == -1) {
        require(!wanted[open + 1..].contains(&-1))?;
        dims[open] = elements.checked_div(element_count(&dims).ok()?)?;
    }
    (element_count(&dims).ok()? == elements).then_some(dims)
}

fn reshape(call: &Call) -> TensorResult<Vec<Tensor>> {
    let (indices, wanted) = (&call.inputs[0], &call.inputs[2]);
    call.valid(require(indices.rank() == 2 && wanted.rank() == 1))?;
    let values = zeros(DType::BOOL, &indices.dims()[..1])?;
    let sparse = Sparse::new(indices, &values, &call.inputs[1])?;
    let dims = call.valid(resolve(&wanted.to_i64s()?, element_count(&sparse.dims)?))?;
    let mut coordinates = vec![0; checked_len(DType::INT64, &[values.len(), dims.len()])?];
    for (point, mut position) in coordinates.chunks_mut(dims.len().max(1)).zip(sparse.positions()?) {
        for (index, size) in point.iter_mut().zip(&dims).rev() {
            (*index, position) = (position % size, position / size);
        }
    }
    Ok(vec![index_tensor(DType::INT64, &[values.len(), dims.len()], &coordinates)?, int64_vector(&dims)?])
}

/// The three parts, in row-major order.
fn sorted(sparse: &Sparse) -> TensorResult<Vec<Tensor>> {
    let mut entries: Vec<_> = sparse.points().zip(0..).collect();
    entries.sort_unstable();
    ensure!(entries.windows(2).all(|pair| pair[0].0 != pair[1].0), "the order of values at one index is undefined");
    let (points, order): (Vec<_>, Vec<_>) = entries.into_iter().unzip();
    sparse_parts(&points.concat(), take_rows(sparse.values, &order)?, &sparse.dims)
}

fn reorder(call: &Call) -> TensorResult<Vec<Tensor>> {
    Ok(sorted(&Sparse::first_of(call.inputs)?)?[..2].to_vec())
}

fn slice(call: &Call) -> TensorResult<Vec<Tensor>> {
    let sparse = Sparse::first_of(call.inputs)?;
    let (starts, sizes) = (sizes_in(&call.inputs[3])?, sizes_in(&call.inputs[4])?);
    call.valid(require(starts.len() == sparse.dims.len() && sizes.len() == starts.len()))?;
    sliced(&sparse, &starts, &sizes)
}

fn sliced(sparse: &Sparse, starts: &[usize], sizes: &[usize]) -> TensorResult<Vec<Tensor>> {
    let dims: Vec<_> =
        (0..sizes.len()).map(|axis| sparse.dims[axis].saturating_sub(starts[axis]).min(sizes[axis])).collect();
    let (mut coordinates, mut kept) = (Vec::new(), Vec::new());
    for (value, point) in sparse.points().enumerate() {
        let shifted = |axis: usize| point[axis].checked_sub(starts[axis]).filter(|&index| index < dims[axis]);
        if let Some(point) = (0..dims.len()).map(shifted).collect::<Option<Vec<_>>>() {
            coordinates.extend(point);
            kept.push(value);
        }
    }
    sparse_parts(&coordinates, take_rows(sparse.values, &kept)?, &dims)
}

fn split_facts(node: &Inference) -> Option<Vec<Fact>> {
    let count = node.op.output_count()? / 3;
    Some(sparse_facts(node.shape(1).dim(1)).into_iter().flat_map(|part| vec![part; count]).collect())
}

/// Where the size does not divide, the first parts are one longer.
fn split(call: &Call) -> TensorResult<Vec<Tensor>> {
    let (sparse, count) = (Sparse::first_of(&call.inputs[1..])?, call.op.required("num_split", positive)?);
    call.valid(require(call.inputs[0].rank() == 0))?;
    let axis = call.axis_input(0, sparse.dims.len())?;
    let (whole, mut starts, mut sizes) = (sparse.dims[axis], vec![0; sparse.dims.len()], sparse.dims.clone());
    call.valid(require(count <= whole && call.op.output_count().is_some()))?;
    let mut parts = Vec::new();
    for part in 0..count {
        sizes[axis] = whole / count + usize::from(part < whole % count);
        parts.push(sliced(&sparse, &starts, &sizes)?);
        starts[axis] += sizes[axis];
    }
    Ok((0..3).flat_map(|kind| parts.iter().map(move |part| part[kind].clone())).collect())
}

fn concatenate(call: &Call) -> TensorResult<Vec<Tensor>> {
    let (inputs, count) = (call.inputs, call.inputs.len() / 3);
    let part = |index: usize| Sparse::new(&inputs[index], &inputs[count + index], &inputs[2 * count + index]);
    let parts = (0..count).map(part).collect::<TensorResult<Vec<_>>>()?;
    let (mut dims, mut coordinates) = (call.valid(parts.first())?.dims.clone(), Vec::new());
    let axis = call.valid(wrap_index(call.op.required("concat_dim", Attr::int)?, dims.len()))?;
    dims[axis] = 0;
    for part in &parts {
        let agrees = |other: usize| other == axis || part.dims[other] == dims[other];
        call.valid(require(part.dims.len() == dims.len() && (0..dims.len()).all(agrees)))?;
        let offset = dims[axis];
        dims[axis] = call.valid(i64::try_from(offset + part.dims[axis]).ok())? as usize;
        for point in part.points() {
            coordinates.extend(point.iter().enumerate().map(|(at, index)| index + if at == axis { offset } else { 0 }));
        }
    }
    let values = concat(&parts.iter().map(|part| part.values).collect::<Vec<_>>(), 0)?;
    sorted(&Sparse { coordinates, values: &values, dims })
}
