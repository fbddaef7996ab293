//! The features that a parser takes from a `tf.Example`, and the making of one.

use bytes::Bytes;
use prost::encoding::encode_varint;

use crate::analysis::View;
use crate::graph::{Node, Port, Use};
use crate::support::wire::put_delimited;
use crate::tensor::{DType, Tensor, TensorResult};

pub(super) struct Feature {
    pub key: Bytes,
    pub dtype: DType,
    /// The number of its values, or of those in one row if the number of rows is free.
    pub len: usize,
    pub has_free_rows: bool,
}

/// Each feature with the tensor of its values, if this is where a parser reads `tf.Example`s.
pub(super) fn parsed_by(view: View, used: Use) -> Option<Vec<(Feature, Port)>> {
    let node = &view[used.node];
    if used.input != 0 {
        return None;
    }
    let keys = keys(view, node)?;
    let dtypes = |attr: &str| node.attr(attr).and_then(|attr| attr.dtypes()).unwrap_or_default();
    let listed = |dtype| (dtype, 1, true);
    let sparse = dtypes("sparse_types");
    let dense = dtypes("Tdense").into_iter().zip(node.attr("dense_shapes")?.shapes()?).map(|(dtype, shape)| {
        let dims = shape.dims().unwrap_or_default();
        (dtype, dims.iter().flatten().fold(1, |len: usize, &size| len.saturating_mul(size)), dims.contains(&None))
    });
    let forms =
        sparse.iter().copied().map(listed).chain(dense).chain(dtypes("ragged_value_types").into_iter().map(listed));
    // The outputs are the sparse features' indices, their values and their shapes, and then the others' values.
    let outputs = (sparse.len()..2 * sparse.len()).chain(3 * sparse.len()..);
    let features = keys.into_iter().zip(forms).map(|(key, (dtype, len, has_free_rows))| Feature {
        key,
        dtype,
        len,
        has_free_rows,
    });
    Some(features.zip(outputs.map(|index| used.node.port(index as u32))).collect())
}

/// Those of the sparse features, the dense ones and the ragged ones.
fn keys(view: View, node: &Node) -> Option<Vec<Bytes>> {
    let count = |attr: &str| usize::try_from(node.attr(attr)?.int()?).ok();
    let inputs = match node.op() {
        "ParseExample" => count("Nsparse")?.checked_add(count("Ndense")?)?,
        "ParseExampleV2" => 3,
        "ParseSingleExample" => {
            let listed = |attr: &str| node.attr(attr)?.strings();
            return Some(listed("sparse_keys")?.chain(listed("dense_keys")?).map(Bytes::copy_from_slice).collect());
        }
        _ => return None,
    };
    let mut keys = Vec::new();
    for port in node.inputs().skip(2).take(inputs) {
        keys.extend_from_slice(view.constant(port)?.to_tensor().ok()?.values::<Bytes>().ok()?);
    }
    Some(keys)
}

fn field(number: u32, payload: &[u8]) -> Vec<u8> {
    let mut encoded = Vec::new();
    put_delimited(number, payload, &mut encoded);
    encoded
}

/// A `tf.Example` that has these keys and values.
pub(super) fn encode(features: &[(&Bytes, Tensor)]) -> TensorResult<Bytes> {
    let mut entries = Vec::new();
    for (key, values) in features {
        let feature = match values.dtype() {
            DType::STRING => {
                field(1, &values.values::<Bytes>()?.iter().flat_map(|it| field(1, it)).collect::<Vec<_>>())
            }
            DType::FLOAT => field(2, &field(1, values.as_bytes()?)),
            _ => {
                let mut packed = Vec::new();
                values.to_i64s()?.into_iter().for_each(|value| encode_varint(value as u64, &mut packed));
                field(3, &field(1, &packed))
            }
        };
        put_delimited(1, &[field(1, key), field(2, &feature)].concat(), &mut entries);
    }
    Ok(field(1, &entries).into())
}
