//! `summarize_graph` as a user runs it.

#![cfg(unix)]

mod common;

use std::fs;

use common::{Folder, HOSTILE_NAME, assert_says, stdout, testdata};
use serde_json::{Value, json};

const BROKEN: &str = "
    node { name: 'a' op: 'Neg' input: 'b' }
    node { name: 'b' op: 'Neg' input: 'a' }
    node { name: 'c' op: 'Switch' input: ['gone', 'a'] }
    node { name: 'c' op: 'MatMul' input: ['a', 'b:7'] }";

fn json_of(folder: &Folder, flags: &str) -> Value {
    serde_json::from_str(&stdout(&folder.shell(&format!("summarize_graph --json {flags}")).success())).unwrap()
}

#[test]
fn describes_facenet() {
    insta::assert_snapshot!(stdout(&Folder::new().shell("summarize_graph --in_graph=facenet.pb").success().stderr("")));
}

#[test]
fn the_json_keeps_its_keys() {
    insta::assert_snapshot!(stdout(&Folder::new().shell("summarize_graph --in_graph=facenet.pb --json").success()));
}

#[test]
fn the_suggested_command_works_when_pasted() {
    let folder = Folder::new();
    fs::rename(folder.path("hostile.pbtxt"), folder.path("it's $HOME.pbtxt")).unwrap();
    for (file, written) in [("facenet.pb", "facenet_optimized.pb"), ("it's $HOME.pbtxt", "it's $HOME_optimized.pb")] {
        let text = stdout(&folder.command("summarize_graph").args(["--in_graph", file]).assert().success());
        folder.shell(text.lines().last().unwrap()).success();
        let result = stdout(&folder.command("summarize_graph").args(["--in_graph", written]).assert().success());
        assert!(text.contains(" Switch") && !result.contains(" Switch"), "{result}");
    }
    assert!(!folder.path("hacked").exists());
}

#[test]
fn names_stay_text_in_the_benchmark_hint() {
    let text = stdout(&Folder::new().shell("summarize_graph --in_graph=hostile.pbtxt").success());
    let words = shlex::split(text.lines().find(|line| line.starts_with("bazel run")).unwrap()).unwrap();
    assert!(words.contains(&format!("--input_layer=x,{HOSTILE_NAME}")), "{words:?}");
}

#[test]
fn finds_nodes_by_name_or_op() {
    let folder = Folder::new();
    folder.shell("summarize_graph --in_graph=facenet.pb --find='^input$|Dequeue'").success().stdout(
        "batch_join (QueueDequeueUpToV2): [batch_join/fifo_queue, batch_size] -> float [n1,24,24,3], int64 [n2]\n\
         input (Identity): [image_batch] -> float [n1,24,24,3]\n",
    );
    let output = json!({"name": "label_batch", "op": "Identity", "dtype": "int64", "shape": [null], "bytes": null});
    let found = json!({"name": "label_batch", "op": "Identity", "inputs": ["batch_join:1"], "outputs": [output]});
    assert_eq!(json_of(&folder, "--in_graph=facenet.pb --find=label"), json!({"matches": [found]}));
    assert_says(&folder.shell("summarize_graph --in_graph=facenet.pb --find=zebra").success().stdout(""), "no node");
    assert_says(&folder.shell("summarize_graph --in_graph=facenet.pb --find='('").failure(), "unclosed group");
}

#[test]
fn the_structure_is_in_execution_order_and_expands_no_huge_tensor() {
    let folder = Folder::new();
    let constant = |name, size: u64| {
        let tensor = format!("dtype: DT_INT32 tensor_shape {{ dim {{ size: {size} }} }} int_val: [7, 8]");
        format!("node {{ name: '{name}' op: 'Const' attr {{ key: 'value' value {{ tensor {{ {tensor} }} }} }} }}")
    };
    let graph =
        ["node { name: 'y' op: 'Neg' input: ['w', '^huge'] }".into(), constant("w", 4), constant("huge", 1 << 40)];
    fs::write(folder.path("g.pbtxt"), graph.concat()).unwrap();
    let text = stdout(&folder.shell("summarize_graph --in_graph=g.pbtxt --print_structure=true").success());
    let expected = "\nw (Const): [], value=Tensor<type: int32 shape: [4] values: 7 8 8...>\n\
                    huge (Const): [], value=Tensor<type: int32 shape: [1099511627776] values: ...>\n\
                    y (Neg): [w, ^huge]\n";
    assert!(text.ends_with(expected), "{text}");
    let last = json!({"name": "y", "op": "Neg", "inputs": ["w", "^huge"]});
    assert_eq!(json_of(&folder, "--in_graph=g.pbtxt --print_structure")["structure"][2], last);
}

#[test]
fn a_broken_graph_is_described_with_all_that_is_wrong() {
    let folder = Folder::new();
    fs::write(folder.path("broken.pbtxt"), BROKEN).unwrap();
    let run = folder.shell("summarize_graph --in_graph=broken.pbtxt --print_structure").code(1);
    assert_says(&run, "broken.pbtxt: the graph is broken");
    let text = stdout(&run);
    for part in ["Op types used: 2 Neg, 1 MatMul, 1 Switch", "named `c`", "reads `gone`", "reads `b:7`", "a -> b -> a"]
    {
        assert!(text.contains(part), "`{part}` is not in:\n{text}");
    }
}

#[test]
fn named_outputs_replace_the_guesses() {
    let folder = Folder::new();
    let outputs = &json_of(&folder, "--in_graph=facenet.pb --inputs=input --outputs=Stem/Relu:0")["outputs"];
    assert_eq!((outputs.as_array().unwrap().len(), &outputs[0]["shape"]), (1, &json!([null, 12, 12, 8])));
    assert_says(&folder.shell("summarize_graph --in_graph=facenet.pb --outputs=embedings").code(1), "embeddings");
}

#[test]
fn a_saved_model_is_described_as_frozen() {
    let folder = Folder::new();
    std::os::unix::fs::symlink(testdata("models/keras"), folder.path("model")).unwrap();
    let summary = json_of(&folder, "--in_graph=model");
    assert!(summary["flops"]["total"].as_u64() > Some(0) && summary["frozen_on_load"] == true, "{summary:#}");
}

#[test]
fn a_closed_pipe_ends_quietly() {
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let mut command = std::process::Command::new(env!("CARGO_BIN_EXE_summarize_graph"));
    let output = command.arg("--in_graph").arg(testdata("facenet_small.pb")).stdout(writer).output().unwrap();
    assert_eq!((output.status.code(), output.stderr), (Some(0), vec![]));
}

#[test]
fn what_cannot_be_read_is_named() {
    let folder = Folder::new();
    assert_says(&folder.shell("summarize_graph --json").code(1), "--in_graph=PATH is missing");
    assert_says(&folder.shell("summarize_graph --in_graph=absent.pb").code(1).stdout(""), "absent.pb");
}
