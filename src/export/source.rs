//! Makes a graph ready to be lowered, and lowers it as far as both back ends agree.

use smol_str::SmolStr;

use super::borders::Borders;
use super::lower::{self, Obstacle};
use super::passes::{self, scans::Scanning};
use crate::analysis::evident_outputs;
use crate::graph::{Graph, Node, Port};
use crate::program::Program;
use crate::support::IndexSet;
use crate::transforms::cleanup::inline_calls::inline_all;
use crate::transforms::interface::set_input_shape::declare_shape;
use crate::transforms::interface::strip_unused_nodes::strip;
use crate::transforms::{Args, control};
use crate::{Error, Log, Result};

/// A copy of the user's graph, with every input and output declared and with TensorFlow 2's conds and loops alone.
pub(super) struct Source {
    pub graph: Graph,
    pub borders: Borders,
}

impl Source {
    pub fn new(graph: &Graph, options: &super::ExportOptions, log: &mut Log) -> Result<Self> {
        let mut graph = graph.clone();
        if graph.outputs().is_empty() {
            graph.set_fetched(evident_outputs(&graph));
        }
        let outputs = valued_outputs(&graph)?;
        // What these steps leave, lowering names if it matters.
        let mut inner_log = Log::default();
        strip(&mut graph, &Args::default(), &mut inner_log)?;
        let names: Vec<_> = outputs.iter().map(|&port| graph.port_name(port)).collect();
        inline_all(&mut graph, &mut inner_log)?;
        control::raise(&mut graph, &mut inner_log)?;
        graph.declare(&[""; 0], &names)?;
        add_unfed_placeholders(&mut graph, log);
        // Declared, so that `--verify` feeds the ranks that were worked out.
        for (port, shape) in lower::missing_ranks(&graph)? {
            declare_shape(&mut graph, port, shape)?;
        }
        Ok(Self { borders: Borders::new(&graph, options)?, graph })
    }

    pub fn lowered(&self, scanning: Scanning, log: &mut Log) -> Result<Program, Stop> {
        let graph = passes::dilations::dilated(&self.graph)?;
        let outcome = lower::lower(&graph, &lower::input_shapes(&graph))?;
        let program = outcome.program.map_err(Stop::Obstacles)?;
        tell_of_left_out(&outcome.left_out, log);
        Ok(self.borders.applied(passes::layers::recognized(passes::scans::scanned(program, scanning)?)?)?)
    }

    /// Names each obstacle once, and by its TensorFlow op, where a later pass knew only its own.
    pub fn named(&self, obstacles: Vec<Obstacle>) -> Vec<Obstacle> {
        let with_op = |obstacle: Obstacle| match self.graph.find(&obstacle.name) {
            Some(id) => Obstacle { op: self.graph[id].op().to_owned(), ..obstacle },
            None => obstacle,
        };
        obstacles.into_iter().map(with_op).collect::<IndexSet<_>>().into_iter().collect()
    }

    /// `format` is for the message.
    pub fn error(&self, stop: Stop, format: &str) -> Error {
        match stop {
            Stop::Obstacles(obstacles) => Error::Graph(lower::refusal(&self.graph, &self.named(obstacles), format)),
            Stop::Error(error) => error,
        }
    }
}

/// Why a back end gives no model.
pub(super) enum Stop {
    Obstacles(Vec<Obstacle>),
    Error(Error),
}

impl<E: Into<Error>> From<E> for Stop {
    fn from(error: E) -> Self {
        Self::Error(error.into())
    }
}

/// The outputs but those that are only run, such as a `NoOp`.
pub(super) fn valued_outputs(graph: &Graph) -> Result<Vec<Port>> {
    let has_value = |port: &Port| graph.output_count(port.node) != Some(0);
    let outputs: Vec<_> = graph.outputs().iter().copied().filter(has_value).collect();
    if outputs.is_empty() {
        return Err(Error::Usage("no output has a value, so there is nothing to export; give --outputs".into()));
    }
    Ok(outputs)
}

/// TensorFlow could not run the graph without these either.
pub(super) fn add_unfed_placeholders(graph: &mut Graph, log: &mut Log) {
    let needed = graph.upstream(graph.outputs().iter().map(|port| port.node), |id| !graph[id].is_fed());
    let is_unfed = |node: &Node| node.is_placeholder() && !node.is_fed();
    let unfed = graph.nodes().filter(|(id, node)| needed[id.index()] && is_unfed(node));
    let (required, defaulted): (Vec<_>, Vec<_>) =
        unfed.map(|(id, _)| id.port(0)).partition(|port| graph[port.node].input(0).is_none());
    if !defaulted.is_empty() {
        log.note(format!("not inputs, and fixed at their defaults: {}", graph.list_ports(&defaulted)));
    }
    if !required.is_empty() && !graph.inputs().is_empty() {
        log.warn(format!("added to the inputs, since the outputs cannot do without: {}", graph.list_ports(&required)));
    }
    graph.set_fed([graph.inputs(), &required].concat());
}

fn tell_of_left_out(nodes: &[(SmolStr, SmolStr)], log: &mut Log) {
    let (assertions, others): (Vec<_>, Vec<_>) = nodes.iter().partition(|(_, op)| op == "Assert");
    if let Some((first, _)) = assertions.first() {
        log.note(format!("assertions left out: {} (first: `{first}`)", assertions.len()));
    }
    if let Some((first, op)) = others.first() {
        log.warn(format!(
            "nodes left out that have an effect but no part in the outputs: {} (first: `{first}` ({op}))",
            others.len()
        ));
    }
}
