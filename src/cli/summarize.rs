//! `summarize_graph`.

use std::fmt::{self, Display};
use std::path::PathBuf;

use regex::Regex;
use serde::Serialize;

use super::draw::DrawFlags;
use super::load::LoadFlags;
use super::progress::Progress;
use super::{console, flags};
use crate::model::Model;
use crate::report::{Matches, Readiness, Structure, Summary, Target};
use crate::{Error, Result};

/// Describes a TensorFlow graph: its inputs, outputs, ops and cost, and the flags that decide its branches.
#[derive(clap::Parser)]
#[command(name = "summarize_graph", version, rename_all = "snake_case", args_override_self = true)]
#[command(arg_required_else_help = true, mut_args = flags::with_optional_value)]
pub(super) struct Flags {
    /// The model to read
    #[arg(long, value_name = "PATH", value_parser = flags::path())]
    in_graph: Option<PathBuf>,
    #[command(flatten)]
    load: LoadFlags,
    /// Also list every node with its inputs, in execution order
    #[arg(long)]
    print_structure: bool,
    /// Only list the nodes whose name or op matches, with their inputs and shapes
    #[arg(long, value_name = "REGEX")]
    find: Option<Regex>,
    /// Only list the ops that `onnx`, `c`, `tflite` or `opencv4` lacks, and what helps
    #[arg(long, conflicts_with_all = ["find", "print_structure", "draw"])]
    target: Option<Target>,
    /// Print JSON instead of text
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    picture: DrawFlags,
}

#[derive(Serialize)]
struct Description<'a> {
    #[serde(flatten)]
    summary: &'a Summary,
    #[serde(skip_serializing_if = "Option::is_none")]
    structure: Option<Structure<'a>>,
}

impl Display for Description<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.summary.fmt(f)?;
        self.structure.iter().try_for_each(|structure| write!(f, "\n{structure}"))
    }
}

pub(super) fn run(flags: Flags) -> Result<u8> {
    let path = flags::required(flags.in_graph.as_deref(), "in_graph")?;
    flags.picture.check(path)?;
    let _progress = Progress::start("reading the model");
    let options = flags.load.options();
    if let Some(target) = flags.target {
        let model = Model::load(path, &options)?;
        model.warnings.iter().for_each(console::warning);
        return print(&Readiness::new(&model.graph, target)?.loaded_from(path, &options), flags.json).map(|()| 0);
    }
    let mut model = Model::load_unchecked(path, &options)?;
    model.warnings.iter().for_each(console::warning);
    if let Some(pattern) = &flags.find {
        let matches = Matches::new(&model.graph, pattern);
        if matches.is_empty() {
            console::warning(format_args!("no node's name or op matches `{pattern}`"));
        }
        return print(&matches, flags.json).map(|()| 0);
    }
    // A model that was frozen has its outputs already, which the options may name by a signature's keys.
    if model.graph.outputs().is_empty() {
        model.graph.declare(&options.inputs, &options.outputs)?;
    }
    let summary = Summary::of_model(&model)?.loaded_from(path, &options);
    flags.picture.draw(&model.graph, &summary)?;
    let structure = flags.print_structure.then_some(Structure(&model.graph));
    print(&Description { summary: &summary, structure }, flags.json)?;
    match summary.problems.first() {
        Some(first) => Err(Error::Graph(format!("{}: the graph is broken: {first}", path.display()))),
        None => Ok(0),
    }
}

fn print(value: &(impl Display + Serialize), as_json: bool) -> Result<()> {
    if !as_json {
        return console::result(value);
    }
    let json = serde_json::to_string_pretty(value).expect("every key is a string");
    console::result(format_args!("{json}\n"))
}
