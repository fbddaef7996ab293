use crate::graph::{Graph, NodeId, Port};
use crate::ops::Operation;
use crate::pattern::{OrSkip, Skip};
use crate::tensor::{DType, Tensor};
use crate::transforms::shared::tables::{Table, distinct_entries, listed_entries};
use crate::transforms::{Args, Transform};
use crate::{Log, Result};

pub(super) const TRANSFORM: Transform = Transform::new(
    "expand_lookup_tables",
    "Spells each lookup in a read-only table with Unique and GatherV2, for tools that find no table in a graph file, \
     such as tf2onnx. The results are the same, but a lookup then takes time for each of the table's entries.",
    run,
);

fn run(graph: &mut Graph, _: &Args, log: &mut Log) -> Result<()> {
    for table in Table::find_all(graph) {
        let name = graph[table.nodes[0]].name().to_owned();
        let Some(fill) = Skip::logged(initializer(graph, &table), "tables", &name, log) else { continue };
        let listed = listed_entries(graph, fill)?.or_keep("their entries are not constants of the graph");
        let Some(listed) = Skip::logged(listed, "tables", &name, log) else { continue };
        let [keys, values] = distinct_entries(&listed, graph[fill].name())?;
        let (size, dtypes) = (keys.len(), [keys.dtype(), values.dtype()]);
        let [keys, values] = [("keys", keys), ("values", values)]
            .map(|(part, column)| graph.add(&format!("{name}/{part}"), Operation::constant(column), []));
        let mut unread = vec![keys, values, fill];
        for &user in &table.users {
            graph.remove_control(user, fill);
            unread.extend(graph[user].input(0).map(|handle| handle.node));
            if let Some([_, wanted, default]) = graph[user].exact_inputs() {
                expand(graph, user, &Lookup { keys, values, size, dtypes, wanted, default });
            } else {
                graph.set_inputs(user, []);
                graph.set_operation(user, Operation::constant(Tensor::scalar(size as i64)));
            }
        }
        // Whoever still runs the initializer may go on doing so.
        unread.extend(graph.disconnect(fill));
        graph.set_operation(fill, "NoOp".into());
        graph.remove_orphans(unread);
    }
    Ok(())
}

fn initializer(graph: &Graph, table: &Table) -> Result<NodeId, Skip> {
    let is_lookup = |&user: &NodeId| match graph[user].op().trim_end_matches("V2") {
        "LookupTableFind" => graph[user].inputs().len() == 3,
        op => op == "LookupTableSize",
    };
    Skip::unless(table.users.iter().all(is_lookup), "they go into a branch, a loop or an op that is no lookup")?;
    table.initializer().or_keep("they do not have exactly one initializer")
}

struct Lookup {
    keys: NodeId,
    values: NodeId,
    size: usize,
    /// Of the keys and of the values.
    dtypes: [DType; 2],
    wanted: Port,
    default: Port,
}

/// `Unique` numbers values as it meets them. After the table's keys, a known key thus gets its row, and any other a
/// higher number, which is lowered to one more row that holds the default.
fn expand(graph: &mut Graph, find: NodeId, lookup: &Lookup) {
    let ([key_type, value_type], size) = (lookup.dtypes, lookup.size as i32);
    let name = graph[find].name().to_owned();
    let mut add = |part: &str, operation: Operation, inputs: &[Port]| {
        Port::from(graph.add(&format!("{name}/{part}"), operation, inputs.iter().copied()))
    };
    let typed = |op: &str, dtype: DType| Operation::new(op).with("T", dtype);
    let concat = |dtype: DType| typed("ConcatV2", dtype).with("N", 2_i64);
    let axis = add("axis", Operation::constant(Tensor::scalar(0_i32)), &[]);
    let all = add("all", Operation::constant(Tensor::vector(vec![-1_i32])), &[]);
    let last_row = add("last_row", Operation::constant(Tensor::vector(vec![size])), &[]);

    let flat = add("flat", typed("Reshape", key_type), &[lookup.wanted, all]);
    let joined = add("joined", concat(key_type), &[lookup.keys.into(), flat, axis]);
    let numbers = add("numbered", typed("Unique", key_type).with("out_idx", DType::INT32), &[joined]).node.port(1);
    let numbers = add("numbers", typed("Slice", DType::INT32).with("Index", DType::INT32), &[numbers, last_row, all]);
    let rows = add("flat_rows", typed("Minimum", DType::INT32), &[numbers, last_row]);
    let shape = add("shape", typed("Shape", key_type).with("out_type", DType::INT32), &[lookup.wanted]);
    let rows = add("rows", typed("Reshape", DType::INT32), &[rows, shape]);
    let default = add("default", typed("Reshape", value_type), &[lookup.default, all]);
    let choices = add("choices", concat(value_type), &[lookup.values.into(), default, axis]);

    let gather = Operation::new("GatherV2").with("Tparams", value_type);
    graph.set_operation(find, gather.with("Tindices", DType::INT32).with("Taxis", DType::INT32));
    graph.set_inputs(find, [choices, rows, axis]);
}

#[cfg(test)]
mod tests {
    use crate::graph::testing::tensor;
    use crate::interpreter;
    use crate::tensor::Tensor;
    use crate::transforms::shared::tables::tests::LOOKUP;
    use crate::transforms::testing::{assert_leaves, ops, run};

    #[test]
    fn known_keys_give_their_values_and_others_the_default() {
        let graph = run("expand_lookup_tables", &format!("{LOOKUP}\nsize = LookupTableSizeV2(table)")).0;
        assert!(!ops(&graph).contains("Table"));
        let results = interpreter::run(&graph, &[("x", tensor("int64[2,3] {9, 5, 7, 6, 9, 5}"))], &["y", "size"]);
        assert_eq!(results.unwrap(), [tensor("int64[2,3] {2, -1, 1, -1, 2, -1}"), Tensor::scalar(2_i64)]);
    }

    #[test]
    fn a_table_stays_if_its_entries_or_its_uses_are_unknown() {
        let fed = LOOKUP.replace("int64[3] {7, 9, 7}", "Placeholder() dtype=int64");
        assert!(assert_leaves("expand_lookup_tables", &fed).contains("not constants"));
        assert!(assert_leaves("expand_lookup_tables", &format!("{LOOKUP}\nz = Custom(table)")).contains("no lookup"));
    }
}
