//! `transform_graph` as a user runs it.

#![cfg(unix)]

#[path = "../common/mod.rs"]
mod common;
mod record;

use std::fs;

use common::{Folder, assert_says, stdout, testdata};
use graph_transforms::graph::Graph;
use graph_transforms::model::{LoadOptions, Model};
use graph_transforms::tensor::Tensor;
use graph_transforms::{interpreter, io};

/// The job as people know it from TensorFlow's program, which leaves every `Switch` without a word.
const OLD_FLAGS: &str = "--inputs='batch_size,phase_train' --outputs='label_batch,embeddings'";
const OLD_TRANSFORMS: &str = r#"strip_unused_nodes(type=float, shape="1,299,299,3") remove_nodes(op=Switch)
    fold_old_batch_norms fold_constants(ignore_errors=true)"#;
const PIN: &str = "freeze_inputs(name=phase_train, value=false)";
/// Wants `--in_graph` and `--out_graph`.
const CLEAN_UP: &str = "transform_graph --inputs=input --outputs=embeddings \
    --transforms='freeze_inputs(name=phase_train, value=false) optimize_for_inference'";

fn load(folder: &Folder, name: &str) -> Graph {
    Model::load(&folder.path(name), &LoadOptions::default()).unwrap().graph
}

fn count(graph: &Graph, op: &str) -> usize {
    graph.nodes().filter(|(_, node)| node.op().starts_with(op)).count()
}

#[track_caller]
fn assert_gives_tensorflows_embeddings(graph: &Graph) {
    let arrays = io::read_npz(&testdata("facenet_small.npz")).unwrap();
    let array = |name| arrays.iter().find(|(found, _)| found == name).unwrap().1.clone();
    let mut feeds = vec![("input", array("input"))];
    feeds.extend(graph.find("phase_train").map(|_| ("phase_train", Tensor::scalar(false))));
    let (found, wanted) = (interpreter::run(graph, &feeds, &["embeddings"]).unwrap().remove(0), array("embeddings"));
    assert_eq!(found.dims(), wanted.dims());
    for (found, wanted) in found.values::<f32>().unwrap().iter().zip(wanted.values::<f32>().unwrap()) {
        assert!((found - wanted).abs() < 1e-5, "{found} is not {wanted}");
    }
}

/// What the clean-up writes into a plain file.
fn cleaned(folder: &Folder) -> Vec<u8> {
    folder.shell(&format!("{CLEAN_UP} --in_graph=facenet.pb --out_graph=plain.pb")).success().stdout("");
    fs::read(folder.path("plain.pb")).unwrap()
}

#[test]
fn the_old_command_gives_advice_that_removes_every_switch() {
    let folder = Folder::new();
    let command = format!("transform_graph --in_graph=facenet.pb --out_graph=new.pb {OLD_FLAGS}");
    assert_says(&folder.shell(&format!("{command} --transforms='{OLD_TRANSFORMS}' --quiet")).success(), PIN);
    let graph = load(&folder, "new.pb");
    assert_eq!(count(&graph, "Switch"), 111);
    assert_gives_tensorflows_embeddings(&graph);

    folder.shell(&format!("{command} --transforms='{PIN} {OLD_TRANSFORMS}' --quiet")).success().stderr("");
    let graph = load(&folder, "new.pb");
    assert_eq!(count(&graph, "Switch") + count(&graph, "Merge"), 0);
    assert_gives_tensorflows_embeddings(&graph);
}

#[test]
fn the_clean_up_leaves_only_the_network() {
    let folder = Folder::new();
    let run = folder.shell(&format!("{CLEAN_UP} --in_graph=facenet.pb --out_graph=new.pb --verify")).success();
    assert_says(&run, "verified");
    let graph = load(&folder, "new.pb");
    for op in ["Switch", "Merge", "FusedBatchNorm", "RandomUniform", "FIFOQueue", "Identity"] {
        assert_eq!(count(&graph, op), 0, "{op} is left in\n{graph:?}");
    }
    assert_says(&run, &format!("-> {:>6} nodes", graph.len()));
    assert_gives_tensorflows_embeddings(&graph);
}

#[test]
fn text_output_holds_the_same_graph() {
    let folder = Folder::new();
    let binary = cleaned(&folder);
    folder.shell(&format!("{CLEAN_UP} --in_graph=~/facenet.pb --out_graph=~/text --output_as_text=true")).success();
    assert!(fs::read_to_string(folder.path("text")).unwrap().starts_with("node {"));
    folder.shell("compare_graphs plain.pb text").success();
    folder.shell(&format!("{CLEAN_UP} --in_graph=facenet.pb --out_graph=binary --output_as_text=false")).success();
    assert!(fs::read(folder.path("binary")).unwrap() == binary);
}

#[test]
fn only_verbose_tells_what_was_kept() {
    let folder = Folder::new();
    let command = "transform_graph --in_graph=facenet.pb --out_graph=new.pb --transforms=fold_old_batch_norms 2>&1";
    assert!(!stdout(&folder.shell(command).success()).contains(" kept: "));
    assert!(stdout(&folder.shell(&format!("{command} --verbose")).success()).contains(" kept: "));
}

#[test]
fn a_mistake_in_the_transforms_is_found_before_the_graph_is_read() {
    let command = "transform_graph --in_graph=absent.pb --out_graph=new.pb --transforms=fold_constant";
    assert_says(&Folder::new().shell(command).code(1), "`fold_constants`");
}

#[test]
fn lists_the_transforms_with_their_arguments() {
    let list = stdout(&Folder::new().shell("transform_graph --list_transforms").success());
    assert!(list.contains("strip_unused_nodes") && list.contains("shape_for_name"), "{list}");
}

#[test]
fn each_program_completes_its_flags() {
    let folder = Folder::new();
    for (program, flag) in [("transform_graph", "dump_dir"), ("summarize_graph", "find"), ("compare_graphs", "numeric")]
    {
        for shell in ["bash", "zsh", "fish"] {
            let script = stdout(&folder.shell(&format!("{program} --completions={shell}")).success());
            assert!(script.contains(program) && script.contains(flag), "{script}");
        }
    }
}

#[test]
fn threads_do_not_change_the_bytes() {
    let folder = Folder::new();
    let command = "transform_graph --in_graph=facenet.pb --out_graph=/dev/stdout --outputs=embeddings";
    let transforms = format!("{PIN} optimize_for_inference quantize_weights(minimum_size=16)");
    let run = |threads| folder.shell(&format!("{command} --transforms='{transforms}' --threads={threads}")).success();
    assert!(run(1).get_output().stdout == run(3).get_output().stdout);
}

#[test]
fn the_output_may_be_the_input() {
    let folder = Folder::new();
    let expected = cleaned(&folder);
    folder.shell(&format!("{CLEAN_UP} --in_graph=facenet.pb --out_graph=facenet.pb")).success();
    assert!(fs::read(folder.path("facenet.pb")).unwrap() == expected);
}

#[test]
fn standard_streams_serve_as_files() {
    let folder = Folder::new();
    let expected = cleaned(&folder);
    let filter = format!("{CLEAN_UP} --in_graph=/dev/stdin --out_graph=/dev/stdout");
    for line in [format!("cat facenet.pb | {filter} | cat"), format!("{filter} < facenet.pb > new.pb && cat new.pb")] {
        assert!(folder.shell(&line).success().get_output().stdout == expected, "{line}");
    }
}

#[test]
fn closed_pipes_are_no_error() {
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let mut command = std::process::Command::new(env!("CARGO_BIN_EXE_transform_graph"));
    command.arg("--in_graph").arg(testdata("facenet_small.pb")).arg("--out_graph=/dev/stdout");
    assert!(command.stdout(writer.try_clone().unwrap()).stderr(writer).status().unwrap().success());
}

#[test]
#[cfg(target_os = "linux")]
fn a_full_disk_is_an_error() {
    let folder = Folder::new();
    let run = folder.shell(&format!("{CLEAN_UP} --in_graph=facenet.pb --out_graph=/dev/full")).code(1);
    assert_says(&run, "free some space");
    assert_says(&folder.shell("transform_graph --list_transforms > /dev/full").code(1), "cannot write the output");
}

#[test]
fn a_missing_folder_is_found_before_the_graph_is_read() {
    let run = Folder::new().shell("transform_graph --in_graph=absent.pb --out_graph=nowhere/new.pb").code(1);
    assert_says(&run, "nowhere/new.pb: cannot write it");
}

#[test]
fn a_failed_run_leaves_the_old_output() {
    let folder = Folder::new();
    fs::write(folder.path("new.pb"), "earlier").unwrap();
    let command = "transform_graph --in_graph=facenet.pb --out_graph=new.pb --transforms='freeze_inputs(name=phase)'";
    assert_says(&folder.shell(command).code(1), "`phase_train`");
    assert_eq!(fs::read(folder.path("new.pb")).unwrap(), b"earlier");
}

#[test]
fn a_declared_shape_is_written_and_is_what_verification_feeds() {
    let folder = Folder::new();
    let line =
        |shape: &str| format!("{CLEAN_UP} --in_graph=facenet.pb --out_graph=out.pb --verify --input_shape={shape}");
    let run = folder.shell(&line("input=3,24,24,3")).success();
    assert_says(&run, "[3,24,24,3]");
    let summary = stdout(&folder.shell("summarize_graph --in_graph=out.pb").success());
    assert!(summary.contains("embeddings: float [3,8]"), "{summary}");
    let cut = "summarize_graph --in_graph=facenet.pb --inputs=input --outputs=embeddings --input_shape=input=5,24,24,3";
    assert!(stdout(&folder.shell(cut).success()).contains("(name=input, type=float(1), shape=[5,24,24,3])"));
    assert_says(&folder.shell(&line("1,2")).code(2), "a name and a shape");
}
