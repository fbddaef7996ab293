use std::fmt;
use std::io::{self, Write};
use std::sync::Arc;

use bytes::Bytes;
use prost::Message;
use smallvec::SmallVec;
use tensorflow_protos::{TensorProto, TensorShapeProto};

use super::dense::check_byte_count;
use super::scaled::Scaled;
use super::{DType, Shape, Tensor, TensorError, TensorResult, element_count, encoding};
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
    Scaled(Scaled),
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
            Values::Packed(bytes) | Values::Listed(bytes) | Values::Scaled(Scaled { base: bytes, .. }) => bytes.len(),
            Values::Dense(tensor) => tensor.as_bytes().map_or(0, <[u8]>::len),
        }
    }

    /// The little-endian elements, perhaps unaligned, where they can be had without computing or copying.
    pub(crate) fn as_bytes(&self) -> Option<&[u8]> {
        match &self.0.values {
            Values::Packed(bytes) => Some(bytes),
            Values::Dense(tensor) => tensor.as_bytes().ok(),
            Values::Listed(_) | Values::Scaled(_) => None,
        }
    }

    /// The values, in memory.
    pub fn to_tensor(&self) -> Result<Tensor, TensorError> {
        match &self.0.values {
            Values::Packed(bytes) => Tensor::from_bytes(self.dtype(), self.dims(), bytes),
            Values::Listed(fields) => encoding::expand(&self.list(fields)?, self.dims()),
            Values::Dense(tensor) => tensor.reshaped(self.dims()),
            Values::Scaled(scaled) => Tensor::new(self.dims(), scaled.to_vec()),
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
            Values::Scaled(_) => Some(self.to_tensor().ok()?),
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
            Values::Scaled(scaled) => {
                bytemuck::pod_collect_to_vec(&Scaled { base: scaled.base.slice(..length), ..scaled.clone() }.to_vec())
            }
            Values::Packed(_) | Values::Dense(_) => self.as_bytes()?[..length].to_vec(),
        })
    }

    /// The same values under other sizes.
    pub fn reshaped(&self, dims: &[usize]) -> Result<Self, TensorError> {
        ensure!(element_count(dims)? == self.len(), "cannot reshape {:?} to {dims:?}", self.dims());
        Ok(Self::new(self.dtype(), dims, self.0.values.clone()))
    }

    /// Element `i` times `factors[i / run % factors.len()]`. Stored `float` weights are not copied for it.
    pub(crate) fn scaled(&self, factors: &[f64], run: usize) -> TensorResult<Self> {
        ensure!(run > 0 && !factors.is_empty(), "there is nothing to scale");
        let lazily = |base: &Bytes, factors| {
            Ok(Self::new(self.dtype(), self.dims(), Values::Scaled(Scaled { base: base.clone(), factors, run })))
        };
        match &self.0.values {
            Values::Packed(base) if self.dtype() == DType::FLOAT => {
                lazily(base, factors.iter().map(|&factor| factor as f32).collect())
            }
            Values::Scaled(earlier) if (earlier.run, earlier.factors.len()) == (run, factors.len()) => {
                let products = earlier.factors.iter().zip(factors).map(|(&a, b)| (f64::from(a) * b) as f32);
                lazily(&earlier.base, products.collect())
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

    /// The start of the encoded `TensorProto`. [`Self::write_values`] writes the [`Self::stored_len`] bytes after it.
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

    pub(crate) fn write_values(&self, out: &mut dyn Write) -> io::Result<()> {
        match &self.0.values {
            Values::Packed(bytes) | Values::Listed(bytes) => out.write_all(bytes),
            Values::Dense(tensor) => out.write_all(tensor.as_bytes().map_err(io::Error::other)?),
            Values::Scaled(scaled) => scaled.write(out),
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
mod tests {
    use super::*;

    fn stored(dtype: DType, dims: &[usize], values: TensorProto) -> TensorResult<Constant> {
        let proto = TensorProto { dtype: dtype.number(), tensor_shape: Some(Shape::known(dims).to_proto()), ..values };
        Constant::from_proto(&proto.encode_to_vec().into())
    }

    fn floats(dims: &[usize], float_val: &[f32]) -> Constant {
        stored(DType::FLOAT, dims, TensorProto { float_val: float_val.to_vec(), ..Default::default() }).unwrap()
    }

    fn rewritten(constant: &Constant) -> Constant {
        let mut bytes = constant.proto_head();
        constant.write_values(&mut bytes).unwrap();
        Constant::from_proto(&bytes.into()).unwrap()
    }

    #[test]
    fn a_short_list_repeats_its_last_value() {
        assert_eq!(floats(&[4], &[1.0, 2.0]).to_tensor().unwrap(), Tensor::vector(vec![1.0_f32, 2.0, 2.0, 2.0]));
        assert_eq!(floats(&[2], &[]).to_tensor().unwrap(), Tensor::vector(vec![0.0_f32; 2]));
    }

    #[test]
    fn a_huge_short_list_is_inspected_but_never_expanded() {
        let huge = floats(&[100_000, 100_000], &[3.0]);
        assert_eq!(huge.uniform(), Some(Tensor::scalar(3.0_f32)));
        assert!(huge.to_tensor().unwrap_err().to_string().contains("past the limit"));
    }

    #[test]
    fn content_must_match_the_shape() {
        let short = TensorProto { tensor_content: Bytes::from_static(&[0; 3]), ..Default::default() };
        assert!(stored(DType::FLOAT, &[4], short).unwrap_err().to_string().contains("takes 16 bytes, but 3"));
        assert!(stored(DType::FLOAT, &[1 << 40, 1 << 40], TensorProto::default()).is_err());
    }

    #[test]
    fn packed_strings_are_read() {
        let packed = TensorProto { tensor_content: Bytes::from_static(b"\x02\x00\x01abc"), ..Default::default() };
        let expected = Tensor::vector(["ab", "", "c"].map(Bytes::from).to_vec());
        assert_eq!(stored(DType::STRING, &[3], packed).unwrap().to_tensor().unwrap(), expected);
    }

    #[test]
    fn every_dtype_survives_writing_as_a_list_and_packed() {
        for dtype in (1..=23).map(DType::from_number) {
            let Some(size) = dtype.size() else { continue };
            for count in [0, 1, 3] {
                let bytes: Vec<u8> = (0..count * size).map(|index| [1, 0, 1][index % 3]).collect();
                let tensor = Tensor::from_bytes(dtype, &[count], &bytes).unwrap();
                assert_eq!(rewritten(&tensor.clone().into()).to_tensor().unwrap(), tensor);
            }
        }
    }

    #[test]
    fn equality_ignores_the_encoding() {
        assert_eq!(floats(&[3], &[2.0]), Tensor::vector(vec![2.0_f32; 3]).into());
        assert_ne!(floats(&[2], &[0.0]), floats(&[2], &[-0.0]));
    }

    #[test]
    fn lazy_scaling_agrees_with_scaling_at_once() {
        let values: Vec<f32> = (0..3 * 7 * 1001).map(|value| value as f32).collect();
        let dense = Constant::from(Tensor::vector(values));
        for run in [1, 7] {
            let scale = |constant: &Constant| constant.scaled(&[2.0, -0.5, 4.0], run).unwrap();
            assert_eq!(rewritten(&scale(&scale(&rewritten(&dense)))), scale(&scale(&dense)));
        }
    }
}
