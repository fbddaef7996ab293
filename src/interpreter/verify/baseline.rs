//! Holds later graphs to the original's results.

use super::harness::{Harness, Rerun, Run};
use super::missing::MissingOps;
use super::outcome::{OutputCheck, Verification, Yardstick, numbers, typical_size};
use super::rounding::Noise;
use super::trials::{RACE, Trial, Trials};
use super::{Unfrozen, VerifyOptions};
use crate::graph::{Graph, Port};
use crate::interpreter::state::Schedule;
use crate::support::{HashMap, IndexMap, IndexSet, parallel};
use crate::tensor::Tensor;
use crate::{Error, Result};

/// A difference is put down to rounding if it is within this many times what noise does to the original.
const NOISE_MARGIN: f64 = 10.0;

/// Gives the values of some fetches for some feeds and a seed.
type Runner<'a> = dyn Fn(&[(Port, Tensor)], &[Port], u64) -> Result<Vec<Option<Tensor>>> + Sync + 'a;
/// Repeats a run of the original with what is being checked.
type Repeat<'a> = dyn Fn(&Run) -> Result<Rerun> + Sync + 'a;

/// The original graph's results, which any number of later graphs can be held to.
pub(crate) struct Baseline<'a> {
    harness: Harness<'a>,
    trials: Trials,
    /// The typical size of each compared value in the first run.
    typical: HashMap<String, f64>,
    allows_unknown_ops: bool,
    unfrozen: Option<Unfrozen>,
}

/// What is held to the baseline.
#[derive(Clone, Copy, PartialEq)]
enum Subject {
    Graph,
    Export,
}

/// What has been found of one graph so far.
#[derive(Default)]
struct Findings {
    /// The outputs, and then the inputs of the nodes that could not be run.
    checks: Vec<OutputCheck>,
    also_tried: IndexSet<String>,
    not_covered: IndexSet<String>,
    skips_call: bool,
}

impl Findings {
    fn differs(&self) -> bool {
        self.checks.iter().any(|check| check.differs)
    }

    /// `checks` are those of one run. An input of a node is reported only if it differs.
    fn add(&mut self, checks: Vec<OutputCheck>, outputs: usize) {
        let mut checks = checks.into_iter();
        self.checks.iter_mut().take(outputs).zip(&mut checks).for_each(|(all, one)| all.absorb(one));
        let differing: IndexMap<_, _> =
            checks.filter(|check| check.differs).map(|check| (check.name.clone(), check)).collect();
        if self.checks.len() == outputs {
            self.checks.extend(differing.into_values());
        }
    }
}

impl<'a> Baseline<'a> {
    /// Runs `original` on inputs that also suit `rewritten`, which may have narrowed a shape or frozen an input.
    pub fn new(original: &'a Graph, rewritten: &Graph, options: &VerifyOptions) -> Result<Self> {
        let harness = Harness::new(original, rewritten, options)?;
        let trials = Trials::new(&harness, options).map_err(|error| with_missing_ops(error, &harness, rewritten))?;
        let size = |value: &Option<Tensor>| {
            let values = value.as_ref().and_then(|it| numbers(it).ok()).unwrap_or_default();
            // Zeros tell nothing of the size that an output has on other inputs.
            if values.iter().any(|value| value.is_normal()) { typical_size(&values) } else { 0.0 }
        };
        let typical = harness.names(&trials.first[0]).into_iter().zip(trials.first[0].values().map(size)).collect();
        let (allows_unknown_ops, unfrozen) = (options.allow_unknown_ops, options.unfrozen.clone());
        Ok(Self { harness, trials, typical, allows_unknown_ops, unfrozen })
    }

    /// What the first run feeds to `graph`, and what the original gave for each output.
    pub fn first_run(&self, graph: &Graph) -> (Vec<(Port, Tensor)>, &[Option<Tensor>]) {
        let run = &self.trials.first[0];
        (self.harness.fed(graph, &run.feeds), &run.results)
    }

    /// Runs `graph` on the same inputs and compares. An error means that it could not be run.
    pub fn check(&self, graph: &Graph) -> Result<Verification> {
        self.compare(graph, Subject::Graph, &|run| self.harness.replay(graph, run, None))
    }

    /// Like [`Self::check`], for something that stands in for `graph`.
    pub fn check_by(&self, graph: &Graph, runner: &Runner) -> Result<Verification> {
        self.compare(graph, Subject::Export, &|run| {
            let results =
                runner(&self.harness.fed(graph, &run.feeds), &self.harness.fetches(graph)?, self.harness.seed)?;
            Ok(Rerun::new(run, results, vec![None; run.calls.len()]))
        })
    }

    /// Checks the freezing that the original came of. Refuses an outcome that agrees only as far as it could be
    /// checked, unless the user has allowed that.
    pub fn complete(&self, mut outcome: Verification) -> Result<Verification> {
        if !outcome.passed {
            return Ok(outcome);
        }
        match self.unfrozen.clone().map(|unfrozen| self.check_freezing(&*unfrozen.map_err(Error::Run)?)) {
            None => {}
            Some(Ok(())) => outcome.also_tried.push("the model before freezing".into()),
            Some(Err(Error::Run(problem))) => outcome.not_covered.push(format!("freezing: {problem}")),
            Some(Err(error)) => return Err(error),
        }
        match self.stood_in_for().describe() {
            Some(missing) if !self.allows_unknown_ops => Err(Error::Run(format!(
                "{missing}\nwith the same made-up results for those nodes, the rest of the graphs agree:{}\n\
                 to accept that, pass --verify_allow_unknown_ops",
                outcome.details()
            ))),
            _ => Ok(outcome),
        }
    }

    /// Freezing puts values in and leaves updates out, so other sizes and special values would show no more.
    fn check_freezing(&self, unfrozen: &Graph) -> Result<()> {
        let unfrozen = &self.harness.with_idle_inputs_filled(unfrozen)?;
        let further = self.trials.further.iter().map(|trial| &trial.run);
        let runs: Vec<_> =
            self.trials.first.iter().chain(further.filter(|run| run.schedule != Schedule::default())).collect();
        for (run, rerun) in runs.iter().zip(parallel::map(&runs, |run| self.harness.replay(unfrozen, run, None))) {
            let checks = self.checks(run, &rerun?, |_, _| self.harness.yardstick)?;
            if let Some(check) = checks.into_iter().find(|check| check.differs) {
                if self.trials.races {
                    return Err(Error::Run(format!("its results depend on {RACE}")));
                }
                let when = if run.schedule.is_second_run { " in its second run" } else { "" };
                let check = check.concluded();
                return Err(Error::Verification(format!("freezing changed what the model computes{when}:\n{check}")));
            }
        }
        Ok(())
    }

    fn calls(&self) -> impl Iterator<Item = (&str, &str)> {
        let runs = self.trials.first.iter().chain(self.trials.further.iter().map(|trial| &trial.run));
        runs.flat_map(|run| &run.calls).map(|call| (call.op.name(), call.path.as_str()))
    }

    fn stood_in_for(&self) -> MissingOps {
        let mut missing = MissingOps::default();
        self.calls().for_each(|(op, node)| missing.add(op, node));
        missing
    }

    fn compare(&self, graph: &Graph, subject: Subject, repeat: &Repeat) -> Result<Verification> {
        let explained = |error| with_missing_ops(error, &self.harness, graph);
        let findings = self.findings(subject, repeat).map_err(explained)?;
        if findings.differs() && findings.skips_call {
            return Err(explained(Error::Run("the new graph lacks a node that cannot be run".into())));
        }
        if findings.differs() && self.trials.races {
            return Err(Error::Run(format!("the results differ, but they depend on {RACE}")));
        }
        let outputs: Vec<_> = findings.checks.into_iter().map(OutputCheck::concluded).collect();
        let made_up = self.stood_in_for().describe().map(|missing| format!("what some nodes compute: {missing}"));
        Ok(Verification {
            passed: outputs.iter().all(|output| output.problem.is_none()),
            inputs: self.trials.inputs.clone(),
            outputs,
            also_tried: Vec::from_iter(findings.also_tried),
            not_covered: made_up
                .into_iter()
                .chain(self.trials.not_covered.clone())
                .chain(findings.not_covered)
                .collect(),
            unchecked_nodes: Vec::from_iter(self.calls().map(|(_, node)| node.to_owned()).collect::<IndexSet<_>>()),
        })
    }

    fn findings(&self, subject: Subject, repeat: &Repeat) -> Result<Findings> {
        let (Trials { first, further, .. }, outputs) = (&self.trials, &self.harness.outputs);
        let mut findings =
            Findings { checks: outputs.iter().map(|name| OutputCheck::named(name)).collect(), ..Findings::default() };
        for (run, rerun) in first.iter().zip(parallel::map(first, repeat)) {
            let rerun = rerun.map_err(|error| error.within("the new graph does not run"))?;
            findings.skips_call |= rerun.skips_call;
            findings.add(self.checks(run, &rerun, |_, _| self.harness.yardstick)?, outputs.len());
        }
        if findings.differs() {
            return Ok(findings);
        }
        let first_error = largest_error(&findings.checks);
        for (trial, rerun) in further.iter().zip(parallel::map(further, |trial| repeat(&trial.run))) {
            match rerun {
                // A loop of no passes cannot tell an exported model the sizes of what it would have stacked.
                Ok(rerun) if subject == Subject::Export && differs_only_in_empty_shapes(&trial.run, &rerun) => {
                    findings.not_covered.insert(format!("{}, for which an empty output has other sizes", trial.label));
                }
                Ok(rerun) => self.judge(trial, &rerun, first_error, &mut findings)?,
                // Finding the range of an empty tensor fails, and that is no reason to refuse a quantized graph.
                Err(Error::Run(problem)) if trial.has_empty_batch => {
                    findings.not_covered.insert(format!("{}, on which the new graph fails: {problem}", trial.label));
                }
                Err(error) => return Err(error.within(format_args!("the new graph does not run on {}", trial.label))),
            }
            if findings.differs() {
                break;
            }
        }
        Ok(findings)
    }

    /// `yardstick` gives the measure for a value by its number and name.
    fn checks(
        &self,
        run: &Run,
        rerun: &Rerun,
        yardstick: impl Fn(usize, &str) -> Yardstick,
    ) -> Result<Vec<OutputCheck>> {
        let (names, pairs) = (self.harness.names(run), run.values().zip(&rerun.values));
        let check = |(at, (name, (original, new))): (usize, (&String, _))| {
            OutputCheck::of(name, original, new, yardstick(at, name))
        };
        Ok(names.iter().zip(pairs).enumerate().map(check).collect::<Result<_, _>>()?)
    }

    /// Special inputs may give results that are nothing but rounding, or that are not numbers.
    fn lenient(&self, name: &str) -> Yardstick {
        let least_typical = self.typical.get(name).copied().unwrap_or_default();
        Yardstick { least_typical, only_finite: true, ..self.harness.yardstick }
    }

    fn judge(&self, trial: &Trial, rerun: &Rerun, first_error: f64, findings: &mut Findings) -> Result<()> {
        let mut checks = self.checks(&trial.run, rerun, |_, name| self.lenient(name))?;
        if checks.iter().any(|check| check.differs) {
            let spreads = self.spreads(&trial.run, self.noise_factor(first_error)?, 2)?;
            let allowing_for_noise =
                |at: usize, name: &str| Yardstick { least_tolerance: NOISE_MARGIN * spreads[at], ..self.lenient(name) };
            let second_looks = self.checks(&trial.run, rerun, allowing_for_noise)?;
            for ((check, second_look), spread) in checks.iter_mut().zip(second_looks).zip(&spreads) {
                if check.differs && (spread.is_infinite() || !second_look.differs) {
                    findings
                        .not_covered
                        .insert(format!("{} on {}, where rounding alone moves it as far", check.name, trial.label));
                    *check = OutputCheck::named(&check.name);
                } else if check.differs {
                    check.problem = Some(format!("on {}, {}", trial.label, check.difference()));
                }
            }
        }
        findings.skips_call |= rerun.skips_call;
        findings.also_tried.insert(trial.label.clone());
        findings.add(checks, self.harness.outputs.len());
        Ok(())
    }

    /// How much noise it takes to move the first run as far as the new graph did, which may have lost precision on purpose.
    fn noise_factor(&self, first_error: f64) -> Result<f64> {
        if first_error == 0.0 {
            return Ok(1.0);
        }
        let spreads = self.spreads(&self.trials.first[0], 1.0, 1)?;
        let spread = spreads.into_iter().filter(|spread| spread.is_finite()).fold(0.0, f64::max);
        Ok(if spread > 0.0 { (first_error / spread).max(1.0) } else { 1.0 })
    }

    /// For each value of a run, the relative error that noise in the original's arithmetic gives it. That is infinite
    /// where the noise changes a shape or an integer.
    fn spreads(&self, run: &Run, factor: f64, seeds: u64) -> Result<Vec<f64>> {
        let noises: Vec<_> = (0..seeds).flat_map(|seed| [(seed, factor), (seed, -factor)]).collect();
        let noisy = |&(seed, factor): &(u64, f64)| {
            self.harness.replay(self.harness.original, run, Some(Noise::new(seed, factor)))
        };
        let mut spreads = vec![0.0; run.values().count()];
        for rerun in parallel::map(&noises, noisy) {
            let rerun = match rerun {
                Err(Error::Run(_)) => return Ok(vec![f64::INFINITY; spreads.len()]),
                other => other?,
            };
            let checks =
                self.checks(run, &rerun, |_, name| Yardstick { least_tolerance: f64::MAX, ..self.lenient(name) })?;
            for (spread, check) in spreads.iter_mut().zip(checks) {
                *spread = if check.differs { f64::INFINITY } else { check.largest_relative_error.max(*spread) };
            }
        }
        Ok(spreads)
    }
}

fn differs_only_in_empty_shapes(run: &Run, rerun: &Rerun) -> bool {
    let is_empty = |value: &Option<Tensor>| value.as_ref().is_some_and(Tensor::is_empty);
    let differing: Vec<_> = run.values().zip(&rerun.values).filter(|(original, new)| original != new).collect();
    !differing.is_empty() && differing.into_iter().all(|(original, new)| is_empty(original) && is_empty(new))
}

fn largest_error(checks: &[OutputCheck]) -> f64 {
    checks.iter().map(|check| check.largest_relative_error).fold(0.0, f64::max)
}

/// Puts every op that either graph cannot run in front of a failed run's message.
fn with_missing_ops(error: Error, harness: &Harness, rewritten: &Graph) -> Error {
    let Error::Run(problem) = error else { return error };
    let mut missing = MissingOps::default();
    for graph in [harness.original, rewritten] {
        missing.add_all(graph, &harness.needed(graph));
    }
    Error::Run(match missing.describe() {
        Some(missing) => format!("{missing}\nwith made-up results for those nodes, {problem}"),
        None => problem,
    })
}
