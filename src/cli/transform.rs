//! `transform_graph`.

use std::path::PathBuf;

use super::load::LoadFlags;
use super::output::OutputFlags;
use super::progress::{self, Progress};
use super::record::{RecordFlags, Recorder};
use super::verify::{self, VerifyFlags};
use super::{console, flags};
use crate::export::Export;
use crate::model::Model;
use crate::pipeline::{Event, Pipeline, StepReport};
use crate::transforms::Registry;
use crate::{Log, Result, io};

/// Rewrites a TensorFlow graph so that it is fit to deploy.
#[derive(clap::Parser)]
#[command(name = "transform_graph", version, rename_all = "snake_case", args_override_self = true)]
#[command(arg_required_else_help = true, mut_args = flags::with_optional_value)]
pub(super) struct Flags {
    /// The model to read
    #[arg(long, value_name = "PATH", value_parser = flags::path())]
    in_graph: Option<PathBuf>,
    /// What to write: a GraphDef, which may be the one that is read, an `.onnx`, a `.c`, or a SavedModel's folder
    #[arg(long, value_name = "PATH", value_parser = flags::path())]
    out_graph: Option<PathBuf>,
    #[command(flatten)]
    load: LoadFlags,
    /// What to do, in order: `name name(key=value, key="quoted, value")`
    #[arg(long, default_value = Pipeline::DEFAULT)]
    transforms: String,
    /// Show every transform with its arguments, and exit
    #[arg(long)]
    list_transforms: bool,
    /// Show only warnings and errors
    #[arg(long)]
    quiet: bool,
    /// Also say why candidates for a rewrite were left as they are
    #[arg(long)]
    verbose: bool,
    /// How many threads to use [default: RAYON_NUM_THREADS, or else one for each CPU]
    #[arg(long, value_name = "COUNT", value_parser = clap::value_parser!(u16).range(..=1024))]
    threads: Option<u16>,
    /// Run the graph before and after on the same inputs, and write nothing unless the results agree
    #[arg(long)]
    verify: bool,
    #[command(flatten)]
    output: OutputFlags,
    #[command(flatten)]
    verification: VerifyFlags,
    #[command(flatten)]
    record: RecordFlags,
}

pub(super) fn run(flags: Flags, registry: &Registry) -> Result<u8> {
    if flags.list_transforms {
        return console::result(registry).map(|()| 0);
    }
    let pipeline = Pipeline::parse(&flags.transforms, registry)?;
    let in_graph = flags::required(flags.in_graph.as_deref(), "in_graph")?;
    let out_graph = flags::required(flags.out_graph.as_deref(), "out_graph")?;
    let (format, export_options) = (flags.output.format(out_graph)?, flags.output.options());
    export_options.check(format)?;
    io::signals::clean_up_before_ending();
    format.check_writable(out_graph)?;
    crate::set_threads(flags.threads.unwrap_or(0).into());
    let verify_options = flags.verification.options(flags.verify)?;
    let mut recorder = Recorder::new(&flags.record, &pipeline, in_graph, out_graph)?;

    let _progress = (!flags.quiet).then(|| Progress::start("reading the model"));
    let mut options = flags.load.options();
    let shaped = options.input_shapes.iter_mut().map(|(name, _)| name);
    for name in options.inputs.iter_mut().chain(&mut options.outputs).chain(shaped) {
        *name = pipeline.name_before(name);
    }
    let Model { mut graph, mut warnings, .. } = io::map::reading_ahead(|| Model::load(in_graph, &options))?;
    warnings.iter().for_each(console::warning);
    recorder.loaded(&graph)?;
    let baseline = verify_options.map(|options| (graph.clone(), options));
    let (step_count, width) = (pipeline.names().len(), pipeline.names().map(str::len).max().unwrap_or(0));
    let steps = pipeline.run_observed(&mut graph, &mut |event| match event {
        Event::Starting { step, name } => {
            progress::doing(format_args!("{name} (step {} of {step_count})", step + 1));
            Ok(())
        }
        Event::Finished { step, report, graph } => {
            show(report, width, &flags);
            recorder.stepped(step, report, graph)
        }
    })?;
    progress::doing("exporting");
    let mut log = Log::default();
    let export = Export::new(&graph, format, &export_options, &mut log)?;
    if !flags.quiet {
        log.notes().iter().for_each(console::status);
    }
    log.warnings().iter().for_each(console::warning);
    warnings.extend_from_slice(log.warnings());
    let verify = |(original, mut verify_options)| {
        progress::doing("verifying");
        Model::include_freezing(in_graph, &options, &mut verify_options)?;
        pipeline.verify_export(&original, &graph, &export, &verify_options)
    };
    let verification = baseline.map(verify).transpose()?;
    if !flags.quiet
        && let Some(outcome) = &verification
    {
        console::status(format_args!("verified{}", verify::describe(outcome)));
    }

    progress::doing("writing the graph");
    let shown = warnings.len();
    export.write(out_graph, &mut warnings)?;
    warnings[shown..].iter().for_each(console::warning);
    recorder.finish(&graph, format, &steps, &warnings, verification.as_ref())?;
    // The process is about to end, which frees a million nodes much faster.
    std::mem::forget(export);
    std::mem::forget(graph);
    Ok(0)
}

fn show(report: &StepReport, width: usize, flags: &Flags) {
    let StepReport { name, nodes_before, nodes_after, log, .. } = report;
    if !flags.quiet {
        let milliseconds = report.time.as_secs_f64() * 1e3;
        console::status(format_args!(
            "{name:width$}  {nodes_before:>6} -> {nodes_after:>6} nodes  {milliseconds:>7.1} ms"
        ));
        let kept = if flags.verbose { log.kept() } else { Vec::new() };
        log.notes().iter().chain(&kept).for_each(|line| console::status(format_args!("  {line}")));
    }
    log.warnings().iter().for_each(console::warning);
}
