use std::fs;
use std::path::PathBuf;

use prost::Message;

use super::*;
use crate::export::{Export, ExportOptions, OutputFormat};
use crate::graph::testing::tensor;
use crate::interpreter::run;
use crate::model::{LoadOptions, Model};
use crate::transforms::testing::{try_on, with_output};

const RELU: &str = "x = Placeholder() dtype=float shape=shape[?,2]\ny = Relu(x)";

fn save(graph: &Graph, path: &Path, format: OutputFormat) -> Result<Vec<String>> {
    let mut warnings = Vec::new();
    Export::new(graph, format, &ExportOptions::default(), &mut Log::default())?.write(path, &mut warnings)?;
    Ok(warnings)
}

fn sample(name: &str, signature: &str) -> Graph {
    let path = PathBuf::from(env!("CARGO_MANIFEST_DIR")).join("testdata/models").join(name);
    Model::load(&path, &LoadOptions { signature: Some(signature.into()), ..Default::default() }).unwrap().graph
}

fn named(name: &str) -> TensorInfo {
    TensorInfo { encoding: Some(Encoding::Name(name.into())), ..Default::default() }
}

#[test]
fn a_plain_graph_loads_again_by_its_names() {
    let folder = tempfile::tempdir().unwrap();
    save(&with_output(RELU), folder.path(), OutputFormat::SavedModel).unwrap();
    let file = tensorflow_protos::SavedModel::decode(&fs::read(folder.path().join("saved_model.pb")).unwrap()[..]);
    let signature = &file.unwrap().meta_graphs[0].signature_def[DEFAULT_SIGNATURE];
    assert_eq!(signature.outputs["y"].encoding, named("y:0").encoding);
    assert_eq!(
        Vec::from_iter(signature.outputs["y"].tensor_shape.iter().flat_map(|it| &it.dim).map(|it| it.size)),
        [-1, 2]
    );
    let loaded = Model::load(folder.path(), &LoadOptions::default()).unwrap().graph;
    assert_eq!(run(&loaded, &[("x", tensor("float[1,2] {-1, 2}"))], &["y"]).unwrap(), [tensor("float[1,2] {0, 2}")]);
}

#[test]
fn a_signature_keeps_its_name_and_keys_that_no_node_can_have() {
    let folder = tempfile::tempdir().unwrap();
    let signature = SignatureDef {
        inputs: [("pixel values".into(), named("x:0"))].into(),
        outputs: [("scores!".into(), named("y:0"))].into(),
        method_name: "tensorflow/serving/classify".into(),
        ..Default::default()
    };
    let serving = Serving { signatures: [("classify".into(), signature)].into(), init_op: None };
    saved_model::write(folder.path(), with_output(RELU).encode().unwrap(), &serving).unwrap();
    let loaded = Model::load(folder.path(), &LoadOptions::default()).unwrap().graph;
    let cleaned = try_on(loaded, "optimize_for_inference").unwrap().0;
    let signatures = SavedModel::new(&cleaned, &mut Log::default()).unwrap().serving.signatures;
    assert_eq!(Vec::from_iter(signatures.keys()), ["classify", DEFAULT_SIGNATURE]);
    assert_eq!(signatures["classify"].inputs["pixel values"].encoding, named("pixel_values:0").encoding);
    assert_eq!(Vec::from_iter(signatures["classify"].outputs.keys()), ["scores!"]);
    assert_eq!(signatures["classify"].method_name, "tensorflow/serving/classify");
}

#[test]
fn a_table_is_filled_on_load_and_not_in_each_run() {
    let SavedModel { graph, serving } = SavedModel::new(&sample("tables", "fixed"), &mut Log::default()).unwrap();
    let is_needed = graph.upstream(graph.outputs().iter().map(|port| port.node), |_| true);
    let filling: Vec<_> = graph[graph.find(&serving.init_op.unwrap()).unwrap()].controls().collect();
    assert_eq!(
        filling.iter().map(|&id| (graph[id].op(), is_needed[id.index()])).collect::<Vec<_>>(),
        [("LookupTableImportV2", false)]
    );
}

#[test]
fn only_a_saved_model_is_replaced() {
    let parent = tempfile::tempdir().unwrap();
    let (graph, folder) = (with_output(RELU), parent.path().join("model"));
    let refusal = |path: &Path| save(&graph, path, OutputFormat::SavedModel).unwrap_err().to_string();
    save(&graph, &folder, OutputFormat::SavedModel).unwrap();
    fs::write(folder.join("variables/variables.index"), "stale").unwrap();
    save(&graph, &folder, OutputFormat::SavedModel).unwrap();
    assert!(!folder.join("variables/variables.index").exists());

    assert!(refusal(parent.path()).contains("not a SavedModel"));
    assert!(refusal(&folder.join("saved_model.pb")).contains("name the folder"));
    fs::write(folder.join("train.py"), "").unwrap();
    assert!(refusal(&folder).contains("train.py"));
    assert!(refusal(&folder.join("train.py")).contains("this is a file"));
    assert!(folder.join("train.py").exists());
}

#[test]
fn a_plain_graph_under_a_saved_models_name_gets_a_warning() {
    let folder = tempfile::tempdir().unwrap();
    let warnings = |name| save(&with_output(RELU), &folder.path().join(name), OutputFormat::Binary).unwrap();
    assert!(warnings("saved_model.pb")[0].contains("--out_format=saved_model"));
    assert!(warnings("model.pb").is_empty());
}

#[test]
fn a_variable_without_a_value_is_refused() {
    let graph = with_output("w = VariableV2() dtype=float shape=shape[2]\ny = Identity(w)");
    let error = SavedModel::new(&graph, &mut Log::default()).err().unwrap().to_string();
    assert!(error.contains("`w`") && error.contains("--input_checkpoint"), "{error}");
}
