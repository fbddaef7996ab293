use regex::Regex;

use super::*;
use crate::graph::testing::{graph, unchecked_graph};

fn summary(text: &str) -> Summary {
    Summary::new(&graph(text)).unwrap()
}

#[test]
fn variables_of_both_kinds_count_by_their_shapes() {
    let summary = summary(
        "old = VariableV2() dtype=float shape=shape[100,20]
         new = VarHandleOp() dtype=double shape=shape[1500]
         stored = float[3,4]",
    );
    let text = summary.to_string();
    let variables =
        "Found 2 variables: (name=old, type=float(1), shape=[100,20]) (name=new, type=double(2), shape=[1500]) \n";
    assert!(text.starts_with("No inputs spotted.\n") && text.contains(variables), "{text}");
    assert!(text.contains("Found 12 (12) const parameters, 3500 (3.50k) variable parameters"), "{text}");
    let largest: Vec<_> = summary.largest_tensors.iter().map(|it| (it.name.as_str(), it.bytes.unwrap())).collect();
    assert_eq!(largest, [("new", 12_000), ("old", 8_000), ("stored", 48)]);
}

#[test]
fn flops_say_what_they_leave_out() {
    let summary = summary(
        "x = Placeholder() dtype=float shape=shape[?,3]
         image = Placeholder() dtype=float
         w = float[3,5]
         filter = float[1,1,3,5]
         y = MatMul(x, w)
         z = Conv2D(image, filter) strides=[1,1,1,1] padding=\"SAME\"
         function square(a: float) -> (product) {
           product = MatMul(a, a)
         }",
    );
    assert_eq!(summary.flops, Some(Flops { total: 30, uncounted_nodes: 2 }));
    assert!(summary.to_string().contains("FLOPs: at least 30 "));
    assert_eq!(summary.op_counts[1], ("MatMul".into(), 2));
    assert_eq!(summary.op_counts.len(), 4, "a function's arguments and results are no ops");
}

#[test]
fn a_tensor_that_is_fed_midway_keeps_its_shape() {
    let mut graph = graph(
        "x = Placeholder() dtype=float shape=shape[2,3]
         middle = Identity(x)
         y = Relu(middle)",
    );
    graph.declare(&["middle"], &["y"]).unwrap();
    assert_eq!(Summary::new(&graph).unwrap().outputs[0].type_and_shape(), "float [2,3]");
}

#[test]
fn absurd_sizes_saturate() {
    let variables = (0..5).map(|index| format!("v{index} = VariableV2() dtype=float shape=shape[{}]\n", 1_u64 << 62));
    let summary = summary(&variables.collect::<String>());
    assert_eq!((summary.variable_parameters, summary.variables[0].bytes), (u64::MAX, None));
}

#[test]
fn nothing_is_inferred_in_a_broken_graph() {
    let graph = unchecked_graph("x = Placeholder() dtype=float shape=shape[2]\ny = Relu(x:4) T=float");
    let summary = Summary::new(&graph).unwrap();
    assert_eq!((summary.problems.len(), summary.flops, &summary.outputs[0].shape), (1, None, &Shape::UNKNOWN));
    assert_eq!(Matches::new(&graph, &Regex::new("^y").unwrap()).to_string(), "y (Relu): [x:4] -> ? <unknown>\n");
}

#[test]
fn the_command_repeats_the_options_of_the_load() {
    let options = LoadOptions {
        outputs: vec!["y".into(), "y:1".into()],
        tags: vec!["train".into()],
        signature: Some("predict".into()),
        input_checkpoint: Some("my runs/last".into()),
        ..LoadOptions::default()
    };
    let summary = summary("flag = Placeholder() dtype=bool\nx = float[2]\ny = Switch(x, flag)");
    let expected = [
        "transform_graph",
        "--in_graph=it's/model.meta",
        "--out_graph=model_optimized.pb",
        "--input_checkpoint=my runs/last",
        "--tags=train",
        "--signature=predict",
        "--outputs=y,y:1",
        "--transforms=freeze_inputs(name=flag, value=false) optimize_for_inference",
    ];
    let command = summary.loaded_from(Path::new("it's/model.meta"), &options).command.unwrap();
    assert_eq!(shlex::split(&command).unwrap(), expected);
}

#[test]
fn the_table_escapes_names_and_cuts_long_lists() {
    let inputs = (0..25).map(|index| format!("<b>{index} = Placeholder() dtype=float\n"));
    let html = summary(&inputs.collect::<String>()).to_html();
    assert!(html.contains("&#60;b&#62;19: float") && html.contains("and 5 more") && !html.contains("<b>"), "{html}");
}

#[test]
fn a_training_graphs_prediction_comes_first() {
    let text = "
        x = Placeholder() dtype=float shape=shape[?,2]
        labels = Placeholder() dtype=float shape=shape[?,2]
        w = VariableV2() dtype=float shape=shape[2,2]
        w/Adam = VariableV2() dtype=float shape=shape[2,2]
        w/Adam/read = Identity(w/Adam) T=float
        logits = MatMul(x, w) T=float
        gradients_1/logits_grad = Neg(logits) T=float
        error = Sub(logits, labels) T=float
        loss = Square(error) T=float";
    let outputs = |text: &str| summary(text).outputs.into_iter().map(|output| output.name).collect::<Vec<_>>();
    assert_eq!(outputs(text), ["logits", "loss", "w/Adam/read", "gradients_1/logits_grad"]);
    assert_eq!(outputs(&format!("{text}\nscores = Softmax(logits)"))[..2], ["scores", "loss"]);
}

#[test]
fn the_command_for_a_meta_file_freezes_it() {
    let prefix = Path::new(env!("CARGO_MANIFEST_DIR")).join("testdata/models/v1_ref/model.ckpt");
    let summary = Summary::of_file(&prefix.with_extension("ckpt.meta"), &LoadOptions::default(), &mut Vec::new());
    let words = shlex::split(&summary.unwrap().command.unwrap()).unwrap();
    assert!(words.contains(&format!("--input_checkpoint={}", prefix.display())), "{words:?}");
    assert!(words.iter().any(|word| word.starts_with("--outputs=after_")), "{words:?}");
}

#[test]
fn nodes_are_found_in_functions() {
    let graph = graph("x = float[2]\ny = twice(x)\nfunction twice(a: float) -> (sum) {\nsum = AddV2(a, a)\n}");
    let found = Matches::new(&graph, &Regex::new("Add|_Arg").unwrap()).to_string();
    assert_eq!(found, "in twice: sum (AddV2): [a, a] -> float <unknown>\n");
}

#[test]
fn a_stray_variable_asks_for_no_checkpoint() {
    let text = "step = VariableV2() dtype=float shape=shape[]\nread = Identity(step)\nx = Placeholder() dtype=float\ny = Neg(x)";
    assert_eq!(summary(text).loaded_from(Path::new("graph.pb"), &LoadOptions::default()).command, None);
}
