use crate::analysis::{Analysis, Scope};
use crate::graph::{Flow, Graph};
use crate::transforms::{Args, Transform};
use crate::{Log, Result};

pub(super) const TRANSFORM: Transform = Transform::new(
    "remove_control_dependencies",
    "Removes control edges, even those that order effects, but not those that hold a node in its branch or loop.",
    run,
)
.changes("effects may run in another order, or not at all");

fn run(graph: &mut Graph, _: &Args, log: &mut Log) -> Result<()> {
    let analysis = Analysis::default();
    let view = analysis.view(graph);
    let (mut removable, mut holding, mut ordering) = (Vec::new(), 0, 0);
    for (id, node) in graph.nodes().filter(|(_, node)| node.control_count() > 0) {
        let data = node.inputs().filter(|port| !graph.is_back_edge(port.node, id));
        let mut scope = data.fold(Scope::ALWAYS, |scope, port| view.join(scope, view.port_place(port).scope));
        for control in node.controls() {
            let place = view.place(control);
            if node.is(Flow::Merge) || view.implies(scope, place.scope) {
                removable.push((id, control));
                ordering += usize::from(place.effects.is_some());
            } else {
                scope = view.join(scope, place.scope);
                holding += 1;
            }
        }
    }
    removable.into_iter().for_each(|(id, control)| graph.remove_control(id, control));
    if holding > 0 {
        log.note(format!("kept {holding} control edge(s) that hold a node in its branch or loop"));
    }
    if ordering > 0 {
        log.warn(format!(
            "{ordering} of the removed control edges came after a stateful op, which may no longer run, or not in order"
        ));
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use crate::graph::testing::assert_graph;
    use crate::transforms::testing::run;

    #[test]
    fn only_the_edges_that_hold_a_branch_stay() {
        let text = |controls: &str| {
            format!(
                "flag = Placeholder() dtype=bool
                effect = Custom()
                switch = Switch(flag, flag)
                pivot = Identity(switch:1)
                one = float[] {{1.0}} (^pivot)
                y = Sin(one{controls})"
            )
        };
        let (graph, log) = run("remove_control_dependencies", &text(", ^effect, ^pivot"));
        assert_graph(&graph, &text(""));
        assert!(log.notes()[0].starts_with("kept 1 ") && log.warnings()[0].starts_with("1 of"));
    }
}
