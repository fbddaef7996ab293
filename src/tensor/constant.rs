use std::fmt;
use std::io::{self, Write};
use std::sync::Arc;

use bytes::Bytes;
use prost::Message;
use smallvec::SmallVec;
use tensorflow_protos::{TensorProto, TensorShapeProto};

use super::dense::check_byte_count;
use super::derived::{Derived, Recipe};
use super::transposition::Transposition;
use super::{DType, Shape, Tensor, TensorError, TensorResult, checked_len, element_count, encoding};
use crate::support::wire;

const DTYPE_FIELD: u32 = 1;
const SHAPE_FIELD: u32 = 2;
const CONTENT_FIELD: u32 = 4;
/// A computed tensor of equal values is stored as one only above this many: OpenCV wants its biases spelt out.
const LONGEST_SPELT_OUT: usize = 16 * 1024;

/// A tensor as a graph stores it. Its values stay where they are, often in a mapped file, until someone asks.
#[derive(Clone)]
pub struct Constant(Arc<Stored>);

struct Stored {
    dtype: DType,
    dims: SmallVec<[usize; 4]>,
    values: Values,
}

#[derive(Clone)]
enum Values {
    /// Little-endian elements, perhaps unaligned.
    Packed(Bytes),
    /// The fields of a `TensorProto` other than its dtype and shape.
    Listed(Bytes),
    Dense(Tensor),
    Derived(Derived),
    Transposed(Transposition),
}

impl Constant {
    fn new(dtype: DType, dims: &[usize], values: Values) -> Self {
        Self(Arc::new(Stored { dtype, dims: dims.into(), values }))
    }

    /// Little-endian elements of a fixed size. They are neither copied nor read.
    pub(crate) fn packed(dtype: DType, dims: &[usize], bytes: Bytes) -> TensorResult<Self> {
        check_byte_count(dtype, dims, bytes.len())?;
        Ok(Self::new(dtype, dims, Values::Packed(bytes)))
    }

    /// Reads an encoded `TensorProto`'s dtype and shape, and checks them against the size of its content.
    pub(crate) fn from_proto(proto: &Bytes) -> TensorResult<Self> {
        let (mut dtype, mut shape, mut content) = (DType::from_number(0), TensorShapeProto::default(), &[][..]);
        let mut others: SmallVec<[&[u8]; 1]> = SmallVec::new();
        for field in wire::fields(proto) {
            let field = field?;
            match field.number {
                DTYPE_FIELD => dtype = DType::from_number(field.varint()? as i32),
                SHAPE_FIELD => shape.merge(field.bytes()?).map_err(|error| TensorError(error.to_string()))?,
                CONTENT_FIELD => content = field.bytes()?,
                _ => others.push(field.raw),
            }
        }
        let sizes = || shape.dim.iter().map(|dim| dim.size);
        let Ok(dims) = sizes().map(usize::try_from).collect::<Result<SmallVec<[usize; 4]>, _>>() else {
            fail!("the shape {:?} has a negative size", sizes().collect::<Vec<_>>())
        };
        ensure!(!shape.unknown_rank, "a stored tensor cannot have an unknown rank");
        let count = element_count(&dims)?;
        let listed = match (content, dtype.size(), &others[..]) {
            ([], _, [only]) => proto.slice_ref(only),
            ([], _, fields) => fields.concat().into(),
            (_, Some(_), _) => return Self::packed(dtype, &dims, proto.slice_ref(content)),
            _ if dtype == DType::STRING => {
                return Ok(Tensor::new(&dims, encoding::unpack_strings(&proto.slice_ref(content), count)?)?.into());
            }
            _ => TensorProto { tensor_content: proto.slice_ref(content), ..Default::default() }.encode_to_vec().into(),
        };
        Ok(Self::new(dtype, &dims, Values::Listed(listed)))
    }

    pub(crate) fn from_message(proto: &TensorProto) -> TensorResult<Self> {
        Self::from_proto(&proto.encode_to_vec().into())
    }

    /// The element type.
    pub fn dtype(&self) -> DType {
        self.0.dtype
    }

    /// The size of each dimension.
    pub fn dims(&self) -> &[usize] {
        &self.0.dims
    }

    /// The sizes, as a [`Shape`].
    pub fn shape(&self) -> Shape {
        Shape::known(self.dims())
    }

    /// Whether the two are copies of one constant, which is told without reading the values.
    pub(crate) fn is_shared_with(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }

    /// The number of elements.
    pub fn len(&self) -> usize {
        self.dims().iter().product()
    }

    /// Whether some dimension has size 0.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The bytes that the values take in a file.
    pub(crate) fn stored_len(&self) -> usize {
        match &self.0.values {
            Values::Packed(bytes) | Values::Listed(bytes) | Values::Derived(Derived { base: bytes, .. }) => bytes.len(),
            Values::Dense(tensor) => tensor.as_bytes().map_or(0, <[u8]>::len),
            Values::Transposed(_) => self.len() * self.dtype().size().unwrap_or_default(),
        }
    }

    /// The little-endian elements, perhaps unaligned, where they can be had without computing or copying.
    pub(crate) fn as_bytes(&self) -> Option<&[u8]> {
        match &self.0.values {
            Values::Packed(bytes) => Some(bytes),
            Values::Dense(tensor) => tensor.as_bytes().ok(),
            Values::Listed(_) | Values::Derived(_) | Values::Transposed(_) => None,
        }
    }

    /// The values, in memory.
    pub fn to_tensor(&self) -> Result<Tensor, TensorError> {
        match &self.0.values {
            Values::Packed(bytes) => Tensor::from_bytes(self.dtype(), self.dims(), bytes),
            Values::Listed(fields) => encoding::expand(&self.list(fields)?, self.dims()),
            Values::Dense(tensor) => tensor.reshaped(self.dims()),
            Values::Derived(derived) => Tensor::new(self.dims(), derived.first(self.len())),
            Values::Transposed(transposition) => {
                let mut bytes = Vec::with_capacity(checked_len(self.dtype(), self.dims())?);
                transposition.write(&mut bytes).map_err(|error| TensorError(error.to_string()))?;
                Tensor::from_bytes(self.dtype(), self.dims(), &bytes)
            }
        }
    }

    fn list(&self, fields: &Bytes) -> TensorResult<Tensor> {
        let proto = TensorProto::decode(fields.clone()).map_err(|error| TensorError(error.to_string()))?;
        encoding::read_list(self.dtype(), proto)
    }

    /// The scalar that every element equals, if there is one. A short list is not expanded to find out.
    pub(crate) fn uniform(&self) -> Option<Tensor> {
        let size = self.dtype().size()?;
        let spelt_out = match &self.0.values {
            Values::Listed(fields) => {
                let list = self.list(fields).ok()?;
                Some(encoding::expand(&list, &[list.len().max(1).min(self.len())]).ok()?)
            }
            Values::Derived(_) => Some(self.to_tensor().ok()?),
            Values::Transposed(transposition) => return transposition.source.uniform(),
            Values::Packed(_) | Values::Dense(_) => None,
        };
        let bytes = spelt_out.as_ref().map_or(self.as_bytes(), |list| list.as_bytes().ok())?;
        let (first, rest) = bytes.split_at_checked(size)?;
        (*rest == bytes[..rest.len()]).then(|| Tensor::from_bytes(self.dtype(), &[], first).ok())?
    }

    /// The first few elements as bytes, in whatever encoding, without reading the rest of packed ones.
    pub(crate) fn first_bytes(&self) -> Option<Vec<u8>> {
        let count = self.len().min(8);
        let length = count * self.dtype().size()?;
        Some(match &self.0.values {
            Values::Listed(fields) => {
                encoding::expand(&self.list(fields).ok()?, &[count]).ok()?.as_bytes().ok()?.to_vec()
            }
            Values::Derived(derived) => bytemuck::pod_collect_to_vec(&derived.first(count)),
            Values::Transposed(_) => self.to_tensor().ok()?.as_bytes().ok()?[..length].to_vec(),
            Values::Packed(_) | Values::Dense(_) => self.as_bytes()?[..length].to_vec(),
        })
    }

    /// The same values under other sizes.
    pub fn reshaped(&self, dims: &[usize]) -> Result<Self, TensorError> {
        ensure!(element_count(dims)? == self.len(), "cannot reshape {:?} to {dims:?}", self.dims());
        Ok(Self::new(self.dtype(), dims, self.0.values.clone()))
    }

    /// Axis `i` of the result is axis `order[i]`. The values are not moved until they are read or written.
    pub(crate) fn transposed(&self, order: &[usize]) -> TensorResult<Self> {
        let is_order = order.len() == self.dims().len() && (0..order.len()).all(|axis| order.contains(&axis));
        ensure!(
            is_order && self.dtype().size().is_some(),
            "cannot transpose {}{} by {order:?}",
            self.dtype(),
            self.shape()
        );
        let dims: Vec<_> = order.iter().map(|&axis| self.dims()[axis]).collect();
        if order.iter().filter(|&&axis| self.dims()[axis] != 1).is_sorted() {
            return self.reshaped(&dims);
        }
        if let Values::Transposed(Transposition { source, order: first }) = &self.0.values
            && first.iter().map(|&axis| &source.dims()[axis]).eq(self.dims())
        {
            return source.transposed(&order.iter().map(|&axis| first[axis]).collect::<Vec<_>>());
        }
        Ok(Self::new(
            self.dtype(),
            &dims,
            Values::Transposed(Transposition { source: self.clone(), order: order.into() }),
        ))
    }

    /// The same values, stored as [`Self::write_values`] writes them, and so in [`Self::stored_len`] bytes.
    pub(crate) fn spelt_out(&self) -> TensorResult<Self> {
        if !matches!(self.0.values, Values::Listed(_)) {
            return Ok(self.clone());
        }
        Ok(Self::new(self.dtype(), self.dims(), Values::Dense(self.to_tensor()?)))
    }

    /// Element `i` times `factors[i / run % factors.len()]`. Stored `float` weights are not copied for it.
    pub(crate) fn scaled(&self, factors: &[f64], run: usize) -> TensorResult<Self> {
        ensure!(run > 0 && !factors.is_empty(), "there is nothing to scale");
        let lazily = |base, factors| Ok(self.derived(base, Recipe::Scale { factors, run }));
        match &self.0.values {
            Values::Packed(base) if self.dtype() == DType::FLOAT => {
                lazily(base, factors.iter().map(|&factor| factor as f32).collect())
            }
            Values::Derived(Derived { base, recipe: Recipe::Scale { factors: earlier, run: earlier_run } })
                if (*earlier_run, earlier.len()) == (run, factors.len()) =>
            {
                let products = earlier.iter().zip(factors).map(|(&a, b)| (f64::from(a) * b) as f32);
                lazily(base, products.collect())
            }
            _ => {
                let mut values = self.to_tensor()?.to_f64s()?;
                for (stretch, factor) in values.chunks_mut(run).zip(factors.iter().cycle()) {
                    stretch.iter_mut().for_each(|value| *value *= factor);
                }
                Ok(Tensor::from_f64s(self.dtype(), self.dims(), &values)?.into())
            }
        }
    }

    /// The stored `float`s and a factor for each place along the last axis, if the values are their products.
    pub(super) fn scaled_along_last_axis(&self) -> Option<(&[u8], &[f32])> {
        let Values::Derived(Derived { base, recipe: Recipe::Scale { factors, run: 1 } }) = &self.0.values else {
            return None;
        };
        (self.dims().last() == Some(&factors.len())).then_some((base, factors))
    }

    /// `map` of each element of a `float` tensor. Stored weights are not copied for it.
    pub(crate) fn mapped(&self, map: impl Fn(f32) -> f32 + Copy + Send + Sync + 'static) -> TensorResult<Self> {
        match &self.0.values {
            Values::Packed(base) if self.dtype() == DType::FLOAT => Ok(self.derived(base, Recipe::map(map))),
            _ => Ok(Tensor::new(self.dims(), self.to_tensor()?.values()?.iter().copied().map(map).collect())?.into()),
        }
    }

    fn derived(&self, base: &Bytes, recipe: Recipe) -> Self {
        Self::new(self.dtype(), self.dims(), Values::Derived(Derived { base: base.clone(), recipe }))
    }

    /// The start of the encoded `TensorProto`. [`Self::write_stored`] writes the [`Self::stored_len`] bytes after it.
    pub(crate) fn proto_head(&self) -> Vec<u8> {
        let head = TensorProto {
            dtype: self.dtype().number(),
            tensor_shape: Some(self.shape().to_proto()),
            ..Default::default()
        };
        let mut head = head.encode_to_vec();
        if !matches!(self.0.values, Values::Listed(_)) {
            wire::put_header(CONTENT_FIELD, self.stored_len(), &mut head);
        }
        head
    }

    /// What [`Self::write_stored`] writes, if that needs no computing.
    pub(crate) fn stored_bytes(&self) -> Option<&[u8]> {
        match &self.0.values {
            Values::Listed(fields) => Some(fields),
            _ => self.as_bytes(),
        }
    }

    /// Writes what follows [`Self::proto_head`]: the fields of a typed list, or else the elements.
    pub(crate) fn write_stored(&self, out: &mut dyn Write) -> io::Result<()> {
        match self.stored_bytes() {
            Some(bytes) => out.write_all(bytes),
            None => self.write_values(out),
        }
    }

    /// Writes every element as little-endian bytes, however it is stored.
    pub(crate) fn write_values(&self, out: &mut dyn Write) -> io::Result<()> {
        match &self.0.values {
            Values::Packed(bytes) => out.write_all(bytes),
            Values::Listed(_) => self.spelt_out().map_err(io::Error::other)?.write_values(out),
            Values::Dense(tensor) => out.write_all(tensor.as_bytes().map_err(io::Error::other)?),
            Values::Derived(derived) => derived.write(out),
            Values::Transposed(transposition) => transposition.write(out),
        }
    }
}

/// Stores a tensor as TensorFlow would: strings and single values in typed lists, the rest packed.
impl From<Tensor> for Constant {
    fn from(tensor: Tensor) -> Self {
        let dense = Self::new(tensor.dtype(), tensor.dims(), Values::Dense(tensor.clone()));
        let listed = match tensor.len() {
            count if count <= 1 || tensor.dtype() == DType::STRING => Some(tensor),
            count if count > LONGEST_SPELT_OUT => dense.uniform(),
            _ => None,
        };
        match listed.and_then(|values| encoding::write_list(&values).ok()) {
            Some(list) => Self::new(dense.dtype(), dense.dims(), Values::Listed(list.encode_to_vec().into())),
            None => dense,
        }
    }
}

/// Equal values, bit for bit, in whatever encoding.
impl PartialEq for Constant {
    fn eq(&self, other: &Self) -> bool {
        if (self.dtype(), self.dims()) != (other.dtype(), other.dims()) {
            return false;
        }
        if let (Some(ours), Some(theirs)) = (self.as_bytes(), other.as_bytes()) {
            return ours == theirs;
        }
        match (&self.0.values, &other.0.values, self.uniform(), other.uniform()) {
            (Values::Listed(ours), Values::Listed(theirs), ..) if ours == theirs => true,
            (.., Some(ours), Some(theirs)) => ours == theirs,
            _ => self.to_tensor().is_ok_and(|ours| other.to_tensor().is_ok_and(|theirs| ours == theirs)),
        }
    }
}

/// The values of a small constant; only the dtype and shape of a large one.
impl fmt::Debug for Constant {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.len() <= LONGEST_SPELT_OUT).then(|| self.to_tensor()) {
            Some(Ok(tensor)) => tensor.fmt(f),
            _ => write!(f, "{}{}", self.dtype(), self.shape()),
        }
    }
}

#[cfg(test)]
mod tests;
