//! One HTML page on a run of a pipeline. It needs no other file, no network and no script.

mod next;
mod scopes;

use std::cmp::Reverse;
use std::path::Path;
use std::time::Duration;

use askama::Template;

use super::inventory::Inventory;
use super::{Picture, PictureOptions, Summary, units};
use crate::Result;
use crate::export::OutputFormat;
use crate::graph::{Graph, Port};
use crate::interpreter::Verification;
use crate::pipeline::StepReport;
use crate::support::IndexMap;
use crate::support::log::Work;
use crate::support::words::plural;

/// The chart has a row for each of this many ops, and one for all others.
const MOST_OPS: usize = 60;
/// Two pictures share the width of the page.
const MOST_BOXES: usize = 40;

/// What the page tells of the graph at one end of the run.
pub(crate) struct Snapshot {
    path: String,
    /// Its size as a binary `GraphDef`, whatever form the file has.
    bytes: u64,
    summary: Summary,
    /// The declared names, between commas.
    inputs: String,
    outputs: String,
    picture: Picture,
    costs: Vec<scopes::Cost>,
    /// Whether those take a size as 1, or leave a node out.
    has_open_sizes: bool,
    has_uncounted_nodes: bool,
}

impl Snapshot {
    pub fn new(path: &Path, graph: &Graph) -> Result<Self> {
        let summary = Summary::new(graph)?;
        let inventory = Inventory::new(graph, &summary)?;
        let options = PictureOptions { most_boxes: MOST_BOXES, ..PictureOptions::default() };
        let names = |ports: &[Port]| ports.iter().map(|&port| graph.port_name(port)).collect::<Vec<_>>().join(",");
        Ok(Self {
            path: path.display().to_string(),
            bytes: graph.encode()?.len() as u64,
            summary,
            inputs: names(graph.inputs()),
            outputs: names(graph.outputs()),
            picture: Picture::of_inventory(&inventory, &options)?,
            costs: scopes::costs(&inventory),
            has_open_sizes: inventory.has_open_sizes,
            has_uncounted_nodes: inventory.uncounted_nodes > 0,
        })
    }

    fn parameters(&self) -> u64 {
        self.summary.const_parameters.saturating_add(self.summary.variable_parameters)
    }
}

/// `Display` gives the HTML.
#[derive(Template)]
#[template(path = "report.html")]
pub(crate) struct Page<'a> {
    pub before: &'a Snapshot,
    pub after: &'a Snapshot,
    /// What the new graph is written as.
    pub format: OutputFormat,
    pub steps: &'a [StepReport],
    /// From reading and writing; each step has its own.
    pub warnings: &'a [String],
    pub verification: Option<&'a Verification>,
}

/// A headline number, before and after.
struct Figure {
    label: &'static str,
    before: String,
    after: String,
    change: String,
}

impl Figure {
    fn new(label: &'static str, [before, after]: [u64; 2], spell: fn(u64) -> String) -> Self {
        let change = match (before, (after as f64 / before as f64 - 1.0) * 100.0) {
            _ if before == after => "no change".into(),
            (0, _) => String::new(),
            (_, percent) if percent.abs() < 0.1 => "under 0.1%".into(),
            (_, percent) => format!("{percent:+.1}%"),
        };
        Self { label, before: spell(before), after: spell(after), change }
    }
}

/// A count before and after, with the length of each one's bar in percent.
struct Bars {
    counts: [String; 2],
    lengths: [String; 2],
}

impl Bars {
    fn new(counts: [usize; 2], longest: usize) -> Self {
        Self::spelt(counts.map(|count| count as u64), longest as u64, |count| count.to_string())
    }

    fn spelt(counts: [u64; 2], longest: u64, spell: fn(u64) -> String) -> Self {
        Self { counts: counts.map(spell), lengths: counts.map(|count| bar_length(count as f64, longest as f64)) }
    }
}

struct StepRow<'a> {
    report: &'a StepReport,
    nodes: Bars,
    time: String,
    time_length: String,
    passes: Vec<PassRow>,
}

/// What an inner pass of a step did.
struct PassRow {
    name: &'static str,
    work: String,
    /// The bar of the nodes that it removed.
    length: String,
}

impl PassRow {
    /// The one that removed most comes first.
    fn all(report: &StepReport, most_nodes: usize) -> Vec<Self> {
        let mut passes: Vec<_> = report.log.passes().collect();
        passes.sort_by_key(|(_, work)| work.added_nodes);
        let removed = |work: &Work| (-work.added_nodes).max(0) as usize;
        let longest = passes.iter().map(|(_, work)| removed(work)).fold(most_nodes, usize::max);
        let row = |(name, work): (_, Work)| {
            let verb = if work.added_nodes < 0 { "removed" } else { "added" };
            let mut words = Vec::new();
            if work.added_nodes != 0 {
                words.push(format!("{verb} {}", plural(work.added_nodes.unsigned_abs(), "node")));
            }
            if work.rewrites > 0 {
                words.push(plural(work.rewrites, "rewrite"));
            }
            Self { name, work: words.join(" in "), length: bar_length(removed(&work) as f64, longest as f64) }
        };
        passes.into_iter().filter(|(_, work)| *work != Work::default()).map(row).collect()
    }
}

struct ScopeRow {
    name: String,
    bytes: Bars,
    flops: Bars,
}

impl Page<'_> {
    fn figures(&self) -> [Figure; 4] {
        let both = |measure: fn(&Snapshot) -> u64| [measure(self.before), measure(self.after)];
        let flops = [self.before, self.after].map(|graph| graph.summary.flops.unwrap_or_default());
        let mut cost = Figure::new("FLOPs", flops.map(|flops| flops.total), units::count);
        // A change in what could be counted is no change in cost.
        for (flops, text) in flops.iter().zip([&mut cost.before, &mut cost.after]) {
            if flops.uncounted_nodes > 0 {
                text.insert_str(0, "≥ ");
                cost.change = "incomplete".into();
            }
        }
        [
            Figure::new("Nodes", both(|graph| graph.summary.node_count as u64), |count| count.to_string()),
            Figure::new("Size", both(|graph| graph.bytes), units::bytes),
            Figure::new("Parameters", both(Snapshot::parameters), units::count),
            cost,
        ]
    }

    fn all_warnings(&self) -> Vec<String> {
        let of_steps = self
            .steps
            .iter()
            .flat_map(|step| step.log.warnings().iter().map(|warning| format!("{}: {warning}", step.name)));
        self.warnings.iter().cloned().chain(of_steps).collect()
    }

    fn step_rows(&self) -> Vec<StepRow<'_>> {
        let most_nodes = self.steps.iter().map(|step| step.nodes_before.max(step.nodes_after)).max().unwrap_or(0);
        let slowest = self.steps.iter().map(|step| step.time).max().unwrap_or_default();
        let rows = self.steps.iter().map(|report| StepRow {
            report,
            nodes: Bars::new([report.nodes_before, report.nodes_after], most_nodes),
            time: milliseconds(report.time),
            time_length: bar_length(report.time.as_secs_f64(), slowest.as_secs_f64()),
            passes: PassRow::all(report, most_nodes),
        });
        rows.collect()
    }

    fn pictures(&self) -> [(&'static str, &Picture); 2] {
        [("Before", &self.before.picture), ("After", &self.after.picture)]
    }

    fn scope_rows(&self) -> Vec<ScopeRow> {
        let rows = scopes::rows([&self.before.costs, &self.after.costs]);
        let most_bytes = rows.iter().flat_map(|row| row.bytes).max().unwrap_or(0);
        let most_flops = rows.iter().flat_map(|row| row.flops).max().unwrap_or(0);
        let spell = |row: scopes::Row| ScopeRow {
            name: row.name,
            bytes: Bars::spelt(row.bytes, most_bytes, units::bytes),
            flops: Bars::spelt(row.flops, most_flops, units::count),
        };
        rows.into_iter().map(spell).collect()
    }

    fn total_time(&self) -> String {
        milliseconds(self.steps.iter().map(|step| step.time).sum())
    }

    fn op_rows(&self) -> Vec<(String, Bars)> {
        let mut counts = IndexMap::<&str, [usize; 2]>::default();
        for (side, graph) in [self.before, self.after].iter().enumerate() {
            graph.summary.op_counts.iter().for_each(|(op, count)| counts.entry(op).or_default()[side] = *count);
        }
        let mut rows: Vec<_> = counts.into_iter().map(|(op, counts)| (op.to_owned(), counts)).collect();
        rows.sort_by_key(|(_, [before, after])| Reverse(*before.max(after)));
        if rows.len() > MOST_OPS {
            let rest = rows.split_off(MOST_OPS);
            let sums = [0, 1].map(|side| rest.iter().map(|(_, counts)| counts[side]).sum());
            rows.push((plural(rest.len(), "other op"), sums));
        }
        let longest = rows.iter().flat_map(|(_, counts)| *counts).max().unwrap_or(0);
        rows.into_iter().map(|(op, counts)| (op, Bars::new(counts, longest))).collect()
    }
}

/// Anything but zero stays visible.
fn bar_length(value: f64, longest: f64) -> String {
    format!("{:.1}%", if value > 0.0 { (100.0 * value / longest).max(0.4) } else { 0.0 })
}

fn milliseconds(time: Duration) -> String {
    format!("{:.1} ms", time.as_secs_f64() * 1e3)
}
