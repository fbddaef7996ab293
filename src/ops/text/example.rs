//! Ops that parse serialized `tf.Example`s into dense, sparse and ragged tensors.

use bytes::Bytes;

use crate::ops::copy::{Run, assemble, zeros};
use crate::ops::declare::{index_tensor, require};
use crate::ops::sparse::{ragged_as_sparse, sparse_facts, splits_of};
use crate::ops::{Attr, Call, Fact, Inference, Operation, Semantics, Sizes};
use crate::support::HashMap;
use crate::support::wire::{self, Field, Payload, WireError};
use crate::tensor::{DType, Shape, Tensor, TensorError, TensorResult, checked_len, element_count};

pub(in crate::ops) const OPS: &[Semantics] = &[
    Semantics::new("ParseExample", |node| facts(node, Some(1)), parse_with_scalar_keys),
    Semantics::new("ParseExampleV2", |node| facts(node, node.shape(0).rank()), parse_with_key_vectors),
    Semantics::new("ParseSingleExample", |node| facts(node, Some(0)), parse_with_key_attrs),
];

/// The fields of a `Feature`, of which it has one.
const BYTES_LIST: u32 = 1;
const FLOAT_LIST: u32 = 2;
const INT64_LIST: u32 = 3;

/// The types and shapes of the features that are wanted.
struct Wanted {
    sparse: Vec<DType>,
    dense: Vec<Shape>,
    /// The types of the values, and of the row splits.
    ragged: Vec<(DType, DType)>,
}

impl Wanted {
    fn of(op: &Operation) -> Option<Self> {
        let dtypes = |name| op.attr(name).and_then(Attr::dtypes).unwrap_or_default();
        let (sparse, dense) = (dtypes("sparse_types"), op.attr("dense_shapes")?.shapes()?);
        let (values, splits) = (dtypes("ragged_value_types"), dtypes("ragged_split_types"));
        require(dense.len() == dtypes("Tdense").len() && values.len() == splits.len())?;
        require(op.output_count()? == 3 * sparse.len() + dense.len() + 2 * values.len())?;
        Some(Self { sparse, dense, ragged: values.into_iter().zip(splits).collect() })
    }
}

/// `rank` is that of the serialized input: 1 for a batch, and 0 for a single example.
fn facts(node: &Inference, rank: Option<usize>) -> Option<Vec<Fact>> {
    let wanted = Wanted::of(node.op)?;
    let sparse = sparse_facts(rank.map(|rank| rank + 1));
    let mut facts: Vec<_> = sparse.into_iter().flat_map(|part| vec![part; wanted.sparse.len()]).collect();
    let batch = rank.map(|rank| vec![node.sizes(0).size(0); rank]);
    for shape in wanted.dense {
        let own = Sizes::from(shape);
        let whole = batch.as_ref().zip(own.axes()).map(|(batch, own)| Sizes::joined(&[batch, own]));
        facts.push(Fact::sized(whole.unwrap_or_default()));
    }
    facts.extend(vec![Fact::shaped(Shape::new([None])); 2 * wanted.ragged.len()]);
    Some(facts)
}

fn parse_with_scalar_keys(call: &Call) -> TensorResult<Vec<Tensor>> {
    let wanted = call.valid(Wanted::of(call.op))?;
    let first_default = 2 + wanted.sparse.len() + wanted.dense.len();
    call.valid(require(call.inputs[0].rank() == 1 && call.inputs.len() == first_default + wanted.dense.len()))?;
    let keys = (2..first_default).map(|input| call.scalar_string(input)).collect::<TensorResult<Vec<_>>>()?;
    parse(call, &wanted, &keys)
}

fn parse_with_key_vectors(call: &Call) -> TensorResult<Vec<Tensor>> {
    let wanted = call.valid(Wanted::of(call.op))?;
    let keys = [call.strings(2)?, call.strings(3)?, call.strings(4)?];
    let counts = [wanted.sparse.len(), wanted.dense.len(), wanted.ragged.len()];
    call.valid(require(call.inputs[0].rank() <= 1 && keys.map(<[Bytes]>::len) == counts))?;
    parse(call, &wanted, &keys.concat())
}

fn parse_with_key_attrs(call: &Call) -> TensorResult<Vec<Tensor>> {
    let wanted = call.valid(Wanted::of(call.op))?;
    let listed = |name| -> Vec<_> {
        call.op.attr(name).and_then(Attr::strings).into_iter().flatten().map(Bytes::copy_from_slice).collect()
    };
    let keys = [listed("sparse_keys"), listed("dense_keys")];
    let counts = [wanted.sparse.len(), wanted.dense.len()];
    call.valid(require(
        call.inputs[0].rank() == 0 && keys.each_ref().map(Vec::len) == counts && wanted.ragged.is_empty(),
    ))?;
    parse(call, &wanted, &keys.concat())
}

/// `keys` are those of the sparse, the dense and the ragged features. The defaults are the last inputs.
fn parse(call: &Call, wanted: &Wanted, keys: &[Bytes]) -> TensorResult<Vec<Tensor>> {
    let damaged = |_| TensorError("a string is not a serialized tf.Example".into());
    let examples = call.strings(0)?.iter().map(|it| features(it).map_err(damaged)).collect::<TensorResult<Vec<_>>>()?;
    let (batch, mut keys) = (call.inputs[0].dims(), keys.iter());
    let mut next_column = |dtype| Column::read(&examples, call.valid(keys.next())?, dtype);

    let mut sparse = Vec::new();
    for &dtype in &wanted.sparse {
        sparse.push(next_column(dtype)?.into_sparse(batch)?);
    }
    let mut outputs: Vec<_> = (0..3).flat_map(|part| sparse.iter().map(move |parts| parts[part].clone())).collect();
    for (shape, default) in wanted.dense.iter().zip(&call.inputs[call.inputs.len() - wanted.dense.len()..]) {
        outputs.push(next_column(default.dtype())?.to_dense(batch, shape, default)?);
    }
    let mut all_splits = Vec::new();
    for &(dtype, splits_dtype) in &wanted.ragged {
        let column = next_column(dtype)?;
        // A single example has no rows to split.
        all_splits.push(if batch.is_empty() {
            zeros(splits_dtype, &[0])?
        } else {
            splits_of(splits_dtype, &column.lengths())?
        });
        outputs.push(column.values);
    }
    outputs.extend(all_splits);
    Ok(outputs)
}

/// The values of field 1, which is where an `Example`, its `Features` and each list keep theirs.
fn first_fields(message: &[u8]) -> impl Iterator<Item = Result<Field<'_>, WireError>> {
    wire::fields(message).filter(|field| !field.is_ok_and(|field| field.number != 1))
}

/// The encoded `Feature` of each key. Of two with one key, the last counts.
type Features<'a> = HashMap<&'a [u8], &'a [u8]>;

fn features(example: &[u8]) -> Result<Features<'_>, WireError> {
    let mut found = Features::default();
    for features in first_fields(example) {
        for entry in first_fields(features?.bytes()?) {
            let [key, feature] = wire::fields(entry?.bytes()?).collect::<Result<Vec<_>, _>>()?[..] else {
                return Err(WireError::Malformed);
            };
            if (key.number, feature.number) != (1, 2) {
                return Err(WireError::Malformed);
            }
            found.insert(key.bytes()?, feature.bytes()?);
        }
    }
    Ok(found)
}

/// One feature of every example.
struct Column {
    name: String,
    values: Tensor,
    /// How many of the values each example has. `None` if it lacks the feature.
    counts: Vec<Option<usize>>,
}

impl Column {
    fn read(examples: &[Features], key: &[u8], dtype: DType) -> TensorResult<Self> {
        let name = key.escape_ascii().to_string();
        let (mut strings, mut floats, mut integers, mut counts) = (Vec::new(), Vec::new(), Vec::new(), Vec::new());
        for example in examples {
            let Some(list) = example.get(key).and_then(|feature| wire::fields(feature).next()).transpose()? else {
                counts.push(None);
                continue;
            };
            let is_right = matches!(
                (list.number, dtype),
                (BYTES_LIST, DType::STRING) | (FLOAT_LIST, DType::FLOAT) | (INT64_LIST, DType::INT64)
            );
            ensure!(is_right, "the feature `{name}` does not hold {dtype} values");
            let before = strings.len() + floats.len() + integers.len();
            for item in first_fields(list.bytes()?) {
                match (list.number, item?.payload) {
                    (BYTES_LIST, Payload::Delimited(string)) => strings.push(Bytes::copy_from_slice(string)),
                    (FLOAT_LIST, Payload::Fixed32(bits)) => floats.push(f32::from_bits(bits)),
                    (FLOAT_LIST, Payload::Delimited(packed)) if packed.len().is_multiple_of(4) => {
                        floats.extend(packed.as_chunks().0.iter().copied().map(f32::from_le_bytes));
                    }
                    (INT64_LIST, Payload::Varint(value)) => integers.push(value as i64),
                    (INT64_LIST, Payload::Delimited(mut packed)) => {
                        while !packed.is_empty() {
                            integers.push(wire::varint(&mut packed)? as i64);
                        }
                    }
                    _ => fail!("the feature `{name}` is damaged"),
                }
            }
            counts.push(Some(checked_len(dtype, &[strings.len() + floats.len() + integers.len()])? - before));
        }
        let values = match dtype {
            DType::STRING => Tensor::vector(strings),
            DType::FLOAT => Tensor::vector(floats),
            DType::INT64 => Tensor::vector(integers),
            _ => fail!("a feature cannot hold {dtype} values"),
        };
        Ok(Self { name, values, counts })
    }

    fn lengths(&self) -> Vec<usize> {
        self.counts.iter().map(|count| count.unwrap_or(0)).collect()
    }

    fn into_sparse(self, batch: &[usize]) -> TensorResult<Vec<Tensor>> {
        if !batch.is_empty() {
            let lengths = self.lengths();
            return ragged_as_sparse(self.values, &lengths);
        }
        let count = self.values.len();
        let indices = index_tensor(DType::INT64, &[count, 1], &(0..count).collect::<Vec<_>>())?;
        Ok(vec![indices, self.values, index_tensor(DType::INT64, &[1], &[count])?])
    }

    fn to_dense(&self, batch: &[usize], shape: &Shape, default: &Tensor) -> TensorResult<Tensor> {
        let own_dims = match (shape.sizes(), shape.dims()) {
            (Some(dims), _) => self.check_fixed(&dims, default).map(|()| dims)?,
            (None, Some([None, item @ ..])) => self.padded_dims(Shape::new(item.iter().copied()).sizes(), default)?,
            _ => fail!("the feature `{}` cannot have the shape {shape}", self.name),
        };
        let (width, is_fixed) = (element_count(&own_dims)?, shape.sizes().is_some());
        assemble(&[&self.values, default], &[batch, &own_dims].concat(), &|emit| {
            let mut start = 0;
            for count in self.lengths() {
                emit(Run::contiguous(0, start, count));
                start += count;
                if count < width {
                    emit(Run { source: 1, start: 0, count: width - count, step: is_fixed.into() });
                }
            }
        })
    }

    fn check_fixed(&self, dims: &[usize], default: &Tensor) -> TensorResult<()> {
        let (name, width) = (&self.name, element_count(dims)?);
        ensure!(
            default.is_empty() || default.dims() == dims,
            "the default of `{name}` does not have the shape {dims:?}"
        );
        for count in &self.counts {
            match count {
                Some(count) => ensure!(*count == width, "the feature `{name}` needs {width} values, and has {count}"),
                None => ensure!(!default.is_empty(), "an example lacks the feature `{name}`, which has no default"),
            }
        }
        Ok(())
    }

    /// Those of a feature whose first size is open: each example is padded to the longest.
    fn padded_dims(&self, item: Option<Vec<usize>>, padding: &Tensor) -> TensorResult<Vec<usize>> {
        let (name, lengths) = (&self.name, self.lengths());
        let Some(item) = item else { fail!("only the first size of the feature `{name}` may be open") };
        ensure!(padding.len() == 1, "the feature `{name}` needs a single value to pad with");
        let width = element_count(&item)?;
        let is_whole = width > 0 && lengths.iter().all(|length| length.is_multiple_of(width));
        ensure!(is_whole, "the feature `{name}` does not hold whole items of the shape {item:?}");
        Ok([&[lengths.into_iter().max().unwrap_or(0) / width], &item[..]].concat())
    }
}
