use std::path::PathBuf;

use crate::analysis::{Analysis, restored_keys};
use crate::graph::{Graph, NodeId, Port, Use};
use crate::io::checkpoint::Checkpoint;
use crate::ops::{Attr, Operation};
use crate::pattern::{Editor, NewNode, OrSkip, Rewrite, Skip, Value, View};
use crate::support::{IndexMap, interrupt};
use crate::tensor::{Constant, DType, Tensor};
use crate::transforms::{Args, Kind, Param, Transform};
use crate::{Error, Log, Result};

pub(super) const TRANSFORM: Transform = Transform::new(
    "sparsify_gather",
    "Turns a Gather from an Identity of float weights of shape [N, 1], as in a linear model, into a lookup in a hash \
     table of those that are not zero. An index out of range then gives 0.",
    run,
)
.with_params(&[
    Param::new("input_checkpoint", Kind::Text, "The checkpoint that holds the weights, if they are variables."),
    Param::new("group_init_node", Kind::Text, "The NoOp that fills the tables ahead of their first use.")
        .default("group_deps"),
])
.changes("an index out of range gives 0");

struct Gather {
    id: NodeId,
    indices: Port,
    needs_cast: bool,
}

/// The `Const` or variable that a node gathers rows from.
fn source(view: View, id: NodeId) -> Result<(NodeId, Gather), Skip> {
    let node = &view[id];
    (matches!(node.op(), "Gather" | "GatherV2") && !node.is_fed()).or_skip()?;
    let (read, indices) = node.input(0).zip(node.input(1)).or_skip()?;
    let weights =
        view.producer(read).filter(|read| read.op() == "Identity").and_then(|read| read.input(0)).or_skip()?;
    view.producer(weights).filter(|it| matches!(it.op(), "Const" | "Variable" | "VariableV2")).or_skip()?;
    let is_by_row = node.input(2).is_none_or(|axis| view.fact(axis).int() == Some(0))
        && node.attr("batch_dims").and_then(Attr::int).unwrap_or(0) == 0;
    Skip::unless(is_by_row, "it does not gather whole rows")?;
    let waits = view[read.node].control_count() + view[weights.node].control_count();
    Skip::unless(waits == 0, "its weights wait for a branch, a loop or an update")?;
    let dtype = view.dtype(indices).or_keep("the type of its indices is not known")?;
    Skip::unless(dtype == DType::INT32 || dtype == DType::INT64, "its indices are neither int32 nor int64")?;
    Ok((weights.node, Gather { id, indices, needs_cast: dtype == DType::INT32 }))
}

/// The places and values of the weights that are not zero.
fn entries(weights: &Constant) -> Result<[Tensor; 2], Skip> {
    let is_column = weights.dtype() == DType::FLOAT && matches!(weights.dims(), [_, 1]);
    Skip::unless(is_column, "its weights are not float, of shape [N, 1]")?;
    let weights = weights.to_tensor()?;
    let places = (0_i64..).zip(weights.values::<f32>()?.iter().copied());
    let mut entries: Vec<_> = places.filter(|&(_, value)| value != 0.0).collect();
    // TensorFlow cannot fill a table from empty lists.
    if entries.is_empty() {
        entries.push((0, 0.0));
    }
    let (keys, values) = entries.into_iter().unzip();
    Ok([Tensor::vector::<i64>(keys), Tensor::vector::<f32>(values)])
}

/// Returns the table and the node that fills it.
fn add_table(graph: &mut Graph, name: &str, [keys, values]: [Tensor; 2]) -> (NodeId, NodeId) {
    let table = Operation::new("HashTable").with("key_dtype", DType::INT64).with("value_dtype", DType::FLOAT);
    let parts = [("HashTable", table), ("indices", Operation::constant(keys)), ("values", Operation::constant(values))]
        .map(|(part, operation)| graph.add(&format!("{name}/{part}"), operation, []));
    let fill = Operation::new("InitializeTable").with("Tkey", DType::INT64).with("Tval", DType::FLOAT);
    (parts[0], graph.add(&format!("{name}/InitializeTable"), fill, parts.map(Port::from)))
}

fn lookup(gather: &Gather, table: NodeId) -> Rewrite {
    let mut keys = Value::from(gather.indices);
    if gather.needs_cast {
        keys = NewNode::new("Cast").attr("SrcT", DType::INT32).attr("DstT", DType::INT64).input(keys).into();
    }
    let find = NewNode::new("LookupTableFind").attr("Tin", DType::INT64).attr("Tout", DType::FLOAT);
    let found = find.input(table.port(0)).input(keys).input(Tensor::scalar(0.0_f32));
    let rows = NewNode::new("ExpandDims").attr("T", DType::FLOAT).input(found).input(Tensor::scalar(-1_i32));
    Rewrite::replace(gather.id, rows)
}

/// Removes the assignments that initialize and restore a variable that only a saver still reads.
fn stop_restoring(graph: &mut Graph, variable: NodeId) {
    let Some(node) = graph.get(variable).filter(|node| !node.is_pinned()) else { return };
    let assigns: Vec<_> = node.uses().iter().copied().filter(|used| graph[used.node].op() != "SaveV2").collect();
    let is_idle = |id: NodeId| graph[id].op() == "Assign" && graph[id].uses().is_empty() && !graph[id].is_pinned();
    if assigns.iter().all(|used| used.input == 0 && is_idle(used.node)) {
        for assign in assigns.iter().map(|used| used.node) {
            let Some(waiting) = graph.get(assign).map(|node| node.control_users().collect::<Vec<_>>()) else {
                continue;
            };
            waiting.into_iter().for_each(|user| graph.remove_control(user, assign));
            graph.remove_orphans([assign]);
        }
    }
}

fn group_node(graph: &mut Graph, name: &str) -> Result<NodeId> {
    match graph.find(name) {
        None => Ok(graph.add(name, Operation::new("NoOp"), [])),
        Some(id) if graph[id].op() == "NoOp" => Ok(id),
        Some(_) => Err(Error::Usage(format!("`{name}` is not a NoOp; give another group_init_node"))),
    }
}

fn run(graph: &mut Graph, args: &Args, log: &mut Log) -> Result<()> {
    let checkpoint = args.optional::<PathBuf>("input_checkpoint")?.map(|path| Checkpoint::open(&path)).transpose()?;
    let (analysis, mut by_weights) = (Analysis::default(), IndexMap::<_, Vec<_>>::default());
    for (id, node) in graph.nodes() {
        if let Some((weights, gather)) = Skip::logged(source(analysis.view(graph), id), "gathers", node.name(), log) {
            by_weights.entry(weights).or_default().push(gather);
        }
    }
    let restored = restored_keys(graph);
    let mut editor = Editor::new(graph);
    let (mut variables, mut waits) = (Vec::new(), Vec::new());
    for (weights, gathers) in by_weights {
        interrupt::check()?;
        let name = editor.graph[weights].name().to_owned();
        let value = match (editor.graph[weights].constant(), &checkpoint, restored.get(&weights)) {
            (Some(value), ..) => value,
            (None, Some(checkpoint), Some(restore)) => checkpoint.get_part(&restore.key, &restore.part)?,
            (None, Some(checkpoint), None) => checkpoint.get(&name)?,
            (None, None, _) => return Err(Error::Usage(format!("`{name}` is a variable; give input_checkpoint"))),
        };
        let first = editor.graph[gathers[0].id].name();
        let Some(entries) = Skip::logged(entries(&value), "gathers", first, log) else { continue };
        let (table, fill) = add_table(editor.graph, &name, entries);
        waits.push((group_node(editor.graph, &args.get::<String>("group_init_node")?)?, fill));
        for gather in &gathers {
            // The rewrite would go on waiting for a variable that the node still read.
            let params = Use { node: gather.id, input: 0 };
            let read = editor.graph.source(params);
            editor.graph.set_source(params, table.into());
            editor.graph.remove_orphans([read.node]);
            Skip::logged(editor.apply(lookup(gather, table)), "gathers", &name, log);
        }
        // Filling a table again does nothing, so the graph also runs for those who never run the group.
        waits.extend(editor.graph[table].uses().iter().filter(|it| it.node != fill).map(|find| (find.node, fill)));
        variables.push(weights);
    }
    waits.into_iter().for_each(|(node, fill)| graph.add_control(node, fill));
    variables.into_iter().for_each(|variable| stop_restoring(graph, variable));
    Ok(())
}

#[cfg(test)]
mod tests {
    use crate::tensor::Tensor;
    use crate::transforms::testing::{assert_leaves, assert_rewrites, error, ops, run, try_on, with_output};

    const GATHER: &str = "
        ids = Placeholder() dtype=int64
        w = float[4,1] {0, 0.5, 0, 1e-9}
        read = Identity(w)
        y = Gather(read, ids)";

    #[test]
    fn every_weight_but_zero_goes_into_the_table() {
        let after = "
            ids = Placeholder() dtype=int64
            w/HashTable = HashTable() key_dtype=int64 value_dtype=float
            y/Const = float[] {0.0}
            w/indices = int64[2] {1, 3}
            w/values = float[2] {0.5, 1e-9}
            w/InitializeTable = InitializeTable(w/HashTable, w/indices, w/values)
            y/LookupTableFind = LookupTableFind(w/HashTable, ids, y/Const, ^w/InitializeTable)
            y/Const_1 = int32[] {-1}
            y = ExpandDims(y/LookupTableFind, y/Const_1)
            init = NoOp(^w/InitializeTable)";
        assert_rewrites("sparsify_gather(group_init_node=init)", GATHER, after);
    }

    #[test]
    fn gathers_share_a_table_and_narrow_indices_are_cast() {
        let graph =
            format!("{}\naxis = int32[] {{0}}\nz = GatherV2(read, ids, axis)", GATHER.replace("int64", "int32"));
        let found = ops(&run("sparsify_gather", &graph).0);
        assert_eq!(["HashTable", "Cast", "Gather"].map(|op| found.matches(op).count()), [1, 2, 0]);
    }

    #[test]
    fn other_gathers_stay() {
        assert!(assert_leaves("sparsify_gather", &GATHER.replace("[4,1]", "[2,2]")).contains("[N, 1]"));
        let by_column = GATHER.replace("Gather(read, ids)", "GatherV2(read, ids, axis)\naxis = int32[] {1}");
        assert!(assert_leaves("sparsify_gather", &by_column).contains("whole rows"));
    }

    #[test]
    fn a_variable_is_read_from_the_checkpoint_and_no_longer_restored() {
        let graph = r#"
            ids = Placeholder() dtype=int64
            w = VariableV2() dtype=float
            key = string[1] {"rows"}
            part = string[1] {""}
            saved = RestoreV2(key, key, part) dtypes=[float]
            assign = Assign(w, saved)
            restore_all = NoOp(^assign)
            read = Identity(w)
            y = Gather(read, ids)"#;
        let path = concat!(env!("CARGO_MANIFEST_DIR"), "/testdata/checkpoints/bundle");
        let mut partitioned = with_output(graph);
        let part = Tensor::vector(vec![bytes::Bytes::from("200 2 0,3:0,1")]);
        partitioned.operation_mut(partitioned.find("part").unwrap()).attrs_mut().set("value", part);
        let (found, _) = try_on(partitioned, &format!("sparsify_gather(input_checkpoint=\"{path}\")")).unwrap();
        assert!(format!("{found:?}").contains("w/values = float[2] {2.0, 4.0}"), "{found:?}");
        assert_eq!(ops(&found), "NoOp HashTable InitializeTable LookupTableFind ExpandDims NoOp");
        assert!(error("sparsify_gather", graph).contains("give input_checkpoint"));
    }
}
