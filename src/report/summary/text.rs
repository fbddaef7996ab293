//! The summary for people. Scripts parse the lines that TensorFlow's program has too, so their wording is fixed.

use std::fmt::{self, Formatter};

use askama::Template;

use super::advice::quoted;
use super::{Flops, Summary, TensorInfo};
use crate::report::units;
use crate::support::words::plural;

impl fmt::Display for Summary {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        self.meta_graphs.iter().try_for_each(|meta_graph| meta_graph.fmt(f))?;
        if self.frozen_on_load {
            writeln!(f, "The variables below are those that were saved. All else describes the frozen graph.")?;
        }
        self.write_original_lines(f)?;
        writeln!(f, "\nSize: {}", self.size())?;
        let has_symbols = |input: &&TensorInfo| input.sizes != input.shape.clone().into();
        write_section(f, "Inputs with open sizes", self.inputs.iter().filter(has_symbols).map(typed))?;
        if self.problems.is_empty() {
            write_section(f, "Output shapes", self.outputs.iter().map(typed))?;
        }
        self.flops.iter().try_for_each(|flops| writeln!(f, "FLOPs: {flops}"))?;
        self.flops_formula.iter().try_for_each(|formula| writeln!(f, "FLOPs by size: {formula}"))?;
        write_section(f, "Largest tensors", self.largest_tensors.iter().map(sized))?;
        write_section(f, "Flags", self.flag_lines())?;
        if self.moving_averages > 0 {
            let variables = plural(self.moving_averages, "variable");
            writeln!(f, "The checkpoint has moving averages of {variables}; --moving_averages freezes those instead.")?;
        }
        let title = if self.needs_checkpoint() {
            "To freeze it for inference, check the checkpoint, the outputs and any values here, and run"
        } else {
            "To remove their branches, check that these values mean inference, and run"
        };
        write_section(f, title, self.command.iter().cloned())?;
        write_section(f, "The graph is broken", self.problems.iter().cloned())
    }
}

impl Summary {
    /// One `<table>`, for a notebook or a page. Long lists are cut short.
    pub fn to_html(&self) -> String {
        self.table(Some(self.op_list()))
    }

    /// For a page that has a chart of the ops.
    pub(in crate::report) fn to_html_without_ops(&self) -> String {
        self.table(None)
    }

    fn table(&self, ops: Option<String>) -> String {
        let parameters = [(self.const_parameters, "constants"), (self.variable_parameters, "variables")];
        let rows = [
            row("Problems", self.problems.iter().cloned()),
            row("Size", [self.size()]),
            row("Inputs", self.inputs.iter().map(typed)),
            row("Outputs", self.outputs.iter().map(typed)),
            row("Variables", self.variables.iter().map(typed)),
            row("Parameters", parameters.map(|(count, place)| format!("{} in {place}", units::count(count)))),
            row("FLOPs", self.flops.iter().map(Flops::to_string).chain(self.flops_formula.clone())),
            row("Ops", ops),
            row("Devices", self.device_lines()),
            row("Largest tensors", self.largest_tensors.iter().map(sized)),
            row("Flags", self.flag_lines()),
            row(
                if self.needs_checkpoint() { "To freeze it" } else { "To remove their branches" },
                self.command.clone(),
            ),
        ];
        Table { rows: &rows }.to_string()
    }

    fn write_original_lines(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write_found(f, "possible ", "inputs", &self.inputs, declaration)?;
        write_found(f, "", "variables", &self.variables, declaration)?;
        write_found(f, "possible ", "outputs", &self.outputs, |output| format!("op={}", output.op))?;
        let [constants, variables] =
            [self.const_parameters, self.variable_parameters].map(|count| format!("{count} ({})", units::count(count)));
        let edges = self.control_edges;
        writeln!(f, "Found {constants} const parameters, {variables} variable parameters, and {edges} control_edges")?;
        self.device_lines().try_for_each(|line| writeln!(f, "{line}"))?;
        writeln!(f, "Op types used: {}", self.op_list())?;
        self.path.iter().try_for_each(|path| self.write_benchmark_hint(f, path))
    }

    fn write_benchmark_hint(&self, f: &mut Formatter<'_>, path: &str) -> fmt::Result {
        let variables = if self.frozen_on_load { &[] } else { &self.variables[..] };
        let fed = || self.inputs.iter().chain(variables);
        let name = |tensor: &TensorInfo| quoted(&tensor.name).into_owned();
        let sizes = |tensor: &TensorInfo| {
            let dims = tensor.shape.dims().unwrap_or_default().iter();
            joined(dims.map(|dim| dim.map_or("-1".into(), |size| size.to_string())), ",")
        };
        writeln!(f, "To use with tensorflow/tools/benchmark:benchmark_model try these arguments:")?;
        write!(f, "bazel run tensorflow/tools/benchmark:benchmark_model -- --graph={} --show_flops", quoted(path))?;
        write!(f, " --input_layer={}", joined(fed().map(name), ","))?;
        write!(f, " --input_layer_type={}", joined(fed().map(|tensor| quoted(&type_name(tensor)).into_owned()), ","))?;
        write!(f, " --input_layer_shape={}", joined(fed().map(sizes), ":"))?;
        writeln!(f, " --output_layer={}", joined(self.outputs.iter().map(name), ","))
    }

    fn size(&self) -> String {
        format!("{}, {}", plural(self.node_count, "node"), plural(self.function_count, "function"))
    }

    fn op_list(&self) -> String {
        joined(self.op_counts.iter().map(|(op, count)| format!("{count} {op}")), ", ")
    }

    fn device_lines(&self) -> impl Iterator<Item = String> {
        self.device_counts.iter().map(|(device, count)| format!("{count} nodes assigned to device '{device}'"))
    }

    fn flag_lines(&self) -> impl Iterator<Item = String> {
        self.flags.iter().map(|flag| format!("{} decides {}", flag.name, flag.decides))
    }
}

impl TensorInfo {
    pub(super) fn type_and_shape(&self) -> String {
        format!("{} {}", self.dtype.map_or("?".into(), |dtype| dtype.to_string()), self.sizes)
    }
}

impl fmt::Display for Flops {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let bound = if self.uncounted_nodes > 0 { "at least " } else { "" };
        let total = units::count(self.total);
        write!(f, "{bound}{total} in convolutions and matrix products, with an unknown batch size taken as 1")?;
        match self.uncounted_nodes {
            0 => Ok(()),
            count => write!(f, "; not counted: {} of unknown shape or in functions", plural(count, "node")),
        }
    }
}

#[derive(Template)]
#[template(path = "summary.html")]
struct Table<'a> {
    rows: &'a [(&'static str, Vec<String>)],
}

fn row(label: &'static str, lines: impl IntoIterator<Item = String>) -> (&'static str, Vec<String>) {
    const MOST_LINES: usize = 20;
    let mut lines = lines.into_iter();
    let mut shown: Vec<_> = lines.by_ref().take(MOST_LINES).collect();
    shown.extend(Some(lines.count()).filter(|&rest| rest > 0).map(|rest| format!("and {rest} more")));
    (label, shown)
}

fn write_found(
    f: &mut Formatter<'_>,
    qualifier: &str,
    subject: &str,
    tensors: &[TensorInfo],
    details: fn(&TensorInfo) -> String,
) -> fmt::Result {
    if tensors.is_empty() {
        return writeln!(f, "No {subject} spotted.");
    }
    write!(f, "Found {} {qualifier}{subject}: ", tensors.len())?;
    tensors.iter().try_for_each(|tensor| write!(f, "(name={}, {}) ", tensor.name, details(tensor)))?;
    writeln!(f)
}

/// Writes nothing if there are no lines.
fn write_section(f: &mut Formatter<'_>, title: &str, lines: impl Iterator<Item = String>) -> fmt::Result {
    let mut lines = lines.peekable();
    if lines.peek().is_some() {
        writeln!(f, "{title}:")?;
    }
    lines.try_for_each(|line| writeln!(f, "  {line}"))
}

fn type_name(tensor: &TensorInfo) -> String {
    tensor.dtype.map_or("INVALID".into(), |dtype| dtype.to_string())
}

fn declaration(tensor: &TensorInfo) -> String {
    let shape = if tensor.lacks_shape { "None".into() } else { tensor.shape.to_string() };
    format!("type={}({}), shape={shape}", type_name(tensor), tensor.dtype.map_or(0, |dtype| dtype.number()))
}

fn typed(tensor: &TensorInfo) -> String {
    format!("{}: {}", tensor.name, tensor.type_and_shape())
}

fn sized(tensor: &TensorInfo) -> String {
    format!("{}, {}", typed(tensor), units::bytes(tensor.bytes.unwrap_or(0)))
}

fn joined(words: impl Iterator<Item = String>, separator: &str) -> String {
    words.collect::<Vec<_>>().join(separator)
}
