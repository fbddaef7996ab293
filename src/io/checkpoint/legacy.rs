//! The format before TensorFlow 0.12: a table whose values are `SavedTensorSlices` messages.

use bytes::Bytes;
use prost::Message;
use tensorflow_protos::{SavedTensorSlices, TensorProto, TensorSliceProto};

use super::region::Region;
use super::{Encoding, File, Piece, Problem, Stored, Tensors, damaged};
use crate::support::wire;
use crate::tensor::{Constant, DType, Shape};

const DATA_FIELD: u32 = 2;
const NAME_FIELD: u32 = 1;
const SLICE_FIELD: u32 = 2;
const TENSOR_FIELD: u32 = 3;
const FLOATS_FIELD: u32 = 5;

/// A bundle's header starts with a number, this format's with a message.
pub(super) fn is_legacy(entries: &[(Vec<u8>, Bytes)]) -> bool {
    let first_field = entries.first().and_then(|(_, header)| wire::fields(header).next()?.ok());
    first_field.is_some_and(|field| field.bytes().is_ok())
}

/// Adds the tensors of one file. The slices of a tensor may be spread over several.
pub(super) fn read(file: &File, entries: &[(Vec<u8>, Bytes)], tensors: &mut Tensors) -> Result<(), Problem> {
    let Some(((_, header), entries)) = entries.split_first() else { return Err(damaged("it has no header")) };
    for meta in SavedTensorSlices::decode(header.clone()).map_err(damaged)?.meta.unwrap_or_default().tensor {
        let stored = Stored::new(meta.r#type, meta.shape.as_ref())?;
        tensors.entry(meta.name).or_insert(stored);
    }
    for (_, entry) in entries {
        // Taken apart by hand, as the generated type would copy the values.
        let data = field(entry, DATA_FIELD)?;
        let name = String::from_utf8_lossy(field(data, NAME_FIELD)?);
        let stored = tensors.get_mut(&*name).ok_or_else(|| damaged("it holds a tensor that its header lacks"))?;
        let slice = TensorSliceProto::decode(field(data, SLICE_FIELD)?).map_err(damaged)?;
        let file = File { name: file.name.clone(), bytes: entry.slice_ref(field(data, TENSOR_FIELD)?) };
        stored.pieces.push(Piece {
            region: Region::from_proto(&slice, &stored.dims)?,
            file,
            encoding: Encoding::Legacy,
        });
    }
    Ok(())
}

/// `list` is a `TensorProto` with a typed list only. That of floats is their bytes, which are used in place.
pub(super) fn values(dtype: DType, dims: &[usize], list: &Bytes) -> Result<Constant, Problem> {
    if dtype == DType::FLOAT {
        return Ok(Constant::packed(dtype, dims, list.slice_ref(field(list, FLOATS_FIELD)?))?);
    }
    if dims.iter().product::<usize>() > list.len() {
        return Err(damaged("there are too few values"));
    }
    let mut proto = TensorProto::decode(list.clone()).map_err(damaged)?;
    (proto.dtype, proto.tensor_shape) = (dtype.number(), Some(Shape::known(dims).to_proto()));
    Ok(Constant::from_message(&proto)?.to_tensor()?.into())
}

fn field(message: &[u8], number: u32) -> Result<&[u8], Problem> {
    let found = wire::fields(message).find(|field| field.as_ref().map_or(true, |field| field.number == number));
    found.map_or(Ok(&[][..]), |field| field?.bytes()).map_err(damaged)
}
