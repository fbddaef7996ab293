//! The ONNX back end.

mod dialect;
mod file;
mod messages;
mod nodes;
mod ops;
mod recurrent;
mod writer;

use std::path::Path;

use self::ops::{HIGHEST_OPSET, LOWEST_OPSET};
use super::passes::scans::Scanning;
use super::{ExportOptions, Source, Stop, passes};
use crate::program::{Layout, Program};
use crate::support::limits;
use crate::{Error, Log, Result};

pub(super) struct Onnx {
    pub program: Program,
    opset: u32,
}

pub(super) fn check_opset(opset: u32) -> Result<()> {
    if (LOWEST_OPSET..=HIGHEST_OPSET).contains(&opset) {
        return Ok(());
    }
    Err(Error::Usage(format!("the ONNX opset must be from {LOWEST_OPSET} to {HIGHEST_OPSET}, not {opset}")))
}

impl Onnx {
    pub fn new(source: &Source, options: &ExportOptions, log: &mut Log) -> Result<Self, Stop> {
        let program = source.lowered(Scanning::AllLists, log)?;
        let program = passes::recurrent::recognized(program)?;
        let program = passes::layout::arranged(program, Layout::ChannelsFirst)?;
        let program = passes::layers::with_batch_norms(program)?;
        let opset = options.onnx_opset.unwrap_or_else(|| dialect::fitting_opset(&program));
        let program = dialect::for_opset(program, opset, log)?.map_err(Stop::Obstacles)?;
        log.note(format!("ONNX opset {opset}"));
        Ok(Self { program, opset })
    }

    pub fn write(&self, path: &Path) -> Result<()> {
        file::write(&self.program, self.opset, path, limits::GRAPH_BYTES)
    }

    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        file::to_bytes(&self.program, self.opset, limits::GRAPH_BYTES)
    }
}
