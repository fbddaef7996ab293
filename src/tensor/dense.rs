use std::any::Any;
use std::fmt;
use std::sync::{Arc, Weak};

use bytes::Bytes;
use num_traits::AsPrimitive;
use smallvec::SmallVec;

use super::{DType, Shape, TensorError, TensorResult};
use crate::support::limits;

/// A Rust type that a [`Tensor`] can hold. Strings are [`Bytes`].
pub trait Element: Clone + Default + PartialEq + fmt::Debug + Send + Sync + 'static {
    /// The dtype of a tensor of these.
    const DTYPE: DType;
}

macro_rules! elements {
    ($($dtype:ident: $stored:ty),+) => {
        $(impl Element for $stored {
            const DTYPE: DType = DType::$dtype;
        })+
    };
}

elements!(
    HALF: half::f16, BFLOAT16: half::bf16, FLOAT: f32, DOUBLE: f64, BOOL: bool, STRING: Bytes,
    INT8: i8, INT16: i16, INT32: i32, INT64: i64, UINT8: u8, UINT16: u16, UINT32: u32, UINT64: u64,
    COMPLEX64: num_complex::Complex32, COMPLEX128: num_complex::Complex64
);

/// A row-major array in memory. Clones share their elements.
#[derive(Clone)]
pub struct Tensor {
    dtype: DType,
    dims: SmallVec<[usize; 4]>,
    /// A `Vec` of the [`Element`] that stores `dtype`.
    values: Arc<dyn Any + Send + Sync>,
}

/// The number of elements in a tensor of these sizes, if TensorFlow could describe one.
pub(crate) fn element_count(dims: &[usize]) -> TensorResult<usize> {
    ensure!(dims.len() <= limits::RANK, "a tensor has at most {} dimensions", limits::RANK);
    // Zeros are skipped so that no product of some of the sizes can overflow later.
    let product = dims.iter().try_fold(1_i64, |product, &size| product.checked_mul(size.max(1).try_into().ok()?));
    let Some(product) = product else { fail!("the shape {dims:?} overflows") };
    Ok(if dims.contains(&0) { 0 } else { product as usize })
}

/// The number of elements in a tensor that is about to be allocated. Refuses one past the limit.
pub(crate) fn checked_len(dtype: DType, dims: &[usize]) -> TensorResult<usize> {
    let count = element_count(dims)?;
    let fits = count.saturating_mul(dtype.size().unwrap_or(size_of::<Bytes>())) <= limits::TENSOR_BYTES;
    // A caller may ask with another type than the result's, so the message names none.
    ensure!(fits, "a tensor of shape {dims:?} is past the limit of {} bytes", limits::TENSOR_BYTES);
    Ok(count)
}

impl Tensor {
    /// A tensor of these sizes, which must account for every value.
    pub fn new<T: Element>(dims: &[usize], values: Vec<T>) -> Result<Self, TensorError> {
        ensure!(element_count(dims)? == values.len(), "{} values do not fill the shape {dims:?}", values.len());
        Ok(Self { dtype: T::DTYPE, dims: dims.into(), values: Arc::new(values) })
    }

    /// A tensor of rank 0.
    pub fn scalar<T: Element>(value: T) -> Self {
        Self { dtype: T::DTYPE, dims: SmallVec::new(), values: Arc::new(vec![value]) }
    }

    /// A tensor of rank 1.
    pub fn vector<T: Element>(values: Vec<T>) -> Self {
        Self { dtype: T::DTYPE, dims: [values.len()][..].into(), values: Arc::new(values) }
    }

    /// A tensor of any real dtype, from integers converted as by `as`.
    pub(crate) fn from_i64s(dtype: DType, dims: &[usize], values: &[i64]) -> TensorResult<Self> {
        dispatch!(dtype, T in real => Self::new::<T>(dims, values.iter().map(|value| value.as_()).collect()))?
            .with_dtype(dtype)
    }

    /// A tensor of any real dtype, from floats converted as by `as`.
    pub(crate) fn from_f64s(dtype: DType, dims: &[usize], values: &[f64]) -> TensorResult<Self> {
        dispatch!(dtype, T in real => Self::new::<T>(dims, values.iter().map(|value| value.as_()).collect()))?
            .with_dtype(dtype)
    }

    /// The first elements, as text.
    pub(crate) fn spelt_elements(&self, most: usize) -> Vec<String> {
        let words: TensorResult<Vec<String>> = dispatch!(self.dtype, T in any => {
            self.values::<T>().map(|values| values.iter().take(most).map(|value| format!("{value:?}")).collect())
        });
        words.unwrap_or_default()
    }

    /// The element type.
    pub fn dtype(&self) -> DType {
        self.dtype
    }

    /// The size of each dimension.
    pub fn dims(&self) -> &[usize] {
        &self.dims
    }

    /// The sizes, as a [`Shape`].
    pub fn shape(&self) -> Shape {
        Shape::known(&self.dims)
    }

    /// The number of dimensions.
    pub fn rank(&self) -> usize {
        self.dims.len()
    }

    /// The number of elements.
    pub fn len(&self) -> usize {
        self.dims.iter().product()
    }

    /// The bytes of all elements; of strings, the bytes of their text.
    pub(crate) fn byte_len(&self) -> usize {
        match self.values.downcast_ref::<Vec<Bytes>>() {
            Some(strings) => strings.iter().map(Bytes::len).fold(0, usize::saturating_add),
            None => self.len() * self.dtype.size().unwrap_or(0),
        }
    }

    /// Whether some dimension has size 0.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// A reference that tells whether any tensor still shares these elements, and does not keep them.
    pub(crate) fn watch(&self) -> Weak<dyn Any + Send + Sync> {
        Arc::downgrade(&self.values)
    }

    /// The elements. A quantized tensor gives the integers that store it.
    pub fn values<T: Element>(&self) -> Result<&[T], TensorError> {
        match self.values.downcast_ref::<Vec<T>>() {
            Some(values) => Ok(values),
            None => fail!("expected {} values, found {}", T::DTYPE, self.dtype),
        }
    }

    /// The one element of a tensor that has exactly one.
    pub(crate) fn item<T: Element>(&self) -> TensorResult<T> {
        let [value] = self.values::<T>()? else { fail!("expected one value, found the shape {:?}", self.dims) };
        Ok(value.clone())
    }

    /// The elements of an integer tensor of any width.
    pub(crate) fn to_i64s(&self) -> TensorResult<Vec<i64>> {
        dispatch!(self.dtype, T in integer => Ok(self.values::<T>()?.iter().map(|value| value.as_()).collect()))
    }

    /// The one element of an integer tensor of any width.
    pub(crate) fn to_i64(&self) -> TensorResult<i64> {
        ensure!(self.len() == 1, "expected one value, found the shape {:?}", self.dims);
        Ok(self.to_i64s()?[0])
    }

    /// The elements of an integer or floating-point tensor.
    pub(crate) fn to_f64s(&self) -> TensorResult<Vec<f64>> {
        dispatch!(self.dtype, T in real => Ok(self.values::<T>()?.iter().map(|value| value.as_()).collect()))
    }

    /// The same elements under other sizes.
    pub fn reshaped(&self, dims: &[usize]) -> Result<Self, TensorError> {
        ensure!(element_count(dims)? == self.len(), "cannot reshape {:?} to {dims:?}", self.dims);
        Ok(Self { dims: dims.into(), ..self.clone() })
    }

    /// The same elements under a dtype that is stored alike, such as `quint8` for `uint8`.
    pub(crate) fn with_dtype(self, dtype: DType) -> TensorResult<Self> {
        ensure!(dtype.storage() == self.dtype.storage(), "{} is not stored as {dtype} is", self.dtype);
        Ok(Self { dtype, ..self })
    }

    /// Reads little-endian elements of a fixed size, however they are aligned.
    pub fn from_bytes(dtype: DType, dims: &[usize], bytes: &[u8]) -> Result<Self, TensorError> {
        check_byte_count(dtype, dims, bytes.len())?;
        if dtype == DType::BOOL {
            return Self::new(dims, bytes.iter().map(|&byte| byte != 0).collect());
        }
        dispatch!(dtype, T in number => Self::new::<T>(dims, bytemuck::pod_collect_to_vec(bytes)))?.with_dtype(dtype)
    }

    /// The elements as little-endian bytes. Strings have no such form.
    pub fn as_bytes(&self) -> Result<&[u8], TensorError> {
        if self.dtype == DType::BOOL {
            return Ok(bytemuck::cast_slice(self.values::<bool>()?));
        }
        dispatch!(self.dtype, T in number => Ok(bytemuck::cast_slice(self.values::<T>()?)))
    }
}

const _: () = assert!(cfg!(target_endian = "little"), "tensors are read and written in place as little-endian");

pub(super) fn check_byte_count(dtype: DType, dims: &[usize], found: usize) -> TensorResult<()> {
    let Some(size) = dtype.size() else { fail!("{dtype} values have no fixed size") };
    let needed = element_count(dims)?.saturating_mul(size);
    ensure!(
        found == needed,
        "a tensor of type {dtype} and shape {dims:?} takes {needed} bytes, but {found} are stored"
    );
    Ok(())
}

/// Bit for bit: NaN equals itself, and 0.0 differs from -0.0.
impl PartialEq for Tensor {
    fn eq(&self, other: &Self) -> bool {
        (self.dtype, &self.dims) == (other.dtype, &other.dims)
            && match self.dtype {
                DType::STRING => self.values::<Bytes>() == other.values::<Bytes>(),
                _ => self.as_bytes() == other.as_bytes(),
            }
    }
}

/// `float[2,2] {1.0, 2.0, 3.0, 4.0}`, cut short when long.
impl fmt::Debug for Tensor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const SHOWN: usize = 12;
        let more = if self.len() > SHOWN { ", ..." } else { "" };
        write!(f, "{}{} {{{}{more}}}", self.dtype, self.shape(), self.spelt_elements(SHOWN).join(", "))
    }
}
