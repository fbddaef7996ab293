use super::*;
use crate::transforms::shared::tables::listed_entries;
use crate::transforms::shared::tables::tests::LOOKUP;

/// The entries of the only table, which each lookup must wait for.
fn entries(model: Result<Model>) -> [Tensor; 2] {
    let graph = model.unwrap().graph;
    let (_, lookup) = graph.nodes().find(|(_, node)| node.op() == "LookupTableFindV2").unwrap();
    let fill = lookup.controls().find(|&control| graph[control].op() == "LookupTableImportV2").unwrap();
    assert!(!ops(&graph).contains("Mutable") && !ops(&graph).contains("Restore"));
    listed_entries(&graph, fill).unwrap().unwrap()
}

#[test]
fn entries_come_from_the_graph_an_asset_or_the_checkpoint() {
    assert_eq!(entries(by_signature("tables", "fixed")), [tensor("string[2] {a, b}"), tensor("int32[2] {1, 2}")]);
    assert_eq!(entries(by_signature("tables", "from_file")), [tensor("string[2] {a, b}"), tensor("int64[2] {0, 1}")]);
    assert_eq!(entries(by_signature("tables", "mutable")), [tensor("string[1] {c}"), tensor("int32[1] {3}")]);
    assert_eq!(entries(by_signature("tables", "dense")), [tensor("string[1] {d}"), tensor("int64[1] {4}")]);
}

#[test]
fn a_table_that_the_outputs_change_is_refused() {
    assert_refused(by_signature("tables", "learning"), &["`cache`", "change its entries"]);
}

#[test]
fn the_path_of_a_vocabulary_can_be_fed() {
    let inputs = names("x asset_path_initializer");
    let options = LoadOptions { inputs, signature: Some("from_file".into()), ..Default::default() };
    let fed = ops(&Model::load(&sample("tables"), &options).unwrap().graph);
    assert!(fed.contains("InitializeTableFromTextFileV2") && !fed.contains("Var"), "{fed}");
}

#[test]
fn assets_that_must_stay_are_all_named() {
    assert_refused(by_signature("tables", "files"), &["`vocabulary.txt`", "`notes.txt`", "--inputs"]);
}

#[test]
fn a_missing_vocabulary_matters_only_to_its_readers() {
    let folder = tempfile::tempdir().unwrap();
    fs::copy(sample("tables/saved_model.pb"), folder.path().join("saved_model.pb")).unwrap();
    let load =
        |key: &str| Model::load(folder.path(), &LoadOptions { signature: Some(key.into()), ..Default::default() });
    assert_refused(load("from_file"), &["vocabulary.txt", "cannot read"]);
    assert!(load("fixed").is_ok());
}

#[test]
fn a_table_may_be_filled_twice_with_the_same_entries() {
    let again = |values: &str| {
        let more = format!("others = int64[3] {{{values}}}\nagain = LookupTableImportV2(table, keys, others)");
        with_bundle(&format!("{LOOKUP}\n{more}"), "y")
    };
    assert_eq!(entries(again("1, 2, 1")), [tensor("int64[2] {7, 9}"), tensor("int64[2] {1, 2}")]);
    assert_refused(again("1, 3, 1"), &["`table`", "more than once"]);
}
