use std::time::{Duration, Instant};

use super::{Action, Pipeline, Step};
use crate::analysis::evident_outputs;
use crate::graph::Graph;
use crate::support::interrupt;
use crate::transforms::Param;
use crate::{Error, Log, Result};

/// What one step of a pipeline did.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct StepReport {
    /// The transform's name.
    pub name: &'static str,
    /// The number of nodes before the step, not counting those in functions.
    pub nodes_before: usize,
    /// The number of nodes after it.
    pub nodes_after: usize,
    /// Whether it edited the graph.
    pub changed: bool,
    /// How long it took.
    pub time: Duration,
    /// What it has to tell.
    pub log: Log,
}

/// The progress of a run. Steps count from 0.
pub(crate) enum Event<'a> {
    Starting { step: usize, name: &'static str },
    Finished { step: usize, report: &'a StepReport, graph: &'a Graph },
}

impl Pipeline {
    /// Runs each step. If the graph has no outputs declared, its evident ones are kept. After an error the graph may
    /// be half rewritten.
    pub fn run(&self, graph: &mut Graph) -> Result<Vec<StepReport>> {
        self.run_observed(graph, &mut |_| Ok(()))
    }

    /// Like [`Self::run`]. An error from `observe` ends the run.
    pub(crate) fn run_observed(
        &self,
        graph: &mut Graph,
        observe: &mut dyn FnMut(Event) -> Result<()>,
    ) -> Result<Vec<StepReport>> {
        let mut log = Log::default();
        if graph.outputs().is_empty() {
            graph.set_fetched(evident_outputs(graph));
            log.note(format!("no --outputs given; taking {}", graph.list_ports(graph.outputs())));
        }
        let mut reports = Vec::new();
        for (index, step) in self.steps.iter().enumerate() {
            interrupt::check()?;
            observe(Event::Starting { step: index, name: step.name() })?;
            let report = step.run(graph, std::mem::take(&mut log))?;
            observe(Event::Finished { step: index, report: &report, graph })?;
            reports.push(report);
        }
        Ok(reports)
    }
}

impl Step {
    fn run(&self, graph: &mut Graph, mut log: Log) -> Result<StepReport> {
        let (name, start) = (self.name(), Instant::now());
        let (nodes_before, revision) = (graph.len(), graph.revision());
        let attempt = |graph: &mut Graph| {
            let mut log = Log::default();
            let outcome = match &self.action {
                Action::Transform(transform) => (transform.run)(graph, &self.args, &mut log),
                Action::Closure(closure) => closure.run(graph, &mut log),
            };
            outcome.map_err(|error| error.within(name))?;
            if graph.revision() != revision {
                graph.validate().map_err(|error| Error::Transform(format!("{name} would break the graph: {error}")))?;
            }
            Ok(log)
        };
        let ignores_errors = self.args.flag(Param::IGNORE_ERRORS.name);
        match if ignores_errors { graph.transaction(attempt) } else { attempt(graph) } {
            Ok(own) => log.absorb(own),
            Err(error) if ignores_errors && error != Error::Interrupted => {
                log.warn(format!("{error} (ignored: the graph is as it was before {name})"));
            }
            Err(error) => return Err(error),
        }
        let changed = graph.revision() != revision;
        Ok(StepReport { name, nodes_before, nodes_after: graph.len(), changed, time: start.elapsed(), log })
    }
}
