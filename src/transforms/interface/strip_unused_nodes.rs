use crate::analysis::Analysis;
use crate::graph::{Graph, NodeId, Port};
use crate::ops::{Class, Fact, Operation};
use crate::support::{HashMap, IndexSet};
use crate::tensor::{DType, Shape};
use crate::transforms::cleanup::fold_constants::clear_output_shapes;
use crate::transforms::shared::tables::keep_initializers;
use crate::transforms::{Args, Kind, Param, Transform};
use crate::{Error, Log, Result};

pub(super) const TRANSFORM: Transform = Transform::new(
    "strip_unused_nodes",
    "Removes what the outputs do not need, and turns each of --inputs that is not a Placeholder into one. \
     A lookup table that they read keeps its initializer, and the first run fills it.",
    strip,
)
.with_params(&[
    Param::new("type", Kind::DType, "The type of new placeholders, where the graph does not tell it."),
    Param::new(
        "shape",
        Kind::Shape,
        "The shape of new placeholders, with -1 for an unknown size. Default: the cut tensor's.",
    ),
    Param::new("name", Kind::Text, "An input with a type or shape of its own.").repeatable(),
    Param::new("type_for_name", Kind::DType, "The type of that input.").repeatable(),
    Param::new("shape_for_name", Kind::Shape, "The shape of that input.").repeatable(),
]);

pub(crate) fn strip(graph: &mut Graph, args: &Args, log: &mut Log) -> Result<()> {
    if graph.outputs().is_empty() {
        return Err(Error::Usage("the graph has no evident output, so nothing would be left; give --outputs".into()));
    }
    let cuts = cuttable(graph, log);
    let placeholders = placeholders(graph, &cuts, args, log)?;
    for id in cuts {
        cut(graph, id, &placeholders);
    }
    keep_initializers(graph, log)?;
    graph.retain_needed([]);
    graph.remove_uncalled_functions(|_| true);
    Ok(())
}

/// Has one fed node give way to placeholders, of the types and shapes that the graph would give there.
pub(super) fn cut_at(graph: &mut Graph, id: NodeId) -> Result<()> {
    let placeholders = placeholders(graph, &[id].into_iter().collect(), &Args::default(), &mut Log::default())?;
    cut(graph, id, &placeholders);
    Ok(())
}

/// The fed nodes that can give way to placeholders: those whose other outputs no one needs.
fn cuttable(graph: &Graph, log: &mut Log) -> IndexSet<NodeId> {
    let is_placeholder = |id: NodeId| graph[id].is_a(Class::NeedsFeed);
    let is_bundle = |id: NodeId| graph[id].op() == "IdentityN" && graph[id].predecessors().all(is_placeholder);
    let fed = graph.inputs().iter().map(|port| port.node);
    let mut cuts: IndexSet<_> =
        fed.filter(|&id| !is_placeholder(id) && !is_bundle(id) && !graph.is_optional_input(id)).collect();
    while cuts.iter().any(|&id| graph.output_count(id) != Some(1)) {
        let roots = graph.outputs().iter().chain(graph.inputs()).map(|port| port.node);
        let needed = graph.upstream(roots, |id| !cuts.contains(&id));
        let unfed_output = |id: NodeId| {
            let live_uses =
                graph[id].uses().iter().filter(|used| needed[used.node.index()] && !cuts.contains(&used.node));
            let mut outputs =
                live_uses.map(|&used| graph.source(used).index).chain(graph[id].fetched_ports().iter().copied());
            outputs.find(|index| !graph[id].fed_ports().contains(index)).map(|index| id.port(index))
        };
        let Some(port) = cuts.iter().find_map(|&id| unfed_output(id)) else { break };
        let (name, index) = (graph[port.node].name(), port.index);
        log.warn(format!("`{name}` stays, because `{name}:{index}` is needed too; add that to --inputs to cut there"));
        cuts.shift_remove(&port.node);
    }
    cuts
}

/// The `Placeholder` for each tensor that is cut.
fn placeholders(
    graph: &mut Graph,
    cuts: &IndexSet<NodeId>,
    args: &Args,
    log: &mut Log,
) -> Result<HashMap<Port, Operation>> {
    let mut named = HashMap::default();
    let specs = args.paired("name", "type_for_name")?.into_iter().zip(args.paired("name", "shape_for_name")?);
    for (name, (dtype, shape)) in args.all("name").zip(specs) {
        let port = graph.port(name)?;
        if !graph.inputs().contains(&port) {
            log.warn(format!("`name={name}` has no effect, because it is not one of --inputs"));
        }
        named.insert(port, (dtype.map(str::parse::<DType>).transpose()?, shape.map(str::parse::<Shape>).transpose()?));
    }
    let (general_dtype, general_shape) = (args.optional::<DType>("type")?, args.optional::<Shape>("shape")?);
    let (mut placeholders, mut is_reshaped) = (HashMap::default(), false);
    for (port, real) in real_facts(graph, cuts) {
        let name = graph.port_name(port);
        let (dtype, shape) = named.remove(&port).unwrap_or_default();
        if let Some((asked, real)) = dtype.or(general_dtype).zip(real.dtype).filter(|(asked, real)| asked != real) {
            let problem = format!("`{name}` is {real}, and its readers would not take {asked}");
            if dtype.is_some() {
                return Err(Error::Transform(format!("{problem}; leave out its type_for_name")));
            }
            log.warn(format!("{problem}, so it stays {real}"));
        }
        let general_shape = general_shape.clone().filter(|asked| {
            let fits = real.shape.rank().is_none_or(|rank| asked.rank() == Some(rank));
            if !fits {
                log.warn(format!("`{name}` keeps its shape {}, which has another rank than {asked}", real.shape));
            }
            fits
        });
        let dtype = real.dtype.or(dtype).or(general_dtype).unwrap_or(DType::FLOAT);
        let shape = shape.or(general_shape).unwrap_or(real.shape.clone());
        is_reshaped |= shape != real.shape;
        placeholders.insert(port, Operation::new("Placeholder").with("dtype", dtype).with("shape", shape));
    }
    if is_reshaped {
        clear_output_shapes(graph)?;
    }
    Ok(placeholders)
}

/// What the graph itself would give at each cut. Its readers tell the dtype where its producer does not.
fn real_facts(graph: &mut Graph, cuts: &IndexSet<NodeId>) -> Vec<(Port, Fact)> {
    if cuts.is_empty() {
        return Vec::new();
    }
    let inputs = graph.inputs().to_vec();
    graph.set_fed([]);
    let analysis = Analysis::default();
    let fact = |&port: &Port| {
        let fact = analysis.view(graph).fact(port);
        let expected =
            || graph.readers(port).find_map(|it| *graph[it.node].operation().input_dtypes()?.get(it.input as usize)?);
        (port, Fact { dtype: fact.dtype.or_else(expected), ..fact })
    };
    let facts = inputs.iter().filter(|port| cuts.contains(&port.node)).map(fact).collect();
    graph.set_fed(inputs);
    facts
}

/// A placeholder has one output. To keep a name such as `queue:1`, the node becomes an `IdentityN` of placeholders.
fn cut(graph: &mut Graph, id: NodeId, placeholders: &HashMap<Port, Operation>) {
    let (name, fed) = (graph[id].name().to_owned(), graph[id].fed_ports().to_vec());
    graph.disconnect(id);
    graph.set_device(id, "");
    if fed == [0] {
        return graph.set_operation(id, placeholders[&id.port(0)].clone());
    }
    let mut add =
        |index: &u32| (*index, graph.add(&format!("{name}_{index}"), placeholders[&id.port(*index)].clone(), []));
    let added: HashMap<_, _> = fed.iter().map(&mut add).collect();
    let last = fed.iter().copied().max().unwrap_or(0);
    let sources: Vec<_> = (0..=last).map(|index| *added.get(&index).unwrap_or(&added[&last])).collect();
    let dtypes: Vec<_> = sources.iter().filter_map(|&source| graph[source].attr("dtype")?.dtype()).collect();
    graph.set_operation(id, Operation::new("IdentityN").with("T", dtypes));
    graph.set_inputs(id, sources.into_iter().map(Port::from));
    // Waiting for the node would run it, and with it placeholders that nobody feeds.
    for user in graph[id].control_users().collect::<Vec<_>>() {
        graph.remove_control(user, id);
    }
}

#[cfg(test)]
mod tests {
    use crate::graph::testing::assert_graph;
    use crate::transforms::testing::{assert_rewrites, try_on, with_output};

    const QUEUE: &str = "
        queue = FIFOQueueV2() component_types=[int32,float] shapes=[shape[],shape[4]]
        next = QueueDequeueV2(queue) component_types=[int32,float]
        label = Neg(next)
        image = Identity(next:1)
        y = Sin(image)";

    fn stripped(arguments: &str, inputs: &[&str], text: &str) -> crate::Result<(String, String)> {
        let mut graph = with_output(text);
        graph.set_fed(inputs.iter().map(|name| graph.port(name).unwrap()).collect::<Vec<_>>());
        let (graph, log) = try_on(graph, &format!("strip_unused_nodes({arguments}) strip_unused_nodes"))?;
        Ok((format!("{graph:?}"), log.warnings().join("\n")))
    }

    #[test]
    fn a_cut_takes_the_real_type_and_shape_unless_told() {
        let (graph, _) = stripped("", &["image"], QUEUE).unwrap();
        assert_eq!(graph, "image = Placeholder() dtype=float shape=shape[4]\ny = Sin(image)\n");
        assert!(stripped("shape=-1", &["image"], QUEUE).unwrap().0.contains("shape=shape[?]"));
        assert!(stripped("shape=7, name=image, shape_for_name=9", &["image"], QUEUE).unwrap().0.contains("shape[9]"));
    }

    #[test]
    fn another_shape_outdates_recorded_shapes() {
        let text = format!("{QUEUE} _output_shapes=[shape[4]]");
        assert!(stripped("", &["image"], &text).unwrap().0.contains("_output_shapes"));
        assert!(!stripped("shape=7", &["image"], &text).unwrap().0.contains("_output_shapes"));
    }

    #[test]
    fn a_type_that_would_break_the_graph_is_not_used() {
        let (graph, warnings) = stripped("type=int32", &["image"], QUEUE).unwrap();
        assert!(graph.contains("dtype=float") && warnings.contains("stays float"));
        assert!(stripped("name=image, type_for_name=int32", &["image"], QUEUE).is_err());
    }

    #[test]
    fn a_second_output_keeps_its_name() {
        let expected = "next_1 = Placeholder() dtype=float shape=shape[4]\nnext = IdentityN(next_1, next_1)\n";
        assert!(stripped("", &["next:1"], QUEUE).unwrap().0.starts_with(expected));
    }

    #[test]
    fn a_node_stays_if_an_unfed_output_is_needed() {
        let (graph, warnings) = stripped("", &["next"], QUEUE).unwrap();
        assert!(graph.contains("QueueDequeueV2") && warnings.contains("`next:1` is needed"));
    }

    #[test]
    fn a_placeholder_stays_as_it_is_even_unused() {
        let text = "x = Placeholder() dtype=bool\ny = float[] {1.0}";
        let mut graph = with_output(text);
        graph.set_fed(graph.port("x").ok());
        assert_graph(&try_on(graph, "strip_unused_nodes(type=float, shape=3)").unwrap().0, text);
    }

    #[test]
    fn an_output_may_be_a_no_op() {
        assert_rewrites("strip_unused_nodes", "a = Custom()\nb = Custom()\ny = NoOp(^a)", "a = Custom()\ny = NoOp(^a)");
    }
}
