//! The `data_format` attribute.

use crate::ops::{Attr, Operation};
use crate::tensor::TensorResult;

/// How an op's images are laid out. The batch always comes first.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct DataFormat {
    pub channels_first: bool,
    /// How many axes are neither the batch nor the channels. Every op on volumes says 3, by default at least.
    pub spatial_rank: usize,
}

impl DataFormat {
    /// `NHWC` for an op that has no such attribute.
    pub fn of(op: &Operation) -> TensorResult<Self> {
        let (channels_first, spatial_rank) = match op.attr("data_format").map(Attr::string) {
            None | Some(Some("NHWC")) => (false, 2),
            Some(Some("NDHWC")) => (false, 3),
            Some(Some("NCHW")) => (true, 2),
            Some(Some("NCDHW")) => (true, 3),
            Some(other) => fail!("the data format `{}` is not supported", other.unwrap_or_default()),
        };
        Ok(Self { channels_first, spatial_rank })
    }
}

/// Whether the op's `data_format` puts the channels right after the batch.
pub(crate) fn channels_first(op: &Operation) -> TensorResult<bool> {
    Ok(DataFormat::of(op)?.channels_first)
}
