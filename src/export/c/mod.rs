//! The C back end.
//!
//! The program is given fixed sizes and rewritten to the primitives that have kernels. `fusion` finds the steps that
//! run as one, `writer` calls a kernel for each, and `arena` places the buffers once their lifetimes are known.

mod arena;
mod files;
mod fixed_sizes;
mod formulas;
mod fusion;
mod interface;
mod kernels;
mod obstacles;
mod rewrites;
mod script;
mod storage;
mod syntax;
mod texts;
mod view;
mod weights;
mod writer;

use std::sync::OnceLock;

use self::interface::Interface;
use self::writer::Code;
use super::check::Sample;
use super::lower::Obstacle;
use super::passes::scans::Scanning;
use super::{ExportOptions, Source, Stop, passes};
use crate::program::{Layout, Program};
use crate::{Log, Result};

/// Larger weights take a compiler long as source, and fit few devices' flash.
const MOST_FLASH_BYTES: usize = 8 << 20;

pub(super) struct C {
    pub program: Program,
    /// Set by a verification, for the test program.
    pub sample: OnceLock<Sample>,
    interface: Interface,
    code: Code,
    /// Whether the weights are written as C too.
    has_flash: bool,
}

impl C {
    pub fn new(source: &Source, options: &ExportOptions, log: &mut Log) -> Result<Self, Stop> {
        let refuse = |found: Vec<Obstacle>| if found.is_empty() { Ok(()) } else { Err(Stop::Obstacles(found)) };
        let program = source.lowered(Scanning::OpenLists, log)?;
        refuse(obstacles::open_inputs(&program))?;
        let program = passes::layout::arranged(fixed_sizes::fixed(program)?, Layout::ChannelsLast)?;
        refuse(obstacles::all(&program))?;
        let program = rewrites::rewritten(program)?;
        refuse(obstacles::all(&program))?;

        let code = writer::written(&program)?;
        let (flash, ram) = (code.weights.bytes(), texts::arena_bytes(&code));
        log.note(format!("C: {flash} bytes of flash for the weights, and {ram} bytes of RAM for the arena"));
        let has_flash = options.c_weights_source || flash <= MOST_FLASH_BYTES;
        Ok(Self { interface: Interface::new(&program), program, sample: OnceLock::new(), code, has_flash })
    }
}
