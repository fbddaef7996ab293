//! Applies rules until none fits.

use super::{Editor, Match, Pattern, Rewrite, Skip, View};
use crate::editor::Reason;
use crate::graph::{Graph, NodeId};
use crate::support::interrupt;
use crate::support::log::Work;
use crate::{Error, Log, Result};

/// Sound rules need a few rewrites a node. Rules that undo each other would never stop.
const MOST_REWRITES_PER_NODE: usize = 64;

/// A pass leaves little for the next, so real graphs settle in a few. This keeps the time linear for any other.
const MOST_PASSES: usize = 32;

type Action<'a> = dyn Fn(View, &Match) -> Result<Rewrite, Skip> + 'a;

/// A pattern, and what to make of each place where it fits.
pub struct Rule<'a> {
    subject: &'static str,
    pattern: Pattern,
    action: Box<Action<'a>>,
    /// The inner pass that its work is counted for.
    pass: Option<&'static str>,
}

impl<'a> Rule<'a> {
    /// `subject` names the candidates in the plural, for lines such as "12 batch norms kept: ...".
    pub fn new(
        subject: &'static str,
        pattern: Pattern,
        action: impl Fn(View, &Match) -> Result<Rewrite, Skip> + 'a,
    ) -> Self {
        Self { subject, pattern, action: Box::new(action), pass: None }
    }

    pub(crate) fn counted_for(self, pass: &'static str) -> Self {
        Self { pass: Some(pass), ..self }
    }

    /// Tries each way in which the pattern fits. The first reason given is the one reported.
    fn attempt(&self, editor: &mut Editor, id: NodeId) -> Result<Vec<NodeId>, Skip> {
        let mut skip = Skip::SILENTLY;
        for found in self.pattern.matches(editor.view(), id) {
            match (self.action)(editor.view(), &found).and_then(|rewrite| editor.apply_if_steady(rewrite)) {
                Ok(touched) => return Ok(touched),
                Err(reason) if skip == Skip::SILENTLY => skip = reason,
                Err(_) => {}
            }
        }
        Err(skip)
    }
}

/// Rewrites the graph, and the functions that it calls, until no rule fits. Earlier rules are tried first.
pub fn apply_rules(graph: &mut Graph, rules: &[Rule], log: &mut Log) -> Result<()> {
    graph.edit_with_bodies(|body| settle(body, log, |body, log| sweep(body, rules, log)))
}

/// Repeats `pass` while it changes the graph. Only the last pass's reasons are logged: they are the ones that hold.
pub(crate) fn settle(
    graph: &mut Graph,
    log: &mut Log,
    mut pass: impl FnMut(&mut Graph, &mut Log) -> Result<()>,
) -> Result<()> {
    let mut reasons = Log::default();
    for _ in 0..MOST_PASSES {
        let revision = graph.revision();
        pass(graph, &mut reasons)?;
        if graph.revision() == revision {
            log.absorb(reasons);
            return Ok(());
        }
        reasons.forget_messages();
    }
    log.absorb(reasons);
    log.warn(format!("stopped after {MOST_PASSES} passes, each of which still changed the graph; run the step again"));
    Ok(())
}

/// Visits every node once in execution order, so that one rewrite opens the way for the next. Whatever a rewrite
/// adds or changes joins the worklist at once.
pub(crate) fn sweep(graph: &mut Graph, rules: &[Rule], log: &mut Log) -> Result<()> {
    sweep_and_then(graph, rules, log, |_, _| {})
}

/// A [`sweep`] that hands each node to `finish` once no rule fits it, before any of its readers is visited.
pub(crate) fn sweep_and_then(
    graph: &mut Graph,
    rules: &[Rule],
    log: &mut Log,
    mut finish: impl FnMut(&mut Editor, NodeId),
) -> Result<()> {
    if !graph.nodes().any(|(_, node)| rules.iter().any(|rule| rule.pattern.admits(node.operation()))) {
        return Ok(());
    }
    let mut worklist = graph.execution_order();
    worklist.reverse();
    let (size, mut rewrites) = (graph.len() + 1024, 0);
    let mut work_by_rule = vec![Work::default(); rules.len()];
    let mut editor = Editor::new(graph);
    'nodes: while let Some(id) = worklist.pop() {
        interrupt::check()?;
        if let Some(touched) = editor.drop_dead_inputs(id) {
            worklist.extend(touched.into_iter().rev());
            continue;
        }
        for (rule, work) in rules.iter().zip(&mut work_by_rule) {
            let Some(node) = editor.graph.get(id) else { continue 'nodes };
            if !rule.pattern.admits(node.operation()) {
                continue;
            }
            let nodes_before = editor.graph.len() as isize;
            match rule.attempt(&mut editor, id) {
                Ok(touched) => {
                    work.rewrites += 1;
                    work.added_nodes += editor.graph.len() as isize - nodes_before;
                    rewrites += 1;
                    if rewrites > MOST_REWRITES_PER_NODE * (size + editor.graph.inlined_nodes()) {
                        return Err(Error::Transform(format!("the rules for {} never settle", rule.subject)));
                    }
                    worklist.extend(touched.into_iter().rev());
                    continue 'nodes;
                }
                Err(Skip(Reason::Fatal(message))) => return Err(Error::Transform(message)),
                Err(Skip(Reason::Kept(reason))) => log.keep(rule.subject, &reason, editor.graph[id].name()),
                Err(Skip(Reason::NoCandidate)) => {}
            }
        }
        finish(&mut editor, id);
    }
    editor.finish();
    for (rule, work) in rules.iter().zip(work_by_rule).filter(|(_, work)| work.rewrites > 0) {
        if let Some(pass) = rule.pass {
            log.count(pass, work);
        }
    }
    Ok(())
}
