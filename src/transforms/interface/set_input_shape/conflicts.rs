//! Finds the nodes that cannot take the shapes that reach them.

use crate::analysis::{Analysis, View};
use crate::graph::{Flow, Graph, Node, Port};
use crate::support::{HashMap, HashSet, IndexMap};

/// A function is checked for this many of its callers.
const MOST_CALLERS: usize = 8;
const MOST_INPUTS_SHOWN: usize = 4;

/// What is wrong with each such node, by its function (empty outside any) and its name, in execution order.
pub(super) type Conflicts = IndexMap<(String, String), String>;

pub(super) fn conflicts(graph: &Graph) -> Conflicts {
    let mut search = Search::default();
    search.visit(Analysis::default().view(graph), "");
    // A conflict in a loop leaves nothing known of the variable that it spoils, and so hides itself.
    if graph.library().functions().len() > 0 || graph.nodes().any(|(_, node)| node.is(Flow::NextIteration)) {
        search.visits.clear();
        search.visit(Analysis::of_first_iterations().view(graph), "");
    }
    search.found
}

#[derive(Default)]
struct Search {
    found: Conflicts,
    visits: HashMap<String, usize>,
}

impl Search {
    /// Passes over branches that are known not to be taken. It recurses as deep as calls nest.
    fn visit(&mut self, view: View, function: &str) {
        let mut dead = HashSet::default();
        for id in view.execution_order() {
            let node = &view[id];
            let is_dead = |port: Port| {
                let is_other_branch = |taken: usize| taken != port.index as usize;
                dead.contains(&port.node)
                    || (view[port.node].is(Flow::Switch) && view.taken_branch(port.node).is_some_and(is_other_branch))
            };
            let never_runs = match node.flow() {
                Some(Flow::Merge) => node.inputs().filter(|port| !view.is_back_edge(port.node, id)).all(is_dead),
                _ => node.inputs().any(is_dead) || node.controls().any(|control| dead.contains(&control)),
            };
            if never_runs {
                dead.insert(id);
                continue;
            }
            let inputs: Vec<_> = node.inputs().map(|port| view.fact(port)).collect();
            if !node.is_fed() && node.operation().refuses_shapes(&inputs) {
                self.found.insert((function.to_owned(), node.name().to_owned()), describe(view, node, function));
            }
            let taken = view.taken_branch(id);
            for (index, body) in view.bodies(id).unwrap_or_default().iter().enumerate() {
                let visits = self.visits.entry(body.function.name().to_owned()).or_default();
                if *visits < MOST_CALLERS && taken.is_none_or(|taken| taken == index) {
                    *visits += 1;
                    self.visit(body.view(), body.function.name());
                }
            }
        }
    }
}

fn describe(view: View, node: &Node, function: &str) -> String {
    let input = |port: Port| match (view.fact(port).ints(), view.producer(port)) {
        (Some(values), _) => format!("the constant {values:?}"),
        (_, Some(source)) if source.op() == "Reshape" => format!("{} from `{}`", view.shape(port), source.name()),
        _ => view.shape(port).to_string(),
    };
    let inputs: Vec<_> = node.inputs().take(MOST_INPUTS_SHOWN).map(input).collect();
    let place = if function.is_empty() { String::new() } else { format!(" in function `{function}`") };
    format!("`{}` ({}){place} cannot take {}", node.name(), node.op(), inputs.join(" and "))
}
