//! Gives lookup tables their entries as constants: those in an asset, and those in the checkpoint.

use super::calls::CallGraph;
use super::flags::Flags;
use super::trace::{Access, Role, Trace};
use super::values::Values;
use super::vocabulary;
use crate::analysis::{Analysis, RestoreOps, through_identities};
use crate::graph::{Graph, Node, NodeId, Port};
use crate::io::saved_model::Assets;
use crate::ops::{Attr, Class, Impact, Operation};
use crate::support::{HashMap, IndexMap};
use crate::tensor::{Constant, DType};
use crate::transforms::shared::tables::{
    Table, distinct_entries, elements, final_readers, is_fixed_table, is_table_initializer, listed_entries, pick_rows,
};
use crate::{Error, Result};

fn entry_dtypes(table: &Node) -> Option<[DType; 2]> {
    Some([table.attr("key_dtype")?.dtype()?, table.attr("value_dtype")?.dtype()?])
}

/// Makes `initializer` fill the table with constants.
fn list_entries(graph: &mut Graph, initializer: NodeId, table: Port, [keys, values]: [Constant; 2]) {
    let is_old_table = graph[through_identities(graph, table).node].operation().gives_ref();
    let op = if is_old_table { "LookupTableImport" } else { "LookupTableImportV2" };
    graph.set_operation(initializer, Operation::new(op).with("Tin", keys.dtype()).with("Tout", values.dtype()));
    let [keys, values] = [("keys", keys), ("values", values)].map(|(part, column)| {
        Port::from(graph.add(&format!("{}/{part}", graph[initializer].name()), Operation::constant(column), []))
    });
    graph.set_inputs(initializer, [table, keys, values]);
}

fn do_nothing(graph: &mut Graph, id: NodeId) {
    graph.set_inputs(id, []);
    graph.set_operation(id, "NoOp".into());
}

/// `files` has the nodes that stand for assets. Gives the initializers whose file is no good, each with the reason,
/// which matters only if the outputs need them.
pub(super) fn read_vocabularies(
    graph: &mut Graph,
    files: &HashMap<NodeId, String>,
    assets: &Assets,
) -> Vec<(NodeId, Error)> {
    let mut failures = Vec::new();
    if files.is_empty() {
        return failures;
    }
    for id in graph.ids() {
        let Some([table, path]) = graph[id].exact_inputs() else { continue };
        if !graph[id].op().starts_with("InitializeTableFromTextFile") {
            continue;
        }
        let file = asset_behind(graph, path, files);
        let (Some(file), Some(dtypes)) = (file, entry_dtypes(&graph[through_identities(graph, table).node])) else {
            continue;
        };
        let entries = assets.read(file).and_then(|(path, text)| {
            vocabulary::entries(graph[id].operation(), &text, dtypes).map_err(|problem| Error::file(&path, problem))
        });
        match entries {
            Ok(entries) => list_entries(graph, id, table, entries.map(Constant::from)),
            Err(error) => failures.push((id, error)),
        }
    }
    failures
}

/// None if the user feeds the path.
fn asset_behind<'a>(graph: &Graph, mut path: Port, files: &'a HashMap<NodeId, String>) -> Option<&'a str> {
    while !graph[path.node].is_fed() {
        if let Some(file) = files.get(&path.node) {
            return Some(file);
        }
        if !graph[path.node].is_a(Class::Identity) && !graph[path.node].is_placeholder() {
            return None;
        }
        path = graph[path.node].input(path.index as usize)?;
    }
    None
}

/// Leaves one initializer to each table that several fill with the same entries.
pub(super) fn fill_only_once(graph: &mut Graph) -> Result<()> {
    for table in Table::find_all(graph) {
        let Some((&first, others)) = table.initializers.split_first() else { continue };
        for &other in others {
            if fill_alike(graph, first, other)? {
                do_nothing(graph, other);
            }
        }
    }
    Ok(())
}

fn fill_alike(graph: &Graph, first: NodeId, second: NodeId) -> Result<bool> {
    let attrs = |id: NodeId| graph[id].operation().attrs().iter();
    let sources = |id: NodeId| graph[id].inputs().skip(1).map(|input| through_identities(graph, input));
    if graph[first].op() == graph[second].op() && attrs(first).eq(attrs(second)) && sources(first).eq(sources(second)) {
        return Ok(true);
    }
    let (Some(ours), Some(theirs)) = (listed_entries(graph, first)?, listed_entries(graph, second)?) else {
        return Ok(false);
    };
    Ok(distinct_entries(&ours, graph[first].name())? == distinct_entries(&theirs, graph[second].name())?)
}

/// Fills each mutable table that is only read with what the checkpoint has for it. Gives the nodes of those tables.
pub(super) fn restore_tables(graph: &mut Graph, init_ops: &[NodeId], saved: &Values<'_>) -> Result<Vec<NodeId>> {
    let mut tables: IndexMap<String, Vec<NodeId>> = IndexMap::default();
    for (id, node) in
        graph.nodes().filter(|(_, node)| node.is_a(Class::Table) && !is_fixed_table(node) && !node.is_fed())
    {
        tables.entry(node.shared_name().to_owned()).or_default().push(id);
    }
    if tables.is_empty() {
        return Ok(Vec::new());
    }
    let outputs = || graph.outputs().iter().map(|port| port.node);
    let is_needed = graph.upstream(outputs(), |id| !graph[id].is_fed());
    let runs = graph.upstream(outputs().chain(init_ops.iter().copied()), |id| !graph[id].is_fed());
    let (calls, mut restore_ops, mut plans) = (CallGraph::new(graph), RestoreOps::new(graph), Vec::new());
    for nodes in tables.into_values().filter(|nodes| nodes.iter().any(|id| is_needed[id.index()])) {
        let mut accesses = Vec::new();
        for &id in &nodes {
            accesses.extend(Trace::of(&calls, &Flags::default(), id)?.accesses);
        }
        accesses.retain(|it| it.role != Role::Passes && (it.site.scope > 0 || runs[it.site.node.index()]));
        let only_reads = |node: &Node| node.operation().impact() <= Impact::Reads || node.op().contains("TableExport");
        if !accesses.iter().all(|access| only_reads(calls.node(access.site))) {
            continue;
        }
        let readers: Vec<_> = nodes.iter().flat_map(|&id| final_readers(graph, id)).collect();
        let mut keys = readers.iter().filter(|&&id| is_table_initializer(&graph[id])).filter_map(|&id| {
            let [_, keys, values] = graph[id].exact_inputs()?;
            Some([restore_ops.behind(keys)?.key, restore_ops.behind(values)?.key])
        });
        let Some([keys, values]) = keys.next() else { continue };
        let stored = [saved.checkpoint()?.get(&keys)?, saved.checkpoint()?.get(&values)?];
        let Some((mut table, entries)) = as_plain_table(graph, &graph[nodes[0]], stored)? else { continue };
        if fits_a_fixed_table(&table, &entries) && accesses.iter().all(|access| has_one_default(&calls, access)) {
            table = Operation::with_attrs("HashTableV2", table.attrs().clone());
        }
        plans.push((nodes, readers, table, entries));
    }

    let mut restored = Vec::new();
    for (nodes, readers, table, entries) in plans {
        let fill = graph.add(&format!("{}/fill", graph[nodes[0]].name()), "NoOp".into(), []);
        list_entries(graph, fill, nodes[0].into(), entries);
        for reader in readers {
            if is_table_initializer(&graph[reader]) {
                do_nothing(graph, reader);
            } else {
                graph.add_control(reader, fill);
            }
        }
        for &id in &nodes {
            graph.set_inputs(id, []);
            graph.set_operation(id, table.clone());
        }
        restored.extend(nodes);
    }
    Ok(restored)
}

/// A dense table saves all its buckets, the free ones too, and cannot be filled with them in a graph file. Gives the
/// ordinary mutable table that has the same entries, if there is one. Any other table stays as it is.
pub(super) fn as_plain_table(
    graph: &Graph,
    table: &Node,
    stored: [Constant; 2],
) -> Result<Option<(Operation, [Constant; 2])>> {
    if !table.op().starts_with("MutableDense") {
        return Ok(Some((table.operation().clone(), stored)));
    }
    let markers = table.inputs().map(|input| graph[through_identities(graph, input).node].constant());
    let markers = markers.collect::<Option<Vec<_>>>().filter(|all| all.iter().all(|it| it.dims().is_empty()));
    let value_sizes = table.attr("value_shape").and_then(|shape| shape.shape()?.sizes());
    let ([keys, values], Some(markers), Some(value_sizes)) = (stored, markers, value_sizes) else { return Ok(None) };
    let has_kernel = values.dtype() != DType::BOOL || keys.dtype() == DType::STRING;
    if table.operation().gives_ref() || !has_kernel {
        return Ok(None);
    }
    let markers = markers.iter().map(Constant::to_tensor).collect::<Result<Vec<_>, _>>()?;
    let free_keys = markers.iter().map(elements).collect::<Result<Vec<_>>>()?.concat();
    let values = values.reshaped(&[&[keys.len()], &value_sizes[..]].concat())?.to_tensor()?;
    let keys = keys.reshaped(&[keys.len()])?.to_tensor()?;
    let taken = (0..).zip(elements(&keys)?).filter(|(_, key)| !free_keys.contains(key));
    let entries = pick_rows([&keys, &values], taken.map(|(row, _)| row).collect())?;

    let op = if value_sizes.is_empty() { "MutableHashTableV2" } else { "MutableHashTableOfTensorsV2" };
    let mut plain = Operation::with_attrs(op, table.operation().attrs().clone());
    plain.attrs_mut().remove("initial_num_buckets");
    plain.attrs_mut().remove("max_load_factor");
    if value_sizes.is_empty() {
        plain.attrs_mut().remove("value_shape");
    }
    Ok(Some((plain, entries.map(Constant::from))))
}

/// A read-only table is filled only once, and can be exported. But it has scalar values, and cannot be empty.
fn fits_a_fixed_table(table: &Operation, [keys, _]: &[Constant; 2]) -> bool {
    let holds_tensors = table.attr("value_dtype").and_then(Attr::dtype) == Some(DType::VARIANT);
    table.name() == "MutableHashTableV2" && !keys.is_empty() && !holds_tensors
}

/// A mutable table also takes a default for each key.
fn has_one_default(calls: &CallGraph<'_>, access: &Access) -> bool {
    let is_scalar = |default| Analysis::default().view(calls.body(access.site.scope)).shape(default).rank() == Some(0);
    calls.node(access.site).input(2).is_none_or(is_scalar)
}
