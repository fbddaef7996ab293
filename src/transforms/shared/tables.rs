//! Read-only lookup tables. Only an initializer that no output depends on fills one, so pruning would leave it empty.

use bytes::Bytes;

use crate::analysis::through_identities;
use crate::graph::{Graph, Node, NodeId, Port, Use};
use crate::interpreter::evaluate;
use crate::ops::{Class, Operation};
use crate::support::{HashMap, HashSet, IndexMap};
use crate::tensor::{DType, Tensor};
use crate::{Error, Log, Result};

pub(crate) fn is_fixed_table(node: &Node) -> bool {
    node.is_a(Class::FixedTable)
}

pub(crate) fn is_table_initializer(node: &Node) -> bool {
    node.is_a(Class::FillsTable)
}

/// A read-only table, and the nodes that receive its handle.
#[derive(Default)]
pub(crate) struct Table {
    /// Nodes of one shared name are one table.
    pub nodes: Vec<NodeId>,
    pub initializers: Vec<NodeId>,
    pub users: Vec<NodeId>,
}

impl Table {
    pub fn find_all(graph: &Graph) -> Vec<Self> {
        let mut tables: IndexMap<&str, Self> = IndexMap::default();
        for (id, node) in graph.nodes().filter(|(_, node)| is_fixed_table(node) && !node.is_fed()) {
            let table = tables.entry(node.shared_name()).or_default();
            table.nodes.push(id);
            for reader in final_readers(graph, id) {
                if is_table_initializer(&graph[reader]) {
                    table.initializers.push(reader);
                } else {
                    table.users.push(reader);
                }
            }
        }
        tables.into_values().collect()
    }

    /// The initializer, unless there are none or several.
    pub fn initializer(&self) -> Option<NodeId> {
        if let [only] = self.initializers[..] { Some(only) } else { None }
    }

    /// Makes each use wait for the initializer, which does nothing from the second run on. That takes
    /// [`drop_repeated_keys`].
    pub fn fill_before_use(&self, graph: &mut Graph, initializer: NodeId) {
        let before = needed_by(graph, initializer);
        for &user in self.users.iter().filter(|user| !before.contains(user)) {
            graph.add_control(user, initializer);
        }
    }
}

/// Call this before removing what the outputs do not need: it has them need the initializers of their tables.
pub(crate) fn keep_initializers(graph: &mut Graph, log: &mut Log) -> Result<()> {
    let tables = Table::find_all(graph);
    if tables.is_empty() {
        return Ok(());
    }
    let needed = |graph: &Graph| graph.upstream(graph.outputs().iter().map(|port| port.node), |id| !graph[id].is_fed());
    let is_needed = needed(graph);
    let (mut filled, mut left_empty) = (Vec::new(), Vec::new());
    for table in tables.iter().filter(|table| !table.initializers.iter().any(|id| is_needed[id.index()])) {
        // The user feeds a placeholder behind it once, and would have to from now on.
        let is_open = |id: NodeId| graph[id].is_a(Class::NeedsFeed) && !graph[id].is_fed();
        match table.initializer().filter(|&it| !needed_by(graph, it).into_iter().any(is_open)) {
            Some(initializer) => {
                table.fill_before_use(graph, initializer);
                filled.push(initializer);
            }
            None => left_empty.push(table),
        }
    }
    let is_needed = needed(graph);
    for initializer in filled.into_iter().filter(|id| is_needed[id.index()]) {
        log.note(format!("the first run now fills a lookup table, with `{}`", graph[initializer].name()));
        drop_repeated_keys(graph, initializer)?;
    }
    for table in left_empty.into_iter().filter(|table| table.nodes.iter().any(|id| is_needed[id.index()])) {
        let advice = match table.initializers.first() {
            Some(&initializer) => format!("add `{}` to --outputs, and run it once", graph[initializer].name()),
            None => "freeze the model from its SavedModel or checkpoint, which has the initializer".into(),
        };
        log.warn(format!("nothing fills the lookup table `{}`; {advice}", graph[table.nodes[0]].name()));
    }
    Ok(())
}

/// TensorFlow fills a table a second time without an error only if it is given as many entries as the table holds.
pub(crate) fn drop_repeated_keys(graph: &mut Graph, initializer: NodeId) -> Result<()> {
    let count = |[keys, _]: &[Tensor; 2]| keys.len();
    let Some(listed) = listed_entries(graph, initializer)? else { return Ok(()) };
    let distinct = distinct_entries(&listed, graph[initializer].name())?;
    if count(&distinct) < count(&listed) {
        for ((input, part), column) in [(1, "keys"), (2, "values")].into_iter().zip(distinct) {
            let constant = graph.add(&format!("{}/{part}", graph[initializer].name()), Operation::constant(column), []);
            graph.set_source(Use { node: initializer, input }, constant.into());
        }
    }
    Ok(())
}

/// The keys and the values that an initializer lists, unless they are in a file or cannot be computed here.
pub(crate) fn listed_entries(graph: &Graph, initializer: NodeId) -> Result<Option<[Tensor; 2]>> {
    let Some([_, keys, values]) = graph[initializer].exact_inputs() else { return Ok(None) };
    let column = |port: Port| -> Result<Option<Tensor>> {
        let sources = needed_by(graph, port.node);
        if sources.iter().any(|&id| graph[id].is_fed() || !graph[id].operation().is_pure()) {
            return Ok(None);
        }
        if let Some(constant) = graph[through_identities(graph, port).node].constant() {
            return Ok(Some(constant.to_tensor()?));
        }
        match evaluate(graph, &[], &[port], 0) {
            Err(Error::Interrupted) => Err(Error::Interrupted),
            computed => Ok(computed.ok().and_then(|mut tensors| tensors.pop()?)),
        }
    };
    let entries = column(keys)?.zip(column(values)?);
    Ok(entries.filter(|(keys, values)| keys.rank() == 1 && keys.dims() == values.dims()).map(Into::into))
}

/// The first entry of each key. A key with two values is an error, as it is in TensorFlow.
pub(crate) fn distinct_entries([keys, values]: &[Tensor; 2], initializer: &str) -> Result<[Tensor; 2]> {
    let (mut value_of, mut rows) = (HashMap::default(), Vec::new());
    for (row, (key, value)) in (0_i64..).zip(elements(keys)?.into_iter().zip(elements(values)?)) {
        match value_of.insert(key, value) {
            None => rows.push(row),
            Some(earlier) if earlier == value => {}
            Some(_) => return Err(Error::Graph(format!("`{initializer}` gives the key in row {row} a second value"))),
        }
    }
    pick_rows([keys, values], rows)
}

pub(crate) fn pick_rows([keys, values]: [&Tensor; 2], rows: Vec<i64>) -> Result<[Tensor; 2]> {
    let rows = Tensor::vector(rows);
    let pick = |column: &Tensor| -> Result<Tensor> {
        let gather = Operation::new("Gather").with("Tparams", column.dtype()).with("Tindices", DType::INT64);
        Ok(gather.evaluate(&[column.clone(), rows.clone()])?.remove(0))
    };
    Ok([pick(keys)?, pick(values)?])
}

/// The bytes of each element.
pub(crate) fn elements(tensor: &Tensor) -> Result<Vec<&[u8]>> {
    Ok(match tensor.dtype().size() {
        Some(size) => tensor.as_bytes()?.chunks(size).collect(),
        None => tensor.values::<Bytes>()?.iter().map(|text| &text[..]).collect(),
    })
}

/// A node and all that it depends on, as far as the inputs. The cost is that of this part of the graph.
fn needed_by(graph: &Graph, root: NodeId) -> HashSet<NodeId> {
    let (mut found, mut pending) = (HashSet::default(), vec![root]);
    while let Some(id) = pending.pop() {
        if found.insert(id) && !graph[id].is_fed() {
            pending.extend(graph[id].predecessors());
        }
    }
    found
}

/// The nodes that receive a node's output, looking through `Identity`.
pub(crate) fn final_readers(graph: &Graph, source: NodeId) -> Vec<NodeId> {
    let (mut readers, mut seen, mut pending) = (Vec::new(), HashSet::default(), vec![source]);
    while let Some(id) = pending.pop() {
        for used in graph[id].uses().iter().filter(|used| seen.insert(used.node)) {
            if graph[used.node].op() == "Identity" {
                pending.push(used.node);
            } else {
                readers.push(used.node);
            }
        }
    }
    readers
}

#[cfg(test)]
pub(crate) mod tests {
    use crate::graph::testing::tensor;
    use crate::transforms::testing::{error, run, try_on, with_output};

    pub const LOOKUP: &str = "
        keys = int64[3] {7, 9, 7}
        values = int64[3] {1, 2, 1}
        table = HashTableV2() key_dtype=int64 value_dtype=int64
        fill = LookupTableImportV2(table, keys, values) Tin=int64 Tout=int64
        init = NoOp(^fill)
        x = Placeholder() dtype=int64
        missing = int64[] {-1}
        y = LookupTableFindV2(table, x, missing) Tin=int64 Tout=int64";

    #[test]
    fn a_table_keeps_its_initializer_which_lists_each_key_once() {
        let computed = LOOKUP.replace("keys = int64[3] {7, 9, 7}", "k = int64[3] {-7, -9, -7}\nkeys = Neg(k) T=int64");
        for (transform, text) in
            [("strip_unused_nodes", &*computed), ("fold_constants", &*computed), ("optimize_for_inference", LOOKUP)]
        {
            let graph = run(transform, text).0;
            let fill = graph.find("fill").unwrap();
            assert!(graph[graph.find("y").unwrap()].controls().eq([fill]));
            let columns =
                graph[fill].inputs().skip(1).map(|it| graph[it.node].constant().unwrap().to_tensor().unwrap());
            assert_eq!(columns.collect::<Vec<_>>(), [tensor("int64[2] {7, 9}"), tensor("int64[2] {1, 2}")]);
        }
        assert!(error("strip_unused_nodes", &LOOKUP.replace("1, 2, 1", "1, 2, 3")).contains("a second value"));
    }

    #[test]
    fn an_initializer_that_the_user_runs_is_left_to_the_user() {
        let mut graph = with_output(LOOKUP);
        graph.declare(&["x"], &["y", "init"]).unwrap();
        let graph = try_on(graph, "strip_unused_nodes").unwrap().0;
        assert_eq!(graph[graph.find("y").unwrap()].control_count(), 0);

        let (graph, log) =
            run("strip_unused_nodes", &LOOKUP.replace("int64[3] {7, 9, 7}", "Placeholder() dtype=int64"));
        assert!(graph.find("keys").is_none() && log.warnings()[0].contains("add `fill` to --outputs"));
    }
}
