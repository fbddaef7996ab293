//! The typed lists of a `TensorProto` (`float_val` and the like), and its packed strings.

use bytes::Bytes;
use half::{bf16, f16};
use num_complex::{Complex32, Complex64};
use num_traits::AsPrimitive;
use tensorflow_protos::TensorProto;

use super::{DType, Tensor, TensorResult, checked_len};
use crate::support::wire;

/// The values that a typed list spells out, as a vector. There may be fewer than the tensor has.
pub(super) fn read_list(dtype: DType, proto: TensorProto) -> TensorResult<Tensor> {
    let halves = || proto.half_val.iter().map(|&bits| bits as u16);
    match dtype {
        DType::FLOAT => Tensor::vector(proto.float_val),
        DType::DOUBLE => Tensor::vector(proto.double_val),
        DType::HALF => Tensor::vector(halves().map(f16::from_bits).collect()),
        DType::BFLOAT16 => Tensor::vector(halves().map(bf16::from_bits).collect()),
        DType::INT64 => Tensor::vector(proto.int64_val),
        DType::UINT32 => Tensor::vector(proto.uint32_val),
        DType::UINT64 => Tensor::vector(proto.uint64_val),
        DType::BOOL => Tensor::vector(proto.bool_val),
        DType::STRING => Tensor::vector(proto.string_val),
        DType::COMPLEX64 => {
            Tensor::vector(proto.scomplex_val.chunks_exact(2).map(|pair| Complex32::new(pair[0], pair[1])).collect())
        }
        DType::COMPLEX128 => {
            Tensor::vector(proto.dcomplex_val.chunks_exact(2).map(|pair| Complex64::new(pair[0], pair[1])).collect())
        }
        _ => dispatch!(dtype, T in integer => {
            Ok(Tensor::vector::<T>(proto.int_val.iter().map(|value| value.as_()).collect()))
        })?,
    }
    .with_dtype(dtype)
}

/// A proto that holds only the typed list of these values.
pub(super) fn write_list(values: &Tensor) -> TensorResult<TensorProto> {
    let mut proto = TensorProto::default();
    match values.dtype() {
        DType::FLOAT => proto.float_val = values.values()?.to_vec(),
        DType::DOUBLE => proto.double_val = values.values()?.to_vec(),
        DType::HALF | DType::BFLOAT16 => {
            proto.half_val = bytemuck::cast_slice::<u8, u16>(values.as_bytes()?).iter().map(|&it| it.into()).collect();
        }
        DType::INT64 => proto.int64_val = values.values()?.to_vec(),
        DType::UINT32 => proto.uint32_val = values.values()?.to_vec(),
        DType::UINT64 => proto.uint64_val = values.values()?.to_vec(),
        DType::BOOL => proto.bool_val = values.values()?.to_vec(),
        DType::STRING => proto.string_val = values.values()?.to_vec(),
        DType::COMPLEX64 => proto.scomplex_val = bytemuck::pod_collect_to_vec(values.as_bytes()?),
        DType::COMPLEX128 => proto.dcomplex_val = bytemuck::pod_collect_to_vec(values.as_bytes()?),
        _ => proto.int_val = values.to_i64s()?.into_iter().map(|value| value as i32).collect(),
    }
    Ok(proto)
}

/// A tensor that starts with `listed`. The last listed value repeats; an empty list means zeros.
pub(super) fn expand(listed: &Tensor, dims: &[usize]) -> TensorResult<Tensor> {
    if let Ok(whole) = listed.reshaped(dims) {
        return Ok(whole);
    }
    let count = checked_len(listed.dtype(), dims)?;
    dispatch!(listed.dtype(), T in any => {
        let mut values = listed.values::<T>()?.to_vec();
        values.resize(count, values.last().cloned().unwrap_or_default());
        Tensor::new(dims, values)
    })?
    .with_dtype(listed.dtype())
}

/// Strings in `tensor_content` are all their lengths, as varints, and then all their bytes.
pub(super) fn unpack_strings(content: &Bytes, count: usize) -> TensorResult<Vec<Bytes>> {
    let mut rest = &content[..];
    let lengths = (0..count).map(|_| wire::varint(&mut rest)).collect::<Result<Vec<_>, _>>()?;
    let mut next = |length: u64| match rest.split_off(..length as usize) {
        Some(text) => Ok(content.slice_ref(text)),
        None => fail!("the stored strings are shorter than their stated lengths"),
    };
    lengths.into_iter().map(&mut next).collect()
}
