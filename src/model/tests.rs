mod state;
mod tables;

use std::fs;

use prost::Message;
use serde::Deserialize;
use tensorflow_protos::attr_value::Value;
use tensorflow_protos::meta_graph_def::MetaInfoDef;
use tensorflow_protos::tensor_info::Encoding;
use tensorflow_protos::{DataType, GraphDef, MetaGraphDef, SavedModel, SignatureDef, TensorInfo};

use super::*;
use crate::graph::Port;
use crate::graph::testing::{graph, tensor};
use crate::interpreter::run;
use crate::report::Summary;
use crate::tensor::{DType, Tensor};
use crate::transforms::testing::{ops, try_on};

const X: &str = "float[2,2] {1, -2, 0.5, 3}";

/// What TensorFlow computed, as `testdata/make_models.py` wrote it down.
#[derive(Debug, Deserialize)]
struct Answer {
    model: String,
    signature: Option<String>,
    checkpoint: Option<String>,
    training: Option<bool>,
    x: Vec<f32>,
    y: Vec<f32>,
}

fn sample(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("testdata/models").join(name)
}

fn names(list: &str) -> Vec<String> {
    list.split_whitespace().map(str::to_owned).collect()
}

fn by_signature(model: &str, signature: &str) -> Result<Model> {
    Model::load(&sample(model), &LoadOptions { signature: Some(signature.into()), ..Default::default() })
}

fn by_names(model: &str, inputs: &str, outputs: &str) -> Result<Model> {
    let input_checkpoint = model.strip_suffix(".meta").map(sample);
    let options =
        LoadOptions { inputs: names(inputs), outputs: names(outputs), input_checkpoint, ..Default::default() };
    Model::load(&sample(model), &options)
}

/// Freezes a graph from the sample checkpoint.
fn with_bundle(text: &str, outputs: &str) -> Result<Model> {
    with_bundle_and(text, LoadOptions { outputs: names(outputs), ..Default::default() })
}

fn with_bundle_and(text: &str, options: LoadOptions) -> Result<Model> {
    let folder = tempfile::tempdir().unwrap();
    let (path, input_checkpoint) = (folder.path().join("graph.pb"), Some(sample("../checkpoints/bundle")));
    fs::write(&path, graph(text).encode().unwrap().to_vec()).unwrap();
    Model::load(&path, &LoadOptions { input_checkpoint, ..options })
}

/// Loads a SavedModel with these keys and tensors in its signature, and the sample checkpoint.
fn saved_model(text: &str, inputs: &[(&str, &str)], init_op: Option<&str>, options: LoadOptions) -> Result<Model> {
    let tensors = |pairs: &[(&str, &str)]| {
        let info = |name: &str| TensorInfo { encoding: Some(Encoding::Name(name.into())), ..Default::default() };
        pairs.iter().map(|&(key, name)| (key.to_owned(), info(name))).collect()
    };
    let signature = |inputs, output| SignatureDef { inputs, outputs: tensors(&[("y", output)]), ..Default::default() };
    let mut meta = MetaGraphDef {
        graph_def: Some(GraphDef::decode(&graph(text).encode().unwrap().to_vec()[..]).unwrap()),
        signature_def: [("serving_default".into(), signature(tensors(inputs), "y"))].into(),
        ..Default::default()
    };
    meta.signature_def.extend(init_op.map(|op| ("__saved_model_init_op".into(), signature(tensors(&[]), op))));
    let folder = tempfile::tempdir().unwrap();
    let file = SavedModel { saved_model_schema_version: 1, meta_graphs: vec![meta] };
    fs::write(folder.path().join("saved_model.pb"), file.encode_to_vec()).unwrap();
    let options = LoadOptions { input_checkpoint: Some(sample("../checkpoints/bundle")), ..options };
    Model::load_into_memory(folder.path(), &options)
}

fn shaped(name: &str, shape: &str) -> LoadOptions {
    LoadOptions { input_shapes: vec![(name.into(), shape.parse().unwrap())], ..Default::default() }
}

fn optimized(model: Result<Model>) -> Graph {
    try_on(model.unwrap().graph, "optimize_for_inference").unwrap().0
}

#[track_caller]
fn assert_refused(loaded: Result<Model>, words: &[&str]) {
    let message = loaded.map(drop).unwrap_err().to_string();
    assert!(words.iter().all(|word| message.contains(word)), "{message}");
}

#[test]
fn frozen_models_give_tensorflows_answers() {
    let answers: Vec<Answer> = serde_json::from_slice(&fs::read(sample("answers.json")).unwrap()).unwrap();
    assert!(answers.len() > 20);
    for answer in answers {
        let options = LoadOptions {
            signature: answer.signature.clone(),
            input_checkpoint: answer.checkpoint.as_deref().map(sample),
            outputs: names(if answer.checkpoint.is_some() { "y" } else { "" }),
            ..Default::default()
        };
        let frozen = Model::load(&sample(&answer.model), &options).unwrap().graph;
        let graph = Graph::decode(&frozen.encode().unwrap().to_vec().into()).unwrap();
        let left = ops(&graph);
        assert!(["Var", "Resource", "Assign", "Restore", "Call", "Ref"].iter().all(|op| !left.contains(op)), "{left}");
        let nodes = graph.with_bodies().flat_map(Graph::nodes);
        let mut dtypes = nodes.flat_map(|(_, node)| node.operation().output_dtypes().unwrap_or_default());
        assert!(dtypes.all(|dtype| dtype != Some(DType::RESOURCE)), "{answer:?}");

        let mut feeds = vec![("x", Tensor::new(&[2, 2], answer.x.clone()).unwrap())];
        feeds.extend(answer.training.map(|flag| ("training", Tensor::scalar(flag))));
        let y = run(&graph, &feeds, &[&frozen.port_name(frozen.outputs()[0])]).unwrap()[0].to_f64s().unwrap();
        let is_close = y.iter().zip(&answer.y).all(|(ours, &theirs)| (ours - f64::from(theirs)).abs() < 1e-5);
        assert!(y.len() == answer.y.len() && is_close, "{answer:?}: {y:?}");
    }
}

#[test]
fn state_that_shapes_the_result_is_refused_by_name() {
    assert_refused(by_signature("state", "counter"), &["`count`", "AssignAddVariableOp", "--expose_state"]);
    assert_refused(by_signature("state", "update_by_data"), &["`mean`"]);
    assert_refused(by_signature("state", "update_either_way"), &["`mean`"]);
    for model in ["v1_ref/model.ckpt.meta", "v1_resource/model.ckpt.meta"] {
        assert_refused(by_names(model, "", "counted"), &["`mean`"]);
    }
}

#[test]
fn updates_under_a_flag_are_dropped_with_a_warning() {
    let versions = ["v1_ref/model.ckpt.meta", "v1_resource/model.ckpt.meta"];
    let loaded = versions
        .into_iter()
        .flat_map(|model| ["y", "after_decay", "after_choice"].map(|output| by_names(model, "", output)));
    for model in loaded.chain(["moving_average", "batch_norm"].map(|key| by_signature("state", key))) {
        let Model { graph, warnings, .. } = model.unwrap();
        assert!(
            matches!(&warnings[..], [only] if only.contains("`mean`") && only.contains("`training`")),
            "{warnings:?}"
        );
        assert!(!ops(&graph).contains("Assert"));
    }
}

#[test]
fn what_is_data_or_changes_is_no_flag() {
    let model = |flag: &str, update: &str| {
        let text = format!(
            "{flag}
             step = VarHandleOp() dtype=int64 shape=shape[]
             old = ReadVariableOp(step) dtype=int64
             zero = int64[] {{0}}
             one = int64[] {{1}}
             two = int64[] {{2}}
             {update}
             y = Identity(old, ^update) T=int64
             function count(handle: resource, by: int64) -> (same) {{
               write = AssignAddVariableOp(handle, by) dtype=int64
               same = Identity(by) T=int64
             }}
             function keep(handle: resource, by: int64) -> (same) {{
               same = Identity(by) T=int64
             }}"
        );
        with_bundle(&text, "y")
    };
    let mode = "mode = Placeholder() dtype=int64 shape=shape[]";
    let scaled = |rate: &str| {
        format!(
            "on = Equal(mode, one) T=int64\n{rate}\nchange = Mul(old, rate) T=int64
             update = AssignSubVariableOp(step, change) dtype=int64"
        )
    };
    let guarded = |by: &str| format!("update = If(mode, step, {by}) Tout=[int64] then_branch=@count else_branch=@keep");
    let momentum = "momentum = SelectV2(on, two, one) T=int64\nrate = Sub(one, momentum) T=int64";
    let waiting = "data = Placeholder() dtype=float\nunit = int64[] {1} (^data)\n".to_owned() + momentum;
    let waiting = waiting.replace("Sub(one,", "Sub(unit,");
    for update in [scaled(momentum), scaled(&waiting), scaled("rate = Cast(on) SrcT=bool DstT=int64"), guarded("one")] {
        assert!(model(mode, &update).unwrap().warnings[0].contains("`mode` selects"), "{update}");
    }
    for update in [scaled("rate = Identity(mode) T=int64"), scaled("rate = SelectV2(on, one, two)"), guarded("mode")] {
        assert_refused(model(mode, &update), &["`step`", "from one run to the next"]);
    }
    let cleared = "
        first = VarHandleOp() dtype=bool shape=shape[]
        was_first = ReadVariableOp(first) dtype=bool
        no = bool[] {false}
        clear = AssignVariableOp(first, no, ^was_first) dtype=bool
        mode = Identity(was_first, ^clear) T=bool";
    assert_refused(model(cleared, &guarded("one")), &["`first`"]);
    let clears_itself = "
        first = VarHandleOp() dtype=bool shape=shape[]
        was_first = ReadVariableOp(first) dtype=bool
        switch = Switch(first, was_first) T=resource
        no = bool[] {false}
        clear = AssignVariableOp(switch:1, no) dtype=bool
        y = Merge(was_first, ^clear) T=bool N=1";
    assert_refused(with_bundle(clears_itself, "y"), &["`first`", "from one run to the next"]);
}

/// `step` is 7 in the checkpoint, which does not have `local`.
const TWO_VARIABLES: &str = "
    step = VarHandleOp() dtype=int64 shape=shape[]
    local = VarHandleOp() dtype=int64 shape=shape[]
    ten = int64[] {10}
    a = ReadVariableOp(step) dtype=int64
    b = ReadVariableOp(local) dtype=int64
    y = Pack(a, b) T=int64 N=2";

fn initialized(init: &str) -> Result<Model> {
    saved_model(&format!("{TWO_VARIABLES}\n{init}"), &[], Some("init"), LoadOptions::default())
}

#[test]
fn an_init_ops_assignments_are_applied_in_their_order() {
    let init = "
        saved = ReadVariableOp(step) dtype=int64
        add = AssignAddVariableOp(step, ten, ^saved) dtype=int64
        added = ReadVariableOp(step, ^add) dtype=int64
        product = Mul(saved, added) T=int64
        unused = VarHandleOp() dtype=int64 shape=shape[]
        unknown = Custom()
        set_unused = AssignVariableOp(unused, unknown) dtype=int64
        init = AssignVariableOp(local, product, ^set_unused) dtype=int64";
    assert_eq!(run(&initialized(init).unwrap().graph, &[], &["y"]).unwrap(), [tensor("int64[2] {17, 119}")]);

    let guarded = "
        has_value = VarIsInitializedOp(step)
        handle = Switch(step, has_value) T=resource
        saved = ReadVariableOp(handle:1) dtype=int64
        initial = Switch(ten, has_value) T=int64
        either = Merge(initial, saved) T=int64 N=2
        init = AssignVariableOp(local, either) dtype=int64";
    assert_eq!(run(&initialized(guarded).unwrap().graph, &[], &["y"]).unwrap(), [tensor("int64[2] {7, 7}")]);

    let references = "
        step = VariableV2() dtype=int64 shape=shape[]
        ten = int64[] {10}
        set = Assign(step, ten) T=int64
        init = AssignSub(set, set) T=int64
        y = Identity(step) T=int64";
    let graph = saved_model(references, &[], Some("init"), LoadOptions::default()).unwrap().graph;
    assert_eq!(run(&graph, &[], &["y"]).unwrap(), [Tensor::scalar(0_i64)]);
}

#[test]
fn an_init_op_whose_outcome_is_open_is_refused() {
    let racing = "
        add = AssignAddVariableOp(step, ten) dtype=int64
        set = AssignVariableOp(local, a) dtype=int64
        init = NoOp(^add, ^set)";
    assert_refused(initialized(racing), &["init op", "before or after"]);
    let random = "
        none = int32[0] {}
        drawn = RandomUniformInt(none, ten, ten) Tout=int64 T=int32
        init = AssignVariableOp(local, drawn) dtype=int64";
    assert_refused(initialized(random), &["`local`", "`drawn` (RandomUniformInt)"]);
    let branching = "
        flag = Placeholder() dtype=bool
        switch = Switch(ten, flag) T=int64
        taken = Identity(switch:1) T=int64
        init = AssignVariableOp(local, ten, ^taken) dtype=int64";
    assert_refused(initialized(branching), &["`local`", "a branch"]);
}

#[test]
fn a_resource_that_only_the_init_op_fills_is_refused() {
    let text = r#"
        queue = FIFOQueueV2() component_types=[float] shared_name="q"
        same = FIFOQueueV2() component_types=[float] shared_name="q"
        one = float[] {1}
        init = QueueEnqueueV2(same, one) Tcomponents=[float]
        item = QueueDequeueV2(queue) component_types=[float]
        y = Neg(item) T=float"#;
    let load =
        |inputs| saved_model(text, &[], Some("init"), LoadOptions { inputs: names(inputs), ..Default::default() });
    assert_refused(load(""), &["`queue` (FIFOQueueV2)", "`init` (QueueEnqueueV2)", "--inputs"]);
    assert_eq!(ops(&load("item").unwrap().graph), "Neg");
}

#[test]
fn a_saved_model_gets_back_the_defaults_that_tensorflow_1_knows() {
    let graph = by_names("keras", "", "").unwrap().graph;
    let attrs = graph.nodes().find(|(_, node)| node.op() == "MatMul").unwrap().1.operation().attrs();
    assert!(attrs.get("transpose_a").is_some() && attrs.get("grad_a").is_none());
}

#[test]
fn a_new_value_counts_only_if_an_output_uses_it() {
    let text = "
        training = Placeholder() dtype=bool
        step = VarHandleOp() dtype=int64 shape=shape[]
        before = ReadVariableOp(step) dtype=int64
        update = If(training, step, before) Tout=[int64] then_branch=@double else_branch=@keep
        y = Identity(before, ^update)
        function double(handle: resource, old: int64) -> (new) {
          write = AssignAddVariableOp(handle, old) dtype=int64
          new = ReadVariableOp(handle, ^write) dtype=int64
        }
        function keep(handle: resource, old: int64) -> (same) {
          same = Identity(old)
        }";
    for (output, fails) in [("y", false), ("update", true)] {
        assert_eq!(ops(&with_bundle(text, output).unwrap().graph).contains("Assert"), fails);
    }
}

#[test]
fn a_mode_that_would_read_its_own_update_fails_when_run() {
    let model = by_signature("state", "read_after_update").unwrap();
    let error = run(&model.graph, &[("x", tensor(X)), ("training", Tensor::scalar(true))], &["y"]).unwrap_err();
    assert!(error.to_string().contains("Assert"), "{error}");
}

#[test]
fn keys_name_the_interface_and_other_nodes_move() {
    let graph = by_names("v1_text", "", "").unwrap().graph;
    assert_eq!((graph.list_ports(graph.inputs()), graph.list_ports(graph.outputs())), ("`x`".into(), "`mean`".into()));
    assert_eq!(graph[graph.find("mean/original").unwrap()].op(), "Const");
    assert!(!ops(&graph).contains("MatMul"));
}

const NEGATION: &str = "x = Placeholder() dtype=float shape=shape[?,2]\ny = Neg(x) T=float";

#[test]
fn any_of_the_keys_that_share_a_tensor_can_be_fed() {
    let keys = [("a", "x:0"), ("b", "x:0"), ("c", "x:0")];
    let graph = optimized(saved_model(NEGATION, &keys, None, LoadOptions::default()));
    assert_eq!(graph.list_ports(graph.inputs()), "`a`, `b`, `c`");
    for (key, _) in keys {
        assert_eq!(run(&graph, &[(key, tensor(X))], &["y"]).unwrap(), [tensor("float[2,2] {-1, 2, -0.5, -3}")]);
        let alone = saved_model(NEGATION, &keys, None, LoadOptions { inputs: names(key), ..Default::default() });
        let alone = optimized(alone);
        assert_eq!((alone[alone.find(key).unwrap()].op(), alone.inputs().len()), ("Placeholder", 1));
    }
}

#[test]
fn an_input_with_a_default_is_an_input_and_keeps_it() {
    let text = "two = float[] {2.0}\nx = PlaceholderWithDefault(two) dtype=float shape=shape[]\ny = Neg(x) T=float";
    let graph = optimized(saved_model(text, &[("gain", "x:0")], None, LoadOptions::default()));
    assert_eq!(graph.list_ports(graph.inputs()), "`gain`");
    assert_eq!(run(&graph, &[], &["y"]).unwrap(), [Tensor::scalar(-2f32)]);
    assert_eq!(run(&graph, &[("gain", Tensor::scalar(3f32))], &["y"]).unwrap(), [Tensor::scalar(-3f32)]);
}

#[test]
fn a_shape_is_declared_by_key_by_node_or_at_a_cut() {
    let shapes = |model: Result<Model>| {
        let graph = model.unwrap().graph;
        let shape = |port: &Port| graph[port.node].attr("shape").unwrap().shape().unwrap().to_string();
        graph.inputs().iter().map(shape).collect::<Vec<_>>()
    };
    assert_eq!(shapes(saved_model(NEGATION, &[("a b", "x:0")], None, shaped("a b", "7,-1"))), ["[7,?]"]);
    assert_eq!(shapes(saved_model(NEGATION, &[("a", "x:0")], None, shaped("x:0", ""))), ["[]"]);
    assert_eq!(shapes(saved_model(NEGATION, &[("a", "x"), ("b", "x")], None, shaped("b", "3,2"))), ["[3,2]"; 2]);
    let facenet = sample("../facenet_small.pb");
    let cut = LoadOptions { inputs: names("input"), ..shaped("input", "3,24,24,3") };
    assert_eq!(shapes(Model::load(&facenet, &cut)), ["[3,24,24,3]"]);
    assert_refused(Model::load(&facenet, &shaped("input", "3,24,24,3")), &["`input`", "inputs"]);
    assert_refused(Model::load(&facenet, &shaped("inptu", "3")), &["input shape", "did you mean `input`"]);
}

#[test]
fn nodes_can_be_named_as_well_as_keys() {
    let graph = by_names("keras", "serving_default_x:0", "output_0:0").unwrap().graph;
    assert_eq!(graph.list_ports(graph.inputs()), "`serving_default_x`");

    let whole = by_names("keras", "", "").unwrap().graph;
    let inner = whole.nodes().find(|(_, node)| node.op() == "MatMul").unwrap().1.name();
    let part = by_names("keras", "x", inner).unwrap().graph;
    assert_eq!(run(&part, &[("x", tensor(X))], &[inner]), run(&whole, &[("x", tensor(X))], &[inner]));

    for flag in ["training", "moving_average_training"] {
        let graph = by_signature("state", "moving_average").unwrap().graph;
        let text = format!("freeze_inputs(name={flag}, value=false) fold_switches");
        assert!(!ops(&try_on(graph, &text).unwrap().0).contains("If"));
    }
}

#[test]
fn a_flag_that_the_outputs_do_not_need_can_still_be_named() {
    let graph = by_names("v1_ref/model.ckpt.meta", "x", "hidden").unwrap().graph;
    assert!(graph.find("training").is_none());
    assert!(try_on(graph.clone(), "freeze_inputs(name=training, value=false)").is_ok());
    assert!(try_on(graph, "freeze_inputs(name=trainig, value=false)").is_err());
}

#[test]
fn a_variable_among_the_inputs_is_fed() {
    let options = LoadOptions {
        inputs: names("x scale"),
        outputs: names("y"),
        input_checkpoint: Some(sample("objects/values")),
        ..Default::default()
    };
    let graph = Model::load(&sample("objects/graph.pbtxt"), &options).unwrap().graph;
    let y = run(&graph, &[("x", tensor(X)), ("scale", tensor("float[2] {2, 1}"))], &["y"]).unwrap();
    assert_eq!(y, [tensor("float[2,2] {2, -2, 1, 3}")]);
}

#[test]
fn an_input_cuts_off_the_variables_behind_it() {
    let graph = by_names("v1_ref/model.ckpt.meta", "hidden", "y").unwrap().graph;
    assert_eq!(graph[graph.find("hidden").unwrap()].op(), "Placeholder");
    assert!(graph.find("kernel/part_0").is_none());
}

#[test]
fn a_wrong_choice_lists_the_right_ones() {
    assert_refused(by_signature("state", "predict"), &["`predict`", "`counter`, `moving_average`"]);
    assert_refused(by_names("state", "", ""), &["`serving_default`", "`counter`"]);
    let options = LoadOptions { tags: names("serve gpu"), ..Default::default() };
    assert_refused(Model::load(&sample("keras"), &options), &["`serve,gpu`", ": `serve`"]);
    assert_refused(by_names("", "", ""), &["not a SavedModel", "v1_text"]);
}

#[test]
fn a_checkpoint_that_does_not_fit_is_refused() {
    let cases = [("rows", "[200,3]", "is float[200,2]"), ("row", "[200,2]", "no value for the variable `row`")];
    for (name, shape, expected) in cases {
        let text = format!("{name} = VariableV2() dtype=float shape=shape{shape}\ny = Neg({name})");
        assert_refused(with_bundle(&text, "y"), &["bundle", expected]);
    }
}

#[test]
fn a_model_that_cannot_be_frozen_is_still_described() {
    let model = Model::load_unchecked(&sample("state"), &LoadOptions::default()).unwrap();
    assert!(model.warnings[0].contains("not frozen"));
    let text = model.tagged_graphs[0].to_string();
    let start = "MetaGraphDef with tag-set: 'serve' contains the following SignatureDefs:

signature_def['batch_norm']:
  The given SavedModel SignatureDef contains the following input(s):
    inputs['training'] tensor_info:
        dtype: DT_BOOL
        shape: ()
        name: batch_norm_training:0
    inputs['x'] tensor_info:
        dtype: DT_FLOAT
        shape: (-1, 2)
";
    assert!(text.starts_with(start), "{text}");
}
#[test]
fn a_saved_model_shows_its_signatures_and_its_saved_variables() {
    let path = sample("state");
    let options = LoadOptions { signature: Some("moving_average".into()), ..Default::default() };
    let summary = Summary::of_model(&Model::load(&path, &options).unwrap()).unwrap().loaded_from(&path, &options);
    assert_eq!((summary.variables.len(), summary.variable_parameters), (2, 3));
    assert!(summary.to_string().contains("signature_def['counter']"));
    assert_eq!(serde_json::to_value(&summary).unwrap()["meta_graphs"][0]["tags"][0], "serve");
    assert!(summary.command.unwrap().contains("--signature=moving_average"));
}

#[test]
fn the_graph_without_tags_is_listed_chosen_and_the_default() {
    let chosen = |graphs: &[&[&str]], tags: &[&str]| {
        let owned = |tags: &[&str]| tags.iter().map(|&tag| tag.to_owned()).collect::<Vec<_>>();
        let meta = |tags: &&[&str]| MetaGraphDef {
            meta_info_def: Some(MetaInfoDef { tags: owned(tags), ..Default::default() }),
            graph_def: Some(GraphDef::decode(&graph(NEGATION).encode().unwrap().to_vec()[..]).unwrap()),
            ..Default::default()
        };
        let file = SavedModel { saved_model_schema_version: 1, meta_graphs: graphs.iter().map(meta).collect() };
        let file = ModelFile::parse(file.encode_to_vec().into(), "saved_model.pb".into(), &mut Vec::new()).unwrap();
        signature::choose_meta_graph(&file, &owned(tags)).map(|meta| meta.tags().concat())
    };
    assert_eq!(chosen(&[&["train"], &[]], &[]).unwrap(), "");
    assert_eq!(chosen(&[&[], &["serve"]], &[]).unwrap(), "serve");
    assert_eq!(chosen(&[&["serve"], &[]], &[""]).unwrap(), "");
    assert_eq!(chosen(&[&["train"], &["serve"]], &[""]).unwrap(), "serve");
    assert!(chosen(&[&["train"], &[]], &["gpu"]).unwrap_err().to_string().ends_with("`train`, `\"\"`"));
}

#[test]
fn the_end_of_a_name_will_do_if_it_is_unique() {
    // The model's other signature has a node that ends alike.
    let inner = by_names("keras", "", "MatMul").unwrap().graph;
    assert_eq!(inner[inner.outputs()[0].node].op(), "MatMul");

    let graph = graph("a/x = float[1]\nb/x = Neg(a/x)\nb/ay = Neg(b/x)\nc/b/ay = Neg(b/x)");
    assert_eq!(graph.port("b/ay").ok(), graph.find("b/ay").map(Port::from));
    assert!(graph.port("x").unwrap_err().to_string().contains("`a/x`, `b/x`"));
    assert!(graph.port("y").is_err());
}

#[test]
fn a_batch_function_is_a_call() {
    let text = "
        x = int64[1] {3}
        step = VarHandleOp() dtype=int64 shape=shape[]
        y = BatchFunction(x, step) Tin=[int64] Tcaptured=[resource] Tout=[int64] f=@scale
        function scale(a: int64, handle: resource) -> (product) {
          factor = ReadVariableOp(handle) dtype=int64
          product = Mul(a, factor) T=int64
        }";
    assert_eq!(run(&with_bundle(text, "y").unwrap().graph, &[], &["y"]).unwrap(), [tensor("int64[1] {21}")]);
}

#[test]
fn a_saver_may_reshape() {
    let text = r#"
        v = VariableV2() dtype=int64 shape=shape[1,1]
        file = string[] {"x"}
        keys = string[1] {"step"}
        parts = string[1] {""}
        sizes = int32[2] {1, 1}
        restored = RestoreV2(file, keys, parts) dtypes=[int64]
        reshaped = Reshape(restored, sizes) T=int64
        set = Assign(v, reshaped) T=int64
        save/restore_all = NoOp(^set)
        y = Identity(v) T=int64"#;
    assert_eq!(run(&with_bundle(text, "y").unwrap().graph, &[], &["y"]).unwrap(), [tensor("int64[1,1] {7}")]);
    assert_refused(with_bundle(&text.replace("Assign(v, reshaped)", "Assign(v, restored)"), "y"), &["is int64[]"]);
}

/// See `averages` in `testdata/make_models.py`.
fn averaged(outputs: &str, moving_averages: bool) -> Result<Model> {
    let options = LoadOptions {
        outputs: names(outputs),
        input_checkpoint: Some(sample("averages")),
        moving_averages,
        ..Default::default()
    };
    Model::load(&sample("averages/.meta"), &options)
}

#[test]
fn moving_averages_are_taken_on_request() {
    for (moving_averages, expected) in [(false, "float[3] {3, 3, 3}"), (true, "float[3] {2, 2, 3}")] {
        assert_eq!(run(&averaged("y", moving_averages).unwrap().graph, &[], &["y"]).unwrap(), [tensor(expected)]);
    }
    let summary = Summary::of_file(&sample("averages/.meta"), &LoadOptions::default(), &mut Vec::new()).unwrap();
    assert!(summary.to_string().contains("moving averages of 2 variables"));
    let options = LoadOptions { outputs: names("y"), moving_averages: true, ..Default::default() };
    assert_refused(with_bundle_and(NEGATION, options), &["no moving averages"]);
}

#[test]
fn narrow_types_are_carried_from_the_checkpoint() {
    let graph = averaged("narrow", false).unwrap().graph;
    let file = GraphDef::decode(&graph.encode().unwrap().to_vec()[..]).unwrap();
    let Some(Value::Tensor(stored)) = &file.node[0].attr["value"].value else { panic!("{file:?}") };
    assert_eq!((stored.dtype(), &stored.tensor_content[..]), (DataType::DtFloat8E5m2, &[0x3C, 0xC0][..]));
}

#[test]
fn freezing_is_verified_against_the_variables_and_tables() {
    let answers: Vec<Answer> = serde_json::from_slice(&fs::read(sample("answers.json")).unwrap()).unwrap();
    for Answer { model, signature, .. } in answers.into_iter().filter(|answer| answer.signature.is_some()) {
        let (path, options) = (sample(&model), LoadOptions { signature, ..Default::default() });
        let (frozen, mut verification) = (Model::load(&path, &options).unwrap().graph, VerifyOptions::default());
        Model::include_freezing(&path, &options, &mut verification).unwrap();
        let outcome = crate::interpreter::verify(&frozen, &frozen, &verification).unwrap();
        assert!(outcome.also_tried.contains(&"the model before freezing".into()), "{options:?}: {outcome:?}");
    }
}
