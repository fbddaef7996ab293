//! The files that show what a run did: dumps of the graph, and the report.

use std::path::{Path, PathBuf};

use super::{console, flags, progress};
use crate::export::OutputFormat;
use crate::graph::Graph;
use crate::interpreter::Verification;
use crate::io::{self, Format};
use crate::pipeline::{Pipeline, StepReport};
use crate::report::{Page, Snapshot};
use crate::{Error, Result};

/// What the graph is called in the dump from before the first step.
const INPUT_DUMP: &str = "input";

#[derive(clap::Args)]
#[command(rename_all = "snake_case", next_help_heading = "Seeing what happened")]
pub(super) struct RecordFlags {
    /// Write an HTML page on what each step did
    #[arg(long, value_name = "PATH", value_parser = flags::path())]
    report: Option<PathBuf>,
    /// Write the graph into this folder as it was read and after each step, such as `03_fold_switches.pbtxt`
    #[arg(long, value_name = "FOLDER", value_parser = flags::path())]
    dump_dir: Option<PathBuf>,
    /// Dump only after the steps that changed the graph
    #[arg(long, requires = "dump_dir")]
    dump_changed_only: bool,
    /// Keep the values of large tensors in the dumps, so that these can be run
    #[arg(long, requires = "dump_dir")]
    dump_weights: bool,
    /// Dump binary `.pb` files instead of text
    #[arg(long, requires = "dump_dir")]
    dump_binary: bool,
}

/// Follows one run, and does nothing unless the flags ask for it.
pub(super) struct Recorder<'a> {
    flags: &'a RecordFlags,
    /// Where the graph goes after each number of steps, from none to all.
    dumps: Vec<PathBuf>,
    in_graph: &'a Path,
    out_graph: &'a Path,
    before: Option<Snapshot>,
}

impl<'a> Recorder<'a> {
    /// Fails now if a file could not be written later, or would replace one of the graphs.
    pub fn new(flags: &'a RecordFlags, pipeline: &Pipeline, in_graph: &'a Path, out_graph: &'a Path) -> Result<Self> {
        let digits = pipeline.names().len().to_string().len().max(2);
        let extension = if flags.dump_binary { "pb" } else { "pbtxt" };
        let mut dumps = Vec::new();
        if let Some(folder) = &flags.dump_dir {
            io::save::create_folder(folder)?;
            let names = std::iter::once(INPUT_DUMP).chain(pipeline.names()).enumerate();
            dumps.extend(names.map(|(number, name)| folder.join(format!("{number:0digits$}_{name}.{extension}"))));
        }
        for (flag, path) in
            dumps.iter().map(|path| ("dump_dir", path)).chain(flags.report.iter().map(|it| ("report", it)))
        {
            io::save::check_writable(path)?;
            if [in_graph, out_graph].iter().any(|graph| io::save::would_replace(path, graph)) {
                return Err(Error::Usage(format!(
                    "--{flag} would replace the graph {}; choose another",
                    path.display()
                )));
            }
        }
        Ok(Self { flags, dumps, in_graph, out_graph, before: None })
    }

    pub fn loaded(&mut self, graph: &Graph) -> Result<()> {
        self.before = self.flags.report.as_ref().map(|_| Snapshot::new(self.in_graph, graph)).transpose()?;
        self.dump(0, graph)
    }

    /// Steps count from 0.
    pub fn stepped(&self, step: usize, report: &StepReport, graph: &Graph) -> Result<()> {
        if report.changed || !self.flags.dump_changed_only { self.dump(step + 1, graph) } else { Ok(()) }
    }

    /// `warnings` are those that belong to no step.
    pub fn finish(
        self,
        graph: &Graph,
        format: OutputFormat,
        steps: &[StepReport],
        warnings: &[String],
        verification: Option<&Verification>,
    ) -> Result<()> {
        let (Some(path), Some(before)) = (&self.flags.report, &self.before) else { return Ok(()) };
        progress::doing("writing the report");
        let page =
            Page { before, after: &Snapshot::new(self.out_graph, graph)?, format, steps, warnings, verification };
        io::save::atomically(path, None, |out| write!(out, "{page}"))
    }

    fn dump(&self, steps_done: usize, graph: &Graph) -> Result<()> {
        let Some(path) = self.dumps.get(steps_done) else { return Ok(()) };
        progress::doing(format_args!("writing {}", path.display()));
        let format = match (self.flags.dump_binary, self.flags.dump_weights) {
            (true, true) => Format::Binary,
            (true, false) => Format::BinaryWithoutWeights,
            (false, true) => Format::Text,
            (false, false) => Format::TextWithoutWeights,
        };
        let mut warnings = Vec::new();
        io::write_graph(graph, path, format, &mut warnings)?;
        // The later dumps could only repeat them.
        if steps_done == 0 {
            warnings.iter().for_each(console::warning);
        }
        Ok(())
    }
}
