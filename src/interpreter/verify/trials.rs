//! Decides which inputs to try, by running the original graph on them.

use super::VerifyOptions;
use super::harness::{Harness, Run, Work};
use super::inputs::{self, Input, recorded_shape};
use super::missing::is_missing;
use super::outcome::numbers;
use super::probe::Slot;
use super::sizing::{RANKS, Sizer, Sizing, Wish};
use super::stand_in::output_dtype;
use super::values::Pattern;
use crate::graph::Port;
use crate::interpreter::state::Schedule;
use crate::support::{HashSet, IndexSet, parallel};
use crate::tensor::{DType, Shape, Tensor};
use crate::{Error, Result};

/// No other first inputs are sought once runs that failed have done this much work.
const MOST_WASTED_WORK: u64 = 1 << 28;
/// A further run may take this many times the work of the first ones, and this much more.
const WORK_FACTOR: u64 = 16;
const FREE_WORK: u64 = 1 << 22;

pub(super) const RACE: &str = "the order of reads and writes, which the original leaves open";

/// A run after the first ones. Its inputs may be far from those that the graph was made for.
pub(super) struct Trial {
    pub run: Run,
    /// Such as `all 0`.
    pub label: String,
    pub has_empty_batch: bool,
}

pub(super) struct Trials {
    /// On random values, one for each setting of the flags that the original takes.
    pub first: Vec<Run>,
    /// What those were fed, a line for each input.
    pub inputs: Vec<String>,
    pub further: Vec<Trial>,
    /// What could not be tried.
    pub not_covered: Vec<String>,
    /// Whether the original's results depend on an order that its edges leave open.
    pub races: bool,
}

impl Trials {
    pub fn new(harness: &Harness, options: &VerifyOptions) -> Result<Self> {
        let mut planner = Planner::new(harness, Vec::new());
        let mut first = planner.first(options);
        if matches!(first, Err(Error::Run(_))) {
            // What was made up may not have the shape that its readers take.
            let made_up = made_up_slots(harness);
            if !made_up.is_empty() {
                planner = Planner::new(harness, made_up);
                first = planner.first(options).or(first);
            }
        }
        planner.complete(first?, options)
    }
}

/// The outputs of the nodes that cannot be run, outside functions.
fn made_up_slots(harness: &Harness) -> Vec<Slot> {
    let (graph, needed) = (harness.original, harness.needed(harness.original));
    let nodes = graph.nodes().filter(|(id, node)| needed[id.index()] && is_missing(graph, node));
    let ports: IndexSet<_> = nodes.flat_map(|(_, node)| node.uses()).map(|&used| graph.source(used)).collect();
    let slot = |port| {
        let dtype = output_dtype(graph, port).unwrap_or(DType::FLOAT);
        Slot { port, dtype, shape: recorded_shape(graph, port), value: None }
    };
    ports.into_iter().map(slot).collect()
}

#[derive(Clone)]
struct Plan {
    sizing: Sizing,
    pattern: Pattern,
    seed: u64,
    schedule: Schedule,
}

/// The first runs, and how they came about.
struct First {
    plan: Plan,
    runs: Vec<Run>,
    work: u64,
    /// The settings of the flags that the original does not take.
    not_covered: Vec<String>,
}

struct Planner<'a> {
    harness: &'a Harness<'a>,
    /// The slots after those of the inputs.
    made_up: Vec<Port>,
    sizer: Sizer,
}

fn has_nan(run: &Run) -> bool {
    run.results.iter().flatten().any(|result| numbers(result).is_ok_and(|all| all.iter().any(|it| it.is_nan())))
}

impl<'a> Planner<'a> {
    fn new(harness: &'a Harness, made_up: Vec<Slot>) -> Self {
        let ports = made_up.iter().map(|slot| slot.port).collect();
        let slots: Vec<_> = harness.inputs.iter().map(Input::slot).chain(made_up).collect();
        Self { harness, made_up: ports, sizer: Sizer::new(harness.original, &harness.needed(harness.original), &slots) }
    }

    fn feeds(&self, plan: &Plan, flags: usize) -> Result<Vec<Tensor>> {
        inputs::draw(&self.harness.inputs, &plan.sizing, plan.pattern, flags, plan.seed)
    }

    fn record(&self, plan: &Plan, feeds: Vec<Tensor>, work: &mut Work) -> Result<Run> {
        let sizes = plan.sizing[self.harness.inputs.len()..].iter().map(Vec::as_slice);
        self.harness.record(feeds, self.made_up.iter().copied().zip(sizes).collect(), plan.schedule, work)
    }

    fn describe(&self, plan: &Plan) -> Vec<String> {
        self.harness.inputs.iter().zip(&plan.sizing).map(|(input, dims)| input.describe(dims, plan.pattern)).collect()
    }

    /// The ranks to try where one is not known.
    fn other_ranks(&self) -> Vec<usize> {
        if self.sizer.declared().iter().any(|shape| shape.rank().is_none()) { RANKS.into() } else { Vec::new() }
    }

    /// Seeks random inputs on which the original runs, with each setting of its flags that it takes.
    fn first(&mut self, options: &VerifyOptions) -> Result<First> {
        let usual = Wish { batch: options.batch_size, size: options.unknown_size, step: 0, rank: None };
        let ranked = self.other_ranks().into_iter().map(|rank| Wish { rank: Some(rank), ..usual });
        let (mut tried, mut first_error) = (HashSet::default(), None);
        let mut work = Work { done: 0, most: u64::MAX };
        for wish in [usual, Wish { batch: 1, ..usual }].into_iter().chain(ranked) {
            for sizing in self.sizer.candidates(wish, None)? {
                if work.done > MOST_WASTED_WORK || !tried.insert(sizing.clone()) {
                    continue;
                }
                match self.first_of_size(sizing, &mut work) {
                    Err(Error::Run(problem)) => _ = first_error.get_or_insert(problem),
                    other => return other,
                }
            }
        }
        Err(Error::Run(first_error.unwrap_or_default()))
    }

    fn first_of_size(&self, sizing: Sizing, work: &mut Work) -> Result<First> {
        let mut plan =
            Plan { sizing, pattern: Pattern::Random, seed: self.harness.seed, schedule: Schedule::default() };
        let mut best = self.with_all_flags(&plan, work);
        for pattern in [Pattern::Positive, Pattern::Cautious] {
            let is_worth_more = match &best {
                Ok(first) => pattern == Pattern::Positive && first.runs.iter().any(has_nan),
                Err(error) => matches!(error, Error::Run(_)) && work.done <= MOST_WASTED_WORK,
            };
            let feeds_before = if is_worth_more { self.feeds(&plan, 0)? } else { break };
            plan.pattern = pattern;
            if self.feeds(&plan, 0)? != feeds_before {
                best = self.with_all_flags(&plan, work).or(best);
            }
        }
        best
    }

    fn with_all_flags(&self, plan: &Plan, work: &mut Work) -> Result<First> {
        let before = work.done;
        let (mut runs, mut failures) = (Vec::new(), Vec::new());
        for flags in 0..inputs::flag_settings(&self.harness.inputs) {
            match self.record(plan, self.feeds(plan, flags)?, work) {
                Ok(run) => runs.push(run),
                Err(Error::Run(problem)) => failures.push((flags, problem)),
                Err(other) => return Err(other),
            }
        }
        if runs.is_empty() {
            let inputs: String = self.describe(plan).iter().map(|input| format!("  input {input}\n")).collect();
            let (problem, advice) = (&failures[0].1, "--verify_shape and --verify_input set other inputs");
            return Err(Error::Run(format!("the original graph does not run: {problem}\n{inputs}{advice}")));
        }
        let gap = |(flags, problem)| {
            format!("{}, on which the original fails: {problem}", inputs::describe_flags(&self.harness.inputs, flags))
        };
        Ok(First {
            plan: plan.clone(),
            runs,
            work: work.done - before,
            not_covered: failures.into_iter().map(gap).collect(),
        })
    }

    /// Adds runs at other sizes, and on special values.
    fn complete(mut self, first: First, options: &VerifyOptions) -> Result<Trials> {
        let (mut sizings, mut further) = (vec![first.plan.sizing.clone()], Vec::new());
        for wish in self.other_wishes(options) {
            if wish.rank.is_none() && self.axes_of_one_size(&sizings).is_empty() {
                continue;
            }
            for sizing in self.sizer.candidates(wish, Some(&first.plan.sizing))? {
                if !self.is_new(&sizing, &sizings) {
                    break;
                }
                let plan = Plan { sizing, seed: first.plan.seed.wrapping_add(sizings.len() as u64), ..first.plan };
                if let Ok(trials) = self.trials(&plan, self.sized_label(&plan, &first.plan), &first)? {
                    further.extend(trials);
                    sizings.push(plan.sizing);
                    break;
                }
            }
        }
        let is_declared = |&(slot, _): &(usize, usize)| self.sizer.declared()[slot].rank().is_some();
        let untried = |(slot, axis): (usize, usize)| {
            format!(
                "a size other than {} on axis {axis} of `{}`",
                sizings[0][slot][axis], self.harness.inputs[slot].name
            )
        };
        let mut not_covered = first.not_covered.clone();
        not_covered.extend(self.axes_of_one_size(&sizings).into_iter().filter(is_declared).map(untried));

        let plans = self.special_plans(&first.plan, &sizings);
        let tried = parallel::map(&plans, |(plan, label)| self.trials(plan, label.clone(), &first));
        for ((plan, label), tried) in plans.iter().zip(tried) {
            match tried? {
                Ok(trials) => further.extend(trials),
                // Few graphs are meant for an empty batch.
                Err(_) if plan.pattern == first.plan.pattern => {}
                Err(problem) => not_covered.push(format!("{label}, on which the original fails: {problem}")),
            }
        }
        let mut trials =
            Trials { inputs: self.describe(&first.plan), first: first.runs, further, not_covered, races: false };
        if self.harness.has_state {
            self.add_schedules(&first.plan, &mut trials)?;
        }
        Ok(trials)
    }

    /// Repeats the first runs in another order, and one of them as the second of its session.
    fn add_schedules(&self, first: &Plan, trials: &mut Trials) -> Result<()> {
        let early = Schedule { writes_early: true, ..Schedule::default() };
        let second = Schedule { is_second_run: true, ..Schedule::default() };
        let reordered = trials.first.iter().map(|run| (run, early, "writes as early as the edges allow"));
        for (usual, schedule, label) in reordered.chain([(&trials.first[0], second, "a second run")]) {
            let (plan, mut work) = (Plan { schedule, ..first.clone() }, Work { done: 0, most: u64::MAX });
            match self.record(&plan, usual.feeds.clone(), &mut work) {
                Ok(run) if schedule.writes_early && run.results != usual.results => trials.races = true,
                Ok(run) => trials.further.push(Trial { run, label: label.into(), has_empty_batch: false }),
                Err(Error::Run(_)) if schedule.writes_early => trials.races = true,
                Err(Error::Run(problem)) => {
                    trials.not_covered.push(format!("{label}, in which the original fails: {problem}"));
                }
                Err(error) => return Err(error),
            }
        }
        if trials.races {
            trials.not_covered.push(RACE.into());
        }
        Ok(())
    }

    fn other_wishes(&self, options: &VerifyOptions) -> Vec<Wish> {
        let (batch, size) = (options.batch_size, options.unknown_size);
        // Sizes that are odd and unlike each other show wrong padding and swapped axes.
        let odd = if size < 8 { size + 1 } else { (size / 3 * 2) | 1 };
        let other = Wish { batch: if batch == 1 { 2 } else { 1 }, size: odd, step: 2, rank: None };
        let larger = Wish { size: size.saturating_mul(2), step: 0, ..other };
        let sized = [
            other,
            larger,
            Wish { size, ..larger },
            Wish { batch, ..other },
            Wish { batch: batch + 1, size, ..larger },
        ];
        let ranked = self.other_ranks().into_iter().map(|rank| Wish { size: 3, rank: Some(rank), ..other });
        sized.into_iter().chain(ranked).collect()
    }

    /// Each open axis, as an input and an axis, that has had the same size in all runs of the first rank.
    fn axes_of_one_size(&self, sizings: &[Sizing]) -> Vec<(usize, usize)> {
        let axes =
            (0..self.harness.inputs.len()).flat_map(|slot| (0..sizings[0][slot].len()).map(move |axis| (slot, axis)));
        let has_one_size = |&(slot, axis): &(usize, usize)| {
            let first = &sizings[0][slot];
            let mut alike = sizings.iter().map(|sizing| &sizing[slot]).filter(|dims| dims.len() == first.len());
            self.sizer.declared()[slot].dim(axis).is_none() && alike.all(|dims| dims[axis] == first[axis])
        };
        axes.filter(has_one_size).collect()
    }

    /// Whether it gives some input a new rank, or some axis its second size.
    fn is_new(&self, sizing: &Sizing, tried: &[Sizing]) -> bool {
        let has_new_rank = |slot: usize| tried.iter().all(|old| old[slot].len() != sizing[slot].len());
        let with_it = [tried, std::slice::from_ref(sizing)].concat();
        (0..self.harness.inputs.len()).any(has_new_rank)
            || self.axes_of_one_size(&with_it).len() < self.axes_of_one_size(tried).len()
    }

    /// `x[1,21,3]`, for each input whose shape is not the first one.
    fn sized_label(&self, plan: &Plan, first: &Plan) -> String {
        let inputs = self.harness.inputs.iter().zip(plan.sizing.iter().zip(&first.sizing));
        let changed = inputs.filter(|(_, (dims, first))| dims != first);
        changed.map(|(input, (dims, _))| format!("{}{}", input.name, Shape::known(dims))).collect::<Vec<_>>().join(" ")
    }

    /// Each special pattern at the smallest size of the first ranks, and an empty batch.
    fn special_plans(&self, first: &Plan, sizings: &[Sizing]) -> Vec<(Plan, String)> {
        let has_first_ranks = |sizing: &&Sizing| sizing.iter().map(Vec::len).eq(first.sizing.iter().map(Vec::len));
        let elements = |sizing: &&Sizing| sizing.iter().map(|dims| dims.iter().product::<usize>()).sum::<usize>();
        let smallest = sizings.iter().filter(has_first_ranks).min_by_key(elements).unwrap_or(&first.sizing);
        let special = |(number, pattern): (u64, Pattern)| {
            (
                Plan { sizing: smallest.clone(), pattern, seed: first.seed ^ (number << 32), ..*first },
                pattern.to_string(),
            )
        };
        let mut plans: Vec<_> = (1..).zip(Pattern::SPECIAL).map(special).collect();
        let mut empty = first.clone();
        for (dims, declared) in empty.sizing.iter_mut().zip(self.sizer.declared()) {
            if let (Some(batch), None) = (dims.first_mut(), declared.dim(0)) {
                *batch = 0;
            }
        }
        plans.push((empty, "an empty batch".into()));
        plans
    }

    /// Runs with all flags off and with all on, unless the first runs had those inputs. The inner error says why the
    /// original takes neither.
    fn trials(&self, plan: &Plan, label: String, first: &First) -> Result<Result<Vec<Trial>, String>> {
        let settings = IndexSet::from_iter([0, inputs::flag_settings(&self.harness.inputs) - 1]);
        let has_empty_batch =
            plan.sizing.iter().zip(&first.plan.sizing).any(|(dims, first)| dims != first && dims.contains(&0));
        let (mut trials, mut problem) = (Vec::new(), None);
        for flags in settings {
            let mut work = Work { done: 0, most: first.work.saturating_mul(WORK_FACTOR).saturating_add(FREE_WORK) };
            let run = match self.feeds(plan, flags) {
                Ok(feeds) if first.runs.iter().any(|run| run.feeds == feeds) => continue,
                feeds => feeds.and_then(|feeds| self.record(plan, feeds, &mut work)),
            };
            match run {
                Ok(run) => trials.push(Trial { run, label: label.clone(), has_empty_batch }),
                Err(Error::Interrupted) => return Err(Error::Interrupted),
                Err(error) => problem = Some(error.to_string()),
            }
        }
        Ok(match problem {
            Some(problem) if trials.is_empty() => Err(problem),
            _ => Ok(trials),
        })
    }
}
