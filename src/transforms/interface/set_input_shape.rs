mod conflicts;
mod recorded;

use self::conflicts::{Conflicts, conflicts};
use super::strip_unused_nodes::cut_at;
use crate::analysis::Analysis;
use crate::graph::{Graph, NodeId, Port};
use crate::ops::{Attr, Operation};
use crate::support::words::with_article;
use crate::tensor::{Dim, Shape};
use crate::transforms::cleanup::fold_constants::clear_output_shapes;
use crate::transforms::{Args, Kind, Param, Transform};
use crate::{Error, Log, Result};

pub(super) const TRANSFORM: Transform = Transform::new(
    "set_input_shape",
    "Declares the shapes of inputs, so that what follows from them can be folded. It refuses a shape that a node cannot \
     take, such as another batch size than a constant Reshape has.",
    run,
)
.with_params(&[
    Param::new("name", Kind::Text, "A placeholder, or one of --inputs, which then becomes one.").required().repeatable(),
    Param::new("shape", Kind::Shape, "Its sizes, with -1 for an unknown one.").required().repeatable(),
])
.changes("other shapes can no longer be fed");

/// The sizes that are tried where a fixed one is left open: twice and half of it.
const OTHER_SIZES: [fn(usize) -> usize; 2] =
    [|size| size.saturating_mul(2).max(1), |size| if size > 1 { size / 2 } else { 3 }];

fn run(graph: &mut Graph, args: &Args, _: &mut Log) -> Result<()> {
    let mut shapes = Vec::new();
    for (name, shape) in args.all("name").zip(args.paired("name", "shape")?) {
        let shape: Shape = shape.ok_or_else(|| Error::Usage(format!("`{name}` needs a shape after it")))?.parse()?;
        shapes.push((graph.port(name)?, shape));
    }
    declare_shapes(graph, &shapes)
}

/// A placeholder with the shape that it had, and the one that it is to have.
struct Change {
    placeholder: NodeId,
    old: Shape,
    new: Shape,
}

/// Declares the shapes of placeholders, or of tensors that the user feeds, which then become placeholders. After an
/// error the graph is in no state to be used.
pub(crate) fn declare_shapes(graph: &mut Graph, shapes: &[(Port, Shape)]) -> Result<()> {
    if shapes.is_empty() {
        return Ok(());
    }
    let mut changes = Vec::new();
    for (port, new) in shapes {
        let placeholder = placeholder_for(graph, *port)?;
        drop_default_unless_it_fits(graph, placeholder, new);
        let old = Analysis::default().view(graph).shape(placeholder.into());
        changes.push(Change { placeholder, old, new: new.clone() });
    }
    refuse_conflicts(graph, &changes)?;
    assign(graph, &changes, |change| change.new.clone());
    // In an old graph, `Placeholder` has no way to say that it is a scalar.
    for Change { placeholder, new, .. } in &changes {
        if graph.declared_shape(&graph[*placeholder]) != *new {
            let attrs = graph[*placeholder].operation().attrs().clone();
            graph.set_operation(*placeholder, Operation::with_attrs("PlaceholderV2", attrs));
        }
    }
    let only_narrows = |change: &Change| change.old.merge(&change.new).as_ref() == Some(&change.new);
    if !changes.iter().all(only_narrows) {
        recorded::renew(graph);
    }
    clear_output_shapes(graph)
}

/// [`declare_shapes`] for one tensor.
pub(crate) fn declare_shape(graph: &mut Graph, port: Port, shape: Shape) -> Result<()> {
    declare_shapes(graph, &[(port, shape)])
}

/// Renews the shapes that a graph records, after any edit of a clone of `before`. Describes the first node that can no
/// longer take its inputs, if there is one.
pub(crate) fn follow_new_shapes(before: &Graph, graph: &mut Graph) -> Result<Option<String>> {
    if bodies_get_other_arguments(before, graph) {
        recorded::renew(graph);
    }
    clear_output_shapes(graph)?;
    let found = conflicts(graph);
    let earlier = if found.is_empty() { Conflicts::default() } else { conflicts(before) };
    Ok(found.into_iter().find(|(node, _)| !earlier.contains_key(node)).map(|(_, conflict)| conflict))
}

/// Whether a call, branch or loop is given a shape that its recorded one does not cover, or other integers.
fn bodies_get_other_arguments(before: &Graph, after: &Graph) -> bool {
    let (old, new) = (Analysis::default(), Analysis::default());
    let (old, new) = (old.view(before), new.view(after));
    let differs = |(now, then): (Port, Port)| {
        let (now, then) = (new.fact(now), old.fact(then));
        now.shape.merge(&then.shape).as_ref() != Some(&now.shape) || now.ints() != then.ints()
    };
    let mut callers = after.nodes().filter(|(_, node)| after.library().control(node).is_some());
    callers.any(|(id, node)| before.get(id).is_some_and(|was| node.inputs().zip(was.inputs()).any(differs)))
}

/// The placeholder that gives a tensor. A fed tensor is cut from what computed it.
fn placeholder_for(graph: &mut Graph, port: Port) -> Result<NodeId> {
    let (id, name) = (port.node, graph.port_name(port));
    let node = &graph[id];
    if node.is_placeholder() {
        return Ok(id);
    }
    if !node.fed_ports().contains(&port.index) {
        let problem = format!(
            "`{name}` is {}, not a placeholder; name it among the inputs to cut there",
            with_article(node.op())
        );
        return Err(Error::Transform(problem));
    }
    // A placeholder has one output, so a name such as `queue:1` is kept by an `IdentityN` of placeholders.
    if node.op() != "IdentityN" || !node.predecessors().all(|source| graph[source].is_placeholder()) {
        let read = node.uses().iter().map(|&used| graph.source(used).index);
        let mut needed = read.chain(node.fetched_ports().iter().copied());
        if let Some(other) = needed.find(|index| !node.fed_ports().contains(index)) {
            let other = graph.port_name(id.port(other));
            return Err(Error::Transform(format!(
                "`{name}` cannot be cut while `{other}` is needed; make that an input too"
            )));
        }
        cut_at(graph, id)?;
    }
    Ok(graph[id].input(port.index as usize).map_or(id, |source| source.node))
}

/// TensorFlow does not load a `PlaceholderWithDefault` whose default has another shape.
fn drop_default_unless_it_fits(graph: &mut Graph, placeholder: NodeId, shape: &Shape) {
    let (Some(default), Some(dtype)) = (graph[placeholder].input(0), graph[placeholder].attr("dtype").cloned()) else {
        return;
    };
    if Analysis::default().view(graph).shape(default).merge(shape).is_none() {
        let old = graph[placeholder].attr("shape").and_then(Attr::shape).unwrap_or_default();
        graph.set_operation(placeholder, Operation::new("Placeholder").with("dtype", dtype).with("shape", old));
        graph.set_inputs(placeholder, []);
        graph.remove_orphans([default.node]);
    }
}

fn assign(graph: &mut Graph, changes: &[Change], shape: impl Fn(&Change) -> Shape) {
    changes.iter().for_each(|change| graph.operation_mut(change.placeholder).attrs_mut().set("shape", shape(change)));
}

fn refuse_conflicts(graph: &mut Graph, changes: &[Change]) -> Result<()> {
    let advice = "export the model with this shape, or with that size open";
    let together = "inputs that must agree need their shapes in one go";
    if let Some(conflict) = new_conflict(graph, changes, |change| change.new.clone()) {
        return Err(Error::Transform(format!(
            "the graph does not fit the new shape: {conflict}; {advice} ({together})"
        )));
    }
    let probed = |other_size| move |change: &Change| with_opened_sizes(change, other_size);
    if changes.iter().all(|change| probed(OTHER_SIZES[0])(change) == change.new) {
        return Ok(());
    }
    let conflicts: Option<Vec<_>> =
        OTHER_SIZES.into_iter().map(|size| new_conflict(graph, changes, probed(size))).collect();
    match conflicts.as_deref() {
        Some([conflict, ..]) => Err(Error::Transform(format!(
            "the graph fixes a size that is to be open: at twice that size, {conflict}; {advice} ({together})"
        ))),
        _ => Ok(()),
    }
}

/// The new shape, with another size than the old one's wherever it leaves that open.
fn with_opened_sizes(change: &Change, other_size: fn(usize) -> usize) -> Shape {
    match change.new.dims().zip(change.old.dims()) {
        Some((new, old)) if new.len() == old.len() => {
            Shape::new(new.iter().zip(old).map(|(new, old): (&Dim, &Dim)| new.or(old.map(other_size))))
        }
        _ => change.new.clone(),
    }
}

/// The first node that fails with these shapes, and did not with the old ones.
fn new_conflict(graph: &mut Graph, changes: &[Change], shape: impl Fn(&Change) -> Shape) -> Option<String> {
    assign(graph, changes, shape);
    let found = conflicts(graph);
    if found.is_empty() {
        return None;
    }
    assign(graph, changes, |change| change.old.clone());
    let before = conflicts(graph);
    found.into_iter().find(|(node, _)| !before.contains_key(node)).map(|(_, conflict)| conflict)
}

#[cfg(test)]
mod tests {
    use crate::transforms::testing::{assert_rewrites, error, run, try_on, with_output};

    const GRAPH: &str = "x = Placeholder() dtype=float shape=shape[?,3]\ny = Sin(x) _output_shapes=[shape[?,3]]";

    #[test]
    fn sets_the_shape_and_drops_what_it_outdates() {
        let after = "x = Placeholder() dtype=float shape=shape[2,?]\ny = Sin(x)";
        assert_rewrites(r#"set_input_shape(name=x:0, shape="2,-1")"#, GRAPH, after);
    }

    #[test]
    fn an_old_graph_can_be_told_of_a_scalar() {
        let text = "node { name: 'x' op: 'Placeholder' attr { key: 'dtype' value { type: DT_FLOAT } } }";
        let mut graph = crate::model::Model::from_bytes(text, &Default::default()).unwrap().graph;
        let (x, scalar) = (graph.port("x").unwrap(), super::Shape::known(&[]));
        super::declare_shape(&mut graph, x, scalar.clone()).unwrap();
        assert_eq!(graph.declared_shape(&graph[x.node]), scalar);
    }

    #[test]
    fn refuses_what_is_no_placeholder() {
        assert!(error("set_input_shape(name=y, shape=1)", GRAPH).contains("`y` is a Sin"));
    }

    #[test]
    fn a_fed_tensor_is_cut() {
        let mut graph = with_output(&format!("{GRAPH}\nz = Cos(y)"));
        graph.set_fed(graph.port("y").ok());
        let (graph, _) = try_on(graph, r#"set_input_shape(name=y, shape="5,3")"#).unwrap();
        assert!(format!("{graph:?}").contains("y = Placeholder() dtype=float shape=shape[5,3]"), "{graph:?}");
    }

    fn flatten(target: &str) -> String {
        format!(
            "x = Placeholder() dtype=float shape=shape[1,2,3]\nto = int32[2] {{{target}}}\nflat = Reshape(x, to)\nw = float[6,2]\ny = MatMul(flat, w)"
        )
    }

    #[test]
    fn refuses_a_size_that_a_node_cannot_take() {
        for (target, shape) in
            [("1, 6", "4,2,3"), ("1, 6", "-1,2,3"), ("-1, 6", "1,3,3"), ("1, -1", "4,2,3"), ("1, -1", "-1,2,3")]
        {
            let message = error(&format!(r#"set_input_shape(name=x, shape="{shape}")"#), &flatten(target));
            assert!(message.contains("`flat`"), "{message}");
        }
        for shape in ["4,2,3", "-1,2,3"] {
            let (graph, _) = run(&format!(r#"set_input_shape(name=x, shape="{shape}")"#), &flatten("-1, 6"));
            assert!(format!("{graph:?}").contains(&shape.replace("-1", "?")));
        }
    }

    const BRANCH: &str = "
        x = Placeholder() dtype=float shape=shape[1,3]
        flag = FLAG
        y = If(flag, x) Tout=[float] then_branch=@fixed else_branch=@open output_shapes=[shape[1,3]]
        function fixed(a: float) -> (b) {
          row = float[1,3]
          b = AddN(a, row)
        }
        function open(a: float) -> (b) {
          b = Neg(a)
        }";

    #[test]
    fn branches_are_checked_if_they_may_run_and_get_new_shapes() {
        let resize = r#"set_input_shape(name=x, shape="4,3")"#;
        assert!(error(resize, &BRANCH.replace("FLAG", "Placeholder() dtype=bool")).contains("in function `fixed`"));
        let (graph, _) = run(resize, &BRANCH.replace("FLAG", "bool[] {false}"));
        assert!(format!("{graph:?}").contains("output_shapes=[shape[4,3]]"), "{graph:?}");
    }

    #[test]
    fn a_conflict_in_a_loop_is_found_though_it_hides_the_variables_shape() {
        let text = "
            x = Placeholder() dtype=float shape=shape[1,3]
            y = While(x) cond=@again body=@step
            function again(a: float) -> (go) {
              go = bool[] {true}
            }
            function step(a: float) -> (b) {
              w = float[3,3]
              b = MatMul(a, w)
            }";
        assert!(error(r#"set_input_shape(name=x, shape="1,4")"#, text).contains("`b` (MatMul) in function `step`"));
    }

    #[test]
    fn a_default_stays_if_it_fits() {
        let text = "c = float[2] {1.0, 2.0}\ny = PlaceholderWithDefault(c) shape=shape[?]";
        assert_rewrites("set_input_shape(name=y, shape=2)", text, &text.replace('?', "2"));
        assert_rewrites("set_input_shape(name=y, shape=3)", text, "y = Placeholder() dtype=float shape=shape[3]");
    }
}
